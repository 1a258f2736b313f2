//! The likely cost of a run.

use anyhow::Result;
use labelmill_codebook::estimate_tokens;
use serde::Serialize;

use super::workload::{Due, Workload};
use super::{CheckedJob, Model};
use crate::figures::dollars;
use crate::prices::{self, Price};
use crate::record::Annotation;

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
        let workload = match plan.config.contains_key("regraded_from") {
            true => Workload::whole(plan.slots().count()),
            false => Due::find(plan)?.workload,
        };
        Self::of(plan, model, workload)
    }

    pub(super) fn of(plan: &CheckedJob, model: &Model, workload: Workload) -> Result<Self> {
        let (first, slots) = (Tokens::of_model(plan, model, workload)?, workload.slots());
        let mut parts = vec![("", model, "--price", first)];
        if let Some(stronger) = &model.stronger {
            let tokens = Tokens::of_model(plan, stronger, workload)?;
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
    pub fn of_model(plan: &CheckedJob, model: &Model, workload: Workload) -> Result<Self> {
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
        let own = text + files + framing as f64 / f64::from(measured.max(1));
        let slots = workload.slots() as u64;
        let questions = plan
            .dataset
            .codebook()
            .map_or(1, |codebook| codebook.questions.len());
        let asked = (questions * workload.whole + workload.revised_questions) as u64;
        let answer = ANSWER_TOKENS[usize::from(!plan.job.prompting.no_explanation)];
        Ok(Self {
            input: (own * slots as f64 + shared * workload.whole as f64) as u64
                + workload.revised_prompt_tokens,
            output: answer * slots + QUESTION_TOKENS * (asked - slots),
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
