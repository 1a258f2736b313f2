//! The few lines that close a run.

use serde_json::Value;

use super::{Document, Grid};
use crate::compat::metrics::{answers, is_graded, is_stopped, questions};
use crate::figures::{count, counted, dollars, interval, percent, score, shortened, whole};
use crate::json::{Object, at, items, members, plain};
use crate::platform::shell_word;
use crate::record::Status;

/// The closing summary of a run, from its metrics. It leaves out whatever they lack.
pub fn summary(metrics: &Object) -> String {
    let mut document = overview(metrics);
    if let Some(step) = next_step(metrics) {
        document.table(step);
    }
    document.text()
}

/// What the summary and the full report both open with.
pub(super) fn overview(metrics: &Object) -> Document {
    let mut document = Document::default();
    document.heading(title(metrics));
    let questions = questions(metrics);
    let notes = |of: &Object| {
        items(at(of, "warnings"))
            .iter()
            .map(plain)
            .collect::<Vec<_>>()
    };
    let (mut sentences, mut warnings) = (Vec::new(), Vec::new());
    if questions.is_empty() {
        document.table(scores(metrics));
        let findings = [
            answered(metrics),
            macro_gap(metrics),
            confusions(metrics),
            confidence(metrics),
            shares(metrics),
        ];
        sentences.extend(findings.into_iter().flatten());
        warnings.extend(notes(metrics).iter().map(|note| format!("Note: {note}")));
    }
    document.table(super::questions::scores(&questions));
    for (name, question) in &questions {
        let findings = [answered(question), confusions(question), shares(question)];
        sentences.extend(
            findings
                .into_iter()
                .flatten()
                .map(|finding| format!("{name}: {finding}")),
        );
        for note in notes(question) {
            let is_shared = questions
                .iter()
                .all(|(_, other)| notes(other).contains(&note));
            let note = if is_shared {
                format!("Note: {note}")
            } else {
                format!("Note on {name}: {note}")
            };
            warnings.extend(Some(note).filter(|note| !warnings.contains(note)));
        }
    }
    for sentence in [sentences, cascade(metrics), warnings].concat() {
        document.paragraph(sentence);
    }
    document.table(facts(metrics));
    document
}

fn number(metrics: &Object, path: &str) -> u64 {
    at(metrics, path).as_u64().unwrap_or(0)
}

fn title(metrics: &Object) -> String {
    let rows = answers(metrics).unwrap_or(0);
    let scored = number(metrics, "evaluated_example_count");
    let sampled = number(metrics, "samples.k").max(number(metrics, "run_config.num_samples")) > 1;
    let noun = if sampled { "sample" } else { "row" };
    let mut title = match at(metrics, "rows_total").as_u64() {
        Some(all) if is_stopped(metrics) => {
            format!("Stopped: {} of {}", count(rows), counted(all, noun))
        }
        _ => counted(rows, noun),
    };
    // A resumed run may have had several models.
    let segments = items(at(metrics, "segments"))
        .iter()
        .filter(|part| part["rows"] != 0);
    let mut models: Vec<&str> = segments.filter_map(|part| part["model"].as_str()).collect();
    models.dedup();
    if models.is_empty() {
        models.extend(
            at(metrics, "model_details.model_requested")
                .as_str()
                .filter(|model| !model.is_empty()),
        );
    }
    models.extend(at(metrics, "cascade.tiers")[1]["name"].as_str());
    if !models.is_empty() {
        title += &format!(" labelled by {}", models.join(" and "));
    }
    title += &match scored {
        0 => "; no gold labels to score against".into(),
        _ if scored == rows => ", all scored".into(),
        _ if is_graded(metrics) => format!(", {} of them scored", count(scored)),
        _ => format!(", {} of them scored against gold labels", count(scored)),
    };
    title
}

fn scores(metrics: &Object) -> Grid {
    let mut grid = Grid::new(["Measure", "Score", "95% interval"]);
    let mut add = |name: String, path: &str| {
        if !at(metrics, path).is_null() {
            grid.row([
                name,
                score(at(metrics, path)),
                interval(at(metrics, &format!("intervals.{path}"))),
            ]);
        }
    };
    add("Accuracy".into(), "accuracy");
    if !is_graded(metrics) {
        add("Macro-F1".into(), "macro_f1");
        add("Cohen's kappa (nominal)".into(), "cohen_kappa");
    } else if at(metrics, "mean_score") != at(metrics, "avg_at_k") {
        add("Mean score".into(), "mean_score");
    }
    if let k @ 2.. = number(metrics, "samples.k") {
        add(format!("avg@{k} (mean by task)"), "avg_at_k");
        add(
            format!("pass@{k} (any sample right)"),
            &format!("pass_at_k.{k}"),
        );
        add(
            format!("pass^{k} (all samples right)"),
            &format!("pass_hat_k.{k}"),
        );
    }
    grid
}

fn cascade(metrics: &Object) -> Vec<String> {
    let [cheap, strong] = items(at(metrics, "cascade.tiers")) else {
        return Vec::new();
    };
    let by = |tier: &Value| {
        format!(
            "{} by {}",
            count(tier["rows"].as_u64().unwrap_or(0)),
            plain(&tier["name"])
        )
    };
    let share = |path| at(metrics, path).as_f64().map(percent).unwrap_or_default();
    let money = match at(metrics, "cascade.saving.usd").as_f64() {
        Some(usd) if usd < 0.0 => {
            format!(
                ", but cost about {} more than that model alone",
                dollars(&(-usd).into())
            )
        }
        Some(usd) if usd > 0.0 => format!(", and about {}", dollars(&usd.into())),
        _ => String::new(),
    };
    let strong_name = plain(&strong["name"]);
    let saved = format!(
        "That saved {} of the calls to {strong_name}{money}.",
        share("cascade.saving.share")
    );
    [format!("Cascade: {}, {}. {saved}", by(cheap), by(strong))]
        .into_iter()
        .chain(guarantee(metrics))
        .collect()
}

/// What a finished cascade promises, if anything.
pub fn guarantee(metrics: &Object) -> Option<String> {
    let agreement = at(metrics, "cascade.bound.agreement").as_f64()?;
    let probability = percent(at(metrics, "cascade.bound.probability").as_f64()?);
    (agreement < 1.0 && !is_stopped(metrics)).then(|| {
        format!(
            "With {probability} probability, at least {}% of the labels are what {} would have said.",
            (agreement * 1e6).round() / 1e4,
            plain(&at(metrics, "cascade.tiers")[1]["name"])
        )
    })
}

fn answered(metrics: &Object) -> Option<String> {
    let rows = at(metrics, "answered_only.total_examples").as_u64()?;
    (rows < number(metrics, "total_examples")).then(|| {
        let accuracy = score(at(metrics, "answered_only.accuracy"));
        format!(
            "Failed rows count as wrong. On the {} answered, accuracy is {accuracy}.",
            counted(rows, "row")
        )
    })
}

fn macro_gap(metrics: &Object) -> Option<String> {
    let (all, gold) = (
        score(metrics.get("macro_f1")?),
        score(metrics.get("macro_f1_gold_labels")?),
    );
    let strays: Vec<_> = members(at(metrics, "per_label"))
        .filter(|(_, scores)| scores["support"] == 0)
        .collect();
    let (first, _) = strays
        .first()
        .filter(|_| all != gold && !is_graded(metrics))?;
    let which = match strays.len() {
        1 => format!("\"{}\", which is predicted but is", short(first)),
        many => format!("{} labels that are predicted but are", count(many as u64)),
    };
    Some(format!(
        "Macro-F1 counts {which} never the gold label; over gold labels alone it is {gold}."
    ))
}

fn confusions(metrics: &Object) -> Option<String> {
    let top = items(at(metrics, "top_confusions"))
        .iter()
        .take(3)
        .filter(|cell| cell["count"] != 1);
    let name = |cell: &Value, key| short(&plain(&cell[key]));
    let named = top.map(|cell| {
        format!(
            "{} as {} ({})",
            name(cell, "truth"),
            name(cell, "prediction"),
            cell["count"]
        )
    });
    let named: Vec<String> = named.collect();
    (!named.is_empty() && !is_graded(metrics))
        .then(|| format!("Commonest mistakes: {}.", named.join(", ")))
}

/// Risk against coverage in one sentence.
pub(super) fn confidence(metrics: &Object) -> Option<String> {
    let curve = items(at(metrics, "risk_coverage.curve"));
    let overall = curve.last()?["accuracy"].as_f64()?;
    let auroc = at(metrics, "risk_coverage.auroc").as_f64()?;
    if curve.len() == 1 {
        return Some(
            "Every row has the same confidence, so it cannot point to the mistakes.".into(),
        );
    }
    let coverage = |cut: &Value| cut["coverage"].as_f64().unwrap_or(1.0);
    let middle = curve.iter().min_by(|a, b| {
        (coverage(a) - 0.5)
            .abs()
            .total_cmp(&(coverage(b) - 0.5).abs())
    });
    let reliable = Some(at(metrics, "risk_coverage.reliable"))
        .filter(|cut| (0.2..1.0).contains(&coverage(cut)));
    let cut = reliable.or(middle)?;
    let (kept, accuracy) = (coverage(cut), cut["accuracy"].as_f64()?);
    if auroc < 0.55 || accuracy <= overall || kept >= 1.0 {
        return Some(
            "Confidence is no guide here: confident answers are hardly more often right.".into(),
        );
    }
    Some(format!(
        "The {} of rows with confidence {} or more are {} right; the rest are {} right.",
        percent(kept),
        cut["threshold"],
        percent(accuracy),
        percent(
            ((overall - kept * accuracy) / (1.0 - kept) * 1e9)
                .round()
                .max(0.0)
                / 1e9
        ),
    ))
}

fn shares(metrics: &Object) -> Option<String> {
    let counts = members(at(metrics, "prediction_counts")).take(5);
    let named: Vec<_> = counts
        .map(|(label, rows)| format!("{} ({})", short(label), whole(rows)))
        .collect();
    (!named.is_empty()).then(|| format!("Commonest labels: {}.", named.join(", ")))
}

fn short(label: &str) -> String {
    shortened(label, 40)
}

fn facts(metrics: &Object) -> Grid {
    let mut grid = Grid::default();
    for (name, key) in [
        ("Failed", "outcomes.errors"),
        ("Unusable", "outcomes.unusable"),
    ] {
        let causes =
            || members(at(metrics, key)).map(|(status, rows)| (status, rows.as_u64().unwrap_or(0)));
        let named = causes().map(|(status, rows)| {
            format!(
                "{}: {}",
                status
                    .trim_start_matches("accepted_after_")
                    .replace('_', " "),
                count(rows)
            )
        });
        if let rows @ 1.. = causes().fold(0, |sum, (_, rows)| rows.saturating_add(sum)) {
            grid.row([
                name.into(),
                format!(
                    "{} ({})",
                    counted(rows, "row"),
                    named.collect::<Vec<_>>().join(", ")
                ),
            ]);
        }
    }
    if number(
        metrics,
        &format!("outcomes.errors.{}", Status::Truncation.as_str()),
    ) > 0
    {
        grid.row([
            "Truncation",
            "replies hit the token limit, which --max_output_tokens raises",
        ]);
    }
    if let rows @ 1.. = number(metrics, "rows_without_text") {
        grid.row([
            "No text".into(),
            format!("{}, not sent and not in the output", counted(rows, "row")),
        ]);
    }
    let blank = number(metrics, "confidence.blank_count");
    if blank > 0 && at(metrics, "confidence.column").is_string() && !is_graded(metrics) {
        grid.row([
            "Confidence".into(),
            format!(
                "blank in {}, left out of calibration",
                counted(blank, "row")
            ),
        ]);
    }
    let usage = |key| number(metrics, &format!("token_usage_totals.{key}"));
    let (input, output) = (usage("input_tokens_total"), usage("output_tokens_total"));
    let first = &at(metrics, "cascade.tiers")[0];
    let offline = first["requests"]
        .as_u64()
        .filter(|_| first["provider"] == "baseline")
        .unwrap_or(0);
    let calls = counted(usage("attempts_total").saturating_sub(offline), "call");
    if input > 0 || output > 0 {
        let part = |key, name| {
            if usage(key) > 0 {
                format!(", {} of them {name}", count(usage(key)))
            } else {
                String::new()
            }
        };
        let (cached, thinking) = (
            part("cached_input_tokens_total", "cached"),
            part("thinking_tokens_total", "thinking"),
        );
        let tokens = counted(input.saturating_add(output), "token");
        grid.row([
            "Used".into(),
            format!(
                "{calls}, {tokens} ({} in{cached}; {} out{thinking})",
                count(input),
                count(output)
            ),
        ]);
    } else if usage("attempts_total") > 0 && at(metrics, "model_details.provider") != "baseline" {
        grid.row(["Used".into(), calls]);
    }
    match at(metrics, "cost.usd") {
        Value::Null if input > 0 => grid.row([
            "Cost",
            "unknown (--price IN,OUT gives the dollars for a million tokens)",
        ]),
        Value::Null => {}
        usd => grid.row(["Cost".into(), dollars(usd)]),
    }
    if let calls @ 1.. = number(metrics, "judge.token_usage_totals.attempts_total") {
        let cost = match at(metrics, "judge.cost.usd") {
            Value::Null => "at an unknown cost (--judge_price IN,OUT)".to_owned(),
            usd => format!("for a further {}", dollars(usd)),
        };
        grid.row([
            "Judge".into(),
            format!("{}, {cost}", counted(calls, "call")),
        ]);
    }
    if let Some(time) = at(metrics, "elapsed_human").as_str() {
        let rate = at(metrics, "rows_per_second")
            .as_f64()
            .map(|rate| match rate {
                10.0.. => format!(", {} rows a second", count(rate.round() as u64)),
                _ => format!(", {rate:.2} rows a second"),
            });
        grid.row(["Time".into(), format!("{time}{}", rate.unwrap_or_default())]);
    }
    if let segments @ [_, _, ..] = items(at(metrics, "segments")) {
        let named = segments.iter().map(|part| {
            format!(
                "{} by {}",
                counted(part["rows"].as_u64().unwrap_or(0), "row"),
                plain(&part["model"])
            )
        });
        grid.row([
            "Settings".into(),
            format!(
                "changed on the way: {}",
                named.collect::<Vec<_>>().join(", ")
            ),
        ]);
    }
    if let Some(output) = at(metrics, "source_output_csv").as_str() {
        grid.row(["Output", output]);
    }
    grid
}

fn next_step(metrics: &Object) -> Option<Grid> {
    let output = shell_word(at(metrics, "source_output_csv").as_str()?);
    let (purpose, command) = if is_stopped(metrics) {
        // A resumed run keeps its budget, so this command could stop again at once.
        let budget = at(metrics, "run_config.max_cost").as_f64();
        let purpose = budget.map_or("To go on:", |_| "To go on (--max_cost raises the budget):");
        (purpose, format!("labelmill --resume --output {output}"))
    } else if members(at(metrics, "outcomes.errors")).next().is_some() {
        (
            "To ask the failed rows again:",
            format!("labelmill --resume --retry_errors --output {output}"),
        )
    } else if number(metrics, "evaluated_example_count") == 0 {
        (
            "To check a sample yourself:",
            format!("labelmill review {output} --rows 200 --output review.xlsx"),
        )
    } else {
        ("For the full report:", format!("labelmill report {output}"))
    };
    Some(Grid {
        header: Vec::new(),
        rows: vec![vec![purpose.into(), command]],
    })
}
