//! Where a run's files are, and how they are replaced safely.

mod artifacts;
pub(crate) mod names;
mod result;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub(crate) use self::artifacts::Artifacts;
pub use self::result::ResultFile;
use crate::platform;
pub use crate::platform::{command_line, shell_word};

/// The CSV in which a run keeps the answers of an output in another format: `out_xlsx.csv` for `out.xlsx`.
///
/// `out.csv` would often be the name of the input.
pub(crate) fn store_of_export(output: &Path) -> Option<PathBuf> {
    let (mut name, ending) = (output.file_stem()?.to_owned(), output.extension()?);
    let mut formats = ["xlsx", "jsonl", "ndjson", "parquet"].into_iter();
    name.extend(["_".as_ref(), ending, ".csv".as_ref()]);
    formats
        .any(|format| ending.eq_ignore_ascii_case(format))
        .then(|| output.with_file_name(name))
}

/// The data root that the user chose, by flag or variable.
pub(crate) fn chosen_root(flag: Option<&Path>) -> Option<PathBuf> {
    let variable = |name| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    flag.map(Path::to_owned)
        .or_else(|| variable("LABELMILL_DATA_ROOT"))
        .or_else(|| variable("DHAIBENCH_DATA_ROOT"))
        .map(|root| expand_home(&root))
}

/// The chosen data root, else `data`.
pub fn data_root(flag: Option<&Path>) -> PathBuf {
    chosen_root(flag).unwrap_or_else(|| "data".into())
}

/// Expands a leading `~`, which Windows shells leave alone.
pub fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// A path that the user typed, with `~` expanded and dhAIBench's `/data/x` taken to be under the root.
pub(crate) fn as_typed(path: &Path, root: &Path) -> PathBuf {
    match path.strip_prefix("/data") {
        Ok(rest) if !Path::new("/data").is_dir() => root.join(rest),
        _ => expand_home(path),
    }
}

/// The path with links and dots resolved, as far as it exists.
pub fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.to_owned());
    let real = |start: &Path| {
        Some(
            platform::real_path(start)
                .ok()?
                .join(path.strip_prefix(start).ok()?),
        )
    };
    path.ancestors()
        .find_map(real)
        .map_or(path.clone(), |real| real.components().collect())
}

/// Absolute and without `..`, which would not hold in a sandbox. Links after the last `..` stay: a virtual
/// environment's Python is one.
pub(crate) fn absolute(path: &Path) -> io::Result<PathBuf> {
    let Some(start) = path.ancestors().find(|start| start.ends_with("..")) else {
        return std::path::absolute(path);
    };
    let mut absolute = platform::real_path(start)?;
    absolute.extend(path.components().skip(start.components().count()));
    Ok(absolute)
}

/// A path as logs and metrics store it: with `/`, and relative if it is inside the working folder.
pub fn stored(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    platform::with_slashes(path.strip_prefix(here).unwrap_or(path))
}

/// The folder that holds `path`, made if it is missing.
pub fn make_parent(path: &Path) -> Result<&Path> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot make the folder {}", folder.display()))?;
    Ok(folder)
}

/// `<path>.<extension>`, with a number after it if that is taken.
pub fn unused(path: &Path, extension: &str) -> PathBuf {
    let numbered =
        (2..u32::MAX).map(|number| path.with_added_extension(format!("{extension}{number}")));
    [path.with_added_extension(extension)]
        .into_iter()
        .chain(numbered)
        .find(|name| !name.exists())
        .unwrap_or_default()
}

/// Writes `path` whole or not at all, making its folder if need be.
pub(crate) fn replace<T>(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<T>,
) -> Result<T> {
    let cannot = || format!("cannot write {}", path.display());
    let path = &if path.is_symlink() {
        resolved(path)
    } else {
        path.to_owned()
    };
    // Opened by us, since tempfile's own mode of 0600 would hide results from a research group.
    let draft = tempfile::Builder::new()
        .prefix(".labelmill-")
        .make_in(make_parent(path)?, |name| File::create_new(name))
        .with_context(cannot)?;
    if let Ok(old) = fs::metadata(path) {
        // Some network disks have no permissions to set.
        let _ = draft.as_file().set_permissions(old.permissions());
    }
    let mut writer = BufWriter::with_capacity(1 << 16, draft.as_file());
    let made = write(&mut writer)?;
    writer.flush().with_context(cannot)?;
    drop(writer);
    draft.as_file().sync_all().with_context(cannot)?;
    // On Windows, tempfile's `persist` fails on a long path, and on a file that anyone is reading.
    fs::rename(draft.path(), path).map_err(|error| {
        let advice = if platform::is_held_by_another(&error) {
            "; close it if it is open"
        } else {
            ""
        };
        anyhow::Error::new(error).context(cannot() + advice)
    })?;
    Ok(made)
}
