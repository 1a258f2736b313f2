//! The command line as the frontend of the library's commands.

use std::io::{BufRead, BufReader, Write};
use std::process::ExitCode;
use std::sync::Once;

use super::destination::Destination;
use super::{console, system};
use labelmill::commands::{Ending, Frontend, is_piped};
use labelmill::report::{self, Format};
use labelmill::{Engine, Environment, Event, Finished, Job, Preview};

pub struct Terminal {
    pub engine: Engine,
    /// The form of a run's result.
    format: Option<Format>,
    listening: Once,
}

impl Terminal {
    /// With an engine that has this process's variables, those of `.env`, and its command line.
    pub fn new(format: Option<Format>) -> anyhow::Result<Self> {
        if format == Some(Format::Docx) {
            let advice = "a Word file cannot be printed; after the run, use labelmill report --output NAME.docx";
            return Err(labelmill::ErrorKind::Usage.error(advice).into());
        }
        let mut environment = Environment::new(console::variables()?);
        environment.command = super::typed_words();
        Ok(Self {
            engine: Engine::new(environment),
            format,
            listening: Once::new(),
        })
    }
}

/// Prints a result. A reader that has gone must change neither what is done next nor the exit code.
pub fn show(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}

/// For `--output -`: the rows go to standard output, and so the summary to standard error.
fn pipe(finished: &Finished) {
    let csv = finished.table.name();
    let copy = || -> std::io::Result<()> {
        let mut rows = BufReader::new(std::fs::File::open(csv)?);
        // The byte-order mark is for Excel; other programs take it for part of the first name.
        if rows.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
            rows.consume('\u{feff}'.len_utf8());
        }
        std::io::copy(&mut rows, &mut std::io::stdout()).map(drop)
    };
    if let Err(error) = copy()
        && error.kind() != std::io::ErrorKind::BrokenPipe
    {
        tracing::error!("cannot copy {} to standard output: {error}", csv.display());
        std::process::exit(1);
    }
    if let Some(metrics) = &finished.metrics {
        let _ = write!(std::io::stderr(), "{}", report::summary(metrics));
    }
}

impl Frontend for Terminal {
    /// Until a run starts, Ctrl-C has nothing to save and ends the process as usual.
    fn starting(&self) {
        self.listening
            .call_once(|| system::cancel_on_interrupt(self.engine.clone()));
    }

    fn event(&self, event: Event) {
        match event {
            Event::Notice(notice) => console::show_notice(notice),
            Event::Progress(progress) => console::show_progress(&progress),
            Event::CostQuestion(question) => console::ask(question),
            _ => {}
        }
    }

    fn previewed(&self, preview: &Preview) -> labelmill::Result<()> {
        let mut out = std::io::stdout();
        match self.format {
            Some(Format::Json) => writeln!(out, "{:#}", serde_json::json!(preview))?,
            _ => write!(out, "{preview}")?,
        }
        Ok(())
    }

    fn finished(&self, job: &Job, finished: &Finished) {
        if is_piped(job) {
            return pipe(finished);
        }
        match (&finished.metrics, self.format) {
            (Some(metrics), None | Some(Format::Text)) => {
                // Among the runs of a batch, each summary says whose it is.
                let title = job.experiment.run_id.as_ref().map(|id| format!("\n{id}: "));
                show(&(title.unwrap_or_default() + &report::summary(metrics)));
            }
            (Some(metrics), format) => {
                let destination = Destination {
                    format,
                    ..Destination::default()
                };
                let _ = destination.write("report", &report::run_report(metrics.clone()));
            }
            (None, Some(Format::Json)) => {
                let is_whole = finished.stopped.is_none();
                let result = serde_json::json!({
                    "source_output_csv": finished.table.path(),
                    "state": if is_whole { "finished" } else { "stopped" },
                });
                show(&format!("{result:#}\n"));
            }
            (None, _) => {}
        }
    }

    fn summarized(&self, text: &str) {
        match self.format {
            None | Some(Format::Text) => show(text),
            // Standard output holds the runs' results alone.
            Some(_) => tracing::info!("{}", text.trim()),
        }
    }
}

pub fn exit_code(ending: Ending) -> ExitCode {
    ExitCode::from(match ending {
        Ending::Done => 0,
        Ending::Interrupted => 130,
    })
}
