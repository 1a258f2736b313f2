//! The questions of a codebook that coders can be compared on.

use std::path::Path;

use labelmill_codebook::Kind;

use super::{AgreeOptions, CoderAgreement, Disagreements};
use crate::study::{Run, Source};
use crate::{ErrorKind, Result};

/// The agreement on each question of [`agree_options_by_question`]. One that applies to too few rows is left
/// out with a notice, and does not hold up the others.
pub fn agree_by_question(
    tables: &[Source],
    options: &AgreeOptions,
    data_root: Option<&Path>,
    wanted: Option<&str>,
) -> Result<Vec<CoderAgreement>> {
    let (mut found, mut failures) = (Vec::new(), Vec::new());
    for options in agree_options_by_question(tables, options, data_root, wanted)? {
        match super::agree(tables, &options) {
            Ok(agreement) => found.push(agreement),
            Err(error) => failures.push((options.question, error)),
        }
    }
    if found.is_empty() && !failures.is_empty() {
        return Err(failures.swap_remove(0).1);
    }
    for (question, error) in failures {
        let name = question.map(|question| question.name).unwrap_or_default();
        tracing::warn!("no agreement is given for {name}: {error}");
    }
    Ok(found)
}

/// `options` for each call of `agree`: one for each question of their codebook, or else of that of a run among
/// `tables`. With `wanted`, or a value column that is a question's, there is only that one.
pub fn agree_options_by_question(
    tables: &[Source],
    options: &AgreeOptions,
    data_root: Option<&Path>,
    wanted: Option<&str>,
) -> Result<Vec<AgreeOptions>> {
    let of_run = |table: &Source| {
        Run::open(table.path()?, data_root)
            .ok()?
            .codebook()
            .cloned()
    };
    let mut options = options.clone();
    options.read.codebook = options
        .read
        .codebook
        .or_else(|| tables.iter().find_map(of_run));
    let Some(codebook) = &options.read.codebook else {
        return match wanted {
            Some(_) => Err(ErrorKind::Usage.error("--question needs --codebook")),
            None => Ok(vec![options]),
        };
    };
    let mut questions = codebook.questions.clone();
    questions.retain(|question| !matches!(question.kind, Kind::Spans | Kind::Text));
    let names: Vec<String> = questions
        .iter()
        .map(|question| question.name.clone())
        .collect();
    let wanted = wanted.or(options.value_column.as_deref());
    questions.retain(|question| {
        wanted.is_none_or(|name| name == question.name || name == question.gold_column())
    });
    // The columns of a wide table hold one question's answers.
    let is_wide = options.coder_column.is_none() && tables.len() == 1;
    if questions.is_empty() || is_wide && questions.len() > 1 {
        return Err(ErrorKind::Usage.error(format!(
            "name a question of labels or numbers with --question; the codebook has {}",
            if names.is_empty() {
                "none".to_owned()
            } else {
                names.join(", ")
            }
        )));
    }
    let asking = |question| AgreeOptions {
        question: Some(question),
        ..options.clone()
    };
    Ok(questions.into_iter().map(asking).collect())
}

impl CoderAgreement {
    /// One sheet for several questions: a row for each unit with any disagreement, and columns for each question.
    pub fn disagreements_of(found: &[Self]) -> Disagreements {
        if let [only] = found {
            return only.disagreements.clone();
        }
        let (mut all, mut places) = (Disagreements::default(), std::collections::HashMap::new());
        for Self {
            question,
            disagreements: own,
            ..
        } in found
        {
            let shared = if own.header.get(1).is_some_and(|name| name == "text") {
                2
            } else {
                1
            };
            if all.header.is_empty() {
                all.header = own.header[..shared].to_vec();
            }
            let (start, question) = (all.header.len(), question.as_deref().unwrap_or_default());
            let coders = &own.header[shared..own.header.len() - 1];
            all.header
                .extend(coders.iter().map(|coder| format!("{question}: {coder}")));
            all.header.extend(own.header.last().cloned());
            for row in &own.rows {
                let place = *places.entry(&row[0]).or_insert_with(|| {
                    all.rows.push(row[..shared].to_vec());
                    all.rows.len() - 1
                });
                all.rows[place].resize(start, String::new());
                all.rows[place].extend_from_slice(&row[shared..]);
            }
        }
        let width = all.header.len();
        all.rows
            .iter_mut()
            .for_each(|row| row.resize(width, String::new()));
        all
    }
}
