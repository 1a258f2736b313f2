//! A text's direction in an embedding space, at one byte for each dimension.

use std::sync::Arc;

/// A sentence embedding. Only its direction is kept, and clones share their memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Embedding(Arc<[i8]>);

impl Embedding {
    /// Rounds a vector, of any length, to 255 levels.
    pub fn new(vector: &[f32]) -> Self {
        let largest = vector
            .iter()
            .fold(f32::MIN_POSITIVE, |largest, value| value.abs().max(largest));
        let level = |value: &f32| (value / largest * 127.0).round() as i8;
        Self(vector.iter().map(level).collect())
    }

    /// The reverse of [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.iter().map(|byte| byte.cast_signed()).collect())
    }

    /// One byte for each dimension.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().map(|level| level.cast_unsigned()).collect()
    }

    /// How many numbers it has.
    pub fn dimensions(&self) -> usize {
        self.0.len()
    }

    /// Writes it at unit length.
    pub(crate) fn write(&self, to: &mut [f32]) {
        for (to, &level) in to.iter_mut().zip(&*self.0) {
            *to = level.into();
        }
        crate::matrix::normalize(to);
    }
}
