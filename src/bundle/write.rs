//! Writes a bundle. The same files give the same bytes.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::archive::{MAX_BYTES, MAX_FILES};
use super::manifest::{Digest, Listed, MANIFEST, Manifest, Member, pour};
use super::{Draft, is_zip, seal};
use crate::paths;

#[derive(Clone, Debug)]
pub enum Content {
    Copied(PathBuf),
    Made(Vec<u8>),
}

/// A value that no file may hold, and what to call it.
pub struct Secret {
    pub name: String,
    pub value: String,
}

enum Sink {
    Folder(PathBuf),
    Zip(Box<ZipWriter<BufWriter<File>>>),
}

pub fn write(
    target: &Path,
    runs: Vec<Member>,
    files: &[(String, Content)],
    secrets: &[Secret],
) -> Result<Manifest> {
    let draft = Draft::new(target)?;
    let sizes = files
        .iter()
        .map(|(_, content)| content.size())
        .collect::<Result<Vec<_>>>()?;
    ensure!(
        files.len() < MAX_FILES && (!is_zip(target) || sizes.iter().sum::<u64>() < MAX_BYTES),
        "a bundle holds under {MAX_FILES} files, and a zipped one under 8 GiB; take fewer runs, or add --no_artifacts"
    );
    let mut sink = match is_zip(target) {
        true => Sink::Zip(ZipWriter::new(BufWriter::new(File::create_new(draft.path())?)).into()),
        false => Sink::Folder(draft.path()),
    };
    let mut listed = Vec::new();
    for (name, content) in files {
        let Digest { size, sha256 } = sink
            .add(name, content, secrets)
            .with_context(|| format!("cannot put {name} in the bundle"))?;
        listed.push(Listed {
            path: name.clone(),
            size,
            sha256,
        });
    }
    let manifest = Manifest::new(runs, listed);
    sink.add(
        MANIFEST,
        &Content::Made((serde_json::to_string_pretty(&manifest)? + "\n").into()),
        &[],
    )?;
    if let Sink::Zip(mut zip) = sink {
        zip.set_comment(seal::blank())?;
        let file = zip.finish()?.into_inner()?;
        seal::apply(&file)?;
        file.sync_all()?;
    }
    draft.publish().map(|()| manifest)
}

impl Content {
    fn size(&self) -> Result<u64> {
        match self {
            Self::Copied(path) => Ok(path
                .metadata()
                .with_context(|| format!("cannot read {}", path.display()))?
                .len()),
            Self::Made(bytes) => Ok(bytes.len() as u64),
        }
    }

    fn open(&self) -> Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Copied(path) => Box::new(File::open(path)?),
            Self::Made(bytes) => Box::new(bytes.as_slice()),
        })
    }

    pub fn digest(&self) -> Result<Digest> {
        pour(self.open()?, |_| Ok(()))
    }
}

impl Sink {
    fn add(&mut self, name: &str, content: &Content, secrets: &[Secret]) -> Result<Digest> {
        match self {
            Self::Folder(folder) => {
                let path = folder.join(name);
                paths::make_parent(&path)?;
                copy(content.open()?, &mut File::create_new(path)?, secrets)
            }
            Self::Zip(zip) => {
                let options = SimpleFileOptions::default()
                    .compression_method(CompressionMethod::Deflated)
                    .last_modified_time(zip::DateTime::default())
                    .large_file(content.size()? >= 1 << 31);
                zip.start_file(name, options)?;
                copy(content.open()?, zip, secrets)
            }
        }
    }
}

fn copy(source: impl Read, out: &mut impl Write, secrets: &[Secret]) -> Result<Digest> {
    let overlap = secrets
        .iter()
        .map(|secret| secret.value.len())
        .max()
        .unwrap_or(0);
    let mut window = Vec::new();
    pour(source, |piece| {
        window.drain(..window.len().saturating_sub(overlap));
        window.extend_from_slice(piece);
        let is_there =
            |secret: &&Secret| memchr::memmem::find(&window, secret.value.as_bytes()).is_some();
        if let Some(Secret { name, .. }) = secrets.iter().find(is_there) {
            bail!(
                "it holds the secret of {name}. Take that out of the file; --no_artifacts leaves out a harness's files"
            );
        }
        Ok(out.write_all(piece)?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_across_two_reads() {
        let secrets = [Secret {
            name: "KEY".into(),
            value: "sk-0123456789".into(),
        }];
        let source = b"text sk-0123".chain(&b"456789 more"[..]);
        assert!(
            copy(source, &mut Vec::new(), &secrets)
                .unwrap_err()
                .to_string()
                .contains("KEY")
        );
    }
}
