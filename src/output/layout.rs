//! The columns of an output, and how a finished slot fills them.

use std::borrow::Cow;

use crate::dataset::{CellWriter, Dataset, Form};
use crate::record::{Example, Outcome, SAMPLE_COLUMN, Slot, Status, TIER_COLUMN};

/// What a column that we write holds.
#[derive(Clone)]
enum Origin {
    Input(usize),
    Result(String),
    /// The answer to the question of this name.
    Answer(String),
    /// The confidence in it.
    Confidence(String),
    /// Under a codebook, where a row that is fine says so.
    Status,
    /// A column that the user added.
    Other,
}

pub struct Layout {
    pub header: Vec<String>,
    pub writer: CellWriter,
    form: Form,
    sources: Vec<Origin>,
}

impl Layout {
    /// The `existing` header, with the columns that it cannot do without added at its end.
    pub fn new(
        existing: &[String],
        dataset: &Dataset,
        results: &[String],
        form: Form,
        guard: bool,
    ) -> Self {
        let mut header = if existing.is_empty() {
            dataset.header().to_vec()
        } else {
            existing.to_vec()
        };
        let results = || results.iter().map(String::as_str);
        let truth = dataset
            .truth_column()
            .map(|column| dataset.header()[column].as_str());
        for name in truth.into_iter().chain(results()) {
            if column(&header, name).is_none() {
                header.push(name.to_owned());
            }
        }
        let mut sources = vec![Origin::Other; header.len()];
        let inputs = dataset
            .header()
            .iter()
            .enumerate()
            .map(|(at, name)| (name.as_str(), Origin::Input(at)));
        let results = results()
            .chain([SAMPLE_COLUMN])
            .map(|name| (name, origin(name, dataset)));
        for (name, source) in inputs.chain(results) {
            if let Some(at) = column(&header, name) {
                sources[at] = source;
            }
        }
        Self {
            header,
            writer: CellWriter::new(form, guard),
            form,
            sources,
        }
    }

    /// Writes a slot's row, and tells whether a cell was guarded.
    pub fn render(
        &self,
        out: &mut Vec<u8>,
        example: &Example,
        slot: Slot,
        outcome: &Outcome,
    ) -> bool {
        let cells = self.cells(example, slot, outcome);
        self.writer.row(out, cells.iter().map(AsRef::as_ref))
    }

    /// A slot's row.
    pub fn cells<'a>(
        &self,
        example: &'a Example,
        slot: Slot,
        outcome: &'a Outcome,
    ) -> Vec<Cow<'a, str>> {
        let response = |question: &str| outcome.annotation.get(question);
        let cell = |source: &Origin| match source {
            Origin::Input(at) => example.cells.get(*at).unwrap_or_default().into(),
            Origin::Result(name) => result_cell(name, slot, outcome),
            Origin::Answer(question) => {
                let value = response(question).and_then(|response| response.value.as_ref());
                value.map_or("".into(), |value| value.cell())
            }
            Origin::Confidence(question) => decimals(
                response(question).and_then(|response| response.confidence),
                4,
            ),
            Origin::Status => outcome.status.unwrap_or(Status::Accept).as_str().into(),
            Origin::Other => "".into(),
        };
        self.sources.iter().map(cell).collect()
    }

    /// The rendered row `new`, with what the user wrote in columns of their own in `old`.
    pub fn replace<'a>(&self, old: &[u8], new: &'a [u8]) -> Cow<'a, [u8]> {
        if !self
            .sources
            .iter()
            .any(|source| matches!(source, Origin::Other))
        {
            return new.into();
        }
        let [old, new] = [old, new].map(|row| self.parse(row));
        let cell = |(at, source): (usize, &Origin)| {
            if matches!(source, Origin::Other) {
                &old
            } else {
                &new
            }
            .get(at)
            .unwrap_or("")
        };
        let mut row = Vec::new();
        // The cells have their guards already.
        CellWriter::new(self.form, false).row(&mut row, self.sources.iter().enumerate().map(cell));
        row.into()
    }

    /// The rendered row `old`, with the cells that `example` has in `columns`, which are places in the input's header.
    pub fn update(&self, old: &[u8], example: &Example, columns: &[usize]) -> Vec<u8> {
        let old = self.parse(old);
        let cell = |(at, origin): (usize, &Origin)| match origin {
            Origin::Input(from) if columns.binary_search(from).is_ok() => {
                example.cells.get(*from).unwrap_or_default()
            }
            _ => self.writer.unguarded(old.get(at).unwrap_or_default()),
        };
        let mut row = Vec::new();
        self.writer
            .row(&mut row, self.sources.iter().enumerate().map(cell));
        row
    }

    fn parse(&self, row: &[u8]) -> csv::StringRecord {
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .delimiter(self.form.delimiter)
            .from_reader(row);
        reader
            .records()
            .next()
            .and_then(Result::ok)
            .unwrap_or_default()
    }
}

/// The column of this exact name, else the first that differs only in case.
pub fn column(header: &[String], name: &str) -> Option<usize> {
    let exact = header.iter().position(|column| column == name);
    exact.or_else(|| {
        header
            .iter()
            .position(|column| column.eq_ignore_ascii_case(name))
    })
}

fn origin(name: &str, dataset: &Dataset) -> Origin {
    let Some(codebook) = dataset.codebook() else {
        return Origin::Result(name.to_owned());
    };
    for question in &codebook.questions {
        if name == question.prediction_column() {
            return Origin::Answer(question.name.clone());
        } else if name == question.confidence_column() {
            return Origin::Confidence(question.name.clone());
        }
    }
    match name {
        "validatorStatus" => Origin::Status,
        _ => Origin::Result(name.to_owned()),
    }
}

fn decimals(value: Option<f64>, places: usize) -> Cow<'static, str> {
    let Some(value) = value else {
        return "".into();
    };
    // Models state round confidences, for which the standard library takes its slowest path.
    let scaled = value * 10_f64.powi(places as i32);
    if 0.0 < value && value < 1.0 && scaled.fract() == 0.0 {
        return format!("0.{:0places$}", scaled as u64).into();
    }
    format!("{value:.places$}").into()
}

fn result_cell<'a>(name: &str, slot: Slot, outcome: &'a Outcome) -> Cow<'a, str> {
    fn shown(value: Option<impl ToString>) -> Cow<'static, str> {
        value.map_or("".into(), |value| value.to_string().into())
    }
    let prediction = &outcome.annotation;
    match name {
        "prediction" => prediction.label(),
        "explanation" => prediction.explanation.as_str().into(),
        "confidence" => decimals(prediction.confidence(), 4),
        "nodeEcho" => prediction.node_echo.as_str().into(),
        "spanSource" => prediction.span_source.as_str().into(),
        "promptTokens" => shown(outcome.tokens.prompt),
        "completionTokens" => shown(outcome.tokens.completion),
        "totalTokens" => shown(outcome.tokens.total),
        "labelLogProb" => decimals(prediction.logprob(), 6),
        "labelProbability" => decimals(prediction.logprob().map(f64::exp), 6),
        "validatorStatus" => outcome.status.map_or("", |status| status.as_str()).into(),
        "validatorReason" => outcome.reason.as_str().into(),
        "correct" => shown(outcome.grade.map(|grade| grade.correct)),
        "score" => shown(outcome.grade.map(|grade| grade.score)),
        TIER_COLUMN => outcome.answered_by.as_str().into(),
        SAMPLE_COLUMN => shown(Some(slot.sample)),
        _ => "".into(),
    }
}
