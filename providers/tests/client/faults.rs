//! Errors, by what the caller should do next.

use std::time::Duration;

use labelmill_endpoint::Response;
use labelmill_providers::FaultKind::*;
use serde_json::json;

use super::{Controls, DIALECTS, Env, Fault, KEY, ask, client, connect, request, settings, with};

async fn fault_of(response: Response) -> Fault {
    let server = super::Server::start(move |_| response.clone());
    let fault = ask(
        &client(&server, DIALECTS[0], Controls::default()).await,
        &request("dog"),
    )
    .await
    .unwrap_err();
    assert_eq!(server.requests().len(), 1);
    fault
}

#[tokio::test]
async fn status_and_code_decide() {
    let quota = |id| json!({ "message": "You exceeded your current quota", "details": [{ "violations": [{ "quotaId": id }] }] });
    for (status, error, kind) in [
        (500, json!({ "message": "quota 429 timeout" }), Server),
        (529, json!({ "type": "overloaded_error" }), Server),
        (409, json!("busy"), Server),
        (408, json!({}), Timeout),
        (499, json!({}), Cancelled),
        (429, json!({ "code": "rate_limit_exceeded" }), RateLimited),
        (429, json!({ "type": "insufficient_quota" }), Fatal),
        (
            429,
            json!({ "type": "rate_limit_error", "details": { "error_code": "enforced_spend_limit_reached" } }),
            Fatal,
        ),
        (429, quota("RequestsPerMinute"), RateLimited),
        (429, quota("RequestsPerDayPerProject"), Fatal),
        (402, json!({}), Fatal),
        (
            402,
            json!({ "metadata": { "limit_source": "openrouter_in_flight_budget" } }),
            RateLimited,
        ),
        (401, json!({}), Fatal),
        (403, json!({}), Fatal),
        (
            403,
            json!({ "metadata": { "reasons": ["violence"] } }),
            Filtered,
        ),
        (404, json!({}), Fatal),
        (
            400,
            json!({ "details": [{ "reason": "API_KEY_INVALID" }] }),
            Fatal,
        ),
        (400, json!({ "code": "model_not_found" }), Fatal),
        (
            400,
            json!({ "message": "Your credit balance is too low to access the API." }),
            Fatal,
        ),
        (400, json!({ "code": "content_filter" }), Filtered),
        (
            400,
            json!({ "message": "rate limit, quota, try again later" }),
            Rejected,
        ),
        (413, json!({ "code": "rate_limit_exceeded" }), Rejected),
        (
            200,
            json!({ "code": 502, "message": "upstream busy" }),
            Server,
        ),
        (200, json!({ "code": 429 }), RateLimited),
        (200, json!({ "code": "rate_limit_exceeded" }), RateLimited),
        (200, json!("no idea"), Server),
    ] {
        let fault = fault_of(Response::json(status, &json!({ "error": error }))).await;
        assert_eq!((fault.kind, fault.status), (kind, Some(status)), "{error}");
    }
}

#[tokio::test]
async fn googles_delay_is_read_from_the_body() {
    let error = json!([{ "error": { "code": 429, "details": [{ "retryDelay": "34.5s" }] } }]);
    assert_eq!(
        fault_of(Response::json(429, &error)).await.retry_after,
        Some(Duration::from_millis(34_500))
    );
}

#[tokio::test]
async fn the_servers_words_are_kept_short_and_masked() {
    let page = "<html><style>p{}</style><h1>Bad\n Gateway</h1></html>";
    assert_eq!(
        fault_of(Response::raw(502, page)).await.message,
        "HTTP 502: Bad Gateway"
    );
    let fault = fault_of(
        Response::error(
            401,
            format!("{} {KEY} {}", "x".repeat(485), "y".repeat(9000)),
        )
        .code(KEY),
    )
    .await;
    assert!(
        !format!("{fault:?}").contains("sk-can") && fault.message.len() < 700,
        "{fault:?}"
    );
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let target = super::Server::labelling("A");
    let fault =
        fault_of(Response::raw(307, "").header("location", format!("{}?key=secret", target.url())))
            .await;
    assert_eq!(fault.kind, Fatal);
    assert!(fault.message.contains(&target.url()) && !fault.message.contains("secret"));
    assert!(target.requests().is_empty());
}

#[tokio::test]
async fn broken_and_endless_bodies_end() {
    assert_eq!(fault_of(Response::dropped()).await.kind, Connection);
    assert_eq!(fault_of(Response::label("A").cut()).await.kind, Connection);
    assert!(
        fault_of(Response::endless())
            .await
            .message
            .contains("64 MiB")
    );
    assert_eq!(fault_of(Response::empty()).await.usage.total, Some(120));
}

#[tokio::test]
async fn the_timeout_covers_the_body() {
    let server = super::Server::start(|_| Response::label("A").stalled());
    let settings = with(settings(&server, DIALECTS[0]), |it| {
        it.timeout = Some(Duration::from_millis(100))
    });
    assert_eq!(
        ask(&connect(&settings, &Env::default()).await, &request("dog"))
            .await
            .unwrap_err()
            .kind,
        Timeout
    );
}
