//! The options of a job, as the command builder needs them.

use serde::Serialize;

use crate::job::{Job, Mark, OptionInfo, ValueKind};

#[derive(Serialize)]
pub struct Flag {
    name: &'static str,
    heading: &'static str,
    help: &'static str,
    kind: &'static str,
    value_name: &'static str,
    default: Option<String>,
    choices: Vec<&'static str>,
    /// The flag that turns a switch off.
    opposite: Option<String>,
    conflicts: &'static [&'static str],
}

pub fn all() -> Vec<Flag> {
    let shown = Job::options()
        .iter()
        .filter(|option| !option.is(Mark::Hidden));
    shown.map(describe).collect()
}

fn describe(option: &'static OptionInfo) -> Flag {
    Flag {
        name: option.name,
        heading: option.heading,
        help: option.help,
        kind: match option.kind {
            _ if option.is_list => "list",
            ValueKind::Switch => "switch",
            ValueKind::Integer => "integer",
            ValueKind::Number => "number",
            ValueKind::Text | ValueKind::Path | ValueKind::Json => "text",
        },
        value_name: option.value_name,
        default: option.default_text(),
        choices: option.choices.iter().map(|choice| &*choice.name).collect(),
        opposite: option
            .is(Mark::Negatable)
            .then(|| format!("no-{}", option.name)),
        conflicts: option.conflicts,
    }
}
