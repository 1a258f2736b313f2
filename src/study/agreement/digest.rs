//! One reading of an output gives all that agreement needs: its task's fingerprint and its ratings.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use anyhow::Result;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::Serialize;
use sha2::{Digest as _, Sha256};
use xxhash_rust::xxh3::xxh3_64;

use super::facts::Facts;
use crate::figures::hex;
use crate::record::{UNCLASSIFIED, nfc};
use crate::study::Rows;
use labelmill_stats::agreement::Rating;

/// Row lines are sorted in memory up to this many bytes, and through temporary files past it.
const SORT_BYTES: usize = 16 << 20;

pub struct Digest {
    pub fingerprint: String,
    /// Compressed. Outputs with one fingerprint have the same IDs, so the ratings' order alone aligns them.
    pub ratings: Vec<u8>,
}

/// The keys' names and order are part of the fingerprint.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    id: &'a str,
    info: &'a str,
    left_context: &'a str,
    node: &'a str,
    right_context: &'a str,
    truth: &'a str,
}

pub fn digest(run: &Facts) -> Result<Digest> {
    let mut rows = Rows::with_repeats(&(&run.csv).into(), &run.options())?;
    let (mut sorter, mut ratings, mut scratch) =
        (Sorter::new(SORT_BYTES), Vec::new(), String::new());
    while let Some(record) = rows.next()? {
        let [left_context, node, right_context, info] = record.text(&mut scratch);
        sorter.add(&Line {
            id: record.id(),
            info,
            left_context,
            node,
            right_context,
            truth: record.truth(),
        })?;
        ratings.push((record.key(), rating(record.prediction())));
    }
    let mut hasher = Sha256::new_with_prefix(b"dhaibench-agreement-v1\n");
    hasher.update(run.question.as_deref().unwrap_or_default());
    sorter.finish(|line| hasher.update(line))?;

    ratings.sort_by_key(|(key, _)| *key);
    let mut packed = BufWriter::new(DeflateEncoder::new(Vec::new(), Compression::fast()));
    for (_, last) in ratings.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last) {
        packed.write_all(&last.map_or(0, Into::<u64>::into).to_le_bytes())?;
    }
    let ratings = packed
        .into_inner()
        .map_err(io::IntoInnerError::into_error)?
        .finish()?;
    Ok(Digest {
        fingerprint: hex(&hasher.finalize()),
        ratings,
    })
}

/// A prediction as a rating: a hash of the label, or none if it is blank or `unclassified`.
pub fn rating(label: &str) -> Rating {
    if label.is_empty() || label.eq_ignore_ascii_case(UNCLASSIFIED) {
        return None;
    }
    std::num::NonZero::new(xxh3_64(nfc(label).as_bytes()))
}

/// The ratings of [`Digest::ratings`].
pub fn unpack(packed: &[u8]) -> impl Iterator<Item = Rating> {
    let mut reader = BufReader::new(DeflateDecoder::new(packed));
    std::iter::from_fn(move || {
        let mut bytes = [0; 8];
        reader.read_exact(&mut bytes).ok()?;
        Some(std::num::NonZero::new(u64::from_le_bytes(bytes)))
    })
}

/// Sorts JSON lines in bounded memory.
struct Sorter {
    limit: usize,
    bytes: Vec<u8>,
    /// Sorted parts that did not fit.
    parts: Vec<BufReader<std::fs::File>>,
}

impl Sorter {
    fn new(limit: usize) -> Self {
        Self {
            limit,
            bytes: Vec::new(),
            parts: Vec::new(),
        }
    }

    fn add(&mut self, line: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.bytes, line)?;
        self.bytes.push(b'\n');
        if self.bytes.len() >= self.limit {
            self.spill()
        } else {
            Ok(())
        }
    }

    fn sorted(&self) -> Vec<&[u8]> {
        let mut start = 0;
        let ends = memchr::memchr_iter(b'\n', &self.bytes);
        let mut lines: Vec<&[u8]> = ends
            .map(|end| &self.bytes[std::mem::replace(&mut start, end + 1)..=end])
            .collect();
        lines.sort_unstable();
        lines
    }

    fn spill(&mut self) -> Result<()> {
        let mut file = BufWriter::with_capacity(1 << 16, tempfile::tempfile()?);
        self.sorted()
            .into_iter()
            .try_for_each(|line| file.write_all(line))?;
        let mut file = file.into_inner()?;
        file.rewind()?;
        self.parts.push(BufReader::with_capacity(1 << 16, file));
        self.bytes.clear();
        Ok(())
    }

    /// Gives each line, with its line feed, in order.
    fn finish(mut self, mut take: impl FnMut(&[u8])) -> Result<()> {
        if self.parts.is_empty() {
            self.sorted().into_iter().for_each(take);
            return Ok(());
        }
        self.spill()?;
        // An empty line sorts first and adds nothing, so it serves to start each part.
        let mut heads: BinaryHeap<_> = (0..self.parts.len())
            .map(|part| Reverse((Vec::new(), part)))
            .collect();
        while let Some(Reverse((mut line, part))) = heads.pop() {
            take(&line);
            line.clear();
            if self.parts[part].read_until(b'\n', &mut line)? > 0 {
                heads.push(Reverse((line, part)));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorting_through_files_equals_sorting_in_memory() {
        let sorted = |limit| {
            let (mut sorter, mut all) = (Sorter::new(limit), Vec::new());
            (0..300).for_each(|n| sorter.add(&format!("ř\n{}", n * 7919 % 101)).unwrap());
            sorter.finish(|line| all.extend_from_slice(line)).unwrap();
            String::from_utf8(all).unwrap()
        };
        assert_eq!(sorted(200), sorted(usize::MAX));
        assert!(sorted(200).lines().is_sorted());
        assert_eq!(sorted(200).lines().count(), 300);
    }
}
