//! Tells a row's own trouble from the provider's or the configuration's.
//!
//! One failure says nothing about whose fault it is. So a row that has used up its attempts is not
//! written off at once: it waits until another row succeeds (its own fault), enough others fail
//! (an outage, or a bad configuration), or no other work is left. Many rows that fail in turn may
//! still be a block of bad rows, so a row that was answered before is asked again as a probe.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use labelmill_providers::{Fault, FaultKind};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Stop;
use crate::figures::human_duration;
use crate::record::Slot;

/// This many different rows failing in transport, with no success between, may be an outage.
const OUTAGE_ROWS: usize = 5;
/// This many rows rejected alike, with nothing ever answered, are the configuration's fault.
const REJECTED_ROWS: usize = 10;
/// The same for rows that are rejected as too large, which says less about the other rows.
const TOO_LARGE_ROWS: usize = 250;
/// In an outage with no row to probe with, the first turns try this many new rows each, in case the
/// input starts with a block of bad rows.
const NEW_ROWS_TO_TRY: [usize; 5] = [8, 16, 32, 64, 128];
/// The patience for an address that has never answered.
const FIRST_CONTACT: Duration = Duration::from_secs(3);
/// A server that asks for this long a wait is better come back to.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// The pause between two turns to ask during an outage.
const MIN_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(5);

pub struct Health {
    /// `None` turns outages off, so that every failure counts against its row.
    patience: Option<Duration>,
    stop: Stop,
    state: RefCell<Evidence>,
}

#[derive(Default)]
struct Evidence {
    /// Something has been answered under this configuration.
    answered: bool,
    /// The address has responded in this pass.
    reached: bool,
    /// When the newest request that succeeded was sent.
    proven_at: Option<Instant>,
    /// The different rows that have failed since the last success.
    streak: Vec<Slot>,
    /// Counts the starts and ends of outages.
    era: u32,
    outage: Option<Outage>,
    unreachable_since: Option<Instant>,
    /// Since when, and how often, requests have been refused with no success between.
    refused: Option<(Instant, u32)>,
    /// Before any answer: the status and code of each rejection.
    rejections: Vec<(Option<u16>, Option<String>)>,
    last_error: String,
    /// The last fault was a 5xx, which is quick and costs nothing.
    last_was_server_error: bool,
    /// Some row is known to have an answer, and so can be a probe.
    can_probe: bool,
    is_probing: bool,
    /// Rows that wait to hear whose fault it was, with the time at which they failed.
    parked: Vec<(Instant, oneshot::Sender<()>)>,
}

struct Outage {
    since: Instant,
    next_turn: Instant,
    pause: Duration,
    /// Rows that have not failed yet, and rows that have. They take turns to ask, since the rows that
    /// failed may be the cause.
    waiting: [VecDeque<oneshot::Sender<()>>; 2],
    turns: usize,
    /// How many rows that have not failed yet may still ask in this turn.
    new_rows: usize,
    is_probe_due: bool,
}

/// One slot's failures in transport.
#[derive(Default)]
pub struct Strikes {
    /// The time and era of the last.
    last: Option<(Instant, u32)>,
    /// Grows each time the provider proves well after this row has failed. From 2 on, the row's
    /// failures are no sign of an outage.
    suspicion: u32,
}

impl Health {
    pub fn new(patience: Option<Duration>, answered: bool, stop: Stop) -> Self {
        Self {
            patience,
            stop,
            state: Evidence {
                answered,
                ..Evidence::default()
            }
            .into(),
        }
    }

    /// A request sent at this time was answered.
    pub fn succeeded(&self, sent: Instant) {
        let mut state = self.state.borrow_mut();
        let first = !std::mem::replace(&mut state.answered, true);
        state.reached = true;
        state.refused = None;
        state.proven_at = state.proven_at.max(Some(sent));
        state.streak.clear();
        state.rejections.clear();
        if let Some(outage) = state.outage.take_if(|outage| sent >= outage.since) {
            state.era += 1;
            tracing::info!(
                "The provider answers again, after {}",
                human_duration(outage.since.elapsed().as_secs_f64())
            );
        }
        // Dropping a sender releases its row.
        state.parked.retain(|(failed, _)| !first && *failed > sent);
    }

    /// Takes note of any fault, and halts the run where it must.
    pub fn failed(&self, slot: Slot, fault: &Fault, strikes: &mut Strikes) {
        let (mut state, now) = (self.state.borrow_mut(), Instant::now());
        state.last_error.clone_from(&fault.message);
        state.reached |= fault.kind != FaultKind::Unreachable;
        state.last_was_server_error = fault.kind == FaultKind::Server;
        match fault.kind {
            FaultKind::Fatal => self.stop.halt(&fault.message),
            FaultKind::OutputLimit => {}
            FaultKind::Rejected | FaultKind::Filtered if state.answered => {}
            FaultKind::Rejected | FaultKind::Filtered => {
                state.rejections.push((fault.status, fault.code.clone()))
            }
            _ if fault
                .retry_after
                .is_some_and(|wait| wait >= MAX_RETRY_AFTER) =>
            {
                self.stop.halt(come_back_later(fault))
            }
            FaultKind::RateLimited => {
                let (since, count) = state.refused.get_or_insert((now, 0));
                *count += 1;
                if *count > 3
                    && self
                        .patience
                        .is_some_and(|patience| now - *since > patience)
                {
                    self.give_up("refused every request", now - *since, &fault.message);
                }
            }
            _ => {
                state.unreachable_since.get_or_insert(now);
                if let Some((_, era)) = strikes
                    .last
                    .filter(|(failed, _)| state.proven_at > Some(*failed))
                {
                    strikes.suspicion += if era == state.era { 2 } else { 1 };
                }
                strikes.last = Some((now, state.era));
                let is_news = state.outage.is_none() && state.streak.len() < OUTAGE_ROWS;
                if strikes.suspicion < 2 && is_news && !state.streak.contains(&slot) {
                    state.streak.push(slot);
                }
            }
        }
    }

    /// Whether a row that was answered before should be asked now.
    pub fn needs_probe(&self) -> bool {
        let state = self.state.borrow();
        let is_due = match &state.outage {
            Some(outage) => outage.is_probe_due,
            None => state.streak.len() >= OUTAGE_ROWS && self.patience.is_some(),
        };
        is_due && !state.is_probing
    }

    /// No row is known to have an answer, so rows that keep failing are taken for an outage.
    pub fn cannot_probe(&self) {
        let mut state = self.state.borrow_mut();
        match &mut state.outage {
            Some(outage) => outage.is_probe_due = false,
            None => state.begin_outage(),
        }
    }

    pub fn begin_probe(&self) {
        let mut state = self.state.borrow_mut();
        state.can_probe = true;
        state.is_probing = true;
        if let Some(outage) = &mut state.outage {
            outage.is_probe_due = false;
        }
    }

    /// Takes the time at which the probe was sent, or its fault.
    pub fn end_probe(&self, result: Result<Instant, &Fault>) {
        let mut state = self.state.borrow_mut();
        state.is_probing = false;
        match result {
            Ok(sent) => {
                drop(state);
                self.succeeded(sent);
            }
            Err(fault) if fault.kind == FaultKind::Fatal => self.stop.halt(&fault.message),
            // Another row may have been answered meanwhile, which ends the streak.
            Err(_) if state.streak.len() >= OUTAGE_ROWS => state.begin_outage(),
            Err(_) => {}
        }
    }

    /// Whether an outage has covered the slot's last failure, so that it keeps its attempts.
    pub fn excuses(&self, strikes: &Strikes) -> bool {
        let state = self.state.borrow();
        strikes
            .last
            .is_some_and(|(_, era)| state.outage.is_some() || era != state.era)
    }

    /// For a row about to be written off: something to await while that may not be its own fault.
    pub fn doubt(&self, fault: &Fault) -> Option<oneshot::Receiver<()>> {
        let mut state = self.state.borrow_mut();
        let certain = match fault.kind {
            FaultKind::Rejected | FaultKind::Filtered => {
                state.answered || state.rejected_variously()
            }
            _ => self.patience.is_none() && state.reached,
        };
        let (release, released) = (!certain).then(oneshot::channel)?;
        state.parked.push((Instant::now(), release));
        Some(released)
    }

    /// In an outage: something to await before asking, which ends with the outage or with a turn to ask.
    pub fn gate(&self, strikes: &Strikes) -> Option<oneshot::Receiver<()>> {
        let mut state = self.state.borrow_mut();
        let outage = state.outage.as_mut()?;
        let has_failed = strikes.last.is_some();
        if !has_failed && outage.new_rows > 0 {
            outage.new_rows -= 1;
            return None;
        }
        let (open, opened) = oneshot::channel();
        outage.waiting[usize::from(has_failed)].push_back(open);
        Some(opened)
    }

    /// Whether new rows should wait for the verdict on those in flight.
    pub fn suspects_configuration(&self) -> bool {
        let state = self.state.borrow();
        let is_about_size = matches!(state.rejections.first(), Some((Some(413 | 429), _)));
        state.rejected_alike(if is_about_size {
            TOO_LARGE_ROWS
        } else {
            REJECTED_ROWS
        })
    }

    pub fn parked(&self) -> usize {
        self.state.borrow().parked.len()
    }

    /// Gives the verdict when nothing is left that could change it.
    pub fn decide(&self) {
        if self.state.borrow().rejected_alike(REJECTED_ROWS) {
            let state = self.state.borrow();
            let (rows, error) = (state.rejections.len(), &state.last_error);
            self.stop.halt(format!(
                "the first {rows} rows were all rejected, so the fault is in the settings: {error}. Check the \
                 model's name and the options that are sent"
            ));
        } else if !self.state.borrow().reached {
            self.never_answered();
        }
        self.state.borrow_mut().parked.clear();
    }

    /// Does what is due, and tells when to be called next.
    pub fn tick(&self) -> Option<Instant> {
        let state = self.state.borrow();
        let contact = state
            .unreachable_since
            .filter(|_| !state.reached)
            .map(|since| since + FIRST_CONTACT);
        if self.stop.is_ordered() || contact.is_none() && state.outage.is_none() {
            return None;
        }
        drop(state);
        let now = Instant::now();
        if contact.is_some_and(|deadline| now >= deadline) {
            self.never_answered();
        }
        let Evidence {
            outage: Some(outage),
            last_error,
            last_was_server_error,
            can_probe,
            ..
        } = &mut *self.state.borrow_mut()
        else {
            return contact;
        };
        let end = outage.since + self.patience?;
        if now >= end {
            self.give_up("been down", now - outage.since, last_error);
        } else if now >= outage.next_turn {
            outage.take_turn(now, *last_was_server_error && !*can_probe);
        }
        [contact, Some(end), Some(outage.next_turn)]
            .into_iter()
            .flatten()
            .min()
    }

    fn never_answered(&self) {
        let error = &self.state.borrow().last_error;
        self.stop.halt(format!(
            "{error}. The address has never answered: check it, and that the server is running"
        ));
    }

    fn give_up(&self, what: &str, how_long: Duration, error: &str) {
        let how_long = human_duration(how_long.as_secs_f64());
        self.stop.halt(format!(
            "the provider has {what} for {how_long}: {error}. Try again later, or raise --outage_patience_seconds"
        ));
    }
}

impl Outage {
    /// Lets one waiting row ask, and every other time a probe too.
    fn take_turn(&mut self, now: Instant, tries_new_rows: bool) {
        let (preferred, other) = (self.turns % 2, (self.turns + 1) % 2);
        // Dropping a sender releases its row.
        if self.waiting[preferred].pop_front().is_none() {
            self.waiting[other].pop_front();
        }
        let new_rows = NEW_ROWS_TO_TRY.get(self.turns).filter(|_| tries_new_rows);
        self.new_rows = new_rows.copied().unwrap_or(0);
        while self.new_rows > 0 && self.waiting[0].pop_front().is_some() {
            self.new_rows -= 1;
        }
        self.is_probe_due = preferred == 1;
        self.turns += 1;
        self.pause = self.pause.mul_f64(1.5).min(MAX_PAUSE);
        self.next_turn = now + self.pause;
    }
}

impl Evidence {
    fn begin_outage(&mut self) {
        let now = Instant::now();
        if self.reached {
            tracing::warn!(
                "the provider seems to be in an outage ({}); pausing until it answers",
                self.last_error
            );
        }
        self.era += 1;
        self.streak.clear();
        self.parked.clear();
        let waiting = Default::default();
        self.outage = Some(Outage {
            since: now,
            next_turn: now + MIN_PAUSE,
            pause: MIN_PAUSE,
            waiting,
            turns: 0,
            new_rows: 0,
            is_probe_due: false,
        });
    }

    fn rejected_alike(&self, rows: usize) -> bool {
        self.rejections.len() >= rows && !self.rejected_variously()
    }

    fn rejected_variously(&self) -> bool {
        let first = self.rejections.get(..REJECTED_ROWS).unwrap_or_default();
        first.windows(2).any(|pair| pair[0] != pair[1])
    }
}

fn come_back_later(fault: &Fault) -> String {
    let wait = fault.retry_after.unwrap_or_default();
    let when = jiff::Zoned::now()
        .checked_add(wait)
        .map(|when| format!(" after {}", when.strftime("%F %R %Z")));
    let wait = human_duration(wait.as_secs_f64());
    format!(
        "the provider asks for a wait of {wait}: {}. Come back{}",
        fault.message,
        when.unwrap_or_default()
    )
}
