//! A corrected regression, as a report.

use super::{Document, Grid};
use crate::figures::{count, counted, p_value, unrounded};
use crate::study::{Change, Family, Regression, Term, TermFigures};

const FITS: [&str; 3] = ["corrected", "naive", "gold_only"];

fn fits(term: &Term) -> [&TermFigures; 3] {
    [&term.corrected, &term.naive, &term.gold_only]
}

/// The report on what `study::regress` found.
pub fn regression(found: &Regression) -> Document {
    let mut document = Document::default();
    let family = match found.family {
        Family::Linear => "Linear",
        Family::Logit => "Logistic",
    };
    document.heading(format!("{family} regression: {}", found.formula));
    let mut corrected = Grid::new([
        "Term",
        "Estimate",
        "Std. error",
        "95% interval",
        "p",
        "To halve (rows)",
    ]);
    let mut compared = Grid::new(["Term", "Corrected", "p", "Naive", "p", "Gold alone", "p"]);
    for (name, term) in &found.terms.0 {
        let figures = &term.corrected;
        let shown = |value| coefficient(value, figures);
        corrected.row([
            name.clone(),
            shown(figures.estimate),
            shown(figures.std_error),
            interval(figures),
            p_value(figures.p_value),
            term.more_gold_rows_to_halve.map_or("n/a".into(), count),
        ]);
        let cells = fits(term).map(|figures| [with_error(figures), p_value(figures.p_value)]);
        compared.row([name.clone()].into_iter().chain(cells.concat()));
    }
    document.table(corrected);
    document.paragraph(format!(
        "{}, corrected with {} by design-based supervised learning.",
        counted(found.rows as u64, "row"),
        counted(found.labelled as u64, "gold label")
    ));
    document.paragraph(conventions(found));
    document.paragraph(
        "\"To halve\": the further gold rows that would halve the interval; n/a if labelling every row would not.",
    );
    document.section(
        "Beside the model's labels taken as true (naive), and gold alone",
        compared,
    );
    document.paragraph("Standard errors are in brackets.");
    document.heading("What the correction changed");
    conclusions(found)
        .into_iter()
        .for_each(|line| document.paragraph(line));
    let notes = [
        problems(found),
        found.assumptions.clone(),
        found.warnings.clone(),
    ]
    .concat();
    if !notes.is_empty() {
        document.heading("Before you rely on this");
        notes.into_iter().for_each(|note| document.paragraph(note));
    }
    document.csv = flat(found);
    document.json = serde_json::json!(found);
    document
}

/// Three decimals, or as many as show two digits of the standard error.
pub(super) fn coefficient(value: Option<f64>, of: &TermFigures) -> String {
    let decimals = of
        .std_error
        .map_or(0.0, |error| 1.0 - error.log10().floor());
    value.map_or("n/a".into(), |value| {
        format!("{value:.*}", decimals.clamp(3.0, 15.0) as usize)
    })
}

fn interval(figures: &TermFigures) -> String {
    let ends = figures
        .interval
        .map(|ends| ends.map(|end| coefficient(Some(end), figures)));
    ends.map_or("n/a".into(), |ends| ends.join(" to "))
}

fn with_error(figures: &TermFigures) -> String {
    let [estimate, error] =
        [figures.estimate, figures.std_error].map(|value| coefficient(value, figures));
    figures
        .estimate
        .map_or("n/a".into(), |_| format!("{estimate} ({error})"))
}

/// The units, the errors and the reference levels, as under a table in a paper.
pub(super) fn conventions(found: &Regression) -> String {
    let mut text = String::new();
    if found.family == Family::Logit {
        text += " Coefficients are log odds.";
    }
    text += &match found.cluster_by.as_ref().zip(found.clusters) {
        Some((column, clusters)) => {
            format!(
                " Standard errors are clustered by {column} ({}).",
                counted(clusters as u64, "cluster")
            )
        }
        None => " Standard errors are robust.".to_owned(),
    };
    if !found.fixed_effects.is_empty() {
        text += &format!(" Fixed effects: {}.", found.fixed_effects.join(", "));
    }
    for (column, level) in &found.reference_levels {
        text += &format!(" The reference level of {column} is {level}.");
    }
    text.trim_start().to_owned()
}

fn conclusions(found: &Regression) -> Vec<String> {
    let line = |(name, term): &(String, Term)| {
        // The intercept is no effect.
        let verdict = match term.changed.filter(|_| name != "intercept")? {
            Change::Lost => {
                "the model's labels show an effect that the corrected fit does not support"
            }
            Change::Gained => "the corrected fit shows an effect that the model's labels hide",
            Change::Reversed => "the effect changes its sign",
        };
        let [naive, corrected] = [&term.naive, &term.corrected].map(|figures| {
            format!(
                "{}, {}",
                coefficient(figures.estimate, figures),
                interval(figures)
            )
        });
        Some(format!(
            "{name}: {verdict} (naive {naive}; corrected {corrected})."
        ))
    };
    let mut lines: Vec<String> = found.terms.0.iter().filter_map(line).collect();
    if lines.is_empty() {
        lines.push(
            "No conclusion about an effect changed at the 5% level, among those that have both figures.".into(),
        );
    }
    lines
}

/// Why each `n/a` stands there.
fn problems(found: &Regression) -> Vec<String> {
    let mut lines = Vec::new();
    for (place, fit) in ["corrected", "naive", "gold-alone"].into_iter().enumerate() {
        let terms = found.terms.0.iter();
        let withheld = terms
            .filter_map(|(name, term)| Some((name.as_str(), fits(term)[place].problem.as_ref()?)));
        for alike in withheld.collect::<Vec<_>>().chunk_by(|a, b| a.1 == b.1) {
            let names: Vec<&str> = alike.iter().map(|(name, _)| *name).collect();
            lines.push(format!(
                "No {fit} figure for {}: {}.",
                names.join(", "),
                alike[0].1
            ));
        }
    }
    lines
}

/// A row for each term and fit, unrounded.
fn flat(found: &Regression) -> Grid {
    let mut grid = Grid::new([
        "name",
        "fit",
        "estimate",
        "std_error",
        "low",
        "high",
        "p_value",
        "problem",
    ]);
    for (name, term) in &found.terms.0 {
        for (fit, figures) in FITS.into_iter().zip(fits(term)) {
            let [low, high] = [0, 1].map(|end| figures.interval.map(|ends| ends[end]));
            let numbers = [
                figures.estimate,
                figures.std_error,
                low,
                high,
                figures.p_value,
            ];
            let cells = [name.clone(), fit.to_owned()]
                .into_iter()
                .chain(numbers.map(unrounded));
            grid.row(cells.chain([figures.problem.clone().unwrap_or_default()]));
        }
    }
    grid
}
