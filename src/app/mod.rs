//! `labelmill serve`: a study in the browser. It is a client of the library, as the command line is.
//!
//! `routes` decides who may ask what, and `options` what a page may set. Each step of a study has a file, and
//! the page's source is in `page/`.

mod assets;
mod cache;
mod codebooks;
mod coding;
mod data;
mod keys;
mod options;
mod results;
mod routes;
mod runs;
mod tasks;
mod wording;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use labelmill::study::{Round, StudyFolder};
use labelmill::{Server, Tokens};

use self::cache::Cache;
use self::tasks::Task;

/// The folder of what only the app needs. The page cannot name a file in it.
const PRIVATE: &str = ".labelmill";

pub struct App {
    study: StudyFolder,
    /// Admits whoever started the server, until it ends.
    owner_token: String,
    /// Leads to the owner's link once. Other users of the machine can see the link that a browser is started with.
    launch_token: Mutex<Option<String>>,
    coders: Tokens,
    /// Pasted keys, by their variable.
    keys: Mutex<BTreeMap<String, String>>,
    tasks: Mutex<BTreeMap<String, Arc<Task>>>,
    rounds: Mutex<BTreeMap<usize, Round>>,
    /// Held while the study's settings or codebook are changed.
    editing: Mutex<()>,
    cache: Cache,
    url: String,
    _lock: File,
}

impl App {
    /// Makes `folder` the working folder, so that the paths in logs and in the commands shown start from it.
    pub fn open(folder: &Path, url: String) -> Result<Arc<Self>> {
        let study = StudyFolder::open(folder)?;
        let cannot = || format!("cannot write to {}", folder.display());
        std::env::set_current_dir(study.root()).with_context(cannot)?;
        fs::create_dir_all(PRIVATE).with_context(cannot)?;
        let lock = File::create(Path::new(PRIVATE).join("lock")).with_context(cannot)?;
        ensure!(
            !matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)),
            "another `labelmill serve` has {} open; use its link, or stop it first",
            folder.display()
        );
        Ok(Arc::new(Self {
            study,
            owner_token: new_token(),
            launch_token: Mutex::default(),
            coders: Tokens::new(Path::new(PRIVATE).join("coders")),
            keys: Mutex::default(),
            tasks: Mutex::default(),
            rounds: Mutex::default(),
            editing: Mutex::default(),
            cache: Cache::default(),
            url,
            _lock: lock,
        }))
    }

    pub fn owner_link(&self) -> String {
        self.link(&self.owner_token)
    }

    /// A link that works once, to start a browser with.
    pub fn launch_link(&self) -> String {
        self.link(lock(&self.launch_token).insert(new_token()))
    }

    fn link(&self, token: &str) -> String {
        format!("{}/{token}/", self.url)
    }

    /// Goes on with the runs of a server that was killed, and answers until the process ends.
    pub fn serve(self: Arc<Self>, server: Server) -> Result<()> {
        self.resume_unfinished();
        Ok(server.run(routes::router(self), routes::LIMITS)?)
    }
}

fn new_token() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// What these mutexes guard stays valid even if a holder has panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
