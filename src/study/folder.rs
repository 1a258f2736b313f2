//! The files of one study. `docs/web-app.md` has the layout.

use std::fs;
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use labelmill_codebook::Codebook;
use serde_json::{Map, Value, json};

use crate::dataset::read_text;
use crate::{ErrorKind, OrKind, Result, codebook_to_yaml, paths, read_codebook};

const SETTINGS: &str = "study.json";
const CODEBOOK: &str = "codebook.yaml";
const MAX_DEPTH: usize = 4;

/// A folder that holds a study: its table, codebook, runs and people's answers.
///
/// Its files are named from the folder, with `/` between the parts.
#[derive(Clone, Debug)]
pub struct StudyFolder {
    root: PathBuf,
}

impl StudyFolder {
    /// Makes the folder if it is not there.
    pub fn open(root: &Path) -> Result<Self> {
        fs::create_dir_all(root).map_err(|error| {
            ErrorKind::Io.error(format!(
                "cannot use {} as a folder: {error}",
                root.display()
            ))
        })?;
        let root = paths::resolved(root);
        Ok(Self { root })
    }

    /// Where it is.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where a file is. Refuses a name that is hidden or leads out of the folder, also through a link.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let is_plain = |path: &Path| {
            path.components().all(|part| {
                matches!(part, Component::Normal(part) if !part.as_encoded_bytes().starts_with(b"."))
            })
        };
        // On Windows, a colon names a drive or a stream.
        let is_named_well =
            !name.is_empty() && !name.contains(['\\', ':', '\0']) && is_plain(name.as_ref());
        let path = is_named_well.then(|| paths::resolved(&self.root.join(name)));
        path.filter(|path| path.strip_prefix(&self.root).is_ok_and(is_plain) && !path.is_symlink())
            .ok_or_else(|| {
                ErrorKind::Usage.error(format!(
                    "{name} is not a file of this study; copy it into the study's folder"
                ))
            })
    }

    /// The files that end in one of `endings`, without hidden ones and links.
    pub fn list(&self, endings: &[&str]) -> Vec<String> {
        let (mut found, mut folders) = (Vec::new(), vec![(String::new(), 0)]);
        while let Some((folder, depth)) = folders.pop() {
            for entry in fs::read_dir(self.root.join(&folder))
                .into_iter()
                .flatten()
                .flatten()
            {
                let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type())
                else {
                    continue;
                };
                // A run's `artifacts` are whatever its agent wrote.
                if name.starts_with('.') || name == "artifacts" {
                    continue;
                }
                let ending = name.rsplit('.').next().unwrap_or_default().to_lowercase();
                if kind.is_dir() && depth < MAX_DEPTH {
                    folders.push((format!("{folder}{name}/"), depth + 1));
                } else if kind.is_file() && endings.contains(&ending.as_str()) {
                    found.push(format!("{folder}{name}"));
                }
            }
        }
        found.sort();
        found
    }

    /// The options of its next run, by name. `--load_params study.json` reads them too.
    pub fn options(&self) -> Result<Map<String, Value>> {
        let path = self.root.join(SETTINGS);
        if !path.exists() {
            return Ok(Map::new());
        }
        let stored: Value = serde_json::from_str(&read_text(&path).or_kind(ErrorKind::Input)?)
            .map_err(|error| {
                ErrorKind::Input.error(format!(
                    "{SETTINGS}: {error}; correct the file, or delete it"
                ))
            })?;
        Ok(stored["run_config"]
            .as_object()
            .cloned()
            .unwrap_or_default())
    }

    /// Replaces those options.
    pub fn set_options(&self, options: &Map<String, Value>) -> Result<()> {
        self.write(
            SETTINGS,
            &format!("{:#}\n", json!({ "run_config": options })),
        )
    }

    /// Its codebook, if it has one.
    pub fn codebook(&self) -> Result<Option<Codebook>> {
        let path = self.file(CODEBOOK)?;
        path.exists().then(|| read_codebook(&path)).transpose()
    }

    /// The files of the codebook's versions, oldest first.
    pub fn versions(&self) -> Vec<String> {
        let names = (1..).map(version_name);
        names
            .take_while(|name| self.root.join(name).is_file())
            .collect()
    }

    /// The file of a version that equals the codebook and will not change. It is written if need be.
    pub fn keep_codebook(&self) -> Result<Option<String>> {
        let Some(codebook) = self.codebook()? else {
            return Ok(None);
        };
        let mut versions = self.versions();
        let next = version_name(versions.len() + 1);
        let is_same =
            |name: &String| read_codebook(&self.root.join(name)).is_ok_and(|kept| kept == codebook);
        if let Some(latest) = versions.pop().filter(is_same) {
            return Ok(Some(latest));
        }
        self.write(
            &next,
            &read_text(&self.file(CODEBOOK)?).or_kind(ErrorKind::Input)?,
        )?;
        Ok(Some(next))
    }

    /// Replaces the codebook. Both the old one and the new one are kept as versions.
    pub fn set_codebook(&self, codebook: &Codebook) -> Result<()> {
        if self.keep_codebook().is_err() {
            // It cannot be read, but it is somebody's work.
            let old = self.file(CODEBOOK)?;
            fs::rename(
                &old,
                paths::unused(&self.root.join("codebook-unreadable"), "yaml"),
            )?;
        }
        if self.codebook()?.as_ref() != Some(codebook) {
            self.write(CODEBOOK, &codebook_to_yaml(codebook)?)?;
        }
        self.keep_codebook().map(drop)
    }

    /// How many rounds of coding by hand it has.
    pub fn rounds(&self) -> usize {
        (1..)
            .take_while(|&number| super::Round::is_in(&self.root.join(Self::round_name(number))))
            .count()
    }

    /// The folder of a round, counted from 1.
    pub fn round_name(number: usize) -> String {
        format!("coding/{number}")
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(paths::replace(&self.file(name)?, |out| {
            Ok(out.write_all(text.as_bytes())?)
        })?)
    }
}

fn version_name(number: usize) -> String {
    format!("codebooks/{number}.yaml")
}
