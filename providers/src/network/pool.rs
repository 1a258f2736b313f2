//! As many HTTP/2 connections as the server's stream limit demands.
//!
//! A reqwest client has one HTTP/2 connection to a host, and queues what passes the limit without telling
//! it. So each connection here is a client of its own, and the limit is observed: see [`Lease`].

use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use hyper_util::client::legacy::connect::Connection;
use reqwest::{Client, ClientBuilder, Request, Response};
use tokio::sync::Semaphore;
use tower::util::MapResponseLayer;

use super::causes;
use super::stream::{Channel, Lease};

/// What servers are advised to allow at least (RFC 9113, 6.5.2), and so the first guess.
pub(super) const MAX_STREAMS: usize = 100;
/// Leaves room for other files under a limit of 256. Past this, requests queue on their connections.
const MAX_CONNECTIONS: usize = 200;
/// How many requests may connect at once before the protocol is known. With HTTP/2 all but one are wasted.
const MAX_FIRST_CONNECTIONS: usize = 32;
/// How often a request checks whether it is still waiting for a stream.
const QUEUE_CHECK: Duration = Duration::from_millis(200);
/// How often a request that the server has not begun on is sent again before that counts as a fault.
const MAX_RESENDS: u32 = 8;

/// Boxed, since it would otherwise make the future of every waiting request larger.
type Sending<'a> =
    Pin<Box<dyn Future<Output = reqwest::Result<(Response, Option<Lease>)>> + Send + 'a>>;

type Configure = Box<dyn Fn() -> ClientBuilder + Send + Sync>;

pub(super) struct Pool {
    configure: Configure,
    /// Finds out the protocol, and carries all of HTTP/1.1.
    first: Client,
    protocol: Arc<Protocol>,
    channels: Mutex<Vec<Arc<Channel>>>,
    stream_limit: AtomicUsize,
    /// The most streams that have been open on one connection since the last refusal.
    peak: Arc<AtomicUsize>,
}

struct Protocol {
    is_http2: OnceLock<bool>,
    /// Closed once the protocol is known.
    connecting: Semaphore,
}

impl Protocol {
    fn settle(&self, is_http2: bool) {
        let _ = self.is_http2.set(is_http2);
        self.connecting.close();
    }
}

impl Pool {
    pub fn new(configure: Configure, is_secure: bool) -> reqwest::Result<Self> {
        let protocol = Arc::new(Protocol {
            is_http2: OnceLock::new(),
            connecting: Semaphore::new(MAX_FIRST_CONNECTIONS),
        });
        let mut first = configure();
        if is_secure {
            first = first.connector_layer(MapResponseLayer::new(observe(Arc::clone(&protocol))));
        } else {
            protocol.settle(false);
        }
        Ok(Self {
            first: first.build()?,
            configure,
            protocol,
            channels: Mutex::default(),
            stream_limit: MAX_STREAMS.into(),
            peak: Arc::default(),
        })
    }

    pub fn is_http2(&self) -> bool {
        self.protocol.is_http2.get() == Some(&true)
    }

    /// Sends a request with `body`, and waits for the response's head.
    pub fn send(&self, mut request: Request, body: Bytes) -> Sending<'_> {
        match self.protocol.is_http2.get() {
            None => Box::pin(self.send_first(request, body)),
            Some(true) => Box::pin(self.multiplex(request, body)),
            Some(false) => {
                *request.body_mut() = Some(body.into());
                let response = self.first.execute(request);
                Box::pin(async { Ok((response.await?, None)) })
            }
        }
    }

    /// Sends a request while the protocol may be unknown.
    async fn send_first(
        &self,
        mut request: Request,
        body: Bytes,
    ) -> reqwest::Result<(Response, Option<Lease>)> {
        let turn = self.protocol.connecting.acquire().await.ok();
        if self.is_http2() {
            return self.multiplex(request, body).await;
        }
        *request.body_mut() = Some(body.clone().into());
        let spare = turn.as_ref().and_then(|_| request.try_clone());
        match (self.first.execute(request).await, spare) {
            (Err(error), Some(request)) if was_not_processed(&error) => {
                self.multiplex(request, body).await
            }
            (response, _) => Ok((response?, None)),
        }
    }

    async fn multiplex(
        &self,
        head: Request,
        body: Bytes,
    ) -> reqwest::Result<(Response, Option<Lease>)> {
        let mut resends = 0;
        loop {
            let lease = self.lease()?;

            let mut request = Request::new(head.method().clone(), head.url().clone());
            request.headers_mut().clone_from(head.headers());
            let is_watched = !body.is_empty();
            if is_watched {
                *request.body_mut() = Some(lease.body(body.clone()));
            }
            let response = tokio::select! {
                biased;
                response = lease.channel().client.execute(request) => response,
                () = self.give_up_queue(&lease), if is_watched => continue,
            };
            let error = match response {
                Ok(response) => return Ok((response, Some(lease))),
                Err(error) => error,
            };
            let was_not_sent = is_watched && !error.is_connect() && lease.withdraw();
            if resends == MAX_RESENDS || !(was_not_sent || was_not_processed(&error)) {
                return Err(error);
            }
            // A new connection opens streams before it has heard the limit, so the peak may count refused ones.
            self.peak.store(0, SeqCst);
            drop(lease);
            tokio::time::sleep(Duration::from_millis((1 << resends) - 1)).await;
            resends += 1;
        }
    }

    /// A place on the first connection that has room, or on a new one.
    fn lease(&self) -> reqwest::Result<Lease> {
        let mut channels = self.channels.lock().unwrap_or_else(PoisonError::into_inner);
        let limit = self.stream_limit.load(SeqCst);
        let load = |channel: &&Arc<Channel>| channel.assigned.load(SeqCst);
        let found = match channels.iter().find(|channel| load(channel) < limit) {
            None if channels.len() == MAX_CONNECTIONS => channels.iter().min_by_key(load),
            found => found,
        };
        let channel = match found {
            Some(channel) => Arc::clone(channel),
            None => {
                // Knowing the protocol, a client opens one connection and not one for each waiting request.
                let client = (self.configure)().http2_prior_knowledge().build()?;
                let channel = Arc::new(Channel {
                    client,
                    assigned: 0.into(),
                    open: 0.into(),
                });
                channels.push(Arc::clone(&channel));
                channel
            }
        };
        Ok(Lease::new(channel, Arc::clone(&self.peak)))
    }

    /// Returns if the request is held back by the server's stream limit, and is withdrawn unsent.
    async fn give_up_queue(&self, lease: &Lease) {
        let mut last_peak = 0;
        while lease.is_queued() {
            tokio::time::sleep(QUEUE_CHECK).await;
            let open = lease.channel().open.load(SeqCst);
            let peak = self.peak.fetch_max(open, SeqCst).max(open);
            // A connection that is still being made has no open streams, and a busy one raises the peak.
            let is_full = peak > 0 && peak == last_peak && open == peak;
            last_peak = peak;
            if is_full && self.has_room_at(peak) && lease.withdraw() {
                self.stream_limit.store(peak, SeqCst);
                return;
            }
        }
        std::future::pending().await
    }

    fn has_room_at(&self, limit: usize) -> bool {
        let channels = self.channels.lock().unwrap_or_else(PoisonError::into_inner);
        channels.len() < MAX_CONNECTIONS
            || channels
                .iter()
                .any(|channel| channel.assigned.load(SeqCst) < limit)
    }
}

fn observe<C: Connection>(protocol: Arc<Protocol>) -> impl Fn(C) -> C + Clone {
    move |connection| {
        protocol.settle(connection.connected().is_negotiated_h2());
        connection
    }
}

/// Whether the server has promised that it did nothing with a request (RFC 9113, 8.7), so that it is not billed.
fn was_not_processed(error: &reqwest::Error) -> bool {
    let mut errors = causes(error).filter_map(|cause| cause.downcast_ref::<h2::Error>());
    errors.any(|error| {
        error.is_remote()
            && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}
