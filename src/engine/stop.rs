//! The order to send nothing new.

use std::cell::RefCell;
use std::rc::Rc;

use tokio_util::sync::CancellationToken;

/// Why a run ended before its work was done. Every answer so far is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// It reached a limit that the user set.
    Limit {
        /// Which limit.
        message: String,
        /// The flags that would let the run go on.
        raise: Vec<String>,
    },
    /// The projected cost was not approved.
    CostNotApproved(String),
    /// It was cancelled.
    Interrupted,
    /// Something is wrong that only the user can put right.
    Halted(String),
}

impl Reason {
    /// The `reason` of the log's `stop` record.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Limit { .. } => "limit",
            Self::Interrupted => "interrupted",
            Self::CostNotApproved(_) | Self::Halted(_) => "halted",
        }
    }

    fn gravity(&self) -> u8 {
        match self {
            Self::Limit { .. } => 0,
            Self::CostNotApproved(_) => 1,
            Self::Interrupted => 2,
            Self::Halted(_) => 3,
        }
    }
}

/// Shared by everything that works for one run.
#[derive(Clone, Default)]
pub struct Stop {
    reason: Rc<RefCell<Option<Reason>>>,
    token: CancellationToken,
}

impl Stop {
    /// The first reason stands, unless a graver one follows.
    pub fn order(&self, reason: Reason) {
        let mut first = self.reason.borrow_mut();
        if first.as_ref().map(Reason::gravity) < Some(reason.gravity()) {
            *first = Some(reason);
        }
        self.token.cancel();
    }

    pub fn halt(&self, message: impl Into<String>) {
        self.order(Reason::Halted(message.into()));
    }

    /// Halts on an error.
    pub fn check<T>(&self, result: anyhow::Result<T>) -> Option<T> {
        result.map_err(|error| self.halt(format!("{error:#}"))).ok()
    }

    pub fn reason(&self) -> Option<Reason> {
        self.reason.borrow().clone()
    }

    pub fn is_ordered(&self) -> bool {
        self.reason.borrow().is_some()
    }

    pub async fn ordered(&self) {
        self.token.cancelled().await;
    }

    /// What `work` gives, or `None` if the order comes before it is done.
    pub async fn unless<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done).filter(|_| !self.is_ordered()),
            () = self.ordered() => None,
        }
    }
}
