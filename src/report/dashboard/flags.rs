//! A command's flags as the command builder needs them, read from clap's own definitions.

use std::any::TypeId;

use clap::{Arg, ArgAction, Command};
use serde::Serialize;

#[derive(Serialize)]
pub struct Flag {
    name: String,
    heading: String,
    help: String,
    kind: Kind,
    value_name: String,
    default: Option<String>,
    choices: Vec<String>,
    /// The flag that turns a switch off.
    opposite: Option<String>,
    conflicts: Vec<String>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Switch,
    Integer,
    Number,
    Text,
    List,
}

/// The visible long flags. A `--no-` twin is a part of its switch.
pub fn of(command: &Command) -> Vec<Flag> {
    let mut command = command.clone();
    command.build();
    let shown = command.get_arguments().filter(|arg| {
        let informs = matches!(
            arg.get_action(),
            ArgAction::Help | ArgAction::HelpShort | ArgAction::HelpLong | ArgAction::Version
        );
        !informs && !arg.is_hide_set()
    });
    let named = shown
        .filter_map(|arg| Some((arg, arg.get_long().filter(|name| !name.starts_with("no-"))?)));
    named
        .map(|(arg, name)| describe(&command, arg, name))
        .collect()
}

fn describe(command: &Command, arg: &Arg, name: &str) -> Flag {
    let kind = kind(arg);
    let choices = arg.get_possible_values();
    let choices = choices
        .iter()
        .filter(|choice| kind != Kind::Switch && !choice.is_hide_set());
    let twin = format!("no-{name}");
    Flag {
        name: name.to_owned(),
        heading: arg.get_help_heading().unwrap_or("Other").to_owned(),
        help: arg.get_help().map(ToString::to_string).unwrap_or_default(),
        value_name: arg
            .get_value_names()
            .and_then(<[_]>::first)
            .map(ToString::to_string)
            .unwrap_or_default(),
        default: arg
            .get_default_values()
            .first()
            .map(|value| value.to_string_lossy().into()),
        choices: choices.map(|choice| choice.get_name().to_owned()).collect(),
        opposite: command
            .get_arguments()
            .any(|other| other.get_long() == Some(&twin))
            .then_some(twin),
        conflicts: conflicts(command, arg),
        kind,
    }
}

fn kind(arg: &Arg) -> Kind {
    let parsed = arg.get_value_parser().type_id();
    let integers = [
        TypeId::of::<usize>(),
        TypeId::of::<u64>(),
        TypeId::of::<u32>(),
        TypeId::of::<i64>(),
    ];
    match arg.get_action() {
        _ if arg
            .get_num_args()
            .is_some_and(|count| !count.takes_values()) =>
        {
            Kind::Switch
        }
        ArgAction::Append => Kind::List,
        _ if integers.iter().any(|integer| parsed == *integer) => Kind::Integer,
        _ if parsed == TypeId::of::<f64>() => Kind::Number,
        _ => Kind::Text,
    }
}

/// Those that the flag declares, and its rivals in a group of which only one may be given.
fn conflicts(command: &Command, arg: &Arg) -> Vec<String> {
    let exclusive = command
        .get_groups()
        .filter(|&group| !group.clone().is_multiple());
    let own_groups = exclusive.filter(|group| group.get_args().any(|id| id == arg.get_id()));
    let rivals: Vec<_> = own_groups
        .flat_map(|group| group.get_args())
        .filter(|id| *id != arg.get_id())
        .collect();
    let rivals = command
        .get_arguments()
        .filter(|other| rivals.contains(&other.get_id()));
    let all = command
        .get_arg_conflicts_with(arg)
        .into_iter()
        .chain(rivals);
    all.filter_map(Arg::get_long).map(str::to_owned).collect()
}
