//! The keys of a config that are run options, and how their values become [`Settings`].
//!
//! Any option may stand under its flag's name in any section. Only other names for one are listed here.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use labelmill_providers::Env;

use super::variables;
use crate::job::{Job, Settings, ValueKind};
use crate::yaml::{Content, Node};
use crate::{ErrorKind, paths, spelling};

pub const TOP: &str = "";
pub const AGENT: &str = "agent.config";
pub const BENCHMARK: &str = "benchmark.config";
pub const COLUMNS: &str = "benchmark.config.columns";
pub const SANDBOX: &str = "sandbox.config";
pub const SCORER: &str = "scorer.config";

/// Section, key and option.
const OTHER_NAMES: &[(&str, &str, &str)] = &[
    (TOP, "max_concurrent", "threads"),
    (TOP, "redo_all", "overwrite"),
    (AGENT, "command", "agent_command"),
    (AGENT, "max_rounds", "max_steps"),
    (AGENT, "env", "agent_env"),
    (AGENT, "api_base", "base_url"),
    (AGENT, "max_tokens", "max_output_tokens"),
    (AGENT, "max_completion_tokens", "max_output_tokens"),
    (AGENT, "extra_body", "extra_body_json"),
    (AGENT, "capture_logprobs", "logprobs"),
    (AGENT, "request_timeout", "request_timeout_seconds"),
    (AGENT, "timeout", "request_timeout_seconds"),
    (BENCHMARK, "path", "input"),
    (BENCHMARK, "max_tasks", "limit"),
    (BENCHMARK, "seed", "random_seed"),
    (BENCHMARK, "problem_field", "text_column"),
    (BENCHMARK, "answer_field", "truth_column"),
    (BENCHMARK, "category_field", "group_by"),
    (COLUMNS, "id", "id_column"),
    (COLUMNS, "text", "text_column"),
    (COLUMNS, "problem", "text_column"),
    (COLUMNS, "truth", "truth_column"),
    (COLUMNS, "label", "truth_column"),
    (COLUMNS, "answer", "truth_column"),
    (COLUMNS, "category", "group_by"),
    (SANDBOX, "network", "sandbox_network"),
    (SANDBOX, "mounts", "sandbox_mount"),
    (SANDBOX, "admin_base_url", "sandbox_url"),
    (SANDBOX, "image", "sandbox_image"),
    (SANDBOX, "memory_mb", "sandbox_memory_mb"),
    (SANDBOX, "processes", "sandbox_processes"),
    (SCORER, "executes_code", "scorer_executes_code"),
    (SCORER, "mounts", "scorer_mount"),
    (SCORER, "command", "scorer_command"),
    (SCORER, "timeout", "scorer_timeout"),
    (SCORER, "model", "judge_model"),
    (SCORER, "provider", "judge_provider"),
    (SCORER, "api_base", "judge_base_url"),
    (SCORER, "base_url", "judge_base_url"),
    (SCORER, "api_key_var", "judge_api_key_var"),
    (SCORER, "no_auth", "judge_no_auth"),
    (SCORER, "prompt", "judge_prompt"),
    (SCORER, "system_prompt", "judge_prompt"),
    (SCORER, "temperature", "judge_temperature"),
    (SCORER, "price", "judge_price"),
    (SCORER, "max_tokens", "judge_max_output_tokens"),
    (SCORER, "max_output_tokens", "judge_max_output_tokens"),
];

/// How the names of connection options end. In them, a variable that is not set counts as blank.
const CONNECTION: [&str; 3] = ["model", "provider", "base_url"];

/// A key of the config, for messages.
#[derive(Clone, Debug)]
pub struct Place {
    key: String,
    line: usize,
}

impl Place {
    pub fn new(section: &str, key: &str, node: &Node) -> Self {
        Self {
            key: if section.is_empty() {
                key.to_owned()
            } else {
                format!("{section}.{key}")
            },
            line: node.line,
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.line {
            0 => write!(f, "-o {}", self.key),
            line => write!(f, "line {line}: {}", self.key),
        }
    }
}

/// A map of the config. Its reader takes the keys that it knows; the rest must be run options.
pub struct Section {
    path: String,
    node: Node,
    known: Vec<&'static str>,
}

impl Section {
    pub fn new(path: &str, node: Node) -> Result<Self> {
        let is_map = matches!(node.content, Content::Map(_) | Content::Null);
        ensure!(
            is_map,
            "{} must hold keys and their values",
            Place::new(TOP, path, &node)
        );
        Ok(Self {
            path: path.to_owned(),
            node,
            known: Vec::new(),
        })
    }

    pub fn has(&self, key: &str) -> bool {
        self.node.get(key).is_some()
    }

    /// The value of `key`, unless it is absent or null.
    pub fn take(&mut self, key: &'static str) -> Option<(Place, Node)> {
        self.known.push(key);
        self.node
            .take(key)
            .filter(|node| !node.is_null())
            .map(|node| (Place::new(&self.path, key, &node), node))
    }

    /// The text of `key`, unless it is absent or blank.
    pub fn text(&mut self, key: &'static str) -> Result<Option<(Place, String)>> {
        let Some((place, node)) = self.take(key) else {
            return Ok(None);
        };
        let text = scalar(&place, &node)?.trim().to_owned();
        Ok((!text.is_empty()).then_some((place, text)))
    }

    pub fn section(&mut self, key: &'static str) -> Result<Self> {
        let node = self.take(key).map(|(_, node)| node).unwrap_or_default();
        Self::new(&Place::new(&self.path, key, &node).key, node)
    }

    /// Fails on any key that is left.
    pub fn finish(self) -> Result<()> {
        let Content::Map(entries) = &self.node.content else {
            return Ok(());
        };
        let Some((key, node)) = entries.first() else {
            return Ok(());
        };
        bail!(
            "{} is not a known key; {}",
            Place::new(&self.path, key, node),
            spelling::advice(key, self.known)
        )
    }
}

pub fn scalar<'a>(place: &Place, node: &'a Node) -> Result<&'a str> {
    node.text().with_context(|| {
        format!("{place} takes one value; if it starts with {{ or [, put it in quotes")
    })
}

/// The options of one config.
pub struct Options<'a> {
    pub settings: Settings,
    pub env: &'a Env,
    /// The config's own folder.
    folder: &'a Path,
    places: BTreeMap<String, Place>,
}

impl<'a> Options<'a> {
    pub fn new(env: &'a Env, folder: &'a Path) -> Self {
        Self {
            settings: Settings::default(),
            env,
            folder,
            places: BTreeMap::new(),
        }
    }

    /// Reads every key that is left in `section`.
    pub fn take_rest(&mut self, section: Section) -> Result<()> {
        let Section { path, node, known } = section;
        let Content::Map(entries) = node.content else {
            return Ok(());
        };
        let others = || OTHER_NAMES.iter().filter(|(section, ..)| *section == path);
        for (key, node) in entries {
            let (place, plain) = (Place::new(&path, &key, &node), key.replace('-', "_"));
            let name = others()
                .find(|other| other.1 == plain)
                .map_or(plain.as_str(), |other| other.2);
            if Job::option(name).is_none() {
                let names = known
                    .iter()
                    .copied()
                    .chain(others().map(|other| other.1))
                    .chain(Job::options().iter().map(|option| option.name));
                let advice = match OTHER_NAMES.iter().find(|other| other.1 == plain) {
                    Some((TOP, ..)) => "it belongs at the top, unindented".to_owned(),
                    Some((section, ..)) => format!("it belongs under {section}"),
                    None => match spelling::closest(&key, names) {
                        Some(name) => format!("did you mean {name}?"),
                        None => {
                            "the keys are the flags of `labelmill run --help`, and notes go under metadata"
                                .to_owned()
                        }
                    },
                };
                bail!("{place} is not a known key; {advice}");
            }
            self.set(name, place, &node)?;
        }
        Ok(())
    }

    /// Sets the option `name`; a blank value unsets it.
    pub fn set(&mut self, name: &str, place: Place, node: &Node) -> Result<()> {
        match self.places.get(name) {
            Some(earlier) if earlier.line == 0 && place.line != 0 => return Ok(()),
            Some(earlier) if place.line != 0 && self.settings.has(name) => {
                ensure!(
                    node.is_null(),
                    "{place} sets the same thing as {earlier}; remove one"
                );
                return Ok(());
            }
            _ => {}
        }
        let words = self.words(name, &place, node)?;
        if words.is_empty() {
            self.settings.remove(name);
        } else {
            self.settings.set_all(name, words);
        }
        self.places.insert(name.to_owned(), place);
        Ok(())
    }

    fn words(&self, name: &str, place: &Place, node: &Node) -> Result<Vec<String>> {
        let option = Job::option(name).with_context(|| format!("{place} is not a known key"))?;
        let each = |items: &[Node]| -> Result<Vec<String>> {
            items
                .iter()
                .map(|item| Ok(scalar(place, item)?.to_owned()))
                .collect()
        };
        let words = match (&node.content, name) {
            (Content::Null, _) => Vec::new(),
            (Content::Scalar { text, .. }, _) if text.trim().is_empty() => Vec::new(),
            (_, "metadata") | (Content::Map(_), "extra_body_json") => vec![node.json().to_string()],
            (Content::List(items), _) if option.is_list => each(items)?,
            (Content::List(items), "tags") => vec![each(items)?.join(";")],
            (Content::List(items), "label_set") => {
                let labels = each(items)?;
                ensure!(
                    !labels.concat().contains(','),
                    "{place}: a label with a comma needs a codebook, as in \"@labels.txt\""
                );
                vec![labels.join(",")]
            }
            _ => vec![scalar(place, node)?.to_owned()],
        };
        let mut cast = Vec::new();
        for word in words {
            cast.extend(match word.strip_prefix('@') {
                Some(codebook) if name == "label_set" => {
                    Some(format!("@{}", self.path(place, codebook)?.display()))
                }
                _ if option.kind == ValueKind::Path => {
                    Some(self.path(place, &word)?.display().to_string())
                }
                _ if name.ends_with("_command") => Some(self.beside(word)),
                _ if option.kind == ValueKind::Switch => Some(switch(place, &word)?.to_string()),
                _ if CONNECTION.iter().any(|end| name.ends_with(end)) => {
                    // Rows meant for one address would go to another without a word.
                    let tell = |name: &&str| {
                        if !name.starts_with("OPENAI_") {
                            tracing::warn!("{place} counts as blank, since {name} is not set");
                        }
                    };
                    variables::expand(&word, self.env)
                        .inspect_err(tell)
                        .ok()
                        .filter(|word| word != "EMPTY")
                }
                _ => Some(word),
            });
        }
        Ok(cast)
    }

    pub fn expand(&self, place: &Place, text: &str) -> Result<String> {
        variables::expand(text, self.env)
            .map_err(|name| anyhow!("{place} needs the variable {name}, which is not set"))
    }

    /// A path from the working folder or, where it exists only there, from the config's folder.
    pub fn path(&self, place: &Place, text: &str) -> Result<PathBuf> {
        let path = paths::expand_home(Path::new(&self.expand(place, text)?));
        let beside = self.folder.join(&path);
        Ok(if !path.exists() && beside.exists() {
            beside
        } else {
            path
        })
    }

    /// A word of a command, which may name a file beside the config.
    fn beside(&self, word: String) -> String {
        let beside = self.folder.join(&word);
        let is_there = word.contains(['.', '/']) && !Path::new(&word).exists() && beside.is_file();
        if is_there {
            beside.display().to_string()
        } else {
            word
        }
    }

    /// Says an error in terms of the config's keys, and at the line of the first that it names.
    pub fn explain(&self, error: crate::Error) -> crate::Error {
        let named = error.options();
        let error = error.spelled(|option| match self.places.get(option.name) {
            Some(place) => place.key.clone(),
            None => option.to_string(),
        });
        match named.iter().find_map(|name| self.places.get(name)) {
            Some(place) => ErrorKind::Input.error(format!("{place}: {error}")),
            None => ErrorKind::Input.error(error),
        }
    }
}

fn switch(place: &Place, word: &str) -> Result<bool> {
    match word.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => bail!("{place} must be true or false, not {word}"),
    }
}
