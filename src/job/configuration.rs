//! The part of a run's settings that can change its answers, and the fingerprint of that part.

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::figures::hex;

/// The keys of `run_config` that name the model and the prompt.
const ASKING: [&str; 14] = [
    "provider",
    "model",
    "system_prompt",
    "label_set",
    "label_set_digest",
    "text_column",
    "template",
    "few_shot_examples",
    "few_shot_file",
    "few_shot_digest",
    "few_shot_balanced",
    "prompt_layout",
    "enable_cot",
    "no_explanation",
];

/// The controls that can change an answer.
pub const CONTROLS: [&str; 10] = [
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "max_output_tokens",
    "reasoning_effort",
    "thinking_level",
    "effort",
    "enable_thinking",
    "verbosity",
];

/// The other keys that can.
const OTHERS: [&str; 16] = [
    "extra_body_json",
    "agent_command",
    "escalate_provider",
    "escalate_model",
    "escalate_option",
    "escalate_below",
    "target_agreement",
    CODEBOOK_DIGEST,
    "agent",
    "max_steps",
    "few_shot_similar",
    SIMILAR_DIGEST,
    "embedder",
    EMBEDDER_DIGEST,
    "file_column",
    "split",
];
pub const SIMILAR_DIGEST: &str = "few_shot_similar_digest";
pub const EMBEDDER_DIGEST: &str = "embedder_digest";
pub const CODEBOOK_DIGEST: &str = "codebook_digest";

/// Hashes of what is really sent, and of the validator. Logs of format 1 and dhAIBench's lack them.
const DIGESTS: [&str; 2] = [PROMPT_DIGEST, VALIDATOR_DIGEST];
pub const PROMPT_DIGEST: &str = "prompt_digest";
pub const VALIDATOR_DIGEST: &str = "validator_digest";

/// Their order is part of the fingerprint.
fn keys() -> impl Iterator<Item = &'static &'static str> {
    ASKING.iter().chain(&CONTROLS).chain(&OTHERS)
}

/// The model, prompt and sampling settings that differ from their defaults. Leaving defaults out
/// keeps a fingerprint the same when a later release adds a setting.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Configuration {
    settings: Map<String, Value>,
    digests: [Option<String>; 2],
}

impl Configuration {
    /// Reads a `run_config`, ours or dhAIBench's.
    pub fn of(config: &Map<String, Value>) -> Self {
        let set = |key: &str| {
            config
                .get(key)
                .filter(|value| !is_default(key, value))
                .cloned()
        };
        Self {
            settings: keys()
                .filter_map(|key| Some(((*key).to_owned(), set(key)?)))
                .collect(),
            digests: DIGESTS.map(|key| Some(config.get(key)?.as_str()?.to_owned())),
        }
    }

    /// [`Self::fingerprint`], then a hyphen and a hash of the prompt as sent and of the validator, where those are known.
    pub fn full_fingerprint(&self) -> String {
        let [Some(prompt), validator] = &self.digests else {
            return self.fingerprint();
        };
        let hash = Sha256::digest(format!(
            "{prompt}{}",
            validator.as_deref().unwrap_or_default()
        ));
        format!("{}-{}", self.fingerprint(), hex(&hash[..8]))
    }

    /// As [`Self::full_fingerprint`] without the validator, which can check a reply that was bought under another.
    pub fn request_fingerprint(&self) -> String {
        let mut unchecked = self.clone();
        unchecked.digests[1] = None;
        unchecked.full_fingerprint()
    }

    /// Whether two [full fingerprints](Self::full_fingerprint) agree, as far as both go.
    pub fn is_same(one: &str, other: &str) -> bool {
        one.split('-')
            .zip(other.split('-'))
            .all(|(one, other)| one == other)
    }

    /// 16 hex digits, of the settings alone. Logs and providers' cache keys hold it, so the formula is fixed.
    pub fn fingerprint(&self) -> String {
        let mut hash = Sha256::new();
        for (key, value) in &self.settings {
            // A file is the same file wherever the run is resumed from.
            let value = if is_file(key, value) {
                &Value::Null
            } else {
                value
            };
            hash.update(format!("{key}={value}\n"));
        }
        hex(&hash.finalize()[..8])
    }

    pub fn settings(&self) -> &Map<String, Value> {
        &self.settings
    }

    /// A phrase for each setting in which `new` differs, with the old and the new value.
    pub fn changes(&self, new: &Self) -> Vec<String> {
        let change = |key: &&str| match (self.settings.get(*key), new.settings.get(*key)) {
            (old, new) if old == new => None,
            (Some(old), Some(new)) if is_file(key, old) && is_file(key, new) => None,
            // No answer to a question that has changed is kept.
            _ if *key == CODEBOOK_DIGEST => None,
            _ if *key == "label_set_digest" => Some("the codebook's contents".to_owned()),
            _ if *key == SIMILAR_DIGEST => {
                Some("the labelled rows that similar examples come from".to_owned())
            }
            _ if *key == EMBEDDER_DIGEST => Some("the embedder's files".to_owned()),
            _ if *key == "few_shot_digest" => Some("the examples in --few_shot_file".to_owned()),
            (old, new) => Some(format!("{key} from {} to {}", shown(old), shown(new))),
        };
        let mut changes: Vec<_> = keys().filter_map(change).collect();
        if let ([Some(old_prompt), old_validator], [Some(prompt), validator]) =
            (&self.digests, &new.digests)
        {
            if old_prompt != prompt && changes.is_empty() {
                let what = match new
                    .settings
                    .get("provider")
                    .is_some_and(|name| name == super::BASELINE)
                {
                    true => "the gold that the baseline learns from",
                    false => {
                        "the prompt, such as its instructions, its few-shot rows or the labels that it lists"
                    }
                };
                changes.push(what.to_owned());
            }
            if old_validator != validator {
                changes.push("the validator".to_owned());
            }
        }
        changes
    }
}

fn is_default(key: &str, value: &Value) -> bool {
    match key {
        "few_shot_examples" | "few_shot_similar" if value == 0 => true,
        "prompt_layout" if value == "standard" => true,
        "max_steps" if value == super::Harnessing::default().max_steps => true,
        "escalate_option" => value.as_array().is_none_or(Vec::is_empty),
        "enable_thinking" => value.is_null(),
        _ => {
            value.is_null()
                || value == false
                || value == ""
                || value.as_array().is_some_and(Vec::is_empty)
        }
    }
}

fn is_file(key: &str, value: &Value) -> bool {
    key == "few_shot_file"
        || key == "label_set" && value.as_str().is_some_and(|set| set.starts_with('@'))
}

fn shown(value: Option<&Value>) -> String {
    let text = value.map_or_else(|| "the default".to_owned(), Value::to_string);
    match text.char_indices().nth(120) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text,
    }
}
