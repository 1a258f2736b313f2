//! Each label's corrected share and interval, beside the model's count and gold alone.

use super::canvas::{
    BELOW_HEADING, BLUE, Canvas, GRID, INK, MARGIN, MUTED, ORANGE, Point, Type, WHITE, tint,
};
use super::font;
use crate::figures::{count, group_name};
use crate::study::{Estimates, LabelShare};

const PLOT: i32 = 900;
const ROW: i32 = 52;
const TOP: i32 = BELOW_HEADING + 60;
const TEXT: i32 = 26;
/// Rows that fit a page; past them, the commonest labels are shown.
const MAX_ROWS: usize = 40;

/// A line of the chart: a label over all rows, or under it a group or another run.
struct Row<'a> {
    name: String,
    share: &'a LabelShare,
    is_label: bool,
}

pub fn draw(found: &Estimates) -> Canvas {
    let rows = rows(found);
    let widest = rows
        .iter()
        .map(|row| font::width(&row.name, TEXT))
        .max()
        .unwrap_or(0);
    let (left, floor) = (MARGIN + widest + 24, TOP + ROW * rows.len() as i32);
    let mut canvas = Canvas::new(left + PLOT + 130 + MARGIN, floor + 100 + MARGIN);
    let [gold, other] = [found.all.labelled as u64, found.all.unlabelled as u64];
    let mut details = format!(
        "{} rows, {} gold labels, {}",
        count(gold + other),
        count(gold),
        found.method
    );
    let (shown, labels) = (
        rows.iter().filter(|row| row.is_label).count(),
        found.all.shares.len(),
    );
    if shown < labels {
        details += &format!("; the {shown} commonest of {labels} labels");
    }
    canvas.heading("Corrected label shares", &details);

    let ends = rows.iter().flat_map(|row| {
        [
            Some([row.share.naive; 2]),
            row.share.interval,
            row.share.gold_only_interval,
        ]
    });
    let most = ends.flatten().map(|[_, high]| high).fold(0.01, f64::max) * 100.0;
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
        let span = |ends: Option<[f64; 2]>| Some(ends?.map(x));
        if let (Some(gold), Some(interval), Some(value)) = (
            span(share.gold_only_interval),
            span(share.interval),
            share.estimate,
        ) {
            gold_alone(&mut canvas, gold, y);
            estimate(&mut canvas, interval, (x(value), y));
            canvas.text(
                format!("{:.1}%", 100.0 * value),
                (left + PLOT + 130, y),
                Type::new(TEXT, ink).ending(),
            );
        }
        model_count(&mut canvas, (x(share.naive), y));
    }
    legend(&mut canvas);
    canvas
}

fn rows(found: &Estimates) -> Vec<Row<'_>> {
    let groups = found
        .by_group
        .iter()
        .flatten()
        .map(|(name, group)| (group_name(name), group));
    let runs = found
        .runs
        .iter()
        .skip(1)
        .map(|run| (run.source_output_csv.clone(), &run.all));
    let parts: Vec<_> = groups.chain(runs).collect();
    let mut labels: Vec<_> = found.all.shares.iter().collect();
    let size = |share: &LabelShare| share.estimate.unwrap_or(0.0);
    labels.sort_by(|a, b| size(b.1).total_cmp(&size(a.1)));
    let row = |name: &str, share, is_label| Row {
        name: font::fit(name, TEXT, 480),
        share,
        is_label,
    };
    let mut rows = Vec::new();
    for (label, share) in labels
        .into_iter()
        .take((MAX_ROWS / (1 + parts.len())).max(1))
    {
        rows.push(row(label, share, true));
        rows.extend(
            parts
                .iter()
                .map(|(name, part)| row(name, &part.shares[label], false)),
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
