//! Harbor's task format: a folder with `task.toml`, `instruction.md`, `environment/`, `tests/` and `solution/`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use toml::Value;

use crate::bundle::{digest, files_below};
use crate::dataset::read_text;
use crate::figures::hex;

const CONFIG: &str = "task.toml";
/// Harbor's own downloads put each task a few folders deep.
const MAX_DEPTH: usize = 4;
const USUAL_TIMEOUT_SECONDS: f64 = 600.0;

#[derive(Debug)]
pub struct ContainerTask {
    /// The name of its folder.
    pub id: String,
    pub folder: PathBuf,
    pub config: Config,
}

/// Keys that change nothing about how a task runs are ignored.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    metadata: toml::Table,
    pub environment: Environment,
    pub agent: Phase,
    pub verifier: Phase,
    pub solution: Phase,
    steps: Vec<Value>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Environment {
    pub docker_image: Option<String>,
    build_timeout_sec: Option<f64>,
    pub cpus: Option<f64>,
    memory_mb: Option<u64>,
    storage_mb: Option<u64>,
    /// The older spellings, as in `2G`.
    memory: Option<String>,
    storage: Option<String>,
    pub workdir: Option<String>,
    pub env: BTreeMap<String, String>,
    pub healthcheck: Option<Healthcheck>,
    network_mode: Option<String>,
    allow_internet: Option<bool>,
    os: Option<String>,
    gpus: u32,
    tpu: Option<Value>,
    mcp_servers: Vec<Value>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Phase {
    timeout_sec: Option<f64>,
    user: Option<Value>,
    pub env: BTreeMap<String, String>,
    network_mode: Option<String>,
    environment_mode: Option<String>,
    environment: Option<Value>,
}

#[derive(Debug, Deserialize)]
pub struct Healthcheck {
    pub command: String,
    pub interval_sec: Option<f64>,
    pub timeout_sec: Option<f64>,
    pub start_period_sec: Option<f64>,
    pub retries: Option<u32>,
}

pub fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.min(1e8)).unwrap_or_default()
}

impl Phase {
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout_sec.map(duration)
    }

    /// A name or a number.
    pub fn user(&self) -> Option<String> {
        let user = self.user.as_ref()?;
        Some(
            user.as_str()
                .map_or_else(|| user.to_string(), str::to_owned),
        )
    }
}

impl Environment {
    pub fn build_timeout(&self) -> Duration {
        duration(self.build_timeout_sec.unwrap_or(USUAL_TIMEOUT_SECONDS))
    }

    pub fn memory_mb(&self) -> Option<u64> {
        self.memory_mb.or_else(|| megabytes(self.memory.as_ref()?))
    }

    pub fn storage_mb(&self) -> Option<u64> {
        self.storage_mb
            .or_else(|| megabytes(self.storage.as_ref()?))
    }

    fn network_mode(&self) -> &str {
        let older = if self.allow_internet == Some(false) {
            "no-network"
        } else {
            "public"
        };
        self.network_mode.as_deref().unwrap_or(older)
    }

    pub fn has_network(&self) -> bool {
        self.network_mode() == "public"
    }
}

fn megabytes(size: &str) -> Option<u64> {
    let size = size.trim().to_uppercase();
    let mut units = [('G', 1024.0), ('M', 1.0), ('K', 1.0 / 1024.0)].into_iter();
    units.find_map(|(unit, each)| {
        Some((size.strip_suffix(unit)?.parse::<f64>().ok()? * each) as u64)
    })
}

impl ContainerTask {
    /// The tasks in or under `root`, by ID.
    pub fn find_all(root: &Path) -> Result<BTreeMap<String, Self>> {
        let (mut tasks, mut folders) = (BTreeMap::new(), vec![(crate::paths::absolute(root)?, 0)]);
        while let Some((folder, depth)) = folders.pop() {
            if folder.join(CONFIG).is_file() {
                let task = Self::read(&folder)
                    .with_context(|| folder.join(CONFIG).display().to_string())?;
                if let Some(other) = tasks.insert(task.id.clone(), task) {
                    let (id, one, other) = (other.id, folder.display(), other.folder.display());
                    bail!("two tasks are called {id}: {one} and {other}");
                }
            } else if depth < MAX_DEPTH {
                let entries = fs::read_dir(&folder)
                    .with_context(|| format!("cannot read {}", folder.display()))?;
                let shown = entries
                    .flatten()
                    .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
                let inner = shown.map(|entry| entry.path()).filter(|path| path.is_dir());
                folders.extend(inner.map(|path| (path, depth + 1)));
            }
        }
        ensure!(
            !tasks.is_empty(),
            "no folder in {} has a {CONFIG}",
            root.display()
        );
        Ok(tasks)
    }

    fn read(folder: &Path) -> Result<Self> {
        let config: Config = toml::from_str(&read_text(&folder.join(CONFIG))?)?;
        for size in config
            .environment
            .memory
            .iter()
            .chain(&config.environment.storage)
        {
            ensure!(
                megabytes(size).is_some(),
                "{size} is no size such as 2G or 512M"
            );
        }
        Ok(Self {
            id: folder
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            folder: folder.to_owned(),
            config,
        })
    }

    /// Without the canary lines at its top, which mark the file and are not for the agent.
    pub fn instruction(&self) -> Result<String> {
        if !self.config.steps.is_empty() {
            return Ok("A task in several steps.".to_owned());
        }
        let file = self.folder.join("instruction.md");
        let is_canary = |line: &str| {
            let is_comment =
                line.starts_with('#') || line.starts_with("<!--") && line.ends_with("-->");
            is_comment && line.to_lowercase().contains("canary")
        };
        let text = read_text(&file)?;
        let lines = text
            .split_inclusive('\n')
            .skip_while(|line| is_canary(line.trim()));
        let instruction = lines.collect::<String>().trim().to_owned();
        ensure!(!instruction.is_empty(), "{} is empty", file.display());
        Ok(instruction)
    }

    pub fn category(&self) -> &str {
        let category = self.config.metadata.get("category");
        category.and_then(Value::as_str).unwrap_or_default()
    }

    pub fn test_timeout(&self) -> Duration {
        self.config
            .verifier
            .timeout()
            .unwrap_or(duration(USUAL_TIMEOUT_SECONDS))
    }

    pub fn environment(&self) -> PathBuf {
        self.folder.join("environment")
    }

    pub fn has_dockerfile(&self) -> bool {
        self.environment().join("Dockerfile").is_file()
    }

    /// The SHA-256 of those of its files and folders that are named.
    pub fn digest(&self, parts: &[&str]) -> Result<String> {
        let mut hash = Sha256::new();
        for part in parts {
            let path = self.folder.join(part);
            let files = if path.is_dir() {
                files_below(&path)?
            } else {
                vec![(String::new(), path)]
            };
            for (name, file) in files.iter().filter(|(_, file)| file.is_file()) {
                hash.update(format!("{part}/{name}\0{}\0", digest(file)?.sha256));
            }
        }
        Ok(hex(&hash.finalize()))
    }

    /// Why it cannot be run as its author meant, if so.
    pub fn obstacle(&self) -> Option<&'static str> {
        let Config {
            environment,
            agent,
            verifier,
            steps,
            ..
        } = &self.config;
        let network = environment.network_mode();
        let mut phases = [agent, verifier]
            .into_iter()
            .filter_map(|phase| phase.network_mode.as_ref());
        let is_linux = environment
            .os
            .as_ref()
            .is_none_or(|os| os.eq_ignore_ascii_case("linux"));
        let is_separate = verifier.environment.is_some()
            || verifier.environment_mode.as_deref() == Some("separate");
        let obstacles = [
            (!steps.is_empty(), "has several steps"),
            (
                self.environment().join("docker-compose.yaml").exists(),
                "needs Docker Compose",
            ),
            (!is_linux, "is not for Linux"),
            (
                environment.gpus > 0 || environment.tpu.is_some(),
                "needs an accelerator",
            ),
            (!environment.mcp_servers.is_empty(), "needs MCP servers"),
            (is_separate, "tests in a separate environment"),
            (
                !["public", "no-network"].contains(&network),
                "needs an allowlist of hosts",
            ),
            (
                phases.any(|mode| mode != network),
                "changes its network between phases",
            ),
            (
                !self.folder.join("tests/test.sh").is_file(),
                "has no tests/test.sh",
            ),
            (
                environment.docker_image.is_none() && !self.has_dockerfile(),
                "has neither a docker_image nor environment/Dockerfile",
            ),
        ];
        obstacles
            .into_iter()
            .find_map(|(applies, why)| applies.then_some(why))
    }
}

/// A task's variables. `${NAME}` and `${NAME:-default}` read only those that the user has `granted`.
pub fn variables(
    declared: &BTreeMap<String, String>,
    granted: &[(String, String)],
) -> Result<Vec<(String, String)>> {
    let resolve = |(name, value): (&String, &String)| {
        let Some(reference) = value
            .strip_prefix("${")
            .and_then(|rest| rest.strip_suffix('}'))
        else {
            return Ok((name.clone(), value.clone()));
        };
        let (source, default) = match reference.split_once(":-") {
            Some((source, default)) => (source, Some(default)),
            None => (reference, None),
        };
        let given = granted.iter().find(|(name, _)| name == source);
        let value = given.map(|(_, value)| value.as_str()).or(default);
        let value = value.with_context(|| {
            format!("it reads the variable {source}; grant that with --agent_env")
        })?;
        Ok((name.clone(), value.to_owned()))
    };
    declared.iter().map(resolve).collect()
}
