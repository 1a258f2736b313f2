//! Asks a row that has been answered before, to learn whether the provider is up.

use std::rc::Rc;

use super::{Call, Running, attempt};
use crate::journal::Response;

/// Starts a probe, if the pass's health needs one.
pub(super) fn start_if_needed(run: &Rc<Running>) {
    if run.pass.stop.is_ordered() || !run.health.needs_probe() {
        return;
    }
    let known = run.answered.borrow().clone();
    let Some(call) = known.or_else(|| earlier_call(run)) else {
        return run.health.cannot_probe();
    };
    run.health.begin_probe();
    let run = Rc::clone(run);
    run.open.update(|open| open + 1);
    tokio::task::spawn_local(async move {
        let _open = run.counted(&run.open);
        probe(&run, call).await;
    });
}

/// The call for a row that was labelled before this pass.
fn earlier_call(run: &Running) -> Option<Call> {
    let (mut slot, example) = run.pass.labelled_row.as_ref()?()?;
    slot.stage = run.pass.work.stage;
    let call = run.pass.work.call(slot, example, None);
    run.answered.replace(Some(call.clone()));
    Some(call)
}

/// The reply is logged for its tokens alone: its row keeps the answer that it has.
async fn probe(run: &Running, mut call: Call) -> Option<()> {
    let pass = &run.pass;
    (call.is_retry, call.is_probe) = (true, true);
    let answer = pass.answerer.answer(&call).await?;
    let mut attempt = attempt::describe(
        &pass.store,
        &*pass.work.task,
        pass.policy,
        &call,
        &answer,
        0,
    );
    run.health
        .end_probe(answer.result.as_ref().map(|_| answer.sent_at()));
    match answer.result {
        Ok(reply) => {
            attempt.response = Some(Response {
                text: None,
                ..Response::of(reply, None)
            });
        }
        Err(fault) => _ = attempt::record_fault(&fault, &mut attempt),
    }
    attempt.status = "probe".into();
    pass.store
        .log_attempt(&call.example, call.slot, &mut attempt);
    pass.stop.check(pass.store.commit().await)
}
