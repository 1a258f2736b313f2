//! The harnesses known by name. `presets.toml` explains the fields.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use labelmill_codebook::extract::final_answer;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    pub install: String,
    pub command: Vec<String>,
    variables: BTreeMap<String, String>,
    file: Option<SettingsFile>,
    setup: String,
    answer: Option<String>,
    input_tokens: Vec<String>,
    output_tokens: Vec<String>,
    error: Option<String>,
}

#[derive(Debug, Deserialize)]
struct SettingsFile {
    name: String,
    text: String,
}

impl Preset {
    pub fn find(name: &str) -> Result<Option<Self>> {
        let all = toml::from_str::<BTreeMap<String, Self>>(include_str!("presets.toml"));
        Ok(all
            .context("the built-in harnesses are damaged")?
            .remove(name))
    }

    /// The words that go before its command, to write its settings.
    pub fn prefix(&self) -> Vec<String> {
        let Some(SettingsFile { name, .. }) = &self.file else {
            return Vec::new();
        };
        let script = format!(
            "set -e; SETTINGS=$(mktemp -d); printf %s \"$LABELMILL_SETTINGS\" >\"$SETTINGS/{name}\"\n{}\nexec \"$@\"",
            self.setup
        );
        ["sh", "-c", &script, "sh"].map(String::from).into()
    }

    pub fn variables(&self, model: &str, base_url: &str, key: &str) -> Vec<(String, String)> {
        let fill = |text: &str| match text {
            "{key}" => key.to_owned(),
            text => text
                .replace("{model}", &escaped(model))
                .replace("{base_url}", &escaped(base_url)),
        };
        let file = self
            .file
            .iter()
            .map(|file| ("LABELMILL_SETTINGS", &file.text));
        let all = self.variables.iter().map(|(name, text)| (&**name, text));
        let all = all.chain(file);
        all.map(|(name, text)| (name.to_owned(), fill(text)))
            .collect()
    }

    /// What it printed, as the object that any harness may print. The answer is empty if it gave none.
    pub fn read(&self, printed: &str, is_problem: bool) -> Value {
        let documents = documents(printed);
        let text = match &self.answer {
            Some(pointer) => last_text(&documents, pointer).unwrap_or_default(),
            None => printed,
        };
        let sum = |pointers: &[String]| {
            let each = |pointer| {
                documents
                    .iter()
                    .filter_map(move |one: &Value| one.pointer(pointer))
            };
            let counts = pointers.iter().map(String::as_str).flat_map(each);
            counts.filter_map(Value::as_u64).reduce(u64::saturating_add)
        };
        let answer = match is_problem {
            true => final_answer(text),
            false => text.trim().lines().next_back(),
        };
        json!({
            "answer": answer.unwrap_or_default(),
            "explanation": text.trim(),
            "usage": {
                "input_tokens": sum(&self.input_tokens),
                "output_tokens": sum(&self.output_tokens),
            },
            "trajectory": Some(&documents).filter(|_| self.answer.is_some()),
        })
    }

    /// The error that it reports on standard output, if any.
    pub fn error(&self, printed: &str) -> Option<String> {
        last_text(&documents(printed), self.error.as_ref()?).map(str::to_owned)
    }
}

fn documents(printed: &str) -> Vec<Value> {
    let lines = || {
        printed
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
    };
    serde_json::from_str(printed).map_or_else(|_| lines().collect(), |whole| vec![whole])
}

fn last_text<'a>(documents: &'a [Value], pointer: &str) -> Option<&'a str> {
    let mut latest_first = documents.iter().rev();
    latest_first.find_map(|document| document.pointer(pointer)?.as_str())
}

/// As the inside of a JSON string, which TOML reads alike.
fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_stay_well_formed_whatever_the_model_is_called() {
        for name in ["opencode", "openclaw", "zeroclaw"] {
            let preset = Preset::find(name).unwrap().unwrap();
            let variables = preset.variables("a\"b\\", "http://127.0.0.1/v1", "secret");
            let (_, text) = variables
                .iter()
                .find(|(_, text)| text.contains("/v1"))
                .unwrap();
            let is_json = serde_json::from_str::<Value>(text).is_ok();
            assert!(is_json || toml::from_str::<Value>(text).is_ok(), "{text}");
            assert!(!text.contains("secret"));
        }
    }
}
