//! Runs a sentence-transformers model of the BERT architecture, from the files in which it is published.

mod bert;
mod tokenizer;
mod weights;

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use self::bert::Bert;
use self::tokenizer::Tokenizer;
use crate::matrix::normalize;

/// Tokens that one thread takes through the model together; their activations stay in its cache.
const BATCH_TOKENS: usize = 384;

/// A file of a model that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct EncoderError {
    path: PathBuf,
    problem: String,
}

/// Turns texts into embeddings.
pub struct Encoder {
    tokenizer: Tokenizer,
    bert: Bert,
    max_tokens: usize,
    lowercases: bool,
    /// Whether a text's vector is that of its first token, and not the mean of all.
    takes_first_token: bool,
}

#[derive(Deserialize)]
struct SentenceConfig {
    max_seq_length: usize,
    #[serde(default)]
    do_lower_case: bool,
}

#[derive(Deserialize)]
struct Pooling {
    pooling_mode_cls_token: bool,
    pooling_mode_mean_tokens: bool,
}

impl Encoder {
    /// The files of a model's folder that are read.
    pub const FILES: [&str; 5] = [
        "config.json",
        "sentence_bert_config.json",
        "1_Pooling/config.json",
        "tokenizer.json",
        "model.safetensors",
    ];

    /// Loads the model in `folder`.
    pub fn open(folder: &Path) -> Result<Self, EncoderError> {
        let [config, sentences, pooling, tokenizer, weights] =
            Self::FILES.map(|name| folder.join(name));
        let config = read(&config, |path| json::<bert::Config>(path)?.checked())?;
        let sentences: SentenceConfig = read(&sentences, json)?;
        let takes_first_token = read(&pooling, |path| match json::<Pooling>(path)? {
            pooling if pooling.pooling_mode_cls_token != pooling.pooling_mode_mean_tokens => {
                Ok(pooling.pooling_mode_cls_token)
            }
            _ => Err("only pooling by the mean or by the first token is supported".to_owned()),
        })?;
        Ok(Self {
            tokenizer: read(&tokenizer, |path| {
                Tokenizer::new(json(path)?, config.vocab_size)
            })?,
            bert: read(&weights, |path| Bert::load(&config, path))?,
            max_tokens: sentences
                .max_seq_length
                .clamp(2, config.max_position_embeddings),
            lowercases: sentences.do_lower_case,
            takes_first_token,
        })
    }

    /// A vector of unit length for each text, computed on every core. A long text is cut at the model's limit.
    pub fn embed(&self, texts: &[&str]) -> Vec<Vec<f32>> {
        let encode = |text: &&str| match self.lowercases {
            true => self.tokenizer.encode(&text.to_lowercase(), self.max_tokens),
            false => self.tokenizer.encode(text, self.max_tokens),
        };
        let sequences: Vec<Vec<u32>> = texts.par_iter().map(encode).collect();
        let mut batches = Vec::new();
        let (mut start, mut tokens) = (0, 0);
        for (place, sequence) in sequences.iter().enumerate() {
            tokens += sequence.len();
            if tokens >= BATCH_TOKENS || place + 1 == sequences.len() {
                batches.push(&sequences[start..=place]);
                (start, tokens) = (place + 1, 0);
            }
        }
        batches
            .into_par_iter()
            .flat_map_iter(|batch| self.embed_batch(batch))
            .collect()
    }

    fn embed_batch(&self, sequences: &[Vec<u32>]) -> Vec<Vec<f32>> {
        let states = self.bert.run(sequences);
        let mut tokens = states.chunks(self.bert.width());
        let pool = |sequence: &Vec<u32>| {
            let mut vector = vec![0.0; self.bert.width()];
            for (place, token) in tokens.by_ref().take(sequence.len()).enumerate() {
                if place == 0 || !self.takes_first_token {
                    vector
                        .iter_mut()
                        .zip(token)
                        .for_each(|(sum, value)| *sum += value);
                }
            }
            normalize(&mut vector);
            vector
        };
        sequences.iter().map(pool).collect()
    }
}

fn read<T>(path: &Path, read: impl FnOnce(&Path) -> Result<T, String>) -> Result<T, EncoderError> {
    read(path).map_err(|problem| EncoderError {
        path: path.to_owned(),
        problem,
    })
}

fn json<T: DeserializeOwned>(path: &Path) -> Result<T, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    serde_json::from_slice(&bytes).map_err(|error| error.to_string())
}
