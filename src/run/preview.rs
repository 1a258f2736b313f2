//! `--dry_run`: what a run would do, and its first prompt.

use std::io::Write;

use anyhow::Result;

use super::{Model, Plan, cost, naming};
use crate::console::printable;
use crate::figures::{count, counted};
use crate::output::ExistingRows;
use crate::prices::Price;
use crate::prompt::estimate_tokens;
use crate::record::Slot;

/// How many rows the estimate measures, from the top.
const MEASURED: usize = 1000;
/// Guesses at an answer's length in tokens, without and with an explanation. Reasoning comes on top.
const ANSWER_TOKENS: [u64; 2] = [30, 80];
/// A guess at the tokens of a judge's instructions and of the two answers that it compares.
const JUDGE_FRAMING: u64 = 160;

/// Tokens for some slots, at four characters to a token.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub input: u64,
    pub output: u64,
}

impl Estimate {
    pub fn new(plan: &Plan, model: &Model, slots: usize) -> Result<Self> {
        let (mut framing, mut measured) = (0, 0);
        for example in plan.dataset.examples()?.take(MEASURED) {
            let example = example?;
            let own: usize = [&example.left, &example.node, &example.right, &example.info]
                .iter()
                .map(|part| part.chars().count())
                .sum();
            framing +=
                estimate_tokens(&plan.prompt.request(&example).row).saturating_sub(own as u64 / 4);
            measured += 1;
        }
        let text = plan.dataset.text_chars() as f64 / 4.0 / plan.dataset.len() as f64;
        let shared = plan.prompt.shared_tokens() as f64
            / model.spec.spending.prompt_batch_size.max(1) as f64;
        let each = shared + text + framing as f64 / f64::from(measured.max(1));
        Ok(Self {
            input: (each * slots as f64) as u64,
            output: answer_tokens(plan) * slots as u64,
        })
    }

    /// A judge reads the row and the reply, and gives a short verdict.
    pub fn of_judge(plan: &Plan, slots: usize) -> Self {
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

pub fn answer_tokens(plan: &Plan) -> u64 {
    ANSWER_TOKENS[usize::from(!plan.spec.prompting.no_explanation)]
}

/// The rows that could share the run's first request, and how many slots the run would ask.
pub fn due(plan: &Plan) -> Result<(Vec<usize>, usize)> {
    let (files, options) = (naming::files(plan)?, plan.store_options());
    let survey = plan
        .spec
        .orders
        .resume
        .then(|| ExistingRows::take(&files, &plan.dataset, options.samples, options.guard))
        .transpose()?;
    let state = |slot: Slot| {
        survey
            .as_ref()
            .map_or(crate::output::SlotState::Missing, |survey| {
                survey.states.get(slot)
            })
    };
    let due = plan
        .slots()
        .filter(|slot| plan.wants(*slot, state(*slot)))
        .take(plan.spec.orders.max_new.unwrap_or(usize::MAX));
    let sample = due.clone().next().map(|first| first.sample);
    let first = due.clone().filter(|slot| Some(slot.sample) == sample);
    let size = plan.spec.spending.prompt_batch_size.max(1);
    Ok((first.take(size).map(|slot| slot.row).collect(), due.count()))
}

/// The messages of the request about `rows`, packed if they are several.
fn messages(plan: &Plan, rows: &[usize]) -> Result<String> {
    let mut examples = Vec::new();
    for example in plan
        .dataset
        .examples()?
        .take(rows.last().map_or(0, |last| last + 1))
    {
        let example = example?;
        if rows.binary_search(&example.index).is_ok() {
            examples.push(example);
        }
    }
    let (request, about) = match &examples[..] {
        [] => return Ok(String::new()),
        [one] => (plan.prompt.request(one), format!("row {}", one.id)),
        [first, .., last] => (
            plan.prompt.pack(&examples.iter().collect::<Vec<_>>()),
            format!("{} rows, {} to {}", examples.len(), first.id, last.id),
        ),
    };
    let mut text = format!(
        "\n--- System message ---\n{}\n\n--- User message for {about} ---\n{}{}\n",
        request.system, request.prefix, request.row
    );
    if let Some(schema) = request.schema {
        text += &format!("\n--- Schema of the reply ---\n{schema}\n");
    }
    Ok(text)
}

pub fn print(plan: &Plan, model: &Model) -> Result<()> {
    let (files, (first, slots)) = (naming::files(plan)?, due(plan)?);
    let mut text = String::from("Dry run: nothing is sent and nothing is written.\n\n");
    let mut line = |name: &str, value: String| text += &format!("{name:<8}{value}\n");
    line(
        "Input",
        format!(
            "{}: {}",
            plan.input.display(),
            counted(plan.dataset.len() as u64, "row")
        ),
    );
    line("Columns", plan.dataset.describe());
    line("Model", model.describe());
    if let Some(stronger) = &model.stronger {
        line(
            "Then",
            format!(
                "{}: {}",
                stronger.describe(),
                super::cascade::describe(plan)
            ),
        );
    }
    if let Some(judge) = &model.judge {
        line("Judge", judge.describe());
    }
    line("To ask", counted(slots as u64, "row"));
    let taken = if files.csv.exists() && !plan.spec.orders.resume {
        " (exists: needs --resume or --overwrite)"
    } else {
        ""
    };
    line("Output", format!("{}{taken}", files.csv.display()));
    line("Log", files.log.display().to_string());
    if slots > 0 && (model.endpoint().is_some() || model.stronger.is_some()) {
        let Estimate { input, output } = Estimate::new(plan, model, slots)?;
        line(
            "Tokens",
            format!(
                "about {} in and {} out, before any reasoning or retry",
                count(input),
                count(output)
            ),
        );
        line("Cost", cost::forecast(plan, model, slots)?);
        let lacking = if model.unpriced().is_some() {
            ", which needs a price"
        } else {
            ""
        };
        plan.spec
            .spending
            .max_cost
            .inspect(|usd| line("Budget", format!("${usd}{lacking}")));
        text += &messages(plan, &first)?;
    }
    Ok(write!(std::io::stdout(), "{}", printable(&text))?)
}
