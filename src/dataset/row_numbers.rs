//! Tells gold whose IDs are row numbers from another start than the table's.
//!
//! pandas counts from 0, R from 1 and a spreadsheet from 2, so such gold would give each label to the next row.

/// The IDs of a table or of its gold, as far as they are whole numbers.
#[derive(Clone, Copy, Debug)]
pub struct IdRange {
    min: u64,
    max: u64,
    count: u64,
    are_numbers: bool,
}

impl Default for IdRange {
    fn default() -> Self {
        Self {
            min: u64::MAX,
            max: 0,
            count: 0,
            are_numbers: true,
        }
    }
}

impl IdRange {
    pub fn add(&mut self, id: &str) {
        match id.parse() {
            Ok(number) => {
                (self.min, self.max) = (self.min.min(number), self.max.max(number));
                self.count += 1;
            }
            Err(_) => self.are_numbers &= id.is_empty(),
        }
    }

    /// What shows that `gold` is off by one: it passes one end of these row numbers by one, and lacks the other end.
    ///
    /// Where the table has no ID column, it is no part of a larger one, so the ID 0 is enough.
    pub(super) fn shift_of(&self, gold: &Self, has_id_column: bool) -> Option<String> {
        let Self { min, max, .. } = *self;
        let are_row_numbers = self.are_numbers && min <= 1 && self.count - 1 == max - min;
        let (id, change) = match (gold.min, gold.max) {
            _ if !are_row_numbers || !gold.are_numbers => return None,
            (0, last) if min == 1 && (last < max || !has_id_column) => (0, "add 1 to"),
            (first, last) if last == max + 1 && first > min => (last, "subtract 1 from"),
            _ => return None,
        };
        Some(format!(
            "has the ID {id}, but the table's rows are numbered from {min} to {max}, so its IDs seem to be off by one; \
             {change} each ID, or delete that line if the table really lacks the row"
        ))
    }
}
