//! Corrected label shares, as a report.

use serde_json::Value;

use super::{Document, Grid};
use crate::figures::{count, group_name, p_value, whole};
use crate::json::{items, members, plain};

/// The report on what `study::estimate` found.
pub fn estimates(found: &crate::study::Estimates) -> Document {
    let found = serde_json::json!(found);
    let mut document = Document::default();
    let rows = ["labelled", "unlabelled"]
        .iter()
        .filter_map(|key| found[key].as_u64())
        .sum();
    document.heading(format!(
        "Label shares in {} rows, corrected with {} gold labels ({})",
        count(rows),
        whole(&found["labelled"]),
        plain(&found["method"])
    ));
    let mut shares = Grid::new([
        "Label",
        "Model's count",
        "Estimate",
        "95% interval",
        "Gold alone",
        "Model is worth",
        "More needed",
    ]);
    for (label, share) in members(&found["shares"]) {
        let more = [
            interval(&share["gold_only_interval"]),
            whole(&share["model_worth_gold_rows"]),
            whole(&share["more_gold_rows_needed"]),
        ];
        shares.row(
            [label.clone()]
                .into_iter()
                .chain(figures(share))
                .chain(more),
        );
    }
    document.table(shares);
    document.paragraph(
        "\"Model is worth\": the further gold rows that it would take to be as precise without the model.",
    );
    document.paragraph(format!(
        "\"More needed\": the further gold rows for an interval {} wide (--width); n/a if the corpus is too small.",
        percent(&found["wanted_width"])
    ));
    groups(&mut document, &found);
    if found["runs"].is_array() {
        across_runs(&mut document, &found);
    }
    let mut notes: Vec<String> = Vec::new();
    for run in runs(&found) {
        for note in notes_of(run) {
            let note = match runs(&found)
                .iter()
                .all(|other| notes_of(other).any(|theirs| theirs == note))
            {
                true => plain(note),
                false => format!("In {}: {}", plain(&run["source_output_csv"]), plain(note)),
            };
            notes.extend(Some(note).filter(|note| !notes.contains(note)));
        }
    }
    if !notes.is_empty() {
        document.heading("Before you rely on this");
        notes.into_iter().for_each(|note| document.paragraph(note));
    }
    document.csv = flat(&found);
    document.json = found;
    document
}

fn notes_of(run: &Value) -> impl Iterator<Item = &Value> {
    items(&run["assumptions"])
        .iter()
        .chain(items(&run["warnings"]))
}

fn runs(found: &Value) -> &[Value] {
    found["runs"]
        .as_array()
        .map_or(std::slice::from_ref(found), Vec::as_slice)
}

fn groups(document: &mut Document, found: &Value) {
    let column = plain(&found["group_by"]);
    let mut shares = Grid::new([
        "Label",
        &column,
        "Gold rows",
        "Model's count",
        "Estimate",
        "95% interval",
    ]);
    for (label, _) in members(&found["shares"]) {
        for (name, group) in members(&found["by_group"]) {
            let start = [label.clone(), group_name(name), whole(&group["labelled"])];
            shares.row(start.into_iter().chain(figures(&group["shares"][label])));
        }
    }
    document.section(format!("By {column}"), shares);
    let mut gaps = Grid::new([
        "Label",
        "Groups",
        "Model's count",
        "Estimate",
        "95% interval",
        "Holm p",
    ]);
    for gap in items(&found["differences"]) {
        let p = p_value(&gap["holm_p"]);
        gaps.row(
            [plain(&gap["label"]), pair(gap)]
                .into_iter()
                .chain(figures(gap))
                .chain([p]),
        );
    }
    document.section("Differences between groups, in percentage points", gaps);
}

fn across_runs(document: &mut Document, found: &Value) {
    let mut shares = Grid::new(["Label", "Run", "Model's count", "Estimate", "95% interval"]);
    for (label, _) in members(&found["shares"]) {
        for run in runs(found) {
            shares.row(
                [label.clone(), plain(&run["source_output_csv"])]
                    .into_iter()
                    .chain(figures(&run["shares"][label])),
            );
        }
    }
    document.section("Across runs (the tables above are from the first)", shares);
    let verdict = &found["across_runs"];
    if verdict["holds"] == true {
        let groups = if items(&found["differences"]).is_empty() {
            ""
        } else {
            ", and every difference between groups gets the same verdict"
        };
        document.paragraph(format!(
            "The conclusions hold across the runs: each label's intervals overlap{groups}."
        ));
        return;
    }
    document.paragraph("The conclusions do not hold across the runs, so report all of them:");
    for label in items(&verdict["disputed_shares"]) {
        document.paragraph(format!(
            "The intervals for {} have no value in common.",
            plain(label)
        ));
    }
    for gap in items(&verdict["disputed_differences"]) {
        let verdicts: Vec<String> = items(&gap["verdicts"]).iter().map(plain).collect();
        document.paragraph(format!(
            "{}, {}, run by run: {}.",
            plain(&gap["label"]),
            pair(gap),
            verdicts.join(", ")
        ));
    }
}

/// A row for each share and each difference, of every run, unrounded.
fn flat(found: &Value) -> Grid {
    let mut grid = Grid::new([
        "run",
        "label",
        "group",
        "minus_group",
        "labelled",
        "unlabelled",
        "naive",
        "estimate",
        "low",
        "high",
        "gold_only_low",
        "gold_only_high",
        "model_worth_gold_rows",
        "more_gold_rows_needed",
        "p_value",
        "holm_p",
    ]);
    for run in runs(found) {
        let mut row = |names: [String; 3], rows: &Value, of: &Value| {
            let (interval, gold) = (&of["interval"], &of["gold_only_interval"]);
            let cells = [
                &rows["labelled"],
                &rows["unlabelled"],
                &of["naive"],
                &of["estimate"],
                &interval[0],
                &interval[1],
                &gold[0],
                &gold[1],
            ];
            let last = [
                "model_worth_gold_rows",
                "more_gold_rows_needed",
                "p_value",
                "holm_p",
            ]
            .map(|key| &of[key]);
            grid.row(
                [plain(&run["source_output_csv"])]
                    .into_iter()
                    .chain(names)
                    .chain(cells.into_iter().chain(last).map(plain)),
            );
        };
        let groups = members(&run["by_group"]).map(|(name, group)| (group_name(name), group));
        for (name, group) in [(String::new(), run)].into_iter().chain(groups) {
            members(&group["shares"]).for_each(|(label, share)| {
                row([label.clone(), name.clone(), String::new()], group, share)
            });
        }
        for gap in items(&run["differences"]) {
            row(
                ["label", "a", "b"].map(|key| group_name(&plain(&gap[key]))),
                &Value::Null,
                gap,
            );
        }
    }
    grid
}

fn pair(gap: &Value) -> String {
    format!(
        "{} minus {}",
        group_name(&plain(&gap["a"])),
        group_name(&plain(&gap["b"]))
    )
}

fn figures(share: &Value) -> [String; 3] {
    [
        percent(&share["naive"]),
        percent(&share["estimate"]),
        interval(&share["interval"]),
    ]
}

fn percent(share: &Value) -> String {
    share
        .as_f64()
        .map_or("n/a".into(), |share| format!("{:.1}%", 100.0 * share))
}

fn interval(ends: &Value) -> String {
    if ends.is_array() {
        format!("{} to {}", percent(&ends[0]), percent(&ends[1]))
    } else {
        "n/a".into()
    }
}
