//! The scores of a question that is no choice, as the page shows them.

use labelmill_stats::Interval;
use labelmill_stats::answers::{Measure, Measured};
use serde::{Deserialize, Serialize};

use crate::compat::stored::Scored;
use crate::study::Run;
use crate::study::matcher::Matcher;

#[derive(Serialize)]
pub struct Answers {
    /// The score by which runs are listed comes first.
    scores: Vec<Shown>,
    lower_is_better: bool,
    labels: Vec<Part>,
    groups: Vec<Part>,
}

#[derive(Serialize)]
struct Shown {
    name: &'static str,
    value: Option<f64>,
    interval: Interval,
}

/// A label or a group.
#[derive(Serialize)]
struct Part {
    name: String,
    rows: u64,
    scores: Vec<Shown>,
}

impl Answers {
    /// `run` has its question's metrics as its own. Groups are numbered unless `names_groups`.
    pub fn of(run: &Run, names_groups: bool) -> Option<Self> {
        let headline = Matcher::new(run.viewed_question()?)?.kind.headline();
        let (overall, stored) = (
            Measured::deserialize(&run.metrics).ok()?,
            Scored::from(&run.metrics),
        );
        let shown = |scores: &Measured| {
            let mut measures: Vec<Measure> = scores.values.0.keys().copied().collect();
            measures.sort_by_key(|measure| *measure != headline);
            let one = |measure: Measure| Shown {
                name: measure.title(),
                value: scores.values.get(measure),
                interval: scores.intervals.get(measure),
            };
            measures.into_iter().map(one).collect()
        };
        let part = |name: String, scores: &Measured| Part {
            name,
            rows: scores.support.unwrap_or(scores.scored),
            scores: shown(scores),
        };
        let group = |((name, scores), number): (&(String, Measured), usize)| {
            part(
                if names_groups {
                    name.clone()
                } else {
                    format!("(group {number})")
                },
                scores,
            )
        };
        // A scale's labels come with its confusion matrix.
        let labels = stored
            .per_label
            .0
            .iter()
            .filter(|_| headline != Measure::Mae);
        Some(Self {
            scores: shown(&overall),
            lower_is_better: headline.is_error(),
            labels: labels
                .map(|(name, scores)| part(name.clone(), scores))
                .collect(),
            groups: stored.by_group.0.iter().zip(1..).map(group).collect(),
        })
    }
}
