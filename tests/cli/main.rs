//! The binary, driven as a user would.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod agreement;
mod baseline;
mod batch_jobs;
mod budget;
mod caches;
mod cascade;
mod compare;
mod control;
mod cost;
mod crash;
mod dashboard;
mod dialects;
mod estimate;
mod evidence;
mod experiments;
mod experiments_benchmarks;
mod experiments_config;
mod experiments_scorers;
mod exports;
mod faults;
mod files;
mod flags;
mod formats;
mod gold;
mod guide;
mod harness;
mod hopeless;
mod hub;
mod install;
mod models;
mod overwriting;
mod own_data;
mod packing;
mod pinned;
mod replies;
mod report;
mod resume;
mod run;
mod sandbox;
mod secrets;
mod shards;
mod support;
mod validators;
