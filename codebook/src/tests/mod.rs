mod properties;
mod replies;
mod requests;

use std::sync::Arc;

use labelmill_providers::{Finish, Reply, Request};

use crate::*;

fn none() -> &'static Annotation {
    Annotation::none()
}

fn prompt(kind: TaskKind, labels: Option<&str>) -> LabelTask {
    LabelTask::new(PromptSettings::plain(kind, labels))
}

fn example(id: &str, node: &str) -> Item {
    Item {
        id: id.into(),
        node: node.into(),
        ..Item::default()
    }
}

fn reply(text: &str, finish: Finish) -> Reply {
    let mut reply = Reply::new(text);
    reply.finish = finish;
    reply
}

/// Reads a reply about the row `dog`, which must not be a bad echo.
fn outcome(prompt: &LabelTask, reply: &Reply) -> Result<LabelAnswer, Status> {
    match prompt.read(&example("1", "dog"), none(), reply) {
        Reading::Answer(answer) => Ok(LabelAnswer {
            label: answer.label().into(),
            confidence: answer.confidence(),
            label_logprob: answer.logprob(),
            explanation: answer.explanation,
            node_echo: answer.node_echo,
            span_source: answer.span_source,
        }),
        Reading::Unusable { status, .. } => Err(status),
        Reading::BadEcho(_) => panic!("bad echo in {}", reply.text),
    }
}

impl LabelTask {
    fn first_request(&self, item: &Item) -> Request {
        self.request(item, none())
    }
}
