//! The slots of one pass.

use crate::record::Slot;

/// Slots in input order, kept as runs of neighbouring rows, so that a whole table takes no room.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// The first slot, and how many rows in turn have that sample and no other.
    runs: Vec<(Slot, u32)>,
    len: usize,
}

impl Selection {
    pub fn of(slots: impl IntoIterator<Item = Slot>) -> Self {
        let mut selection = Self::default();
        for slot in slots {
            match selection.runs.last_mut() {
                Some((first, rows))
                    if slot
                        == (Slot {
                            row: first.row + *rows as usize,
                            ..*first
                        }) =>
                {
                    *rows += 1
                }
                _ => selection.runs.push((slot, 1)),
            }
            selection.len += 1;
        }
        selection
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn contains(&self, slot: Slot) -> bool {
        let starting_before = self.runs.partition_point(|(first, _)| *first <= slot);
        self.runs[..starting_before]
            .last()
            .is_some_and(|(first, rows)| {
                let is_alike = slot
                    == Slot {
                        row: slot.row,
                        ..*first
                    };
                is_alike && slot.row - first.row < *rows as usize
            })
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        self.runs.iter().copied().flat_map(expand)
    }

    pub fn into_slots(self) -> impl Iterator<Item = Slot> {
        self.runs.into_iter().flat_map(expand)
    }

    /// The first `count` slots, and the rest.
    pub fn split_at(&self, count: usize) -> (Self, Self) {
        let mut slots = self.iter();
        (Self::of(slots.by_ref().take(count)), Self::of(slots))
    }
}

fn expand((first, rows): (Slot, u32)) -> impl Iterator<Item = Slot> {
    (first.row..first.row + rows as usize).map(move |row| Slot { row, ..first })
}
