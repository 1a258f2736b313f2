//! Why a request brought no answer, grouped by what the caller does next.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A request that brought no answer.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Fault {
    /// What went wrong.
    pub kind: FaultKind,
    /// The HTTP status, if the server answered at all.
    pub status: Option<u16>,
    /// The provider's structured error code or type.
    pub code: Option<String>,
    /// One short line with the status and the server's own words, secrets masked.
    pub message: String,
    /// How long the server asked to be left alone.
    pub retry_after: Option<Duration>,
    /// Tokens billed all the same, as for a reply with no content.
    pub usage: crate::Usage,
}

impl Fault {
    /// A fault that no server reported.
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            kind,
            status: None,
            code: None,
            message,
            retry_after: None,
            usage: crate::Usage::default(),
        }
    }
}

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FaultKind {
    /// Retry: no connection could be made.
    Unreachable,
    /// Retry: the connection broke.
    Connection,
    /// Retry: the exchange took too long, or 408.
    Timeout,
    /// Retry: 499, or a cancelled response.
    Cancelled,
    /// Retry: 5xx, also inside a 200.
    Server,
    /// Retry: a body that is not an answer (HTML, no choices, no content, too long).
    BadResponse,
    /// Slow down.
    RateLimited,
    /// Ask again at once: the client has dropped a control, changed dialect or renewed its token.
    Adjusted,
    /// Ask again with another [`Request::output_limit`](crate::Request::output_limit): this one
    /// cut the reply off, or was too much for a rate limit.
    OutputLimit,
    /// Ask again without [`Request::output_limit`](crate::Request::output_limit): the model cannot
    /// give that much anyway.
    LimitTooHigh,
    /// Fail the row: 400, 413 or 422.
    Rejected,
    /// Fail the row: a content filter refused it.
    Filtered,
    /// Halt: credentials, billing, an unknown model, a redirect or a strict control.
    /// The message names the next step.
    Fatal,
}

/// What a response's headers say about the account's rate limits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RateHints {
    /// The allowance of requests.
    pub requests: Allowance,
    /// The allowance of tokens.
    pub tokens: Allowance,
}

/// One allowance of [`RateHints`]. Providers do not say what period `limit` covers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Allowance {
    /// Its size.
    pub limit: Option<u64>,
    /// What is left of it.
    pub remaining: Option<u64>,
    /// Time until it is whole again.
    pub reset: Option<Duration>,
}
