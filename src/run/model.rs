//! The model of a run: found, connected to, and made into an answerer.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use labelmill_providers::{Client, Endpoint};
use serde_json::{Map, Value};

use super::Context;
use super::cost::{self, Pricing};
use super::embedder::Embedder;
use super::validator::secret_variables;
use crate::agents::harness::Harness;
use crate::agents::tasks::ContainerTasks;
use crate::answerers::Http;
use crate::engine::pace::{Limits, Neighbours, Pacer};
use crate::engine::{Answerer, Stop};
use crate::job::{BASELINE, Configuration, Job, Scorer, usage};
use crate::prices::Price;

/// The keys of a model's metadata that `model_details` repeats at its top.
const COPIED_UP: [&str; 7] = [
    "model_source",
    "quantization",
    "context_size",
    "max_output_tokens",
    "input_cost_per_token",
    "cached_input_cost_per_token",
    "output_cost_per_token",
];

/// Runs that go to one address under the same limits share one pace.
#[derive(Default)]
pub struct Pacers {
    pacers: Mutex<HashMap<String, Arc<Pacer>>>,
    /// By base URL.
    neighbours: Mutex<HashMap<String, Neighbours>>,
}

impl Pacers {
    fn get(&self, endpoint: &Endpoint, job: &Job) -> Arc<Pacer> {
        let pacing = &job.pacing;
        let interval = Duration::from_millis(pacing.request_interval_ms);
        let limits = Limits {
            threads: pacing.threads,
            interval,
            rpm: pacing.rpm,
            tpm: pacing.tpm,
            timeout: pacing.timeout(),
        };
        // Providers limit each model by itself. A limit that the user states is for the whole command.
        let is_stated =
            pacing.threads.is_some() || pacing.rpm.or(pacing.tpm).is_some() || !interval.is_zero();
        let model = if is_stated {
            ""
        } else {
            job.connection.model()
        };
        let key = format!(
            "{} {model} {:?}",
            endpoint.base_url(),
            Limits {
                timeout: None,
                ..limits
            }
        );
        let mut all = crate::sync::lock(&self.neighbours);
        let neighbours = all
            .entry(endpoint.base_url().to_string())
            .or_default()
            .clone();
        let mut pacers = crate::sync::lock(&self.pacers);
        Arc::clone(
            pacers
                .entry(key)
                .or_insert_with(|| Pacer::new(limits, neighbours)),
        )
    }
}

pub struct Model {
    /// The log's `model_details`.
    pub details: Map<String, Value>,
    /// The run's settings; for a cascade's stronger model, its own.
    pub job: Job,
    pub stronger: Option<Box<Self>>,
    /// Absent for the baseline.
    remote: Option<Remote>,
    /// Connection flags that the baseline never checks, and that may hold a key.
    unchecked: Vec<String>,
    /// The model of an `llm_judge` scorer.
    pub judge: Option<Box<Model>>,
    pub embedder: Option<Embedder>,
    /// The program that answers in its place.
    pub harness: Option<Arc<Harness>>,
    /// Its answers are stored already, and it is asked nothing.
    pub is_absent: bool,
    /// Set if it works in containers, with or without a harness.
    pub tasks: Option<Arc<ContainerTasks>>,
}

struct Remote {
    endpoint: Endpoint,
    pacer: Arc<Pacer>,
    client: Option<Arc<Client>>,
    pricing: Pricing,
}

impl Model {
    /// Works out where the rows would go. It needs no key and contacts nothing.
    pub fn resolve(job: &Job, context: &Context) -> Result<Self> {
        let tasks = ContainerTasks::of(job, &context.env)?.map(Arc::new);
        if job.harness.is_on() {
            return Self::of_harness(job, context, tasks);
        }
        let stronger = job
            .escalated()?
            .map(|strong| Self::find(&strong, context).map(Box::new))
            .transpose()?;
        Self {
            stronger,
            tasks,
            embedder: Embedder::resolve(job, context)?,
            ..Self::find(job, context)?
        }
        .with_judge(job, context)
    }

    /// The model of stored answers, which is asked nothing.
    pub fn absent(details: Map<String, Value>, job: &Job, context: &Context) -> Result<Self> {
        Self {
            is_absent: true,
            ..Self::named(details, job)
        }
        .with_judge(job, context)
    }

    fn named(details: Map<String, Value>, job: &Job) -> Self {
        let (stronger, remote, unchecked, judge, harness) = Default::default();
        Self {
            details,
            job: job.clone(),
            stronger,
            embedder: None,
            remote,
            unchecked,
            judge,
            harness,
            is_absent: false,
            tasks: None,
        }
    }

    fn of_harness(
        job: &Job,
        context: &Context,
        tasks: Option<Arc<ContainerTasks>>,
    ) -> Result<Self> {
        let (provider, name) = (job.connection.provider(), job.connection.model());
        let details = [
            ("provider", provider),
            ("model_requested", name),
            ("model_for_requests", name),
            (
                "agent",
                job.harness.agent.map_or("command", |agent| agent.name()),
            ),
        ];
        let model = Self::absent(
            details
                .into_iter()
                .map(|(key, value)| (key.to_owned(), value.into()))
                .collect(),
            job,
            context,
        )?;
        if tasks.is_some() {
            return Ok(Self { tasks, ..model });
        }
        Ok(Self {
            harness: Some(Harness::new(job, &context.env, secret_variables(&model))?.into()),
            ..model
        })
    }

    fn with_judge(mut self, job: &Job, context: &Context) -> Result<Self> {
        if job.grading.scorer == Some(Scorer::LlmJudge) {
            self.judge = Some(
                Self::find(&job.of_judge(), context)
                    .context("the judge")?
                    .into(),
            );
        }
        Ok(self)
    }

    pub(super) fn find(job: &Job, context: &Context) -> Result<Self> {
        let connection = &job.connection;
        if connection.is_baseline() {
            return Self::baseline(job);
        }
        if connection.model().trim().is_empty() {
            let provider = connection.provider();
            bail!(usage(format!(
                "name the model with --model; `labelmill models --provider {provider}` lists them"
            )));
        }
        let endpoint = Endpoint::resolve(&job.provider_settings(), &context.env)?;
        if let Some(notice) =
            crate::prices::shutdown_notice(endpoint.provider(), connection.model())
        {
            tracing::warn!("{notice}");
        }
        cost::check_provider(job, &endpoint)?;
        let pricing = Pricing::new(job)?;
        let pacer = context.pacers.get(&endpoint, job);
        let named = Self::named(endpoint.details(), job);
        Ok(Self {
            remote: Some(Remote {
                endpoint,
                pacer,
                client: None,
                pricing,
            }),
            ..named
        })
    }

    fn baseline(job: &Job) -> Result<Self> {
        if job.connection.model() != BASELINE {
            bail!(usage(
                "the baseline provider has no models to choose from: leave out --model, or name a --provider"
            ));
        }
        if job.connection.provider.is_none() {
            tracing::info!(
                "No --model is named, so the offline baseline classifier labels the rows"
            );
        }
        let configuration = Configuration::of(&job.config());
        let used = [
            "provider",
            "model",
            "text_column",
            "template",
            "label_set",
            "codebook_digest",
            "split",
            "no_explanation",
            "embedder",
        ];
        let unused = configuration
            .settings()
            .keys()
            .filter(|name| !used.contains(&name.as_str()));
        let options = &job.spending;
        let savings = [
            (options.batch_api, "batch_api"),
            (options.prompt_batch_size > 1, "prompt_batch_size"),
            (options.response_cache.is_some(), "response_cache"),
            (options.create_gemini_cache, "create_gemini_cache"),
        ];
        let unused = unused.map(String::as_str).chain(
            savings
                .iter()
                .filter(|(set, _)| *set)
                .map(|(_, name)| *name),
        );
        let unused: Vec<_> = unused.map(|name| format!("--{name}")).collect();
        if !unused.is_empty() && !job.is_cascade() {
            tracing::warn!(
                "the baseline is no language model, and has no use for {}",
                unused.join(", ")
            );
        }
        let details = ["provider", "model_requested", "model_for_requests"]
            .map(|key| (key.to_owned(), BASELINE.into()));
        let connection = &job.connection;
        let key_file = connection
            .api_key_file
            .as_ref()
            .map(|path| path.display().to_string());
        let given = [
            &connection.base_url,
            &connection.api_key_var,
            &connection.api_base_var,
            &key_file,
        ];
        // In a cascade they are the stronger model's, which checks them.
        let unchecked = given
            .into_iter()
            .flatten()
            .filter(|_| !job.is_cascade())
            .filter(|value| value.len() >= 8)
            .cloned()
            .collect();
        Ok(Self {
            unchecked,
            ..Self::named(details.into_iter().collect(), job)
        })
    }

    /// Finds the credential.
    pub async fn connect(&mut self, context: &Context) -> Result<()> {
        if let Some(judge) = &mut self.judge {
            let connected = Box::pin(judge.connect(context)).await;
            connected.map_err(|error| {
                anyhow::Error::msg(
                    format!("the judge: {error:#}").replace("--no_auth", "--judge_no_auth"),
                )
            })?;
        }
        if let Some(Embedder::Api(embedder)) = &mut self.embedder {
            Box::pin(embedder.connect(context))
                .await
                .context("the embedder")?;
        }
        if let Some(stronger) = &mut self.stronger {
            Box::pin(stronger.connect(context)).await?;
        }
        let Some(remote) = &mut self.remote else {
            return Ok(());
        };
        let client = Client::connect(remote.endpoint.clone(), &context.env).await?;
        let metadata = client.model_metadata().await;
        if !metadata.is_empty() {
            self.details.extend(
                COPIED_UP
                    .iter()
                    .filter_map(|key| Some(((*key).to_owned(), metadata.get(*key)?.clone()))),
            );
            self.details
                .insert("model_metadata".to_owned(), metadata.into());
        }
        remote.client = Some(client.into());
        Ok(())
    }

    /// Whether its replies are a harness's, or the rewards of tasks.
    pub fn is_agent(&self) -> bool {
        self.harness.is_some() || self.tasks.is_some()
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        self.remote.as_ref().map(|remote| &remote.endpoint)
    }

    pub fn client(&self) -> Option<Arc<Client>> {
        self.remote.as_ref()?.client.clone()
    }

    pub fn pacer(&self) -> Option<Arc<Pacer>> {
        Some(Arc::clone(&self.remote.as_ref()?.pacer))
    }

    /// The model of an embeddings API.
    pub fn embedding_model(&self) -> Option<&Self> {
        self.embedder.as_ref()?.remote()
    }

    /// With where it was found.
    pub fn price(&self) -> Option<(Price, String)> {
        match &self.remote {
            Some(remote) => remote.pricing.find(&self.details),
            None => (self.details.get("provider")? == BASELINE)
                .then(|| (Price::FREE, BASELINE.to_owned())),
        }
    }

    /// This model, and after it a cascade's stronger one.
    pub fn tiers(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.stronger.as_deref())
    }

    /// A model that the run would ask, and whose price is unknown.
    pub fn unpriced(&self) -> Option<&Self> {
        self.tiers()
            .chain(self.judge.as_deref())
            .chain(self.embedding_model())
            .find(|model| model.remote.is_some() && model.price().is_none())
    }

    /// Who gets the rows, for the user to check.
    pub fn describe(&self) -> String {
        if let Some(harness) = &self.harness {
            return harness.describe();
        }
        if let (Some(tasks), None) = (&self.tasks, &self.remote) {
            let agent = self
                .job
                .harness
                .agent
                .map_or("the harness", |agent| agent.name());
            return format!("{agent}, in {}", tasks.isolation_mode());
        }
        match self.endpoint() {
            Some(endpoint) => {
                format!(
                    "{} ({}) at {}",
                    self.job.connection.model(),
                    endpoint.provider(),
                    endpoint.host()
                )
            }
            None => "the offline baseline classifier, on this machine".to_owned(),
        }
    }

    /// The text without this model's secrets.
    pub fn mask(&self, text: &str) -> String {
        let others = self
            .judge
            .iter()
            .chain(&self.stronger)
            .map(Box::as_ref)
            .chain(self.embedding_model());
        let text = &others.fold(text.to_owned(), |text, other| other.mask(&text));
        match &self.remote {
            Some(Remote {
                client: Some(client),
                ..
            }) => client.mask(text),
            Some(remote) => remote.endpoint.mask(text),
            None => self
                .unchecked
                .iter()
                .fold(text.to_owned(), |text, value| text.replace(value, "***")),
        }
    }

    /// The answerer that sends each call as it is.
    pub fn http(&self, stop: &Stop) -> Result<Rc<dyn Answerer>> {
        let remote = self
            .remote
            .as_ref()
            .context("the baseline takes no requests")?;
        let client = remote
            .client
            .clone()
            .context("the model is not connected")?;
        let price = self.price().map(|(price, _)| price);
        Ok(Rc::new(Http {
            client,
            pacer: Arc::clone(&remote.pacer),
            price,
            stop: stop.clone(),
        }))
    }
}
