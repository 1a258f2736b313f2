//! Gemini's `cachedContents`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::call::text_of;
use crate::{Request, Response};

#[derive(Default)]
pub(crate) struct Caches {
    made: usize,
    by_name: BTreeMap<String, Cache>,
}

struct Cache {
    system: String,
    expires: Instant,
}

impl Caches {
    pub fn route(&mut self, request: &Request) -> Option<Response> {
        let start = request.path.find("cachedContents")?;
        let name = &request.path[request.path.find("projects/").unwrap_or(start)..];
        let body = request.json();
        let seconds = body["ttl"]
            .as_str()
            .and_then(|ttl| ttl.strip_suffix('s')?.parse().ok());
        let ttl = Duration::from_secs_f64(seconds.unwrap_or(3600.0));
        let described = |name: &str| {
            let expires = jiff::Timestamp::now() + ttl;
            Response::json(
                200,
                &json!({ "name": name, "expireTime": expires.to_string() }),
            )
        };
        if request.method == "POST" {
            self.made += 1;
            let name = format!("{name}/cache{}", self.made);
            let system = text_of(&body["systemInstruction"]["parts"]);
            self.by_name.insert(
                name.clone(),
                Cache {
                    system,
                    expires: Instant::now() + ttl,
                },
            );
            return Some(described(&name));
        }
        let Some(cache) = self.live().get_mut(name) else {
            return Some(gone());
        };
        match request.method.as_str() {
            "PATCH" => {
                cache.expires = Instant::now() + ttl;
                Some(described(name))
            }
            "DELETE" => self
                .by_name
                .remove(name)
                .map(|_| Response::json(200, &json!({}))),
            _ => None,
        }
    }

    /// The system prompt of the cache that a call names, or the error that the call gets.
    pub fn system_of(&mut self, body: &Value) -> Option<Result<String, Response>> {
        let name = body
            .get("cachedContent")
            .or(body.pointer("/extra_body/google/cached_content"))?
            .as_str()?;
        Some(match self.live().get(name) {
            None => Err(gone()),
            Some(_) if body["systemInstruction"].is_object() => Err(Response::error(
                400,
                "A request that names a CachedContent cannot set system_instruction",
            )),
            Some(cache) => Ok(cache.system.clone()),
        })
    }

    pub fn names(&mut self) -> Vec<String> {
        self.live().keys().cloned().collect()
    }

    pub fn expire(&mut self) {
        self.by_name.clear();
    }

    fn live(&mut self) -> &mut BTreeMap<String, Cache> {
        self.by_name
            .retain(|_, cache| cache.expires > Instant::now());
        &mut self.by_name
    }
}

fn gone() -> Response {
    Response::error(403, "CachedContent not found (or permission denied)")
}
