//! The most tokens that a request can take in and give out, as far as earlier replies show.

use std::collections::HashMap;

use labelmill_providers::RequestSize;

use crate::record::Slot;

/// The output limit while money is plentiful, and before any reply has shown what is needed.
pub(super) const GENEROUS_LIMIT: u64 = 32_768;
/// After the first reply, room for this many tokens is still kept. The margin shrinks as more replies come.
const EARLY_LIMIT: u64 = 8192;
const MIN_LIMIT: u64 = 128;
/// Rate limits and timeouts lower the generous limit to this at most.
const FRUGAL_LIMIT: u64 = 1024;
/// With each reply, the longest one so far counts this much less.
const DECAY: f64 = 0.995;
/// For a server's chat template, until a reply has shown its size.
const TEMPLATE_TOKENS: u64 = 64;
/// Few prompts have more variants of their shared part.
const MAX_VARIANTS: usize = 64;

/// Bounds the input. No token is shorter than a byte.
#[derive(Default)]
pub(super) struct InputBound {
    /// By the bytes of a request's shared part: the fewest tokens that such a request was billed.
    shared: HashMap<u64, u64>,
    /// The most that a provider has counted beyond the row's bytes.
    overhead: u64,
}

impl InputBound {
    pub fn of(&self, size: RequestSize) -> u64 {
        let unseen = size.shared_bytes + TEMPLATE_TOKENS;
        let shared = self.shared.get(&size.shared_bytes).copied();
        let shared = shared.map_or(unseen, |seen| seen.min(unseen));
        shared.max(self.overhead).saturating_add(size.row_bytes)
    }

    pub fn observe(&mut self, size: RequestSize, billed: u64) {
        self.overhead = self.overhead.max(billed.saturating_sub(size.row_bytes));
        if self.shared.len() < MAX_VARIANTS {
            self.shared.entry(size.shared_bytes).or_insert(billed);
        }
        if let Some(fewest) = self.shared.get_mut(&size.shared_bytes) {
            *fewest = billed.min(*fewest);
        }
    }
}

/// Chooses output limits. A high one ties up money, and a low one wastes the reply that it cuts.
pub(super) struct OutputLimits {
    replies: u64,
    mean: f64,
    longest: f64,
    generous: u64,
    /// The limit at which each slot's last reply was cut.
    cut: HashMap<Slot, u64>,
    /// The lowest limit that the model has refused as more than it can give.
    too_high: Option<u64>,
}

/// Limits for one request, in rising order.
#[derive(Clone, Copy, Debug)]
pub(super) struct Choices {
    /// Worth a try with the last of the money.
    pub last_resort: u64,
    /// Worth waiting for.
    pub enough: u64,
    pub generous: u64,
}

impl OutputLimits {
    pub fn new() -> Self {
        Self {
            replies: 0,
            mean: 0.0,
            longest: 0.0,
            generous: GENEROUS_LIMIT,
            cut: HashMap::new(),
            too_high: None,
        }
    }

    pub fn choices(&self, slot: Slot, size: RequestSize) -> Choices {
        let cut = self.cut.get(&slot).copied().unwrap_or(0);
        let margin = match self.replies {
            0 => GENEROUS_LIMIT,
            replies => EARLY_LIMIT / (1 + replies / 4),
        };
        let enough = (self.needed().max(margin.min(self.generous))).max(cut.saturating_mul(4));
        let max = [size.max_output, self.too_high].into_iter().flatten().min();
        let allowed = |limit: u64| limit.max(size.min_output).min(max.unwrap_or(u64::MAX));
        let last_resort = (self.mean.ceil() as u64).max(cut.saturating_mul(2)).max(1);
        Choices {
            last_resort: allowed(last_resort.min(enough)),
            enough: allowed(enough),
            generous: allowed(enough.max(self.generous)),
        }
    }

    fn needed(&self) -> u64 {
        ((self.longest * 1.5) as u64).max(MIN_LIMIT)
    }

    /// Whether a request must name `limit` to be held to it.
    pub fn must_send(&self, limit: u64, size: RequestSize) -> bool {
        let mut held_at = [size.max_output, self.too_high].into_iter().flatten();
        held_at.all(|max| limit < max)
    }

    pub fn finished(&mut self, slot: Slot, tokens: u64) {
        self.replies += 1;
        self.mean += (tokens as f64 - self.mean) / self.replies as f64;
        self.longest = (self.longest * DECAY).max(tokens as f64);
        self.cut.remove(&slot);
    }

    pub fn was_cut(&mut self, slot: Slot, limit: u64) {
        self.longest = self.longest.max(2.0 * limit as f64);
        self.cut.insert(slot, limit);
    }

    pub fn was_too_high(&mut self, limit: u64) {
        self.too_high = Some(self.too_high.map_or(limit, |known| known.min(limit)));
    }

    /// Asks for less than `limit` from now on, if replies need less. Providers count a limit against the
    /// tokens of a minute, and a request that is lost costs all of it.
    pub fn lower(&mut self, slot: Slot, limit: u64) -> bool {
        let floor = self.needed().max(FRUGAL_LIMIT);
        let can_lower = limit > floor && !self.cut.contains_key(&slot);
        if can_lower {
            self.generous = self.generous.min((limit / 4).max(floor));
        }
        can_lower
    }
}
