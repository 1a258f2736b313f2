//! `--embedder`: gives each text of a run its embedding, from the cache, a local model or an API.

mod api;
mod cache;
mod local;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context as _, Result, bail, ensure};
use labelmill_codebook::{Item, TaskKind};
use labelmill_learn::{Embedding, Text};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_128;

use self::cache::Cache;
use self::local::LocalModel;
use super::{CheckedJob, Context, Link, Model, Session};
use crate::events::Progress;
use crate::figures::counted;
use crate::job::{Job, usage};
use crate::record::Example;
use std::sync::Arc;

/// The most texts that wait in memory for their embeddings.
const MAX_WAITING: usize = 8192;

/// The embedder of a run.
pub enum Embedder {
    Local(LocalModel),
    Api(Box<Model>),
}

/// What the classifier reads of a run's rows: their texts, and any embeddings.
pub struct Texts {
    kind: TaskKind,
    /// By [`key`].
    embeddings: HashMap<u128, Embedding>,
}

impl Texts {
    pub fn without_embeddings(kind: TaskKind) -> Self {
        Self {
            kind,
            embeddings: HashMap::new(),
        }
    }

    pub fn has_embeddings(&self) -> bool {
        !self.embeddings.is_empty()
    }

    pub fn of(&self, item: &Item) -> Text {
        let text = match self.kind {
            TaskKind::Span => Text::span(&item.left, &item.node, &item.right, &item.info),
            TaskKind::Text | TaskKind::Problem => Text::whole(&item.node, &item.info),
        };
        let embedding = self.embeddings.get(&key(text.words())).cloned();
        text.with_embedding(embedding)
    }
}

fn key(words: &str) -> u128 {
    xxh3_128(words.as_bytes())
}

impl Embedder {
    /// It needs no key and contacts nothing.
    pub fn resolve(job: &Job, context: &Context) -> Result<Option<Self>> {
        let Some(name) = &job.embedding.embedder else {
            return Ok(None);
        };
        job.check_embedder()?;
        Ok(Some(match name.split_once(':').unwrap_or((name, "")) {
            ("local", model) => Self::Local(LocalModel::find(model, &context.env)?),
            (provider, model) => {
                let model = Model::find(&job.of_embedder(provider, model)?, context)
                    .context("the embedder")?;
                if model
                    .endpoint()
                    .and_then(|endpoint| endpoint.max_embedding_texts())
                    .is_none()
                {
                    bail!(usage(format!(
                        "{provider} has no embeddings; name another provider, or --embedder local"
                    )));
                }
                Self::Api(model.into())
            }
        }))
    }

    /// The model behind an API.
    pub fn remote(&self) -> Option<&Model> {
        match self {
            Self::Local(_) => None,
            Self::Api(model) => Some(model),
        }
    }

    /// Tells this embedder's vectors from those of any other.
    pub fn identity(&self) -> String {
        match self {
            Self::Local(model) => model.identity.clone(),
            Self::Api(model) => {
                let address = model
                    .endpoint()
                    .map(|endpoint| endpoint.base_url())
                    .unwrap_or_default();
                format!("{} at {address}", model.job.connection.model())
            }
        }
    }

    /// A hash of the files of a model that the user keeps, whose name does not pin them.
    pub fn digest(&self) -> Option<&str> {
        match self {
            Self::Local(model) if model.is_users() => Some(&model.identity),
            _ => None,
        }
    }

    /// Downloads what is missing of a local model.
    pub async fn fetch(&self, job: &Job, link: &Link) -> Result<()> {
        match self {
            Self::Local(model) => model.fetch(job.connection.allow_insecure_http, link).await,
            Self::Api(_) => Ok(()),
        }
    }
}

/// Reports how far some work other than labelling has got, and its end when it is dropped.
struct Meter<'a> {
    link: &'a Link,
    progress: Progress,
    started: Instant,
}

impl<'a> Meter<'a> {
    fn start(link: &'a Link, activity: &'static str, total: u64) -> Self {
        let progress = Progress {
            activity: Some(activity),
            total,
            ..Progress::default()
        };
        Self {
            link,
            progress,
            started: Instant::now(),
        }
    }

    fn set(&mut self, done: u64) {
        self.progress.done = done;
        self.progress.rows_per_second =
            done as f64 / self.started.elapsed().as_secs_f64().max(1e-6);
        self.link.reporter.progress(self.progress.clone());
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.progress.has_ended = true;
        self.set(self.progress.done);
    }
}

/// Every item that the classifier or the choice of examples will read.
fn items<'a>(plan: &'a CheckedJob) -> Result<impl Iterator<Item = Result<Item>> + 'a> {
    let is_read = |example: &Example| {
        plan.is_chosen(example.index)
            || plan.job.connection.is_baseline() && !example.gold.is_empty()
    };
    let own = plan
        .dataset
        .examples()?
        .filter(move |example| example.as_ref().map_or(true, is_read));
    let examples = plan.similar.iter().flat_map(|similar| similar.items());
    Ok(own
        .map(|example| Ok(example?.item))
        .chain(examples.cloned().map(Ok)))
}

impl Session<'_> {
    /// What the classifier reads of the run's rows.
    pub fn texts(&self) -> Arc<Texts> {
        let plain = || Texts::without_embeddings(self.plan.dataset.kind()).into();
        self.embedded.get().map_or_else(plain, Arc::clone)
    }

    /// Embeds the run's texts, for [`Self::texts`] and for the choice of examples. It ends early if the run stops.
    pub async fn embed(&self, embedder: &Embedder) -> Result<()> {
        let (plan, files) = (self.plan, self.files.as_ref());
        let file = files.map(|files| files.log.with_file_name(cache::FILE_NAME));
        let cache = Rc::new(Cache::open(file.as_deref(), &embedder.identity())?);
        let mut texts = Texts::without_embeddings(plan.dataset.kind());
        let mut missing = HashSet::new();
        for item in items(plan)? {
            let text = texts.of(&item?);
            let key = key(text.words());
            if !text.words().is_empty()
                && !texts.embeddings.contains_key(&key)
                && !missing.contains(&key)
            {
                match cache.get(key)? {
                    Some(embedding) => drop(texts.embeddings.insert(key, embedding)),
                    None => drop(missing.insert(key)),
                }
            }
        }
        if !missing.is_empty() {
            let name = plan.job.embedding.embedder.as_deref().unwrap_or_default();
            tracing::info!(
                "Embedding {} with {name}",
                counted(missing.len() as u64, "text")
            );
            let work = self.embed_missing(embedder, missing, &cache, &mut texts);
            self.attend(work).await?;
        }
        let mut lengths = texts.embeddings.values().map(Embedding::dimensions);
        let first = lengths.next();
        ensure!(
            lengths.all(|length| Some(length) == first),
            "the embedder's vectors differ in length, so its model has changed; delete {} and run again",
            file.unwrap_or_default().display()
        );
        let figures = json!({
            "name": plan.job.embedding.embedder,
            "texts": texts.embeddings.len(),
            "dimensions": first,
            "usage": self.store.noted(crate::journal::EmbeddingUsage::NOTE),
        });
        self.store
            .note("metrics_embedder", json!({ "embedder": figures }))?;
        let texts = self.embedded.get_or_init(|| texts.into());
        if let Some(similar) = &plan.similar {
            similar.use_embeddings(Arc::clone(texts));
        }
        Ok(())
    }

    async fn embed_missing(
        &self,
        embedder: &Embedder,
        mut missing: HashSet<u128>,
        cache: &Rc<Cache>,
        texts: &mut Texts,
    ) -> Result<()> {
        let total = missing.len();
        let mut meter = Meter::start(self.link, "Embedding", total as u64);
        let (mut items, mut waiting, mut done) = (items(self.plan)?, Vec::new(), 0);
        while !missing.is_empty() && !self.stop.is_ordered() {
            let text = texts.of(&items
                .next()
                .context("the input has changed while it was read")??);
            if missing.remove(&key(text.words())) {
                waiting.push(text.words().to_owned());
            }
            if waiting.len() < MAX_WAITING && !missing.is_empty() {
                continue;
            }
            let mut keep = |embedded: Vec<(u128, Embedding)>| {
                done += embedded.len() as u64;
                meter.set(done);
                texts.embeddings.extend(embedded);
            };
            let words = std::mem::take(&mut waiting);
            match embedder {
                Embedder::Local(model) => model.embed(words, cache, &self.stop, &mut keep).await?,
                Embedder::Api(model) => api::embed(self, model, words, cache, &mut keep).await?,
            }
        }
        Ok(())
    }
}

/// Rounds the vectors of some texts, and gives each its key.
fn keyed(texts: &[String], vectors: &[Vec<f32>]) -> Vec<(u128, Embedding)> {
    let pairs = texts.iter().zip(vectors);
    pairs
        .map(|(words, vector)| (key(words), Embedding::new(vector)))
        .collect()
}
