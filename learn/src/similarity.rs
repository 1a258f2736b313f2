//! How much a text resembles each of a set of texts: by shared n-grams, and by embeddings if they have any.

use rayon::prelude::*;
use rten_gemm::{GemmExecutor, GemmInputB, PackedBMatrix};
use rten_simd::SimdUnaryOp;
use rten_tensor::prelude::*;
use rten_vecmath::Exp;

use crate::features::{Text, Vocabulary};
use crate::matrix::{Matrix, Options, View, multiply_into, normalize};

/// The similarity of two embeddings is `exp(SHARPNESS · (cosine − 1))`.
const SHARPNESS: f32 = 1.0;
/// The weight of the n-grams' inner product beside it; that of a whole text with itself is about 1.7.
const NGRAM_WEIGHT: f32 = 0.3;
/// Texts that one thread compares at a time.
pub const CHUNK: usize = 128;

/// Texts to compare others with. The similarity is a positive definite kernel.
pub struct Index {
    rows: usize,
    vocabulary: Vocabulary,
    /// By feature: the rows that have it.
    postings: Vec<Postings>,
    embeddings: Option<Embeddings>,
}

enum Postings {
    /// Rows and their values.
    Sparse(Vec<(u32, f32)>),
    /// A value for every row. Vector instructions make this the faster form for a common feature.
    Dense(Vec<f32>),
}

struct Embeddings {
    /// Taken off every vector, since some models put all texts in one narrow cone.
    mean: Vec<f32>,
    /// A column for each row.
    columns: PackedBMatrix<f32>,
}

impl Index {
    /// A text that lacks an embedding, where others have one, is no nearer to any of them.
    pub fn new(texts: &[&Text]) -> Self {
        let (vocabulary, vectors) = Vocabulary::learn(texts);
        let mut lists = vec![Vec::new(); vocabulary.features()];
        for (row, vector) in (0_u32..).zip(vectors) {
            for (feature, value) in vector {
                lists[feature as usize].push((row, value * NGRAM_WEIGHT));
            }
        }
        let rows = texts.len();
        let postings = |list: Vec<(u32, f32)>| {
            if list.len() * 12 < rows {
                return Postings::Sparse(list);
            }
            let mut values = vec![0.0; rows];
            list.iter()
                .for_each(|&(row, value)| values[row as usize] += value);
            Postings::Dense(values)
        };
        let first = texts.iter().find_map(|text| text.embedding.as_ref());
        Self {
            rows,
            vocabulary,
            postings: lists.into_iter().map(postings).collect(),
            embeddings: first.map(|first| Embeddings::new(texts, first.dimensions().max(1))),
        }
    }

    /// The places of the `count` texts most like `text` among those that `is_allowed`, the nearest first.
    pub fn nearest(
        &self,
        text: &Text,
        count: usize,
        is_allowed: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let mut similarities = vec![0.0; self.rows];
        self.compare_into(&[text], &mut similarities);
        let by_nearness =
            |a: &usize, b: &usize| similarities[*b].total_cmp(&similarities[*a]).then(a.cmp(b));
        let mut places: Vec<usize> = (0..self.rows).filter(|&place| is_allowed(place)).collect();
        if places.len() > count {
            places.select_nth_unstable_by(count, by_nearness);
            places.truncate(count);
        }
        places.sort_unstable_by(by_nearness);
        places
    }

    /// A row of similarities for each of `texts`.
    pub(crate) fn compare(&self, texts: &[&Text]) -> Matrix {
        let mut out = vec![0.0; texts.len() * self.rows];
        out.par_chunks_mut(CHUNK * self.rows)
            .zip(texts.par_chunks(CHUNK))
            .for_each(|(out, texts)| self.compare_into(texts, out));
        Matrix::from_data([texts.len(), self.rows], out)
    }

    fn compare_into(&self, texts: &[&Text], out: &mut [f32]) {
        if let Some(Embeddings { mean, columns }) = &self.embeddings {
            let vectors = centred(texts, mean);
            let vectors = View::from_data([texts.len(), mean.len()], &vectors[..]);
            multiply_into(
                out,
                vectors,
                GemmInputB::Packed(columns),
                Options::default(),
            );
            out.iter_mut()
                .for_each(|cosine| *cosine = SHARPNESS * (*cosine - 1.0));
            Exp {}.map_mut(out);
        }
        for (text, out) in texts.iter().zip(out.chunks_mut(self.rows.max(1))) {
            for (feature, value) in self.vocabulary.vector(text) {
                match &self.postings[feature as usize] {
                    Postings::Sparse(list) => list
                        .iter()
                        .for_each(|&(row, other)| out[row as usize] += value * other),
                    Postings::Dense(others) => out
                        .iter_mut()
                        .zip(others)
                        .for_each(|(sum, other)| *sum += value * other),
                }
            }
        }
    }
}

impl Embeddings {
    fn new(texts: &[&Text], dimensions: usize) -> Self {
        let mut mean = vec![0.0; dimensions];
        for vector in centred(texts, &mean.clone()).chunks(dimensions) {
            mean.iter_mut()
                .zip(vector)
                .for_each(|(mean, value)| *mean += value / texts.len() as f32);
        }
        let vectors = Matrix::from_data([texts.len(), dimensions], centred(texts, &mean));
        let columns = GemmExecutor::<f32>::new().prepack_b(vectors.transposed());
        Self { mean, columns }
    }
}

/// The embeddings less `mean`, at unit length, one after another. A missing one is zero.
fn centred(texts: &[&Text], mean: &[f32]) -> Vec<f32> {
    let mut vectors = vec![0.0; texts.len() * mean.len()];
    for (text, vector) in texts.iter().zip(vectors.chunks_mut(mean.len())) {
        if let Some(embedding) = &text.embedding {
            embedding.write(vector);
            vector
                .iter_mut()
                .zip(mean)
                .for_each(|(value, mean)| *value -= mean);
            normalize(vector);
        }
    }
    vectors
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Embedding;

    #[test]
    fn the_nearest_texts_come_first() {
        let words = ["my card is lost", "the fee is high", "lost cards", "a dog"];
        let texts = words.map(|words| Text::whole(words, ""));
        let query = Text::whole("I lost my card", "");
        let index = Index::new(&texts.each_ref());
        assert_eq!(index.nearest(&query, 2, |_| true), [0, 2]);
        assert_eq!(index.nearest(&query, 1, |place| place != 0), [2]);
        assert!(Index::new(&[]).nearest(&query, 3, |_| true).is_empty());

        let embed = |text: Text, x| text.with_embedding(Some(Embedding::new(&[x, 1.0 - x])));
        let texts: Vec<_> = texts
            .into_iter()
            .zip([0.0, 0.0, 0.0, 1.0])
            .map(|(text, x)| embed(text, x))
            .collect();
        let index = Index::new(&texts.iter().collect::<Vec<_>>());
        assert_eq!(
            index.nearest(&embed(Text::whole("puppy", ""), 0.9), 1, |_| true),
            [3]
        );
    }
}
