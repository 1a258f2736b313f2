//! Google's exchange of a stored credential for an access token.
//!
//! The gcp_auth crate is not used, since it contacts the metadata server unasked.

use std::path::Path;
use std::time::Duration;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use http::Method;
use http::header::{CONTENT_TYPE, HeaderValue};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Token;
use crate::Env;
use crate::address::Address;
use crate::mask::Mask;
use crate::network::{Network, Request};

const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// The parts of a credentials file that we use.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Credentials {
    r#type: String,
    token_uri: Option<String>,
    client_id: String,
    client_secret: String,
    refresh_token: String,
    client_email: String,
    private_key: String,
    pub quota_project_id: Option<String>,
}

impl Credentials {
    pub fn read(path: &Path) -> Result<Self, String> {
        // Neither the path nor serde's message is shown: users put the file's content in the variable.
        let bytes = std::fs::read(path).map_err(|error| {
            format!("cannot read the file of GOOGLE_APPLICATION_CREDENTIALS: {error}")
        })?;
        let text = crate::env::decode(path, &bytes).map_err(|error| error.to_string())?;
        serde_json::from_str(&text).map_err(|error| {
            format!(
                "{}, line {}: not a Google credentials file",
                path.display(),
                error.line()
            )
        })
    }

    /// A signed JSON Web Token that asks for an hour's access.
    fn assertion(&self, audience: &str) -> Option<String> {
        let now = jiff::Timestamp::now().as_second();
        let header = json!({ "alg": "RS256", "typ": "JWT" });
        let claims = json!({
            "iss": self.client_email,
            "aud": audience,
            "scope": SCOPE,
            "iat": now,
            "exp": now + 3600,
        });
        let message = [header, claims]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let pem: String = self
            .private_key
            .lines()
            .filter(|line| !line.starts_with("-----"))
            .collect();
        let key = RsaKeyPair::from_pkcs8(&BASE64_STANDARD.decode(pem).ok()?).ok()?;
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(
            &RSA_PKCS1_SHA256,
            &SystemRandom::new(),
            message.as_bytes(),
            &mut signature,
        )
        .ok()?;
        Some(format!(
            "{message}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(signature)
        ))
    }
}

/// A token for a user's or a service account's file; `None` for any other kind.
pub(super) async fn from_file(path: &Path, env: &Env) -> Result<Option<Token>, String> {
    let file = Credentials::read(path)?;
    let url = file.token_uri.as_deref().unwrap_or(TOKEN_URL);
    let assertion;
    let form: &[(&str, &str)] = match file.r#type.as_str() {
        "authorized_user" => &[
            ("grant_type", "refresh_token"),
            ("client_id", &file.client_id),
            ("client_secret", &file.client_secret),
            ("refresh_token", &file.refresh_token),
        ],
        "service_account" => {
            assertion = file
                .assertion(url)
                .ok_or_else(|| format!("the private key in {} is damaged", path.display()))?;
            &[
                ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
                ("assertion", &assertion),
            ]
        }
        _ => return Ok(None),
    };
    let mut mask = Mask::default();
    form.iter().skip(1).for_each(|(_, secret)| mask.add(secret));
    let address =
        Address::parse(url, "token_uri", false, &mut mask).map_err(|error| error.to_string())?;
    // A form is encoded as a query is.
    let mut encoder = address.url().clone();
    encoder.query_pairs_mut().clear().extend_pairs(form);
    let mut request = Request::new(Method::POST, address.url());
    request.headers.insert(
        CONTENT_TYPE,
        HeaderValue::from_static("application/x-www-form-urlencoded"),
    );
    request.body = encoder.query().unwrap_or_default().to_owned().into();
    exchange(&address, request, env, &mask).await.map(Some)
}

/// The token of the machine's own service account.
pub(super) async fn from_metadata_server(host: &str) -> Result<Token, String> {
    let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
    let mut mask = Mask::default();
    let address = Address::parse(&url, "GCE_METADATA_HOST", true, &mut mask)
        .map_err(|error| error.to_string())?;
    let mut request = Request::new(Method::GET, address.url());
    request
        .headers
        .insert("metadata-flavor", HeaderValue::from_static("Google"));
    exchange(&address, request, &Env::default(), &mask).await
}

async fn exchange(
    address: &Address,
    request: Request,
    env: &Env,
    mask: &Mask,
) -> Result<Token, String> {
    let network = Network::new(address, env).map_err(|error| error.to_string())?;
    let answer = network
        .exchange(request, Some(TIME_LIMIT))
        .await
        .map_err(|fault| fault.message)?;
    let json: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    let Some(token) = json["access_token"].as_str() else {
        let said = json["error_description"]
            .as_str()
            .or(json["error"].as_str())
            .unwrap_or("no token");
        return Err(format!(
            "{} answered HTTP {}: {}",
            address.host(),
            answer.status,
            mask.line(said)
        ));
    };
    let lifetime = Duration::from_secs(json["expires_in"].as_u64().unwrap_or(3600).min(86_400));
    Ok(Token {
        value: token.into(),
        lifetime,
    })
}
