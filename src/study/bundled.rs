//! The runs of a bundle, read only from its own files.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::run::{Run, read_metrics, stem_of};
use crate::bundle::{Bundle, Manifest, Member};
use crate::paths::Artifacts;

/// Fails if a file that the scores rest on is not as the manifest lists it.
pub fn runs(path: &Path) -> Result<Vec<Run>> {
    let is_read = |manifest: &Manifest, name: &str| {
        manifest.runs.iter().any(
            |Member {
                 output,
                 metrics,
                 input,
                 labels,
                 ..
             }| {
                [output, metrics]
                    .into_iter()
                    .chain(input)
                    .chain(labels)
                    .any(|own| own == name)
            },
        )
    };
    let read = || -> Result<_> {
        let bundle = Arc::new(Bundle::open_for(path, is_read)?);
        bundle
            .manifest
            .runs
            .iter()
            .map(|member| run(&bundle, member))
            .collect()
    };
    read().with_context(|| format!("cannot read the bundle {}", path.display()))
}

pub(super) fn run(bundle: &Arc<Bundle>, member: &Member) -> Result<Run> {
    let (csv, metrics) = (
        bundle.checked(&member.output)?,
        bundle.checked(&member.metrics)?,
    );
    let log = member.log.as_ref().map_or_else(
        || metrics.with_extension("log"),
        |log| bundle.folder.join(log),
    );
    let mut stored = read_metrics(&metrics)?;
    // The stored paths are those of the author's machine.
    let aside = ["source_labels_csv", "weighting", "files"]
        .map(|key| (key, stored.get_mut(key).map(std::mem::take)));
    let mut run = Run::new(
        Artifacts {
            csv,
            log,
            stem: stem_of(&metrics),
            metrics,
        },
        stored,
    );
    run.metrics.extend(
        aside
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?))),
    );
    run.options.labels = member
        .labels
        .as_ref()
        .map(|labels| bundle.checked(labels))
        .transpose()?
        .map(Into::into);
    run.bundle = Some((Arc::clone(bundle), member.clone()));
    Ok(run)
}
