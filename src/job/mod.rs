//! [`Job`]: what a run is to do, as plain data.
//!
//! Each option is declared once, as a field in one of the groups here. Its flag, help, default,
//! check, stored form and YAML key all follow from that field. [`Settings`] are layers of options.

mod asking;
mod check;
mod configuration;
mod embedding;
mod escalation;
mod files;
mod function;
mod grading;
mod harness;
mod mentions;
mod model;
mod option;
mod orders;
mod settings;
mod shard;
mod spending;
#[cfg(test)]
mod tests;
mod values;

use std::path::Path;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::asking::{Exhausted, LogDetail, Logging, Pacing, Prompting, Validation};
pub(crate) use self::configuration::{
    CODEBOOK_DIGEST, CONTROLS, Configuration, EMBEDDER_DIGEST, PROMPT_DIGEST, SIMILAR_DIGEST,
    VALIDATOR_DIGEST,
};
pub use self::embedding::Embedding;
pub use self::escalation::Escalation;
pub use self::files::{Files, Rows, Scoring};
pub use self::function::Function;
pub use self::grading::{Experimenting, Grading, Keys, Scorer};
pub use self::harness::{Agent, Harnessing, SandboxKind};
pub use self::mentions::{Mention, respell};
pub use self::model::{Connection, Controls};
use self::option::Group;
pub use self::option::{Mark, OptionInfo};
pub use self::orders::{IfExists, Orders, Tools};
pub use self::settings::Settings;
pub use self::shard::Shard;
pub use self::spending::Spending;
use self::values::Field;
pub use self::values::{Choice, ValueKind};
pub use crate::error::usage;

/// The provider that needs no network: a linear classifier trained on the gold labels.
pub const BASELINE: &str = "baseline";

macro_rules! job {
    ($($(#[$doc:meta])* $name:ident: $group:ty,)*) => {
        /// Everything about a run. As JSON it is one flat object, whose keys are the names of the flags.
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(try_from = "Map<String, Value>")]
        pub struct Job {
            $($(#[$doc])* pub $name: $group,)*
        }

        impl Job {
            fn groups(&self) -> Vec<&dyn Group> {
                vec![$(&self.$name),*]
            }

            fn groups_mut(&mut self) -> Vec<&mut dyn Group> {
                vec![$(&mut self.$name),*]
            }
        }
    };
}

job! {
    /// The tables to read and write, and their columns.
    files: Files,
    /// Which rows are labelled.
    rows: Rows,
    /// The model, and how to reach it.
    connection: Connection,
    /// What the model is told.
    prompting: Prompting,
    /// Sampling and reasoning.
    controls: Controls,
    /// Speed and retries.
    pacing: Pacing,
    /// The budget, prices and caches.
    spending: Spending,
    /// A cascade's stronger model.
    escalation: Escalation,
    /// What turns texts into vectors.
    embedding: Embedding,
    /// A program that checks each answer.
    validation: Validation,
    /// Scores and charts.
    scoring: Scoring,
    /// What decides whether an answer is right.
    grading: Grading,
    /// Options of a run that is an experiment.
    experiment: Experimenting,
    /// A program that answers in the model's place, and its sandbox.
    harness: Harnessing,
    /// The log and the notices.
    logging: Logging,
    /// What to do this once: resume, overwrite, ask again.
    orders: Orders,
    /// dhAIBench's tools, which are flags of a run.
    tools: Tools,
}

impl Job {
    /// Every option, in the order of the help.
    pub fn options() -> &'static [OptionInfo] {
        static OPTIONS: LazyLock<Vec<OptionInfo>> = LazyLock::new(|| {
            let defaults = Job::default();
            let groups = defaults.groups().into_iter();
            groups.flat_map(Group::declare).collect()
        });
        &OPTIONS
    }

    /// The option called `name`.
    pub fn option(name: &str) -> Option<&'static OptionInfo> {
        Self::options().iter().find(|option| option.name == name)
    }

    /// The option that `--flag` sets.
    pub fn flag(flag: &str) -> Option<&'static OptionInfo> {
        Self::option(flag).or_else(|| Self::options().iter().find(|option| option.flag == flag))
    }

    /// Whether there is an option called `name`, and `mark` holds for it.
    pub(crate) fn is_marked(name: &str, mark: Mark) -> bool {
        Self::option(name).is_some_and(|option| option.is(mark))
    }

    /// Each option with its value.
    fn values(&self) -> impl Iterator<Item = (&'static OptionInfo, Value)> {
        let fields = self.groups().into_iter().flat_map(Group::fields);
        Self::options().iter().zip(fields.map(Field::json))
    }

    fn fields_mut(&mut self) -> impl Iterator<Item = (&'static OptionInfo, &mut dyn Field)> {
        let fields = self.groups_mut().into_iter().flat_map(Group::fields_mut);
        Self::options().iter().zip(fields)
    }

    /// The options that differ from their defaults.
    fn changed(&self) -> Vec<&'static OptionInfo> {
        self.values()
            .filter(|(option, value)| *value != option.default)
            .map(|(option, _)| option)
            .collect()
    }

    /// The `run_config` that logs and metrics files store.
    pub fn config(&self) -> Map<String, Value> {
        let mut config = Map::new();
        for (option, mut value) in self.values() {
            if option.kind == ValueKind::Path {
                store_paths(&mut value);
            }
            match (option.name, &value) {
                _ if option.is(Mark::NotStored) => continue,
                // These two are as dhAIBench writes them.
                ("load_params", Value::Null) => continue,
                ("labels", Value::Null) => value = "".into(),
                _ => {}
            }
            config.insert(option.name.to_owned(), value);
        }
        config
    }

    /// The least severe notice to show.
    pub fn notice_level(&self) -> tracing::Level {
        if self.validation.validator_debug {
            tracing::Level::DEBUG
        } else {
            self.logging.level()
        }
    }

    /// What the providers crate needs to reach the model.
    pub fn provider_settings(&self) -> labelmill_providers::Settings {
        let mut settings = self.connection.settings();
        settings.timeout = self.pacing.timeout();
        settings.api_key = self.experiment.keys.agent.clone();
        settings.strict_controls = self.controls.strict_control_acceptance;
        settings.controls = self.controls.neutral(&self.spending);
        settings
    }
}

fn store_paths(value: &mut Value) {
    match value {
        Value::String(path) => *path = crate::paths::stored(Path::new(path)),
        Value::Array(paths) => paths.iter_mut().for_each(store_paths),
        _ => {}
    }
}

impl Serialize for Job {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.values().map(|(option, value)| (option.name, value)))
    }
}

/// Options by name. Those that are absent or null keep their defaults.
impl TryFrom<Map<String, Value>> for Job {
    type Error = crate::Error;

    fn try_from(options: Map<String, Value>) -> crate::Result<Self> {
        let mut settings = Settings::default();
        for (name, value) in &options {
            settings.set_json(name, value);
        }
        settings.to_job()
    }
}

impl schemars::JsonSchema for Job {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Job".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let properties: Map<_, _> = Self::options()
            .iter()
            .map(|option| (option.name.to_owned(), option.schema()))
            .collect();
        schemars::json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
    }
}
