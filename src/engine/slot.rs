//! Takes one slot through its steps, logging each reply before anything else happens to it.

use std::any::Any;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use labelmill_providers::Fault;
use tokio::sync::SemaphorePermit;

use super::answer::Share;
use super::health::Strikes;
use super::step::{Event, Next, SlotHistory};
use super::{Answer, Call, Earlier, HOPELESS_ROWS, Running, SlotWork, Submission, attempt};
use crate::journal::{Attempt, Response};
use crate::output::Ticket;
use crate::record::{Example, Outcome, Slot, Status};
use labelmill_codebook::Reading;

const MAX_PAUSE: Duration = Duration::from_secs(60);
/// Keeps `--retry_delay 0` from spinning against a rate limit.
const SHORTEST_REFUSAL: Duration = Duration::from_millis(50);
/// A result repeats this many of its slot's failed requests; the log has them all as they happened.
const MAX_FAULTS_KEPT: usize = 32;

/// The most of a reply that a message shows.
const SHOWN_CHARS: usize = 400;

enum AfterFault {
    /// The fault costs the row no attempt.
    AskAgain,
    /// It costs one, and this pause should follow.
    Counted(Event, Duration),
}

pub(super) struct Worker<'a> {
    run: &'a Running,
    example: Rc<Example>,
    slot: Slot,
    earlier: Option<Box<Earlier>>,
    replaces: bool,
    is_repeat: bool,
    /// An earlier run stopped while it held this slot back as unusable.
    was_held: bool,
    /// Leave to ask again while the pass is on probation.
    retry_permit: Option<SemaphorePermit<'a>>,
    history: SlotHistory,
    strikes: Strikes,
    pauses: Option<ExponentialBackoff>,
    attempts: Vec<Attempt>,
    unused: VecDeque<Attempt>,
    place: Option<Box<dyn Any>>,
}

impl<'a> Worker<'a> {
    pub fn new(run: &'a Running, work: SlotWork) -> Self {
        let asks = work.earlier.as_ref().filter(|earlier| !earlier.is_final);
        let given = asks.map(|earlier| Rc::new(earlier.outcome.annotation.clone()));
        Self {
            run,
            example: work.example,
            slot: work.slot,
            earlier: work.earlier,
            replaces: work.replaces,
            is_repeat: work.is_repeat,
            was_held: false,
            retry_permit: None,
            history: SlotHistory::new(given),
            strikes: Strikes::default(),
            pauses: None,
            attempts: Vec::with_capacity(1),
            unused: run.pass.store.take_unused(work.slot),
            place: None,
        }
    }

    /// Works until the slot is finished or the run stops.
    pub async fn work(mut self, ticket: Ticket) {
        let pass = &self.run.pass;
        let outcome = match self.earlier.take() {
            Some(earlier) if earlier.is_final => earlier.outcome,
            earlier => {
                let Some(outcome) = self.answer().await else {
                    return pass.store.skip(ticket);
                };
                let earlier = earlier.map(|earlier| earlier.outcome);
                (pass.work.finish)(&self.example, self.slot, earlier, outcome)
            }
        };
        pass.store
            .log_result(ticket, &self.example, self.slot, &self.attempts, &outcome);
        self.commit().await;
        pass.stop.check(
            pass.store
                .deliver(ticket, &self.example, self.slot, &outcome),
        );
        (pass.on_outcome)(&self.example, self.slot, &outcome);
    }

    async fn answer(&mut self) -> Option<Outcome> {
        let mut outcome = self.outcome().await?;
        let last = self
            .attempts
            .last()
            .and_then(|attempt| attempt.response.as_ref());
        outcome.tokens = last.map(Response::tokens).unwrap_or_default();
        if let [
            Attempt {
                batch_id: Some(_),
                response: Some(share),
                ..
            },
            _,
            ..,
        ] = &self.attempts[..]
        {
            outcome.tokens.add(share.tokens());
        }
        Some(outcome)
    }

    async fn outcome(&mut self) -> Option<Outcome> {
        let (mut next, pass) = (Next::Ask, &self.run.pass);
        loop {
            let is_replay = !self.unused.is_empty();
            let (event, pause) = match next {
                Next::Ask => self.ask().await?,
                Next::Check => (Box::pin(self.check()).await?, None),
                Next::Finish(outcome) => return Some(outcome),
                Next::Halt(why) => {
                    pass.stop.halt(format!("row {}: {why}", self.example.id));
                    return None;
                }
            };
            // A reply with some good answers shows that the model can do the task.
            let is_unusable = matches!(
                event,
                Event::Replied(Reading::Unusable { partial: None, .. })
            );
            if !is_unusable && matches!(event, Event::Replied(_)) {
                self.run.probation.end();
            }
            let status;
            (next, status) = self.history.step(pass.policy.rules, event);
            self.attempts.last_mut()?.status = status.into();
            if !matches!(next, Next::Finish(_)) {
                self.log().await;
            }
            if is_unusable {
                next = Box::pin(self.after_unusable(next, is_replay)).await?;
            }
            if let (Next::Ask, Some(pause)) = (&next, pause) {
                self.sleep(pause).await?;
            }
        }
    }

    /// Applies the pass's probation to the move that follows an unusable reply.
    async fn after_unusable(&mut self, next: Next, is_replay: bool) -> Option<Next> {
        let Running {
            pass, probation, ..
        } = self.run;
        let is_on = probation.is_on() && !self.is_repeat;
        match &next {
            // An earlier run held this slot back, and what was wrong may have been put right since.
            Next::Finish(_) if is_replay => {
                self.was_held = true;
                self.history.restart();
                self.attempts.clear();
                return Some(Next::Ask);
            }
            Next::Finish(outcome) if is_on => {
                self.log().await;
                if probation.is_on() && probation.fail(self.was_held) {
                    pass.stop.halt(self.hopeless(&outcome.reason));
                }
                let _waiting = self.run.waiting();
                pass.stop.unless(probation.ended()).await?;
            }
            Next::Ask
                if is_on
                    && self.unused.is_empty()
                    && !self.was_held
                    && self.retry_permit.is_none() =>
            {
                let _waiting = self.run.waiting();
                self.retry_permit = pass.stop.unless(probation.admit()).await?;
            }
            _ => {}
        }
        Some(next)
    }

    /// The message of a hopeless run, with this slot's last reply as the sample.
    fn hopeless(&self, reason: &str) -> String {
        let reply = self
            .attempts
            .last()
            .and_then(|last| last.response.as_ref()?.text.as_deref());
        let words: Vec<&str> = reply
            .unwrap_or_default()
            .split_whitespace()
            .take(SHOWN_CHARS)
            .collect();
        let received: String = words.join(" ").chars().take(SHOWN_CHARS).collect();
        let expected = self.run.pass.work.task.expected();
        format!(
            "the first {HOPELESS_ROWS} rows all ended with no usable reply, so the run has stopped. \
         For the row {:?}, {reason}\n  Expected: {expected}\n  Received: {received}\n\
         Check the instructions and the model. Those rows are not written, and will be asked again",
            self.example.id
        )
    }

    /// One attempt that counts, and the pause that should follow it.
    async fn ask(&mut self) -> Option<(Event, Option<Duration>)> {
        let Running { pass, health, .. } = self.run;
        let task = &*pass.work.task;
        loop {
            if let Some(attempt) = self.unused.pop_front() {
                let reading = attempt::reread(task, &self.example, self.history.known(), &attempt)?;
                self.history.packed |= attempt.batch_id.is_some();
                self.attempts.push(attempt);
                return Some((Event::Replied(reading), None));
            }
            if let Some(gate) = health.gate(&self.strikes) {
                // A row that has not been asked keeps its place, or the whole input would pile up here.
                let _waiting = (!self.attempts.is_empty()).then(|| self.run.waiting());
                pass.stop.unless(gate).await.map(drop)?;
            }
            if pass.stop.is_ordered() {
                return None;
            }
            if health.excuses(&self.strikes) {
                self.history.refund();
            }
            let call = self.call();
            let answer = pass.answerer.answer(&call).await?;
            if answer.share.is_some() {
                self.run.succeeded(call, &answer);
                Box::pin(self.take_share(answer)).await?;
                continue;
            }
            let mut attempt = attempt::describe(
                &pass.store,
                task,
                pass.policy,
                &call,
                &answer,
                self.history.attempts() + 1,
            );
            self.run.succeeded(call, &answer);
            self.place = answer.place;
            match answer.result {
                Ok(reply) => {
                    let is_text = answer.reading.is_none();
                    let reading = match answer.reading {
                        Some(reading) => *reading,
                        None => task.read(&self.example, self.history.known(), &reply),
                    };
                    let is_checked = pass.checker.is_some();
                    attempt::record_reply(&self.example, reply, &reading, is_checked, &mut attempt);
                    if let Some(response) = attempt.response.as_mut().filter(|_| !is_text) {
                        // There is nothing to read again, and asking again is free.
                        response.text = None;
                    }
                    self.attempts.push(attempt);
                    return Some((Event::Replied(reading), None));
                }
                Err(fault) => {
                    if let AfterFault::Counted(event, pause) =
                        Box::pin(self.handle_fault(fault, attempt)).await?
                    {
                        return Some((event, Some(pause)));
                    }
                }
            }
        }
    }

    /// Takes in what a request for several rows came to.
    async fn take_share(&mut self, answer: Answer) -> Option<()> {
        match (answer.share?, answer.result) {
            (Share::Part(share), _) if share.has_reply() => self.unused.push_back(*share),
            (Share::Part(share), _) => self.attempts.push(*share),
            (Share::Setback, Ok(_)) => {}
            (Share::Setback, Err(fault)) => {
                self.note_failure(&fault);
                let pause = fault.retry_after.unwrap_or_else(|| self.next_pause());
                self.sleep(pause.max(SHORTEST_REFUSAL)).await?;
            }
        }
        Some(())
    }

    fn call(&self) -> Call {
        let (example, known) = (Rc::clone(&self.example), self.history.known.clone());
        let mut call = self.run.pass.work.call(self.slot, example, known);
        call.request.follow_up.clone_from(&self.history.follow_up);
        let replied = self.attempts.iter().filter(|attempt| attempt.has_reply());
        Call {
            is_retry: !self.attempts.is_empty(),
            replaces: self.replaces,
            rejected: replied
                .filter_map(|attempt| Some(attempt.request_hash?.0))
                .collect(),
            ..call
        }
    }

    /// `None` if the run stops first.
    async fn handle_fault(&mut self, fault: Fault, mut attempt: Attempt) -> Option<AfterFault> {
        let Running { pass, health, .. } = self.run;
        tracing::debug!("row {}: {}", self.example.id, fault.message);
        let status = attempt::record_fault(&fault, &mut attempt);
        self.note_failure(&fault);
        if self.attempts.len() >= MAX_FAULTS_KEPT {
            self.attempts.pop_if(|last| last.response.is_none());
        }
        self.attempts.push(attempt);
        self.log().await;
        let pause = fault.retry_after.unwrap_or_else(|| self.next_pause());
        let Some(status) = status else {
            self.sleep(pause.max(SHORTEST_REFUSAL)).await?;
            return Some(AfterFault::AskAgain);
        };
        let is_rejection = matches!(status, Status::RequestRejected | Status::ContentFilter);
        let is_last = is_rejection || self.history.attempts() + 1 >= pass.policy.rules.max_attempts;
        let excused = |strikes| !is_rejection && health.excuses(strikes);
        if is_last
            && !excused(&self.strikes)
            && let Some(verdict) = health.doubt(&fault)
        {
            let _waiting = self.run.waiting();
            pass.stop.unless(verdict).await.map(drop)?;
        }
        if excused(&self.strikes) {
            self.pauses = None;
            self.sleep(fault.retry_after.unwrap_or_default()).await?;
            return Some(AfterFault::AskAgain);
        }
        let reason = fault.message;
        Some(AfterFault::Counted(Event::Failed { status, reason }, pause))
    }

    fn note_failure(&mut self, fault: &Fault) {
        self.run.health.failed(self.slot, fault, &mut self.strikes);
        // A probe may be due.
        self.run.changed.notify_one();
    }

    fn next_pause(&mut self) -> Duration {
        let first = self.run.pass.policy.first_pause;
        let growing = ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(MAX_PAUSE.max(first));
        self.pauses
            .get_or_insert_with(|| growing.with_jitter().without_max_times().build())
            .next()
            .unwrap_or(first)
    }

    /// Waits without holding a place; `None` if the run stops first.
    async fn sleep(&self, pause: Duration) -> Option<()> {
        if pause.is_zero() {
            return Some(());
        }
        let _waiting = self.run.waiting();
        self.run.pass.stop.unless(tokio::time::sleep(pause)).await
    }

    /// An answer that has been paid for is still validated when the run is stopping.
    async fn check(&mut self) -> Option<Event> {
        let pass = &self.run.pass;
        let _checking = self.run.checking();
        let attempts = (self.history.attempts(), pass.policy.rules.max_attempts);
        let submission = Submission {
            example: &self.example,
            answer: &self.history.answer,
            attempts,
        };
        let judgement = pass
            .checker
            .as_ref()?
            .check(submission, self.attempts.last_mut()?)
            .await;
        let cause = judgement.as_ref().err().map(|error| format!("{error:#}"));
        let judgement = pass.stop.check(judgement);
        if let Some(cause) = cause {
            pass.store
                .log_abort(&self.example, self.slot, self.attempts.last()?, cause);
            self.commit().await;
        }
        judgement.map(Event::Judged)
    }

    async fn log(&mut self) {
        if let Some(attempt) = self
            .attempts
            .last_mut()
            .filter(|attempt| !attempt.journalled)
        {
            self.run
                .pass
                .store
                .log_attempt(&self.example, self.slot, attempt);
            self.commit().await;
        }
    }

    async fn commit(&mut self) {
        self.run.pass.stop.check(self.run.pass.store.commit().await);
        self.place = None;
    }
}
