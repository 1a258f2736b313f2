//! Opens connections: straight to the host or through a proxy, with TLS where a URL asks for it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use rustls::ClientConfig;
use tower_service::Service;

use super::route::is_secure;

/// For the name, the connection, the proxy and the handshake together.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection is silent while a model thinks. Probes keep a firewall from forgetting it, and find it if it is lost.
const KEEPALIVE: Option<Duration> = Some(Duration::from_secs(15));

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// It is cloned for every request.
#[derive(Clone)]
pub(super) struct Connector(pub Arc<Route>);

pub(super) struct Route {
    pub proxy: Option<Intercept>,
    /// Absent if neither the host nor the proxy needs it.
    pub tls: Option<Arc<ClientConfig>>,
}

impl Route {
    async fn connect(&self, target: Uri) -> Result<Stream, AnyError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(self.tls.is_none());
        tcp.set_nodelay(true);
        // It is shared among a name's addresses, so that a dead one leaves time for the next.
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(KEEPALIVE);
        tcp.set_keepalive_interval(KEEPALIVE);
        tcp.set_keepalive_retries(Some(3));
        crate::platform::limit_resending(&mut tcp, Duration::from_secs(30));
        let first_hop = self.proxy.as_ref().map_or(&target, Intercept::uri).clone();
        let Some(tls) = &self.tls else {
            return Ok(Stream {
                io: Box::new(tcp.call(first_hop).await?),
                is_proxied: self.proxy.is_some(),
            });
        };
        let mut direct = HttpsConnector::from((tcp, Arc::clone(tls)));
        let Some(proxy) = self.proxy.as_ref().filter(|_| is_secure(&target)) else {
            return Ok(Stream {
                io: Box::new(direct.call(first_hop).await?),
                is_proxied: self.proxy.is_some(),
            });
        };
        let tunnel = proxy
            .basic_auth()
            .cloned()
            .into_iter()
            .fold(Tunnel::new(first_hop, direct), Tunnel::with_auth);
        let io = HttpsConnector::from((tunnel, Arc::clone(tls)))
            .call(target)
            .await?;
        Ok(Stream {
            io: Box::new(io),
            is_proxied: false,
        })
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = AnyError;
    type Future = Pin<Box<dyn Future<Output = Result<Stream, AnyError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), AnyError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let route = Arc::clone(&self.0);
        Box::pin(async move { tokio::time::timeout(CONNECT_TIMEOUT, route.connect(target)).await? })
    }
}

trait Io: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Io for T {}

/// A connection of any of these kinds.
pub(super) struct Stream {
    io: Box<dyn Io>,
    /// A proxy reads the requests, and needs each one's whole URL.
    is_proxied: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_proxied)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        into: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(task, into)
    }
}

impl Write for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(task, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(task, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(task)
    }
}
