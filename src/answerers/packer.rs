//! `--prompt_batch_size`: puts several rows in one request, and hands each its share of the reply.
//!
//! One row of a pack leads it. Only the leader hears of a fault, waits it out as any row would, and
//! calls again; so a failed pack is one failure. Rows that get no usable share are asked on their own.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use labelmill_providers::{FaultKind, Finish, Reply};
use sha1::{Digest, Sha1};
use tokio::sync::oneshot;

use crate::engine::Share;
use crate::engine::{Answer, Answerer, Call, Local, Policy, Stop, attempt};
use crate::figures::hex;
use crate::journal::{Attempt, Response};
use crate::output::{Packed, Store};
use crate::record::{Example, Slot};
use labelmill_codebook::{Item, Task};

/// Packing is given up when failed requests lead those that worked by this many.
const MAX_DEFICIT: i32 = 5;
/// Requests that worked make up for no more than this many later failures.
const MAX_CREDIT: i32 = 20;

pub struct Packer {
    pub inner: Rc<dyn Answerer>,
    pub task: Arc<dyn Task>,
    pub store: Rc<Store>,
    pub policy: Policy,
    pub stop: Stop,
    pub size: usize,
    /// How often each row is asked. A pack holds one sample, so this many fill at once.
    pub samples: usize,
    pub state: Packing,
}

#[derive(Default)]
pub struct Packing {
    /// By sample.
    filling: RefCell<BTreeMap<u32, Vec<Member>>>,
    /// By leader: the packs that are not in flight.
    held: RefCell<HashMap<Slot, Pack>>,
    /// No new row is coming, so a pack goes as it is.
    closing: Cell<bool>,
    count: Cell<u32>,
    /// The requests that answered at least half of their rows, less those that did not.
    credit: Cell<i32>,
    is_given_up: Cell<bool>,
}

/// What a row that has joined a pack is to do.
enum Turn {
    Lead,
    Take(Box<Answer>),
    AskAlone,
}

struct Member {
    example: Rc<Example>,
    slot: Slot,
    replaces: bool,
    /// The leader has none, since it has been told.
    tell: Option<oneshot::Sender<Turn>>,
}

struct Pack {
    id: String,
    members: Vec<Member>,
    attempts: Vec<Attempt>,
    /// The attempts that count towards `--max_retries`.
    failures: u32,
}

impl Packer {
    async fn ask(&self, call: &Call) -> Option<Answer> {
        let is_leader = self.state.held.borrow().contains_key(&call.slot);
        if !is_leader && !call.is_retry && call.known.is_none() && !self.state.is_given_up.get() {
            match self.join(call).await? {
                Turn::Take(share) => return Some(*share),
                Turn::Lead | Turn::AskAlone => {}
            }
        }
        let pack = self.state.held.borrow_mut().remove(&call.slot);
        match pack {
            Some(pack) if pack.members.len() > 1 => self.lead(pack).await,
            _ => self.inner.answer(call).await,
        }
    }

    /// Counts a request that has worked or failed, and gives up packing once failures prevail.
    fn keep_score(&self, failure: Option<&str>) {
        let state = &self.state;
        let change = if failure.is_some() { -1 } else { 1 };
        state
            .credit
            .update(|credit| (credit + change).min(MAX_CREDIT));
        let Some(cause) = failure.filter(|_| state.credit.get() <= -MAX_DEFICIT) else {
            return;
        };
        if state.is_given_up.replace(true) {
            return;
        }
        tracing::warn!(
            "requests of {} rows keep failing ({cause}), so the rest of the run sends one row in each request. \
         A lower --prompt_batch_size may work",
            self.size
        );
        let held = state.held.take().into_values().map(|pack| pack.members);
        let members = held.chain(state.filling.take().into_values()).flatten();
        for tell in members.filter_map(|member| member.tell) {
            drop(tell.send(Turn::AskAlone));
        }
    }

    async fn join(&self, call: &Call) -> Option<Turn> {
        let (tell, mut told) = oneshot::channel();
        let Call { slot, replaces, .. } = *call;
        let member = Member {
            example: Rc::clone(&call.example),
            slot,
            replaces,
            tell: Some(tell),
        };
        let waiting = {
            let mut filling = self.state.filling.borrow_mut();
            let members = filling.entry(slot.sample).or_default();
            members.push(member);
            members.len()
        };
        if waiting >= self.size {
            self.seal(slot.sample);
        } else if self.state.closing.get() {
            // Rows that an outage held back come together.
            tokio::task::yield_now().await;
            self.seal(slot.sample);
        }
        tokio::select! {
            biased;
            share = &mut told => return share.ok(),
            () = self.stop.ordered() => {}
        }
        // A pack in flight is still waited for; dropping the others releases their rows.
        self.state.filling.take();
        self.state.held.take();
        told.await.ok()
    }

    /// Makes a pack of the rows that wait, and wakes the first to lead it.
    fn seal(&self, sample: u32) {
        let Some(mut members) = self.state.filling.borrow_mut().remove(&sample) else {
            return;
        };
        let ids: Vec<&str> = members.iter().map(|member| &*member.example.id).collect();
        let digest = hex(&Sha1::digest(ids.join("\0"))[..5]);
        self.state.count.update(|count| count + 1);
        let id = format!("batch-{:06}-{digest}", self.state.count.get());
        let Some(leader) = members.first_mut() else {
            return;
        };
        let (slot, tell) = (leader.slot, leader.tell.take());
        self.state.held.borrow_mut().insert(
            slot,
            Pack {
                id,
                members,
                attempts: Vec::new(),
                failures: 0,
            },
        );
        if let Some(tell) = tell {
            drop(tell.send(Turn::Lead));
        }
    }

    /// Makes one attempt at a pack.
    async fn lead(&self, mut pack: Pack) -> Option<Answer> {
        let examples: Vec<&Item> = pack
            .members
            .iter()
            .map(|member| &member.example.item)
            .collect();
        let call = self.call(&pack, &examples)?;
        let mut answer = self.inner.answer(&call).await?;
        let mut attempt = attempt::describe(
            &self.store,
            &*self.task,
            self.policy,
            &call,
            &answer,
            pack.failures + 1,
        );
        let (parts, counts, worth_repeating) = match &answer.result {
            Ok(reply) => {
                let parts = self.task.unpack(&examples, reply);
                let usable = attempt::record_packed(reply.clone(), &parts, &mut attempt);
                (parts, true, !usable && reply.finish == Finish::Stop)
            }
            Err(fault) => {
                let status = attempt::record_fault(fault, &mut attempt);
                let parts =
                    vec![Err(status.map_or("halt", |status| status.cause())); examples.len()];
                (
                    parts,
                    status.is_some(),
                    !matches!(fault.kind, FaultKind::Rejected | FaultKind::Filtered),
                )
            }
        };
        pack.failures += u32::from(counts);
        let place = answer.place.take();
        let repeats = worth_repeating && pack.failures < self.policy.rules.max_attempts;
        // A fault that may pass says nothing about packing.
        if answer.result.is_ok() || (counts && !repeats) {
            let causes: Vec<&str> = parts
                .iter()
                .filter_map(|part| part.as_ref().err().copied())
                .collect();
            self.keep_score(
                causes
                    .first()
                    .copied()
                    .filter(|_| causes.len() * 2 > parts.len()),
            );
        }
        if repeats && !self.state.is_given_up.get() {
            self.store
                .log_setback(&pack.id, call.slot.stage, &mut attempt);
            self.stop.check(self.store.commit().await);
            drop(place);
            // A wait for a rate limit is in the log already, and there can be any number of them.
            pack.attempts.extend(counts.then_some(attempt));
            if !self.stop.is_ordered() {
                self.state.held.borrow_mut().insert(call.slot, pack);
            }
            return Some(Answer {
                share: Some(Share::Setback),
                ..answer
            });
        }
        pack.attempts.push(attempt);
        let shares = shares(&pack, parts);
        let rows = pack.members.iter().zip(&shares);
        let rows: Vec<_> = rows
            .map(|(member, share)| Packed {
                example: &member.example,
                slot: member.slot,
                share,
            })
            .collect();
        self.store.log_pack(&pack.id, &pack.attempts, &rows);
        self.stop.check(self.store.commit().await);
        drop(place);

        let mut own = None;
        for (member, share) in pack.members.into_iter().zip(shares) {
            let share = Some(Share::Part(share.into()));
            match member.tell {
                Some(tell) => {
                    let answer = Answer {
                        share,
                        ..Answer::immediate(Ok(Reply::default()))
                    };
                    drop(tell.send(Turn::Take(answer.into())));
                }
                None => own = share,
            }
        }
        Some(Answer {
            share: own,
            ..answer
        })
    }

    fn call(&self, pack: &Pack, examples: &[&Item]) -> Option<Call> {
        let leader = pack.members.first()?;
        let (example, request) = (Rc::clone(&leader.example), self.task.pack(examples)?);
        Some(Call {
            is_retry: !pack.attempts.is_empty(),
            replaces: pack.members.iter().any(|member| member.replaces),
            members: pack
                .members
                .iter()
                .map(|member| Rc::clone(&member.example))
                .collect(),
            ..Call::new(
                leader.slot,
                example,
                request,
                self.task.preamble().shared_tokens,
            )
        })
    }
}

/// Each member's part as an attempt of its own, which the totals leave out. The first gets all the tokens.
fn shares(pack: &Pack, parts: Vec<Result<String, &'static str>>) -> Vec<Attempt> {
    let Some(last) = pack.attempts.last() else {
        return Vec::new();
    };
    let mut tokens = last.response.as_ref().map(Response::tokens);
    let share = |part: Result<String, &'static str>| {
        let tokens = tokens.take().unwrap_or_default();
        Attempt {
            attempt: last.attempt,
            timestamp: last.timestamp,
            status: if part.is_ok() { "success" } else { "error" }.into(),
            journalled: true,
            batch_id: Some(pack.id.clone()),
            prompt_padding: last.prompt_padding,
            error: part.as_ref().err().map(|reason| (*reason).to_owned()),
            response: Some(Response {
                text: part.ok(),
                prompt_tokens: tokens.prompt,
                completion_tokens: tokens.completion,
                total_tokens: tokens.total,
                ..Response::default()
            }),
            ..Attempt::default()
        }
    };
    parts.into_iter().map(share).collect()
}

impl Answerer for Packer {
    fn concurrency(&self) -> usize {
        if self.state.is_given_up.get() {
            return self.inner.concurrency();
        }
        self.inner
            .concurrency()
            .saturating_add(self.samples)
            .saturating_mul(self.size)
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        Box::pin(self.ask(call))
    }

    fn expect_more(&self, more: bool) {
        self.state.closing.set(!more);
        let samples: Vec<u32> = self
            .state
            .filling
            .borrow()
            .keys()
            .copied()
            .filter(|_| !more)
            .collect();
        samples.into_iter().for_each(|sample| self.seal(sample));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use labelmill_codebook::{Annotation, LabelTask, PromptSettings, TaskKind};
    use serde_json::json;

    use super::*;
    use crate::dataset::{Dataset, DatasetOptions, Source};
    use crate::engine::Rules;
    use crate::output::Options;

    /// Answers every row of a pack but `b`, and notes the rows of each request.
    #[derive(Default)]
    struct Forgetful(RefCell<Vec<Vec<String>>>);

    impl Answerer for Forgetful {
        fn concurrency(&self) -> usize {
            1
        }

        fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
            let ids: Vec<String> = call.members.iter().map(|row| row.id.clone()).collect();
            let answered = ids.iter().filter(|id| *id != "b");
            let results =
                answered.map(|id| json!({"id": id, "label": format!("of {id}"), "confidence": 1}));
            let mut reply = Reply::default();
            reply.text = json!({"results": Vec::from_iter(results)}).to_string();
            self.0.borrow_mut().push(ids);
            Box::pin(async { Some(Answer::immediate(Ok(reply))) })
        }
    }

    #[tokio::test]
    async fn each_row_gets_its_own_part_and_a_last_row_goes_alone() {
        let rows = ["a", "b", "c", "d"].map(|id| [id, "some text"]);
        let dataset = Dataset::open(
            Source::from_rows(["id", "text"], rows),
            &DatasetOptions::default(),
        )
        .unwrap();
        let options = Options {
            samples: 1,
            result_columns: Vec::new(),
            delimiter: None,
            guard: true,
            flush_rows: 1,
            flush_interval: Duration::ZERO,
            fingerprint: String::new(),
        };
        let rules = Rules {
            max_attempts: 1,
            validation: None,
        };
        let inner = Rc::new(Forgetful::default());
        let packer = Packer {
            inner: inner.clone(),
            task: Arc::new(LabelTask::new(PromptSettings::plain(TaskKind::Text, None))),
            store: Rc::new(Store::in_memory(&dataset, options).0),
            policy: Policy {
                rules,
                first_pause: Duration::ZERO,
                patience: None,
                timeout: None,
                log_detail: crate::job::LogDetail::Compact,
                proven: true,
                hopeless_after: None,
            },
            stop: Stop::default(),
            size: 3,
            samples: 1,
            state: Packing::default(),
        };
        let call = |example: anyhow::Result<Example>| {
            let example = Rc::new(example.unwrap());
            let request = packer.task.request(&example, Annotation::none());
            Call::new(
                Slot {
                    row: example.index,
                    ..Slot::default()
                },
                example,
                request,
                0,
            )
        };
        let calls: Vec<Call> = dataset.examples().unwrap().map(call).collect();
        let part = |answer: Option<Answer>| match answer.unwrap().share {
            Some(Share::Part(attempt)) => attempt.response.unwrap().text,
            _ => panic!("the row was not packed"),
        };
        let (a, b, c) = tokio::join!(
            packer.ask(&calls[0]),
            packer.ask(&calls[1]),
            packer.ask(&calls[2])
        );
        assert!(part(a).unwrap().contains("of a") && part(c).unwrap().contains("of c"));
        assert_eq!(part(b), None);
        packer.expect_more(false);
        assert!(packer.ask(&calls[3]).await.unwrap().share.is_none());
        assert_eq!(*inner.0.borrow(), [vec!["a", "b", "c"], vec![]]);
    }
}
