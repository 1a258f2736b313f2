//! What a run tells its client while it works: notices, progress and questions.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::oneshot;

use crate::figures::{count, counted, dollars, human_duration, percent};
use crate::notices::Notice;
use crate::sync::lock;

/// Something that happened in a run.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A message for the user.
    Notice(Notice),
    /// How the current pass stands. A client that reads slowly gets only the latest.
    Progress(Progress),
    /// The run sends nothing new until this is approved or dropped.
    CostQuestion(CostQuestion),
}

/// How one pass over the rows stands. Retries, a judge and each stage of a cascade are passes of their own.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// The experiment's name, if the run is one.
    pub run_id: Option<String>,
    /// What is counted, where that is not the labelling of rows: a download, or embedding.
    pub activity: Option<&'static str>,
    /// The rows that are finished.
    pub done: u64,
    /// All rows of the pass.
    pub total: u64,
    /// The finished rows that failed through no fault of the model's.
    pub errors: u64,
    /// Since the pass began.
    pub rows_per_second: f64,
    /// Of the finished rows that have a gold label.
    pub accuracy: Option<f64>,
    /// The dollars of the whole run, if they are known.
    pub cost_usd: Option<f64>,
    /// The pass is over.
    pub has_ended: bool,
}

impl std::fmt::Display for Progress {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(run_id) = &self.run_id {
            write!(out, "{run_id}  ")?;
        }
        if let Some(activity) = self.activity {
            write!(out, "{activity} ")?;
        }
        write!(out, "{}/{}", count(self.done), count(self.total))?;
        if self.done > 0 {
            let rate = self.rows_per_second;
            let left = self.total.saturating_sub(self.done) as f64 / rate;
            write!(out, "  {rate:.1}/s  {} left", human_duration(left))?;
        }
        if self.activity.is_none() {
            write!(out, "  {}", counted(self.errors, "error"))?;
        }
        if let Some(accuracy) = self.accuracy {
            write!(out, "  {} right", percent(accuracy))?;
        }
        match self.cost_usd {
            Some(usd) if usd > 0.0 => write!(out, "  {}", dollars(&usd.into())),
            _ => Ok(()),
        }
    }
}

/// Asks whether a run that has no budget may spend this much. Dropping it says no.
#[derive(Debug)]
#[non_exhaustive]
pub struct CostQuestion {
    /// The likely cost, as a sentence.
    pub message: String,
    /// The likely total, in dollars.
    pub usd: f64,
    /// Real replies have shown the first estimate to be far too low. Otherwise nothing is sent yet.
    pub is_projection: bool,
    approval: oneshot::Sender<()>,
}

impl CostQuestion {
    /// Lets the run go on.
    pub fn approve(self) {
        // The run may have been cancelled meanwhile.
        let _ = self.approval.send(());
    }
}

enum Message {
    Event(Event),
    /// The shared slot holds new progress.
    Progress,
    End,
}

/// A run's end of its events.
#[derive(Clone)]
pub(crate) struct Reporter {
    sender: Sender<Message>,
    progress: Arc<Mutex<Option<Progress>>>,
}

/// The client's end.
pub(crate) struct Inbox {
    receiver: Receiver<Message>,
    progress: Arc<Mutex<Option<Progress>>>,
    has_ended: bool,
}

pub(crate) fn channel() -> (Reporter, Inbox) {
    let (sender, receiver) = mpsc::channel();
    let progress = Arc::<Mutex<_>>::default();
    let inbox = Inbox {
        receiver,
        progress: Arc::clone(&progress),
        has_ended: false,
    };
    (Reporter { sender, progress }, inbox)
}

impl Reporter {
    pub fn notice(&self, notice: Notice) {
        self.send(Message::Event(Event::Notice(notice)));
    }

    pub fn progress(&self, progress: Progress) {
        if lock(&self.progress).replace(progress).is_none() {
            self.send(Message::Progress);
        }
    }

    /// Whether the client approves.
    pub async fn ask(&self, message: String, usd: f64, is_projection: bool) -> bool {
        let (approval, answer) = oneshot::channel();
        self.send(Message::Event(Event::CostQuestion(CostQuestion {
            message,
            usd,
            is_projection,
            approval,
        })));
        answer.await.is_ok()
    }

    /// Says that no event follows.
    pub fn end(&self) {
        self.send(Message::End);
    }

    fn send(&self, message: Message) {
        // A client that has gone has cancelled the run.
        let _ = self.sender.send(message);
    }
}

impl Inbox {
    /// The next event, or `None` once the run has ended or `timeout` has passed.
    pub fn next(&mut self, timeout: Duration) -> Option<Event> {
        if self.has_ended {
            return None;
        }
        match self.receiver.recv_timeout(timeout) {
            Ok(Message::Event(event)) => Some(event),
            Ok(Message::Progress) => lock(&self.progress).take().map(Event::Progress),
            Err(RecvTimeoutError::Timeout) => None,
            Ok(Message::End) | Err(RecvTimeoutError::Disconnected) => {
                self.has_ended = true;
                None
            }
        }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }
}
