//! Answers that take a pass over a table, kept until a file that they were made from changes.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use anyhow::Result;
use serde_json::Value;

use super::lock;

const MAX_ENTRIES: usize = 500;

type Stamp = Vec<Option<(u64, SystemTime)>>;
type Entry = Arc<Mutex<Option<(Stamp, Value)>>>;

#[derive(Default)]
pub struct Cache(Mutex<HashMap<String, Entry>>);

impl Cache {
    /// A second request for the same `key` waits for the first, and does not repeat its work.
    pub fn get(
        &self,
        key: String,
        files: &[impl AsRef<Path>],
        make: impl FnOnce() -> Result<Value>,
    ) -> Result<Value> {
        let entry = {
            let mut entries = lock(&self.0);
            if entries.len() > MAX_ENTRIES {
                entries.clear();
            }
            Arc::clone(entries.entry(key).or_default())
        };
        let mut entry = lock(&entry);
        let stamp: Stamp = files.iter().map(|file| stamp(file.as_ref())).collect();
        if let Some((_, value)) = entry.as_ref().filter(|(old, _)| *old == stamp) {
            return Ok(value.clone());
        }
        let value = make()?;
        *entry = Some((stamp, value.clone()));
        Ok(value)
    }
}

/// A file's length, and when it was last written.
pub fn stamp(file: &Path) -> Option<(u64, SystemTime)> {
    let facts = file.metadata().ok()?;
    Some((facts.len(), facts.modified().ok()?))
}
