//! What answers the engine's calls: a provider, live or through batch jobs, and the layers around it.

mod attaching;
mod batch_jobs;
mod budget;
mod cached;
mod http;
mod packer;
mod projection;
mod response_cache;
mod scoring;
mod warmup;

pub use self::attaching::Attaching;
pub use self::batch_jobs::{BatchJobs, JobSettings, Ledger};
pub use self::budget::{Account, Budget, Budgeted};
pub use self::cached::Cached;
pub use self::http::Http;
pub use self::packer::Packer;
pub use self::projection::{Expected, Projected};
pub use self::response_cache::ResponseCache;
pub use self::scoring::Scoring;
pub use self::warmup::Warmup;
