//! Keeps secrets out of anything that is shown or stored.

use std::borrow::Cow;

use secrecy::{ExposeSecret, SecretString};

pub(crate) const HIDDEN: &str = "***";

/// Anything shorter is a stand-in such as `x` or `EMPTY`, and hiding it would garble every message.
const SHORTEST: usize = 6;

/// A model may well write a stand-in such as `not-needed`, so only longer secrets are hidden in answers.
const SHORTEST_IN_ANSWERS: usize = 16;

/// The secrets known so far, longest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Mask {
    secrets: Vec<SecretString>,
}

impl Mask {
    pub fn add(&mut self, secret: &str) {
        if secret.len() >= SHORTEST
            && self
                .secrets
                .iter()
                .all(|known| known.expose_secret() != secret)
        {
            self.secrets.push(secret.into());
            self.secrets
                .sort_by_key(|known| std::cmp::Reverse(known.expose_secret().len()));
        }
    }

    pub fn apply(&self, text: &str) -> String {
        self.hide(text, |_| true).into_owned()
    }

    /// For settings that are stored and read back: a stand-in such as `ollama` may also be a name there.
    pub fn apply_to_settings(&self, text: &str) -> String {
        let is_word = |secret: &str| {
            secret
                .bytes()
                .all(|byte| byte.is_ascii_alphabetic() || b"-_.".contains(&byte))
        };
        self.hide(text, |secret| {
            secret.len() >= SHORTEST_IN_ANSWERS || !is_word(secret)
        })
        .into_owned()
    }

    pub fn apply_to_answer<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.hide(text, |secret| secret.len() >= SHORTEST_IN_ANSWERS)
    }

    /// A server's words as one short line. They are masked first, so that no cut leaves half a key.
    pub fn line(&self, text: &str) -> String {
        const LONGEST: usize = 500;
        let text = self.apply(text);
        let words = text
            .split(|c: char| c.is_whitespace() || c.is_control())
            .filter(|word| !word.is_empty());
        let mut characters = words
            .flat_map(|word| std::iter::once(' ').chain(word.chars()))
            .skip(1);
        let mut line: String = characters.by_ref().take(LONGEST).collect();
        line.extend(characters.next().map(|_| '…'));
        line
    }

    fn hide<'a>(&self, text: &'a str, counts: impl Fn(&str) -> bool) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for secret in self.secrets.iter().map(ExposeSecret::expose_secret) {
            if counts(secret) && text.contains(secret) {
                text = text.replace(secret, HIDDEN).into();
            }
        }
        text
    }
}

/// Whether a word has the form in which well-known providers issue keys.
pub(crate) fn looks_like_key(word: &str) -> bool {
    const STARTS: [&str; 11] = [
        "sk-",
        "sk_",
        "AIza",
        "ya29.",
        "gsk_",
        "hf_",
        "xai-",
        "nvapi-",
        "ghp_",
        "github_pat_",
        "rqsty-",
    ];
    word.len() >= 16 && !word.contains(' ') && STARTS.iter().any(|start| word.starts_with(start))
}
