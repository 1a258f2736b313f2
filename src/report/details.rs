//! The tables that the full report has on one question.

use labelmill_stats::answers::{Measure, Measured};
use labelmill_stats::{Interval, Ordered};

use super::{Document, Grid};
use crate::compat::stored::Scored;
use crate::figures::{count, group_name, range, score, unrounded};

/// Longer tables show their largest rows; JSON and CSV hold all.
const MAX_TABLE_ROWS: usize = 100;

pub fn details(document: &mut Document, scores: &Scored) {
    let (kind, by_label) = (scores.kind.as_str(), !scores.is_graded());
    if by_label && scores.is_choice() && scores.accuracy.is_some() {
        document.section("Other scores", other_scores(scores));
    }
    if by_label {
        let has_interval = |measure| {
            matches!(kind, "many" | "spans")
                && matches!(measure, Measure::F1 | Measure::ExactF1 | Measure::OverlapF1)
        };
        let size = if kind == "spans" {
            "Gold spans"
        } else {
            "Gold rows"
        };
        measured_table(
            document,
            "Labels",
            ["Label", size],
            &scores.per_label,
            |measure| Some(has_interval(measure)),
        );
        let mut mistakes = Grid::new(["Gold", "Predicted", "Rows"]);
        for cell in scores.top_confusions.iter().take(10) {
            mistakes.row([
                cell.truth.clone(),
                cell.prediction.clone(),
                count(cell.count),
            ]);
        }
        document.section("Commonest mistakes", mistakes);
    }
    let shown = |measure| match measure {
        _ if !scores.is_choice() => Some(matches!(
            measure,
            Measure::MicroF1 | Measure::Mae | Measure::TokenF1 | Measure::OverlapF1
        )),
        Measure::Accuracy => Some(true),
        Measure::MacroF1 if by_label => Some(false),
        _ => None,
    };
    measured_table(
        document,
        &format!("By {}", scores.group_by.as_str()),
        ["Group", "Rows"],
        &scores.by_group,
        shown,
    );
    samples(document, scores);
    calibration(document, scores);
}

fn other_scores(scores: &Scored) -> Grid {
    let mut grid = Grid::new(["Measure", "Score", "95% interval"]);
    for (name, value, ends) in [
        ("Matthews correlation", scores.mcc, scores.intervals.mcc),
        ("Balanced accuracy", scores.balanced_accuracy, None),
        ("Weighted F1", scores.weighted_f1, None),
        (
            "Macro-F1, gold labels only",
            scores.macro_f1_gold_labels,
            None,
        ),
        ("Macro precision", scores.macro_precision, None),
        ("Macro recall", scores.macro_recall, None),
    ] {
        grid.row([
            name.into(),
            score(value),
            ends.map(range).unwrap_or_default(),
        ]);
    }
    grid
}

/// A table of labels or groups. `shown` says whether a measure has a column, and whether its interval has one.
fn measured_table(
    document: &mut Document,
    heading: &str,
    names: [&str; 2],
    entries: &Ordered<Measured>,
    shown: impl Fn(Measure) -> Option<bool>,
) {
    let measures = entries
        .0
        .iter()
        .take(1)
        .flat_map(|(_, first)| first.values.0.keys());
    let columns: Vec<(Measure, bool)> = measures
        .filter_map(|&measure| Some((measure, shown(measure)?)))
        .collect();
    let mut header = names.to_vec();
    for &(measure, has_interval) in &columns {
        header.extend(
            [measure.title()]
                .into_iter()
                .chain(has_interval.then_some("95% interval")),
        );
    }
    let row = |entry: &Measured| {
        let cells = columns.iter().flat_map(|&(measure, has_interval)| {
            [score(entry.values.get(measure))]
                .into_iter()
                .chain(has_interval.then(|| range(entry.intervals.get(measure))))
        });
        (entry.support.unwrap_or(entry.scored), cells.collect())
    };
    named_table(document, heading, &header, entries, row);
}

/// A row for each entry: its name, then the size and the cells that `row` gives.
fn named_table<T>(
    document: &mut Document,
    heading: &str,
    header: &[&str],
    entries: &Ordered<T>,
    row: impl Fn(&T) -> (u64, Vec<String>),
) {
    let mut rows: Vec<_> = entries
        .0
        .iter()
        .map(|(name, entry)| (name, row(entry)))
        .collect();
    let mut heading = heading.to_owned();
    if rows.len() > MAX_TABLE_ROWS {
        heading += &format!(
            ": the largest {MAX_TABLE_ROWS} of {} (--format csv has all)",
            rows.len()
        );
        rows.sort_by_key(|(_, (size, _))| std::cmp::Reverse(*size));
    }
    let mut grid = Grid::new(header.iter().copied());
    for (name, (size, cells)) in rows.into_iter().take(MAX_TABLE_ROWS) {
        grid.row([group_name(name), count(size)].into_iter().chain(cells));
    }
    document.section(heading, grid);
}

fn samples(document: &mut Document, scores: &Scored) {
    let mut grid = Grid::new([
        "k",
        "Tasks",
        "pass@k",
        "95% interval",
        "pass^k",
        "95% interval",
    ]);
    for (k, tasks) in scores
        .samples
        .tasks_at_k
        .0
        .iter()
        .filter(|_| scores.samples.k != 1)
    {
        let with_interval = |values: &Ordered<Option<f64>>, ends: &Option<Ordered<Interval>>| {
            [
                score(values.get(k).flatten()),
                range(ends.as_ref().and_then(|ends| ends.get(k)?)),
            ]
        };
        let any = with_interval(&scores.pass_at_k, &scores.intervals.pass_at_k);
        let all = with_interval(&scores.pass_hat_k, &scores.intervals.pass_hat_k);
        grid.row([[k.clone(), count(*tasks)], any, all].concat());
    }
    document.section("Repeated samples", grid);
    let most = scores.samples.k.to_string();
    let [average, any, all] = ["avg@", "pass@", "pass^"].map(|name| format!("{name}{most}"));
    let header = ["Category", "Tasks", &average, "95% interval", &any, &all];
    named_table(
        document,
        "By category",
        &header,
        &scores.by_category,
        |category| {
            let own = &category.scores;
            let [any, all] =
                [&own.pass_at_k, &own.pass_hat_k].map(|values| score(values.get(&most).flatten()));
            (
                category.tasks,
                vec![
                    score(own.avg_at_k),
                    range(category.intervals.avg_at_k.flatten()),
                    any,
                    all,
                ],
            )
        },
    );
}

fn calibration(document: &mut Document, scores: &Scored) {
    let mut grid = Grid::new([
        "Confidence",
        "Rows",
        "Mean stated",
        "Accuracy",
        "95% interval",
    ]);
    for bin in scores.calibration_bins.iter().filter(|bin| bin.count != 0) {
        let bounds = [bin.low, bin.high].map(Some).map(unrounded).join(" to ");
        grid.row([
            bounds,
            count(bin.count),
            score(bin.confidence),
            score(bin.accuracy),
            range(bin.interval),
        ]);
    }
    if !grid.rows.is_empty() {
        document.section("Calibration", grid);
        let (fit, risk) = (&scores.calibration_metrics, &scores.risk_coverage);
        let [ece, brier, auroc, aurc] =
            [fit.ece, fit.brier_score, risk.auroc, Some(risk.aurc)].map(score);
        document.paragraph(format!(
            "Expected calibration error {ece}, Brier score {brier}, AUROC {auroc}, AURC {aurc}."
        ));
    }
}
