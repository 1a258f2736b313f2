//! The stand-in does what tests rely on it to do.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{Dialect, Endpoint, Fate, Gate, Response};

const PROMPT: &str = r#"Reply as {"label": …}. Examples: [{"text":"shown"}]
{"node":"a ⟦dog⟧","classification_target":{"focus":"marked_subspan","text":"dog"}}"#;

fn chat(prompt: &str) -> Value {
    json!({ "model": "m", "messages": [{ "role": "system", "content": "S" }, { "role": "user", "content": prompt }] })
}

async fn send(request: reqwest::RequestBuilder) -> reqwest::Result<Value> {
    Ok(serde_json::from_slice(&request.send().await?.bytes().await?).unwrap())
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

async fn post(url: String, body: Value) -> reqwest::Result<Value> {
    send(client().post(url).body(body.to_string())).await
}

#[tokio::test]
async fn every_dialect_is_read_and_answered_alike() {
    let endpoint = Endpoint::labelling("NOUN");
    let (system, user) = (json!([{ "text": "S" }]), json!([{ "text": PROMPT }]));
    let turns = json!([{ "role": "user", "content": user }]);
    let cases = [
        (
            Dialect::Chat,
            "chat/completions",
            chat(PROMPT),
            "/choices/0/message/content",
        ),
        (
            Dialect::Responses,
            "responses",
            json!({ "model": "m", "instructions": "S", "input": PROMPT }),
            "/output/0/content/0/text",
        ),
        (
            Dialect::Anthropic,
            "messages",
            json!({ "model": "m", "system": system, "messages": turns }),
            "/content/0/text",
        ),
        (
            Dialect::Gemini,
            "models/m:generateContent",
            json!({ "systemInstruction": { "parts": system }, "contents": [{ "role": "user", "parts": user }] }),
            "/candidates/0/content/parts/0/text",
        ),
    ];
    for (at, (dialect, path, body, pointer)) in cases.into_iter().enumerate() {
        let reply = post(format!("{}/{path}", endpoint.url()), body)
            .await
            .unwrap();
        let said: Value =
            serde_json::from_str(reply.pointer(pointer).unwrap().as_str().unwrap()).unwrap();
        assert_eq!(
            [&said["label"], &said["node_echo"], &said["span_source"]],
            ["NOUN", "dog", "marked_subspan"]
        );
        let call = &endpoint.calls()[at];
        assert_eq!(
            (call.dialect, call.number, call.attempt),
            (dialect, at + 1, at + 1)
        );
        assert_eq!(
            [call.model.as_str(), &call.system, &call.user],
            ["m", "S", PROMPT]
        );
    }
}

#[tokio::test]
async fn a_packed_call_gets_a_result_for_each_label() {
    let endpoint = Endpoint::start(|_| Response::labels(["A"]).without("explanation"));
    let rows = r#"[{"example_id":"7","text":"x"},{"example_id":"8","text":"y"}]"#;
    let reply = post(format!("{}/chat/completions", endpoint.url()), chat(rows))
        .await
        .unwrap();
    let said = r#"{"results":[{"example_id":"7","label":"A","confidence":0.9}]}"#;
    assert_eq!(reply["choices"][0]["message"]["content"], said);
    assert_eq!(endpoint.asked("y"), 1);
}

#[tokio::test]
async fn bad_deliveries_fail_where_they_should() {
    let endpoint = Endpoint::start(|call| match call.user.as_str() {
        "dropped" => Response::dropped(),
        "cut" => Response::label("A").cut(),
        "endless" => Response::endless(),
        _ => Response::hang(),
    });
    let ask = |what| {
        client()
            .post(format!("{}/chat/completions", endpoint.url()))
            .body(chat(what).to_string())
    };
    assert!(ask("dropped").send().await.is_err());
    assert!(ask("cut").send().await.unwrap().bytes().await.is_err());
    let mut endless = ask("endless").send().await.unwrap();
    for _ in 0..100 {
        assert!(endless.chunk().await.unwrap().is_some());
    }
    assert!(
        ask("hang")
            .timeout(Duration::from_millis(50))
            .send()
            .await
            .unwrap_err()
            .is_timeout()
    );
}

#[tokio::test]
async fn a_gate_holds_calls_in_flight() {
    let gate = Gate::new();
    let held = Response::label("A").gate(&gate);
    let endpoint = Endpoint::start(move |call| {
        if call.in_flight == 2 {
            gate.open();
        }
        held.clone()
    });
    let ask = || post(format!("{}/chat/completions", endpoint.url()), chat(PROMPT));
    tokio::try_join!(ask(), ask()).unwrap();
    assert_eq!((endpoint.peak(), endpoint.in_flight()), (2, 0));
}

#[tokio::test]
async fn a_held_job_ends_with_its_results_out_of_order() {
    let endpoint = Endpoint::start(|call| match call.number {
        1 => Response::label("A"),
        2 => Response::error(500, "broken"),
        _ => Response::dropped(),
    });
    let gate = Gate::new();
    endpoint.set_fates([Fate::Held(gate.clone())]);
    let url = format!("{}/messages/batches", endpoint.url());
    let requests = ["a", "b", "c"].map(|id| json!({ "custom_id": id, "params": chat(id) }));
    post(url.clone(), json!({ "requests": requests }))
        .await
        .unwrap();
    let poll = || send(client().get(format!("{url}/batch_1")));
    assert_eq!(poll().await.unwrap()["processing_status"], "in_progress");
    gate.open();
    let job = poll().await.unwrap();
    let results = client()
        .get(job["results_url"].as_str().unwrap())
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    let kind = |line| serde_json::from_str::<Value>(line).unwrap()["result"]["type"].take();
    assert_eq!(
        results.lines().map(kind).collect::<Vec<_>>(),
        ["expired", "errored", "succeeded"]
    );
    assert_eq!(endpoint.jobs(), [3]);
}

#[tokio::test]
async fn a_cache_supplies_the_system_prompt_until_it_expires() {
    let endpoint = Endpoint::labelling("A");
    let content = json!({ "systemInstruction": { "parts": [{ "text": "S" }] }, "ttl": "600s" });
    let cache = post(format!("{}/cachedContents", endpoint.url()), content)
        .await
        .unwrap();
    let ask = || {
        post(
            format!("{}/models/m:generateContent", endpoint.url()),
            json!({ "cachedContent": cache["name"] }),
        )
    };
    ask().await.unwrap();
    assert_eq!(endpoint.calls()[0].system, "S");
    endpoint.expire_caches();
    assert_eq!(ask().await.unwrap()["error"]["code"], 403);
}
