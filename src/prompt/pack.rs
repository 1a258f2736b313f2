//! Several rows in one request.

use std::collections::HashMap;

use labelmill_providers::{Finish, Reply, Request};

use super::json::{End, Form, Object};
use super::scan::scan;
use super::{Prompt, Reading, row};
use crate::record::{Example, Status};

impl Prompt {
    /// One question about all of `members`, whose IDs must differ.
    pub fn pack(&self, members: &[&Example]) -> Request {
        self.frame(&self.packed, members, row::several(&self.contract, members))
    }

    /// For each member, its part of the reply, which [`Self::read`] takes as an answer; or why it must be
    /// asked on its own.
    pub fn unpack(&self, members: &[&Example], reply: &Reply) -> Vec<Result<String, &'static str>> {
        let all = |reason| vec![Err(reason); members.len()];
        match reply.finish {
            Finish::Refusal => return all(Status::Refusal.cause()),
            Finish::Filtered => return all(Status::ContentFilter.cause()),
            _ => {}
        }
        let Ok(scan) = scan(&reply.text) else {
            return all(Status::ParseError.cause());
        };
        // `None` for an ID that is answered twice.
        let mut by_id: HashMap<&str, Option<&Object>> = HashMap::new();
        for object in &scan.objects {
            let id = object.scalar("exampleid").or_else(|| object.scalar("id"));
            if let Some(id) = id.filter(|id| id.form != Form::Cut) {
                by_id
                    .entry(&id.text)
                    .and_modify(|twice| *twice = None)
                    .or_insert(Some(object));
            }
        }
        let part = |member: &&Example| {
            let object = by_id
                .get(&*member.id)
                .ok_or("missing_result")?
                .ok_or("duplicate_result")?;
            let text = reply
                .text
                .get(object.span.clone())
                .filter(|_| object.end == End::Closed)
                .ok_or("incomplete_result")?;
            let own = Reply::new(text);
            match self.read(member, &own) {
                Reading::Answer(_) => Ok(own.text),
                Reading::BadEcho(_) => Err("echo_mismatch"),
                Reading::Unusable { status, .. } => Err(status.cause()),
            }
        };
        members.iter().map(part).collect()
    }
}
