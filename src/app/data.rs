//! The first step: the study's table.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use labelmill::study::{self, preview_table};
use labelmill::{Job, parse_codebook, paths};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::routes::MAX_UPLOAD_BYTES;
use super::{App, lock, wording};

/// Where uploads go. Nothing in it is taken for a run or an experiment, whose settings can name a program.
pub const UPLOADS: &str = "data/input/";
const TABLES: [&str; 11] = [
    "csv", "tsv", "xlsx", "xls", "ods", "json", "jsonl", "ndjson", "parquet", "gz", "zst",
];
const DOCUMENTS: [&str; 9] = [
    "txt", "md", "pdf", "docx", "png", "jpg", "jpeg", "gif", "webp",
];

const SAMPLE_TABLE: &str = include_str!("../../data/input/support_tickets.csv");
const SAMPLE_CODEBOOK: &str = "\
instructions: You are coding messages that customers sent to an online shop.
questions:
  - name: topic
    type: choice
    question: What is the message mainly about?
    gold: label
    labels:
      billing: charges, invoices and ways to pay
      delivery: when, where and how an order arrives
      returns: sending something back, or exchanging it
      account: signing in, and personal details
      faulty_item: a product that is damaged or does not work
      website: trouble with the site or the app
      product_question: what a product is like, before buying it
";

pub fn check_upload(path: &str) -> Result<()> {
    let name = path.rsplit('/').next().unwrap_or_default();
    let ending = name.rsplit('.').next().unwrap_or_default().to_lowercase();
    ensure!(
        TABLES
            .iter()
            .chain(&DOCUMENTS)
            .any(|known| *known == ending)
            && !name.to_lowercase().ends_with("_metrics.json"),
        "{name} is not a kind of file that labelmill reads here; give a table ({}) or documents ({})",
        TABLES.join(", "),
        DOCUMENTS.join(", ")
    );
    Ok(())
}

impl App {
    /// What every screen needs. It reads no table.
    pub(super) fn overview(&self) -> Result<Value> {
        let options = self.options()?;
        let is_ours = |name: &str| {
            name == "study.json"
                || name.ends_with("_metrics.json")
                || ["coding/", "codebooks/", "data/metrics/", "data/logs/"]
                    .iter()
                    .any(|folder| name.starts_with(folder))
        };
        let outputs = self.outputs();
        let mut tables = self.study.list(&TABLES);
        tables.retain(|name| !is_ours(name) && !outputs.contains(name));
        Ok(json!({
            "name": self.study.root().file_name().unwrap_or_default().to_string_lossy(),
            "folder": self.study.root().to_string_lossy(),
            "key": self.key_state(&options),
            "options": options,
            "tables": tables,
            "table_endings": TABLES,
            "outputs": outputs,
            "has_codebook": self.study.file("codebook.yaml")?.exists(),
            "rounds": self.study.rounds(),
            "max_upload_bytes": MAX_UPLOAD_BYTES,
        }))
    }

    /// The outputs of runs, wherever they were started, newest first.
    pub(super) fn outputs(&self) -> Vec<String> {
        let mut outputs = self.study.list(&["csv"]);
        outputs.retain(|name| self.output(name).is_ok());
        outputs.sort_by_cached_key(|name| {
            std::cmp::Reverse(
                fs::metadata(name)
                    .and_then(|facts| facts.created().or(facts.modified()))
                    .ok(),
            )
        });
        outputs
    }

    /// The path of a run's output that the page has named.
    pub(super) fn output(&self, name: &str) -> Result<PathBuf> {
        let path = self.study.file(name)?;
        let is_upload = self
            .study
            .file(UPLOADS)
            .is_ok_and(|uploads| path.starts_with(uploads));
        ensure!(
            !is_upload && study::is_output(&path),
            "{name} is not a run of this study, or has been moved; choose another"
        );
        Ok(name.into())
    }

    /// Gives the upload its name, or a numbered one if another file has that.
    pub(super) fn keep_upload(&self, name: &str, draft: NamedTempFile) -> Result<Value> {
        let _editing = lock(&self.editing);
        let mut path = PathBuf::from(format!("{UPLOADS}{name}"));
        self.study.file(&format!("{UPLOADS}{name}"))?;
        let size = |path: &Path| path.metadata().ok().map(|facts| facts.len());
        if size(&path) != size(draft.path()) || fs::read(&path)? != fs::read(draft.path())? {
            if path.exists() {
                let file = paths::stored(path.file_name().unwrap_or_default().as_ref());
                let (stem, endings) = file.split_once('.').unwrap_or_default();
                path = paths::unused(&path.with_file_name(stem), endings);
            }
            paths::make_parent(&path)?;
            draft.as_file().sync_all()?;
            draft
                .persist_noclobber(&path)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(paths::stored(&path).into())
    }

    /// Every other row keeps its label, so that the baseline can learn and there are rows left to code.
    pub(super) fn add_sample(&self) -> Result<Value> {
        ensure!(
            !self.options()?.contains_key("input"),
            "this study has a table already; start the sample in an empty folder"
        );
        let line = |(number, line): (usize, &str)| match line.rsplit_once(',') {
            Some((start, _)) if number % 2 == 1 => format!("{start},\n"),
            _ => format!("{line}\n"),
        };
        let draft = NamedTempFile::new_in(super::PRIVATE)?;
        fs::write(
            &draft,
            SAMPLE_TABLE
                .lines()
                .enumerate()
                .map(line)
                .collect::<String>(),
        )?;
        let input = self.keep_upload("sample_tickets.csv", draft)?;
        self.study.set_codebook(&parse_codebook(SAMPLE_CODEBOOK)?)?;
        self.change_options([("input".to_owned(), input)].into_iter().collect())
    }

    pub(super) fn table(&self) -> Result<Value> {
        let options = self.options()?;
        let job = Job::try_from(options.clone())?;
        let input = job
            .files
            .input
            .first()
            .context("there is no table yet; add one")?;
        self.cache
            .get(format!("table {}", json!(options)), &[input], || {
                let mut preview = preview_table(input, &job.files)?;
                preview.problem = preview.problem.as_deref().map(wording::for_page);
                Ok(json!(preview))
            })
    }
}
