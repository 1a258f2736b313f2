//! Notices: what the library has to tell a user apart from results and errors.
//!
//! They are `tracing` events. Those of a started run become its [events](crate::Event); those of any other
//! call go to the subscriber of the calling thread, which [`with_notices`] sets.

use std::collections::HashSet;
use std::fmt::{Debug, Write as _};
use std::fs::File;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use tracing::Level;
use tracing::field::Field;
use tracing::subscriber::Interest;
use tracing::{Metadata, Subscriber, span};

use crate::figures::printable;
use crate::sync::lock;

/// A message for the user. It names options as flags, which [`respell`](crate::respell) rewrites.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Notice {
    /// How grave it is.
    pub level: Level,
    /// The text, without control codes.
    pub message: String,
}

impl Notice {
    /// A notice of a client's own.
    pub fn new(level: Level, message: &str) -> Self {
        let message = printable(message).into_owned();
        Self { level, message }
    }

    /// The level as logs write it.
    pub fn level_name(&self) -> &'static str {
        match self.level {
            Level::ERROR => "ERROR",
            Level::WARN => "WARNING",
            Level::INFO => "INFO",
            _ => "DEBUG",
        }
    }

    /// The notice as a line of a log file, with the time.
    pub fn log_line(&self) -> String {
        let now = jiff::Zoned::now();
        let time = now.strftime("%Y-%m-%d %H:%M:%S,%3f");
        format!("{time} [{}] {}\n", self.level_name(), self.message)
    }

    /// Passes the notice to this thread's subscriber.
    pub(crate) fn emit(&self) {
        let message = &self.message;
        match self.level {
            Level::ERROR => tracing::error!("{message}"),
            Level::WARN => tracing::warn!("{message}"),
            Level::INFO => tracing::info!("{message}"),
            _ => tracing::debug!("{message}"),
        }
    }
}

/// Does `work`, and calls `show` with each notice of `level` and above that it gives.
pub fn with_notices<T>(
    level: Level,
    show: impl Fn(Notice) + Send + Sync + 'static,
    work: impl FnOnce() -> T,
) -> T {
    Notices::new(level).listen(show, work)
}

/// The notices of one run, from its planning to its end.
#[derive(Clone)]
pub(crate) struct Notices {
    level: Level,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// A file repeats its notices each time that it is read.
    about_files: HashSet<String>,
    /// Where the copy goes. It is made with the first notice, so that none is left empty.
    copy_path: Option<PathBuf>,
    copy: Option<File>,
}

impl Notices {
    pub fn new(level: Level) -> Self {
        let state = Arc::default();
        Self { level, state }
    }

    pub fn listen<T>(
        &self,
        show: impl Fn(Notice) + Send + Sync + 'static,
        work: impl FnOnce() -> T,
    ) -> T {
        let listener = Listener {
            notices: self.clone(),
            show: Box::new(show),
        };
        tracing::subscriber::with_default(listener, work)
    }

    /// Copies all further notices to a file, if it can be written.
    pub fn copy_to(&self, path: &Path) {
        lock(&self.state).copy_path = Some(path.to_owned());
    }
}

struct Listener {
    notices: Notices,
    show: Box<dyn Fn(Notice) + Send + Sync>,
}

/// Other crates' events stay out: those of the HTTP stack can hold credentials.
fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.is_event() && metadata.target().starts_with("labelmill")
}

impl Subscriber for Listener {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if is_ours(metadata) {
            Interest::sometimes()
        } else {
            Interest::never()
        }
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        is_ours(metadata) && *metadata.level() <= self.notices.level
    }

    fn event(&self, event: &tracing::Event<'_>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| {
            let _ = write!(text, "{value:?}");
        });
        let notice = Notice::new(*event.metadata().level(), &text);
        let mut state = lock(&self.notices.state);
        let is_about_file = event.metadata().target() == labelmill_tables::notice::TARGET;
        if is_about_file && !state.about_files.insert(text) {
            return;
        }
        if let Some(path) = state.copy_path.take() {
            let open = |_| File::options().create(true).append(true).open(&path).ok();
            state.copy = crate::paths::make_parent(&path).ok().and_then(open);
        }
        if let Some(copy) = &mut state.copy {
            let _ = copy.write_all(notice.log_line().as_bytes());
        }
        drop(state);
        (self.show)(notice);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
