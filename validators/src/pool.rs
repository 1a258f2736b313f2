//! Several copies of a validator behind one call.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::mpsc;
use tokio::task::{JoinHandle, JoinSet};

use crate::process::{Failure, Process};
use crate::worker::{Job, Worker};
use crate::{Error, Question, Settings, Verdict};

/// Running validators. They end with the pool, and with this process.
#[derive(Debug)]
pub struct Pool {
    places: Mutex<Vec<Place>>,
    /// Where the search for the least busy place starts, so that ties take turns.
    turn: AtomicUsize,
}

#[derive(Debug)]
struct Place {
    /// Holds one job for each caller that waits, so the callers bound it.
    jobs: mpsc::UnboundedSender<Job>,
    /// Each of those callers holds a clone.
    load: Arc<()>,
    task: JoinHandle<()>,
}

impl Pool {
    /// Starts every process and waits for its handshake. Needs a Tokio runtime with I/O and time.
    pub async fn start(settings: Settings) -> Result<Self, Error> {
        let settings = Arc::new(settings);
        let mut starting = JoinSet::new();
        for _ in 0..settings.processes.max(1) {
            let settings = Arc::clone(&settings);
            starting.spawn(async move { Process::start(&settings).await });
        }
        let mut places = Vec::new();
        for started in starting.join_all().await {
            let process = started.map_err(|Failure { cause, stderr }| Error::Start {
                program: settings.program.display().to_string(),
                cause,
                stderr,
            })?;
            let (jobs, receiver) = mpsc::unbounded_channel();
            let task = tokio::spawn(Worker::new(Arc::clone(&settings), receiver).run(process));
            places.push(Place {
                jobs,
                load: Arc::new(()),
                task,
            });
        }
        Ok(Self {
            places: Mutex::new(places),
            turn: AtomicUsize::new(0),
        })
    }

    /// Has one answer checked. Calls may overlap. A process that crashes, hangs or prints junk is restarted and
    /// asked again, so an error means that the run must stop.
    pub async fn validate(&self, question: &Question<'_>) -> Result<Verdict, Error> {
        let (job, answer) = Job::new(question.request_id(), question.message().to_string());
        let _load = self.assign(job).ok_or(Error::Closed)?;
        answer.await.unwrap_or(Err(Error::Closed))
    }

    /// Ends the processes: at once if they stop at the end of their input, else by force within two seconds.
    pub async fn close(&self) {
        let tasks: Vec<_> = self.places().drain(..).map(|place| place.task).collect();
        for task in tasks {
            let _ = task.await;
        }
    }

    fn assign(&self, job: Job) -> Option<Arc<()>> {
        let places = self.places();
        let first = self.turn.fetch_add(1, Relaxed).checked_rem(places.len())?;
        let in_turn = places.iter().cycle().skip(first).take(places.len());
        let place = in_turn.min_by_key(|place| Arc::strong_count(&place.load))?;
        place.jobs.send(job).ok()?;
        Some(Arc::clone(&place.load))
    }

    fn places(&self) -> MutexGuard<'_, Vec<Place>> {
        self.places.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
