//! The library's one error type.

use std::fmt::Display;

/// What every fallible function of the library returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, sorted by what the caller does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The options are wrong or do not go together. Change the job.
    Usage,
    /// A table, codebook, config or stored run cannot be used. Correct the file.
    Input,
    /// The output exists, or was made with other settings. Resume it, overwrite it, or name another.
    OutputExists,
    /// Another run is writing the output. Wait for it, or cancel it.
    OutputBusy,
    /// The provider cannot be reached as set up. Check the key, the address and the model.
    Provider,
    /// A run stopped part of the way, and its answers are kept. Remove the cause, and resume.
    Halted,
    /// The likely cost was not approved. Set `max_cost` or `yes`.
    CostNotApproved,
    /// The run was cancelled before it had started.
    Cancelled,
    /// The operating system refused to read or write.
    Io,
    /// Anything else; the message says what to do.
    Other,
}

impl ErrorKind {
    /// An error of this kind.
    pub fn error(self, message: impl Display) -> Error {
        Error {
            kind: self,
            message: format!("{message:#}"),
            io: None,
        }
    }
}

/// A failure, with a message that gives its cause and the next step.
///
/// The message names options as flags, such as `--max_cost`. [`Error::spelled`] rewrites them.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    pub(crate) message: String,
    io: Option<std::io::ErrorKind>,
}

impl Error {
    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The operating system's error, if one was the cause.
    pub fn io_kind(&self) -> Option<std::io::ErrorKind> {
        self.io
    }
}

/// Flattens a chain of contexts. The outermost cause that has a kind decides.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let own = error.downcast_ref::<Self>();
        let io = error
            .downcast_ref::<std::io::Error>()
            .map(std::io::Error::kind);
        let kind = match own {
            Some(own) => own.kind,
            None if error.is::<labelmill_providers::SetupError>() => ErrorKind::Provider,
            None if io.is_some() => ErrorKind::Io,
            None => ErrorKind::Other,
        };
        Self {
            kind,
            message: format!("{error:#}"),
            io: io.or(own.and_then(Self::io_kind)),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        anyhow::Error::new(error).into()
    }
}

/// Gives a kind to the failures of a whole step.
pub trait OrKind<T> {
    /// A failure that has no kind yet gets `kind`.
    fn or_kind(self, kind: ErrorKind) -> Result<T>;
}

impl<T, E: Into<anyhow::Error>> OrKind<T> for Result<T, E> {
    fn or_kind(self, kind: ErrorKind) -> Result<T> {
        self.map_err(|error| {
            let mut error = Error::from(error.into());
            if matches!(error.kind, ErrorKind::Other | ErrorKind::Io) {
                error.kind = kind;
            }
            error
        })
    }
}

/// An error in the options given.
pub fn usage(message: impl Display) -> Error {
    ErrorKind::Usage.error(message)
}
