//! What is asked about a row, and what came of it. Nothing here reads a file or sends a request.
//!
//! A [`Task`] turns an [`Item`] into a request, and a reply into an [`Annotation`]. An item holds all that a
//! model may see; people's answers are [`Gold`], which no task is given for the item that it asks about.

mod annotation;
mod cells;
mod codebook;
mod confidence;
mod demos;
pub mod extract;
pub mod gold_cell;
mod harness;
mod item;
mod json;
mod label;
mod labels;
pub mod latex;
mod logprob;
mod pack;
mod padding;
mod problem;
mod questions;
mod reply;
mod row;
mod scan;
mod schema;
mod spans;
mod status;
mod task;
#[cfg(test)]
mod tests;
mod wording;

pub use self::annotation::{Annotation, Gold, LabelAnswer, Response, Span, UNCLASSIFIED, Value};
pub use self::cells::{Cell, CellReader};
pub use self::codebook::{Codebook, Condition, Kind, Label, Mistake, Question};
pub use self::confidence::confidence_of;
pub use self::demos::{Demo, DemoPicker};
pub use self::harness::{HarnessTask, printed_object};
pub use self::item::{Item, in_context, nfc, text_hash, text_key};
pub use self::label::LabelTask;
pub use self::labels::LabelSet;
pub use self::padding::{Preamble, estimate_tokens};
pub use self::problem::ProblemTask;
pub use self::questions::CodebookTask;
pub use self::row::{Target, target};
pub use self::status::Status;
pub use self::task::{Layout, PromptSettings, Reading, Task, TaskKind};
