//! Options about a harness, which is a program that answers in a model's place, and about its sandbox.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Mark::*;
use super::check::first_broken;
use super::option::options;
use super::{Job, Scorer};

options! {
    /// A program that answers in the model's place, and its sandbox.
    pub struct Harnessing ("Harnesses and sandboxes") {
        /// A program that answers each row; {problem}, {model}, {base_url} and {system_prompt} are filled in
        #[option(value("COMMAND"), marks(&[FreeText]))]
        pub agent_command: Vec<String>,
        /// A harness by name, in place of a command
        #[option(value("NAME"), conflicts(&["agent_command"]))]
        pub agent: Option<Agent>,
        /// The most replies that a model has for one task in a container
        #[option(value("N"), at_least(1))]
        pub max_steps: u32 = 50,
        /// The folder of a config's tasks in containers
        #[option(value("FOLDER"), marks(&[Hidden]))]
        pub container_tasks: Option<PathBuf>,
        /// Keep each task's patch, for the official SWE-bench harness
        #[option(marks(&[Hidden]))]
        pub swe_predictions: bool,
        /// A variable that it is given, such as a key
        #[option(value("VARIABLE"), normalized(variable))]
        pub agent_env: Vec<String>,
        /// Confine it: bubblewrap, podman, docker or rock
        #[option(value("NAME"), marks(&[OfSandbox]))]
        pub sandbox: Option<SandboxKind>,
        /// Let it use this machine's network
        #[option(parent("sandbox"), marks(&[OfSandbox]))]
        pub sandbox_network: bool,
        /// A file or folder that it may read
        #[option(value("PATH"), parent("sandbox"), marks(&[OfSandbox]))]
        pub sandbox_mount: Vec<PathBuf>,
        /// rock: the address of its admin service [default: ROCK_BASE_URL]
        #[option(value("URL"), parent("sandbox"), marks(&[OfSandbox]))]
        pub sandbox_url: Option<String>,
        /// podman, docker, rock: the image
        #[option(value("NAME"), parent("sandbox"), marks(&[OfSandbox]))]
        pub sandbox_image: Option<String>,
        /// The most memory for one task
        #[option(value("MB"), at_least(16), parent("sandbox"), marks(&[OfSandbox]))]
        pub sandbox_memory_mb: u32 = 4096,
        /// The most processes and threads for one task
        #[option(value("N"), at_least(4), parent("sandbox"), marks(&[OfSandbox]))]
        pub sandbox_processes: u32 = 512,
        /// How often a sandbox that fails to start is tried again
        #[option(value("N"), parent("sandbox"), marks(&[OfSandbox]))]
        pub sandbox_retries: u32 = 1,
        /// Refuse to run a harness or a scorer program if no sandbox is named
        #[option(parent("sandbox"), marks(&[OfSandbox]))]
        pub strict_isolation: bool,
        /// The command scorer runs code that the model wrote, and so goes in the sandbox
        #[option(marks(&[OfScorer]))]
        pub scorer_executes_code: bool,
        /// A file or folder that only that scorer may read
        #[option(value("PATH"), marks(&[OfScorer]))]
        pub scorer_mount: Vec<PathBuf>,
        /// Agree to that scorer being run
        #[option(parent("scorer_command"), marks(&[OfSandbox, NotStored]))]
        pub acknowledge_code_execution: bool,
    }
    and {
        /// Files with gold answers that no option names, such as the config.
        pub sources: Vec<PathBuf>,
    }
}

/// A way to confine a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxKind {
    /// Linux namespaces, with no image
    Bubblewrap,
    /// A Podman container
    Podman,
    /// A Docker container
    Docker,
    /// A sandbox of a ROCK service
    Rock,
}

/// A harness that is known by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Agent {
    /// The OpenCode CLI
    Opencode,
    /// The OpenClaw CLI
    Openclaw,
    /// The ZeroClaw CLI
    Zeroclaw,
    /// Runs a container task's own solution
    Oracle,
    /// Does nothing in a container task
    Nop,
}

impl Agent {
    /// The name as it is typed.
    pub fn name(self) -> &'static str {
        match self {
            Self::Opencode => "opencode",
            Self::Openclaw => "openclaw",
            Self::Zeroclaw => "zeroclaw",
            Self::Oracle => "oracle",
            Self::Nop => "nop",
        }
    }

    fn uses_model(self) -> bool {
        !matches!(self, Self::Oracle | Self::Nop)
    }
}

impl SandboxKind {
    /// The name as it is typed.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Podman => "podman",
            Self::Docker => "docker",
            Self::Rock => "rock",
        }
    }

    pub(crate) fn parse(name: &str) -> Result<Self, &'static str> {
        match name.to_lowercase().as_str() {
            "bubblewrap" | "bwrap" => Ok(Self::Bubblewrap),
            "podman" => Ok(Self::Podman),
            "docker" => Ok(Self::Docker),
            "rock" => Ok(Self::Rock),
            _ => Err("the sandboxes are bubblewrap, podman, docker and rock"),
        }
    }
}

fn variable(name: &str) -> Result<String, String> {
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_name {
        Ok(name.to_owned())
    } else {
        Err("give the name of a variable alone, with no $ and no value".to_owned())
    }
}

impl Harnessing {
    pub(crate) fn is_on(&self) -> bool {
        !self.agent_command.is_empty() || self.agent.is_some()
    }

    /// Whether the rows are tasks in containers.
    pub(crate) fn has_tasks(&self) -> bool {
        self.container_tasks.is_some()
    }

    /// Whether a stored `run_config` had a harness.
    pub(crate) fn is_on_in(config: &serde_json::Map<String, serde_json::Value>) -> bool {
        let command = config
            .get("agent_command")
            .and_then(|words| words.as_array());
        command.is_some_and(|words| !words.is_empty())
            || config.get("agent").is_some_and(|name| name.is_string())
    }

    pub(crate) fn mentions(&self, placeholder: &str) -> bool {
        self.agent_command
            .iter()
            .any(|word| word.contains(placeholder))
    }

    /// Whether `name` is an option of the sandbox, which `regrade` has too.
    pub(crate) fn is_of_sandbox(name: &str) -> bool {
        Job::is_marked(name, OfSandbox)
    }
}

impl Job {
    /// Fills in what a harness implies, and refuses what cannot go together.
    pub(super) fn settle_harness(&mut self) -> crate::Result<()> {
        self.check_agent()?;
        let Self {
            harness,
            connection,
            grading,
            ..
        } = self;
        let (is_on, has_sandbox) = (harness.is_on(), harness.sandbox.is_some());
        let has_tasks = harness.has_tasks();
        let has_program = grading.scorer == Some(Scorer::Command) && grading.function.is_none();
        // Without a harness, a sandbox can only be meant for the scorer.
        harness.scorer_executes_code |= has_program
            && (harness.acknowledge_code_execution || has_sandbox && !is_on && !has_tasks);
        let runs_code = harness.scorer_executes_code;
        let is_container = harness
            .sandbox
            .is_some_and(|kind| kind != SandboxKind::Bubblewrap);
        first_broken(&[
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
                !is_on && !has_tasks && !harness.agent_env.is_empty(),
                "--agent_env is for a harness; name one with --agent_command",
            ),
            (
                has_sandbox && !is_on && !runs_code && !has_tasks,
                "direct_llm runs no code, so it has no use for a sandbox; leave that out",
            ),
            (
                (is_on && !has_tasks || has_program) && harness.strict_isolation && !has_sandbox,
                "strict_isolation is set, but no sandbox is named",
            ),
            (
                !has_sandbox
                    && !has_tasks
                    && (harness.sandbox_network || !harness.sandbox_mount.is_empty()),
                "the sandbox's options are set, but no sandbox is named",
            ),
            (
                is_container && (!has_tasks || runs_code) && harness.sandbox_image.is_none(),
                "a container needs --sandbox_image (sandbox.config.image)",
            ),
            (
                !is_container && harness.sandbox_image.is_some(),
                "an image is for the sandboxes podman, docker and rock",
            ),
            (
                has_tasks && !runs_code && harness.sandbox_image.is_some(),
                "each task names its own image; leave --sandbox_image out",
            ),
            (
                runs_code && harness.sandbox == Some(SandboxKind::Rock),
                "a scorer cannot run in ROCK, which would not show it the artifacts; use bubblewrap, podman or docker",
            ),
            (
                harness.sandbox_url.is_some() && harness.sandbox != Some(SandboxKind::Rock),
                "--sandbox_url is for the sandbox rock",
            ),
            (
                is_on && connection.provider.as_deref() == Some(super::BASELINE),
                "the baseline is no harness; drop --provider",
            ),
        ])?;
        if is_on {
            connection
                .provider
                .get_or_insert_with(|| "command".to_owned());
        }
        match harness.agent {
            Some(agent) if !agent.uses_model() => connection.model = Some(agent.name().to_owned()),
            None if is_on && !harness.mentions("{model}") => {
                connection.model.get_or_insert_with(|| "agent".to_owned());
            }
            _ => {}
        }
        Ok(())
    }

    /// The rules of named harnesses, and of tasks in containers.
    fn check_agent(&self) -> crate::Result<()> {
        let (harness, spending) = (&self.harness, &self.spending);
        let (has_tasks, uses_model) = (harness.has_tasks(), harness.agent.map(Agent::uses_model));
        let provider = self.connection.provider.as_deref();
        let reshapes_requests = spending.batch_api
            || spending.prompt_batch_size > 1
            || spending.response_cache.is_some()
            || spending.create_gemini_cache
            || self.is_cascade()
            || self.tools.timeout_probe;
        first_broken(&[
            (
                uses_model == Some(false) && !has_tasks,
                "oracle and nop are for tasks in containers, as in the benchmark called harbor",
            ),
            (
                uses_model == Some(true) && !has_tasks && harness.sandbox.is_none(),
                "this harness runs whatever commands its model writes, so it needs a --sandbox, such as bubblewrap",
            ),
            (
                uses_model == Some(true)
                    && provider
                        .is_some_and(|name| !["command", "openai", "compatible"].contains(&name)),
                "a harness takes an OpenAI-compatible --base_url and --api_key_var, and no --provider",
            ),
            (
                harness.max_steps != Harnessing::default().max_steps
                    && (!has_tasks || harness.is_on()),
                "--max_steps is for direct_llm on tasks in containers",
            ),
            (
                has_tasks && harness.sandbox == Some(SandboxKind::Bubblewrap),
                "these tasks need their images: use the sandbox podman, docker or rock",
            ),
            (
                has_tasks && reshapes_requests,
                "tasks in containers go step by step, so batch jobs, packs, caches, cascades and --timeout_probe cannot apply",
            ),
        ])
    }
}
