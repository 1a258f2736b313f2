//! A table that comes through a pipe.

use std::fs;
use std::io::{self, BufRead, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::Xxh3;

/// Saves standard input in `folder`, since a run reads its input more than once and `--resume` needs it later.
///
/// The name comes from the content, so piping the same table again makes no second copy.
pub fn save_stdin(folder: &Path) -> Result<PathBuf> {
    let mut stdin = io::stdin().lock();
    ensure!(
        !stdin.is_terminal(),
        "`-` stands for standard input, but nothing is piped in"
    );
    let cannot = || format!("cannot save standard input in {}", folder.display());
    fs::create_dir_all(folder).with_context(cannot)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder).with_context(cannot)?;
    let mut hash = Xxh3::new();
    loop {
        let chunk = stdin.fill_buf().context("cannot read standard input")?;
        if chunk.is_empty() {
            break;
        }
        hash.update(chunk);
        draft.write_all(chunk).with_context(cannot)?;
        let count = chunk.len();
        stdin.consume(count);
    }
    ensure!(
        draft.as_file().metadata()?.len() > 0,
        "standard input is empty"
    );
    draft.as_file().sync_all().with_context(cannot)?;
    let path = folder.join(format!("stdin-{:012x}.txt", hash.digest() >> 16));
    if !path.exists() {
        draft
            .persist(&path)
            .map_err(|failed| failed.error)
            .with_context(cannot)?;
    }
    Ok(path)
}
