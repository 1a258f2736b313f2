//! How a row has ended.

/// The values of the `validatorStatus` column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "docs/failures.md describes each")]
pub enum Status {
    Accept,
    ParseError,
    EmptyLabel,
    InvalidLabel,
    Refusal,
    Validator,
    AgentTimeout,
    RequestTimeout,
    ProviderCancellation,
    ProviderServerError,
    ProviderResponseError,
    ConnectionError,
    RequestRejected,
    ContentFilter,
    Truncation,
}

impl Status {
    /// In the order of the variants.
    const NAMES: [(Self, &str); 15] = [
        (Self::Accept, "accept"),
        (Self::ParseError, "accepted_after_parse_error"),
        (Self::EmptyLabel, "accepted_after_empty_label"),
        (Self::InvalidLabel, "accepted_after_invalid_label"),
        (Self::Refusal, "accepted_after_refusal"),
        (Self::Validator, "accepted_after_validator"),
        (Self::AgentTimeout, "accepted_after_agent_timeout"),
        (Self::RequestTimeout, "accepted_after_request_timeout"),
        (
            Self::ProviderCancellation,
            "accepted_after_provider_cancellation",
        ),
        (
            Self::ProviderServerError,
            "accepted_after_provider_server_error",
        ),
        (
            Self::ProviderResponseError,
            "accepted_after_provider_response_error",
        ),
        (Self::ConnectionError, "accepted_after_connection_error"),
        (Self::RequestRejected, "accepted_after_request_rejected"),
        (Self::ContentFilter, "accepted_after_content_filter"),
        (Self::Truncation, "accepted_after_truncation"),
    ];

    /// As the column has it.
    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// The name without `accepted_after_`.
    pub fn cause(self) -> &'static str {
        self.as_str().trim_start_matches("accepted_after_")
    }

    /// Reads the column.
    pub fn parse(text: &str) -> Option<Self> {
        Self::NAMES
            .iter()
            .find(|(_, name)| *name == text)
            .map(|(status, _)| *status)
    }

    /// Whether the row failed through no fault of the model's, and so is worth asking again.
    pub fn is_infrastructure_error(self) -> bool {
        self >= Self::RequestTimeout
    }
}
