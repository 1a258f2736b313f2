//! How a client spells the options that a message names.

use std::fmt::{self, Display};

use super::Job;
use crate::error::Error;

/// The options of the study commands that a job lacks.
const STUDY_OPTIONS: [&str; 19] = [
    "allow_partial",
    "coder_column",
    "coders",
    "confidence_column",
    "epsilon",
    "family",
    "fixed_effects",
    "formula",
    "level",
    "model_coder",
    "overlap",
    "prediction_column",
    "question",
    "rows",
    "show_predictions",
    "strategy",
    "stratify_by",
    "value_column",
    "width",
];

impl Error {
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
    pub fn spelled(mut self, spell: impl FnMut(Mention) -> String) -> Self {
        self.message = respell(&self.message, spell);
        self
    }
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
        let flag = Job::option(self.name).map_or(self.name, |option| option.flag);
        write!(out, "{prefix}{flag}")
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
    let name = Job::flag(name).map_or(name, |option| option.name);
    let is_known = Job::option(name).is_some() || STUDY_OPTIONS.contains(&name);
    is_known.then_some((Mention { name, is_off }, rest))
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
    use crate::error::{ErrorKind, OrKind, usage};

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
