//! Programs that answer or score in a model's place, and the sandboxes that confine them.

pub mod harness;
pub mod isolation;
pub mod sandbox;
