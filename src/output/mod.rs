//! A run's files: the log that is its journal, the output CSV, the lock, and what is left to do.
//!
//! A reply goes into the log before anything else happens to it. The CSV follows, and checkpoints
//! say how far it has got: up to there the CSV is the truth, and past it the log fills in.

mod answers;
mod csv;
mod lock;
mod pack;
mod recover;
mod states;
mod tiers;

use std::cell::{Ref, RefCell};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::Value;

pub use self::answers::{Answers, Stored, grade_key, grades, replaced};
use self::csv::Output;
pub use self::csv::Ticket;
use self::csv::durable::Durable;
pub use self::csv::existing::ExistingRows;
pub use self::lock::{Lock, sidecar};
pub use self::pack::Packed;
use self::recover::{Pending, Unused};
pub use self::states::{Counts, SlotState, SlotStates};
pub use self::tiers::Spent;
use crate::dataset::Dataset;
use crate::journal::{
    Attempt, Final, Heading, Hex, History, Journal, Kind, LogReader, SlotRecord, Totals,
};
use crate::paths::Artifacts;
use crate::prices::Price;
use crate::record::{Example, Outcome, Slot};

#[derive(Clone, Debug)]
pub struct Options {
    pub samples: u32,
    /// The columns that follow the usual result columns.
    pub extra_columns: Vec<&'static str>,
    /// For a new output.
    pub delimiter: Option<u8>,
    pub guard: bool,
    pub flush_rows: usize,
    pub flush_interval: Duration,
    /// Of the run's configuration.
    pub fingerprint: String,
}

/// The one writer of an output and its log.
pub struct Store {
    files: Artifacts,
    dataset: Dataset,
    options: Options,
    last_argv: Option<Vec<String>>,
    journal: RefCell<Journal>,
    output: RefCell<Output>,
    pending: RefCell<Pending>,
    durable: RefCell<Durable>,
    clock: RefCell<Clock>,
}

/// When the chores were last done.
#[derive(Clone, Copy)]
struct Clock {
    flushed: Instant,
    next_merge: Instant,
    /// With the log's length then.
    checkpoint: (Instant, u64),
    /// The log's length when the CSV was last known to hold every result.
    whole_at: u64,
}

impl Store {
    /// Makes a log fit to go on with, and reads it. The caller holds the output's [`Lock`].
    pub fn mend(files: &Artifacts) -> Result<History> {
        Journal::mend(&files.log)?;
        History::read(&files.log)
    }

    /// Opens an output, new or old, whose log is [mended](Self::mend).
    pub fn open(
        files: &Artifacts,
        history: History,
        dataset: &Dataset,
        options: Options,
    ) -> Result<(Self, ExistingRows)> {
        let existing = ExistingRows::take(files, dataset, options.samples, options.guard)?;
        if existing.loose_end {
            tracing::warn!(
                "the last line of {} is torn or has no line end; mending it",
                files.csv.display()
            );
        }
        let now = Instant::now();
        let store = Self {
            journal: Journal::open(&files.log, &history)?.into(),
            output: Output::new(
                files.csv.clone(),
                dataset.clone(),
                options.clone(),
                &existing,
            )?
            .into(),
            pending: RefCell::default(),
            durable: Durable::new(history.results_from).into(),
            clock: Clock {
                flushed: now,
                next_merge: now,
                checkpoint: (now, 0),
                whole_at: history.results_from,
            }
            .into(),
            files: files.clone(),
            dataset: dataset.clone(),
            options,
            last_argv: history.argv,
        };
        let (log, fingerprint) = (LogReader::open(&files.log)?, &store.options.fingerprint);
        store.pending.replace(recover::replies(
            &log,
            history.pending_from,
            fingerprint,
            dataset,
            &existing.states,
        )?);
        Ok((store, existing))
    }

    /// Brings the CSV, as `existing` found it, up to date with the log, and tells where every slot stands.
    pub fn restore(&self, mut existing: ExistingRows) -> Result<SlotStates> {
        let log = LogReader::open(&self.files.log)?;
        let mut lacking = recover::results(
            &log,
            self.clock.borrow().whole_at,
            &self.dataset,
            &mut existing,
        )?;
        let mut output = self.output.borrow_mut();
        let mut restored = Vec::new();
        if !lacking.is_empty() {
            tracing::info!(
                "Taking {} answers from the log that the output lacks",
                lacking.len()
            );
            for example in self.dataset.examples()? {
                let example = example?;
                while let Some(first) = lacking
                    .first_entry()
                    .filter(|first| first.key().row == example.index)
                {
                    let (slot, place) = first.remove_entry();
                    let Some(outcome) = log.at(place)?.and_then(|entry| entry.outcome()) else {
                        continue;
                    };
                    output.patch(&example, slot, &outcome)?;
                    restored.push((
                        slot,
                        SlotState::of(&outcome.prediction.label, outcome.status),
                    ));
                }
            }
        }
        output.merge(&existing)?;
        output.disturbed &= output.is_held();
        restored
            .into_iter()
            .for_each(|(slot, state)| existing.states.set(slot.row, slot.sample, state));
        drop(output);
        self.mark_whole();
        Ok(existing.states)
    }

    /// Records the settings under which the next attempts are made, with a first [note](Self::note).
    pub fn start(&self, heading: &Heading, (name, value): (&str, Value)) -> Result<()> {
        self.journal
            .borrow_mut()
            .head(heading, &self.files, self.last_argv.as_deref());
        self.note(name, value)
    }

    /// Takes a slot's turn in the output. Slots must come in input order.
    pub fn reserve(&self, slot: Slot, replaces: bool) -> Ticket {
        self.output.borrow_mut().reserve(slot, replaces)
    }

    /// The replies that an earlier run bought for this slot and did not get to use.
    pub fn take_unused(&self, slot: Slot) -> VecDeque<Attempt> {
        let mut pending = self.pending.borrow_mut();
        let Some(unused) = pending.get_mut(&(slot.row, slot.sample)) else {
            return VecDeque::new();
        };
        unused
            .replies
            .extract_if(.., |(stage, _)| *stage == slot.stage)
            .map(|(_, attempt)| attempt)
            .collect()
    }

    /// Logs an attempt that does not end its slot, unless that is done already. Then [`Self::commit`].
    pub fn log_attempt(&self, example: &Example, slot: Slot, attempt: &mut Attempt) {
        if attempt.journalled {
            return;
        }
        let mut journal = self.journal.borrow_mut();
        if attempt.has_reply() {
            let unused = Unused {
                from: journal.len(),
                replies: Vec::new(),
            };
            self.pending
                .borrow_mut()
                .entry((slot.row, slot.sample))
                .or_insert(unused);
        }
        journal.totals.add_attempt(&example.id, attempt);
        let fingerprint = Some(self.options.fingerprint.as_str());
        journal.append(&SlotRecord {
            fingerprint,
            attempt: Some(attempt),
            ..record(Kind::Attempt, example, slot)
        });
        attempt.journalled = true;
    }

    /// Logs that a validator stopped the run over an attempt. That is logged already and its reply stays of
    /// use, so this record counts for nothing. Then [`Self::commit`].
    pub fn log_abort(&self, example: &Example, slot: Slot, over: &Attempt, cause: String) {
        let attempt = Attempt {
            attempt: over.attempt,
            timestamp: over.timestamp,
            status: "validator_abort".into(),
            journalled: true,
            error: Some(cause),
            ..Attempt::default()
        };
        let abort = SlotRecord {
            attempt: Some(&attempt),
            ..record(Kind::Attempt, example, slot)
        };
        self.journal.borrow_mut().append(&abort);
    }

    /// Logs how a slot ended. Then [`Self::commit`] and [`Self::deliver`].
    pub fn log_result(
        &self,
        ticket: Ticket,
        example: &Example,
        slot: Slot,
        attempts: &[Attempt],
        outcome: &Outcome,
    ) {
        let mut journal = self.journal.borrow_mut();
        for attempt in attempts.iter().filter(|attempt| !attempt.journalled) {
            journal.totals.add_attempt(&example.id, attempt);
        }
        let end = Some(Final::new(outcome, &example.truth, slot.stage));
        let (kind, final_prediction, draft) = if outcome.draft {
            (Kind::Draft, None, end)
        } else {
            journal.totals.add_result(slot.stage, attempts);
            (Kind::ExampleResult, end, None)
        };
        let (membership, attempts) = pack::split(attempts);
        journal.append(&SlotRecord {
            replaces: ticket.replaces,
            membership,
            attempts: Some(attempts),
            final_prediction,
            draft,
            ..record(kind, example, slot)
        });
        let mut pending = self.pending.borrow_mut();
        if !pending.is_empty() {
            pending.remove(&(slot.row, slot.sample));
        }
    }

    /// Returns once the operating system has all that was logged. Replies that came together share one write.
    pub async fn commit(&self) -> Result<()> {
        tokio::task::yield_now().await;
        self.journal.borrow_mut().flush()
    }

    /// Hands a finished slot to the CSV, unless it is a draft.
    pub fn deliver(
        &self,
        ticket: Ticket,
        example: &Example,
        slot: Slot,
        outcome: &Outcome,
    ) -> Result<()> {
        if outcome.draft {
            self.skip(ticket);
            return Ok(());
        }
        self.output
            .borrow_mut()
            .deliver(ticket, example, slot, outcome)
    }

    /// Gives up a slot that did not finish.
    pub fn skip(&self, ticket: Ticket) {
        self.output.borrow_mut().skip(ticket);
    }

    /// Keeps a small value across crashes; null forgets it. It is written before this returns.
    pub fn note(&self, name: &str, value: Value) -> Result<()> {
        let mut journal = self.journal.borrow_mut();
        match value {
            Value::Null => journal.notes.remove(name),
            value => journal.notes.insert(name.to_owned(), value),
        };
        drop(journal);
        self.checkpoint()
    }

    pub fn noted(&self, name: &str) -> Option<Value> {
        self.journal.borrow().notes.get(name).cloned()
    }

    /// Over the whole log, earlier runs included.
    pub fn totals(&self) -> Ref<'_, Totals> {
        Ref::map(self.journal.borrow(), |journal| &journal.totals)
    }

    /// See [`Totals::price_earlier`].
    pub fn price_earlier(&self, price: Price) {
        self.journal.borrow_mut().totals.price_earlier(price);
    }

    /// What [`History::read`] would find in the log of a run with this heading.
    pub fn history(&self, heading: Heading) -> History {
        let Journal { totals, notes, .. } = &*self.journal.borrow();
        let (run_config, model_details) = (Some(heading.run_config), Some(heading.model_details));
        History {
            run_config,
            model_details,
            totals: totals.clone(),
            notes: notes.clone(),
            ..History::default()
        }
    }

    /// Does the chores that follow the clock; to be called several times a second.
    pub fn tick(&self) -> Result<()> {
        let (
            now,
            Clock {
                flushed,
                next_merge,
                checkpoint,
                ..
            },
        ) = (Instant::now(), *self.clock.borrow());
        if now - flushed >= self.options.flush_interval / 2 {
            self.clock.borrow_mut().flushed = now;
            self.output.borrow_mut().flush()?;
            if now >= next_merge {
                self.catch_up()?;
                // A merge reads and writes the whole file, so it gets a twentieth of the time at most.
                self.clock.borrow_mut().next_merge = now + now.elapsed() * 20;
            }
        }
        let (output, journal) = (self.output.borrow(), self.journal.borrow());
        let known = !output.disturbed && !output.is_held();
        let tickets = known.then(|| (output.written_before(), output.next_ticket()));
        self.durable
            .borrow_mut()
            .tick(tickets, journal.file(), journal.len(), &self.files.csv);
        let (age, growth) = (
            checkpoint.0.elapsed().as_secs(),
            journal.len() - checkpoint.1,
        );
        drop((output, journal));
        if age >= 1 && growth >= 1 << 16 || age >= 5 && growth > 0 {
            self.checkpoint()
        } else {
            Ok(())
        }
    }

    /// Writes every finished row, between passes.
    pub fn settle(&self) -> Result<()> {
        self.journal.borrow_mut().flush()?;
        self.output.borrow_mut().flush()?;
        self.catch_up()?;
        self.mark_whole();
        Ok(())
    }

    /// Merges the rows that could not be added to the end of the file, if there are any.
    fn catch_up(&self) -> Result<()> {
        if self.output.borrow_mut().was_disturbed() {
            self.journal.borrow_mut().flush()?;
            self.restore(self.existing()?)?;
        } else if self.output.borrow().needs_merge() {
            self.output.borrow_mut().merge(&self.existing()?)?;
        }
        Ok(())
    }

    /// Reads the CSV as it is now.
    pub fn existing(&self) -> Result<ExistingRows> {
        ExistingRows::take(
            &self.files,
            &self.dataset,
            self.options.samples,
            self.options.guard,
        )
    }

    /// Ends the run's records, saying why it stopped.
    pub fn close(&self, reason: &str) -> Result<()> {
        let settled = self.settle();
        let logged = self.checkpoint().and_then(|()| {
            let mut journal = self.journal.borrow_mut();
            journal.stop(reason);
            journal.flush()
        });
        settled.and(logged)?;
        if self.output.borrow().is_held() {
            bail!(
                "{} is open in another program, or read-only. The answers are safe in the log; close the file",
                self.files.csv.display()
            );
        }
        Ok(())
    }

    fn mark_whole(&self) {
        let (journal, output) = (self.journal.borrow(), self.output.borrow());
        if output.is_drained() && !output.needs_merge() {
            self.clock.borrow_mut().whole_at = journal.len();
            self.durable
                .borrow_mut()
                .reach(journal.file(), journal.len(), &self.files.csv);
        }
    }

    fn checkpoint(&self) -> Result<()> {
        let mut journal = self.journal.borrow_mut();
        if self.output.borrow().disturbed {
            // A stale copy may have been saved over rows that we wrote.
            self.durable
                .borrow_mut()
                .retreat(self.clock.borrow().whole_at);
        }
        let pending_from = self
            .pending
            .borrow()
            .values()
            .map(|unused| unused.from)
            .min()
            .unwrap_or(journal.len());
        journal.checkpoint(self.durable.borrow().results_from, pending_from);
        self.clock.borrow_mut().checkpoint = (Instant::now(), journal.len());
        journal.flush()
    }
}

fn record(record_type: Kind, example: &Example, slot: Slot) -> SlotRecord<'_> {
    SlotRecord {
        record_type,
        example_id: &example.id,
        sample_index: slot.sample,
        stage: slot.stage,
        text_hash: Hex(example.text_hash()),
        replaces: false,
        fingerprint: None,
        membership: None,
        attempt: None,
        attempts: None,
        final_prediction: None,
        draft: None,
    }
}
