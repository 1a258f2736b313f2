//! What `--dry_run` shows: a run's files, its cost and its first request.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::workload::Due;
use super::{CheckedJob, Estimate, Model, naming};
use crate::figures::{count, counted, printable};

/// All that a run would do. It displays as `--dry_run` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// The table.
    pub input: PathBuf,
    /// All its rows.
    pub rows: usize,
    /// Which columns are read, and as what.
    pub columns: String,
    /// Who gets the rows.
    pub model: String,
    /// A cascade's stronger model, and which rows it gets.
    pub stronger_model: Option<String>,
    /// The model that scores the answers.
    pub judge: Option<String>,
    /// Where the answers would go.
    pub output: PathBuf,
    /// Whether that file is in the way.
    pub output_exists: bool,
    /// Where the log would go.
    pub log: PathBuf,
    /// The rows to ask, and their cost.
    pub estimate: Estimate,
    /// The budget.
    pub max_cost: Option<f64>,
    /// Whether a model has no price, without which no budget can be kept.
    pub lacks_price: bool,
    /// The first request, unless no model is sent any.
    pub request: Option<FirstRequest>,
}

/// The messages of a request.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FirstRequest {
    /// The IDs of the rows that it asks about.
    pub ids: Vec<String>,
    /// The system message.
    pub system: String,
    /// The user message.
    pub user: String,
    /// The JSON schema of the reply.
    pub schema: Option<String>,
}

impl Preview {
    pub(super) fn new(plan: &CheckedJob, model: &Model) -> Result<Self> {
        let (files, due) = (naming::files(plan)?, Due::find(plan)?);
        let is_sent = model.tasks.is_none()
            && due.workload.slots() > 0
            && model.tiers().any(|tier| tier.endpoint().is_some());
        let stronger = model.stronger.as_ref();
        Ok(Self {
            input: plan.input.clone(),
            rows: plan.dataset.len(),
            columns: plan.dataset.describe(),
            model: model.describe(),
            stronger_model: stronger
                .map(|model| format!("{}: {}", model.describe(), super::cascade::describe(plan))),
            judge: model.judge.as_ref().map(|judge| judge.describe()),
            output_exists: files.csv.exists() && !plan.job.orders.resume,
            output: files.csv,
            log: files.log,
            estimate: Estimate::of(plan, model, due.workload)?,
            max_cost: plan.job.spending.max_cost,
            lacks_price: model.unpriced().is_some(),
            request: is_sent.then(|| FirstRequest::new(plan, &due)).transpose()?,
        })
    }
}

impl FirstRequest {
    fn new(plan: &CheckedJob, due: &Due) -> Result<Self> {
        let (rows, mut examples) = (&due.first_rows, Vec::new());
        let end = rows.last().map_or(0, |last| last + 1);
        for example in plan.dataset.examples()?.take(end) {
            let example = example?;
            if rows.binary_search(&example.index).is_ok() {
                examples.push(example);
            }
        }
        let items: Vec<_> = examples.iter().map(|example| &example.item).collect();
        let request = match &items[..] {
            [one] => plan.task.request(one, &due.known),
            several => plan.task.pack(several).unwrap_or_default(),
        };
        Ok(Self {
            ids: examples
                .into_iter()
                .map(|example| example.item.id)
                .collect(),
            system: request.system.to_string(),
            user: request.user_text(),
            schema: request.schema.map(|schema| schema.to_string()),
        })
    }
}

impl fmt::Display for Preview {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "Dry run: nothing is sent and nothing is written.\n")?;
        let mut line = |name: &str, value: &str| writeln!(out, "{name:<8}{}", printable(value));
        let rows = counted(self.rows as u64, "row");
        line("Input", &format!("{}: {rows}", self.input.display()))?;
        line("Columns", &self.columns)?;
        line("Model", &self.model)?;
        if let Some(stronger) = &self.stronger_model {
            line("Then", stronger)?;
        }
        if let Some(judge) = &self.judge {
            line("Judge", judge)?;
        }
        line("To ask", &counted(self.estimate.rows as u64, "row"))?;
        let mut output = self.output.display().to_string();
        if self.output_exists {
            output += " (exists: needs --resume or --overwrite)";
        }
        line("Output", &output)?;
        line("Log", &self.log.display().to_string())?;
        let Some(request) = &self.request else {
            return Ok(());
        };
        let tokens = format!(
            "about {} in and {} out, before any reasoning or retry",
            count(self.estimate.input_tokens),
            count(self.estimate.output_tokens)
        );
        line("Tokens", &tokens)?;
        line("Cost", &self.estimate.description)?;
        match self.max_cost {
            Some(usd) if self.lacks_price => {
                line("Budget", &format!("${usd}, which needs a price"))?;
            }
            Some(usd) => line("Budget", &format!("${usd}"))?,
            None => {}
        }
        out.write_str(&printable(&request.to_string()))
    }
}

impl fmt::Display for FirstRequest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let about = match &self.ids[..] {
            [first, .., last] => format!("{} rows, {first} to {last}", self.ids.len()),
            ids => format!("row {}", ids.concat()),
        };
        writeln!(out, "\n--- System message ---\n{}", self.system)?;
        writeln!(out, "\n--- User message for {about} ---\n{}", self.user)?;
        match &self.schema {
            Some(schema) => writeln!(out, "\n--- Schema of the reply ---\n{schema}"),
            None => Ok(()),
        }
    }
}
