//! A container that stays up while commands run in it, under podman, docker or ROCK.

mod engine;
mod rock;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

pub use self::engine::{Engine, owner_of};
pub use self::rock::Rock;
use super::sandbox::{End, Finished, inside};

/// For the small commands with which a container is managed.
const CHORE_TIMEOUT: Duration = Duration::from_secs(300);

pub type Variables = Vec<(String, String)>;

#[derive(Debug)]
pub enum Runtime {
    Engine(Engine),
    Rock(Rock),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Network {
    #[default]
    None,
    /// The internet, without this machine's loopback.
    Own,
    Host,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub image: String,
    /// Marks the containers of one output.
    pub owner: String,
    pub network: Network,
    pub memory_mb: u64,
    pub cpus: Option<f64>,
    pub processes: u32,
    /// Absolute paths that it can read. Folders among them, and their `bin`, are on its `PATH`.
    pub mounts: Vec<PathBuf>,
    pub workdir: Option<String>,
    pub variables: Variables,
    /// The longest that it can be needed.
    pub lifetime: Duration,
}

/// One command in a container.
#[derive(Clone, Default)]
pub struct Exec<'a> {
    pub words: Vec<String>,
    /// The image's own by default.
    pub user: Option<&'a str>,
    pub variables: Variables,
    pub input: &'a [u8],
    pub timeout: Option<Duration>,
}

impl Exec<'_> {
    /// A shell script, with `arguments` as `$1` and on.
    pub fn script(script: &str, arguments: &[&str]) -> Self {
        let words = ["sh", "-c", script, "sh"].into_iter();
        Self {
            words: words
                .chain(arguments.iter().copied())
                .map(String::from)
                .collect(),
            timeout: Some(CHORE_TIMEOUT),
            ..Self::default()
        }
    }
}

pub struct Container<'a> {
    place: Place<'a>,
    settings: Settings,
}

enum Place<'a> {
    Engine(&'a Engine, Box<engine::Started>),
    Rock(&'a Rock, String),
}

impl Runtime {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Engine(engine) => engine.kind.name(),
            Self::Rock(_) => "rock",
        }
    }

    /// Fails, with how to start it, unless it is up. Gives its version or its address.
    pub async fn check(&self) -> Result<String> {
        match self {
            Self::Engine(engine) => engine.check().await,
            Self::Rock(rock) => rock.check().await,
        }
    }

    pub async fn start(&self, settings: Settings) -> Result<Container<'_>> {
        let place = match self {
            Self::Engine(engine) => Place::Engine(engine, engine.start(&settings).await?.into()),
            Self::Rock(rock) => Place::Rock(rock, rock.start(&settings).await?),
        };
        Ok(Container { place, settings })
    }
}

impl<'a> Container<'a> {
    /// Runs a command to its end. One that is out of time is killed, with its process group.
    pub async fn exec(&self, mut exec: Exec<'_>) -> Result<Finished> {
        const START: &str = r#"{ echo $$ >"$1"; } 2>/dev/null; PATH=$PATH$2; shift 2; exec "$@""#;
        const KILL: &str = r#"read -r id <"$1" && { kill -9 "-$id" || kill -9 "$id"; }"#;
        let note = format!("/dev/shm/.labelmill-{:x}", rand::random::<u64>());
        let folders = self.settings.mounts.iter().filter(|mount| mount.is_dir());
        let path: String = folders
            .map(|folder| format!(":{0}:{0}/bin", inside(folder)))
            .collect();
        exec.words
            .splice(..0, Exec::script(START, &[&note, &path]).words);
        let user = exec.user;
        let ran = self.send(exec).await?;
        if !matches!(ran.end, End::Exited(_)) {
            self.send(Exec {
                user,
                ..Exec::script(KILL, &[&note])
            })
            .await?;
        }
        Ok(ran)
    }

    async fn send(&self, exec: Exec<'_>) -> Result<Finished> {
        match &self.place {
            Place::Engine(engine, started) => engine.exec(started, exec).await,
            Place::Rock(rock, id) => rock.exec(id, &self.settings, exec).await,
        }
    }

    /// What a script prints when root runs it. It must succeed.
    pub async fn chore(&self, script: &str, arguments: &[&str]) -> Result<String> {
        let exec = Exec {
            user: Some("0"),
            ..Exec::script(script, arguments)
        };
        let ran = self.send(exec).await?;
        match &ran.end {
            End::Exited(status) => ensure!(status.success(), "{}", ran.last_error_line()),
            _ => bail!("the container does not answer"),
        }
        Ok(ran.stdout)
    }

    /// Copies what is in `folder` to `target`.
    pub async fn upload(&self, folder: &Path, target: &str) -> Result<()> {
        match &self.place {
            Place::Engine(engine, started) => engine.upload(started, folder, target).await,
            Place::Rock(rock, id) => rock.upload(id, folder, target).await,
        }
    }

    /// A second container with this one's live files, network and processes, and with `folders` of its own,
    /// empty, which no process of this one can reach. `None` where the runtime cannot make one.
    pub async fn with_private(&self, folders: &[&str]) -> Result<Option<Container<'a>>> {
        let Place::Engine(engine, started) = &self.place else {
            return Ok(None);
        };
        let second = engine
            .start_beside(started, &self.settings, folders)
            .await?;
        Ok(second.map(|second| Container {
            place: Place::Engine(engine, second.into()),
            settings: self.settings.clone(),
        }))
    }

    pub async fn remove(self) {
        let removed = match self.place {
            Place::Engine(engine, started) => engine.remove(*started).await,
            Place::Rock(rock, id) => rock.stop(&id).await,
        };
        if let Err(why) = removed {
            tracing::warn!("cannot remove a container: {why:#}");
        }
    }
}
