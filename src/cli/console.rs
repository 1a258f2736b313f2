//! The terminal: notices and progress on standard error, and questions.

use std::io::{IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use labelmill::{CostQuestion, Env, Level, Notice, Progress};

/// How often a pipe gets a line of progress.
const LINE_EVERY: Duration = Duration::from_secs(10);

static CONSOLE: Mutex<Console> = Mutex::new(Console {
    level: Level::INFO,
    bar: None,
    last_lines: Vec::new(),
    questions: 0,
});

struct Console {
    level: Level,
    /// With the `run_id` of its run. Of runs that go on at once, one has the bar and the others print lines.
    bar: Option<(Option<String>, ProgressBar)>,
    /// When each pass without a bar began, or last printed a line.
    last_lines: Vec<(Option<String>, Instant)>,
    /// While any is open, progress is not shown.
    questions: usize,
}

fn console() -> MutexGuard<'static, Console> {
    CONSOLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows notices of `level` and above from now on.
pub fn set_level(level: Level) {
    console().level = level;
}

pub fn show_notice(notice: Notice) {
    console().print(&notice);
}

pub fn show_progress(progress: &Progress) {
    let mut console = console();
    let run = &progress.run_id;
    if progress.has_ended {
        console.last_lines.retain(|(owner, _)| owner != run);
        if let Some((_, bar)) = console.bar.take_if(|(owner, _)| owner == run) {
            bar.finish_and_clear();
        }
        return;
    }
    if console.level < Level::INFO || console.questions > 0 {
        return;
    }
    if console.bar.is_none() && std::io::stderr().is_terminal() {
        console.bar = Some((run.clone(), new_bar()));
    }
    if let Some((_, bar)) = console.bar.as_ref().filter(|(owner, _)| owner == run) {
        bar.set_length(progress.total);
        bar.set_position(progress.done);
        return bar.set_message(progress.to_string());
    }
    let mut last_lines = console.last_lines.iter_mut();
    match last_lines.find(|(owner, _)| owner == run) {
        None => console.last_lines.push((run.clone(), Instant::now())),
        Some((_, last)) if last.elapsed() >= LINE_EVERY => {
            *last = Instant::now();
            console.print(&Notice::new(Level::INFO, &progress.to_string()));
        }
        Some(_) => {}
    }
}

fn new_bar() -> ProgressBar {
    let template = if is_colourful() {
        "{bar:20.cyan/dim} {wide_msg}"
    } else {
        "{bar:20} {wide_msg}"
    };
    let style = ProgressStyle::with_template(template);
    ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// Asks on a thread of its own, so that notices and Ctrl-C are still heard.
///
/// With nobody to ask, an estimate is accepted, since the user could have seen it, and a surprise is not.
pub fn ask(question: CostQuestion) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    if !is_attended() {
        if !question.is_projection {
            question.approve();
        }
        return;
    }
    let mut shown = console();
    shown.questions += 1;
    if let Some((_, bar)) = shown.bar.take() {
        bar.finish_and_clear();
    }
    std::thread::spawn(move || {
        let _turn = ONE_AT_A_TIME.lock();
        let _ = write!(std::io::stderr(), "{}. Go on? [y/N] ", question.message);
        let mut answer = String::new();
        let _ = std::io::stdin().read_line(&mut answer);
        console().questions -= 1;
        if matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            question.approve();
        }
    });
}

fn is_attended() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// This process's variables and those of `.env`. On a terminal, a provider may start its login.
pub fn variables() -> anyhow::Result<Env> {
    let login: labelmill_providers::Login = |mut command| {
        tracing::info!("no Google credentials were found, so Google's login is started");
        // Standard output is for results.
        command.stdout(std::io::stderr()).status()
    };
    // Notepad adds the ending, and Windows hides it.
    if std::path::Path::new(".env.txt").is_file() {
        tracing::warn!(".env.txt is not read; rename it to .env, with no .txt at the end");
    }
    let variables = Env::load(std::path::Path::new(".env"))?;
    Ok(variables.with_login(is_attended().then_some(login)))
}

/// Whether standard error is a terminal on which colour is welcome.
fn is_colourful() -> bool {
    std::io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && super::system::obeys_colour_codes()
}

impl Console {
    fn print(&self, notice: &Notice) {
        if notice.level > self.level {
            return;
        }
        let (name, text) = (notice.level_name().to_lowercase(), &notice.message);
        let colour = match notice.level {
            Level::ERROR => 31,
            Level::WARN => 33,
            _ => 2,
        };
        let line = match notice.level {
            _ if !std::io::stderr().is_terminal() => notice.log_line(),
            Level::INFO => format!("{text}\n"),
            _ if is_colourful() => format!("\x1b[1;{colour}m{name}:\x1b[0m {text}\n"),
            _ => format!("{name}: {text}\n"),
        };
        let print = || drop(std::io::stderr().write_all(line.as_bytes()));
        match &self.bar {
            Some((_, bar)) => bar.suspend(print),
            None => print(),
        }
    }
}
