//! Recognising refusals that slowing down does not cure, such as those of a shared, busy service.
//!
//! Under a real limit the accepted rate stays the same however far we cut. If it keeps falling with our
//! own rate, cutting only does harm, and that share of refusals is put up with.

/// Cuts that make one step of a descent.
const STEP: u32 = 3;

/// Refusals in a row that are put up with, however small their usual share.
const MAX_CREDIT: f64 = 12.0;

#[derive(Default)]
pub struct Noise {
    step: Step,
    cuts: u32,
    descent: Option<Descent>,
    /// The share of requests that may be refused without a cut.
    share: f64,
    credit: f64,
}

#[derive(Clone, Copy, Default)]
struct Step {
    accepted: f64,
    seconds: f64,
}

struct Descent {
    /// Accepted requests a second in its first step, and in its last.
    first: f64,
    last: f64,
    steps: u32,
    accepted: f64,
}

impl Noise {
    pub fn sent(&mut self) {
        self.credit = MAX_CREDIT.min(self.credit + self.share);
        // It fades, so as not to hide a real limit for good.
        self.share *= 0.9999;
    }

    /// Whether a refusal is within the usual share. The first that is not ends the tolerance.
    pub fn excuses(&mut self) -> bool {
        self.credit -= 1.0;
        if self.credit < 0.0 {
            (self.credit, self.share) = (0.0, 0.0);
        }
        self.share > 0.0
    }

    /// Notes what was accepted between two cuts. Gives the rate to go back to, if cutting is in vain.
    pub fn cut(&mut self, accepted: f64, seconds: f64) -> Option<f64> {
        self.step.accepted += accepted;
        self.step.seconds += seconds;
        self.cuts += 1;
        if !self.cuts.is_multiple_of(STEP) {
            return None;
        }
        let Step { accepted, seconds } = std::mem::take(&mut self.step);
        let rate = accepted / seconds;
        let Some(descent) = self.descent.as_mut().filter(|descent| rate < descent.last) else {
            self.descent = Some(Descent {
                first: rate,
                last: rate,
                steps: 0,
                accepted: 0.0,
            });
            return None;
        };
        descent.last = rate;
        descent.steps += 1;
        descent.accepted += accepted;
        // A limit that has really fallen explains two steps down, but not a third.
        if descent.steps < 3 || rate > 0.7 * descent.first {
            return None;
        }
        let refused = f64::from(descent.steps * STEP);
        self.share = (2.0 * refused / (refused + descent.accepted)).min(0.75);
        self.credit = MAX_CREDIT;
        self.descent.take().map(|descent| descent.first)
    }
}
