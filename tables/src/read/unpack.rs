//! A file's bytes, unpacked if it is compressed.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;

use crate::error::{Result, ensure};

pub const MAX_UNPACKED: u64 = 8 << 30;
pub const PAST_MAX_UNPACKED: &str = "it unpacks past the limit of 8 GiB";

/// How many bytes are read at a time.
pub const CHUNK: usize = 1 << 16;

pub type Bytes = Box<dyn Read + Send>;

/// Opens a file, and tells whether it is compressed. The content decides that, not the name.
pub fn open(path: &Path) -> Result<(Bytes, bool)> {
    let kind = fs::metadata(path)?;
    ensure!(!kind.is_dir(), "it is a folder; name a file");
    ensure!(
        kind.is_file(),
        "it is a pipe or a device, which can be read only once; pipe it to --input -"
    );
    let mut file = File::open(path)?;
    let magic = take(&mut file, 4)?;
    file.rewind()?;
    let unpacked: Bytes = match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(file)),
        // The second is a skippable frame, with which pzstd starts.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Box::new(zstd::Decoder::new(file)?)
        }
        _ => return Ok((Box::new(file), false)),
    };
    Ok((
        Box::new(Unpacked {
            bytes: unpacked,
            count: 0,
        }),
        true,
    ))
}

/// The unpacked content as a file, for the formats that are not read from start to end.
pub fn seekable(path: &Path) -> Result<File> {
    let (mut bytes, true) = open(path)? else {
        return Ok(File::open(path)?);
    };
    let mut file = tempfile::tempfile()?;
    io::copy(&mut bytes, &mut file)?;
    file.rewind()?;
    Ok(file)
}

/// The next `count` bytes, or fewer at the end.
pub fn take(bytes: &mut impl Read, count: usize) -> io::Result<Vec<u8>> {
    let mut taken = Vec::with_capacity(count);
    bytes.take(count as u64).read_to_end(&mut taken)?;
    Ok(taken)
}

struct Unpacked {
    bytes: Bytes,
    count: u64,
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let damaged = |error| {
            io::Error::other(format!(
                "the compressed data is damaged or cut short ({error})"
            ))
        };
        let read = self.bytes.read(buffer).map_err(damaged)?;
        self.count += read as u64;
        if self.count > MAX_UNPACKED {
            Err(io::Error::other(PAST_MAX_UNPACKED))
        } else {
            Ok(read)
        }
    }
}
