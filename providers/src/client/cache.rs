//! Gemini's cached content: a system message stored at Google, which requests then name.

use std::time::Duration;

use http::Method;
use serde_json::json;
use url::Url;

use super::Client;
use super::call::{Call, required};
use crate::{Dialect, Fault, FaultKind};

impl Client {
    /// Stores `system` for `ttl`, and returns the cache's name. Google refuses a text below the model's minimum.
    pub async fn create_cache(&self, system: &str, ttl: Duration) -> Result<String, Fault> {
        let body = json!({
            "model": self.endpoint.gemini_resource(),
            "systemInstruction": { "parts": [{ "text": system }] },
            "ttl": seconds(ttl),
        });
        required(
            &self
                .call(Call::new(Method::POST, self.cache_url("")?).json(body.to_string()))
                .await?,
            "name",
        )
    }

    /// Makes every request prepared from now on name this cache, in place of its system message.
    ///
    /// If the cache lapses, requests go back to their own system message.
    pub fn use_cache(&self, name: &str) {
        let mut state = self.state();
        state.plan.use_cache(name);
        state.templates.clear();
    }

    /// Makes a cache last for `ttl` from now.
    pub async fn renew_cache(&self, name: &str, ttl: Duration) -> Result<(), Fault> {
        let body = json!({ "ttl": seconds(ttl) }).to_string();
        self.call(Call::new(Method::PATCH, self.cache_url(name)?).json(body))
            .await
            .map(drop)
    }

    /// Removes a cache, which ends its storage charge.
    pub async fn delete_cache(&self, name: &str) -> Result<(), Fault> {
        self.call(Call::new(Method::DELETE, self.cache_url(name)?))
            .await
            .map(drop)
    }

    /// The URL of a cache, or of the collection if `name` is empty. Caches are in Google's own API alone.
    fn cache_url(&self, name: &str) -> Result<Url, Fault> {
        let endpoint = &self.endpoint;
        if !endpoint.has_gemini_cache() {
            let why = format!(
                "{} has no Gemini caches; they need --provider google or vertex",
                endpoint.provider()
            );
            return Err(Fault::new(FaultKind::Fatal, why));
        }
        let id = name.rsplit('/').next().unwrap_or(name);
        let root = endpoint.base.completed(&endpoint.preset, Dialect::Gemini);
        Ok(root.join(format!("cachedContents/{id}").trim_end_matches('/')))
    }
}

fn seconds(ttl: Duration) -> String {
    format!("{}s", ttl.as_secs().max(1))
}
