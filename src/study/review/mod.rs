//! The review loop: a sheet of rows for a person to label, and the dataset with their labels in place.

mod apply;
mod book;
mod doubt;
mod draw;
mod sheet;

use tracing::info;

pub use self::apply::{Applied, apply};
pub use self::book::DrawnSheet;
pub use self::sheet::{SheetOptions, Strategy, draw_sheet};
use crate::figures::some_of;

/// A warning about gold labels that the model never gave, which are often slips of the keyboard.
pub fn unknown_labels<'a>(labels: impl Iterator<Item = &'a str>) -> Option<String> {
    let labels: Vec<&str> = labels.collect();
    (!labels.is_empty()).then(|| {
        format!(
            "The model never gave these gold labels, so check their spelling: {}.",
            some_of(&labels)
        )
    })
}

fn tell_of_guard(guarded: bool) {
    if guarded {
        info!(
            "Cells that a spreadsheet would run as formulas have a leading '; --raw_cells leaves it out"
        );
    }
}
