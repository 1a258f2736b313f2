//! Tells whether a request has a stream on its HTTP/2 connection, or is queued behind the server's limit.
//!
//! A request that would set a record of streams sends the first byte of its body alone. The HTTP stack
//! drops that byte once it is written, which proves that the stream is open, and only then does the rest
//! follow. Until then the request can be withdrawn, and no server can have answered or billed it.

use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http_body::{Frame, SizeHint};

/// One HTTP/2 connection, which its client replaces when it closes.
pub(super) struct Channel {
    pub client: reqwest::Client,
    /// Requests that have a stream or wait for one.
    pub assigned: AtomicUsize,
    pub open: AtomicUsize,
}

/// A request's place on a connection. Keep it until the response has been read.
pub(super) struct Lease {
    stream: Arc<Stream>,
    /// No connection has had this many streams yet.
    is_record: bool,
}

struct Stream {
    channel: Arc<Channel>,
    peak: Arc<AtomicUsize>,
    state: Mutex<State>,
}

enum State {
    /// With the task that waits to send the rest of the body.
    Queued(Option<Waker>),
    Open,
    Released,
}

impl Stream {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// False if it has left the queue before.
    fn leave_queue(&self, next: State) -> bool {
        let mut state = self.state();
        let State::Queued(waker) = &mut *state else {
            return false;
        };
        waker.take().into_iter().for_each(Waker::wake);
        if matches!(next, State::Open) {
            self.channel.open.fetch_add(1, SeqCst);
        }
        *state = next;
        true
    }
}

impl Lease {
    /// `peak` is the record of open streams on one connection.
    pub fn new(channel: Arc<Channel>, peak: Arc<AtomicUsize>) -> Self {
        let is_record = channel.assigned.fetch_add(1, SeqCst) >= peak.load(SeqCst);
        let state = Mutex::new(State::Queued(None));
        Self {
            stream: Arc::new(Stream {
                channel,
                peak,
                state,
            }),
            is_record,
        }
    }

    pub fn channel(&self) -> &Channel {
        &self.stream.channel
    }

    pub fn is_queued(&self) -> bool {
        matches!(*self.stream.state(), State::Queued(_))
    }

    /// True if the body has not been sent, and now never will be.
    pub fn withdraw(&self) -> bool {
        self.stream.leave_queue(State::Released)
    }

    pub fn body(&self, mut rest: Bytes) -> reqwest::Body {
        let stream = Arc::clone(&self.stream);
        let first = (self.is_record && rest.len() > 1).then(|| rest.split_to(1));
        let is_split = first.is_some();
        reqwest::Body::wrap(WatchedBody {
            first,
            rest,
            is_split,
            stream,
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.withdraw();
        let state = std::mem::replace(&mut *self.stream.state(), State::Released);
        if matches!(state, State::Open) {
            self.channel().open.fetch_sub(1, SeqCst);
        }
        self.channel().assigned.fetch_sub(1, SeqCst);
    }
}

/// The start of a body, which opens its stream when it is dropped.
struct FirstByte(Bytes, Arc<Stream>);

impl AsRef<[u8]> for FirstByte {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for FirstByte {
    fn drop(&mut self) {
        let stream = &self.1;
        if stream.leave_queue(State::Open) {
            stream
                .peak
                .fetch_max(stream.channel.open.load(SeqCst), SeqCst);
        }
    }
}

struct WatchedBody {
    first: Option<Bytes>,
    rest: Bytes,
    is_split: bool,
    stream: Arc<Stream>,
}

impl http_body::Body for WatchedBody {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let body = self.get_mut();
        if let Some(first) = body.first.take() {
            let first = Bytes::from_owner(FirstByte(first, Arc::clone(&body.stream)));
            return Poll::Ready(Some(Ok(Frame::data(first))));
        }
        if body.rest.is_empty() {
            return Poll::Ready(None);
        }
        if !body.is_split {
            body.stream.leave_queue(State::Open);
        }
        match &mut *body.stream.state() {
            State::Queued(waker) => {
                *waker = Some(task.waker().clone());
                Poll::Pending
            }
            State::Open => Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut body.rest))))),
            State::Released => Poll::Ready(Some(Err("the request was withdrawn"))),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact((self.rest.len() + usize::from(self.first.is_some())) as u64)
    }
}
