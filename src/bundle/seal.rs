//! A zip's comment holds the digest of all that comes before it, so that a change to the zip's own
//! headers is noticed too. A bundle that was zipped by other means has no seal, and needs none.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Result, ensure};

use super::manifest::pour;

/// No file's name can hold it, for the colon.
const MARK: &str = "labelmill seal, SHA-256: ";
const LENGTH: usize = MARK.len() + 64;
/// How far from the end a seal is sought that something has been appended to.
const SOUGHT: u64 = 1 << 12;

/// The comment that keeps a place for the seal.
pub fn blank() -> String {
    " ".repeat(LENGTH)
}

/// Writes the seal over the [`blank`] that ends a finished zip.
pub fn apply(mut zip: &File) -> Result<()> {
    let digest = digest_before_seal(zip)?;
    zip.seek(SeekFrom::End(-(LENGTH as i64)))?;
    Ok(write!(zip, "{MARK}{digest}")?)
}

pub fn check(path: &Path) -> Result<()> {
    let (mut zip, mut end) = (File::open(path)?, Vec::new());
    let digest = digest_before_seal(&zip)?;
    zip.seek(SeekFrom::Start(
        zip.metadata()?.len().saturating_sub(SOUGHT),
    ))?;
    zip.read_to_end(&mut end)?;
    // Either half shows that there was a seal, so damage to the other does not pass for its absence.
    let was_sealed =
        end.ends_with(digest.as_bytes()) || memchr::memmem::find(&end, MARK.as_bytes()).is_some();
    ensure!(
        !was_sealed || end.ends_with(format!("{MARK}{digest}").as_bytes()),
        "the zip file has changed since it was made: its SHA-256 is not that in its comment"
    );
    Ok(())
}

fn digest_before_seal(mut zip: &File) -> Result<String> {
    let length = zip.metadata()?.len().saturating_sub(LENGTH as u64);
    zip.rewind()?;
    Ok(pour(zip.take(length), |_| Ok(()))?.sha256)
}
