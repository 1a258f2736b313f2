//! What the script answers, in no dialect.

use std::time::Duration;

use bytes::Bytes;
use serde_json::{Map, Value, json};

use crate::{Call, Gate, Row};

/// An answer, an error or raw bytes, and how it reaches the client.
///
/// Unless told otherwise an answer ends normally, and reports 100 input and 20 output tokens.
#[derive(Clone, Debug)]
#[must_use]
pub struct Response {
    pub(crate) content: Content,
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) finish: Finish,
    pub(crate) usage: Option<Usage>,
    pub(crate) thinking: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) code: Option<String>,
    pub(crate) param: Option<String>,
    pub(crate) patches: Vec<(String, Value)>,
    pub(crate) delay: Duration,
    pub(crate) gate: Option<Gate>,
    pub(crate) delivery: Delivery,
    fields: Vec<(String, Option<Value>)>,
    logprobs: Option<Logprobs>,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Label(String),
    Labels(Vec<String>),
    Text(String),
    Empty,
    Refusal(String),
    Error(u16, String),
    Raw(Bytes),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    Whole,
    Cut,
    Stalled,
    Endless,
    Dropped,
}

/// Why the model stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    /// It was done.
    Stop,
    /// It ran out of tokens.
    Length,
    /// A content filter stopped it. Anthropic has only `refusal` for this.
    Filtered,
}

/// `input` includes `cached` and `cache_written`; `output` includes `reasoning`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub input: u64,
    pub output: u64,
    pub cached: u64,
    pub cache_written: u64,
    pub reasoning: u64,
}

#[derive(Clone, Debug)]
enum Logprobs {
    Each(f64),
    Tokens(Vec<(Vec<u8>, f64)>),
}

impl Response {
    fn new(status: u16, content: Content) -> Self {
        Self {
            content,
            status,
            headers: Vec::new(),
            finish: Finish::Stop,
            usage: Some(Usage {
                input: 100,
                output: 20,
                ..Usage::default()
            }),
            thinking: None,
            model: None,
            code: None,
            param: None,
            patches: Vec::new(),
            delay: Duration::ZERO,
            gate: None,
            delivery: Delivery::Whole,
            fields: Vec::new(),
            logprobs: None,
        }
    }

    /// A well-formed answer with the right echo and confidence 0.9; for a packed call, one for each row.
    pub fn label(label: impl Into<String>) -> Self {
        Self::new(200, Content::Label(label.into()))
    }

    /// Like [`Self::label`], with a label for each row in turn. Rows past the last label are left out.
    pub fn labels(labels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(
            200,
            Content::Labels(labels.into_iter().map(Into::into).collect()),
        )
    }

    /// An answer whose text is exactly this.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(200, Content::Text(text.into()))
    }

    /// An answer with no content at all.
    pub fn empty() -> Self {
        Self::new(200, Content::Empty)
    }

    /// The model declines. Gemini has only the finish reason `SAFETY` for this.
    pub fn refusal(reason: impl Into<String>) -> Self {
        Self::new(200, Content::Refusal(reason.into()))
    }

    /// An error body in the caller's dialect.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self::new(status, Content::Error(status, message.into()))
    }

    /// A 429 with `Retry-After` in seconds.
    pub fn rate_limited(retry_after: f64) -> Self {
        Self::error(429, "Too many requests").header("retry-after", retry_after)
    }

    /// Exactly these bytes, as `application/json` unless a header says otherwise.
    pub fn raw(status: u16, body: impl Into<Bytes>) -> Self {
        Self::new(status, Content::Raw(body.into()))
    }

    /// Exactly this JSON.
    pub fn json(status: u16, body: &Value) -> Self {
        Self::raw(status, body.to_string())
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self::empty().gate(&Gate::new())
    }

    /// Closes the connection without a byte. In a batch job, the item expires.
    pub fn dropped() -> Self {
        Self {
            delivery: Delivery::Dropped,
            ..Self::empty()
        }
    }

    /// A 200 whose body never ends, sent as fast as the client reads.
    pub fn endless() -> Self {
        Self {
            delivery: Delivery::Endless,
            ..Self::empty()
        }
    }

    /// Sets the confidence of a label, to any JSON value.
    pub fn confidence(self, confidence: impl Into<Value>) -> Self {
        self.field("confidence", confidence)
    }

    /// Sets a field of a label's object, such as `explanation` or `node_echo`.
    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.fields.push((name.to_owned(), Some(value.into())));
        self
    }

    /// Leaves a field out of a label's object.
    pub fn without(mut self, name: &str) -> Self {
        self.fields.push((name.to_owned(), None));
        self
    }

    /// Sets why the model stopped.
    pub fn finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }

    /// Sets the token counts, cached and reasoning tokens included.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self {
            usage: Some(Usage {
                input,
                output,
                ..self.usage.unwrap_or_default()
            }),
            ..self
        }
    }

    /// Sets how much of the input was read from the provider's cache, and how much written to it.
    pub fn cached(self, cached: u64, cache_written: u64) -> Self {
        Self {
            usage: self.usage.map(|usage| Usage {
                cached,
                cache_written,
                ..usage
            }),
            ..self
        }
    }

    /// Breaks the answer off at the call's output limit, if its output tokens are more.
    pub fn within_limit(mut self, call: &Call) -> Self {
        if let (Some(usage), Some(limit)) = (&mut self.usage, call.output_limit())
            && usage.output > limit
        {
            usage.output = limit;
            usage.reasoning = usage.reasoning.min(limit);
            self.finish = Finish::Length;
            self.content = Content::Text(r#"{"lab"#.to_owned());
        }
        self
    }

    /// Reports no usage.
    pub fn no_usage(self) -> Self {
        Self {
            usage: None,
            ..self
        }
    }

    /// Adds reasoning beside the answer, which took `tokens` of the output.
    pub fn thinking(self, text: impl Into<String>, tokens: u64) -> Self {
        let usage = self.usage.map(|usage| Usage {
            reasoning: tokens,
            ..usage
        });
        Self {
            thinking: Some(text.into()),
            usage,
            ..self
        }
    }

    /// Gives every token this logprob. A run of letters and digits is a token, and so is any other character.
    pub fn logprobs(self, each: f64) -> Self {
        Self {
            logprobs: Some(Logprobs::Each(each)),
            ..self
        }
    }

    /// Reports exactly these tokens, as bytes and logprob.
    pub fn tokens(self, tokens: impl IntoIterator<Item = (impl Into<Vec<u8>>, f64)>) -> Self {
        let tokens = tokens
            .into_iter()
            .map(|(bytes, logprob)| (bytes.into(), logprob))
            .collect();
        Self {
            logprobs: Some(Logprobs::Tokens(tokens)),
            ..self
        }
    }

    /// Names the model that served, in place of the one asked for.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self {
            model: Some(model.into()),
            ..self
        }
    }

    /// Sets an error's code: OpenAI's `code`, Anthropic's `details.error_code`, Google's `ErrorInfo.reason`.
    pub fn code(self, code: impl Into<String>) -> Self {
        Self {
            code: Some(code.into()),
            ..self
        }
    }

    /// Sets OpenAI's `param` of an error.
    pub fn param(self, param: impl Into<String>) -> Self {
        Self {
            param: Some(param.into()),
            ..self
        }
    }

    /// Sets the HTTP status and leaves the body alone, as for an error inside a 200.
    pub fn http_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// Sets one value of the finished body by JSON pointer, as in `patch("/usage/cost", 0.01)`.
    pub fn patch(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        self.patches.push((pointer.to_owned(), value.into()));
        self
    }

    /// Sets an HTTP header.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    /// Waits before it answers.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Answers once the gate is open.
    pub fn gate(self, gate: &Gate) -> Self {
        Self {
            gate: Some(gate.clone()),
            ..self
        }
    }

    /// Sends half of the body and closes the connection.
    pub fn cut(self) -> Self {
        Self {
            delivery: Delivery::Cut,
            ..self
        }
    }

    /// Sends half of the body and then nothing.
    pub fn stalled(self) -> Self {
        Self {
            delivery: Delivery::Stalled,
            ..self
        }
    }

    /// What the model says to `call`, if anything.
    pub(crate) fn said(&self, call: &Call) -> Option<String> {
        let labels = match &self.content {
            Content::Text(text) => return Some(text.clone()),
            Content::Label(label) => vec![label; call.rows.len().max(1)],
            Content::Labels(labels) => labels.iter().collect(),
            _ => return None,
        };
        let mut answers = labels
            .iter()
            .enumerate()
            .map(|(at, label)| self.answer(label, call.rows.get(at)));
        let said = if call.packed {
            json!({ "results": answers.collect::<Vec<_>>() })
        } else {
            answers.next()?
        };
        Some(said.to_string())
    }

    fn answer(&self, label: &str, row: Option<&Row>) -> Value {
        let mut answer = Map::new();
        answer.extend(
            row.and_then(|row| row.example_id.clone())
                .map(|id| ("example_id".to_owned(), id)),
        );
        answer.insert("label".into(), label.into());
        answer.insert("explanation".into(), "Scripted.".into());
        answer.insert("confidence".into(), 0.9.into());
        if let Some(Row {
            text,
            focus: Some(focus),
            ..
        }) = row
        {
            answer.insert("node_echo".into(), text.as_str().into());
            answer.insert("span_source".into(), focus.as_str().into());
        }
        for (name, value) in &self.fields {
            match value {
                Some(value) => answer.insert(name.clone(), value.clone()),
                None => answer.shift_remove(name),
            };
        }
        answer.into()
    }

    /// The tokens of `text` with their logprobs, if any were scripted.
    pub(crate) fn tokens_of(&self, text: &str) -> Option<Vec<(Vec<u8>, f64)>> {
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
        Some(match self.logprobs.as_ref()? {
            Logprobs::Tokens(tokens) => tokens.clone(),
            Logprobs::Each(logprob) => {
                let tokens = text.as_bytes().chunk_by(|a, b| in_word(a) && in_word(b));
                tokens.map(|token| (token.to_vec(), *logprob)).collect()
            }
        })
    }
}
