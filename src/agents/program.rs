//! The program of a harness: its words and variables, and how to read what it prints.

use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use labelmill_providers::{Env, Finish, Reply, Usage, is_credential, is_loopback};
use serde_json::{Value, json};

use super::preset::Preset;
use super::sandbox::{self, End, Finished};
use crate::engine::Call;
use crate::job::{Configuration, Job, usage};
use labelmill_codebook::printed_object;

/// A shorter value is a stand-in, and hiding it would garble answers.
const MIN_SECRET_LENGTH: usize = 8;
const USUAL_BASE_URL: &str = "https://api.openai.com/v1";

pub struct Program {
    /// With their placeholders.
    pub words: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub preset: Option<Preset>,
    /// The placeholders that are the same for every task.
    constants: [(&'static str, String); 3],
    secrets: Secrets,
}

/// The values that are kept out of all that is stored.
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn among(variables: &[(String, String)]) -> Self {
        let secret = variables.iter().filter(|variable| is_secret(variable));
        Self(secret.map(|(_, value)| value.clone()).collect())
    }

    pub fn hide(&self, text: &mut String) {
        for secret in &self.0 {
            *text = text.replace(secret, "***");
        }
    }
}

fn is_secret((name, value): &(String, String)) -> bool {
    is_credential(name) && value.len() >= MIN_SECRET_LENGTH && !Path::new(value).exists()
}

/// The variables of `--agent_env`, with their values.
pub fn granted(job: &Job, env: &Env) -> Result<Vec<(String, String)>> {
    let mut variables = Vec::new();
    for name in &job.harness.agent_env {
        let unset = || format!("the harness is granted {name}, which is not set here or in .env");
        match env.get(name) {
            None if job.orders.dry_run => tracing::warn!("{}", unset()),
            value => variables.push((name.clone(), value.with_context(unset)?.to_owned())),
        }
    }
    Ok(variables)
}

impl Program {
    pub fn new(job: &Job, env: &Env) -> Result<Self> {
        let (options, connection) = (&job.harness, &job.connection);
        for (placeholder, value, flag) in [
            ("{model}", &connection.model, "--model"),
            ("{base_url}", &connection.base_url, "--base_url"),
        ] {
            if options.mentions(placeholder) && value.is_none() {
                let unset = format!("the command has {placeholder}, but no {flag} is given");
                ensure!(job.orders.dry_run, usage(unset));
                tracing::warn!("{unset}");
            }
        }
        let mut variables = granted(job, env)?;
        let preset = options.agent.map(|agent| Preset::find(agent.name()));
        let preset = preset.transpose()?.flatten();
        let words = match &preset {
            Some(preset) => {
                let (base_url, key) = address_and_key(job, env)?;
                variables.extend(preset.variables(connection.model(), base_url, &key));
                preset.command.clone()
            }
            None => sandbox::words(&options.agent_command)
                .map_err(|error| usage(format!("--agent_command: {error}")))?,
        };
        refuse_stored_secrets(job, &variables)?;
        warn_of_unused(job);
        let text = |value: &Option<String>| value.clone().unwrap_or_default();
        Ok(Self {
            words,
            secrets: Secrets::among(&variables),
            variables,
            preset,
            constants: [
                ("{model}", connection.model().to_owned()),
                ("{base_url}", text(&connection.base_url)),
                ("{system_prompt}", text(&job.prompting.system_prompt)),
            ],
        })
    }

    /// The words that go before its own.
    pub fn prefix(&self) -> Vec<String> {
        self.preset.as_ref().map(Preset::prefix).unwrap_or_default()
    }

    /// How to get it, as the end of a message.
    pub fn advice(&self) -> String {
        let install = |preset: &Preset| format!(" ({})", preset.install);
        self.preset.as_ref().map(install).unwrap_or_default()
    }

    /// In one pass, so that a problem that spells a placeholder stays as it is.
    pub fn fill(&self, mut word: &str, problem: &str) -> String {
        // A preset has a system prompt of its own, so ours goes before the problem.
        let [.., (_, instructions)] = &self.constants;
        let problem = match &self.preset {
            Some(_) if !instructions.is_empty() => &format!("{instructions}\n\n{problem}"),
            _ => problem,
        };
        let constants = self.constants.iter().map(|(name, value)| (*name, &**value));
        let values = constants.chain([("{problem}", problem)]);
        let mut filled = String::new();
        while let Some((at, name, value)) = values
            .clone()
            .filter_map(|(name, value)| Some((word.find(name)?, name, value)))
            .min()
        {
            filled.extend([&word[..at], value]);
            word = &word[at + name.len()..];
        }
        filled + word
    }

    /// Its standard input. Agents such as opencode add that to the prompt, and must not see the problem twice.
    pub fn input(&self, call: &Call, problem: &str) -> String {
        if self.words.iter().any(|word| word.contains("{problem}")) {
            return String::new();
        }
        let (id, sample) = (&call.example.id, call.slot.sample);
        json!({"id": id, "sample_index": sample, "problem": problem}).to_string() + "\n"
    }

    /// Keeps what it printed beside `folder`, and reads it. An error says how it crashed.
    ///
    /// Not inside the folder, where a link could send our writing anywhere.
    pub fn reply(
        &self,
        mut ran: Finished,
        folder: &Path,
        is_problem: bool,
    ) -> Result<Reply, String> {
        for (text, ending) in [
            (&mut ran.stdout, "stdout.txt"),
            (&mut ran.stderr, "stderr.txt"),
        ] {
            self.secrets.hide(text);
            keep(&folder.with_extension(ending), text);
        }
        let finish = match &ran.end {
            End::Exited(status) if status.success() => Finish::Stop,
            End::TimedOut => Finish::Length,
            End::Exited(status) => {
                let reported = self
                    .preset
                    .as_ref()
                    .and_then(|preset| preset.error(&ran.stdout));
                let why = reported.as_deref().unwrap_or(ran.last_error_line());
                return Err(format!("the harness failed ({status}): {why}"));
            }
            End::Exceeded(limit) => return Err(format!("the harness {limit}")),
        };
        let mut object = match &self.preset {
            Some(preset) => preset.read(&ran.stdout, is_problem),
            None => printed_object(&ran.stdout).unwrap_or_default().into(),
        };
        let trajectory = object["trajectory"].take();
        if !trajectory.is_null() {
            keep_trajectory(folder, &trajectory);
        }
        let text = if self.preset.is_some() {
            object.to_string()
        } else {
            ran.stdout
        };
        let (used, mut reply) = (&object["usage"], Reply::new(text));
        // No sum of such counts overflows.
        let tokens = |name: &str| used[name].as_u64().filter(|count| *count < 1 << 40);
        reply.usage = Usage::new(
            tokens("prompt_tokens").or(tokens("input_tokens")),
            tokens("completion_tokens").or(tokens("output_tokens")),
        );
        reply.usage.total = tokens("total_tokens").or(reply.usage.total);
        reply.cost_usd = used["cost_usd"]
            .as_f64()
            .filter(|usd| (0.0..1e9).contains(usd));
        (reply.finish, reply.served_model) = (finish, object["model"].as_str().map(str::to_owned));
        Ok(reply)
    }
}

/// Where a preset sends its requests, and with which key. A server of one's own may need none.
fn address_and_key<'a>(job: &'a Job, env: &Env) -> Result<(&'a str, String)> {
    let connection = &job.connection;
    ensure!(
        connection.model.is_some() || job.orders.dry_run,
        usage("name the harness's model with --model")
    );
    let base_url = connection.base_url.as_deref().unwrap_or(USUAL_BASE_URL);
    let url =
        reqwest::Url::parse(base_url).map_err(|_| usage("--base_url is not a web address"))?;
    ensure!(
        url.scheme() == "https" || is_loopback(&url) || connection.allow_insecure_http,
        usage("plain HTTP is for this machine only; use https://, or add --allow_insecure_http")
    );
    let is_reached = match job.harness.has_tasks() {
        true => job.harness.sandbox_network || !is_loopback(&url),
        false => job.harness.sandbox_network,
    };
    ensure!(
        is_reached,
        usage(
            "the harness could not reach its model; add --sandbox_network (sandbox.config.network)"
        )
    );
    let variable = connection
        .api_key_var
        .as_deref()
        .unwrap_or("OPENAI_API_KEY");
    let key = match (&job.experiment.keys.agent, &connection.api_key_file) {
        _ if connection.no_auth => Some("EMPTY".to_owned()),
        (Some(key), _) => Some(key.clone()),
        (None, Some(file)) => Some(crate::dataset::read_text(file)?.trim().to_owned()),
        (None, None) => env.get(variable).map(str::to_owned),
    };
    let is_optional = connection.base_url.is_some() && connection.api_key_var.is_none();
    ensure!(
        key.is_some() || is_optional || job.orders.dry_run,
        "the harness needs a key; set {variable}, here or in .env"
    );
    Ok((base_url, key.unwrap_or_else(|| "EMPTY".to_owned())))
}

/// The command and the address are stored as they are, so that a resumed run is the same.
fn refuse_stored_secrets(job: &Job, variables: &[(String, String)]) -> Result<()> {
    let base_url = &job.connection.base_url;
    let stored = job.harness.agent_command.iter().chain(base_url);
    let inherited = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    for (name, value) in inherited.chain(variables.iter().cloned()).filter(is_secret) {
        let is_there = value.len() >= 2 * MIN_SECRET_LENGTH
            && stored.clone().any(|word| word.contains(&value));
        ensure!(
            !is_there,
            "the command holds the value of {name}, which would be logged; grant it by name with --agent_env"
        );
    }
    ensure!(
        base_url
            .as_ref()
            .is_none_or(|url| !url.contains(['@', '?'])),
        "a harness's base URL is logged, so it cannot have a login or a query; grant a variable with --agent_env"
    );
    Ok(())
}

fn warn_of_unused(job: &Job) {
    const USED: [&str; 7] = [
        "provider",
        "model",
        "agent",
        "agent_command",
        "template",
        "label_set",
        "no_explanation",
    ];
    let takes_prompt = job.harness.agent.is_some() || job.harness.mentions("{system_prompt}");
    let is_used = |name: &&str| USED.contains(name) || *name == "system_prompt" && takes_prompt;
    let configuration = Configuration::of(&job.config());
    let names = configuration.settings().keys().map(String::as_str);
    let unused: Vec<_> = names.filter(|name| !is_used(name)).collect();
    if !unused.is_empty() {
        tracing::warn!(
            "a harness makes its own requests, and is not told of {}",
            unused.join(", ")
        );
    }
}

pub fn keep_trajectory(folder: &Path, trajectory: &Value) {
    keep(
        &folder.with_extension("trajectory.json"),
        &format!("{trajectory:#}\n"),
    );
}

/// The answer is in the log, so a copy that cannot be written costs no task.
pub fn keep(path: &Path, text: &str) {
    if text.is_empty() {
        let _ = fs::remove_file(path);
    } else if let Err(error) = fs::write(path, text) {
        tracing::warn!("cannot write {}: {error}", path.display());
    }
}
