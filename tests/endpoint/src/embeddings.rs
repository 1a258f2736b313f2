//! Embeddings, in OpenAI's form and Google's two.

use serde_json::{Value, json};

use crate::call::text_of;
use crate::{Request, Response};

/// The endpoint's vector for a text: its hashed words, at unit length. Texts that share words lie close.
pub fn embedding(text: &str, dimensions: usize) -> Vec<f32> {
    let mut vector = vec![0.0_f32; dimensions];
    for word in text.to_lowercase().split_whitespace() {
        let hash = word.bytes().fold(7_u32, |hash, byte| {
            hash.wrapping_mul(31).wrapping_add(byte.into())
        });
        vector[hash as usize % dimensions] += 1.0;
    }
    let length = vector
        .iter()
        .map(|value| value * value)
        .sum::<f32>()
        .sqrt()
        .max(1.0);
    vector.iter().map(|value| value / length).collect()
}

/// A word counts as a token, and a vector has 64 numbers unless the request says otherwise.
pub(crate) fn route(request: &Request) -> Option<Response> {
    let action = request.path.rsplit(['/', ':']).next()?;
    let (list, text, size) = match action {
        "embeddings" => ("input", "", "/dimensions"),
        "batchEmbedContents" => (
            "requests",
            "/content/parts",
            "/requests/0/outputDimensionality",
        ),
        "predict" => ("instances", "/content", "/parameters/outputDimensionality"),
        _ => return None,
    };
    let body = request.json();
    let dimensions = body.pointer(size).and_then(Value::as_u64).unwrap_or(64) as usize;
    let texts = body[list]
        .as_array()?
        .iter()
        .filter_map(|item| item.pointer(text).map(text_of));
    let (mut items, mut total) = (Vec::new(), 0);
    for (index, text) in texts.enumerate() {
        let (values, tokens) = (
            embedding(&text, dimensions),
            text.split_whitespace().count(),
        );
        total += tokens;
        items.push(match action {
            "embeddings" => json!({ "object": "embedding", "index": index, "embedding": values }),
            "predict" => json!({ "embeddings": { "values": values, "statistics": { "token_count": tokens } } }),
            _ => json!({ "values": values }),
        });
    }
    let reply = match action {
        "embeddings" => {
            json!({ "object": "list", "data": items, "model": body["model"], "usage": { "prompt_tokens": total, "total_tokens": total } })
        }
        "predict" => json!({ "predictions": items }),
        _ => json!({ "embeddings": items }),
    };
    Some(Response::json(200, &reply))
}
