//! The reliability diagram: how often the model is right at each level of confidence, and how many
//! rows are there.

use super::canvas::{
    BELOW_HEADING, BLUE, Canvas, GRID, INK, MARGIN, MUTED, Point, Type, WHITE, tint,
};
use super::run_name;
use crate::compat::stored::Scored;
use crate::figures;
use crate::json::Object;

const LEFT: i32 = MARGIN + 130;
const SIDE: i32 = 860;
/// The height of the row counts under the plot.
const BARS: i32 = 170;

/// Nothing, if no row had both a gold label and a confidence.
pub fn draw(metrics: &Object) -> Option<Canvas> {
    let Scored {
        calibration_bins: bins,
        calibration_metrics: fit,
        ..
    } = metrics.into();
    let most = bins
        .iter()
        .map(|bin| bin.count)
        .max()
        .filter(|&most| most > 0)?;
    let floor = BELOW_HEADING + SIDE + 30 + BARS;
    let mut canvas = Canvas::new(LEFT + SIDE + 30 + MARGIN, floor + 100 + MARGIN);

    let mut details = format!(
        "{} rows",
        figures::count(bins.iter().map(|bin| bin.count).sum())
    );
    for (name, value) in [("ECE", fit.ece), ("Brier score", fit.brier_score)] {
        if let Some(value) = value {
            details += &format!(", {name} {value:.3}");
        }
    }
    canvas.heading(
        &run_name(metrics).unwrap_or_else(|| "Calibration".into()),
        &details,
    );
    axes(&mut canvas, floor);

    for bin in bins.iter().filter(|bin| bin.count > 0) {
        let (from, to) = (at(bin.low, 0.0).0, at(bin.high, 0.0).0);
        let height = ((f64::from(BARS - 36) * bin.count as f64 / most as f64) as i32).max(2);
        canvas.rect(
            (from + 3, floor - height),
            (to - from - 6, height),
            tint(BLUE, 0.45),
        );
        let count = if bin.count < 100_000 {
            figures::count(bin.count)
        } else {
            format!("{}k", bin.count / 1000)
        };
        canvas.text(
            count,
            ((from + to) / 2, floor - height - 16),
            Type::new(22, INK).centred(),
        );
        if let (Some(confidence), Some(accuracy)) = (bin.confidence, bin.accuracy) {
            let [low, high] = bin.interval.unwrap_or([accuracy; 2]);
            marker(
                &mut canvas,
                at(confidence, low),
                at(confidence, accuracy),
                at(confidence, high),
            );
        }
    }
    Some(canvas)
}

fn at(confidence: f64, accuracy: f64) -> Point {
    let along = |share: f64| (share.clamp(0.0, 1.0) * f64::from(SIDE)).round() as i32;
    (
        LEFT + along(confidence),
        BELOW_HEADING + SIDE - along(accuracy),
    )
}

fn marker(canvas: &mut Canvas, low: Point, value: Point, high: Point) {
    canvas.line(low, high, 4, tint(BLUE, 0.6));
    canvas.dot(value, 13, WHITE);
    canvas.dot(value, 10, BLUE);
}

fn axes(canvas: &mut Canvas, floor: i32) {
    let (tick, title) = (Type::new(26, MUTED), Type::new(28, INK).centred());
    for percent in (0..=100).step_by(20) {
        let share = f64::from(percent) / 100.0;
        canvas.line(at(share, 0.0), at(share, 1.0), 2, GRID);
        canvas.line(at(0.0, share), at(1.0, share), 2, GRID);
        canvas.text(
            format!("{percent}%"),
            (LEFT - 14, at(0.0, share).1),
            tick.ending(),
        );
        canvas.text(
            format!("{percent}%"),
            (at(share, 0.0).0, floor + 28),
            tick.centred(),
        );
    }
    for dot in 0..=80 {
        let share = f64::from(dot) / 80.0;
        canvas.dot(at(share, share), 2, MUTED);
    }
    canvas.line((LEFT, floor), (LEFT + SIDE, floor), 2, MUTED);
    canvas.text(
        "Accuracy, with 95% interval",
        (MARGIN + 14, BELOW_HEADING + SIDE / 2),
        title.upward(),
    );
    canvas.text("Rows", (MARGIN + 14, floor - BARS / 2), title.upward());
    canvas.text("Confidence", (LEFT + SIDE / 2, floor + 80), title);
    let note = Type::new(22, MUTED);
    canvas.text("Above the line: too modest", at(0.02, 0.965), note);
    canvas.text("Below the line: too sure", at(0.98, 0.035), note.ending());
}
