//! BERT's forward pass. The texts of a batch lie end to end, so no work is spent on padding.

use std::io;
use std::path::Path;

use rten_gemm::{BiasVector, GemmExecutor, GemmInputB, PackedBMatrix};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Gelu, Normalize, NormalizeOptions, Softmax, Sum, SumSquareSub};
use serde::Deserialize;

use super::weights::Weights;
use crate::matrix::{Options, View, multiply_into};

/// What is needed of `config.json`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    model_type: String,
    hidden_act: String,
    position_embedding_type: Option<String>,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    type_vocab_size: usize,
    layer_norm_eps: f32,
    pub max_position_embeddings: usize,
    pub vocab_size: usize,
}

impl Config {
    pub fn checked(self) -> Result<Self, String> {
        let is_absolute = self
            .position_embedding_type
            .as_ref()
            .is_none_or(|kind| kind == "absolute");
        if self.model_type != "bert" || self.hidden_act != "gelu" || !is_absolute {
            return Err(format!(
                "only plain BERT models run here, such as MiniLM, E5, BGE and GTE, and this is a variant of {:?}",
                self.model_type
            ));
        }
        let sizes = [
            self.hidden_size,
            self.intermediate_size,
            self.num_attention_heads,
            self.type_vocab_size,
        ];
        if sizes.contains(&0)
            || self.max_position_embeddings < 2
            || !self.hidden_size.is_multiple_of(self.num_attention_heads)
        {
            return Err("its sizes are missing or do not fit together".to_owned());
        }
        Ok(self)
    }
}

pub struct Bert {
    width: usize,
    heads: usize,
    words: Vec<f32>,
    positions: Vec<f32>,
    /// Only the first token type is used.
    types: Vec<f32>,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

struct Layer {
    query_key_value: Linear,
    attention_output: Linear,
    attention_norm: LayerNorm,
    intermediate: Linear,
    output: Linear,
    output_norm: LayerNorm,
}

struct Linear {
    weights: PackedBMatrix<f32>,
    bias: Vec<f32>,
}

struct LayerNorm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Bert {
    pub fn load(config: &Config, path: &Path) -> Result<Self, String> {
        Weights::open(path)
            .and_then(|file| Self::read(config, &file))
            .map_err(|error| error.to_string())
    }

    fn read(config: &Config, file: &Weights) -> io::Result<Self> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        let norm = |name: &str| {
            io::Result::Ok(LayerNorm {
                scale: file.tensor(&format!("{name}.LayerNorm.weight"), &[width])?,
                bias: file.tensor(&format!("{name}.LayerNorm.bias"), &[width])?,
                epsilon: config.layer_norm_eps,
            })
        };
        let layer = |number: usize| {
            let layer = format!("encoder.layer.{number}");
            // Several maps of one input become one product.
            let linear = |names: &[&str], inputs: usize, outputs: usize| {
                let (mut weights, mut bias) = (Vec::new(), Vec::new());
                for name in names {
                    weights.extend(
                        file.tensor(&format!("{layer}.{name}.weight"), &[outputs, inputs])?,
                    );
                    bias.extend(file.tensor(&format!("{layer}.{name}.bias"), &[outputs])?);
                }
                let weights = View::from_data([bias.len(), inputs], &weights[..]);
                let weights = GemmExecutor::<f32>::new().prepack_b(weights.transposed());
                io::Result::Ok(Linear { weights, bias })
            };
            let attention = [
                "attention.self.query",
                "attention.self.key",
                "attention.self.value",
            ];
            Ok(Layer {
                query_key_value: linear(&attention, width, width)?,
                attention_output: linear(&["attention.output.dense"], width, width)?,
                attention_norm: norm(&format!("{layer}.attention.output"))?,
                intermediate: linear(&["intermediate.dense"], width, inner)?,
                output: linear(&["output.dense"], inner, width)?,
                output_norm: norm(&format!("{layer}.output"))?,
            })
        };
        let table = |name: &str, rows| {
            file.tensor(
                &format!("embeddings.{name}_embeddings.weight"),
                &[rows, width],
            )
        };
        Ok(Self {
            width,
            heads: config.num_attention_heads,
            words: table("word", config.vocab_size)?,
            positions: table("position", config.max_position_embeddings)?,
            types: table("token_type", config.type_vocab_size)?,
            norm: norm("embeddings")?,
            layers: (0..config.num_hidden_layers)
                .map(layer)
                .collect::<io::Result<_>>()?,
        })
    }

    /// The numbers in a token's state.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The last layer's state of every token, one after another.
    pub fn run(&self, sequences: &[Vec<u32>]) -> Vec<f32> {
        let width = self.width;
        let mut states = Vec::new();
        for (position, &token) in sequences
            .iter()
            .flat_map(|tokens| tokens.iter().enumerate())
        {
            let word = &self.words[token as usize * width..][..width];
            let parts = word
                .iter()
                .zip(&self.positions[position * width..])
                .zip(&self.types);
            states.extend(parts.map(|((word, position), kind)| word + position + kind));
        }
        self.norm.apply(&mut states);
        let tokens = states.len() / width;
        let inner = self
            .layers
            .first()
            .map_or(0, |layer| layer.intermediate.bias.len());
        let mut scratch = vec![0.0; tokens * inner.max(3 * width)];
        let mut context = vec![0.0; states.len()];
        for layer in &self.layers {
            let projected = &mut scratch[..tokens * 3 * width];
            layer.query_key_value.apply(&states, projected, 0.0);
            let mut start = 0;
            for sequence in sequences {
                let end = start + sequence.len() * width;
                self.attend(&projected[3 * start..3 * end], &mut context[start..end]);
                start = end;
            }
            layer.attention_output.apply(&context, &mut states, 1.0);
            layer.attention_norm.apply(&mut states);
            let expanded = &mut scratch[..tokens * inner];
            layer.intermediate.apply(&states, expanded, 0.0);
            Gelu {}.map_mut(expanded);
            layer.output.apply(expanded, &mut states, 1.0);
            layer.output_norm.apply(&mut states);
        }
        states
    }

    /// Self-attention within one text. `projected` has each token's query, key and value side by side.
    fn attend(&self, projected: &[f32], context: &mut [f32]) {
        let (tokens, size) = (context.len() / self.width, self.width / self.heads);
        let projected = View::from_data([tokens, 3 * self.width], projected);
        let (mut scores, mut mixed) = (vec![0.0; tokens * tokens], vec![0.0; tokens * size]);
        for head in (0..self.width).step_by(size) {
            let [query, key, value] = [0, 1, 2].map(|part| {
                let start = part * self.width + head;
                projected.slice((.., start..start + size))
            });
            let scaled = Options {
                alpha: (size as f32).sqrt().recip(),
                ..Options::default()
            };
            multiply_into(
                &mut scores,
                query,
                GemmInputB::Unpacked(key.transposed()),
                scaled,
            );
            for row in scores.chunks_mut(tokens) {
                Softmax::new_mut(row).dispatch();
            }
            let weights = View::from_data([tokens, tokens], &scores[..]);
            multiply_into(
                &mut mixed,
                weights,
                GemmInputB::Unpacked(value),
                Options::default(),
            );
            for (to, from) in context.chunks_mut(self.width).zip(mixed.chunks(size)) {
                to[head..head + size].copy_from_slice(from);
            }
        }
    }
}

impl Linear {
    /// `out = input · weights + bias + residual · out`
    fn apply(&self, input: &[f32], out: &mut [f32], residual: f32) {
        let tokens = out.len() / self.bias.len();
        let input = View::from_data([tokens, input.len() / tokens], input);
        let options = Options {
            beta: residual,
            bias: Some(BiasVector::Row(&self.bias)),
            ..Options::default()
        };
        multiply_into(out, input, GemmInputB::Packed(&self.weights), options);
    }
}

impl LayerNorm {
    fn apply(&self, states: &mut [f32]) {
        let width = self.scale.len();
        for state in states.chunks_mut(width) {
            let mean = Sum::new(state).dispatch() / width as f32;
            let variance = SumSquareSub::new(state, mean).dispatch() / width as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.scale),
                bias: 0.0,
                element_bias: Some(&self.bias),
            };
            Normalize::new_mut(state, options).dispatch();
        }
    }
}
