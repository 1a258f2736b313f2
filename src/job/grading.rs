//! Options about scorers, and about a run that is an experiment.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::Scorer::{Command, ExactMatch, LlmJudge, MathVerify, Numeric};
use super::Mark::*;
use super::check::first_broken;
use super::option::options;
use super::{Job, values};
use crate::dataset::Problems;

options! {
    /// What decides whether an answer is right.
    pub struct Grading ("Scorers") {
        /// What decides whether an answer is right [default: a label must equal the gold label]
        #[option(value("NAME"), marks(&[OfScorer, ChangesGrades]))]
        pub scorer: Option<Scorer>,
        /// The rows are problems, answered in free text [default: with a scorer, by the columns' names]
        #[option(marks(&[Negatable]))]
        pub problems: Option<bool>,
        /// How far a number may be off, absolutely or relatively [default: 1e-6]
        #[option(
            value("NUMBER"),
            at_least(0),
            scorers(&[Numeric, MathVerify]),
            marks(&[OfScorer, ChangesGrades])
        )]
        pub tolerance: Option<f64>,
        /// numeric: the absolute bound alone
        #[option(
            value("NUMBER"),
            at_least(0),
            scorers(&[Numeric]),
            marks(&[OfScorer, ChangesGrades])
        )]
        pub abs_tolerance: Option<f64>,
        /// numeric: the relative bound alone
        #[option(
            value("NUMBER"),
            at_least(0),
            scorers(&[Numeric]),
            marks(&[OfScorer, ChangesGrades])
        )]
        pub rel_tolerance: Option<f64>,
        /// exact_match: tell capitals from small letters
        #[option(scorers(&[ExactMatch]), marks(&[OfScorer, ChangesGrades]))]
        pub case_sensitive: bool,
        /// command: the program and its arguments, as one quoted string or a word at a time
        #[option(
            value("COMMAND"),
            scorers(&[Command]),
            marks(&[OfScorer, ChangesGrades, FreeText])
        )]
        pub scorer_command: Vec<String>,
        /// command: the time it has for one answer
        #[option(value("SECONDS"), positive(), scorers(&[Command]), marks(&[OfScorer]))]
        pub scorer_timeout: f64 = 60.0,
        /// llm_judge: the model that judges
        #[option(value("NAME"), scorers(&[LlmJudge]), marks(&[OfScorer, ChangesGrades]))]
        pub judge_model: Option<String>,
        /// llm_judge: its provider [default: that of the model under test, with its address and key]
        #[option(
            value("NAME"),
            normalized(values::lower_case),
            scorers(&[LlmJudge]),
            marks(&[OfScorer])
        )]
        pub judge_provider: Option<String>,
        /// llm_judge: its address
        #[option(value("URL"), scorers(&[LlmJudge]), marks(&[OfScorer]))]
        pub judge_base_url: Option<String>,
        /// llm_judge: the variable that holds its key
        #[option(value("VARIABLE"), scorers(&[LlmJudge]), marks(&[OfScorer]))]
        pub judge_api_key_var: Option<String>,
        /// llm_judge: send it no key
        #[option(scorers(&[LlmJudge]), marks(&[OfScorer]))]
        pub judge_no_auth: bool,
        /// llm_judge: its instructions
        #[option(value("TEXT"), scorers(&[LlmJudge]), marks(&[OfScorer, ChangesGrades, FreeText]))]
        pub judge_prompt: Option<String>,
        /// llm_judge: its temperature
        #[option(
            value("NUMBER"),
            at_least(0),
            scorers(&[LlmJudge]),
            marks(&[OfScorer, ChangesGrades])
        )]
        pub judge_temperature: f64,
        /// llm_judge: the most tokens in its reply
        #[option(value("N"), at_least(1), scorers(&[LlmJudge]), marks(&[OfScorer]))]
        pub judge_max_output_tokens: Option<u64>,
        /// llm_judge: the dollars that you pay for a million of its tokens
        #[option(
            value("IN,OUT[,CACHED]"),
            normalized(values::price),
            scorers(&[LlmJudge]),
            marks(&[OfScorer])
        )]
        pub judge_price: Option<String>,
    }
    and {
        /// Set by [`Job::score_with`].
        pub function: Option<super::Function>,
    }
}

/// A way to decide whether an answer is right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scorer {
    /// The same text as the gold answer
    ExactMatch,
    /// The same number, within a tolerance
    Numeric,
    /// An equal mathematical expression
    MathVerify,
    /// Another model decides
    LlmJudge,
    /// A program decides
    Command,
    /// The answer is a container task's reward, and right if it reaches the gold one
    Reward,
}

impl Grading {
    pub(crate) fn timeout(&self) -> Duration {
        values::seconds(self.scorer_timeout)
    }

    /// Whether `name` is the scorer or one of its settings.
    pub(crate) fn is_option(name: &str) -> bool {
        Job::is_marked(name, OfScorer)
    }

    /// The first setting that can change a grade in which two stored `run_config`s differ.
    pub(crate) fn difference(
        old: &Map<String, Value>,
        new: &Map<String, Value>,
    ) -> Option<&'static str> {
        let grading = Job::options()
            .iter()
            .filter(|option| option.is(ChangesGrades));
        grading
            .map(|option| option.name)
            .find(|name| old.get(*name) != new.get(*name))
    }

    pub(super) fn check(&self) -> crate::Result<()> {
        first_broken(&[
            (
                self.scorer == Some(Command) && self.scorer_command.is_empty(),
                "the command scorer needs --scorer_command (in a config, scorer.config.command)",
            ),
            (
                self.scorer == Some(LlmJudge) && self.judge_model.is_none(),
                "the llm_judge scorer needs --judge_model (in a config, scorer.config.judge_model)",
            ),
        ])
    }
}

options! {
    /// Options of a run that is an experiment.
    pub struct Experimenting ("Experiments") {
        /// Go over the rows that failed, through no fault of the model's, up to N more times
        #[option(value("N"))]
        pub task_retries: u32,
        /// Leave out of those the rows that were rejected, filtered or truncated
        #[option(parent("task_retries"))]
        pub task_retry_on_recoverable_only: bool,
        /// Exit with 1 unless every row is scored, under one configuration
        #[option(marks(&[ForRegrade]))]
        pub strict_report: bool,
        /// Notes of your own in JSON, kept with the results
        #[option(value("JSON"))]
        pub metadata: Option<Value>,
        /// The name of a config's run
        #[option(value("TEXT"), marks(&[Hidden]))]
        pub run_id: Option<String>,
        /// The version that a config gives its agent
        #[option(value("TEXT"), marks(&[Hidden]))]
        pub agent_version: Option<String>,
    }
    and {
        /// The keys that a config spells out.
        pub keys: Keys,
    }
}

/// Keys that a config spells out. They are no options, so that nothing can store them.
#[derive(Clone, Default)]
pub struct Keys {
    /// The key of the model under test.
    pub agent: Option<String>,
    /// The key of the judge.
    pub judge: Option<String>,
}

impl std::fmt::Debug for Keys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Keys")
    }
}

impl Job {
    pub(crate) fn warn_of_other_scorers_options(&self) {
        for option in self.changed() {
            let is_used = self
                .grading
                .scorer
                .is_some_and(|scorer| option.scorers.contains(&scorer));
            if !option.scorers.is_empty() && !is_used {
                tracing::warn!("--{} has no effect with this scorer", option.name);
            }
        }
    }

    /// Whether the input's rows are problems.
    pub(crate) fn problems(&self) -> Problems {
        match (self.grading.problems, self.grading.scorer) {
            (Some(true), _) => Problems::Yes,
            (Some(false), _) | (None, None) => Problems::No,
            _ if self.prompting.label_set.is_some() => Problems::No,
            (None, Some(Scorer::Numeric | Scorer::MathVerify)) => Problems::Yes,
            (None, Some(_)) => Problems::IfNamed,
        }
    }

    /// A run of the judge: its own model and sampling, at this run's pace.
    pub(crate) fn of_judge(&self) -> Self {
        let (grading, agent) = (&self.grading, &self.connection);
        let mut judge = Self {
            pacing: self.pacing.clone(),
            ..Self::default()
        };
        let elsewhere = grading
            .judge_provider
            .as_ref()
            .is_some_and(|provider| provider != agent.provider())
            || grading.judge_base_url.is_some() && grading.judge_base_url != agent.base_url
            || agent.is_baseline()
            || self.harness.is_on();
        let connection = &mut judge.connection;
        let key = &mut judge.experiment.keys.agent;
        // The key of the model under test never follows the judge to another address.
        if elsewhere {
            connection.provider = grading.judge_provider.clone();
            connection.base_url = grading.judge_base_url.clone();
            connection.providers = agent.providers.clone();
            connection.allow_insecure_http = agent.allow_insecure_http;
        } else {
            *connection = agent.clone();
            *key = self.experiment.keys.agent.clone();
        }
        if self.experiment.keys.judge.is_some()
            || grading.judge_api_key_var.is_some()
            || grading.judge_no_auth
        {
            *key = self.experiment.keys.judge.clone();
            connection.api_key_var = grading.judge_api_key_var.clone();
            connection.api_key_file = None;
            connection.no_auth = grading.judge_no_auth;
        }
        connection.model = grading.judge_model.clone();
        judge.spending.prices = self.spending.prices.clone();
        let same_price = self
            .spending
            .price
            .clone()
            .filter(|_| !elsewhere && grading.judge_model == agent.model);
        judge.spending.price = grading.judge_price.clone().or(same_price);
        judge.controls.temperature = Some(grading.judge_temperature);
        judge.controls.max_output_tokens = grading.judge_max_output_tokens;
        judge
    }
}
