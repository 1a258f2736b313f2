//! Finds the JSON objects of a reply among its prose, code fences and thinking.

use crate::json::{End, Excess, Object, Parser, Value};

/// How models open and close their thinking. Some servers leave the opening in the prompt.
const THINKING: [(&str, &str); 7] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("[think]", "[/think]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
];

/// Keys under which a model may nest its answer. Under any other (`alternatives`), a label is not the answer.
const WRAPPERS: [&str; 9] = [
    "results",
    "result",
    "answer",
    "response",
    "output",
    "classification",
    "prediction",
    "items",
    "properties",
];

pub(crate) struct Scan {
    /// The objects outside thinking, in order, with wrappers taken off.
    pub objects: Vec<Object>,
    /// Where the text after the last thinking starts.
    pub after_thinking: usize,
}

/// [`scan_for`] a label.
pub(crate) fn scan(text: &str) -> Result<Scan, Excess> {
    scan_for(text, &|key| key == "label")
}

/// An object with a key that `is_answer` is never taken for a wrapper. No byte is parsed more than twice.
pub(crate) fn scan_for(text: &str, is_answer: &dyn Fn(&str) -> bool) -> Result<Scan, Excess> {
    let bytes = text.as_bytes();
    let mut scan = Scan {
        objects: Vec::new(),
        after_thinking: 0,
    };
    let mut parser = Parser::new(text);
    // After an object has broken off, a label further on may still be one of its members.
    let mut in_wreckage = false;
    let mut at = 0;
    while let Some(rest @ [first, ..]) = bytes.get(at..) {
        if *first == b'{' || (in_wreckage && starts_with(rest, "\"label\":")) {
            let object = parser.object_at(at)?;
            let closed = object.end == End::Closed;
            // Thinking may leave a brace or a quote open, and so seem to hold the tag that ends it.
            let doubtful = if closed && !parser.guessed {
                0..0
            } else {
                object.span.clone()
            };
            if let Some(tag) = doubtful
                .rev()
                .find(|&at| bytes.get(at..).and_then(closing_tag).is_some())
            {
                at = tag;
                continue;
            }
            in_wreckage |= !closed && !object.members.is_empty();
            at = parser.at.max(at + 1);
            unwrap(Value::Object(object), is_answer, &mut scan.objects);
        } else if !matches!(first, b'<' | b'[') && !rest.starts_with("◁".as_bytes()) {
            at += 1;
        } else if let Some(length) = closing_tag(rest) {
            at += length;
            (scan, in_wreckage) = (
                Scan {
                    objects: Vec::new(),
                    after_thinking: at,
                },
                false,
            );
        } else if let Some((_, close)) = THINKING.iter().find(|(open, _)| starts_with(rest, open)) {
            let inside = rest
                .windows(close.len())
                .position(|window| starts_with(window, close));
            at = inside.map_or(text.len(), |inside| at + inside + close.len());
            scan.after_thinking = at;
        } else {
            at += 1;
        }
    }
    Ok(scan)
}

/// What free text says after its last thinking; nothing if that never ends.
pub(crate) fn after_thinking(text: &str) -> &str {
    let (bytes, mut start) = (text.as_bytes(), 0);
    for at in memchr::memchr3_iter(b'<', b'[', "◁".as_bytes()[0], bytes) {
        if let Some(length) = closing_tag(&bytes[at..]) {
            start = at + length;
        } else if THINKING
            .iter()
            .any(|(open, _)| starts_with(&bytes[at..], open))
        {
            start = text.len();
        }
    }
    text.get(start..).unwrap_or_default()
}

fn closing_tag(text: &[u8]) -> Option<usize> {
    THINKING
        .iter()
        .find(|(_, close)| starts_with(text, close))
        .map(|(_, close)| close.len())
}

fn starts_with(text: &[u8], start: &str) -> bool {
    text.get(..start.len())
        .is_some_and(|text| text.eq_ignore_ascii_case(start.as_bytes()))
}

/// The parser has bounded the depth.
fn unwrap(value: Value, is_answer: &dyn Fn(&str) -> bool, objects: &mut Vec<Object>) {
    let wraps = |(key, value): &(String, Value)| {
        WRAPPERS.contains(&&**key) && !matches!(value, Value::Scalar(_))
    };
    match value {
        Value::List(items) => items
            .into_iter()
            .for_each(|item| unwrap(item, is_answer, objects)),
        Value::Object(object)
            if !object.members.iter().any(|(key, _)| is_answer(key))
                && object.members.iter().any(wraps) =>
        {
            object
                .members
                .into_iter()
                .filter(wraps)
                .for_each(|(_, inner)| unwrap(inner, is_answer, objects));
        }
        Value::Object(object) if !object.members.is_empty() => objects.push(object),
        Value::Object(_) | Value::Scalar(_) => {}
    }
}
