//! What a harness prints: `{"answer": …}` with optional extras, or plain text.

use labelmill_providers::{Finish, Reply, Request};
use serde_json::{Map, Value};

use crate::extract::{boxed_answer, final_answer};
use crate::{
    Annotation, Item, LabelAnswer, Preamble, PromptSettings, Reading, Status, Task, TaskKind,
    confidence,
};

/// How much of the end of what was printed becomes the explanation, where none is given.
const KEPT_BYTES: usize = 1 << 20;

/// The object with an `answer`: the whole output, or else its last line.
pub fn printed_object(printed: &str) -> Option<Map<String, Value>> {
    let printed = printed.trim_start_matches('\u{feff}').trim();
    let parse = |text| {
        serde_json::from_str(text)
            .ok()
            .filter(|object: &Map<_, _>| object.contains_key("answer"))
    };
    parse(printed).or_else(|| parse(printed.lines().next_back()?))
}

/// Another task, whose replies are what a harness printed.
pub struct HarnessTask {
    inner: Box<dyn Task>,
    settings: PromptSettings,
}

impl HarnessTask {
    /// `settings` are those of `inner`.
    pub fn new(inner: Box<dyn Task>, settings: PromptSettings) -> Self {
        Self { inner, settings }
    }
}

impl Task for HarnessTask {
    fn request(&self, item: &Item, known: &Annotation) -> Request {
        self.inner.request(item, known)
    }

    fn read(&self, _: &Item, _: &Annotation, reply: &Reply) -> Reading {
        read(&self.settings, reply).unless_oversized()
    }

    fn expected(&self) -> String {
        r#"the answer on the last line, or {"answer": "…"}"#.to_owned()
    }

    fn preamble(&self) -> &Preamble {
        self.inner.preamble()
    }
}

/// A reply that ends at a limit is that of a harness whose time ran out.
fn read(settings: &PromptSettings, reply: &Reply) -> Reading {
    let unusable = |status, reason: String| Reading::unusable(status, reason, None);
    if reply.finish == Finish::Length {
        return unusable(
            Status::AgentTimeout,
            "the harness ran out of time, and was ended".to_owned(),
        );
    }
    let (object, is_problem) = (
        printed_object(&reply.text),
        settings.kind == TaskKind::Problem,
    );
    let field = |name: &str| match object.as_ref().map(|object| object.get(name)) {
        Some(Some(Value::String(text))) => text.trim().to_owned(),
        Some(Some(value)) if !value.is_null() => value.to_string(),
        _ => String::new(),
    };
    let text = if object.is_some() {
        field("answer")
    } else {
        reply.text.trim_start_matches('\u{feff}').trim().to_owned()
    };
    let answer = match (&object, is_problem) {
        (Some(_), true) => boxed_answer(&text).or(Some(&text)),
        (Some(_), false) => Some(&*text),
        (None, true) => final_answer(&text),
        (None, false) => text.lines().next_back().map(str::trim),
    };
    let Some(answer) = answer.filter(|answer| !answer.is_empty()) else {
        return unusable(
            Status::EmptyLabel,
            "the harness printed no answer".to_owned(),
        );
    };
    let Some(label) = settings
        .labels
        .as_ref()
        .map_or(Some(answer), |labels| labels.find(answer))
    else {
        let answer = &answer[..answer.floor_char_boundary(100)];
        return unusable(
            Status::InvalidLabel,
            format!("{answer:?} is not in the label set"),
        );
    };
    let explanation = match field("explanation") {
        _ if !settings.explanation => String::new(),
        given if given.is_empty() && (is_problem || text != answer) => {
            text[text.ceil_char_boundary(text.len().saturating_sub(KEPT_BYTES))..].to_owned()
        }
        given => given,
    };
    let confidence = confidence::from_text(&field("confidence"));
    Reading::Answer(
        LabelAnswer {
            label: label.to_owned(),
            explanation,
            confidence,
            ..LabelAnswer::default()
        }
        .into(),
    )
}
