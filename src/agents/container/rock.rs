//! A client of the admin service of ROCK, which starts sandboxes on other machines.

use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use labelmill_providers::{Env, is_loopback};
use reqwest::{Client, RequestBuilder, Url, header, redirect};
use serde_json::{Value, json};

use super::{CHORE_TIMEOUT, Exec, Settings};
use crate::agents::sandbox::{End, Finished, inside};
use crate::bundle::files_below;
use crate::figures::shortened;
use crate::job::usage;
use crate::json::{members, plain};

pub const ADDRESS_VARIABLE: &str = "ROCK_BASE_URL";
const STARTUP_TIMEOUT: Duration = Duration::from_secs(600);
const POLL_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Rock {
    client: Client,
    base: Url,
}

impl Rock {
    /// Contacts nothing. With no `address`, it is that of `ROCK_BASE_URL`.
    pub fn new(address: Option<&str>, env: &Env, allow_insecure_http: bool) -> Result<Self> {
        let address = address.or(env.get(ADDRESS_VARIABLE)).ok_or_else(|| {
            usage(format!(
                "ROCK has no address; start it with `rock admin start`, and set {ADDRESS_VARIABLE} or --sandbox_url"
            ))
        })?;
        let base = Url::parse(&format!("{}/", address.trim_end_matches('/'))).ok();
        let base = base.filter(|url| url.has_host() && url.username().is_empty());
        let base =
            base.ok_or_else(|| usage("the address of ROCK must be a web address with no login"))?;
        ensure!(
            base.scheme() == "https" || is_loopback(&base) || allow_insecure_http,
            usage(
                "plain HTTP to ROCK is for this machine only; use https://, or add --allow_insecure_http"
            )
        );
        let mut client = Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10));
        if is_loopback(&base) {
            client = client.no_proxy();
        }
        Ok(Self {
            client: client.build()?,
            base,
        })
    }

    pub async fn check(&self) -> Result<String> {
        let request = self
            .client
            .get(self.base.clone())
            .timeout(Duration::from_secs(10));
        match request
            .send()
            .await
            .and_then(reqwest::Response::error_for_status)
        {
            Ok(_) => Ok(self.base.to_string()),
            Err(_) => bail!(
                "ROCK does not answer at {}; start it with `rock admin start`",
                self.base
            ),
        }
    }

    /// Gives the ID of a sandbox that is alive, with a copy of each mount.
    pub(super) async fn start(&self, settings: &Settings) -> Result<String> {
        // ROCK itself removes a sandbox that is idle for this long, as after we are killed.
        let minutes = settings.lifetime.as_secs() / 60 + 5;
        let wanted = json!({
            "image": settings.image,
            "memory": format!("{}m", settings.memory_mb),
            "cpus": settings.cpus.unwrap_or(2.0),
            "auto_clear_time_minutes": minutes,
            "startup_timeout": STARTUP_TIMEOUT.as_secs(),
        });
        let started = self
            .post("start_async", &wanted, Some(CHORE_TIMEOUT))
            .await?;
        let id = started["sandbox_id"]
            .as_str()
            .context("ROCK named no sandbox")?;
        let prepared = async {
            self.wait_until_alive(id).await?;
            for mount in &settings.mounts {
                self.upload(id, mount, &inside(mount)).await?;
            }
            anyhow::Ok(id.to_owned())
        };
        let prepared = prepared.await;
        if prepared.is_err() {
            let _ = self.stop(id).await;
        }
        prepared
    }

    async fn wait_until_alive(&self, id: &str) -> Result<()> {
        let (started, mut url) = (Instant::now(), self.url("get_status")?);
        url.query_pairs_mut().append_pair("sandbox_id", id);
        loop {
            let state = result_of(self.client.get(url.clone()).timeout(CHORE_TIMEOUT)).await?;
            if state["is_alive"] == true {
                return Ok(());
            }
            for (stage, details) in members(&state["status"]) {
                let has_failed = details["status"] == "failed" || details["status"] == "timeout";
                ensure!(
                    !has_failed,
                    "ROCK failed at {stage}: {}",
                    plain(&details["message"])
                );
            }
            ensure!(
                started.elapsed() < STARTUP_TIMEOUT,
                "ROCK's sandbox did not start in time"
            );
            tokio::time::sleep(POLL_EVERY).await;
        }
    }

    /// Commands run as the sandbox's own user. Variables go in a file, since ROCK logs every command.
    pub(super) async fn exec(
        &self,
        id: &str,
        settings: &Settings,
        exec: Exec<'_>,
    ) -> Result<Finished> {
        let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
        let file = format!("/tmp/.labelmill-{:x}", rand::random::<u64>());
        let mut script = format!("rm {file}\n");
        for (name, value) in settings.variables.iter().chain(&exec.variables) {
            script += &format!("export {}\n", quoted(&format!("{name}={value}")));
        }
        if let Some(folder) = &settings.workdir {
            script += &format!("mkdir -p {0} && cd {0} || exit\n", quoted(folder));
        }
        let input = quoted(&String::from_utf8_lossy(exec.input));
        script += &format!("printf %s {input} | \"$@\"\n");
        self.put(id, &file, script.as_bytes()).await?;

        let words: Vec<_> = ["sh".to_owned(), file]
            .into_iter()
            .chain(exec.words)
            .collect();
        // ROCK's own limit only backs ours up: it reports a timeout as it does any failure.
        let limit = exec.timeout.map(|timeout| timeout.as_secs_f64() + 60.0);
        let command = json!({"sandbox_id": id, "command": words, "timeout": limit});
        let answer = self.post("execute", &command, None);
        let Ok(answer) = tokio::time::timeout(exec.timeout.unwrap_or(Duration::MAX), answer).await
        else {
            return Ok(Finished {
                end: End::TimedOut,
                stdout: String::new(),
                stderr: String::new(),
            });
        };
        let answer = answer?;
        let code = answer["exit_code"]
            .as_i64()
            .context("ROCK gave no exit code")?;
        let text = |key| answer[key].as_str().unwrap_or_default().to_owned();
        Ok(Finished {
            end: End::Exited(exit_status(u8::try_from(code).unwrap_or(u8::MAX))),
            stdout: text("stdout"),
            stderr: text("stderr"),
        })
    }

    /// Copies a file, or what is in a folder. ROCK keeps no modes, so all become executable.
    pub(super) async fn upload(&self, id: &str, source: &Path, target: &str) -> Result<()> {
        if source.is_dir() {
            for (name, file) in files_below(source)?
                .iter()
                .filter(|(_, file)| !file.is_symlink())
            {
                self.put(id, &format!("{target}/{name}"), &std::fs::read(file)?)
                    .await?;
            }
        } else {
            self.put(id, target, &std::fs::read(source)?).await?;
        }
        let command = json!({"sandbox_id": id, "command": ["chmod", "-R", "a+rx", target]});
        self.post("execute", &command, Some(CHORE_TIMEOUT))
            .await
            .map(drop)
    }

    async fn put(&self, id: &str, target: &str, bytes: &[u8]) -> Result<()> {
        let boundary = format!("{:032x}", rand::random::<u128>());
        let start = |name: &str| {
            format!("--{boundary}\r\nContent-Disposition: form-data; name={name}\r\n\r\n")
        };
        let head = format!(
            "{}{id}\r\n{}{target}\r\n{}",
            start("\"sandbox_id\""),
            start("\"target_path\""),
            start("\"file\"; filename=\"file\"")
        );
        let body = [
            head.as_bytes(),
            bytes,
            format!("\r\n--{boundary}--\r\n").as_bytes(),
        ]
        .concat();
        let request = self.client.post(self.url("upload")?).timeout(CHORE_TIMEOUT);
        let kind = format!("multipart/form-data; boundary={boundary}");
        result_of(request.header(header::CONTENT_TYPE, kind).body(body))
            .await
            .map(drop)
    }

    pub(super) async fn stop(&self, id: &str) -> Result<()> {
        self.post("stop", &json!({"sandbox_id": id}), Some(CHORE_TIMEOUT))
            .await
            .map(drop)
    }

    fn url(&self, action: &str) -> Result<Url> {
        Ok(self.base.join(&format!("apis/envs/sandbox/v1/{action}"))?)
    }

    async fn post(&self, action: &str, body: &Value, timeout: Option<Duration>) -> Result<Value> {
        let mut request = self.client.post(self.url(action)?);
        if let Some(timeout) = timeout {
            request = request.timeout(timeout);
        }
        result_of(
            request
                .header(header::CONTENT_TYPE, "application/json")
                .body(body.to_string()),
        )
        .await
    }
}

/// ROCK wraps each result, and reports most failures with HTTP 200.
async fn result_of(request: RequestBuilder) -> Result<Value> {
    let response = request
        .send()
        .await
        .map_err(|error| anyhow!(error.without_url()));
    let text = response.context("cannot reach ROCK")?.text().await?;
    let mut answer: Value = serde_json::from_str(&text).unwrap_or_default();
    ensure!(
        answer["status"] == "Success",
        "ROCK answered {}",
        shortened(&text, 300)
    );
    Ok(answer["result"].take())
}

#[cfg(unix)]
fn exit_status(code: u8) -> ExitStatus {
    std::os::unix::process::ExitStatusExt::from_raw(i32::from(code) << 8)
}

#[cfg(windows)]
fn exit_status(code: u8) -> ExitStatus {
    std::os::windows::process::ExitStatusExt::from_raw(code.into())
}
