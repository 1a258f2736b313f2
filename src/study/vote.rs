//! The majority label of each task that was asked several times.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::matcher::Matcher;
use super::question::NOT_APPLICABLE;
use super::{Rows, Run, ScoreOptions};
use crate::dataset::{CellWriter, Form, Source, Table, TableOptions};
use crate::paths;
use crate::record::{ConfidenceFrom, GRADE_COLUMNS, SAMPLE_COLUMN, Status, UNCLASSIFIED};
use labelmill_codebook::{CellReader, Question, Value};
use labelmill_stats::answers::AnswerKind;
use labelmill_stats::{FastMap, Names};

pub const VOTES_COLUMN: &str = "voteCount";
const ENDING: &str = "__vote.csv";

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
    let stem = csv.file_stem().unwrap_or_default().to_string_lossy();
    csv.with_file_name(format!("{stem}{ENDING}"))
}

/// The output that a file is the vote of, going by its name.
pub fn output_of(vote: &Path) -> Option<PathBuf> {
    let stem = vote.file_name()?.to_str()?.strip_suffix(ENDING)?;
    Some(vote.with_file_name(format!("{stem}.csv")))
}

/// How to read the vote of an output that is read so.
pub fn options(of_output: &ScoreOptions) -> ScoreOptions {
    ScoreOptions {
        table: TableOptions {
            ours: of_output.table.ours,
            ..TableOptions::default()
        },
        prediction_column: None,
        confidence_column: None,
        confidence_from: ConfidenceFrom::Stated,
        ..of_output.clone()
    }
}

impl Run {
    /// This run with one answer to a row: where it has samples, their vote.
    pub(super) fn voted(&self) -> Result<Self> {
        let mut run = self.clone();
        if has_samples(&self.source, &self.options)? {
            let file = tempfile::NamedTempFile::new()?.into_temp_path();
            write_to(&self.source, &self.options, &file)?;
            run.source = Source::temporary(file, self.output());
            run.options = options(&self.options);
        }
        Ok(run)
    }
}

fn has_samples(csv: &Source, options: &ScoreOptions) -> Result<bool> {
    Ok(Table::open(csv, &options.table)?
        .column(SAMPLE_COLUMN)
        .is_some())
}

impl Ballot {
    /// A tie goes to the earliest sample.
    fn winner(&self) -> Option<&Candidate> {
        self.candidates
            .iter()
            .min_by_key(|one| (std::cmp::Reverse(one.votes), one.first_sample))
    }

    fn share(&self, votes: u32) -> String {
        format!(
            "{:.4}",
            f64::from(votes) / f64::from(self.answered.max(votes))
        )
    }
}

/// The ballots of one question, by task.
struct Poll {
    labels: Names,
    ballots: FastMap<u64, Ballot>,
    question: Option<(Question, Option<Matcher>)>,
    /// The place of the question on whose answer this one depends, and its reader.
    depends_on: Option<(usize, CellReader)>,
}

impl Poll {
    fn read(csv: &Source, mut options: ScoreOptions) -> Result<Self> {
        options.marks_inapplicable = true;
        let (mut labels, mut ballots) = (Names::default(), FastMap::<u64, Ballot>::default());
        let mut rows = Rows::open(csv, &options)?;
        while let Some(record) = rows.next()? {
            let ballot = ballots.entry(record.task()).or_default();
            ballot.answered +=
                u32::from(!record.status().is_some_and(Status::is_infrastructure_error));
            if ["", UNCLASSIFIED, NOT_APPLICABLE].contains(&record.prediction()) {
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

        let question = options
            .viewed_question()
            .map(|question| (question.clone(), Matcher::new(question)));
        let depends_on = options.viewed()?.and_then(|(codebook, place)| {
            let place = codebook.position(&codebook.questions[place].only_if.as_ref()?.question)?;
            Some((place, CellReader::new(&codebook.questions[place], false)))
        });
        Ok(Self {
            labels,
            ballots,
            question,
            depends_on,
        })
    }

    /// Whether the question is to be answered, given the results of those before it.
    fn applies(&self, earlier: &[[String; 2]]) -> bool {
        let condition = self
            .question
            .as_ref()
            .and_then(|(question, _)| question.only_if.as_ref());
        condition
            .zip(self.depends_on.as_ref())
            .is_none_or(|(condition, (place, reader))| {
                condition.holds_in(&reader.read(&earlier[*place][0], ""))
            })
    }

    /// The answer that the samples of a task give together, and the share of them that gave just that.
    fn result(&self, task: u64) -> [String; 2] {
        let found = self
            .ballots
            .get(&task)
            .and_then(|ballot| Some((ballot, ballot.winner()?)));
        let Some((ballot, winner)) = found else {
            return [
                if self.question.is_some() {
                    ""
                } else {
                    UNCLASSIFIED
                }
                .into(),
                String::new(),
            ];
        };
        let commonest = self.labels.text(winner.label);
        let answer = self.blend(ballot).unwrap_or_else(|| commonest.to_owned());
        let alike = ballot
            .candidates
            .iter()
            .filter(|one| self.labels.text(one.label) == answer);
        let share = ballot.share(alike.map(|one| one.votes).sum());
        [answer, share]
    }

    /// The labels of a list that most samples have, or the (lower) median of a scale or a number.
    fn blend(&self, ballot: &Ballot) -> Option<String> {
        let (question, matcher) = self.question.as_ref()?;
        let matcher = matcher.as_ref()?;
        let cells = ballot
            .candidates
            .iter()
            .flat_map(|one| std::iter::repeat_n(self.labels.text(one.label), one.votes as usize));
        let cells = cells.filter(|cell| Matcher::is_answer(cell));
        if matcher.kind == AnswerKind::Many {
            let sets: Vec<Vec<usize>> = cells.map(|cell| matcher.set(cell)).collect();
            let has_majority = |(place, _): &(usize, &str)| {
                2 * sets.iter().filter(|set| set.contains(place)).count() > sets.len()
            };
            let labels = question.label_names().enumerate().filter(has_majority);
            return Some(
                Value::Labels(labels.map(|(_, label)| label.to_owned()).collect())
                    .cell()
                    .into(),
            );
        }
        let mut points: Vec<(f64, &str)> = cells
            .filter_map(|cell| Some((matcher.point(cell)?, cell)))
            .collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let median = points.get(points.len().checked_sub(1)? / 2)?;
        matches!(matcher.kind, AnswerKind::Scale | AnswerKind::Number).then(|| median.1.to_owned())
    }
}

/// Writes the vote of an output that has samples.
pub fn write(csv: &Path, options: &ScoreOptions) -> Result<()> {
    match has_samples(&csv.into(), options)? {
        true => write_to(&csv.into(), options, &path(csv)),
        false => Ok(()),
    }
}

fn write_to(csv: &Source, options: &ScoreOptions, vote: &Path) -> Result<()> {
    // A question's vote needs that of the one which it depends on.
    let views = ScoreOptions {
        question: None,
        ..options.clone()
    }
    .by_question();
    let mut rows = Rows::with_repeats(csv, &views[0])?;
    let polls: Vec<Poll> = views
        .into_iter()
        .map(|view| Poll::read(csv, view))
        .collect::<Result<_>>()?;
    let leading: Vec<usize> = (0..rows.columns.first_result)
        .filter(|&column| Some(column) != rows.columns.sample)
        .collect();
    let is_graded = rows.columns.correct.is_some();
    let mut header: Vec<String> = leading
        .iter()
        .map(|&column| rows.table().header()[column].clone())
        .collect();
    for poll in &polls {
        header.extend(match &poll.question {
            Some((question, _)) => [question.prediction_column(), question.confidence_column()],
            None => ["prediction", "confidence"].map(str::to_owned),
        });
    }
    header.extend([VOTES_COLUMN, "sampleCount"].map(str::to_owned));
    header.extend(is_graded.then(|| GRADE_COLUMNS[0].to_owned()));
    let form = Form {
        delimiter: rows.table().form().delimiter,
        ..Form::default()
    };
    let writer = CellWriter::new(form, options.table.ours);
    paths::replace(vote, |out| {
        let (mut line, mut written) = (Vec::new(), HashSet::new());
        writer.start(&mut line);
        writer.row(&mut line, header.iter().map(String::as_str));
        out.write_all(&line)?;
        while let Some(record) = rows.next()? {
            let task = record.task();
            let Some(ballot) = polls[0].ballots.get(&task).filter(|_| written.insert(task)) else {
                continue;
            };
            let (mut answers, mut votes) = (Vec::new(), Vec::new());
            for poll in &polls {
                if !poll.applies(&answers) {
                    answers.push(Default::default());
                    continue;
                }
                answers.push(poll.result(task));
                let winner = poll.ballots.get(&task).and_then(Ballot::winner);
                votes.push(winner.map_or(0, |winner| winner.votes));
            }
            let mut results = answers.concat();
            // Of several questions, the one on which the samples agree least.
            let votes = votes.into_iter().min().unwrap_or(0);
            results.extend([votes, ballot.answered].map(|count| count.to_string()));
            let correct = ballot
                .winner()
                .map_or((ballot.answered > 0).then_some(false), |winner| {
                    winner.correct
                });
            results.extend(is_graded.then(|| {
                correct
                    .map(|correct| correct.to_string())
                    .unwrap_or_default()
            }));
            line.clear();
            let cells = leading.iter().map(|&column| record.cell(column));
            writer.row(&mut line, cells.chain(results.iter().map(String::as_str)));
            out.write_all(&line)?;
        }
        Ok(())
    })
}
