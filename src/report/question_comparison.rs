//! Runs set side by side, question by question.

use serde_json::json;

use super::{Document, Grid, comparison};
use crate::figures::{counted, p_value, range, score, unrounded};
use crate::study::{AnswerFigures, Comparison};

/// The report on what `study::compare` found.
pub fn comparisons(found: &[Comparison]) -> Document {
    let mut whole = Document::default();
    whole.csv = Grid::new([
        "question",
        "a",
        "b",
        "measure",
        "difference",
        "low",
        "high",
        "holm_p",
        "winner",
    ]);
    whole.json = json!({});
    for one in found {
        let Some(question) = one.question() else {
            let mut document = comparison(&one.figures());
            document.json["questions"] = json!({"label": document.json});
            return document;
        };
        let mut line = |[a, b]: [&str; 2],
                        measure: &str,
                        gap: Option<f64>,
                        ends: Option<[f64; 2]>,
                        holm_p: Option<f64>,
                        winner: &Option<String>| {
            let figures = [
                gap,
                ends.map(|ends| ends[0]),
                ends.map(|ends| ends[1]),
                holm_p,
            ]
            .map(unrounded);
            let names = [&question.name, a, b, measure].map(str::to_owned);
            whole.csv.row(
                names
                    .into_iter()
                    .chain(figures)
                    .chain([winner.clone().unwrap_or_default()]),
            );
        };
        let mut part = match one.answer_figures() {
            Some(figures) => {
                let key = json!(figures.measure);
                for pair in &figures.pairs {
                    let gap = pair
                        .differences
                        .0
                        .get(&figures.measure)
                        .copied()
                        .unwrap_or_default();
                    line(
                        [&pair.a, &pair.b],
                        key.as_str().unwrap_or_default(),
                        gap.difference,
                        gap.interval,
                        pair.holm_p,
                        &pair.winner,
                    );
                }
                answers(&figures)
            }
            None => {
                let figures = one.figures();
                for pair in &figures.pairs {
                    let gap = &pair.figures;
                    line(
                        [&pair.a, &pair.b],
                        "accuracy",
                        gap.accuracy_difference,
                        gap.interval,
                        gap.holm_p,
                        &pair.winner,
                    );
                }
                comparison(&figures)
            }
        };
        part.json["type"] = question.kind.name().into();
        whole.json["questions"][&question.name] = part.json.take();
        whole.append(&question.name, part);
    }
    whole
}

fn answers(found: &AnswerFigures) -> Document {
    let (mut document, measure) = (Document::default(), found.measure);
    document.heading(format!(
        "{} runs compared on {}",
        found.runs.len(),
        counted(found.rows, "scored row")
    ));
    let mut scores = Grid::default();
    for run in found.runs.iter().filter(|_| found.rows > 0) {
        let others = || {
            run.scores
                .values
                .0
                .iter()
                .filter(|(other, _)| **other != measure)
        };
        let names = ["Run", measure.title(), "95% interval"]
            .into_iter()
            .chain(others().map(|(other, _)| other.title()));
        scores.header = names.map(str::to_owned).collect();
        let first = [
            run.name.clone(),
            score(run.scores.values.get(measure)),
            range(run.scores.intervals.get(measure)),
        ];
        scores.row(
            first
                .into_iter()
                .chain(others().map(|(_, value)| score(*value))),
        );
    }
    document.table(scores);
    let mut gaps = Grid::new([
        "A",
        "B",
        "B minus A",
        "95% interval",
        if found.pairs.len() > 1 { "Holm p" } else { "p" },
    ]);
    let mut verdicts = Vec::new();
    for pair in &found.pairs {
        let (a, b, gap) = (
            &pair.a,
            &pair.b,
            pair.differences
                .0
                .get(&measure)
                .copied()
                .unwrap_or_default(),
        );
        gaps.row([
            a.clone(),
            b.clone(),
            score(gap.difference),
            range(gap.interval),
            p_value(pair.holm_p),
        ]);
        verdicts.push(match &pair.winner {
            Some(winner) => format!(
                "Winner: {winner} beats {} by {} ({}).",
                if winner == a { b } else { a },
                score(gap.difference.map(f64::abs)),
                measure.title()
            ),
            None => format!("The data cannot tell whether {a} or {b} is better."),
        });
    }
    document.table(gaps);
    let notes = found
        .warnings
        .iter()
        .map(|warning| format!("Note: {warning}"));
    verdicts
        .into_iter()
        .chain(notes)
        .for_each(|sentence| document.paragraph(sentence));
    document.json = json!(found);
    document
}
