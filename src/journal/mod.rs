//! The prompt log, which is the write-ahead journal of a run: its records, its writer and its readers.

mod controls;
mod entry;
mod history;
mod join;
mod reader;
mod short;
mod totals;
mod usage;
mod writer;

pub use self::entry::{
    Attempt, Final, Hex, Kind, LogRecord, Membership, Padding, PromptEstimate, Response,
    SlotRecord, Stamp,
};
pub use self::history::{History, segment, segments};
pub use self::join::{is_ahead, join_logs};
pub use self::reader::LogReader;
pub use self::short::SharedPrompt;
pub use self::totals::Totals;
pub use self::usage::EmbeddingUsage;
pub use self::writer::{Heading, Journal};
