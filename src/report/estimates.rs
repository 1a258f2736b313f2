//! Corrected label shares, as a report.

use super::{Document, Grid};
use crate::figures::{count, group_name, p_value, unrounded};
use crate::study::{AcrossRuns, Estimates, LabelShare};

/// The report on what `study::estimate` found.
pub fn estimates(found: &Estimates) -> Document {
    let (mut document, all) = (Document::default(), &found.all);
    document.heading(format!(
        "Label shares in {} rows, corrected with {} gold labels ({})",
        count((all.labelled + all.unlabelled) as u64),
        count(all.labelled as u64),
        found.method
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
    let whole = |rows: Option<u64>| rows.map_or("n/a".into(), count);
    for (label, share) in &all.shares {
        let more = [
            interval(share.gold_only_interval),
            whole(share.model_worth_gold_rows),
            whole(share.more_gold_rows_needed.map(|rows| rows as u64)),
        ];
        shares.row(
            [label.clone()]
                .into_iter()
                .chain(figures(share))
                .chain(more),
        );
    }
    document.table(shares);
    document.paragraph("\"Model is worth\": the further gold rows that it would take to be as precise without the model.");
    document.paragraph(format!(
        "\"More needed\": the further gold rows for an interval {} wide (--width); n/a if the corpus is too small.",
        percent(found.wanted_width)
    ));
    groups(&mut document, found);
    if let Some(verdict) = &found.across_runs {
        across_runs(&mut document, found, verdict);
    }
    let mut notes: Vec<String> = Vec::new();
    for run in runs(found) {
        for note in notes_of(run) {
            let is_shared = runs(found)
                .iter()
                .all(|other| notes_of(other).any(|theirs| theirs == note));
            let note = if is_shared {
                note.clone()
            } else {
                format!("In {}: {note}", run.source_output_csv)
            };
            notes.extend(Some(note).filter(|note| !notes.contains(note)));
        }
    }
    if !notes.is_empty() {
        document.heading("Before you rely on this");
        notes.into_iter().for_each(|note| document.paragraph(note));
    }
    document.csv = flat(found);
    document.json = serde_json::json!(found);
    document
}

fn notes_of(run: &Estimates) -> impl Iterator<Item = &String> {
    run.assumptions.iter().chain(&run.warnings)
}

fn runs(found: &Estimates) -> &[Estimates] {
    if found.runs.is_empty() {
        std::slice::from_ref(found)
    } else {
        &found.runs
    }
}

fn groups(document: &mut Document, found: &Estimates) {
    let Some(column) = &found.group_by else {
        return;
    };
    let mut shares = Grid::new([
        "Label",
        column,
        "Gold rows",
        "Model's count",
        "Estimate",
        "95% interval",
    ]);
    for label in found.all.shares.keys() {
        for (name, group) in found.by_group.iter().flatten() {
            let start = [
                label.clone(),
                group_name(name),
                count(group.labelled as u64),
            ];
            shares.row(start.into_iter().chain(figures(&group.shares[label])));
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
    for gap in found.differences.iter().flatten() {
        gaps.row([
            gap.label.clone(),
            pair(&gap.a, &gap.b),
            percent(gap.naive),
            percent(gap.estimate),
            interval(Some(gap.interval)),
            p_value(Some(gap.holm_p)),
        ]);
    }
    document.section("Differences between groups, in percentage points", gaps);
}

fn across_runs(document: &mut Document, found: &Estimates, verdict: &AcrossRuns) {
    let mut shares = Grid::new(["Label", "Run", "Model's count", "Estimate", "95% interval"]);
    for label in found.all.shares.keys() {
        for run in &found.runs {
            let start = [label.clone(), run.source_output_csv.clone()];
            shares.row(start.into_iter().chain(figures(&run.all.shares[label])));
        }
    }
    document.section("Across runs (the tables above are from the first)", shares);
    if verdict.holds {
        let has_differences = found
            .differences
            .as_ref()
            .is_some_and(|all| !all.is_empty());
        let groups = if has_differences {
            ", and every difference between groups gets the same verdict"
        } else {
            ""
        };
        document.paragraph(format!(
            "The conclusions hold across the runs: each label's intervals overlap{groups}."
        ));
        return;
    }
    document.paragraph("The conclusions do not hold across the runs, so report all of them:");
    for label in &verdict.disputed_shares {
        document.paragraph(format!(
            "The intervals for {label} have no value in common."
        ));
    }
    for gap in &verdict.disputed_differences {
        document.paragraph(format!(
            "{}, {}, run by run: {}.",
            gap.label,
            pair(&gap.a, &gap.b),
            gap.verdicts.join(", ")
        ));
    }
}

/// A row for each share and each difference, of every run, unrounded.
fn flat(found: &Estimates) -> Grid {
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
    let ends = |ends: Option<[f64; 2]>| [0, 1].map(|end| unrounded(ends.map(|ends| ends[end])));
    let blanks = || [String::new(), String::new()];
    for run in runs(found) {
        let groups = run
            .by_group
            .iter()
            .flatten()
            .map(|(name, group)| (group_name(name), group));
        for (name, group) in [(String::new(), &run.all)].into_iter().chain(groups) {
            for (label, share) in &group.shares {
                grid.row(
                    [
                        [run.source_output_csv.clone(), label.clone()],
                        [name.clone(), String::new()],
                        [group.labelled, group.unlabelled].map(|rows| rows.to_string()),
                        [Some(share.naive), share.estimate].map(unrounded),
                        ends(share.interval),
                        ends(share.gold_only_interval),
                        [
                            unrounded(share.model_worth_gold_rows),
                            unrounded(share.more_gold_rows_needed),
                        ],
                        blanks(),
                    ]
                    .concat(),
                );
            }
        }
        for gap in run.differences.iter().flatten() {
            grid.row(
                [
                    [run.source_output_csv.clone(), gap.label.clone()],
                    [group_name(&gap.a), group_name(&gap.b)],
                    blanks(),
                    [gap.naive, gap.estimate].map(Some).map(unrounded),
                    ends(Some(gap.interval)),
                    ends(Some(gap.gold_only_interval)),
                    blanks(),
                    [gap.p_value, gap.holm_p].map(Some).map(unrounded),
                ]
                .concat(),
            );
        }
    }
    grid
}

fn pair(a: &str, b: &str) -> String {
    format!("{} minus {}", group_name(a), group_name(b))
}

fn figures(share: &LabelShare) -> [String; 3] {
    [
        percent(share.naive),
        share.estimate.map_or("n/a".into(), percent),
        interval(share.interval),
    ]
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn interval(ends: Option<[f64; 2]>) -> String {
    ends.map_or("n/a".into(), |ends| ends.map(percent).join(" to "))
}
