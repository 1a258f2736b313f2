//! Joins the parts: checks the input, makes one or more passes over it, and scores the result.

mod cascade;
mod changes;
mod cost;
mod embedder;
mod entry;
mod estimate;
mod facts;
mod gemini;
mod grading;
mod harness;
mod input;
mod merge;
mod model;
pub(crate) mod naming;
mod offline;
mod passes;
mod plan;
mod preview;
mod progress;
mod prompting;
mod regrade;
mod replaced;
mod revision;
mod score;
mod selection;
mod session;
pub(crate) mod shard;
mod similar;
mod stack;
mod trials;
mod validator;
mod waves;
mod workload;

use std::sync::Arc;

use anyhow::Result;
use labelmill_providers::Env;
use tokio_util::sync::CancellationToken;

pub(crate) use self::cost::count_earlier;
pub use self::entry::{Canceller, Engine, Environment, Finished, Plan, Running, Storage};
pub use self::estimate::Estimate;
pub use self::grading::check_strictly;
use self::model::{Model, Pacers};
pub(crate) use self::plan::CheckedJob;
pub use self::preview::Preview;
pub(crate) use self::prompting::few_shot_table;
pub use self::score::score_again;
use self::selection::Selection;
use self::session::Session;
use self::stack::Stack;
pub use self::validator::load_builtin;
use crate::answerers::Account;
use crate::events::Reporter;
use crate::notices::Notices;
pub use crate::sync::block_on;

/// What the runs of one engine share.
pub(crate) struct Context {
    pub env: Env,
    pub argv: Vec<String>,
    pacers: Pacers,
}

/// A started run's ties to its engine and its client.
struct Link {
    context: Arc<Context>,
    account: Arc<Account>,
    notices: Notices,
    reporter: Reporter,
    cancel: CancellationToken,
}

/// Labels and scores one input.
async fn label(
    plan: &CheckedJob,
    storage: Storage,
    model: &Model,
    link: &Link,
) -> Result<Finished> {
    let files = match storage {
        Storage::Files => Some(naming::files(plan)?),
        Storage::Memory => None,
    };
    if let Some(embedder) = &model.embedder {
        embedder.fetch(&plan.job, link).await?;
    }
    let session = Session::open(plan, files, model, link).await?;
    if let Some(embedder) = &model.embedder {
        session.stop.check(session.embed(embedder).await);
    }
    let worked = match &model.stronger {
        _ if session.stop.is_ordered() => Ok(()),
        Some(stronger) => cascade::work(&session, model, stronger).await,
        None => session.work(model).await,
    };
    session.stop.check(worked);
    session.stop.check(session.write_predictions(model));
    let graded = session.grade(model).await;
    session.stop.check(graded);
    session.close(model).await
}
