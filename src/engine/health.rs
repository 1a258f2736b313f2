//! Tells a row's own trouble from the provider's or the configuration's.
//!
//! One failure says nothing about whose fault it is. So a row that has used up its attempts is not
//! written off at once: it waits until another row succeeds (its own fault), enough others fail
//! (an outage, or a bad configuration), or no other work is left.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use labelmill_providers::{Fault, FaultKind};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Stop;
use crate::figures::human_duration;
use crate::record::Slot;

/// This many different rows failing in transport, with no success between, are an outage.
const OUTAGE_ROWS: usize = 5;
/// This many rows rejected alike, with nothing ever answered, are the configuration's fault.
const REJECTED_ROWS: usize = 10;
/// The patience for an address that has never answered.
const FIRST_CONTACT: Duration = Duration::from_secs(3);
/// A server that asks for this long a wait is better come back to.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const FIRST_PROBE: Duration = Duration::from_millis(250);
const SLOWEST_PROBE: Duration = Duration::from_secs(5);

pub struct Health {
    /// `None` turns outages off, so that every failure counts against its row.
    patience: Option<Duration>,
    stop: Stop,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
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
    /// Rows that wait to hear whose fault it was, with the time at which they failed.
    parked: Vec<(Instant, oneshot::Sender<()>)>,
}

struct Outage {
    since: Instant,
    next_probe: Instant,
    pause: Duration,
    /// Rows that have not failed yet, and rows that have. Probes take turns between the two, since
    /// the rows that failed may be the cause.
    waiting: [VecDeque<oneshot::Sender<()>>; 2],
    probes: usize,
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
            state: State {
                answered,
                ..State::default()
            }
            .into(),
        }
    }

    /// A request sent at this time was answered.
    pub fn succeeded(&self, sent: Instant) {
        let mut state = self.state.borrow_mut();
        let first = !std::mem::replace(&mut state.answered, true);
        (state.reached, state.refused, state.proven_at) =
            (true, None, state.proven_at.max(Some(sent)));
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
        match fault.kind {
            FaultKind::Fatal => self.stop.halt(&fault.message),
            FaultKind::OutputLimit => {}
            FaultKind::Rejected | FaultKind::Filtered if state.answered => {}
            FaultKind::Rejected | FaultKind::Filtered => {
                state.rejections.push((fault.status, fault.code.clone()))
            }
            _ if fault.retry_after.is_some_and(|wait| wait >= LONGEST_WAIT) => {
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
                if state.streak.len() >= OUTAGE_ROWS && self.patience.is_some() {
                    state.begin_outage(now);
                }
            }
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

    /// In an outage: something to await before asking, which ends with the outage or with a turn to probe.
    pub fn gate(&self, strikes: &Strikes) -> Option<oneshot::Receiver<()>> {
        let mut state = self.state.borrow_mut();
        let (open, opened) = state.outage.is_some().then(oneshot::channel)?;
        state.outage.as_mut()?.waiting[usize::from(strikes.last.is_some())].push_back(open);
        Some(opened)
    }

    /// Whether new rows should wait for the verdict on those in flight.
    pub fn suspects_configuration(&self) -> bool {
        let state = self.state.borrow();
        state.rejections.len() >= REJECTED_ROWS && !state.rejected_variously()
    }

    pub fn parked(&self) -> usize {
        self.state.borrow().parked.len()
    }

    /// Gives the verdict when nothing is left that could change it.
    pub fn decide(&self) {
        if self.suspects_configuration() {
            let error = &self.state.borrow().last_error;
            self.stop.halt(format!(
                "the first {REJECTED_ROWS} rows were all rejected, so the fault is in the settings: {error}. Check the \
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
        let State {
            outage: Some(outage),
            last_error,
            ..
        } = &mut *self.state.borrow_mut()
        else {
            return contact;
        };
        let end = outage.since + self.patience?;
        if now >= end {
            self.give_up("been down", now - outage.since, last_error);
        } else if now >= outage.next_probe {
            outage.probes += 1;
            let (preferred, other) = ((outage.probes + 1) % 2, outage.probes % 2);
            drop(
                outage.waiting[preferred]
                    .pop_front()
                    .or_else(|| outage.waiting[other].pop_front()),
            );
            outage.pause = outage.pause.mul_f64(1.5).min(SLOWEST_PROBE);
            outage.next_probe = now + outage.pause;
        }
        [contact, Some(end), Some(outage.next_probe)]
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
            "the provider has {what} for {how_long}: {error}. Try again later, or raise --outage_patience_seconds. \
             If only a few bad rows are left, --max_new 4 gets past them"
        ));
    }
}

impl State {
    fn begin_outage(&mut self, now: Instant) {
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
            next_probe: now + FIRST_PROBE,
            pause: FIRST_PROBE,
            waiting,
            probes: 0,
        });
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
