//! The checks on every request, and the headers of every response.

use std::net::IpAddr;

use axum::Router;
use axum::body::Body;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use governor::Quota;
use http_body_util::Limited;
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

use super::RateLimit;

/// A page may load scripts, styles and pictures from its own server alone, and nothing inline.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data: blob:; font-src 'self'; connect-src 'self'; form-action 'self'; \
    base-uri 'none'; frame-ancestors 'none'";

/// A route may set its own.
const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// What a server takes from a client.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Of one request's body. Reading past it gives an error.
    pub body_bytes: usize,
    /// From one IP address.
    pub requests: Quota,
}

/// A request that is not carried out, with the reason as plain text.
#[derive(Debug)]
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn too_large(limit: usize) -> Self {
        let message = format!("this server takes at most {} MiB at once", limit >> 20);
        Self(StatusCode::PAYLOAD_TOO_LARGE, message)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

/// The cause may name the server's files, so only its operator is told.
impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("{error:#}");
        let message = "the server has failed; whoever runs it can see why";
        Self(StatusCode::INTERNAL_SERVER_ERROR, message.to_owned())
    }
}

pub(super) struct Guard {
    router: TowerToHyperService<Router>,
    names: Vec<String>,
    body_bytes: usize,
    rate: RateLimit<IpAddr>,
}

impl Guard {
    pub fn new(router: Router, names: Vec<String>, limits: Limits) -> Self {
        let router = router.layer(axum::extract::DefaultBodyLimit::disable());
        Self {
            router: TowerToHyperService::new(router),
            names,
            body_bytes: limits.body_bytes,
            rate: RateLimit::new(limits.requests, "requests"),
        }
    }

    pub async fn answer(&self, peer: IpAddr, request: Request<Incoming>) -> Response {
        let mut response = match self.check(peer, request.headers()) {
            Ok(()) => {
                let request = request.map(|body| Body::new(Limited::new(body, self.body_bytes)));
                self.router.call(request).await.into_response()
            }
            Err(refusal) => refusal.into_response(),
        };
        for (name, value) in HEADERS {
            let entry = response.headers_mut().entry(name);
            entry.or_insert(HeaderValue::from_static(value));
        }
        response
    }

    fn check(&self, peer: IpAddr, headers: &HeaderMap) -> Result<(), Refusal> {
        let text = |name| Some(headers.get(name)?.to_str().unwrap_or_default());
        let forbidden = |why: &str| Err(Refusal(StatusCode::FORBIDDEN, why.to_owned()));
        let host = text(header::HOST).unwrap_or_default();
        if !self.is_own(host) {
            return forbidden("this server does not go by that name; start it with --server_name");
        }
        let is_same = |origin: &str| {
            let authority = origin.split_once("://").map(|(_, authority)| authority);
            authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host))
        };
        if !text(header::ORIGIN).is_none_or(is_same) {
            return forbidden("requests from another site's page are refused");
        }
        // After those checks, so that another site's page cannot use up the allowance.
        self.rate.check(&peer)?;
        let length = text(header::CONTENT_LENGTH).and_then(|length| length.parse::<u64>().ok());
        if length > Some(self.body_bytes as u64) {
            return Err(Refusal::too_large(self.body_bytes));
        }
        Ok(())
    }

    /// A stranger's DNS name can be pointed at this machine. An IP address cannot be rebound.
    fn is_own(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else {
            return false;
        };
        let name = authority.host();
        let mut own = self.names.iter().map(String::as_str).chain(["localhost"]);
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || own.any(|own| own.eq_ignore_ascii_case(name))
    }
}
