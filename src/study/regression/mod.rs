//! Regression on coded variables, corrected with gold labels. `docs/regression.md` has the method.

mod column;
mod design;
mod formula;
mod read;
mod results;
mod variables;

use std::collections::BTreeSet;

use anyhow::{anyhow, ensure};
use labelmill_stats::regression::{
    Coefficient, Failure, Fit, MIN_GOLD_PER_TERM, Variable, Withheld,
};

pub use labelmill_stats::regression::Family;

use self::design::Design;
use self::formula::{Factor, Form, Formula};
use self::read::Frame;
pub use self::results::{Change, Regression, Term, TermFigures};
use super::Run;
use super::gold_sample::how_to_draw;
use crate::figures::{count, counted, some_of};
use crate::{ErrorKind, OrKind, Result, paths};

/// With gold rows in fewer clusters, no variance can be trusted.
const MIN_CLUSTERS: usize = 5;

/// A regression to fit. Gold labels and clusters come with the run: see [`Run::read_as`].
#[derive(Clone, Debug, Default)]
pub struct RegressOptions {
    /// Such as `topic[billing] ~ region + age`.
    pub formula: String,
    /// Linear or logit.
    pub family: Family,
    /// Columns whose every value gets an intercept of its own.
    pub fixed_effects: Vec<String>,
}

/// Fits a regression by design-based supervised learning, and for comparison naively and on gold alone.
pub fn regress(run: &Run, options: &RegressOptions) -> Result<Regression> {
    let formula = Formula::parse(&options.formula).map_err(|error| {
        ErrorKind::Usage.error(format!(
            "--formula: {error}. A formula looks like \"topic[billing] ~ region + age\""
        ))
    })?;
    fit(run, formula, options).or_kind(ErrorKind::Input)
}

fn fit(run: &Run, mut formula: Formula, options: &RegressOptions) -> anyhow::Result<Regression> {
    let first_effect = formula.factors.len();
    formula
        .factors
        .extend(options.fixed_effects.iter().map(|name| Factor {
            name: name.clone(),
            form: Form::Dummies,
        }));
    let mut frame = Frame::read(run, &formula.factors)?;
    let gold_clusters = frame.clusters.as_ref().map(|clusters| {
        frame
            .gold_rows()
            .map(|row| clusters[row])
            .collect::<BTreeSet<_>>()
            .len()
    });
    ensure!(
        gold_clusters.is_none_or(|clusters| clusters >= MIN_CLUSTERS),
        "the gold rows are in fewer than {MIN_CLUSTERS} clusters of --cluster_by, so no interval can be given; \
         cluster by a smaller unit, or {}",
        how_to_draw(run)
    );
    let design = Design::new(&formula, first_effect, options.family, &mut frame)?;
    let fits = design.data.fit(run.options.random_seed);
    if let Err(failure) = &fits.corrected {
        return Err(anyhow!(
            "{}; {}",
            describe(failure, &design),
            remedy(failure)
        ));
    }

    let term = |place: usize| {
        let [corrected, naive, gold_only] =
            [&fits.corrected, &fits.naive, &fits.gold_only].map(|fit| figures(fit, place, &design));
        let term = Term {
            changed: Change::between(&naive, &corrected),
            more_gold_rows_to_halve: fits.more_gold_to_halve[place],
            corrected,
            naive,
            gold_only,
        };
        (design.names[place].clone(), term)
    };
    let (data, gold_rows) = (&design.data, frame.gold_rows().count());
    let mut found = Regression {
        formula: options.formula.trim().to_owned(),
        family: options.family,
        method: "DSL",
        level: 0.95,
        terms: labelmill_stats::Ordered(
            (design.first_shown..design.names.len()).map(term).collect(),
        ),
        rows: data.keys.len(),
        labelled: gold_rows,
        skipped: data.sample.len() - gold_rows,
        dropped: frame.dropped,
        missing: frame.missing,
        without_text: frame.without_text,
        reference_levels: design.reference_levels.clone(),
        fixed_effects: options.fixed_effects.clone(),
        cluster_by: run.options.cluster_by.clone(),
        clusters: data
            .clusters
            .iter()
            .flatten()
            .max()
            .map(|&last| last as usize + 1),
        source_output_csv: paths::stored(run.output()),
        source_labels_csv: run.labels_path().map(paths::stored),
        assumptions: frame.assumptions,
        warnings: frame.notes,
    };
    found.warnings.extend(warnings(&found, &design, run));
    Ok(found)
}

fn figures(fit: &Fit, term: usize, design: &Design) -> TermFigures {
    let figures = |coefficient: Option<Coefficient>, problem| TermFigures {
        estimate: coefficient.map(|found| found.estimate),
        std_error: coefficient.map(|found| found.std_error),
        interval: coefficient.map(|found| found.interval),
        p_value: coefficient.map(|found| found.p_value),
        problem,
    };
    let problem = match fit.as_ref().map(|terms| terms[term]) {
        Ok(Ok(coefficient)) => return figures(Some(coefficient), None),
        Ok(Err(Withheld::TooFewGoldRows)) => {
            format!("too few gold rows: it rests on fewer than {MIN_GOLD_PER_TERM}")
        }
        Ok(Err(Withheld::ExactFit)) => "the fit is exact, so it has no standard error".to_owned(),
        Err(failure) => describe(failure, design),
    };
    figures(None, Some(problem))
}

fn describe(failure: &Failure, design: &Design) -> String {
    let named = |terms: &[usize]| {
        some_of(
            &terms
                .iter()
                .map(|&term| design.names[term].as_str())
                .collect::<Vec<_>>(),
        )
    };
    match failure {
        Failure::Collinear(term) => {
            let effects = design.first_shown > 0 || design.data.absorbed.is_some();
            let effects = if effects {
                " and the fixed effects"
            } else {
                ""
            };
            format!(
                "collinearity: {} is constant, or follows from the other terms{effects}",
                named(&[*term])
            )
        }
        Failure::Separation(terms) => format!(
            "separation: the outcome is predicted without error by {}, so the logit has no finite coefficient",
            named(terms)
        ),
        Failure::NoSolution(terms) => format!(
            "the corrected fit has no solution for {}, through separation or too few gold rows",
            named(terms)
        ),
    }
}

fn remedy(failure: &Failure) -> &'static str {
    match failure {
        Failure::Collinear(_) => "leave it out",
        Failure::Separation(_) => "leave it out, merge rare levels, or use --family linear",
        Failure::NoSolution(_) => {
            "label more rows of that kind (`labelmill review --stratify_by COLUMN`), leave the term out, or use --family linear"
        }
    }
}

fn warnings(found: &Regression, design: &Design, run: &Run) -> Vec<String> {
    let rows = |rows: usize| counted(rows as u64, "row");
    let mut warnings = Vec::new();
    if found.dropped > 0 {
        let columns = found
            .missing
            .iter()
            .map(|(name, &rows)| format!("{name}: {}", count(rows as u64)));
        let columns = columns.collect::<Vec<_>>().join(", ");
        warnings.push(format!(
            "Left out for a missing value: {} ({columns}).",
            rows(found.dropped)
        ));
    }
    if found.without_text > 0 {
        warnings.push(format!(
            "Not counted, for want of a text: {}.",
            rows(found.without_text)
        ));
    }
    if found.skipped > 0 {
        warnings.push(format!(
            "Skipped in the sheet: {}. The intervals and p-values allow for whatever they would have been; fill them in to narrow the intervals.",
            rows(found.skipped)
        ));
    }
    let is_unanswered = |&row: &usize| {
        let mut variables = design.data.variables.iter();
        variables
            .any(|variable| matches!(variable, Variable::Coded(coded) if coded.model[row].is_nan()))
    };
    let unanswered = (0..found.rows).filter(is_unanswered).count();
    if unanswered > 0 {
        warnings.push(format!(
            "The model gave no usable answer for {}. The corrected fit allows for that; the naive one leaves them out.",
            rows(unanswered)
        ));
    }
    if run.is_stopped() {
        warnings.push(
            "The run is not finished, so this describes only the rows labelled so far.".into(),
        );
    }
    warnings
}
