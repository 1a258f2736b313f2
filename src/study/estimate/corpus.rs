//! Counts a run's rows, in all and by group.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use labelmill_stats::Names;
use labelmill_stats::shares::ShareTally;

use super::EstimateOptions;
use crate::figures::group_name;
use crate::study::gold_sample::{GoldSample, how_to_draw};
use crate::study::{Record, Run};

/// Pairs of groups grow with the square of this.
const MAX_GROUPS: u32 = 100;

/// The rows of one run, counted.
pub struct Corpus<'a> {
    pub run: &'a Run,
    pub all: ShareTally,
    pub groups: BTreeMap<String, ShareTally>,
    /// Whether the gold rows came with their chances of being drawn.
    pub is_drawn: bool,
    pub without_text: usize,
    pub notes: Vec<String>,
}

impl<'a> Corpus<'a> {
    pub fn read(run: &'a Run, options: &EstimateOptions, labels: &mut Names) -> Result<Self> {
        let mut typed = run.clone();
        typed.options.ignores_case = true;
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

        let (mut all, mut by_group) = (ShareTally::default(), BTreeMap::<u32, ShareTally>::new());
        for (row, group) in sample.rows.iter().zip(group_of_row) {
            let check = sample.check(row);
            all.add(row.prediction, check, row.cluster);
            if !group_columns.is_empty() {
                by_group
                    .entry(group)
                    .or_default()
                    .add(row.prediction, check, row.cluster);
            }
        }
        ensure!(
            all.share(Names::BLANK).is_some(),
            "all the gold rows of {name} are in one cluster of --cluster_by, so no interval can be given; {}",
            how_to_draw(run)
        );
        let groups = by_group
            .into_iter()
            .map(|(group, tally)| (groups.text(group).to_owned(), tally))
            .collect();
        Ok(Self {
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
