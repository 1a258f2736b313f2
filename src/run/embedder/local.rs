//! A model that runs in this process: one of two from the Hugging Face hub, or a folder of the user's.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use labelmill_learn::Embedding;
use labelmill_providers::Env;
use sha2::{Digest, Sha256};

use self::encoder::Encoder;
use super::cache::Cache;
use super::{Meter, keyed};
use crate::engine::Stop;
use crate::error::ErrorKind;
use crate::experiment::Hub;
use crate::figures::hex;
use crate::job::usage;
use crate::paths;
use crate::run::Link;
use crate::sync::unblock;

/// Texts for each core between two looks at the progress and at Ctrl-C.
const TEXTS_PER_CORE: usize = 256;
const MEGABYTE: u64 = 1_000_000;

/// A model of the hub's `sentence-transformers`, as of one revision.
struct Pinned {
    name: &'static str,
    revision: &'static str,
    /// The size and SHA-256 of each of [`Encoder::FILES`].
    files: [(u64, &'static str); 5],
}

const ENGLISH: Pinned = Pinned {
    name: "all-MiniLM-L6-v2",
    revision: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    files: [
        (
            612,
            "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
        ),
        (
            53,
            "fc1993fde0a95c24ec6c022539d41cf6e2f7c9721e5415d6fb6897472a9cd4b7",
        ),
        (
            190,
            "4be450dde3b0273bb9787637cfbd28fe04a7ba6ab9d36ac48e92b11e350ffc23",
        ),
        (
            466_247,
            "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
        ),
        (
            90_868_376,
            "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
        ),
    ],
};

const MULTILINGUAL: Pinned = Pinned {
    name: "paraphrase-multilingual-MiniLM-L12-v2",
    revision: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    files: [
        (
            645,
            "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e",
        ),
        (
            53,
            "70f4448f31320443fe3557cacea5abf2dcc4915dda8c80646bec9f3bb0aa5a1f",
        ),
        (
            190,
            "4be450dde3b0273bb9787637cfbd28fe04a7ba6ab9d36ac48e92b11e350ffc23",
        ),
        (
            9_081_518,
            "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
        ),
        (
            470_641_600,
            "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
        ),
    ],
};

pub struct LocalModel {
    folder: PathBuf,
    pinned: Option<&'static Pinned>,
    /// The revision, or a hash of the files.
    pub identity: String,
    /// Loaded when a text is not in the cache.
    encoder: OnceLock<Arc<Encoder>>,
}

impl LocalModel {
    /// `name` is what follows `local:`.
    pub fn find(name: &str, env: &Env) -> Result<Self> {
        ensure!(
            cfg!(feature = "embedder"),
            usage(
                "this labelmill was built without the feature `embedder`; use --embedder PROVIDER:MODEL"
            )
        );
        let (pinned, folder, identity) = match name {
            "" | "multilingual" => {
                let pinned = if name.is_empty() {
                    &ENGLISH
                } else {
                    &MULTILINGUAL
                };
                let place = format!(
                    "models--sentence-transformers--{}/snapshots/{}",
                    pinned.name, pinned.revision
                );
                (
                    Some(pinned),
                    hub_cache(env)?.join(place),
                    pinned.revision.to_owned(),
                )
            }
            folder => {
                let folder = paths::expand_home(Path::new(folder));
                let digests: Result<String> = Encoder::FILES
                    .iter()
                    .map(|name| sha256(&folder.join(name)))
                    .collect();
                let digests = digests.with_context(|| {
                    format!(
                        "--embedder local:FOLDER takes a sentence-transformers model, with {}",
                        Encoder::FILES.join(", ")
                    )
                })?;
                (None, folder, hex(&Sha256::digest(digests)[..8]))
            }
        };
        Ok(Self {
            folder,
            pinned,
            identity,
            encoder: OnceLock::new(),
        })
    }

    pub fn is_users(&self) -> bool {
        self.pinned.is_none()
    }

    /// Makes sure that the model can run. A pinned file that is missing or has changed is downloaded.
    pub async fn fetch(&self, allow_insecure_http: bool, link: &Link) -> Result<()> {
        let Some(pinned) = self.pinned else {
            return self.encoder().map(drop);
        };
        let env = &link.context.env;
        let is_offline = env.get("HF_HUB_OFFLINE").is_some_and(|value| {
            ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str())
        });
        for (name, (size, digest)) in Encoder::FILES.into_iter().zip(pinned.files) {
            let file = self.folder.join(name);
            if sha256(&file).is_ok_and(|found| found == digest) {
                continue;
            }
            ensure!(
                !is_offline,
                "HF_HUB_OFFLINE is set, and {} is missing or damaged; run once without it, or copy the model here \
                 and give --embedder local:FOLDER",
                file.display()
            );
            if size > MEGABYTE {
                tracing::info!(
                    "Downloading {name} of {} ({} MB) to {}",
                    pinned.name,
                    size / MEGABYTE,
                    self.folder.display()
                );
            }
            let route = format!(
                "sentence-transformers/{}/resolve/{}/{name}",
                pinned.name, pinned.revision
            );
            let hub = Hub::new(env, allow_insecure_http)?;
            match link
                .cancel
                .run_until_cancelled(download(&hub, &route, &file, (size, digest), link))
                .await
            {
                Some(done) => done.with_context(|| {
                    format!(
                        "cannot download {name} of {} from the Hugging Face hub",
                        pinned.name
                    )
                })?,
                None => bail!(ErrorKind::Cancelled.error("interrupted; nothing was sent")),
            }
        }
        Ok(())
    }

    fn encoder(&self) -> Result<Arc<Encoder>> {
        if let Some(encoder) = self.encoder.get() {
            return Ok(Arc::clone(encoder));
        }
        let encoder = Encoder::open(&self.folder).context("the embedder cannot be loaded")?;
        Ok(Arc::clone(self.encoder.get_or_init(|| encoder.into())))
    }

    /// Hands the embeddings of `texts` to `keep` part by part, until all are there or the run stops.
    pub(super) async fn embed(
        &self,
        texts: Vec<String>,
        cache: &Cache,
        stop: &Stop,
        mut keep: impl FnMut(Vec<(u128, Embedding)>),
    ) -> Result<()> {
        let parts = texts.chunks(TEXTS_PER_CORE * rayon::current_num_threads());
        for part in parts.take_while(|_| !stop.is_ordered()) {
            let (encoder, part) = (self.encoder()?, part.to_vec());
            let embed = move || {
                keyed(
                    &part,
                    &encoder.embed(&part.iter().map(String::as_str).collect::<Vec<_>>()),
                )
            };
            let embedded = unblock(embed).await;
            cache.put(&embedded)?;
            keep(embedded);
        }
        Ok(())
    }
}

/// Where Hugging Face's own clients keep models, so that each finds the other's downloads.
fn hub_cache(env: &Env) -> Result<PathBuf> {
    let folder = |variable, below| {
        env.get(variable)
            .map(|path| paths::expand_home(Path::new(path)).join(below))
    };
    let named = folder("HF_HUB_CACHE", "")
        .or(folder("HF_HOME", "hub"))
        .or(folder("XDG_CACHE_HOME", "huggingface/hub"));
    let usual = || Some(std::env::home_dir()?.join(".cache/huggingface/hub"));
    named
        .or_else(usual)
        .context("there is no home folder to keep the embedder in; name one with HF_HOME")
}

/// Writes `file` whole, and only if it has this size and digest.
async fn download(
    hub: &Hub,
    route: &str,
    file: &Path,
    (size, digest): (u64, &str),
    link: &Link,
) -> Result<()> {
    let mut response = hub.get(route).await?;
    let mut draft = tempfile::NamedTempFile::new_in(paths::make_parent(file)?)?;
    let mut meter = Meter::start(link, "Downloading, in MB:", size / MEGABYTE);
    let (mut hash, mut received) = (Sha256::new(), 0);
    while received <= size
        && let Some(chunk) = response
            .chunk()
            .await
            .map_err(reqwest::Error::without_url)?
    {
        received += chunk.len() as u64;
        hash.update(&chunk);
        draft.write_all(&chunk)?;
        meter.set(received / MEGABYTE);
    }
    ensure!(
        hex(&hash.finalize()) == digest,
        "what came has the wrong digest, and was thrown away; check HF_ENDPOINT and any proxy, and try again"
    );
    draft.persist(file)?;
    Ok(())
}

fn sha256(path: &Path) -> Result<String> {
    let mut file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex(&hash.finalize())),
            read => hash.update(&buffer[..read]),
        }
    }
}

#[cfg(feature = "embedder")]
mod encoder {
    pub use labelmill_learn::Encoder;
}

/// Without the feature, [`LocalModel::find`] refuses before any of this is reached.
#[cfg(not(feature = "embedder"))]
mod encoder {
    pub enum Encoder {}

    impl Encoder {
        pub const FILES: [&str; 0] = [];

        pub fn open(_: &std::path::Path) -> anyhow::Result<Self> {
            anyhow::bail!("it was not built in")
        }

        pub fn embed(&self, _: &[&str]) -> Vec<Vec<f32>> {
            match *self {}
        }
    }
}
