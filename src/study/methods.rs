//! What a paper's methods section has to say of a run, gathered from its files.

use std::path::Path;

use anyhow::Result;
use labelmill_codebook::{Codebook, Kind, Label, LabelSet, Question};

use super::coders::open;
use super::{
    AgreeOptions, CoderAgreement, EstimateOptions, ReadOptions, RegressOptions, Regression, Run,
    agree, agree_options_by_question, estimate, regress,
};
use crate::dataset::{PROBABILITY_COLUMN, Row, number, read_label_file};
use crate::json::Object;
use crate::record::UNCLASSIFIED;
use crate::{ErrorKind, OrKind};

/// What a methods section covers beyond the run and its gold labels.
#[derive(Clone, Debug, Default)]
pub struct MethodsOptions {
    /// How to read the coders' sheets, if the run has several: see [`Run::with_combined`].
    pub read: ReadOptions,
    /// The paper's regression.
    pub regression: Option<RegressOptions>,
}

/// The facts of a methods section.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Methods {
    /// What the log records, and the scores on the gold labels.
    pub metrics: Object,
    /// The labels or questions, as far as the files show them.
    pub codebook: Option<Codebook>,
    /// How the gold rows were drawn, if they came with their chances.
    pub sample: Option<SampleDesign>,
    /// Among several coders, for each question.
    pub agreement: Vec<CoderAgreement>,
    /// Given several coders' sheets, the labels that an adjudicator gave, and the rows left tied.
    pub adjudicated_and_tied: Option<[usize; 2]>,
    /// The estimator of shares, if the gold labels allow an estimate.
    pub estimator: Option<&'static str>,
    /// The regression that was asked for.
    pub regression: Option<Regression>,
}

/// A sample with known chances.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct SampleDesign {
    /// The rows that were drawn.
    pub rows: usize,
    /// The lowest chance and the highest.
    pub chances: [f64; 2],
}

/// Gathers the facts of a methods section. [`Methods::document`] words them.
pub fn methods(run: &Run, options: &MethodsOptions) -> crate::Result<Methods> {
    let mut logged = run.clone();
    logged.fill_from_log().or_kind(ErrorKind::Input)?;
    let mut run = run.clone();
    run.metrics = logged.metrics;
    let mut agreement = Vec::new();
    if let Some(combined) = run
        .combined
        .as_ref()
        .filter(|combined| combined.coders.len() > 1)
    {
        let mut asked = AgreeOptions {
            read: options.read.clone(),
            ..AgreeOptions::default()
        };
        asked.read.label_set = run
            .options
            .gold
            .label_set
            .clone()
            .filter(|_| run.codebook().is_none());
        asked.read.codebook = run.codebook().cloned();
        for asked in
            agree_options_by_question(&combined.coders, &asked, None, None).unwrap_or_default()
        {
            match agree(&combined.coders, &asked) {
                Ok(found) => agreement.push(found),
                Err(error) => tracing::warn!("no agreement is given: {error}"),
            }
        }
    }
    let shares = estimate(&run.first_question(), &[], &EstimateOptions::default()).ok();
    Ok(Methods {
        metrics: run.rescore()?,
        codebook: run
            .codebook()
            .cloned()
            .or_else(|| run.label_set_as_codebook()),
        sample: sample_design(&run).or_kind(ErrorKind::Input)?,
        agreement,
        adjudicated_and_tied: run
            .combined
            .as_ref()
            .map(|labels| [labels.adjudicated, labels.ties.len()]),
        estimator: shares
            .filter(|shares| shares.all.unlabelled > 0)
            .map(|shares| shares.method),
        regression: options
            .regression
            .as_ref()
            .map(|asked| regress(&run, asked))
            .transpose()?,
    })
}

fn sample_design(run: &Run) -> Result<Option<SampleDesign>> {
    let Some(labels) = &run.options.labels else {
        return Ok(None);
    };
    let (mut table, mut row, mut chances) = (
        open(labels, &ReadOptions::default())?,
        Row::default(),
        Vec::new(),
    );
    let (column, whose) = (
        table.column(PROBABILITY_COLUMN),
        table.column(crate::dataset::FINAL_COLUMNS[1]),
    );
    while let Some(column) = column
        && table.read(&mut row)?
    {
        let is_drawn = whose.is_none_or(|whose| row.get(whose) == "person");
        chances.extend(number(row.get(column)).filter(|_| is_drawn));
    }
    Ok((!chances.is_empty()).then(|| SampleDesign {
        rows: chances.len(),
        chances: [f64::min, f64::max].map(|end| chances.iter().copied().fold(f64::NAN, end)),
    }))
}

impl Run {
    /// Its label set as one question. Definitions come from the set's file, if that is as it was during the run.
    pub(super) fn label_set_as_codebook(&self) -> Option<Codebook> {
        let defined = self.defined_labels();
        let label = |name: &String| {
            let entry = defined
                .iter()
                .flat_map(LabelSet::entries)
                .find(|(label, _)| label == name);
            Label {
                name: name.clone(),
                definition: entry.map_or("", |(_, definition)| definition).to_owned(),
                examples: Vec::new(),
            }
        };
        Some(Codebook {
            tuned_on: Vec::new(),
            instructions: String::new(),
            questions: vec![Question {
                labels: self
                    .options
                    .gold
                    .label_set
                    .as_ref()?
                    .iter()
                    .filter(|name| *name != UNCLASSIFIED)
                    .map(label)
                    .collect(),
                ..Question::new("label", Kind::Choice)
            }],
        })
    }

    fn defined_labels(&self) -> Option<LabelSet> {
        let config = self.stored().run_config;
        let file = config.label_set.as_str().strip_prefix('@')?;
        let text = read_label_file(Path::new(&self.named_file(file)?)).ok()?;
        let labels = LabelSet::from_codebook(&text).ok()?;
        (config.label_set_digest.as_str() == labels.digest()).then_some(labels)
    }
}
