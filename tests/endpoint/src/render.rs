//! A [`Response`] as the body that each dialect's own SDK expects.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::response::{Content, Usage};
use crate::{Call, Dialect, Finish, Response};

/// The time that every object claims to be from.
pub(crate) const CREATED: u64 = 1_767_225_600;
pub(crate) const CREATED_TEXT: &str = "2026-01-01T00:00:00Z";

/// The body of `response`. Only errors and raw bytes can do without a call.
pub(crate) fn body(response: &Response, dialect: Dialect, call: Option<&Call>) -> Bytes {
    let mut body = match (&response.content, call) {
        (Content::Raw(bytes), _) => return bytes.clone(),
        (Content::Error(status, message), _) => error(response, dialect, *status, message),
        (_, None) => json!({}),
        (content, Some(call)) => {
            let text = response.said(call);
            let answer = Answer {
                number: call.number,
                model: response.model.as_deref().unwrap_or(&call.model),
                tokens: response.tokens_of(text.as_deref().unwrap_or_default()),
                text,
                refusal: if let Content::Refusal(reason) = content {
                    Some(reason)
                } else {
                    None
                },
                thinking: response.thinking.as_deref(),
                finish: response.finish,
                usage: response.usage,
            };
            match dialect {
                Dialect::Chat => answer.chat(),
                Dialect::Responses => answer.responses(),
                Dialect::Anthropic => answer.anthropic(),
                Dialect::Gemini => answer.gemini(),
            }
        }
    };
    for (pointer, value) in &response.patches {
        let place =
            pointer
                .split('/')
                .skip(1)
                .fold(&mut body, |place, key| match key.parse::<usize>() {
                    Ok(index) => &mut place[index],
                    Err(_) => &mut place[key],
                });
        *place = value.clone();
    }
    body.to_string().into()
}

struct Answer<'a> {
    number: usize,
    model: &'a str,
    text: Option<String>,
    refusal: Option<&'a str>,
    thinking: Option<&'a str>,
    tokens: Option<Vec<(Vec<u8>, f64)>>,
    finish: Finish,
    usage: Option<Usage>,
}

impl Answer<'_> {
    fn chat(&self) -> Value {
        let mut message =
            json!({ "role": "assistant", "content": self.text, "refusal": self.refusal });
        if let Some(thinking) = self.thinking {
            message["reasoning_content"] = thinking.into();
        }
        json!({
            "id": format!("chatcmpl-{}", self.number),
            "object": "chat.completion",
            "created": CREATED,
            "model": self.model,
            "choices": [{
                "index": 0,
                "message": message,
                "logprobs": self.openai_logprobs().map(|tokens| json!({ "content": tokens, "refusal": null })),
                "finish_reason": self.ending(["stop", "length", "content_filter"]),
            }],
            "usage": self.usage.map(|usage| openai_usage(usage, "prompt", "completion")),
        })
    }

    fn responses(&self) -> Value {
        let status = self.ending(["completed", "incomplete", "incomplete"]);
        let reasoning = self.thinking.map(|text| {
            json!({ "type": "reasoning", "id": "rs_1", "summary": [{ "type": "summary_text", "text": text }] })
        });
        let text = self.text.as_ref().map(|text| {
            let logprobs = self.openai_logprobs().unwrap_or_default();
            json!({ "type": "output_text", "text": text, "annotations": [], "logprobs": logprobs })
        });
        let part = text.or_else(|| {
            self.refusal
                .map(|reason| json!({ "type": "refusal", "refusal": reason }))
        });
        let message = part.map(|part| {
            json!({ "type": "message", "id": "msg_1", "role": "assistant", "status": status, "content": [part] })
        });
        let reason = self.ending([None, Some("max_output_tokens"), Some("content_filter")]);
        json!({
            "id": format!("resp_{}", self.number),
            "object": "response",
            "created_at": CREATED,
            "model": self.model,
            "status": status,
            "error": null,
            "incomplete_details": reason.map(|reason| json!({ "reason": reason })),
            "output": reasoning.into_iter().chain(message).collect::<Vec<_>>(),
            "parallel_tool_calls": true,
            "tool_choice": "auto",
            "tools": [],
            "usage": self.usage.map(|usage| openai_usage(usage, "input", "output")),
        })
    }

    fn anthropic(&self) -> Value {
        let thinking = self
            .thinking
            .map(|text| json!({ "type": "thinking", "thinking": text, "signature": "c2ln" }));
        let text = self
            .text
            .as_ref()
            .map(|text| json!({ "type": "text", "text": text }));
        json!({
            "id": format!("msg_{}", self.number),
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": thinking.into_iter().chain(text).collect::<Vec<_>>(),
            "stop_reason": self.refusal.map_or(self.ending(["end_turn", "max_tokens", "refusal"]), |_| "refusal"),
            "stop_sequence": null,
            "stop_details": self.refusal.map(|reason| json!({ "type": "refusal", "category": null, "explanation": reason })),
            "usage": self.usage.map(|usage| json!({
                "input_tokens": usage.input.saturating_sub(usage.cached + usage.cache_written),
                "cache_read_input_tokens": usage.cached,
                "cache_creation_input_tokens": usage.cache_written,
                "output_tokens": usage.output,
                "output_tokens_details": { "thinking_tokens": usage.reasoning },
            })),
        })
    }

    fn gemini(&self) -> Value {
        let thought = self
            .thinking
            .map(|text| json!({ "text": text, "thought": true }));
        let parts: Vec<_> = thought
            .into_iter()
            .chain(self.text.iter().map(|text| json!({ "text": text })))
            .collect();
        let reason = self
            .refusal
            .map_or(self.ending(["STOP", "MAX_TOKENS", "SAFETY"]), |_| "SAFETY");
        let mut candidate = json!({ "index": 0, "finishReason": reason });
        if !parts.is_empty() {
            candidate["content"] = json!({ "role": "model", "parts": parts });
        }
        if let Some(tokens) = &self.tokens {
            let chosen = tokens.iter().map(|(bytes, logprob)| {
                json!({ "token": String::from_utf8_lossy(bytes), "logProbability": logprob })
            });
            candidate["logprobsResult"] = json!({ "chosenCandidates": chosen.collect::<Vec<_>>() });
        }
        let id = format!("response-{}", self.number);
        let mut body =
            json!({ "candidates": [candidate], "modelVersion": self.model, "responseId": id });
        if let Some(usage) = self.usage {
            body["usageMetadata"] = json!({
                "promptTokenCount": usage.input,
                "cachedContentTokenCount": usage.cached,
                "candidatesTokenCount": usage.output.saturating_sub(usage.reasoning),
                "thoughtsTokenCount": usage.reasoning,
                "totalTokenCount": usage.input + usage.output,
            });
        }
        body
    }

    fn ending<T>(&self, [stop, length, filtered]: [T; 3]) -> T {
        match self.finish {
            Finish::Stop => stop,
            Finish::Length => length,
            Finish::Filtered => filtered,
        }
    }

    fn openai_logprobs(&self) -> Option<Vec<Value>> {
        let entries = self.tokens.as_ref()?.iter().map(|(bytes, logprob)| {
            json!({ "token": String::from_utf8_lossy(bytes), "logprob": logprob, "bytes": bytes, "top_logprobs": [] })
        });
        Some(entries.collect())
    }
}

fn openai_usage(usage: Usage, input: &str, output: &str) -> Value {
    json!({
        format!("{input}_tokens"): usage.input,
        format!("{output}_tokens"): usage.output,
        "total_tokens": usage.input + usage.output,
        format!("{input}_tokens_details"): { "cached_tokens": usage.cached, "cache_write_tokens": usage.cache_written },
        format!("{output}_tokens_details"): { "reasoning_tokens": usage.reasoning },
    })
}

fn error(response: &Response, dialect: Dialect, status: u16, message: &str) -> Value {
    let (openai, anthropic, google) = match status {
        401 => (
            "invalid_request_error",
            "authentication_error",
            "UNAUTHENTICATED",
        ),
        402 => ("insufficient_quota", "billing_error", "FAILED_PRECONDITION"),
        403 => (
            "invalid_request_error",
            "permission_error",
            "PERMISSION_DENIED",
        ),
        404 => ("invalid_request_error", "not_found_error", "NOT_FOUND"),
        429 => ("requests", "rate_limit_error", "RESOURCE_EXHAUSTED"),
        499 => ("server_error", "api_error", "CANCELLED"),
        503 | 529 => ("server_error", "overloaded_error", "UNAVAILABLE"),
        408 | 504 => ("server_error", "timeout_error", "DEADLINE_EXCEEDED"),
        500.. => ("server_error", "api_error", "INTERNAL"),
        _ => (
            "invalid_request_error",
            "invalid_request_error",
            "INVALID_ARGUMENT",
        ),
    };
    let code = response.code.as_deref();
    match dialect {
        Dialect::Chat | Dialect::Responses => {
            let code = code.or((status == 429).then_some("rate_limit_exceeded"));
            json!({ "error": { "message": message, "type": openai, "param": response.param, "code": code } })
        }
        Dialect::Anthropic => {
            let mut error = json!({ "type": anthropic, "message": message });
            if let Some(code) = code {
                error["details"] = json!({ "error_code": code });
            }
            json!({ "type": "error", "error": error, "request_id": "req_1" })
        }
        Dialect::Gemini => {
            let info = code
                .map(|code| json!({ "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code }));
            let details = Vec::from_iter(info);
            json!({ "error": { "code": status, "message": message, "status": google, "details": details } })
        }
    }
}
