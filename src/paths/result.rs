//! The one way to write a result that the user has named.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use xxhash_rust::xxh3::Xxh3;

use crate::error::{ErrorKind, Result, usage};

/// In each folder, a line for each result written there: a hash of its purpose, name and content.
const RECEIPTS: &str = ".labelmill-results";

/// Endings that promise a format. Any other ending promises nothing.
const FORMATS: &str = "csv tsv xlsx xlsm xlsb xls ods numbers json jsonl ndjson parquet feather arrow sav dta rds \
    rdata sas7bdat pkl db sqlite md markdown tex doc docx odt rtf pages pdf ppt pptx html htm xml yaml yml toml \
    png svg jpg jpeg gif tif tiff eps zip gz zst";

/// A file that a result may be written to. It is written whole or not at all.
#[derive(Debug)]
pub struct ResultFile {
    path: PathBuf,
    purpose: Option<String>,
}

impl ResultFile {
    /// Checks that nothing would be lost; call it before the work.
    ///
    /// Without `overwrite`, an existing file is replaced only if it was written for the same `purpose`, such as
    /// `"report"`, and has not changed since. A result that cannot simply be made again has no `purpose`.
    pub fn claim(path: impl Into<PathBuf>, purpose: Option<&str>, overwrite: bool) -> Result<Self> {
        let file = Self {
            path: path.into(),
            purpose: purpose.map(str::to_owned),
        };
        let name = file.path.display();
        if file.path == Path::new("-") {
            return Err(usage(
                "this result cannot go to standard output; name a file in place of -",
            ));
        }
        if file.path.is_dir() {
            return Err(
                ErrorKind::OutputExists.error(format!("{name} is a folder; name a file to write"))
            );
        }
        // A pipe, a device or an empty file holds nothing to lose.
        let has_content = file
            .path
            .metadata()
            .is_ok_and(|old| old.is_file() && old.len() > 0);
        if has_content && !overwrite && !file.is_unchanged() {
            return Err(ErrorKind::OutputExists.error(format!(
                "{name} exists, and may hold a person's work or another result; choose another name, or add --overwrite"
            )));
        }
        Ok(file)
    }

    /// Refuses a name whose ending promises another format than one of `writable`, such as `["csv", "xlsx"]`.
    pub fn check_format(path: &Path, writable: &[&str]) -> Result<()> {
        let ending = path
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        if FORMATS.split(' ').any(|format| format == ending) && !writable.contains(&ending.as_str())
        {
            return Err(usage(format!(
                "{}: this result cannot be written as .{ending}; give a name that ends in .{}",
                path.display(),
                writable.join(" or .")
            )));
        }
        Ok(())
    }

    /// Where the result goes.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes what `content` gives. If that fails, an earlier file stays as it was.
    pub fn write(&self, content: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        if self.path.exists() && !self.path.is_file() {
            // A pipe or a device cannot be replaced.
            let mut out = BufWriter::new(File::options().write(true).open(&self.path)?);
            content(&mut out)?;
            return Ok(out.flush()?);
        }
        Ok(self.write_by(|path| {
            super::replace(path, |out| {
                content(out).with_context(|| format!("cannot write {}", path.display()))
            })
        })?)
    }

    /// For a writer that takes a path, and itself goes through [`super::replace`].
    pub fn write_by<T, E: Into<anyhow::Error>>(
        &self,
        write: impl FnOnce(&Path) -> Result<T, E>,
    ) -> anyhow::Result<T> {
        let made = write(&self.path).map_err(Into::into)?;
        if let Some(receipt) = self.receipt().filter(|receipt| !self.has(receipt)) {
            // Without its receipt, the file is merely not replaced unasked.
            let _ = File::options()
                .create(true)
                .append(true)
                .open(self.path.with_file_name(RECEIPTS))
                .and_then(|mut receipts| receipts.write_all(format!("{receipt}\n").as_bytes()));
        }
        Ok(made)
    }

    fn is_unchanged(&self) -> bool {
        self.receipt().is_some_and(|receipt| self.has(&receipt))
    }

    fn has(&self, receipt: &str) -> bool {
        fs::read_to_string(self.path.with_file_name(RECEIPTS))
            .is_ok_and(|receipts| receipts.contains(receipt))
    }

    fn receipt(&self) -> Option<String> {
        let mut hash = Xxh3::new();
        hash.update(self.purpose.as_ref()?.as_bytes());
        hash.update(self.path.file_name()?.as_encoded_bytes());
        let mut file = BufReader::new(File::open(&self.path).ok()?);
        while let chunk @ [_, ..] = file.fill_buf().ok()? {
            hash.update(chunk);
            let length = chunk.len();
            file.consume(length);
        }
        Some(format!("{:032x}", hash.digest128()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_earlier_file_and_no_draft() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.txt");
        fs::write(&path, "whole").unwrap();
        let failed = ResultFile::claim(&path, Some("report"), true)
            .unwrap()
            .write(|out| {
                out.write_all(&[b'x'; 100_000])?;
                Err(usage("stopped"))
            });
        assert!(failed.is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "whole");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
