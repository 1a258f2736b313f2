//! Where finished rows go.

use anyhow::Result;

use super::{ExistingRows, SlotStates};
use crate::dataset::Source;
use crate::journal::Journal;
use crate::record::{Example, Outcome, Slot};

/// A slot's turn in the output. Tickets are numbered in the order given out.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub(super) number: u64,
    /// The slot has a result already, which this one takes the place of.
    pub replaces: bool,
}

/// Takes results in any order, and keeps them as a table in input order.
///
/// A result is in the journal before it is delivered, so a sink may lag behind and catch up from there.
pub(super) trait Sink: Send {
    /// Adds the journal's results that the table, as `existing` found it, lacks. Tells where every slot stands.
    fn restore(&mut self, existing: ExistingRows, journal: &mut Journal) -> Result<SlotStates>;

    /// Slots must be reserved in input order.
    fn reserve(&mut self, slot: Slot, replaces: bool) -> Ticket;

    fn deliver(
        &mut self,
        ticket: Ticket,
        example: &Example,
        slot: Slot,
        outcome: &Outcome,
    ) -> Result<()>;

    /// Gives up a slot's turn, leaving a gap or its old row.
    fn skip(&mut self, ticket: Ticket);

    /// Does the work that follows the clock.
    fn tick(&mut self, _journal: &mut Journal) -> Result<()> {
        Ok(())
    }

    /// Puts every delivered row in the table.
    fn settle(&mut self, _journal: &mut Journal) -> Result<()> {
        Ok(())
    }

    /// The byte of the journal from which results may be missing from the table.
    fn unsaved_from(&mut self, journal: &Journal) -> u64 {
        journal.len()
    }

    /// Fails if the table could not be brought up to date.
    fn check_saved(&self) -> Result<()> {
        Ok(())
    }

    /// The table, as of the last [`Self::settle`].
    fn table(&self) -> Source;
}
