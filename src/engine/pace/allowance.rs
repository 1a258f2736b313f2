//! Stopping short of a limit that the provider's headers announce.

use super::Feedback;

/// What is left of one allowance, of requests or of tokens, by the newest headers.
#[derive(Default)]
pub struct Allowance {
    newest: Option<Reading>,
    /// A refusal has shown that it comes back all at once at its reset, not bit by bit.
    fixed_window: bool,
}

struct Reading {
    /// When the request went whose response said this.
    time: f64,
    /// What our total spending may reach without any refill.
    ceiling: f64,
    used: f64,
    reset: f64,
}

impl Allowance {
    /// Takes in the headers of a request that went at `time` and brought our total spending to `spent`.
    pub fn hear(
        &mut self,
        said: &labelmill_providers::Allowance,
        time: f64,
        spent: f64,
        feedback: Feedback,
    ) {
        let (Some(remaining), Some(reset)) = (said.remaining, said.reset) else {
            return;
        };
        let reset = reset.as_secs_f64();
        if let (
            0,
            Feedback::Refused {
                retry_after: Some(wait),
            },
        ) = (remaining, feedback)
        {
            self.fixed_window = wait.as_secs_f64() >= 0.8 * reset;
        }
        if self
            .newest
            .as_ref()
            .is_none_or(|newest| newest.time <= time)
        {
            let used = said
                .limit
                .map_or(0, |limit| limit.saturating_sub(remaining)) as f64;
            self.newest = Some(Reading {
                time,
                ceiling: spent + remaining as f64,
                used,
                reset,
            });
        }
    }

    /// When our total spending may reach `spent`. In doubt this errs early: a refusal then teaches more.
    pub fn due(&self, spent: f64) -> f64 {
        let Some(newest) = self.newest.as_ref().filter(|newest| spent > newest.ceiling) else {
            return 0.0;
        };
        let share_of_reset = if self.fixed_window {
            1.0
        } else {
            (spent - newest.ceiling) / newest.used
        };
        newest.time + newest.reset * share_of_reset.min(1.0)
    }
}
