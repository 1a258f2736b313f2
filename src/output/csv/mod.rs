//! The sink that keeps its table in a CSV file, which the user may edit and a crash may cut short.
//!
//! Checkpoints in the log say how far the file has got: up to there it is the truth, and past it the log fills in.

mod durable;
pub mod existing;
mod input_cells;
pub mod matching;
pub mod saved;
mod spelling;
mod spill;
mod writer;

use std::time::Instant;

use anyhow::{Result, ensure};

use self::durable::Durable;
use self::existing::ExistingRows;
use self::writer::OrderedWriter;
use super::sink::{Sink, Ticket};
use super::{Options, SlotState, SlotStates, recover};
use crate::dataset::{Dataset, Source};
use crate::journal::Journal;
use crate::paths::Artifacts;
use crate::record::{Example, Outcome, Slot};

pub(super) struct CsvSink {
    files: Artifacts,
    dataset: Dataset,
    options: Options,
    writer: OrderedWriter,
    durable: Durable,
    flushed: Instant,
    next_merge: Instant,
    /// The log's length when the file was last known to hold every result.
    whole_at: u64,
}

impl CsvSink {
    /// The file may lack the results that the log has from the byte `unsaved_from` on.
    pub fn open(
        files: &Artifacts,
        dataset: &Dataset,
        options: &Options,
        unsaved_from: u64,
    ) -> Result<(Self, ExistingRows)> {
        let existing = ExistingRows::take(files, dataset, options.samples, options.guard)?;
        if existing.loose_end {
            tracing::warn!(
                "the last line of {} is torn or has no line end; mending it",
                files.csv.display()
            );
        }
        let sink = Self {
            writer: OrderedWriter::new(
                files.csv.clone(),
                dataset.clone(),
                options.clone(),
                &existing,
            )?,
            files: files.clone(),
            dataset: dataset.clone(),
            options: options.clone(),
            durable: Durable::new(unsaved_from),
            flushed: Instant::now(),
            next_merge: Instant::now(),
            whole_at: unsaved_from,
        };
        Ok((sink, existing))
    }

    /// Reads the file as it is now.
    fn existing(&self) -> Result<ExistingRows> {
        // A file that has been held since the start has not got the input's edits yet.
        let compare = self.writer.is_held();
        ExistingRows::read(
            &self.files,
            &self.dataset,
            self.options.samples,
            self.options.guard,
            compare,
        )
    }

    /// Merges the rows that could not be added to the end of the file, if there are any.
    fn catch_up(&mut self, journal: &mut Journal) -> Result<()> {
        if self.writer.was_disturbed() {
            self.restore(self.existing()?, journal)?;
        } else if self.writer.needs_merge() {
            self.writer.merge(&self.existing()?)?;
        }
        Ok(())
    }

    fn mark_whole(&mut self, journal: &Journal) {
        if let Some(log) = journal.file()
            && self.writer.is_drained()
            && !self.writer.needs_merge()
        {
            self.whole_at = journal.len();
            self.durable.reach(log, journal.len(), &self.files.csv);
        }
    }
}

impl Sink for CsvSink {
    fn restore(&mut self, mut existing: ExistingRows, journal: &mut Journal) -> Result<SlotStates> {
        let log = journal.reader()?;
        let mut lacking = recover::results(&log, self.whole_at, &self.dataset, &mut existing)?;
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
                    self.writer.patch(&example, slot, &outcome)?;
                    let state = SlotState::of_outcome(&outcome);
                    existing.states.set(slot.row, slot.sample, state);
                }
            }
        }
        self.writer.merge(&existing)?;
        self.writer.disturbed &= self.writer.is_held();
        self.mark_whole(journal);
        Ok(existing.states)
    }

    fn reserve(&mut self, slot: Slot, replaces: bool) -> Ticket {
        self.writer.reserve(slot, replaces)
    }

    fn deliver(
        &mut self,
        ticket: Ticket,
        example: &Example,
        slot: Slot,
        outcome: &Outcome,
    ) -> Result<()> {
        self.writer.deliver(ticket, example, slot, outcome)
    }

    fn skip(&mut self, ticket: Ticket) {
        self.writer.skip(ticket);
    }

    fn tick(&mut self, journal: &mut Journal) -> Result<()> {
        let now = Instant::now();
        if now - self.flushed >= self.options.flush_interval / 2 {
            self.flushed = now;
            self.writer.flush()?;
            if now >= self.next_merge {
                self.catch_up(journal)?;
                // A merge reads and writes the whole file, so it gets a twentieth of the time at most.
                self.next_merge = now + now.elapsed() * 20;
            }
        }
        let is_known = !self.writer.disturbed && !self.writer.is_held();
        let tickets = is_known.then(|| (self.writer.written_before(), self.writer.next_ticket()));
        if let Some(log) = journal.file() {
            self.durable
                .tick(tickets, log, journal.len(), &self.files.csv);
        }
        Ok(())
    }

    fn settle(&mut self, journal: &mut Journal) -> Result<()> {
        self.writer.flush()?;
        self.catch_up(journal)?;
        self.mark_whole(journal);
        Ok(())
    }

    fn unsaved_from(&mut self, _: &Journal) -> u64 {
        if self.writer.disturbed {
            // A stale copy may have been saved over rows that we wrote.
            self.durable.retreat(self.whole_at);
        }
        self.durable.results_from
    }

    fn check_saved(&self) -> Result<()> {
        ensure!(
            !self.writer.is_held(),
            "{} is open in another program, or read-only. The answers are safe in the log; close the file",
            self.files.csv.display()
        );
        Ok(())
    }

    fn table(&self) -> Source {
        Source::from(&self.files.csv)
    }
}
