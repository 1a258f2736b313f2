//! `labelmill models` and `--update-models`.

use labelmill_endpoint::{Endpoint, Response};
use serde_json::{Value, json};

use crate::support::Scratch;

const PRICED: &str = r#"{"data":[{"id":"z/free"},
    {"id":"a/paid","context_length":8000,"pricing":{"prompt":"0.00000015","completion":"0.0000006"}}]}"#;

/// The JSON that a catalogue's script assigns.
fn assigned(scratch: &Scratch, file: &str) -> Value {
    let text = scratch.read(file);
    assert!(text.starts_with("//"));
    serde_json::from_str(
        text.split_once(" = ")
            .unwrap()
            .1
            .trim_end()
            .strip_suffix(';')
            .unwrap(),
    )
    .unwrap()
}

#[test]
fn providers_are_listed_without_their_keys_and_without_a_request() {
    let (endpoint, scratch) = (Endpoint::labelling("A"), Scratch::new());
    scratch.write(
        ".env",
        format!(
            "LAB_API_KEY=canary-123456\nLAB_BASE_URL={}\n",
            endpoint.url()
        ),
    );
    scratch
        .run(["models", "--no-vertex_auto_adc_login"])
        .success()
        .stdout_has("ANTHROPIC_API_KEY")
        .lacks("canary");
    let all = scratch.run(["models", "--format", "json"]).success().json();
    let ready: Vec<_> = all
        .as_array()
        .unwrap()
        .iter()
        .filter(|provider| provider["has_key"] == true)
        .collect();
    assert!(ready.len() == 1 && ready[0]["base_url"] == endpoint.url());
    assert!(endpoint.requests().is_empty());
}

#[test]
fn models_are_listed_with_prices_and_can_be_searched() {
    let (endpoint, scratch) = (Endpoint::labelling("A"), Scratch::new());
    endpoint.intercept(|_| Some(Response::raw(200, PRICED)));
    let list = |flags: &[&str]| {
        scratch.run(
            [
                &["models", "--no_auth", "--base_url", &endpoint.url()],
                flags,
            ]
            .concat(),
        )
    };
    list(&["--format", "csv"])
        .success()
        .stdout_has("a/paid,8000,0.15,0.6\nz/free,,,\n");
    assert_eq!(
        list(&["--format", "json", "--model", "FREE"]).json(),
        json!([{ "id": "z/free" }])
    );

    endpoint.intercept(|_| Some(Response::error(401, "who are you")));
    list(&[])
        .exits(1)
        .stderr_has("who are you")
        .stderr_has("OPENAI_API_KEY");
}

#[test]
fn the_catalogue_is_merged_and_the_users_prices_stay() {
    let (router, lab, mut scratch) = (
        Endpoint::labelling("A"),
        Endpoint::labelling("A"),
        Scratch::new(),
    );
    router.intercept(|_| Some(Response::raw(200, PRICED)));
    scratch
        .env("OPENROUTER_BASE_URL", router.url())
        .env("OPENROUTER_API_KEY", "k");
    scratch
        .env("LAB_BASE_URL", lab.url())
        .env("LAB_API_KEY", "k");
    let own = json!({ "providers": { "lab": { "models": { "m": { "pricing_ref": "other" } } } } });
    scratch.write(
        "web/config_prices.js",
        format!("// mine\nwindow.MODEL_PRICING_CATALOG = {own};\n"),
    );

    scratch
        .run(["--update-models", "--models-output", "web/models.js"])
        .success();
    let catalogue = assigned(&scratch, "web/models.js");
    assert_eq!(
        catalogue["openrouter"]["models"],
        json!(["a/paid", "z/free"])
    );
    assert_eq!(
        catalogue["openrouter"]["model_metadata"]["a/paid"]["context_size"],
        8000
    );
    assert_eq!(
        (&catalogue["lab"]["api_key_var"], &catalogue["lab"]["error"]),
        (&json!("LAB_API_KEY"), &Value::Null)
    );
    let prices = &assigned(&scratch, "web/config_prices.js")["providers"];
    assert_eq!(prices["lab"], own["providers"]["lab"]);
    assert_eq!(
        prices["openrouter"]["models"]["a/paid"]["service_tiers"]["standard"]["input_usd_per_mtokens"],
        0.15
    );
    assert_eq!(
        prices["openrouter"]["models"]["z/free"]["needs_manual_update"],
        true
    );

    lab.intercept(|_| Some(Response::error(500, "down")));
    scratch
        .run([
            "--update-models",
            "--models-output",
            "web/models.js",
            "--models-providers",
            "lab",
        ])
        .success();
    let merged = assigned(&scratch, "web/models.js");
    assert_eq!(
        (&merged["openrouter"], &merged["lab"]["models"]),
        (&catalogue["openrouter"], &json!(["m"]))
    );
    assert!(merged["lab"]["error"].as_str().unwrap().contains("down"));
}

#[test]
fn the_catalogue_needs_a_provider_and_spares_other_files() {
    let scratch = Scratch::new();
    scratch
        .run(["--update-models"])
        .exits(1)
        .stderr_has("no provider");
    scratch.write("rows.csv", "text\nprecious\n");
    scratch
        .run(["--update-models", "--models-output", "rows.csv"])
        .exits(1)
        .stderr_has("left as it is");
    assert_eq!(scratch.read("rows.csv"), "text\nprecious\n");
}
