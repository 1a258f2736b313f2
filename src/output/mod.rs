//! What a run keeps: its journal and its table of results, in files or in memory.
//!
//! A reply goes into the journal before anything else happens to it. The table follows, behind a [`Sink`].

mod answers;
mod csv;
mod layout;
mod lock;
mod memory;
mod pack;
mod recover;
mod sink;
mod states;
#[cfg(test)]
mod tests;
mod tiers;

use std::cell::{Cell, Ref, RefCell};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;

pub use self::answers::{Answers, Stored, grade_key, grades, outcome_of, replaced};
use self::csv::CsvSink;
pub use self::csv::existing::ExistingRows;
pub use self::lock::{Lock, sidecar};
use self::memory::MemorySink;
pub use self::pack::Packed;
use self::recover::{Pending, Unused};
use self::sink::Sink;
pub use self::sink::Ticket;
pub use self::states::{Counts, SlotState, SlotStates};
pub use self::tiers::Spent;
use crate::dataset::{Dataset, Source};
use crate::journal::{
    Attempt, Final, Heading, Hex, History, Journal, Kind, LogReader, SharedPrompt, SlotRecord,
    Totals,
};
use crate::paths::Artifacts;
use crate::prices::Price;
use crate::record::{Example, Outcome, Slot};

#[derive(Clone, Debug)]
pub struct Options {
    pub samples: u32,
    /// The columns that follow the input's.
    pub result_columns: Vec<String>,
    /// For a new output.
    pub delimiter: Option<u8>,
    pub guard: bool,
    pub flush_rows: usize,
    pub flush_interval: Duration,
    /// Of the run's configuration.
    pub fingerprint: String,
}

/// The one writer of a run's journal and results.
pub struct Store {
    /// `None` in memory.
    files: Option<Artifacts>,
    dataset: Dataset,
    options: Options,
    last_argv: Option<Vec<String>>,
    journal: RefCell<Journal>,
    sink: RefCell<Box<dyn Sink>>,
    pending: RefCell<Pending>,
    /// When the last checkpoint was written, and the journal's length then.
    checkpoint: Cell<(Instant, u64)>,
}

impl Store {
    /// Makes a log fit to go on with, and reads it. The caller holds the output's [`Lock`].
    pub fn repair(files: &Artifacts) -> Result<History> {
        Lock::check_log(files)?;
        Journal::repair(&files.log)?;
        History::read(&files.log)
    }

    /// Opens an output, new or old, whose log is [repaired](Self::repair). Then [`Self::start`] and [`Self::restore`].
    pub fn open(
        files: &Artifacts,
        history: History,
        dataset: &Dataset,
        options: Options,
    ) -> Result<(Self, ExistingRows)> {
        let (sink, existing) = CsvSink::open(files, dataset, &options, history.results_from)?;
        let mut journal = Journal::open(&files.log, &history)?;
        let pending = recover::replies(
            &journal.reader()?,
            history.pending_from,
            &options.fingerprint,
            dataset,
            &existing.states,
        )?;
        let store = Self {
            files: Some(files.clone()),
            last_argv: history.argv,
            pending: pending.into(),
            ..Self::new(journal, Box::new(sink), dataset, options)
        };
        Ok((store, existing))
    }

    /// As [`Self::open`], for a new run that touches no file and needs no lock.
    pub fn in_memory(dataset: &Dataset, options: Options) -> (Self, ExistingRows) {
        let existing = ExistingRows::none(dataset, options.samples);
        let sink = Box::new(MemorySink::new(dataset, &options));
        (
            Self::new(Journal::default(), sink, dataset, options),
            existing,
        )
    }

    fn new(journal: Journal, sink: Box<dyn Sink>, dataset: &Dataset, options: Options) -> Self {
        Self {
            files: None,
            dataset: dataset.clone(),
            options,
            last_argv: None,
            journal: journal.into(),
            sink: sink.into(),
            pending: RefCell::default(),
            checkpoint: Cell::new((Instant::now(), 0)),
        }
    }

    /// Brings the table, as `existing` found it, up to date with the journal, and tells where every slot stands.
    pub fn restore(&self, existing: ExistingRows) -> Result<SlotStates> {
        self.sink
            .borrow_mut()
            .restore(existing, &mut self.journal.borrow_mut())
    }

    /// The results as of the last [`Self::settle`] or [`Self::close`]: the CSV, or the same columns in memory.
    pub fn table(&self) -> Source {
        self.sink.borrow().table()
    }

    /// Reads the journal as it is now.
    pub fn log(&self) -> Result<LogReader> {
        self.journal.borrow_mut().reader()
    }

    /// Records the settings under which the next attempts are made, with a first [note](Self::note).
    pub fn start(&self, heading: &Heading, (name, value): (&str, Value)) -> Result<()> {
        self.journal
            .borrow_mut()
            .head(heading, self.files.as_ref(), self.last_argv.as_deref());
        self.note(name, value)
    }

    /// Takes a slot's turn in the output. Slots must come in input order.
    pub fn reserve(&self, slot: Slot, replaces: bool) -> Ticket {
        self.sink.borrow_mut().reserve(slot, replaces)
    }

    /// Whether [`Self::take_unused`] may have something for this slot.
    pub fn has_unused(&self, slot: Slot) -> bool {
        let pending = self.pending.borrow();
        let unused = pending.get(&(slot.row, slot.sample));
        unused.is_some_and(|unused| !unused.replies.is_empty())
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

    /// See [`Journal::prompt`].
    pub fn log_prompt(&self, prompt: SharedPrompt) -> u32 {
        self.journal.borrow_mut().prompt(prompt)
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
        let is_short = attempts.iter().any(Attempt::is_short);
        let end = Some(Final::new(outcome, example.truth(), slot.stage, is_short));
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

    /// Hands a finished slot to the table, unless it is a draft.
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
        self.sink
            .borrow_mut()
            .deliver(ticket, example, slot, outcome)
    }

    /// Gives up a slot that did not finish.
    pub fn skip(&self, ticket: Ticket) {
        self.sink.borrow_mut().skip(ticket);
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

    /// Does the work that follows the clock; to be called several times a second.
    pub fn tick(&self) -> Result<()> {
        self.sink
            .borrow_mut()
            .tick(&mut self.journal.borrow_mut())?;
        let (written_at, length_then) = self.checkpoint.get();
        let age = written_at.elapsed().as_secs();
        let growth = self.journal.borrow().len() - length_then;
        if age >= 1 && growth >= 1 << 16 || age >= 5 && growth > 0 {
            self.checkpoint()?;
        }
        Ok(())
    }

    /// Writes every finished row, between passes.
    pub fn settle(&self) -> Result<()> {
        let mut journal = self.journal.borrow_mut();
        journal.flush()?;
        self.sink.borrow_mut().settle(&mut journal)
    }

    /// Ends the run's records, saying why it stopped.
    pub fn close(&self, reason: &str) -> Result<()> {
        let settled = self.settle();
        let logged = self.checkpoint().and_then(|()| {
            let mut journal = self.journal.borrow_mut();
            journal.stop(reason);
            journal.flush()
        });
        self.journal.borrow().unlock();
        settled.and(logged)?;
        self.sink.borrow().check_saved()
    }

    fn checkpoint(&self) -> Result<()> {
        let mut journal = self.journal.borrow_mut();
        let results_from = self.sink.borrow_mut().unsaved_from(&journal);
        let pending_from = self
            .pending
            .borrow()
            .values()
            .map(|unused| unused.from)
            .min()
            .unwrap_or(journal.len());
        journal.checkpoint(results_from, pending_from);
        self.checkpoint.set((Instant::now(), journal.len()));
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
