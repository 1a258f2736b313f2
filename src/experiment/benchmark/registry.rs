//! The benchmarks known by name.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::spelling;

#[derive(Debug, Deserialize)]
pub struct Registry {
    #[serde(rename = "benchmark")]
    pub benchmarks: Vec<Entry>,
    #[serde(rename = "container")]
    pub containers: Vec<ContainerEntry>,
}

/// `registry.toml` explains the fields.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    pub name: String,
    pub title: String,
    /// Only ever suggested: nothing is downloaded unless a config names it.
    pub dataset: String,
    pub subset: Option<String>,
    pub split: String,
    pub id: Vec<String>,
    pub id_prefix: String,
    pub problem: Vec<String>,
    pub answer: Vec<String>,
    pub distractors: Vec<String>,
    pub category: Vec<String>,
    pub options: Option<String>,
    pub pictures: Vec<String>,
    pub image: Option<String>,
    pub scorer: String,
    pub prompt: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ContainerEntry {
    pub name: String,
    pub aliases: Vec<String>,
    pub title: String,
    /// How to get its tasks.
    pub source: String,
    pub scorer: String,
    pub patches: bool,
}

/// Names are the same whatever their case and punctuation.
fn key(name: &str) -> String {
    name.to_lowercase()
        .replace(|c: char| !c.is_alphanumeric(), "")
}

impl Registry {
    pub fn load() -> Result<Self> {
        toml::from_str(include_str!("registry.toml"))
            .context("the built-in list of benchmarks is damaged")
    }

    pub fn in_containers(&self, name: &str) -> Option<&ContainerEntry> {
        self.containers.iter().find(|entry| {
            let mut names = entry.aliases.iter().chain([&entry.name]);
            names.any(|own| key(own) == key(name))
        })
    }

    pub fn find(&self, name: &str) -> Result<Entry> {
        if let Some(entry) = self
            .benchmarks
            .iter()
            .find(|entry| key(&entry.name) == key(name))
        {
            return Ok(entry.clone());
        }
        let names = self
            .benchmarks
            .iter()
            .map(|entry| entry.name.as_str())
            .chain(self.containers.iter().map(|entry| entry.name.as_str()))
            .chain(["custom", "table"]);
        bail!(
            "no benchmark is called {name}; {}",
            spelling::advice(name, names)
        )
    }
}
