//! Reads a run's rows, decides what each gold label is worth, and counts them.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use labelmill_stats::Names;
use labelmill_stats::randomness::{Evidence, Member, evidence_against};
use labelmill_stats::shares::{Check, MIN_GOLD, ShareTally};
use xxhash_rust::xxh3::xxh3_64;

use super::EstimateOptions;
use crate::dataset::PROBABILITY_COLUMN;
use crate::figures::{counted, percent};
use crate::platform::shell_word;
use crate::study::Run;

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

struct Row {
    prediction: u32,
    /// Its label in the sample, and one that it has besides; blank for none.
    gold: u32,
    other_gold: u32,
    group: u32,
    confidence: Option<f32>,
    cluster: Option<u64>,
    /// Its line in the sheet and its chance.
    draw: Option<(u64, f64)>,
}

impl Row {
    fn member(&self) -> Member {
        Member {
            label: self.prediction,
            confidence: self.confidence,
            cluster: self.cluster,
            is_sampled: self.gold != Names::BLANK,
        }
    }
}

impl<'a> Corpus<'a> {
    pub fn read(run: &'a Run, options: &EstimateOptions, labels: &mut Names) -> Result<Self> {
        let mut typed = run.clone();
        typed.options.ignores_case = true;
        let (mut table, name) = (typed.rows()?, run.place());
        let group_column = table.named(options.group_by.as_deref(), "--group_by")?;
        let cluster_column = table.named(run.options.cluster_by.as_deref(), "--cluster_by")?;
        let has_file = table.gold.is_some();
        let (mut rows, mut groups, mut without_chance) = (Vec::new(), Names::default(), Vec::new());
        let (mut without_text, mut from_file) = (0, 0);
        while let Some(record) = table.next()? {
            if record.sample() > 0 {
                continue;
            }
            from_file += usize::from(record.is_in_labels());
            if record.lacks_text() {
                without_text += 1;
                continue;
            }
            let is_gold = record.is_in_labels() || !has_file;
            if record.is_in_labels() && record.draw().is_none() && without_chance.len() < 9 {
                without_chance.push(record.id().to_owned());
            }
            let group = groups.number(group_column.map_or("", |column| record.cell(column)));
            ensure!(
                group <= MAX_GROUPS,
                "--group_by: in {name} the column has more than {MAX_GROUPS} values; choose one with fewer"
            );
            // A row that names no document is a document of its own.
            let cluster = cluster_column.map(|column| match record.cell(column) {
                "" => record.task(),
                document => !xxh3_64(document.as_bytes()),
            });
            rows.push(Row {
                prediction: labels.number(record.prediction()),
                gold: labels.number(if is_gold { record.truth() } else { "" }),
                other_gold: labels.number(if has_file { record.own_truth() } else { "" }),
                group,
                confidence: record.confidence().map(|confidence| confidence as f32),
                cluster,
                draw: record.draw(),
            });
        }
        table
            .gold
            .iter()
            .for_each(|gold| gold.warn_of_unused(from_file));
        let sheet: Vec<&Row> = rows.iter().filter(|row| row.draw.is_some()).collect();
        let is_drawn = !sheet.is_empty();
        ensure!(
            !is_drawn || without_chance.is_empty(),
            "the sheet has labels without a {PROBABILITY_COLUMN} (ID {}); rows picked by hand would bias the \
             estimate, so take them out of the sheet",
            without_chance.join(", ")
        );
        let advice = format!(
            "draw some with `labelmill review {} --rows 200 --output sheet.xlsx`, fill in the truth column, and give the sheet to --labels",
            shell_word(&name)
        );
        let labelled = rows.iter().filter(|row| row.gold != Names::BLANK).count();
        ensure!(
            labelled >= MIN_GOLD,
            "{name} has {} with a gold label, and an estimate needs at least {MIN_GOLD}; {advice}",
            counted(labelled as u64, "row")
        );
        if !is_drawn && let Some(evidence) = evidence_against(rows.iter().map(Row::member)) {
            bail!(
                "the gold rows of {name} are no random sample: {} (p < 0.001). An estimate needs rows chosen by chance; {advice}",
                describe(evidence, labels)
            );
        }

        let (last_line, counts_known) = (
            last_line(&sheet),
            is_drawn && excludes_other_gold(&sheet, &rows),
        );
        let notes = table
            .labels
            .as_ref()
            .map(|labels| labels.notes())
            .unwrap_or_default();
        let (mut all, mut by_group) = (ShareTally::default(), BTreeMap::<u32, ShareTally>::new());
        for row in &rows {
            let check = match row.draw {
                _ if row.gold != Names::BLANK => {
                    Check::Drawn(row.draw.map_or(1.0, |draw| draw.1), row.gold)
                }
                Some((line, chance)) if line < last_line => Check::Skipped(chance),
                None if counts_known && row.other_gold != Names::BLANK => {
                    Check::Known(row.other_gold)
                }
                _ => Check::Unchecked,
            };
            all.add(row.prediction, check, row.cluster);
            if group_column.is_some() {
                by_group
                    .entry(row.group)
                    .or_default()
                    .add(row.prediction, check, row.cluster);
            }
        }
        ensure!(
            all.share(Names::BLANK).is_some(),
            "all the gold rows of {name} are in one cluster of --cluster_by, so no interval can be given; {advice}"
        );
        let groups = by_group
            .into_iter()
            .map(|(group, tally)| (groups.text(group).to_owned(), tally))
            .collect();
        Ok(Self {
            run,
            all,
            groups,
            is_drawn,
            without_text,
            notes,
        })
    }
}

/// The line above which a blank row was passed over. A sheet that was sorted after it was filled has its
/// blank rows last, but they are plainly not like the others.
fn last_line(sheet: &[&Row]) -> u64 {
    if evidence_against(sheet.iter().map(|row| row.member())).is_some() {
        return u64::MAX;
    }
    let filled = sheet.iter().filter(|row| row.gold != Names::BLANK);
    filled
        .filter_map(|row| Some(row.draw?.0))
        .max()
        .unwrap_or(0)
}

/// Whether the sheet stands only for the rows that had no gold. If the two overlap, its chances tell how
/// many rows it was drawn from.
fn excludes_other_gold(sheet: &[&Row], rows: &[Row]) -> bool {
    let has_other = |row: &Row| row.other_gold != Names::BLANK;
    let outside = rows
        .iter()
        .filter(|row| has_other(row) && row.draw.is_none())
        .count();
    let frame: f64 = sheet
        .iter()
        .filter_map(|row| Some(row.draw?.1.recip()))
        .sum();
    !sheet.iter().any(|row| has_other(row)) || frame < rows.len() as f64 - outside as f64 / 2.0
}

fn describe(
    Evidence {
        label,
        in_sample,
        in_all,
    }: Evidence,
    labels: &Names,
) -> String {
    match label {
        Some(label) => format!(
            "the model said \"{}\" for {} of them, but for {} of all rows",
            labels.text(label),
            percent(in_sample),
            percent(in_all)
        ),
        None => format!(
            "the model's mean confidence is {in_sample:.2} in them, but {in_all:.2} in all rows"
        ),
    }
}
