//! Anthropic's Messages.

use http::header::{HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::lenient::{self, count, fields, text, word};
use super::{Format, NoReply, Prompt};
use crate::control::Control;
use crate::{Controls, Finish, Reply, Tier, Usage};

/// The API requires a cap. This one is for a model that does not think, and every model allows it.
const DEFAULT_CAP: u64 = 8192;

/// The current version refuses every sampling field.
pub(super) fn version_header(samples: bool) -> (HeaderName, HeaderValue) {
    let version = if samples { "2023-06-01" } else { "2026-10-21" };
    (
        HeaderName::from_static("anthropic-version"),
        HeaderValue::from_static(version),
    )
}

pub(super) fn field(control: Control) -> &'static str {
    use Control::*;
    match control {
        Temperature | TopP | TopK | ServiceTier | CacheControl => control.name(),
        MaxOutputTokens => "max_tokens",
        Effort | ReasoningEffort => "output_config.effort",
        EnableThinking => "thinking.type",
        _ => "",
    }
}

pub(super) fn start(model: &str, format: Format) -> Value {
    let mut body = json!({ "model": model, "max_tokens": DEFAULT_CAP });
    if let Format::Schema(schema) = format {
        body["output_config"] = json!({ "format": { "type": "json_schema", "schema": schema } });
    }
    body
}

/// The limit for a request whose user set none. Thinking counts towards it.
pub(crate) fn output_limit_for(model: &str, controls: &Controls) -> u64 {
    let effort = controls
        .effort
        .as_deref()
        .or(controls.reasoning_effort.as_deref());
    let thinks_by_default = model.contains("claude")
        && crate::model::version(model).is_some_and(|(major, _)| major >= 5);
    match effort {
        Some("xhigh" | "max") => 64_000,
        Some("high") => 32_000,
        _ if controls.enable_thinking.unwrap_or(thinks_by_default) => 32_000,
        _ => DEFAULT_CAP,
    }
}

pub(super) fn finish(body: &mut Value, prompt: &Prompt<'_>) {
    if prompt.has_system() {
        body["system"] = prompt.system_content("text");
    }
    body["messages"] = prompt.messages("text", false);
}

fields!(Body {
    content,
    stop_reason,
    stop_details,
    usage,
    model,
    error
});
fields!(Block { r#type, text });
fields!(Stop {
    category,
    explanation
});
fields!(Counts {
    input_tokens,
    output_tokens,
    cache_read_input_tokens,
    cache_creation_input_tokens,
    output_tokens_details,
    service_tier
});
fields!(Details { thinking_tokens });

pub(super) fn read(body: &str) -> Result<Reply, NoReply> {
    let body: Body = lenient::body(body)?;
    let counts: Counts = lenient::read(body.usage);
    let tier = Tier::from_name(word(counts.service_tier));
    let usage = usage(counts);
    let mut cost_usd = None;
    if lenient::is_error(body.error) {
        return Err(NoReply::Error(usage));
    }
    let blocks = lenient::read::<Vec<Block>>(body.content)
        .into_iter()
        .filter(|block| word(block.r#type) == "text");
    let mut answer: String = text(body.content)
        .into_iter()
        .chain(blocks.filter_map(|block| text(block.text)))
        .collect();
    let finish = match word(body.stop_reason) {
        "" if body.content.is_none() => return Err(NoReply::Unreadable),
        "max_tokens" | "model_context_window_exceeded" => Finish::Length,
        "refusal" => {
            // A refusal that comes before any output is not billed.
            cost_usd = (answer.is_empty() && usage.output == Some(0)).then_some(0.0);
            let stop: Stop = lenient::read(body.stop_details);
            answer = text(stop.explanation).map_or(answer, Into::into);
            match word(stop.category) {
                "" => Finish::Refusal,
                // The prompt is at fault and not the model, so the row can be asked again.
                "reasoning_extraction" => {
                    answer = format!(
                        "reasoning_extraction: Claude refuses to write out its reasoning; leave out --enable_cot, \
                         and any such wish in the prompt. {answer}"
                    );
                    Finish::Filtered
                }
                category => {
                    answer = format!("{category}: {answer}");
                    Finish::Refusal
                }
            }
        }
        reason @ ("schema_enforcement_failed" | "pause_turn") => {
            return Err(NoReply::bad(
                format!("the model stopped with {reason}"),
                usage,
            ));
        }
        _ => Finish::Stop,
    };
    Ok(Reply {
        text: answer,
        finish,
        usage,
        tier,
        cost_usd,
        served_model: text(body.model).map(Into::into),
        metadata: lenient::metadata(&[("usage", body.usage)]),
        ..Reply::default()
    })
}

fn usage(counts: Counts<'_>) -> Usage {
    let cached = count(counts.cache_read_input_tokens).unwrap_or(0);
    let cache_written = count(counts.cache_creation_input_tokens).unwrap_or(0);
    let reasoning =
        count(lenient::read::<Details>(counts.output_tokens_details).thinking_tokens).unwrap_or(0);
    let input = count(counts.input_tokens).map(|fresh| fresh + cached + cache_written);
    Usage {
        cached,
        cache_written,
        reasoning,
        ..Usage::new(input, count(counts.output_tokens))
    }
}
