//! Runs set side by side, with a verdict for each two.

use super::{Document, Grid};
use crate::compat::stored::Metrics;
use crate::figures::{count, counted, dollars, p_value, range, score, unrounded};
use crate::study::{ComparedPair, ComparedRun, ComparisonFigures};

/// The report on a comparison.
pub fn comparison(found: &ComparisonFigures) -> Document {
    let (runs, pairs) = (&found.runs, &found.pairs);
    let mut document = Document::default();
    let common = if found.matched_subset {
        " that all of them hold (a subset)"
    } else {
        ""
    };
    document.heading(format!(
        "{} runs compared on {}{common}",
        runs.len(),
        counted(found.rows, "scored row")
    ));

    // Long names go by number in the table of pairs, which would otherwise not fit a screen.
    let numbered = runs.iter().any(|run| run.name.chars().count() > 12);
    let brief = |name: &String| match runs.iter().position(|run| run.name == *name) {
        Some(place) if numbered => format!("({})", place + 1),
        _ => name.clone(),
    };
    let full = |name: &String| {
        if numbered {
            format!("{} {name}", brief(name))
        } else {
            name.clone()
        }
    };
    // A scorer's right answers need not equal the gold text, which F1 and kappa go by.
    let by_label = found.scored_by == "label";
    let any = |holds: fn(&ComparedRun) -> bool| runs.iter().any(holds);
    if found.rows > 0 {
        let has_samples = any(|run| {
            run.scores
                .repeated
                .as_ref()
                .is_some_and(|of| of.samples.k > 1)
        });
        let has_cost = any(|run| Metrics::from(&run.usage).cost.usd.is_some());
        let has_time = any(|run| Metrics::from(&run.usage).elapsed_human.get().is_some());
        document.table(grid(
            runs,
            &[
                (true, "Run", &|run| full(&run.name)),
                (true, "Accuracy", &|run| score(run.scores.accuracy)),
                (true, "95% interval", &|run| {
                    range(run.scores.intervals.accuracy.flatten())
                }),
                (by_label, "Macro-F1", &|run| score(run.scores.macro_f1)),
                (by_label, "Kappa (nominal)", &|run| {
                    score(run.scores.cohen_kappa)
                }),
                (has_samples, "avg@k", &|run| {
                    score(run.scores.repeated.as_ref().and_then(|of| of.avg_at_k))
                }),
                (any(|run| run.failed > 0), "Rows failed", &|run| {
                    count(run.failed)
                }),
                (has_cost, "Cost", &|run| {
                    dollars(&Metrics::from(&run.usage).cost.usd.into())
                }),
                (has_time, "Time", &|run| {
                    Metrics::from(&run.usage).elapsed_human.as_str().into()
                }),
            ],
        ));
    }
    let p_name = if pairs.len() > 1 { "Holm p" } else { "p" };
    document.table(grid(
        pairs,
        &[
            (true, "A", &|pair| brief(&pair.a)),
            (true, "B", &|pair| brief(&pair.b)),
            (true, "B minus A", &|pair| {
                score(pair.figures.accuracy_difference)
            }),
            (true, "95% interval", &|pair| range(pair.figures.interval)),
            (true, "Only A right", &|pair| {
                counted(pair.figures.only_a_correct, "row")
            }),
            (true, "Only B right", &|pair| {
                counted(pair.figures.only_b_correct, "row")
            }),
            (true, p_name, &|pair| p_value(pair.figures.holm_p)),
            (by_label, "Macro-F1 gap", &|pair| {
                score(pair.figures.macro_f1_difference)
            }),
            (by_label, "95% interval", &|pair| {
                range(pair.figures.macro_f1_interval)
            }),
        ],
    ));
    pairs
        .iter()
        .for_each(|pair| document.paragraph(verdict(pair)));
    if let Some(alpha) = found.agreement.alpha_nominal {
        let shared = counted(found.agreement.pairable_item_count, "shared row");
        let thin = if found.agreement.too_little_data {
            ", which is too little to go by"
        } else {
            ""
        };
        document.paragraph(format!(
            "Agreement between the runs: Krippendorff's nominal alpha {alpha:.3} on {shared}{thin}."
        ));
    }
    for warning in &found.warnings {
        document.paragraph(format!("Note: {warning}"));
    }
    document.csv = pairs_grid(pairs);
    document.json = serde_json::json!(found);
    document
}

/// Whether it is shown, its heading, and its cell for an entry.
type Column<'a, T> = (bool, &'a str, &'a dyn Fn(&T) -> String);

fn grid<T>(entries: &[T], columns: &[Column<'_, T>]) -> Grid {
    let shown = || columns.iter().filter(|column| column.0);
    let mut grid = Grid::new(shown().map(|column| column.1));
    for entry in entries {
        grid.row(shown().map(|(_, _, cell)| cell(entry)));
    }
    grid
}

fn verdict(pair: &ComparedPair) -> String {
    let (a, b) = (&pair.a, &pair.b);
    let points = pair.figures.accuracy_difference.unwrap_or(0.0) * 100.0;
    if pair.winner.is_some() {
        let (winner, loser) = if points > 0.0 { (b, a) } else { (a, b) };
        return format!(
            "Winner: {winner} beats {loser} by {:.1} points of accuracy.",
            points.abs()
        );
    }
    let open = format!("The data cannot tell whether {a} or {b} is better");
    match pair.figures.gold_rows_needed {
        Some(_) if points.abs() < 0.1 => format!("{open}: their accuracy is all but the same."),
        Some(rows) => format!(
            "{open}; a gap of {:.1} points would take about {} gold rows to show.",
            points.abs(),
            count(rows)
        ),
        None if points == 0.0 => format!("{open}: their accuracy is the same."),
        None => format!("{open}."),
    }
}

fn pairs_grid(pairs: &[ComparedPair]) -> Grid {
    let end = |ends: Option<[f64; 2]>, end: usize| unrounded(ends.map(|ends| ends[end]));
    grid(
        pairs,
        &[
            (true, "a", &|pair| pair.a.clone()),
            (true, "b", &|pair| pair.b.clone()),
            (true, "accuracy_difference", &|pair| {
                unrounded(pair.figures.accuracy_difference)
            }),
            (true, "macro_f1_difference", &|pair| {
                unrounded(pair.figures.macro_f1_difference)
            }),
            (true, "only_a_correct", &|pair| {
                pair.figures.only_a_correct.to_string()
            }),
            (true, "only_b_correct", &|pair| {
                pair.figures.only_b_correct.to_string()
            }),
            (true, "mcnemar_p", &|pair| unrounded(pair.figures.mcnemar_p)),
            (true, "p_value", &|pair| unrounded(pair.figures.p_value)),
            (true, "holm_p", &|pair| unrounded(pair.figures.holm_p)),
            (true, "winner", &|pair| {
                pair.winner.clone().unwrap_or_default()
            }),
            (true, "gold_rows_needed", &|pair| {
                unrounded(pair.figures.gold_rows_needed)
            }),
            (true, "low", &|pair| end(pair.figures.interval, 0)),
            (true, "high", &|pair| end(pair.figures.interval, 1)),
            (true, "macro_f1_low", &|pair| {
                end(pair.figures.macro_f1_interval, 0)
            }),
            (true, "macro_f1_high", &|pair| {
                end(pair.figures.macro_f1_interval, 1)
            }),
        ],
    )
}
