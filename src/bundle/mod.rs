//! The bundle format: files under a manifest, in a folder or a zip. It knows nothing of what they hold.

mod archive;
mod download;
mod manifest;
mod seal;
mod write;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

pub use self::download::download;
use self::manifest::{Listed, MANIFEST};
pub use self::manifest::{Manifest, Member, digest};
pub use self::write::{Content, Secret, write};

/// What file managers leave in any folder that they show.
const LITTER: [&str; 3] = [".DS_Store", "Thumbs.db", "desktop.ini"];

/// A bundle whose files can be opened.
#[derive(Debug)]
pub struct Bundle {
    pub manifest: Manifest,
    /// As the user named it.
    pub path: PathBuf,
    /// Where its files are.
    pub folder: PathBuf,
    unpacked: Option<TempDir>,
}

/// Whether `path` claims to be a bundle.
pub fn is_bundle(path: &Path) -> bool {
    if path.is_dir() {
        manifest::is_in(path)
    } else {
        is_zip(path) && archive::may_hold_bundle(path)
    }
}

pub fn is_zip(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("zip"))
}

impl Bundle {
    /// Opens all of a bundle.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_for(path, |_, _| true)
    }

    /// Of a zip, only the `wanted` files are unpacked.
    pub fn open_for(path: &Path, wanted: impl Fn(&Manifest, &str) -> bool) -> Result<Self> {
        let kind = fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        if kind.is_dir() {
            let manifest = Manifest::of_folder(path)?;
            return Ok(Self {
                manifest,
                path: path.to_owned(),
                folder: path.to_owned(),
                unpacked: None,
            });
        }
        ensure!(kind.is_file(), "it is neither a folder nor a zip file");
        let scratch = tempfile::Builder::new().prefix("labelmill-").tempdir()?;
        let folder = scratch.path().join("bundle");
        let manifest = archive::unpack(path, &folder, wanted)?;
        Ok(Self {
            manifest,
            path: path.to_owned(),
            folder,
            unpacked: Some(scratch),
        })
    }

    /// Whether its files are gone once it is dropped.
    pub fn is_zipped(&self) -> bool {
        self.unpacked.is_some()
    }

    /// The path of a listed file, if the file is as listed.
    pub fn checked(&self, name: &str) -> Result<PathBuf> {
        let listed = self.manifest.files.iter().find(|file| file.path == name);
        self.check(listed.with_context(|| format!("{name} is not in the manifest"))?)
    }

    fn check(
        &self,
        Listed {
            path: name,
            size,
            sha256,
        }: &Listed,
    ) -> Result<PathBuf> {
        let mut path = self.folder.clone();
        for part in name.split('/') {
            path.push(part);
            ensure!(!path.is_symlink(), "{name} is a link, or lies behind one");
        }
        ensure!(path.is_file(), "{name} is missing");
        let found = path.metadata()?.len();
        ensure!(
            found == *size,
            "{name} has {found} bytes, and the manifest says {size}"
        );
        ensure!(
            digest(&path)?.sha256 == *sha256,
            "{name} has changed: its SHA-256 is not that in the manifest"
        );
        Ok(path)
    }

    /// Every way in which the files differ from the manifest.
    pub fn faults(&self) -> Vec<String> {
        let failed = self
            .manifest
            .files
            .iter()
            .filter_map(|file| self.check(file).err());
        let mut faults: Vec<_> = failed.map(|fault| format!("{fault:#}")).collect();
        let listed: BTreeSet<_> = self
            .manifest
            .files
            .iter()
            .map(|file| &*file.path)
            .chain([MANIFEST])
            .collect();
        match files_below(&self.folder) {
            Ok(found) => faults.extend(
                found
                    .iter()
                    .filter(|(name, path)| {
                        !listed.contains(&**name) && !LITTER.iter().any(|end| path.ends_with(end))
                    })
                    .map(|(name, _)| format!("{name} is not in the manifest")),
            ),
            Err(fault) => faults.push(format!("{fault:#}")),
        }
        if self.is_zipped() {
            faults.extend(
                seal::check(&self.path)
                    .err()
                    .map(|fault| format!("{fault:#}")),
            );
        }
        faults
    }
}

/// All below `root` that is no folder, by its name from there. Links are not followed.
pub fn files_below(root: &Path) -> Result<Vec<(String, PathBuf)>> {
    let (mut files, mut folders) = (Vec::new(), vec![(String::new(), root.to_owned())]);
    while let Some((start, folder)) = folders.pop() {
        for entry in
            fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?
        {
            let entry = entry?;
            let name = format!("{start}{}", entry.file_name().display());
            if entry.file_type()?.is_dir() {
                folders.push((name + "/", entry.path()));
            } else {
                files.push((name, entry.path()));
            }
        }
    }
    files.sort();
    Ok(files)
}

/// A file or folder that is written aside, and takes its name whole or not at all.
struct Draft {
    scratch: TempDir,
    target: PathBuf,
}

impl Draft {
    fn new(target: &Path) -> Result<Self> {
        let is_empty = fs::read_dir(target).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(
            is_empty || target.symlink_metadata().is_err(),
            "{} exists; remove it, or choose another --output",
            target.display()
        );
        let scratch = tempfile::Builder::new()
            .prefix(".labelmill-")
            .tempdir_in(crate::paths::make_parent(target)?);
        let scratch = scratch.with_context(|| format!("cannot write {}", target.display()))?;
        Ok(Self {
            scratch,
            target: target.to_owned(),
        })
    }

    fn path(&self) -> PathBuf {
        self.scratch.path().join("bundle")
    }

    fn publish(self) -> Result<()> {
        // Windows renames nothing onto a folder, even an empty one.
        let _ = fs::remove_dir(&self.target);
        fs::rename(self.path(), &self.target)
            .with_context(|| format!("cannot write {}", self.target.display()))
    }
}
