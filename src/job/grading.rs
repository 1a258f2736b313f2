//! Options about scorers, and about a run that is an experiment.

use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Job, Settings, usage, values};
use crate::dataset::Problems;

const SCORER_TIMEOUT: f64 = 60.0;

#[derive(Clone, Debug, Args, Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Scorers")]
pub struct Grading {
    /// What decides whether an answer is right [default: a label must equal the gold label]
    #[arg(long, value_name = "NAME")]
    pub scorer: Option<Scorer>,
    /// The rows are problems, answered in free text [default: with a scorer, by the columns' names]
    #[arg(long, action = ArgAction::Set)]
    pub problems: Option<bool>,
    /// How far a number may be off, absolutely or relatively [default: 1e-6]
    #[arg(long, value_name = "NUMBER", value_parser = values::not_negative)]
    pub tolerance: Option<f64>,
    /// numeric: the absolute bound alone
    #[arg(long, value_name = "NUMBER", value_parser = values::not_negative)]
    pub abs_tolerance: Option<f64>,
    /// numeric: the relative bound alone
    #[arg(long, value_name = "NUMBER", value_parser = values::not_negative)]
    pub rel_tolerance: Option<f64>,
    /// exact_match: tell capitals from small letters
    #[arg(long)]
    pub case_sensitive: bool,
    /// command: the program and its arguments, as one quoted string or a word at a time
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    pub scorer_command: Vec<String>,
    /// command: the time it has for one answer
    #[arg(long, value_name = "SECONDS", default_value_t = SCORER_TIMEOUT, value_parser = values::positive)]
    pub scorer_timeout: f64,
    /// llm_judge: the model that judges
    #[arg(long, value_name = "NAME")]
    pub judge_model: Option<String>,
    /// llm_judge: its provider [default: that of the model under test, with its address and key]
    #[arg(long, value_name = "NAME", value_parser = values::lower_case)]
    pub judge_provider: Option<String>,
    /// llm_judge: its address
    #[arg(long, value_name = "URL")]
    pub judge_base_url: Option<String>,
    /// llm_judge: the variable that holds its key
    #[arg(long, value_name = "VARIABLE")]
    pub judge_api_key_var: Option<String>,
    /// llm_judge: send it no key
    #[arg(long)]
    pub judge_no_auth: bool,
    /// llm_judge: its instructions
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub judge_prompt: Option<String>,
    /// llm_judge: its temperature
    #[arg(long, value_name = "NUMBER", default_value_t = 0.0, value_parser = values::not_negative)]
    pub judge_temperature: f64,
    /// llm_judge: the most tokens in its reply
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub judge_max_output_tokens: Option<u64>,
    /// llm_judge: the dollars that you pay for a million of its tokens
    #[arg(long, value_name = "IN,OUT[,CACHED]", value_parser = values::price)]
    pub judge_price: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Scorer {
    ExactMatch,
    Numeric,
    MathVerify,
    LlmJudge,
    Command,
}

impl Grading {
    pub fn timeout(&self) -> Duration {
        values::seconds(self.scorer_timeout)
    }

    /// Whether `name` is the scorer or one of its settings.
    pub fn is_option(name: &str) -> bool {
        ["scorer", "judge_", "case_sensitive"]
            .iter()
            .any(|start| name.starts_with(start))
            || name.ends_with("tolerance")
    }

    /// The first setting that can change a grade in which two stored `run_config`s differ.
    pub fn difference(old: &Map<String, Value>, new: &Map<String, Value>) -> Option<&'static str> {
        let names = [
            "scorer",
            "tolerance",
            "abs_tolerance",
            "rel_tolerance",
            "case_sensitive",
            "scorer_command",
            "judge_model",
            "judge_prompt",
            "judge_temperature",
        ];
        names
            .into_iter()
            .find(|name| old.get(*name) != new.get(*name))
    }

    pub fn warn_of_unused(&self) {
        use Scorer::{Command, ExactMatch, LlmJudge, MathVerify, Numeric};
        for (given, flag, scorers) in [
            (
                self.tolerance.is_some(),
                "--tolerance",
                &[Numeric, MathVerify][..],
            ),
            (self.abs_tolerance.is_some(), "--abs_tolerance", &[Numeric]),
            (self.rel_tolerance.is_some(), "--rel_tolerance", &[Numeric]),
            (self.case_sensitive, "--case_sensitive", &[ExactMatch]),
            (
                !self.scorer_command.is_empty(),
                "--scorer_command",
                &[Command],
            ),
            (
                self.scorer_timeout != SCORER_TIMEOUT,
                "--scorer_timeout",
                &[Command],
            ),
            (self.judge_model.is_some(), "--judge_model", &[LlmJudge]),
            (
                self.judge_provider.is_some(),
                "--judge_provider",
                &[LlmJudge],
            ),
            (
                self.judge_base_url.is_some(),
                "--judge_base_url",
                &[LlmJudge],
            ),
            (
                self.judge_api_key_var.is_some(),
                "--judge_api_key_var",
                &[LlmJudge],
            ),
            (self.judge_prompt.is_some(), "--judge_prompt", &[LlmJudge]),
            (
                self.judge_max_output_tokens.is_some(),
                "--judge_max_output_tokens",
                &[LlmJudge],
            ),
            (self.judge_price.is_some(), "--judge_price", &[LlmJudge]),
            (self.judge_no_auth, "--judge_no_auth", &[LlmJudge]),
            (
                self.judge_temperature != 0.0,
                "--judge_temperature",
                &[LlmJudge],
            ),
        ] {
            let is_used = self.scorer.is_some_and(|scorer| scorers.contains(&scorer));
            if given && !is_used {
                tracing::warn!("{flag} has no effect with this scorer");
            }
        }
    }

    pub(super) fn check(&self) -> Result<(), crate::Error> {
        use Scorer::{Command, LlmJudge};
        match self.scorer {
            Some(Command) if self.scorer_command.is_empty() => Err(usage(
                "the command scorer needs --scorer_command (in a config, scorer.config.command)",
            )),
            Some(LlmJudge) if self.judge_model.is_none() => Err(usage(
                "the llm_judge scorer needs --judge_model (in a config, scorer.config.judge_model)",
            )),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Args, Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Experiments")]
pub struct Experimenting {
    /// Go over the rows that failed, through no fault of the model's, up to N more times
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub task_retries: u32,
    /// Leave out of those the rows that were rejected, filtered or truncated
    #[arg(long)]
    pub task_retry_on_recoverable_only: bool,
    /// Exit with 1 unless every row is scored, under one configuration
    #[arg(long)]
    pub strict_report: bool,
    /// Notes of your own in JSON, kept with the results
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    pub metadata: Option<Value>,
    /// Set by a config. Like the next, it is an option so that `--resume` brings it back.
    #[arg(long, hide = true)]
    pub run_id: Option<String>,
    #[arg(long, hide = true)]
    pub agent_version: Option<String>,
    #[arg(skip)]
    #[serde(skip)]
    pub keys: Keys,
}

/// Keys that a config spells out. They are no options, so that nothing can store them.
#[derive(Clone, Default)]
pub struct Keys {
    pub agent: Option<String>,
    pub judge: Option<String>,
}

impl std::fmt::Debug for Keys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Keys")
    }
}

impl Job {
    /// Whether the input's rows are problems.
    pub fn problems(&self) -> Problems {
        match (self.grading.problems, self.grading.scorer) {
            (Some(true), _) => Problems::Yes,
            (Some(false), _) | (None, None) => Problems::No,
            _ if self.prompting.label_set.is_some() => Problems::No,
            (None, Some(Scorer::Numeric | Scorer::MathVerify)) => Problems::Yes,
            (None, Some(_)) => Problems::IfNamed,
        }
    }

    /// A run of the judge: its own model and sampling, at this run's pace.
    pub fn of_judge(&self) -> anyhow::Result<Self> {
        let (grading, agent) = (&self.grading, &self.connection);
        let mut judge = Self {
            pacing: self.pacing.clone(),
            ..Settings::default().resolve()?
        };
        let elsewhere = grading
            .judge_provider
            .as_ref()
            .is_some_and(|provider| provider != agent.provider())
            || grading.judge_base_url.is_some() && grading.judge_base_url != agent.base_url
            || agent.is_baseline()
            || self.harness.is_on();
        let (connection, key) = (&mut judge.connection, &mut judge.experiment.keys.agent);
        // The key of the model under test never follows the judge to another address.
        if elsewhere {
            (connection.provider, connection.base_url) = (
                grading.judge_provider.clone(),
                grading.judge_base_url.clone(),
            );
            (connection.providers, connection.allow_insecure_http) =
                (agent.providers.clone(), agent.allow_insecure_http);
        } else {
            (*connection, *key) = (agent.clone(), self.experiment.keys.agent.clone());
        }
        if self.experiment.keys.judge.is_some()
            || grading.judge_api_key_var.is_some()
            || grading.judge_no_auth
        {
            (*key, connection.api_key_var) = (
                self.experiment.keys.judge.clone(),
                grading.judge_api_key_var.clone(),
            );
            (connection.api_key_file, connection.no_auth) = (None, grading.judge_no_auth);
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
        Ok(judge)
    }
}
