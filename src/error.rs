//! The library's one error type, and how a client spells the options that a message names.

use std::fmt::{self, Display};

use crate::job::Job;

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
    message: String,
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

    /// The options that the message names, in order. A form can mark these fields.
    pub fn options(&self) -> Vec<String> {
        let mut names = Vec::new();
        respell(&self.message, |option| {
            names.push(option.name.to_owned());
            String::new()
        });
        names
    }

    /// This error with each option written as `spell` says.
    pub fn spelled(self, spell: impl FnMut(Mention) -> String) -> Self {
        Self {
            message: respell(&self.message, spell),
            ..self
        }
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

/// An option as a message names it. It displays as a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mention<'a> {
    /// The name of the job's field, such as `max_cost`.
    pub name: &'a str,
    /// The message speaks of turning a switch off, as in `--no-logprobs`.
    pub is_off: bool,
}

impl Display for Mention<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if self.is_off { "--no-" } else { "--" };
        write!(out, "{prefix}{}", self.name)
    }
}

/// Rewrites each option that a message or a notice names. Text in quotes is the user's, and stays.
pub fn respell(text: &str, mut spell: impl FnMut(Mention) -> String) -> String {
    let mut spelled = String::with_capacity(text.len());
    let mut rest = text;
    let mut starts_word = true;
    while let Some(first) = rest.chars().next() {
        if starts_word && let Some((mention, after)) = leading_option(rest) {
            spelled += &spell(mention);
            rest = after;
            continue;
        }
        let quoted = quoted_length(rest).filter(|_| starts_word);
        let (kept, after) = rest.split_at(quoted.unwrap_or(first.len_utf8()));
        spelled += kept;
        rest = after;
        starts_word = first.is_whitespace() || "([=".contains(first);
    }
    spelled
}

/// The option that `text` starts with, and what follows it.
fn leading_option(text: &str) -> Option<(Mention<'_>, &str)> {
    let text = text.strip_prefix("--")?;
    let is_off = text.starts_with("no-");
    let text = text.strip_prefix("no-").unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
    let (name, rest) = text.split_at(end.unwrap_or(text.len()));
    Job::option(name).map(|_| (Mention { name, is_off }, rest))
}

/// The bytes of the quotation that `text` starts with. A quote inside a word is an apostrophe.
fn quoted_length(text: &str) -> Option<usize> {
    let quote = text.chars().next().filter(|c| "\"'`".contains(*c))?;
    let ends = text.match_indices(quote).skip(1).map(|(at, _)| at + 1);
    ends.into_iter().find(|&end| {
        let is_escaped = quote == '"' && text[..end - 1].ends_with('\\');
        !is_escaped && !text[end..].starts_with(char::is_alphanumeric)
    })
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    fn keyword(option: Mention) -> String {
        let value = if option.is_off { "=False" } else { "" };
        format!("{}{value}", option.name)
    }

    #[test]
    fn options_are_respelt_and_quoted_values_are_not() {
        for (text, spelled) in [
            ("--max_cost needs --price.", "max_cost needs price."),
            ("add --no-problems (--yes)", "add problems=False (yes)"),
            ("the model's --seed, it's", "the model's seed, it's"),
            (r#"--only "a \" --yes" é"#, r#"only "a \" --yes" é"#),
            ("'it's --yes' `x --yes`", "'it's --yes' `x --yes`"),
            ("--array=1-8 a--yes --yes-no", "--array=1-8 a--yes --yes-no"),
        ] {
            assert_eq!(respell(text, keyword), spelled);
        }
    }

    #[test]
    fn a_kind_survives_contexts() {
        let failed: anyhow::Result<()> = Err(usage("drop --seed")).context("the judge");
        let error = failed.or_kind(ErrorKind::Input).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage);
        assert_eq!(error.options(), ["seed"]);
        assert_eq!(error.spelled(keyword).to_string(), "the judge: drop seed");
    }
}
