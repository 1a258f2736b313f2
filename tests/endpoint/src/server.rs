//! HTTP: taking requests in, keeping count, and delivering responses well or badly.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::{self, HeaderName, HeaderValue, header};
use axum::serve::ListenerExt;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::net::TcpSocket;
use tokio::runtime::Runtime;

use crate::caches::Caches;
use crate::jobs::Jobs;
use crate::response::Delivery;
use crate::{Call, Dialect, Request, Response, lock, models, render};

type Script = Box<dyn Fn(&Call) -> Response + Send + Sync>;
type Hook = Arc<dyn Fn(&Request) -> Option<Response> + Send + Sync>;

pub(crate) struct State {
    script: Script,
    pub hook: Mutex<Option<Hook>>,
    pub seen: Mutex<Seen>,
    pub models: Mutex<Vec<String>>,
    pub jobs: Mutex<Jobs>,
    pub caches: Mutex<Caches>,
}

#[derive(Default)]
pub(crate) struct Seen {
    pub requests: Vec<Arc<Request>>,
    pub calls: Vec<Call>,
    pub in_flight: usize,
    pub peak: usize,
    pub panicked: bool,
    attempts: HashMap<String, usize>,
}

impl State {
    pub fn new(script: Script) -> Self {
        Self {
            script,
            hook: Mutex::default(),
            seen: Mutex::default(),
            models: Mutex::new(vec!["m".to_owned()]),
            jobs: Mutex::default(),
            caches: Mutex::default(),
        }
    }

    /// Answers a request that is no call.
    fn route(&self, request: &Arc<Request>) -> Response {
        let ask = |dialect, body| self.ask(dialect, request, body);
        models::route(&lock(&self.models), request)
            .or_else(|| crate::embeddings::route(request))
            .or_else(|| lock(&self.caches).route(request))
            .or_else(|| lock(&self.jobs).route(request, &ask))
            .unwrap_or_else(|| {
                Response::error(
                    404,
                    format!("Nothing at {} {}", request.method, request.path),
                )
            })
    }

    /// Counts a call and puts it to the script, unless it names a cache that it cannot use.
    fn ask(&self, dialect: Dialect, request: &Arc<Request>, body: Value) -> (Call, Response) {
        let mut call = Call::read(dialect, Arc::clone(request), body);
        match lock(&self.caches).system_of(&call.body) {
            Some(Ok(system)) => call.system = system,
            Some(Err(refusal)) => return (call, refusal),
            None => {}
        }
        let mut seen = lock(&self.seen);
        // Backwards, so that the first row's count is the one left in `attempt`.
        for key in call.rows.iter().rev().map(|row| row.json.to_string()) {
            call.attempt = *seen
                .attempts
                .entry(key)
                .and_modify(|count| *count += 1)
                .or_insert(1);
        }
        call.number = seen.calls.len() + 1;
        call.in_flight = seen.in_flight;
        seen.calls.push(call.clone());
        drop(seen);
        let response = self.guarded(|| (self.script)(&call));
        (call, response)
    }

    /// Runs a test's closure, and notes a panic, which would otherwise pass for a network fault.
    fn guarded<T>(&self, closure: impl FnOnce() -> T) -> T {
        panic::catch_unwind(AssertUnwindSafe(closure)).unwrap_or_else(|cause| {
            lock(&self.seen).panicked = true;
            panic::resume_unwind(cause)
        })
    }
}

/// Counts a call as in flight until it is answered or its client leaves.
struct Flight<'a>(&'a State);

impl<'a> Flight<'a> {
    fn new(state: &'a State) -> Self {
        let mut seen = lock(&state.seen);
        seen.in_flight += 1;
        seen.peak = seen.peak.max(seen.in_flight);
        Self(state)
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        lock(&self.0.seen).in_flight -= 1;
    }
}

/// Listens on a free port of loopback for as long as `runtime` lives.
pub(crate) fn serve(runtime: &Runtime, state: Arc<State>, port: u16) -> io::Result<SocketAddr> {
    let _inside = runtime.enter();
    let socket = TcpSocket::new_v4()?;
    // A fixed port may still have closing connections from the last test run.
    socket.set_reuseaddr(cfg!(unix) && port != 0)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    let listener = socket.listen(4096)?;
    let address = listener.local_addr()?;
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let routes = axum::Router::new().fallback(move |request| handle(Arc::clone(&state), request));
    runtime.spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

async fn handle(state: Arc<State>, request: http::Request<Body>) -> http::Response<Body> {
    let (head, body) = request.into_parts();
    let Ok(bytes) = axum::body::to_bytes(body, usize::MAX).await else {
        hang_up()
    };
    let request = Arc::new(Request {
        method: head.method.to_string(),
        path: head.uri.path().to_owned(),
        query: head.uri.query().unwrap_or_default().to_owned(),
        headers: head.headers,
        bytes,
        at: Instant::now(),
    });
    lock(&state.seen).requests.push(Arc::clone(&request));
    let dialect = request.dialect();
    let hook = lock(&state.hook).clone();
    let response = match hook.and_then(|hook| state.guarded(|| hook(&request))) {
        Some(response) => response,
        None if request.method == "POST" && Dialect::of_path(&request.path).is_some() => {
            let _flight = Flight::new(&state);
            let (call, response) = state.ask(dialect, &request, request.json());
            return deliver(&response, render::body(&response, dialect, Some(&call))).await;
        }
        None => state.route(&request),
    };
    deliver(&response, render::body(&response, dialect, None)).await
}

async fn deliver(response: &Response, bytes: Bytes) -> http::Response<Body> {
    if let Some(gate) = &response.gate {
        gate.pass().await;
    }
    if !response.delay.is_zero() {
        tokio::time::sleep(response.delay).await;
    }
    let mut head = http::Response::builder()
        .status(response.status)
        .header(header::CONTENT_TYPE, "application/json");
    let body = match response.delivery {
        Delivery::Whole => Body::from(bytes),
        Delivery::Dropped => hang_up(),
        Delivery::Endless => {
            let blanks = Bytes::from(vec![b' '; 1 << 16]);
            Body::from_stream(stream::repeat_with(move || io::Result::Ok(blanks.clone())))
        }
        delivery @ (Delivery::Cut | Delivery::Stalled) => {
            head = head.header(header::CONTENT_LENGTH, bytes.len());
            let rest = async move {
                if delivery == Delivery::Stalled {
                    std::future::pending::<()>().await;
                }
                // Waiting lets the first half out of the server's buffer.
                tokio::time::sleep(Duration::from_millis(10)).await;
                Err(io::Error::other("cut"))
            };
            Body::from_stream(
                stream::iter([Ok(bytes.slice(..bytes.len() / 2))]).chain(stream::once(rest)),
            )
        }
    };
    let mut reply = head.body(body).expect("a valid status");
    for (name, value) in &response.headers {
        let name = HeaderName::try_from(name).expect("a valid header name");
        reply.headers_mut().insert(
            name,
            HeaderValue::try_from(value).expect("a valid header value"),
        );
    }
    reply
}

/// Ends the connection's task, which is the only way for a handler to send nothing. It prints no message.
fn hang_up() -> ! {
    panic::resume_unwind(Box::new(()))
}
