//! The rows of a review sheet that a person passed over. Their gold is unknown, so intervals must allow for them.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use labelmill_stats::Names;
use labelmill_stats::shares::Check;

use super::gold_sample::GoldSample;
use super::{Rows, ScoreOptions, Scores};
use crate::dataset::Source;
use crate::figures::counted;

#[derive(Default)]
pub struct Skipped {
    /// Their [`super::Record::task`]s.
    pub tasks: HashSet<u64>,
    all: Weights,
    by_group: HashMap<String, Weights>,
}

/// How many rows of the table the skipped and the filled rows stand for.
#[derive(Default)]
struct Weights {
    skipped: f64,
    filled: f64,
}

impl Weights {
    fn share(&self) -> f64 {
        if self.skipped > 0.0 {
            self.skipped / (self.skipped + self.filled)
        } else {
            0.0
        }
    }
}

impl Skipped {
    /// Reads the table again, unless `read` shows that its gold was not drawn.
    pub fn find(csv: &Source, options: &ScoreOptions, read: &Rows) -> Result<Self> {
        let mut found = Self::default();
        if !read.is_sheet() && read.columns.chance.is_none() {
            return Ok(found);
        }
        let options = ScoreOptions {
            marks_inapplicable: true,
            ..options.clone()
        };
        let mut rows = Rows::with_repeats(csv, &options)?;
        let group = rows.named(options.group_by.as_deref(), "--group_by")?;
        let mut sample = GoldSample::of_sheet(&rows);
        let (mut labels, mut drawn) = (Names::default(), Vec::new());
        while let Some(record) = rows.next()? {
            if record.draw().is_some() && sample.add(&record, &mut labels) {
                let group = group.map_or("", |column| record.cell(column));
                drawn.push((record.task(), group.to_owned()));
            }
        }
        sample.find_last_line();
        for (row, (task, group)) in sample.rows.iter().zip(drawn) {
            for weights in [&mut found.all, found.by_group.entry(group).or_default()] {
                match sample.check(row) {
                    Check::Drawn(chance, _) => weights.filled += chance.recip(),
                    Check::Skipped(chance) => {
                        weights.skipped += chance.recip();
                        found.tasks.insert(task);
                    }
                    _ => {}
                }
            }
        }
        Ok(found)
    }

    /// Their share of the sample.
    pub fn share(&self) -> f64 {
        self.all.share()
    }

    pub fn note(&self) -> Option<String> {
        (!self.tasks.is_empty()).then(|| {
            format!(
                "Skipped in the sheet: {}. Scores are of the filled rows, and intervals allow for \
                 whatever the others would have been; fill them in to narrow the intervals.",
                counted(self.tasks.len() as u64, "row")
            )
        })
    }

    pub fn widen(&self, scores: &mut Scores) {
        let in_group = |group: &str| self.by_group.get(group).map_or(0.0, Weights::share);
        let label = &mut scores.label;
        for overall in label.overall.iter_mut().chain(&mut label.answered_only) {
            overall.intervals.allow_for(self.share());
        }
        for (group, overall) in label.by_group.iter_mut().flatten() {
            overall.intervals.allow_for(in_group(group));
        }
        if let Some(answers) = &mut scores.answers {
            answers.overall.allow_for(self.share());
            for (_, of_label) in &mut answers.per_label.0 {
                of_label.allow_for(self.share());
            }
            for (group, of_group) in answers.by_group.iter_mut().flatten() {
                of_group.allow_for(in_group(group));
            }
        }
        label.warnings.extend(self.note());
    }
}
