//! Scores for answers that are more than one label: sets of labels, points of a scale, numbers, texts and spans.

mod figures;
mod matching;
mod resample;
mod results;

use std::collections::BTreeMap;

use self::figures::Scorer;
pub use self::matching::{Match, Passage, evened};
use self::resample::{Draws, Sample};
pub use self::results::{AnswerScores, Difference, Measure, Measured, Measures};
use crate::{FastMap, Names, Observation, Unit};

/// What an answer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnswerKind {
    /// Any number of labels.
    Many,
    /// A point of a scale.
    Scale,
    /// A number.
    Number,
    /// Free text.
    Text,
    /// Labelled passages.
    Spans,
}

impl AnswerKind {
    /// The measure by which runs are ranked.
    pub fn headline(self) -> Measure {
        match self {
            Self::Many => Measure::MicroF1,
            Self::Scale | Self::Number => Measure::Mae,
            Self::Text => Measure::TokenF1,
            Self::Spans => Measure::OverlapF1,
        }
    }
}

/// Rows that are alike in all that a score depends on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    unit: u64,
    /// Which of two compared runs; 0 for a single one.
    side: u8,
    /// A number from [`AnswerTally::matches`].
    found: u32,
    weight: u64,
    group: u32,
}

/// The scored rows of one question. Its size follows their variety, not their number.
pub struct AnswerTally {
    kind: AnswerKind,
    labels: Vec<String>,
    unit: Unit,
    matches: FastMap<Match, u32>,
    rows: FastMap<Key, u32>,
}

impl AnswerTally {
    /// No rows yet. `labels` are those of a set or of spans.
    pub fn new(kind: AnswerKind, labels: Vec<String>, unit: Unit) -> Self {
        Self {
            kind,
            labels,
            unit,
            matches: FastMap::default(),
            rows: FastMap::default(),
        }
    }

    /// Counts a row, of which the cluster, group and weight are used.
    pub fn add(&mut self, row: &Observation, found: Match) {
        self.add_to_side(0, row, found);
    }

    /// Counts a row of the first (0) or second (1) of two runs. The tally's unit must not be [`Unit::Row`].
    pub fn add_to_side(&mut self, side: u8, row: &Observation, found: Match) {
        let next = self.matches.len() as u32;
        let key = Key {
            unit: if self.unit == Unit::Row {
                0
            } else {
                row.cluster
            },
            side,
            found: *self.matches.entry(found).or_insert(next),
            weight: row.weight.to_bits(),
            group: row.group,
        };
        *self.rows.entry(key).or_default() += 1;
    }

    /// Sorted, so that nothing which follows depends on the order of the rows.
    fn sorted(&mut self) -> (Vec<Match>, Vec<(Key, u32)>) {
        let mut matches: Vec<(Match, u32)> = self.matches.drain().collect();
        matches.sort_unstable();
        let mut places = vec![0; matches.len()];
        for (place, (_, number)) in (0..).zip(&matches) {
            places[*number as usize] = place;
        }
        let mut rows: Vec<(Key, u32)> = self.rows.drain().collect();
        for (key, _) in &mut rows {
            key.found = places[key.found as usize];
        }
        rows.sort_unstable();
        (matches.into_iter().map(|(found, _)| found).collect(), rows)
    }

    /// The scores with their intervals; given the names of `groups`, those of each group too.
    pub fn finish(mut self, groups: Option<&Names>, seed: u64) -> AnswerScores {
        let (matches, mut rows) = self.sorted();
        let mut scores = self.scores(&matches, &rows, seed, 1);
        if let Some(groups) = groups {
            rows.sort_by_key(|(key, _)| key.group);
            let chunks = || rows.chunk_by(|a, b| a.0.group == b.0.group);
            let count = chunks().count();
            let scored = |group: &[(Key, u32)]| {
                let name = groups.text(group[0].0.group).to_owned();
                (name, self.scores(&matches, group, seed, count).overall)
            };
            scores.by_group = Some(chunks().map(scored).collect::<BTreeMap<_, _>>());
        }
        scores
    }

    /// `sharing` sets of rows share the time that resampling may take.
    fn scores(
        &self,
        matches: &[Match],
        rows: &[(Key, u32)],
        seed: u64,
        sharing: usize,
    ) -> AnswerScores {
        let sample = Sample::new(matches, rows, self.unit);
        let (imagined, scarce) = sample.with_imagined(self.kind);
        let scorer = Scorer::new(self.kind, self.labels.len(), &imagined);
        let points = scorer.figures(&sample.weights(0, imagined.len()));
        let mut plain = Draws::new(points.len());
        let mut padded = Draws::new(points.len());
        let mut resampler = sample.resampler(imagined.len(), seed);
        let resamples = sample.resamples(self.labels.len(), sharing);
        for _ in 0..resamples {
            resampler.resample();
            plain.record(scorer.values(&resampler.weights[0]));
            if !scarce.is_empty() {
                scarce.iter().for_each(|among| resampler.imagine(among));
                padded.record(scorer.values(&resampler.weights[0]));
            }
        }

        let mut found = AnswerScores {
            resamples,
            ..AnswerScores::default()
        };
        (found.overall.scored, found.unanswered) = sample.counts();
        let mut labels = vec![Measured::default(); self.labels.len()];
        for (place, figure) in points.iter().enumerate() {
            let interval = match figure.measure {
                Measure::Accuracy | Measure::ExactMatch => sample.exact_share().share_interval(),
                measure => figure.value.and_then(|point| {
                    plain.interval(place, point, &mut padded, sample.units(), measure.bounds())
                }),
            };
            let of = figure
                .label
                .map_or(&mut found.overall, |label| &mut labels[label]);
            of.values.0.insert(figure.measure, figure.value);
            of.intervals.0.insert(figure.measure, interval);
        }
        for (label, (name, mut scores)) in self.labels.iter().zip(labels).enumerate() {
            scores.scored = found.overall.scored;
            scores.support = Some(sample.support(label));
            found.per_label.0.push((name.clone(), scores));
        }
        found
    }

    /// Side 1 less side 0 in each overall measure, with intervals from shared resamples.
    pub fn differences(mut self, seed: u64) -> Measures<Difference> {
        let (matches, rows) = self.sorted();
        let sample = Sample::new(&matches, &rows, self.unit);
        let (size, scorer) = (
            sample.matches.len(),
            Scorer::new(self.kind, self.labels.len(), &sample.matches),
        );
        let gaps = |weights: &[Vec<f64>; 2]| -> Vec<Option<f64>> {
            let pairs = scorer.values(&weights[0]).zip(scorer.values(&weights[1]));
            pairs.map(|(a, b)| Some(b? - a?)).collect()
        };
        let whole = [0, 1].map(|side| sample.weights(side, size));
        let points = gaps(&whole);
        let (mut draws, mut resampler) = (Draws::new(points.len()), sample.resampler(size, seed));
        for _ in 0..sample.resamples(self.labels.len(), 2) {
            resampler.resample();
            draws.record(gaps(&resampler.weights).into_iter());
        }
        let figures = scorer
            .figures(&whole[0])
            .into_iter()
            .zip(points)
            .enumerate();
        let overall = figures.filter(|(_, (figure, _))| figure.label.is_none());
        let described = |(place, (figure, gap)): (usize, (figures::Figure, Option<f64>))| {
            (
                figure.measure,
                draws.difference(
                    place,
                    gap,
                    sample.units(),
                    figure.measure.bounds()[1].is_finite(),
                ),
            )
        };
        Measures(overall.map(described).collect())
    }
}

#[cfg(test)]
mod tests;
