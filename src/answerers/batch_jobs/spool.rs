//! The outcomes of batch jobs that no call waits for yet, kept in a nameless file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::rc::Rc;

use anyhow::{Context, Result};
use labelmill_providers::{Fault, Reply};
use xxhash_rust::xxh3::xxh3_128;

use super::follow::Receipt;

pub(super) type Outcome = Result<Reply, Fault>;

/// Where one item's outcome is in the file.
pub(super) struct Written {
    key: Key,
    start: u64,
    length: usize,
}

/// A hash of an item's ID.
type Key = [u8; 16];

#[derive(Default)]
pub(super) struct Spool {
    file: Option<File>,
    end: u64,
    /// Each with its start and length.
    items: HashMap<Key, (u64, usize, Rc<Receipt>)>,
}

impl Spool {
    /// Writes an outcome, which cannot be taken until it is [offered](Self::offer).
    pub fn write(&mut self, item: &str, outcome: &Outcome) -> Result<Written> {
        let (bytes, start) = (serde_json::to_vec(outcome)?, self.end);
        self.file_at(start)
            .and_then(|file| file.write_all(&bytes))
            .context("cannot keep a batch job's answers in the temporary folder")?;
        self.end += bytes.len() as u64;
        Ok(Written {
            key: key(item),
            start,
            length: bytes.len(),
        })
    }

    /// Takes in all of one job's outcomes.
    pub fn offer(&mut self, job: Vec<Written>, receipt: &Rc<Receipt>) {
        for Written { key, start, length } in job {
            self.items.insert(key, (start, length, Rc::clone(receipt)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn holds(&self, item: &str) -> bool {
        self.items.contains_key(&key(item))
    }

    /// After an error the item stays, and so its job stays in the ledger.
    pub fn take(&mut self, item: &str) -> Result<Option<(Outcome, Rc<Receipt>)>> {
        let key = key(item);
        let Some(&(start, length, _)) = self.items.get(&key) else {
            return Ok(None);
        };
        let mut bytes = vec![0; length];
        self.file_at(start)
            .and_then(|file| file.read_exact(&mut bytes))
            .context("cannot read a batch job's answers back from the temporary folder")?;
        let outcome = serde_json::from_slice(&bytes)?;
        let taken = self.items.remove(&key);
        Ok(taken.map(|(_, _, receipt)| (outcome, receipt)))
    }

    fn file_at(&mut self, place: u64) -> std::io::Result<&mut File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => tempfile::tempfile()?,
        };
        let file = self.file.insert(file);
        file.seek(SeekFrom::Start(place))?;
        Ok(file)
    }
}

fn key(item: &str) -> Key {
    xxh3_128(item.as_bytes()).to_le_bytes()
}
