//! podman and docker, through their command lines.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use labelmill_process::Child;
use labelmill_providers::is_credential;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use xxhash_rust::xxh3::xxh3_64;

use super::{CHORE_TIMEOUT, Exec, Network, Settings, Variables};
use crate::agents::sandbox::{
    End, Finished, Launcher, OWNER_LABEL, Task, container_name, end_of, find_program, inside,
    last_error_line,
};
use crate::job::SandboxKind;
use crate::json::{items, plain};

/// A container's first process. It ends with its input, which only we hold, so no container outlives us.
const HOLD: [&str; 3] = ["sh", "-c", "echo; echo labelmill-ready; read -r line"];
const READY: &str = "labelmill-ready";

#[derive(Debug)]
pub struct Engine {
    pub kind: SandboxKind,
    program: PathBuf,
}

pub struct Started {
    name: String,
    client: Child,
}

/// What marks the containers of the output whose artifacts are in `workspaces`.
pub fn owner_of(workspaces: &Path) -> String {
    let path = crate::paths::resolved(workspaces);
    format!("{:016x}", xxh3_64(path.as_os_str().as_encoded_bytes()))
}

impl Engine {
    /// With no `kind`, podman if it is installed, and else docker.
    pub fn find(kind: Option<SandboxKind>) -> Result<Self> {
        let kinds = kind.map_or(vec![SandboxKind::Podman, SandboxKind::Docker], |kind| {
            vec![kind]
        });
        let found = |kind: SandboxKind| {
            Some(Self {
                kind,
                program: find_program(kind.name())?,
            })
        };
        kinds.into_iter().find_map(found).with_context(|| {
            let name = kind.map_or("podman or docker", SandboxKind::name);
            let package = if kind == Some(SandboxKind::Docker) {
                "docker.io"
            } else {
                "podman"
            };
            format!("{name} is not installed; on Debian and Ubuntu, run `apt install {package}`")
        })
    }

    fn is_podman(&self) -> bool {
        self.kind == SandboxKind::Podman
    }

    pub async fn check(&self) -> Result<String> {
        let (version, advice) = match self.is_podman() {
            true => (
                "{{.Version.Version}}",
                "on macOS and Windows, start it with `podman machine start`",
            ),
            false => (
                "{{.Server.Version}}",
                "start Docker Desktop, or run `systemctl start docker`",
            ),
        };
        let words = [
            if self.is_podman() { "info" } else { "version" },
            "--format",
            version,
        ];
        match self.ask_within(&words, Duration::from_secs(30)).await {
            Ok(version) => Ok(version),
            Err(why) => bail!("{} is not up ({why:#}); {advice}", self.kind.name()),
        }
    }

    /// Where images and containers are stored.
    pub async fn storage(&self) -> Result<PathBuf> {
        let field = if self.is_podman() {
            "{{.Store.GraphRoot}}"
        } else {
            "{{.DockerRootDir}}"
        };
        Ok(self.ask(&["info", "--format", field]).await?.into())
    }

    pub async fn has_image(&self, image: &str) -> bool {
        self.ask(&["image", "inspect", "--format={{.Id}}", "--", image])
            .await
            .is_ok()
    }

    pub async fn pull(&self, image: &str, timeout: Duration) -> Result<()> {
        // podman assumes no registry.
        let names_registry = image
            .split_once('/')
            .is_some_and(|(first, _)| first.contains(['.', ':']) || first == "localhost");
        let registry = if names_registry { "" } else { "docker.io/" };
        let words = ["pull", "--quiet", "--", &format!("{registry}{image}")];
        self.ask_within(&words, timeout).await.map(drop)
    }

    /// Gives all that the build printed, whether or not it succeeded.
    pub async fn build(&self, folder: &Path, tag: &str, timeout: Duration) -> Result<Finished> {
        let words = [
            "build",
            "--force-rm",
            "--tag",
            tag,
            &folder.to_string_lossy(),
        ];
        self.run(
            words.map(String::from).into(),
            Vec::new(),
            b"",
            Some(timeout),
        )
        .await
    }

    /// Removes what an earlier run of the same output has left. Its lock must be held.
    pub async fn remove_all_of(&self, owner: &str) -> Result<()> {
        let filter = format!("--filter=label={OWNER_LABEL}={owner}");
        for id in self
            .ask(&["ps", "--all", "--quiet", &filter])
            .await?
            .lines()
        {
            self.remove_named(id).await?;
        }
        Ok(())
    }

    pub(super) async fn start(&self, settings: &Settings) -> Result<Started> {
        let mut words = Vec::new();
        match settings.network {
            Network::None => words.push("--network=none".to_owned()),
            Network::Host => words.push("--network=host".to_owned()),
            Network::Own => {}
        }
        for mount in &settings.mounts {
            words.push(format!("--volume={}:{}:ro", mount.display(), inside(mount)));
        }
        if !settings.mounts.is_empty() {
            // SELinux would deny the mounts, and `:Z` would relabel the user's files for good.
            words.push("--security-opt=label=disable".to_owned());
        }
        words.extend(
            settings
                .workdir
                .iter()
                .map(|folder| format!("--workdir={folder}")),
        );
        words.extend(["--".to_owned(), settings.image.clone()]);
        self.hold(settings, words).await
    }

    /// See [`super::Container::with_private`]. It takes podman's `--rootfs`, on overlay storage.
    pub(super) async fn start_beside(
        &self,
        first: &Started,
        settings: &Settings,
        private: &[&str],
    ) -> Result<Option<Started>> {
        if !self.is_podman() {
            return Ok(None);
        }
        let facts = self.ask(&["container", "inspect", &first.name]).await?;
        let facts = &serde_json::from_str::<Value>(&facts)?[0];
        let Some(root) = facts["GraphDriver"]["Data"]["MergedDir"].as_str() else {
            return Ok(None);
        };
        let config = &facts["Config"];
        let variables = items(&config["Env"]).iter().filter_map(|pair| {
            let (name, value) = pair.as_str()?.split_once('=')?;
            Some((name.to_owned(), value.to_owned()))
        });
        let settings = Settings {
            variables: variables.collect(),
            ..settings.clone()
        };
        let shared =
            ["network", "pid", "ipc"].map(|what| format!("--{what}=container:{}", first.name));
        let mut words = Vec::from(shared);
        words.extend(
            private
                .iter()
                .map(|folder| format!("--tmpfs={folder}:exec,mode=1777,notmpcopyup")),
        );
        words.extend([
            // Linux hides /proc/PID/root from a process that lacks any capability of its target. This one is harmless.
            "--cap-add=WAKE_ALARM".to_owned(),
            "--security-opt=label=disable".to_owned(),
            format!("--workdir={}", plain(&config["WorkingDir"])),
            format!("--user={}", plain(&config["User"])),
            "--rootfs".to_owned(),
            root.to_owned(),
        ]);
        self.hold(&settings, words).await.map(Some)
    }

    /// Starts a container, and waits until it is ready. `last_words` end with its image.
    async fn hold(&self, settings: &Settings, last_words: Vec<String>) -> Result<Started> {
        let (name, memory) = (container_name(), settings.memory_mb);
        let mut command = Command::new(&self.program);
        command
            .args(["run", "--rm", "--interactive", "--pull=never"])
            .args([
                format!("--name={name}"),
                format!("--label={OWNER_LABEL}={}", settings.owner),
                format!("--memory={memory}m"),
                format!("--memory-swap={memory}m"),
                format!("--pids-limit={}", settings.processes),
            ]);
        let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
        command.args(
            settings
                .cpus
                .map(|cpus| format!("--cpus={}", cpus.min(cores))),
        );
        command.args(self.is_podman().then_some("--http-proxy=false"));
        let (flags, secrets) = variable_flags(settings.variables.clone());
        command
            .args(flags)
            .envs(secrets)
            .args(last_words)
            .args(HOLD);
        let errors = tempfile::tempfile()?;
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(errors.try_clone()?);

        let mut client = Child::spawn(command)?;
        let mut lines =
            BufReader::new(client.stdout.take().context("it has no output")?).split(b'\n');
        let ready = async {
            while let Ok(Some(line)) = lines.next_segment().await {
                if line == READY.as_bytes() {
                    return true;
                }
            }
            false
        };
        let is_ready = tokio::time::timeout(CHORE_TIMEOUT, ready).await == Ok(true);
        // Whatever the image's entry point goes on printing must not fill the pipe.
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_segment().await {} });
        let started = Started { name, client };
        if !is_ready {
            let _ = self.remove(started).await;
            bail!("{}", last_error_line(&end_of(&errors, 1 << 16)?));
        }
        Ok(started)
    }

    pub(super) async fn exec(&self, started: &Started, exec: Exec<'_>) -> Result<Finished> {
        let (flags, secrets) = variable_flags(exec.variables);
        let mut words = vec!["exec".to_owned()];
        words.extend((!exec.input.is_empty()).then(|| "--interactive".to_owned()));
        words.extend(exec.user.map(|user| format!("--user={user}")));
        words.extend(
            flags
                .into_iter()
                .chain([started.name.clone()])
                .chain(exec.words),
        );
        self.run(words, secrets, exec.input, exec.timeout).await
    }

    pub(super) async fn upload(
        &self,
        started: &Started,
        folder: &Path,
        target: &str,
    ) -> Result<()> {
        let (from, to) = (
            format!("{}/.", folder.display()),
            format!("{}:{target}", started.name),
        );
        self.ask(&["cp", &from, &to]).await.map(drop)
    }

    pub(super) async fn remove(&self, mut started: Started) -> Result<()> {
        let removed = self.remove_named(&started.name).await;
        started.client.kill().await;
        removed
    }

    async fn remove_named(&self, name: &str) -> Result<()> {
        let mut words = vec!["rm", "--force", "--volumes", name];
        if self.is_podman() {
            words.extend(["--time=0", "--depend", "--ignore"]);
        }
        let removed = self.ask(&words).await;
        // It may have removed itself meanwhile.
        if removed.is_err() && self.ask(&["container", "inspect", name]).await.is_err() {
            return Ok(());
        }
        removed.map(drop)
    }

    async fn ask(&self, words: &[&str]) -> Result<String> {
        self.ask_within(words, CHORE_TIMEOUT).await
    }

    /// What the engine prints. It must succeed.
    async fn ask_within(&self, words: &[&str], timeout: Duration) -> Result<String> {
        let words = words.iter().copied().map(String::from).collect();
        let ran = self.run(words, Vec::new(), b"", Some(timeout)).await?;
        match &ran.end {
            End::Exited(status) => ensure!(status.success(), "{}", ran.last_error_line()),
            _ => bail!("it took more than {} s", timeout.as_secs()),
        }
        Ok(ran.stdout.trim().to_owned())
    }

    async fn run(
        &self,
        mut argv: Vec<String>,
        variables: Variables,
        input: &[u8],
        timeout: Option<Duration>,
    ) -> Result<Finished> {
        argv.insert(0, self.program.display().to_string());
        let launcher = Launcher {
            argv,
            timeout,
            sandbox: None,
            variables,
            hidden: Vec::new(),
        };
        let task = Task {
            fill: &str::to_owned,
            input,
            folder: None,
            shown: None,
        };
        Ok(launcher.run(&task).await?)
    }
}

/// The flags that pass variables, and those that go by the engine's environment.
///
/// Any user can read a command line, so keys go by name. The rest must not: `PATH` or `HOME` would mislead the engine.
fn variable_flags(variables: Variables) -> (Vec<String>, Variables) {
    let is_secret = |name: &str, value: &str| is_credential(name) || value.contains('@');
    let flag = |(name, value): &(String, String)| match is_secret(name, value) {
        true => format!("--env={name}"),
        false => format!("--env={name}={value}"),
    };
    let flags = variables.iter().map(flag).collect();
    let secrets = variables
        .into_iter()
        .filter(|(name, value)| is_secret(name, value));
    (flags, secrets.collect())
}
