//! Pictures made ready for a model, the text of PDF and Word files, and the parts of long texts.

mod picture;
mod split;
mod text;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use self::picture::{Picture, PictureFormat, picture_size};
pub use self::split::Split;
pub use self::text::{pdf_pages, pdf_text, word_text};

/// Decoders can panic on a damaged file. That is an error like any other.
fn catch_panic<T>(read: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| anyhow::bail!("it is damaged"))
}
