//! The baseline classifier as an answerer, so that it takes the same way as any model.

use anyhow::Result;
use labelmill_providers::Reply;
use serde_json::json;

use crate::baseline::{Baseline, Trainer};
use crate::dataset::Dataset;
use crate::engine::{Answer, Answerer, Call, Local};
use crate::prompt::target;

#[derive(Clone)]
pub struct Offline(pub std::sync::Arc<Baseline>);

/// Learns from all of the input's gold rows, whichever rows are to be labelled.
pub fn train(dataset: &Dataset, seed: u64) -> Result<Offline> {
    let mut trainer = Trainer::new(dataset.kind(), seed);
    for example in dataset.examples()? {
        let example = example?;
        trainer.offer(&example, &example.truth);
    }
    Ok(Offline(trainer.fit()?.into()))
}

impl Answerer for Offline {
    fn appetite(&self) -> usize {
        256
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        let (prediction, target) = (self.0.predict(&call.example), target(&call.example));
        let answer = json!({
            "label": prediction.label,
            "explanation": prediction.explanation,
            "confidence": prediction.confidence,
            "node_echo": target.text,
            "span_source": target.focus,
        });
        let mut reply = Reply::new(answer.to_string());
        reply.cost_usd = Some(0.0);
        Box::pin(std::future::ready(Some(Answer::immediate(Ok(reply)))))
    }
}
