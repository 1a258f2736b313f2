//! Finished runs, and the study commands on them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use labelmill::report::{self, Format, Grid, charts};
use labelmill::study::{self, ConfidenceFrom, Family, ReadOptions, UnknownGold};
use labelmill::{ErrorKind, ResultFile, paths};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{call, from_json, raise, to_json};
use crate::table::Rows;

/// The keywords that say how to read a run.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Reading {
    labels: Option<Vec<String>>,
    /// As YAML.
    codebook: Option<String>,
    question: Option<String>,
    unknown_gold: Option<UnknownGold>,
    prediction_column: Vec<String>,
    confidence_column: Vec<String>,
    truth_column: Option<String>,
    id_column: Option<String>,
    text_column: Option<String>,
    group_by: Option<String>,
    cluster_by: Option<String>,
    confidence_from: Option<ConfidenceFrom>,
    random_seed: Option<u64>,
    encoding: Option<String>,
    delimiter: Option<String>,
    sheet: Option<String>,
    header_line: Option<u64>,
}

impl Reading {
    fn options(&self) -> labelmill::Result<ReadOptions> {
        let delimiter = self
            .delimiter
            .as_deref()
            .map(labelmill::tables::parse_delimiter);
        Ok(ReadOptions {
            labels: None,
            codebook: self
                .codebook
                .as_deref()
                .map(labelmill::parse_codebook)
                .transpose()?,
            label_set: self.labels.clone(),
            unknown_gold: self.unknown_gold,
            prediction_column: None,
            confidence_column: None,
            truth_column: self.truth_column.clone(),
            id_column: self.id_column.clone(),
            text_column: self.text_column.clone(),
            group_by: self.group_by.clone(),
            cluster_by: self.cluster_by.clone(),
            confidence_from: self.confidence_from,
            random_seed: self.random_seed,
            encoding: self.encoding.clone(),
            delimiter: delimiter
                .transpose()
                .map_err(|advice| ErrorKind::Usage.error(format!("--delimiter: {advice}")))?,
            sheet: self.sheet.clone(),
            header_line: self.header_line,
        })
    }
}

#[derive(Deserialize)]
struct Formula {
    formula: String,
    family: Family,
    fixed_effects: Vec<String>,
}

impl From<Formula> for study::RegressOptions {
    fn from(
        Formula {
            formula,
            family,
            fixed_effects,
        }: Formula,
    ) -> Self {
        Self {
            formula,
            family,
            fixed_effects,
        }
    }
}

#[pyclass(frozen, from_py_object, module = "labelmill._native")]
#[derive(Clone)]
pub struct Run(pub study::Run);

#[pymethods]
impl Run {
    #[getter]
    fn output(&self) -> &Path {
        self.0.output()
    }

    #[getter]
    fn id(&self) -> String {
        self.0.id()
    }

    fn metrics(&self) -> String {
        to_json(&self.0.metrics)
    }

    fn columns(&self, py: Python<'_>, only_results: bool) -> PyResult<String> {
        let run = self.0.clone();
        call(py, move || Ok(to_json(&run.columns(only_results)?)))
    }

    /// This run with these gold labels, once for each column of predictions.
    fn read_as(&self, py: Python<'_>, reading: &str, gold: Vec<Rows>) -> PyResult<Vec<Self>> {
        let (run, reading) = (self.0.clone(), from_json::<Reading>(reading)?);
        let gold: Vec<_> = gold.iter().map(Rows::source).collect();
        call(py, move || {
            let mut chosen = study::Reading::new(reading.options()?, gold);
            chosen.question = reading.question;
            chosen.prediction_columns = reading.prediction_column;
            chosen.confidence_columns = reading.confidence_column;
            let runs = chosen.views(run.read_as(&chosen.options))?;
            Ok(runs.into_iter().map(Self).collect())
        })
    }

    fn regress(&self, py: Python<'_>, formula: &str) -> PyResult<Document> {
        let (run, options) = (self.0.clone(), from_json::<Formula>(formula)?.into());
        call(py, move || {
            let found = study::regress(&run, &options)?;
            Ok(Document::new(found.document())
                .with_chart(move |png| charts::coefficients(&found, png)))
        })
    }

    fn methods(&self, py: Python<'_>, reading: &str, formula: Option<&str>) -> PyResult<Document> {
        let (run, reading) = (self.0.clone(), from_json::<Reading>(reading)?);
        let regression = formula
            .map(from_json::<Formula>)
            .transpose()?
            .map(Into::into);
        call(py, move || {
            let options = study::MethodsOptions {
                read: reading.options()?,
                regression,
            };
            Ok(Document::new(study::methods(&run, &options)?.document()))
        })
    }

    fn review(&self, py: Python<'_>, others: Vec<Self>, options: &str) -> PyResult<Sheet> {
        let (rows, strategy, stratify_by, show_predictions) = from_json(options)?;
        let options = study::SheetOptions {
            rows,
            strategy,
            stratify_by,
            show_predictions,
        };
        let (run, others) = (self.0.clone(), unwrapped(others));
        call(py, move || {
            Ok(Sheet(study::draw_sheet(&run, &others, &options)?))
        })
    }
}

fn unwrapped(runs: Vec<Run>) -> Vec<study::Run> {
    runs.into_iter().map(|run| run.0).collect()
}

/// The runs in a file, a folder or a bundle, or the table in memory as one.
#[pyfunction]
pub fn open(py: Python<'_>, rows: Rows, data_root: Option<PathBuf>) -> PyResult<Vec<Run>> {
    let source = rows.source();
    call(py, move || {
        let runs = match source.path() {
            Some(path) => study::open(path, data_root.as_deref(), &ReadOptions::default())?,
            None => vec![study::Run::from_table(source)],
        };
        Ok(runs.into_iter().map(Run).collect())
    })
}

#[pyfunction(name = "report")]
pub fn report_of(py: Python<'_>, runs: Vec<Run>) -> PyResult<Document> {
    call(py, move || {
        if let [Run(run)] = &runs[..] {
            let metrics = run.rescore()?;
            let document = Document::new(report::run_report(metrics.clone()));
            return Ok(if charts::has_heatmap(&metrics) {
                document.with_chart(move |png| charts::heatmap(&metrics, png))
            } else {
                document
            });
        }
        let listed = runs.iter().map(|Run(run)| Ok(run.listed(run.rescore()?)));
        Ok(Document::new(report::runs_report(
            listed.collect::<labelmill::Result<_>>()?,
        )))
    })
}

#[pyfunction]
pub fn compare(py: Python<'_>, runs: Vec<Run>, allow_partial: bool) -> PyResult<Document> {
    call(py, move || {
        let found = study::compare(&unwrapped(runs), allow_partial)?;
        Ok(Document::new(report::comparisons(&found)))
    })
}

#[pyfunction]
pub fn estimate(
    py: Python<'_>,
    run: Run,
    others: Vec<Run>,
    group_by: Vec<String>,
    width: f64,
) -> PyResult<Document> {
    call(py, move || {
        let found = study::estimate(
            &run.0,
            &unwrapped(others),
            &study::EstimateOptions { group_by, width },
        )?;
        Ok(Document::new(report::estimates(&found))
            .with_chart(move |png| charts::shares(&found, png)))
    })
}

#[pyfunction]
pub fn agree(
    py: Python<'_>,
    tables: Vec<Rows>,
    reading: &str,
    options: &str,
) -> PyResult<Document> {
    let (coder_column, value_column, coders, model_coders, level, epsilon) = from_json(options)?;
    let reading = from_json::<Reading>(reading)?;
    let tables: Vec<_> = tables.iter().map(Rows::source).collect();
    call(py, move || {
        let mut read = reading.options()?;
        read.prediction_column = reading.prediction_column.first().cloned();
        let options = study::AgreeOptions {
            coder_column,
            value_column,
            coders,
            model_coders,
            level,
            epsilon,
            question: None,
            read,
        };
        let found = study::agree_by_question(&tables, &options, None, reading.question.as_deref())?;
        Ok(Document::new(study::CoderAgreement::document(&found)))
    })
}

type Chart = dyn Fn(&Path) -> anyhow::Result<()> + Send + Sync;

/// A study command's result.
#[pyclass(frozen, module = "labelmill._native")]
pub struct Document {
    document: report::Document,
    chart: Option<Arc<Chart>>,
}

impl Document {
    fn new(document: report::Document) -> Self {
        Self {
            document,
            chart: None,
        }
    }

    fn with_chart<E: Into<anyhow::Error>>(
        self,
        draw: impl Fn(&Path) -> Result<(), E> + Send + Sync + 'static,
    ) -> Self {
        Self {
            chart: Some(Arc::new(move |png| draw(png).map_err(Into::into))),
            ..self
        }
    }
}

#[pymethods]
impl Document {
    fn render(&self, format: &str) -> PyResult<Vec<u8>> {
        let (format, mut bytes) = (from_json::<Format>(&to_json(&format))?, Vec::new());
        self.document.write(&mut bytes, format, true, false)?;
        Ok(bytes)
    }

    /// Its one table, as a header and rows.
    fn table(&self) -> String {
        let Grid { header, rows } = &self.document.csv;
        let value = |(cell, column): (&String, &String)| match Grid::number(column, cell) {
            Some(number) => cell.parse::<i64>().map_or(json!(number), Value::from),
            None if cell.is_empty() => Value::Null,
            None => json!(cell),
        };
        let rows = rows
            .iter()
            .map(|row| row.iter().zip(header).map(value).collect::<Value>());
        json!([header, rows.collect::<Value>()]).to_string()
    }

    /// Its chart as `png` or `svg`, if it has one.
    fn chart(&self, py: Python<'_>, ending: String) -> PyResult<Option<Vec<u8>>> {
        let Some(draw) = self.chart.clone() else {
            return Ok(None);
        };
        call(py, move || {
            let folder = tempfile::tempdir()?;
            let png = folder.path().join("chart.png");
            draw(&png)?;
            Ok(std::fs::read(png.with_extension(ending)).ok())
        })
    }
}

/// Rows for a person to label.
#[pyclass(frozen, module = "labelmill._native")]
pub struct Sheet(study::DrawnSheet);

#[pymethods]
impl Sheet {
    fn table(&self) -> (&[String], &[Vec<String>]) {
        (&self.0.header, &self.0.rows)
    }

    fn split(&self, coders: usize, overlap: f64) -> PyResult<Vec<Self>> {
        Ok(self
            .0
            .split(coders, overlap)
            .map_err(raise)?
            .into_iter()
            .map(Self)
            .collect())
    }

    fn save(&self, path: PathBuf, overwrite: bool) -> PyResult<()> {
        let path = paths::expand_home(&path);
        let save = || {
            ResultFile::check_format(&path, &["csv", "tsv", "xlsx"])?;
            ResultFile::claim(&path, None, overwrite)?;
            self.0.write(&path, true)
        };
        save().map_err(raise)
    }
}
