//! Presets, addresses and credentials. Only the endpoint on loopback is ever contacted.

use labelmill_endpoint::Response;
use labelmill_providers::{SetupError, providers};

use super::*;

fn resolve(
    provider: &str,
    base_url: Option<&str>,
    env: &[(&str, &str)],
) -> Result<Endpoint, SetupError> {
    let base_url = base_url.map(Into::into);
    let settings = with(Settings::default(), |it| {
        it.provider = provider.into();
        it.model = "m".into();
        it.base_url = base_url;
    });
    Endpoint::resolve(&settings, &env.iter().copied().collect())
}

fn route(endpoint: Result<Endpoint, SetupError>) -> String {
    endpoint.unwrap().details()["chat_completions_endpoint"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn base_urls_are_completed() {
    for (provider, given, posted) in [
        ("x", "", "/v1/chat/completions"),
        ("x", "/v1/", "/v1/chat/completions"),
        ("x", "/api/v2", "/api/v2/chat/completions"),
        ("x", "/api/chat/completions", "/api/chat/completions"),
        ("x", "/v1beta/openai", "/v1beta/openai/chat/completions"),
        ("groq", "/openai", "/openai/v1/chat/completions"),
        ("github-models", "/inference", "/inference/chat/completions"),
        ("anthropic", "", "/v1/messages"),
        ("anthropic", "/v1/openai", "/v1/openai/chat/completions"),
        ("gemini", "", "/v1beta/models/m:generateContent"),
        ("google", "/v1", "/v1/models/m:generateContent"),
        (
            "google",
            "/v1beta/openai/",
            "/v1beta/openai/chat/completions",
        ),
        ("azure", "/", "/openai/v1/chat/completions"),
        (
            "azure",
            "/openai/deployments/d?api-version=2",
            "/openai/deployments/d/chat/completions?api-version=2",
        ),
        (
            "vertex",
            "/projects/p/locations/l",
            "/v1/projects/p/locations/l/publishers/google/models/m:generateContent",
        ),
        (
            "vertex",
            "/v1beta1/projects/p/locations/l/endpoints",
            "/v1beta1/projects/p/locations/l/publishers/google/models/m:generateContent",
        ),
        (
            "vertex",
            "/v1/projects/p/locations/l/endpoints/openapi",
            "/v1/projects/p/locations/l/endpoints/openapi/chat/completions",
        ),
    ] {
        let endpoint = resolve(provider, Some(&format!("https://h.test{given}")), &[]);
        assert_eq!(
            route(endpoint),
            format!("https://h.test{posted}"),
            "{provider} {given}"
        );
    }
}

#[test]
fn presets_and_variables_give_the_address() {
    assert_eq!(
        route(resolve("Hugging-Face", None, &[])),
        route(resolve("huggingface", None, &[]))
    );
    assert_eq!(
        resolve("e-infra", None, &[("E-INFRA_BASE_URL", "https://a.test")])
            .unwrap()
            .host(),
        "a.test"
    );
    assert_eq!(
        resolve("my lab", None, &[("MY_LAB_BASE_URL", "http://[::1]:9")])
            .unwrap()
            .host(),
        "[::1]:9"
    );
    let vertex = |location| {
        resolve(
            "vertex",
            None,
            &[
                ("GOOGLE_CLOUD_PROJECT", "p"),
                ("GOOGLE_CLOUD_LOCATION", location),
            ],
        )
    };
    assert_eq!(
        vertex("eu").unwrap().host(),
        "aiplatform.eu.rep.googleapis.com"
    );
    assert_eq!(
        vertex("us-east1").unwrap().host(),
        "us-east1-aiplatform.googleapis.com"
    );
    assert!(vertex("other.test/").is_err());
    assert!(
        matches!(resolve("opnai", None, &[]), Err(SetupError::NoAddress(text)) if text.contains("OPNAI_BASE_URL"))
    );
}

#[test]
fn plain_http_is_for_loopback() {
    for url in ["http://localhost:1", "http://127.0.0.2:1", "http://[::1]:1"] {
        assert!(resolve("x", Some(url), &[]).is_ok(), "{url}");
    }
    for url in [
        "http://h.test",
        "http://localhost.h.test",
        "http://127.0.0.1@h.test",
    ] {
        assert!(
            resolve("x", Some(url), &[])
                .unwrap_err()
                .to_string()
                .contains("--allow_insecure_http"),
            "{url}"
        );
    }
}

#[test]
fn a_key_in_a_url_is_never_shown() {
    for form in [
        "https://u:#@h.test",
        "https://#@h.test",
        "https://h.test/v1?key=#",
        "https://h.test/#/v1",
        "#",
        "https://u:1/#@h.test",
    ] {
        let url = form.replace('#', KEY);
        let shown = match resolve("x", Some(&url), &[]) {
            Ok(endpoint) => format!(
                "{endpoint:?} {}",
                endpoint.mask(&format!("--base_url {url}"))
            ),
            Err(error) => error.to_string(),
        };
        assert!(!shown.contains("canary"), "{shown}");
    }
}

#[test]
fn a_providers_file_adds_and_overrides() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("providers.toml");
    let list = |text: &str| {
        std::fs::write(&file, text).unwrap();
        providers(
            Some(&file),
            &Env::from_iter([
                ("GROQ_API_KEY", KEY),
                ("XAI_API_KEY", "your-key"),
                ("OWN_API_KEY", KEY),
                ("OWN_BASE_URL", "https://o.test"),
            ]),
        )
    };
    let all =
        list("[Lab]\nbase_url = 'https://lab.test'\n[groq]\nbase_url = 'https://g.test'").unwrap();
    let find = |name| all.iter().find(|provider| provider.name == name).unwrap();
    assert_eq!(
        find("lab").base_url.as_deref().unwrap(),
        "https://lab.test/v1"
    );
    assert_eq!(
        find("groq").base_url.as_deref().unwrap(),
        "https://g.test/v1"
    );
    assert_eq!(
        ["groq", "xai", "own"].map(|name| find(name).has_key),
        [true, false, true]
    );
    for (text, place) in [
        ("[a]\napi_key = '#'", "api_key"),
        ("[a]\n\nx = #", "line 3"),
        ("[a]\nkey_vars = '#'", "[a]"),
    ] {
        let error = list(&text.replace('#', KEY)).unwrap_err().to_string();
        assert!(
            error.contains(place) && !error.contains("canary"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn each_provider_gets_its_key_in_its_own_header() {
    let server = Server::labelling("A");
    let bearer = format!("Bearer {KEY}");
    for (provider, header, value) in [
        (("openai", "chat"), "authorization", bearer.as_str()),
        (("azure", "responses"), "api-key", KEY),
        (("anthropic", "anthropic"), "x-api-key", KEY),
        (("google", "gemini"), "x-goog-api-key", KEY),
    ] {
        ask(
            &client(&server, provider, Controls::default()).await,
            &request("dog"),
        )
        .await
        .unwrap();
        assert_eq!(server.calls().pop().unwrap().header(header), Some(value));
    }
}

#[tokio::test]
async fn a_missing_key_is_an_error_unless_none_is_needed() {
    let server = Server::labelling("A");
    let attempt = async |provider, value: &str| {
        let env = Env::from_iter([("OPENAI_API_KEY", value)]);
        let settings = with(settings(&server, (provider, "chat")), |it| {
            it.api_key = None
        });
        Client::connect(Endpoint::resolve(&settings, &env).unwrap(), &env).await
    };
    for value in [
        "",
        "your-key",
        "<key>",
        "sk-YOUR-OPENAI-API-KEY",
        "changeme",
        "canary key",
        "canary\u{200b}",
    ] {
        let error = attempt("openai", value).await.unwrap_err().to_string();
        assert!(
            error.contains("OPENAI_API_KEY") && !error.contains("canary"),
            "{error}"
        );
    }
    ask(&attempt("local", KEY).await.unwrap(), &request("dog"))
        .await
        .unwrap();
    assert_eq!(server.calls()[0].header("authorization"), None);
}

#[tokio::test]
async fn models_are_listed_over_all_pages() {
    let server = Server::labelling("A");
    server.set_models(["e", "d", "c", "b", "a"]);
    for provider in DIALECTS {
        let models = client(&server, provider, Controls::default())
            .await
            .models()
            .await
            .unwrap();
        assert_eq!(
            models
                .iter()
                .map(|model| model.id.as_str())
                .collect::<String>(),
            "abcde",
            "{provider:?}"
        );
    }
}

#[tokio::test]
async fn metadata_is_fetched_only_where_there_is_some_and_the_key_stays_home() {
    let (server, other) = (Server::labelling("A"), Server::labelling("A"));
    let list = r#"{"data":[{"id":"m","context_length":8,"pricing":{"prompt":"0.000001","completion":"-1"}}]}"#;
    let expected = serde_json::json!({ "context_size": 8, "input_cost_per_token": 0.000001 });
    server.intercept(move |_| Some(Response::raw(200, list)));
    other.intercept(move |_| Some(Response::raw(200, list)));

    assert!(
        client(&server, DIALECTS[0], Controls::default())
            .await
            .model_metadata()
            .await
            .is_empty()
    );
    assert!(server.requests().is_empty());
    let router = client(&server, ("openrouter", "chat"), Controls::default()).await;
    assert_eq!(Value::from(router.model_metadata().await), expected);

    let env = Env::from_iter([("OPENAI_MODEL_INFO_URL", other.url())]);
    assert_eq!(
        Value::from(
            connect(&settings(&server, DIALECTS[0]), &env)
                .await
                .model_metadata()
                .await
        ),
        expected
    );
    assert_eq!(other.requests()[0].header("authorization"), None);
}

#[test]
fn a_stand_in_key_does_not_garble_the_stored_command() {
    let endpoint = resolve("ollama", None, &[("OLLAMA_API_KEY", "ollama")]).unwrap();
    assert_eq!(endpoint.mask("--provider ollama"), "--provider ollama");
}
