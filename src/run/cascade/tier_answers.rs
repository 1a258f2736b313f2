//! What each tier of a cascade has said of each row.

use labelmill_codebook::{Annotation, Gold, Question};

use crate::dataset::Dataset;
use crate::output::SlotState;
use crate::record::{Outcome, Slot, Status};
use labelmill_stats::{FastMap, Names};

/// The answers so far, by input row.
pub struct TierAnswers {
    pub rows: Vec<Row>,
    pub labels: Names,
    /// Whether confidence is the probability of the label's tokens, and not what the model states.
    from_logprobs: bool,
    dataset: Dataset,
    /// By text hash: the stronger model's first label, blank if it gave none. Later ones do not count, so that
    /// asking a row again changes neither what was learnt nor what was certified.
    strong: FastMap<u64, u32>,
}

#[derive(Clone, Copy, Default)]
pub struct Row {
    /// Whether this run still owes the output an answer.
    pub due: bool,
    pub cheap: Option<Cheap>,
    /// Whether the log has an answer of the stronger model for this very row.
    pub is_escalated: bool,
    /// The stage whose answer the output has.
    pub settled_by: Option<u8>,
}

/// The first model's latest answer.
#[derive(Clone, Copy)]
pub struct Cheap {
    pub label: u32,
    /// Below every threshold if the answer is unusable or has no confidence.
    pub confidence: f64,
    /// For a draft of an earlier run, its place in the log; else 0.
    pub draft_at: u64,
}

impl TierAnswers {
    pub fn new(dataset: &Dataset, from_logprobs: bool) -> Self {
        Self {
            rows: vec![Row::default(); dataset.len()],
            labels: Names::default(),
            from_logprobs,
            dataset: dataset.clone(),
            strong: FastMap::default(),
        }
    }

    /// What the stronger model has said of this row, or of another with its text.
    pub fn strong(&self, row: usize) -> Option<u32> {
        self.strong.get(&self.dataset.text_hash(row)).copied()
    }

    /// How many different texts the stronger model has been asked about.
    pub fn texts_asked(&self) -> usize {
        self.strong.len()
    }

    /// Whether a tier has ever given a label.
    pub fn has_answered(&self, tier: usize) -> bool {
        match tier {
            0 => self
                .rows
                .iter()
                .any(|row| row.cheap.is_some_and(|cheap| cheap.label > 0)),
            _ => self.strong.values().any(|&label| label > 0),
        }
    }

    pub fn confidence(&self, outcome: &Outcome) -> f64 {
        let prediction = &outcome.annotation;
        let confidence = if self.from_logprobs {
            prediction.logprob().map(f64::exp)
        } else {
            prediction.confidence()
        };
        let usable =
            is_labelled(outcome) && outcome.status.is_none_or(|status| status == Status::Accept);
        confidence.filter(|_| usable).unwrap_or(f64::NEG_INFINITY)
    }

    /// What two models must both say to agree: the label, or a codebook's answers that are labels.
    fn agreed_part(&self, annotation: &Annotation) -> String {
        let Some(codebook) = self.dataset.codebook() else {
            return annotation.label().into();
        };
        let value = |question: &Question| {
            let response = annotation
                .get(&question.name)
                .filter(|_| question.kind.is_closed());
            response?.value.clone()
        };
        serde_json::json!(Gold(codebook.questions.iter().map(value).collect())).to_string()
    }

    /// The answers behind one of [`Self::labels`], for the baseline to learn from.
    pub fn answers(&self, label: u32) -> Gold {
        let text = self.labels.text(label);
        match self.dataset.codebook() {
            Some(_) => serde_json::from_str(text).unwrap_or_default(),
            None => Gold::of_label(text),
        }
    }

    pub fn record(&mut self, row: usize, stage: u8, outcome: &Outcome, place: u64) {
        let answer = is_labelled(outcome).then(|| self.agreed_part(&outcome.annotation));
        let label = self.labels.number(&answer.unwrap_or_default());
        let confidence = self.confidence(outcome);
        let (text, row) = (self.dataset.text_hash(row), &mut self.rows[row]);
        if stage == Slot::ESCALATED {
            self.strong.entry(text).or_insert(label);
            row.is_escalated = true;
        } else {
            row.cheap = Some(Cheap {
                label,
                confidence,
                draft_at: if outcome.draft { place } else { 0 },
            });
        }
        // A draft replaces an earlier cheap answer, which the stronger model's must now follow.
        if !outcome.draft {
            (row.settled_by, row.due) = (Some(stage), false);
        } else if row.settled_by == Some(0) {
            row.settled_by = None;
        }
    }
}

pub fn is_labelled(outcome: &Outcome) -> bool {
    SlotState::of_outcome(outcome) == SlotState::Labelled
}
