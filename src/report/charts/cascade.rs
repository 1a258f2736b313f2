//! What a cascade saves against how well it agrees with the stronger model, at every threshold.

use super::canvas::{
    BELOW_HEADING, BLUE, Canvas, GRID, INK, MARGIN, MUTED, ORANGE, Point, Type, WHITE,
};
use super::run_name;
use crate::compat::stored::Metrics;
use crate::figures::{count, percent};
use crate::json::Object;

const LEFT: i32 = MARGIN + 140;
const WIDTH: i32 = 1100;
const HEIGHT: i32 = 700;

/// Nothing, unless the run was a cascade that tested a sample.
pub fn draw(metrics: &Object) -> Option<Canvas> {
    let cascade = Metrics::from(metrics).cascade;
    let (curve, target, sample) = (
        cascade.curve,
        cascade.target_agreement?,
        cascade.bound.sample_rows,
    );
    // Five steps of whole percentage points, down to below the curve and the target.
    let span = 1.0 - curve.last()?.agreement.min(target);
    let step = [0.01, 0.02, 0.04, 0.1]
        .into_iter()
        .find(|step| 5.0 * step > span * 1.1)
        .unwrap_or(0.2);
    let at = |saving: f64, agreement: f64| -> Point {
        let down = (1.0 - agreement) / (5.0 * step);
        (
            LEFT + (saving * f64::from(WIDTH)) as i32,
            BELOW_HEADING + (down * f64::from(HEIGHT)) as i32,
        )
    };

    let floor = BELOW_HEADING + HEIGHT;
    let mut canvas = Canvas::new(LEFT + WIDTH + 40 + MARGIN, floor + 100 + MARGIN);
    let details = format!(
        "Each threshold of confidence, estimated from a random sample of {} rows",
        count(sample)
    );
    canvas.heading(
        &run_name(metrics).unwrap_or_else(|| "Cascade".into()),
        &details,
    );
    let (tick, title) = (Type::new(26, MUTED), Type::new(28, INK).centred());
    for line in (0..=5).map(f64::from) {
        let (saving, agreement) = (line / 5.0, 1.0 - line * step);
        let (x, y) = at(saving, agreement);
        canvas.line((x, BELOW_HEADING), (x, floor), 2, GRID);
        canvas.line((LEFT, y), (LEFT + WIDTH, y), 2, GRID);
        canvas.text(
            format!("{:.0}%", 100.0 * saving),
            (x, floor + 28),
            tick.centred(),
        );
        canvas.text(
            format!("{:.0}%", 100.0 * agreement.abs()),
            (LEFT - 14, y),
            tick.ending(),
        );
    }
    canvas.text(
        "Calls to the stronger model saved",
        (LEFT + WIDTH / 2, floor + 80),
        title,
    );
    canvas.text(
        "Agreement with the stronger model",
        (MARGIN + 14, BELOW_HEADING + HEIGHT / 2),
        title.upward(),
    );
    let (x, y) = at(0.0, target);
    canvas.line((x, y), at(1.0, target), 3, MUTED);
    canvas.text(
        format!("Target: {}", percent(target)),
        (x + 12, y - 22),
        Type::new(24, MUTED),
    );

    // Agreement falls at a disagreement and holds between two, so the curve is a staircase.
    let mut from = at(0.0, 1.0);
    for to in curve.iter().map(|step| at(step.saving, step.agreement)) {
        canvas.line(from, (to.0, from.1), 5, BLUE);
        canvas.line((to.0, from.1), to, 5, BLUE);
        from = to;
    }
    let threshold = cascade.threshold.unwrap_or(f64::INFINITY);
    if let Some(chosen) = curve.iter().rfind(|step| step.threshold >= threshold) {
        let (x, y) = at(chosen.saving, chosen.agreement);
        canvas.dot((x, y), 15, WHITE);
        canvas.dot((x, y), 12, ORANGE);
        let (words, style) = ("Certified threshold", Type::new(26, ORANGE));
        match chosen.saving < 0.7 {
            true => canvas.text(words, (x + 24, y - 22), style),
            false => canvas.text(words, (x - 24, y + 26), style.ending()),
        }
    }
    Some(canvas)
}
