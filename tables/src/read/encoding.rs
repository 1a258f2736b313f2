//! The one place where bytes become text.

use std::io::Read;
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::TableOptions;
use super::unpack::{Bytes, CHUNK, take};
use crate::error::{Cause, Result};
use crate::notice;

pub const NOT_TEXT: &str = "it is not text, nor a workbook or Parquet file; save it as CSV UTF-8 or XLSX. \
    UTF-16 with no byte-order mark needs --encoding utf-16le";

/// The encoding of `bytes`, and whether a byte-order mark says so: else it is `--encoding`, else chardetng's answer.
pub fn detect(
    path: &Path,
    mut bytes: impl Read,
    options: &TableOptions,
) -> Result<(&'static Encoding, bool)> {
    let named = options.encoding.as_deref().map(by_name).transpose()?;
    let mut chunk = take(&mut bytes, CHUNK)?;
    if let Some((marked, _)) = Encoding::for_bom(&chunk) {
        return Ok((marked, true));
    }
    // ASCII tells the detector nothing, and a chunk or two of the rest is enough.
    while !chunk.is_empty() && chunk.is_ascii() {
        chunk = take(&mut bytes, CHUNK)?;
    }
    chunk.extend(take(&mut bytes, 1024)?);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let is_whole = !options.torn_tail && take(&mut bytes, 1)?.is_empty();
    detector.feed(&chunk, is_whole);
    let guess = detector.guess(None, Utf8Detection::Allow);
    // `--encoding` is the input's. It says nothing of an output that is still in the UTF-8 that we wrote.
    let is_as_written = guess == UTF_8 && (options.ours || options.torn_tail);
    if named.is_none() && guess != UTF_8 {
        let name = guess.name();
        notice::warn(
            path,
            format_args!("not UTF-8; guessed {name}. If accents come out wrong, pass --encoding"),
        );
    }
    Ok((named.filter(|_| !is_as_written).unwrap_or(guess), false))
}

/// `bytes` as UTF-8 with no byte-order mark. UTF-8 passes unchecked, so that a damaged line can be named.
pub fn decode(bytes: Bytes, encoding: &'static Encoding) -> Bytes {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(Some(encoding).filter(|&encoding| encoding != UTF_8));
    Box::new(decoder.utf8_passthru(true).strip_bom(true).build(bytes))
}

fn by_name(name: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
        Cause::Content(format!(
            "unknown --encoding {name}; try utf-8, utf-16le, windows-1252, windows-1250, latin1, macintosh or shift_jis"
        ))
    })
}
