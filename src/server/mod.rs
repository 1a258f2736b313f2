//! What every HTTP server of labelmill needs: a safe address, checks on each request, tokens and limits.

mod guard;
mod rate;
mod tokens;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use self::guard::Guard;
pub use self::guard::Limits;
pub(crate) use self::guard::Refusal;
pub(crate) use self::rate::RateLimit;
pub use self::tokens::Tokens;
use crate::job::usage;
use crate::{ErrorKind, OrKind, Result};

const MAX_CONNECTIONS: usize = 512;
/// For the TLS handshake, and for the headers of a request.
const GREETING_TIMEOUT: Duration = Duration::from_secs(20);

/// Where and how a server listens.
#[derive(Clone, Debug)]
pub struct ServerOptions {
    /// Loopback by default.
    pub host: IpAddr,
    /// 0 takes any free one.
    pub port: u16,
    /// The PEM files of a certificate chain and of its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Allows plain HTTP beyond loopback.
    pub allow_insecure_http: bool,
    /// The DNS names by which it is reached. IP addresses and `localhost` are always accepted.
    pub server_names: Vec<String>,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            host: Ipv4Addr::LOCALHOST.into(),
            port: 0,
            tls: None,
            allow_insecure_http: false,
            server_names: Vec::new(),
        }
    }
}

/// A bound address, on which nothing is answered yet.
pub struct Server {
    listener: std::net::TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    names: Vec<String>,
}

impl Server {
    /// Refuses plain HTTP beyond loopback, unless that is allowed.
    pub fn bind(options: &ServerOptions) -> Result<Self> {
        let host = options.host;
        if !host.is_loopback() && options.tls.is_none() && !options.allow_insecure_http {
            return Err(usage(format!(
                "on {host}, tokens and texts would cross the network in the clear; \
                 give --tls_certificate and --tls_key, or add --allow_insecure_http"
            )));
        }
        let tls = options.tls.as_ref();
        let tls = tls.map(|(certificate, key)| acceptor(certificate, key));
        let tls = tls.transpose().or_kind(ErrorKind::Input)?;
        let wanted = SocketAddr::new(host, options.port);
        let listener = std::net::TcpListener::bind(wanted)
            .with_context(|| format!("cannot listen on {wanted}; choose another --port"))?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            tls,
            names: options.server_names.clone(),
        })
    }

    /// The address to open, with no slash at its end.
    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let port = self.address.port();
        match self.names.first() {
            Some(name) => format!("{scheme}://{name}:{port}"),
            None if self.address.ip().is_unspecified() => format!("{scheme}://localhost:{port}"),
            None => format!("{scheme}://{}", self.address),
        }
    }

    /// Answers until the process ends. Only requests that pass every check reach `router`.
    pub fn run(self, router: Router, limits: Limits) -> Result<()> {
        match crate::sync::block_on(self.serve(router, limits))? {}
    }

    async fn serve(self, router: Router, limits: Limits) -> anyhow::Result<Infallible> {
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let guard = Arc::new(Guard::new(router, self.names, limits));
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let place = Arc::clone(&places).acquire_owned().await?;
            let Ok((stream, peer)) = listener.accept().await else {
                // Most likely out of file handles, which connections that end give back.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let (guard, tls) = (Arc::clone(&guard), self.tls.clone());
            tokio::spawn(async move {
                let _place = place;
                let Some(tls) = tls else {
                    return answer(stream, peer.ip(), &guard).await;
                };
                let handshake = tokio::time::timeout(GREETING_TIMEOUT, tls.accept(stream));
                if let Ok(Ok(stream)) = handshake.await {
                    answer(stream, peer.ip(), &guard).await;
                }
            });
        }
    }
}

async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin, peer: IpAddr, guard: &Guard) {
    let service =
        service_fn(|request| async move { Ok::<_, Infallible>(guard.answer(peer, request).await) });
    // A broken connection is the client's to report.
    let _ = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(GREETING_TIMEOUT)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

fn acceptor(certificate: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read a certificate from {}", certificate.display()))?;
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read a private key from {}", key.display()))?;
    let config = ServerConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("the certificate and the key do not go together")?;
    Ok(Arc::new(config).into())
}
