mod properties;
mod replies;
mod requests;

use labelmill_providers::{Finish, Reply};

use super::*;
use crate::record::{Prediction, Status};

fn prompt(kind: TaskKind, labels: Option<&str>) -> Prompt {
    Prompt::new(PromptSettings::plain(kind, labels)).unwrap()
}

fn example(id: &str, node: &str, truth: &str) -> Example {
    Example {
        id: id.into(),
        node: node.into(),
        truth: truth.into(),
        ..Example::default()
    }
}

fn reply(text: &str, finish: Finish) -> Reply {
    let mut reply = Reply::new(text);
    reply.finish = finish;
    reply
}

/// Reads a reply about the row `dog`, which must not be a bad echo.
fn outcome(prompt: &Prompt, reply: &Reply) -> Result<Prediction, Status> {
    match prompt.read(&example("1", "dog", ""), reply) {
        Reading::Answer(prediction) => Ok(prediction),
        Reading::Unusable { status, .. } => Err(status),
        Reading::BadEcho(_) => panic!("bad echo in {}", reply.text),
    }
}
