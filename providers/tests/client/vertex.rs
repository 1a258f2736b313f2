//! Vertex's tokens. Each test names its own source, so that neither gcloud nor Google is ever asked.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use labelmill_endpoint::Response;
use labelmill_providers::FaultKind;
use serde_json::json;

use super::*;

fn vertex(server: &Server) -> Settings {
    let base_url = Some(server.origin() + "/v1/projects/p/locations/l");
    with(settings(server, ("vertex", "gemini")), |it| {
        it.base_url = base_url;
        it.api_key = None;
        it.vertex_auto_adc_login = Some(false);
    })
}

/// A token service that issues `token-1`, `token-2`… with this lifetime.
fn issuer(lifetime: u64) -> Server {
    let issuer = Server::labelling("");
    let issued = std::sync::atomic::AtomicUsize::new(1);
    issuer.intercept(move |_| {
        let number = issued.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        Some(Response::json(
            200,
            &json!({ "access_token": format!("token-{number}"), "expires_in": lifetime }),
        ))
    });
    issuer
}

async fn with_file(
    server: &Server,
    issuer: &Server,
    mut credentials: Value,
) -> (Client, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("credentials.json");
    credentials["token_uri"] = issuer.url().into();
    std::fs::write(&file, credentials.to_string()).unwrap();
    let env = Env::from_iter([("GOOGLE_APPLICATION_CREDENTIALS", file.to_str().unwrap())]);
    (connect(&vertex(server), &env).await, folder)
}

fn user() -> Value {
    json!({ "type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "1//a+b", "quota_project_id": "q" })
}

#[tokio::test]
async fn a_token_is_renewed_when_it_is_due() {
    for (lifetime, last) in [(3600, "Bearer token-1"), (0, "Bearer token-3")] {
        let (server, issuer) = (Server::labelling("A"), issuer(lifetime));
        let (client, _folder) = with_file(&server, &issuer, user()).await;
        for _ in 0..2 {
            ask(&client, &request("dog")).await.unwrap();
        }
        let call = server.calls().pop().unwrap();
        assert_eq!(
            (
                call.header("authorization"),
                call.header("x-goog-user-project")
            ),
            (Some(last), Some("q"))
        );
        assert!(
            issuer.requests()[0]
                .bytes
                .ends_with(b"&refresh_token=1%2F%2Fa%2Bb")
        );
    }
}

#[tokio::test]
async fn a_refused_token_is_replaced_once() {
    let server = Server::start(|call| match (call.text(), call.header("authorization")) {
        ("dog", Some("Bearer token-2")) => Response::label("A"),
        (_, token) => Response::error(401, token.unwrap()),
    });
    let issuer = issuer(3600);
    let (client, _folder) = with_file(&server, &issuer, user()).await;
    let dog = request("dog");
    let (first, second) = tokio::join!(ask(&client, &dog), ask(&client, &dog));
    assert_eq!(
        [first.unwrap_err().kind, second.unwrap_err().kind],
        [FaultKind::Adjusted; 2]
    );
    ask(&client, &dog).await.unwrap();

    assert_eq!(
        ask(&client, &request("cat")).await.unwrap_err().kind,
        FaultKind::Adjusted
    );
    let fault = ask(&client, &request("cat")).await.unwrap_err();
    assert!(
        fault.kind == FaultKind::Fatal && !fault.message.contains("token-3"),
        "{fault}"
    );
    assert_eq!(issuer.requests().len(), 3);
}

#[tokio::test]
async fn a_failed_renewal_keeps_the_old_token() {
    let (server, issuer) = (Server::labelling("A"), issuer(0));
    let (client, _folder) = with_file(&server, &issuer, user()).await;
    issuer.intercept(|_| Some(Response::error(503, "down")));
    for _ in 0..3 {
        ask(&client, &request("dog")).await.unwrap();
    }
    assert_eq!(issuer.requests().len(), 2);
}

#[tokio::test]
async fn a_service_account_signs_its_request() {
    let key = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
    let der = BASE64_STANDARD.encode(key.as_der().unwrap().as_ref());
    let account = json!({ "type": "service_account", "client_email": "a@p.test", "private_key": format!("-----BEGIN-----\n{der}\n-----END-----\n") });
    let issuer = issuer(3600);
    with_file(&Server::labelling("A"), &issuer, account).await;

    let form = String::from_utf8(issuer.requests()[0].bytes.to_vec()).unwrap();
    let (message, signature) = form
        .split_once("&assertion=")
        .unwrap()
        .1
        .rsplit_once('.')
        .unwrap();
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key())
        .verify(message.as_bytes(), &decode(signature))
        .unwrap();
    let claims: Value =
        serde_json::from_slice(&decode(message.split_once('.').unwrap().1)).unwrap();
    assert_eq!(
        (&claims["iss"], &claims["aud"]),
        (&json!("a@p.test"), &json!(issuer.url()))
    );
}

#[tokio::test]
async fn the_command_comes_first_and_a_fixed_token_backs_it_up() {
    let server = Server::labelling("A");
    for (command, used) in [
        ("echo notice&& echo printed", "Bearer printed"),
        ("exit 3", "Bearer fixed"),
    ] {
        let env = Env::from_iter([
            ("VERTEX_ACCESS_TOKEN_COMMAND", command),
            ("VERTEX_ACCESS_TOKEN", "fixed"),
        ]);
        let controls = with(Controls::default(), |it| {
            it.service_tier = Some("flex".into())
        });
        ask(
            &connect(&with(vertex(&server), |it| it.controls = controls), &env).await,
            &request("dog"),
        )
        .await
        .unwrap();
        let call = server.calls().pop().unwrap();
        assert_eq!(call.header("authorization"), Some(used));
        assert_eq!(
            call.header("x-vertex-ai-llm-shared-request-type"),
            Some("flex")
        );
    }
    let env = Env::from_iter([("VERTEX_ACCESS_TOKEN_COMMAND", "exit 3")]);
    let error = Client::connect(Endpoint::resolve(&vertex(&server), &env).unwrap(), &env)
        .await
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("VERTEX_ACCESS_TOKEN_COMMAND failed"),
        "{error}"
    );
}

#[cfg(unix)]
#[tokio::test]
async fn the_command_sees_settings_but_not_other_providers_keys() {
    let server = Server::labelling("A");
    let command = "echo $GREETING-$(env | grep -c canary-)";
    let env = Env::from_iter([
        ("VERTEX_ACCESS_TOKEN_COMMAND", command),
        ("GREETING", "hi"),
        ("OPENAI_API_KEY", KEY),
    ]);
    ask(&connect(&vertex(&server), &env).await, &request("dog"))
        .await
        .unwrap();
    assert_eq!(
        server.calls()[0].header("authorization"),
        Some("Bearer hi-0")
    );
}

#[tokio::test]
async fn a_metadata_server_is_asked_where_one_is_named() {
    let (server, issuer) = (Server::labelling("A"), issuer(3600));
    let env = Env::from_iter([("GCE_METADATA_HOST", issuer.origin().replace("http://", ""))]);
    ask(&connect(&vertex(&server), &env).await, &request("dog"))
        .await
        .unwrap();
    assert_eq!(
        issuer.requests()[0].header("metadata-flavor"),
        Some("Google")
    );
    assert_eq!(
        server.calls()[0].header("authorization"),
        Some("Bearer token-1")
    );
}
