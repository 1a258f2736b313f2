//! The bundled validators: a label must be in a lexicon, and a miss gets the nearest entries as suggestions.

mod automaton;
mod costs;
mod flags;
mod lexicon;
#[cfg(test)]
mod tests;
mod trie;

use std::io::{self, BufRead, ErrorKind, Write};

use serde_json::{Value, json};

use self::costs::Costs;
pub use self::flags::Builtin;
use self::flags::{Kind, Suggestions, UnknownPos};
use self::lexicon::{Folding, Lexicon};
use crate::error::excerpt;
use crate::protocol::{self, Decision, VERSION};
use crate::{Action, Error, Verdict};

/// A bundled validator with its lexicon loaded.
pub struct Checker {
    kind: Kind,
    lexicon: Lexicon,
    costs: &'static Costs,
    suggestions: Suggestions,
}

impl Builtin {
    /// Indexes the text of the file that [`Self::lexicon`] names.
    pub fn load(self, text: &str) -> Result<Checker, Error> {
        let (lexicon, costs, suggestions) = match self.kind {
            Kind::Lemma {
                suggestions,
                lexicon_field_sep,
                lowercase,
                strip_punct,
                ..
            } => {
                let folding = Folding {
                    lowercase,
                    strip_punct,
                };
                (
                    Lexicon::of_lemmas(text, lexicon_field_sep, folding)?,
                    &costs::LEVENSHTEIN,
                    suggestions,
                )
            }
            Kind::OldEnglish { suggestions, .. } => (
                Lexicon::of_old_english(text)?,
                &costs::OLD_ENGLISH,
                suggestions,
            ),
            Kind::ModernEnglish { suggestions, .. } => (
                Lexicon::of_modern_english(text)?,
                &costs::MODERN_ENGLISH,
                suggestions,
            ),
        };
        suggestions.check()?;
        if matches!(&self.kind, Kind::Lemma { pos, .. } if pos.use_pos) && lexicon.by_pos.is_empty()
        {
            return Err(Error::Lexicon(
                "--use_pos needs a part of speech after each lemma, and no line has one; check --lexicon_field_sep, or leave out --use_pos".to_owned(),
            ));
        }
        Ok(Checker {
            kind: self.kind,
            lexicon,
            costs,
            suggestions,
        })
    }
}

impl Checker {
    /// Answers each message of `input` until it ends.
    pub fn serve(&self, input: impl BufRead, mut output: impl Write) -> io::Result<()> {
        for (line, number) in input.lines().zip(1..) {
            let line = line?;
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.is_empty() {
                continue;
            }
            let Some(answer) = serde_json::from_str(line)
                .ok()
                .and_then(|message| self.answer(&message))
            else {
                let problem = format!(
                    "line {number} is no init or validate message of schema_version {VERSION}"
                );
                return Err(io::Error::new(
                    ErrorKind::InvalidData,
                    format!("{problem}: {}", excerpt(line)),
                ));
            };
            output.write_all(format!("{answer}\n").as_bytes())?;
            output.flush()?;
        }
        Ok(())
    }

    fn answer(&self, message: &Value) -> Option<Value> {
        match message["type"]
            .as_str()
            .filter(|_| message["schema_version"] == VERSION)?
        {
            "init" => {
                let capabilities =
                    json!({ "supports_allowed_labels": true, "supports_normalize": true });
                Some(json!({
                    "type": "init_ok",
                    "schema_version": VERSION,
                    "capabilities": capabilities,
                }))
            }
            "validate" => Some(protocol::result(
                &protocol::text(&message["request_id"])?,
                &self.decide(message),
            )),
            _ => None,
        }
    }

    /// The decision on a `validate` message.
    pub(crate) fn decide(&self, message: &Value) -> Decision {
        if !message["prediction"].is_object() {
            return Decision::Abort("validator_exception".to_owned());
        }
        let text = |value| protocol::text(value).unwrap_or_default();
        let attempt = message["attempt"]["index"].as_u64().unwrap_or(1);
        self.check(
            &text(&message["prediction"]["label"]),
            &text(&message["example"]["info"]),
            attempt,
        )
    }

    fn check(&self, label: &str, info: &str, attempt: u64) -> Decision {
        let pos = match &self.kind {
            Kind::Lemma { pos, .. } if pos.use_pos => match pos.find(info) {
                Some(tag)
                    if pos.pos_unknown_policy == UnknownPos::Abort
                        && !self.lexicon.by_pos.contains_key(tag) =>
                {
                    return Decision::Abort(format!("pos_not_in_lexicon:{tag}"));
                }
                tag => tag,
            },
            Kind::OldEnglish { .. } => Some(lexicon::ycoe_pos(info)),
            _ => None,
        };
        Decision::Verdict(self.judge(label, pos, attempt))
    }

    fn judge(&self, label: &str, pos: Option<&str>, attempt: u64) -> Verdict {
        let accept = |reason: &str, label| Verdict {
            label: Some(label),
            ..Verdict::new(Action::Accept, reason)
        };
        let is_old_english = matches!(self.kind, Kind::OldEnglish { .. });
        let key = self.lexicon.folding.key(label);
        if key.is_empty() {
            let instruction = Some("The label must be a word.".to_owned());
            return Verdict {
                instruction,
                ..Verdict::new(Action::Retry, "empty_label")
            };
        }
        if is_old_english && pos == Some("FW") {
            return accept("foreign_word_pos", "foreign_word".to_owned());
        }
        let bucket = pos.and_then(|pos| self.lexicon.by_pos.get_key_value(pos));
        let (words, suffix) = bucket.map_or((&self.lexicon.all, ""), |(_, words)| (words, "_pos"));
        if words.contains(&key) {
            return accept(&format!("in_lexicon{suffix}"), self.lexicon.spelling(&key));
        }
        // The prompt offers this answer, so it must not be refused.
        if key.eq_ignore_ascii_case("unclassified") {
            return accept("unclassified", "unclassified".to_owned());
        }

        let (limit, count) = (
            self.suggestions.limit(attempt),
            self.suggestions.max_suggestions,
        );
        let mut near = words.nearest(&key, self.costs, limit, count.max(1));
        match near.first() {
            Some((0, _)) if is_old_english && key.starts_with(costs::NEGATION) => {
                return accept("accepted_negated_form", key);
            }
            Some((0, word)) => {
                return accept("normalized_spelling_variant", self.lexicon.spelling(word));
            }
            None if bucket.is_some()
                && matches!(&self.kind, Kind::Lemma { pos, .. } if pos.pos_fallback) =>
            {
                near = self.lexicon.all.nearest(&key, self.costs, limit, count);
            }
            _ => {}
        }
        near.truncate(count);
        let scope = bucket
            .map(|(pos, _)| format!(" as a word tagged {pos}"))
            .unwrap_or_default();
        let advice = if count == 0 {
            "Think of another form."
        } else if near.is_empty() {
            "Nothing there is spelled like it; think of another form."
        } else {
            "The entries spelled most like it are listed below, nearest first."
        };
        Verdict {
            allowed_labels: near
                .iter()
                .map(|(_, word)| self.lexicon.spelling(word))
                .collect(),
            message: Some(format!(
                "Your last label, \"{}\", is not in the lexicon{scope}. {advice}",
                excerpt(label)
            )),
            ..Verdict::new(Action::Retry, format!("not_in_lexicon{suffix}"))
        }
    }
}
