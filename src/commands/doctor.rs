//! `labelmill doctor`: what this machine offers a run.

use std::env::consts::{ARCH, OS};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;
use labelmill_providers::{Client, Endpoint, Env, Settings};
use serde_json::{Map, Value, json};

use crate::agents::sandbox::find_program;
use crate::figures::counted;
use crate::job::Connection;
use crate::report::{Document, Grid};
use crate::{paths, run};

/// What this machine offers a run. Of the providers it contacts only the one to `check`, and tells whether that answers.
pub fn doctor(
    connection: &Connection,
    check: Option<&str>,
    env: &Env,
) -> crate::Result<(Document, bool)> {
    let mut findings = Findings::default();
    findings.system();
    findings.providers(connection, env)?;
    findings.proxies();
    findings.sandboxes(env);
    let is_well = check.is_none_or(|provider| {
        let mut settings = connection.settings();
        settings.provider = provider.to_lowercase();
        settings.model = connection.model.clone().unwrap_or_default();
        findings.check(&settings, env)
    });
    Ok((findings.finish(), is_well))
}

#[derive(Default)]
struct Findings {
    document: Document,
    json: Map<String, Value>,
}

impl Findings {
    fn section(&mut self, heading: &str, facts: Vec<(String, String)>) {
        let mut grid = Grid::default();
        for (name, finding) in &facts {
            self.document.csv.row([heading, name, finding]);
            grid.row([name, finding]);
        }
        self.document.section(heading, grid);
    }

    fn finish(mut self) -> Document {
        self.document.csv.header = ["section", "name", "finding"].map(String::from).into();
        self.document.json = self.json.into();
        self.document
    }

    fn system(&mut self) {
        // Windows has a `python3` that only advertises its store, and fails.
        let python = ["python3", "python", "py"]
            .into_iter()
            .find_map(|name| version(&find_program(name)?));
        let root = paths::resolved(&paths::data_root(None))
            .display()
            .to_string();
        let has_dotenv = Path::new(".env").is_file();
        let facts = [
            (
                "labelmill",
                format!("{} on {OS} ({ARCH})", env!("CARGO_PKG_VERSION")),
            ),
            (
                "Python",
                python
                    .clone()
                    .unwrap_or("not found; only your own scripts need it".into()),
            ),
            ("Data root", root.clone()),
            (
                ".env",
                if has_dotenv {
                    "found"
                } else {
                    "none in this folder"
                }
                .into(),
            ),
        ];
        self.section(
            "This machine",
            facts.map(|(name, finding)| (name.into(), finding)).into(),
        );
        for (key, value) in [
            ("version", json!(env!("CARGO_PKG_VERSION"))),
            ("os", json!(OS)),
            ("arch", json!(ARCH)),
            ("python", json!(python)),
            ("data_root", json!(root)),
            ("dotenv", json!(has_dotenv)),
        ] {
            self.json.insert(key.into(), value);
        }
    }

    fn providers(&mut self, connection: &Connection, env: &Env) -> Result<()> {
        let (mut facts, mut json) = (Vec::new(), Vec::new());
        for provider in labelmill_providers::providers(connection.providers.as_deref(), env)? {
            let finding = match (provider.has_key, provider.key_optional) {
                (true, _) => format!("has a key ({})", provider.key_var),
                (false, true) => "needs no key".to_owned(),
                (false, false) => format!("no key; set {}", provider.key_var),
            };
            json.push(json!({
                "provider": provider.name, "has_key": provider.has_key,
                "key_optional": provider.key_optional, "api_key_var": provider.key_var,
            }));
            facts.push((!provider.has_key, provider.name, finding));
        }
        facts.sort();
        self.section(
            "Providers",
            facts
                .into_iter()
                .map(|(_, name, finding)| (name, finding))
                .collect(),
        );
        self.json.insert("providers".into(), json.into());
        Ok(())
    }

    fn proxies(&mut self) {
        let is_proxy =
            |name: &str| ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"].contains(&name);
        let mut facts: Vec<_> = std::env::vars_os()
            .map(|(name, value)| {
                (
                    name.to_string_lossy().into_owned(),
                    without_login(&value.to_string_lossy()),
                )
            })
            .filter(|(name, value)| is_proxy(&name.to_uppercase()) && !value.is_empty())
            .collect();
        facts.sort();
        self.json
            .insert("proxies".into(), facts.iter().cloned().collect());
        if facts.is_empty() {
            facts.push(("HTTPS_PROXY".into(), "not set".into()));
        }
        self.section("Proxies", facts);
    }

    fn sandboxes(&mut self, env: &Env) {
        let (mut facts, mut json) = (Vec::new(), Map::new());
        for status in crate::sandboxes(env) {
            let name = status.kind.name().to_owned();
            let found = json!({
                "installed": status.is_installed,
                "works": status.works,
                "finding": status.finding,
            });
            json.insert(name.clone(), found);
            facts.push((name, status.finding));
        }
        self.section("Sandboxes", facts);
        self.json.insert("sandboxes".into(), json.into());
    }

    fn check(&mut self, settings: &Settings, env: &Env) -> bool {
        let answer = run::block_on(async {
            let client = Client::connect(Endpoint::resolve(settings, env)?, env).await?;
            let (models, host) = (client.models().await?, client.endpoint().host());
            let is_listed =
                settings.model.is_empty() || models.iter().any(|model| model.id == settings.model);
            anyhow::ensure!(
                is_listed,
                "{host} answers, but does not list {}",
                settings.model
            );
            Ok(format!(
                "{host} answers, and lists {}",
                counted(models.len() as u64, "model")
            ))
        });
        let ok = answer.is_ok();
        let finding = answer.unwrap_or_else(|why| format!("failed: {why:#}"));
        self.json.insert(
            "check".into(),
            json!({"provider": settings.provider, "ok": ok, "finding": finding}),
        );
        self.section("Check", vec![(settings.provider.clone(), finding)]);
        ok
    }
}

fn version(program: &Path) -> Option<String> {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if labelmill_providers::is_credential(&name.to_string_lossy()) {
            command.env_remove(name);
        }
    }
    let printed = command
        .arg("--version")
        .stdin(Stdio::null())
        .output()
        .ok()
        .filter(|ran| ran.status.success())?;
    String::from_utf8_lossy(&printed.stdout)
        .lines()
        .next()
        .map(str::to_owned)
}

fn without_login(address: &str) -> String {
    let Some((before, host)) = address.rsplit_once('@') else {
        return address.to_owned();
    };
    let scheme = before
        .split_once("://")
        .map(|(scheme, _)| format!("{scheme}://"));
    format!("{}***@{host}", scheme.unwrap_or_default())
}
