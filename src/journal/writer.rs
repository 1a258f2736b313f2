//! Appends to the prompt log, which is the write-ahead journal of a run.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::entry::{Checkpoint, FORMAT_VERSION, Kind, Stamp};
use super::history::History;
use super::reader::LogReader;
use super::short::{Prompts, SharedPrompt};
use super::totals::Totals;
use crate::paths::{self, Artifacts};

/// How a run describes itself at each start.
#[derive(Clone, Debug, Default)]
pub struct Heading {
    pub model_details: Map<String, Value>,
    pub run_config: Map<String, Value>,
    /// Program first, secrets masked.
    pub argv: Vec<String>,
    pub resumed: bool,
}

/// The default is an empty journal in memory.
#[derive(Default)]
pub struct Journal {
    path: PathBuf,
    file: Option<File>,
    /// Records that the operating system does not have yet; with no file, all of them.
    buffer: Vec<u8>,
    written: u64,
    metadata_at: u64,
    prompts: Prompts,
    pub totals: Totals,
    pub notes: BTreeMap<String, Value>,
}

impl Journal {
    /// Makes an existing log fit to append to: one record a line, with no torn end.
    pub fn repair(path: &Path) -> Result<()> {
        if !path.exists() {
            return Ok(());
        }
        let log = LogReader::open(path)?;
        if log.is_array() {
            return convert_array(path, log);
        }
        let Some((start, whole)) = log.loose_end()? else {
            return Ok(());
        };
        let repaired = if whole {
            File::options()
                .append(true)
                .open(path)
                .and_then(|mut file| file.write_all(b"\n"))
        } else {
            tracing::warn!("{} ends in a torn record, which is dropped", path.display());
            File::options()
                .write(true)
                .open(path)
                .and_then(|file| file.set_len(start))
        };
        repaired.with_context(|| format!("cannot repair the log {}", path.display()))
    }

    pub fn open(path: &Path, history: &History) -> Result<Self> {
        paths::make_parent(path)?;
        let cannot = || format!("cannot write the log {}", path.display());
        let file = File::options()
            .create(true)
            .append(true)
            .open(path)
            .with_context(cannot)?;
        // See `Lock::check_log`. On Windows, a lock would keep out readers too.
        if cfg!(unix) {
            let _ = file.try_lock();
        }
        Ok(Self {
            path: path.to_owned(),
            written: file.metadata().with_context(cannot)?.len(),
            file: Some(file),
            buffer: Vec::new(),
            metadata_at: history.metadata_at,
            prompts: Prompts::default(),
            totals: history.totals.clone(),
            notes: history.notes.clone(),
        })
    }

    /// The place of the next record.
    pub fn len(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    pub fn append(&mut self, record: &impl Serialize) {
        let start = self.buffer.len();
        match serde_json::to_writer(&mut self.buffer, record) {
            Ok(()) => self.buffer.push(b'\n'),
            Err(_) => self.buffer.truncate(start),
        }
    }

    /// The number of a prompt's record, which is appended if this start has not written it yet.
    pub fn prompt(&mut self, prompt: SharedPrompt) -> u32 {
        let (number, record) = self.prompts.number(prompt);
        if let Some(record) = record {
            self.append(&record);
        }
        number
    }

    /// Appends a record of another log as it is.
    pub fn append_line(&mut self, line: &[u8]) {
        self.buffer.extend_from_slice(line.trim_ascii());
        self.buffer.push(b'\n');
    }

    pub fn head(
        &mut self,
        heading: &Heading,
        files: Option<&Artifacts>,
        last_argv: Option<&[String]>,
    ) {
        self.metadata_at = self.len();
        self.totals.start_segment(&heading.run_config);
        self.append(&json!({
            "record_type": Kind::RunMetadata,
            "format_version": FORMAT_VERSION,
            "output": files.map(|files| files.seen_from_log(&files.csv)),
            "working_folder": files.map(|files| files.seen_from_log(Path::new("."))),
            "labelmill_version": env!("CARGO_PKG_VERSION"),
            "timestamp": Stamp::now(),
            "model_details": heading.model_details,
            "run_config": heading.run_config,
            "argv": heading.argv,
        }));
        if last_argv != Some(&heading.argv) {
            self.append(&json!({
                "record_type": Kind::RunCommand,
                "timestamp": Stamp::now(),
                "resume_mode": heading.resumed,
                "reason": if last_argv.is_some() { "resume_command_changed" } else { "initial_run" },
                "command": crate::platform::command_line(&heading.argv),
                "argv": heading.argv,
            }));
        }
    }

    pub fn checkpoint(&mut self, results_from: u64, pending_from: u64) {
        let back = |place| self.len().saturating_sub(place);
        let checkpoint = Checkpoint {
            results_back: back(results_from),
            pending_back: back(pending_from),
            metadata_back: back(self.metadata_at),
            totals: self.totals.clone(),
            notes: self.notes.clone(),
        };
        self.append(&json!({
            "record_type": Kind::Checkpoint,
            "timestamp": Stamp::now(),
            "checkpoint": checkpoint,
        }));
    }

    pub fn stop(&mut self, reason: &str) {
        self.append(
            &json!({"record_type": Kind::Stop, "timestamp": Stamp::now(), "reason": reason}),
        );
    }

    /// Hands the buffer to the operating system. What a full disk refuses stays, to be tried again.
    pub fn flush(&mut self) -> Result<()> {
        while let Some(file) = &mut self.file
            && !self.buffer.is_empty()
        {
            match file.write(&self.buffer) {
                Ok(0) => return Err(self.cannot(io::ErrorKind::WriteZero.into())),
                Ok(taken) => {
                    self.written += taken as u64;
                    self.buffer.drain(..taken);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.cannot(error)),
            }
        }
        Ok(())
    }

    /// Lets another run take the log.
    pub fn unlock(&self) {
        let _ = self.file.as_ref().map(File::unlock);
    }

    pub fn file(&self) -> Option<&File> {
        self.file.as_ref()
    }

    /// Reads what has been appended so far.
    pub fn reader(&mut self) -> Result<LogReader> {
        self.flush()?;
        match self.file {
            Some(_) => LogReader::open(&self.path),
            None => Ok(LogReader::in_memory(self.buffer.clone())),
        }
    }

    fn cannot(&self, error: io::Error) -> anyhow::Error {
        anyhow::anyhow!(
            "cannot write the log {}: {error}. Make room on the disk",
            self.path.display()
        )
    }
}

fn convert_array(path: &Path, log: LogReader) -> Result<()> {
    let kept = path.with_added_extension("legacy.json");
    fs::copy(path, &kept)
        .with_context(|| format!("cannot keep the old log as {}", kept.display()))?;
    paths::replace(path, move |out| {
        let mut written = Ok(());
        log.elements(|record| {
            written =
                std::mem::replace(&mut written, Ok(())).and_then(|()| writeln!(out, "{record}"))
        })?;
        Ok(written?)
    })?;
    tracing::info!(
        "The log now has a record on each line; the old one is kept as {}",
        kept.display()
    );
    Ok(())
}
