//! One HTTP exchange, bounded in time and size. No redirect is followed: it would carry the key and the row
//! to another host.
//!
//! This is hyper's client and not reqwest, whose layers parse each request's URL anew.

mod connector;
mod route;

use std::error::Error;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use http::header::{
    ACCEPT, HOST, HeaderMap, HeaderName, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT,
};
use http::{Method, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use url::Url;

use self::connector::{CONNECT_TIMEOUT, Connector, Route};
use crate::address::Address;
use crate::{Env, Fault, FaultKind, SetupError};

const LONGEST_REPLY: usize = 64 << 20;
const LONGEST_IDLE: Duration = Duration::from_secs(90);
const BAD_URL: &str = "the URL is too long, or has a character that HTTP does not allow";

/// Connections to one host.
pub(crate) struct Transport {
    http: legacy::Client<Connector, Full<Bytes>>,
    /// For every request that does not have them.
    headers: Vec<(HeaderName, HeaderValue)>,
    /// With the proxy, if there is one.
    host: String,
}

/// A URL in the form in which it is sent, if it has one.
#[derive(Clone, Debug)]
pub(crate) struct Target(Option<Uri>);

impl From<&Url> for Target {
    fn from(url: &Url) -> Self {
        Self(url.as_str().parse().ok())
    }
}

pub(crate) struct Request {
    pub method: Method,
    pub target: Target,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn new(method: Method, url: &Url) -> Self {
        Self {
            method,
            target: url.into(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
        }
    }
}

/// A response whose body is still to come.
pub(crate) type Response = http::Response<Incoming>;

/// A whole response.
pub(crate) struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Transport {
    pub fn new(address: &Address, env: &Env) -> Result<Self, SetupError> {
        let target = Target::from(address.url())
            .0
            .ok_or_else(|| SetupError::Invalid(BAD_URL.into()))?;
        let proxy = if address.is_loopback() {
            None
        } else {
            route::proxy(&target, env)?
        };
        let mut host = address.host();
        let mut headers = vec![
            (
                USER_AGENT,
                HeaderValue::from_static(concat!("labelmill/", env!("CARGO_PKG_VERSION"))),
            ),
            (ACCEPT, HeaderValue::from_static("*/*")),
        ];
        headers.extend(HeaderValue::from_str(&host).ok().map(|host| (HOST, host)));
        if let Some(proxy) = &proxy {
            // A tunnel has its own login, which the provider must not see.
            let login = proxy.basic_auth().filter(|_| !route::is_secure(&target));
            headers.extend(login.map(|login| (PROXY_AUTHORIZATION, login.clone())));
            host.extend(
                proxy
                    .uri()
                    .authority()
                    .map(|proxy| format!(" (through the proxy {proxy})")),
            );
        }
        // Loading the system's certificates takes longer than all the rest of start-up.
        let needs_tls =
            route::is_secure(&target) || proxy.iter().any(|proxy| route::is_secure(proxy.uri()));
        let route = Route {
            proxy,
            tls: needs_tls.then(|| route::tls(env)).transpose()?,
        };
        let http = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(LONGEST_IDLE)
            .build(Connector(route.into()));
        Ok(Self {
            http,
            headers,
            host,
        })
    }

    /// Sends a request and reads the whole response within `timeout`.
    pub async fn exchange(
        &self,
        request: Request,
        timeout: Option<Duration>,
    ) -> Result<Answer, Fault> {
        let opened = self.open(request);
        self.within(timeout, async { self.read(opened.await?).await })
            .await
    }

    /// Sends a request and waits for the response's head.
    pub fn open(&self, request: Request) -> impl Future<Output = Result<Response, Fault>> {
        let Request {
            method,
            target,
            mut headers,
            body,
        } = request;
        for (name, value) in &self.headers {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        let sent = target.0.map(|uri| {
            let mut request = http::Request::new(Full::new(body));
            (
                *request.method_mut(),
                *request.uri_mut(),
                *request.headers_mut(),
            ) = (method, uri, headers);
            self.http.request(request)
        });
        async {
            let response = sent
                .ok_or_else(|| Fault::new(FaultKind::Fatal, BAD_URL))?
                .await;
            response.map_err(|error| {
                if error.is_connect() {
                    self.unreachable(&error)
                } else {
                    self.broken(&error)
                }
            })
        }
    }

    /// The next piece of a response's body.
    pub async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>, Fault> {
        while let Some(frame) = response.frame().await {
            if let Ok(data) = frame.map_err(|error| self.broken(&error))?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    pub async fn within<T>(
        &self,
        timeout: Option<Duration>,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let limit = timeout.unwrap_or(Duration::MAX);
        tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
            let message = format!(
                "timed out: no whole reply from {} within {} s",
                self.host,
                limit.as_secs_f64()
            );
            Err(Fault::new(FaultKind::Timeout, message))
        })
    }

    pub async fn read(&self, mut response: Response) -> Result<Answer, Fault> {
        if response.size_hint().lower() > LONGEST_REPLY as u64 {
            return Err(too_long());
        }
        // Most replies come in one piece, which needs no copy.
        let mut body = self.chunk(&mut response).await?.unwrap_or_default();
        let mut joined = Vec::new();
        while let Some(chunk) = self.chunk(&mut response).await? {
            joined.extend_from_slice(&std::mem::take(&mut body));
            check_length(joined.len() + chunk.len())?;
            joined.extend_from_slice(&chunk);
        }
        let body = if joined.is_empty() {
            body
        } else {
            joined.into()
        };
        Ok(Answer {
            status: response.status().as_u16(),
            headers: std::mem::take(response.headers_mut()),
            body,
        })
    }

    fn broken(&self, error: &(dyn Error + 'static)) -> Fault {
        Fault::new(
            FaultKind::Connection,
            format!("the connection to {} broke: {}", self.host, cause(error)),
        )
    }

    fn unreachable(&self, error: &legacy::Error) -> Fault {
        let (host, cause) = (&self.host, cause(error));
        let is_timeout = |error: &(dyn Error + 'static)| {
            error.is::<tokio::time::error::Elapsed>()
                || error
                    .downcast_ref::<io::Error>()
                    .is_some_and(|error| error.kind() == io::ErrorKind::TimedOut)
        };
        // rustls's error arrives inside an io::Error and the tunnel's has no public type, so only text tells them apart.
        let (kind, message) = if causes(error).any(is_timeout) {
            let seconds = CONNECT_TIMEOUT.as_secs();
            (
                FaultKind::Unreachable,
                format!("cannot connect to {host}: no answer in {seconds} s"),
            )
        } else if cause.contains("invalid peer certificate") {
            let advice = "if your organisation has its own CA, name its PEM file in SSL_CERT_FILE";
            (
                FaultKind::Fatal,
                format!("cannot trust {host}: {cause}; {advice}"),
            )
        } else if cause.contains("proxy authorization required") {
            let advice = "give it in HTTPS_PROXY, as http://USER:PASSWORD@HOST:PORT";
            (
                FaultKind::Fatal,
                format!("cannot connect to {host}: the proxy wants a login; {advice}"),
            )
        } else {
            (
                FaultKind::Unreachable,
                format!("cannot connect to {host}: {cause}"),
            )
        };
        Fault::new(kind, message)
    }
}

pub(crate) fn check_length(bytes: usize) -> Result<(), Fault> {
    if bytes > LONGEST_REPLY {
        Err(too_long())
    } else {
        Ok(())
    }
}

fn too_long() -> Fault {
    Fault::new(
        FaultKind::BadResponse,
        format!(
            "the reply is longer than the limit of {} MiB",
            LONGEST_REPLY >> 20
        ),
    )
}

/// An error and those behind it. The last is the one that says what happened.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
