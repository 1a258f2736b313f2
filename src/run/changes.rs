//! What has changed since an output was last written: told to the user, or refused.

use anyhow::{Result, bail};
use tracing::{info, warn};

use super::{CheckedJob, grading};
use crate::ErrorKind;
use crate::figures::counted;
use crate::job::Configuration;
use crate::journal::History;
use crate::output::ExistingRows;
use crate::paths::Artifacts;

/// How many IDs a message lists.
const NAMED: usize = 10;

pub fn of_settings(plan: &CheckedJob, files: &Artifacts, history: &History) -> Result<()> {
    let Some(earlier) = &history.run_config else {
        return Ok(());
    };
    let changes = Configuration::of(earlier).changes(&plan.configuration());
    if plan.job.orders.keeps_configuration {
        // Settings under which nothing was answered, such as a mistyped model, bind nobody.
        if !changes.is_empty() && history.totals.answered() {
            let (what, advice) = match plan.job.experiment.run_id {
                Some(_) => (
                    "config",
                    "Give it another run_id, or start over with --redo-all",
                ),
                None => (
                    "run",
                    "Name another --output, or start over with --overwrite",
                ),
            };
            bail!(ErrorKind::OutputExists.error(format!(
                "{} was answered under other settings, and this {what} changes {}. {advice}",
                files.csv.display(),
                changes.join("; ")
            )));
        }
    } else if !changes.is_empty() {
        warn!(
            "this run differs from the one that it resumes: {}. The rows already answered stay, and `segments` in \
             the metrics counts the rows of each",
            changes.join("; ")
        );
    }
    grading::refuse_another_scorer(plan, files, earlier)
}

pub fn of_input(plan: &CheckedJob, files: &Artifacts, survey: &ExistingRows) -> Result<()> {
    let named = |ids: &[String]| {
        let more = if ids.len() > NAMED { ", …" } else { "" };
        format!(
            "{} (ID {}{more})",
            counted(ids.len() as u64, "row"),
            ids[..ids.len().min(NAMED)].join(", ")
        )
    };
    let (input, output) = (plan.input.display(), files.csv.display());
    if !survey.changed.is_empty() && !plan.job.orders.redo_changed {
        bail!(
            "in {input}, the text has changed since the answer for {}. Add --redo_changed to ask only those again, or \
             put the old text back",
            named(&survey.changed)
        );
    }
    if survey.is_foreign() {
        bail!(
            "none of the rows of {output} is in {input}: {}. Check --input",
            named(&survey.strays)
        );
    }
    if survey.has_left_gold_behind(&plan.dataset) {
        bail!(
            "rows of {input} have moved, and --gold knows them only by their numbers, so its labels would go to other \
             rows. Put the rows back in their order, or give the gold file the input's text column"
        );
    }
    if !survey.strays.is_empty() {
        let strays = named(&survey.strays);
        warn!(
            "{output} has {strays} that {input} lacks. They stay, and are scored, until you delete them"
        );
    }
    if survey.regolded > 0 {
        info!(
            "The input has another gold label than the output for {}; they are scored anew",
            counted(survey.regolded as u64, "row")
        );
    }
    Ok(())
}
