//! The four wire formats, each a pure mapping from the neutral request and to the neutral reply.

mod anthropic;
mod chat;
mod gemini;
mod lenient;
mod responses;
pub(crate) mod schema;

use std::fmt;
use std::str::FromStr;

use http::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::anthropic::output_limit_for as anthropic_output_limit;
use crate::control::{self, Control};
use crate::preset::Json;
use crate::{FaultKind, Finish, Reply, SetupError, Usage};

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Dialect {
    /// OpenAI's Chat Completions, which most servers speak.
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Anthropic,
    /// Google's `generateContent`.
    Gemini,
}

/// What a reply is held to.
pub(crate) enum Format {
    Schema(Value),
    Object,
    Free,
}

/// The texts of one request.
pub(crate) struct Prompt<'a> {
    pub system: &'a str,
    pub prefix: &'a str,
    pub row: &'a str,

    /// The row is the last of a list of parts, so that attachments can follow it.
    pub in_parts: bool,
    /// A field that asks for a text part to be cached.
    pub mark: Option<&'a (&'a str, Value)>,
}

/// Why a successful response holds no reply.
pub(crate) enum NoReply {
    /// It is not this dialect's JSON.
    Unreadable,
    /// It reports an error.
    Error(Usage),
    /// It has no answer, for this reason.
    Unusable(FaultKind, String, Usage),
}

impl Dialect {
    /// The names that [`FromStr`] takes.
    pub const NAMES: &[&str] = &["chat", "responses", "anthropic", "gemini"];
    const ALL: [Self; 4] = [Self::Chat, Self::Responses, Self::Anthropic, Self::Gemini];

    /// The usual dotted path of a control, or `""` if it has none.
    pub(crate) fn field(self, control: Control) -> &'static str {
        match self {
            Self::Chat => chat::field(control),
            Self::Responses => responses::field(control),
            Self::Anthropic => anthropic::field(control),
            Self::Gemini => gemini::field(control),
        }
    }

    /// The strongest way of asking for JSON that this dialect has, up to `wanted`.
    pub(crate) fn nearest(self, wanted: Json) -> Json {
        if self == Self::Anthropic && wanted == Json::Object {
            Json::Prompt
        } else {
            wanted
        }
    }

    /// `samples` says that the body has a temperature, `top_p` or `top_k`.
    pub(crate) fn version_header(self, samples: bool) -> Option<(HeaderName, HeaderValue)> {
        (self == Self::Anthropic).then(|| anthropic::version_header(samples))
    }

    /// A body with no controls and no texts yet.
    pub(crate) fn start(self, model: &str, format: Format) -> Value {
        match self {
            Self::Chat => chat::start(model, format),
            Self::Responses => responses::start(model, format),
            Self::Anthropic => anthropic::start(model, format),
            Self::Gemini => gemini::start(format),
        }
    }

    /// Adds a control in the form that this dialect takes.
    pub(crate) fn set(self, body: &mut Value, control: Control, path: &str, value: Value) {
        let value = match (self, control) {
            (Self::Responses, Control::Logprobs) => json!(["message.output_text.logprobs"]),
            (Self::Anthropic, Control::EnableThinking) => {
                json!(if value == true {
                    "adaptive"
                } else {
                    "disabled"
                })
            }
            (Self::Chat, Control::EnableThinking) if path.ends_with(".type") => {
                json!(if value == true { "enabled" } else { "disabled" })
            }
            (Self::Gemini, Control::EnableThinking) => json!(if value == true { -1 } else { 0 }),
            (Self::Gemini, Control::ThinkingLevel | Control::ReasoningEffort) => {
                match value.as_str() {
                    Some("none") => json!("MINIMAL"),
                    Some("max") => json!("XHIGH"),
                    level => json!(level.map(str::to_uppercase)),
                }
            }
            _ => value,
        };
        control::set(body, path, value);
        if (self, control) == (Self::Chat, Control::Logprobs) {
            // llama.cpp sends twenty alternatives for each token unless told otherwise.
            body["top_logprobs"] = 1.into();
        }
    }

    /// Adds the texts, last, so that little follows the row.
    pub(crate) fn finish(self, body: &mut Value, prompt: &Prompt<'_>) {
        match self {
            Self::Chat => body["messages"] = prompt.messages("text", true),
            Self::Responses => body["input"] = prompt.messages("input_text", true),
            Self::Anthropic => anthropic::finish(body, prompt),
            Self::Gemini => gemini::finish(body, prompt),
        }
    }

    /// Reads the body of a successful response.
    pub(crate) fn read(self, body: &str) -> Result<Reply, NoReply> {
        let reply = match self {
            Self::Chat => chat::read(body),
            Self::Responses => responses::read(body),
            Self::Anthropic => anthropic::read(body),
            Self::Gemini => gemini::read(body),
        }?;
        if reply.finish == Finish::Stop && reply.text.trim().is_empty() {
            return Err(NoReply::bad("the reply has no content", reply.usage));
        }
        Ok(reply)
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize])
    }
}

impl FromStr for Dialect {
    type Err = SetupError;

    fn from_str(name: &str) -> Result<Self, SetupError> {
        let found = Self::ALL
            .into_iter()
            .find(|dialect| dialect.to_string().eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            SetupError::Invalid(format!("the dialects are {}", Self::NAMES.join(", ")))
        })
    }
}

impl Prompt<'_> {
    fn has_system(&self) -> bool {
        !self.system.trim().is_empty()
    }

    /// Messages with roles, as three of the dialects have them. `kind` is the type of a text part.
    fn messages(&self, kind: &str, with_system: bool) -> Value {
        let user = match self.marked(self.prefix, kind) {
            Some(prefix) => json!([prefix, { "type": kind, "text": self.row }]),
            None if self.in_parts => {
                json!([{ "type": kind, "text": ([self.prefix, self.row].concat()) }])
            }
            None => [self.prefix, self.row].concat().into(),
        };
        let system =
            (with_system && self.has_system()).then(|| ("system", self.system_content(kind)));
        let turns = system.into_iter().chain([("user", user)]);
        turns
            .map(|(role, content)| json!({ "role": role, "content": content }))
            .collect()
    }

    fn system_content(&self, kind: &str) -> Value {
        self.marked(self.system, kind)
            .map_or_else(|| self.system.into(), |part| json!([part]))
    }

    /// A text part with the cache mark, if there is a mark and anything to cache.
    fn marked(&self, text: &str, kind: &str) -> Option<Value> {
        let (field, mark) = self.mark.filter(|_| !text.trim().is_empty())?;
        Some(json!({ "type": kind, "text": text, *field: mark }))
    }
}

impl NoReply {
    fn bad(why: impl Into<String>, usage: Usage) -> Self {
        Self::Unusable(FaultKind::BadResponse, why.into(), usage)
    }
}
