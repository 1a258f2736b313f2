//! Finished rows that cannot go into the CSV yet: in memory up to a window, then in a nameless file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

const WINDOW: usize = 1 << 20;
const READ_AHEAD: u64 = 1 << 14;

/// Where a row lies on the [`SpillFile`].
#[derive(Clone, Copy, Debug)]
pub struct Spilled {
    start: u64,
    len: u32,
}

pub struct SpillFile {
    /// For the file: the output's own disk, as the temporary folder may be memory.
    folder: PathBuf,
    file: Option<File>,
    in_file: u64,
    /// The bytes that follow those in the file.
    recent: Vec<u8>,
    /// A block of the file and its place; rows are mostly taken near the order they came in.
    block: (u64, Vec<u8>),
}

impl SpillFile {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            file: None,
            in_file: 0,
            recent: Vec::new(),
            block: (0, Vec::new()),
        }
    }

    pub fn put(&mut self, row: &[u8]) -> io::Result<Spilled> {
        if self.recent.len() >= WINDOW {
            let mut file = match &self.file {
                Some(file) => file,
                None => self.file.insert(tempfile::tempfile_in(&self.folder)?),
            };
            file.seek(SeekFrom::Start(self.in_file))?;
            file.write_all(&self.recent)?;
            self.in_file += self.recent.len() as u64;
            self.recent.clear();
        }
        let len =
            u32::try_from(row.len()).map_err(|_| io::Error::other("a row is longer than 4 GiB"))?;
        let start = self.in_file + self.recent.len() as u64;
        self.recent.extend_from_slice(row);
        Ok(Spilled { start, len })
    }

    pub fn get(&mut self, row: Spilled) -> io::Result<&[u8]> {
        let len = u64::from(row.len);
        let (base, bytes) = match &self.file {
            Some(file) if row.start < self.in_file => {
                let (base, bytes) = &mut self.block;
                if row.start < *base || row.start + len > *base + bytes.len() as u64 {
                    let mut file: &File = file;
                    *base = file.seek(SeekFrom::Start(row.start.saturating_sub(READ_AHEAD / 4)))?;
                    bytes.clear();
                    file.take(len + READ_AHEAD).read_to_end(bytes)?;
                }
                (*base, &*bytes)
            }
            _ => (self.in_file, &self.recent),
        };
        let from = (row.start - base) as usize;
        bytes
            .get(from..from + len as usize)
            .ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    /// Forgets every row.
    pub fn clear(&mut self) {
        (self.file, self.in_file) = (None, 0);
        self.recent.clear();
        self.block.1.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_back_whole_from_either_side_of_the_window() {
        let mut spill = SpillFile::new(std::env::temp_dir());
        let row = |number: usize| vec![number as u8; 1 + number * 37 % 9000];
        let places: Vec<_> = (0..3000)
            .map(|number| spill.put(&row(number)).unwrap())
            .collect();
        assert!(spill.in_file > 0 && spill.recent.len() < 2 * WINDOW);
        for number in (0..3000).chain((0..3000).rev().step_by(7)) {
            assert_eq!(spill.get(places[number]).unwrap(), row(number));
        }
    }
}
