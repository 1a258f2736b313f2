//! Model lists, and what they say of the model in use.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use http::Method;
use serde_json::{Map, Value};
use url::Url;

use super::Client;
use super::call::Call;
use crate::address::{self, Address};
use crate::network::{Network, Request};
use crate::{Dialect, Fault, FaultKind, Model, model, preset};

/// Far more than any provider has; it ends a list that never would.
const MAX_PAGES: usize = 500;

/// Metadata is not worth a longer delay at the start of a run.
const METADATA_TIME: Duration = Duration::from_secs(5);

impl Client {
    /// Every model that the provider lists, over all pages, sorted by name.
    pub async fn models(&self) -> Result<Vec<Model>, Fault> {
        let base = self.models_base()?;
        let network = self.network_to(&base)?;
        let list = |url| self.list(network.as_ref().unwrap_or(&self.network), url);
        let publishers = || base.with_path("/v1beta1").join("publishers/google/models");
        if !self.endpoint.is_vertex() {
            return list(base.join("models")).await;
        }
        if self.env.get(&self.models_base_var()).is_some() {
            match list(base.join("models")).await {
                Err(fault) if fault.status == Some(404) => {}
                result => return result,
            }
        }
        list(publishers()).await
    }

    /// The variable that can name another base URL for [`Self::models`].
    pub fn models_base_var(&self) -> String {
        self.variable("MODELS_BASE_URL")
    }

    /// The base URL of [`Self::models`], without secrets.
    pub fn models_base_url(&self) -> Option<String> {
        Some(address::shown(
            self.models_base().ok()?.url(),
            &self.state().mask,
        ))
    }

    /// The variable that gives the URL of [`Self::described_models`], if one is set.
    pub fn metadata_var(&self) -> Option<String> {
        let names = ["MODEL_METADATA_URL", "MODEL_INFO_URL"].map(|end| self.variable(end));
        names.into_iter().find(|name| self.env.get(name).is_some())
    }

    /// The models that the provider describes at length, and the URL of that list without secrets.
    ///
    /// `None` if it has no such list. It is on the provider's own host, unless a variable names another.
    pub async fn described_models(&self) -> Option<(String, Result<Vec<Model>, Fault>)> {
        let named = self.metadata_var().and_then(|name| self.address_in(&name));
        let base = &self.endpoint.base;
        let usual = || {
            Some(Ok(base.with_path(
                base.join(self.endpoint.preset.metadata_path.as_ref()?)
                    .path(),
            )))
        };
        let address = match named.or_else(usual)? {
            Ok(address) => address,
            Err(fault) => return Some((String::new(), Err(fault))),
        };
        let url = address.url().clone();
        let models = async {
            let Some(network) = self.network_to(&address)? else {
                return self.list(&self.network, url).await;
            };
            // Another host gets no key.
            let page = self.json_of(
                &network
                    .exchange(Request::new(Method::GET, &url), None)
                    .await?,
            )?;
            Ok(Model::on_page(&page).into_iter().flatten().collect())
        };
        let models = self.network.within(Some(METADATA_TIME), models).await;
        Some((address::shown(address.url(), &self.state().mask), models))
    }

    /// What the provider says of the model in use; empty if it says nothing or cannot be asked.
    pub async fn model_metadata(&self) -> Map<String, Value> {
        let Some((_, models)) = self.described_models().await else {
            return Map::new();
        };
        let models = models
            .inspect_err(|fault| tracing::debug!("no model metadata: {fault}"))
            .unwrap_or_default();
        let wanted = model::bare(&self.endpoint.model);
        models
            .into_iter()
            .find(|model| model.id == wanted)
            .map(|model| model.metadata)
            .unwrap_or_default()
    }

    async fn list(&self, network: &Network, first: Url) -> Result<Vec<Model>, Fault> {
        let mut models = BTreeMap::new();
        let mut cursors = HashSet::new();
        let mut cursor: Option<(&str, String)> = None;
        for _ in 0..MAX_PAGES {
            let mut url = first.clone();
            if self.endpoint.dialect == Dialect::Anthropic {
                url.query_pairs_mut().append_pair("limit", "1000");
            }
            if let Some((name, value)) = &cursor {
                url.query_pairs_mut().append_pair(name, value);
            }
            let page = self
                .call_through(network, Call::new(Method::GET, url))
                .await?;
            match Model::on_page(&page) {
                Some(found) => models.extend(found.map(|model| (model.id.clone(), model))),
                // Google leaves an empty list out.
                None if page.as_object().is_some_and(Map::is_empty) => {}
                None => {
                    return Err(Fault::new(
                        FaultKind::BadResponse,
                        "the reply is not a list of models",
                    ));
                }
            }
            let after = page["last_id"]
                .as_str()
                .filter(|_| page["has_more"] == true)
                .map(|id| ("after_id", id));
            let next = after.or(page["nextPageToken"]
                .as_str()
                .map(|token| ("pageToken", token)));
            cursor = next
                .map(|(name, value)| (name, value.to_owned()))
                .filter(|(_, value)| !value.is_empty());
            if cursor
                .as_ref()
                .is_none_or(|(_, value)| !cursors.insert(value.clone()))
            {
                return Ok(models.into_values().collect());
            }
        }
        Err(Fault::new(
            FaultKind::BadResponse,
            format!("the list of models has more than {MAX_PAGES} pages"),
        ))
    }

    fn models_base(&self) -> Result<Address, Fault> {
        let (endpoint, preset) = (&self.endpoint, &self.endpoint.preset);
        // The preset's own list is for its own base URL, never for one that the user gave.
        let usual = preset
            .models_base_url
            .as_ref()
            .filter(|_| preset.base_url == Some(endpoint.base_url()));
        let other = self
            .address_in(&self.models_base_var())
            .or_else(|| Some(self.address(usual?, "models_base_url")));
        other.unwrap_or_else(|| Ok(endpoint.base.clone()))
    }

    fn variable(&self, end: &str) -> String {
        let start = self
            .endpoint
            .preset
            .base_vars
            .first()
            .and_then(|name| name.strip_suffix("_BASE_URL"));
        format!(
            "{}_{end}",
            start.map_or_else(|| preset::stem(self.endpoint.provider()), str::to_owned)
        )
    }

    fn address_in(&self, variable: &str) -> Option<Result<Address, Fault>> {
        Some(self.address(self.env.get(variable)?, variable))
    }

    fn address(&self, text: &str, source: &str) -> Result<Address, Fault> {
        Address::parse(
            text,
            source,
            self.endpoint.settings.allow_insecure_http,
            &mut self.state().mask,
        )
        .map_err(|error| Fault::new(FaultKind::Fatal, error.to_string()))
    }

    /// Connections to `address`, if it is not on the provider's own host.
    fn network_to(&self, address: &Address) -> Result<Option<Network>, Fault> {
        let elsewhere = address.url().origin() != self.endpoint.base.url().origin();
        let network = elsewhere
            .then(|| Network::new(address, &self.env))
            .transpose();
        network.map_err(|error| Fault::new(FaultKind::Fatal, error.to_string()))
    }
}
