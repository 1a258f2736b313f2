//! Embeddings: OpenAI's `/embeddings`, which most servers have, and Google's two forms.

use http::Method;
use serde_json::{Value, json};

use super::Client;
use super::call::Call;
use crate::{Dialect, Endpoint, Fault, FaultKind, Usage};

/// The vectors of some texts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Embeddings {
    /// One for each text, in order and of equal length.
    pub vectors: Vec<Vec<f32>>,
    /// The tokens billed. The input is unknown where the provider does not count it.
    pub usage: Usage,
}

impl Endpoint {
    /// The most texts that [`Client::embed`] takes at once; `None` if the provider has no embeddings.
    pub fn max_embedding_texts(&self) -> Option<usize> {
        match self.dialect {
            Dialect::Anthropic => None,
            // Vertex's Gemini models take one text in a request.
            Dialect::Gemini if self.is_vertex() && self.model.contains("gemini") => Some(1),
            Dialect::Gemini => Some(100),
            Dialect::Chat | Dialect::Responses => Some(2048),
        }
    }
}

impl Client {
    /// Embeds texts, none of them empty, with the client's model. It makes one request, with no retry.
    ///
    /// `dimensions` asks a model that can shorten its vectors to do so.
    pub async fn embed(
        &self,
        texts: &[&str],
        dimensions: Option<u32>,
    ) -> Result<Embeddings, Fault> {
        let endpoint = &self.endpoint;
        let Some(max_texts) = endpoint.max_embedding_texts() else {
            let why = format!(
                "{} has no embeddings; name another provider for them",
                endpoint.provider()
            );
            return Err(Fault::new(FaultKind::Fatal, why));
        };
        if !(1..=max_texts).contains(&texts.len()) || texts.contains(&"") {
            let why = format!("one request embeds 1 to {max_texts} texts, none of them empty");
            return Err(Fault::new(FaultKind::Rejected, why));
        }
        let sized = |mut body: Value, path| {
            if let Some(dimensions) = dimensions {
                crate::control::set(&mut body, path, dimensions.into());
            }
            body
        };
        let model = endpoint.gemini_route();
        let (route, body, list, vector) = match endpoint.dialect {
            Dialect::Gemini if endpoint.is_vertex() => {
                let instances: Value = texts
                    .iter()
                    .map(|text| json!({ "content": text }))
                    .collect();
                let body = sized(
                    json!({ "instances": instances }),
                    "parameters.outputDimensionality",
                );
                (
                    format!("{model}:predict"),
                    body,
                    "predictions",
                    "/embeddings/values",
                )
            }
            Dialect::Gemini => {
                let request = |text| {
                    sized(
                        json!({ "model": model, "content": { "parts": [{ "text": text }] } }),
                        "outputDimensionality",
                    )
                };
                let requests: Value = texts.iter().map(request).collect();
                (
                    format!("{model}:batchEmbedContents"),
                    json!({ "requests": requests }),
                    "embeddings",
                    "/values",
                )
            }
            _ => {
                let body = sized(
                    json!({ "model": endpoint.model, "input": texts }),
                    "dimensions",
                );
                ("embeddings".to_owned(), body, "data", "/embedding")
            }
        };
        let mut call = Call::new(Method::POST, endpoint.base.join(&route)).json(body.to_string());
        call.timeout = endpoint
            .settings
            .timeout
            .unwrap_or(std::time::Duration::MAX);
        let reply = self.call(call).await?;
        let items = reply[list].as_array().map_or(&[][..], Vec::as_slice);
        let usage = Usage::new(input_tokens(&reply, items), Some(0));
        let vectors = vectors(items, vector).filter(|vectors| vectors.len() == texts.len());
        vectors
            .map(|vectors| Embeddings { vectors, usage })
            .ok_or_else(|| Fault {
                usage,
                ..Fault::new(
                    FaultKind::BadResponse,
                    "the reply does not hold one vector for each text",
                )
            })
    }
}

fn input_tokens(reply: &Value, items: &[Value]) -> Option<u64> {
    let places = [
        "/usage/prompt_tokens",
        "/usage/total_tokens",
        "/usageMetadata/promptTokenCount",
    ];
    let of_item = |item: &Value| item.pointer("/embeddings/statistics/token_count")?.as_f64();
    let on_vertex = || Some(items.iter().map(of_item).sum::<Option<f64>>()? as u64);
    places
        .iter()
        .find_map(|place| reply.pointer(place)?.as_u64())
        .or_else(on_vertex)
}

/// `pointer` leads from an item to its numbers. Items with an `index` may come in any order.
fn vectors(items: &[Value], pointer: &str) -> Option<Vec<Vec<f32>>> {
    let mut vectors = vec![Vec::new(); items.len()];
    for (position, item) in items.iter().enumerate() {
        let index = item["index"]
            .as_u64()
            .map_or(position, |index| index as usize);
        let number =
            |value: &Value| Some(value.as_f64()? as f32).filter(|number| number.is_finite());
        *vectors.get_mut(index)? = item
            .pointer(pointer)?
            .as_array()?
            .iter()
            .map(number)
            .collect::<Option<_>>()?;
    }
    let length = vectors.first()?.len();
    (length > 0 && vectors.iter().all(|vector| vector.len() == length)).then_some(vectors)
}
