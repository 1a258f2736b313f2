//! The confusion matrix. Up to [`MAX_NAMED`] labels are all named; past that, an overview of the whole
//! matrix stands beside the commonest confusions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::canvas::{
    BELOW_HEADING, BLUE, Canvas, Colour, GRID, INK, MARGIN, MUTED, ORANGE, Point, Type, WHITE, tint,
};
use super::{font, run_name};
use crate::compat::stored;
use crate::figures;
use crate::json::Object;

/// More names than this cannot be read on a page.
const MAX_NAMED: usize = 100;
/// The height of the colour key.
const KEY: i32 = 130;

/// Nothing, if no row had a gold label.
pub fn draw(metrics: &Object) -> Option<Canvas> {
    let stored = stored::Matrix::from(metrics);
    let matrix = Matrix::read(&stored)?;
    let mut canvas = if matrix.labels.len() <= MAX_NAMED {
        named(&matrix)
    } else {
        overview(&matrix)
    };
    let rows: u64 = matrix.cells.iter().map(|cell| cell.count).sum();
    let mut details = format!(
        "{} rows, {} labels",
        figures::count(rows),
        figures::count(matrix.labels.len() as u64)
    );
    if let Some(accuracy) = stored::Scored::from(metrics).accuracy {
        details += &format!(", accuracy {accuracy:.3}");
    }
    canvas.heading(
        &run_name(metrics).unwrap_or_else(|| "Confusion matrix".into()),
        &details,
    );
    Some(canvas)
}

struct Matrix<'a> {
    labels: Vec<&'a str>,
    /// Only those that are not zero.
    cells: Vec<Cell>,
    /// Gold rows for each label.
    support: Vec<u64>,
}

struct Cell {
    truth: usize,
    prediction: usize,
    count: u64,
}

impl Cell {
    fn is_right(&self) -> bool {
        self.truth == self.prediction
    }

    fn hue(&self) -> Colour {
        if self.is_right() { BLUE } else { ORANGE }
    }
}

impl<'a> Matrix<'a> {
    fn read(stored: &'a stored::Matrix) -> Option<Self> {
        let (labels, cells): (Vec<&str>, _) = (
            stored.labels.iter().map(String::as_str).collect(),
            stored.cells(),
        );
        let cells = cells.into_iter().map(|(truth, prediction, count)| Cell {
            truth,
            prediction,
            count,
        });
        let cells: Vec<_> = cells
            .filter(|cell| (1..=u64::from(u32::MAX)).contains(&cell.count))
            .collect();
        let mut support = vec![0; labels.len()];
        for cell in &cells {
            support[cell.truth] += cell.count;
        }
        (!cells.is_empty()).then_some(Self {
            labels,
            cells,
            support,
        })
    }

    fn share(&self, cell: &Cell) -> f64 {
        cell.count as f64 / self.support[cell.truth] as f64
    }
}

/// The root keeps a confusion of a few per cent visible beside a diagonal of ninety.
fn strength(share: f64) -> f64 {
    0.08 + 0.92 * share.sqrt()
}

fn named(matrix: &Matrix) -> Canvas {
    let count = matrix.labels.len() as i32;
    let step = (840 / count).clamp(if count <= 30 { 46 } else { 24 }, 170);
    let (side, size) = (step * count, (step * 3 / 4).min(26));
    let names: Vec<String> = matrix
        .labels
        .iter()
        .map(|label| font::fit(label, size, size * 23))
        .collect();
    let longest = names
        .iter()
        .map(|name| font::width(name, size))
        .max()
        .unwrap_or(0);
    let level = longest <= step - 12;
    let axis_size = (side / 50).clamp(28, 40);
    let (left, top) = (MARGIN + axis_size + 24 + longest + 14, BELOW_HEADING);
    let axis_title = top + side + 14 + if level { size } else { longest } + 20 + axis_size / 2;
    let width = (left + side + MARGIN).max(760);
    let mut canvas = Canvas::new(width, axis_title + 30 + KEY + MARGIN);

    let widest = matrix
        .cells
        .iter()
        .map(|cell| cell.count)
        .max()
        .unwrap_or(0)
        .to_string();
    let count_size = (10..=(step / 2 + 2).min(38))
        .rev()
        .find(|&size| font::width(&widest, size) <= step - 4 - step / 10);
    for cell in &matrix.cells {
        let (x, y) = (
            left + cell.prediction as i32 * step,
            top + cell.truth as i32 * step,
        );
        let strength = strength(matrix.share(cell));
        canvas.rect((x, y), (step, step), tint(cell.hue(), strength));
        if let Some(size) = count_size {
            let style = Type::new(size, if strength > 0.72 { WHITE } else { INK }).centred();
            canvas.text(
                cell.count.to_string(),
                (x + step / 2, y + step / 2 + size / 12),
                style,
            );
        }
    }
    for offset in (0..=count).map(|line| line * step) {
        canvas.line((left, top + offset), (left + side, top + offset), 1, GRID);
        canvas.line((left + offset, top), (left + offset, top + side), 1, GRID);
    }
    let style = Type::new(size, INK);
    for (name, middle) in names.iter().zip((0..).map(|place| place * step + step / 2)) {
        canvas.text(name, (left - 14, top + middle), style.ending());
        if level {
            canvas.text(
                name,
                (left + middle, top + side + 14 + size / 2),
                style.centred(),
            );
        } else {
            canvas.text(
                name,
                (left + middle, top + side + 14),
                style.ending().upward(),
            );
        }
    }
    let axis = Type::new(axis_size, MUTED).centred();
    canvas.text(
        "Gold label",
        (MARGIN + axis_size / 2, top + side / 2),
        axis.upward(),
    );
    canvas.text("Predicted label", (left + side / 2, axis_title), axis);
    key(
        &mut canvas,
        (
            (left + side / 2 - 330).clamp(MARGIN, width - 660 - MARGIN),
            axis_title + 46,
        ),
    );
    canvas
}

fn overview(matrix: &Matrix) -> Canvas {
    const SIDE: i32 = 1050;
    const LIST: i32 = 760;
    let (left, top) = (MARGIN + 140, BELOW_HEADING + 50);
    let mut canvas = Canvas::new(
        left + SIDE + 70 + LIST + MARGIN,
        top + SIDE + 110 + KEY + MARGIN,
    );

    let count = matrix.labels.len();
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_key(|&label| Reverse(matrix.support[label]));
    let mut rank = vec![0; count];
    for (place, &label) in order.iter().enumerate() {
        rank[label] = place;
    }
    // Where labels outnumber the squares, a square shows its strongest cell, and right hides wrong.
    let squares = count.min(SIDE as usize / 3);
    let edge = |label: usize| (rank[label] * squares / count * SIDE as usize / squares) as i32;
    let mut shown = BTreeMap::new();
    for cell in &matrix.cells {
        let share = shown
            .entry((cell.is_right(), edge(cell.prediction), edge(cell.truth)))
            .or_insert(0.0);
        *share = matrix.share(cell).max(*share);
    }
    let step = (SIDE / squares as i32).max(5);
    for ((right, x, y), share) in shown {
        let colour = tint(if right { BLUE } else { ORANGE }, strength(share));
        canvas.rect(
            (left + x, top + y),
            (step.min(SIDE - x), step.min(SIDE - y)),
            colour,
        );
    }
    for offset in [-1, SIDE + 1] {
        canvas.line((left, top + offset), (left + SIDE, top + offset), 2, GRID);
        canvas.line((left + offset, top), (left + offset, top + SIDE), 2, GRID);
    }
    let tick = Type::new(24, MUTED);
    let unit = 10_usize.pow(count.ilog10());
    let gap = if count / unit < 3 { unit / 2 } else { unit };
    for place in (0..=count).step_by(gap).map(|place| place.max(1)) {
        let offset = (place * SIDE as usize / count) as i32;
        canvas.text(
            figures::count(place as u64),
            (left - 12, top + offset),
            tick.ending(),
        );
        canvas.text(
            figures::count(place as u64),
            (left + offset, top + SIDE + 26),
            tick.centred(),
        );
    }
    let axis = Type::new(28, MUTED).centred();
    canvas.text("All labels", (left, top - 34), Type::new(28, INK));
    canvas.text(
        "Gold label, commonest first",
        (MARGIN + 14, top + SIDE / 2),
        axis.upward(),
    );
    canvas.text(
        "Predicted label, in the same order",
        (left + SIDE / 2, top + SIDE + 74),
        axis,
    );
    key(&mut canvas, (left + SIDE / 2 - 330, top + SIDE + 126));
    confusions(&mut canvas, matrix, (left + SIDE + 70, top), (LIST, SIDE));
    canvas
}

/// The largest cells off the diagonal, as named bars.
fn confusions(
    canvas: &mut Canvas,
    matrix: &Matrix,
    (left, top): Point,
    (width, height): (i32, i32),
) {
    const STEP: i32 = 42;
    let mut wrong: Vec<&Cell> = matrix
        .cells
        .iter()
        .filter(|cell| !cell.is_right())
        .collect();
    wrong.sort_by_key(|cell| (Reverse(cell.count), Reverse(matrix.support[cell.truth])));
    let Some(most) = wrong.first().map(|cell| cell.count) else {
        return canvas.text("No confusions", (left, top - 34), Type::new(28, INK));
    };
    canvas.text(
        "Commonest confusions (gold → predicted)",
        (left, top - 34),
        Type::new(28, INK),
    );
    for (cell, y) in wrong
        .iter()
        .zip((0..height / STEP).map(|place| top + place * STEP))
    {
        let length = (width as u64 * cell.count / most) as i32;
        canvas.rect((left, y), (length.max(2), STEP - 6), tint(ORANGE, 0.16));
        let tally = format!(
            "{} of {}",
            figures::count(cell.count),
            figures::count(matrix.support[cell.truth])
        );
        let room = (width - font::width(&tally, 24) - 90) / 2;
        let name = |label: usize| font::fit(matrix.labels[label], 24, room);
        // The left-to-right mark keeps two Arabic or Hebrew labels on their own sides of the arrow.
        let pair = format!("{} \u{200e}→ {}", name(cell.truth), name(cell.prediction));
        canvas.text(pair, (left + 10, y + STEP / 2 - 2), Type::new(24, INK));
        canvas.text(
            tally,
            (left + width - 10, y + STEP / 2 - 2),
            Type::new(24, INK).ending(),
        );
    }
}

/// The colour key, 660 wide.
fn key(canvas: &mut Canvas, (left, top): Point) {
    const STEPS: i32 = 50;
    let start = left + 100;
    for (name, hue, y) in [("Right", BLUE, top), ("Wrong", ORANGE, top + 26)] {
        canvas.text(name, (start - 12, y + 11), Type::new(22, MUTED).ending());
        for step in 0..STEPS {
            let share = (f64::from(step) / f64::from(STEPS - 1)).powi(2);
            // Strips overlap, or an SVG viewer shows the seams between them.
            canvas.rect(
                (start + step * 10, y),
                (10 * (STEPS - step).min(2), 22),
                tint(hue, strength(share)),
            );
        }
    }
    let style = Type::new(22, MUTED).centred();
    for percent in [0, 5, 25, 50, 100] {
        let x = start + (f64::from(STEPS * 10) * (f64::from(percent) / 100.0).sqrt()) as i32;
        canvas.text(format!("{percent}%"), (x, top + 68), style);
    }
    canvas.text(
        "Share of the gold label’s rows",
        (start + STEPS * 5, top + 102),
        style,
    );
}
