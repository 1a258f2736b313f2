//! Reads the rows of a regression: its covariates, its coded variables and its gold sample.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use labelmill_codebook::Question;
use labelmill_stats::regression::Sampled;
use labelmill_stats::shares::{Check, MIN_GOLD};
use labelmill_stats::{FastMap, Names};

use super::column::{Column, ColumnReader, kept};
use super::formula::{Factor, Form};
use super::variables::{Origin, resolve};
use crate::figures::counted;
use crate::study::gold_sample::{GoldSample, assumption, how_to_draw};
use crate::study::rows::repeats;
use crate::study::{Rows, Run};

/// The answers to one question.
pub struct Answers {
    pub question: Option<Question>,
    pub names: Names,
    /// The model's, for each row.
    pub labels: Arc<[u32]>,
    pub confidences: Arc<[f32]>,
    /// For each row of the sample; blank where it was skipped.
    pub gold: Vec<u32>,
}

/// The rows that have every covariate.
pub struct Frame {
    /// For each factor.
    pub origins: Vec<Origin>,
    pub columns: Vec<Option<Column>>,
    pub answers: Vec<Answers>,
    pub sample: Vec<Sampled>,
    pub keys: Vec<u64>,
    pub clusters: Option<Vec<u32>>,
    /// The rows that lack each column.
    pub missing: BTreeMap<String, usize>,
    pub dropped: usize,
    pub without_text: usize,
    pub assumptions: Vec<String>,
    pub notes: Vec<String>,
}

/// One question's pass over the table.
struct Pass {
    sample: GoldSample,
    names: Names,
    ids: Vec<u64>,
    readers: Vec<ColumnReader>,
}

impl Pass {
    /// `columns` are read along the way, each as text if its flag says so.
    fn over(run: &Run, columns: &[(usize, bool)]) -> Result<Self> {
        let mut options = run.options.clone();
        options.ignores_case = true;
        // Repeated IDs are rare, so the first reading goes as if there were none.
        let mut repeated = FastMap::default();
        loop {
            let is_first = repeated.is_empty();
            let mut table = Rows::without(&run.source, &options, repeated)?;
            let decimal_comma = table.table().delimiter() == Some(b';');
            let reader = |&(place, is_text)| ColumnReader::new(place, is_text, decimal_comma);
            let mut pass = Self {
                sample: GoldSample::new(run, &table)?,
                names: Names::default(),
                ids: Vec::new(),
                readers: columns.iter().map(reader).collect(),
            };
            let mut keys = Vec::new();
            while let Some(record) = table.next()? {
                keys.push(record.key());
                if pass.sample.add(&record, &mut pass.names) {
                    pass.ids.push(record.task());
                    for reader in &mut pass.readers {
                        reader.add(record.cell(reader.place));
                    }
                }
            }
            repeated = repeats(keys);
            if !is_first || repeated.is_empty() {
                pass.sample.finish(run, &table, &pass.names)?;
                return Ok(pass);
            }
            let replaced = repeated.values().map(|&rows| u64::from(rows) - 1).sum();
            tracing::warn!("{}", crate::study::score::replaced_note(replaced));
        }
    }
}

impl Frame {
    pub fn read(run: &Run, factors: &[Factor]) -> Result<Self> {
        let (origins, coded) = resolve(run, factors)?;
        let observed = || {
            origins
                .iter()
                .zip(factors)
                .filter_map(|(origin, factor)| match origin {
                    Origin::Column(place) => Some((*place, factor)),
                    Origin::Coded(_) => None,
                })
        };
        let mut wanted: Vec<_> = observed()
            .map(|(place, factor)| (place, factor.form != Form::Plain))
            .collect();
        let mut passes = Vec::new();
        for (run, _) in &coded {
            passes.push(Pass::over(run, &std::mem::take(&mut wanted))?);
        }
        let first = passes
            .first_mut()
            .context("the formula has no coded variable")?;
        let (rows, mut notes) = (first.ids.len(), Vec::new());

        let (mut is_kept, mut missing) = (vec![true; rows], BTreeMap::new());
        let mut columns = Vec::new();
        for (reader, (_, Factor { name, .. })) in first.readers.drain(..).zip(observed()) {
            let (column, marks) = reader.finish(name)?;
            for row in (0..rows).filter(|&row| column.is_missing(row)) {
                is_kept[row] = false;
                *missing.entry(name.clone()).or_default() += 1;
            }
            if !marks.is_empty() {
                notes.push(format!(
                    "In {name}, read as missing values: {}.",
                    marks.join(", ")
                ));
            }
            columns.push(column);
        }
        let dropped = is_kept.iter().filter(|is_kept| !**is_kept).count();
        if dropped > 0 {
            columns
                .iter_mut()
                .for_each(|column| column.retain(&is_kept));
        }

        let (sample, gold) = gold_sample(&passes, &is_kept);
        let labelled = gold[0]
            .iter()
            .filter(|&&label| label != Names::BLANK)
            .count();
        ensure!(
            labelled >= MIN_GOLD,
            "only {} every variable of the formula and its gold labels, and a regression needs at least \
             {MIN_GOLD}; leave out a column with many blanks, or {}",
            counted(labelled as u64, "row") + if labelled == 1 { " has" } else { " have" },
            how_to_draw(run)
        );
        let first = &passes[0];
        let rows = || kept(first.sample.rows.iter().zip(&first.ids), &is_kept);
        let keys: Vec<u64> = rows().map(|(row, &id)| row.cluster.unwrap_or(id)).collect();
        let is_assumed = !first.sample.is_drawn && labelled < keys.len();
        notes.extend(passes.iter().flat_map(|pass| pass.sample.notes.clone()));
        let mut columns = columns.into_iter();
        let column_of = |origin: &Origin| match origin {
            Origin::Column(_) => columns.next(),
            Origin::Coded(_) => None,
        };
        let without_text = first.sample.without_text;
        let answers =
            |((pass, gold), (_, question)): ((Pass, Vec<u32>), (Run, Option<Question>))| {
                let rows = || kept(pass.sample.rows.iter(), &is_kept);
                Answers {
                    question,
                    labels: rows().map(|row| row.prediction).collect(),
                    confidences: rows()
                        .map(|row| row.confidence.unwrap_or(f32::NAN))
                        .collect(),
                    names: pass.names,
                    gold,
                }
            };
        Ok(Self {
            columns: origins.iter().map(column_of).collect(),
            origins,
            answers: passes
                .into_iter()
                .zip(gold)
                .zip(coded)
                .map(answers)
                .collect(),
            sample,
            clusters: run.options.cluster_by.is_some().then(|| numbered(&keys)),
            keys,
            missing,
            dropped,
            without_text,
            assumptions: is_assumed.then(|| assumption(run)).into_iter().collect(),
            notes,
        })
    }

    /// The rows of the sample that have their gold labels.
    pub fn gold_rows(&self) -> impl Iterator<Item = usize> {
        let sample = self.sample.iter().zip(&self.answers[0].gold);
        sample.filter_map(|(sampled, &gold)| (gold != Names::BLANK).then_some(sampled.row))
    }
}

fn numbered(keys: &[u64]) -> Vec<u32> {
    let mut numbers = FastMap::default();
    let number = |key: &u64| {
        let next = numbers.len() as u32;
        *numbers.entry(*key).or_insert(next)
    };
    keys.iter().map(number).collect()
}

/// The sample, and each question's gold for it. A row of a sheet that lacks any answer counts as skipped.
fn gold_sample(passes: &[Pass], is_kept: &[bool]) -> (Vec<Sampled>, Vec<Vec<u32>>) {
    let (mut sample, mut gold) = (Vec::new(), vec![Vec::new(); passes.len()]);
    // The places in the sample of the rows that were drawn, and not known before.
    let mut drawn = Vec::new();
    let mut rows = 0;
    for (row, place) in kept(0..is_kept.len(), is_kept).enumerate() {
        rows += 1;
        let checks = || {
            passes
                .iter()
                .map(|pass| pass.sample.check(&pass.sample.rows[place]))
        };
        let label = |check| match check {
            Check::Drawn(_, label) | Check::Known(label) => Some(label),
            _ => None,
        };
        let chance = checks().find_map(|check| match check {
            Check::Drawn(chance, _) | Check::Skipped(chance) => Some(chance),
            _ => None,
        });
        let is_whole = checks().all(|check| label(check).is_some());
        if is_whole || chance.is_some() && passes[0].sample.is_drawn {
            drawn.extend(chance.map(|_| sample.len()));
            sample.push(Sampled {
                row,
                weight: chance.map_or(1.0, f64::recip),
            });
            for (gold, check) in gold.iter_mut().zip(checks()) {
                gold.push(label(check).filter(|_| is_whole).unwrap_or(Names::BLANK));
            }
        }
    }
    // A sheet may be filled only in part, and other gold has no stated chance: the weights must add up to the rows.
    let frame = rows - (sample.len() - drawn.len());
    let total: f64 = drawn.iter().map(|&place| sample[place].weight).sum();
    for place in drawn {
        sample[place].weight *= frame as f64 / total;
    }
    (sample, gold)
}
