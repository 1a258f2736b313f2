//! What labelmill learns by itself: sentence embeddings, a classifier, which rows resemble each other,
//! and which rows a cascade should ask about next. It knows nothing of tables or HTTP.

mod classifier;
mod embedding;
#[cfg(feature = "encoder")]
mod encoder;
mod features;
mod matrix;
mod rounds;
mod similarity;

pub use classifier::{
    Classifier, MAX_TRAINING_ROWS, MIN_TRAINING_ROWS, Prediction, TooLittle, Trainer,
};
pub use embedding::Embedding;
#[cfg(feature = "encoder")]
pub use encoder::{Encoder, EncoderError};
pub use features::Text;
pub use rounds::{Goal, Rounds};
pub use similarity::Index;
