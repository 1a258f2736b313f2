//! Turns a formula and its rows into numbers: indicators, dummies, products and fixed effects.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use labelmill_codebook::Kind;
use labelmill_stats::regression::{Coded, Data, Family, MIN_GOLD_PER_TERM, Variable};

use super::column::{Column, sorted_levels};
use super::formula::{Factor, Form, Formula, MAX_TERMS, same_factors};
use super::read::{Answers, Frame};
use super::variables::Origin;
use crate::dataset::number;
use crate::figures::{counted, some_of};
use crate::record::UNCLASSIFIED;
use crate::study::question::NOT_APPLICABLE;
use labelmill_codebook::gold_cell::{GoldCell, GoldReader};

/// A linear regression absorbs a fixed effect with more groups than this, in place of a dummy for each.
const MAX_DUMMY_GROUPS: usize = 50;
/// With fewer rows in each group, a logit with a dummy for each is biased.
const MIN_LOGIT_GROUP_ROWS: usize = 20;

pub const INTERCEPT: &str = "intercept";

pub struct Design {
    pub data: Data,
    /// For each term.
    pub names: Vec<String>,
    /// The terms before this one are fixed effects, which are not shown.
    pub first_shown: usize,
    pub reference_levels: BTreeMap<String, String>,
}

/// The variables of one factor, each with its name.
struct Expanded {
    variables: Vec<(String, Variable)>,
    /// If they are dummies, the first one's level.
    reference: Option<String>,
}

impl Design {
    /// The factors from `first_effect` on are fixed effects.
    pub fn new(
        formula: &Formula,
        first_effect: usize,
        family: Family,
        frame: &mut Frame,
    ) -> Result<Self> {
        let absorbed = absorbed(first_effect, family, frame)?;
        let (mut variables, mut names) = (Vec::new(), Vec::new());
        let (mut places, mut references) = (Vec::new(), Vec::new());
        for (place, factor) in formula.factors.iter().enumerate() {
            let expanded = match (frame.origins[place], frame.columns[place].take()) {
                (Origin::Coded(answers), _) => coded(factor, &frame.answers[answers])?,
                (_, Some(column)) => observed(factor, column)?,
                (_, None) => Expanded {
                    variables: Vec::new(),
                    reference: None,
                },
            };
            places.push(variables.len()..variables.len() + expanded.variables.len());
            references.push(expanded.reference);
            for (name, variable) in expanded.variables {
                names.push(name);
                variables.push(variable);
            }
        }
        ensure!(
            references[0].is_none(),
            "the outcome {} holds labels; name the one to explain, as in {}",
            formula.factors[0].name,
            names[places[0].end - 1]
        );
        check_outcome(&variables[0], &names[0], family)?;

        let mut terms = if absorbed.is_some() {
            Vec::new()
        } else {
            vec![Vec::new()]
        };
        for dummies in &places[first_effect..] {
            terms.extend(dummies.clone().skip(1).map(|dummy| vec![dummy]));
        }
        let first_shown = if first_effect < places.len() {
            terms.len()
        } else {
            0
        };
        let mut reference_levels = BTreeMap::new();
        for term in &formula.terms {
            let mut products = vec![Vec::new()];
            for &factor in term {
                // As in R, a level is left out only where the term without this factor stands for it.
                let others: Vec<usize> = term
                    .iter()
                    .copied()
                    .filter(|&other| other != factor)
                    .collect();
                let is_covered = others.is_empty()
                    || formula.terms.iter().any(|term| same_factors(term, &others));
                let reference = references[factor].clone().filter(|_| is_covered);
                let used = places[factor].clone().skip(reference.is_some().into());
                reference_levels
                    .extend(reference.map(|level| (formula.factors[factor].name.clone(), level)));
                let longer = |product: &Vec<usize>| {
                    used.clone()
                        .map(|variable| [&product[..], &[variable]].concat())
                        .collect::<Vec<_>>()
                };
                products = products
                    .iter()
                    .flat_map(longer)
                    .take(MAX_TERMS + 1)
                    .collect();
            }
            terms.extend(products);
        }
        ensure!(
            terms.len() <= MAX_TERMS,
            "with its dummies the regression has more than {MAX_TERMS} terms; merge rare levels, or leave a column out"
        );
        ensure!(
            terms.len() > first_shown,
            "with --fixed_effects the formula needs a covariate"
        );
        let name = |term: &Vec<usize>| {
            let factors: Vec<&str> = term
                .iter()
                .map(|&variable| names[variable].as_str())
                .collect();
            match factors[..] {
                [] => INTERCEPT.to_owned(),
                [INTERCEPT] => format!("`{INTERCEPT}`"),
                _ => factors.join(":"),
            }
        };
        Ok(Self {
            names: terms.iter().map(name).collect(),
            first_shown,
            reference_levels,
            data: Data {
                family,
                variables,
                outcome: 0,
                terms,
                sample: frame.sample.clone(),
                keys: std::mem::take(&mut frame.keys),
                clusters: frame.clusters.take(),
                absorbed,
            },
        })
    }
}

/// Takes the fixed effect with the most groups out of the frame, if it is to be absorbed.
fn absorbed(first_effect: usize, family: Family, frame: &mut Frame) -> Result<Option<Vec<u32>>> {
    let mut largest = None;
    for place in first_effect..frame.columns.len() {
        let Some(Column::Levels(levels, names)) = &frame.columns[place] else {
            bail!(
                "--fixed_effects takes columns of the table; put a coded variable in the formula"
            );
        };
        largest = largest.max(Some((
            sorted_levels(levels.iter().copied(), names).len(),
            place,
        )));
    }
    let Some((groups, place)) = largest else {
        return Ok(None);
    };
    ensure!(
        family == Family::Linear || groups * MIN_LOGIT_GROUP_ROWS <= frame.keys.len(),
        "the groups of --fixed_effects have under {MIN_LOGIT_GROUP_ROWS} rows on average, which biases a logit; use --family linear"
    );
    let is_absorbed = family == Family::Linear && groups > MAX_DUMMY_GROUPS;
    Ok(match frame.columns[place].take_if(|_| is_absorbed) {
        Some(Column::Levels(levels, _)) => Some(levels.to_vec()),
        _ => None,
    })
}

fn check_outcome(outcome: &Variable, name: &str, family: Family) -> Result<()> {
    let values = match outcome {
        Variable::Number(values) | Variable::Coded(Coded { gold: values, .. }) => values,
        Variable::Level(..) => return Ok(()),
    };
    let mut known = values.iter().filter(|value| !value.is_nan());
    if family == Family::Logit
        && let Some(value) = known.clone().find(|value| ![0.0, 1.0].contains(*value))
    {
        bail!(
            "a logit needs an outcome of 0 or 1, but {name} is {value} in some rows; write {name}[{value}], or use --family linear"
        );
    }
    let first = known.next();
    ensure!(
        known.any(|value| Some(value) != first),
        "the outcome {name} never varies, so there is nothing to explain"
    );
    Ok(())
}

/// The one of `labels` that the formula means.
fn matching(factor: &Factor, wanted: &str, labels: &[&str]) -> Result<String> {
    match GoldReader::new(labels.iter().copied()).read(wanted) {
        GoldCell::Label(label) => Ok(label.to_owned()),
        _ => bail!(
            "{} is never \"{wanted}\"; its values are {}",
            factor.name,
            some_of(labels)
        ),
    }
}

fn dummies(
    factor: &Factor,
    labels: &[&str],
    variable: impl Fn(&str) -> Result<Variable>,
) -> Result<Expanded> {
    let name = &factor.name;
    if let Form::Indicator(wanted) = &factor.form {
        let variable = variable(&matching(factor, wanted, labels)?)?;
        return Ok(Expanded {
            variables: vec![(format!("{name}[{wanted}]"), variable)],
            reference: None,
        });
    }
    ensure!(
        labels.len() > 1,
        "{name} is the same in every row; leave it out"
    );
    ensure!(
        labels.len() <= MAX_TERMS,
        "{name} has {}, too many for a dummy each; for groups, use --fixed_effects with --family linear",
        counted(labels.len() as u64, "value")
    );
    let dummy = |label: &&str| Ok((format!("{name}[{label}]"), variable(label)?));
    Ok(Expanded {
        variables: labels.iter().map(dummy).collect::<Result<_>>()?,
        reference: Some(labels[0].to_owned()),
    })
}

fn single(factor: &Factor, variable: Variable) -> Expanded {
    Expanded {
        variables: vec![(factor.name.clone(), variable)],
        reference: None,
    }
}

fn observed(factor: &Factor, column: Column) -> Result<Expanded> {
    let (levels, names) = match column {
        Column::Numbers(values) => return Ok(single(factor, Variable::Number(values))),
        Column::Levels(levels, names) => (levels, names),
    };
    let sorted = sorted_levels(levels.iter().copied(), &names);
    let labels: Vec<&str> = sorted.iter().map(|&level| names.text(level)).collect();
    dummies(factor, &labels, |label| {
        let place = labels
            .iter()
            .position(|other| *other == label)
            .context("no such level")?;
        Ok(Variable::Level(levels.clone(), sorted[place]))
    })
}

fn coded(factor: &Factor, answers: &Answers) -> Result<Expanded> {
    let (question, names) = (answers.question.as_ref(), &answers.names);
    let kind = question.map(|question| question.kind);
    ensure!(
        !matches!(kind, Some(Kind::Spans | Kind::Text)),
        "{} is free text, which cannot enter a regression",
        factor.name
    );
    let in_gold = sorted_levels(answers.gold.iter().copied(), names);
    let in_gold: Vec<&str> = in_gold.iter().map(|&label| names.text(label)).collect();
    let variable = |value: &dyn Fn(&str) -> Option<f64>| {
        let texts = (0..).map_while(|label| names.get(label));
        let value = |text: &str| value(text).filter(|_| !text.is_empty()).unwrap_or(f64::NAN);
        let values: Vec<f64> = texts.map(value).collect();
        let answer = |&label: &u32| match names.text(label) {
            UNCLASSIFIED => f64::NAN,
            _ => values[label as usize],
        };
        Coded {
            model: answers.labels.iter().map(answer).collect(),
            labels: answers.labels.clone(),
            confidences: answers.confidences.clone(),
            gold: answers
                .gold
                .iter()
                .map(|&label| values[label as usize])
                .collect(),
        }
    };

    let points = question
        .filter(|question| question.kind == Kind::Scale)
        .map(|scale| (scale, scale.scale_values()));
    let value = |text: &str| match &points {
        Some((scale, values)) => Some(values[scale.label_names().position(|label| label == text)?]),
        None => number(text),
    };
    let is_binary = in_gold
        .iter()
        .all(|text| matches!(value(text), Some(0.0 | 1.0)));
    let has_values = in_gold.iter().all(|text| value(text).is_some());
    let is_unordered = matches!(kind, Some(Kind::Choice | Kind::Many { .. }));
    let is_measure = matches!(kind, Some(Kind::Scale | Kind::Number { .. }));
    ensure!(
        factor.form != Form::Plain || !is_measure || has_values,
        "{0} has no value in some gold rows, as where it does not apply, so it cannot enter as a number; \
         write {0}[VALUE] or factor({0})",
        factor.name
    );
    if factor.form == Form::Plain && (is_binary || has_values && !is_unordered) {
        let coded = variable(&value);
        if is_binary {
            check_both_sides(&coded, &factor.name)?;
        }
        return Ok(single(factor, Variable::Coded(coded)));
    }

    let is_many = matches!(kind, Some(Kind::Many { .. }));
    let labels: Vec<&str> = match (question, &factor.form) {
        (Some(question), Form::Indicator(_)) if !question.labels.is_empty() => {
            question.label_names().collect()
        }
        (Some(question), _) if is_many => bail!(
            "a row can have several labels of {0}; name each one that you want, as in {0}[{1}]",
            factor.name,
            question.label_names().next().unwrap_or_default()
        ),
        (Some(question), _) if !question.labels.is_empty() => question
            .label_names()
            .chain([NOT_APPLICABLE])
            .filter(|label| in_gold.contains(label))
            .collect(),
        (_, Form::Indicator(_)) => (1..).map_while(|label| names.get(label)).collect(),
        _ => in_gold.clone(),
    };
    dummies(factor, &labels, |label| {
        let has_label =
            |text: &str| text == label || is_many && text.split(';').any(|part| part == label);
        let coded = variable(&|text| Some(has_label(text).into()));
        // Among dummies, a rare label loses only its own term.
        if matches!(factor.form, Form::Indicator(_)) {
            check_both_sides(&coded, &format!("{}[{label}]", factor.name))?;
        }
        Ok(Variable::Coded(coded))
    })
}

fn check_both_sides(coded: &Coded, name: &str) -> Result<()> {
    let [no, yes] =
        [0.0, 1.0].map(|side| coded.gold.iter().filter(|&&value| value == side).count());
    ensure!(
        no.min(yes) >= MIN_GOLD_PER_TERM,
        "too few gold rows for {name}: it holds in {yes} and not in {no}, and each side needs {MIN_GOLD_PER_TERM}; \
         draw more with `labelmill review --stratify_by prediction`"
    );
    Ok(())
}
