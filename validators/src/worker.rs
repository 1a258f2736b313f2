//! One worker of the pool: keeps a process going, and sees each of its requests through to an answer.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::process::{Failure, Process};
use crate::protocol::{self, Decision};
use crate::{Error, Settings, Verdict};

/// The most requests that a process is given before it has answered any of them.
const WINDOW: usize = 32;
/// How often a process may fail over one request.
const MAX_FAILURES: u8 = 3;

pub(crate) struct Request {
    request_id: String,
    line: String,
    answer: oneshot::Sender<Result<Verdict, Error>>,
    failures: u8,
    /// It was in a process that failed, so it goes alone: a further failure is then its own.
    suspect: bool,
}

impl Request {
    pub fn new(
        request_id: String,
        line: String,
    ) -> (Self, oneshot::Receiver<Result<Verdict, Error>>) {
        let (answer, receiver) = oneshot::channel();
        (
            Self {
                request_id,
                line,
                answer,
                failures: 0,
                suspect: false,
            },
            receiver,
        )
    }
}

pub(crate) struct Worker {
    settings: Arc<Settings>,
    jobs: mpsc::UnboundedReceiver<Request>,
    waiting: VecDeque<Request>,
    sent: VecDeque<Request>,
    /// When the oldest request in `sent` became so. Only its clock runs, because a process that reads one
    /// line at a time has not begun on the others.
    since: Option<Instant>,
}

impl Worker {
    pub fn new(settings: Arc<Settings>, jobs: mpsc::UnboundedReceiver<Request>) -> Self {
        Self {
            settings,
            jobs,
            waiting: VecDeque::new(),
            sent: VecDeque::new(),
            since: None,
        }
    }

    /// Runs until the pool closes.
    pub async fn run(mut self, first: Process) {
        let mut started = Ok(first);
        loop {
            let failure = match started {
                Ok(mut process) => match self.serve(&mut process).await {
                    Ok(()) => return process.close().await,
                    Err(cause) => process.fail(cause).await,
                },
                Err(failure) => failure,
            };
            if let Err(error) = self.recover(failure) {
                return self.refuse_all(error).await;
            }
            if self.waiting.is_empty() {
                let Some(job) = self.jobs.recv().await else {
                    return;
                };
                self.waiting.push_back(job);
            }
            started = Process::start(&self.settings).await;
        }
    }

    /// Returns when the pool closes, or with the cause of a failure.
    async fn serve(&mut self, process: &mut Process) -> Result<(), String> {
        loop {
            while let Some(job) = self.next_to_send() {
                process.send(&job.line);
                self.since.get_or_insert_with(Instant::now);
                self.sent.push_back(job);
            }
            tokio::select! {
                job = self.jobs.recv() => match job {
                    Some(job) => self.waiting.push_back(job),
                    None => return Ok(()),
                },
                line = process.receive(self.since) => self.settle(&line?, process).await?,
            }
        }
    }

    fn next_to_send(&mut self) -> Option<Request> {
        let next = self.waiting.front()?;
        // The samples of one row share a request ID, so their answers could not be told apart.
        let clashes =
            |sent: &Request| sent.suspect || next.suspect || sent.request_id == next.request_id;
        if self.sent.len() >= WINDOW || self.sent.iter().any(clashes) {
            None
        } else {
            self.waiting.pop_front()
        }
    }

    async fn settle(&mut self, line: &str, process: &mut Process) -> Result<(), String> {
        let (request_id, decision) = protocol::parse_result(line)?;
        let place = self
            .sent
            .iter()
            .position(|job| job.request_id == request_id);
        let Some(job) = place.and_then(|place| self.sent.remove(place)) else {
            return Err(format!(
                "it answered {:?}, which is no open request",
                crate::error::excerpt(&request_id)
            ));
        };
        let answer = match decision {
            Decision::Verdict(verdict) => Ok(verdict),
            Decision::Abort(reason) => {
                let reason = if reason.is_empty() {
                    "it gave no reason".to_owned()
                } else {
                    reason
                };
                Err(Error::Abort {
                    request_id,
                    reason,
                    stderr: process.stderr().await,
                })
            }
        };
        if place == Some(0) {
            self.since = (!self.sent.is_empty()).then(Instant::now);
        }
        // The caller may have stopped waiting.
        let _ = job.answer.send(answer);
        Ok(())
    }

    /// Queues the unanswered requests again, unless the oldest has failed too often.
    fn recover(&mut self, Failure { cause, stderr }: Failure) -> Result<(), Error> {
        self.since = None;
        while let Some(job) = self.sent.pop_back() {
            self.waiting.push_front(Request {
                suspect: true,
                ..job
            });
        }
        let Some(oldest) = self.waiting.front_mut() else {
            tracing::warn!(
                "the validator failed between requests, and is restarted when needed: {cause}"
            );
            return Ok(());
        };
        oldest.failures += 1;
        if oldest.failures == MAX_FAILURES {
            return Err(Error::KeepsFailing {
                request_id: oldest.request_id.clone(),
                cause,
                stderr,
            });
        }
        tracing::warn!(
            "restarting the validator at request {}: {cause}",
            oldest.request_id
        );
        Ok(())
    }

    async fn refuse_all(mut self, error: Error) {
        for job in self.waiting {
            let _ = job.answer.send(Err(error.clone()));
        }
        while let Some(job) = self.jobs.recv().await {
            let _ = job.answer.send(Err(error.clone()));
        }
    }
}
