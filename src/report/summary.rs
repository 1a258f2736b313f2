//! The few lines that close a run.

use super::findings::{answered, confidence, confusions, macro_gap, shares};
use super::{Document, Grid};
use crate::compat::stored::{Metrics, QuestionScores, Scored, Tier, questions};
use crate::figures::{count, counted, dollars, percent, range, score};
use crate::json::Object;
use crate::platform::shell_word;
use crate::record::Status;

/// The closing summary of a run, from its metrics. It leaves out whatever they lack.
pub fn summary(metrics: &Object) -> String {
    let run = Metrics::from(metrics);
    let mut document = overview(&run, &metrics.into(), &questions(metrics));
    document.table(next_step(&run).unwrap_or_default());
    document.text()
}

/// What the summary and the full report both open with.
pub(super) fn overview(
    run: &Metrics,
    label: &Scored,
    questions: &[QuestionScores<'_>],
) -> Document {
    let mut document = Document::default();
    document.heading(title(run, label));
    let (mut sentences, mut warnings) = (Vec::new(), Vec::new());
    if questions.is_empty() {
        document.table(scores(label));
        let findings = [answered, macro_gap, confusions, confidence, shares];
        sentences.extend(findings.iter().filter_map(|finding| finding(label)));
        warnings.extend(label.warnings.iter().map(|note| format!("Note: {note}")));
    }
    document.table(question_scores(questions));
    for QuestionScores { name, scores, .. } in questions {
        let findings = [answered, confusions, shares]
            .into_iter()
            .filter_map(|finding| finding(scores));
        sentences.extend(findings.map(|finding| format!("{name}: {finding}")));
        for note in &scores.warnings {
            let is_shared = questions
                .iter()
                .all(|other| other.scores.warnings.contains(note));
            let note = if is_shared {
                format!("Note: {note}")
            } else {
                format!("Note on {name}: {note}")
            };
            warnings.extend(Some(note).filter(|note| !warnings.contains(note)));
        }
    }
    for sentence in [sentences, cascade(run), warnings].concat() {
        document.paragraph(sentence);
    }
    document.table(facts(run));
    document
}

fn title(run: &Metrics, label: &Scored) -> String {
    let rows = run.answers().unwrap_or(0);
    let sampled = label.samples.k > 1 || run.run_config.num_samples > Some(1);
    let noun = if sampled { "sample" } else { "row" };
    let mut title = match run.rows_total {
        Some(all) if run.is_stopped() => {
            format!("Stopped: {} of {}", count(rows), counted(all, noun))
        }
        _ => counted(rows, noun),
    };
    // A resumed run may have had several models.
    let mut models: Vec<&str> = run
        .answered_segments()
        .filter_map(|part| part.model.get())
        .collect();
    models.dedup();
    if models.is_empty() {
        models.extend(run.model_details.model_requested.get());
    }
    models.extend(run.cascade.tiers.get(1).map(|tier| tier.name.as_str()));
    if !models.is_empty() {
        title += &format!(" labelled by {}", models.join(" and "));
    }
    title += &match run.evaluated_example_count.unwrap_or(0) {
        0 => "; no gold labels to score against".into(),
        scored if scored == rows => ", all scored".into(),
        scored if run.is_graded() => format!(", {} of them scored", count(scored)),
        scored => format!(", {} of them scored against gold labels", count(scored)),
    };
    title
}

fn scores(label: &Scored) -> Grid {
    let (mut grid, ends) = (
        Grid::new(["Measure", "Score", "95% interval"]),
        &label.intervals,
    );
    let mut add = |name: &str, value: Option<f64>, ends: Option<labelmill_stats::Interval>| {
        if value.is_some() {
            grid.row([name.into(), score(value), range(ends.flatten())]);
        }
    };
    add("Accuracy", label.accuracy, ends.accuracy);
    if !label.is_graded() {
        add("Macro-F1", label.macro_f1, ends.macro_f1);
        add(
            "Cohen's kappa (nominal)",
            label.cohen_kappa,
            ends.cohen_kappa,
        );
    } else if label.mean_score != label.avg_at_k {
        add("Mean score", label.mean_score, ends.mean_score);
    }
    if label.samples.k > 1 {
        let k = &label.samples.k.to_string();
        add(
            &format!("avg@{k} (mean by task)"),
            label.avg_at_k,
            ends.avg_at_k,
        );
        for (name, values, ends) in [
            (
                format!("pass@{k} (any sample right)"),
                &label.pass_at_k,
                &ends.pass_at_k,
            ),
            (
                format!("pass^{k} (all samples right)"),
                &label.pass_hat_k,
                &ends.pass_hat_k,
            ),
        ] {
            add(
                &name,
                values.get(k).flatten(),
                ends.as_ref().and_then(|ends| ends.get(k)),
            );
        }
    }
    grid
}

/// A line for each score of each question.
fn question_scores(questions: &[QuestionScores<'_>]) -> Grid {
    let mut grid = Grid::new([
        "Question",
        "Rows scored",
        "Measure",
        "Score",
        "95% interval",
    ]);
    for question in questions {
        let mut start = [
            format!("{} ({})", question.name, question.scores.kind.as_str()),
            count(question.measured.scored),
        ];
        for (measure, value, ends) in question.figures() {
            grid.row(std::mem::take(&mut start).into_iter().chain([
                measure.title().into(),
                score(value),
                range(ends),
            ]));
        }
    }
    grid
}

fn cascade(run: &Metrics) -> Vec<String> {
    let [cheap, strong] = &run.cascade.tiers[..] else {
        return Vec::new();
    };
    let by = |tier: &Tier| format!("{} by {}", count(tier.rows), tier.name);
    let money = match run.cascade.saving.usd {
        Some(usd) if usd < 0.0 => format!(
            ", but cost about {} more than that model alone",
            dollars(&(-usd).into())
        ),
        Some(usd) if usd > 0.0 => format!(", and about {}", dollars(&usd.into())),
        _ => String::new(),
    };
    let share = run.cascade.saving.share.map(percent).unwrap_or_default();
    let saved = format!("That saved {share} of the calls to {}{money}.", strong.name);
    [format!("Cascade: {}, {}. {saved}", by(cheap), by(strong))]
        .into_iter()
        .chain(guarantee(run))
        .collect()
}

/// What a finished cascade promises, if anything.
pub(super) fn guarantee(run: &Metrics) -> Option<String> {
    let (bound, strong) = (&run.cascade.bound, run.cascade.tiers.get(1)?);
    let (agreement, probability) = (bound.agreement?, percent(bound.probability?));
    (agreement < 1.0 && !run.is_stopped()).then(|| {
        format!(
            "With {probability} probability, at least {}% of the labels are what {} would have said.",
            (agreement * 1e6).round() / 1e4,
            strong.name
        )
    })
}

fn facts(run: &Metrics) -> Grid {
    let mut grid = Grid::default();
    let mut add = |name: &str, fact: String| grid.row([name.to_owned(), fact]);
    for (name, causes) in [
        ("Failed", &run.outcomes.errors),
        ("Unusable", &run.outcomes.unusable),
    ] {
        let named = |(status, rows): &(String, u64)| {
            format!(
                "{}: {}",
                status
                    .trim_start_matches("accepted_after_")
                    .replace('_', " "),
                count(*rows)
            )
        };
        let named: Vec<String> = causes.0.iter().map(named).collect();
        if let rows @ 1.. = causes.sum() {
            add(
                name,
                format!("{} ({})", counted(rows, "row"), named.join(", ")),
            );
        }
    }
    if run.outcomes.errors.get(Status::Truncation.as_str()) > Some(0) {
        add(
            "Truncation",
            "replies hit the token limit, which --max_output_tokens raises".into(),
        );
    }
    if let rows @ 1.. = run.rows_without_text {
        add(
            "No text",
            format!("{}, not sent and not in the output", counted(rows, "row")),
        );
    }
    let blank = run.confidence.blank_count;
    if blank > 0 && run.confidence.column.get().is_some() && !run.is_graded() {
        add(
            "Confidence",
            format!(
                "blank in {}, left out of calibration",
                counted(blank, "row")
            ),
        );
    }
    if let Some(used) = used(run) {
        add("Used", used);
    }
    match run.cost.usd {
        Some(usd) => add("Cost", dollars(&usd.into())),
        None if run.token_usage_totals.input_tokens_total == 0 => {}
        None => add(
            "Cost",
            "unknown (--price IN,OUT gives the dollars for a million tokens)".into(),
        ),
    }
    if let calls @ 1.. = run.judge.token_usage_totals.attempts_total {
        let cost = match run.judge.cost.usd {
            None => "at an unknown cost (--judge_price IN,OUT)".to_owned(),
            Some(usd) => format!("for a further {}", dollars(&usd.into())),
        };
        add("Judge", format!("{}, {cost}", counted(calls, "call")));
    }
    if let Some(time) = run.elapsed_human.get() {
        let rate = run.rows_per_second.map(|rate| match rate {
            10.0.. => format!(", {} rows a second", count(rate.round() as u64)),
            _ => format!(", {rate:.2} rows a second"),
        });
        add("Time", format!("{time}{}", rate.unwrap_or_default()));
    }
    if run.segments.len() > 1 {
        let named = run.segments.iter().map(|part| {
            format!(
                "{} by {}",
                counted(part.rows.unwrap_or(0), "row"),
                part.model.as_str()
            )
        });
        add(
            "Settings",
            format!(
                "changed on the way: {}",
                named.collect::<Vec<_>>().join(", ")
            ),
        );
    }
    if let Some(output) = run.source_output_csv.owned() {
        add("Output", output);
    }
    grid
}

/// The calls and tokens of a run.
fn used(run: &Metrics) -> Option<String> {
    let usage = &run.token_usage_totals;
    let (input, output) = (usage.input_tokens_total, usage.output_tokens_total);
    let offline = run
        .cascade
        .tiers
        .first()
        .filter(|tier| tier.provider == "baseline");
    let calls = counted(
        usage
            .attempts_total
            .saturating_sub(offline.map_or(0, |tier| tier.requests)),
        "call",
    );
    if input == 0 && output == 0 {
        return (usage.attempts_total > 0 && run.model_details.provider.as_str() != "baseline")
            .then_some(calls);
    }
    let part = |tokens: u64, name: &str| match tokens {
        0 => String::new(),
        _ => format!(", {} of them {name}", count(tokens)),
    };
    let (cached, thinking) = (
        part(usage.cached_input_tokens_total, "cached"),
        part(usage.thinking_tokens_total, "thinking"),
    );
    let tokens = counted(input.saturating_add(output), "token");
    Some(format!(
        "{calls}, {tokens} ({} in{cached}; {} out{thinking})",
        count(input),
        count(output)
    ))
}

fn next_step(run: &Metrics) -> Option<Grid> {
    let output = shell_word(run.source_output_csv.get()?);
    let (purpose, command) = if run.is_stopped() {
        // A resumed run keeps its budget, so this command could stop again at once.
        let purpose = run
            .run_config
            .max_cost
            .map_or("To go on:", |_| "To go on (--max_cost raises the budget):");
        (purpose, format!("labelmill --resume --output {output}"))
    } else if !run.outcomes.errors.is_empty() {
        (
            "To ask the failed rows again:",
            format!("labelmill --resume --retry_errors --output {output}"),
        )
    } else if run.evaluated_example_count.unwrap_or(0) == 0 {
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
