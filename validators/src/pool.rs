//! Several copies of a validator behind one call.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::mpsc;
use tokio::task::{JoinHandle, JoinSet};

use crate::process::{Failure, Process};
use crate::worker::{Request, Worker};
use crate::{Error, Question, Settings, Verdict};

/// Running validators. They end with the pool, and with this process.
#[derive(Debug)]
pub struct Pool {
    workers: Mutex<Vec<WorkerHandle>>,
    /// Where the search for the least busy worker starts, so that ties take turns.
    turn: AtomicUsize,
}

#[derive(Debug)]
struct WorkerHandle {
    /// Holds one job for each caller that waits, so the callers bound it.
    jobs: mpsc::UnboundedSender<Request>,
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
        let mut workers = Vec::new();
        for started in starting.join_all().await {
            let process = started.map_err(|Failure { cause, stderr }| Error::Start {
                program: settings.program.display().to_string(),
                cause,
                stderr,
            })?;
            let (jobs, receiver) = mpsc::unbounded_channel();
            let task = tokio::spawn(Worker::new(Arc::clone(&settings), receiver).run(process));
            workers.push(WorkerHandle {
                jobs,
                load: Arc::new(()),
                task,
            });
        }
        Ok(Self {
            workers: Mutex::new(workers),
            turn: AtomicUsize::new(0),
        })
    }

    /// Has one answer checked. Calls may overlap. A process that crashes, hangs or prints junk is restarted and
    /// asked again, so an error means that the run must stop.
    pub async fn validate(&self, question: &Question<'_>) -> Result<Verdict, Error> {
        let (job, answer) = Request::new(question.request_id(), question.message().to_string());
        let _load = self.assign(job).ok_or(Error::Closed)?;
        answer.await.unwrap_or(Err(Error::Closed))
    }

    /// Ends the processes: at once if they stop at the end of their input, else by force within two seconds.
    pub async fn close(&self) {
        let tasks: Vec<_> = self.workers().drain(..).map(|worker| worker.task).collect();
        for task in tasks {
            let _ = task.await;
        }
    }

    fn assign(&self, job: Request) -> Option<Arc<()>> {
        let workers = self.workers();
        let first = self.turn.fetch_add(1, Relaxed).checked_rem(workers.len())?;
        let in_turn = workers.iter().cycle().skip(first).take(workers.len());
        let worker = in_turn.min_by_key(|worker| Arc::strong_count(&worker.load))?;
        worker.jobs.send(job).ok()?;
        Some(Arc::clone(&worker.load))
    }

    fn workers(&self) -> MutexGuard<'_, Vec<WorkerHandle>> {
        self.workers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
