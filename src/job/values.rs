//! The types that an option can have, and how each is read from text.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Agent, Exhausted, IfExists, LogDetail, SandboxKind, Scorer, Shard};
use crate::record::{ConfidenceFrom, Layout, UnknownGold};

pub const NUMBER_ADVICE: &str = "give a number, with a point for decimals";

/// The type of an option's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueKind {
    /// True or false.
    Switch,
    /// A whole number.
    Integer,
    /// Any finite number.
    Number,
    /// Text, which may be one of a few choices.
    Text,
    /// A file or a folder.
    Path,
    /// Any JSON.
    Json,
}

/// One of the values that an option allows.
#[derive(Clone, Debug)]
pub struct Choice {
    /// The value as it is typed.
    pub name: String,
    /// What it means, where the name does not say.
    pub help: Option<String>,
}

impl Choice {
    pub(super) fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            help: None,
        }
    }

    /// The variants of an enum, under their serde names.
    pub fn all<T: JsonSchema>() -> Vec<Self> {
        let schema = T::json_schema(&mut schemars::SchemaGenerator::default()).to_value();
        let of_variant = |variant: &Value| {
            let listed = variant["enum"].as_array().into_iter().flatten();
            let names = listed.chain(variant.get("const")).filter_map(Value::as_str);
            let help = variant.get("const").and(variant["description"].as_str());
            Vec::from_iter(names.map(|name| Self {
                name: name.to_owned(),
                help: help.map(str::to_owned),
            }))
        };
        match schema["oneOf"].as_array() {
            Some(variants) => variants.iter().flat_map(of_variant).collect(),
            None => of_variant(&schema),
        }
    }
}

/// One value of an option.
trait Scalar: Serialize + Sized {
    const KIND: ValueKind;

    /// The error is advice, such as "give a whole number".
    fn parse(text: &str) -> Result<Self, String>;

    fn parse_word(word: &OsStr) -> Result<Self, String> {
        Self::parse(word.to_str().ok_or("give text in UTF-8")?)
    }

    fn to_json(&self) -> Value {
        json!(self)
    }

    fn variants() -> Vec<Choice> {
        Vec::new()
    }

    fn as_text(&mut self) -> Option<&mut String> {
        None
    }
}

/// The field that holds an option: a [`Scalar`], an optional one, or a list.
pub(super) trait Field {
    fn kind(&self) -> ValueKind;
    fn is_list(&self) -> bool;
    fn choices(&self) -> Vec<Choice>;
    fn json(&self) -> Value;
    /// Sets the value, or adds it to a list.
    fn read(&mut self, word: &OsStr) -> Result<(), String>;
    fn texts(&mut self) -> Vec<&mut String>;
}

macro_rules! field {
    ($type:ty, is_list: $is_list:literal, json: $json:expr, store: $store:expr, items: $items:expr) => {
        impl<T: Scalar> Field for $type {
            fn kind(&self) -> ValueKind {
                T::KIND
            }

            fn is_list(&self) -> bool {
                $is_list
            }

            fn choices(&self) -> Vec<Choice> {
                T::variants()
            }

            fn json(&self) -> Value {
                $json(self)
            }

            fn read(&mut self, word: &OsStr) -> Result<(), String> {
                let _ = $store(self, T::parse_word(word)?);
                Ok(())
            }

            fn texts(&mut self) -> Vec<&mut String> {
                $items(self).filter_map(T::as_text).collect()
            }
        }
    };
}

field!(T, is_list: false, json: T::to_json, store: std::mem::replace, items: std::iter::once);
field!(Option<T>, is_list: false, json: |value: &Self| value.as_ref().map(T::to_json).into(),
    store: Option::replace, items: Option::iter_mut);
field!(Vec<T>, is_list: true, json: |values: &Self| values.iter().map(T::to_json).collect(),
    store: Vec::push, items: <[T]>::iter_mut);

macro_rules! scalar {
    ($($type:ty),+ => $kind:ident, $parse:expr) => {$(
        impl Scalar for $type {
            const KIND: ValueKind = ValueKind::$kind;

            fn parse(text: &str) -> Result<Self, String> {
                $parse(text)
            }
        }
    )+};
}

scalar!(bool => Switch, |text| parsed(text, "give true or false"));
scalar!(usize, u32, u64 => Integer, |text| parsed(text, "give a whole number, not below 0"));
scalar!(i64 => Integer, |text| parsed(text, "give a whole number"));
scalar!(Value => Json, |text| serde_json::from_str(text).map_err(|error| format!("give JSON ({error})")));
scalar!(Shard => Text, Shard::parse);
scalar!(SandboxKind => Text, |text| SandboxKind::parse(text).map_err(str::to_owned));
scalar!(char => Text, |text| crate::dataset::parse_delimiter(text).map(char::from).map_err(|error| error.to_string()));

macro_rules! enums {
    ($($type:ty),+) => {$(
        impl Scalar for $type {
            const KIND: ValueKind = ValueKind::Text;

            fn parse(text: &str) -> Result<Self, String> {
                variant(text)
            }

            fn variants() -> Vec<Choice> {
                Choice::all::<Self>()
            }
        }
    )+};
}

enums!(
    ConfidenceFrom,
    Agent,
    Exhausted,
    IfExists,
    Layout,
    LogDetail,
    Scorer,
    UnknownGold
);

impl Scalar for f64 {
    const KIND: ValueKind = ValueKind::Number;

    fn parse(text: &str) -> Result<Self, String> {
        parsed(text, NUMBER_ADVICE)
    }

    /// JSON has no NaN, and null would pass the check as "not set".
    fn to_json(&self) -> Value {
        serde_json::Number::from_f64(*self).map_or_else(|| self.to_string().into(), Value::Number)
    }
}

impl Scalar for String {
    const KIND: ValueKind = ValueKind::Text;

    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }

    fn as_text(&mut self) -> Option<&mut String> {
        Some(self)
    }
}

impl Scalar for PathBuf {
    const KIND: ValueKind = ValueKind::Path;

    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }

    fn parse_word(word: &OsStr) -> Result<Self, String> {
        Ok(word.into())
    }

    fn to_json(&self) -> Value {
        self.to_string_lossy().into()
    }
}

fn parsed<T: std::str::FromStr>(text: &str, advice: &str) -> Result<T, String> {
    text.trim().parse().map_err(|_| advice.to_owned())
}

fn variant<T: JsonSchema + DeserializeOwned>(name: &str) -> Result<T, String> {
    serde_json::from_value(name.into()).map_err(|_| {
        let names = Choice::all::<T>().into_iter().map(|choice| choice.name);
        format!("give one of {}", Vec::from_iter(names).join(", "))
    })
}

pub fn lower_case(text: &str) -> Result<String, String> {
    Some(text.trim().to_lowercase())
        .filter(|name| !name.is_empty())
        .ok_or_else(|| "give a name".to_owned())
}

pub fn price(text: &str) -> Result<String, String> {
    crate::prices::Price::parse(text).map(|_| text.to_owned())
}

/// Seconds as a duration that any clock can add: ten years at most.
pub fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.clamp(0.0, 3.2e8))
}
