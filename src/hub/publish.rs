//! Uploads a run to a hub.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use labelmill_providers::{Env, is_loopback};
use reqwest::{Client, RequestBuilder, Url, redirect};
use tempfile::TempDir;

use super::{Entry, MAX_UPLOAD_BYTES};
use crate::bundle::{self, Manifest};
use crate::figures::{counted, shortened};
use crate::job::usage;
use crate::study::{self, Run};
use crate::{ErrorKind, OrKind, Result};

const TOKEN_VARIABLE: &str = "LABELMILL_HUB_TOKEN";

/// A bundle that is ready to go to a hub. Nothing is sent before [`Upload::send`].
pub struct Upload {
    zip: PathBuf,
    manifest: Manifest,
    hub: Url,
    token: String,
    _scratch: TempDir,
}

impl Upload {
    /// Bundles the run at `path`, unless that is a zipped bundle already. The token is `LABELMILL_HUB_TOKEN` of `env`.
    pub fn new(
        path: &Path,
        data_root: Option<&Path>,
        hub: &str,
        allow_insecure_http: bool,
        env: &Env,
    ) -> Result<Self> {
        let hub = Url::parse(&format!("{}/", hub.trim().trim_end_matches('/'))).ok();
        let hub = hub.filter(|url| ["http", "https"].contains(&url.scheme()));
        let hub = hub.ok_or_else(|| usage("--hub takes an address that starts with https://"))?;
        if hub.scheme() == "http" && !is_loopback(&hub) && !allow_insecure_http {
            return Err(usage(
                "plain HTTP would show the token and the texts to the network; use https://, or add --allow_insecure_http",
            ));
        }
        let token = env.get(TOKEN_VARIABLE).ok_or_else(|| {
            usage(format!(
                "set {TOKEN_VARIABLE}, here or in .env, to the token that whoever runs the hub gives you"
            ))
        })?;
        let scratch = tempfile::tempdir()?;
        let (zip, manifest) = if bundle::is_zip(path) {
            let opened = bundle::Bundle::open_for(path, |_, _| false);
            let opened = opened.with_context(|| format!("cannot read {}", path.display()));
            (path.to_owned(), opened.or_kind(ErrorKind::Input)?.manifest)
        } else {
            let (runs, zip) = (
                [Run::open(path, data_root)?],
                scratch.path().join("run.zip"),
            );
            let manifest = study::gather(&runs, &zip, false, env, crate::report::methods)?;
            (zip, manifest)
        };
        let size = zip.metadata()?.len();
        if size > MAX_UPLOAD_BYTES as u64 {
            let (size, limit) = (size >> 20, MAX_UPLOAD_BYTES >> 20);
            let why = format!("the bundle has {size} MiB, and a hub takes at most {limit}");
            return Err(ErrorKind::Input.error(why));
        }
        Ok(Self {
            zip,
            manifest,
            hub,
            token: token.to_owned(),
            _scratch: scratch,
        })
    }

    /// What would leave this machine, a line for each file, for the user to agree to.
    pub fn contents(&self) -> Vec<String> {
        let describe = |path: &String| {
            self.manifest.runs.iter().find_map(|run| match Some(path) {
                _ if *path == run.output => Some("every text, gold label, answer and explanation"),
                _ if *path == run.settings => {
                    Some("the prompt, and settings with their file paths")
                }
                _ if *path == run.metrics => Some("the scores"),
                path if path == run.log.as_ref() => Some("the model's replies, and your command"),
                path if path == run.input.as_ref() => Some("the whole input, with all its columns"),
                path if path == run.labels.as_ref() => Some("the whole file of gold labels"),
                _ => None,
            })
        };
        let (mut lines, mut artifacts) = (Vec::new(), 0);
        for file in &self.manifest.files {
            match describe(&file.path) {
                Some(what) => lines.push(format!("{}: {what}", file.path)),
                None if file.path.contains("/artifacts/") => artifacts += 1,
                None => lines.push(file.path.clone()),
            }
        }
        if artifacts > 0 {
            lines.push(format!(
                "{} that a harness made",
                counted(artifacts, "file")
            ));
        }
        lines
    }

    /// Sends it, and gives the entry that the hub has made. Only its owner sees it, unless it is `public`.
    pub fn send(&self, public: bool) -> Result<Entry> {
        let sent = crate::sync::block_on(async {
            let mut client = Client::builder()
                .redirect(redirect::Policy::none())
                .connect_timeout(Duration::from_secs(30))
                .timeout(Duration::from_secs(3600));
            if is_loopback(&self.hub) {
                client = client.no_proxy();
            }
            let client = client.build()?;
            self.ask(client.get(self.hub.join("api/token")?)).await?;
            let uploads = self.hub.join(&format!("api/uploads?public={public}"))?;
            let upload = client.post(uploads).body(std::fs::read(&self.zip)?);
            let answer = self.ask(upload).await?;
            serde_json::from_str(&answer).context("it does not answer as a hub does")
        });
        let host = self.hub.host_str().unwrap_or_default();
        Ok(sent.with_context(|| format!("cannot publish to {host}"))?)
    }

    async fn ask(&self, request: RequestBuilder) -> anyhow::Result<String> {
        let response = request.bearer_auth(&self.token).send().await;
        let response = response.map_err(|error| anyhow!(error.without_url()))?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{} ({status})", shortened(&text, 500));
        Ok(text)
    }
}
