//! Options of the embedder.

use super::Mark::*;
use super::option::options;
use super::{Job, usage, values};
use crate::error::Result;

options! {
    /// What turns texts into vectors, for the baseline and for similar examples.
    pub struct Embedding ("Embeddings") {
        /// Give the baseline and --few_shot_similar embeddings: local, local:multilingual, local:FOLDER or PROVIDER:MODEL
        #[option(value("EMBEDDER"), normalized(embedder), marks(&[NotForHarness]))]
        pub embedder: Option<String>,
        /// The address of the embedder's provider [default: the run's, if it is the same provider]
        #[option(value("URL"), parent("embedder"))]
        pub embedder_base_url: Option<String>,
        /// The dollars that you pay for a million embedded tokens
        #[option(value("USD"), at_least(0), parent("embedder"))]
        pub embedder_price: Option<f64>,
    }
}

fn embedder(text: &str) -> Result<String, String> {
    match text.trim().split_once(':') {
        None if text.trim().eq_ignore_ascii_case("local") => Ok("local".to_owned()),
        // One letter before the colon is a Windows drive.
        Some((provider, model)) if provider.len() > 1 && !model.is_empty() => {
            Ok(format!("{}:{model}", values::lower_case(provider)?))
        }
        _ => Err("give local, local:multilingual, local:FOLDER, or PROVIDER:MODEL as in openai:text-embedding-3-small".to_owned()),
    }
}

impl Job {
    /// Refuses an embedder that nothing would use.
    pub(crate) fn check_embedder(&self) -> Result<()> {
        let is_used = self.connection.is_baseline() || self.prompting.few_shot_similar > 0;
        match self.embedding.embedder {
            Some(_) if !is_used => Err(usage(
                "--embedder serves the baseline classifier and --few_shot_similar, and this run has neither: \
                 add --few_shot_similar N, or put the baseline first with --provider baseline --escalate_model MODEL",
            )),
            _ => Ok(()),
        }
    }

    /// The settings with which an embeddings API is reached.
    pub(crate) fn of_embedder(&self, provider: &str, model: &str) -> Result<Self> {
        let mut embedder = Self {
            pacing: self.pacing.clone(),
            ..Self::default()
        };
        let (address, stronger) = (&self.embedding.embedder_base_url, self.escalated()?);
        let is_same_place = |job: &&Self| {
            job.connection.provider() == provider
                && (address.is_none() || *address == job.connection.base_url)
        };
        // A model's key never follows the embedder to another address.
        match [self].into_iter().chain(&stronger).find(is_same_place) {
            Some(job) => {
                embedder.connection = job.connection.clone();
                embedder.experiment.keys = job.experiment.keys.clone();
            }
            None => {
                let connection = &mut embedder.connection;
                connection.provider = Some(provider.to_owned());
                connection.base_url = address.clone();
                connection.providers = self.connection.providers.clone();
                connection.allow_insecure_http = self.connection.allow_insecure_http;
                connection.no_auth = self.connection.no_auth && address.is_some();
            }
        }
        embedder.connection.model = Some(model.to_owned());
        embedder.spending.prices = self.spending.prices.clone();
        embedder.spending.price = self.embedding.embedder_price.map(|usd| format!("{usd},0"));
        Ok(embedder)
    }
}
