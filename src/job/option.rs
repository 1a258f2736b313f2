//! How an option is declared. Flags, YAML keys, forms, checks and the stored `run_config` all follow from that.

use std::ffi::OsString;

use serde_json::{Map, Value, json};

use super::values::{Choice, Field, ValueKind};
use crate::error::{Result, usage};

/// Declares a group of options: its struct, its defaults, and an [`OptionInfo`] for each field.
///
/// A field's doc comment is its help. Inside `#[option(..)]` stand calls of [`OptionInfo`]'s builder methods.
/// The fields after `and` are no options.
macro_rules! options {
    (
        $(#[$attribute:meta])*
        pub struct $group:ident ($heading:literal) {
            $(
                #[doc = $help:literal]
                $(#[option($($method:ident($($argument:expr),*)),*)])?
                pub $name:ident: $type:ty $(= $default:expr)?,
            )*
        }
        $(and { $($(#[$other_attribute:meta])* pub $other:ident: $other_type:ty,)* })?
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug)]
        #[allow(rustdoc::invalid_html_tags, rustdoc::broken_intra_doc_links, reason = "the docs are also plain help")]
        pub struct $group {
            $(#[doc = $help] pub $name: $type,)*
            $($($(#[$other_attribute])* pub $other: $other_type,)*)?
        }

        impl Default for $group {
            fn default() -> Self {
                Self {
                    $($name: options!(@default $($default)?),)*
                    $($($other: Default::default(),)*)?
                }
            }
        }

        impl $crate::job::option::Group for $group {
            fn declare(&self) -> Vec<$crate::job::OptionInfo> {
                vec![$(
                    $crate::job::OptionInfo::new(stringify!($name), $heading, $help, &self.$name)
                        $($(.$method($($argument),*))*)?
                ),*]
            }

            fn fields(&self) -> Vec<&dyn $crate::job::values::Field> {
                vec![$(&self.$name),*]
            }

            fn fields_mut(&mut self) -> Vec<&mut dyn $crate::job::values::Field> {
                vec![$(&mut self.$name),*]
            }
        }
    };
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}
pub(super) use options;

/// A struct made by [`options!`]. All three lists are in the order of its fields.
pub(super) trait Group {
    fn declare(&self) -> Vec<OptionInfo>;
    fn fields(&self) -> Vec<&dyn Field>;
    fn fields_mut(&mut self) -> Vec<&mut dyn Field>;
}

/// A fact about an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mark {
    /// One of the few that a short help or a first form shows.
    Essential,
    /// Set by a config, and not offered to users.
    Hidden,
    /// A switch that can be turned off by name, as in `--no-logprobs`.
    Negatable,
    /// A list whose flag takes several words at once.
    Several,
    /// Text that may start with a hyphen.
    FreeText,
    /// Left out of the stored `run_config`, and so not brought back by `--resume`.
    NotStored,
    /// Stored, but not brought back by `--resume`.
    NotResumed,
    /// Belongs to one provider, and never follows a run to another.
    OfProvider,
    /// A cascade's stronger model may have its own value.
    PerModel,
    /// A cascade's stronger model does not inherit it, unless the first is the baseline.
    FirstModelOnly,
    /// Concerns the requests that labelmill makes, and so cannot apply to a harness.
    NotForHarness,
    /// The scorer, or one of its settings.
    OfScorer,
    /// Can change a grade.
    ChangesGrades,
    /// Describes the sandbox.
    OfSandbox,
    /// `regrade` takes it too, beside the options of the scorer and the sandbox.
    ForRegrade,
}

/// All that a client needs to offer one option of a [`Job`](super::Job).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OptionInfo {
    /// The field's name, which is also the YAML key, the JSON key and a spelling of the flag.
    pub name: &'static str,
    /// The flag that help and messages show. Mostly it is the name.
    pub flag: &'static str,
    /// The heading of its group.
    pub heading: &'static str,
    /// One line of help.
    pub help: &'static str,
    /// The type of its value, or of each item of a list.
    pub kind: ValueKind,
    /// Whether it holds a list.
    pub is_list: bool,
    /// Its value when nothing sets it.
    pub default: Value,
    /// The word that stands for its value in help, such as `FILE`.
    pub value_name: &'static str,
    /// The only values allowed; empty if there is no such list.
    pub choices: Vec<Choice>,
    /// Its one-letter flag.
    pub short: Option<char>,
    /// Another name for it.
    pub alias: Option<&'static str>,
    /// The options that cannot be set together with it. Each pair is declared on one side.
    pub conflicts: &'static [&'static str],
    /// The option without which it does nothing.
    pub parent: Option<&'static str>,
    /// Options with the same word here say one thing in different ways, so a layer that has one replaces all.
    pub(super) alternative: Option<&'static str>,
    /// The scorers that use it, if only some do.
    pub(super) scorers: &'static [super::Scorer],
    marks: &'static [Mark],
    range: Range,
    normalize: Option<Normalize>,
}

/// Checks a text, and gives its usual form or the advice for a wrong one.
type Normalize = fn(&str) -> Result<String, String>;

#[derive(Clone, Copy, Debug)]
enum Range {
    Any,
    AtLeast(u32),
    Positive,
    Between(u32, u32),
}

/// The builder methods that `#[option(..)]` calls.
impl OptionInfo {
    pub(super) fn new(
        name: &'static str,
        heading: &'static str,
        help: &'static str,
        default: &dyn Field,
    ) -> Self {
        Self {
            name,
            flag: name,
            heading,
            help: help.trim(),
            kind: default.kind(),
            is_list: default.is_list(),
            default: default.json(),
            value_name: "",
            choices: default.choices(),
            short: None,
            alias: None,
            conflicts: &[],
            parent: None,
            alternative: None,
            scorers: &[],
            marks: &[],
            range: Range::Any,
            normalize: None,
        }
    }

    pub(super) fn value(self, value_name: &'static str) -> Self {
        Self { value_name, ..self }
    }

    pub(super) fn flag(self, flag: &'static str) -> Self {
        Self { flag, ..self }
    }

    pub(super) fn marks(self, marks: &'static [Mark]) -> Self {
        Self { marks, ..self }
    }

    pub(super) fn conflicts(self, conflicts: &'static [&'static str]) -> Self {
        Self { conflicts, ..self }
    }

    pub(super) fn scorers(self, scorers: &'static [super::Scorer]) -> Self {
        Self { scorers, ..self }
    }

    pub(super) fn one_of(mut self, names: &[&str]) -> Self {
        self.choices = names.iter().map(|name| Choice::named(name)).collect();
        self
    }

    pub(super) fn short(mut self, letter: char) -> Self {
        self.short = Some(letter);
        self
    }

    pub(super) fn alias(mut self, name: &'static str) -> Self {
        self.alias = Some(name);
        self
    }

    pub(super) fn parent(mut self, name: &'static str) -> Self {
        self.parent = Some(name);
        self
    }

    pub(super) fn alternative(mut self, of: &'static str) -> Self {
        self.alternative = Some(of);
        self
    }

    pub(super) fn at_least(mut self, min: u32) -> Self {
        self.range = Range::AtLeast(min);
        self
    }

    pub(super) fn positive(mut self) -> Self {
        self.range = Range::Positive;
        self
    }

    pub(super) fn between(mut self, min: u32, max: u32) -> Self {
        self.range = Range::Between(min, max);
        self
    }

    pub(super) fn normalized(mut self, normalize: Normalize) -> Self {
        self.normalize = Some(normalize);
        self
    }
}

impl OptionInfo {
    /// Whether `mark` holds for this option.
    pub fn is(&self, mark: Mark) -> bool {
        self.marks.contains(&mark)
    }

    /// The default as a user would type it.
    pub fn default_text(&self) -> Option<String> {
        words(&self.default).pop().filter(|text| !text.is_empty())
    }

    /// Sets `field`, which is this option's, from words as typed.
    pub(super) fn read(&self, field: &mut dyn Field, typed: &[OsString]) -> Result<()> {
        for word in typed {
            field.read(word).map_err(|advice| match self.kind {
                ValueKind::Switch => usage(format!(
                    "--{} must be true or false, not '{}'",
                    self.name,
                    word.display()
                )),
                _ => self.invalid(&word.to_string_lossy(), &advice),
            })?;
        }
        self.check(field)
    }

    /// Checks `field`, which is this option's, and gives its text the usual form.
    pub(super) fn check(&self, field: &mut dyn Field) -> Result<()> {
        for word in words(&field.json()) {
            if let Some(advice) = self.objection(&word) {
                return Err(self.invalid(&word, &advice));
            }
        }
        if let Some(normalize) = self.normalize {
            for text in field.texts() {
                *text = normalize(text).map_err(|advice| self.invalid(text, &advice))?;
            }
        }
        Ok(())
    }

    fn objection(&self, word: &str) -> Option<String> {
        let names = || self.choices.iter().map(|choice| choice.name.as_str());
        match self.kind {
            ValueKind::Integer | ValueKind::Number => {}
            ValueKind::Path if word.is_empty() => return Some("give a path".to_owned()),
            _ if self.choices.is_empty() || names().any(|name| name == word) => return None,
            _ => {
                return Some(format!(
                    "give one of {}",
                    Vec::from_iter(names()).join(", ")
                ));
            }
        }
        let Some(number) = word.parse().ok().filter(|number: &f64| number.is_finite()) else {
            return Some(super::values::NUMBER_ADVICE.to_owned());
        };
        match self.range {
            Range::AtLeast(min) if number < min.into() => Some(format!("give {min} or more")),
            Range::Positive if number <= 0.0 => Some("give more than 0".to_owned()),
            Range::Between(min, max) if number < min.into() || number > max.into() => {
                Some(format!("give {min} to {max}"))
            }
            _ => None,
        }
    }

    fn invalid(&self, word: &str, advice: &str) -> crate::Error {
        usage(format!(
            "invalid value '{word}' for --{}: {advice}",
            self.flag
        ))
    }

    /// This option's property in the job's JSON Schema.
    pub(super) fn schema(&self) -> Value {
        let mut value = Map::new();
        let mut set = |key: &str, to: Value| drop(value.insert(key.to_owned(), to));
        match self.kind {
            ValueKind::Switch => set("type", json!("boolean")),
            ValueKind::Integer => set("type", json!("integer")),
            ValueKind::Number => set("type", json!("number")),
            ValueKind::Text | ValueKind::Path => set("type", json!("string")),
            ValueKind::Json => {}
        }
        if !self.choices.is_empty() {
            let names = self.choices.iter().map(|choice| choice.name.as_str());
            set("enum", names.collect());
        }
        match self.range {
            Range::Any => {}
            Range::AtLeast(min) => set("minimum", json!(min)),
            Range::Positive => set("exclusiveMinimum", json!(0)),
            Range::Between(min, max) => {
                set("minimum", json!(min));
                set("maximum", json!(max));
            }
        }
        let mut schema = if self.is_list {
            json!({"type": "array", "items": value})
        } else if self.default.is_null() {
            json!({"anyOf": [value, {"type": "null"}]})
        } else {
            value.into()
        };
        schema["description"] = json!(self.help);
        schema["default"] = self.default.clone();
        schema["x-option"] = json!({
            "heading": self.heading, "kind": self.kind, "marks": self.marks,
            "conflicts": self.conflicts, "parent": self.parent,
        });
        schema
    }
}

/// A value as the words that would be typed for it.
fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(words).collect(),
        Value::Number(number) if number.is_f64() => {
            vec![number.as_f64().unwrap_or_default().to_string()]
        }
        other => vec![other.to_string()],
    }
}
