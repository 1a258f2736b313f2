//! Unpacks a zip that anyone may have made. All its entries are checked before one is written.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use super::manifest::{self, MANIFEST, Manifest, check_name};
use crate::paths::{self, names};

pub const MAX_BYTES: u64 = 8 << 30;
pub const MAX_FILES: usize = 200_000;

type Archive = ZipArchive<BufReader<File>>;

fn open(path: &Path) -> Result<Archive> {
    ZipArchive::new(BufReader::new(File::open(path)?)).context("it is not a readable zip file")
}

/// What every name starts with: nothing, or the folder that a file manager has zipped.
fn prefix(archive: &Archive) -> Option<String> {
    let start = |name: &str| name.strip_suffix(MANIFEST).map(str::to_owned);
    let is_top = |start: &String| start.is_empty() || start.find('/') == Some(start.len() - 1);
    archive
        .file_names()
        .filter_map(|name| start(&name.ok()?))
        .filter(is_top)
        .min_by_key(String::len)
}

/// A zip that cannot be read may be a damaged bundle, which the user should hear of.
pub fn may_hold_bundle(path: &Path) -> bool {
    let holds = |mut archive: Archive| {
        let name = prefix(&archive).map(|start| start + MANIFEST);
        name.is_some_and(|name| archive.by_name(&name).is_ok_and(manifest::is_ours))
    };
    path.is_file() && open(path).map_or(true, holds)
}

/// Writes the manifest and the `wanted` files into a new `folder`.
pub fn unpack(
    path: &Path,
    folder: &Path,
    wanted: impl Fn(&Manifest, &str) -> bool,
) -> Result<Manifest> {
    let mut archive = open(path)?;
    let entries = entries(&mut archive)?;
    let start =
        prefix(&archive).with_context(|| format!("it has no {MANIFEST}, so it is no bundle"))?;
    let manifest = Manifest::read(archive.by_name(&format!("{start}{MANIFEST}"))?)?;
    for (index, name) in entries
        .iter()
        .filter(|(_, name)| !name.starts_with("__MACOSX/"))
    {
        let name = name
            .strip_prefix(&start)
            .with_context(|| format!("{name} is outside the bundle's folder"))?;
        if name == MANIFEST || wanted(&manifest, name) {
            extract(&mut archive, *index, &folder.join(name))
                .with_context(|| format!("cannot unpack {name}"))?;
        }
    }
    Ok(manifest)
}

/// The index and name of each file.
fn entries(archive: &mut Archive) -> Result<Vec<(usize, String)>> {
    ensure!(!archive.has_duplicate_names(), "it has duplicate names");
    ensure!(
        archive.len() <= MAX_FILES,
        "it has more than {MAX_FILES} files"
    );
    let (mut files, mut seen, mut bytes) = (Vec::new(), HashSet::new(), 0u64);
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        let name = entry.name()?.into_owned();
        check_name(name.strip_suffix('/').unwrap_or(&name))?;
        let kind = entry.unix_mode().map_or(0, |mode| mode & 0o170_000);
        ensure!(
            matches!(kind, 0 | 0o100_000 | 0o040_000),
            "{name} is a link or a device"
        );
        bytes = bytes.saturating_add(entry.size());
        ensure!(bytes <= MAX_BYTES, "it unpacks past the limit of 8 GiB");
        if !entry.is_dir() {
            ensure!(
                seen.insert(names::folded(&name)),
                "{name} is a duplicate where case does not count"
            );
            files.push((index, name));
        }
    }
    Ok(files)
}

fn extract(archive: &mut Archive, index: usize, target: &Path) -> Result<()> {
    let entry = archive.by_index(index)?;
    let size = entry.size();
    paths::make_parent(target)?;
    // The limit rests on the sizes that the zip states, so an entry is held to its own.
    let written = io::copy(&mut entry.take(size + 1), &mut File::create_new(target)?)?;
    ensure!(
        written == size,
        "its size is not the one that the zip states"
    );
    Ok(())
}
