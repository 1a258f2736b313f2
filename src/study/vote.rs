//! The majority label of each task that was asked several times.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Rows, ScoreOptions};
use crate::dataset::{CellWriter, Form};
use crate::paths;
use crate::record::{GRADE_COLUMNS, Status, UNCLASSIFIED};
use labelmill_stats::{FastMap, Names};

pub const VOTES_COLUMN: &str = "voteCount";

#[derive(Default)]
struct Ballot {
    /// The samples that the model answered, usably or not.
    answered: u32,
    candidates: Vec<Candidate>,
}

struct Candidate {
    label: u32,
    votes: u32,
    first_sample: u32,
    correct: Option<bool>,
}

/// `<stem>__vote.csv`, beside the output.
pub fn path(csv: &Path) -> PathBuf {
    csv.with_file_name(format!(
        "{}__vote.csv",
        csv.file_stem().unwrap_or_default().to_string_lossy()
    ))
}

/// Writes the vote of an output that has samples. A tie goes to the earliest sample.
pub fn write(csv: &Path, options: &ScoreOptions) -> Result<()> {
    if Rows::with_repeats(&csv.into(), options)?
        .columns
        .sample
        .is_none()
    {
        return Ok(());
    }
    let (mut labels, mut ballots) = (Names::default(), FastMap::<u64, Ballot>::default());
    let mut rows = Rows::open(&csv.into(), options)?;
    while let Some(record) = rows.next()? {
        let ballot = ballots.entry(record.task()).or_default();
        ballot.answered += u32::from(!record.status().is_some_and(Status::is_infrastructure_error));
        if ["", UNCLASSIFIED].contains(&record.prediction()) {
            continue;
        }
        let (label, sample) = (labels.number(record.prediction()), record.sample());
        match ballot
            .candidates
            .iter_mut()
            .find(|candidate| candidate.label == label)
        {
            Some(known) => {
                (known.votes, known.first_sample) =
                    (known.votes + 1, known.first_sample.min(sample));
                known.correct = known.correct.or(record.correct());
            }
            None => ballot.candidates.push(Candidate {
                label,
                votes: 1,
                first_sample: sample,
                correct: record.correct(),
            }),
        }
    }

    let mut rows = Rows::with_repeats(&csv.into(), options)?;
    let leading: Vec<usize> = (0..rows.columns.prediction)
        .filter(|&column| Some(column) != rows.columns.sample)
        .collect();
    let graded = usize::from(rows.columns.correct.is_some());
    let writer = CellWriter::new(
        Form {
            delimiter: rows.table().form().delimiter,
            ..Form::default()
        },
        options.table.ours,
    );
    paths::replace(&path(csv), |out| {
        let mut line = Vec::new();
        writer.start(&mut line);
        let header = leading
            .iter()
            .map(|&column| rows.table().header()[column].as_str());
        let results = [
            "prediction",
            "confidence",
            VOTES_COLUMN,
            "sampleCount",
            GRADE_COLUMNS[0],
        ];
        writer.row(
            &mut line,
            header.chain(results.into_iter().take(4 + graded)),
        );
        out.write_all(&line)?;
        while let Some(record) = rows.next()? {
            let Some(ballot) = ballots.remove(&record.task()) else {
                continue;
            };
            let winner = ballot
                .candidates
                .iter()
                .min_by_key(|one| (std::cmp::Reverse(one.votes), one.first_sample));
            let share = |winner: &Candidate| {
                f64::from(winner.votes) / f64::from(ballot.answered.max(winner.votes))
            };
            let correct = winner.map_or((ballot.answered > 0).then_some(false), |winner| {
                winner.correct
            });
            let results = [
                winner.map_or(UNCLASSIFIED, |winner| labels.text(winner.label)),
                &winner
                    .map(|winner| format!("{:.4}", share(winner)))
                    .unwrap_or_default(),
                &winner.map_or(0, |winner| winner.votes).to_string(),
                &ballot.answered.to_string(),
                correct.map_or("", |correct| if correct { "true" } else { "false" }),
            ];
            line.clear();
            writer.row(
                &mut line,
                leading
                    .iter()
                    .map(|&column| record.cell(column))
                    .chain(results.into_iter().take(4 + graded)),
            );
            out.write_all(&line)?;
        }
        Ok(())
    })
}
