//! Each term of a regression: corrected, naive and from gold alone.

use super::canvas::{BELOW_HEADING, BLUE, Canvas, Colour, GRID, INK, MARGIN, MUTED, ORANGE, Type};
use super::font;
use crate::figures::count;
use crate::report::regression::coefficient;
use crate::study::{Family, Regression, Term, TermFigures};

const PLOT: i32 = 900;
/// Room for the figures, right of the plot.
const FIGURES: i32 = 190;
const LINE: i32 = 34;
const ROW: i32 = 4 * LINE;
const TOP: i32 = BELOW_HEADING + 60;
const TEXT: i32 = 26;
/// Terms that fit a page.
const MAX_TERMS: usize = 20;
const FITS: [(&str, Colour); 3] = [
    ("Corrected", BLUE),
    ("Model's labels as true", ORANGE),
    ("Gold alone", MUTED),
];

fn fits(term: &Term) -> [&TermFigures; 3] {
    [&term.corrected, &term.naive, &term.gold_only]
}

pub fn draw(found: &Regression) -> Canvas {
    // The intercept is no effect, and would set the scale.
    let all = &found.terms.0;
    let all = &all[usize::from(all.len() > 1 && all[0].0 == "intercept")..];
    let terms = &all[..all.len().min(MAX_TERMS)];
    let names: Vec<String> = terms
        .iter()
        .map(|(name, _)| font::fit(name, TEXT, 480))
        .collect();
    let widest = names
        .iter()
        .map(|name| font::width(name, TEXT))
        .max()
        .unwrap_or(0);
    let (left, floor) = (MARGIN + widest + 40, TOP + ROW * terms.len() as i32);
    let right = left + PLOT + FIGURES;
    let mut canvas = Canvas::new(right + MARGIN, floor + 100 + MARGIN);
    let [rows, gold] = [found.rows, found.labelled].map(|rows| count(rows as u64));
    let mut details = format!("{rows} rows, {gold} gold labels, 95% intervals");
    if terms.len() < all.len() {
        details += &format!("; the first {} of {} terms", terms.len(), all.len());
    }
    canvas.heading(&found.formula, &details);

    let ends = terms
        .iter()
        .flat_map(|(_, term)| fits(term))
        .filter_map(|figures| figures.interval);
    let [low, high] = ends.fold([0.0_f64; 2], |[low, high], [a, b]| {
        [low.min(a), high.max(b)]
    });
    let step = round_step(if high > low { (high - low) / 6.0 } else { 1.0 });
    let first = (low / step).floor() as i32;
    let last = ((high / step).ceil() as i32).max(first + 1);
    let x = |value: f64| {
        let share = (value / step - f64::from(first)) / f64::from(last - first);
        left + (share * f64::from(PLOT)).round() as i32
    };
    let decimals = (-step.log10().floor()).max(0.0) as usize;
    for value in (first..=last).map(|tick| f64::from(tick) * step) {
        canvas.line(
            (x(value), TOP),
            (x(value), floor),
            2,
            if value == 0.0 { INK } else { GRID },
        );
        canvas.text(
            format!("{value:.decimals$}"),
            (x(value), floor + 28),
            Type::new(TEXT, MUTED).centred(),
        );
    }
    let axis = match found.family {
        Family::Linear => "Coefficient",
        Family::Logit => "Coefficient, in log odds",
    };
    canvas.text(
        axis,
        (left + PLOT / 2, floor + 80),
        Type::new(28, INK).centred(),
    );

    for ((name, (_, term)), top) in names.iter().zip(terms).zip((TOP..).step_by(ROW as usize)) {
        canvas.line((MARGIN, top), (right, top), 2, GRID);
        canvas.text(
            name,
            (left - 40, top + ROW / 2),
            Type::new(TEXT, INK).ending(),
        );
        for ((figures, (_, colour)), line) in fits(term).into_iter().zip(FITS).zip(1..) {
            let y = top + line * LINE;
            if let Some((estimate, ends)) = figures.estimate.zip(figures.interval) {
                canvas.line((x(ends[0]), y), (x(ends[1]), y), 5, colour);
                canvas.dot((x(estimate), y), 9, colour);
            }
            canvas.text(
                coefficient(figures.estimate, figures),
                (right, y),
                Type::new(24, colour).ending(),
            );
        }
    }
    let (mut at, y) = (MARGIN, BELOW_HEADING + 14);
    for (name, colour) in FITS {
        canvas.line((at, y), (at + 50, y), 5, colour);
        canvas.dot((at + 25, y), 9, colour);
        canvas.text(name, (at + 62, y), Type::new(22, INK));
        at += 100 + font::width(name, 22);
    }
    canvas
}

/// The least of 1, 2 or 5 times a power of ten that is not below `rough`.
fn round_step(rough: f64) -> f64 {
    let power = 10_f64.powf(rough.log10().floor());
    power
        * [1.0, 2.0, 5.0]
            .into_iter()
            .find(|times| times * power >= rough)
            .unwrap_or(10.0)
}
