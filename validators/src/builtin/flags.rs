//! The command line of the bundled validators.

use std::path::{Path, PathBuf};

use clap::{Args, FromArgMatches, Subcommand, ValueEnum};
use regex_lite::Regex;

use super::costs::EDIT;
use super::lexicon::Separator;
use crate::Error;

/// A bundled validator and its flags, to be flattened into a command line.
#[derive(Clone, Debug, Args)]
pub struct Builtin {
    #[command(subcommand)]
    pub(super) kind: Kind,
}

impl Builtin {
    /// The validator of this name with these arguments, or what is wrong with them.
    pub fn parse(name: &str, args: &[String]) -> Result<Self, Error> {
        let command = Self::augment_args(clap::Command::new("validator")).no_binary_name(true);
        if command.find_subcommand(name).is_none() {
            let names: Vec<_> = command
                .get_subcommands()
                .map(|one| format!("builtin:{}", one.get_name()))
                .collect();
            return Err(Error::UnknownBuiltin(format!(
                "there is no builtin:{name}; --validator_cmd knows {}",
                names.join(", ")
            )));
        }
        let words = std::iter::once(name).chain(args.iter().map(String::as_str));
        let matches = command.try_get_matches_from(words);
        matches
            .and_then(|matches| Self::from_arg_matches(&matches))
            .map_err(|error| {
                let report = error.to_string();
                let problem = report
                    .split("\n\n")
                    .next()
                    .unwrap_or_default()
                    .trim_start_matches("error: ");
                Error::Arguments(format!(
                    "--validator_args: {problem}; `labelmill validator {name} --help` lists them"
                ))
            })
    }

    /// The file whose text [`Self::load`] needs.
    pub fn lexicon(&self) -> &Path {
        match &self.kind {
            Kind::Lemma { lexicon, .. }
            | Kind::OldEnglish { lexicon, .. }
            | Kind::ModernEnglish { lexicon, .. } => lexicon,
        }
    }
}

#[derive(Clone, Debug, Subcommand)]
pub(super) enum Kind {
    /// Check lemmas in any language against a list
    #[command(rename_all = "snake_case", name = "lemma", mut_arg("max_distance", |arg| arg.default_value("2")))]
    Lemma {
        /// A lemma on each line, optionally followed by its part of speech
        #[arg(long, value_name = "FILE")]
        lexicon: PathBuf,
        #[command(flatten)]
        suggestions: Suggestions,
        /// What follows the lemma on a line
        #[arg(long, value_enum, default_value = "auto", value_name = "SEPARATOR")]
        lexicon_field_sep: Separator,
        /// Ignore case
        #[arg(long)]
        lowercase: bool,
        /// Ignore everything but letters and digits
        #[arg(long)]
        strip_punct: bool,
        #[command(flatten)]
        pos: Pos,
    },
    /// Check Old English lemmas, allowing for variant spellings
    #[command(rename_all = "snake_case", name = "old-english")]
    OldEnglish {
        /// A table with the columns lemma and pos
        #[arg(
            long,
            value_name = "FILE",
            default_value = "validators/OE_lemmatization_validator_lexicon.csv"
        )]
        lexicon: PathBuf,
        #[command(flatten)]
        suggestions: Suggestions,
    },
    /// Check normalised Modern English spellings
    #[command(rename_all = "snake_case", name = "modern-english")]
    ModernEnglish {
        /// A word on each line, or a table with a column headword or lemma
        #[arg(
            long,
            value_name = "FILE",
            default_value = "validators/oed_headwords.csv"
        )]
        lexicon: PathBuf,
        #[command(flatten)]
        suggestions: Suggestions,
    },
}

#[derive(Clone, Copy, Debug, Args)]
#[command(rename_all = "snake_case")]
pub(super) struct Suggestions {
    /// Suggest words up to this edit distance away; 0 for no limit
    #[arg(long, default_value = "1.25", value_name = "EDITS", value_parser = distance)]
    max_distance: f64,
    /// Widen that distance by this much at the third attempt and each one after it
    #[arg(long, default_value = "0", value_name = "EDITS", value_parser = distance)]
    max_distance_per_retry: f64,
    /// Suggest at most this many words
    #[arg(long, default_value = "30", value_name = "N")]
    pub max_suggestions: usize,
}

impl Suggestions {
    pub fn check(self) -> Result<(), Error> {
        if self.max_distance == 0.0 && self.max_distance_per_retry > 0.0 {
            let message = "--max_distance 0 is no limit, \
                           so --max_distance_per_retry has nothing to widen; leave one out";
            return Err(Error::Arguments(message.to_owned()));
        }
        Ok(())
    }

    /// In the unit of the costs.
    pub fn limit(self, attempt: u64) -> u32 {
        if self.max_distance == 0.0 {
            return u32::MAX;
        }
        let edits =
            self.max_distance + self.max_distance_per_retry * attempt.saturating_sub(2) as f64;
        // The margin keeps 1.15 from becoming 114 hundredths.
        (edits * f64::from(EDIT) + 1e-6) as u32
    }
}

fn distance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|edits: &f64| edits.is_finite() && *edits >= 0.0)
        .ok_or("give a number, 0 or more")
}

#[derive(Clone, Debug, Args)]
#[command(rename_all = "snake_case", next_help_heading = "Parts of speech")]
pub(super) struct Pos {
    /// Allow only lemmas of the part of speech that the row's info names
    #[arg(long)]
    pub use_pos: bool,
    /// Finds the part of speech in info, as its first group
    #[arg(long, value_name = "REGEX", requires = "use_pos", value_parser = regex_with_group)]
    #[arg(default_value = r"(?i)\b(?:pos|part[- ]of[- ]speech)\s*[:=]\s*([a-z][\w-]*)\b")]
    info_pos_regex: Regex,
    /// Tags that count as the part of speech when info holds nothing else
    #[arg(
        long,
        value_name = "TAG,TAG",
        requires = "use_pos",
        value_delimiter = ','
    )]
    info_pos_whitelist: Vec<String>,
    /// Suggest lemmas of any part of speech when the row's own has none nearby
    #[arg(long, requires = "use_pos")]
    pub pos_fallback: bool,
    /// What to do with a part of speech that the lexicon lacks
    #[arg(
        long,
        value_enum,
        default_value = "ignore",
        value_name = "POLICY",
        requires = "use_pos"
    )]
    pub pos_unknown_policy: UnknownPos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum UnknownPos {
    /// Check against the whole lexicon
    Ignore,
    /// Stop the run
    Abort,
}

impl Pos {
    pub fn find<'a>(&self, info: &'a str) -> Option<&'a str> {
        let pos = match self.info_pos_regex.captures(info) {
            Some(groups) => groups.get(1)?.as_str().trim(),
            None => self
                .info_pos_whitelist
                .iter()
                .any(|tag| tag.trim() == info)
                .then_some(info)?,
        };
        (!pos.is_empty()).then_some(pos)
    }
}

fn regex_with_group(text: &str) -> Result<Regex, String> {
    let regex = Regex::new(text).map_err(|error| error.to_string())?;
    if regex.captures_len() < 2 {
        Err("put the tag in a group, as in pos=(\\w+)".to_owned())
    } else {
        Ok(regex)
    }
}
