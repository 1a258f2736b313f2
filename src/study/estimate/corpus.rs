//! Counts a run's rows, in all and by group.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use labelmill_codebook::Kind;
use labelmill_stats::Names;

use super::EstimateOptions;
use super::counted::{Counted, Meanings};
use crate::figures::group_name;
use crate::study::gold_sample::{GoldSample, how_to_draw};
use crate::study::matcher::Matcher;
use crate::study::{Record, Run};

/// Pairs of groups grow with the square of this.
const MAX_GROUPS: u32 = 100;

/// The rows of one run, counted.
pub struct Corpus<'a> {
    pub run: &'a Run,
    pub all: Counted,
    /// What an estimate cannot leave, and what its rows span: 0 to 1 for shares.
    pub bounds: [f64; 2],
    pub range: [f64; 2],
    /// Rows that the model left without a usable answer.
    pub unanswered: usize,
    pub groups: BTreeMap<String, Counted>,
    /// Whether the gold rows came with their chances of being drawn.
    pub is_drawn: bool,
    pub without_text: usize,
    pub notes: Vec<String>,
}

impl<'a> Corpus<'a> {
    pub fn read(run: &'a Run, options: &EstimateOptions, labels: &mut Names) -> Result<Self> {
        let mut typed = run.clone();
        typed.options.ignores_case = true;
        typed.options.marks_inapplicable = true;
        let (mut table, name) = (typed.rows()?, run.place());
        let group_columns = table.all_named(&options.group_by, "--group_by")?;
        let mut sample = GoldSample::new(run, &table)?;
        let (mut groups, mut group_of_row) = (Names::default(), Vec::new());
        while let Some(record) = table.next()? {
            if sample.add(&record, labels) {
                let group = group_of(&record, &group_columns, &mut groups);
                ensure!(
                    group <= MAX_GROUPS,
                    "--group_by: in {name} the column has more than {MAX_GROUPS} values; choose one with fewer"
                );
                group_of_row.push(group);
            }
        }
        sample.finish(run, &table, labels)?;

        let question = run.viewed_question();
        let meanings = question.and_then(|question| {
            Some(Meanings::new(
                &Matcher::new(question)?,
                question.labels.len(),
                labels,
            ))
        });
        let (mut all, mut by_group) = (Counted::default(), BTreeMap::<u32, Counted>::new());
        for (row, group) in sample.rows.iter().zip(group_of_row) {
            let check = sample.check(row);
            all.add(meanings.as_ref(), row.prediction, check, row.cluster);
            if !group_columns.is_empty() {
                by_group.entry(group).or_default().add(
                    meanings.as_ref(),
                    row.prediction,
                    check,
                    row.cluster,
                );
            }
        }
        ensure!(
            all.tally.share(Names::BLANK).is_some(),
            "all the gold rows of {name} are in one cluster of --cluster_by, so no interval can be given; {}",
            how_to_draw(run)
        );
        let groups = by_group
            .into_iter()
            .map(|(group, tally)| (groups.text(group).to_owned(), tally))
            .collect();
        let seen = all.mean.as_ref().map_or([0.0, 1.0], |mean| mean.range());
        let (bounds, range) = match question.map(|question| (question, question.kind)) {
            Some((question, Kind::Scale)) => {
                let ends = [f64::min, f64::max]
                    .map(|end| question.scale_values().into_iter().fold(f64::NAN, end));
                (ends, ends)
            }
            Some((_, Kind::Number { min, max, .. })) => (
                [
                    min.unwrap_or(f64::NEG_INFINITY).min(seen[0]),
                    max.unwrap_or(f64::INFINITY).max(seen[1]),
                ],
                seen,
            ),
            _ => (seen, seen),
        };
        let is_unanswered =
            |label: u32| ["", crate::record::UNCLASSIFIED].contains(&labels.text(label));
        Ok(Self {
            bounds,
            range,
            unanswered: sample
                .rows
                .iter()
                .filter(|row| is_unanswered(row.prediction))
                .count(),
            run,
            all,
            groups,
            is_drawn: sample.is_drawn,
            without_text: sample.without_text,
            notes: sample.notes,
        })
    }
}

/// A group of several columns is named by all its values: `north / 2020`.
fn group_of(record: &Record<'_>, columns: &[usize], groups: &mut Names) -> u32 {
    if let [column] = columns {
        return groups.number(record.cell(*column));
    }
    let value = |&column: &usize| match record.cell(column) {
        cell if cell.contains('/') => format!("\"{cell}\""),
        cell => group_name(cell),
    };
    groups.number(&columns.iter().map(value).collect::<Vec<_>>().join(" / "))
}
