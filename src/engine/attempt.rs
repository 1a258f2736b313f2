//! From an answer to the event that a slot steps on, and to the attempt that the log keeps.

use labelmill_providers::{Fault, FaultKind, Reply, Request};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{Answer, Call, Policy};
use crate::job::LogDetail;
use crate::journal::{Attempt, Hex, Padding, PromptEstimate, Response, SharedPrompt};
use crate::output::Store;
use crate::record::{Annotation, Item, Slot, Status};
use labelmill_codebook::{Reading, Task, estimate_tokens, target};

/// A request that ends this near the timeout was cut off by us, not by the server.
const NEAR_THE_LIMIT: f64 = 0.25;

/// What the log says of any request.
pub fn describe(
    store: &Store,
    task: &dyn Task,
    policy: Policy,
    call: &Call,
    answer: &Answer,
    number: u32,
) -> Attempt {
    let (padding, seconds) = (
        task.preamble().padding_units,
        answer.duration.as_micros() as f64 / 1e6,
    );
    let timeout = policy.timeout.map(|timeout| timeout.as_secs_f64());
    let timed_out = answer
        .result
        .as_ref()
        .is_err_and(|fault| fault.kind == FaultKind::Timeout);
    let billed = answer.result.as_ref().err().map(|fault| fault.usage);
    let billed = billed.filter(|usage| usage.input.or(usage.output).is_some());
    let prompt_padding = Padding {
        applied: padding > 0,
        padding_tokens_estimate: padding,
    };
    let mut attempt = Attempt {
        attempt: number,
        timestamp: Some(answer.sent),
        cache_hit: answer.cache_hit,
        judge: call.slot.stage == Slot::GRADING,
        duration_seconds: Some(seconds),
        prompt_padding: Some(prompt_padding),
        file_digests: answer.file_digests.clone(),
        files_hash: answer.files_hash.map(Hex),
        assumed_cost_usd: answer.assumed_cost,
        request_hash: answer.request_hash.map(Hex),
        request_controls: answer.controls.clone(),
        configured_request_timeout_seconds: timeout.filter(|_| timed_out),
        timeout_likely_hit_client_limit: timeout
            .filter(|_| timed_out)
            .map(|limit| seconds >= limit - NEAR_THE_LIMIT),
        response: billed.map(|usage| Response {
            cost_usd: answer.fault_cost,
            ..Response::billed(usage)
        }),
        ..Attempt::default()
    };
    let (request, shared_prefix_tokens_estimate) = (&call.request, task.preamble().shared_tokens);
    if policy.log_detail == LogDetail::Standard {
        let prompt = store.log_prompt(SharedPrompt {
            system: &request.system,
            prefix: &request.prefix,
            shared_prefix_tokens_estimate,
            configured_request_timeout_seconds: timeout,
        });
        attempt.shorten(prompt, request.own_text().into_owned());
        return attempt;
    }
    attempt.prompt_estimate = Some(PromptEstimate {
        shared_prefix_tokens_estimate,
        variable_tokens_estimate: estimate_tokens(&request.row),
    });
    if policy.log_detail == LogDetail::Full {
        attempt.request = messages(request);
        attempt.configured_request_timeout_seconds = timeout;
    }
    attempt
}

fn messages(request: &Request) -> Option<Box<RawValue>> {
    #[derive(Serialize)]
    struct Message<'a> {
        role: &'a str,
        content: &'a str,
    }
    let user = request.user_text();
    let all = [("system", &*request.system), ("user", &user)];
    let sent = all.into_iter().filter(|(_, content)| !content.is_empty());
    to_raw_value(
        &sent
            .map(|(role, content)| Message { role, content })
            .collect::<Vec<_>>(),
    )
    .ok()
}

/// Puts a new reply and its reading in the attempt. `is_checked` if a validator may yet change the answer.
pub fn record_reply(
    item: &Item,
    reply: Reply,
    reading: &Reading,
    is_checked: bool,
    attempt: &mut Attempt,
) {
    let mut logprob = None;
    if let Reading::Answer(answer) | Reading::BadEcho(answer) = reading {
        let is_final = !is_checked && matches!(reading, Reading::Answer(_));
        if !(is_final && attempt.is_short()) {
            attempt.parsed_payload = payload(answer);
        }
        logprob = answer.logprob();
    }
    match reading {
        Reading::Answer(_) => {}
        Reading::BadEcho(answer) => {
            let expected = target(item);
            let mismatch = serde_json::json!({
                "node_echo": answer.node_echo,
                "span_source": answer.span_source,
                "expected_node_echo": expected.text,
                "expected_span_source": expected.focus,
            });
            attempt.validation_error = to_raw_value(&mismatch).ok();
            blame(
                attempt,
                "the reply does not echo its target".to_owned(),
                "EchoMismatch",
                "echo_mismatch",
            );
        }
        Reading::Unusable { status, reason, .. } => {
            blame(attempt, reason.clone(), "UnusableReply", category(*status))
        }
    }
    attempt.set_response(Response::of(reply, logprob));
}

/// Puts the reply to several rows in the attempt, and says whether any of its `parts` is usable.
pub fn record_packed(reply: Reply, parts: &[Result<String, &str>], attempt: &mut Attempt) -> bool {
    let usable = parts.iter().filter(|part| part.is_ok()).count();
    attempt.status = match usable {
        0 => "error",
        _ if usable < parts.len() => "partial_success",
        _ => "success",
    }
    .into();
    if usable == 0 {
        blame(
            attempt,
            "the reply answers none of its rows".to_owned(),
            "UnusableReply",
            "parse_error",
        );
    }
    attempt.set_response(Response::of(reply, None));
    usable > 0
}

/// Reads a reply from the log.
pub fn reread(
    task: &dyn Task,
    item: &Item,
    known: &Annotation,
    attempt: &Attempt,
) -> Option<Reading> {
    let response = attempt.response.as_ref()?;
    let mut reading = task.read(item, known, &response.reply()?);
    if let Reading::Answer(answer) | Reading::BadEcho(answer) = &mut reading
        && let Some(first) = answer.responses.first_mut()
    {
        first.logprob = response.label_logprob;
    }
    Some(reading)
}

/// dhAIBench's `parsed_payload`, which has room for one label.
fn payload(answer: &Annotation) -> Option<Box<RawValue>> {
    #[derive(Serialize)]
    struct Payload<'a> {
        label: &'a str,
        #[serde(skip_serializing_if = "str::is_empty")]
        explanation: &'a str,
        confidence: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        node_echo: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        span_source: Option<&'a str>,
    }
    if answer.has_questions() {
        return None;
    }
    let has_echo = !answer.node_echo.is_empty() || !answer.span_source.is_empty();
    let payload = Payload {
        label: &answer.label(),
        explanation: &answer.explanation,
        confidence: answer.confidence(),
        node_echo: has_echo.then_some(&answer.node_echo),
        span_source: has_echo.then_some(&answer.span_source),
    };
    to_raw_value(&payload).ok()
}

/// Puts a fault in the attempt, and gives the status of a row that ends on it. A fault with no
/// status costs its row no attempt.
pub fn record_fault(fault: &Fault, attempt: &mut Attempt) -> Option<Status> {
    let (name, status) = match fault.kind {
        FaultKind::Unreachable | FaultKind::Connection => {
            ("ConnectionError", Some(Status::ConnectionError))
        }
        FaultKind::Timeout => ("Timeout", Some(Status::RequestTimeout)),
        FaultKind::Cancelled => ("Cancelled", Some(Status::ProviderCancellation)),
        FaultKind::Server => ("ServerError", Some(Status::ProviderServerError)),
        FaultKind::Rejected => ("Rejected", Some(Status::RequestRejected)),
        FaultKind::Filtered => ("Filtered", Some(Status::ContentFilter)),
        FaultKind::RateLimited => ("RateLimited", None),
        FaultKind::OutputLimit => ("OutputLimit", None),
        FaultKind::Fatal => ("Fatal", None),
        _ => ("BadResponse", Some(Status::ProviderResponseError)),
    };
    let category = match (status, fault.kind, fault.status) {
        (Some(status), ..) => category(status),
        (None, FaultKind::RateLimited, _) => "resource_exhausted",
        (None, FaultKind::OutputLimit, _) => "budget_output_limit",
        (None, _, Some(402 | 429)) => "provider_billing",
        (None, ..) => "halt",
    };
    blame(attempt, fault.message.clone(), name, category);
    attempt.status = "error".into();
    status
}

fn blame(attempt: &mut Attempt, error: String, name: &'static str, category: &'static str) {
    (attempt.error, attempt.error_type, attempt.error_category) =
        (Some(error), Some(name.into()), Some(category.into()));
}

/// dhAIBench's name where it has one.
fn category(status: Status) -> &'static str {
    match status {
        Status::EmptyLabel => "empty_model_label",
        Status::ProviderResponseError => "malformed_provider_response",
        _ => status.cause(),
    }
}
