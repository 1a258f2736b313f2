//! What the scores of one question come to, in sentences.

use labelmill_stats::Cut;

use crate::compat::stored::Scored;
use crate::figures::{count, counted, percent, score, shortened, unrounded};

fn short(label: &str) -> String {
    shortened(label, 40)
}

pub fn answered(scores: &Scored) -> Option<String> {
    let answered = scores.answered_only.as_ref()?;
    (answered.total_examples < scores.total_examples).then(|| {
        format!(
            "Failed rows count as wrong. On the {} answered, accuracy is {}.",
            counted(answered.total_examples, "row"),
            score(answered.accuracy)
        )
    })
}

pub fn macro_gap(scores: &Scored) -> Option<String> {
    let [all, gold] = [scores.macro_f1?, scores.macro_f1_gold_labels?]
        .map(Some)
        .map(score);
    let strays: Vec<_> = scores
        .per_label
        .0
        .iter()
        .filter(|(_, label)| label.support == Some(0))
        .collect();
    let (first, _) = strays
        .first()
        .filter(|_| all != gold && !scores.is_graded())?;
    let which = match strays.len() {
        1 => format!("\"{}\", which is predicted but is", short(first)),
        many => format!("{} labels that are predicted but are", count(many as u64)),
    };
    Some(format!(
        "Macro-F1 counts {which} never the gold label; over gold labels alone it is {gold}."
    ))
}

pub fn confusions(scores: &Scored) -> Option<String> {
    let top = scores
        .top_confusions
        .iter()
        .take(3)
        .filter(|cell| cell.count != 1);
    let named: Vec<String> = top
        .map(|cell| {
            format!(
                "{} as {} ({})",
                short(&cell.truth),
                short(&cell.prediction),
                cell.count
            )
        })
        .collect();
    (!named.is_empty() && !scores.is_graded())
        .then(|| format!("Commonest mistakes: {}.", named.join(", ")))
}

/// Risk against coverage in one sentence.
pub fn confidence(scores: &Scored) -> Option<String> {
    let risk = &scores.risk_coverage;
    let (overall, auroc) = (risk.curve.last()?.accuracy?, risk.auroc?);
    if risk.curve.len() == 1 {
        return Some(
            "Every row has the same confidence, so it cannot point to the mistakes.".into(),
        );
    }
    let from_half = |cut: &Cut| (cut.coverage - 0.5).abs();
    let middle = risk
        .curve
        .iter()
        .min_by(|a, b| from_half(a).total_cmp(&from_half(b)));
    let reliable = risk
        .reliable
        .as_ref()
        .filter(|cut| (0.2..1.0).contains(&cut.coverage));
    let cut = reliable.or(middle)?;
    let (kept, accuracy) = (cut.coverage, cut.accuracy?);
    if auroc < 0.55 || accuracy <= overall || kept >= 1.0 {
        return Some(
            "Confidence is no guide here: confident answers are hardly more often right.".into(),
        );
    }
    let rest = (overall - kept * accuracy) / (1.0 - kept);
    Some(format!(
        "The {} of rows with confidence {} or more are {} right; the rest are {} right.",
        percent(kept),
        unrounded(Some(cut.threshold)),
        percent(accuracy),
        percent((rest * 1e9).round().max(0.0) / 1e9),
    ))
}

pub fn shares(scores: &Scored) -> Option<String> {
    let counts = scores.prediction_counts.0.iter().take(5);
    let named: Vec<_> = counts
        .map(|(label, rows)| format!("{} ({})", short(label), count(*rows)))
        .collect();
    (!named.is_empty()).then(|| format!("Commonest labels: {}.", named.join(", ")))
}
