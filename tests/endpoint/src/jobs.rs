//! Batch jobs: OpenAI's files and batches, and Anthropic's message batches.
//!
//! A job's items go through the script when it is submitted. Its results come in reverse order.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Deserializer, Value, json};

use crate::render::{self, CREATED, CREATED_TEXT};
use crate::response::Delivery;
use crate::{Call, Dialect, Gate, Request, Response};

/// What becomes of a batch job as a whole.
#[derive(Clone, Debug, Default)]
pub enum Fate {
    /// It has ended by the first poll.
    #[default]
    Done,
    /// It is in progress until the gate opens.
    Held(Gate),
    /// It expires with nothing answered. For single items see [`Response::dropped`].
    Expired,
    /// OpenAI fails it in validation with this message; Anthropic gives every item that error.
    Failed(String),
    /// It is made and done, but whoever submits it gets this in place of its ID.
    Unconfirmed(Box<Response>),
}

/// Puts one item's body to the script.
pub(crate) type Ask<'a> = &'a dyn Fn(Dialect, Value) -> (Call, Response);

#[derive(Default)]
pub(crate) struct Jobs {
    /// The fates of the jobs to come, by their place among all jobs.
    pub fates: Vec<Fate>,
    pub jobs: Vec<Job>,
    uploads: HashMap<String, String>,
}

pub(crate) struct Job {
    id: String,
    fate: Fate,
    cancelled: bool,
    created: Timestamp,
    /// What was submitted, less Anthropic's items.
    order: Value,
    /// By `custom_id`: the status and body, or nothing if it expired.
    pub items: Vec<(String, Option<(u16, Value)>)>,
}

impl Jobs {
    pub fn route(&mut self, request: &Arc<Request>, ask: Ask) -> Option<Response> {
        let mut path = request
            .path
            .split('/')
            .skip_while(|part| !["files", "batches"].contains(part));
        let anthropic = request.path.contains("/messages/batches");
        let describe = |job: &Job, fresh| {
            if anthropic {
                job.anthropic(request, fresh)
            } else {
                job.openai(fresh)
            }
        };
        let body = match (
            request.method.as_str(),
            path.next()?,
            path.next(),
            path.next(),
        ) {
            ("POST", "files", None, _) => self.upload(request)?,
            ("DELETE", "batches", Some(id), None) if anthropic => {
                json!({ "id": id, "type": "message_batch_deleted" })
            }
            ("DELETE", "files", Some(id), None) => {
                json!({ "id": id, "object": "file", "deleted": true })
            }
            ("GET", "files", Some(id), Some("content")) => {
                let (id, kind) = id.strip_prefix("file-")?.rsplit_once('-')?;
                return Some(lines(self.job(id)?.openai_results(kind == "output")));
            }
            ("POST", "batches", None, _) => match self.submit(request.json(), anthropic, ask) {
                Ok(Job {
                    fate: Fate::Unconfirmed(response),
                    ..
                }) => return Some(*response.clone()),
                Ok(job) => describe(job, true),
                Err(message) => return Some(Response::error(400, message)),
            },
            ("GET", "batches", None, _) => {
                // One job to a page, so that a client has to follow the cursor.
                let cursor = if anthropic { "after_id=" } else { "after=" };
                let after = request
                    .query
                    .split('&')
                    .find_map(|pair| pair.strip_prefix(cursor));
                let older = self
                    .jobs
                    .iter()
                    .take_while(|job| after != Some(&job.id))
                    .count();
                let data: Value = self.jobs[..older]
                    .last()
                    .map(|job| describe(job, false))
                    .into_iter()
                    .collect();
                json!({ "object": "list", "data": data, "has_more": older > 1 })
            }
            ("GET", "batches", Some(id), None) => describe(self.job(id)?, false),
            ("GET", "batches", Some(id), Some("results")) => {
                return Some(lines(
                    self.job(id)
                        .filter(|job| job.has_ended())?
                        .anthropic_results(),
                ));
            }
            ("POST", "batches", Some(id), Some("cancel")) => {
                let job = self.job(id)?;
                job.cancelled |= !job.has_ended();
                describe(job, false)
            }
            _ => return None,
        };
        Some(Response::json(200, &body))
    }

    fn job(&mut self, id: &str) -> Option<&mut Job> {
        self.jobs.iter_mut().find(|job| job.id == id)
    }

    fn upload(&mut self, request: &Request) -> Option<Value> {
        let (_, boundary) = request.header("content-type")?.split_once("boundary=")?;
        let form = str::from_utf8(&request.bytes).ok()?;
        let boundary = format!("--{}", boundary.trim_matches('"'));
        let field = |name: &str| {
            let mut parts = form
                .split(&boundary)
                .filter_map(|part| part.split_once("\r\n\r\n"));
            parts
                .find(|(head, _)| head.contains(&format!("; name=\"{name}\"")))?
                .1
                .strip_suffix("\r\n")
        };
        let (id, content) = (format!("file-{}", self.uploads.len() + 1), field("file")?);
        self.uploads.insert(id.clone(), content.to_owned());
        Some(json!({
            "id": id, "object": "file", "bytes": content.len(), "created_at": CREATED,
            "filename": "input.jsonl", "purpose": field("purpose")?, "status": "processed",
        }))
    }

    fn submit(
        &mut self,
        mut order: Value,
        anthropic: bool,
        ask: Ask,
    ) -> Result<&Job, &'static str> {
        let (dialect, key, items) = if anthropic {
            (
                Dialect::Anthropic,
                "params",
                serde_json::from_value(order["requests"].take()),
            )
        } else {
            let file = order["input_file_id"]
                .as_str()
                .and_then(|id| self.uploads.get(id))
                .ok_or("No such file")?;
            let dialect = order["endpoint"]
                .as_str()
                .and_then(Dialect::of_path)
                .ok_or("No such endpoint")?;
            (
                dialect,
                "body",
                Deserializer::from_str(file).into_iter().collect(),
            )
        };
        let items: Vec<Value> = items.map_err(|_| "The requests are not JSON")?;
        let mut ids = HashSet::new();
        for item in &items {
            let id = item["custom_id"]
                .as_str()
                .filter(|id| ids.insert(*id))
                .ok_or("custom_id must be unique")?;
            let plain = id
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
            if anthropic && !(plain && (1..=64).contains(&id.len())) {
                return Err("custom_id must be 1 to 64 letters, digits, _ or -");
            }
            if !anthropic && (item["method"] != "POST" || item["url"] != order["endpoint"]) {
                return Err("Each line must POST to the batch's endpoint");
            }
        }
        let fate = self.fates.get(self.jobs.len()).cloned().unwrap_or_default();
        let outcome = |body: &Value| {
            let (call, response) = match &fate {
                Fate::Expired => return None,
                Fate::Failed(message) => (None, Response::error(400, message)),
                Fate::Done | Fate::Held(_) | Fate::Unconfirmed(_) => {
                    let (call, response) = ask(dialect, body.clone());
                    (Some(call), response)
                }
            };
            let body = serde_json::from_slice(&render::body(&response, dialect, call.as_ref()))
                .unwrap_or_default();
            (response.delivery == Delivery::Whole).then_some((response.status, body))
        };
        let named = |item: &Value| {
            (
                item["custom_id"].as_str().unwrap_or_default().to_owned(),
                outcome(&item[key]),
            )
        };
        let items = items.iter().map(named).collect();
        let id = format!("batch_{}", self.jobs.len() + 1);
        self.jobs.push(Job {
            id,
            fate,
            cancelled: false,
            created: Timestamp::now(),
            order,
            items,
        });
        Ok(&self.jobs[self.jobs.len() - 1])
    }
}

impl Job {
    fn has_ended(&self) -> bool {
        self.cancelled || !matches!(&self.fate, Fate::Held(gate) if !gate.is_open())
    }

    /// The outcomes as clients get them: last first, and none of a cancelled job.
    fn outcomes(&self) -> impl Iterator<Item = (&String, Option<&(u16, Value)>)> {
        self.items
            .iter()
            .rev()
            .map(|(id, outcome)| (id, outcome.as_ref().filter(|_| !self.cancelled)))
    }

    fn openai(&self, fresh: bool) -> Value {
        let status = match &self.fate {
            _ if fresh => "validating",
            _ if self.cancelled => "cancelled",
            _ if !self.has_ended() => "in_progress",
            Fate::Failed(_) => "failed",
            _ if self.outcomes().any(|(_, outcome)| outcome.is_none()) => "expired",
            _ => "completed",
        };
        let has_results = ["completed", "expired", "cancelled"].contains(&status);
        let [good, bad] = [true, false].map(|good| {
            if has_results {
                self.openai_results(good).len()
            } else {
                0
            }
        });
        let file = |kind, count| (count > 0).then(|| format!("file-{}-{kind}", self.id));
        let mut job = json!({
            "id": self.id, "object": "batch", "created_at": self.created.as_second(), "status": status,
            "output_file_id": file("output", good), "error_file_id": file("errors", bad),
            "request_counts": { "total": self.items.len(), "completed": good, "failed": bad },
        });
        for key in ["endpoint", "input_file_id", "completion_window", "metadata"] {
            job[key] = self.order[key].clone();
        }
        if let (Fate::Failed(message), "failed") = (&self.fate, status) {
            job["errors"] = json!({ "object": "list", "data": [{ "code": "invalid_request", "message": message }] });
        }
        job
    }

    /// The lines of the output file, or of the error file.
    fn openai_results(&self, good: bool) -> Vec<Value> {
        let code = if self.cancelled {
            "batch_cancelled"
        } else {
            "batch_expired"
        };
        let wanted = self
            .outcomes()
            .filter(|(_, outcome)| matches!(outcome, Some((200, _))) == good);
        let line = |(id, outcome): (_, Option<&(u16, Value)>)| {
            json!({
                "id": "batch_req_1",
                "custom_id": id,
                "response": outcome.map(|(status, body)| json!({ "status_code": status, "request_id": "req_1", "body": body })),
                "error": outcome.is_none().then(|| json!({ "code": code, "message": "The request was not run" })),
            })
        };
        wanted.map(line).collect()
    }

    fn anthropic(&self, request: &Request, fresh: bool) -> Value {
        let ended = !fresh && self.has_ended();
        let results = if ended {
            self.anthropic_results()
        } else {
            Vec::new()
        };
        let mut counts = json!({ "processing": self.items.len() - results.len() });
        for kind in ["succeeded", "errored", "canceled", "expired"] {
            counts[kind] = results
                .iter()
                .filter(|line| line["result"]["type"] == kind)
                .count()
                .into();
        }
        let host = request.header("host").unwrap_or_default();
        json!({
            "id": self.id, "type": "message_batch", "created_at": self.created.to_string(), "expires_at": CREATED_TEXT,
            "processing_status": if ended { "ended" } else { "in_progress" },
            "ended_at": ended.then_some(CREATED_TEXT), "archived_at": null, "cancel_initiated_at": null,
            "request_counts": counts,
            "results_url": ended.then(|| format!("http://{host}/v1/messages/batches/{}/results", self.id)),
        })
    }

    fn anthropic_results(&self) -> Vec<Value> {
        let result = |outcome: Option<&(u16, Value)>| match outcome {
            Some((200, message)) => json!({ "type": "succeeded", "message": message }),
            Some((_, error)) => json!({ "type": "errored", "error": error }),
            None => json!({ "type": if self.cancelled { "canceled" } else { "expired" } }),
        };
        self.outcomes()
            .map(|(id, outcome)| json!({ "custom_id": id, "result": result(outcome) }))
            .collect()
    }
}

fn lines(lines: Vec<Value>) -> Response {
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    Response::raw(200, text).header("content-type", "application/x-jsonl")
}
