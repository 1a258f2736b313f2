//! Google's `generateContent`, on AI Studio and on Vertex.

use serde_json::{Value, json};

use super::lenient::{self, count, fields, text, word};
use super::{Format, NoReply, Prompt};
use crate::control::Control;
use crate::{FaultKind, Finish, Reply, Tier, Usage};

pub(super) fn field(control: Control) -> &'static str {
    use Control::*;
    match control {
        Temperature => "generationConfig.temperature",
        TopP => "generationConfig.topP",
        TopK => "generationConfig.topK",
        Seed => "generationConfig.seed",
        MaxOutputTokens => "generationConfig.maxOutputTokens",
        Logprobs => "generationConfig.responseLogprobs",
        ThinkingLevel | ReasoningEffort => "generationConfig.thinkingConfig.thinkingLevel",
        EnableThinking => "generationConfig.thinkingConfig.thinkingBudget",
        ServiceTier => "serviceTier",
        GeminiCachedContent => "cachedContent",
        _ => "",
    }
}

pub(super) fn start(format: Format) -> Value {
    match format {
        Format::Schema(schema) => {
            json!({ "generationConfig": { "responseMimeType": "application/json", "responseJsonSchema": schema } })
        }
        Format::Object => json!({ "generationConfig": { "responseMimeType": "application/json" } }),
        Format::Free => json!({}),
    }
}

pub(super) fn finish(body: &mut Value, prompt: &Prompt<'_>) {
    if prompt.has_system() {
        body["systemInstruction"] = json!({ "parts": [{ "text": prompt.system }] });
    }
    let question = [prompt.prefix, prompt.row].concat();
    body["contents"] = json!([{ "role": "user", "parts": [{ "text": question }] }]);
}

fields!(
    #[serde(rename_all = "camelCase")]
    Body {
        candidates,
        prompt_feedback,
        usage_metadata,
        model_version,
        error
    }
);
fields!(
    #[serde(rename_all = "camelCase")]
    Feedback { block_reason }
);
fields!(
    #[serde(rename_all = "camelCase")]
    Candidate {
        content,
        finish_reason,
        logprobs_result
    }
);
fields!(Content { parts });
fields!(Part { text, thought });
fields!(
    #[serde(rename_all = "camelCase")]
    Logprobs { chosen_candidates }
);
fields!(
    #[serde(rename_all = "camelCase")]
    Token {
        token,
        log_probability
    }
);
fields!(
    #[serde(rename_all = "camelCase")]
    Counts {
        prompt_token_count,
        candidates_token_count,
        thoughts_token_count,
        cached_content_token_count,
        total_token_count,
        traffic_type,
        service_tier,
    }
);

pub(super) fn read(body: &str) -> Result<Reply, NoReply> {
    let body: Body = lenient::body(body)?;
    let counts: Counts = lenient::read(body.usage_metadata);
    let tier = Tier::from_name(word(counts.traffic_type.or(counts.service_tier)));
    let usage = usage(counts);
    if lenient::is_error(body.error) {
        return Err(NoReply::Error(usage));
    }
    let mut reply = Reply {
        usage,
        tier,
        served_model: text(body.model_version).map(Into::into),
        metadata: lenient::metadata(&[("usage_metadata", body.usage_metadata)]),
        ..Reply::default()
    };
    let Some(candidate) = lenient::read::<Vec<Candidate>>(body.candidates)
        .into_iter()
        .next()
    else {
        return match word(lenient::read::<Feedback>(body.prompt_feedback).block_reason) {
            "" if body.candidates.or(body.usage_metadata).is_none() => Err(NoReply::Unreadable),
            "" => Err(NoReply::bad("the reply has no candidates", usage)),
            reason => Ok(Reply {
                text: reason.to_owned(),
                finish: Finish::Filtered,
                ..reply
            }),
        };
    };
    let parts = lenient::read::<Vec<Part>>(lenient::read::<Content>(candidate.content).parts);
    reply.text = parts
        .iter()
        .filter(|part| word(part.thought) != "true")
        .filter_map(|part| text(part.text))
        .collect();
    reply.finish = match word(candidate.finish_reason) {
        "MAX_TOKENS" | "CONTINUATION" => Finish::Length,
        "SAFETY" | "RECITATION" | "LANGUAGE" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII"
        | "MODEL_ARMOR" | "ESCALATION" => Finish::Filtered,
        "MALFORMED_RESPONSE" => {
            return Err(NoReply::bad(
                "the model stopped with MALFORMED_RESPONSE",
                usage,
            ));
        }
        "PUP_LIMITED_DISABLED" => {
            let why = "Google has restricted this account (PUP_LIMITED_DISABLED); see its console";
            return Err(NoReply::Unusable(FaultKind::Fatal, why.into(), usage));
        }
        _ => Finish::Stop,
    };
    for entry in lenient::read::<Vec<Token>>(
        lenient::read::<Logprobs>(candidate.logprobs_result).chosen_candidates,
    ) {
        let mut token = lenient::token(entry.token, None, entry.log_probability);
        // Google's JSON leaves out a number that is zero.
        token.logprob = entry.log_probability.map_or(Some(0.0), |_| token.logprob);
        reply.logprobs.push(token);
    }
    Ok(reply)
}

fn usage(counts: Counts<'_>) -> Usage {
    let input = count(counts.prompt_token_count);
    let reasoning = count(counts.thoughts_token_count).unwrap_or(0);
    let output = count(counts.candidates_token_count)
        .or(input.map(|_| 0))
        .map(|answer| answer + reasoning);
    let known = Usage::new(input, output);
    let cached = count(counts.cached_content_token_count).unwrap_or(0);
    Usage {
        total: count(counts.total_token_count).or(known.total),
        cached,
        reasoning,
        ..known
    }
}
