//! Base URLs: what is completed, what is refused, and which parts are secret.

use std::net::IpAddr;

use url::Url;

use crate::mask::{Mask, looks_like_key};
use crate::preset::{Layout, Preset};
use crate::{Dialect, SetupError};

/// A checked URL. Its user name, password and query are secret.
#[derive(Clone)]
pub(crate) struct Address {
    /// Without user name and password.
    url: Url,
    /// `user:password`, decoded.
    pub login: Option<String>,
}

impl Address {
    /// `source` names where the text came from. The text is never quoted, since it may be a misplaced key.
    pub fn parse(
        text: &str,
        source: &str,
        allow_insecure: bool,
        mask: &mut Mask,
    ) -> Result<Self, SetupError> {
        let parsed = Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        // A `/`, `?` or `#` in a password ends the host early, and would put the rest of it on show.
        let whole =
            |url: &Url| !text.contains('@') || !url.username().is_empty() || url.port().is_none();
        let Some(mut url) = parsed.filter(whole) else {
            return Err(SetupError::Invalid(format!(
                "{source} is not a URL; it should look like https://example.org/v1 or http://localhost:8080/v1"
            )));
        };
        let login = (!url.username().is_empty() || url.password().is_some())
            .then(|| format!("{}:{}", url.username(), url.password().unwrap_or_default()));
        let secret_pairs = url
            .query()
            .unwrap_or_default()
            .split('&')
            .filter(|pair| !is_public(pair));
        let values = secret_pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let in_path = url.path().split('/').filter(|part| looks_like_key(part));
        let password = url.password().unwrap_or(url.username());
        let user = Some(url.username()).filter(|user| user.len() >= 16);
        for secret in values
            .chain(in_path)
            .chain([password])
            .chain(user)
            .chain(login.as_deref())
            .chain(url.fragment())
        {
            mask.add(secret);
            mask.add(&percent_decoded(secret));
        }
        // Neither can fail on an HTTP URL.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        let address = Self {
            url,
            login: login.as_deref().map(percent_decoded),
        };
        if address.url.scheme() == "http" && !address.is_loopback() && !allow_insecure {
            return Err(SetupError::Invalid(format!(
                "{source} uses plain HTTP, so your rows and key would travel to {} unencrypted; \
                 use https://, or pass --allow_insecure_http on a network that you trust",
                address.host()
            )));
        }
        Ok(address)
    }

    /// Whether this is the chat layer of a provider that has an API of its own.
    pub fn is_chat_layer(&self) -> bool {
        let path = self.url.path().trim_end_matches('/');
        ["/openai", "/openapi", "/chat/completions"]
            .iter()
            .any(|end| path.ends_with(end))
    }

    /// The base under which the routes of `dialect` lie.
    pub fn completed(&self, preset: &Preset, dialect: Dialect) -> Self {
        let without = |path, ends: &[&str]| {
            ends.iter().fold(path, |path: &str, end| {
                path.strip_suffix(end).unwrap_or(path)
            })
        };
        let path = without(
            self.url.path().trim_end_matches('/'),
            &["/chat/completions", "/responses", "/messages"],
        );
        let versioned = |path: &str, usual: &str| match preset.version.as_deref().unwrap_or(usual) {
            version if version.is_empty() || ends_in_version(path) => path.to_owned(),
            version => format!("{path}/{version}"),
        };
        let native = dialect == Dialect::Gemini;
        let path = match preset.layout {
            Layout::Vertex => {
                let root = without(
                    path,
                    &["/openapi", "/endpoints", "/models", "/publishers/google"],
                );
                let root = if root.starts_with("/projects/") {
                    format!("/v1{root}")
                } else {
                    versioned(root, "v1")
                };
                if native {
                    root
                } else {
                    format!("{root}/endpoints/openapi")
                }
            }
            Layout::Google if !native && path.ends_with("/openai") => path.to_owned(),
            Layout::Google if !native => format!("{}/openai", versioned(path, "v1beta")),
            _ if native => versioned(without(path, &["/openai"]), "v1beta"),
            Layout::Azure if path.contains("/deployments/") => path.to_owned(),
            Layout::Azure if !ends_in_version(path) => {
                format!("{}/openai/v1", without(path, &["/openai"]))
            }
            _ if self.url.path().trim_end_matches('/') != path || path.ends_with("/openapi") => {
                path.to_owned()
            }
            _ if path.strip_suffix("/openai").is_some_and(ends_in_version) => path.to_owned(),
            _ => versioned(path, "v1"),
        };
        self.with_path(&path)
    }

    pub fn with_path(&self, path: &str) -> Self {
        let mut address = self.clone();
        address.url.set_path(path);
        address
    }

    pub fn path(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }

    /// The URL of a route under this base, with the base's query.
    pub fn join(&self, route: &str) -> Url {
        self.with_path(&format!("{}/{route}", self.path())).url
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The host, with the port if it is not the usual one.
    pub fn host(&self) -> String {
        host_of(&self.url)
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.url)
    }

    /// Whether the URL itself may authenticate its requests.
    pub fn has_credential(&self) -> bool {
        self.login.is_some()
            || self
                .url
                .query_pairs()
                .any(|(name, _)| crate::is_credential(&name))
    }
}

/// Whether a URL names this machine, for which alone plain HTTP is allowed and no proxy is used.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        // Servers print 0.0.0.0 as their address, and users paste it; it never leaves the machine.
        Ok(ip) => ip.to_canonical().is_loopback() || ip.is_unspecified(),
        Err(_) => host == "localhost",
    }
}

pub(crate) fn host_of(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port()
        .map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}

/// A URL as it may be shown and stored.
pub(crate) fn shown(url: &Url, mask: &Mask) -> String {
    let public: Vec<&str> = url
        .query()
        .unwrap_or_default()
        .split('&')
        .filter(|pair| is_public(pair))
        .collect();
    let query = if public.is_empty() {
        String::new()
    } else {
        format!("?{}", public.join("&"))
    };
    let path = mask.apply_to_answer(url.path().trim_end_matches('/'));
    format!("{}://{}{path}{query}", url.scheme(), host_of(url))
}

fn is_public(pair: &str) -> bool {
    pair.starts_with("api-version=")
}

/// Whether a path ends in `/v1`, `/v1beta1` or the like, or has one before a Vertex project.
fn ends_in_version(path: &str) -> bool {
    let path = path
        .split_once("/projects/")
        .filter(|_| path.contains("/locations/"))
        .map_or(path, |(start, _)| start);
    let number = path
        .rsplit('/')
        .next()
        .and_then(|last| last.strip_prefix('v'));
    number.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn percent_decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text)
        .decode_utf8_lossy()
        .into_owned()
}
