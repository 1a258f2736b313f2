//! Chooses the rows of a sheet, and works out the chance of each.

use anyhow::{Result, bail, ensure};
use labelmill_stats::Names;
use labelmill_stats::draw::{self, Drawn};
use labelmill_stats::randomness::shortfall;
use tracing::warn;

use super::doubt;
use super::{SheetOptions, Strategy};
use crate::figures::counted;
use crate::study::gold_sample::refuse_gap;
use crate::study::{Record, Run};

/// A variance needs two rows of each group.
const MIN_ROWS_PER_STRATUM: usize = 2;

/// The rows of an earlier sheet stay among these, so that a larger one can keep them.
pub fn can_be_drawn(record: &Record<'_>) -> bool {
    !record.lacks_text() && (record.truth().is_empty() || record.draw().is_some())
}

/// The number of rows that can be drawn, and those drawn, in the order of the sheet.
pub fn draw(run: &Run, others: &[Run], options: &SheetOptions) -> Result<(usize, Vec<Drawn>)> {
    let by = options.stratify_by.as_deref();
    // A question's name stands for the model's answers to it.
    let question = by
        .filter(|_| run.codebook().is_some())
        .and_then(|name| run.question(name).ok());
    let by_prediction = question.is_some() || by == Some("prediction");
    ensure!(
        question.is_some() || !by_prediction || !run.has_several_questions(),
        "this run has several questions; give --stratify_by the name of the one to draw by"
    );
    let view = question.unwrap_or_else(|| run.first_question());
    let (mut table, seed) = (view.rows()?, run.options.random_seed);
    let column = table.named(by.filter(|_| !by_prediction), "--stratify_by")?;
    let (mut names, mut strata, mut earlier) = (Names::default(), Vec::new(), Vec::new());
    table.each_first_sample(|record| {
        if !can_be_drawn(record) {
            return;
        }
        let row = strata.len();
        earlier.extend(
            record
                .draw()
                .map(|(line, chance)| (line, Drawn { row, chance })),
        );
        strata.push(names.number(match column {
            Some(column) => record.cell(column),
            None if by_prediction => record.prediction(),
            None => "",
        }));
    })?;
    let mut chances = vec![None; strata.len()];
    earlier
        .iter()
        .for_each(|(_, drawn)| chances[drawn.row] = Some(drawn.chance));
    refuse_gap(shortfall(chances.into_iter()), &run.place())?;
    earlier.sort_by_key(|(line, _)| *line);
    let earlier: Vec<Drawn> = earlier.into_iter().map(|(_, drawn)| drawn).collect();
    let (total, wanted) = (strata.len(), options.rows);
    ensure!(
        wanted >= earlier.len(),
        "--rows counts the {} of --gold too; give the size that the whole sheet is to have",
        counted(earlier.len() as u64, "row")
    );
    let groups = (1..).map_while(|name| names.get(name)).count().max(1);
    ensure!(
        by.is_none() || wanted >= total.min(MIN_ROWS_PER_STRATUM * groups),
        "--stratify_by makes {groups} groups, and each needs {MIN_ROWS_PER_STRATUM} rows at least; draw more, or choose a column with fewer values"
    );

    let even_chances = chances_by_stratum(&earlier, &strata);
    let is_uncertain = options.strategy == Strategy::Uncertain;
    if !is_uncertain && even_chances.is_some() {
        let kept: Vec<usize> = earlier.iter().map(|drawn| drawn.row).collect();
        return Ok((total, draw::by_strata(&strata, &kept, wanted, seed)));
    }
    let mut doubts = vec![0.0; total];
    for view in run.by_question() {
        let name = view
            .viewed_question()
            .map_or("label", |question| &question.name);
        let others = others.iter().map(|other| other.question(name));
        let own = doubt::doubts(&view, &others.collect::<crate::Result<Vec<_>>>()?)?;
        doubts
            .iter_mut()
            .zip(own)
            .for_each(|(sum, doubt)| *sum += doubt);
    }
    if is_uncertain && doubts.windows(2).all(|pair| pair[0] == pair[1]) {
        warn!("no row is more doubtful than another, so every row has the same chance");
    }
    if earlier.is_empty() {
        return Ok((total, draw::by_doubt(&doubts, wanted, seed)));
    }
    // To top up a sheet, the chance that every other row had of being on it must be known too.
    let fits = |chances: &Vec<f64>| {
        earlier
            .iter()
            .all(|drawn| is_close(drawn.chance, chances[drawn.row]))
    };
    let by_doubt = || Some(draw::chances_by_doubt(&doubts, earlier.len())).filter(fits);
    let Some(before) = even_chances.or_else(by_doubt).filter(|_| is_uncertain) else {
        bail!(
            "the rows of --gold had unequal chances; to top that sheet up, give the --stratify_by, or the --strategy \
             and the runs, that it was drawn with. If the answers have changed since, draw a new one"
        );
    };
    let after = draw::chances_by_doubt(&doubts, wanted);
    Ok((total, draw::top_up(&earlier, &before, &after, seed)))
}

/// A spreadsheet may have saved a chance with few digits.
fn is_close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-4 * a.max(b)
}

/// Each row's chance of being on the earlier sheet, if that was the same throughout each stratum.
fn chances_by_stratum(earlier: &[Drawn], strata: &[u32]) -> Option<Vec<f64>> {
    let mut chances = vec![None; strata.iter().max().map_or(0, |&last| last as usize + 1)];
    let is_even = earlier.iter().all(|drawn| {
        is_close(
            *chances[strata[drawn.row] as usize].get_or_insert(drawn.chance),
            drawn.chance,
        )
    });
    is_even.then(|| {
        strata
            .iter()
            .map(|&stratum| chances[stratum as usize].unwrap_or(0.0))
            .collect()
    })
}
