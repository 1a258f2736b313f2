//! People's answers, one JSON object to a line. Lines are only ever added.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// What a person says of one row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    /// By question, as the cells of a sheet.
    pub cells: BTreeMap<String, String>,
    /// The person has read the row, and passes over it.
    pub cannot_tell: bool,
    /// A remark for whoever leads the study.
    pub note: String,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub time: String,
    /// `None` is the adjudicator.
    pub coder: Option<String>,
    pub id: String,
    /// `None` takes an earlier answer back.
    pub answer: Option<Answer>,
}

pub struct Log {
    file: File,
    /// The end of the last whole line.
    end: u64,
}

impl Log {
    /// A last line that a crash has cut short was never acknowledged, and is dropped.
    pub fn open(path: &Path) -> Result<(Self, Vec<Entry>)> {
        let name = path.display();
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path);
        let (mut file, mut bytes) = (
            file.with_context(|| format!("cannot open {name}"))?,
            Vec::new(),
        );
        file.read_to_end(&mut bytes)?;
        let end = memchr::memrchr(b'\n', &bytes).map_or(0, |last| last + 1);
        let entries = serde_json::Deserializer::from_slice(&bytes[..end]).into_iter();
        let entries = entries.collect::<Result<_, _>>();
        let entries = entries
            .with_context(|| format!("{name} is damaged; correct or delete the line named here"))?;
        Ok((
            Self {
                file,
                end: end as u64,
            },
            entries,
        ))
    }

    /// Returns once the entry is on the disk.
    pub fn append(&mut self, entry: &Entry) -> Result<()> {
        let line = serde_json::to_string(entry)? + "\n";
        let mut write = || {
            // Cuts off what a crash or a full disk has left of a line.
            self.file.set_len(self.end)?;
            self.file.seek(SeekFrom::Start(self.end))?;
            self.file.write_all(line.as_bytes())?;
            self.file.sync_data()
        };
        write()
            .context("the answer is not saved; check that the disk has room, and give it again")?;
        self.end += line.len() as u64;
        Ok(())
    }
}
