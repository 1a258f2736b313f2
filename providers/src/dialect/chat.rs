//! OpenAI's Chat Completions, and the many servers that resemble it.

use serde_json::{Value, json};

use super::lenient::{self, Container, Nested, Raw, body_with_extra, count, fields, text, word};
use super::{Format, NoReply};
use crate::control::Control;
use crate::{FaultKind, Finish, Reply, Tier, TokenLogprob, Usage};

pub(super) fn field(control: Control) -> &'static str {
    use Control::*;
    match control {
        Temperature | TopP | TopK | Seed | Logprobs | ReasoningEffort | Verbosity | ServiceTier
        | PromptCacheKey => control.name(),
        MaxOutputTokens => "max_tokens",
        EnableThinking => "chat_template_kwargs.enable_thinking",
        _ => "",
    }
}

pub(super) fn start(model: &str, format: Format) -> Value {
    let format = match format {
        Format::Schema(schema) => {
            json!({
                "type": "json_schema",
                "json_schema": { "name": "label", "strict": true, "schema": schema },
            })
        }
        Format::Object => json!({ "type": "json_object" }),
        Format::Free => return json!({ "model": model }),
    };
    json!({ "model": model, "response_format": format })
}

body_with_extra!(
    { usage, usage_metadata, model, error, service_tier, cache_discount }
    nested choices: Vec<Nested<Choice<'a>>>,
    usual: "id" | "object" | "created" | "system_fingerprint"
);

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Choice<'a> {
    #[serde(borrow)]
    message: Nested<Message<'a>>,
    finish_reason: Raw<'a>,
    logprobs: Raw<'a>,
    error: Raw<'a>,
}

impl Container for Choice<'_> {}
impl Container for Message<'_> {}

fields!(Message { content, refusal });
fields!(Part {
    r#type,
    text,
    refusal
});
fields!(Logprobs {
    content,
    tokens,
    token_logprobs
});
fields!(Token {
    token,
    bytes,
    logprob
});
fields!(Details {
    cached_tokens,
    cache_write_tokens,
    reasoning_tokens
});
fields!(Counts {
    prompt_tokens,
    completion_tokens,
    input_tokens,
    output_tokens,
    total_tokens,
    prompt_tokens_details,
    completion_tokens_details,
    input_tokens_details,
    output_tokens_details,
    prompt_cache_hit_tokens,
    cache_read_input_tokens,
    cache_creation_input_tokens,
    cost,
    is_byok,
    cost_details,
});
fields!(CostDetails {
    upstream_inference_cost
});

pub(super) fn read(body: &str) -> Result<Reply, NoReply> {
    let body: Body = lenient::body(body)?;
    let (usage, cost_usd) = usage(body.usage);
    let recognised = body.choices.0.is_some() || body.usage.is_some();
    let choice = body
        .choices
        .0
        .and_then(|choices| choices.into_iter().next()?.0);
    if lenient::is_error(body.error)
        || choice
            .as_ref()
            .is_some_and(|choice| lenient::is_error(choice.error))
    {
        return Err(NoReply::Error(usage));
    }
    let Some(choice) = choice else {
        return Err(if recognised {
            NoReply::bad("the reply has no choices", usage)
        } else {
            NoReply::Unreadable
        });
    };
    let message = choice.message.0.unwrap_or_default();
    let (content, refusal) = content(&message);
    let finish = match word(choice.finish_reason) {
        "error" | "insufficient_system_resource" => {
            return Err(NoReply::Unusable(
                FaultKind::Server,
                "the model failed while answering".into(),
                usage,
            ));
        }
        "cancelled" | "abort" => {
            return Err(NoReply::Unusable(
                FaultKind::Cancelled,
                "the reply was cancelled".into(),
                usage,
            ));
        }
        reason if reason.starts_with("content_filter") => Finish::Filtered,
        reason if reason == "refusal" || refusal.is_some() => Finish::Refusal,
        "length" | "model_length" | "max_tokens" => Finish::Length,
        _ => Finish::Stop,
    };
    Ok(Reply {
        text: refusal.unwrap_or(content),
        finish,
        usage,
        served_model: text(body.model).map(Into::into),
        tier: Tier::from_name(word(body.service_tier)),
        logprobs: logprobs(lenient::read(choice.logprobs)),
        cost_usd,
        metadata: lenient::metadata(&[
            ("usage", body.usage),
            ("usage_metadata", body.usage_metadata),
            ("service_tier", body.service_tier),
            ("cache_discount", body.cache_discount),
            ("response_extra", body.extra.json().as_deref()),
        ]),
    })
}

/// The answer, and the refusal if there is one.
fn content(message: &Message<'_>) -> (String, Option<String>) {
    let mut refusal = text(message.refusal);
    let content = text(message.content).map(Into::into).unwrap_or_else(|| {
        let mut joined = String::new();
        for raw in lenient::read::<Vec<Raw>>(message.content) {
            let part: Part = lenient::read(raw);
            match word(part.r#type) {
                "text" | "output_text" | "" => joined.extend(text(part.text.or(raw))),
                "refusal" => refusal = text(part.refusal),
                _ => {}
            }
        }
        joined
    });
    (
        content,
        refusal
            .filter(|refusal| !refusal.trim().is_empty())
            .map(Into::into),
    )
}

fn logprobs(logprobs: Logprobs<'_>) -> Vec<TokenLogprob> {
    if logprobs.content.is_some() {
        return tokens(logprobs.content).collect();
    }
    let pairs = lenient::read::<Vec<Raw>>(logprobs.tokens)
        .into_iter()
        .zip(lenient::read::<Vec<Raw>>(logprobs.token_logprobs));
    pairs
        .map(|(token, logprob)| lenient::token(token, None, logprob))
        .collect()
}

/// A list of OpenAI's logprob entries.
pub(super) fn tokens(list: Raw<'_>) -> impl Iterator<Item = TokenLogprob> {
    lenient::read::<Vec<Token>>(list)
        .into_iter()
        .map(|entry| lenient::token(entry.token, entry.bytes, entry.logprob))
}

/// Counts in either of OpenAI's namings, and a gateway's price.
pub(super) fn usage(raw: Raw<'_>) -> (Usage, Option<f64>) {
    let counts: Counts = lenient::read(raw);
    let of_input: Details =
        lenient::read(counts.prompt_tokens_details.or(counts.input_tokens_details));
    let of_output: Details = lenient::read(
        counts
            .completion_tokens_details
            .or(counts.output_tokens_details),
    );
    let input = count(counts.prompt_tokens.or(counts.input_tokens));
    let total = count(counts.total_tokens);
    // xAI and Google count reasoning in the total alone.
    let rest = total
        .zip(input)
        .and_then(|(total, input)| total.checked_sub(input));
    let known = Usage::new(
        input,
        count(counts.completion_tokens.or(counts.output_tokens)).max(rest),
    );
    let cached = of_input
        .cached_tokens
        .or(counts.prompt_cache_hit_tokens)
        .or(counts.cache_read_input_tokens);
    let usage = Usage {
        total: total.or(known.total),
        cached: count(cached).unwrap_or(0),
        cache_written: count(
            of_input
                .cache_write_tokens
                .or(counts.cache_creation_input_tokens),
        )
        .unwrap_or(0),
        reasoning: count(of_output.reasoning_tokens).unwrap_or(0),
        ..known
    };
    let dollars = |raw| lenient::number(raw).filter(|cost| *cost >= 0.0);
    let mut cost = dollars(counts.cost);
    // With the user's own key, OpenRouter's `cost` is only its fee. A fee alone is no price.
    if word(counts.is_byok) == "true" {
        let upstream = lenient::read::<CostDetails>(counts.cost_details).upstream_inference_cost;
        cost = dollars(upstream).map(|upstream| upstream + cost.unwrap_or(0.0));
    }
    (usage, cost)
}
