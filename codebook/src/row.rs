//! A row as the model sees it.

use std::borrow::Cow;

use serde::Serialize;

use crate::label::Contract;
use crate::{Demo, Item, Layout, TaskKind};

const OPEN: &str = "⟦";
const CLOSE: &str = "⟧";
/// The markers after their UTF-8 was read as Windows-1250 or Windows-1252.
const MOJIBAKE: [(&str, &str); 4] = [("âź¦", OPEN), ("âź§", CLOSE), ("âŸ¦", OPEN), ("âŸ§", CLOSE)];

const WHOLE_NODE: &str = "node";
const MARKED_SUBSPAN: &str = "marked_subspan";

/// The part of a row that is to be labelled, and that the model must echo.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Target<'a> {
    /// `node` or `marked_subspan`.
    pub focus: &'static str,
    /// What is to be labelled.
    pub text: Cow<'a, str>,
}

/// The marked parts of the row's node, or else all of it.
pub fn target(example: &Item) -> Target<'_> {
    if example.node.is_ascii() {
        return Target {
            focus: WHOLE_NODE,
            text: Cow::Borrowed(&example.node),
        };
    }
    let node = repair_markers(&example.node);
    let spans: Vec<&str> = (node.split(OPEN).skip(1))
        .filter_map(|rest| Some(rest.split_once(CLOSE)?.0.trim()))
        .filter(|span| !span.is_empty())
        .collect();
    if spans.is_empty() {
        Target {
            focus: WHOLE_NODE,
            text: Cow::Borrowed(&example.node),
        }
    } else {
        Target {
            focus: MARKED_SUBSPAN,
            text: spans.join(" ").into(),
        }
    }
}

fn repair_markers(node: &str) -> Cow<'_, str> {
    if !node.contains('â') {
        return node.into();
    }
    MOJIBAKE
        .iter()
        .fold(node.to_owned(), |node, (broken, marker)| {
            node.replace(broken, marker)
        })
        .into()
}

/// The row that is asked about.
pub(crate) fn one(contract: &Contract, example: &Item) -> String {
    let size = 2 * (example.left.len() + example.node.len() + example.right.len()) + 320;
    to_json(contract.layout, &Shown::new(contract, example), size)
}

/// Several rows that are asked about, each with its ID.
pub(crate) fn several(contract: &Contract, examples: &[&Item]) -> String {
    let rows = examples.iter().map(|row| Shown {
        example_id: Some(&row.id),
        ..Shown::new(contract, row)
    });
    to_json(contract.layout, &rows.collect::<Vec<_>>(), 0)
}

/// Demonstrations: the only rows that are shown with their gold label.
pub(crate) fn labelled(contract: &Contract, demos: &[&Demo]) -> String {
    let rows = demos.iter().map(|demo| Shown {
        label: Some(demo.gold.label()),
        ..Shown::new(contract, &demo.item)
    });
    to_json(contract.layout, &rows.collect::<Vec<_>>(), 0)
}

pub(crate) fn to_json(layout: Layout, value: &impl Serialize, capacity: usize) -> String {
    let mut json = Vec::with_capacity(capacity);
    let written = match layout {
        Layout::Standard => serde_json::to_writer_pretty(&mut json, value),
        Layout::Compact => serde_json::to_writer(&mut json, value),
    };
    written
        .ok()
        .and_then(|()| String::from_utf8(json).ok())
        .expect("strings always serialise to UTF-8")
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    example_id: Option<&'a str>,
    #[serde(flatten)]
    body: Body<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a> {
    Text {
        text: &'a str,
    },
    Standard {
        left_context: &'a str,
        node: Cow<'a, str>,
        right_context: &'a str,
        info: &'a str,
        marked_example: String,
        classification_target: NotedTarget<'a>,
    },
    Compact {
        left_context: &'a str,
        node: Cow<'a, str>,
        right_context: &'a str,
        classification_target: Target<'a>,
        #[serde(skip_serializing_if = "str::is_empty")]
        info: &'a str,
    },
}

#[derive(Serialize)]
struct NotedTarget<'a> {
    focus: &'static str,
    text: Cow<'a, str>,
    note: &'static str,
}

impl<'a> Shown<'a> {
    fn new(contract: &Contract, example: &'a Item) -> Self {
        let body = match contract.kind {
            TaskKind::Text | TaskKind::Problem => Body::Text {
                text: &example.node,
            },
            TaskKind::Span => Body::span(contract.layout, example),
        };
        Self {
            example_id: None,
            body,
            label: None,
        }
    }
}

impl<'a> Body<'a> {
    fn span(layout: Layout, example: &'a Item) -> Self {
        let Item {
            left: left_context,
            right: right_context,
            info,
            ..
        } = example;
        let target = target(example);
        let marked = target.focus == MARKED_SUBSPAN;
        let node = if marked {
            repair_markers(&example.node)
        } else {
            Cow::from(&example.node)
        };
        if layout == Layout::Compact {
            return Self::Compact {
                left_context,
                node,
                right_context,
                classification_target: target,
                info,
            };
        }
        let gap = |context: &str| if context.is_empty() { "" } else { " " };
        let (open, close, note) = if marked {
            ("", "", "Label only the marked part of the node.")
        } else {
            (OPEN, CLOSE, "Label the whole node.")
        };
        let marked_example = [
            left_context,
            gap(left_context),
            open,
            &node,
            close,
            gap(right_context),
            right_context,
        ]
        .concat();
        let classification_target = NotedTarget {
            focus: target.focus,
            text: target.text,
            note,
        };
        Self::Standard {
            left_context,
            node,
            right_context,
            info,
            marked_example,
            classification_target,
        }
    }
}
