//! A request as the script sees it, whatever its dialect.

use std::sync::Arc;
use std::time::Instant;

use axum::http::HeaderMap;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::{Deserializer, Value};

/// The wire formats that the endpoint speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// OpenAI Chat Completions.
    Chat,
    /// OpenAI Responses.
    Responses,
    /// Anthropic Messages.
    Anthropic,
    /// Gemini `generateContent`.
    Gemini,
}

impl Dialect {
    /// The dialect whose completions are asked for at `path`.
    pub(crate) fn of_path(path: &str) -> Option<Self> {
        [
            ("/chat/completions", Self::Chat),
            ("/responses", Self::Responses),
            ("/messages", Self::Anthropic),
            (":generateContent", Self::Gemini),
        ]
        .into_iter()
        .find_map(|(end, dialect)| path.ends_with(end).then_some(dialect))
    }
}

/// One HTTP request.
#[derive(Debug)]
pub struct Request {
    /// `GET`, `POST` and so on.
    pub method: String,
    /// The path, without the query.
    pub path: String,
    /// What follows the `?`, undecoded.
    pub query: String,
    /// All its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub bytes: Bytes,
    /// When it arrived.
    pub at: Instant,
}

impl Request {
    /// The first header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The undecoded value of a query parameter.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query
            .split('&')
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_default()
    }

    /// The dialect that the client speaks, also where it asks for no completion.
    pub fn dialect(&self) -> Dialect {
        let google = ["/v1beta", "/cachedContents", "/publishers/"]
            .iter()
            .any(|part| self.path.contains(part));
        Dialect::of_path(&self.path).unwrap_or(if self.header("anthropic-version").is_some() {
            Dialect::Anthropic
        } else if google || self.header("x-goog-api-key").is_some() {
            Dialect::Gemini
        } else {
            Dialect::Chat
        })
    }
}

/// A request for one completion.
#[derive(Clone, Debug)]
pub struct Call {
    /// Its place among all calls, from 1.
    pub number: usize,
    /// How many times its (first) row has been asked, this call included. Equal rows count as one.
    pub attempt: usize,
    /// How many calls were waiting for a response when it arrived, itself included.
    pub in_flight: usize,
    /// Its wire format.
    pub dialect: Dialect,
    /// The HTTP request that carried it, or that submitted its batch job.
    pub request: Arc<Request>,
    /// Its JSON body.
    pub body: Value,
    /// The model that it names.
    pub model: String,
    /// The system prompt, also if it comes from a Gemini cache.
    pub system: String,
    /// The first user message, without a follow-up at its end.
    pub user: String,
    /// That follow-up and any later messages, as role (`user` or `assistant`) and text.
    pub follow_ups: Vec<(String, String)>,
    /// The rows to label: one, several if it is packed, or none if the prompt holds no JSON.
    pub rows: Vec<Row>,
    /// Whether the rows came as an array.
    pub packed: bool,
}

impl Call {
    /// Reads `body`; the counts are left for the server to fill in.
    pub(crate) fn read(dialect: Dialect, request: Arc<Request>, body: Value) -> Self {
        let (system, turns, content) = match dialect {
            Dialect::Chat => (&Value::Null, &body["messages"], "content"),
            Dialect::Responses => (&body["instructions"], &body["input"], "content"),
            Dialect::Anthropic => (&body["system"], &body["messages"], "content"),
            Dialect::Gemini => (
                &body["systemInstruction"]["parts"],
                &body["contents"],
                "parts",
            ),
        };
        let mut system = text_of(system);
        let mut messages = Vec::from_iter(
            turns
                .as_str()
                .map(|text| ("user".to_owned(), text.to_owned())),
        );
        for turn in turns.as_array().into_iter().flatten() {
            let text = text_of(&turn[content]);
            match turn["role"].as_str() {
                Some("system" | "developer") => system.push_str(&text),
                Some("assistant" | "model") => messages.push(("assistant".to_owned(), text)),
                _ => messages.push(("user".to_owned(), text)),
            }
        }
        let mut messages = messages.into_iter();
        let mut user = messages.next().map(|(_, text)| text).unwrap_or_default();
        let mut follow_ups = Vec::new();
        if let Some((question, follow_up)) = user.rsplit_once("\n\n[Follow-up]\n") {
            follow_ups.push(("user".to_owned(), follow_up.to_owned()));
            user = question.to_owned();
        }
        let (rows, packed) = match last_json(&user) {
            Some(Value::Array(rows)) => (rows.into_iter().map(Row::read).collect(), true),
            row => (row.into_iter().map(Row::read).collect(), false),
        };
        let in_path = || {
            request
                .path
                .rsplit_once("/models/")?
                .1
                .strip_suffix(":generateContent")
        };
        let model = body["model"]
            .as_str()
            .or_else(in_path)
            .unwrap_or_default()
            .to_owned();
        follow_ups.extend(messages);
        let (number, attempt, in_flight) = (0, 0, 0);
        Self {
            number,
            attempt,
            in_flight,
            dialect,
            request,
            body,
            model,
            system,
            user,
            follow_ups,
            rows,
            packed,
        }
    }

    /// The [`Row::text`] of its (first) row, or nothing.
    pub fn text(&self) -> &str {
        self.rows.first().map_or("", |row| &row.text)
    }

    /// The pictures and PDFs of its messages, in order. A part in another dialect's form is not seen.
    pub fn attachments(&self) -> Vec<Attachment> {
        let (turns, content) = match self.dialect {
            Dialect::Chat | Dialect::Anthropic => ("messages", "content"),
            Dialect::Responses => ("input", "content"),
            Dialect::Gemini => ("contents", "parts"),
        };
        let turns = self.body[turns].as_array().into_iter().flatten();
        let parts = turns.filter_map(|turn| turn[content].as_array()).flatten();
        parts
            .filter_map(|part| Attachment::read(self.dialect, part))
            .collect()
    }

    /// The most output tokens that it allows.
    pub fn output_limit(&self) -> Option<u64> {
        let body = &self.body;
        match self.dialect {
            Dialect::Chat => body["max_completion_tokens"]
                .as_u64()
                .or(body["max_tokens"].as_u64()),
            Dialect::Responses => body["max_output_tokens"].as_u64(),
            Dialect::Anthropic => body["max_tokens"].as_u64(),
            Dialect::Gemini => body["generationConfig"]["maxOutputTokens"].as_u64(),
        }
    }

    /// The first HTTP header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.request.header(name)
    }
}

/// A file that came with a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attachment {
    /// Its MIME type.
    pub media_type: String,
    /// Its content, decoded.
    pub bytes: Vec<u8>,
}

impl Attachment {
    fn read(dialect: Dialect, part: &Value) -> Option<Self> {
        let text = |pointer| part.pointer(pointer)?.as_str();
        let data_url = |pointer| text(pointer)?.strip_prefix("data:")?.split_once(";base64,");
        let (media_type, data) = match (dialect, part["type"].as_str()) {
            (Dialect::Chat, Some("image_url")) => data_url("/image_url/url")?,
            (Dialect::Chat, Some("file")) => data_url("/file/file_data")?,
            (Dialect::Responses, Some("input_image")) => data_url("/image_url")?,
            (Dialect::Responses, Some("input_file")) => data_url("/file_data")?,
            (Dialect::Anthropic, Some("image" | "document")) => {
                (text("/source/media_type")?, text("/source/data")?)
            }
            (Dialect::Gemini, _) => (text("/inlineData/mimeType")?, text("/inlineData/data")?),
            _ => return None,
        };
        Some(Self {
            media_type: media_type.to_owned(),
            bytes: BASE64_STANDARD.decode(data).ok()?,
        })
    }
}

/// A row as the prompt shows it.
#[derive(Clone, Debug)]
pub struct Row {
    /// The target of a span task, or the text of a text task.
    pub text: String,
    /// What a span task's reply must give as `span_source`.
    pub focus: Option<String>,
    /// Its `example_id` in a packed call.
    pub example_id: Option<Value>,
    /// The rest of the object.
    pub json: Value,
}

impl Row {
    fn read(mut json: Value) -> Self {
        let example_id = json
            .as_object_mut()
            .and_then(|fields| fields.shift_remove("example_id"));
        let target = &json["classification_target"];
        let text = [&target["text"], &json["text"], &json["node"]]
            .into_iter()
            .find_map(Value::as_str);
        let focus = target["focus"].as_str().map(str::to_owned);
        Self {
            text: text.unwrap_or_default().to_owned(),
            focus,
            example_id,
            json,
        }
    }
}

/// A string, or the text of an array of parts.
pub(crate) fn text_of(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts
            .iter()
            .filter_map(|part| part["text"].as_str())
            .collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

/// The last object, or array of objects, that stands in `text` outside any other.
fn last_json(mut text: &str) -> Option<Value> {
    let mut last = None;
    while let Some(start) = text.find(['{', '[']) {
        text = &text[start..];
        let mut values = Deserializer::from_str(text).into_iter::<Value>();
        let value = values
            .next()
            .and_then(Result::ok)
            .filter(|value| value.is_object() || value[0].is_object());
        text = &text[if value.is_some() {
            values.byte_offset()
        } else {
            1
        }..];
        last = value.or(last);
    }
    last
}
