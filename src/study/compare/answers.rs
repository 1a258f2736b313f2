//! Compares runs on a question that is no choice, by the scores that suit it.

use labelmill_stats::answers::{Difference, Measure, Measured, Measures};
use labelmill_stats::paired::holm;
use labelmill_stats::unknown::excludes_zero;
use labelmill_stats::{Observation, Unit};
use serde::Serialize;

use super::Comparison;
use crate::figures::counted;
use crate::study::matcher::Matcher;

const LEVEL: f64 = 0.05;

/// The scores of runs on the same rows, and the differences between each two.
#[derive(Clone, Debug, Serialize)]
pub struct AnswerFigures {
    /// IDs that every run has a score for.
    pub rows: u64,
    /// The score that decides the winner.
    pub measure: Measure,
    /// The column of documents.
    pub cluster_by: Option<String>,
    /// In the order given.
    pub runs: Vec<AnswerRun>,
    /// Each two of them.
    pub pairs: Vec<AnswerPair>,
    /// What to read before quoting a figure.
    pub warnings: Vec<String>,
}

/// One run of a comparison.
#[derive(Clone, Debug, Serialize)]
pub struct AnswerRun {
    /// Tells it from the others.
    pub name: String,
    /// Where its output is.
    pub path: String,
    /// On the compared rows.
    #[serde(flatten)]
    pub scores: Measured,
}

/// Two runs of a comparison.
#[derive(Clone, Debug, Serialize)]
pub struct AnswerPair {
    /// The name of one.
    pub a: String,
    /// The name of the other.
    pub b: String,
    /// The one that the data show to be better.
    pub winner: Option<String>,
    /// Of the deciding score, corrected for all the pairs.
    pub holm_p: Option<f64>,
    /// b minus a.
    pub differences: Measures<Difference>,
}

impl Comparison {
    /// The figures of a list, a scale, a number, a text or spans. A choice has [`Comparison::figures`] instead.
    pub fn answer_figures(&self) -> Option<AnswerFigures> {
        let matcher = Matcher::new(self.question()?)?;
        let (first, matched, measure) = (&self.sides[0], self.matched(), matcher.kind.headline());
        let (seed, unknown) = (first.design.seed, self.skipped.share());
        let found = |row: &Observation| {
            matcher.matched(
                self.labels.text(row.truth),
                self.labels.text(row.prediction),
            )
        };
        let (mut runs, mut warnings) = (Vec::new(), self.notes(&matched));
        for (place, side) in self.sides.iter().enumerate() {
            let mut tally = matcher.tally(side.design.unit.max(first.design.unit));
            self.scored(&matched, place)
                .for_each(|row| tally.add(&row, found(&row)));
            let mut scores = tally.finish(None, seed);
            scores.overall.allow_for(unknown);
            if scores.unanswered > 0 {
                let fate = if measure.is_error() {
                    "which its error leaves out"
                } else {
                    "which count as wrong"
                };
                warnings.push(format!(
                    "{} has no usable answer in {}, {fate}.",
                    side.name,
                    counted(scores.unanswered, "row")
                ));
            }
            runs.push(AnswerRun {
                name: side.name.clone(),
                path: side.run.place(),
                scores: scores.overall,
            });
        }

        let compared = if matched.order.is_empty() {
            0
        } else {
            runs.len()
        };
        let pair = |two: [usize; 2]| {
            let mut tally = matcher.tally(Unit::Cluster);
            for (side, run) in (0..).zip(two) {
                self.scored(&matched, run)
                    .for_each(|row| tally.add_to_side(side, &row, found(&row)));
            }
            let [a, b] = two.map(|run| runs[run].name.clone());
            let mut differences = tally.differences(seed);
            for (measure, difference) in &mut differences.0 {
                difference.allow_for(*measure, unknown);
            }
            AnswerPair {
                a,
                b,
                winner: None,
                holm_p: None,
                differences,
            }
        };
        let couples = (0..compared).flat_map(|a| (a + 1..compared).map(move |b| [a, b]));
        let mut pairs: Vec<AnswerPair> = couples.map(pair).collect();
        let deciding = |pair: &AnswerPair| {
            pair.differences
                .0
                .get(&measure)
                .copied()
                .unwrap_or_default()
        };
        let p_values: Vec<f64> = pairs
            .iter()
            .map(|pair| deciding(pair).p_value.unwrap_or(1.0))
            .collect();
        for (pair, p) in pairs.iter_mut().zip(holm(&p_values)) {
            let gap = deciding(pair);
            let b_leads = (gap.difference > Some(0.0)) != measure.is_error();
            pair.holm_p = gap.p_value.map(|_| p);
            let is_settled = p < LEVEL && (unknown == 0.0 || excludes_zero(gap.interval));
            pair.winner = is_settled.then(|| if b_leads { &pair.b } else { &pair.a }.clone());
        }
        Some(AnswerFigures {
            rows: matched.order.len() as u64,
            measure,
            cluster_by: first.run.options.cluster_by.clone(),
            runs,
            pairs,
            warnings,
        })
    }
}
