//! Reads a prompt log, whatever state it is in. A line that does not parse is passed over.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::Value;

use super::entry::{Checkpoint, LogRecord};

/// How each checkpoint's line starts. No other line can hold these bytes, since quotes in text are escaped.
const CHECKPOINT: &[u8] = b"\n{\"record_type\":\"checkpoint\"";
/// A longer line is skipped unread. A record holds a few replies of at most 64 MiB.
const MAX_LINE: u64 = 1 << 30;
const BLOCK: u64 = 1 << 18;

pub struct LogReader {
    path: PathBuf,
    content: Content,
    len: u64,
    is_array: bool,
}

enum Content {
    File(File),
    Memory(Vec<u8>),
}

impl LogReader {
    pub(super) fn in_memory(bytes: Vec<u8>) -> Self {
        Self {
            path: PathBuf::new(),
            len: bytes.len() as u64,
            content: Content::Memory(bytes),
            is_array: false,
        }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> io::Result<Self> {
            let file = File::open(path)?;
            let first = BufReader::new(&file)
                .bytes()
                .find(|byte| !matches!(byte, Ok(0x80.. | ..=b' ')))
                .transpose()?;
            Ok(Self {
                path: path.to_owned(),
                len: file.metadata()?.len(),
                content: Content::File(file),
                is_array: first == Some(b'['),
            })
        };
        open().with_context(|| format!("cannot read the log {}", path.display()))
    }

    /// Whether this is dhAIBench's older form, one JSON array.
    pub fn is_array(&self) -> bool {
        self.is_array
    }

    /// Gives each record from the byte `from` on, with its own place. An array is always read whole.
    pub fn scan(
        &self,
        from: u64,
        mut each: impl FnMut(u64, LogRecord) -> ControlFlow<()>,
    ) -> Result<()> {
        if self.is_array {
            return self.elements(|element| {
                drop(serde_json::from_str(&element.to_string()).map(|entry| each(0, entry)))
            });
        }
        self.records(from, |at, _, entry| each(at, entry))
    }

    /// Gives each record that is on a line from the byte `from` on, with its place and its text.
    pub fn records(
        &self,
        from: u64,
        mut each: impl FnMut(u64, &[u8], LogRecord) -> ControlFlow<()>,
    ) -> Result<()> {
        self.lines(from, |at, line| {
            let line = line.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(line);
            serde_json::from_slice(line)
                .map_or(ControlFlow::Continue(()), |entry| each(at, line, entry))
        })
    }

    /// Gives every record.
    pub fn each(&self, mut each: impl FnMut(u64, LogRecord)) -> Result<()> {
        self.scan(0, |at, entry| {
            each(at, entry);
            ControlFlow::Continue(())
        })
    }

    /// The first whole record at or after a place.
    pub fn at(&self, place: u64) -> Result<Option<LogRecord>> {
        let mut found = None;
        self.scan(place, |_, entry| {
            found = Some(entry);
            ControlFlow::Break(())
        })?;
        Ok(found)
    }

    fn lines(&self, from: u64, mut each: impl FnMut(u64, &[u8]) -> ControlFlow<()>) -> Result<()> {
        let mut read = || -> io::Result<()> {
            let (mut reader, mut at, mut line) = (
                BufReader::with_capacity(1 << 14, self.from(from)?),
                from,
                Vec::new(),
            );
            while reader
                .by_ref()
                .take(MAX_LINE)
                .read_until(b'\n', &mut line)?
                > 0
                && each(at, &line).is_continue()
            {
                at += line.len() as u64;
                line.clear();
            }
            Ok(())
        };
        read().with_context(|| self.unreadable())
    }

    /// Gives the complete elements of an array, even one that is cut short.
    pub fn elements(&self, each: impl FnMut(Value)) -> Result<()> {
        struct Elements<F>(F);
        impl<'de, F: FnMut(Value)> Visitor<'de> for Elements<F> {
            type Value = ();

            fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.write_str("an array")
            }

            fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
                while let Some(element) = elements.next_element()? {
                    self.0(element);
                }
                Ok(())
            }
        }
        let mut reader = BufReader::new(self.from(0).with_context(|| self.unreadable())?);
        reader.skip_until(b'[').with_context(|| self.unreadable())?;
        match serde_json::Deserializer::from_reader(b"[".chain(reader))
            .deserialize_seq(Elements(each))
        {
            Err(error) if error.is_io() => Err(error).with_context(|| self.unreadable()),
            _ => Ok(()),
        }
    }

    /// The last whole checkpoint and its place.
    pub fn last_checkpoint(&self) -> Result<Option<(u64, Checkpoint)>> {
        let mut before = if self.is_array { 0 } else { self.len };
        while let Some(newline) = self.find_last(CHECKPOINT, before)? {
            let mut found = None;
            self.lines(newline + 1, |at, line| {
                found = serde_json::from_slice::<LogRecord>(line)
                    .ok()
                    .and_then(|entry| Some((at, entry.checkpoint?)));
                ControlFlow::Break(())
            })?;
            if found.is_some() {
                return Ok(found);
            }
            before = newline;
        }
        Ok(None)
    }

    /// Where the last line starts if it has no line end, and whether it is a whole record all the same.
    pub fn loose_end(&self) -> Result<Option<(u64, bool)>> {
        let start = self
            .find_last(b"\n", self.len)?
            .map_or(0, |newline| newline + 1);
        Ok(if start == self.len {
            None
        } else {
            Some((start, self.at(start)?.is_some()))
        })
    }

    fn find_last(&self, needle: &[u8], mut before: u64) -> Result<Option<u64>> {
        let mut block = Vec::new();
        loop {
            let start = before.saturating_sub(BLOCK);
            block.clear();
            let read = self
                .from(start)
                .and_then(|file| file.take(before - start).read_to_end(&mut block));
            read.with_context(|| self.unreadable())?;
            match memchr::memmem::rfind(&block, needle) {
                Some(at) => return Ok(Some(start + at as u64)),
                None if start == 0 => return Ok(None),
                None => before = start + needle.len() as u64 - 1,
            }
        }
    }

    fn from(&self, place: u64) -> io::Result<Box<dyn Read + '_>> {
        match &self.content {
            Content::File(file) => {
                let mut file: &File = file;
                file.seek(SeekFrom::Start(place))?;
                Ok(Box::new(file))
            }
            Content::Memory(bytes) => Ok(Box::new(bytes.get(place as usize..).unwrap_or_default())),
        }
    }

    fn unreadable(&self) -> String {
        format!("cannot read the log {}", self.path.display())
    }
}
