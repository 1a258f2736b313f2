//! Turns the cells of a question's gold and answer into what its scores are made of.

use labelmill_codebook::{CellReader, Kind, Question, Span};
use labelmill_stats::Unit;
use labelmill_stats::answers::{AnswerKind, AnswerTally, Match, Passage};

use super::question::NOT_APPLICABLE;
use crate::record::UNCLASSIFIED;

/// Reads cells as `Record` gives them.
pub struct Matcher {
    pub kind: AnswerKind,
    labels: Vec<String>,
    /// Of a scale's labels.
    values: Vec<f64>,
    reader: CellReader,
}

impl Matcher {
    /// `None` for a choice, whose cells are simply compared.
    pub fn new(question: &Question) -> Option<Self> {
        let kind = match question.kind {
            Kind::Choice => return None,
            Kind::Many { .. } => AnswerKind::Many,
            Kind::Scale => AnswerKind::Scale,
            Kind::Number { .. } => AnswerKind::Number,
            Kind::Text => AnswerKind::Text,
            Kind::Spans => AnswerKind::Spans,
        };
        Some(Self {
            kind,
            labels: question.label_names().map(str::to_owned).collect(),
            values: question.scale_values(),
            reader: CellReader::new(question, false),
        })
    }

    pub fn tally(&self, unit: Unit) -> AnswerTally {
        let labels = if self.kind == AnswerKind::Scale {
            Vec::new()
        } else {
            self.labels.clone()
        };
        AnswerTally::new(self.kind, labels, unit)
    }

    /// Whether a cell holds something that the model said.
    pub fn is_answer(cell: &str) -> bool {
        !["", UNCLASSIFIED, NOT_APPLICABLE].contains(&cell)
    }

    /// A label's place; one past the last if the codebook lacks it.
    fn place(&self, label: &str) -> usize {
        let found = self.labels.iter().position(|known| known == label);
        found.unwrap_or(self.labels.len())
    }

    /// What a number or a point of a scale counts as.
    pub fn point(&self, cell: &str) -> Option<f64> {
        match self.kind {
            AnswerKind::Scale => self.values.get(self.place(cell)).copied(),
            _ => cell.parse().ok().filter(|number: &f64| number.is_finite()),
        }
    }

    /// The places of a set's labels.
    pub fn set(&self, cell: &str) -> Vec<usize> {
        let place = |word: &String| self.place(self.reader.label(word).unwrap_or(word));
        self.reader.words(cell).iter().map(place).collect()
    }

    fn passages(&self, cell: &str) -> Option<Vec<Passage>> {
        let spans: Vec<Span> = serde_json::from_str(cell).ok()?;
        Some(
            spans
                .iter()
                .map(|span| (self.place(&span.label), span.start, span.end))
                .collect(),
        )
    }

    pub fn matched(&self, gold: &str, answer: &str) -> Match {
        let said = Some(answer).filter(|answer| Self::is_answer(answer));
        match self.kind {
            AnswerKind::Many => {
                Match::of_sets(&self.set(gold), said.map(|said| self.set(said)).as_deref())
            }
            AnswerKind::Scale | AnswerKind::Number => {
                Match::of_points(self.point(gold), self.point(answer))
            }
            AnswerKind::Text => Match::of_texts(gold, said),
            AnswerKind::Spans => {
                let unreadable = || vec![(self.labels.len(), 0, 0)];
                Match::of_spans(
                    &self.passages(gold).unwrap_or_else(unreadable),
                    self.passages(answer).as_deref(),
                )
            }
        }
    }
}
