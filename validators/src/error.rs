//! Why validation cannot start or go on.

/// Why validation cannot start or go on. `stderr` is the end of the validator's standard error.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say what each field is")]
pub enum Error {
    /// The arguments cannot be split.
    #[error("a quotation opens with {0} and is never closed")]
    UnclosedQuote(char),
    /// No bundled validator has this name.
    #[error("{0}")]
    UnknownBuiltin(String),
    /// A bundled validator does not take these arguments.
    #[error("{0}")]
    Arguments(String),
    /// The program did not start, or did not answer `init`.
    #[error("cannot start the validator {program}: {cause}{}", shown(stderr))]
    #[non_exhaustive]
    Start {
        program: String,
        cause: String,
        stderr: String,
    },
    /// The validator asked for the run to stop.
    #[error(
        "the validator aborted the run at request {request_id}: {reason}{}",
        shown(stderr)
    )]
    #[non_exhaustive]
    Abort {
        request_id: String,
        reason: String,
        stderr: String,
    },
    /// Restarts did not help.
    #[error(
        "the validator keeps failing at request {request_id}, even when restarted: {cause}{}",
        shown(stderr)
    )]
    #[non_exhaustive]
    KeepsFailing {
        request_id: String,
        cause: String,
        stderr: String,
    },
    /// The pool was closed before the answer came.
    #[error("the validator has been shut down")]
    Closed,
    /// A bundled validator cannot use its lexicon.
    #[error("{0}")]
    Lexicon(String),
}

fn shown(stderr: &str) -> String {
    match stderr {
        "" => String::new(),
        _ => format!(
            "\nthe end of its standard error:\n    {}",
            stderr.replace('\n', "\n    ")
        ),
    }
}

/// Short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    let mut chars = text.chars();
    let start: String = chars.by_ref().take(200).collect();
    if chars.next().is_some() {
        start + "…"
    } else {
        start
    }
}
