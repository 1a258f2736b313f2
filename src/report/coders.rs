//! Agreement among coders, as a report.

use super::{Document, Grid};
use crate::figures::{count, counted, p_value, range, score, unrounded};
use crate::study::{CoderAgreement, Level};

/// The report on what `study::agree` found, for one question or for each of a codebook's.
pub fn agreement(found: &[CoderAgreement]) -> Document {
    let mut document = Document::default();
    found
        .iter()
        .for_each(|found| describe(&mut document, found));
    document.csv = flat(found);
    document.json = match found {
        [only] => serde_json::json!(only),
        _ => serde_json::json!({}),
    };
    for found in found {
        if let Some(name) = &found.question {
            document.json["questions"][name] = serde_json::json!(found);
        }
    }
    document
}

pub(super) fn alpha_sentence(found: &CoderAgreement) -> String {
    let level = match found.level {
        Level::Nominal => "nominal",
        Level::Ordinal => "ordinal",
        Level::Interval => "interval",
        Level::Set => "sets, by MASI distance",
    };
    let people = found
        .coders
        .0
        .iter()
        .filter(|(_, coder)| !coder.is_model)
        .count();
    let interval = found
        .alpha_interval
        .map(|ends| format!(" (95% interval {})", range(Some(ends))));
    format!(
        "Krippendorff's alpha ({level}) among {} is {}{}, on the {} that two or more of them coded.",
        counted(people as u64, "coder"),
        score(found.alpha),
        interval.unwrap_or_default(),
        counted(found.units as u64, "unit")
    )
}

fn describe(document: &mut Document, found: &CoderAgreement) {
    let question = found.question.as_ref().map(|name| format!(" on {name}"));
    document.heading(format!(
        "Agreement among coders{}",
        question.unwrap_or_default()
    ));
    document.paragraph(alpha_sentence(found));
    let mut coders = Grid::new(["Coder", "Units", "Alpha without"]);
    for (name, coder) in &found.coders.0 {
        let name = if coder.is_model {
            format!("{name} (model)")
        } else {
            name.clone()
        };
        coders.row([name, count(coder.units as u64), score(coder.alpha_without)]);
    }
    document.table(coders);

    let is_ordered = matches!(found.level, Level::Ordinal | Level::Interval);
    let columns = if is_ordered { 7 } else { 5 };
    let names = [
        "Coder",
        "With",
        "Units",
        "Equal",
        "Kappa",
        "Linear kappa",
        "Quadratic kappa",
    ];
    let mut pairs = Grid::new(names.into_iter().take(columns));
    for pair in &found.pairs {
        let start = [pair.a.clone(), pair.b.clone(), count(pair.units as u64)];
        let figures = [
            Some(pair.agreement),
            pair.kappa,
            pair.linear_kappa,
            pair.quadratic_kappa,
        ];
        pairs.row(start.into_iter().chain(figures.map(score)).take(columns));
    }
    document.section("Each two coders", pairs);

    for (model, test) in &found.alt_test {
        document.heading(format!("May {model} replace a coder?"));
        document.paragraph(format!(
            "It {} the alternative annotator test at epsilon {}: its winning rate is {} (0.5 is needed), and its advantage probability {}.",
            if test.passed { "passes" } else { "fails" },
            test.epsilon,
            score(Some(test.winning_rate)),
            score(Some(test.advantage_probability))
        ));
        let mut duels = Grid::new(["Against", "Units", "Advantage", "p", "Model wins"]);
        for duel in &test.coders {
            duels.row([
                duel.coder.clone(),
                count(duel.units as u64),
                score(Some(duel.advantage_probability)),
                p_value(Some(duel.p_value)),
                if duel.model_wins { "yes" } else { "no" }.into(),
            ]);
        }
        document.table(duels);
    }
    if !found.warnings.is_empty() {
        document.heading("Before you rely on this");
        found
            .warnings
            .iter()
            .for_each(|note| document.paragraph(note));
    }
}

/// A row for each figure, unrounded.
fn flat(found: &[CoderAgreement]) -> Grid {
    let mut grid = Grid::new([
        "question", "name", "a", "b", "units", "value", "low", "high",
    ]);
    for found in found {
        let mut add = |name: &str, [a, b]: [&str; 2], units: Option<usize>, value: Option<f64>| {
            let ends = found.alpha_interval.filter(|_| name == "alpha");
            let [low, high] = [0, 1].map(|end| ends.map(|ends| ends[end]));
            let names =
                [found.question.as_deref().unwrap_or_default(), name, a, b].map(str::to_owned);
            if value.is_some() {
                grid.row(
                    names
                        .into_iter()
                        .chain([unrounded(units)])
                        .chain([value, low, high].map(unrounded)),
                );
            }
        };
        add("alpha", ["", ""], Some(found.units), found.alpha);
        for (name, coder) in &found.coders.0 {
            add("alpha_without", [name, ""], None, coder.alpha_without);
        }
        for pair in &found.pairs {
            let names = ["agreement", "kappa", "linear_kappa", "quadratic_kappa"];
            let figures = [
                Some(pair.agreement),
                pair.kappa,
                pair.linear_kappa,
                pair.quadratic_kappa,
            ];
            for (name, value) in names.into_iter().zip(figures) {
                add(name, [&pair.a, &pair.b], Some(pair.units), value);
            }
        }
        for (model, test) in &found.alt_test {
            add("winning_rate", [model, ""], None, Some(test.winning_rate));
            add(
                "advantage_probability",
                [model, ""],
                None,
                Some(test.advantage_probability),
            );
        }
    }
    grid
}
