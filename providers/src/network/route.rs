//! The way to a host: which proxy, and whose certificates are trusted.

use std::sync::Arc;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls_platform_verifier::Verifier;
use url::Url;

use crate::{Env, SetupError};

const CA_VARIABLES: [&str; 4] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
];

pub(super) fn is_secure(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

/// The proxy that the variables name, `.env` included. Without one, the system's settings apply.
pub(super) fn proxy(target: &Uri, env: &Env) -> Result<Option<Intercept>, SetupError> {
    let either_case = |name: &str| env.get(name).or_else(|| env.get(&name.to_lowercase()));
    let names = [
        if is_secure(target) {
            "HTTPS_PROXY"
        } else {
            "HTTP_PROXY"
        },
        "ALL_PROXY",
    ];
    let named = names
        .into_iter()
        .find_map(|name| Some((name, either_case(name)?)));
    let wrong = || {
        let name = named.map_or("the system's proxy", |(name, _)| name);
        SetupError::Invalid(format!(
            "{name} is not an HTTP proxy's URL, such as http://proxy.example.org:3128"
        ))
    };
    let matcher = match named {
        None => Matcher::from_system(),
        Some((_, text)) => {
            let scheme = if text.contains("://") { "" } else { "http://" };
            // This escapes a password as it is typed.
            let url = Url::parse(&[scheme, text.trim()].concat()).map_err(|_| wrong())?;
            // A `/`, `?` or `#` in a password ends the host early, and would put the start of it on show.
            if text.contains('@') && url.username().is_empty() {
                return Err(wrong());
            }
            let all = || Matcher::builder().all(url.as_str());
            // The matcher takes a URL that it cannot use for none, and the rows would go round the proxy.
            all().build().intercept(target).ok_or_else(wrong)?;
            all()
                .no(either_case("NO_PROXY").unwrap_or_default())
                .build()
        }
    };
    match matcher.intercept(target) {
        Some(proxy) if !matches!(proxy.uri().scheme_str(), Some("http" | "https")) => Err(wrong()),
        proxy => Ok(proxy),
    }
}

/// One configuration for all connections, since loading certificates is slow. It trusts the system's authorities, and those in the files that the variables name.
pub(super) fn tls(env: &Env) -> Result<ClientConfig, SetupError> {
    let (private, crypto) = (
        private_certificates(env)?,
        Arc::new(rustls::crypto::aws_lc_rs::default_provider()),
    );
    let build = || {
        let verifier = match private.is_empty() {
            true => Verifier::new(Arc::clone(&crypto)),
            false => Verifier::new_with_extra_roots(private, Arc::clone(&crypto)),
        };
        // rustls calls any verifier but its own dangerous; this one is the operating system's.
        let builder =
            ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
        Ok(builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier?))
            .with_no_client_auth())
    };
    let mut config = build().map_err(|error: rustls::Error| {
        SetupError::Invalid(format!(
            "cannot set up HTTPS: {error}; install the system's CA certificates, or name a PEM file in SSL_CERT_FILE"
        ))
    })?;

    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}

fn private_certificates(env: &Env) -> Result<Vec<CertificateDer<'static>>, SetupError> {
    let mut certificates = Vec::new();
    let mut files: Vec<_> = CA_VARIABLES
        .iter()
        .filter_map(|name| Some((name, env.get(name)?)))
        .collect();
    files.dedup_by_key(|(_, path)| *path);
    for (name, path) in files {
        let wrong =
            |why: String| SetupError::Invalid(format!("cannot use {path}, named by {name}: {why}"));
        let pem = std::fs::read(path).map_err(|error| wrong(error.to_string()))?;
        let found: Vec<_> = CertificateDer::pem_slice_iter(&pem)
            .collect::<Result<_, _>>()
            .unwrap_or_default();
        if found.is_empty() {
            return Err(wrong("it holds no PEM certificate".into()));
        }
        certificates.extend(found);
    }
    Ok(certificates)
}
