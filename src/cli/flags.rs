//! Flags made from the options of a [`Job`].

use std::marker::PhantomData;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser, ValueParser};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};

use labelmill::job::{Choice, Job, Mark, OptionInfo, Settings, ValueKind};

/// Which options a subcommand takes.
pub trait Offer {
    fn includes(option: &OptionInfo) -> bool;

    /// Adapts a flag's help to the subcommand.
    fn adapt(flag: Arg, _: &OptionInfo) -> Arg {
        flag
    }
}

/// The options that name a model and say how to reach it.
pub struct OfModel;

impl Offer for OfModel {
    fn includes(option: &OptionInfo) -> bool {
        option.heading == "Model"
    }
}

/// The options that were typed, among those that `O` offers.
pub struct Flags<O> {
    pub given: Settings,
    offer: PhantomData<O>,
}

fn offered<O: Offer>() -> impl Iterator<Item = &'static OptionInfo> {
    Job::options().iter().filter(|option| O::includes(option))
}

impl<O: Offer> clap::Args for Flags<O> {
    fn augment_args(mut command: Command) -> Command {
        for option in offered::<O>() {
            command = command.arg(O::adapt(flag(option), option));
            if option.is(Mark::Negatable) {
                command = command.arg(O::adapt(negation(option), option));
            }
        }
        command.args_override_self(true)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<O: Offer> clap::FromArgMatches for Flags<O> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_typed = |name: &str| matches.value_source(name) == Some(ValueSource::CommandLine);
        let mut given = Settings::default();
        for option in offered::<O>() {
            if is_typed(option.name) {
                given.set_all(
                    option.name,
                    matches.get_raw(option.name).into_iter().flatten(),
                );
            } else if option.is(Mark::Negatable) && is_typed(&negated(option)) {
                given.set(option.name, "false");
            }
        }
        given.unescape_prompt();
        // A wrong flag is wrong usage even beside a config, whose own faults are not.
        given.to_job().map_err(|error| super::usage_error(&error))?;
        Ok(Self {
            given,
            offer: PhantomData,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

fn flag(option: &OptionInfo) -> Arg {
    let mut flag = Arg::new(option.name)
        .long(option.flag)
        .short(option.short)
        .help(option.help)
        .help_heading(option.heading)
        .hide(option.is(Mark::Hidden));
    if option.flag != option.name {
        flag = flag.alias(option.name);
    }
    if let Some(alias) = option.alias {
        flag = flag.aliases([alias.to_owned(), alias.replace('_', "-")]);
    }
    if option.kind == ValueKind::Switch {
        return flag.action(ArgAction::SetTrue);
    }
    let parser = match option.kind {
        ValueKind::Path => ValueParser::path_buf(),
        _ if option.choices.is_empty() => ValueParser::string(),
        _ => possible(option.choices.clone()).into(),
    };
    if option.is_list {
        flag = flag.action(ArgAction::Append);
    }
    if option.is(Mark::Several) {
        flag = flag.num_args(1..);
    }
    flag.value_name(option.value_name)
        .value_parser(parser)
        .default_values(option.default_text().filter(|default| default != "0"))
        .allow_hyphen_values(option.is(Mark::FreeText))
        .allow_negative_numbers(matches!(
            option.kind,
            ValueKind::Integer | ValueKind::Number
        ))
}

fn negated(option: &OptionInfo) -> String {
    format!("no-{}", option.name)
}

/// The flag that turns a switch off. Of the two, the last one typed counts.
fn negation(option: &OptionInfo) -> Arg {
    Arg::new(negated(option))
        .long(negated(option))
        .action(ArgAction::SetTrue)
        .overrides_with(option.name)
        .help(format!("The opposite of --{}", option.name))
        .help_heading(option.heading)
}

fn possible(choices: Vec<Choice>) -> PossibleValuesParser {
    let value = |Choice { name, help }| match help {
        Some(help) => PossibleValue::new(name).help(help),
        None => PossibleValue::new(name),
    };
    PossibleValuesParser::new(choices.into_iter().map(value))
}

/// Reads a flag whose value is one of the library's enums.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: schemars::JsonSchema + serde::de::DeserializeOwned + Clone + Send + Sync + 'static,
{
    possible(Choice::all::<T>()).try_map(|name| serde_json::from_value(name.into()))
}
