//! What goes into a body, and what happens when it is refused.

use labelmill_endpoint::Response;
use labelmill_providers::FaultKind;
use serde_json::json;

use super::*;

fn everything() -> Controls {
    with(Controls::default(), |it| {
        it.temperature = Some(0.5);
        it.top_k = Some(4);
        it.seed = Some(7);
        it.max_output_tokens = Some(99);
        it.logprobs = true;
        it.reasoning_effort = Some("low".into());
        it.verbosity = Some("high".into());
        it.service_tier = Some("priority".into());
    })
}

#[tokio::test]
async fn each_provider_gets_its_own_fields() {
    let server = Server::labelling("A");
    for (provider, expected, left_out) in [
        (
            DIALECTS[0],
            json!({ "model": "m", "temperature": 0.5, "seed": 9, "max_completion_tokens": 99, "logprobs": true,
                "top_logprobs": 1, "reasoning_effort": "low", "verbosity": "high", "service_tier": "priority", "store": false }),
            "top_k",
        ),
        (
            DIALECTS[1],
            json!({ "model": "m", "temperature": 0.5, "max_output_tokens": 99, "include": ["message.output_text.logprobs"],
                "reasoning": { "effort": "low" }, "text": { "verbosity": "high" }, "service_tier": "priority", "store": false }),
            "top_k seed",
        ),
        (
            DIALECTS[2],
            json!({ "model": "m", "temperature": 0.5, "top_k": 4, "max_tokens": 99, "output_config": { "effort": "low" },
                "service_tier": "auto" }),
            "seed logprobs verbosity",
        ),
        (
            DIALECTS[3],
            json!({ "serviceTier": "priority", "generationConfig": { "temperature": 0.5, "topK": 4, "seed": 9,
                "maxOutputTokens": 99, "responseLogprobs": true, "thinkingConfig": { "thinkingLevel": "LOW" } } }),
            "verbosity",
        ),
    ] {
        let client = client(&server, provider, everything()).await;
        let mut request = request("dog");
        request.sample = 2;
        let mut body = body(&client, &request);
        let texts = [
            "messages",
            "input",
            "system",
            "systemInstruction",
            "contents",
        ];
        body.as_object_mut()
            .unwrap()
            .retain(|key, _| !texts.contains(&key.as_str()));
        assert_eq!(body, expected);
        let rejected: Vec<_> = record(&client, &request)["rejected"]
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect();
        assert_eq!(rejected.join(" "), left_out);
    }
}

#[tokio::test]
async fn presets_move_fields() {
    let server = Server::labelling("A");
    let extra = Some(r#"{"reasoning":{"exclude":true}}"#.to_owned());
    let controls = with(everything(), |it| {
        it.requesty_auto_cache = Some(false);
        it.openrouter_cache_control = true;
        it.extra_body_json = extra;
    });
    for (provider, pointer, value) in [
        ("mistral", "/random_seed", json!(7)),
        ("together", "/logprobs", json!(1)),
        ("groq", "/service_tier", json!("performance")),
        ("requesty", "/requesty/auto_cache", json!(false)),
        (
            "openrouter",
            "/reasoning",
            json!({ "effort": "low", "exclude": true }),
        ),
        (
            "openrouter",
            "/messages/0/content/0/cache_control/type",
            json!("ephemeral"),
        ),
        ("deepseek", "/response_format/type", json!("json_object")),
        ("anything", "/max_tokens", json!(99)),
    ] {
        let client = client(&server, (provider, "chat"), controls.clone()).await;
        assert_eq!(
            body(&client, &with_schema()).pointer(pointer),
            Some(&value),
            "{provider}"
        );
    }
}

#[tokio::test]
async fn anthropic_gets_the_version_and_schema_that_it_takes() {
    let server = Server::labelling("A");
    for (temperature, version) in [(None, "2026-10-21"), (Some(0.0), "2023-06-01")] {
        let client = client(
            &server,
            DIALECTS[2],
            with(Controls::default(), |it| it.temperature = temperature),
        )
        .await;
        ask(&client, &with_schema()).await.unwrap();
        let call = server.calls().pop().unwrap();
        assert_eq!(call.header("anthropic-version"), Some(version));
        let label = &call.body["output_config"]["format"]["schema"]["properties"]["label"];
        assert_eq!(*label, json!({ "type": "string", "enum": ["A"] }));
        let parts = &call.body["messages"][0]["content"];
        assert!(parts[0]["cache_control"].is_object() && parts[1]["cache_control"].is_null());
    }
}

#[tokio::test]
async fn any_text_reaches_the_server_unchanged() {
    let server = Server::labelling("A");
    for provider in DIALECTS {
        let client = client(&server, provider, Controls::default()).await;
        for text in ["", "a", "\"", "\\", "ř\n\u{0}😀\\\"", "b"] {
            for follow_up in [None, Some(format!("again {text}"))] {
                let mut request = Request::new(format!("s{text}").into(), text.into(), text.into());
                request.follow_up = follow_up.clone();
                client.send(client.prepare(&request)).await.0.ok();
                let call = server.calls().pop().unwrap();
                assert_eq!(
                    (call.system, call.user),
                    (format!("s{text}"), text.repeat(2))
                );
                assert_eq!(
                    call.follow_ups.first().map(|(_, text)| text),
                    follow_up.as_ref()
                );
            }
        }
    }
}

#[tokio::test]
async fn the_hash_covers_endpoint_body_and_sample() {
    let (server, other) = (Server::labelling("A"), Server::labelling("A"));
    let hash = async |server, text, sample| {
        let mut request = request(text);
        request.sample = sample;
        client(server, DIALECTS[0], Controls::default())
            .await
            .prepare(&request)
            .hash()
    };
    let first = hash(&server, "dog", 0).await;
    assert_eq!(first, hash(&server, "dog", 0).await);
    for differing in [
        hash(&other, "dog", 0).await,
        hash(&server, "cat", 0).await,
        hash(&server, "dog", 1).await,
    ] {
        assert_ne!(first, differing);
    }
}

#[tokio::test]
async fn the_refused_field_is_found_in_each_providers_words() {
    let message = |text| json!({ "error": { "message": text } });
    let pydantic = json!({ "message": { "detail": [{ "loc": ["body", "verbosity"], "msg": "Extra inputs are not permitted" }] } });
    for (dialect, error, dropped) in [
        (
            0,
            json!({ "error": { "message": "No.", "param": "temperature" } }),
            Some("temperature"),
        ),
        (
            0,
            message("Unrecognized request argument supplied: reasoning_effort"),
            Some("reasoning_effort"),
        ),
        (0, pydantic, Some("verbosity")),
        (
            1,
            json!({ "error": { "message": "No.", "param": "reasoning" } }),
            Some("reasoning_effort"),
        ),
        (
            1,
            message("logprobs are not supported with reasoning models."),
            Some("logprobs"),
        ),
        (
            2,
            message("top_k: Extra inputs are not permitted"),
            Some("top_k"),
        ),
        (
            2,
            message("This model does not support the effort parameter."),
            Some("reasoning_effort"),
        ),
        (
            3,
            message("Logprobs is not enabled for this model"),
            Some("logprobs"),
        ),
        (
            3,
            message("Thinking level is not supported for this model."),
            Some("reasoning_effort"),
        ),
        (
            3,
            message("Invalid value at 'generation_config.top_k'"),
            Some("top_k"),
        ),
        (
            0,
            message("Invalid max_completion_tokens: the maximum context length is 8"),
            None,
        ),
        (
            0,
            json!({ "error": { "message": "Invalid text: a seed", "param": "messages[1]" } }),
            None,
        ),
        (0, message("Something is invalid"), None),
    ] {
        let said = error.to_string();
        let server = Server::start(move |_| Response::json(400, &error));
        let client = client(&server, DIALECTS[dialect], everything()).await;
        let kind = ask(&client, &with_schema()).await.unwrap_err().kind;
        assert_eq!(
            kind,
            if dropped.is_some() {
                FaultKind::Adjusted
            } else {
                FaultKind::Rejected
            },
            "{said}"
        );
        for reason in ["api_rejected", "previously_rejected"] {
            let record = record(&client, &with_schema());
            let found = record["rejected"]
                .as_object()
                .unwrap()
                .iter()
                .find(|(_, why)| *why == reason);
            assert_eq!(found.map(|(name, _)| name.as_str()), dropped, "{said}");
        }
    }
}

#[tokio::test]
async fn adjusting_comes_to_an_end_whatever_the_server_says() {
    for provider in DIALECTS {
        let server = Server::start(|call| {
            let quoted = call.body.to_string().replace(':', " is invalid ");
            Response::error(400, format!("use v1/responses; {quoted}"))
        });
        let client = client(&server, provider, everything()).await;
        while ask(&client, &with_schema()).await.unwrap_err().kind == FaultKind::Adjusted {
            assert!(server.count() < 20);
        }
    }
}

#[tokio::test]
async fn requests_in_flight_weaken_the_schema_only_once() {
    let server = Server::start(|_| Response::error(400, "response_format is not supported"));
    let client = client(&server, DIALECTS[0], Controls::default()).await;
    for prepared in [
        client.prepare(&with_schema()),
        client.prepare(&with_schema()),
    ] {
        assert_eq!(
            client.send(prepared).await.0.unwrap_err().kind,
            FaultKind::Adjusted
        );
    }
    assert_eq!(
        body(&client, &with_schema())["response_format"]["type"],
        "json_object"
    );
}

#[tokio::test]
async fn a_refused_cap_gets_its_other_name_before_it_is_dropped() {
    let server = Server::start(|call| match call.body.get("max_tokens") {
        Some(_) => Response::error(
            400,
            "'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        ),
        None => Response::label("A"),
    });
    let client = client(&server, ("gateway", "chat"), everything()).await;
    assert_eq!(
        ask(&client, &request("dog")).await.unwrap_err().kind,
        FaultKind::Adjusted
    );
    assert_eq!(body(&client, &request("dog"))["max_completion_tokens"], 99);
}

#[test]
fn extra_body_may_not_replace_the_question_or_hold_a_key() {
    let server = Server::labelling("A");
    let secret = format!(r#"{{"user":"{KEY}"}}"#);
    for extra in [
        r#"{"model":"x"}"#,
        r#"{"contents":[]}"#,
        r#"{"a":{"Api-Key":"x"}}"#,
        r#"{"stream":true}"#,
        "[]",
        "{a:1}",
        &secret,
    ] {
        let controls = with(Controls::default(), |it| {
            it.extra_body_json = Some(extra.into())
        });
        let error = Endpoint::resolve(
            &with(settings(&server, DIALECTS[0]), |it| it.controls = controls),
            &Env::default(),
        );
        let error = error.unwrap_err().to_string();
        assert!(
            error.starts_with("--extra_body_json") && !error.contains("canary"),
            "{error}"
        );
    }
}

#[test]
fn an_effort_that_cannot_hold_is_refused_before_any_request() {
    let server = Server::labelling("A");
    for (provider, model, effort, level, complaint) in [
        (
            "openai",
            "gpt-5-pro-2025-10-06",
            "medium",
            None,
            Some("give high"),
        ),
        (
            "openai",
            "gpt-5.2-pro",
            "low",
            None,
            Some("give medium or high or xhigh"),
        ),
        ("openai", "gpt-5-pro", "high", None, None),
        ("gateway", "gpt-5-pro", "low", None, None),
        ("google", "m", "low", Some("low"), Some("not both")),
        (
            "openrouter",
            "google/gemini-3-pro",
            "low",
            Some("low"),
            Some("not both"),
        ),
    ] {
        let (reasoning_effort, thinking_level) = (Some(effort.into()), level.map(Into::into));
        let controls = with(Controls::default(), |it| {
            it.reasoning_effort = reasoning_effort;
            it.thinking_level = thinking_level;
        });
        let settings = with(settings(&server, (provider, "chat")), |it| {
            it.model = model.into();
            it.controls = controls;
        });
        let error = Endpoint::resolve(&settings, &Env::default())
            .err()
            .map(|error| error.to_string());
        assert_eq!(error.is_some(), complaint.is_some(), "{model}: {error:?}");
        assert!(
            error
                .unwrap_or_default()
                .contains(complaint.unwrap_or_default()),
            "{model}"
        );
    }
}
