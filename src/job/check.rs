//! Checks a job as a whole, and fills in what its options imply.

use base64::Engine;

use super::{Job, Mark, OptionInfo, usage};
use crate::error::{ErrorKind, OrKind, Result};

impl Job {
    /// This job, checked and completed: the system prompt is read from its file, and a harness has a name.
    ///
    /// Planning a job does this too. Rules that depend on the rows or on the provider are left to that.
    pub fn checked(mut self) -> Result<Self> {
        for (option, field) in self.fields_mut() {
            option.check(field)?;
        }
        self.check_conflicts()?;
        self.check_combinations()?;
        self.grading.check()?;
        self.settle_harness()?;
        let prompting = &mut self.prompting;
        if let Some(encoded) = prompting.system_prompt_b64.take() {
            prompting.system_prompt = Some(decode_prompt(&encoded)?);
        }
        if let Some(file) = prompting.system_prompt_file.take() {
            let text = crate::dataset::read_text(&file).or_kind(ErrorKind::Input)?;
            prompting.system_prompt = Some(text.trim().to_owned());
        }
        Ok(self)
    }

    /// The conflicts that are declared beside the fields.
    pub(super) fn check_conflicts(&self) -> Result<()> {
        let changed = self.changed();
        for OptionInfo {
            name, conflicts, ..
        } in &changed
        {
            if let Some(other) = changed.iter().find(|other| conflicts.contains(&other.name)) {
                return Err(usage(format!(
                    "--{name} cannot be used with --{}: drop one of them",
                    other.name
                )));
            }
        }
        let for_requests = changed.iter().find(|option| option.is(Mark::NotForHarness));
        let packs = (self.spending.prompt_batch_size > 1).then_some("prompt_batch_size");
        match for_requests.map(|option| option.name).or(packs) {
            Some(name) if self.harness.is_on() => Err(usage(format!(
                "a harness makes its own requests, so --{name} cannot apply; leave it out"
            ))),
            _ => Ok(()),
        }
    }

    /// The rules that depend on values, or that need more advice than "drop one".
    fn check_combinations(&self) -> Result<()> {
        let packs = self.spending.prompt_batch_size > 1;
        let takes_one_input = self.orders.resume || self.tools.timeout_probe;
        first_broken(&[
            (
                self.orders.resume && self.files.output.is_none(),
                "--resume needs --output, the CSV of the run to go on with",
            ),
            (
                packs && self.controls.logprobs,
                "--logprobs needs one row in a request: drop it, or --prompt_batch_size",
            ),
            (
                packs && self.prompting.few_shot_similar > 0,
                "--few_shot_similar gives each row examples of its own: drop it, or --prompt_batch_size",
            ),
            (
                packs && self.spending.batch_api,
                "--batch_api cannot be used with --prompt_batch_size: drop one of them",
            ),
            (
                self.rows.shard.is_some() && self.escalation.target_agreement.is_some(),
                "--target_agreement would give each shard its own threshold, and the whole no guarantee: \
                 find one on a --sample, and give the shards --escalate_below",
            ),
            (
                takes_one_input && self.files.input.len() > 1,
                "--resume and --timeout_probe take one --input at a time",
            ),
        ])
    }
}

/// Fails with the message of the first rule that is broken.
pub(super) fn first_broken(rules: &[(bool, &str)]) -> Result<()> {
    match rules.iter().find(|(is_broken, _)| *is_broken) {
        Some((_, message)) => Err(usage(message)),
        None => Ok(()),
    }
}

fn decode_prompt(encoded: &str) -> Result<String> {
    let packed: String = encoded.split_whitespace().collect();
    let bytes = base64::engine::general_purpose::STANDARD_NO_PAD
        .decode(packed.trim_end_matches('='))
        .ok();
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| {
        usage("--system_prompt_b64 is not base64 of UTF-8 text; encode it again, or use --system_prompt_file")
    })
}
