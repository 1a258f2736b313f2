//! `--summarize-log-errors`: what went wrong in a run, counted from its log.

use std::collections::HashMap;
use std::path::Path;

use tracing::info;

use crate::error::{ErrorKind, Result};
use crate::journal::{Kind, LogReader};

const MESSAGES: usize = 5;

#[derive(Default)]
struct Trouble {
    errors: u64,
    max_attempt: u32,
    final_status: String,
}

/// Counts the errors in a log, and gives them as notices. `top` is how many of the worst rows are listed.
pub fn summarize_errors(log: &Path, top: usize) -> Result<()> {
    let (mut records, mut examples, mut attempts) = (0, 0, 0);
    let [mut types, mut categories, mut messages] = [(); 3].map(|()| HashMap::<String, u64>::new());
    let mut troubled = HashMap::<String, Trouble>::new();
    LogReader::open(log)?.each(|_, entry| {
        records += 1;
        let id = entry
            .example_id
            .clone()
            .unwrap_or_else(|| "(several rows)".to_owned());
        for attempt in entry.new_attempts() {
            attempts += 1;
            if attempt.error.is_none() && attempt.status != "error" {
                continue;
            }
            let count = |counts: &mut HashMap<String, u64>, name: Option<&str>, unnamed: &str| {
                *counts
                    .entry(name.unwrap_or(unnamed).to_owned())
                    .or_default() += 1;
            };
            count(&mut types, attempt.error_type.as_deref(), "unknown");
            count(
                &mut categories,
                attempt.error_category.as_deref(),
                "uncategorized",
            );
            count(&mut messages, attempt.error.as_deref(), "(no message)");
            let trouble = troubled.entry(id.clone()).or_default();
            trouble.errors += 1;
            trouble.max_attempt = trouble.max_attempt.max(attempt.attempt);
            "unfinished".clone_into(&mut trouble.final_status);
        }
        if entry.record_type == Kind::ExampleResult && entry.example_id.is_some() {
            examples += 1;
            if let Some((trouble, last)) = troubled.get_mut(&id).zip(entry.attempts.last()) {
                trouble.max_attempt = trouble.max_attempt.max(last.attempt);
                let status = entry.final_prediction.as_ref().and_then(|end| end.status());
                status
                    .unwrap_or(&last.status)
                    .clone_into(&mut trouble.final_status);
            }
        }
    })?;
    if records == 0 {
        return Err(ErrorKind::Input.error(format!(
            "{} holds no records of a prompt log; name a run's .log file",
            log.display()
        )));
    }

    info!("Errors in {}", log.display());
    let failed: u64 = types.values().sum();
    info!(
        "examples={examples} attempts={attempts} error_attempts={failed} examples_with_errors={}",
        troubled.len()
    );
    for (title, counts, most) in [
        ("By type", types, usize::MAX),
        ("By category", categories, usize::MAX),
        ("Commonest messages", messages, MESSAGES),
    ] {
        let lines = ranked(counts, |count| *count)
            .take(most)
            .map(|(name, count)| format!("{name}: {count}"));
        list(title, lines);
    }
    let describe = |(id, trouble): (String, Trouble)| {
        format!(
            "{id}: errors={} max_attempt={} final_status={}",
            trouble.errors, trouble.max_attempt, trouble.final_status
        )
    };
    list(
        "Rows with the most errors",
        ranked(troubled, |trouble| trouble.errors)
            .take(top)
            .map(describe),
    );
    Ok(())
}

/// By count, falling, then by name.
fn ranked<T>(
    items: HashMap<String, T>,
    count: impl Fn(&T) -> u64,
) -> impl Iterator<Item = (String, T)> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort_unstable_by(|a, b| count(&b.1).cmp(&count(&a.1)).then_with(|| a.0.cmp(&b.0)));
    items.into_iter()
}

fn list(title: &str, lines: impl Iterator<Item = String>) {
    for (number, line) in lines.enumerate() {
        if number == 0 {
            info!("{title}:");
        }
        info!("  {line}");
    }
}
