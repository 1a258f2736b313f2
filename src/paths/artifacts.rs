//! The log, metrics and charts that belong to an output.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{chosen_root, resolved};
use crate::platform;

/// The providers that dhAIBench recognises in its older names, `<task>_out_[<provider>_]<model>_<time>`.
const OLD_PROVIDERS: [&str; 8] = [
    "openai",
    "anthropic",
    "cohere",
    "google",
    "huggingface",
    "einfra",
    "requesty",
    "vertex",
];

/// The files that belong to one output. Only the CSV need exist.
#[derive(Clone, Debug)]
pub struct Artifacts {
    pub csv: PathBuf,
    pub log: PathBuf,
    pub metrics: PathBuf,
    /// What the names of the log, metrics and charts start with.
    pub stem: String,
}

/// Whose a set of files is, as seen from one output.
#[derive(PartialEq)]
enum Owner {
    /// There are no such files.
    Nobody,
    This,
    Another,
    /// dhAIBench wrote them, or their output is not where it was.
    Unknown,
}

impl Artifacts {
    /// Finds the log and metrics of an existing output, or else where they would go.
    pub fn locate(csv: &Path, root_flag: Option<&Path>) -> Self {
        let folder = csv.parent().unwrap_or(Path::new(""));
        let above = resolved(folder)
            .ends_with("output")
            .then(|| match folder.file_name() {
                Some(_) => folder.with_file_name(""),
                None => folder.join(".."),
            });
        let mut roots = vec![home(csv, root_flag), None];
        roots.extend(
            [above, Some("data".into())]
                .into_iter()
                .filter(Option::is_some),
        );
        let existing = |root: &Option<PathBuf>| {
            let found = Self::candidates(csv, root.clone()).map(|files| (files.owner(), files));
            found
                .take_while(|(owner, _)| *owner != Owner::Nobody)
                .collect::<Vec<_>>()
        };
        let found: Vec<_> = roots.iter().flat_map(existing).collect();
        let owned_by = |wanted: Owner| {
            found.iter().find(|(owner, files)| {
                *owner == wanted && (wanted == Owner::This || files.stem == stem_of(csv))
            })
        };
        let fallback =
            || Some(Self::named(csv, None, &plain_stem(csv))).filter(|files| files.log.exists());
        let located = owned_by(Owner::This)
            .or_else(|| owned_by(Owner::Unknown))
            .map(|(_, files)| files.clone());
        located
            .or_else(fallback)
            .unwrap_or_else(|| Self::for_new(csv, root_flag))
    }

    /// For an output about to be started: its own stem, with a suffix if another output owns that.
    pub fn for_new(csv: &Path, root_flag: Option<&Path>) -> Self {
        let root = home(csv, root_flag);
        let is_free = |files: &Self| match files.owner() {
            Owner::Nobody | Owner::This => true,
            Owner::Unknown => csv.exists() && files.stem == stem_of(csv),
            Owner::Another => false,
        };
        Self::candidates(csv, root.clone())
            .find(is_free)
            .unwrap_or_else(|| Self::named(csv, root.as_deref(), &stem_of(csv)))
    }

    /// For an experiment, whose files stay together whatever the data root.
    pub fn beside(csv: &Path) -> Self {
        Self::named(csv, None, &plain_stem(csv))
    }

    /// Under a data root, or with none beside the output.
    pub fn named(csv: &Path, root: Option<&Path>, stem: &str) -> Self {
        let place = |folder, name: String| {
            root.map_or_else(
                || csv.with_file_name(&name),
                |root| root.join(folder).join(&name),
            )
        };
        let (log, metrics) = (
            place("logs", format!("{stem}.log")),
            place("metrics", format!("{stem}__metrics.json")),
        );
        Self {
            csv: csv.to_owned(),
            log,
            metrics,
            stem: stem.to_owned(),
        }
    }

    /// A file beside the metrics, such as `<stem>__heatmap.png` for `heatmap.png`.
    pub fn beside_metrics(&self, name: &str) -> PathBuf {
        self.metrics
            .with_file_name(format!("{}__{name}", self.stem))
    }

    /// The way from the log's folder to a file, which holds when the two are moved together.
    pub fn seen_from_log(&self, path: &Path) -> String {
        let (from, target) = (resolved(&self.log.with_file_name("")), resolved(path));
        let common = from
            .ancestors()
            .enumerate()
            .find_map(|(ups, start)| Some((ups, target.strip_prefix(start).ok()?)));
        common.map_or_else(
            || target.display().to_string(),
            |(ups, rest)| "../".repeat(ups) + &platform::with_slashes(rest),
        )
    }

    fn candidates(csv: &Path, root: Option<PathBuf>) -> impl Iterator<Item = Self> {
        let stem = stem_of(csv);
        let numbered = move |number: u32| {
            if number == 1 {
                stem.clone()
            } else {
                format!("{stem}-{number}")
            }
        };
        (1..).map(move |number| Self::named(csv, root.as_deref(), &numbered(number)))
    }

    fn owner(&self) -> Owner {
        #[derive(Deserialize)]
        struct First {
            output: PathBuf,
        }
        let Ok(log) = File::open(&self.log) else {
            return if self.metrics.exists() {
                Owner::Unknown
            } else {
                Owner::Nobody
            };
        };
        let mut line = Vec::new();
        if BufReader::new(log.take(32 << 20))
            .read_until(b'\n', &mut line)
            .is_ok()
            && !line.ends_with(b"\n")
            && line.starts_with(b"{")
        {
            // A run that was killed before its first record was whole has bought nothing.
            return Owner::This;
        }
        match serde_json::from_slice::<First>(&line)
            .map(|first| resolved(&self.log.with_file_name(first.output)))
        {
            Ok(output) if output == resolved(&self.csv) => Owner::This,
            Ok(output) if output.exists() => Owner::Another,
            _ => Owner::Unknown,
        }
    }
}

/// The data root for an output's files; `None` puts them beside it.
fn home(csv: &Path, root_flag: Option<&Path>) -> Option<PathBuf> {
    chosen_root(root_flag).or_else(|| {
        resolved(csv)
            .starts_with(resolved(Path::new("data/output")))
            .then(|| "data".into())
    })
}

fn plain_stem(csv: &Path) -> String {
    csv.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// The output's stem, converted if it has dhAIBench's older form.
fn stem_of(csv: &Path) -> String {
    let stem = plain_stem(csv);
    let converted = || {
        let ((task, _), (rest, time)) = (
            stem.split_once("_out_")?,
            stem.split_once("_out_")?.1.rsplit_once('_')?,
        );
        jiff::civil::DateTime::strptime("%Y-%m-%d-%H-%M", time)
            .ok()
            .filter(|_| !stem.contains("__"))?;
        let known = rest
            .split_once('_')
            .filter(|(provider, _)| OLD_PROVIDERS.contains(provider));
        let (provider, model) = known.unwrap_or(("", rest));
        Some(format!("{task}__{provider}__{model}__{time}"))
    };
    converted().unwrap_or(stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn older_names_are_converted() {
        let stem = |name: &str| stem_of(Path::new(name));
        assert_eq!(
            stem("pos_out_openai_gpt4_2025-01-02-03-04.csv"),
            "pos__openai__gpt4__2025-01-02-03-04"
        );
        assert_eq!(
            stem("pos_out_llama_3_2025-01-02-03-04.csv"),
            "pos____llama_3__2025-01-02-03-04"
        );
        assert_eq!(stem("check_out_this_one.csv"), "check_out_this_one");
    }
}
