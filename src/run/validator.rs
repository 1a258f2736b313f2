//! Joins a pool of validators to the engine.

use std::ffi::OsString;

use anyhow::{Context, Result};

use labelmill_providers::is_credential;
use labelmill_validators::{
    Action, Builtin, Error, InProcess, Pool, Settings, Verdict, split_args,
};
use serde_json::value::to_raw_value;
use serde_json::{Map, json};

use super::{CheckedJob, Model};
use crate::engine::{Checker, Judgement, Local, Submission};
use crate::job::{LogDetail, usage};
use crate::journal::Attempt;
use labelmill_codebook::target;

/// The settings that a validator is told at its start.
const INIT_SETTINGS: [&str; 16] = [
    "provider",
    "model",
    "enable_cot",
    "prompt_layout",
    "reasoning_effort",
    "thinking_level",
    "effort",
    "verbosity",
    "cache_pad_target_tokens",
    "prompt_cache_key",
    "openai_cache_breakpoint",
    "openrouter_cache_control",
    "cache_warmup_delay_seconds",
    "gemini_cached_content",
    "requesty_auto_cache",
    "max_retries",
];

/// Where answers are checked.
pub enum Backend {
    Program(Pool),
    InProcess(InProcess),
}

impl Backend {
    async fn validate(
        &self,
        question: &labelmill_validators::Question<'_>,
    ) -> Result<Verdict, Error> {
        match self {
            Self::Program(pool) => pool.validate(question).await,
            Self::InProcess(checker) => checker.validate(question).await,
        }
    }

    pub async fn close(&self) {
        if let Self::Program(pool) = self {
            pool.close().await;
        }
    }
}

pub struct Validator {
    pub pool: Backend,
    max_candidates: usize,
    max_chars: usize,
    full_log: bool,
}

impl Validator {
    /// Starts the run's validator, if it has one.
    pub async fn start(plan: &CheckedJob, model: &Model) -> Result<Option<Self>> {
        let options = &plan.job.validation;
        let Some(command) = &options.validator_cmd else {
            return Ok(None);
        };
        let args = split_args(&options.validator_args)
            .map_err(|error| usage(format!("--validator_args: {error}")))?;
        let mut run: Map<_, _> = INIT_SETTINGS
            .iter()
            .map(|key| ((*key).to_owned(), json!(plan.config.get(*key))))
            .collect();
        run.insert(
            "include_explanation".to_owned(),
            json!(!plan.job.prompting.no_explanation),
        );
        let mut settings = Settings::default();
        settings.program = command.into();
        settings.args = args.iter().map(OsString::from).collect();
        settings.processes = options.validator_processes;
        settings.timeout = Some(options.timeout());
        settings.debug = options.validator_debug;
        settings.run = run.into();
        settings.hide_env = secret_variables(model);
        let pool = match command
            .to_str()
            .and_then(|name| name.strip_prefix("builtin:"))
        {
            Some(name) => {
                let builtin = Builtin::parse(name, &args).map_err(|error| match error {
                    Error::UnknownBuiltin(_) => usage(error.to_string()).into(),
                    _ => anyhow::anyhow!("cannot start the validator builtin:{name}: {error}"),
                })?;
                let checker = tokio::task::spawn_blocking(|| load_builtin(builtin)).await?;
                let checker = checker
                    .with_context(|| format!("cannot start the validator builtin:{name}"))?;
                Backend::InProcess(InProcess::new(checker, &settings))
            }
            None => match options.function.clone() {
                Some(function) => Backend::InProcess(InProcess::of_function(
                    move |message| function.0(message),
                    &settings,
                )),
                None => Backend::Program(Pool::start(settings).await?),
            },
        };
        let cap = |limit: i64| usize::try_from(limit).unwrap_or(0);
        Ok(Some(Self {
            pool,
            max_candidates: cap(options.validator_prompt_max_candidates),
            max_chars: cap(options.validator_prompt_max_chars),
            full_log: plan.job.logging.prompt_log_detail != LogDetail::Compact,
        }))
    }

    async fn judge(&self, submission: Submission<'_>, attempt: &mut Attempt) -> Result<Judgement> {
        let Submission {
            example,
            answer,
            attempts,
        } = submission;
        let (target, label) = (target(example), answer.label());
        let by_question = answer
            .responses
            .iter()
            .map(|response| (&response.question, json!(response.value)));
        let answers = answer.has_questions().then(|| by_question.collect());
        let mut question = labelmill_validators::Question::default();
        question.id = &example.id;
        question.attempt = if attempt.batch_id.is_some() {
            attempt.attempt
        } else {
            attempts.0
        };
        question.max_attempts = attempts.1;
        question.batch = attempt.batch_id.is_some();
        question.left_context = &example.left;
        question.node = &example.node;
        question.right_context = &example.right;
        question.info = &example.info;
        question.truth = example.truth();
        question.focus = target.focus;
        question.target = &target.text;
        question.label = &label;
        question.answers = answers.as_ref();
        question.confidence = answer.confidence();
        question.explanation = &answer.explanation;
        question.node_echo = &answer.node_echo;
        question.span_source = &answer.span_source;
        question.raw_response = attempt
            .response
            .as_ref()
            .and_then(|response| response.text.as_deref())
            .unwrap_or("");
        let verdict = self.pool.validate(&question).await?;
        attempt.validator_request = self
            .full_log
            .then(|| to_raw_value(&question).ok())
            .flatten();
        let brief = || to_raw_value(&json!({"action": verdict.action, "reason": verdict.reason}));
        attempt.validator_result = if self.full_log {
            to_raw_value(&verdict)
        } else {
            brief()
        }
        .ok();
        let first_question = answer.responses.first().filter(|_| answer.has_questions());
        let first_question = first_question.map(|response| response.question.as_str());
        Ok(match verdict.action {
            Action::Accept => Judgement::Accept {
                label: verdict.label,
                reason: verdict.reason,
            },
            _ => Judgement::Retry {
                follow_up: verdict.follow_up(first_question, self.max_candidates, self.max_chars),
                reason: verdict.reason,
            },
        })
    }
}

impl Checker for Validator {
    fn check<'a>(
        &'a self,
        submission: Submission<'a>,
        attempt: &'a mut Attempt,
    ) -> Local<'a, Result<Judgement>> {
        Box::pin(self.judge(submission, attempt))
    }
}

/// Reads and indexes the lexicon of a bundled validator.
pub fn load_builtin(builtin: Builtin) -> Result<labelmill_validators::Checker> {
    let path = builtin.lexicon().to_owned();
    let text = crate::dataset::read_text(&path)
        .context("--lexicon must name your own lexicon (none is bundled)")?;
    builtin
        .load(&text)
        .with_context(|| format!("cannot use the lexicon {}", path.display()))
}

/// The variables that no child may inherit: any provider's credentials, and whatever holds this one's.
pub fn secret_variables(model: &Model) -> Vec<OsString> {
    let is_secret = |name: &str, value: &str| {
        is_credential(name)
            || [model]
                .into_iter()
                .chain(model.stronger.as_deref())
                .filter_map(Model::endpoint)
                .any(|endpoint| endpoint.key_var() == name)
            || model.mask(value) != value
    };
    let secrets = std::env::vars_os()
        .filter(|(name, value)| is_secret(&name.to_string_lossy(), &value.to_string_lossy()));
    secrets.map(|(name, _)| name).collect()
}
