//! One HTTP exchange, bounded in time and memory. No redirect is followed: it would carry the key and the
//! row to another host.

mod pool;
mod route;
mod stream;

use std::error::Error;
use std::io;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use http::header::HeaderMap;
use reqwest::{Proxy, redirect, retry};
use tokio::sync::Semaphore;
use url::Url;

use self::pool::{MAX_STREAMS, Pool};
use self::stream::Lease;
use crate::address::Address;
use crate::{Env, Fault, FaultKind, SetupError};

const MAX_REPLY_BYTES: usize = 64 << 20;
/// Any number of replies may hold this much. Past it, only [`MAX_LARGE_REPLIES`] are read at once.
const SMALL_REPLY_BYTES: usize = 256 << 10;
const MAX_LARGE_REPLIES: usize = 2;
/// For the name, the connection, the proxy and the handshake together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection is silent while a model thinks. Probes keep a firewall from forgetting it, and find it if it is lost.
const KEEPALIVE: Duration = Duration::from_secs(15);
const BAD_URL: &str = "the URL is too long, or has a character that HTTP does not allow";

/// Connections to one host.
pub(crate) struct Network {
    pool: Pool,
    large_replies: Semaphore,
    /// With the proxy, if there is one.
    host: String,
}

pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn new(method: Method, url: &Url) -> Self {
        Self {
            method,
            url: url.clone(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
        }
    }
}

/// A response whose body is still to come.
pub(crate) struct Response {
    inner: reqwest::Response,
    _lease: Option<Lease>,
}

impl Response {
    pub fn status(&self) -> http::StatusCode {
        self.inner.status()
    }
}

/// A whole response.
pub(crate) struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Network {
    pub fn new(address: &Address, env: &Env) -> Result<Self, SetupError> {
        let target = address
            .url()
            .as_str()
            .parse()
            .map_err(|_| SetupError::Invalid(BAD_URL.into()))?;
        let unusable = |error: reqwest::Error| {
            SetupError::Invalid(format!("cannot set up HTTP: {}", cause(&error)))
        };
        let is_secure = route::is_secure(&target);
        let (mut host, mut needs_tls, mut proxy) = (address.host(), is_secure, None);
        if !address.is_loopback()
            && let Some(found) = route::proxy(&target, env)?
        {
            host.extend(
                found
                    .uri()
                    .authority()
                    .map(|name| format!(" (through the proxy {name})")),
            );
            needs_tls |= route::is_secure(found.uri());
            let plain = Proxy::all(found.uri().to_string()).map_err(unusable)?;
            proxy = Some(match found.basic_auth() {
                Some(login) => plain.custom_http_auth(login.clone()),
                None => plain,
            });
        }
        // Loading the system's certificates takes longer than all the rest of start-up.
        let tls = needs_tls.then(|| route::tls(env)).transpose()?;
        let configure = move || {
            let builder = match &proxy {
                Some(proxy) => client_builder().proxy(proxy.clone()),
                None => client_builder().no_proxy(),
            };
            match &tls {
                Some(tls) => builder.tls_backend_preconfigured(tls.clone()),
                None => builder.tls_certs_only([]),
            }
        };
        Ok(Self {
            pool: Pool::new(Box::new(configure), is_secure).map_err(unusable)?,
            large_replies: Semaphore::new(MAX_LARGE_REPLIES),
            host,
        })
    }

    pub fn is_http2(&self) -> bool {
        self.pool.is_http2()
    }

    /// Sends a request and reads the whole response within `timeout`.
    pub async fn exchange(
        &self,
        request: Request,
        timeout: Option<Duration>,
    ) -> Result<Answer, Fault> {
        self.within(timeout, async {
            self.read(self.open(request).await?).await
        })
        .await
    }

    /// Sends a request and waits for the response's head.
    pub async fn open(&self, request: Request) -> Result<Response, Fault> {
        let mut head = reqwest::Request::new(request.method, request.url);
        *head.headers_mut() = request.headers;
        match self.pool.send(head, request.body).await {
            Ok((inner, _lease)) => Ok(Response { inner, _lease }),
            Err(error) if error.is_builder() => Err(Fault::new(FaultKind::Fatal, BAD_URL)),
            Err(error) if error.is_connect() => Err(self.unreachable(&error)),
            Err(error) => Err(self.broken(error)),
        }
    }

    /// The next piece of a response's body.
    pub async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>, Fault> {
        response
            .inner
            .chunk()
            .await
            .map_err(|error| self.broken(error))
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
        let stated = response.inner.content_length().unwrap_or(0);
        check_length(stated.try_into().unwrap_or(usize::MAX))?;
        // Most replies come in one piece, which needs no copy.
        let mut body = self.chunk(&mut response).await?.unwrap_or_default();
        let (mut joined, mut turn) = (Vec::new(), None);
        while let Some(chunk) = self.chunk(&mut response).await? {
            joined.extend_from_slice(&std::mem::take(&mut body));
            let length = joined.len() + chunk.len();
            check_length(length)?;
            if length > SMALL_REPLY_BYTES && turn.is_none() {
                turn = self.large_replies.acquire().await.ok();
                // Growing by steps would hold two copies. Pages that are never written cost no memory.
                joined.reserve_exact(MAX_REPLY_BYTES - joined.len());
            }
            joined.extend_from_slice(&chunk);
        }
        Ok(Answer {
            status: response.status().as_u16(),
            headers: std::mem::take(response.inner.headers_mut()),
            body: if joined.is_empty() {
                body
            } else {
                joined.into()
            },
        })
    }

    fn broken(&self, error: reqwest::Error) -> Fault {
        let cause = cause(&error.without_url());
        Fault::new(
            FaultKind::Connection,
            format!("the connection to {} broke: {cause}", self.host),
        )
    }

    fn unreachable(&self, error: &reqwest::Error) -> Fault {
        let (host, cause) = (&self.host, cause(error));
        let is_timeout = |error: &(dyn Error + 'static)| {
            error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::TimedOut)
        };
        // rustls's error arrives inside an io::Error and the tunnel's has no public type, so only text tells them apart.
        let (kind, message) = if error.is_timeout() || causes(error).any(is_timeout) {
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

fn client_builder() -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("labelmill/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .tcp_keepalive(KEEPALIVE)
        .tcp_keepalive_interval(KEEPALIVE)
        .tcp_keepalive_retries(3)
        // Replies that wait their turn must not use up the window of those that are being read.
        .http2_initial_stream_window_size(SMALL_REPLY_BYTES as u32)
        .http2_initial_connection_window_size((SMALL_REPLY_BYTES * MAX_STREAMS * 2) as u32);
    // Linux would otherwise resend unacknowledged data for a quarter of an hour.
    #[cfg(target_os = "linux")]
    let builder = builder.tcp_user_timeout(Duration::from_secs(30));
    builder
}

pub(crate) fn check_length(bytes: usize) -> Result<(), Fault> {
    if bytes <= MAX_REPLY_BYTES {
        return Ok(());
    }
    let message = format!(
        "the reply is longer than the limit of {} MiB",
        MAX_REPLY_BYTES >> 20
    );
    Err(Fault::new(FaultKind::BadResponse, message))
}

/// An error and those behind it. The last is the one that says what happened.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
