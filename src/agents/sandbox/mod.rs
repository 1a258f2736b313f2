//! Runs other people's programs to their end, confined or not. It knows nothing of rows or answers.

mod bubblewrap;
mod container;
mod launch;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

pub(super) use self::container::{OWNER_LABEL, inside, name as container_name};
pub use self::launch::{End, Finished, Launcher, Task, words};
pub(super) use self::launch::{end_of, last_error_line};
use super::container::{Engine, Exec, Network, Rock, Runtime, Settings};
use crate::job::SandboxKind;
use crate::{paths, platform};

/// Where a task's folder is, seen from inside; and a second one, which can only be read.
const WORK: &str = "/workspace";
pub const SHOWN: &str = "/artifacts";
const RESTART_PAUSE: Duration = Duration::from_millis(250);

/// What a sandbox allows.
#[derive(Clone, Debug)]
pub struct Grants {
    pub network: bool,
    /// Absolute paths that can be read, under the same names.
    pub mounts: Vec<PathBuf>,
    /// Files that must stay out of sight.
    pub guarded: Vec<PathBuf>,
    pub image: String,
    pub memory_mb: u32,
    pub processes: u32,
    pub retries: u32,
}

impl Default for Grants {
    fn default() -> Self {
        let (mounts, guarded) = Default::default();
        Self {
            network: false,
            mounts,
            guarded,
            image: String::new(),
            memory_mb: 1024,
            processes: 64,
            retries: 0,
        }
    }
}

#[derive(Debug)]
pub struct Sandbox {
    pub kind: SandboxKind,
    program: PathBuf,
    grants: Grants,
    /// Set for ROCK, which has no program.
    service: Option<Runtime>,
    /// Marks the containers of one output.
    owner: OnceLock<String>,
}

/// One use of a sandbox.
struct Instance<'a> {
    /// Of the container.
    name: String,
    folder: &'a Path,
    shown: Option<&'a Path>,
    variables: &'a [(String, String)],
}

pub fn program_of(kind: SandboxKind) -> &'static str {
    if kind == SandboxKind::Bubblewrap {
        "bwrap"
    } else {
        kind.name()
    }
}

impl Grants {
    /// Refuses a mount that would show a guarded file.
    pub fn check(&self) -> Result<()> {
        for mount in &self.mounts {
            let real = platform::real_path(mount)
                .with_context(|| format!("cannot mount {}", mount.display()))?;
            if let Some(file) = self
                .guarded
                .iter()
                .find(|file| paths::resolved(file).starts_with(&real))
            {
                bail!(
                    "the sandbox would show {}, and with it {}, which may hold gold answers or keys. Keep the \
                     program's files in a folder of their own",
                    mount.display(),
                    file.display()
                );
            }
        }
        Ok(())
    }
}

impl Sandbox {
    pub fn new(kind: SandboxKind, grants: Grants) -> Result<Self> {
        let name = program_of(kind);
        let program = find_program(name).with_context(|| format!("{name} is not installed"))?;
        ensure!(
            !grants.image.starts_with('-'),
            "{} is not the name of an image",
            grants.image
        );
        Ok(Self {
            kind,
            program,
            grants,
            service: None,
            owner: OnceLock::new(),
        })
    }

    pub fn of_rock(rock: Rock, grants: Grants) -> Result<Self> {
        ensure!(
            grants.network,
            "ROCK cannot take the network from a task; agree to that with --sandbox_network"
        );
        Ok(Self {
            kind: SandboxKind::Rock,
            program: PathBuf::new(),
            grants,
            service: Some(Runtime::Rock(rock)),
            owner: OnceLock::new(),
        })
    }

    /// Marks the containers to come as `owner`'s, and removes those that a killed run has left.
    pub async fn claim(&self, owner: String) -> Result<()> {
        let owner = self.owner.get_or_init(|| owner);
        match &self.service {
            Some(service) => service.check().await.map(drop),
            None if self.is_container() => {
                Engine::find(Some(self.kind))?.remove_all_of(owner).await
            }
            None => Ok(()),
        }
    }

    /// Runs a program in a new sandbox of the service. Its files stay there.
    async fn run_on(&self, service: &Runtime, exec: Exec<'_>) -> Result<Finished> {
        let settings = Settings {
            image: self.grants.image.clone(),
            network: Network::Own,
            memory_mb: self.grants.memory_mb.into(),
            mounts: self.grants.mounts.clone(),
            workdir: Some(WORK.to_owned()),
            lifetime: exec.timeout.unwrap_or(Duration::from_secs(86_400)),
            ..Settings::default()
        };
        let mut started = service.start(settings.clone()).await;
        for _ in 0..self.grants.retries {
            if started.is_err() {
                started = service.start(settings.clone()).await;
            }
        }
        let container = started?;
        let ran = container.exec(exec).await;
        container.remove().await;
        ran
    }

    /// Starts it once with nothing to do.
    pub fn probe(&self) -> Result<()> {
        let folder = tempfile::tempdir()?;
        for left in (0..=self.grants.retries).rev() {
            let instance = Instance {
                name: container::name(),
                folder: folder.path(),
                shown: None,
                variables: &[],
            };
            let ran = self
                .command(&instance, &["true".into()])
                .stdin(Stdio::null())
                .output()?;
            if ran.status.success() {
                // Rootless podman on cgroups v1 only warns of this.
                ensure!(
                    !String::from_utf8_lossy(&ran.stderr).contains("limits are not supported"),
                    "it cannot limit memory and processes here; enable cgroups v2, or use bubblewrap"
                );
                break;
            }
            ensure!(
                left > 0,
                "{}",
                launch::last_error_line(&String::from_utf8_lossy(&ran.stderr))
            );
            std::thread::sleep(RESTART_PAUSE);
        }
        Ok(())
    }

    fn is_container(&self) -> bool {
        self.kind != SandboxKind::Bubblewrap
    }

    /// Values of variables go by the environment, since any user can read a command line.
    fn command(&self, instance: &Instance, argv: &[OsString]) -> Command {
        let mut command = Command::new(&self.program);
        if self.is_container() {
            let owner = self.owner.get().map_or("", String::as_str);
            command.args(container::arguments(
                self.kind,
                &self.grants,
                instance,
                owner,
            ));
        } else {
            bubblewrap::prepare(&mut command, &self.program, &self.grants, instance);
        }
        command
            .args(argv)
            .envs(instance.variables.iter().map(|(name, value)| (name, value)));
        command
    }

    /// Whether it was the sandbox that failed, and not the program in it.
    fn never_started(&self, code: Option<i32>, ran: &Finished) -> bool {
        let is_bubblewraps = code == Some(1) && ran.stderr.starts_with("bwrap: ");
        ran.stdout.is_empty()
            && if self.is_container() {
                code == Some(125)
            } else {
                is_bubblewraps
            }
    }
}

/// The file that a name on `PATH`, or a path, stands for.
pub fn find_program(name: &str) -> Option<PathBuf> {
    if name.contains(std::path::is_separator) {
        return find_in([PathBuf::new()], name);
    }
    find_in(std::env::split_paths(&std::env::var_os("PATH")?), name)
}

fn find_in(folders: impl IntoIterator<Item = PathBuf>, name: &str) -> Option<PathBuf> {
    let endings = platform::PROGRAM_ENDINGS;
    let places = folders.into_iter().flat_map(|folder| {
        endings
            .iter()
            .map(move |end| folder.join(format!("{name}{end}")))
    });
    places
        .into_iter()
        .find(|place| place.is_file())
        .and_then(|place| std::path::absolute(place).ok())
}
