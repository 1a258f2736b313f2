//! Layers of options by name. Flags, a stored run and a YAML file each make one; stacked, they
//! resolve to a [`Job`] through the flags' own definitions, so that every source is checked alike.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use base64::Engine;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use serde_json::{Map, Value};

use super::{BASELINE, Job, usage};
use crate::paths;

static FLAGS: LazyLock<Command> = LazyLock::new(|| {
    with_twins(Job::augment_args(
        Command::new("labelmill").no_binary_name(true),
    ))
});

/// Settings that belong to one provider, and must not follow a run to another.
const OF_A_PROVIDER: [&str; 6] = [
    "base_url",
    "dialect",
    "api_key_var",
    "api_base_var",
    "api_key_file",
    "no_auth",
];
/// Options, by how their names start, and the one without which they do nothing.
const PARENTS: [(&str, &str); 9] = [
    ("validator_", "validator_cmd"),
    ("gemini_cache_ttl", "create_gemini_cache"),
    ("sandbox_", "sandbox"),
    ("strict_isolation", "sandbox"),
    ("acknowledge_code_execution", "scorer_command"),
    ("task_retry_", "task_retries"),
    ("models_", "update_models"),
    ("timeout_probe_", "timeout_probe"),
    ("summarize_log_errors_", "summarize_log_errors"),
];
const PROMPT_SOURCES: [&str; 3] = ["system_prompt", "system_prompt_b64", "system_prompt_file"];

/// Makes each `bool` option that has `ArgAction::Set` a switch with a `--no-` twin.
pub fn with_twins(mut command: Command) -> Command {
    let twinned: Vec<Arg> = command
        .get_arguments()
        .filter(|arg| has_twin(arg))
        .cloned()
        .collect();
    for arg in twinned {
        let (name, twin) = (arg.get_id().to_string(), format!("no-{}", arg.get_id()));
        let off = Arg::new(&twin)
            .long(&twin)
            .action(ArgAction::SetTrue)
            .overrides_with(&name)
            .help(format!("The opposite of --{name}"))
            .help_heading(
                arg.get_help_heading()
                    .map(str::to_owned)
                    .unwrap_or_default(),
            )
            .display_order(arg.get_display_order());
        command = command.arg(off).mut_arg(&name, |arg| {
            let switch = arg
                .num_args(0)
                .value_name(None)
                .default_missing_value("true");
            switch.default_value_if(twin, "true", "false")
        });
    }
    command
}

fn has_twin(arg: &Arg) -> bool {
    matches!(arg.get_action(), ArgAction::Set) && is::<bool>(arg)
}

fn is<T: 'static>(arg: &Arg) -> bool {
    arg.get_value_parser().type_id() == TypeId::of::<T>()
}

fn flag(name: &str) -> Option<&'static Arg> {
    FLAGS.get_arguments().find(|arg| arg.get_id() == name)
}

/// What kind of value an option takes.
pub struct Shape {
    pub is_switch: bool,
    pub is_path: bool,
    pub is_list: bool,
}

/// One layer of options. Switches hold `true` or `false`, and `system_prompt` is literal text.
#[derive(Clone, Debug, Default)]
pub struct Settings(BTreeMap<String, Vec<OsString>>);

impl Settings {
    /// The names of all options.
    pub fn names() -> impl Iterator<Item = &'static str> {
        FLAGS
            .get_arguments()
            .map(|arg| arg.get_id().as_str())
            .filter(|name| !name.starts_with("no-"))
    }

    /// The definitions of all flags.
    pub fn flags() -> impl Iterator<Item = &'static Arg> {
        FLAGS.get_arguments()
    }

    /// `None` if there is no such option.
    pub fn shape(name: &str) -> Option<Shape> {
        let arg = flag(name)?;
        let is_list = matches!(arg.get_action(), ArgAction::Append);
        Some(Shape {
            is_switch: is::<bool>(arg),
            is_path: is::<PathBuf>(arg),
            is_list,
        })
    }

    /// The options that were typed on a command line.
    pub fn typed(matches: &ArgMatches) -> Self {
        Self::typed_among(matches, |_| true)
    }

    /// For a command that has only some of the flags.
    pub fn typed_among(matches: &ArgMatches, offered: impl Fn(&str) -> bool) -> Self {
        let mut settings = Self::default();
        for name in FLAGS.get_arguments().map(|arg| arg.get_id().as_str()) {
            if !offered(name) || matches.value_source(name) != Some(ValueSource::CommandLine) {
                continue;
            }
            match name.strip_prefix("no-") {
                Some(name) => settings.set(name, "false"),
                None => settings.set_all(name, matches.get_raw(name).into_iter().flatten()),
            }
        }
        if let Some(prompt) = settings.text("system_prompt").map(unescape) {
            settings.set("system_prompt", prompt);
        }
        settings
    }

    /// The options that an old command line, ours or dhAIBench's, set; none if it does not parse.
    pub fn from_argv(argv: &[String]) -> Self {
        let matches = FLAGS
            .clone()
            .ignore_errors(true)
            .try_get_matches_from(argv.iter().skip(1));
        matches
            .map(|matches| Self::typed(&matches))
            .unwrap_or_default()
    }

    /// The options of a stored `run_config`. Blank values and unknown keys are passed over.
    pub fn stored(config: &Map<String, Value>) -> Self {
        let mut settings = Self::default();
        for (name, value) in config {
            if !is_blank(value) && flag(name).is_some() {
                settings.set_json(name, value);
            }
        }
        // dhAIBench stores the name of the cache that it made, which is gone by now.
        if settings.text("create_gemini_cache") == Some("true") {
            settings.remove("gemini_cached_content");
        }
        settings
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.set_all(name, [value]);
    }

    pub fn set_all(&mut self, name: &str, values: impl IntoIterator<Item = impl Into<OsString>>) {
        self.0.insert(
            name.to_owned(),
            values.into_iter().map(Into::into).collect(),
        );
    }

    /// Sets an option from a JSON scalar or list; `resolve` checks the type.
    pub fn set_json(&mut self, name: &str, value: &Value) {
        let word = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        };
        match value {
            Value::Array(values)
                if flag(name).is_some_and(|arg| matches!(arg.get_action(), ArgAction::Append)) =>
            {
                self.set_all(name, values.iter().map(word));
            }
            _ => self.set(name, word(value)),
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn all(&self, name: &str) -> &[OsString] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.all(name).first()?.to_str()
    }

    /// Warns of each option here that does nothing, since `spec` lacks the one that it refines.
    pub fn warn_of_idle(&self, spec: &Job) {
        let config = spec.config();
        let is_on = |name| match config.get(name) {
            Some(value) => !is_blank(value) && value != false && value != 0,
            None => self.has(name),
        };
        // A config may spell out that a switch is off.
        let is_given =
            |name: &str| self.text(name) != Some("false") || flag(name).is_some_and(has_twin);
        for (start, parent) in PARENTS.into_iter().filter(|(_, parent)| !is_on(*parent)) {
            for name in self
                .0
                .keys()
                .filter(|name| name.starts_with(start) && is_given(name))
            {
                tracing::warn!("--{name} does nothing without --{parent}");
            }
        }
        // A file of profiles may give Vertex another name.
        if !is_on("providers")
            && !config
                .iter()
                .any(|(name, value)| name.ends_with("provider") && value == "vertex")
        {
            for name in self.0.keys().filter(|name| name.starts_with("vertex_")) {
                tracing::warn!("--{name} does nothing without --provider vertex");
            }
        }
    }

    /// Keeps only the options that a run stores and that `--resume` brings back.
    pub fn lasting(mut self) -> Self {
        let stored = Self::default()
            .resolve()
            .map(|spec| spec.config())
            .unwrap_or_default();
        self.0
            .retain(|name, _| stored.contains_key(name) && name != "repeat_unclassified");
        self
    }

    /// Replaces each path among the options by what `find` makes of it.
    pub fn map_paths(&mut self, find: impl Fn(&Path) -> PathBuf) {
        for (name, values) in &mut self.0 {
            for value in values {
                if flag(name).is_some_and(is::<PathBuf>) {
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
        let mut displace = |names: &[&str]| names.iter().for_each(|name| lower.remove(name));
        for rivals in [
            &PROMPT_SOURCES[..],
            &["text_column", "template"],
            &["escalate_below", "target_agreement"],
            &["base_url", "api_base_var"],
            &["api_key_var", "api_key_file", "no_auth"],
            &["gemini_cached_content", "create_gemini_cache"],
        ] {
            if rivals.iter().any(|name| self.has(name)) {
                displace(rivals);
            }
        }
        if let (Some(new), Some(old)) = (self.text("provider"), lower.text("provider"))
            && !new.trim().eq_ignore_ascii_case(old)
        {
            OF_A_PROVIDER.iter().for_each(|name| lower.remove(name));
        }
        // A price is one model's.
        let differs = |name| {
            self.text(name)
                .zip(lower.text(name))
                .is_some_and(|(new, old)| !new.trim().eq_ignore_ascii_case(old))
        };
        let stronger = differs("escalate_provider") || differs("escalate_model");
        let first = differs("provider")
            || differs("model")
            || stronger && lower.text("provider") == Some(BASELINE);
        for (price, is_stale) in [("price", first), ("escalate_price", stronger)] {
            if is_stale || self.has("prices") {
                lower.remove(price);
            }
        }
        // The baseline is a provider and a model in one.
        if self.text("provider") == Some(BASELINE)
            || self.has("model") && lower.text("provider") == Some(BASELINE)
        {
            lower
                .0
                .retain(|name, _| name != "provider" && name != "model");
        }
        lower.0.append(&mut self.0);
        lower
    }

    /// Checks the options and fills in the defaults. A fault in them is a `clap::Error`.
    pub fn resolve(&self) -> Result<Job> {
        let mut settings = self.clone();
        let root = paths::data_root(self.text("data_root").map(Path::new));
        settings.map_paths(|path| paths::as_typed(path, &root));
        let matches = FLAGS.clone().try_get_matches_from(settings.words()?)?;
        let mut spec = Job::from_arg_matches(&matches)?;
        spec.check()?;
        spec.settle_harness()?;
        let prompting = &mut spec.prompting;
        if let Some(encoded) = prompting.system_prompt_b64.take() {
            prompting.system_prompt = Some(decode_prompt(&encoded)?);
        }
        if let Some(file) = prompting.system_prompt_file.take() {
            prompting.system_prompt = Some(crate::dataset::read_text(&file)?.trim().to_owned());
        }
        Ok(spec)
    }

    fn words(&self) -> Result<Vec<OsString>, crate::Error> {
        let mut words = Vec::new();
        for (name, values) in &self.0 {
            let arg =
                flag(name).ok_or_else(|| usage(format!("there is no option named {name}")))?;
            for value in values {
                let mut word = OsString::from(format!("--{name}"));
                if !is::<bool>(arg) {
                    word.extend(["=".as_ref(), value.as_os_str()]);
                } else if value == "false" && has_twin(arg) {
                    word = format!("--no-{name}").into();
                } else if value == "false" {
                    continue;
                } else if value != "true" {
                    return Err(usage(format!(
                        "{name} must be true or false, not {}",
                        value.display()
                    )));
                }
                words.push(word);
            }
        }
        Ok(words)
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

fn decode_prompt(encoded: &str) -> Result<String, crate::Error> {
    let packed: String = encoded.split_whitespace().collect();
    let bytes = base64::engine::general_purpose::STANDARD_NO_PAD
        .decode(packed.trim_end_matches('='))
        .ok();
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| {
        usage("--system_prompt_b64 is not base64 of UTF-8 text; encode it again, or use --system_prompt_file")
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    fn typed(words: &[&str]) -> Settings {
        Settings::typed(&FLAGS.clone().try_get_matches_from(words).unwrap())
    }

    #[test]
    fn a_stored_run_resolves_to_itself() {
        let words = [
            "--input",
            "a.csv",
            "--temperature",
            "0",
            "--no-confusion_heatmap",
            "--logprobs",
        ];
        let more = [
            "--system_prompt",
            r"one\ntwo C:\\new",
            "--delimiter",
            "tab",
            "--no-requesty_auto_cache",
        ];
        let spec = typed(&[&words[..], &more].concat()).resolve().unwrap();
        assert_eq!(
            spec.prompting.system_prompt.as_deref(),
            Some("one\ntwo C:\\new")
        );
        assert_eq!(spec.spending.requesty_auto_cache, Some(false));
        assert!(spec.controls.logprobs && !spec.scoring.confusion_heatmap);
        assert_eq!(
            Settings::stored(&spec.config()).resolve().unwrap().config(),
            spec.config()
        );
    }

    #[test]
    fn a_new_provider_leaves_the_old_ones_address_and_key_behind() {
        let old = typed(&[
            "--provider",
            "a",
            "--base_url",
            "http://localhost:1",
            "--no_auth",
            "--top_p",
            "0.5",
        ]);
        let moved = typed(&["--provider", "b"])
            .over(old.clone())
            .resolve()
            .unwrap();
        assert_eq!(
            (moved.connection.base_url, moved.connection.no_auth),
            (None, false)
        );
        assert_eq!(moved.controls.top_p, Some(0.5));
        assert!(
            typed(&["--provider", "A"])
                .over(old)
                .resolve()
                .unwrap()
                .connection
                .no_auth
        );
    }

    #[test]
    fn a_stored_value_of_the_wrong_type_is_wrong_usage() {
        for config in [
            serde_json::json!({"threads": "many"}),
            serde_json::json!({"enable_cot": 3}),
        ] {
            let error = Settings::stored(config.as_object().unwrap())
                .resolve()
                .unwrap_err();
            assert!(
                error.is::<clap::Error>() || error.is::<crate::Error>(),
                "{error}"
            );
        }
    }
}
