//! Bundles: runs with their inputs and logs, for others to check.

use std::path::{Path, PathBuf};

use serde_json::json;
use tracing::info;

use crate::error::Result;
use crate::figures::counted;
use crate::report::{self, Document, Grid};
use crate::study::{self, Run};
use crate::sync::block_on;
use crate::{Env, bundle};

/// Gathers runs in a new folder or zip file, and gives the SHA-256 of a file. It holds no secret of `env`.
pub fn bundle(
    runs: &[Run],
    target: &Path,
    with_workspaces: bool,
    env: &Env,
) -> Result<Option<String>> {
    let manifest = study::gather(runs, target, with_workspaces, env, report::methods)?;
    info!("Wrote {} with {}", target.display(), contents(&manifest));
    let digest = target
        .is_file()
        .then(|| bundle::digest(target))
        .transpose()?;
    Ok(digest.map(|digest| digest.sha256))
}

/// Fetches, checks and unpacks a zipped bundle, and gives its folder.
pub fn download(url: &str, sha256: &str, target: Option<PathBuf>) -> Result<PathBuf> {
    let (folder, manifest) = block_on(bundle::download(url, sha256, target))?;
    info!("Fetched and checked {}", contents(&manifest));
    Ok(folder)
}

/// Checks a bundle's files, and with `full` its metrics. Gives the findings, and whether it is valid.
pub fn verify(path: &Path, full: bool) -> (Document, bool) {
    let (manifest, errors) = study::verify(path, full);
    let mut document = Document::default();
    document.json = json!({
        "valid": errors.is_empty(), "errors": errors, "full": full,
        "runs": manifest.as_ref().map(|manifest| manifest.runs.len()),
        "files": manifest.as_ref().map(|manifest| manifest.files.len()),
    });
    document.csv = Grid::new(["valid", "error"]);
    if let Some(manifest) = manifest.filter(|_| errors.is_empty()) {
        let metrics = if full {
            ", and the rows give the metrics that are stored"
        } else {
            ""
        };
        let contents = contents(&manifest);
        document.paragraph(format!(
            "{} is valid: {contents}. Every file is as listed{metrics}.",
            path.display()
        ));
        document.csv.row(["true", ""]);
    } else {
        document.paragraph(format!("{} is NOT valid:", path.display()));
        let mut list = Grid::default();
        for error in &errors {
            list.row([error]);
            document.csv.row(["false", error]);
        }
        document.table(list);
    }
    (document, errors.is_empty())
}

fn contents(manifest: &bundle::Manifest) -> String {
    format!(
        "{} in {}",
        counted(manifest.runs.len() as u64, "run"),
        counted(manifest.files.len() as u64, "file")
    )
}
