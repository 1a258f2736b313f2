//! Downloads from the Hugging Face hub: one split of a data set, or any file.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use labelmill_providers::Env;
use reqwest::{Client, Response, Url, redirect};
use serde_json::Value;

use super::files::{self, Wanted};
use crate::paths;
use labelmill_providers::is_loopback;

const HUB: &str = "https://huggingface.co";
const MAX_LISTING_BYTES: u64 = 64 << 20;
const MAX_FILE_BYTES: u64 = 8 << 30;

pub struct Hub {
    client: Client,
    endpoint: Url,
    token: Option<String>,
}

/// Whether `name` has the form `owner/name`.
pub fn is_dataset_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    name.splitn(2, '/').all(is_part)
}

impl Hub {
    pub fn new(env: &Env, allow_insecure_http: bool) -> Result<Self> {
        let endpoint = Url::parse(env.get("HF_ENDPOINT").unwrap_or(HUB))
            .context("HF_ENDPOINT is not a URL")?;
        let is_safe =
            move |url: &Url| url.scheme() == "https" || is_loopback(url) || allow_insecure_http;
        ensure!(
            is_safe(&endpoint),
            "HF_ENDPOINT is plain HTTP to another machine; use https, or --allow_insecure_http"
        );
        // Large files are served from other hosts, to which reqwest does not pass the token.
        let redirects = redirect::Policy::custom(move |attempt| match attempt.previous().len() {
            0..10 if is_safe(attempt.url()) => attempt.follow(),
            _ => attempt.error("it redirects too often, or to plain HTTP"),
        });
        let builder = Client::builder()
            .redirect(redirects)
            .user_agent(concat!("labelmill/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(30))
            .read_timeout(Duration::from_secs(120));
        let client = if is_loopback(&endpoint) {
            builder.no_proxy()
        } else {
            builder
        }
        .build()?;
        Ok(Self {
            client,
            endpoint,
            token: env.get("HF_TOKEN").map(str::to_owned),
        })
    }

    /// Makes `folder` with the wanted files of `dataset` in it, whole or not at all.
    pub async fn download(&self, dataset: &str, wanted: Wanted<'_>, folder: &Path) -> Result<()> {
        let mut listing = Vec::new();
        copy(
            self.get(&format!("api/datasets/{dataset}")).await?,
            &mut listing,
            MAX_LISTING_BYTES,
        )
        .await?;
        let listing: Value =
            serde_json::from_slice(&listing).context("its list of files is not JSON")?;
        let siblings = listing["siblings"].as_array().into_iter().flatten();
        let names: Vec<_> = siblings
            .filter_map(|file| Some(file["rfilename"].as_str()?.to_owned()))
            .collect();
        let revision = listing["sha"].as_str().unwrap_or("main");

        let draft = tempfile::Builder::new()
            .prefix(".labelmill-")
            .tempdir_in(paths::make_parent(folder)?)?;
        let inner = draft.path().join("files");
        fs::create_dir(&inner)?;
        for (index, name) in files::by_card(&names, &listing["cardData"]["configs"], wanted)?
            .iter()
            .enumerate()
        {
            tracing::info!("Downloading {name} from {dataset} at revision {revision}.");
            let response = self
                .get(&format!("datasets/{dataset}/resolve/{revision}/{name}"))
                .await?;
            let plain = name.replace(
                |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c),
                "_",
            );
            let mut file = File::create(inner.join(format!("{index:03}_{plain}")))?;
            copy(response, &mut file, MAX_FILE_BYTES)
                .await
                .with_context(|| format!("cannot fetch {name}"))?;
            file.sync_all()?;
        }
        // Another run may have fetched the same meanwhile.
        fs::rename(&inner, folder).or_else(|error| {
            if folder.is_dir() {
                Ok(())
            } else {
                Err(error.into())
            }
        })
    }

    pub async fn get(&self, path: &str) -> Result<Response> {
        let mut url = self.endpoint.clone();
        url.path_segments_mut()
            .ok()
            .context("HF_ENDPOINT is not a URL")?
            .pop_if_empty()
            .extend(path.split('/'));
        let mut request = self.client.get(url);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status if matches!(status.as_u16(), 401 | 403) => bail!(
                "the server answered {status}; check the name and, if the data set is gated or private, \
                 accept its terms and set HF_TOKEN"
            ),
            status if status.as_u16() == 404 => {
                bail!("the server answered {status}; check the name")
            }
            status => bail!("the server answered {status}; try again later"),
        }
    }
}

async fn copy(mut response: Response, to: &mut impl Write, most: u64) -> Result<()> {
    let mut size = 0;
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(reqwest::Error::without_url)?
    {
        size += chunk.len() as u64;
        ensure!(size <= most, "it is larger than {} MiB", most >> 20);
        to.write_all(&chunk)?;
    }
    Ok(())
}
