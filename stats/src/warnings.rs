//! What a reader should know before quoting the scores.

use unicode_normalization::UnicodeNormalization;

use crate::FastMap;
use crate::scores::Margin;
use crate::tally::{Design, Unit};
use crate::units::Units;

const FEW_CLUSTERS: f64 = 20.0;
/// A label with fewer gold rows than this is rare.
const RARE: f64 = 5.0;
const MANY_LABELS: usize = 15;

pub fn about(units: &Units, names: &[&str], design: Design) -> Vec<String> {
    let accuracy = units.accuracy();
    let mut notes = Vec::new();
    if design.unit == Unit::Cluster && accuracy.units() < FEW_CLUSTERS {
        notes.push(match accuracy.units() as u64 {
            1 => "All rows are in one cluster, so no interval can be given.".into(),
            clusters => format!("The intervals rest on only {clusters} clusters, and are rough."),
        });
    }
    if design.graded {
        return notes;
    }
    let margins = units.margins(0);
    let gold: Vec<&Margin> = margins.iter().filter(|margin| margin.truth > 0.0).collect();
    if names.len() == 1 {
        notes.push(
            "With a single label, kappa is undefined (it is given as 1), and so is MCC.".into(),
        );
    } else if gold.len() == 1 {
        notes.push(
            "Every gold label is the same, so kappa says nothing and MCC is undefined.".into(),
        );
    } else if margins
        .iter()
        .filter(|margin| margin.predicted > 0.0)
        .count()
        == 1
    {
        notes.push("Every prediction is the same, so MCC is undefined.".into());
    }
    if !gold.is_empty()
        && margins
            .iter()
            .all(|margin| margin.truth == 0.0 || margin.predicted == 0.0)
    {
        notes.push(
            "No prediction is among the gold labels: check that both use the same names.".into(),
        );
    }
    let (by_case, by_typing): (Vec<_>, _) = lookalikes(names)
        .into_iter()
        .partition(|[a, b]| a.to_lowercase() == b.to_lowercase());
    for (lookalikes, how) in [
        (by_case, "case"),
        (
            by_typing,
            "a full stop, a decimal zero, letter width or an invisible character",
        ),
    ] {
        if let Some([a, b]) = lookalikes.first() {
            let more = if lookalikes.len() > 1 {
                format!(", and {} more", lookalikes.len() - 1)
            } else {
                String::new()
            };
            notes.push(format!(
                "Some labels differ only in {how} and count as different: {a} and {b}{more}."
            ));
        }
    }
    let rare = gold
        .iter()
        .filter(|margin| margin.truth < RARE * accuracy.row_weight())
        .count();
    if gold.len() > MANY_LABELS && 2 * rare > gold.len() {
        notes.push(format!(
            "{rare} of the {} gold labels have under {RARE} rows, so macro scores depend on the size of the sample.",
            gold.len()
        ));
    }
    notes
}

/// Pairs of labels that a person would take for one.
fn lookalikes<'a>(names: &[&'a str]) -> Vec<[&'a str; 2]> {
    let shows = |c: &char| !c.is_control() && !matches!(c, '\u{ad}' | '\u{200b}' | '\u{feff}');
    let key = |name: &str| {
        let word = name
            .strip_suffix('.')
            .filter(|word| word.ends_with(char::is_alphabetic))
            .unwrap_or(name);
        let word = word
            .strip_suffix(".0")
            .filter(|digits| digits.parse::<i64>().is_ok())
            .unwrap_or(word);
        word.nfkc().filter(shows).collect::<String>().to_lowercase()
    };
    let mut seen = FastMap::default();
    names
        .iter()
        .filter_map(|&name| Some([seen.insert(key(name), name)?, name]))
        .collect()
}
