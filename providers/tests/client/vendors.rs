//! Where one vendor differs from the rest.

use labelmill_endpoint::Response;
use labelmill_providers::{FaultKind, Finish, Tier};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::*;

async fn of_model(
    server: &Server,
    provider: (&str, &str),
    model: &str,
    change: impl FnOnce(&mut Controls),
) -> Client {
    let settings = with(settings(server, provider), |it| {
        it.model = model.into();
        change(&mut it.controls);
    });
    connect(&settings, &Env::default()).await
}

async fn outcome(provider: (&str, &str), status: u16, body: Value) -> Result<Reply, Fault> {
    let server = Server::start(move |_| Response::json(status, &body));
    ask(
        &client(&server, provider, Controls::default()).await,
        &request("dog"),
    )
    .await
}

#[tokio::test]
async fn newer_gpt_models_get_a_cache_breakpoint_unasked() {
    let server = Server::labelling("A");
    for (provider, model, is_marked) in [
        (DIALECTS[0], "gpt-5.6-luna", true),
        (DIALECTS[1], "gpt-6-luna", true),
        (("azure", "chat"), "our-deployment", true),
        (("openrouter", "chat"), "openai/gpt-6.2-sol", true),
        (DIALECTS[0], "gpt-5.5", false),
        (DIALECTS[0], "gpt-5-2025-08-07", false),
        (DIALECTS[0], "gpt-oss-120b", false),
    ] {
        let sent = body(
            &of_model(&server, provider, model, |_| ()).await,
            &request("dog"),
        );
        assert_eq!(
            sent["prompt_cache_options"]["mode"] == "explicit",
            is_marked,
            "{model}"
        );
        assert_eq!(
            sent.to_string().matches("prompt_cache_breakpoint").count(),
            2 * usize::from(is_marked)
        );
    }
}

#[tokio::test]
async fn fields_of_our_choosing_stay_out_of_the_hash() {
    let server = Server::labelling("A");
    let client = of_model(&server, DIALECTS[0], "gpt-6-luna", |_| ()).await;
    let request = Request::new("s".into(), "p".into(), "r".into());
    let sent = body(&client, &request);
    assert_eq!(
        (&sent["store"], &sent["service_tier"]),
        (&json!(false), &json!("default"))
    );
    let bare = r#"{"model":"gpt-6-luna","messages":[{"role":"system","content":"s"},{"role":"user","content":"pr"}]}"#;
    let expected = Sha256::digest(format!("{}/chat/completions\0{bare}\0\0\0\0", server.url()));
    assert_eq!(client.prepare(&request).hash()[..], expected[..]);
}

#[tokio::test]
async fn a_follow_up_adds_no_turn() {
    let server = Server::labelling("A");
    for (provider, key, turns) in [
        (0, "messages", 2),
        (1, "input", 2),
        (2, "messages", 1),
        (3, "contents", 1),
    ] {
        let client = client(&server, DIALECTS[provider], Controls::default()).await;
        let sent = body(
            &client,
            &with(request("dog"), |it| it.follow_up = Some("Again.".into())),
        );
        assert_eq!(sent[key].as_array().unwrap().len(), turns);
        assert!(sent[key][turns - 1].to_string().contains("Again."));
    }
}

#[tokio::test]
async fn thinking_is_switched_in_each_vendors_words() {
    let server = Server::labelling("A");
    let off: fn(&mut Controls) = |it| it.enable_thinking = Some(false);
    for (provider, model, change, pointer, value) in [
        (
            ("deepseek", "chat"),
            "m",
            off,
            "/thinking/type",
            json!("disabled"),
        ),
        (
            ("together", "chat"),
            "m",
            off,
            "/reasoning/enabled",
            json!(false),
        ),
        (
            ("together", "chat"),
            "m",
            off,
            "/chat_template_kwargs/enable_thinking",
            json!(false),
        ),
        (
            DIALECTS[3],
            "m",
            |it| it.reasoning_effort = Some("none".into()),
            "/generationConfig/thinkingConfig/thinkingLevel",
            json!("MINIMAL"),
        ),
        (
            DIALECTS[3],
            "m",
            |it| it.reasoning_effort = Some("max".into()),
            "/generationConfig/thinkingConfig/thinkingLevel",
            json!("XHIGH"),
        ),
        (
            DIALECTS[2],
            "m",
            |it| it.effort = Some("max".into()),
            "/max_tokens",
            json!(64_000),
        ),
        (
            DIALECTS[2],
            "claude-opus-5-5",
            |_| (),
            "/max_tokens",
            json!(32_000),
        ),
        (
            DIALECTS[2],
            "claude-haiku-4-5",
            |_| (),
            "/max_tokens",
            json!(8192),
        ),
    ] {
        let sent = body(
            &of_model(&server, provider, model, change).await,
            &request("dog"),
        );
        assert_eq!(sent.pointer(pointer), Some(&value), "{provider:?} {model}");
    }
}

#[tokio::test]
async fn a_claude_without_adaptive_thinking_gets_a_budget() {
    let server = Server::start(|call| match call.body["thinking"]["type"].as_str() {
        Some("adaptive") => {
            Response::error(400, "adaptive thinking is not supported on this model")
        }
        _ => Response::label("A"),
    });
    let client = of_model(&server, DIALECTS[2], "claude-haiku-4-5", |it| {
        it.enable_thinking = Some(true)
    })
    .await;
    assert_eq!(
        ask(&client, &request("dog")).await.unwrap_err().kind,
        FaultKind::Adjusted
    );
    ask(&client, &request("dog")).await.unwrap();
    assert_eq!(
        server.calls()[1].body["thinking"],
        json!({ "type": "enabled", "budget_tokens": 4096 })
    );
}

#[tokio::test]
async fn a_field_that_would_be_ignored_is_not_logged_as_sent() {
    let server = Server::labelling("A");
    let anthropic = of_model(&server, ("anthropic", "chat"), "m", |_| ()).await;
    assert_eq!(
        record(&anthropic, &with_schema())["rejected"],
        json!({ "schema": "not_supported" })
    );
    let ollama = of_model(&server, ("ollama", "chat"), "m", |it| {
        it.verbosity = Some("low".into())
    })
    .await;
    assert_eq!(
        record(&ollama, &request("dog"))["rejected"],
        json!({ "verbosity": "not_supported" })
    );
}

#[tokio::test]
async fn a_429_that_no_short_wait_cures_is_no_rate_limit() {
    for (message, kind) in [
        (
            "Your project has exceeded its monthly spending cap.",
            FaultKind::Fatal,
        ),
        ("Your prepayment credits are depleted.", FaultKind::Fatal),
        (
            "Rate limit reached on tokens per day (TPD): Limit 9, Used 9",
            FaultKind::Fatal,
        ),
        (
            "Request too large for m on tokens per min (TPM): Limit 30000, Requested 33255.",
            FaultKind::Rejected,
        ),
        (
            "Rate limit reached on tokens per min (TPM): Limit 9, Used 9",
            FaultKind::RateLimited,
        ),
    ] {
        let error = json!({ "error": { "message": message, "code": "rate_limit_exceeded" } });
        assert_eq!(
            outcome(DIALECTS[0], 429, error).await.unwrap_err().kind,
            kind,
            "{message}"
        );
    }
    let policy = json!({ "status": "failed", "error": { "code": "bio_policy", "message": "No." } });
    assert_eq!(
        outcome(DIALECTS[1], 200, policy).await.unwrap_err().kind,
        FaultKind::Filtered
    );
}

#[tokio::test]
async fn an_output_limit_that_passes_the_minutes_allowance_is_at_fault() {
    let server = Server::start(|_| {
        Response::error(
            429,
            "Request too large for m: Limit 30000, Requested 33255.",
        )
    });
    let client = client(&server, DIALECTS[0], Controls::default()).await;
    for (limit, kind) in [(8000, FaultKind::OutputLimit), (1000, FaultKind::Rejected)] {
        let prepared = client.prepare(&with(request("dog"), |it| it.output_limit = Some(limit)));
        let mut fault = client.send(prepared.clone()).await.0.unwrap_err();
        client.blame_limit(&prepared, &mut fault);
        assert_eq!(fault.kind, kind);
    }
}

#[tokio::test]
async fn a_reply_tells_its_tier_and_its_whole_cost() {
    for (is_byok, cost) in [(true, 2.25), (false, 0.25)] {
        let usage = json!({ "cost": 0.25, "is_byok": is_byok, "cost_details": { "upstream_inference_cost": 2 } });
        let sent = json!({ "choices": [{ "message": { "content": "x" } }], "usage": usage, "service_tier": "default" });
        let reply = outcome(("openrouter", "chat"), 200, sent).await.unwrap();
        assert_eq!(
            (reply.cost_usd, reply.tier),
            (Some(cost), Some(Tier::Standard))
        );
    }
    let sent = json!({ "candidates": [{ "content": { "parts": [{ "text": "x" }] } }], "usageMetadata": { "trafficType": "ON_DEMAND_FLEX" } });
    assert_eq!(
        outcome(DIALECTS[3], 200, sent).await.unwrap().tier,
        Some(Tier::Flex)
    );
}

#[tokio::test]
async fn claudes_refusal_to_show_its_reasoning_is_free_and_names_the_flag() {
    let sent = json!({ "content": [], "stop_reason": "refusal", "stop_details": { "category": "reasoning_extraction" },
        "usage": { "input_tokens": 50, "output_tokens": 0 } });
    let reply = outcome(DIALECTS[2], 200, sent).await.unwrap();
    assert_eq!(
        (reply.finish, reply.cost_usd),
        (Finish::Filtered, Some(0.0))
    );
    assert!(reply.text.contains("--enable_cot"));
}

#[tokio::test]
async fn geminis_bare_400_is_tried_once_without_a_large_enum() {
    let server = Server::start(|_| Response::error(400, "Request contains an invalid argument."));
    let client = client(&server, DIALECTS[3], Controls::default()).await;
    let labels: Value = (0..100).map(|n| n.to_string()).collect();
    let schema = json!({ "type": "object", "properties": { "label": { "type": "string", "enum": labels } } });
    let request = with(request("dog"), |it| {
        it.schema = Some(serde_json::value::to_raw_value(&schema).unwrap().into())
    });
    for kind in [FaultKind::Adjusted, FaultKind::Rejected] {
        assert_eq!(ask(&client, &request).await.unwrap_err().kind, kind);
    }
    let sent = &server.calls()[1].body["generationConfig"]["responseJsonSchema"];
    assert_eq!(sent["properties"]["label"], json!({ "type": "string" }));
}

#[tokio::test]
async fn a_vertex_api_key_is_no_bearer_token() {
    let server = Server::labelling("A");
    let settings = with(settings(&server, ("vertex", "gemini")), |it| {
        it.api_key = None
    });
    let env = Env::from_iter([("VERTEX_API_KEY", "AQ.canary0123456789")]);
    ask(&connect(&settings, &env).await, &request("dog"))
        .await
        .unwrap();
    let call = &server.calls()[0];
    assert_eq!(
        (call.header("x-goog-api-key"), call.header("authorization")),
        (Some("AQ.canary0123456789"), None)
    );
}
