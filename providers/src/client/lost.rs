//! Finding a batch job whose ID never came back.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Client;
use super::batch::UPLOAD_TIME;
use super::call::Call;
use crate::{Dialect, Fault, FaultKind};

/// How far this machine's clock may be from the provider's.
const SKEW: Duration = Duration::from_secs(600);
const MAX_PAGES: usize = 100;

/// What a job is known by apart from its ID. Its serialised form opens in every later version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BatchTrace {
    /// Seconds since 1970.
    begun: i64,
    requests: usize,
    /// The ID of its file, at OpenAI.
    pub(super) file: Option<String>,
}

impl BatchTrace {
    pub(super) fn now(requests: usize, file: Option<String>) -> Self {
        Self {
            begun: Timestamp::now().as_second(),
            requests,
            file,
        }
    }

    /// How many requests the job holds.
    pub fn requests(&self) -> usize {
        self.requests
    }

    /// How long ago it was staged.
    pub fn age(&self) -> Duration {
        let seconds = Timestamp::now().as_second().saturating_sub(self.begun);
        Duration::from_secs(seconds.try_into().unwrap_or(0))
    }

    /// Whether no other job can be taken for it. Otherwise, only the IDs of its items tell it from one of
    /// the same size and time.
    pub fn is_exact(&self) -> bool {
        self.file.is_some()
    }

    fn fits(&self, job: &Value) -> bool {
        let Some(file) = &self.file else {
            let counts = job["request_counts"].as_object().into_iter().flatten();
            let requests = counts
                .filter_map(|(_, count)| count.as_u64())
                .fold(0, u64::saturating_add);
            return requests == self.requests as u64;
        };
        job["input_file_id"] == **file
    }
}

impl Client {
    /// The IDs of the jobs in the provider's list that fit a trace.
    pub async fn find_batches(&self, trace: &BatchTrace) -> Result<Vec<String>, Fault> {
        let cursor = if self.endpoint.dialect == Dialect::Anthropic {
            "after_id"
        } else {
            "after"
        };
        let (mut found, mut last) = (Vec::new(), None::<String>);
        for _ in 0..MAX_PAGES {
            let mut url = self.endpoint.base.join(self.batches_route());
            url.query_pairs_mut()
                .append_pair("limit", "100")
                .extend_pairs(last.iter().map(|id| (cursor, id)));
            let page = self.call(Call::new(Method::GET, url)).await?;
            let Some(jobs) = page["data"].as_array() else {
                return Err(Fault::new(
                    FaultKind::BadResponse,
                    "the reply is not a list of batch jobs",
                ));
            };
            // The newest come first.
            for job in jobs {
                let (Some(id), Some(created)) = (job["id"].as_str(), created(job)) else {
                    continue;
                };
                let apart = Duration::from_secs(created.abs_diff(trace.begun));
                if created < trace.begun && apart > SKEW {
                    return Ok(found);
                }
                found.extend(
                    (apart <= UPLOAD_TIME + SKEW && trace.fits(job)).then(|| id.to_owned()),
                );
            }
            last = jobs
                .last()
                .and_then(|job| job["id"].as_str())
                .map(str::to_owned);
            if page["has_more"] != true || last.is_none() {
                break;
            }
        }
        Ok(found)
    }
}

/// In seconds since 1970.
fn created(job: &Value) -> Option<i64> {
    match &job["created_at"] {
        Value::String(text) => text.parse().ok().map(Timestamp::as_second),
        seconds => seconds.as_i64(),
    }
}
