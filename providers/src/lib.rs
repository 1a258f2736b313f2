//! One neutral request and reply for the language-model APIs that labelmill speaks.
//!
//! [`Settings`] and an [`Env`] resolve to an [`Endpoint`], which contacts nothing. A [`Client`] adds the
//! credential and makes one HTTP request for each call; retries and pacing are the caller's.

// What is public is promised for good, so it must be able to grow.
#![warn(clippy::exhaustive_enums, clippy::exhaustive_structs)]

mod address;
mod attachment;
mod classify;
mod client;
mod control;
mod credential;
mod dialect;
mod endpoint;
mod env;
mod fault;
mod hints;
mod inventory;
mod mask;
mod message;
mod model;
mod network;
mod plan;
mod platform;
mod preset;
mod settings;
mod template;
mod token;

pub use address::is_loopback;
pub use attachment::{Attachment, MediaProfile, MediaType};
pub use client::{
    BatchLimits, BatchResults, BatchStatus, BatchTrace, Client, Embeddings, Prepared, RequestSize,
    StagedBatch,
};
pub use dialect::Dialect;
pub use endpoint::Endpoint;
pub use env::{Env, is_credential};
pub use fault::{Allowance, Fault, FaultKind, RateHints};
pub use inventory::{ProviderInfo, providers};
pub use message::{Finish, Reply, Request, Tier, TokenLogprob, Usage};
pub use model::Model;
pub use settings::{Controls, Settings, SetupError};
pub use token::Login;
