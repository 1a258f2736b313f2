//! `direct_llm` on a task in a container: the model writes a command, sees what it printed, and writes the next.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use labelmill_codebook::{Task, estimate_tokens};
use labelmill_providers::{Fault, FaultKind, Reply, Request, Usage};
use serde_json::json;

use crate::agents::container::{Container, Exec};
use crate::agents::program::keep_trajectory;
use crate::agents::sandbox::End;
use crate::engine::{Answerer, Call, Policy, Stop, attempt};
use crate::journal::Response;
use crate::output::Store;
use crate::record::Slot;

/// The stage under which the log keeps each step.
const STEP: u8 = 2;
/// How much of each end of a command's output the model sees.
const SHOWN_BYTES: &str = "4000";
/// For one command of a task that sets no time.
const USUAL_COMMAND_TIMEOUT: Duration = Duration::from_secs(600);

const RULES: &str = "You work on a task in a Linux shell. To run a command, reply with one block like this, \
and you will see what it prints:\n\n```bash\nls\n```\n\nEach block runs in a new shell, in the same starting folder, \
with no input. When the task is done, reply with no block.";

/// Its output goes to a file, which a server that it starts can go on writing to.
const RUN: &str = r#"out=$(mktemp) || exit; "$(command -v bash || echo sh)" -c "$1" >"$out" 2>&1 </dev/null; code=$?
    if [ "$(wc -c <"$out")" -gt $((2 * $2)) ]; then head -c "$2" "$out"; printf '\n[...]\n'; tail -c "$2" "$out"
    else cat "$out"; fi; rm -f "$out"; printf '\n[exit code %s]' "$code""#;

pub struct ShellLoop {
    /// The model, under the budget.
    pub model: Rc<dyn Answerer>,
    pub store: Rc<Store>,
    pub task: Arc<dyn Task>,
    pub policy: Policy,
    pub stop: Stop,
    /// The user's instructions, which follow the rules.
    pub instructions: String,
    pub max_steps: u32,
    /// The replies of slots that have not finished. A new container replays them, so none is bought twice.
    pub paid: RefCell<HashMap<Slot, Vec<Reply>>>,
}

/// How an agent's work ended, short of a failure of the container.
pub enum Work {
    /// With what it said last, and the tokens that it used.
    Done(Reply),
    Failed(Fault),
    /// The run is stopping.
    Withdrawn,
}

impl ShellLoop {
    pub async fn work(
        &self,
        call: &Call,
        container: &Container<'_>,
        user: Option<&str>,
        timeout: Option<Duration>,
        folder: &Path,
    ) -> Result<Work> {
        let slot = Slot {
            stage: STEP,
            ..call.slot
        };
        self.recall(slot);
        let system: Arc<str> = format!("{RULES}\n\n{}", self.instructions).trim().into();
        let mut transcript = format!("[Task]\n{}", call.example.node);
        let (mut steps, mut used, mut spent) =
            (Vec::new(), Usage::new(Some(0), Some(0)), Duration::ZERO);
        let mut ending = format!("It reached --max_steps {}.", self.max_steps);
        for step in 0..self.max_steps as usize {
            let earlier = self
                .paid
                .borrow()
                .get(&slot)
                .and_then(|paid| paid.get(step).cloned());
            let request = Request::new(Arc::clone(&system), "".into(), transcript.clone());
            let asked = Call::new(
                slot,
                Rc::clone(&call.example),
                request,
                estimate_tokens(&system),
            );
            let reply = match earlier {
                Some(reply) => reply,
                None => match self.ask(asked, step as u32 + 1, &mut spent).await {
                    Work::Done(reply) => reply,
                    // Its own transcript has outgrown the model, and what it has done so far is tested.
                    Work::Failed(fault) if step > 0 && fault.kind == FaultKind::Rejected => {
                        ending = format!("The model refused step {}: {}", step + 1, fault.message);
                        break;
                    }
                    other => return Ok(other),
                },
            };
            let add = |sum: Option<u64>, more: Option<u64>| Some(sum?.saturating_add(more?));
            used = Usage::new(
                add(used.input, reply.usage.input),
                add(used.output, reply.usage.output),
            );
            let Some(command) = command_in(&reply.text) else {
                steps.push(json!({"reply": reply.text}));
                ending = reply.text;
                break;
            };
            let left = timeout.map_or(USUAL_COMMAND_TIMEOUT, |timeout| {
                timeout.saturating_sub(spent)
            });
            let started = Instant::now();
            let printed = run(container, &command, user, left).await?;
            spent += started.elapsed();
            transcript += &format!("\n\n[You]\n{}\n\n[Output]\n{printed}", reply.text.trim());
            steps.push(json!({"reply": reply.text, "command": command, "output": printed}));
            if timeout.is_some_and(|timeout| spent >= timeout) {
                ending = "It ran out of time.".to_owned();
                break;
            }
        }
        keep_trajectory(folder, &steps.into());
        let mut reply = Reply::new(ending);
        reply.usage = used;
        Ok(Work::Done(reply))
    }

    /// Takes up the steps that an interrupted run has logged for the slot.
    fn recall(&self, slot: Slot) {
        for attempt in self.store.take_unused(slot) {
            let mut paid = self.paid.borrow_mut();
            let replies = paid.entry(slot).or_default();
            replies.truncate(attempt.attempt.saturating_sub(1) as usize);
            replies.extend(attempt.response.and_then(|response| {
                let mut reply = response.reply()?;
                reply.usage = Usage::new(response.prompt_tokens, response.completion_tokens);
                Some(reply)
            }));
        }
    }

    /// The slot has its reward, and a later attempt at it starts afresh.
    pub fn forget(&self, slot: Slot) {
        self.paid.borrow_mut().remove(&Slot {
            stage: STEP,
            ..slot
        });
    }

    /// One reply, in the log before it is used. Waiting for a rate limit adds nothing to the time `spent`.
    async fn ask(&self, mut call: Call, step: u32, spent: &mut Duration) -> Work {
        let (mut failures, mut pause) = (0, self.policy.first_pause);
        loop {
            if self.stop.is_ordered() {
                return Work::Withdrawn;
            }
            let Some(answer) = self.model.answer(&call).await else {
                return Work::Withdrawn;
            };
            let mut logged =
                attempt::describe(&self.store, &*self.task, self.policy, &call, &answer, step);
            let mut counts = false;
            match &answer.result {
                Ok(reply) => {
                    logged.status = "success".into();
                    logged.response = Some(Response::of(reply.clone(), None));
                }
                Err(fault) => counts = attempt::record_fault(fault, &mut logged).is_some(),
            }
            self.store
                .log_attempt(&call.example, call.slot, &mut logged);
            self.stop.check(self.store.commit().await);
            drop(answer.place);
            let fault = match answer.result {
                Ok(reply) => {
                    *spent += answer.duration;
                    self.paid
                        .borrow_mut()
                        .entry(call.slot)
                        .or_default()
                        .push(reply.clone());
                    return Work::Done(reply);
                }
                Err(fault) => fault,
            };
            failures += u32::from(counts);
            let is_final = matches!(
                fault.kind,
                FaultKind::Fatal | FaultKind::Rejected | FaultKind::Filtered
            );
            if is_final || failures >= self.policy.rules.max_attempts {
                return Work::Failed(fault);
            }
            let wait = fault
                .retry_after
                .unwrap_or(pause)
                .max(Duration::from_millis(50));
            self.stop.unless(tokio::time::sleep(wait)).await;
            (call.is_retry, pause) = (true, (pause * 2).min(Duration::from_secs(60)));
        }
    }
}

async fn run(
    container: &Container<'_>,
    command: &str,
    user: Option<&str>,
    timeout: Duration,
) -> Result<String> {
    // Linux takes no longer argument.
    if command.len() > 120_000 || command.contains('\0') {
        return Ok("[not run: it is over 120,000 bytes, or holds a NUL]".to_owned());
    }
    let exec = Exec {
        user,
        timeout: Some(timeout),
        ..Exec::script(RUN, &[command, SHOWN_BYTES])
    };
    let ran = container.exec(exec).await?;
    match &ran.end {
        End::Exited(status) if status.success() => Ok(ran.stdout.trim().to_owned()),
        End::Exited(status) => {
            // The command may have killed its own shell, which is no failure of the container.
            ensure!(
                container.chore("true", &[]).await.is_ok(),
                "{}",
                ran.last_error_line()
            );
            Ok(format!("[the shell ended with {status}]"))
        }
        _ => Ok(format!("[ended after {} s]", timeout.as_secs())),
    }
}

/// The first block of shell code in a reply. Blocks inside it, as in a here-document, stay whole.
fn command_in(reply: &str) -> Option<String> {
    let said = reply.rsplit("</think>").next()?;
    let is_start = |line: &str| ["```bash", "```sh", "```shell"].contains(&line.trim());
    let mut lines = said.lines().skip_while(|line| !is_start(line));
    lines.next()?;
    let mut depth = 1;
    let inside = lines.take_while(|line| {
        match line.trim().strip_prefix("```") {
            Some("") => depth -= 1,
            Some(_) => depth += 1,
            None => {}
        }
        depth > 0
    });
    Some(inside.collect::<Vec<_>>().join("\n"))
}

#[cfg(test)]
mod tests {
    use super::command_in;

    #[test]
    fn the_first_block_of_shell_code_is_the_command() {
        let nested = "cat >a.md <<E\n```py\nx\n```\nE";
        let reply = format!("So:\n```bash\n{nested}\n```\nThen\n```bash\nls\n```");
        assert_eq!(command_in(&reply).as_deref(), Some(nested));
        assert_eq!(command_in("<think>\n```bash\nls\n```\n</think>Done."), None);
    }
}
