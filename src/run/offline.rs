//! The baseline classifier as an answerer, so that it takes the same way as any model.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use labelmill_codebook::{
    Annotation, Codebook, Gold, Item, Kind, LabelAnswer, Question, Reading, Response, TaskKind,
    Value, target,
};
use labelmill_learn::{Classifier, Prediction, Text, TooLittle};

use super::{Session, Stack};
use crate::dataset::Dataset;
use crate::engine::{Answer, Answerer, Call, Local};
use crate::job::usage;
use crate::sync::unblock;

/// The classes of a classifier that says whether one label of a `many` question applies.
const YES: &str = "yes";
const NO: &str = "no";
/// Rows that are read into memory and classified together.
const BATCH_ROWS: usize = 4096;
const INSTEAD: &str = "name a language model with --provider and --model, or give more gold labels with \
    --gold or --truth_column, or add --escalate_model and --target_agreement to learn from a model's answers";

/// Collects rows for one classifier or, under a codebook, one for each question and for each label of a `many`.
pub struct Trainer {
    kind: TaskKind,
    codebook: Option<Arc<Codebook>>,
    /// Each with the place of its question.
    trainers: Vec<(usize, labelmill_learn::Trainer)>,
}

impl Trainer {
    pub fn new(dataset: &Dataset, seed: u64) -> Result<Self> {
        let (kind, codebook) = (dataset.kind(), dataset.codebook().cloned());
        let counts = match &codebook {
            Some(codebook) => codebook
                .questions
                .iter()
                .map(classifiers_for)
                .collect::<Result<_>>()?,
            None => vec![1],
        };
        let places = counts
            .into_iter()
            .enumerate()
            .flat_map(|(place, count)| vec![place; count]);
        let trainers = places
            .map(|place| (place, labelmill_learn::Trainer::new(seed)))
            .collect();
        Ok(Self {
            kind,
            codebook,
            trainers,
        })
    }

    /// With all of the input's gold rows, whichever rows are to be labelled.
    pub fn on_gold(dataset: &Dataset, seed: u64, text: impl Fn(&Item) -> Text) -> Result<Self> {
        let mut trainer = Self::new(dataset, seed)?;
        for example in dataset.examples()? {
            let example = example?;
            trainer.offer(example.index, &example.gold, || text(&example));
        }
        Ok(trainer)
    }

    pub fn offer(&mut self, row: usize, gold: &Gold, text: impl Fn() -> Text) {
        for trainers in self.trainers.chunk_by_mut(|a, b| a.0 == b.0) {
            let place = trainers[0].0;
            match (gold.get(place), &self.codebook) {
                (Some(Value::Text(label)), _) => trainers[0].1.offer(row, label, &text),
                (Some(Value::Labels(given)), Some(codebook)) => {
                    for ((_, trainer), label) in
                        trainers.iter_mut().zip(&codebook.questions[place].labels)
                    {
                        trainer.offer(
                            row,
                            if given.contains(&label.name) { YES } else { NO },
                            &text,
                        );
                    }
                }
                _ => {}
            }
        }
    }

    /// Fails, saying what to do instead, if there is too little to learn from.
    pub fn check(&self) -> Result<()> {
        let refusal = |place: usize, why: TooLittle| match &self.codebook {
            Some(codebook) => anyhow!(
                "the question {}: {why}: {INSTEAD}",
                codebook.questions[place].name
            ),
            None => anyhow!("{why}: {INSTEAD}"),
        };
        let mut trainers = self.trainers.iter();
        trainers
            .try_for_each(|(place, trainer)| trainer.check().map_err(|why| refusal(*place, why)))
    }

    pub fn fit(self) -> Result<Baseline> {
        self.check()?;
        let classifiers = self.trainers.into_iter().map(|(_, trainer)| trainer.fit());
        Ok(Baseline {
            classifiers: classifiers.collect::<Result<_, _>>()?,
            kind: self.kind,
            codebook: self.codebook,
        })
    }
}

fn classifiers_for(question: &Question) -> Result<usize> {
    match question.kind {
        Kind::Choice | Kind::Scale => Ok(1),
        Kind::Many { .. } => Ok(question.labels.len()),
        other => bail!(usage(format!(
            "the baseline classifier, which runs where no --model is named, answers only choice, many and \
             scale questions, and {} is a {} question; name a --model",
            question.name,
            other.name()
        ))),
    }
}

/// The trained classifiers.
pub struct Baseline {
    kind: TaskKind,
    codebook: Option<Arc<Codebook>>,
    classifiers: Vec<Classifier>,
}

impl Session<'_> {
    /// Trains the baseline on the gold, and has it classify the run's rows.
    pub async fn offline(&self) -> Result<Offline> {
        let (plan, texts) = (self.plan, self.texts());
        let trainer = Trainer::on_gold(&plan.dataset, plan.job.rows.random_seed, |item| {
            texts.of(item)
        })?;
        let baseline = self.attend(unblock(move || trainer.fit())).await?;
        let rows: Vec<usize> = (0..plan.dataset.len())
            .filter(|&row| plan.is_chosen(row))
            .collect();
        self.predict(&baseline.into(), &rows).await
    }

    /// The answers for some rows, which are in order. If the run is told to stop, the rest are left out.
    pub async fn predict(&self, baseline: &Arc<Baseline>, rows: &[usize]) -> Result<Offline> {
        let (texts, mut examples) = (self.texts(), self.examples()?);
        let mut answers = Offline {
            baseline: Arc::clone(baseline),
            rows: Vec::new(),
            predictions: vec![Vec::new(); baseline.classifiers.len()],
        };
        for rows in rows
            .chunks(BATCH_ROWS)
            .take_while(|_| !self.stop.is_ordered())
        {
            let read = |&row: &usize| {
                Ok((
                    row,
                    texts.of(&*examples(row).context("the input has changed")??),
                ))
            };
            let (batch, baseline) = (
                rows.iter().map(read).collect::<Result<Vec<_>>>()?,
                Arc::clone(baseline),
            );
            let classify = move || {
                baseline
                    .classifiers
                    .iter()
                    .map(|classifier| classifier.predict(&batch))
                    .collect()
            };
            let predicted: Vec<Vec<Prediction>> = self.attend(unblock(classify)).await;
            answers.rows.extend(rows);
            answers
                .predictions
                .iter_mut()
                .zip(predicted)
                .for_each(|(all, new)| all.extend(new));
        }
        Ok(answers)
    }
}

/// The baseline's answers for some rows.
pub struct Offline {
    baseline: Arc<Baseline>,
    /// In order.
    rows: Vec<usize>,
    /// By classifier, then as in `rows`.
    predictions: Vec<Vec<Prediction>>,
}

impl Offline {
    /// Each row with the confidence of its least sure answer.
    pub fn confidences(&self) -> Vec<(usize, f64)> {
        let confidence = |place| {
            self.annotate(place, &Item::default())
                .confidence()
                .unwrap_or(0.0)
        };
        self.rows
            .iter()
            .enumerate()
            .map(|(place, &row)| (row, confidence(place)))
            .collect()
    }

    fn annotate(&self, place: usize, item: &Item) -> Annotation {
        let Baseline {
            kind,
            codebook,
            classifiers,
        } = &*self.baseline;
        let mut answers =
            classifiers
                .iter()
                .zip(&self.predictions)
                .map(|(classifier, predictions)| {
                    let Prediction { label, confidence } = predictions[place];
                    (classifier.labels()[label as usize].as_str(), confidence)
                });
        let Some(codebook) = codebook else {
            let (label, confidence) = answers.next().unwrap_or_default();
            let mut answer = LabelAnswer {
                label: label.to_owned(),
                confidence: Some(confidence),
                ..LabelAnswer::default()
            };
            if *kind == TaskKind::Span {
                let target = target(item);
                answer.node_echo = target.text.into_owned();
                answer.span_source = target.focus.to_owned();
            }
            return answer.into();
        };
        let responses = codebook
            .questions
            .iter()
            .map(|question| respond(question, &mut answers));
        codebook.settle(&Annotation {
            responses: responses.collect(),
            ..Annotation::default()
        })
    }
}

/// Takes the answers of this question's classifiers from `answers`.
fn respond<'a>(
    question: &Question,
    answers: &mut impl Iterator<Item = (&'a str, f64)>,
) -> Response {
    let (value, confidence) = match question.kind {
        Kind::Many { min, max } => {
            let answers = answers.take(question.labels.len());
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
            (Value::Text(label.to_owned()), confidence)
        }
    };
    Response {
        question: question.name.clone(),
        value: Some(value),
        confidence: Some((confidence * 1e4).round() / 1e4),
        ..Response::default()
    }
}

impl From<Offline> for Stack {
    fn from(answers: Offline) -> Self {
        Self::from(Rc::new(answers) as Rc<dyn Answerer>)
    }
}

impl Answerer for Offline {
    fn concurrency(&self) -> usize {
        256
    }

    /// A row is missing only if the run is stopping.
    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        let answer = self
            .rows
            .binary_search(&call.example.index)
            .ok()
            .map(|place| {
                let mut annotation = self.annotate(place, &call.example);
                if let Some((codebook, known)) =
                    self.baseline.codebook.as_ref().zip(call.known.as_ref())
                {
                    // The first response to a question counts.
                    annotation
                        .responses
                        .splice(..0, known.responses.iter().cloned());
                    annotation = codebook.settle(&annotation);
                }
                Answer::read(Reading::Answer(annotation))
            });
        Box::pin(std::future::ready(answer))
    }
}
