//! Recognising a limit on requests in flight, which refuses with the same 429 as a limit on their rate.
//!
//! A cap refuses at a load that it never accepts, and does so again. A rate limit refuses at loads that
//! it has just accepted, or at ever higher ones.

use super::control::Ticket;

const REMEMBERED: usize = 32;

/// Requests between two tries at one more in flight.
const QUIET: u64 = 100;

#[derive(Default)]
pub struct Cap {
    size: Option<f64>,
    /// The loads of the latest requests, by number; 0 for one that was refused.
    loads: [usize; REMEMBERED],
    newest: u64,
    /// The last refusal's load, if it looked like a cap's.
    suspect: Option<usize>,
    quiet: u64,
}

impl Cap {
    pub fn size(&self) -> usize {
        self.size.map_or(usize::MAX, |size| size as usize)
    }

    pub fn sent(&mut self, ticket: &Ticket) {
        self.newest = ticket.number;
        self.loads[slot(ticket.number)] = ticket.load;
        if let Some(size) = self
            .size
            .as_mut()
            .filter(|size| ticket.load + 1 >= **size as usize)
        {
            self.quiet += 1;
            *size += (self.quiet.saturating_sub(QUIET) as f64 / 400.0).min(0.5);
        }
    }

    /// Takes a refused request out of the loads that count as accepted.
    pub fn forget(&mut self, ticket: &Ticket) {
        if self.newest - ticket.number < REMEMBERED as u64 {
            self.loads[slot(ticket.number)] = 0;
        }
    }

    /// Whether a cap is behind this refusal, which came after `accepted` requests that were not refused.
    pub fn explains(&mut self, ticket: &Ticket, accepted: u64) -> bool {
        let earlier = (self.newest + 1).saturating_sub(REMEMBERED as u64)..ticket.number;
        let as_high = earlier
            .filter(|number| self.loads[slot(*number)] >= ticket.load)
            .count();
        let suspect = (ticket.load > 1 && as_high <= 1).then_some(ticket.load);
        let again = |before: usize| ticket.load as u64 <= before as u64 + accepted / 8;
        let confirmed = suspect.is_some()
            && self.suspect.is_some_and(again)
            && (accepted > 0 || self.size.is_some());
        (self.suspect, self.quiet) = (suspect, 0);
        self.size = confirmed.then_some(ticket.load as f64 - 1.0);
        confirmed
    }
}

fn slot(number: u64) -> usize {
    (number % REMEMBERED as u64) as usize
}
