//! The corrected share of each label in one or more runs, as the JSON that `estimate` prints.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Run;
use super::review::unknown_labels;
use crate::dataset::PROBABILITY_COLUMN;
use crate::figures::{counted, some_of};
use crate::inference::shares::{FEWEST_GOLD, RARE, Share, Tally};
use crate::json::{Object, at, items, members};
use crate::metrics::paired::holm;
use crate::metrics::stored::is_stopped;
use crate::paths;
use crate::platform::shell_word;
use crate::record::{UNCLASSIFIED, nfc};

/// Pairs of groups grow with the square of this.
const MOST_GROUPS: usize = 100;
/// Labels times pairs of groups: more differences than anyone could read.
const MOST_DIFFERENCES: usize = 200_000;

/// What to estimate, beyond each label's share.
pub struct Question {
    pub group_by: Option<String>,
    /// The wanted distance between an interval's ends.
    pub width: f64,
}

/// The rows of one run, counted.
struct Corpus<'a> {
    run: &'a Run,
    all: Tally,
    groups: BTreeMap<String, Tally>,
    /// Whether the gold rows came with their chances of being drawn.
    drawn: bool,
}

/// The estimates from the first run, and with `others`, how far each of them leads to the same.
pub fn estimate(first: &Run, others: &[Run], question: &Question) -> Result<Object> {
    let corpora = [first]
        .into_iter()
        .chain(others)
        .map(|run| Corpus::read(run, question));
    let corpora = corpora.collect::<Result<Vec<_>>>()?;
    let is_label = |label: &&str| {
        !["", UNCLASSIFIED].contains(label)
            || corpora[0]
                .all
                .share(label)
                .is_some_and(|share| share.gold_rows > 0)
    };
    let labels: BTreeSet<&str> = corpora
        .iter()
        .flat_map(|corpus| corpus.all.labels())
        .filter(is_label)
        .collect();
    let groups = corpora
        .iter()
        .map(|corpus| corpus.groups.len())
        .max()
        .unwrap_or(0);
    ensure!(
        labels.len() * groups * groups.saturating_sub(1) / 2 <= MOST_DIFFERENCES,
        "{} labels in {groups} groups are too many to compare; group by a column with fewer values",
        labels.len()
    );
    let runs: Vec<Object> = corpora
        .iter()
        .map(|corpus| corpus.figures(&labels, question))
        .collect();
    let mut found = runs[0].clone();
    if !others.is_empty() {
        found.insert("across_runs".into(), across_runs(&runs));
        found.insert("runs".into(), runs.into());
    }
    Ok(found)
}

impl<'a> Corpus<'a> {
    fn read(run: &'a Run, question: &Question) -> Result<Self> {
        let mut rows = run.rows()?;
        let group_column = rows.named(question.group_by.as_deref(), "--group_by")?;
        let has_sheet = rows.gold.is_some();
        let mut corpus = Self {
            run,
            all: Tally::default(),
            groups: BTreeMap::new(),
            drawn: false,
        };
        let mut without_chance = Vec::new();
        rows.each_first_sample(|record| {
            // Beside a sheet, the table's own gold labels are left out: nobody knows how they were chosen.
            let is_gold = if has_sheet {
                record.is_in_labels()
            } else {
                !record.truth().is_empty()
            };
            corpus.drawn |= is_gold && record.chance().is_some();
            if is_gold && record.chance().is_none() && without_chance.len() < 9 {
                without_chance.push(record.id().to_owned());
            }
            let (predicted, truth) = (nfc(record.prediction()), nfc(record.truth()));
            let gold = is_gold.then(|| (&*truth, record.chance().unwrap_or(1.0)));
            corpus.all.add(&predicted, gold);
            if let Some(group) = group_column.filter(|_| corpus.groups.len() <= MOST_GROUPS) {
                corpus
                    .groups
                    .entry(record.cell(group).to_owned())
                    .or_default()
                    .add(&predicted, gold);
            }
        })?;
        rows.gold
            .iter()
            .for_each(|gold| gold.warn_of_unused(corpus.all.labelled()));

        let name = paths::stored(&run.artifacts.csv);
        ensure!(
            corpus.groups.len() <= MOST_GROUPS,
            "--group_by: in {name} the column has more than {MOST_GROUPS} values; choose one with fewer"
        );
        ensure!(
            !corpus.drawn || without_chance.is_empty(),
            "the sheet has labels without a {PROBABILITY_COLUMN} (ID {}); rows picked by hand would bias the \
             estimate, so take them out of the sheet",
            without_chance.join(", ")
        );
        ensure!(
            corpus.all.labelled() >= FEWEST_GOLD,
            "{name} has {} with a gold label, and an estimate needs at least {FEWEST_GOLD}; draw some with \
             `labelmill review {} --rows 200 --output sheet.xlsx`, fill in the truth column, and give the \
             sheet to --labels",
            counted(corpus.all.labelled() as u64, "row"),
            shell_word(&name)
        );
        Ok(corpus)
    }

    fn figures(&self, labels: &BTreeSet<&str>, question: &Question) -> Object {
        let mut found = shares(&self.all, labels, question.width);
        let method = if self.all.is_uneven() {
            "weighted PPI++"
        } else {
            "PPI++"
        };
        let about = [
            (
                "source_output_csv",
                json!(paths::stored(&self.run.artifacts.csv)),
            ),
            (
                "source_labels_csv",
                json!(self.run.options.labels.as_deref().map(paths::stored)),
            ),
            ("method", json!(method)),
            ("level", json!(0.95)),
            ("wanted_width", json!(question.width)),
            ("assumptions", json!(self.assumption().as_slice())),
            ("warnings", json!(self.warnings(labels))),
        ];
        found.extend(about.map(|(key, value)| (key.to_owned(), value)));
        if let Some(column) = &question.group_by {
            let group = |(name, tally): (&String, _)| {
                (name.clone(), shares(tally, labels, question.width).into())
            };
            found.insert("group_by".into(), json!(column));
            found.insert(
                "by_group".into(),
                self.groups.iter().map(group).collect::<Object>().into(),
            );
            found.insert("differences".into(), self.differences(labels).into());
        }
        found
    }

    /// For each label and each two groups with enough gold, the first's share less the second's.
    fn differences(&self, labels: &BTreeSet<&str>) -> Vec<Value> {
        let (mut found, mut p_values) = (Vec::new(), Vec::new());
        // Of two labels, one's difference is the other's reversed: one test, not two.
        let distinct = if labels.len() == 2 { 1 } else { labels.len() };
        for (place, label) in labels.iter().enumerate() {
            let groups: Vec<_> = self
                .groups
                .iter()
                .filter_map(|(name, t)| Some((name, t, t.share(label)?)))
                .collect();
            for (next, (a, tally_a, share_a)) in (1..).zip(&groups) {
                for (b, tally_b, share_b) in &groups[next..] {
                    let gap = share_a.corrected.minus(share_b.corrected);
                    p_values.extend((place < distinct).then(|| gap.p_value()));
                    found.push(json!({
                        "label": label,
                        "a": a,
                        "b": b,
                        "naive": tally_a.naive(label) - tally_b.naive(label),
                        "estimate": gap.value.clamp(-1.0, 1.0),
                        "interval": gap.interval(-1.0),
                        "gold_only_interval": share_a.gold_only.minus(share_b.gold_only).interval(-1.0),
                        "p_value": gap.p_value(),
                    }));
                }
            }
        }
        for (difference, adjusted) in found.iter_mut().zip(holm(&p_values).into_iter().cycle()) {
            difference["holm_p"] =
                json!(difference["p_value"].as_f64().map(|own| own.max(adjusted)));
        }
        found
    }

    fn assumption(&self) -> Option<String> {
        let source = match &self.run.options.labels {
            _ if self.drawn || self.all.unlabelled() == 0 => return None,
            Some(sheet) => format!(
                "{}, which has no {PROBABILITY_COLUMN} column",
                paths::stored(sheet)
            ),
            None => "the input's own column".to_owned(),
        };
        Some(format!(
            "The gold labels come from {source}, and are assumed to be a random sample of the rows. If they \
             were chosen in any other way, the estimates are biased: draw a sample with labelmill review."
        ))
    }

    fn warnings(&self, labels: &BTreeSet<&str>) -> Vec<String> {
        let having = |tally: &Tally, test: &dyn Fn(&Share) -> bool| -> Vec<&str> {
            labels
                .iter()
                .copied()
                .filter(|label| tally.share(label).as_ref().is_some_and(test))
                .collect()
        };
        let rare = |tally: &Tally| {
            having(tally, &|s| {
                s.gold_rows.min(tally.labelled() - s.gold_rows) < RARE
            })
        };
        let groups = |test: &dyn Fn(&Tally) -> bool| -> Vec<&str> {
            self.groups
                .iter()
                .filter(|(_, tally)| test(tally))
                .map(|(name, _)| name.as_str())
                .collect()
        };
        let seldom_wrong = having(&self.all, &|share| {
            self.all.unlabelled() > 0 && share.gold_rows >= RARE && share.disagreements < RARE / 2
        });
        let sags = "cover the truth less often than 95% of the time";
        let lists = [
            (
                rare(&self.all),
                format!(
                    "Rare classes, with under {RARE} gold rows in or outside them, whose intervals may {sags}"
                ),
            ),
            (
                seldom_wrong,
                format!(
                    "Labels with too few model errors in the gold rows to measure, whose intervals may {sags}"
                ),
            ),
            (
                groups(&|tally| tally.labelled() < FEWEST_GOLD),
                format!("Groups with under {FEWEST_GOLD} gold rows, which get no estimate"),
            ),
            (
                groups(&|tally| !rare(tally).is_empty()),
                format!(
                    "Groups with a rare class (under {RARE} gold rows), whose intervals may {sags}"
                ),
            ),
        ];
        let lists = lists.into_iter().filter(|(names, _)| !names.is_empty());
        let mut warnings: Vec<_> = lists
            .map(|(names, what)| format!("{what}: {}.", some_of(&names)))
            .collect();
        let in_gold = having(&self.all, &|share| share.gold_rows > 0);
        warnings.extend(unknown_labels(
            in_gold
                .into_iter()
                .filter(|label| self.all.predicted(label) == 0),
        ));
        let unanswered = self.all.predicted(UNCLASSIFIED) + self.all.predicted("");
        if unanswered > 0 {
            let rows = counted(unanswered as u64, "row");
            warnings.push(format!(
                "The model gave no label to {rows}. The estimates allow for that; the counts do not."
            ));
        }
        if is_stopped(&self.run.metrics) {
            warnings.push(
                "The run is not finished, so this describes only the rows labelled so far.".into(),
            );
        }
        warnings
    }
}

/// `labelled`, `unlabelled` and `shares`. What too few gold rows cannot give is null.
fn shares(tally: &Tally, labels: &BTreeSet<&str>, width: f64) -> Object {
    let entry = |&label: &&str| {
        let share = tally.share(label);
        let share = share.as_ref();
        let figures = json!({
            "naive": tally.naive(label),
            "estimate": share.map(|share| share.corrected.value.clamp(0.0, 1.0)),
            "interval": share.map(|share| share.corrected.interval(0.0)),
            "gold_only_estimate": share.map(|share| share.gold_only.value),
            "gold_only_interval": share.map(|share| share.gold_only.interval(0.0)),
            "lambda": share.map(|share| share.reliance),
            "gold_rows": share.map(|share| share.gold_rows),
            "model_worth_gold_rows": share.map(|share| share.model_worth().round() as u64),
            "more_gold_rows_needed": share.and_then(|share| share.more_gold_for(width)),
        });
        (label.to_owned(), figures)
    };
    Object::from_iter([
        ("labelled".into(), tally.labelled().into()),
        ("unlabelled".into(), tally.unlabelled().into()),
        (
            "shares".into(),
            labels.iter().map(entry).collect::<Object>().into(),
        ),
    ])
}

/// The labels whose intervals have no value in common, and the differences whose verdict varies.
fn across_runs(runs: &[Object]) -> Value {
    let ends = |figures: &Value| [0, 1].map(|end| figures["interval"][end].as_f64().unwrap_or(0.0));
    let disputed = |label: &&String| {
        let all = runs
            .iter()
            .map(|run| ends(&at(run, "shares")[label.as_str()]));
        let [low, high] = all.fold([0.0_f64, 1.0], |[low, high], [a, b]| {
            [low.max(a), high.min(b)]
        });
        low > high
    };
    let labels: Vec<&String> = members(at(&runs[0], "shares"))
        .map(|(label, _)| label)
        .filter(disputed)
        .collect();
    let mut verdicts: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for difference in runs.iter().flat_map(|run| items(at(run, "differences"))) {
        let verdict = match ends(difference) {
            [low, _] if low > 0.0 => "higher",
            [_, high] if high < 0.0 => "lower",
            _ => "unclear",
        };
        verdicts
            .entry(["label", "a", "b"].map(|key| difference[key].as_str()))
            .or_default()
            .push(verdict);
    }
    verdicts.retain(|_, verdicts| verdicts.iter().any(|verdict| *verdict != verdicts[0]));
    let differences: Vec<Value> = verdicts
        .iter()
        .map(|([label, a, b], all)| json!({"label": label, "a": a, "b": b, "verdicts": all}))
        .collect();
    json!({"holds": labels.is_empty() && differences.is_empty(), "disputed_shares": labels, "disputed_differences": differences})
}
