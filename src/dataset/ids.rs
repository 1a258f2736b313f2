//! Finds a row by its ID, in 14 bytes a row.

use xxhash_rust::xxh3::xxh3_64;

const FREE: u32 = u32::MAX;

/// IDs are kept as 64-bit hashes: among ten million, the chance that two collide is 3 in a million.
#[derive(Default)]
pub struct Ids {
    /// By row.
    hashes: Vec<u64>,
    /// Rows, by open addressing.
    slots: Vec<u32>,
}

impl Ids {
    pub fn push(&mut self, id: &str) {
        self.hashes.push(xxh3_64(id.as_bytes()));
    }

    /// Makes the IDs searchable, or gives the first two rows that share one.
    pub fn index(&mut self) -> Result<(), [usize; 2]> {
        self.hashes.shrink_to_fit();
        self.slots = vec![FREE; self.hashes.len() * 3 / 2 + 1];
        for row in 0..self.hashes.len() {
            let slot = self.slot(self.hashes[row]);
            if self.slots[slot] != FREE {
                return Err([self.slots[slot] as usize, row]);
            }
            self.slots[slot] = row as u32;
        }
        Ok(())
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        let row = self.slots[self.slot(xxh3_64(id.as_bytes()))];
        (row != FREE).then_some(row as usize)
    }

    pub fn is_at(&self, row: usize, id: &str) -> bool {
        self.hashes.get(row) == Some(&xxh3_64(id.as_bytes()))
    }

    /// The slot that holds `hash`, or the free one where it would go.
    fn slot(&self, hash: u64) -> usize {
        let mut slot = ((u128::from(hash) * self.slots.len() as u128) >> 64) as usize;
        while self.slots[slot] != FREE && self.hashes[self.slots[slot] as usize] != hash {
            slot = if slot + 1 == self.slots.len() {
                0
            } else {
                slot + 1
            };
        }
        slot
    }
}
