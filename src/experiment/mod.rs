//! Experiments: a YAML file is another way to write one [`Job`], or several.

mod benchmark;
mod config;
mod keys;
mod matrix;
mod variables;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use labelmill_providers::Env;

pub use self::benchmark::hub::Hub;
pub use self::benchmark::{Benchmark, NoCopy, Registry};
use crate::dataset::read_text;
use crate::job::{Job, Settings};
use crate::yaml::{Content, Node};

/// One run of a config.
#[derive(Clone, Debug)]
pub struct Experiment {
    /// The config.
    pub file: std::path::PathBuf,
    /// The config's `run_id`, which the runs of a matrix share.
    pub series: String,
    pub run_id: String,
    /// Whether the config gives a `run_id`, and so finds this run again.
    pub is_named: bool,
    /// Without an input, where [`Benchmark::table`] makes one.
    pub job: Job,
    pub benchmark: Benchmark,
}

/// One `-o a.b.c=value`.
#[derive(Clone, Debug)]
pub struct Override {
    key: String,
    value: String,
}

impl std::str::FromStr for Override {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text
            .split_once('=')
            .ok_or("write it as in agent.config.temperature=0.6")?;
        Ok(Self {
            key: key.trim().to_owned(),
            value: value.to_owned(),
        })
    }
}

/// The runs that a file describes: one, or one for each cell of its matrix.
pub fn load(
    path: &Path,
    overrides: &[Override],
    flags: &Settings,
    env: &Env,
) -> Result<Vec<Experiment>> {
    let is_table = path.extension().is_some_and(|ending| {
        ["csv", "tsv", "xlsx", "jsonl", "parquet"]
            .iter()
            .any(|table| ending.eq_ignore_ascii_case(table))
    });
    ensure!(
        !is_table,
        "{0} is a table, not a YAML config; label it with --input {0}",
        path.display()
    );
    let text = read_text(path)?;
    let runs = || {
        let mut root = Node::parse(&text)?;
        ensure!(
            matches!(root.content, Content::Map(_)),
            "a config is a YAML map of keys; for a table, use --input"
        );
        let mut matrix = root.take("matrix").unwrap_or_default();
        for Override { key, value } in overrides {
            match key.strip_prefix("matrix.") {
                Some(axis) => matrix.put(axis, Node::typed(value)),
                None if key == "matrix" => matrix = Node::typed(value),
                None => root.set(key, Node::typed(value)).context("-o")?,
            }
        }
        let drawn_id = format!("{:012x}", rand::random::<u64>() >> 16);
        let source = config::Source {
            file: path,
            folder: path.parent().unwrap_or(path),
            env,
            flags,
            drawn_id: &drawn_id,
        };
        let fixed: Vec<_> = overrides.iter().map(|set| set.key.as_str()).collect();
        let cells = matrix::cells(root, matrix, &fixed)?;
        cells
            .into_iter()
            .map(|cell| config::read(cell.config, &cell.suffix, &source))
            .collect::<Result<_>>()
    };
    runs().with_context(|| path.display().to_string())
}

/// Text as part of a file name on any system.
fn slug(text: &str) -> String {
    let plain = text.replace(|c: char| !c.is_alphanumeric() && !"._-+".contains(c), "_");
    if plain.starts_with(['.', '-']) {
        format!("_{}", &plain[1..])
    } else {
        plain
    }
}
