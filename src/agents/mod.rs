//! Programs that answer or score in a model's place, the sandboxes that confine them, and tasks in containers.

pub mod container;
pub mod harness;
pub mod isolation;
mod preset;
mod program;
pub mod sandbox;
pub mod status;
pub mod tasks;
