//! `METHODS.md`: a paragraph for each run, made only of what its log and metrics record.

use anyhow::Result;

use super::summary::guarantee;
use super::{Document, Format};
use crate::compat::stored::{Metrics, Scored, Segment, questions};
use crate::figures::{count, counted, range, score};
use crate::job::CONTROLS;
use crate::json::{Object, at, plain};
use crate::study::Run;

/// Each run comes with the name of its output in the bundle.
pub fn methods(runs: &[(String, Run)]) -> Result<Vec<u8>> {
    let mut document = Document::default();
    for (name, Run { metrics, .. }) in runs {
        document.heading(name);
        let mut sentences = how_it_was_made(metrics);
        sentences.extend(result(metrics));
        document.paragraph(sentences.join(" "));
    }
    document.heading("Checking this bundle");
    document.paragraph(format!(
        "It was made with labelmill {}. The command \"labelmill verify --full\", given this folder or zip file, checks \
         every file against manifest.json and computes the metrics again from the rows.",
        env!("CARGO_PKG_VERSION")
    ));
    let mut text = Vec::new();
    document.write(&mut text, Format::Markdown, true, false)?;
    Ok(text)
}

/// Sentences on a run's model, dates, settings and failures.
pub(super) fn how_it_was_made(metrics: &Object) -> Vec<String> {
    let run = &Metrics::from(metrics);
    let sentences = [
        rows(run),
        cascade(run),
        served(run),
        dates(run),
        harness(run),
        prompt(run),
        controls(run, metrics),
        own_controls(run),
        failures(run),
    ];
    sentences.into_iter().flatten().collect()
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

fn has_harness(run: &Metrics) -> bool {
    !run.run_config.agent_command.is_empty() || run.run_config.agent.get().is_some()
}

fn rows(run: &Metrics) -> Option<String> {
    let done = run.answers()?;
    let mut sentence = format!("The output holds {}", counted(done, "answer"));
    sentence.extend(
        run.source_input_csv
            .get()
            .map(|input| format!(" to rows of {}", file_name(input))),
    );
    let samples = run.run_config.num_samples.filter(|samples| *samples > 1);
    sentence.extend(samples.map(|samples| format!(" ({samples} samples a row)")));
    match (
        run.model_details.model_requested.get(),
        run.model_details.provider.get(),
    ) {
        (_, Some("baseline")) => sentence += ", from labelmill's offline baseline classifier",
        (Some(model), _) if has_harness(run) => {
            sentence += &format!(", recorded under the name {model}")
        }
        (Some(model), Some(provider)) => {
            sentence += &format!(", requested from the model {model} (provider: {provider})")
        }
        _ => {}
    }
    let total = run.rows_total.filter(|total| *total > done);
    sentence.extend(
        total.map(|total| format!("; the run stopped short of the {} planned", count(total))),
    );
    sentence.push('.');
    let segments = &run.segments;
    if segments.len() > 1 {
        let part = |segment: &Segment| {
            format!(
                "{} by {}",
                segment.rows.unwrap_or(0),
                segment.model.as_str()
            )
        };
        let parts: Vec<_> = segments.iter().map(part).collect();
        sentence += &format!(
            " The settings changed during the run ({}); the last are given here.",
            parts.join(", ")
        );
    }
    Some(sentence)
}

fn cascade(run: &Metrics) -> Option<String> {
    let model = run.run_config.escalate_model.get()?;
    let mut said = match run.cascade.threshold {
        Some(threshold) => {
            let threshold = (threshold * 1e4).round() / 1e4;
            format!("Rows with a confidence below {threshold} were passed on to {model}")
        }
        None => format!("Unsure rows were passed on to {model}"),
    };
    let final_labels = run.cascade.tiers.get(1).map(|tier| tier.rows);
    said.extend(
        final_labels.map(|rows| format!(", which gave {} of the final labels", count(rows))),
    );
    said.push('.');
    let training_rows = run.cascade.learned_from;
    said.extend(training_rows.map(|rows| {
        format!(
            " The baseline learnt from its answers to {}.",
            counted(rows, "row")
        )
    }));
    if let Some(promise) = guarantee(run) {
        let sample = counted(run.cascade.bound.sample_rows, "row");
        said += &format!(
            " Both models answered a random sample of {sample}, which set the threshold. {promise}"
        );
    }
    Some(said)
}

/// The controls in which a cascade's stronger model differs from the first.
fn own_controls(run: &Metrics) -> Option<String> {
    let options = run.run_config.escalate_option.iter();
    let own: Vec<_> = options
        .filter_map(|option| option.split_once('='))
        .filter(|(name, _)| CONTROLS.contains(name))
        .map(|(name, value)| {
            if value.is_empty() {
                format!("no {name}")
            } else {
                format!("{name} = {value}")
            }
        })
        .collect();
    let model = run
        .run_config
        .escalate_model
        .get()
        .filter(|_| !own.is_empty())?;
    Some(format!(
        "The exception is {model}, which was given {}.",
        own.join(", ")
    ))
}

fn served(run: &Metrics) -> Option<String> {
    let named =
        |(model, replies): &(String, u64)| format!("{model} ({})", counted(*replies, "response"));
    let models: Vec<_> = run.served_models.0.iter().map(named).collect();
    (!models.is_empty())
        .then(|| format!("The model reported as served was {}.", models.join(" and ")))
}

fn dates(run: &Metrics) -> Option<String> {
    Some(
        match (
            run.first_prompt_timestamp.as_str().get(..10)?,
            run.last_prompt_timestamp.as_str().get(..10)?,
        ) {
            (first, last) if first == last => {
                format!("The answers were obtained on {first} (UTC).")
            }
            (first, last) => format!("The answers were obtained between {first} and {last} (UTC)."),
        },
    )
}

fn harness(run: &Metrics) -> Option<String> {
    let words = &run.run_config.agent_command;
    let isolation = run.isolation_mode.as_str();
    if let Some(agent) = run.run_config.agent.get() {
        return Some(format!(
            "Each task was given to the agent {agent} (isolation: {isolation})."
        ));
    }
    has_harness(run).then(|| {
        format!(
            "Each task was given to the command \"{}\" (isolation: {isolation}).",
            words.join(" ")
        )
    })
}

fn prompt(run: &Metrics) -> Option<String> {
    let shots = Some(run.run_config.few_shot_examples).filter(|shots| *shots > 0);
    let validator = run.run_config.validator_cmd.get();
    let parts = [
        shots.filter(|_| !has_harness(run)).map(|shots| {
            format!(
                "The prompt showed up to {}.",
                counted(shots, "labelled example")
            )
        }),
        validator.map(|program| {
            format!(
                "Answers were checked by the validator {}.",
                file_name(program)
            )
        }),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}

fn controls(run: &Metrics, stored: &Object) -> Option<String> {
    let summary = &run.request_control_summary;
    if summary.attempts_with_control_telemetry == 0 {
        return None;
    }
    let (mut accepted, mut dropped) = (Vec::new(), Vec::new());
    for name in CONTROLS {
        let value = plain(&at(stored, "run_config")[name]);
        if value.is_empty() {
            continue;
        }
        let counts = summary.per_control.get(name).unwrap_or_default();
        match (counts.rejected_attempts, counts.accepted_attempts) {
            (0, _) => accepted.push(format!("{name} = {value}")),
            (_, 0) => dropped.push(format!("{name} = {value}")),
            (refused, _) => dropped.push(format!(
                "{name} = {value} (in {})",
                counted(refused, "request")
            )),
        }
    }
    let listed = |what: &str, names: Vec<String>| {
        (!names.is_empty()).then(|| format!("{what}: {}.", names.join(", ")))
    };
    let sentences = [
        listed("Controls sent and accepted", accepted),
        listed("Controls set but not accepted", dropped),
    ];
    let said = sentences
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ");
    Some(if said.is_empty() {
        "Sampling was left at the provider's defaults.".to_owned()
    } else {
        said
    })
}

fn failures(run: &Metrics) -> Option<String> {
    let (errors, unusable) = (run.outcomes.errors.sum(), run.outcomes.unusable.sum());
    (errors > 0 || unusable > 0).then(|| {
        format!(
            "{} ended in a technical failure, and {} without a usable answer.",
            counted(errors, "row"),
            count(unusable)
        )
    })
}

fn result(metrics: &Object) -> Vec<String> {
    let figure = |name: &str, value, ends: Option<[f64; 2]>| {
        let ends = ends.map(|_| format!(" (95% interval {})", range(ends)));
        format!("{name} {}{}", score(value), ends.unwrap_or_default())
    };
    let mut sentences = Vec::new();
    for question in questions(metrics)
        .iter()
        .filter(|question| question.measured.scored > 0)
    {
        let figures: Vec<String> = question
            .figures()
            .map(|(measure, value, ends)| figure(measure.title(), value, ends))
            .collect();
        sentences.push(format!(
            "For {}, on {} with gold: {}.",
            question.name,
            counted(question.measured.scored, "row"),
            figures.join("; ")
        ));
    }
    let (config, label) = (Metrics::from(metrics).run_config, Scored::from(metrics));
    if !sentences.is_empty() || label.accuracy.is_none() {
        return sentences;
    }
    let judge = config
        .judge_model
        .get()
        .map(|judge| format!(" ({judge})"))
        .unwrap_or_default();
    let scored = counted(label.total_examples, "row");
    let accuracy = figure(
        "accuracy was",
        label.accuracy,
        label.intervals.accuracy.flatten(),
    );
    let macro_f1 = figure(
        "macro F1",
        label.macro_f1,
        label.intervals.macro_f1.flatten(),
    );
    vec![match config.scorer.get() {
        Some(scorer) => format!("By the scorer {scorer}{judge}, on {scored}, {accuracy}."),
        None => format!("On {scored} with a gold label, {accuracy} and {macro_f1}."),
    }]
}
