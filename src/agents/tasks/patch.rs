//! The agent's changes as a patch, and the `predictions.jsonl` that the official `swebench` harness reads.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::ContainerTasks;
use crate::agents::container::Container;
use crate::paths::{self, names};

pub const PATCH: &str = "model.patch";

/// Stores the working tree, with an index and objects of our own so that the repository is untouched, and sets `$tree`.
const SNAPSHOT: &str = r#"set -e; git() { command git -c safe.directory='*' "$@"; }
    scratch=$(mktemp -d); trap 'rm -rf "$scratch"' EXIT
    cp "$(git rev-parse --git-path index)" "$scratch/index"
    export GIT_ALTERNATE_OBJECT_DIRECTORIES="$(cd "$(git rev-parse --git-path objects)" && pwd)"
    export GIT_INDEX_FILE="$scratch/index" GIT_OBJECT_DIRECTORY=/var/tmp/.labelmill-objects
    mkdir -p "$GIT_OBJECT_DIRECTORY"; git add --all; tree=$(git write-tree)"#;

/// Names the files as they are now, so that what the image has changed is no part of the patch.
pub async fn snapshot(container: &Container<'_>) -> Result<String> {
    let tree = container
        .chore(&format!("{SNAPSHOT}; echo $tree"), &[])
        .await;
    Ok(tree
        .context("its working folder is no git repository")?
        .trim()
        .to_owned())
}

pub async fn since(container: &Container<'_>, snapshot: &str) -> Result<String> {
    let script = format!(r#"{SNAPSHOT}; git diff-tree -r -p --binary "$1" "$tree""#);
    container.chore(&script, &[snapshot]).await
}

impl ContainerTasks {
    /// Writes a file for each sample beside `workspaces`, with every task that has been attempted.
    pub fn write_predictions(
        &self,
        workspaces: &Path,
        ids: &[String],
        samples: u32,
        name: &str,
    ) -> Result<()> {
        for sample in (0..samples).filter(|_| self.options.swe_predictions) {
            let file = match sample {
                0 => "predictions.jsonl".to_owned(),
                _ => format!("predictions-{sample}.jsonl"),
            };
            paths::replace(&workspaces.with_file_name(file), |out| {
                for id in ids {
                    let patch = names::workspace(workspaces, id, sample).join(PATCH);
                    let Ok(patch) = fs::read_to_string(patch) else {
                        continue;
                    };
                    // A folder's name may have lost the case of the instance's.
                    let record = fs::read(self.task(id)?.folder.join("tests/config.json"));
                    let record: Value =
                        serde_json::from_slice(&record.unwrap_or_default()).unwrap_or_default();
                    let id = record["instance_id"].as_str().unwrap_or(id);
                    let line = json!({
                        "instance_id": id,
                        "model_name_or_path": name,
                        "model_patch": patch,
                    });
                    writeln!(out, "{line}")?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
