//! Several rows in one request.

use std::collections::HashMap;

use labelmill_providers::{Finish, Reply};

use crate::json::{End, Form, Object};
use crate::scan::scan_for;
use crate::{Item, Reading, Status};

/// See [`Task::unpack`](crate::Task::unpack).
pub(crate) fn unpack(
    members: &[&Item],
    reply: &Reply,
    read: impl Fn(&Item, &Reply) -> Reading,
) -> Vec<Result<String, &'static str>> {
    let all = |reason| vec![Err(reason); members.len()];
    match reply.finish {
        Finish::Refusal => return all(Status::Refusal.cause()),
        Finish::Filtered => return all(Status::ContentFilter.cause()),
        _ => {}
    }
    let Ok(scan) = scan_for(&reply.text, &|key| {
        ["label", "exampleid", "id"].contains(&key)
    }) else {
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
    let part = |member: &&Item| {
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
        match read(member, &own) {
            Reading::Answer(_)
            | Reading::Unusable {
                partial: Some(_), ..
            } => Ok(own.text),
            Reading::BadEcho(_) => Err("echo_mismatch"),
            Reading::Unusable { status, .. } => Err(status.cause()),
        }
    };
    members.iter().map(part).collect()
}
