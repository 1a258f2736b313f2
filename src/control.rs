//! How a run is watched and stopped from another process: two hidden files beside its output.

use std::cell::Cell;
use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::dataset::{Row, Table, TableOptions};
use crate::journal::History;
use crate::output::{self, Lock, sidecar};
use crate::paths::Artifacts;
use crate::record;
use crate::study::OUTDATED_NOTE;

const RENEWAL: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(50);

/// The content of the progress file. Rows count once for each sample.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Figures {
    /// The rows that are finished.
    pub done: u64,
    /// All rows, if that is known.
    pub total: Option<u64>,
    /// Rows among `done` that failed through no fault of the model's.
    pub errors: u64,
    /// Of the current pass.
    pub rows_per_second: Option<f64>,
    /// The dollars so far, if they are known.
    pub cost_usd: Option<f64>,
    /// When these figures held.
    pub updated: Option<String>,
}

/// A run's end of the two files. It is made, and must be dropped, while the run has its [`Lock`].
pub struct ControlFiles {
    progress: PathBuf,
    request: PathBuf,
    holder: Option<String>,
    renewed: Cell<Option<Instant>>,
}

impl ControlFiles {
    pub fn new(csv: &Path) -> Self {
        let (progress, request) = (sidecar(csv, "progress"), sidecar(csv, "cancel"));
        Self {
            progress,
            request,
            holder: Lock::holder(csv),
            renewed: Cell::new(None),
        }
    }

    /// Rewrites the progress file if it is a second old. No run fails for want of it.
    pub fn renew(&self, figures: impl FnOnce() -> Figures) {
        if self
            .renewed
            .get()
            .is_some_and(|last| last.elapsed() < RENEWAL)
        {
            return;
        }
        self.renewed.set(Some(Instant::now()));
        let figures = Figures {
            updated: Some(format!("{:.0}", jiff::Timestamp::now())),
            ..figures()
        };
        if let Ok(json) = serde_json::to_vec(&figures) {
            let _ = put(&self.progress, &json);
        }
    }

    /// Takes any request to stop. It counts only if it names this run, and not an earlier one.
    pub fn is_cancelled(&self) -> bool {
        let Ok(named) = fs::read_to_string(&self.request) else {
            return false;
        };
        let _ = fs::remove_file(&self.request);
        Some(named) == self.holder
    }
}

impl Drop for ControlFiles {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.request);
        let _ = fs::remove_file(&self.progress);
    }
}

/// A reader sees all of it or none. Unlike `paths::replace`, it does not wait for the disk.
fn put(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let draft = path.with_added_extension("new");
    fs::write(&draft, bytes)
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| _ = fs::remove_file(&draft))
}

/// Whether a run is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// A process is writing it.
    Running,
    /// It has no rows left to do.
    Finished,
    /// It was stopped, and can be resumed.
    Stopped,
    /// Its process died, and it can be resumed.
    Crashed,
}

/// How a run stands.
#[derive(Debug, Serialize)]
pub struct Status {
    /// Whether it is running.
    pub state: State,
    /// Why a stopped run stopped: `limit`, `interrupted` or `halted`.
    pub reason: Option<String>,
    /// How far it is.
    #[serde(flatten)]
    pub figures: Figures,
}

pub fn status(files: &Artifacts) -> Result<Status> {
    let csv = &files.csv;
    ensure!(
        !csv.is_dir(),
        "{} is a folder; name the output CSV of a run",
        csv.display()
    );
    let was_held = Lock::is_held(csv);
    let live = fs::read(sidecar(csv, "progress"))
        .ok()
        .and_then(|json| serde_json::from_slice(&json).ok());
    // Asked twice, since a run may start or end in between.
    if was_held || Lock::is_held(csv) {
        let figures = live.or_else(|| {
            History::read(&files.log)
                .and_then(|log| stored(csv, &log))
                .ok()
        });
        return Ok(Status {
            state: State::Running,
            reason: None,
            figures: figures.unwrap_or_default(),
        });
    }
    ensure!(
        csv.exists() || files.log.exists(),
        "there is no run at {}; name its output CSV",
        csv.display()
    );
    let (history, reason) = (History::read(&files.log)?, last_stop(&files.log));
    if reason.is_none() && (history.is_ours || live.is_some()) {
        let figures = live.map_or_else(|| stored(csv, &history), Ok)?;
        return Ok(Status {
            state: State::Crashed,
            reason,
            figures,
        });
    }
    ensure!(
        history.run_config.is_some() || crate::study::is_output(csv),
        "{} is not the output of a run; name the CSV that the run wrote",
        csv.display()
    );
    let figures = stored(csv, &history)?;
    let is_whole = figures.total.is_none_or(|total| figures.done >= total)
        && !history.notes.contains_key(OUTDATED_NOTE);
    let reason = reason.filter(|reason| reason != "finished" && !(is_whole && reason == "limit"));
    let state = if is_whole && reason.is_none() {
        State::Finished
    } else {
        State::Stopped
    };
    Ok(Status {
        state,
        reason,
        figures,
    })
}

/// The figures of a run that has left no progress file.
fn stored(csv: &Path, history: &History) -> Result<Figures> {
    let totals = history.totals.metrics(&serde_json::Map::new());
    let mut figures = Figures {
        total: history
            .notes
            .values()
            .filter_map(|note| note["rows_total"].as_u64())
            .next_back(),
        rows_per_second: totals["rows_per_second"].as_f64(),
        cost_usd: history.totals.cost(),
        updated: totals["last_prompt_timestamp"].as_str().map(str::to_owned),
        ..Figures::default()
    };
    if crate::study::is_output(csv) {
        let mut table = Table::open(
            csv,
            &TableOptions {
                ours: true,
                torn_tail: true,
                ..TableOptions::default()
            },
        )?;
        let (columns, mut row) = (
            ["prediction", "validatorStatus"].map(|name| table.column(name)),
            Row::default(),
        );
        while table.read(&mut row)? && !row.is_torn() {
            let [label, status] = columns.map(|column| column.map_or("", |column| row.get(column)));
            figures.done += 1;
            figures.errors += u64::from(
                output::SlotState::of(label, record::Status::parse(status))
                    == output::SlotState::Failed,
            );
        }
    }
    Ok(figures)
}

/// The reason in the log's last record, if that is a `stop`.
fn last_stop(log: &Path) -> Option<String> {
    let (mut file, mut end) = (fs::File::open(log).ok()?, Vec::new());
    file.seek(SeekFrom::Start(
        file.metadata().ok()?.len().saturating_sub(4096),
    ))
    .ok()?;
    file.read_to_end(&mut end).ok()?;
    let last: Value =
        serde_json::from_slice(end.trim_ascii_end().rsplit(|byte| *byte == b'\n').next()?).ok()?;
    last["reason"]
        .as_str()
        .filter(|_| last["record_type"] == "stop")
        .map(str::to_owned)
}

/// A request that one run stop.
pub struct Request<'a> {
    csv: &'a Path,
    holder: String,
}

impl<'a> Request<'a> {
    pub fn send(csv: &'a Path) -> Result<Self> {
        let Some(holder) = Lock::holder(csv).filter(|_| Lock::is_held(csv)) else {
            bail!(
                "no run is writing {}, so there is nothing to cancel",
                csv.display()
            );
        };
        put(&sidecar(csv, "cancel"), holder.as_bytes())
            .with_context(|| format!("cannot write beside {}", csv.display()))?;
        Ok(Self { csv, holder })
    }

    /// Whether the run ends within `patience`, or at all.
    pub fn wait(&self, patience: Option<Duration>) -> bool {
        let (start, request) = (Instant::now(), sidecar(self.csv, "cancel"));
        while Lock::is_held(self.csv) && Lock::holder(self.csv).as_ref() == Some(&self.holder) {
            if patience.is_some_and(|patience| start.elapsed() > patience) {
                return false;
            }
            std::thread::sleep(POLL);
        }
        // The run may have ended without seeing it.
        if fs::read_to_string(&request).is_ok_and(|named| named == self.holder) {
            let _ = fs::remove_file(request);
        }
        true
    }
}
