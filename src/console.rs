//! Notices on standard error: `tracing` events from anywhere end up here.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::{Debug, Write as _};
use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::ProgressBar;
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

static CONSOLE: Mutex<Console> = Mutex::new(Console {
    level: Level::INFO,
    bar: None,
    copy: None,
    file_notices: BTreeSet::new(),
});

struct Console {
    level: Level,
    bar: Option<ProgressBar>,
    copy: Option<File>,
    /// Those already shown: a file repeats its notices each time that it is read.
    file_notices: BTreeSet<String>,
}

fn console() -> MutexGuard<'static, Console> {
    CONSOLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts showing notices of `level` and above.
pub fn start(level: Level) {
    console().level = level;
    // An error only means that this was called before.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Notices));
    tracing::callsite::rebuild_interest_cache();
}

/// Whether notices of `level` are shown.
pub fn shows(level: Level) -> bool {
    level <= console().level
}

/// Copies all further notices to a file, if it can be written.
pub fn copy_to(path: &Path) {
    let open = || File::options().create(true).append(true).open(path).ok();
    console().copy = crate::paths::make_parent(path).ok().and_then(|_| open());
}

/// Keeps notices clear of a progress bar.
pub fn set_bar(bar: Option<ProgressBar>) {
    console().bar = bar;
}

/// Whether a progress bar is being shown.
pub fn has_bar() -> bool {
    console().bar.is_some()
}

/// Whether standard error is a terminal on which colour is welcome.
pub fn colourful() -> bool {
    std::io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && crate::platform::obeys_colour_codes()
}

/// Text without the control codes that a terminal would obey; line breaks and tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let harmful = |c: char| c.is_control() && c != '\n' && c != '\t';
    if text.contains(harmful) {
        text.replace(harmful, "").into()
    } else {
        text.into()
    }
}

struct Notices;

impl<S: Subscriber> Layer<S> for Notices {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        // Other crates' events stay out: those of the HTTP stack can hold credentials.
        metadata.target().starts_with("labelmill") && shows(*metadata.level())
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| {
            let _ = write!(text, "{value:?}");
        });
        let is_about_file = event.metadata().target() == labelmill_tables::notice::TARGET;
        if is_about_file && !console().file_notices.insert(text.clone()) {
            return;
        }
        show(*event.metadata().level(), &printable(&text));
    }
}

fn show(level: Level, text: &str) {
    let (name, colour) = match level {
        Level::ERROR => ("ERROR", 31),
        Level::WARN => ("WARNING", 33),
        Level::INFO => ("INFO", 0),
        _ => ("DEBUG", 2),
    };
    let stamped = format!(
        "{} [{name}] {text}\n",
        jiff::Zoned::now().strftime("%Y-%m-%d %H:%M:%S,%3f")
    );
    let mut console = console();
    if let Some(copy) = &mut console.copy {
        let _ = copy.write_all(stamped.as_bytes());
    }
    let line = match level {
        _ if !std::io::stderr().is_terminal() => stamped,
        Level::INFO => format!("{text}\n"),
        _ if colourful() => format!("\x1b[1;{colour}m{}:\x1b[0m {text}\n", name.to_lowercase()),
        _ => format!("{}: {text}\n", name.to_lowercase()),
    };
    let print = || drop(std::io::stderr().write_all(line.as_bytes()));
    match &console.bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// How to run a provider's login, if there is a terminal to run it on.
pub fn login() -> Option<labelmill_providers::Login> {
    let is_attended = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    is_attended.then_some(|mut command| {
        tracing::info!("no Google credentials were found, so Google's login is started");
        // Standard output is for results.
        command.stdout(std::io::stderr()).status()
    })
}
