//! The output limit of a single request, and which providers have batch jobs.

use labelmill_endpoint::{Endpoint as Server, Response};
use labelmill_providers::{Client, Controls, Endpoint, Env, FaultKind, Request};

use crate::{DIALECTS, ask, body, client, request, settings, with, with_schema};

fn limited(request: Request, limit: u64) -> Request {
    with(request, |it| it.output_limit = Some(limit))
}

#[tokio::test]
async fn every_dialect_carries_the_limit_and_keeps_its_hash() {
    for provider in DIALECTS {
        let server = Server::labelling("A");
        let client = client(&server, provider, Controls::default()).await;
        let follow_up = with(with_schema(), |it| it.follow_up = Some("Again.".into()));
        for plain in [request("a \"dog\""), with_schema(), follow_up] {
            let capped = limited(plain.clone(), 300);
            assert_eq!(
                client.prepare(&capped).hash(),
                client.prepare(&plain).hash()
            );
            ask(&client, &plain).await.unwrap();
            ask(&client, &capped).await.unwrap();
            let calls = server.calls();
            let [.., without, with] = &calls[..] else {
                panic!("two calls")
            };
            assert_eq!(with.output_limit(), Some(300), "{provider:?}");
            assert_eq!((&with.system, &with.user), (&without.system, &without.user));
        }
    }
}

#[tokio::test]
async fn the_lower_of_the_users_limit_and_the_callers_is_sent() {
    let server = Server::labelling("A");
    let by_flag = with(Controls::default(), |it| it.max_output_tokens = Some(100));
    let by_body = with(Controls::default(), |it| {
        it.extra_body_json = Some(r#"{"max_completion_tokens": 100}"#.into())
    });
    for controls in [by_flag, by_body] {
        let client = client(&server, DIALECTS[0], controls).await;
        for (limit, sent, carried) in [(50, 50, Some(50)), (500, 100, None)] {
            let request = limited(request("dog"), limit);
            let prepared = client.prepare(&request);
            assert_eq!(body(&client, &request)["max_completion_tokens"], sent);
            assert_eq!(prepared.output_limit(), carried);
            assert_eq!(client.size_of(&prepared).max_output, Some(100));
        }
    }
}

async fn refusal(client: &Client, limit: u64) -> FaultKind {
    let prepared = client.prepare(&limited(request("dog"), limit));
    let mut fault = client.send(prepared.clone()).await.0.unwrap_err();
    client.blame_limit(&prepared, &mut fault);
    fault.kind
}

#[tokio::test]
async fn a_refusal_of_the_limit_is_told_from_one_of_the_row() {
    let server = Server::start(|call| {
        let message = match (call.output_limit(), call.body.get("max_tokens")) {
            (Some(25_000), _) => "This model supports at most 16384 tokens; you provided 25000",
            (Some(99), _) => "The row is not UTF-8",
            (_, None) => "Unknown parameter: max_completion_tokens",
            (_, Some(_)) => "Unknown parameter: max_tokens",
        };
        Response::error(400, message)
    });
    let client = client(&server, DIALECTS[0], Controls::default()).await;
    assert_eq!(refusal(&client, 25_000).await, FaultKind::LimitTooHigh);
    assert_eq!(refusal(&client, 99).await, FaultKind::Rejected);
    assert_eq!(refusal(&client, 500).await, FaultKind::Adjusted);
    assert_eq!(refusal(&client, 500).await, FaultKind::Fatal);
}

#[test]
fn a_service_whose_batch_api_differs_has_no_batch_jobs() {
    let server = Server::labelling("A");
    let has_jobs = |provider| {
        let endpoint = Endpoint::resolve(&settings(&server, (provider, "chat")), &Env::default());
        endpoint.unwrap().batch_limits().is_some()
    };
    assert!(["openai", "azure", "our-gateway"].into_iter().all(has_jobs));
    assert!(!["mistral", "together", "ollama"].into_iter().any(has_jobs));
}
