//! Joins a harness and a command scorer to a run.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::Session;
use crate::agents::harness::Harness;
use crate::agents::isolation;
use crate::engine::Answerer;
use crate::paths::names;
use crate::scorer::Grader;
use crate::study::METRICS_NOTE;

impl Session<'_> {
    /// The answerer of a run that has a harness. The metrics are told how it is confined.
    pub fn harnessed(&self, harness: &Arc<Harness>) -> Result<Rc<dyn Answerer>> {
        let (note, answered) = (
            format!("{METRICS_NOTE} of the harness"),
            self.store.totals().answered(),
        );
        let mode = harness.isolation_mode();
        let earlier = self.store.noted(&note).filter(|_| answered);
        let is_mixed = earlier.is_some_and(|earlier| earlier["isolation_mode"] != mode);
        self.store.note(
            &note,
            json!({"isolation_mode": if is_mixed { "mixed" } else { mode }}),
        )?;
        let workspaces = std::path::absolute(names::workspaces(&self.files()?.csv))?;
        Ok(harness.answerer(workspaces, self.stop.clone(), answered))
    }

    /// Tells a command scorer where the harness worked, and the metrics how the scorer is confined.
    pub fn prepare_scorer(&self, grader: &Grader) -> Result<()> {
        let Grader::Program(program) = grader else {
            return Ok(());
        };
        if let Some(files) = &self.files {
            program.look_in(&names::workspaces(&files.csv));
        }
        let mode = isolation::mode(&program.launcher);
        let mut keys = json!({"scorer_isolation_mode": mode});
        if self
            .plan
            .config
            .get("agent_command")
            .and_then(Value::as_array)
            .is_none_or(Vec::is_empty)
        {
            keys["isolation_mode"] = mode.into();
        }
        self.store
            .note(&format!("{METRICS_NOTE} of the scorer"), keys)
    }
}
