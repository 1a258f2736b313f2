//! How far runs agree with each other, whatever the truth: Krippendorff's alpha and a similarity tree.

use std::num::NonZero;

use serde::{Deserialize, Serialize};

use crate::{FastMap, ratio};

/// With fewer shared items, alpha is marked as resting on too little.
const FEW_ITEMS: u64 = 20;

/// A hash of the label that a run gave an item, if it gave one.
pub type Rating = Option<NonZero<u64>>;

/// The agreement among some runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Agreement {
    /// Among all of them.
    pub alpha: Alpha,
    /// Between each two.
    pub pairwise: Vec<Overlap>,
}

/// Krippendorff's alpha, and the counts behind it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alpha {
    /// `None` if no item has two ratings.
    pub alpha_nominal: Option<f64>,
    /// Items with two ratings or more.
    pub pairable_item_count: u64,
    /// Items with any rating.
    pub rated_item_count: u64,
    /// Items that every run rated.
    pub fully_shared_item_count: u64,
    /// The labels of the pairable items.
    pub category_count: usize,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    /// Alpha rests on a few items, or on one label.
    pub too_little_data: bool,
}

/// Two runs on the items that both rated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Overlap {
    /// The place of one run.
    pub a: usize,
    /// The place of the other.
    pub b: usize,
    /// The share of items on which they differ.
    pub distance: Option<f64>,
    /// The items that both rated.
    pub overlap_count: u64,
    /// Those with equal ratings.
    pub agreement_count: u64,
    /// The others.
    pub disagreement_count: u64,
}

impl Agreement {
    /// Each run rates the same items in the same order.
    pub fn among(mut runs: Vec<impl Iterator<Item = Rating>>) -> Self {
        let n = runs.len();
        let pairs = (0..n).flat_map(|a| {
            (a + 1..n).map(move |b| Overlap {
                a,
                b,
                ..Overlap::default()
            })
        });
        let mut found = Self {
            pairwise: pairs.collect(),
            ..Self::default()
        };
        let (mut totals, mut observed, mut item) = (FastMap::<_, u64>::default(), 0.0, Vec::new());
        let mut more = true;
        while std::mem::take(&mut more) {
            item.clear();
            for (run, rating) in runs
                .iter_mut()
                .enumerate()
                .filter_map(|(run, ratings)| Some((run, ratings.next()?)))
            {
                item.extend(rating.map(|label| (run, label)));
                more = true;
            }
            found.alpha.rated_item_count += u64::from(!item.is_empty());
            found.alpha.fully_shared_item_count += u64::from(item.len() == n);
            if item.len() < 2 {
                continue;
            }
            found.alpha.pairable_item_count += 1;
            let mut unequal = 0_u32;
            for (place, &(a, label)) in item.iter().enumerate() {
                *totals.entry(label).or_default() += 1;
                for &(b, other) in &item[place + 1..] {
                    let pair = &mut found.pairwise[pair_place(n, a, b)];
                    pair.overlap_count += 1;
                    pair.disagreement_count += u64::from(label != other);
                    unequal += u32::from(label != other);
                }
            }
            observed += 2.0 * f64::from(unequal) / (item.len() - 1) as f64;
        }
        for pair in &mut found.pairwise {
            pair.agreement_count = pair.overlap_count - pair.disagreement_count;
            pair.distance = ratio(pair.disagreement_count as f64, pair.overlap_count as f64);
        }
        let all: u128 = totals.values().map(|&total| u128::from(total)).sum();
        let unequal = all * all
            - totals
                .values()
                .map(|&total| u128::from(total).pow(2))
                .sum::<u128>();
        let expected = ratio(unequal as f64, all as f64 - 1.0);
        found.alpha.alpha_nominal =
            expected.map(|expected| 1.0 - ratio(observed, expected).unwrap_or(0.0));
        found.alpha.category_count = totals.len();
        found.alpha.too_little_data =
            found.alpha.pairable_item_count < FEW_ITEMS || totals.len() < 2;
        found
    }

    /// Average linkage over `leaves` runs: the two clusters joined, their distance and their size.
    /// New clusters are numbered from `leaves`. Empty if some runs share no item with the rest.
    pub fn linkage(&self, leaves: usize) -> Vec<(usize, usize, f64, usize)> {
        // The sum and the count of the known distances between the leaves of two clusters.
        let mut links = vec![vec![(0.0, 0.0); 2 * leaves]; 2 * leaves];
        for pair in self
            .pairwise
            .iter()
            .filter(|pair| pair.a.max(pair.b) < leaves)
        {
            links[pair.a][pair.b] = pair.distance.map_or((0.0, 0.0), |distance| (distance, 1.0));
        }
        let (mut open, mut sizes) = ((0..leaves).collect::<Vec<_>>(), vec![1; leaves]);
        let mut tree = Vec::new();
        while open.len() > 1 {
            let pairs = open
                .iter()
                .enumerate()
                .flat_map(|(place, &a)| open[place + 1..].iter().map(move |&b| (a, b)));
            let known =
                pairs.filter_map(|(a, b)| Some((a, b, ratio(links[a][b].0, links[a][b].1)?)));
            let nearest =
                known.reduce(|best, next| if next.2 < best.2 - 1e-12 { next } else { best });
            let Some((a, b, distance)) = nearest else {
                return Vec::new();
            };
            open.retain(|&cluster| cluster != a && cluster != b);
            let joined = sizes.len();
            for &other in &open {
                let [x, y] = [a, b].map(|part| links[part.min(other)][part.max(other)]);
                links[other][joined] = (x.0 + y.0, x.1 + y.1);
            }
            open.push(joined);
            sizes.push(sizes[a] + sizes[b]);
            tree.push((a, b, distance, sizes[joined]));
        }
        tree
    }
}

/// Where (a, b), with a < b, stands among the pairs of `n` things.
fn pair_place(n: usize, a: usize, b: usize) -> usize {
    a * (2 * n - a - 1) / 2 + b - a - 1
}
