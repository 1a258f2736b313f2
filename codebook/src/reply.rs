//! What a reply says: the answer if it is there, and never one that is not.

use std::ops::Range;

use labelmill_providers::{Finish, Reply};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::json::{End, Excess, Form, Object, Scalar, Value};
use crate::label::Contract;
use crate::scan::scan;
use crate::task::{excerpt, quoting};
use crate::{
    Item, LabelAnswer, LabelSet, Reading, Status, TaskKind, confidence, confidence_of, logprob,
    nfc, target, wording,
};

pub(crate) fn read(contract: &Contract, example: &Item, reply: &Reply) -> Reading {
    let text = &reply.text;
    let labels = contract.labels.as_ref();
    let at_limit = reply.finish == Finish::Length;
    let Found {
        mut prediction,
        shape,
        ..
    } = match clean(text).map_or_else(|| find_or_repair(text, labels), Ok) {
        // At the limit, a bare `NO` may be the start of `NOUN`, and prose may be thinking that never ended.
        Ok(Found {
            shape: Shape::BareLabel | Shape::AmidProse,
            ..
        })
        | Err(Miss::Nothing | Miss::NoLabel)
            if at_limit =>
        {
            let reason = "the reply was truncated at the token limit before its label; raise \
                          --max_output_tokens, or ask for less reasoning";
            return Reading::unusable(Status::Truncation, reason.to_owned(), None);
        }
        Ok(found) => found,
        Err(miss) => return miss.explain(text),
    };

    prediction.label_logprob = logprob::of_label(&reply.logprobs, &prediction.label, labels);
    match labels.map(|labels| labels.find(&prediction.label)) {
        Some(Some(listed)) => listed.clone_into(&mut prediction.label),
        Some(None) => {
            let answer = excerpt(&prediction.label);
            let reason = format!("the answer {answer} is not in the label set");
            return Reading::unusable(
                Status::InvalidLabel,
                reason,
                Some(&wording::ask_for_listed_label(&answer)),
            );
        }
        None => {}
    }
    if !contract.explanation {
        prediction.explanation.clear();
    }
    if contract.kind == TaskKind::Text {
        prediction.node_echo.clear();
        prediction.span_source.clear();
    } else if !echoes(example, &prediction, shape) {
        return Reading::BadEcho(prediction.into());
    }
    Reading::Answer(prediction.into())
}

fn echoes(example: &Item, prediction: &LabelAnswer, shape: Shape) -> bool {
    let LabelAnswer {
        node_echo,
        span_source,
        ..
    } = prediction;
    let target = target(example);
    let excused = |field: &str| field.is_empty() && matches!(shape, Shape::Cut | Shape::BareLabel);
    (excused(node_echo) || *node_echo == target.text || nfc(node_echo) == nfc(&target.text))
        && (excused(span_source) || span_source.eq_ignore_ascii_case(target.focus))
}

/// An answer as the model wrote it.
pub(crate) struct Found {
    pub prediction: LabelAnswer,
    /// Where [`find`] saw the label.
    pub label_span: Range<usize>,
    shape: Shape,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Whole,
    /// There are words both before and after the object, and no sign that the model's thinking is over.
    AmidProse,
    /// The reply ends inside the object, after its label.
    Cut,
    BareLabel,
}

impl Shape {
    fn of(object: &Object, text: &str, has_thought: bool) -> Self {
        let is_prose = |part: Option<&str>| {
            let part = part
                .unwrap_or_default()
                .trim_start()
                .trim_start_matches("```json")
                .trim_start();
            !part.starts_with(['{', '[']) && part.contains(char::is_alphabetic)
        };
        if object.end == End::Cut {
            Self::Cut
        } else if !has_thought
            && is_prose(text.get(..object.span.start))
            && is_prose(text.get(object.span.end..))
        {
            Self::AmidProse
        } else {
            Self::Whole
        }
    }
}

/// Why a reply holds no answer.
pub(crate) enum Miss {
    Nothing,
    NoLabel,
    BlankLabel,
    NotOneLabel,
    Disagreement,
    Excess(Excess),
}

impl Miss {
    fn explain(self, text: &str) -> Reading {
        use wording::{ASK_FOR_JSON, ASK_FOR_ONE_LABEL};
        let (status, problem, follow_up) = match self {
            Self::Nothing if text.trim().is_empty() => {
                (Status::ProviderResponseError, "the reply is empty", None)
            }
            Self::Nothing => (
                Status::ParseError,
                "the reply holds no JSON answer",
                Some(ASK_FOR_JSON),
            ),
            Self::NoLabel => (
                Status::EmptyLabel,
                "the reply has no label",
                Some(ASK_FOR_ONE_LABEL),
            ),
            Self::BlankLabel => (
                Status::EmptyLabel,
                "the label is empty",
                Some(ASK_FOR_ONE_LABEL),
            ),
            Self::NotOneLabel => (
                Status::InvalidLabel,
                "the label is not one string",
                Some(ASK_FOR_ONE_LABEL),
            ),
            Self::Disagreement => (
                Status::ParseError,
                "the reply's answers disagree",
                Some(ASK_FOR_ONE_LABEL),
            ),
            Self::Excess(limit) => (Status::ParseError, limit, Some(ASK_FOR_JSON)),
        };
        Reading::unusable(status, quoting(problem, text), follow_up)
    }
}

/// The usual reply, which is just what was asked for, in one typed parse.
fn clean(text: &str) -> Option<Found> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Clean {
        label: String,
        explanation: String,
        confidence: Option<f64>,
        node_echo: String,
        span_source: String,
        #[serde(rename = "example_id")]
        _id: IgnoredAny,
    }

    // Serde would also fill the fields from an array, by position.
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let clean: Clean = serde_json::from_str(text).ok()?;
    let trimmed = |text: String| {
        if text.trim().len() == text.len() {
            text
        } else {
            text.trim().to_owned()
        }
    };
    let prediction = LabelAnswer {
        label: trimmed(clean.label),
        explanation: trimmed(clean.explanation),
        confidence: clean.confidence.and_then(confidence_of),
        node_echo: trimmed(clean.node_echo),
        span_source: trimmed(clean.span_source),
        label_logprob: None,
    };
    (!is_invisible(&prediction.label)).then_some(Found {
        prediction,
        label_span: 0..0,
        shape: Shape::Whole,
    })
}

fn is_invisible(label: &str) -> bool {
    label
        .chars()
        .all(|c| c.is_control() || matches!(c, ' ' | '\u{200b}' | '\u{2060}' | '\u{feff}'))
}

/// [`find`], also where the whole answer is written as one JSON string or with typographic quotes.
fn find_or_repair(text: &str, labels: Option<&LabelSet>) -> Result<Found, Miss> {
    match find(text, labels) {
        Err(Miss::Nothing) if text.contains("“label”") => {
            find(&text.replace(['“', '”'], "\""), labels)
        }
        Err(Miss::Nothing) => find(
            &serde_json::from_str::<String>(text).or(Err(Miss::Nothing))?,
            labels,
        ),
        found => found,
    }
}

/// The answer in any reply. Where it is given more than once, all must agree.
pub(crate) fn find(text: &str, labels: Option<&LabelSet>) -> Result<Found, Miss> {
    let scan = scan(text).map_err(Miss::Excess)?;
    let meaning = |label: &str| {
        labels
            .and_then(|labels| labels.find(label))
            .unwrap_or(label)
            .to_owned()
    };
    let mut agreed: Option<String> = None;
    let mut best: Option<(&Object, &Scalar)> = None;
    for object in &scan.objects {
        for value in object.values("label") {
            let Value::Scalar(label) = value else {
                return Err(Miss::NotOneLabel);
            };
            if label.form == Form::Cut {
                // A model that repeats itself up to the limit has not changed its mind.
                if best.is_some_and(|(_, earlier)| !earlier.text.starts_with(&label.text)) {
                    return Err(Miss::Disagreement);
                }
                continue;
            }
            check_label(label, labels)?;
            let meant = meaning(&label.text);
            if *agreed.get_or_insert_with(|| meant.clone()) != meant {
                return Err(Miss::Disagreement);
            }
            let worth = |object: &Object| (object.end == End::Closed, object.members.len());
            if best.is_none_or(|(earlier, _)| worth(object) > worth(earlier)) {
                best = Some((object, label));
            }
        }
    }
    match best {
        Some((object, label)) => Ok(Found {
            prediction: prediction(object, label),
            label_span: label.span.clone(),
            shape: Shape::of(object, text, scan.after_thinking > 0),
        }),
        None if scan.objects.iter().any(|object| object.end == End::Closed) => Err(Miss::NoLabel),
        None => labels
            .and_then(|labels| bare_label(text, scan.after_thinking, labels))
            .ok_or(Miss::Nothing),
    }
}

fn check_label(label: &Scalar, labels: Option<&LabelSet>) -> Result<(), Miss> {
    let text = label.text.as_str();
    if is_invisible(text) || label.is_null() {
        return Err(Miss::BlankLabel);
    }
    let is_listed = || labels.is_some_and(|labels| labels.find(text).is_some());
    let is_one = match label.form {
        // `"NOUN" or "VERB"` is no label, but a quotation mark is its own lemma.
        Form::StrayQuotes => text == "\"" || is_listed(),
        Form::Bare => {
            text.parse().is_ok_and(f64::is_finite)
                || matches!(text, "true" | "false")
                || is_listed()
        }
        Form::Quoted | Form::Cut => true,
    };
    if is_one {
        Ok(())
    } else {
        Err(Miss::NotOneLabel)
    }
}

fn prediction(object: &Object, label: &Scalar) -> LabelAnswer {
    let whole = |key| {
        object
            .scalar(key)
            .filter(|value| value.form != Form::Cut)
            .map(|value| value.text.as_str())
    };
    let explanation = match object.values("explanation").next() {
        Some(Value::List(steps)) => {
            let steps = steps.iter().filter_map(|step| match step {
                Value::Scalar(step) => Some(step.text.as_str()),
                _ => None,
            });
            steps.collect::<Vec<_>>().join(" ")
        }
        _ => object
            .scalar("explanation")
            .map(|value| value.text.clone())
            .unwrap_or_default(),
    };
    LabelAnswer {
        label: label.text.clone(),
        explanation,
        confidence: whole("confidence").and_then(confidence::from_text),
        node_echo: whole("nodeecho").unwrap_or_default().to_owned(),
        span_source: whole("spansource").unwrap_or_default().to_owned(),
        label_logprob: None,
    }
}

/// A reply that is one listed label and nothing else, but for quotes, emphasis, a fence or `Label:`.
fn bare_label(text: &str, start: usize, labels: &LabelSet) -> Option<Found> {
    let plain = text.get(start..)?.trim();
    let fenced = plain
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```")?.trim_end().split_once('\n'));
    let unfenced = fenced.map_or(plain, |(_, inside)| inside.trim());
    let is_dressing = |c: char| c.is_whitespace() || "\"'`*[]“”".contains(c);
    let named = unfenced
        .split_once(':')
        .filter(|(key, _)| key.trim_matches(is_dressing).eq_ignore_ascii_case("label"));
    let unnamed = named.map_or(unfenced, |(_, label)| label.trim());
    let undressed = unnamed.trim_end_matches('.').trim_matches(is_dressing);
    let label = [plain, unnamed, undressed]
        .into_iter()
        .find(|label| labels.find(label).is_some())?;
    let start = label.as_ptr().addr() - text.as_ptr().addr();
    let prediction = LabelAnswer {
        label: label.to_owned(),
        ..LabelAnswer::default()
    };
    Some(Found {
        prediction,
        label_span: start..start + label.len(),
        shape: Shape::BareLabel,
    })
}
