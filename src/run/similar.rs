//! `--few_shot_similar`: shows each row the labelled rows that are most like it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use labelmill_codebook::{Annotation, Demo, Item, Preamble, Reading, Task, TaskKind};
use labelmill_learn::{Index, MAX_TRAINING_ROWS, Text};
use labelmill_providers::{Reply, Request};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::embedder::Texts;
use super::plan::draw;
use crate::dataset::Dataset;
use crate::job::{Job, usage};

const FOLDS: u64 = 5;

/// Another task, whose requests gain examples of their own.
pub struct Similar {
    inner: Arc<dyn Task>,
    count: usize,
    kind: TaskKind,
    /// One for each text, with its [`Item::text_key`].
    pool: Vec<(u64, Demo)>,
    /// By text key, for the input's gold rows, which are scored. Those of one fold never see each other.
    folds: HashMap<u64, u8>,
    /// Estimates and previews come before any embedding, and go by this.
    by_ngrams: OnceLock<(Arc<Texts>, Index)>,
    by_embeddings: OnceLock<(Arc<Texts>, Index)>,
}

impl Similar {
    /// The examples are the gold rows of `source`, which may be the input.
    pub fn new(inner: Arc<dyn Task>, job: &Job, input: &Dataset, source: &Dataset) -> Result<Self> {
        ensure!(
            input.kind() != TaskKind::Problem,
            usage("--few_shot_similar is for labels; problems take --few_shot_examples")
        );
        ensure!(
            source.gold_count() > 0,
            usage(
                "--few_shot_similar needs labelled rows, and the input has none; give some with --few_shot_file or --gold"
            )
        );
        let seed = job.rows.random_seed;
        let mut places = vec![0_u32; source.len()];
        (0..)
            .zip(draw(source, seed))
            .for_each(|(place, row)| places[row] = place);
        let mut pool = HashMap::new();
        for example in source.examples()? {
            let example = example?;
            // Of very many labelled rows, a random sample is kept.
            let rank = places[example.index] as usize * source.gold_count() / source.len();
            if !example.gold.is_empty()
                && source.has_text(example.index)
                && rank < MAX_TRAINING_ROWS
            {
                pool.entry(example.text_key()).or_insert(Demo {
                    item: example.item,
                    gold: example.gold,
                });
            }
        }
        let mut pool: Vec<_> = pool.into_iter().collect();
        pool.sort_unstable_by_key(|(key, _)| *key);

        let cluster_column = job
            .scoring
            .cluster_by
            .as_deref()
            .and_then(|name| input.column(name));
        let mut folds = HashMap::new();
        for example in input.examples()? {
            let example = example?;
            if !example.gold.is_empty() {
                let (key, cluster) = (
                    example.text_key(),
                    cluster_column.and_then(|column| example.cells.get(column)),
                );
                let unit = cluster
                    .filter(|cell| !cell.is_empty())
                    .map_or(key.to_le_bytes().to_vec(), |cell| cell.into());
                // A text that occurs in several clusters belongs to the folds of them all.
                *folds.entry(key).or_default() |= 1 << (xxh3_64_with_seed(&unit, seed) % FOLDS);
            }
        }
        let (count, kind) = (job.prompting.few_shot_similar, input.kind());
        Ok(Self {
            inner,
            count,
            kind,
            pool,
            folds,
            by_ngrams: OnceLock::new(),
            by_embeddings: OnceLock::new(),
        })
    }

    /// The rows that can be shown.
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.pool.iter().map(|(_, demo)| &demo.item)
    }

    /// A hash of those rows and their answers.
    pub fn digest(&self) -> String {
        let add = |digest: u64, (key, demo): &(u64, Demo)| {
            xxh3_64_with_seed(
                serde_json::json!(demo.gold).to_string().as_bytes(),
                digest ^ key,
            )
        };
        format!("{:016x}", self.pool.iter().fold(0, add))
    }

    /// From now on, nearness goes by these embeddings too.
    pub fn use_embeddings(&self, texts: Arc<Texts>) {
        self.by_embeddings.get_or_init(|| self.index(texts));
    }

    fn index(&self, texts: Arc<Texts>) -> (Arc<Texts>, Index) {
        let pool: Vec<Text> = self.items().map(|item| texts.of(item)).collect();
        (texts, Index::new(&pool.iter().collect::<Vec<_>>()))
    }

    /// The nearest comes last, next to the row.
    fn examples(&self, item: &Item) -> Vec<&Demo> {
        let by_ngrams = || {
            self.by_ngrams
                .get_or_init(|| self.index(Texts::without_embeddings(self.kind).into()))
        };
        let (texts, index) = self.by_embeddings.get().unwrap_or_else(by_ngrams);
        let folds = |key: u64| self.folds.get(&key).copied().unwrap_or(0);
        let own_key = item.text_key();
        let own_folds = folds(own_key);
        let is_allowed = |place: usize| {
            let key = self.pool[place].0;
            key != own_key && (own_folds == 0 || own_folds & folds(key) == 0)
        };
        let nearest = index.nearest(&texts.of(item), self.count, is_allowed);
        nearest
            .into_iter()
            .rev()
            .map(|place| &self.pool[place].1)
            .collect()
    }
}

impl Task for Similar {
    fn request(&self, item: &Item, known: &Annotation) -> Request {
        self.inner.request_after(&self.examples(item), item, known)
    }

    fn read(&self, item: &Item, known: &Annotation, reply: &Reply) -> Reading {
        self.inner.read(item, known, reply)
    }

    fn expected(&self) -> String {
        self.inner.expected()
    }

    fn preamble(&self) -> &Preamble {
        self.inner.preamble()
    }
}
