//! A window of decoded text that moves through a file.

use std::io::{Cursor, Read};
use std::path::Path;

use encoding_rs::Encoding;

use super::split::line_breaks;
use super::unpack::{self, Bytes, CHUNK};
use super::{TableOptions, encoding};
use crate::error::{Error, Result, bail};

pub struct Text {
    bytes: Bytes,
    /// The start of a character that the last chunk cut.
    partial: Vec<u8>,
    window: String,
    /// Where in the window the unread text starts.
    start: usize,
    state: State,
    torn_tail: bool,
    pub encoding: &'static Encoding,
    pub bom: bool,
    /// The line on which the unread text starts.
    pub line: u64,
}

#[derive(PartialEq)]
enum State {
    Reading,
    Ended,
    /// The bytes after the window are not valid in the encoding.
    Malformed,
}

impl Text {
    pub fn open(path: &Path, options: &TableOptions) -> Result<Self> {
        let found = encoding::detect(path, unpack::open(path)?.0, options)?;
        Ok(Self::new(unpack::open(path)?.0, found, options.torn_tail))
    }

    fn new(bytes: Bytes, (encoding, bom): (&'static Encoding, bool), torn_tail: bool) -> Self {
        Self {
            bytes: encoding::decode(bytes, encoding),
            partial: Vec::new(),
            window: String::new(),
            start: 0,
            state: State::Reading,
            torn_tail,
            encoding,
            bom,
            line: 1,
        }
    }

    /// The text that is decoded and not yet consumed.
    pub fn rest(&self) -> &str {
        &self.window[self.start..]
    }

    /// Whether [`Self::rest`] reaches the end of the file.
    pub fn is_last(&self) -> bool {
        self.state == State::Ended
    }

    pub fn consume(&mut self, bytes: usize, lines: u64) {
        self.start += bytes;
        self.line += lines;
    }

    /// Overwrites the unread text from `at` with as many bytes of ASCII, which must replace ASCII.
    pub fn overwrite(&mut self, at: usize, ascii: &str) {
        self.window
            .replace_range(self.start + at..self.start + at + ascii.len(), ascii);
    }

    /// Decodes more. The unread text at least doubles, so trying a long row again after each call stays linear.
    pub fn extend(&mut self) -> Result<()> {
        if self.state == State::Malformed {
            bail!(
                "line {} is not valid {}; correct that line, or name the file's encoding with --encoding",
                self.line + line_breaks(self.rest().as_bytes()),
                self.encoding.name()
            );
        }
        self.window.drain(..self.start);
        self.start = 0;
        let goal = 2 * self.window.len();
        while self.state == State::Reading && self.window.len() <= goal {
            let chunk = unpack::take(&mut self.bytes, CHUNK)?;
            let last = chunk.is_empty();
            self.partial.extend(chunk);
            let (valid, error) = match str::from_utf8(&self.partial) {
                Ok(text) => (text, None),
                Err(error) => (
                    self.partial
                        .utf8_chunks()
                        .next()
                        .map_or("", |chunk| chunk.valid()),
                    Some(error),
                ),
            };
            self.window.push_str(valid);
            self.partial.drain(..valid.len());
            self.state = match error {
                Some(error) if error.error_len().is_some() => State::Malformed,
                _ if !last => State::Reading,
                None => State::Ended,
                Some(_) if self.torn_tail => {
                    self.window.push(char::REPLACEMENT_CHARACTER);
                    State::Ended
                }
                Some(_) => State::Malformed,
            };
        }
        Ok(())
    }
}

/// A prompt, label-set, lexicon or YAML file as text with `\n` line ends, whatever its encoding and line ends.
pub fn read_text(path: &Path) -> Result<String, Error> {
    read_text_as(path, &TableOptions::default())
}

/// [`read_text`], in the encoding that `options` name, if they name one.
pub fn read_text_as(path: &Path, options: &TableOptions) -> Result<String, Error> {
    const MAX: u64 = 512 << 20;
    let read = || -> Result<String> {
        // Read once, so that a pipe serves as well as a file.
        let mut bytes = Vec::new();
        std::fs::File::open(path)?
            .take(MAX + 1)
            .read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX {
            bail!("it is longer than the limit of 512 MiB");
        }
        decode(path, bytes, options)
    };
    read().map_err(|cause| cause.reading(path))
}

/// [`read_text`], for bytes that are already read. Messages call them `name`.
pub fn decode_text(name: &Path, bytes: Vec<u8>) -> Result<String, Error> {
    decode(name, bytes, &TableOptions::default()).map_err(|cause| cause.reading(name))
}

fn decode(name: &Path, bytes: Vec<u8>, options: &TableOptions) -> Result<String> {
    let found = encoding::detect(name, &bytes[..], options)?;
    let mut text = Text::new(Box::new(Cursor::new(bytes)), found, false);
    let mut is_valid = true;
    while is_valid && !text.is_last() {
        is_valid = text.extend().is_ok();
    }
    let text = text.rest();
    // Zeros are UTF-16 with no mark, or what PowerShell's `>>` has appended to UTF-8.
    if let Some(fault) = text.find('\0').or((!is_valid).then_some(text.len())) {
        let line = 1 + line_breaks(&text.as_bytes()[..fault]);
        bail!("line {line}: it is not plain text in one encoding; save it as UTF-8");
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
