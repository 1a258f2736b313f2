//! Replies that stray from their dialect.

use labelmill_endpoint::Response;
use labelmill_providers::Finish;

use super::*;

async fn read(dialect: usize, body: impl Into<Vec<u8>>) -> Result<Reply, Fault> {
    let body = body.into();
    let server = Server::start(move |_| Response::raw(200, body.clone()));
    ask(
        &client(&server, DIALECTS[dialect], Controls::default()).await,
        &request("dog"),
    )
    .await
}

#[tokio::test]
async fn odd_shapes_still_give_the_answer() {
    for (dialect, body) in [
        (
            0,
            r#"{"choices":[{"message":{"content":"ok"},"finish_reason":"eos","logprobs":7}],"usage":"no","error":null}"#,
        ),
        (
            0,
            r#"{"choices":[{"message":{"content":[{"type":"thinking","text":"x"},{"type":"text","text":"o"},"k"]}}]}"#,
        ),
        (
            0,
            "\u{feff}\n{\"model\":4,\"choices\":[{\"message\":{\"content\":\"\\u006fk\",\"refusal\":\"\"}}]}",
        ),
        (
            1,
            r#"{"output":[{"type":"message","phase":"commentary","content":[{"type":"output_text","text":"x"}]},
            {"type":"message","content":[{"type":"output_text","text":"ok"}]}]}"#,
        ),
        (
            2,
            r#"{"content":[{"type":"redacted_thinking"},{"type":"text","text":"ok"}],"stop_reason":"new"}"#,
        ),
        (
            3,
            r#"{"candidates":[{"content":{"parts":[{"text":"x","thought":true},{"text":"o"},{"text":"k"}]}}]}"#,
        ),
    ] {
        let reply = read(dialect, body).await.unwrap();
        assert_eq!(
            (reply.text.as_str(), reply.finish, reply.usage.total),
            ("ok", Finish::Stop, None),
            "{body}"
        );
    }
}

#[tokio::test]
async fn broken_unicode_does_not_lose_the_answer() {
    let reply = read(
        0,
        b"{\"choices\":[{\"message\":{\"content\":\"a\\ud83d \xff z\"}}]}",
    )
    .await
    .unwrap();
    assert!(
        reply.text.starts_with("a\u{fffd}") && reply.text.ends_with(" \u{fffd} z"),
        "{}",
        reply.text
    );
}

#[tokio::test]
async fn gateways_counts_prices_and_logprobs_are_understood() {
    let body = r#"{"choices":[{"message":{"content":"ok"},"logprobs":{"tokens":["o","k"],"token_logprobs":[-0.5,-9999.0]}}],
        "usage":{"prompt_tokens":"10","completion_tokens":2.0,
        "total_tokens":17,"prompt_cache_hit_tokens":4,"cost":0.25}}"#;
    let reply = read(0, body).await.unwrap();
    assert_eq!(
        (reply.usage.input, reply.usage.output, reply.usage.cached),
        (Some(10), Some(7), 4)
    );
    assert_eq!(reply.cost_usd, Some(0.25));
    assert_eq!(
        reply
            .logprobs
            .iter()
            .map(|token| token.logprob)
            .collect::<Vec<_>>(),
        [Some(-0.5), None]
    );
    let metadata = reply.metadata.unwrap();
    assert!(metadata.get().starts_with(r#"{"usage":{"#) && !metadata.get().contains('\n'));
}

#[tokio::test]
async fn a_blocked_prompt_is_a_paid_reply() {
    let body =
        r#"{"promptFeedback":{"blockReason":"SAFETY"},"usageMetadata":{"promptTokenCount":9}}"#;
    let reply = read(3, body).await.unwrap();
    assert_eq!(
        (reply.finish, reply.usage.total),
        (Finish::Filtered, Some(9))
    );
}

#[tokio::test]
async fn bodies_without_an_answer_are_faults() {
    let deep = "[".repeat(100_000);
    let server = Server::start(|call| Response::raw(200, call.text().to_owned()));
    for provider in DIALECTS {
        let client = client(&server, provider, Controls::default()).await;
        for body in [
            "",
            "null",
            "[]",
            "{}",
            "7",
            "<html>Sign in</html>",
            r#"{"choices":[]}"#,
            r#"{"choices":[null]}"#,
            &deep,
        ] {
            let fault = ask(&client, &request(body)).await.unwrap_err();
            assert_eq!(
                fault.kind,
                labelmill_providers::FaultKind::BadResponse,
                "{provider:?} {fault}"
            );
            assert!(fault.message.len() < 700);
        }
    }
}

#[tokio::test]
async fn a_servers_own_short_fields_are_kept() {
    let long = "x".repeat(3000);
    let extra =
        format!(r#""id":"a","provider":"Acme","nothing":null,"echo":"{long}","a\"":{{"n":1}}"#);
    for (dialect, answer) in [
        (0, r#""choices":[{"message":{"content":"ok"}}]"#),
        (1, r#""output":[{"content":"ok"}]"#),
    ] {
        let reply = read(dialect, format!("{{{answer},{extra}}}"))
            .await
            .unwrap();
        assert_eq!(
            reply.metadata.unwrap().get(),
            r#"{"response_extra":{"provider":"Acme","a\"":{"n":1}}}"#
        );
    }
}
