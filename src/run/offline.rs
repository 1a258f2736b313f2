//! The baseline classifier as an answerer, so that it takes the same way as any model.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use labelmill_codebook::{
    Annotation, Codebook, Gold, Item, Kind, Question, Reading, Response, TaskKind, Value, target,
};

use crate::baseline::{self, Baseline};
use crate::dataset::Dataset;
use crate::engine::{Answer, Answerer, Call, Local};
use crate::job::usage;

/// The classes of a classifier that says whether one label of a `many` question applies.
const YES: &str = "yes";
const NO: &str = "no";

/// Collects rows for one classifier or, under a codebook, one for each question and for each label of a `many`.
pub struct Trainer {
    kind: TaskKind,
    codebook: Option<Arc<Codebook>>,
    /// By question.
    trainers: Vec<Vec<baseline::Trainer>>,
}

impl Trainer {
    pub fn new(dataset: &Dataset, seed: u64) -> Result<Self> {
        let (kind, codebook) = (dataset.kind(), dataset.codebook().cloned());
        let count = |question: &Question| match question.kind {
            Kind::Choice | Kind::Scale => Ok(1),
            Kind::Many { .. } => Ok(question.labels.len()),
            other => bail!(usage(format!(
                "the baseline classifier, which runs where no --model is named, answers only choice, many and \
                 scale questions, and {} is a {} question; name a --model",
                question.name,
                other.name()
            ))),
        };
        let counts = match &codebook {
            Some(codebook) => codebook
                .questions
                .iter()
                .map(count)
                .collect::<Result<_>>()?,
            None => vec![1],
        };
        let new = |count| {
            (0..count)
                .map(|_| baseline::Trainer::new(kind, seed))
                .collect()
        };
        Ok(Self {
            kind,
            codebook,
            trainers: counts.into_iter().map(new).collect(),
        })
    }

    pub fn offer(&mut self, item: &Item, gold: &Gold) {
        for (place, trainers) in self.trainers.iter_mut().enumerate() {
            match (gold.get(place), &self.codebook) {
                (Some(Value::Text(label)), _) => trainers[0].offer(item, label),
                (Some(Value::Labels(given)), Some(codebook)) => {
                    for (trainer, label) in
                        trainers.iter_mut().zip(&codebook.questions[place].labels)
                    {
                        trainer.offer(item, if given.contains(&label.name) { YES } else { NO });
                    }
                }
                _ => {}
            }
        }
    }

    pub fn fit(self) -> Result<Offline> {
        let fit = |(place, trainers): (usize, Vec<baseline::Trainer>)| {
            let fitted = trainers
                .into_iter()
                .map(baseline::Trainer::fit)
                .collect::<Result<_>>();
            match &self.codebook {
                Some(codebook) => fitted
                    .with_context(|| format!("the question {}", codebook.questions[place].name)),
                None => fitted,
            }
        };
        let classifiers = self.trainers.into_iter().enumerate().map(fit);
        Ok(Offline {
            classifiers: classifiers.collect::<Result<_>>()?,
            kind: self.kind,
            codebook: self.codebook,
        })
    }
}

/// Learns from all of the input's gold rows, whichever rows are to be labelled.
pub fn train(dataset: &Dataset, seed: u64) -> Result<Offline> {
    let mut trainer = Trainer::new(dataset, seed)?;
    for example in dataset.examples()? {
        let example = example?;
        trainer.offer(&example, &example.gold);
    }
    trainer.fit()
}

#[derive(Clone)]
pub struct Offline {
    kind: TaskKind,
    codebook: Option<Arc<Codebook>>,
    /// By question.
    classifiers: Arc<[Vec<Baseline>]>,
}

impl Offline {
    /// Its confidence in each of its training rows, from classifiers that did not see the row; in no order.
    pub fn held_out_confidences(&self) -> Vec<f64> {
        let rows = self.classifiers[0][0].training_rows();
        let confidence = |index| {
            let item = Item {
                index,
                ..Item::default()
            };
            self.annotate(&item).confidence()
        };
        rows.filter_map(confidence).collect()
    }

    fn annotate(&self, item: &Item) -> Annotation {
        let Some(codebook) = &self.codebook else {
            let mut answer = self.classifiers[0][0].predict(item);
            if self.kind == TaskKind::Span {
                let target = target(item);
                answer.node_echo = target.text.into_owned();
                answer.span_source = target.focus.to_owned();
            }
            return answer.into();
        };
        let questions = codebook.questions.iter().zip(&*self.classifiers);
        let responses =
            questions.map(|(question, classifiers)| respond(question, classifiers, item));
        codebook.settle(&Annotation {
            responses: responses.collect(),
            ..Annotation::default()
        })
    }
}

fn respond(question: &Question, classifiers: &[Baseline], item: &Item) -> Response {
    let answers = classifiers
        .iter()
        .map(|classifier| classifier.predict(item));
    let mut answers = answers.map(|answer| (answer.label, answer.confidence.unwrap_or(0.0)));
    let (value, confidence) = match question.kind {
        Kind::Many { min, max } => {
            let chances = answers.map(|(label, sure)| if label == YES { sure } else { 1.0 - sure });
            let mut ranked: Vec<(usize, f64)> = chances.enumerate().collect();
            ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
            let likely = ranked.iter().filter(|(_, chance)| *chance > 0.5).count();
            let (given, others) =
                ranked.split_at(likely.max(min.unwrap_or(0)).min(max.unwrap_or(usize::MAX)));
            let labels = question.label_names().enumerate();
            let labels = labels.filter(|(place, _)| given.iter().any(|(at, _)| at == place));
            let all_right = given.iter().map(|(_, chance)| *chance);
            let all_right = all_right.chain(others.iter().map(|(_, chance)| 1.0 - chance));
            let labels = labels.map(|(_, label)| label.to_owned()).collect();
            (Value::Labels(labels), all_right.product())
        }
        _ => {
            let (label, confidence) = answers.next().unwrap_or_default();
            (Value::Text(label), confidence)
        }
    };
    Response {
        question: question.name.clone(),
        value: Some(value),
        confidence: Some((confidence * 1e4).round() / 1e4),
        ..Response::default()
    }
}

impl Answerer for Offline {
    fn concurrency(&self) -> usize {
        256
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        let mut annotation = self.annotate(&call.example);
        if let Some((codebook, known)) = self.codebook.as_ref().zip(call.known.as_ref()) {
            // The first response to a question counts.
            annotation
                .responses
                .splice(..0, known.responses.iter().cloned());
            annotation = codebook.settle(&annotation);
        }
        let answer = Answer::read(Reading::Answer(annotation));
        Box::pin(std::future::ready(Some(answer)))
    }
}
