//! A sink that keeps its table in memory.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::Result;

use super::layout::Layout;
use super::sink::{Sink, Ticket};
use super::states::Place;
use super::{ExistingRows, Options, SlotStates};
use crate::dataset::{Dataset, Form, Source};
use crate::journal::Journal;
use crate::record::{Example, Outcome, Slot};

pub(super) struct MemorySink {
    layout: Layout,
    rows: BTreeMap<Place, Vec<String>>,
}

impl MemorySink {
    pub fn new(dataset: &Dataset, options: &Options) -> Self {
        Self {
            layout: Layout::new(
                &[],
                dataset,
                &options.result_columns,
                Form::default(),
                false,
            ),
            rows: BTreeMap::new(),
        }
    }
}

impl Sink for MemorySink {
    fn restore(&mut self, existing: ExistingRows, _: &mut Journal) -> Result<SlotStates> {
        Ok(existing.states)
    }

    fn reserve(&mut self, _: Slot, replaces: bool) -> Ticket {
        // The map keeps the order, so no row waits for its turn.
        Ticket {
            number: 0,
            replaces,
        }
    }

    fn deliver(
        &mut self,
        _: Ticket,
        example: &Example,
        slot: Slot,
        outcome: &Outcome,
    ) -> Result<()> {
        let cells = self.layout.cells(example, slot, outcome);
        self.rows.insert(
            Place::of(slot.row, slot.sample),
            cells.into_iter().map(Cow::into_owned).collect(),
        );
        Ok(())
    }

    fn skip(&mut self, _: Ticket) {}

    fn table(&self) -> Source {
        Source::from_rows(&self.layout.header, self.rows.values())
    }
}
