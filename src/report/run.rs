//! The full report on one run, and the list of many.

use serde_json::{Value, json};

use super::details::details;
use super::summary::overview;
use super::{Document, Grid, findings};
use crate::compat::stored::{Metrics, Scored, questions};
use crate::figures::{count, counted, dollars, range, score, unrounded};
use crate::json::{Object, at, members, plain};

/// Everything that the metrics of one run say.
pub fn run_report(metrics: Object) -> Document {
    let (label, questions) = (Scored::from(&metrics), questions(&metrics));
    let mut document = overview(&(&metrics).into(), &label, &questions);
    if questions.is_empty() {
        details(&mut document, &label);
    }
    for question in questions {
        let mut part = Document::default();
        details(&mut part, &question.scores);
        if let Some(sentence) = findings::confidence(&question.scores) {
            part.paragraph(sentence);
        }
        document.append(question.name, part);
    }
    document.csv = metrics_grid(&metrics);
    document.json = metrics.into();
    document
}

/// The figures of a run in long form, unrounded: one a row, with the label, group or k that it is for.
pub fn metrics_grid(metrics: &Object) -> Grid {
    let (mut grid, questions) = (figures_of(metrics), questions(metrics));
    if !questions.is_empty() {
        grid.header.push("question".into());
        grid.rows.iter_mut().for_each(|row| row.push(String::new()));
    }
    for question in questions {
        for row in figures_of(question.json).rows {
            grid.row(row.into_iter().chain([question.name.to_owned()]));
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

/// One of a list of runs.
struct Listed {
    name: String,
    task: String,
    run: Metrics,
    label: Scored,
    json: Object,
}

/// A line for each run, by task and then from best to worst. Each holds `name` and `task` beside its metrics.
pub fn runs_report(runs: Vec<Object>) -> Document {
    let read = |json: Object| Listed {
        name: plain(at(&json, "name")),
        task: plain(at(&json, "task")),
        run: (&json).into(),
        label: (&json).into(),
        json,
    };
    let mut runs: Vec<Listed> = runs.into_iter().map(read).collect();
    let part = |one: &Listed| (one.task.clone(), one.run.is_stopped());
    let accuracy = |one: &Listed| one.label.accuracy.unwrap_or(-1.0);
    runs.sort_by(|a, b| {
        part(a)
            .cmp(&part(b))
            .then(accuracy(b).total_cmp(&accuracy(a)))
    });
    let mut document = Document::default();
    document.heading(counted(runs.len() as u64, "run"));
    for alike in runs.chunk_by(|a, b| part(a) == part(b)) {
        let heading = format!(
            "{}{}",
            alike[0].task,
            if alike[0].run.is_stopped() {
                " (unfinished)"
            } else {
                ""
            }
        );
        document.section(heading, runs_table(alike));
        document.table(questions_table(alike));
    }
    document
        .paragraph("To learn whether one run really beats another: labelmill compare A.csv B.csv");
    let header = "run task provider model state scored_rows accuracy macro_f1 cohen_kappa mcc \
                  cost_usd seconds accuracy_low accuracy_high";
    document.csv = Grid::new(header.split(' '));
    for Listed {
        name,
        task,
        run,
        label,
        ..
    } in &runs
    {
        let names = [
            name,
            task,
            run.model_details.provider.as_str(),
            &run.models().join(" → "),
            run.state.as_str(),
            &unrounded(run.evaluated_example_count),
        ]
        .map(str::to_owned);
        let [low, high] =
            [0, 1].map(|end| label.intervals.accuracy.flatten().map(|ends| ends[end]));
        let figures = [
            label.accuracy,
            label.macro_f1,
            label.cohen_kappa,
            label.mcc,
            run.cost.usd,
            run.elapsed_seconds,
            low,
            high,
        ];
        document
            .csv
            .row(names.into_iter().chain(figures.map(unrounded)));
    }
    document.json = json!({});
    document.json["runs"] = runs.into_iter().map(|one| Value::from(one.json)).collect();
    document
}

fn runs_table(runs: &[Listed]) -> Grid {
    let mut grid = Grid::new([
        "Run",
        "Model",
        "Rows scored",
        "Accuracy",
        "95% interval",
        "Macro-F1",
        "Cost",
        "Time",
    ]);
    for Listed {
        name, run, label, ..
    } in runs
    {
        grid.row([
            name.clone(),
            run.models().join(" → "),
            run.evaluated_example_count.map_or("n/a".into(), count),
            score(label.accuracy),
            range(label.intervals.accuracy.flatten()),
            // A scorer's answers are no classes.
            score(label.macro_f1.filter(|_| !run.is_graded())),
            dollars(&run.cost.usd.into()),
            run.elapsed_human.as_str().into(),
        ]);
    }
    grid
}

/// The first score of each question, in the runs that have a codebook.
fn questions_table(runs: &[Listed]) -> Grid {
    let mut grid = Grid::new(["Question", "Run", "Measure", "Score", "95% interval"]);
    for one in runs {
        for question in questions(&one.json) {
            if let Some((measure, value, ends)) = question.figures().next() {
                grid.row([
                    question.name.into(),
                    one.name.clone(),
                    measure.title().into(),
                    score(value),
                    range(ends),
                ]);
            }
        }
    }
    grid.rows.sort_by(|a, b| a[0].cmp(&b[0]));
    grid
}
