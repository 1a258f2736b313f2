//! The search of GEPA (Agrawal et al., arXiv:2507.19457): rewrite a codebook from its mistakes on a few
//! training rows, and keep the rewriting if it does better on them.

use anyhow::Result;
use labelmill_codebook::Codebook;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use tracing::info;

use super::outcome::row_score;
use super::reflect;
use super::split::{GoldRow, Split};
use super::steps::{Answer, Steps, Stopped};
use crate::Reason;
use crate::figures::{dollars, percent};

/// Training rows for one rewriting. The paper's three would seldom hold a mistake of a good model.
const BATCH: usize = 12;
/// Rewritten codebooks are longer, so later rows are taken to cost this many times as much as the mean so far.
const COST_MARGIN: f64 = 1.5;
/// Until one has been paid for, a rewriting is taken to cost as much as this many rows.
const ROWS_PER_REWRITING: f64 = 30.0;

struct Candidate {
    codebook: Codebook,
    /// By validation row.
    scores: Vec<f64>,
}

impl Candidate {
    fn mean(&self) -> f64 {
        self.scores.iter().sum::<f64>() / self.scores.len() as f64
    }
}

/// What a search came to.
pub struct Found {
    /// The best on the validation rows; the original, unless another is strictly better.
    pub best: Codebook,
    pub proposals: usize,
    pub accepted: usize,
}

pub struct Search<'a, 'b> {
    steps: &'a mut Steps<'b>,
    split: &'a Split,
    random: ChaCha8Rng,
    pool: Vec<Candidate>,
}

impl<'a, 'b> Search<'a, 'b> {
    pub fn new(steps: &'a mut Steps<'b>, split: &'a Split, seed: u64) -> Self {
        Self {
            steps,
            split,
            random: ChaCha8Rng::seed_from_u64(seed),
            pool: Vec::new(),
        }
    }

    /// Searches while the budget leaves enough for the test.
    pub fn run(
        mut self,
        original: &Codebook,
        max_proposals: usize,
        max_cost: f64,
    ) -> Result<Found> {
        let first = self.add(original.clone())?;
        info!(
            "The first codebook has {} of the validation answers right",
            percent(first)
        );
        let training = &self.split.training;
        let mut rows = training.iter().cycle();
        let (mut proposals, mut rows_since_mistake) = (0, 0);
        while proposals < max_proposals
            && rows_since_mistake < training.len()
            && self.best().mean() < 1.0
        {
            let needed = self.steps.spent() + self.cost_to_finish();
            if needed > max_cost && proposals == 0 {
                return Err(too_small(max_cost, needed).into());
            } else if needed > max_cost {
                info!("The rest of the budget is kept for the test");
                break;
            }
            let batch: Vec<&GoldRow> = rows.by_ref().take(BATCH.min(training.len())).collect();
            let parent = self.parent();
            let answers = self.steps.answer(&parent, &batch)?;
            let Some(request) = reflect::Request::new(&parent, &batch, &answers) else {
                rows_since_mistake += batch.len();
                continue;
            };
            (proposals, rows_since_mistake) = (proposals + 1, 0);
            let child = request.apply(
                &self
                    .steps
                    .reflect(&request.form, request.material.clone())?,
            );
            let total = |answers: &[Answer]| scores(&parent, &batch, answers).iter().sum::<f64>();
            let is_new = self
                .pool
                .iter()
                .all(|candidate| candidate.codebook != child);
            if is_new && total(&self.steps.answer(&child, &batch)?) > total(&answers) {
                let score = self.add(child)?;
                info!(
                    "Rewriting {proposals} has {} of the validation answers right",
                    percent(score)
                );
            } else {
                info!("Rewriting {proposals} is no better on the rows that it was made from");
            }
        }
        Ok(Found {
            best: self.best().codebook.clone(),
            proposals,
            accepted: self.pool.len() - 1,
        })
    }

    /// Scores a codebook on the validation rows, and adds it to the pool.
    fn add(&mut self, codebook: Codebook) -> Result<f64> {
        let rows: Vec<&GoldRow> = self.split.validation.iter().collect();
        let scores = scores(&codebook, &rows, &self.steps.answer(&codebook, &rows)?);
        self.pool.push(Candidate { codebook, scores });
        Ok(self.pool[self.pool.len() - 1].mean())
    }

    /// Of equally good ones, the earliest.
    fn best(&self) -> &Candidate {
        let better = |best: &'_ Candidate, other: &'_ Candidate| other.mean() > best.mean() + 1e-9;
        self.pool.iter().fold(&self.pool[0], |best, other| {
            if better(best, other) { other } else { best }
        })
    }

    /// Draws a codebook that no other dominates, in proportion to the validation rows on which it leads.
    fn parent(&mut self) -> Codebook {
        let pool = &self.pool;
        let is_dominated = |place: usize| {
            pool.iter().enumerate().any(|(other, rival)| {
                let own = &pool[place].scores;
                let is_never_worse = rival
                    .scores
                    .iter()
                    .zip(own)
                    .all(|(rival, own)| rival >= own);
                is_never_worse && (rival.scores != *own || other > place)
            })
        };
        let front: Vec<&Candidate> = (0..pool.len())
            .filter(|&place| !is_dominated(place))
            .map(|place| &pool[place])
            .collect();
        let leads = |candidate: &&Candidate| {
            let is_led = |row: &usize| {
                front
                    .iter()
                    .all(|rival| rival.scores[*row] <= candidate.scores[*row])
            };
            (0..candidate.scores.len()).filter(is_led).count()
        };
        front
            .choose_weighted(&mut self.random, leads)
            .map_or(&pool[0], |parent| parent)
            .codebook
            .clone()
    }

    /// The likely dollars of one more accepted rewriting, and then of the test.
    fn cost_to_finish(&self) -> f64 {
        let per_row = self.steps.labelled.0 / self.steps.labelled.1.max(1) as f64;
        let rewriting = match self.steps.reflected {
            (_, 0) => ROWS_PER_REWRITING * per_row,
            (usd, count) => usd / count as f64,
        };
        cost_to_finish(self.split, per_row, rewriting)
    }
}

fn cost_to_finish(split: &Split, per_row: f64, rewriting: f64) -> f64 {
    let rows = 2 * BATCH + split.validation.len() + 2 * split.test.len();
    COST_MARGIN * (rewriting + rows as f64 * per_row)
}

/// The dollars under which a search tries no rewriting.
pub fn min_budget(split: &Split, per_row: f64) -> f64 {
    split.validation.len() as f64 * per_row
        + cost_to_finish(split, per_row, ROWS_PER_REWRITING * per_row)
}

fn scores(codebook: &Codebook, rows: &[&GoldRow], answers: &[Answer]) -> Vec<f64> {
    let score = |(row, answer): (&&GoldRow, &Answer)| {
        answer
            .as_ref()
            .map_or(0.0, |answer| row_score(codebook, &row.gold, answer))
    };
    rows.iter().zip(answers).map(score).collect()
}

fn too_small(max_cost: f64, needed: f64) -> Stopped {
    Stopped(Reason::Limit {
        message: format!(
            "stopped at the budget: one rewriting and the test would bring the cost to about {}, and --max_cost is {max_cost}",
            dollars(&needed.into())
        ),
        raise: vec![
            "--max_cost".to_owned(),
            ((needed * 200.0).ceil() / 100.0).to_string(),
        ],
    })
}
