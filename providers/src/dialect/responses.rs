//! OpenAI's Responses.

use serde_json::{Value, json};

use super::lenient::{self, body_with_extra, fields, text, word};
use super::{Format, NoReply, chat};
use crate::control::Control;
use crate::{FaultKind, Finish, Reply, Tier};

pub(super) fn field(control: Control) -> &'static str {
    use Control::*;
    match control {
        Temperature | TopP | MaxOutputTokens | ServiceTier | PromptCacheKey | Store => {
            control.name()
        }
        Logprobs => "include",
        ReasoningEffort => "reasoning.effort",
        Verbosity => "text.verbosity",
        _ => "",
    }
}

pub(super) fn start(model: &str, format: Format) -> Value {
    let format = match format {
        Format::Schema(schema) => {
            json!({ "type": "json_schema", "name": "label", "strict": true, "schema": schema })
        }
        Format::Object => json!({ "type": "json_object" }),
        Format::Free => return json!({ "model": model }),
    };
    json!({ "model": model, "text": { "format": format } })
}

body_with_extra!(
    { output, status, incomplete_details, usage, model, error, service_tier }
    usual: "id" | "object" | "created_at" | "completed_at" | "background" | "instructions" | "max_output_tokens"
        | "max_tool_calls" | "metadata" | "output_text" | "parallel_tool_calls" | "prompt_cache_key"
        | "prompt_cache_options" | "prompt_cache_retention" | "reasoning" | "store" | "temperature" | "text"
        | "tool_choice" | "tools" | "top_logprobs" | "top_p" | "truncation"
);
fields!(Item {
    r#type,
    phase,
    content
});
fields!(Part {
    r#type,
    text,
    refusal,
    logprobs
});
fields!(Incomplete { reason });

pub(super) fn read(body: &str) -> Result<Reply, NoReply> {
    let body: Body = lenient::body(body)?;
    let (usage, cost_usd) = chat::usage(body.usage);
    if lenient::is_error(body.error) {
        return Err(NoReply::Error(usage));
    }
    let finish = match (
        word(body.status),
        word(lenient::read::<Incomplete>(body.incomplete_details).reason),
    ) {
        ("", _) if body.output.is_none() => return Err(NoReply::Unreadable),
        ("failed", _) => {
            return Err(NoReply::Unusable(
                FaultKind::Server,
                "the response failed".into(),
                usage,
            ));
        }
        ("cancelled", _) => {
            return Err(NoReply::Unusable(
                FaultKind::Cancelled,
                "the response was cancelled".into(),
                usage,
            ));
        }
        ("queued" | "in_progress", _) => {
            return Err(NoReply::bad("the response is not finished", usage));
        }
        (_, "content_filter") => Finish::Filtered,
        ("incomplete", _) => Finish::Length,
        _ => Finish::Stop,
    };
    let mut reply = Reply {
        finish,
        usage,
        served_model: text(body.model).map(Into::into),
        cost_usd,
        tier: Tier::from_name(word(body.service_tier)),
        metadata: lenient::metadata(&[
            ("usage", body.usage),
            ("service_tier", body.service_tier),
            ("response_extra", body.extra.json().as_deref()),
        ]),
        ..Reply::default()
    };
    for item in lenient::read::<Vec<Item>>(body.output) {
        if !matches!(word(item.r#type), "message" | "") || word(item.phase) == "commentary" {
            continue;
        }
        reply.text.extend(text(item.content));
        for part in lenient::read::<Vec<Part>>(item.content) {
            match word(part.r#type) {
                "output_text" | "text" => {
                    reply.text.extend(text(part.text));
                    reply.logprobs.extend(chat::tokens(part.logprobs));
                }
                "refusal" => {
                    reply.text.extend(text(part.refusal));
                    reply.finish = Finish::Refusal;
                }
                _ => {}
            }
        }
    }
    Ok(reply)
}
