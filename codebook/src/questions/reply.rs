//! Reads a reply question by question, so that one bad answer costs none of the good ones.

use labelmill_providers::{Finish, Reply};
use serde_json::{Map, Value as Json};

use super::{Applies, CodebookTask, applies, prompt, ruled_out};
use crate::cells::in_order;
use crate::json::{plain_key, text_of};
use crate::scan::scan_for;
use crate::spans::Passages;
use crate::task::{excerpt, quoting};
use crate::wording::ASK_FOR_JSON;
use crate::{
    Annotation, CellReader, Item, Kind, Question, Reading, Response, Status, Value, confidence,
};

/// More spans than this in one answer are a model that repeats itself.
const MAX_SPANS: usize = 2000;

/// Reads the answers to one question.
#[derive(Debug)]
pub(super) struct Reader {
    cells: CellReader,
    /// The [plain](plain_key) keys of the answer and of its confidence.
    keys: [String; 2],
}

/// Why an answer cannot be used.
struct Problem {
    status: Status,
    text: String,
    /// The part of it that can.
    rest: Option<Value>,
}

fn invalid(text: String) -> Problem {
    Problem {
        status: Status::InvalidLabel,
        text,
        rest: None,
    }
}

impl Reader {
    pub fn new(question: &Question, cells: CellReader) -> Self {
        let keys = [&question.name, &question.confidence_column()].map(|key| plain_key(key));
        Self { cells, keys }
    }

    fn value(
        &self,
        question: &Question,
        given: Option<&Json>,
        item: &Item,
    ) -> Result<Option<Value>, Problem> {
        let is_blank = |json: &Json| {
            json.is_null() || json.as_str().is_some_and(|text| text.trim().is_empty())
        };
        let given = match given {
            Some(given) if !is_blank(given) => given,
            Some(_) if question.optional => return Ok(None),
            _ => {
                return Err(Problem {
                    status: Status::EmptyLabel,
                    ..invalid("it has no answer".to_owned())
                });
            }
        };
        let not_a_label =
            |word: String| invalid(format!("{} is not one of its labels", excerpt(&word)));
        let value = match (question.kind, given) {
            (Kind::Many { .. }, Json::Array(items)) => {
                let words: Vec<String> = items.iter().map(text_of).collect();
                let labels = self.cells.labels_among(words.iter().map(String::as_str));
                labels.map_err(not_a_label)?
            }
            (Kind::Many { .. }, _) => self.cells.many(&text_of(given)).map_err(not_a_label)?,
            (Kind::Spans, Json::Array(items)) => self.spans(items, &item.node)?,
            (Kind::Spans, _) => self.spans(std::slice::from_ref(given), &item.node)?,
            (Kind::Choice | Kind::Scale, _) => {
                let word = text_of(given);
                let label = self.cells.label(&word).map(str::to_owned);
                Value::Text(label.ok_or_else(|| not_a_label(word))?)
            }
            (Kind::Number { .. }, _) => {
                let word = text_of(given);
                let not_a_number = || invalid(format!("{} is not a number", excerpt(&word)));
                Value::Number(self.cells.number(&word).ok_or_else(not_a_number)?)
            }
            (Kind::Text, Json::Array(_) | Json::Object(_)) => {
                return Err(invalid("it must be one string".to_owned()));
            }
            (Kind::Text, _) => Value::Text(text_of(given)),
        };
        match out_of_bounds(question.kind, &value) {
            Some(text) => Err(invalid(text)),
            None => Ok(Some(value)),
        }
    }

    fn spans(&self, items: &[Json], text: &str) -> Result<Value, Problem> {
        if items.len() > MAX_SPANS {
            return Err(invalid(format!("it has more than {MAX_SPANS} passages")));
        }
        let (mut passages, mut spans, mut problem) = (None, Vec::new(), None);
        for item in items {
            match self.cells.labelled_quote(item, item.get("label")) {
                Ok((label, quote)) => {
                    let passages = passages.get_or_insert_with(|| Passages::new(text));
                    match passages.find(&quote, label, &spans) {
                        Some(span) => spans.push(span),
                        None => {
                            problem =
                                Some(format!("the quote {} is not in the text", excerpt(&quote)))
                        }
                    }
                }
                Err(word) => problem = Some(format!("{} is not one of its labels", excerpt(&word))),
            }
        }
        let (has_any, found) = (!spans.is_empty(), Value::Spans(in_order(spans)));
        match problem {
            None => Ok(found),
            Some(text) => Err(Problem {
                rest: has_any.then_some(found),
                ..invalid(text)
            }),
        }
    }
}

fn out_of_bounds(kind: Kind, value: &Value) -> Option<String> {
    match (kind, value) {
        (Kind::Many { min: Some(min), .. }, Value::Labels(labels)) if labels.len() < min => {
            Some(format!("it needs at least {min} of its labels"))
        }
        (Kind::Many { max: Some(max), .. }, Value::Labels(labels)) if labels.len() > max => {
            Some(format!("it takes at most {max} of its labels"))
        }
        (Kind::Number { min: Some(min), .. }, Value::Number(number)) if *number < min => {
            Some(format!("{number} is below {min}"))
        }
        (Kind::Number { max: Some(max), .. }, Value::Number(number)) if *number > max => {
            Some(format!("{number} is above {max}"))
        }
        (Kind::Number { integer: true, .. }, Value::Number(number)) if number.fract() != 0.0 => {
            Some(format!("{number} is not a whole number"))
        }
        _ => None,
    }
}

impl CodebookTask {
    pub(super) fn read_answers(&self, item: &Item, known: &Annotation, reply: &Reply) -> Reading {
        let truncated = "the reply was truncated at the token limit; raise --max_output_tokens, or ask for less reasoning";
        let at_limit = reply.finish == Finish::Length;
        let object = match self.object(&reply.text) {
            Some(object) => object,
            None if at_limit => return Reading::unusable(Status::Truncation, truncated, None),
            None if reply.text.trim().is_empty() => {
                return Reading::unusable(
                    Status::ProviderResponseError,
                    "the reply is empty",
                    None,
                );
            }
            None => {
                let reason = quoting(
                    "the reply holds no JSON with the questions' keys",
                    &reply.text,
                );
                return Reading::unusable(Status::ParseError, reason, Some(ASK_FOR_JSON));
            }
        };
        let (answers, problems) = self.merge(item, known, &object);
        let Some((status, _)) = problems.first() else {
            return Reading::Answer(answers);
        };
        let (status, problems) = (*status, problems.into_iter().map(|(_, text)| text));
        let problems: Vec<String> = problems.collect();
        let has_news = answers.responses != self.asking.codebook.settle(known).responses;
        Reading::Unusable {
            status: if at_limit { Status::Truncation } else { status },
            reason: if at_limit {
                truncated.to_owned()
            } else {
                problems.join("; ")
            },
            follow_up: (!at_limit).then(|| prompt::follow_up(&problems)),
            partial: has_news.then_some(answers),
        }
    }

    /// The object that holds the answers, by [plain](plain_key) keys: of several, the last of the fullest.
    fn object(&self, text: &str) -> Option<Map<String, Json>> {
        let is_question = |key: &str| self.readers.iter().any(|reader| reader.keys[0] == key);
        let answers =
            |object: &Map<String, Json>| object.keys().filter(|key| is_question(key)).count();
        let strict = serde_json::from_str::<Map<String, Json>>(text).ok();
        let strict = strict.map(|object| {
            object
                .into_iter()
                .map(|(key, value)| (plain_key(&key), value))
                .collect()
        });
        strict.filter(|object| answers(object) > 0).or_else(|| {
            let objects = scan_for(text, &is_question).ok()?.objects.into_iter();
            let objects = objects.map(|object| object.to_json());
            objects
                .filter(|object| answers(object) > 0)
                .max_by_key(answers)
        })
    }

    /// The known answers with the good ones of `object`, and what is wrong with the others.
    fn merge(
        &self,
        item: &Item,
        known: &Annotation,
        object: &Map<String, Json>,
    ) -> (Annotation, Vec<(Status, String)>) {
        let (mut answers, mut problems) = (Annotation::default(), Vec::new());
        for (question, reader) in self.asking.codebook.questions.iter().zip(&self.readers) {
            let earlier = known.get(&question.name);
            let [given, confidence] = reader.keys.each_ref().map(|key| object.get(key));
            let response = |value, is_partial| Response {
                question: question.name.clone(),
                value,
                confidence: confidence.and_then(|stated| confidence::from_text(&text_of(stated))),
                logprob: None,
                is_partial,
            };
            let response = match (applies(question, &answers), earlier) {
                (Applies::NotYetKnown, _) => None,
                (Applies::No, _) => Some(ruled_out(question)),
                (Applies::Yes, Some(earlier)) if !earlier.is_partial => Some(earlier.clone()),
                (Applies::Yes, _) => match reader.value(question, given, item) {
                    Ok(value) => Some(response(value, false)),
                    Err(Problem { status, text, rest }) => {
                        problems.push((status, format!("\"{}\": {text}", question.name)));
                        rest.map(|rest| response(Some(rest), true))
                            .or(earlier.cloned())
                    }
                },
            };
            answers.responses.extend(response);
        }
        if self.asking.explanation {
            let new = object.get("explanation").filter(|new| !new.is_null());
            let new = new
                .map(text_of)
                .filter(|new| !known.explanation.contains(new));
            let both = format!("{} {}", known.explanation, new.unwrap_or_default());
            answers.explanation = both.trim().to_owned();
        }
        (answers, problems)
    }
}
