//! The client against the scriptable endpoint on loopback.
#![allow(clippy::unwrap_used)]

mod controls;
mod faults;
mod http2;
mod jobs;
mod limits;
mod media;
mod network;
mod replies;
mod setup;
mod vendors;
mod vertex;

use labelmill_endpoint::Endpoint as Server;
use labelmill_providers::{Client, Controls, Endpoint, Env, Fault, Reply, Request, Settings};
use serde_json::Value;
use serde_json::value::RawValue;

const KEY: &str = "sk-canary-0123456789abcdef";

/// A provider for each dialect.
const DIALECTS: [(&str, &str); 4] = [
    ("openai", "chat"),
    ("openai", "responses"),
    ("anthropic", "anthropic"),
    ("google", "gemini"),
];

fn with<T>(mut value: T, change: impl FnOnce(&mut T)) -> T {
    change(&mut value);
    value
}

fn settings(server: &Server, (provider, dialect): (&str, &str)) -> Settings {
    with(Settings::default(), |it| {
        it.provider = provider.into();
        it.model = "m".into();
        it.dialect = Some(dialect.parse().unwrap());
        it.base_url = Some(server.url());
        it.api_key = Some(KEY.into());
    })
}

async fn connect(settings: &Settings, env: &Env) -> Client {
    Client::connect(Endpoint::resolve(settings, env).unwrap(), env)
        .await
        .unwrap()
}

async fn client(server: &Server, provider: (&str, &str), controls: Controls) -> Client {
    connect(
        &with(settings(server, provider), |it| it.controls = controls),
        &Env::default(),
    )
    .await
}

fn request(text: &str) -> Request {
    Request::new(
        "Label it.".into(),
        "The item:\n".into(),
        serde_json::json!({ "text": text }).to_string(),
    )
}

fn with_schema() -> Request {
    let mut request = request("dog");
    let schema =
        r#"{"type":"object","properties":{"label":{"type":"string","enum":["A"],"maxLength":9}}}"#;
    request.schema = Some(RawValue::from_string(schema.into()).unwrap().into());
    request
}

async fn ask(client: &Client, request: &Request) -> Result<Reply, Fault> {
    client.send(client.prepare(request)).await.0
}

fn body(client: &Client, request: &Request) -> Value {
    serde_json::from_slice(client.prepare(request).body()).unwrap()
}

fn record(client: &Client, request: &Request) -> Value {
    serde_json::from_str(client.prepare(request).controls().get()).unwrap()
}
