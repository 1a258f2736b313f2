//! The full report on one run, and the list of many.

use serde_json::{Value, json};

use super::questions::parts;
use super::summary::overview;
use super::{Document, Grid};
use crate::compat::metrics::{is_graded, is_stopped, models, questions};
use crate::figures::{counted, dollars, group_name, interval, score, whole};
use crate::json::{Object, at, items, members, plain};
use labelmill_stats::answers::Measure;

/// Longer tables show their largest rows; JSON and CSV hold all.
const LONGEST_TABLE: usize = 100;

/// Everything that the metrics of one run say.
pub fn run_report(metrics: Object) -> Document {
    let mut document = overview(&metrics);
    let questions = questions(&metrics);
    if questions.is_empty() {
        details(&mut document, &metrics);
    }
    for (name, question) in questions {
        document.prefix = format!("{name}: ");
        details(&mut document, question);
        if let Some(sentence) = super::summary::confidence(question) {
            document.paragraph(sentence);
        }
    }
    document.prefix.clear();
    document.csv = metrics_grid(&metrics);
    document.json = metrics.into();
    document
}

fn details(document: &mut Document, metrics: &Object) {
    if let Some(kind) = at(metrics, "type")
        .as_str()
        .filter(|kind| *kind != "choice")
    {
        let is_f1 =
            |measure| matches!(measure, Measure::F1 | Measure::ExactF1 | Measure::OverlapF1);
        parts(
            document,
            "Labels".into(),
            ["Label", "In the gold"],
            at(metrics, "per_label"),
            if kind == "scale" { |_| false } else { is_f1 },
        );
        let is_headline = |measure| {
            matches!(
                measure,
                Measure::MicroF1 | Measure::Mae | Measure::TokenF1 | Measure::OverlapF1
            )
        };
        parts(
            document,
            format!("By {}", plain(at(metrics, "group_by"))),
            ["Group", "Rows"],
            at(metrics, "by_group"),
            is_headline,
        );
        return calibration(document, metrics);
    }
    let by_label = !is_graded(metrics);
    if by_label {
        document.section("Other scores", other_scores(metrics));
        named_table(
            document,
            "Labels",
            at(metrics, "per_label"),
            "support",
            &["Label", "Gold rows", "Precision", "Recall", "F1"],
            |label| {
                vec![
                    score(&label["precision"]),
                    score(&label["recall"]),
                    score(&label["f1"]),
                ]
            },
        );
        let mut mistakes = Grid::new(["Gold", "Predicted", "Rows"]);
        for cell in items(at(metrics, "top_confusions")).iter().take(10) {
            mistakes.row([
                plain(&cell["truth"]),
                plain(&cell["prediction"]),
                whole(&cell["count"]),
            ]);
        }
        document.section("Commonest mistakes", mistakes);
    }
    let heading = format!("By {}", plain(at(metrics, "group_by")));
    let mut header = vec!["Group", "Rows", "Accuracy", "95% interval"];
    header.extend(by_label.then_some("Macro-F1"));
    named_table(
        document,
        &heading,
        at(metrics, "by_group"),
        "total_examples",
        &header,
        |group| {
            let accuracy = [
                score(&group["accuracy"]),
                interval(&group["intervals"]["accuracy"]),
            ];
            accuracy
                .into_iter()
                .chain(by_label.then(|| score(&group["macro_f1"])))
                .collect()
        },
    );
    samples(document, metrics);
    calibration(document, metrics);
}

fn other_scores(metrics: &Object) -> Grid {
    let mut grid = Grid::new(["Measure", "Score", "95% interval"]);
    for (name, key) in [
        ("Matthews correlation", "mcc"),
        ("Balanced accuracy", "balanced_accuracy"),
        ("Weighted F1", "weighted_f1"),
        ("Macro-F1, gold labels only", "macro_f1_gold_labels"),
        ("Macro precision", "macro_precision"),
        ("Macro recall", "macro_recall"),
    ] {
        if let Some(value) = metrics.get(key) {
            grid.row([
                name.into(),
                score(value),
                at(metrics, "intervals")
                    .get(key)
                    .map(interval)
                    .unwrap_or_default(),
            ]);
        }
    }
    grid
}

/// A row for each member of `entries`: its name, its `size`, then `cells`.
fn named_table(
    document: &mut Document,
    heading: &str,
    entries: &Value,
    size: &str,
    header: &[&str],
    cells: impl Fn(&Value) -> Vec<String>,
) {
    let mut entries: Vec<_> = members(entries).collect();
    let mut heading = heading.to_owned();
    if entries.len() > LONGEST_TABLE {
        heading += &format!(
            ": the largest {LONGEST_TABLE} of {} (--format csv has all)",
            entries.len()
        );
        entries.sort_by_key(|(_, entry)| std::cmp::Reverse(entry[size].as_u64()));
    }
    let mut grid = Grid::new(header.iter().copied());
    for (name, entry) in entries.into_iter().take(LONGEST_TABLE) {
        grid.row(
            [group_name(name), whole(&entry[size])]
                .into_iter()
                .chain(cells(entry)),
        );
    }
    document.section(heading, grid);
}

fn samples(document: &mut Document, metrics: &Object) {
    let most = plain(at(metrics, "samples.k"));
    let mut grid = Grid::new([
        "k",
        "Tasks",
        "pass@k",
        "95% interval",
        "pass^k",
        "95% interval",
    ]);
    for (k, tasks) in members(at(metrics, "samples.tasks_at_k")).filter(|_| most != "1") {
        let with_interval = |key: &str| {
            [
                score(&at(metrics, key)[k]),
                interval(&at(metrics, "intervals")[key][k]),
            ]
        };
        grid.row(
            [
                [k.clone(), whole(tasks)],
                with_interval("pass_at_k"),
                with_interval("pass_hat_k"),
            ]
            .concat(),
        );
    }
    document.section("Repeated samples", grid);
    let names = ["avg@", "pass@", "pass^"].map(|name| format!("{name}{most}"));
    let header = [
        "Category",
        "Tasks",
        &names[0],
        "95% interval",
        &names[1],
        &names[2],
    ];
    named_table(
        document,
        "By category",
        at(metrics, "by_category"),
        "tasks",
        &header,
        |category| {
            let average = [
                score(&category["avg_at_k"]),
                interval(&category["intervals"]["avg_at_k"]),
            ];
            [
                average,
                ["pass_at_k", "pass_hat_k"].map(|key| score(&category[key][&most])),
            ]
            .concat()
        },
    );
}

fn calibration(document: &mut Document, metrics: &Object) {
    let mut grid = Grid::new([
        "Confidence",
        "Rows",
        "Mean stated",
        "Accuracy",
        "95% interval",
    ]);
    for bin in items(at(metrics, "calibration_bins"))
        .iter()
        .filter(|bin| bin["count"] != 0)
    {
        let range = format!("{} to {}", bin["low"], bin["high"]);
        grid.row([
            range,
            whole(&bin["count"]),
            score(&bin["confidence"]),
            score(&bin["accuracy"]),
            interval(&bin["interval"]),
        ]);
    }
    if !grid.rows.is_empty() {
        document.section("Calibration", grid);
        let [ece, brier, auroc, aurc] = [
            "calibration_metrics.ece",
            "calibration_metrics.brier_score",
            "risk_coverage.auroc",
            "risk_coverage.aurc",
        ]
        .map(|path| score(at(metrics, path)));
        document.paragraph(format!(
            "Expected calibration error {ece}, Brier score {brier}, AUROC {auroc}, AURC {aurc}."
        ));
    }
}

/// The figures of a run in long form, unrounded: one a row, with the label, group or k that it is for.
pub fn metrics_grid(metrics: &Object) -> Grid {
    let (mut grid, questions) = (figures_of(metrics), questions(metrics));
    if !questions.is_empty() {
        grid.header.push("question".into());
        grid.rows.iter_mut().for_each(|row| row.push(String::new()));
    }
    for (name, question) in questions {
        for row in figures_of(question).rows {
            grid.row(row.iter().chain([name]));
        }
    }
    grid
}

fn figures_of(metrics: &Object) -> Grid {
    let mut grid = Grid::new(["scope", "name", "metric", "value", "low", "high"]);
    let mut add = |scope: &str, name: &str, scores: &Object| {
        for (key, value) in scores {
            let ends = &at(scores, "intervals")[key];
            let mut row = |metric: String, value: &Value, ends: &Value| {
                grid.row([
                    scope.into(),
                    name.into(),
                    metric,
                    plain(value),
                    plain(&ends[0]),
                    plain(&ends[1]),
                ]);
            };
            match key.strip_suffix('k').filter(|_| key.starts_with("pass_")) {
                Some(stem) => {
                    members(value).for_each(|(k, value)| row(format!("{stem}{k}"), value, &ends[k]))
                }
                None if value.is_number() => row(key.clone(), value, ends),
                None => {}
            }
        }
    };
    add("all", "", metrics);
    for key in [
        "answered_only",
        "outcomes",
        "calibration_metrics",
        "risk_coverage",
        "token_usage_totals",
        "cost",
        "latency_seconds",
    ] {
        at(metrics, key)
            .as_object()
            .into_iter()
            .for_each(|scores| add(key, "", scores));
    }
    for (scope, key) in [
        ("label", "per_label"),
        ("group", "by_group"),
        ("category", "by_category"),
    ] {
        for (name, scores) in members(at(metrics, key)) {
            scores
                .as_object()
                .into_iter()
                .for_each(|scores| add(scope, name, scores));
        }
    }
    grid
}

/// A line for each run, by task and then from best to worst. Each holds `name` and `task` beside its metrics.
pub fn runs_report(mut runs: Vec<Object>) -> Document {
    runs.sort_by(|a, b| {
        let [x, y] = [a, b].map(|run| {
            (
                plain(at(run, "task")),
                is_stopped(run),
                -at(run, "accuracy").as_f64().unwrap_or(-1.0),
            )
        });
        x.partial_cmp(&y).unwrap_or(std::cmp::Ordering::Equal)
    });
    let mut document = Document::default();
    document.heading(counted(runs.len() as u64, "run"));
    for alike in
        runs.chunk_by(|a, b| (at(a, "task"), is_stopped(a)) == (at(b, "task"), is_stopped(b)))
    {
        let heading = format!(
            "{}{}",
            plain(at(&alike[0], "task")),
            if is_stopped(&alike[0]) {
                " (unfinished)"
            } else {
                ""
            }
        );
        document.section(heading, runs_table(alike));
    }
    document
        .paragraph("To learn whether one run really beats another: labelmill compare A.csv B.csv");
    let columns = [
        ("run", "name"),
        ("task", "task"),
        ("provider", "model_details.provider"),
        ("model", "model_details.model_requested"),
        ("state", "state"),
        ("scored_rows", "evaluated_example_count"),
        ("accuracy", "accuracy"),
        ("macro_f1", "macro_f1"),
        ("cohen_kappa", "cohen_kappa"),
        ("mcc", "mcc"),
        ("cost_usd", "cost.usd"),
        ("seconds", "elapsed_seconds"),
    ];
    document.csv = Grid::new(
        columns
            .iter()
            .map(|column| column.0)
            .chain(["accuracy_low", "accuracy_high"]),
    );
    for run in &runs {
        let ends = [0, 1].map(|end| &at(run, "intervals.accuracy")[end]);
        let cell = |&(name, path): &(&str, &str)| match name {
            "model" => models(run).join(" → "),
            _ => plain(at(run, path)),
        };
        document
            .csv
            .row(columns.iter().map(cell).chain(ends.map(plain)));
    }
    document.json = json!({});
    document.json["runs"] = runs.into_iter().map(Value::from).collect();
    document
}

fn runs_table(runs: &[Object]) -> Grid {
    let mut grid = Grid::new([
        "Run",
        "Model",
        "Scored",
        "Accuracy",
        "95% interval",
        "Macro-F1",
        "Cost",
        "Time",
    ]);
    for run in runs {
        grid.row([
            plain(at(run, "name")),
            models(run).join(" → "),
            whole(at(run, "evaluated_example_count")),
            score(at(run, "accuracy")),
            interval(at(run, "intervals.accuracy")),
            // A scorer's answers are no classes.
            score(if is_graded(run) {
                &Value::Null
            } else {
                at(run, "macro_f1")
            }),
            dollars(at(run, "cost.usd")),
            plain(at(run, "elapsed_human")),
        ]);
    }
    grid
}
