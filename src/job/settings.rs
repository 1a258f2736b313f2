//! Layers of options by name. Flags, a stored run and a YAML file each make one, and merge into a [`Job`].

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::{BASELINE, Job, Mark, ValueKind, usage};
use crate::error::Result;
use crate::paths;

/// The options that one source sets. Unlike a [`Job`], it tells "not given" from "given as the default".
///
/// Values stay as they were typed until their field reads them, so the model `3.10` is not the number 3.1.
#[derive(Clone, Debug, Default)]
pub struct Settings(BTreeMap<String, Vec<OsString>>);

impl Settings {
    /// The options of a stored `run_config`. Blank values and unknown keys are passed over.
    pub fn stored(config: &Map<String, Value>) -> Self {
        let mut settings = Self::default();
        for (name, value) in config {
            if !is_blank(value) && Job::option(name).is_some() {
                settings.set_json(name, value);
            }
        }
        // dhAIBench stores the name of the cache that it made, which is gone by now.
        if settings.text("create_gemini_cache") == Some("true") {
            settings.remove("gemini_cached_content");
        }
        settings
    }

    /// The options of the command line in a log of dhAIBench's. Words that we cannot read are passed over.
    pub(crate) fn from_argv(argv: &[String]) -> Self {
        let mut settings = Self::default();
        for words in argv.chunk_by(|_, next| !next.starts_with("--")) {
            let Some(flag) = words[0].strip_prefix("--") else {
                continue;
            };
            let mut parts = flag.splitn(2, '=');
            let flag = parts.next().unwrap_or_default();
            let values = parts.chain(words[1..].iter().map(String::as_str));
            let negated = flag.strip_prefix("no-").and_then(Job::option);
            let mut one = Self::default();
            match (negated, Job::option(&flag.replace('-', "_"))) {
                (Some(option), _) => one.set(option.name, "false"),
                (_, Some(option)) if option.kind == ValueKind::Switch => {
                    one.set(option.name, "true")
                }
                (_, Some(option)) if option.is_list => one.set_all(option.name, values),
                (_, Some(option)) => one.set_all(option.name, values.take(1)),
                _ => {}
            }
            if one.to_job().is_ok() {
                settings.0.append(&mut one.0);
            }
        }
        settings.unescape_prompt();
        settings
    }

    /// Sets an option from its text. A switch is `true` or `false`.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.set_all(name, [value]);
    }

    /// Sets an option that holds a list.
    pub fn set_all(&mut self, name: &str, values: impl IntoIterator<Item = impl Into<OsString>>) {
        let values = values.into_iter().map(Into::into).collect();
        self.0.insert(name.to_owned(), values);
    }

    /// Sets an option from JSON. Null stands for its default.
    pub fn set_json(&mut self, name: &str, value: &Value) {
        let word = |value: &Value| match value {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        match (value, Job::option(name)) {
            (Value::Null, _) => self.set_all(name, [""; 0]),
            (_, Some(option)) if option.kind == ValueKind::Json => {
                self.set(name, value.to_string())
            }
            (Value::Array(values), Some(option)) if option.is_list => {
                self.set_all(name, values.iter().map(word));
            }
            _ => self.set(name, word(value)),
        }
    }

    /// Unsets an option.
    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Whether this layer sets the option.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(crate) fn all(&self, name: &str) -> &[OsString] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.all(name).first()?.to_str()
    }

    /// Reads `\n` and the like in `system_prompt`, for a source that cannot hold a line break, such as a flag.
    pub fn unescape_prompt(&mut self) {
        if let Some(prompt) = self.text("system_prompt").map(unescape) {
            self.set("system_prompt", prompt);
        }
    }

    /// Warns of each option here that does nothing, since `job` lacks the one that it refines.
    pub fn warn_of_idle(&self, job: &Job) {
        let changed = job.changed();
        let is_on = |name| changed.iter().any(|option| option.name == name);
        // A file of profiles may give Vertex another name.
        let may_use_vertex = is_on("providers")
            || job
                .values()
                .any(|(option, value)| option.name.ends_with("provider") && value == "vertex");
        for option in self.0.keys().filter_map(|name| Job::option(name)) {
            let name = option.name;
            // A config may spell out that a switch is off.
            let is_given = self.text(name) != Some("false") || option.is(Mark::Negatable);
            if let Some(parent) = option.parent.filter(|parent| is_given && !is_on(parent)) {
                tracing::warn!("--{name} does nothing without --{parent}");
            }
            if name.starts_with("vertex_") && !may_use_vertex {
                tracing::warn!("--{name} does nothing without --provider vertex");
            }
        }
    }

    /// Keeps only the options that `--resume` brings back.
    pub(crate) fn lasting(mut self) -> Self {
        self.0.retain(|name, _| {
            !Job::is_marked(name, Mark::NotStored) && !Job::is_marked(name, Mark::NotResumed)
        });
        self
    }

    /// Replaces each path among the options by what `find` makes of it.
    pub(crate) fn map_paths(&mut self, find: impl Fn(&Path) -> PathBuf) {
        for (name, values) in &mut self.0 {
            let is_path = Job::option(name).is_some_and(|option| option.kind == ValueKind::Path);
            for value in values {
                if is_path {
                    *value = find(Path::new(value)).into();
                } else if name == "label_set"
                    && let Some(codebook) = value.to_str().and_then(|set| set.strip_prefix('@'))
                {
                    *value = format!("@{}", find(Path::new(codebook)).display()).into();
                }
            }
        }
    }

    /// These options, with `lower` filling in what they leave unsaid.
    pub fn over(mut self, mut lower: Self) -> Self {
        let alternative = |name: &str| Job::option(name)?.alternative;
        let said: Vec<_> = self.0.keys().filter_map(|name| alternative(name)).collect();
        lower
            .0
            .retain(|name, _| alternative(name).is_none_or(|what| !said.contains(&what)));

        let differs = |name| {
            let both = self.text(name).zip(lower.text(name));
            both.is_some_and(|(new, old)| !new.trim().eq_ignore_ascii_case(old))
        };
        let was_baseline = lower.text("provider") == Some(BASELINE);
        let new_provider = differs("provider");
        let new_stronger = differs("escalate_provider") || differs("escalate_model");
        let new_first = new_provider || differs("model") || new_stronger && was_baseline;
        if new_provider {
            lower
                .0
                .retain(|name, _| !Job::is_marked(name, Mark::OfProvider));
        }
        // A price is one model's.
        for (price, is_stale) in [("price", new_first), ("escalate_price", new_stronger)] {
            if is_stale || self.has("prices") {
                lower.remove(price);
            }
        }
        // The baseline is a provider and a model in one.
        if self.text("provider") == Some(BASELINE) || self.has("model") && was_baseline {
            lower.remove("provider");
            lower.remove("model");
        }
        lower.0.append(&mut self.0);
        lower
    }

    /// These options over the defaults. It checks each value and the declared conflicts, which no
    /// other layer could put right.
    pub fn to_job(&self) -> Result<Job> {
        if let Some(unknown) = self.0.keys().find(|name| Job::option(name).is_none()) {
            let names = Job::options().iter().map(|option| option.name);
            let advice = crate::spelling::closest(unknown, names)
                .map(|name| format!("; did you mean --{name}?"))
                .unwrap_or_default();
            return Err(usage(format!(
                "there is no option named '{unknown}'{advice}"
            )));
        }
        let mut job = Job::default();
        for (option, field) in job.fields_mut() {
            if let Some(words) = self.0.get(option.name) {
                option.read(field, words)?;
            }
        }
        job.check_conflicts()?;
        Ok(job)
    }

    /// The [checked](Job::checked) job, with `~` expanded in its paths.
    pub fn resolve(&self) -> Result<Job> {
        let mut settings = self.clone();
        let root = paths::data_root(self.text("data_root").map(Path::new));
        settings.map_paths(|path| paths::as_typed(path, &root));
        // OpenAI advises this much time for the flex tier.
        if self.text("service_tier") == Some("flex") && !self.has("request_timeout_seconds") {
            settings.set("request_timeout_seconds", "900");
        }
        settings.to_job()?.checked()
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

/// Turns `\n`, `\r\n`, `\r`, `\t` and `\\` into what they stand for; other backslashes stay.
fn unescape(text: &str) -> String {
    const ESCAPES: [(&str, char); 5] = [
        ("r\\n", '\n'),
        ("n", '\n'),
        ("r", '\r'),
        ("t", '\t'),
        ("\\", '\\'),
    ];
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        let known = ESCAPES
            .iter()
            .find_map(|(code, meaning)| Some((after.strip_prefix(code)?, *meaning)));
        let (after, meaning) = known.unwrap_or((after, '\\'));
        plain.push_str(before);
        plain.push(meaning);
        rest = after;
    }
    plain + rest
}
