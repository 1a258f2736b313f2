//! The corrected share of each label in one or more runs.

mod corpus;
mod counted;
mod results;

use std::collections::BTreeMap;

use labelmill_codebook::Kind;
use labelmill_stats::paired::holm;
use labelmill_stats::shares::MIN_GOLD;
use labelmill_stats::{Names, Ordered};

use self::corpus::Corpus;
use self::counted::Counted;
use self::results::MEAN;
pub use self::results::{AcrossRuns, Difference, Dispute, Estimates, GroupShares, LabelShare};
use super::Run;
use super::question::NOT_APPLICABLE;
use super::review::unknown_labels;
use crate::figures::{counted, percent, some_of};
use crate::record::UNCLASSIFIED;
use crate::{ErrorKind, OrKind, Result, paths};

/// Labels times pairs of groups: more differences than anyone could read.
const MAX_DIFFERENCES: usize = 200_000;

/// What to estimate, beyond each label's share.
#[derive(Clone, Debug)]
pub struct EstimateOptions {
    /// Also estimates within each combination of these columns' values.
    pub group_by: Vec<String>,
    /// The wanted distance between an interval's ends.
    pub width: f64,
}

impl Default for EstimateOptions {
    fn default() -> Self {
        Self {
            group_by: Vec::new(),
            width: 0.05,
        }
    }
}

/// The labels to estimate, by name, with their numbers.
type Labels<'a> = BTreeMap<&'a str, u32>;

/// The estimates from the first run, and with `others`, how far each of them leads to the same.
pub fn estimate(first: &Run, others: &[Run], options: &EstimateOptions) -> Result<Estimates> {
    let (mut questions, mut failure) = (Vec::new(), None);
    for view in first.by_question() {
        let name = view
            .viewed_question()
            .map_or("label", |question| &question.name);
        if !matches!(kind_of(&view), Kind::Text | Kind::Spans) {
            let others: Vec<Run> = others
                .iter()
                .map(|other| other.alike(&view))
                .collect::<Result<_>>()?;
            match estimate_one(&view, &others, options) {
                Ok(found) => questions.push((name.to_owned(), found)),
                // People often code only some of the questions.
                Err(error) if first.has_several_questions() && !view.has_enough_gold()? => {
                    tracing::warn!(
                        "{name} has gold in under {MIN_GOLD} rows, and gets no estimate"
                    );
                    failure.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
    }
    let Some((_, one)) = questions.first() else {
        let no_figure =
            "a text or spans have no share or mean to estimate; labelmill report scores them";
        return Err(failure.unwrap_or_else(|| ErrorKind::Usage.error(no_figure)));
    };
    let mut found = one.clone();
    if first.has_several_questions() {
        (
            found.kind,
            found.all.mean,
            found.by_group,
            found.differences,
            found.across_runs,
        ) = (None, None, None, None, None);
        (found.all.shares, found.runs, found.warnings) = Default::default();
    }
    found.questions = Ordered(questions);
    Ok(found)
}

fn kind_of(run: &Run) -> Kind {
    run.viewed_question()
        .map_or(Kind::Choice, |question| question.kind)
}

impl Run {
    fn has_enough_gold(&self) -> Result<bool> {
        let (mut rows, mut labelled) = (self.rows().or_kind(ErrorKind::Input)?, 0);
        let has_file = rows.gold.is_some();
        let counted = rows.each_first_sample(|record| {
            labelled +=
                usize::from(!record.truth().is_empty() && (record.is_in_labels() || !has_file))
        });
        counted.or_kind(ErrorKind::Input)?;
        Ok(labelled >= MIN_GOLD)
    }
}

fn estimate_one(first: &Run, others: &[Run], options: &EstimateOptions) -> Result<Estimates> {
    let mut names = Names::default();
    let corpora = [first]
        .into_iter()
        .chain(others)
        .map(|run| Corpus::read(run, options, &mut names));
    let corpora = corpora
        .collect::<anyhow::Result<Vec<_>>>()
        .or_kind(ErrorKind::Input)?;
    let labels: Labels = match (kind_of(first), first.viewed_question()) {
        (Kind::Many { .. }, Some(question)) => question.label_names().zip(0..).collect(),
        (Kind::Scale | Kind::Number { .. }, _) => [(MEAN, 0)].into(),
        _ => corpora
            .iter()
            .flat_map(|corpus| corpus.all.tally.labels())
            .filter(|&(label, is_gold)| is_gold || !["", UNCLASSIFIED].contains(&names.text(label)))
            .map(|(label, _)| (names.text(label), label))
            .collect(),
    };
    let groups = corpora
        .iter()
        .map(|corpus| corpus.groups.len())
        .max()
        .unwrap_or(0);
    if labels.len() * groups * groups.saturating_sub(1) / 2 > MAX_DIFFERENCES {
        return Err(ErrorKind::Input.error(format!(
            "{} labels in {groups} groups are too many to compare; \
             group by a column with fewer values",
            labels.len()
        )));
    }
    let runs: Vec<Estimates> = corpora
        .iter()
        .map(|corpus| corpus.estimates(&labels, options))
        .collect();
    let mut found = runs[0].clone();
    if !others.is_empty() {
        found.across_runs = Some(across_runs(&runs));
        found.runs = runs;
    }
    Ok(found)
}

impl Corpus<'_> {
    fn estimates(&self, labels: &Labels, options: &EstimateOptions) -> Estimates {
        let describe = |counted| self.group_shares(counted, labels, options.width);
        let grouped = (!options.group_by.is_empty()).then_some(&options.group_by);
        Estimates {
            kind: Some(kind_of(self.run).name()),
            questions: Ordered(Vec::new()),
            all: describe(&self.all),
            without_text: self.without_text,
            source_output_csv: paths::stored(self.run.output()),
            source_labels_csv: self.run.labels_path().map(paths::stored),
            method: if self.all.tally.is_uneven() {
                "weighted PPI++"
            } else {
                "PPI++"
            },
            level: 0.95,
            wanted_width: options.width,
            cluster_by: self.run.options.cluster_by.clone(),
            assumptions: self.assumption().into_iter().collect(),
            warnings: self.warnings(labels),
            group_by: grouped.map(|columns| columns.join(",")),
            by_group: grouped.map(|_| {
                self.groups
                    .iter()
                    .map(|(name, tally)| (name.clone(), describe(tally)))
                    .collect()
            }),
            differences: grouped.map(|_| self.differences(labels)),
            across_runs: None,
            runs: Vec::new(),
        }
    }

    fn group_shares(&self, counted: &Counted, labels: &Labels, width: f64) -> GroupShares {
        let (tally, width) = (&counted.tally, width * (self.range[1] - self.range[0]));
        let shares = counted.shares(labels, self.range).unwrap_or_default();
        let entry = |(place, (name, &label)): (usize, (&&str, &u32))| {
            let share = shares.get(place);
            let figures = LabelShare {
                naive: counted.naive(label),
                estimate: share.map(|share| {
                    share
                        .corrected
                        .value
                        .max(self.bounds[0])
                        .min(self.bounds[1])
                }),
                interval: share.map(|share| share.corrected.within(self.bounds)),
                gold_only_estimate: share.map(|share| share.gold_only.value),
                gold_only_interval: share.map(|share| share.gold_only.within(self.bounds)),
                lambda: share.map(|share| share.reliance),
                gold_rows: share.map(|share| share.gold_rows),
                model_worth_gold_rows: share.map(|share| share.model_worth().round() as u64),
                more_gold_rows_needed: share.and_then(|share| share.more_gold_for(width)),
            };
            (name.to_string(), figures)
        };
        let mut shares: BTreeMap<_, _> = labels.iter().enumerate().map(entry).collect();
        GroupShares {
            mean: counted.mean.as_ref().and_then(|_| shares.remove(MEAN)),
            labelled: tally.labelled(),
            unlabelled: tally.rows() - tally.labelled(),
            skipped: tally.skipped(),
            known: tally.known(),
            shares,
        }
    }

    fn differences(&self, labels: &Labels) -> Vec<Difference> {
        let groups: Vec<_> = self
            .groups
            .iter()
            .filter_map(|(name, tally)| Some((name, tally, tally.shares(labels, self.range)?)))
            .collect();
        let (mut found, widest) = (Vec::new(), self.bounds[1] - self.bounds[0]);
        for (place, (name, &label)) in labels.iter().enumerate() {
            for (next, (a, tally_a, shares_a)) in (1..).zip(&groups) {
                for (b, tally_b, shares_b) in &groups[next..] {
                    let (share_a, share_b) = (shares_a[place], shares_b[place]);
                    let gap = share_a.corrected.minus(share_b.corrected);
                    found.push(Difference {
                        label: name.to_string(),
                        a: a.to_string(),
                        b: b.to_string(),
                        naive: tally_a.naive(label) - tally_b.naive(label),
                        estimate: gap.value,
                        interval: gap.within([-widest, widest]),
                        gold_only_interval: share_a
                            .gold_only
                            .minus(share_b.gold_only)
                            .within([-widest, widest]),
                        p_value: gap.p_value(),
                        holm_p: 1.0,
                    });
                }
            }
        }
        // Of two labels, one's difference is the other's reversed: one test, not two.
        let tests = if labels.len() == 2 && kind_of(self.run) == Kind::Choice {
            found.len() / 2
        } else {
            found.len()
        };
        let p_values: Vec<f64> = found[..tests].iter().map(|gap| gap.p_value).collect();
        for (gap, adjusted) in found.iter_mut().zip(holm(&p_values).into_iter().cycle()) {
            gap.holm_p = gap.p_value.max(adjusted);
        }
        found
    }

    fn assumption(&self) -> Option<String> {
        let is_assumed = !self.is_drawn && self.all.tally.labelled() < self.all.tally.rows();
        is_assumed.then(|| super::gold_sample::assumption(self.run))
    }

    fn warnings(&self, labels: &Labels) -> Vec<String> {
        let mut warnings = self.notes.clone();
        let rows = |count: usize| counted(count as u64, "row");
        if self.all.tally.skipped() > 0 {
            warnings.push(format!(
                "Skipped in the sheet: {}. The intervals cover whatever they would have been; \
                 fill them in to narrow the intervals.",
                rows(self.all.tally.skipped())
            ));
        }
        if self.all.tally.known() > 0 {
            warnings.push(format!(
                "Counted by the gold label that they had before the sheet: {}.",
                rows(self.all.tally.known())
            ));
        }
        if self.without_text > 0 {
            warnings.push(format!(
                "Not counted, for want of a text: {}.",
                rows(self.without_text)
            ));
        }
        let shares = self.all.shares(labels, self.range).unwrap_or_default();
        let ratios = shares
            .iter()
            .map(|share| share.variance_ratio * share.gold_rows as f64);
        let widening = (ratios.sum::<f64>() / self.all.tally.labelled() as f64).sqrt() - 1.0;
        if self.all.tally.is_uneven() && widening > 0.01 {
            warnings.push(format!(
                "This sheet did worse than a random one of its size would have: \
                 its intervals are about {} wider. Next time use --strategy random.",
                percent(widening)
            ));
        }
        let thin = self
            .groups
            .iter()
            .filter(|(_, tally)| tally.shares(labels, self.range).is_none());
        let thin: Vec<&str> = thin.map(|(name, _)| name.as_str()).collect();
        if !thin.is_empty() {
            warnings.push(format!(
                "Groups with under {MIN_GOLD} gold rows or with one cluster, \
                 which get no estimate: {}.",
                some_of(&thin)
            ));
        }
        let only_gold = labels.iter().zip(&shares).filter(|((_, label), share)| {
            share.gold_rows > 0 && self.all.mean.is_none() && self.all.naive(**label) == 0.0
        });
        warnings.extend(
            unknown_labels(
                only_gold
                    .map(|((name, _), _)| *name)
                    .filter(|name| *name != NOT_APPLICABLE),
            )
            .filter(|_| self.run.codebook().is_none()),
        );
        if shares.is_empty() {
            warnings.push(format!(
                "Under {MIN_GOLD} gold rows have a number, so there is no estimate."
            ));
        }
        if self.all.tally.skipped() > 0 && matches!(kind_of(self.run), Kind::Number { .. }) {
            warnings.push(
                "The skipped rows are taken to lie within the numbers that were seen.".into(),
            );
        }
        if self.unanswered > 0 {
            warnings.push(format!(
                "The model gave no label to {}. The estimates allow for that; the counts do not.",
                rows(self.unanswered)
            ));
        }
        if self.run.is_stopped() {
            warnings.push(
                "The run is not finished, so this describes only the rows labelled so far.".into(),
            );
        }
        warnings
    }
}

fn across_runs(runs: &[Estimates]) -> AcrossRuns {
    let is_disputed = |label: &&str| {
        let intervals = runs
            .iter()
            .filter_map(|run| run.all.entries()[*label].interval);
        let [low, high] = intervals
            .fold([f64::NEG_INFINITY, f64::INFINITY], |[low, high], [a, b]| {
                [low.max(a), high.min(b)]
            });
        low > high
    };
    let disputed_shares: Vec<String> = runs[0]
        .all
        .entries()
        .into_keys()
        .filter(is_disputed)
        .map(str::to_owned)
        .collect();
    let mut verdicts: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for gap in runs.iter().flat_map(|run| run.differences.iter().flatten()) {
        let verdict = match gap.interval {
            [low, _] if low > 0.0 => "higher",
            [_, high] if high < 0.0 => "lower",
            _ => "unclear",
        };
        verdicts
            .entry([&gap.label, &gap.a, &gap.b].map(String::clone))
            .or_default()
            .push(verdict);
    }
    verdicts.retain(|_, verdicts| verdicts.iter().any(|verdict| *verdict != verdicts[0]));
    AcrossRuns {
        holds: disputed_shares.is_empty() && verdicts.is_empty(),
        disputed_shares,
        disputed_differences: verdicts
            .into_iter()
            .map(|([label, a, b], verdicts)| Dispute {
                label,
                a,
                b,
                verdicts,
            })
            .collect(),
    }
}
