//! An entry of a provider's model list, in one form for all providers.

use serde_json::{Map, Value};

/// Our names, and where providers put the value, as JSON pointers.
const FACTS: [(&str, &[&str]); 13] = [
    ("model_name", &["/model_name"]),
    ("litellm_model", &["/litellm_params/model"]),
    ("key", &["/model_info/key"]),
    (
        "context_size",
        &[
            "/context_length",
            "/context_window",
            "/max_context_length",
            "/max_input_tokens",
            "/max_model_len",
            "/inputTokenLimit",
            "/model_info/context_size",
            "/model_info/max_input_tokens",
        ],
    ),
    (
        "max_output_tokens",
        &[
            "/max_output_tokens",
            "/max_completion_tokens",
            "/max_tokens",
            "/outputTokenLimit",
            "/top_provider/max_completion_tokens",
            "/model_info/max_output_tokens",
        ],
    ),
    (
        "model_source",
        &["/model_info/model_source", "/hugging_face_id"],
    ),
    (
        "quantization",
        &["/quantization", "/model_info/quantization"],
    ),
    (
        "capabilities",
        &["/capabilities", "/model_info/capabilities"],
    ),
    (
        "supported_openai_params",
        &[
            "/supported_parameters",
            "/model_info/supported_openai_params",
        ],
    ),
    (
        "supported_generation_methods",
        &["/supportedGenerationMethods"],
    ),
    (
        "input_modalities",
        &["/input_modalities", "/architecture/input_modalities"],
    ),
    (
        "output_modalities",
        &["/output_modalities", "/architecture/output_modalities"],
    ),
    ("extra_body", &["/litellm_params/extra_body"]),
];

/// Likewise for prices in dollars a token, which may come as strings.
const PRICES: [(&str, [&str; 3]); 3] = [
    (
        "input_cost_per_token",
        [
            "/pricing/prompt",
            "/input_price",
            "/model_info/input_cost_per_token",
        ],
    ),
    (
        "cached_input_cost_per_token",
        [
            "/pricing/input_cache_read",
            "/cached_price",
            "/model_info/cache_read_input_token_cost",
        ],
    ),
    (
        "output_cost_per_token",
        [
            "/pricing/completion",
            "/output_price",
            "/model_info/output_cost_per_token",
        ],
    ),
];

/// A model that a provider offers.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Model {
    /// The name that requests use.
    pub id: String,
    /// What the provider says of it, such as `context_size` and `input_cost_per_token` (dollars).
    pub metadata: Map<String, Value>,
}

impl Model {
    /// The models on one page of a list, or `None` if `page` is no list.
    pub(crate) fn on_page(page: &Value) -> Option<impl Iterator<Item = Self>> {
        let lists = [
            &page["data"],
            &page["models"],
            &page["publisherModels"],
            page,
        ];
        Some(
            lists
                .into_iter()
                .find_map(Value::as_array)?
                .iter()
                .filter_map(Self::read),
        )
    }

    fn read(entry: &Value) -> Option<Self> {
        let name = [&entry["id"], &entry["model_name"], &entry["name"], entry]
            .into_iter()
            .find_map(Value::as_str)?;
        let facts = FACTS.iter().filter_map(|(key, places)| {
            let mut found = places.iter().filter_map(|place| entry.pointer(place));
            Some((
                *key,
                found
                    .find(|value| !value.is_null() && *value != "")?
                    .clone(),
            ))
        });
        let prices = PRICES.iter().filter_map(|(key, places)| {
            let mut found = places.iter().filter_map(|place| entry.pointer(place));
            let price =
                found.find_map(|value| value.as_f64().or_else(|| value.as_str()?.parse().ok()))?;
            // OpenRouter gives -1 for a router whose price varies.
            (price.is_finite() && price >= 0.0).then(|| (*key, price.into()))
        });
        let metadata = facts
            .chain(prices)
            .map(|(key, value)| (key.to_owned(), value))
            .collect();
        Some(Self {
            id: bare(name).to_owned(),
            metadata,
        })
    }
}

/// A model's name without the path that Google puts before it.
pub(crate) fn bare(name: &str) -> &str {
    name.strip_prefix("publishers/google/models/")
        .or(name.strip_prefix("models/"))
        .unwrap_or(name)
}

/// The first version in a model's name: (5, 6) for `gpt-5.6-luna`, (4, 5) for `claude-haiku-4-5`.
pub(crate) fn version(name: &str) -> Option<(u8, u8)> {
    let start = name.find(|letter: char| letter.is_ascii_digit())?;
    let mut numbers = name[start..].split(|letter: char| !letter.is_ascii_digit());
    let major = numbers.next()?.parse().ok()?;
    Some((
        major,
        numbers
            .next()
            .and_then(|minor| minor.parse().ok())
            .unwrap_or(0),
    ))
}
