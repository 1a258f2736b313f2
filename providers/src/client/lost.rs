//! Finding a batch job whose ID never came back.

use std::time::{Duration, SystemTime};

use http::Method;
use jiff::Timestamp;
use serde_json::Value;

use super::Client;
use super::batch::UPLOAD_TIME;
use super::call::Call;
use crate::{Dialect, Fault, FaultKind};

/// How far this machine's clock may be from the provider's.
const SKEW: Duration = Duration::from_secs(600);
const MOST_PAGES: usize = 100;

impl Client {
    /// The jobs that a [`Self::submit_batch`] of this many requests, begun at this time, may have made.
    ///
    /// Another program's job of the same size and time is among them; only the IDs of its items tell it apart.
    pub async fn find_batches(&self, begun: SystemTime, requests: usize) -> Result<Vec<String>, Fault> {
        let is_anthropic = self.endpoint.dialect == Dialect::Anthropic;
        let (route, cursor) =
            if is_anthropic { ("messages/batches", "after_id") } else { ("batches", "after") };
        let (mut found, mut last) = (Vec::new(), None::<String>);
        for _ in 0..MOST_PAGES {
            let mut url = self.endpoint.base.join(route);
            url.query_pairs_mut()
                .append_pair("limit", "100")
                .extend_pairs(last.iter().map(|id| (cursor, id)));
            let page = self.call(Call::new(Method::GET, url)).await?;
            let Some(jobs) = page["data"].as_array() else {
                return Err(Fault::new(FaultKind::BadResponse, "the reply is not a list of batch jobs"));
            };
            // The newest come first.
            for job in jobs {
                let (Some(id), Some(created)) = (job["id"].as_str(), created(job)) else { continue };
                match created.duration_since(begun) {
                    Err(before) if before.duration() > SKEW => return Ok(found),
                    Ok(after) if after > UPLOAD_TIME + SKEW => {}
                    _ => found.extend(may_hold(job, requests as u64).then(|| id.to_owned())),
                }
            }
            last = jobs.last().and_then(|job| job["id"].as_str()).map(str::to_owned);
            if page["has_more"] != true || last.is_none() {
                break;
            }
        }
        Ok(found)
    }
}

fn created(job: &Value) -> Option<SystemTime> {
    let time = match &job["created_at"] {
        Value::String(text) => text.parse(),
        seconds => Timestamp::from_second(seconds.as_i64()?),
    };
    SystemTime::UNIX_EPOCH.checked_add(time.ok()?.as_duration().try_into().ok()?)
}

/// OpenAI gives a total, which is 0 until it has read the file; Anthropic, a count for each state.
fn may_hold(job: &Value, requests: u64) -> bool {
    let counts = &job["request_counts"];
    let each = counts.as_object().into_iter().flatten().filter_map(|(_, count)| count.as_u64());
    job["status"] == "validating"
        || counts["total"].as_u64().unwrap_or_else(|| each.fold(0, u64::saturating_add)) == requests
}
