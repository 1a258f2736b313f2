//! Model lists.

use serde_json::{Value, json};

use crate::render::{CREATED, CREATED_TEXT};
use crate::{Dialect, Request, Response};

/// Less than any client asks for, so that a short list already needs paging.
const PAGE: usize = 2;

pub(crate) fn route(models: &[String], request: &Request) -> Option<Response> {
    let (_, id) = request
        .path
        .rsplit_once("/models")
        .filter(|_| request.method == "GET")?;
    let describe = |id: &String| describe(id, request);
    if let Some(id) = id.strip_prefix('/') {
        return Some(Response::json(
            200,
            &describe(models.iter().find(|model| *model == id)?),
        ));
    }
    let last_seen = request
        .parameter("after_id")
        .or(request.parameter("pageToken"));
    let start = models
        .iter()
        .position(|model| Some(model.as_str()) == last_seen)
        .map_or(0, |at| at + 1);
    let page = &models[start..models.len().min(start + PAGE)];
    let more = start + PAGE < models.len();
    let listed: Value = page.iter().map(describe).collect();
    let body = match request.dialect() {
        Dialect::Anthropic => {
            json!({ "data": listed, "has_more": more, "first_id": page.first(), "last_id": page.last() })
        }
        Dialect::Gemini => {
            let mut body =
                json!({ if on_vertex(request) { "publisherModels" } else { "models" }: listed });
            if more {
                body["nextPageToken"] = json!(page.last());
            }
            body
        }
        _ => json!({ "object": "list", "data": models.iter().map(describe).collect::<Value>() }),
    };
    Some(Response::json(200, &body))
}

fn describe(id: &str, request: &Request) -> Value {
    match request.dialect() {
        Dialect::Anthropic => {
            json!({ "type": "model", "id": id, "display_name": id, "created_at": CREATED_TEXT, "lifecycle": "active" })
        }
        Dialect::Gemini if on_vertex(request) => {
            json!({ "name": format!("publishers/google/models/{id}") })
        }
        Dialect::Gemini => {
            json!({ "name": format!("models/{id}"), "supportedGenerationMethods": ["generateContent"] })
        }
        _ => json!({ "object": "model", "id": id, "created": CREATED, "owned_by": "endpoint" }),
    }
}

fn on_vertex(request: &Request) -> bool {
    request.path.contains("/publishers/")
}
