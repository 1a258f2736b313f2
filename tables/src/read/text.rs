//! A window of decoded text that moves through a file.

use std::io::{Cursor, Read};
use std::path::Path;

use encoding_rs::{Decoder, DecoderResult, Encoding};

use super::split::line_breaks;
use super::unpack::{self, Bytes, CHUNK};
use super::{TableOptions, encoding};
use crate::error::{Cause, Error, Result, bail};

pub struct Text {
    bytes: Bytes,
    decoder: Decoder,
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
        let decoder = encoding.new_decoder_with_bom_removal();
        let window = String::new();
        Self {
            bytes,
            decoder,
            window,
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
            self.window.reserve(
                self.decoder
                    .max_utf8_buffer_length_without_replacement(chunk.len())
                    .unwrap_or(0),
            );
            let (result, _) =
                self.decoder
                    .decode_to_string_without_replacement(&chunk, &mut self.window, last);
            self.state = match result {
                DecoderResult::InputEmpty if last => State::Ended,
                DecoderResult::InputEmpty => State::Reading,
                _ if last && self.torn_tail => {
                    self.window.push(char::REPLACEMENT_CHARACTER);
                    State::Ended
                }
                _ => State::Malformed,
            };
        }
        Ok(())
    }
}

/// A prompt, label-set, lexicon or YAML file as text with `\n` line ends, whatever its encoding and line ends.
pub fn read_text(path: &Path) -> Result<String, Error> {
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
        let found = encoding::detect(path, &bytes[..], &TableOptions::default());
        let advice = "it is not plain text in one encoding; save it as UTF-8";
        let mut text = Text::new(
            Box::new(Cursor::new(bytes)),
            found.map_err(|_| Cause::Content(advice.to_owned()))?,
            false,
        );
        while !text.is_last() {
            if text.extend().is_err() {
                bail!("line {}: {advice}", 1 + line_breaks(text.rest().as_bytes()));
            }
        }
        Ok(text.rest().replace("\r\n", "\n").replace('\r', "\n"))
    };
    read().map_err(|cause| cause.reading(path))
}
