//! Tells gold whose IDs are row numbers from another start than the table's.
//!
//! pandas counts from 0, R from 1 and a spreadsheet from 2, so such gold would give each label to the next row.

use std::collections::HashMap;

/// Shifts of up to this many rows are looked for.
const MAX_SHIFT: usize = 2;
/// More labels than this would show a shift no better.
const MAX_LABELS: usize = 2000;
/// Labels that repeat in a cycle of up to this many rows are known as such.
const MAX_CYCLE: u64 = 100;
/// The normal quantile of a one-sided p of 0.001.
const MIN_Z: f64 = 3.09;

/// Gold that only its IDs tie to the rows.
#[derive(Default)]
pub(super) struct Numbered {
    pub ids: IdRange,
    /// The first labels, by their IDs.
    labels: HashMap<u64, String>,
}

impl Numbered {
    /// Whether the labels repeat in a fixed cycle. A shift then looks just like a model that confuses them.
    pub fn is_cyclic(&self) -> bool {
        let repeats_after = |rows: u64| {
            let mut firsts = HashMap::new();
            let mut labels = self.labels.iter();
            labels.all(|(id, label)| *firsts.entry(id % rows).or_insert(label) == label)
        };
        // Few labels would fit any long cycle.
        (2..=MAX_CYCLE.min(self.labels.len() as u64 / 3)).any(repeats_after)
    }

    pub fn add(&mut self, id: &str, label: &str) {
        self.ids.add(id);
        if !label.is_empty() && self.labels.len() < MAX_LABELS {
            self.labels
                .extend(id.parse().map(|id| (id, label.to_owned())));
        }
    }
}

/// How often predictions equal the gold under their own ID, and under those just before and after it.
#[derive(Default)]
pub struct ShiftedAgreement {
    /// The rows that agree and all rows, from the lowest shift up.
    counts: [[f64; 2]; 2 * MAX_SHIFT + 1],
}

impl ShiftedAgreement {
    pub(super) fn add(&mut self, gold: &Numbered, id: &str, prediction: &str) {
        let Ok(id) = id.parse::<u64>() else { return };
        for (shift, [agreeing, all]) in (-(MAX_SHIFT as i64)..).zip(&mut self.counts) {
            if let Some(label) = id
                .checked_add_signed(shift)
                .and_then(|id| gold.labels.get(&id))
            {
                *agreeing += f64::from(label.eq_ignore_ascii_case(prediction));
                *all += 1.0;
            }
        }
    }

    /// What shows that the gold is shifted. A shift must also beat its opposite, or any would beat a model that is mostly wrong.
    pub(super) fn shift(&self) -> Option<String> {
        let share = |place: usize| self.counts[place][0] / self.counts[place][1];
        let beats = |one: usize, other: usize| {
            let ([a, m], [b, n]) = (self.counts[one], self.counts[other]);
            let pooled = (a + b) / (m + n);
            let error = (pooled * (1.0 - pooled) * (1.0 / m + 1.0 / n)).sqrt();
            (share(one) - share(other)) / error > MIN_Z
        };
        let is_shift =
            |&place: &usize| beats(place, MAX_SHIFT) && beats(place, 2 * MAX_SHIFT - place);
        let best = (0..self.counts.len())
            .filter(is_shift)
            .max_by(|a, b| share(*a).total_cmp(&share(*b)))?;
        let rows = best.abs_diff(MAX_SHIFT);
        let change = match best < MAX_SHIFT {
            true => format!("add {rows} to"),
            false => format!("subtract {rows} from"),
        };
        Some(format!(
            "agrees with {:.0}% of the predictions, but with {:.0}% if you {change} each ID, so it seems to count rows \
             from another start than the table; correct its IDs, or give it the table's text column",
            100.0 * share(MAX_SHIFT),
            100.0 * share(best)
        ))
    }
}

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
            _ if !are_row_numbers => return None,
            (0, _) if !has_id_column => (0, "add 1 to"),
            _ if !gold.are_numbers => return None,
            (0, last) if min == 1 && last < max => (0, "add 1 to"),
            (first, last) if last == max + 1 && first > min => (last, "subtract 1 from"),
            _ => return None,
        };
        Some(format!(
            "has the ID {id}, but the table's rows are numbered from {min} to {max}, so its IDs seem to be off by one; \
             {change} each ID, or delete that line if the table really lacks the row"
        ))
    }
}
