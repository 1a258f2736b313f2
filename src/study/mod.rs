//! Finished runs: finding them, scoring their rows, comparing them, and writing what is derived from them.

mod agreement;
mod bundled;
mod columns;
mod compare;
mod estimate;
mod evidence;
mod export;
mod find;
mod logged;
mod overview;
mod publish;
mod review;
mod rows;
mod run;
mod score;
mod vote;

pub use agreement::{agreement_of, refresh_agreement};
pub use compare::Comparison;
pub use estimate::{Question, estimate};
pub use evidence::{gather, verify};
pub use export::export;
pub use find::{find_runs, is_output};
pub use logged::{METRICS_NOTE, add_history};
pub use overview::Overview;
pub use publish::{Charts, publish};
pub use review::{Applied, Sheet, Strategy, apply};
pub use rows::{Record, Rows};
pub use run::Run;
pub use score::ScoreOptions;
