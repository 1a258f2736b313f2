//! Why a table could not be read or written.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// A failure, with the table that it is about.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file or its content cannot be read.
    #[error("cannot read {}: {cause}", name.display())]
    Read {
        /// As [`crate::Source::name`] gives it.
        name: PathBuf,
        /// What went wrong.
        cause: Cause,
    },
    /// There is not even a header.
    #[error("{} is empty", .0.display())]
    Empty(PathBuf),
    /// The header does not fit in a sheet.
    #[error("a sheet holds at most 16,384 columns; write CSV instead")]
    TooManyColumns,
    /// A row was added to a workbook that has no sheet.
    #[error("no sheet was started")]
    NoSheet,
    /// A workbook could not be written.
    #[error(transparent)]
    Xlsx(#[from] rust_xlsxwriter::XlsxError),
}

/// Why a file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// The operating system refused, or compressed data is damaged.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The content is malformed, ambiguous or past a limit. The text gives the place and the next step.
    #[error("{0}")]
    Content(String),
}

impl Cause {
    /// Puts our words before those of a format's library.
    pub(crate) fn explain<E: Display>(what: &str) -> impl Fn(E) -> Self {
        move |error| Self::Content(format!("{what}: {error}"))
    }

    pub(crate) fn reading(self, name: &Path) -> Error {
        Error::Read {
            name: name.to_owned(),
            cause: self,
        }
    }
}

pub(crate) type Result<T, E = Cause> = std::result::Result<T, E>;

/// Returns [`Cause::Content`].
macro_rules! bail {
    ($($message:tt)+) => {
        return Err($crate::Cause::Content(format!($($message)+)))
    };
}

/// Returns [`Cause::Content`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            $crate::error::bail!($($message)+);
        }
    };
}

pub(crate) use {bail, ensure};
