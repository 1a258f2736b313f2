//! Each label's corrected share and interval, beside the model's count and gold alone.

use serde_json::Value;

use super::canvas::{
    BELOW_HEADING, BLUE, Canvas, GRID, INK, MARGIN, MUTED, ORANGE, Point, Type, WHITE, tint,
};
use super::font;
use crate::figures::{count, group_name};
use crate::json::{items, members, plain};

const PLOT: i32 = 900;
const ROW: i32 = 52;
const TOP: i32 = BELOW_HEADING + 60;
const TEXT: i32 = 26;
/// Rows that fit a page; past them, the commonest labels are shown.
const MOST_ROWS: usize = 40;

/// A line of the chart: a label over all rows, or under it a group or another run.
struct Row<'a> {
    name: String,
    share: &'a Value,
    is_label: bool,
}

pub fn draw(found: &Value) -> Canvas {
    let rows = rows(found);
    let widest = rows
        .iter()
        .map(|row| font::width(&row.name, TEXT))
        .max()
        .unwrap_or(0);
    let (left, floor) = (MARGIN + widest + 24, TOP + ROW * rows.len() as i32);
    let mut canvas = Canvas::new(left + PLOT + 130 + MARGIN, floor + 100 + MARGIN);
    let [gold, other] = ["labelled", "unlabelled"].map(|key| found[key].as_u64().unwrap_or(0));
    let mut details = format!(
        "{} rows, {} gold labels, {}",
        count(gold + other),
        count(gold),
        plain(&found["method"])
    );
    let (shown, labels) = (
        rows.iter().filter(|row| row.is_label).count(),
        members(&found["shares"]).count(),
    );
    if shown < labels {
        details += &format!("; the {shown} commonest of {labels} labels");
    }
    canvas.heading("Corrected label shares", &details);

    let ends = rows.iter().flat_map(|row| {
        [
            &row.share["naive"],
            &row.share["interval"][1],
            &row.share["gold_only_interval"][1],
        ]
    });
    let most = ends.filter_map(Value::as_f64).fold(0.01, f64::max) * 100.0;
    let step = [1, 2, 5, 10]
        .into_iter()
        .find(|&step| most <= f64::from(7 * step))
        .unwrap_or(20);
    let last = (most / f64::from(step)).ceil() as i32 * step;
    let x = |share: f64| left + (share * 100.0 / f64::from(last) * f64::from(PLOT)).round() as i32;
    for percent in (0..=last).step_by(step as usize) {
        let x = x(f64::from(percent) / 100.0);
        canvas.line((x, TOP), (x, floor), 2, GRID);
        canvas.text(
            format!("{percent}%"),
            (x, floor + 28),
            Type::new(TEXT, MUTED).centred(),
        );
    }
    canvas.text(
        "Share of rows",
        (left + PLOT / 2, floor + 80),
        Type::new(28, INK).centred(),
    );

    for (
        Row {
            name,
            share,
            is_label,
        },
        y,
    ) in rows.iter().zip((TOP + ROW / 2..).step_by(ROW as usize))
    {
        let ink = if *is_label { INK } else { MUTED };
        if *is_label && shown < rows.len() {
            canvas.line(
                (MARGIN, y - ROW / 2),
                (left + PLOT + 130, y - ROW / 2),
                2,
                GRID,
            );
        }
        canvas.text(name, (left - 24, y), Type::new(TEXT, ink).ending());
        let span = |key: &str| Some([x(share[key][0].as_f64()?), x(share[key][1].as_f64()?)]);
        if let (Some(gold), Some(interval), Some(value)) = (
            span("gold_only_interval"),
            span("interval"),
            share["estimate"].as_f64(),
        ) {
            gold_alone(&mut canvas, gold, y);
            estimate(&mut canvas, interval, (x(value), y));
            canvas.text(
                format!("{:.1}%", 100.0 * value),
                (left + PLOT + 130, y),
                Type::new(TEXT, ink).ending(),
            );
        }
        model_count(&mut canvas, (x(share["naive"].as_f64().unwrap_or(0.0)), y));
    }
    legend(&mut canvas);
    canvas
}

fn rows(found: &Value) -> Vec<Row<'_>> {
    let groups = members(&found["by_group"]).map(|(name, group)| (group_name(name), group));
    let runs = items(&found["runs"])
        .iter()
        .skip(1)
        .map(|run| (plain(&run["source_output_csv"]), run));
    let parts: Vec<_> = groups.chain(runs).collect();
    let mut labels: Vec<_> = members(&found["shares"]).collect();
    let size = |share: &Value| share["estimate"].as_f64().unwrap_or(0.0);
    labels.sort_by(|a, b| size(b.1).total_cmp(&size(a.1)));
    let row = |name: &str, share, is_label| Row {
        name: font::fit(name, TEXT, 480),
        share,
        is_label,
    };
    let mut rows = Vec::new();
    for (label, share) in labels
        .into_iter()
        .take((MOST_ROWS / (1 + parts.len())).max(1))
    {
        rows.push(row(label, share, true));
        rows.extend(
            parts
                .iter()
                .map(|(name, part)| row(name, &part["shares"][label], false)),
        );
    }
    rows
}

fn legend(canvas: &mut Canvas) {
    let (y, mut x) = (BELOW_HEADING + 14, MARGIN);
    let mut key = |canvas: &mut Canvas, name: &str| {
        let start = x;
        canvas.text(name, (x + 62, y), Type::new(22, INK));
        x += 100 + font::width(name, 22);
        start
    };
    let at = key(canvas, "Estimate, with 95% interval");
    estimate(canvas, [at, at + 50], (at + 25, y));
    let at = key(canvas, "Gold alone");
    gold_alone(canvas, [at, at + 50], y);
    let at = key(canvas, "Model's count");
    model_count(canvas, (at + 44, y));
}

fn gold_alone(canvas: &mut Canvas, [low, high]: [i32; 2], y: i32) {
    canvas.rect((low, y - 9), (high - low, 18), tint(MUTED, 0.25));
}

fn estimate(canvas: &mut Canvas, [low, high]: [i32; 2], at: Point) {
    canvas.line((low, at.1), (high, at.1), 6, BLUE);
    canvas.dot(at, 12, WHITE);
    canvas.dot(at, 10, BLUE);
}

fn model_count(canvas: &mut Canvas, (x, y): Point) {
    canvas.line((x, y - 18), (x, y + 18), 4, ORANGE);
}
