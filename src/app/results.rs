//! The fifth step. Each result is the document that the command line prints, so the figures are the same.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use labelmill::codebook::Codebook;
use labelmill::report::{self, Document, Format};
use labelmill::study::{
    self, AgreeOptions, CoderAgreement, EstimateOptions, Family, MethodsOptions, ReadOptions,
    RegressOptions, Run, Source, StudyFolder,
};
use labelmill::{Level, commands, paths};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::codebooks::for_form;
use super::options::Options;
use super::{App, PRIVATE, lock, wording};

/// The name of a command, but for `Views`: the data of the dashboard's views.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Report,
    Views,
    Estimate,
    Regress,
    Compare,
    Agree,
    Methods,
    Review,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Analysis {
    pub kind: Kind,
    pub output: String,
    /// The round of coding that gives the gold. With none, the table's own is used.
    pub round: Option<usize>,
    /// The one question of the codebook to take.
    pub question: Option<String>,
    /// The runs to compare it with.
    pub others: Vec<String>,
    pub group_by: Option<String>,
    pub formula: Option<String>,
    pub logit: bool,
}

impl Analysis {
    fn regression(&self) -> Option<RegressOptions> {
        let family = if self.logit {
            Family::Logit
        } else {
            Family::Linear
        };
        self.formula.clone().map(|formula| RegressOptions {
            formula,
            family,
            fixed_effects: Vec::new(),
        })
    }

    fn estimate_options(&self) -> EstimateOptions {
        EstimateOptions {
            group_by: self.group_by.iter().cloned().collect(),
            ..EstimateOptions::default()
        }
    }

    fn command(&self, sheets: &[PathBuf]) -> String {
        let name = json!(self.kind);
        let mut words = vec![name.as_str().unwrap_or_default()];
        let sheets: Vec<String> = sheets.iter().map(|sheet| paths::stored(sheet)).collect();
        let mut options = Options::new();
        if self.kind == Kind::Agree {
            words.extend(sheets.iter().map(String::as_str));
            options.insert(
                "codebook".into(),
                json!(
                    self.round
                        .map(|number| StudyFolder::round_name(number) + "/codebook.yaml")
                ),
            );
        } else {
            words.extend(
                [&self.output]
                    .into_iter()
                    .chain(&self.others)
                    .map(String::as_str),
            );
            options.insert("labels".into(), json!(sheets));
        }
        options.extend([
            ("question".into(), json!(self.question)),
            ("group_by".into(), json!(self.group_by)),
            ("formula".into(), json!(self.formula)),
        ]);
        options.extend(self.logit.then(|| ("family".into(), "logit".into())));
        wording::command(&words, &options)
    }
}

impl App {
    /// What a run was asked; null if it had no codebook.
    pub(super) fn codebook_of(&self, output: String) -> Result<Value> {
        let run = Run::open(&self.output(&output)?, None)?;
        Ok(json!(run.codebook().map(for_form)))
    }

    fn sheets(&self, analysis: &Analysis) -> Result<Vec<PathBuf>> {
        let Some(number) = analysis.round else {
            return Ok(Vec::new());
        };
        self.with_round(number, |round| {
            let mut sheets = round.sync_sheets()?;
            ensure!(
                round.coded() > 0,
                "nobody has coded a row yet; do that in the step Code by hand"
            );
            if analysis.kind == Kind::Agree {
                sheets.truncate(round.progress().len());
            }
            Ok(sheets)
        })
    }

    fn open_runs(&self, analysis: &Analysis, sheets: &[PathBuf]) -> Result<Vec<Run>> {
        let sheets: Vec<Source> = sheets.iter().map(Source::from).collect();
        let open = |output: &String| {
            let mut run = Run::open(&self.output(output)?, None)?;
            let mut read = ReadOptions::default();
            if sheets.len() > 1 {
                read.codebook = run.codebook().cloned();
                run = run.with_combined(&study::combine_labels(&sheets, &read)?);
            } else {
                read.labels = sheets.first().cloned();
                run = run.read_as(&read);
            }
            Ok(match &analysis.question {
                Some(name) => run.question(name)?,
                None => run,
            })
        };
        [&analysis.output]
            .into_iter()
            .chain(&analysis.others)
            .map(open)
            .collect()
    }

    fn document(&self, analysis: &Analysis, sheets: &[PathBuf]) -> Result<Document> {
        if analysis.kind == Kind::Agree {
            let codebook = self.with_round(analysis.round.unwrap_or(0), |round| {
                Ok(round.codebook().clone())
            })?;
            return agreement(sheets, codebook);
        }
        let runs = self.open_runs(analysis, sheets)?;
        let run = &runs[0];
        Ok(match analysis.kind {
            Kind::Report => report::run_report(run.rescore()?),
            Kind::Estimate => {
                report::estimates(&study::estimate(run, &[], &analysis.estimate_options())?)
            }
            Kind::Regress => {
                study::regress(run, &analysis.regression().context("give a formula")?)?.document()
            }
            Kind::Compare => report::comparisons(&study::compare(&runs, false)?),
            Kind::Methods => study::methods(
                run,
                &MethodsOptions {
                    read: ReadOptions::default(),
                    regression: analysis.regression(),
                },
            )?
            .document(),
            Kind::Views | Kind::Agree | Kind::Review => bail!("that result has no such form"),
        })
    }

    pub(super) fn analysis(&self, analysis: &Analysis) -> Result<Value> {
        let sheets = self.sheets(analysis)?;
        let mut files = Vec::new();
        for output in [&analysis.output].into_iter().chain(&analysis.others) {
            files.extend(
                Run::open(&self.output(output)?, None)?
                    .files()
                    .map(Path::to_owned),
            );
        }
        // A sheet may be written again with the same content.
        let mut gold = Sha256::new();
        for sheet in &sheets {
            gold.update(std::fs::read(sheet)?);
        }
        self.cache.get(
            format!("{} {:?}", json!(analysis), gold.finalize()),
            &files,
            || {
                let warnings = Arc::<Mutex<Vec<String>>>::default();
                let kept = Arc::clone(&warnings);
                let keep = move |notice: labelmill::Notice| {
                    lock(&kept).push(wording::for_page(&notice.message))
                };
                let mut found = labelmill::with_notices(Level::WARN, keep, || -> Result<Value> {
                    if analysis.kind == Kind::Views {
                        let runs = self.open_runs(analysis, &sheets)?;
                        return Ok(
                            json!({ "json": commands::dashboard_data(runs, Path::new(".")) }),
                        );
                    }
                    let document = self.document(analysis, &sheets)?;
                    Ok(json!({
                        "blocks": document.blocks(),
                        "json": document.json,
                        "command": analysis.command(&sheets),
                    }))
                })?;
                lock(&warnings).dedup();
                found["warnings"] = json!(*lock(&warnings));
                Ok(found)
            },
        )
    }

    /// A result in the format that `name` ends in: a document, a chart, or the final data set.
    pub(super) fn download(&self, analysis: &Analysis, name: &str) -> Result<File> {
        let (ending, sheets) = (
            name.rsplit('.').next().unwrap_or_default(),
            self.sheets(analysis)?,
        );
        ensure!(
            ending.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            "name a format"
        );
        let folder = tempfile::tempdir_in(PRIVATE)?;
        let (path, png) = (
            folder.path().join("result").with_extension(ending),
            folder.path().join("result.png"),
        );
        let run = || -> Result<Run> { Ok(self.open_runs(analysis, &sheets)?.swap_remove(0)) };
        match (analysis.kind, ending) {
            (Kind::Review, "csv" | "xlsx") => _ = study::apply(&run()?, &path, true)?,
            (Kind::Estimate, "png" | "svg") => report::charts::shares(
                &study::estimate(&run()?, &[], &analysis.estimate_options())?,
                &png,
            )?,
            (Kind::Regress, "png" | "svg") => {
                study::regress(&run()?, &analysis.regression().context("give a formula")?)?
                    .write_chart(&png, true)?
            }
            _ => {
                let format = match ending {
                    "csv" => Format::Csv,
                    "docx" => Format::Docx,
                    "tex" => Format::Latex,
                    "json" => Format::Json,
                    _ => Format::Markdown,
                };
                self.document(analysis, &sheets)?.write(
                    &mut File::create(&path)?,
                    format,
                    true,
                    false,
                )?;
            }
        }
        Ok(File::open(path)?)
    }

    /// The offline page of all runs.
    pub(super) fn dashboard(&self) -> Result<Vec<u8>> {
        let runs = self
            .outputs()
            .into_iter()
            .map(|output| Run::open(output.as_ref(), None));
        let mut page = Vec::new();
        commands::write_dashboard(
            &mut page,
            runs.collect::<Result<_, _>>()?,
            Path::new("."),
            true,
        )?;
        Ok(page)
    }
}

fn agreement(sheets: &[PathBuf], codebook: Codebook) -> Result<Document> {
    let sheets: Vec<Source> = sheets.iter().map(Source::from).collect();
    let mut options = AgreeOptions::default();
    options.read.codebook = Some(codebook);
    let found = study::agree_by_question(&sheets, &options, None, None)?;
    Ok(CoderAgreement::document(&found))
}
