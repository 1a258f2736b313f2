//! The scores of some matches, given the weight of the rows that have each.

use super::{AnswerKind, Match, Measure};
use crate::kappa::kappas;
use crate::ratio;
use crate::scores::{Margin, average};

/// One score, of all labels or of one.
pub struct Figure {
    pub label: Option<usize>,
    pub measure: Measure,
    pub value: Option<f64>,
}

pub struct Scorer<'a> {
    kind: AnswerKind,
    labels: usize,
    matches: &'a [Match],
    /// The matches that have numbers, each with its place, sorted by the gold number and by the model's.
    sorted: [Vec<(f64, usize)>; 2],
}

impl<'a> Scorer<'a> {
    pub fn new(kind: AnswerKind, labels: usize, matches: &'a [Match]) -> Self {
        let sorted = [0, 1].map(|side| {
            let placed = |(place, found): (usize, &Match)| Some((found.point(side)?, place));
            let mut points: Vec<_> = matches.iter().enumerate().filter_map(placed).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            points
        });
        Self {
            kind,
            labels,
            matches,
            sorted,
        }
    }

    pub fn values(&self, weights: &[f64]) -> impl Iterator<Item = Option<f64>> + use<> {
        self.figures(weights).into_iter().map(|figure| figure.value)
    }

    /// The same figures in the same order, whatever the weights.
    pub fn figures(&self, weights: &[f64]) -> Vec<Figure> {
        let total: f64 = weights.iter().sum();
        let mean = |of: fn(&Match) -> f64| {
            let terms = self.matches.iter().zip(weights);
            ratio(terms.map(|(found, weight)| weight * of(found)).sum(), total)
        };
        let exact = || mean(|found| found.is_exact.into());
        let mut figures = Vec::new();
        let mut add = |label: Option<usize>, measure: Measure, value: Option<f64>| {
            let value = value.filter(|value| value.is_finite());
            figures.push(Figure {
                label,
                measure,
                value,
            });
        };
        match self.kind {
            AnswerKind::Many => {
                let margins = self.margins(weights, false);
                add(None, Measure::MicroF1, f1(&pooled(&margins)));
                add(
                    None,
                    Measure::MacroF1,
                    average(&margins, Margin::occurs, Margin::f1),
                );
                add(None, Measure::ExactMatch, exact());
                for (label, margin) in margins[..self.labels].iter().enumerate() {
                    add(
                        Some(label),
                        Measure::Precision,
                        ratio(margin.hits, margin.predicted),
                    );
                    add(
                        Some(label),
                        Measure::Recall,
                        ratio(margin.hits, margin.truth),
                    );
                    add(Some(label), Measure::F1, f1(margin));
                    add(
                        Some(label),
                        Measure::CohenKappa,
                        binary_kappa(margin, total),
                    );
                }
            }
            AnswerKind::Spans => {
                for (measure, by_character) in
                    [(Measure::ExactF1, false), (Measure::OverlapF1, true)]
                {
                    let margins = self.margins(weights, by_character);
                    add(None, measure, f1(&pooled(&margins)));
                    for (label, margin) in margins[..self.labels].iter().enumerate() {
                        add(Some(label), measure, f1(margin));
                    }
                }
            }
            AnswerKind::Text => {
                add(None, Measure::ExactMatch, exact());
                add(
                    None,
                    Measure::TokenF1,
                    mean(|found| f64::from_bits(found.token_f1)),
                );
            }
            AnswerKind::Scale => {
                let weighted = kappas(self.pairs(weights));
                add(None, Measure::Accuracy, exact());
                add(None, Measure::Mae, self.mean_error(weights, f64::abs));
                add(None, Measure::LinearKappa, weighted.linear);
                add(None, Measure::QuadraticKappa, weighted.quadratic);
                add(None, Measure::Spearman, self.spearman(weights));
            }
            AnswerKind::Number => {
                let squared = self.mean_error(weights, |error| error * error);
                add(None, Measure::Mae, self.mean_error(weights, f64::abs));
                add(None, Measure::Rmse, squared.map(f64::sqrt));
                add(None, Measure::Bias, self.mean_error(weights, |error| error));
                add(None, Measure::Pearson, correlation(self.pairs(weights)));
                add(None, Measure::Spearman, self.spearman(weights));
            }
        }
        figures
    }

    /// One for each label, and a last for the gold that none of them matches.
    fn margins(&self, weights: &[f64], by_character: bool) -> Vec<Margin> {
        let mut margins = vec![Margin::default(); self.labels + 1];
        for (found, weight) in self.matches.iter().zip(weights) {
            for count in found
                .counts
                .iter()
                .filter(|count| count.by_character == by_character)
            {
                let margin = &mut margins[count.label.min(self.labels)];
                margin.truth += weight * count.gold as f64;
                margin.predicted += weight * count.predicted as f64;
                margin.hits += weight * count.hits as f64;
            }
        }
        margins
    }

    /// The gold number and the model's, with their weight.
    fn pairs(&self, weights: &[f64]) -> impl Iterator<Item = ([f64; 2], f64)> + Clone {
        let present = self
            .matches
            .iter()
            .zip(weights)
            .filter(|(_, weight)| **weight > 0.0);
        present.filter_map(|(found, weight)| Some((found.points?.map(f64::from_bits), *weight)))
    }

    fn mean_error(&self, weights: &[f64], cost: fn(f64) -> f64) -> Option<f64> {
        let (mut sum, mut total) = (0.0, 0.0);
        for ([gold, said], weight) in self.pairs(weights) {
            sum += weight * cost(said - gold);
            total += weight;
        }
        ratio(sum, total)
    }

    /// Equal numbers share the mean of their ranks.
    fn spearman(&self, weights: &[f64]) -> Option<f64> {
        let mut ranks = vec![[0.0; 2]; weights.len()];
        for (side, sorted) in self.sorted.iter().enumerate() {
            let mut below = 0.0;
            for tied in sorted.chunk_by(|a, b| a.0 == b.0) {
                let weight: f64 = tied.iter().map(|&(_, place)| weights[place]).sum();
                tied.iter()
                    .for_each(|&(_, place)| ranks[place][side] = below + weight / 2.0);
                below += weight;
            }
        }
        let ranked = self.sorted[0]
            .iter()
            .map(|&(_, place)| (ranks[place], weights[place]));
        correlation(ranked.filter(|(_, weight)| *weight > 0.0))
    }
}

fn pooled(margins: &[Margin]) -> Margin {
    let sum = |of: fn(&Margin) -> f64| margins.iter().map(of).sum();
    Margin {
        truth: sum(|margin| margin.truth),
        predicted: sum(|margin| margin.predicted),
        hits: sum(|margin| margin.hits),
    }
}

fn f1(margin: &Margin) -> Option<f64> {
    margin.occurs().then(|| margin.f1())
}

/// Cohen's kappa on whether a row has one label.
fn binary_kappa(margin: &Margin, total: f64) -> Option<f64> {
    let Margin {
        truth,
        predicted,
        hits,
    } = *margin;
    let by_chance = truth + predicted - 2.0 * ratio(truth * predicted, total)?;
    (by_chance > 1e-12 * total).then(|| 1.0 - (truth + predicted - 2.0 * hits) / by_chance)
}

/// Pearson's, with weights. `None` where either side never varies.
fn correlation(pairs: impl Iterator<Item = ([f64; 2], f64)> + Clone) -> Option<f64> {
    // Measured from the first pair, a side that never varies is exactly 0 throughout.
    let (origin, _) = pairs.clone().next()?;
    let [mut total, mut x, mut y, mut xx, mut yy, mut xy] = [0.0; 6];
    for (point, weight) in pairs {
        let (a, b) = (point[0] - origin[0], point[1] - origin[1]);
        total += weight;
        (x, y) = (x + weight * a, y + weight * b);
        (xx, yy, xy) = (
            xx + weight * a * a,
            yy + weight * b * b,
            xy + weight * a * b,
        );
    }
    let spread = ((xx - x * x / total) * (yy - y * y / total)).sqrt();
    ratio(xy - x * y / total, spread).map(|r| r.clamp(-1.0, 1.0))
}
