//! Decides whether each name in a formula is a coded variable or a plain column.

use anyhow::{Result, ensure};
use labelmill_codebook::Question;
use labelmill_tables::names::key;

use super::formula::{Factor, Form};
use crate::dataset::{FINAL_COLUMNS, Table};
use crate::study::columns::named;
use crate::study::{ReadOptions, Run};

/// Where a factor's values come from.
#[derive(Clone, Copy)]
pub enum Origin {
    /// This column of the table.
    Column(usize),
    /// The coded variable at this place.
    Coded(usize),
}

/// A coded variable: the run read for it alone, and its question if there is a codebook.
pub type CodedVariable = (Run, Option<Question>);

pub fn resolve(run: &Run, factors: &[Factor]) -> Result<(Vec<Origin>, Vec<CodedVariable>)> {
    let table = Table::open(&run.source, &run.options.table)?;
    let offered = offered(run, &table, factors)?;
    let (mut origins, mut used) = (Vec::new(), Vec::new());
    for Factor { name, .. } in factors {
        let is_meant =
            |(names, _): &(Vec<String>, _)| names.iter().any(|other| key(other) == key(name));
        origins.push(match offered.iter().position(is_meant) {
            Some(place) => Origin::Coded(
                used.iter()
                    .position(|&other| other == place)
                    .unwrap_or_else(|| {
                        used.push(place);
                        used.len() - 1
                    }),
            ),
            None => Origin::Column(named(&table, name, "the regression")?),
        });
    }
    let names: Vec<&str> = offered
        .iter()
        .filter_map(|(names, _)| Some(names.first()?.as_str()))
        .collect();
    ensure!(
        !used.is_empty(),
        "the formula has no variable that the model coded, so there is nothing to correct; name it as {}, or give \
         its columns with --truth_column and --prediction_column",
        names.join(" or ")
    );
    Ok((
        origins,
        used.into_iter()
            .map(|place| offered[place].1.clone())
            .collect(),
    ))
}

/// The coded variables of a run, each with the names that it goes by. The model's own column is one of them,
/// so that its labels never enter a regression uncorrected.
fn offered(
    run: &Run,
    table: &Table,
    factors: &[Factor],
) -> Result<Vec<(Vec<String>, CodedVariable)>> {
    if run.codebook().is_some() {
        let variable = |mut view: Run| {
            // A row that a question does not apply to has an answer of its own, and is no gap in the sample.
            view.options.marks_inapplicable = true;
            let question = view.viewed_question()?.clone();
            let mut names = vec![
                question.name.clone(),
                question.gold_column().to_owned(),
                question.prediction_column(),
            ];
            names.extend(question.prediction.clone());
            Some((names, (view, Some(question))))
        };
        return Ok(run.by_question().into_iter().filter_map(variable).collect());
    }
    let header = table.header();
    let mut run = run.clone();
    let columns = crate::study::columns::Columns::detect(table, &run.options)?;
    let prediction = &header[columns.prediction];
    let mut gold = columns.truth.map(|column| header[column].clone());
    if gold.is_none() && run.options.labels.is_none() {
        // In another tool's table, the formula may be all that names the gold column.
        let is_in_prediction = |factor: &&Factor| key(prediction).contains(&key(&factor.name));
        let has_label = |factor: &&Factor| matches!(factor.form, Form::Indicator(_));
        let others = || {
            factors.iter().filter(|factor| {
                table
                    .column(&factor.name)
                    .is_some_and(|at| at != columns.prediction)
            })
        };
        let [by_name, by_label] = [
            others().filter(is_in_prediction).collect::<Vec<_>>(),
            others().filter(has_label).collect(),
        ];
        if let ([only], _) | ([], [only]) = (&by_name[..], &by_label[..]) {
            tracing::info!(
                "Taking {} as the gold column of {prediction}; --truth_column names another",
                only.name
            );
            gold = Some(only.name.clone());
            run = run.read_as(&ReadOptions {
                truth_column: gold.clone(),
                ..ReadOptions::default()
            });
        }
    }
    let mut names: Vec<String> = gold.into_iter().collect();
    let usual = ["label", "truth"]
        .into_iter()
        .filter(|name| table.column(name).is_none());
    names.extend(
        usual
            .chain([prediction.as_str(), FINAL_COLUMNS[0]])
            .map(str::to_owned),
    );
    Ok(vec![(names, (run, None))])
}
