//! Orders a large pass's first requests as batch jobs before any of its rows is opened. So a row takes
//! no memory while it waits at the provider.

use anyhow::Result;

use super::{Selection, Session};
use crate::answerers::BatchJobs;
use crate::engine::{Answerer, Call, SlotWork, Work};

impl Session<'_> {
    /// Orders the first of `slots`, as many as the budget has room for, and waits for their jobs.
    /// Gives how many those are. `read` gives the work of some slots.
    pub async fn order_ahead<I: Iterator<Item = Result<SlotWork>>>(
        &self,
        work: &Work,
        (answerer, jobs): (&dyn Answerer, &BatchJobs),
        slots: &Selection,
        read: impl Fn(Selection) -> Result<I>,
    ) -> Result<usize> {
        let mut covered = 0;
        let mut is_worth_ordering = jobs.collect_earlier().await.is_some();
        while is_worth_ordering {
            covered = 0;
            for slot in read(slots.clone())? {
                let slot = slot?;
                jobs.expect_orders(slots.len() - covered);
                // A reply from the log comes first, and may leave nothing to ask.
                if !self.store.has_unused(slot.slot)
                    && let Some(call) = slot.first_call(work)
                {
                    let order = Call {
                        is_order: true,
                        ..call
                    };
                    let placed = self.stop.unless(answerer.answer(&order)).await.flatten();
                    if placed.is_none() || jobs.submit_if_full().await.is_none() {
                        break;
                    }
                }
                covered += 1;
            }
            is_worth_ordering = jobs.collect_ordered().await == Some(true);
        }
        Ok(covered)
    }
}
