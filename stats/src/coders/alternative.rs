//! The alternative annotator test of Calderon, Reichart and Dror (2025).

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{Scale, Unit};

/// A coder who shares fewer units with the model and another coder is not tested against.
pub const MIN_UNITS: usize = 30;
const FALSE_DISCOVERY_RATE: f64 = 0.05;

/// Whether a model stands for the other coders as well as each coder does.
#[derive(Clone, Debug)]
pub struct AltTest {
    /// The share of the coders that the model beats.
    pub winning_rate: f64,
    /// The chance that the model is at least as close to the others as a random coder is.
    pub advantage_probability: f64,
    /// It beats half of them or more.
    pub passed: bool,
    /// One for each coder with enough units.
    pub duels: Vec<Duel>,
}

/// The model against one coder, judged by the rest.
#[derive(Clone, Debug)]
pub struct Duel {
    /// The coder.
    pub coder: usize,
    /// The units that both rated, and another coder too.
    pub units: usize,
    /// The share of those on which the model is at least as close to the rest.
    pub advantage: f64,
    /// One-sided, for a lead of the coder's of epsilon or more.
    pub p_value: f64,
    /// That lead is ruled out, after Benjamini and Yekutieli's correction.
    pub model_wins: bool,
}

/// Tests `model` against `people`. `epsilon` is the lead that a person is allowed for costing more.
/// `None` if nobody has [`MIN_UNITS`].
pub fn alt_test(
    units: &[Unit],
    scale: &Scale,
    model: usize,
    people: &[usize],
    epsilon: f64,
) -> Option<AltTest> {
    // For each coder, the units on which the model is closer, as close, and further off.
    let mut outcomes = std::collections::BTreeMap::<usize, [f64; 3]>::new();
    for unit in units {
        let Some(answer) = unit.iter().find(|rating| rating.coder == model) else {
            continue;
        };
        let by_people: Vec<_> = unit
            .iter()
            .filter(|rating| people.contains(&rating.coder))
            .collect();
        for own in by_people.iter().filter(|_| by_people.len() >= 2) {
            let loss = |value: usize| -> f64 {
                let others = by_people.iter().filter(|other| other.coder != own.coder);
                others.map(|other| scale.distance(value, other.value)).sum()
            };
            let (models, persons) = (loss(answer.value), loss(own.value));
            let outcome = if (models - persons).abs() <= 1e-12 * persons {
                1
            } else if models < persons {
                0
            } else {
                2
            };
            outcomes.entry(own.coder).or_default()[outcome] += 1.0;
        }
    }
    let mut duels: Vec<Duel> = outcomes
        .into_iter()
        .filter_map(|(coder, outcomes)| duel(coder, outcomes, epsilon))
        .collect();
    if duels.is_empty() {
        return None;
    }
    let count = duels.len() as f64;
    let harmonic: f64 = (1..=duels.len()).map(|rank| 1.0 / rank as f64).sum();
    duels.sort_by(|a, b| a.p_value.total_cmp(&b.p_value));
    let bound = |rank: usize| rank as f64 * FALSE_DISCOVERY_RATE / (count * harmonic);
    let wins = (1..=duels.len())
        .rfind(|&rank| duels[rank - 1].p_value <= bound(rank))
        .unwrap_or(0);
    duels[..wins]
        .iter_mut()
        .for_each(|duel| duel.model_wins = true);
    duels.sort_by_key(|duel| duel.coder);
    Some(AltTest {
        winning_rate: wins as f64 / count,
        advantage_probability: duels.iter().map(|duel| duel.advantage).sum::<f64>() / count,
        passed: 2 * wins >= duels.len(),
        duels,
    })
}

fn duel(coder: usize, [won, tied, lost]: [f64; 3], epsilon: f64) -> Option<Duel> {
    let units = Some(won + tied + lost).filter(|&units| units >= MIN_UNITS as f64)?;
    let lead = (lost - won) / units;
    let variance = (won + lost - units * lead * lead) / (units - 1.0);
    let p_value = if variance > 1e-12 {
        let student = StudentsT::new(0.0, 1.0, units - 1.0).ok()?;
        student.cdf((lead - epsilon) / (variance / units).sqrt())
    } else {
        f64::from(lead >= epsilon)
    };
    Some(Duel {
        coder,
        units: units as usize,
        advantage: (won + tied) / units,
        p_value,
        model_wins: false,
    })
}
