//! `METHODS.md`: a paragraph for each run, made only of what its log and metrics record.

use anyhow::Result;
use serde_json::Value;

use super::summary::guarantee;
use super::{Document, Format};
use crate::compat::metrics::answers;
use crate::figures::{count, counted, interval, score};
use crate::job::CONTROLS;
use crate::json::{Object, at, items, members, plain};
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
    let writers = [
        rows,
        cascade,
        served,
        dates,
        harness,
        prompt,
        controls,
        own_controls,
        failures,
    ];
    writers
        .into_iter()
        .filter_map(|write| write(metrics))
        .collect()
}

fn text(metrics: &Object, paths: &[&str]) -> Option<String> {
    paths
        .iter()
        .map(|path| plain(at(metrics, path)))
        .find(|text| !text.is_empty())
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

fn has_harness(metrics: &Object) -> bool {
    !items(at(metrics, "run_config.agent_command")).is_empty()
        || at(metrics, "run_config.agent").is_string()
}

fn rows(metrics: &Object) -> Option<String> {
    let done = answers(metrics)?;
    let mut sentence = format!("The output holds {}", counted(done, "answer"));
    sentence.extend(
        text(metrics, &["source_input_csv"])
            .map(|input| format!(" to rows of {}", file_name(&input))),
    );
    let samples = at(metrics, "run_config.num_samples")
        .as_u64()
        .filter(|samples| *samples > 1);
    sentence.extend(samples.map(|samples| format!(" ({samples} samples a row)")));
    match (
        text(metrics, &["model_details.model_requested"]),
        text(metrics, &["model_details.provider"]),
    ) {
        (_, Some(provider)) if provider == "baseline" => {
            sentence += ", from labelmill's offline baseline classifier"
        }
        (Some(model), _) if has_harness(metrics) => {
            sentence += &format!(", recorded under the name {model}")
        }
        (Some(model), Some(provider)) => {
            sentence += &format!(", requested from the model {model} (provider: {provider})")
        }
        _ => {}
    }
    let total = at(metrics, "rows_total")
        .as_u64()
        .filter(|total| *total > done);
    sentence.extend(
        total.map(|total| format!("; the run stopped short of the {} planned", count(total))),
    );
    sentence.push('.');
    let segments = items(at(metrics, "segments"));
    if segments.len() > 1 {
        let part = |segment: &Value| {
            format!(
                "{} by {}",
                plain(&segment["rows"]),
                plain(&segment["model"])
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

fn cascade(metrics: &Object) -> Option<String> {
    let model = text(metrics, &["run_config.escalate_model"])?;
    let mut said = match at(metrics, "cascade.threshold").as_f64() {
        Some(threshold) => {
            let threshold = (threshold * 1e4).round() / 1e4;
            format!("Rows with a confidence below {threshold} were passed on to {model}")
        }
        None => format!("Unsure rows were passed on to {model}"),
    };
    let final_labels = at(metrics, "cascade.tiers")[1]["rows"].as_u64();
    said.extend(
        final_labels.map(|rows| format!(", which gave {} of the final labels", count(rows))),
    );
    said.push('.');
    let lessons = at(metrics, "cascade.learned_from").as_u64();
    said.extend(lessons.map(|rows| {
        format!(
            " The baseline learnt from its answers to {}.",
            counted(rows, "row")
        )
    }));
    if let Some(promise) = guarantee(metrics) {
        let sample = counted(
            at(metrics, "cascade.bound.sample_rows")
                .as_u64()
                .unwrap_or(0),
            "row",
        );
        said += &format!(
            " Both models answered a random sample of {sample}, which set the threshold. {promise}"
        );
    }
    Some(said)
}

/// The controls in which a cascade's stronger model differs from the first.
fn own_controls(metrics: &Object) -> Option<String> {
    let options = items(at(metrics, "run_config.escalate_option")).iter();
    let own: Vec<_> = options
        .filter_map(|option| option.as_str()?.split_once('='))
        .filter(|(name, _)| CONTROLS.contains(name))
        .map(|(name, value)| {
            if value.is_empty() {
                format!("no {name}")
            } else {
                format!("{name} = {value}")
            }
        })
        .collect();
    let model = text(metrics, &["run_config.escalate_model"]).filter(|_| !own.is_empty())?;
    Some(format!(
        "The exception is {model}, which was given {}.",
        own.join(", ")
    ))
}

fn served(metrics: &Object) -> Option<String> {
    let named = |(model, replies): (&String, &Value)| {
        format!(
            "{model} ({})",
            counted(replies.as_u64().unwrap_or(0), "response")
        )
    };
    let models: Vec<_> = members(at(metrics, "served_models")).map(named).collect();
    (!models.is_empty())
        .then(|| format!("The model reported as served was {}.", models.join(" and ")))
}

fn dates(metrics: &Object) -> Option<String> {
    let day = |key| at(metrics, key).as_str()?.get(..10);
    Some(
        match (
            day("first_prompt_timestamp")?,
            day("last_prompt_timestamp")?,
        ) {
            (first, last) if first == last => {
                format!("The answers were obtained on {first} (UTC).")
            }
            (first, last) => format!("The answers were obtained between {first} and {last} (UTC)."),
        },
    )
}

fn harness(metrics: &Object) -> Option<String> {
    let words: Vec<_> = items(at(metrics, "run_config.agent_command"))
        .iter()
        .map(plain)
        .collect();
    let isolation = plain(at(metrics, "isolation_mode"));
    if let Some(agent) = at(metrics, "run_config.agent").as_str() {
        return Some(format!(
            "Each task was given to the agent {agent} (isolation: {isolation})."
        ));
    }
    has_harness(metrics).then(|| {
        format!(
            "Each task was given to the command \"{}\" (isolation: {isolation}).",
            words.join(" ")
        )
    })
}

fn prompt(metrics: &Object) -> Option<String> {
    let shots = at(metrics, "run_config.few_shot_examples")
        .as_u64()
        .filter(|shots| *shots > 0);
    let validator = text(metrics, &["run_config.validator_cmd"]);
    let parts = [
        shots.filter(|_| !has_harness(metrics)).map(|shots| {
            format!(
                "The prompt showed up to {}.",
                counted(shots, "labelled example")
            )
        }),
        validator.map(|program| {
            format!(
                "Answers were checked by the validator {}.",
                file_name(&program)
            )
        }),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}

fn controls(metrics: &Object) -> Option<String> {
    let summary = at(metrics, "request_control_summary");
    summary["attempts_with_control_telemetry"]
        .as_u64()
        .filter(|attempts| *attempts > 0)?;
    let (mut accepted, mut dropped) = (Vec::new(), Vec::new());
    for name in CONTROLS {
        let Some(value) = text(metrics, &[&format!("run_config.{name}")]) else {
            continue;
        };
        let tally = |key: &str| summary["per_control"][name][key].as_u64().unwrap_or(0);
        match (tally("rejected_attempts"), tally("accepted_attempts")) {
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

fn failures(metrics: &Object) -> Option<String> {
    let sum = |key| {
        members(at(metrics, key))
            .filter_map(|(_, rows)| rows.as_u64())
            .fold(0, u64::saturating_add)
    };
    let (errors, unusable) = (sum("outcomes.errors"), sum("outcomes.unusable"));
    (errors > 0 || unusable > 0).then(|| {
        format!(
            "{} ended in a technical failure, and {} without a usable answer.",
            counted(errors, "row"),
            count(unusable)
        )
    })
}

fn result(metrics: &Object) -> Option<String> {
    at(metrics, "accuracy").as_f64()?;
    let judge = text(metrics, &["run_config.judge_model"])
        .map(|judge| format!(" ({judge})"))
        .unwrap_or_default();
    let scorer = text(metrics, &["run_config.scorer"]);
    let figure = |name: &str, key: &str| {
        let range = Some(&at(metrics, "intervals")[key]).filter(|range| range.is_array());
        let range = range
            .map(|range| format!(" (95% interval {})", interval(range)))
            .unwrap_or_default();
        format!("{name} {}{range}", score(at(metrics, key)))
    };
    let scored = counted(at(metrics, "total_examples").as_u64().unwrap_or(0), "row");
    let accuracy = figure("accuracy was", "accuracy");
    Some(match scorer {
        Some(scorer) => format!("By the scorer {scorer}{judge}, on {scored}, {accuracy}."),
        None => format!(
            "On {scored} with a gold label, {accuracy} and {}.",
            figure("macro F1", "macro_f1")
        ),
    })
}
