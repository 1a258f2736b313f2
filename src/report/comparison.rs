//! Runs set side by side, with a verdict for each two.

use serde_json::Value;

use super::{Document, Grid};
use crate::compat::metrics::is_graded;
use crate::figures::{count, counted, dollars, interval, p_value, score, whole};
use crate::json::{at, items, object, plain};

/// The report on what `study::compare` found.
pub fn comparison(found: &crate::study::ComparisonFigures) -> Document {
    let found = object(serde_json::json!(found));
    let (runs, pairs) = (items(at(&found, "runs")), items(at(&found, "pairs")));
    let rows = at(&found, "rows").as_u64().unwrap_or(0);
    let mut document = Document::default();
    let common = if at(&found, "matched_subset") == true {
        " that all of them hold (a subset)"
    } else {
        ""
    };
    document.heading(format!(
        "{} runs compared on {}{common}",
        runs.len(),
        counted(rows, "scored row")
    ));

    // Long names go by number in the table of pairs, which would otherwise not fit a screen.
    let numbered = runs
        .iter()
        .any(|run| plain(&run["name"]).chars().count() > 12);
    let number = |name: &Value| {
        runs.iter()
            .position(|run| run["name"] == *name)
            .filter(|_| numbered)
    };
    let brief =
        |name: &Value| number(name).map_or_else(|| plain(name), |place| format!("({})", place + 1));
    let full = |name: &Value| {
        if numbered {
            format!("{} {}", brief(name), plain(name))
        } else {
            plain(name)
        }
    };
    // A scorer's right answers need not equal the gold text, which F1 and kappa go by.
    let by_label = !is_graded(&found);
    let any = |holds: fn(&Value) -> bool| runs.iter().any(holds);
    if rows > 0 {
        document.table(grid(
            runs,
            &[
                (true, "Run", "/name", &full),
                (true, "Accuracy", "/accuracy", &score),
                (true, "95% interval", "/intervals/accuracy", &interval),
                (by_label, "Macro-F1", "/macro_f1", &score),
                (by_label, "Kappa", "/cohen_kappa", &score),
                (
                    any(|run| run["samples"]["k"].as_u64() > Some(1)),
                    "avg@k",
                    "/avg_at_k",
                    &score,
                ),
                (any(|run| run["failed"] != 0), "Failed", "/failed", &whole),
                (
                    any(|run| run["cost"]["usd"].is_number()),
                    "Cost",
                    "/cost/usd",
                    &dollars,
                ),
                (
                    any(|run| run["elapsed_human"].is_string()),
                    "Time",
                    "/elapsed_human",
                    &plain,
                ),
            ],
        ));
    }
    document.table(grid(
        pairs,
        &[
            (true, "A", "/a", &brief),
            (true, "B", "/b", &brief),
            (true, "B minus A", "/accuracy_difference", &score),
            (true, "95% interval", "/interval", &interval),
            (true, "Only A right", "/only_a_correct", &whole),
            (true, "Only B right", "/only_b_correct", &whole),
            (
                true,
                if pairs.len() > 1 { "Holm p" } else { "p" },
                "/holm_p",
                &p_value,
            ),
            (by_label, "Macro-F1 gap", "/macro_f1_difference", &score),
            (by_label, "95% interval", "/macro_f1_interval", &interval),
        ],
    ));
    pairs
        .iter()
        .for_each(|pair| document.paragraph(verdict(pair)));
    if at(&found, "agreement.alpha_nominal").is_number() {
        let shared = counted(
            at(&found, "agreement.pairable_item_count")
                .as_u64()
                .unwrap_or(0),
            "shared row",
        );
        let alpha = score(at(&found, "agreement.alpha_nominal"));
        let thin = if at(&found, "agreement.too_little_data") == true {
            ", which is too little to go by"
        } else {
            ""
        };
        document.paragraph(format!(
            "Agreement between the runs: Krippendorff's alpha {alpha} on {shared}{thin}."
        ));
    }
    items(at(&found, "warnings"))
        .iter()
        .for_each(|warning| document.paragraph(format!("Note: {}", plain(warning))));
    document.csv = pairs_grid(pairs);
    document.json = found.into();
    document
}

/// Whether it is shown, its heading, a JSON pointer to its value, and how to write that.
type Column<'a> = (bool, &'a str, &'a str, &'a dyn Fn(&Value) -> String);

fn grid(entries: &[Value], columns: &[Column<'_>]) -> Grid {
    let shown = || columns.iter().filter(|column| column.0);
    let mut grid = Grid::new(shown().map(|column| column.1));
    for entry in entries {
        grid.row(
            shown().map(|(_, _, pointer, write)| {
                write(entry.pointer(pointer).unwrap_or(&Value::Null))
            }),
        );
    }
    grid
}

fn verdict(pair: &Value) -> String {
    let (a, b) = (plain(&pair["a"]), plain(&pair["b"]));
    let points = pair["accuracy_difference"].as_f64().unwrap_or(0.0) * 100.0;
    if pair["winner"].is_string() {
        let (winner, loser) = if points > 0.0 { (b, a) } else { (a, b) };
        return format!(
            "Winner: {winner} beats {loser} by {:.1} points of accuracy.",
            points.abs()
        );
    }
    let open = format!("The data cannot tell whether {a} or {b} is better");
    match pair["gold_rows_needed"].as_u64() {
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

fn pairs_grid(pairs: &[Value]) -> Grid {
    let single = [
        "a",
        "b",
        "accuracy_difference",
        "macro_f1_difference",
        "only_a_correct",
        "only_b_correct",
        "mcnemar_p",
        "p_value",
        "holm_p",
        "winner",
        "gold_rows_needed",
    ];
    let mut grid =
        Grid::new(
            single
                .into_iter()
                .chain(["low", "high", "macro_f1_low", "macro_f1_high"]),
        );
    for pair in pairs {
        let ends = ["interval", "macro_f1_interval"]
            .into_iter()
            .flat_map(|key| [&pair[key][0], &pair[key][1]]);
        grid.row(single.iter().map(|key| &pair[key]).chain(ends).map(plain));
    }
    grid
}
