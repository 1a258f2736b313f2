//! Options about a harness, which is a program that answers in a model's place, and about its sandbox.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::{Job, Scorer, usage, values};

#[derive(Clone, Debug, Args, Serialize)]
#[command(
    rename_all = "snake_case",
    next_help_heading = "Harnesses and sandboxes"
)]
pub struct Harnessing {
    /// A program that answers each row; {problem}, {model}, {base_url} and {system_prompt} are filled in
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    pub agent_command: Vec<String>,
    /// A variable that it is given, such as a key
    #[arg(long, value_name = "VARIABLE", value_parser = variable)]
    pub agent_env: Vec<String>,
    /// Confine it: bubblewrap, podman or docker
    #[arg(long, value_name = "NAME", value_parser = SandboxKind::parse)]
    pub sandbox: Option<SandboxKind>,
    /// Let it use this machine's network
    #[arg(long)]
    pub sandbox_network: bool,
    /// A file or folder that it may read
    #[arg(long, value_name = "PATH")]
    #[serde(serialize_with = "values::store_paths")]
    pub sandbox_mount: Vec<PathBuf>,
    /// podman, docker: the image
    #[arg(long, value_name = "NAME")]
    pub sandbox_image: Option<String>,
    /// The most memory for one task
    #[arg(long, value_name = "MB", default_value_t = 4096, value_parser = clap::value_parser!(u32).range(16..))]
    pub sandbox_memory_mb: u32,
    /// The most processes and threads for one task
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = clap::value_parser!(u32).range(4..))]
    pub sandbox_processes: u32,
    /// How often a sandbox that fails to start is tried again
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub sandbox_retries: u32,
    /// Stop, and never go on without a sandbox
    #[arg(long)]
    pub strict_isolation: bool,
    /// The command scorer runs code that the model wrote, and so goes in the sandbox
    #[arg(long)]
    pub scorer_executes_code: bool,
    /// A file or folder that only that scorer may read
    #[arg(long, value_name = "PATH")]
    #[serde(serialize_with = "values::store_paths")]
    pub scorer_mount: Vec<PathBuf>,
    /// Agree to that scorer being run
    #[arg(long)]
    #[serde(skip)]
    pub acknowledge_code_execution: bool,
    /// Files with gold answers that no option names, such as the config.
    #[arg(skip)]
    #[serde(skip)]
    pub sources: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxKind {
    Bubblewrap,
    Podman,
    Docker,
}

impl SandboxKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Podman => "podman",
            Self::Docker => "docker",
        }
    }

    pub fn parse(name: &str) -> Result<Self, &'static str> {
        match name.to_lowercase().as_str() {
            "bubblewrap" | "bwrap" => Ok(Self::Bubblewrap),
            "podman" => Ok(Self::Podman),
            "docker" => Ok(Self::Docker),
            "rock" => Err("ROCK sandboxes are not supported; use bubblewrap, podman or docker"),
            _ => Err("the sandboxes are bubblewrap, podman and docker"),
        }
    }
}

fn variable(name: &str) -> Result<String, &'static str> {
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_name {
        Ok(name.to_owned())
    } else {
        Err("give the name of a variable alone, with no $ and no value")
    }
}

impl Harnessing {
    pub fn is_on(&self) -> bool {
        !self.agent_command.is_empty()
    }

    pub fn mentions(&self, placeholder: &str) -> bool {
        self.agent_command
            .iter()
            .any(|word| word.contains(placeholder))
    }

    /// Whether `name` is an option of the sandbox, which `regrade` has too.
    pub fn is_of_sandbox(name: &str) -> bool {
        name.starts_with("sandbox")
            || ["strict_isolation", "acknowledge_code_execution"].contains(&name)
    }
}

impl Job {
    /// Fills in what a harness implies, and refuses what cannot go together.
    pub(super) fn settle_harness(&mut self) -> Result<(), crate::Error> {
        let spending = &self.spending;
        let for_requests = [
            (self.is_cascade(), "--escalate_model"),
            (self.tools.timeout_probe, "--timeout_probe"),
            (spending.prompt_batch_size > 1, "--prompt_batch_size"),
            (spending.batch_api, "--batch_api"),
            (spending.response_cache.is_some(), "--response_cache"),
            (spending.create_gemini_cache, "--create_gemini_cache"),
            (spending.max_cost.is_some(), "--max_cost"),
            (spending.price.is_some(), "--price"),
        ];
        if let Some((_, flag)) = for_requests
            .iter()
            .find(|(is_set, _)| *is_set && self.harness.is_on())
        {
            return Err(usage(format!(
                "a harness makes its own requests, so {flag} cannot apply; leave it out"
            )));
        }
        let Self {
            harness,
            connection,
            grading,
            ..
        } = self;
        let (is_on, has_sandbox) = (harness.is_on(), harness.sandbox.is_some());
        let has_program = grading.scorer == Some(Scorer::Command);
        // Without a harness, a sandbox can only be meant for the scorer.
        harness.scorer_executes_code |=
            has_program && (harness.acknowledge_code_execution || has_sandbox && !is_on);
        let runs_code = harness.scorer_executes_code;
        let is_container = harness
            .sandbox
            .is_some_and(|kind| kind != SandboxKind::Bubblewrap);
        let rules = [
            (
                runs_code && !has_program,
                "--scorer_executes_code is for the command scorer",
            ),
            (
                runs_code && !has_sandbox,
                "a scorer that runs model-written code needs a sandbox, such as bubblewrap, and --acknowledge_code_execution",
            ),
            (
                !runs_code && !harness.scorer_mount.is_empty(),
                "--scorer_mount is for a scorer that executes code",
            ),
            (
                !is_on && !harness.agent_env.is_empty(),
                "--agent_env is for a harness; name one with --agent_command",
            ),
            (
                has_sandbox && !is_on && !runs_code,
                "direct_llm runs no code, so it has no use for a sandbox; leave that out",
            ),
            (
                (is_on || has_program) && harness.strict_isolation && !has_sandbox,
                "strict_isolation is set, but no sandbox is named",
            ),
            (
                !has_sandbox && (harness.sandbox_network || !harness.sandbox_mount.is_empty()),
                "the sandbox's options are set, but no sandbox is named",
            ),
            (
                is_container && harness.sandbox_image.is_none(),
                "a container needs --sandbox_image (sandbox.config.image)",
            ),
            (
                !is_container && harness.sandbox_image.is_some(),
                "an image is for the sandboxes podman and docker",
            ),
            (
                is_on && connection.provider.as_deref() == Some(super::BASELINE),
                "the baseline is no harness; drop --provider",
            ),
        ];
        if let Some((_, broken)) = rules.iter().find(|(is_broken, _)| *is_broken) {
            return Err(usage(broken));
        }
        if is_on {
            connection
                .provider
                .get_or_insert_with(|| "command".to_owned());
        }
        if is_on && !harness.mentions("{model}") {
            connection.model.get_or_insert_with(|| "agent".to_owned());
        }
        Ok(())
    }
}
