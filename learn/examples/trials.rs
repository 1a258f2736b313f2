//! `trials TABLE.csv VECTORS SEEDS`: cross-validates the classifier, and runs cascades at an agreement
//! of 0.95 in which the table's second column stands in for the stronger model.
//!
//! VECTORS is what the `embed` example wrote for the table, or `-` for no embeddings.

use std::error::Error;

use labelmill_learn::{Classifier, Embedding, Goal, Rounds, Text, TooLittle, Trainer};
use labelmill_stats::certify::Test;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

const TARGET: f64 = 0.95;

struct Table {
    texts: Vec<Text>,
    labels: Vec<String>,
    has_embeddings: bool,
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, table, vectors, seeds] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: trials TABLE.csv VECTORS SEEDS".into());
    };
    let table = Table::read(table, vectors)?;
    let all: Vec<usize> = (0..table.texts.len()).collect();
    let marked = table.mark(&table.train(&all, 0)?, &all);
    let right = marked.iter().filter(|(_, is_wrong)| !is_wrong).count();
    println!(
        "cross-validated accuracy {:.3}",
        right as f64 / all.len() as f64
    );

    let trials = (0..seeds.parse()?).map(|seed| table.cascade(seed));
    let (mut savings, agreements): (Vec<f64>, Vec<f64>) = trials.collect::<Result<_, _>>()?;
    savings.sort_by(f64::total_cmp);
    if let (Some(lowest), Some(highest)) = (savings.first(), savings.last()) {
        let mean = savings.iter().sum::<f64>() / savings.len() as f64;
        let met = agreements
            .iter()
            .filter(|&&agreement| agreement >= TARGET)
            .count();
        println!(
            "saved {mean:.3} of the calls ({lowest:.3} to {highest:.3}); target met in {met} of {seeds}"
        );
    }
    Ok(())
}

impl Table {
    fn read(table: &str, vectors: &str) -> Result<Self, Box<dyn Error>> {
        let rows: Vec<_> = csv::Reader::from_path(table)?
            .records()
            .collect::<Result<_, _>>()?;
        let has_embeddings = vectors != "-";
        let bytes = if has_embeddings {
            std::fs::read(vectors)?
        } else {
            Vec::new()
        };
        let numbers: Vec<f32> = bytes
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| f32::from_le_bytes(bytes))
            .collect();
        let mut embeddings = numbers
            .chunks((numbers.len() / rows.len()).max(1))
            .map(Embedding::new);
        Ok(Self {
            texts: rows
                .iter()
                .map(|row| Text::whole(&row[0], "").with_embedding(embeddings.next()))
                .collect(),
            labels: rows.iter().map(|row| row[1].to_owned()).collect(),
            has_embeddings,
        })
    }

    fn train(&self, rows: &[usize], seed: u64) -> Result<Classifier, TooLittle> {
        let mut trainer = Trainer::new(seed);
        for &row in rows {
            trainer.offer(row, &self.labels[row], || self.texts[row].clone());
        }
        trainer.fit()
    }

    /// For each row, the classifier's confidence and whether it is wrong.
    fn mark(&self, classifier: &Classifier, rows: &[usize]) -> Vec<(f64, bool)> {
        let texts: Vec<_> = rows
            .iter()
            .map(|&row| (row, self.texts[row].clone()))
            .collect();
        let answers = classifier.predict(&texts).into_iter().zip(rows);
        let is_wrong =
            |label: u32, row: usize| classifier.labels()[label as usize] != self.labels[row];
        answers
            .map(|(answer, &row)| (answer.confidence, is_wrong(answer.label, row)))
            .collect()
    }

    /// The share of calls saved, and the agreement.
    fn cascade(&self, seed: u64) -> Result<(f64, f64), Box<dyn Error>> {
        let rows = self.texts.len();
        let mut rounds = Rounds::new(rows, Goal::Agreement(TARGET), self.has_embeddings, seed);
        let mut open: Vec<usize> = (0..rows).collect();
        let mut asked = rounds.at_random(&open);
        let classifier = loop {
            asked.sort_unstable();
            open.retain(|row| asked.binary_search(row).is_err());
            let classifier = self.train(&asked, seed)?;
            let candidates = rounds.candidates(&open);
            let confidences = self
                .mark(&classifier, &candidates)
                .into_iter()
                .map(|(confidence, _)| confidence);
            let round = rounds.least_sure(
                open.len(),
                candidates.into_iter().zip(confidences).collect(),
            );
            if round.is_empty() {
                break classifier;
            }
            asked.extend(round);
        };
        let test = Test::design(rows, open.len(), TARGET).ok_or("too few rows")?;
        open.shuffle(&mut ChaCha8Rng::seed_from_u64(!seed));
        let marked = self.mark(&classifier, &open);
        let (sample, rest) = marked.split_at(test.sample);
        let threshold = test.threshold(sample).unwrap_or(f64::INFINITY);
        let kept = || {
            rest.iter()
                .filter(|(confidence, _)| *confidence >= threshold)
        };
        let wrong = kept().filter(|(_, is_wrong)| *is_wrong).count();
        eprintln!(
            "seed {seed}: learnt from {}, sampled {}, kept {}, of which {wrong} differ",
            asked.len(),
            test.sample,
            kept().count()
        );
        Ok((
            kept().count() as f64 / rows as f64,
            1.0 - wrong as f64 / rows as f64,
        ))
    }
}
