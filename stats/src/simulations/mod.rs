//! The promised error rates, by simulation. `scripts/simulate` runs these at full length.

mod scores;
mod shares;
