//! Decides what each gold label is worth to an estimate, and refuses gold that is no random sample.

use anyhow::{Result, bail, ensure};
use labelmill_stats::Names;
use labelmill_stats::randomness::{
    Evidence, Member, Shortfall, evidence_against, shortfall, weighted_evidence_against,
};
use labelmill_stats::shares::{Check, MIN_GOLD};
use xxhash_rust::xxh3::xxh3_64;

use super::{Record, Rows, Run};
use crate::dataset::PROBABILITY_COLUMN;
use crate::figures::{count, counted, percent};
use crate::paths;
use crate::platform::shell_word;

/// The rows of a run that an estimate is about. Add them all, then [`GoldSample::finish`].
#[derive(Default)]
pub struct GoldSample {
    pub rows: Vec<Row>,
    /// Whether the gold rows came with their chances of being drawn.
    pub is_drawn: bool,
    pub without_text: usize,
    pub notes: Vec<String>,
    has_file: bool,
    cluster_column: Option<usize>,
    /// The IDs of the first rows that the labels file gives no chance.
    without_chance: Vec<String>,
    last_line: u64,
    counts_known: bool,
}

pub struct Row {
    pub prediction: u32,
    /// Its label in the sample, and one that it has besides; blank for none.
    gold: u32,
    other_gold: u32,
    pub confidence: Option<f32>,
    pub cluster: Option<u64>,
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

impl GoldSample {
    pub fn new(run: &Run, table: &Rows) -> Result<Self> {
        run.options.refuse_outdated()?;
        Ok(Self {
            cluster_column: table.named(run.options.cluster_by.as_deref(), "--cluster_by")?,
            ..Self::of_sheet(table)
        })
    }

    /// Enough to tell which rows were skipped.
    pub fn of_sheet(table: &Rows) -> Self {
        Self {
            has_file: table.gold.is_some(),
            ..Self::default()
        }
    }

    /// Returns false for a row that does not count: a repeated answer, or one with no text.
    pub fn add(&mut self, record: &Record<'_>, labels: &mut Names) -> bool {
        if record.sample() > 0 {
            return false;
        }
        if record.lacks_text() {
            self.without_text += 1;
            return false;
        }
        let is_gold = record.is_in_labels() || !self.has_file;
        if record.is_in_labels() && record.draw().is_none() && self.without_chance.len() < 9 {
            self.without_chance.push(record.id().to_owned());
        }
        // A row that names no document is a document of its own.
        let cluster = self.cluster_column.map(|column| match record.cell(column) {
            "" => record.task(),
            document => !xxh3_64(document.as_bytes()),
        });
        self.rows.push(Row {
            prediction: labels.number(record.prediction()),
            gold: labels.number(if is_gold { record.truth() } else { "" }),
            other_gold: labels.number(if self.has_file {
                record.own_truth()
            } else {
                ""
            }),
            confidence: record.confidence().map(|confidence| confidence as f32),
            cluster,
            draw: record.draw(),
        });
        true
    }

    /// Checks the sample, once `table` has been read to its end.
    pub fn finish(&mut self, run: &Run, table: &Rows, labels: &Names) -> Result<()> {
        let (rows, name) = (&self.rows, run.place());
        table.warn_of_unused();
        let sheet: Vec<&Row> = rows.iter().filter(|row| row.draw.is_some()).collect();
        self.is_drawn = !sheet.is_empty();
        ensure!(
            !self.is_drawn || self.without_chance.is_empty(),
            "the sheet has labels without a {PROBABILITY_COLUMN} (ID {}); rows picked by hand would bias the \
             estimate, so take them out of the sheet",
            self.without_chance.join(", ")
        );
        let labelled = rows.iter().filter(|row| row.gold != Names::BLANK).count();
        ensure!(
            labelled >= MIN_GOLD,
            "{name} has {} with a gold label, and an estimate needs at least {MIN_GOLD}; {}",
            counted(labelled as u64, "row"),
            how_to_draw(run)
        );
        self.counts_known = self.is_drawn && excludes_other_gold(&sheet, rows);
        let could_be_drawn =
            |row: &&Row| !self.counts_known || row.draw.is_some() || row.other_gold == Names::BLANK;
        let frame = rows.iter().filter(could_be_drawn);
        let chance = |row: &Row| row.draw.map(|(_, chance)| chance);
        let short = shortfall(frame.clone().map(chance));
        refuse_gap(short, &name)?;
        let is_even = sheet
            .windows(2)
            .all(|pair| chance(pair[0]) == chance(pair[1]));
        let evidence = match short {
            None if self.is_drawn => None,
            _ if is_even => evidence_against(frame.map(Row::member)),
            _ => weighted_evidence_against(frame.map(|row| (row.prediction, chance(row)))),
        };
        if let Some(evidence) = evidence {
            let next_step = if self.is_drawn {
                "if the sheet lacks rows that were drawn, put them back, blank if need be; if it was drawn from \
                 other rows than these, draw a new one"
                    .to_owned()
            } else {
                how_to_draw(run)
            };
            bail!(
                "the gold rows of {name} are no random sample: {} (p < 0.001). \
                 An estimate needs rows chosen by chance; {next_step}",
                describe(evidence, labels)
            );
        }
        self.find_last_line();
        self.notes = table.notes();
        self.notes.extend(short.map(|short| {
            format!(
                "By its chances, the sheet stands for {} of the {}. Those are taken to be a random part of all, as \
                 after --sample; if they are not, draw a new sheet.",
                count(short.stands_for.round() as u64),
                counted(short.rows as u64, "row")
            )
        }));
        Ok(())
    }

    /// Finds the line above which a blank row was passed over. A sheet that was sorted after it was filled
    /// has its blank rows last, but they are plainly not like the others.
    pub fn find_last_line(&mut self) {
        let sheet = self.rows.iter().filter(|row| row.draw.is_some());
        let is_sorted = evidence_against(sheet.clone().map(Row::member)).is_some();
        let filled = sheet.filter(|row| row.gold != Names::BLANK);
        let last = filled.filter_map(|row| Some(row.draw?.0)).max();
        self.last_line = if is_sorted {
            u64::MAX
        } else {
            last.unwrap_or(0)
        };
    }

    /// What one of its rows counts as.
    pub fn check(&self, row: &Row) -> Check {
        match row.draw {
            _ if row.gold != Names::BLANK => {
                Check::Drawn(row.draw.map_or(1.0, |draw| draw.1), row.gold)
            }
            Some((line, chance)) if line < self.last_line => Check::Skipped(chance),
            None if self.counts_known && row.other_gold != Names::BLANK => {
                Check::Known(row.other_gold)
            }
            _ => Check::Unchecked,
        }
    }
}

/// The next step for a run whose gold will not do.
pub fn how_to_draw(run: &Run) -> String {
    format!(
        "draw some with `labelmill review {} --rows 200 --output sheet.xlsx`, fill in the truth column, and give the sheet to --gold",
        shell_word(&run.place())
    )
}

/// What is taken on trust about gold rows that came without their chances.
pub fn assumption(run: &Run) -> String {
    let source = match &run.options.labels {
        Some(sheet) => format!(
            "{}, which has no {PROBABILITY_COLUMN} column",
            paths::stored(sheet.name())
        ),
        None => "the input's own column".to_owned(),
    };
    format!(
        "The gold labels come from {source}, and are assumed to be a random sample of the rows. If they \
         were chosen in any other way, the estimates are biased: draw a sample with labelmill review."
    )
}

/// Refuses a sheet that was drawn before the table had a stretch of its rows.
pub fn refuse_gap(short: Option<Shortfall>, table: &str) -> Result<()> {
    match short {
        Some(Shortfall {
            stands_for,
            rows,
            gap: Some(gap),
        }) => bail!(
            "the sheet was drawn from about {} of the {} of {table}, and misses a stretch of {}, as when a run has \
             grown since. Draw a new sheet from all rows with `labelmill review`",
            count(stands_for.round() as u64),
            counted(rows as u64, "row"),
            count(gap as u64)
        ),
        _ => Ok(()),
    }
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
