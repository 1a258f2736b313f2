//! The scores that follow from the margins and diagonal of a confusion matrix.

use crate::ratio;

/// The weight of the rows that have a label as truth, as prediction, and as both.
#[derive(Clone, Copy, Default)]
pub struct Margin {
    pub truth: f64,
    pub predicted: f64,
    pub hits: f64,
}

impl Margin {
    pub fn precision(&self) -> f64 {
        ratio(self.hits, self.predicted).unwrap_or(0.0)
    }

    pub fn recall(&self) -> f64 {
        ratio(self.hits, self.truth).unwrap_or(0.0)
    }

    pub fn f1(&self) -> f64 {
        ratio(2.0 * self.hits, self.truth + self.predicted).unwrap_or(0.0)
    }

    pub fn occurs(&self) -> bool {
        self.truth + self.predicted > 0.0
    }
}

/// Adds rows of one truth and prediction, both places in `margins`.
#[inline]
pub fn count(margins: &mut [Margin], truth: u32, prediction: u32, weight: f64) {
    margins[prediction as usize].predicted += weight;
    let margin = &mut margins[truth as usize];
    margin.truth += weight;
    margin.hits += if truth == prediction { weight } else { 0.0 };
}

/// The plain mean of a score over some labels.
pub fn average(
    margins: &[Margin],
    among: fn(&Margin) -> bool,
    score: fn(&Margin) -> f64,
) -> Option<f64> {
    let chosen = margins.iter().filter(|margin| among(margin));
    let (sum, labels) = chosen.fold((0.0, 0.0), |(sum, labels), margin| {
        (sum + score(margin), labels + 1.0)
    });
    ratio(sum, labels)
}

/// Macro-F1, Cohen's kappa and Matthews' correlation: the scores that are bootstrapped.
pub fn headline(margins: &[Margin]) -> [Option<f64>; 3] {
    let [
        mut n,
        mut hits,
        mut chance,
        mut truth_squares,
        mut predicted_squares,
        mut f1,
    ] = [0.0; 6];
    let [mut labels, mut truths, mut predictions] = [0_u32; 3];
    for margin in margins {
        n += margin.truth;
        hits += margin.hits;
        chance += margin.truth * margin.predicted;
        truth_squares += margin.truth * margin.truth;
        predicted_squares += margin.predicted * margin.predicted;
        f1 += margin.f1();
        labels += u32::from(margin.occurs());
        truths += u32::from(margin.truth > 0.0);
        predictions += u32::from(margin.predicted > 0.0);
    }
    // Counting labels, not testing for a zero divisor, is safe from the rounding of weighted sums.
    let excess = hits * n - chance;
    let spread = ((n * n - truth_squares) * (n * n - predicted_squares)).sqrt();
    [
        ratio(f1, labels.into()),
        ratio(excess, n * n - chance)
            .filter(|_| labels > 1)
            .map(|kappa| kappa.clamp(-1.0, 1.0)),
        ratio(excess, spread)
            .filter(|_| truths > 1 && predictions > 1)
            .map(|mcc| mcc.clamp(-1.0, 1.0)),
    ]
}
