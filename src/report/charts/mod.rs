//! Figures for a paper, each as a PNG and an SVG, drawn from a run's metrics.

mod canvas;
mod cascade;
mod coefficients;
mod font;
mod heatmap;
mod reliability;
mod shares;

use std::path::Path;

use anyhow::Result;

use crate::compat::stored::{Matrix, Metrics};
use crate::json::Object;

/// Draws the confusion matrix, unless no row had a gold label.
pub fn heatmap(metrics: &Object, png: &Path) -> Result<()> {
    heatmap::draw(metrics).map_or(Ok(()), |canvas| canvas.save(png))
}

/// Whether [`heatmap`] has anything to draw.
pub fn has_heatmap(metrics: &Object) -> bool {
    !Matrix::from(metrics).cells().is_empty()
}

/// Draws a cascade's saving against its agreement, if it has tested a sample.
pub fn cascade(metrics: &Object, png: &Path) -> Result<()> {
    cascade::draw(metrics).map_or(Ok(()), |canvas| canvas.save(png))
}

/// Draws the reliability diagram, or says why there is none.
pub fn reliability(metrics: &Object, png: &Path) -> Result<()> {
    let Some(canvas) = reliability::draw(metrics) else {
        tracing::warn!("no calibration chart: no row has both a gold label and a confidence");
        return Ok(());
    };
    canvas.save(png)
}

/// Draws the corrected label shares that `study::estimate` found.
pub fn shares(found: &crate::study::Estimates, png: &Path) -> Result<()> {
    // Of several questions, the first that has shares.
    let questions = found.questions.0.iter().map(|(_, question)| question);
    let found = [found]
        .into_iter()
        .chain(questions)
        .find(|one| !one.all.shares.is_empty());
    let found = found.ok_or_else(|| {
        crate::ErrorKind::Usage.error("only a choice or a many question has shares to draw")
    })?;
    shares::draw(found).save(png)
}

/// Draws the coefficients that `study::regress` found.
pub fn coefficients(found: &crate::study::Regression, png: &Path) -> Result<()> {
    coefficients::draw(found).save(png)
}

/// "model on task", or as much of that as the metrics know.
fn run_name(metrics: &Object) -> Option<String> {
    let run = Metrics::from(metrics);
    let models = run.models().join(" and ");
    match (
        Some(&*models).filter(|models| !models.is_empty()),
        run.run_config.task_name.get(),
    ) {
        (Some(model), Some(task)) => Some(format!("{model} on {task}")),
        (model, task) => model.or(task).map(str::to_owned),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::{Value, json};

    use super::*;

    /// The SVG, after checking that the PNG beside it decodes to the same size.
    fn drawn(chart: fn(&Object, &Path) -> Result<()>, metrics: Value) -> Option<String> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("gpt-4.1__chart.png");
        chart(metrics.as_object().unwrap(), &path).unwrap();
        let svg = fs::read_to_string(folder.path().join("gpt-4.1__chart.svg")).ok()?;
        let png = png::Decoder::new(std::io::Cursor::new(fs::read(path).unwrap()))
            .read_info()
            .unwrap();
        assert!(svg.contains(&format!(
            "viewBox=\"0 0 {} {}\"",
            png.info().width,
            png.info().height
        )));
        Some(svg)
    }

    #[test]
    fn labels_stay_text_in_a_dense_matrix() {
        let (a, b) = ("<script>&\u{1}", "řeč λόγος");
        let metrics =
            json!({"labels": [a, b], "confusion_matrix": {a: {a: 1203, b: 7}, b: {a: 0, b: 40}}});
        let svg = drawn(heatmap, metrics).unwrap();
        assert!(svg.contains("&lt;script&gt;&amp;") && !svg.contains('\u{1}') && svg.contains(b));
        assert!(svg.contains("1,250 rows, 2 labels"));
    }

    #[test]
    fn thousands_of_labels_give_a_page_sized_figure_that_names_the_worst_confusion() {
        let labels: Vec<String> = (0..5000).map(|i| format!("lemma{i}")).collect();
        let mut cells: Vec<[u32; 3]> = (0..5000).map(|i| [i, i, 2]).collect();
        cells.extend([[4000, 17, 9], [5000, 0, 1]]);
        let svg = drawn(
            heatmap,
            json!({"labels": labels, "confusion_matrix_sparse": cells}),
        )
        .unwrap();
        assert!(svg.contains("lemma4000 \u{200e}→ lemma17") && svg.contains("9 of 11"));
        assert!(svg.len() < 100_000);
    }

    #[test]
    fn the_reliability_diagram_states_its_rows_and_error() {
        let bin = json!({"low": 0.9, "high": 1, "count": 20, "confidence": 1, "accuracy": 0.5, "interval": [0.3, 0.7]});
        let metrics = json!({"calibration_bins": [bin], "calibration_metrics": {"ece": 0.5}});
        assert!(
            drawn(reliability, metrics)
                .unwrap()
                .contains("20 rows, ECE 0.500")
        );
    }

    #[test]
    fn without_gold_labels_nothing_is_drawn() {
        assert_eq!(
            drawn(heatmap, json!({"label_metrics_available": false})),
            None
        );
        assert_eq!(drawn(reliability, json!({"calibration_bins": []})), None);
    }
}
