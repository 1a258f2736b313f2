//! Batch jobs at OpenAI and Anthropic: many questions at half price, answered within a day.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use http::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::call::{Call, required};
use super::{BatchTrace, Client, Prepared};
use crate::classify::ApiError;
use crate::network::{self, Answer, Response};
use crate::template::Template;
use crate::{Dialect, Endpoint, Fault, FaultKind, Reply};

pub(super) const UPLOAD_TIME: Duration = Duration::from_secs(3600);

/// The longest silence while results are downloaded.
const DOWNLOAD_PAUSE: Option<Duration> = Some(Duration::from_secs(120));

/// The most that one job may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchLimits {
    /// Requests.
    pub requests: usize,
    /// The sum of their [`Prepared::body`] lengths; room for the wrapping is already taken off.
    pub bytes: usize,
}

/// A job that is ready for [`Client::submit_batch`].
pub struct StagedBatch {
    call: Call,
    template: Arc<Template>,
    trace: BatchTrace,
}

impl StagedBatch {
    /// What the job can be found by if its ID is lost. Store it before submitting.
    pub fn trace(&self) -> &BatchTrace {
        &self.trace
    }
}

/// How far a job has got.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BatchStatus {
    /// The provider's word for it, such as `in_progress` or `expired`.
    pub state: String,
    /// Whether nothing more will happen, so that the results can be read.
    pub ended: bool,
    /// Requests that have an outcome. Anthropic counts none until the end.
    pub done: u64,
    /// Why the job failed as a whole. [`FaultKind::RateLimited`] means too many tokens queued at once.
    pub failure: Option<Fault>,
    /// Routes of the result files.
    files: Vec<String>,
    /// Routes of all that the provider stores of the job.
    stored: Vec<String>,
    dialect: Dialect,
}

/// The outcomes of a job, read as they are downloaded, in any order.
pub struct BatchResults<'a> {
    client: &'a Client,
    dialect: Dialect,
    sent: Option<Arc<Template>>,
    files: VecDeque<String>,
    download: Option<Response>,
    buffer: Vec<u8>,
    /// Where the next line starts in `buffer`.
    start: usize,
}

impl Endpoint {
    /// The limits of a batch job, or `None` if this dialect has no batch jobs here.
    pub fn batch_limits(&self) -> Option<BatchLimits> {
        // An item's ID, method and URL take less than this.
        const WRAPPING: usize = 160;
        let (requests, bytes) = match self.dialect {
            _ if self.has_gemini_cache() => return None,
            // A provider that is known only by the user's address is taken at the user's word.
            _ if self.preset.base_url.is_some() && !self.preset.batch_api => return None,
            Dialect::Anthropic => (100_000, 256_000_000),
            _ => (50_000, 200_000_000),
        };
        Some(BatchLimits {
            requests,
            bytes: bytes - requests * WRAPPING,
        })
    }
}

impl Client {
    /// Makes a job ready to submit, which at OpenAI uploads its file. Nothing is billed yet.
    ///
    /// Each item has a distinct ID of 1 to 64 letters, digits, `_` and `-`.
    pub async fn stage_batch(&self, items: &[(String, Prepared)]) -> Result<StagedBatch, Fault> {
        let Some((_, first)) = items
            .first()
            .filter(|_| self.endpoint.batch_limits().is_some())
        else {
            return Err(Fault::new(
                FaultKind::Fatal,
                "a batch job needs a request, and OpenAI's or Anthropic's API",
            ));
        };
        let template = &first.template;
        if items
            .iter()
            .any(|(_, item)| item.template.dialect != template.dialect)
        {
            return Err(Fault::new(
                FaultKind::Adjusted,
                "the dialect changed while the batch job was prepared",
            ));
        }
        let (call, file) = if template.dialect == Dialect::Anthropic {
            let mut body = br#"{"requests":["#.to_vec();
            write_items(&mut body, items, r#""params""#, b',');
            body.pop();
            body.extend(b"]}");
            let call =
                Call::new(Method::POST, self.endpoint.base.join("messages/batches")).json(body);
            (
                Call {
                    headers: template.headers.clone(),
                    timeout: UPLOAD_TIME,
                    ..call
                },
                None,
            )
        } else {
            let route = if template.dialect == Dialect::Chat {
                "/v1/chat/completions"
            } else {
                "/v1/responses"
            };
            let file = required(&self.call(self.upload(items, route)).await?, "id")?;
            let body =
                json!({ "input_file_id": file, "endpoint": route, "completion_window": "24h" });
            (
                Call::new(Method::POST, self.endpoint.base.join("batches")).json(body.to_string()),
                Some(file),
            )
        };
        Ok(StagedBatch {
            call,
            template: Arc::clone(template),
            trace: BatchTrace::now(items.len(), file),
        })
    }

    /// Starts a job and returns its ID.
    ///
    /// A network fault leaves it unknown whether the job was created: [`Self::find_batches`] looks for it.
    pub async fn submit_batch(
        &self,
        StagedBatch { call, template, .. }: StagedBatch,
    ) -> Result<String, Fault> {
        let created = self.call(call).await.map_err(|fault| {
            // Anthropic may refuse a field as the job is submitted.
            let api_error =
                ApiError::read(fault.status.unwrap_or(0), &HeaderMap::new(), &fault.message);
            let adjusted = (fault.kind == FaultKind::Rejected)
                .then(|| self.adjust(&template, &api_error))
                .flatten();
            let (kind, message) = adjusted.unwrap_or((fault.kind, fault.message));
            Fault {
                kind,
                message,
                ..fault
            }
        })?;
        required(&created, "id")
    }

    /// Asks how far a job has got.
    pub async fn poll_batch(&self, job: &str) -> Result<BatchStatus, Fault> {
        let route = format!("{}/{job}", self.batches_route());
        let json = self
            .call(Call::new(Method::GET, self.endpoint.base.join(&route)))
            .await?;
        let outcomes = [
            "completed",
            "failed",
            "succeeded",
            "errored",
            "canceled",
            "expired",
        ];
        let done = outcomes
            .iter()
            .filter_map(|name| json["request_counts"][name].as_u64())
            .fold(0, u64::saturating_add);
        if self.endpoint.dialect == Dialect::Anthropic {
            let state = required(&json, "processing_status")?;
            // Built here, since the reply's `results_url` could lead the key to another host.
            let files = vec![format!("{route}/results")];
            return Ok(BatchStatus {
                ended: state == "ended",
                state,
                done,
                failure: None,
                files,
                stored: vec![route],
                dialect: Dialect::Anthropic,
            });
        }
        let state = required(&json, "status")?;
        let file = |name: &str| {
            let id = json[name].as_str().filter(|id| !id.is_empty())?;
            Some(format!("files/{id}"))
        };
        let results = ["output_file_id", "error_file_id"].map(file);
        let results = results.into_iter().flatten();
        let responses = json["endpoint"]
            .as_str()
            .map_or(self.state().plan.dialect == Dialect::Responses, |route| {
                route.ends_with("responses")
            });
        Ok(BatchStatus {
            ended: matches!(
                state.as_str(),
                "completed" | "failed" | "expired" | "cancelled"
            ),
            failure: (state == "failed").then(|| self.job_failure(job, &json["errors"]["data"][0])),
            state,
            done,
            files: results.clone().map(|file| file + "/content").collect(),
            stored: results.chain(file("input_file_id")).collect(),
            dialect: if responses {
                Dialect::Responses
            } else {
                Dialect::Chat
            },
        })
    }

    /// The outcomes of a job that has ended. A request that has none was not run.
    ///
    /// `like` is any request of the job. With it, a refused field is dropped as it is by [`Self::send`].
    pub fn batch_results(&self, status: &BatchStatus, like: Option<&Prepared>) -> BatchResults<'_> {
        BatchResults {
            client: self,
            dialect: status.dialect,
            sent: like.map(|prepared| Arc::clone(&prepared.template)),
            files: status.files.clone().into(),
            download: None,
            buffer: Vec::new(),
            start: 0,
        }
    }

    /// Deletes the requests and results of a job. False if it is still running, and so has to stay.
    pub async fn delete_batch(&self, job: &str) -> Result<bool, Fault> {
        let status = match self.poll_batch(job).await {
            Err(fault) if fault.status == Some(404) => return Ok(true),
            status => status?,
        };
        if status.ended {
            for route in &status.stored {
                self.delete(route).await?;
            }
        }
        Ok(status.ended)
    }

    /// Deletes the file that was staged for a job which was never made.
    pub async fn discard_staged(&self, trace: &BatchTrace) -> Result<(), Fault> {
        match &trace.file {
            Some(file) => self.delete(&format!("files/{file}")).await,
            None => Ok(()),
        }
    }

    async fn delete(&self, route: &str) -> Result<(), Fault> {
        let call = Call::new(Method::DELETE, self.endpoint.base.join(route));
        match self.call(call).await {
            Err(fault) if fault.status != Some(404) => Err(fault),
            _ => Ok(()),
        }
    }

    /// Where jobs are listed.
    pub(super) fn batches_route(&self) -> &'static str {
        if self.endpoint.dialect == Dialect::Anthropic {
            "messages/batches"
        } else {
            "batches"
        }
    }

    fn upload(&self, items: &[(String, Prepared)], route: &str) -> Call {
        // A boundary counts only at the start of a line, and every line of the file starts with a brace.
        let mut body = concat!(
            "--labelmill\r\nContent-Disposition: form-data; name=\"purpose\"\r\n\r\nbatch\r\n",
            "--labelmill\r\nContent-Disposition: form-data; name=\"file\"; filename=\"labelmill.jsonl\"\r\n",
            "Content-Type: application/jsonl\r\n\r\n"
        )
        .as_bytes()
        .to_vec();
        write_items(
            &mut body,
            items,
            &format!(r#""method":"POST","url":"{route}","body""#),
            b'\n',
        );
        body.extend(b"\r\n--labelmill--\r\n");
        let mut call = Call::new(Method::POST, self.endpoint.base.join("files"));
        call.headers.insert(
            CONTENT_TYPE,
            HeaderValue::from_static("multipart/form-data; boundary=labelmill"),
        );
        Call {
            body: Some(body.into()),
            timeout: UPLOAD_TIME,
            ..call
        }
    }

    fn job_failure(&self, job: &str, error: &Value) -> Fault {
        let code = error["code"].as_str();
        let queue_full = matches!(
            code,
            Some("token_limit_exceeded" | "request_limit_exceeded")
        );
        let said = self
            .state()
            .mask
            .line(error["message"].as_str().unwrap_or("no reason given"));
        let kind = if queue_full {
            FaultKind::RateLimited
        } else {
            FaultKind::Fatal
        };
        Fault {
            code: code.map(str::to_owned),
            ..Fault::new(kind, format!("the batch job {job} failed: {said}"))
        }
    }
}

/// Writes `{"custom_id":ID,FIELDS:BODY}` and `end` for each item.
fn write_items(out: &mut Vec<u8>, items: &[(String, Prepared)], fields: &str, end: u8) {
    out.reserve(
        items
            .iter()
            .map(|(id, item)| id.len() + item.body.len() + fields.len() + 20)
            .sum::<usize>()
            + 32,
    );
    for (id, item) in items {
        out.extend(format!(r#"{{"custom_id":{},{fields}:"#, Value::from(id.as_str())).bytes());
        if item.template.dialect == Dialect::Anthropic {
            out.extend(with_hour_cache(&item.body).bytes());
        } else {
            // A job has a tier of its own. The row cannot match, since its quotes are escaped.
            out.extend(
                String::from_utf8_lossy(&item.body)
                    .replacen(r#","service_tier":"default""#, "", 1)
                    .bytes(),
            );
        }
        out.extend([b'}', end]);
    }
}

/// A job outlasts the five minutes of Anthropic's usual cache, and each no_reply is billed as a write.
/// The row cannot match, since its quotes are escaped.
fn with_hour_cache(body: &[u8]) -> String {
    String::from_utf8_lossy(body).replace(
        r#""cache_control":{"type":"ephemeral"}"#,
        r#""cache_control":{"type":"ephemeral","ttl":"1h"}"#,
    )
}

/// A line of results, in either provider's form.
#[derive(Deserialize)]
struct Line<'a> {
    custom_id: String,
    #[serde(borrow)]
    response: Option<Outcome<'a>>,
    #[serde(borrow)]
    result: Option<Outcome<'a>>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Outcome<'a> {
    status_code: Option<u16>,
    r#type: Option<String>,
    #[serde(borrow, alias = "message", alias = "error")]
    body: Option<&'a RawValue>,
}

impl BatchResults<'_> {
    /// The next item's ID and outcome. One that expired or was cancelled is [`FaultKind::Cancelled`].
    ///
    /// After an error, the results can be asked for again, and start from the beginning.
    pub async fn next(&mut self) -> Result<Option<(String, Result<Reply, Fault>)>, Fault> {
        let mut searched = self.start;
        loop {
            if let Some(length) = self.buffer[searched..]
                .iter()
                .position(|&byte| byte == b'\n')
            {
                let line = String::from_utf8_lossy(&self.buffer[self.start..searched + length]);
                (self.start, searched) = (searched + length + 1, searched + length + 1);
                match serde_json::from_str(&line) {
                    Ok(line) => return Ok(Some(self.outcome(line))),
                    Err(_) if line.trim().is_empty() => {}
                    Err(_) => {
                        tracing::warn!(
                            "a line of a batch job's results cannot be read, so it is skipped"
                        )
                    }
                }
                continue;
            }
            self.buffer.drain(..std::mem::take(&mut self.start));
            searched = self.buffer.len();
            network::check_length(searched)?;
            if !self.fill().await? {
                return Ok(None);
            }
        }
    }

    /// Adds to the buffer. False at the end of the last file.
    async fn fill(&mut self) -> Result<bool, Fault> {
        let (client, network) = (self.client, &self.client.network);
        if let Some(download) = &mut self.download {
            match network
                .within(DOWNLOAD_PAUSE, network.chunk(download))
                .await?
            {
                Some(chunk) => self.buffer.extend_from_slice(&chunk),
                None => {
                    self.buffer.push(b'\n');
                    self.download = None;
                }
            }
            return Ok(true);
        }
        let Some(route) = self.files.pop_front() else {
            return Ok(false);
        };
        let request =
            client.request_for(&Call::new(Method::GET, client.endpoint.base.join(&route)));
        let response = network
            .within(DOWNLOAD_PAUSE, network.open(request))
            .await?;
        if response.status().is_success() {
            self.download = Some(response);
        } else {
            client.json_of(
                &network
                    .within(DOWNLOAD_PAUSE, network.read(response))
                    .await?,
            )?;
        }
        Ok(true)
    }

    fn outcome(&self, line: Line<'_>) -> (String, Result<Reply, Fault>) {
        let read = |status, body: String| {
            let answer = Answer {
                status,
                headers: HeaderMap::new(),
                body: body.into(),
            };
            self.client
                .read(&answer, self.dialect, self.sent.as_deref())
        };
        let not_run = |why: &str| {
            let message = format!(
                "the batch job did not run this request ({})",
                self.client.state().mask.line(why)
            );
            Err(Fault::new(FaultKind::Cancelled, message))
        };
        let error = line.error.unwrap_or_default();
        let result = match line.response.or(line.result) {
            Some(Outcome {
                r#type,
                body: Some(body),
                ..
            }) if r#type.as_deref() == Some("errored") => {
                read(status_of(body), body.get().to_owned())
            }
            Some(Outcome {
                status_code,
                body: Some(body),
                ..
            }) => read(status_code.unwrap_or(200), body.get().to_owned()),
            Some(Outcome {
                r#type: Some(why), ..
            }) => not_run(&why),
            _ => match error["code"].as_str() {
                Some(why @ ("batch_expired" | "batch_cancelled")) => not_run(why),
                _ => read(200, json!({ "error": error }).to_string()),
            },
        };
        (line.custom_id, result)
    }
}

/// The status that one of Anthropic's errors would have had outside a job.
fn status_of(error: &RawValue) -> u16 {
    let json: Value = serde_json::from_str(error.get()).unwrap_or_default();
    match json["error"]["type"]
        .as_str()
        .or(json["type"].as_str())
        .unwrap_or_default()
    {
        "invalid_request_error" => 400,
        "authentication_error" => 401,
        "billing_error" => 402,
        "permission_error" => 403,
        "not_found_error" => 404,
        "request_too_large" => 413,
        "rate_limit_error" => 429,
        _ => 500,
    }
}
