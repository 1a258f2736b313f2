//! Reads a question's answer from a cell, as people and their programs write it.

use serde_json::Value as Json;

use crate::gold_cell::{GoldCell, GoldReader, is_missing_mark, is_program_mark};
use crate::spans::{Passages, span_of};
use crate::{Codebook, Gold, Kind, Question, Span, Value, json};

/// What a cell says.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// An answer, with labels in the codebook's spelling and order.
    Value(Value),
    /// Nothing, or a program's mark for a missing value.
    Missing,
    /// No answer to the question. It holds the part that is at fault.
    Unknown(String),
}

/// Reads the cells of one question.
#[derive(Clone, Debug)]
pub struct CellReader {
    kind: Kind,
    labels: Vec<String>,
    reader: GoldReader,
    /// Those of `;`, `|`, `,` and a line break that no label has.
    separators: Vec<char>,
    decimal_comma: bool,
}

impl CellReader {
    /// With `decimal_comma`, as in a file of semicolons, `1,500` is one and a half.
    pub fn new(question: &Question, decimal_comma: bool) -> Self {
        let is_free = |mark: &char| !question.label_names().any(|label| label.contains(*mark));
        Self {
            kind: question.kind,
            labels: question.label_names().map(str::to_owned).collect(),
            reader: GoldReader::new(question.label_names()),
            separators: [';', '|', ',', '\n'].into_iter().filter(is_free).collect(),
            decimal_comma,
        }
    }

    /// `text` is the row's, in which quoted spans are found. If it is empty, their offsets are taken on trust.
    pub fn read(&self, cell: &str, text: &str) -> Cell {
        let cell = cell.trim();
        let unknown = || Cell::Unknown(cell.to_owned());
        let value = match self.kind {
            _ if cell.is_empty() => return Cell::Missing,
            Kind::Choice | Kind::Scale => match self.reader.read(cell) {
                GoldCell::Label(label) => Ok(Value::Text(label.to_owned())),
                GoldCell::Missing => return Cell::Missing,
                GoldCell::Unknown => return unknown(),
            },
            Kind::Text if is_program_mark(cell) => return Cell::Missing,
            Kind::Text => Ok(Value::Text(cell.to_owned())),
            Kind::Number { .. } if is_missing_mark(cell) => return Cell::Missing,
            Kind::Number { .. } => match self.number(cell) {
                Some(number) => Ok(Value::Number(number)),
                None => return unknown(),
            },
            Kind::Many { .. } | Kind::Spans if self.is_empty_list(cell) => Ok(self.nothing()),
            Kind::Many { .. } | Kind::Spans if self.reader.read(cell) == GoldCell::Missing => {
                return Cell::Missing;
            }
            Kind::Many { .. } => self.many(cell),
            Kind::Spans => self.spans(cell, text),
        };
        value.map_or_else(Cell::Unknown, Cell::Value)
    }

    /// The label that a word means, in the codebook's spelling.
    pub fn label(&self, word: &str) -> Option<&str> {
        let find = |word| match self.reader.read(word) {
            GoldCell::Label(label) => Some(label),
            _ => None,
        };
        let exact = self.labels.iter().find(|label| *label == word);
        (exact.map(String::as_str).or_else(|| find(word))).or_else(|| find(word.strip_suffix('.')?))
    }

    /// A list of no labels or no spans.
    fn nothing(&self) -> Value {
        match self.kind {
            Kind::Spans => Value::Spans(Vec::new()),
            _ => Value::Labels(Vec::new()),
        }
    }

    fn is_empty_list(&self, cell: &str) -> bool {
        let bare = cell.replace(' ', "").to_lowercase();
        let marks = [
            "[]",
            "()",
            "{}",
            "c()",
            "set()",
            "list()",
            "character(0)",
            "none",
            "-",
        ];
        marks.contains(&bare.as_str()) && self.label(cell).is_none()
    }

    pub(crate) fn number(&self, cell: &str) -> Option<f64> {
        let cell = cell.replace('−', "-");
        // Elsewhere, `1,500` may be a thousand and a half.
        let may_be_grouped = cell.rsplit_once(',').is_some_and(|(_, end)| end.len() == 3);
        let plain = match self.decimal_comma || !may_be_grouped {
            true => cell.replace(',', "."),
            false => cell,
        };
        let number = plain.parse().ok();
        number.filter(|number: &f64| number.is_finite())
    }

    /// The items of a list, whether or not they are labels.
    pub fn words(&self, cell: &str) -> Vec<String> {
        if let Some(label) = self.label(cell) {
            return vec![label.to_owned()];
        }
        let words: Vec<String> = match list(cell) {
            Some(items) => items.iter().map(json::text_of).collect(),
            None => cell
                .split(&self.separators[..])
                .map(str::to_owned)
                .collect(),
        };
        let words = words
            .iter()
            .map(|word| word.trim())
            .filter(|word| !word.is_empty());
        words.map(str::to_owned).collect()
    }

    /// An error holds the first word that is no label.
    pub(crate) fn many(&self, cell: &str) -> Result<Value, String> {
        self.labels_among(self.words(cell).iter().map(String::as_str))
    }

    pub(crate) fn labels_among<'a>(
        &self,
        words: impl IntoIterator<Item = &'a str>,
    ) -> Result<Value, String> {
        let mut given = Vec::new();
        for word in words
            .into_iter()
            .map(str::trim)
            .filter(|word| !word.is_empty())
        {
            given.push(self.label(word).ok_or(word)?);
        }
        let ordered = self
            .labels
            .iter()
            .filter(|label| given.contains(&label.as_str()));
        Ok(Value::Labels(ordered.cloned().collect()))
    }

    fn spans(&self, cell: &str, text: &str) -> Result<Value, String> {
        let items = list(cell).unwrap_or_else(|| vec![cell.into()]);
        let (mut passages, mut spans) = (None, Vec::new());
        let length = text.chars().count();
        for item in &items {
            let field = |name: &str, place: usize| item.get(name).or(item.get(place));
            let offset = |name, place| {
                let number: f64 = json::text_of(field(name, place)?).parse().ok()?;
                (number >= 0.0 && number.fract() == 0.0).then_some(number as usize)
            };
            let offsets = offset("start", 0).zip(offset("end", 1));
            let offsets =
                offsets.filter(|(start, end)| start < end && (*end <= length || length == 0));
            let (label, quote) = self.labelled_quote(item, field("label", 2))?;
            let mut placed = offsets.map(|(start, end)| span_of(text, start, end, label));
            if let Some(span) = placed.as_mut().filter(|_| text.is_empty()) {
                span.quote.clone_from(&quote);
            }
            // Offsets that another program counted in bytes or in UTF-16 miss their quotation.
            let fits =
                |span: &Span| quote.is_empty() || text.is_empty() || span.quote.trim() == quote;
            let span = match placed {
                Some(span) if fits(&span) => Some(span),
                placed => {
                    let passages = passages.get_or_insert_with(|| Passages::new(text));
                    passages.find(&quote, label, &spans).or(placed)
                }
            };
            spans.push(span.ok_or_else(|| json::text_of(item))?);
        }
        Ok(Value::Spans(in_order(spans)))
    }

    /// The label and the quotation of a span. A question of one label need not name it.
    pub(crate) fn labelled_quote(
        &self,
        item: &Json,
        label: Option<&Json>,
    ) -> Result<(&str, String), String> {
        let label = match (
            label.or(item.get("type")).map(json::text_of),
            &self.labels[..],
        ) {
            (Some(word), _) => self.label(&word).ok_or(word)?,
            (None, [only]) => only,
            (None, _) => return Err(json::text_of(item)),
        };
        let quote = item
            .get("quote")
            .or(item.get("text"))
            .or(item.is_string().then_some(item));
        Ok((label, quote.map(json::text_of).unwrap_or_default()))
    }
}

pub(crate) fn in_order(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort();
    spans.dedup();
    spans
}

/// The items of a list as JSON, Python, NumPy or R writes it.
fn list(cell: &str) -> Option<Vec<Json>> {
    if let Ok(items) = serde_json::from_str(cell) {
        return Some(items);
    }
    let pairs = [("[", "]"), ("(", ")"), ("{", "}"), ("c(", ")")];
    let inner = pairs
        .iter()
        .find_map(|(open, close)| cell.strip_prefix(open)?.strip_suffix(close))?;
    // NumPy leaves the commas out, and Python's tuples have round brackets.
    let mut inner = inner.replace("' '", "', '").replace("'\n '", "', '");
    if inner.starts_with('(') {
        inner = inner.replace('(', "[").replace(')', "]");
    }
    json::lenient_list(&format!("[{inner}]"))
}

impl Codebook {
    /// A row's gold from what its cells say, by question. A blank `many` or `spans` cell means "none" where the
    /// row has gold for another question, unless the question does not apply. Gold that `only_if` rules out is dropped.
    /// `None` stands for an absent column.
    pub fn gold(&self, cells: impl IntoIterator<Item = Option<Cell>>) -> Gold {
        let cells: Vec<_> = cells.into_iter().collect();
        let is_coded = cells
            .iter()
            .any(|cell| matches!(cell, Some(Cell::Value(_))));
        let mut gold = Gold(Vec::with_capacity(cells.len()));
        for (question, cell) in self.questions.iter().zip(cells) {
            let applies = question.only_if.as_ref().is_none_or(|condition| {
                let place = self.position(&condition.question);
                condition.holds(place.and_then(|place| gold.get(place)))
            });
            gold.0.push(match (cell, question.kind) {
                _ if self.rules_out(question, &gold) => None,
                (Some(Cell::Value(value)), _) => Some(value),
                (Some(Cell::Missing), Kind::Many { min, .. }) if is_coded && applies => {
                    (min.unwrap_or(0) == 0).then(|| Value::Labels(Vec::new()))
                }
                (Some(Cell::Missing), Kind::Spans) if is_coded && applies => {
                    Some(Value::Spans(Vec::new()))
                }
                _ => None,
            });
        }
        gold
    }

    /// Whether a row's gold for earlier questions shows that this one does not apply.
    pub fn rules_out(&self, question: &Question, gold: &Gold) -> bool {
        let Some(condition) = &question.only_if else {
            return false;
        };
        self.position(&condition.question)
            .is_some_and(|place| match gold.get(place) {
                None => self.rules_out(&self.questions[place], gold),
                answer => !condition.holds(answer),
            })
    }
}
