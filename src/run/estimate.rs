//! What a run would do: its likely cost, and for `--dry_run` its first request.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::revision::Outdated;
use super::{CheckedJob, Model, naming};
use crate::figures::{count, counted, dollars, printable};
use crate::journal::LogReader;
use crate::output::{ExistingRows, SlotState};
use crate::prices::{self, Price};
use crate::record::{Annotation, Slot};
use labelmill_codebook::estimate_tokens;

/// How many rows the estimate measures, from the top.
const MEASURED: usize = 1000;
/// Guesses at an answer's length in tokens, without and with an explanation. Reasoning comes on top.
const ANSWER_TOKENS: [u64; 2] = [30, 80];
/// A guess at what each further question of a codebook adds.
const QUESTION_TOKENS: u64 = 20;
/// A guess at the tokens of a judge's instructions and of the two answers that it compares.
const JUDGE_FRAMING: u64 = 160;

/// The likely cost of a run, at four characters to a token. Reasoning and retries are not in it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The rows to ask, each once for each sample.
    pub rows: usize,
    /// Sent to the first model.
    pub input_tokens: u64,
    /// Written by the first model.
    pub output_tokens: u64,
    /// For the models whose price is known: a judge too, and a cascade's stronger model if it got every row.
    pub usd: Option<f64>,
    /// The cost and the prices behind it, as a phrase.
    pub description: String,
}

impl Estimate {
    pub(super) fn of_run(plan: &CheckedJob, model: &Model) -> Result<Self> {
        // A regrading has no answers yet, and only its judge is asked.
        let slots = match plan.config.contains_key("regraded_from") {
            true => plan.slots().count(),
            false => due(plan)?.count,
        };
        Self::of_slots(plan, model, slots)
    }

    pub(super) fn of_slots(plan: &CheckedJob, model: &Model, slots: usize) -> Result<Self> {
        let first = Tokens::of_model(plan, model, slots)?;
        let mut parts = vec![("", model, "--price", first)];
        if let Some(stronger) = &model.stronger {
            let tokens = Tokens::of_model(plan, stronger, slots)?;
            let opening = "; then, if every row were escalated, ";
            parts.push((opening, stronger, "--escalate_price", tokens));
        }
        if let Some(judge) = &model.judge {
            let tokens = Tokens::of_judge(plan, slots);
            parts.push(("; for the judge, ", judge, "--judge_price", tokens));
        }
        if let Some(embedder) = model.embedding_model() {
            let tokens = Tokens {
                input: plan.dataset.text_chars() / 4,
                output: 0,
            };
            parts.push((
                "; for embeddings that are not cached, ",
                embedder,
                "--embedder_price",
                tokens,
            ));
        }
        let (mut usd, mut description) = (None, String::new());
        for (opening, model, price_flag, tokens) in parts {
            if let Some((price, _)) = model.price().filter(|_| model.tasks.is_none()) {
                *usd.get_or_insert(0.0) += tokens.cost(price);
            }
            description += opening;
            description += &describe(model, price_flag, tokens);
        }
        if usd > Some(0.0) {
            description += ". Reasoning is not in this, and can cost many times more";
        }
        Ok(Self {
            rows: slots,
            input_tokens: first.input,
            output_tokens: first.output,
            usd,
            description,
        })
    }
}

fn describe(model: &Model, price_flag: &str, tokens: Tokens) -> String {
    match model.price() {
        Some(_) if model.tasks.is_some() => {
            "it depends on the steps; --max_cost bounds it".to_owned()
        }
        None if model.job.harness.is_on() => "known only if the harness reports it".to_owned(),
        None if tokens.output == 0 && price_flag == "--embedder_price" => {
            format!("unknown ({price_flag} gives the dollars for a million tokens)")
        }
        None => format!("unknown ({price_flag} IN,OUT gives the dollars for a million tokens)"),
        Some((Price::FREE, _)) => "nothing".to_owned(),
        Some((price, source)) => format!(
            "about {}, at ${} in and ${} out for a million tokens ({})",
            dollars(&tokens.cost(price).into()),
            prices::rounded(price.input),
            prices::rounded(price.output),
            if source == "--price" {
                price_flag
            } else {
                &source
            },
        ),
    }
}

/// The likely tokens of one model for some slots.
#[derive(Clone, Copy, Debug)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

impl Tokens {
    pub fn of_model(plan: &CheckedJob, model: &Model, slots: usize) -> Result<Self> {
        let (mut framing, mut measured) = (0, 0);
        for example in plan.dataset.examples()?.take(MEASURED) {
            let example = example?;
            let parts = [&example.left, &example.node, &example.right, &example.info];
            let own: usize = parts.iter().map(|part| part.chars().count()).sum();
            let sent = estimate_tokens(&plan.task.request(&example, Annotation::none()).row);
            framing += sent.saturating_sub(own as u64 / 4);
            measured += 1;
        }
        let text = plan.dataset.text_chars() as f64 / 4.0 / plan.dataset.len() as f64;
        let pack_size = model.job.spending.prompt_batch_size.max(1);
        let shared = plan.task.preamble().shared_tokens as f64 / pack_size as f64;
        let files = plan.files.as_ref().map_or(0, |files| files.tokens) as f64;
        let each = shared + text + files + framing as f64 / f64::from(measured.max(1));
        Ok(Self {
            input: (each * slots as f64) as u64,
            output: answer_tokens(plan) * slots as u64,
        })
    }

    /// A judge reads the row and the reply, and gives a short verdict.
    pub fn of_judge(plan: &CheckedJob, slots: usize) -> Self {
        let [verdict, reply] = ANSWER_TOKENS;
        let text = plan.dataset.text_chars() / 4 / plan.dataset.len().max(1) as u64;
        Self {
            input: (JUDGE_FRAMING + text + reply) * slots as u64,
            output: verdict * slots as u64,
        }
    }

    pub fn cost(self, price: Price) -> f64 {
        price.of_tokens(self.input, self.output)
    }
}

fn answer_tokens(plan: &CheckedJob) -> u64 {
    let questions = plan
        .dataset
        .codebook()
        .map_or(1, |codebook| codebook.questions.len());
    ANSWER_TOKENS[usize::from(!plan.job.prompting.no_explanation)]
        + (questions as u64 - 1) * QUESTION_TOKENS
}

/// The slots that a run would ask.
struct Due {
    count: usize,
    /// The rows of its first request.
    first_rows: Vec<usize>,
}

fn due(plan: &CheckedJob) -> Result<Due> {
    let (orders, options) = (&plan.job.orders, plan.store_options());
    let read = || {
        let files = naming::files(plan)?;
        ExistingRows::take(&files, &plan.dataset, options.samples, options.guard)
    };
    let existing = orders.resume.then(read).transpose()?;
    let state = |slot: Slot| match &existing {
        Some(existing) => existing.states.get(slot),
        None => SlotState::Missing,
    };
    let outdated = match orders.resume && plan.dataset.codebook().is_some() {
        true => Outdated::find(plan, &LogReader::open(&naming::files(plan)?.log)?)?,
        false => Outdated::default(),
    };
    let due = plan
        .slots()
        .filter(|slot| {
            plan.wants(*slot, state(*slot)) || outdated.is_due(plan, *slot, state(*slot))
        })
        .take(orders.max_new.unwrap_or(usize::MAX));
    let sample = due.clone().next().map(|first| first.sample);
    let first = due.clone().filter(|slot| Some(slot.sample) == sample);
    let size = plan.job.spending.prompt_batch_size.max(1);
    Ok(Due {
        first_rows: first.take(size).map(|slot| slot.row).collect(),
        count: due.count(),
    })
}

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
        let (files, due) = (naming::files(plan)?, due(plan)?);
        let is_sent = model.tasks.is_none()
            && due.count > 0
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
            estimate: Estimate::of_slots(plan, model, due.count)?,
            max_cost: plan.job.spending.max_cost,
            lacks_price: model.unpriced().is_some(),
            request: is_sent
                .then(|| FirstRequest::new(plan, &due.first_rows))
                .transpose()?,
        })
    }
}

impl FirstRequest {
    /// The request about `rows`, packed if they are several.
    fn new(plan: &CheckedJob, rows: &[usize]) -> Result<Self> {
        let mut examples = Vec::new();
        let end = rows.last().map_or(0, |last| last + 1);
        for example in plan.dataset.examples()?.take(end) {
            let example = example?;
            if rows.binary_search(&example.index).is_ok() {
                examples.push(example);
            }
        }
        let items: Vec<_> = examples.iter().map(|example| &example.item).collect();
        let request = match &items[..] {
            [one] => plan.task.request(one, Annotation::none()),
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
