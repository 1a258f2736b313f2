//! Fetches a zipped bundle. Nothing is unpacked before its hash is right, or kept before all of it is.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Client, Url, redirect};

use super::archive::{self, MAX_BYTES};
use super::{Bundle, Draft, Manifest, digest};
use crate::paths::names;
use labelmill_providers::is_loopback;

const MAX_REDIRECTS: usize = 10;

/// Gives the new folder, and what is in it.
pub async fn download(
    address: &str,
    sha256: &str,
    target: Option<PathBuf>,
) -> Result<(PathBuf, Manifest)> {
    let url = Url::parse(address)
        .context("that is not a web address; `labelmill verify` checks a local file")?;
    ensure!(
        is_allowed(&url, &url),
        "the address must start with https://; plain HTTP is for this machine only"
    );
    let target = target.unwrap_or_else(|| folder_name(&url).into());
    let draft = Draft::new(&target)?;
    let (zip, host) = (
        draft.path().with_extension("zip"),
        url.host_str().unwrap_or_default().to_owned(),
    );
    fetch(url, &zip)
        .await
        .with_context(|| format!("cannot download from {host}"))?;
    let found = digest(&zip)?.sha256;
    ensure!(
        found == sha256,
        "the file's SHA-256 is {found}, not {sha256}; nothing was unpacked"
    );
    let manifest =
        archive::unpack(&zip, &draft.path(), |_, _| true).context("the file is refused")?;
    let bundle = Bundle {
        manifest,
        path: target,
        folder: draft.path(),
        unpacked: None,
    };
    if let [first, ..] = bundle.faults().as_slice() {
        bail!("the bundle is not valid, and is not kept: {first}");
    }
    draft.publish().map(|()| (bundle.path, bundle.manifest))
}

/// Whether a download that began at `first` may go to `url`. No other machine may send it to this one.
fn is_allowed(first: &Url, url: &Url) -> bool {
    match (url.scheme(), is_loopback(url)) {
        ("http" | "https", true) => is_loopback(first),
        (scheme, _) => scheme == "https",
    }
}

fn folder_name(url: &Url) -> String {
    let name = url
        .path()
        .rsplit('/')
        .find(|part| part.ends_with(".zip") && !part.starts_with('.'));
    name.map_or_else(
        || "bundle".to_owned(),
        |name| names::portable(name.trim_end_matches(".zip")),
    )
}

async fn fetch(url: Url, file: &Path) -> Result<()> {
    let first = url.clone();
    let redirects = redirect::Policy::custom(move |next| match next.previous().len() {
        _ if !is_allowed(&first, next.url()) => {
            next.error("it leads to an address that is not safe")
        }
        ..=MAX_REDIRECTS => next.follow(),
        _ => next.error("there are too many redirects"),
    });
    let builder = Client::builder()
        .redirect(redirects)
        .user_agent(concat!("labelmill/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(30))
        .read_timeout(Duration::from_secs(120));
    let client = if is_loopback(&url) {
        builder.no_proxy()
    } else {
        builder
    }
    .build()?;
    // An address may hold a token, so errors go without it.
    let mut response = client
        .get(url)
        .send()
        .await
        .map_err(reqwest::Error::without_url)?;
    ensure!(
        response.status().is_success(),
        "the server answers {}; check the address",
        response.status()
    );
    let (stated, mut received, mut out) = (
        response.content_length().unwrap_or(0),
        0,
        File::create_new(file)?,
    );
    loop {
        ensure!(
            stated.max(received) <= MAX_BYTES,
            "the file is past the limit of 8 GiB"
        );
        let Some(piece) = response
            .chunk()
            .await
            .map_err(reqwest::Error::without_url)?
        else {
            return Ok(());
        };
        received += piece.len() as u64;
        out.write_all(&piece)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_a_download_that_stays_on_this_machine() {
        let allowed =
            |first: &str, url: &str| is_allowed(&first.parse().unwrap(), &url.parse().unwrap());
        assert!(allowed("https://a.example/x", "https://b.example/x"));
        assert!(allowed("http://[::1]:9/x", "http://localhost:9/y"));
        assert!(!allowed("http://a.example/x", "http://a.example/x"));
        assert!(!allowed("http://localhost/x", "http://a.example/x"));
        assert!(!allowed("https://a.example/x", "http://127.0.0.1/x"));
        assert!(!allowed("file:///x.zip", "file:///x.zip"));
    }
}
