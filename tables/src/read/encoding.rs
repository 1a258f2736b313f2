//! Finds out how a file's text is encoded.

use std::io::Read;
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::TableOptions;
use super::row::MAX_ROW;
use super::unpack::{CHUNK, take};
use crate::error::{Cause, Result, ensure};
use crate::notice;

pub const NOT_TEXT: &str = "it is not text, nor a workbook or Parquet file; save it as CSV or XLSX";

/// The encoding of `bytes`, and whether a byte-order mark says so.
///
/// A mark outranks `--encoding`, which applies to every file of a run.
pub fn detect(
    path: &Path,
    mut bytes: impl Read,
    options: &TableOptions,
) -> Result<(&'static Encoding, bool)> {
    let named = options.encoding.as_deref().map(by_name).transpose()?;
    let head = take(&mut bytes, CHUNK)?;
    ensure!(
        !head.starts_with(b"\xff\xfe\0\0") && !head.starts_with(b"\0\0\xfe\xff"),
        "it is in UTF-32; save it as UTF-8"
    );
    if let Some((marked, _)) = Encoding::for_bom(&head) {
        return Ok((marked, true));
    }
    if let Some(utf16) = unmarked_utf16(&head) {
        return Ok((utf16, false));
    }
    // Text in UTF-16 has zeros, so for a file with none the flag was meant for another.
    let named =
        named.filter(|&named| head.contains(&0) || (named != UTF_16LE && named != UTF_16BE));
    let sample = beyond_ascii(head, bytes)?;
    let is_utf8 = is_mostly_utf8(&sample, options.torn_tail);
    let encoding = match named {
        Some(_) if is_utf8 && (options.ours || options.torn_tail) => UTF_8,
        Some(named) => {
            if is_utf8 && named != UTF_8 && !sample.is_empty() {
                let name = named.name();
                notice::warn(
                    path,
                    format_args!("read as {name}, as --encoding says, but it looks like UTF-8"),
                );
            }
            named
        }
        None if is_utf8 => UTF_8,
        None => guess(path, &sample)?,
    };
    Ok((encoding, false))
}

/// Takes the names of the Encoding Standard, and those that Python, R and Windows use.
fn by_name(name: &str) -> Result<&'static Encoding> {
    let name = name.trim().to_ascii_lowercase().replace('_', "-");
    let label = match name.trim_end_matches("-sig").trim_end_matches("-bom") {
        "latin-1" => "latin1",
        "latin-2" => "latin2",
        "utf16" | "utf-16-le" | "utf16le" => "utf-16le",
        "utf-16-be" | "utf16be" => "utf-16be",
        "mac-roman" | "macroman" => "macintosh",
        "cp874" => "windows-874",
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        other => other,
    };
    [label.to_owned(), format!("windows-{label}")]
        .iter()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
        .ok_or_else(|| {
            Cause::Content(format!(
                "unknown --encoding {name}; try utf-8, utf-16, windows-1252 or windows-1250"
            ))
        })
}

/// Separators, digits and line ends leave a zero in every other byte of UTF-16, whatever the script.
fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let pairs = || head.chunks_exact(2).take(512);
    let little = pairs().filter(|pair| pair[0] != 0 && pair[1] == 0).count();
    let big = pairs().filter(|pair| pair[0] == 0 && pair[1] != 0).count();
    let (most, fewest) = (little.max(big), little.min(big));
    (most >= 4 && most > 8 * fewest && most * 10 > pairs().count()).then_some(if little > big {
        UTF_16LE
    } else {
        UTF_16BE
    })
}

/// The first lines that are not plain ASCII, however deep in the file they are.
fn beyond_ascii(mut chunk: Vec<u8>, mut bytes: impl Read) -> Result<Vec<u8>> {
    let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
    let mut sample = Vec::new();
    let mut since_line_end = 0;
    while !chunk.is_empty() && sample.len() < CHUNK && since_line_end <= MAX_ROW {
        since_line_end = if memchr::memchr2(b'\n', b'\r', &chunk).is_some() {
            0
        } else {
            since_line_end + CHUNK
        };
        // A character may straddle two chunks.
        let mut inside = sample.last().is_some_and(|byte| !is_line_end(byte));
        if inside || !chunk.is_ascii() {
            for line in chunk.split_inclusive(is_line_end) {
                if std::mem::take(&mut inside) || !line.is_ascii() {
                    sample.extend_from_slice(line);
                }
            }
            if sample.len() > 1024 && str::from_utf8(&sample).is_ok() {
                break;
            }
        }
        chunk = take(&mut bytes, CHUNK)?;
    }
    Ok(sample)
}

/// A few bad bytes among good UTF-8 are damage, to be reported by line, and not a sign of a code page.
fn is_mostly_utf8(sample: &[u8], torn_tail: bool) -> bool {
    let (mut good, mut bad) = (0, 0);
    let mut chunks = sample.utf8_chunks().peekable();
    while let Some(chunk) = chunks.next() {
        good += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        let cut = chunks.peek().is_none() && (torn_tail || sample.len() >= CHUNK);
        bad += usize::from(!chunk.invalid().is_empty() && !cut);
    }
    good >= bad
}

fn guess(path: &Path, sample: &[u8]) -> Result<&'static Encoding> {
    ensure!(!sample.contains(&0), "{NOT_TEXT}");
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, false);
    let encoding = detector.guess(None, Utf8Detection::Deny);
    let (text, _) = encoding.decode_without_bom_handling(sample);
    let words = text
        .split(|c: char| c.is_ascii() && !c.is_alphanumeric())
        .filter(|word| !word.is_ascii());
    let mut words: Vec<_> = words.take(3).map(notice::quote).collect();
    words.dedup();
    let (name, words) = (encoding.name(), words.join(", "));
    notice::warn(
        path,
        format_args!(
            "not UTF-8; guessed {name}, which gives {words}. If that is wrong, pass --encoding"
        ),
    );
    Ok(encoding)
}
