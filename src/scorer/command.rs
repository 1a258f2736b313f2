//! The `command` scorer: a program that reads one answer as JSON and prints its grade.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::{Case, Verdict};
use crate::agents::sandbox::{End, Launcher, SHOWN, Task};
use crate::job::Function;
use crate::paths::names;
use crate::record::Grade;

const PROTOCOL: &str =
    r#"print {"correct": true or false, "score": a number}, or just one of the two"#;

#[derive(Debug)]
pub struct Program {
    pub launcher: Launcher,
    workspaces: OnceLock<PathBuf>,
}

#[derive(Serialize)]
struct Input<'a> {
    #[serde(flatten)]
    case: &'a Case<'a>,
    /// The folder in which a harness worked on this task.
    #[serde(skip_serializing_if = "Option::is_none")]
    artifacts: Option<&'a Path>,
}

impl Program {
    pub fn new(launcher: Launcher) -> Self {
        Self {
            launcher,
            workspaces: OnceLock::new(),
        }
    }

    /// Says where a harness has worked, if one has. The first call stands.
    pub fn look_in(&self, workspaces: &Path) {
        self.workspaces.get_or_init(|| {
            std::path::absolute(workspaces).unwrap_or_else(|_| workspaces.to_owned())
        });
    }

    /// An error leaves the answer unscored; it is never a wrong answer. An `io::Error` would befall every answer.
    pub async fn grade(&self, case: &Case<'_>) -> Result<Verdict> {
        let Launcher {
            argv,
            timeout,
            sandbox,
            ..
        } = &self.launcher;
        let folder = self
            .workspaces
            .get()
            .map(|root| names::workspace(root, case.task_id, case.sample_index));
        let shown = folder.as_deref().filter(|folder| folder.is_dir());
        let artifacts = shown.map(|folder| {
            if sandbox.is_some() {
                Path::new(SHOWN)
            } else {
                folder
            }
        });
        let input = serde_json::to_string(&Input { case, artifacts })? + "\n";
        let task = Task {
            fill: &str::to_owned,
            input: input.as_bytes(),
            folder: None,
            shown,
        };
        let ran = self.launcher.run(&task).await.with_context(|| {
            let program = argv.first().map_or("", String::as_str);
            format!("cannot start the scorer {program}; a script needs its interpreter before it, as in `python3 grade.py`")
        })?;
        match &ran.end {
            End::Exited(status) if status.success() => read(&ran.stdout),
            End::Exited(status) => bail!("the scorer failed ({status}): {}", ran.last_error_line()),
            End::Exceeded(limit) => bail!("the scorer {limit}"),
            End::TimedOut => {
                bail!(
                    "the scorer took more than {} s; raise --scorer_timeout",
                    timeout.unwrap_or_default().as_secs_f64()
                )
            }
        }
    }
}

/// As [`Program::grade`].
pub async fn grade_by_function(function: &Function, case: &Case<'_>) -> Result<Verdict> {
    let (function, message) = (function.clone(), serde_json::to_value(case)?);
    match tokio::task::spawn_blocking(move || function.0(&message)).await? {
        Ok(grade) => read(&grade.to_string()),
        Err(why) => bail!("the scorer failed: {why}"),
    }
}

fn excerpt(line: &str) -> &str {
    &line[..line.floor_char_boundary(300)]
}

/// The whole output or else its last line.
fn read(printed: &str) -> Result<Verdict> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Printed {
        Correct(bool),
        Score(f64),
        Both {
            correct: Option<bool>,
            score: Option<f64>,
            reason: Option<String>,
        },
    }

    let printed = printed.trim_start_matches('\u{feff}').trim();
    let last = printed.lines().next_back().unwrap_or_default();
    let parse = |text: &str| serde_json::from_str(text).ok();
    // Python prints `True`.
    let (correct, score, reason) = match parse(printed)
        .or_else(|| parse(last))
        .or_else(|| parse(&last.to_lowercase()))
    {
        Some(Printed::Correct(correct)) => (Some(correct), None, None),
        Some(Printed::Score(score)) => (None, Some(score), None),
        Some(Printed::Both {
            correct,
            score,
            reason,
        }) => (correct, score, reason),
        None => (None, None, None),
    };
    let correct = correct.or(score.map(|score| score >= 1.0));
    let correct = correct
        .with_context(|| format!("the scorer printed {:?}; it must {PROTOCOL}", excerpt(last)))?;
    let grade = Grade {
        correct,
        score: score.unwrap_or(f64::from(correct)),
    };
    Ok(Verdict {
        grade,
        reason: reason.unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grade_may_be_an_object_a_truth_value_or_a_number() {
        for (printed, correct, score) in [
            ("{\n \"correct\": true,\n \"score\": 0.8\n}\n", true, 0.8),
            ("checking\r\n{\"score\": 0.5, \"tests\": 4}\r\n", false, 0.5),
            ("True\n", true, 1.0),
            ("1", true, 1.0),
            ("0", false, 0.0),
        ] {
            assert_eq!(
                read(printed).unwrap().grade,
                Grade { correct, score },
                "{printed}"
            );
        }
        for printed in ["", "{}", "passed", "{\"correct\": \"no\"}", "NaN"] {
            assert!(read(printed).is_err(), "{printed}");
        }
    }
}
