//! The methods section of a paper. It states what the files show, and marks the rest for the author.

use labelmill_codebook::Codebook;
use labelmill_stats::answers::{Measure, Measured};
use serde::Deserialize;

use super::{Document, Grid};
use crate::compat::stored::{Metrics, questions};
use crate::figures::{count, counted, range, score};
use crate::json::Object;
use crate::study::{Family, Level, Methods, SampleDesign};

const KRIPPENDORFF: &str = "Krippendorff, K. (2011). Computing Krippendorff's alpha-reliability. University of Pennsylvania.";
const PASSONNEAU: &str = "Passonneau, R. (2006). Measuring agreement on set-valued items (MASI) for semantic and pragmatic annotation. LREC.";
const PPI: &str = "Angelopoulos, A. N., Duchi, J. C., and Zrnic, T. (2023). PPI++: Efficient prediction-powered inference. arXiv:2311.01453.";
const DSL: &str = "Egami, N., Hinck, M., Stewart, B. M., and Wei, H. (2023). Using imperfect surrogates for downstream inference: \
                   Design-based supervised learning for social science applications of large language models. NeurIPS.";

/// The scores that a paper gives.
const SCORES: [(Measure, &str); 12] = [
    (Measure::Accuracy, "Accuracy"),
    (Measure::ExactMatch, "Exact match"),
    (Measure::MicroF1, "Micro F1"),
    (Measure::MacroF1, "Macro F1"),
    (Measure::CohenKappa, "Cohen's kappa"),
    (Measure::QuadraticKappa, "Quadratic kappa"),
    (Measure::Mae, "Mean absolute error"),
    (Measure::Pearson, "Pearson's r"),
    (Measure::Spearman, "Spearman's rho"),
    (Measure::TokenF1, "Token F1"),
    (Measure::ExactF1, "Exact span F1"),
    (Measure::OverlapF1, "Span F1 by character"),
];

fn for_author(what: &str) -> String {
    format!("[AUTHOR: {what}]")
}

/// Words what `study::methods` gathered.
pub fn methods_section(found: &Methods) -> Document {
    let (mut document, mut references) = (Document::default(), Vec::new());
    document.heading("Methods");
    document.paragraph(for_author(
        "where the texts come from, and how they were selected.",
    ));
    labelling(&mut document, &found.metrics);
    codebook(&mut document, found.codebook.as_ref(), &found.metrics);
    validation(&mut document, found, &mut references);
    estimation(&mut document, found, &mut references);
    if !references.is_empty() {
        document.heading("References");
        references.sort_unstable();
        references.dedup();
        references
            .into_iter()
            .for_each(|reference| document.paragraph(reference));
    }
    document.csv = scores(&found.metrics);
    document.json = serde_json::json!(found);
    document.json["text"] = document.text().into();
    document
}

fn labelling(document: &mut Document, metrics: &Object) {
    document.heading("Labelling");
    let mut sentences = super::methods::how_it_was_made(metrics);
    let run = Metrics::from(metrics);
    if run.model_details.provider.get().is_none() && run.models().is_empty() {
        sentences.push(for_author(
            "the model and its version, the dates, the prompt and the settings; this table has no log that shows them.",
        ));
    } else {
        let outcomes = &run.outcomes;
        if outcomes.total.is_some() && outcomes.errors.sum() == 0 && outcomes.unusable.sum() == 0 {
            sentences.push("No row ended in a failure.".into());
        }
        sentences.push(for_author(
            "any other models or prompts that were tried, and how this one was chosen.",
        ));
    }
    document.paragraph(sentences.join(" "));
}

fn codebook(document: &mut Document, codebook: Option<&Codebook>, metrics: &Object) {
    document.heading("Codebook");
    let prompt = Metrics::from(metrics)
        .run_config
        .system_prompt
        .as_str()
        .to_owned();
    let instructions = codebook.map_or("", |codebook| &codebook.instructions);
    for (what, text) in [
        ("system prompt was", prompt.as_str()),
        ("instructions were", instructions),
    ] {
        if !text.trim().is_empty() {
            document.paragraph(format!("The {what}: “{}”", text.trim()));
        }
    }
    let Some(codebook) = codebook else {
        document.paragraph(for_author(
            "the labels and their definitions; the files hold no list of them.",
        ));
        return;
    };
    if !codebook.tuned_on.is_empty() {
        document.paragraph(format!(
            "A language model rewrote the instructions and definitions from mistakes on {} with gold labels. Those \
             are left out of all scores. {}",
            counted(codebook.tuned_on.len() as u64, "text"),
            for_author("that model, and the result of the test.")
        ));
    }
    for question in &codebook.questions {
        let mut text = match (codebook.questions.len(), question.name.as_str()) {
            (1, "label") => format!(
                "Each row was to get one of {}.",
                counted(question.labels.len() as u64, "label")
            ),
            (_, name) => format!(
                "Question {name} ({}). {}",
                question.kind.name(),
                question.wording
            ),
        };
        if let Some(on) = &question.only_if {
            text += &format!(
                " It applied only where {} was {}.",
                on.question,
                on.labels.join(" or ")
            );
        }
        if question
            .labels
            .iter()
            .any(|label| !label.definition.is_empty())
        {
            document.paragraph(text.trim());
            let mut labels = Grid::new(["Label", "Definition"]);
            question
                .labels
                .iter()
                .for_each(|label| labels.row([&label.name, &label.definition]));
            document.table(labels);
        } else if question.labels.is_empty() {
            document.paragraph(text.trim());
        } else {
            let names: Vec<&str> = question.label_names().collect();
            let definitions = for_author("their definitions.");
            document.paragraph(format!(
                "{} The labels were: {}. {definitions}",
                text.trim(),
                names.join(", ")
            ));
        }
    }
}

fn sample_sentence(sample: Option<SampleDesign>) -> String {
    let Some(SampleDesign {
        rows,
        chances: [low, high],
    }) = sample
    else {
        return for_author(
            "how the rows with gold labels were chosen; the files record no chances for them.",
        );
    };
    let chance = |chance: f64| {
        format!(
            "{chance:.*}",
            (2.0 - chance.log10().floor()).clamp(0.0, 12.0) as usize
        )
    };
    let start = format!(
        "A random sample of {} was drawn for validation",
        counted(rows as u64, "row")
    );
    if chance(low) == chance(high) {
        return format!("{start}, each with a probability of {}.", chance(low));
    }
    format!(
        "{start}, with known probabilities from {} to {}; rows are weighted by the inverse of theirs. {}",
        chance(low),
        chance(high),
        for_author("what the probabilities depended on.")
    )
}

fn validation(document: &mut Document, found: &Methods, references: &mut Vec<&str>) {
    document.heading("Validation");
    let scores = scores(&found.metrics);
    if scores.rows.is_empty() {
        document.paragraph(for_author(
            "how the labels were checked. The files hold no gold labels: draw a sample with labelmill review, and give it to --gold.",
        ));
        return;
    }
    let mut sentences = vec![
        sample_sentence(found.sample),
        for_author(
            "who gave the gold labels, their training, and whether they saw the model's answers.",
        ),
    ];
    for agreement in &found.agreement {
        let start = agreement
            .question
            .as_ref()
            .map(|name| format!("For {name}, "));
        sentences.push(start.unwrap_or_default() + &super::coders::alpha_sentence(agreement));
        references.push(KRIPPENDORFF);
        references.extend((agreement.level == Level::Set).then_some(PASSONNEAU));
    }
    if let Some([adjudicated, tied]) = found
        .adjudicated_and_tied
        .map(|counts| counts.map(|count| count as u64))
    {
        sentences.push(format!(
            "The gold label is the adjudicated one ({}), or else that of most coders; {} left tied, with none.",
            counted(adjudicated, "label"),
            counted(tied, "row") + if tied == 1 { " was" } else { " were" }
        ));
    }
    let clusters = Metrics::from(&found.metrics)
        .interval_method
        .and_then(|method| method.cluster_by);
    sentences.push(format!(
        "The table compares the model's answers with the gold labels{}.",
        clusters
            .map(|column| format!(", with intervals clustered by {column}"))
            .unwrap_or_default()
    ));
    document.paragraph(sentences.join(" "));
    document.table(scores);
}

fn scores(metrics: &Object) -> Grid {
    let mut grid = Grid::new(["Question", "Gold rows", "Measure", "Value", "95% interval"]);
    let mut all: Vec<_> = questions(metrics)
        .into_iter()
        .map(|question| (question.name, question.measured))
        .collect();
    if all.is_empty() {
        all.push(("label", Measured::deserialize(metrics).unwrap_or_default()));
    }
    for (name, found) in all {
        for (measure, title) in SCORES {
            if let value @ Some(_) = found.values.get(measure) {
                grid.row([
                    name.into(),
                    count(found.scored),
                    title.into(),
                    score(value),
                    range(found.intervals.get(measure)),
                ]);
            }
        }
    }
    grid
}

fn estimation(document: &mut Document, found: &Methods, references: &mut Vec<&str>) {
    if found.estimator.is_none() && found.regression.is_none() {
        return;
    }
    document.heading("Estimation");
    if let Some(method) = found.estimator {
        document.paragraph(format!(
            "{} Shares were corrected for the model's errors by prediction-powered inference ({method}; Angelopoulos, \
             Duchi and Zrnic 2023), which combines its labels on all rows with the gold labels. Intervals are at the 95% level.",
            for_author("keep this paragraph if the paper gives shares from labelmill estimate.")
        ));
        references.push(PPI);
    }
    if let Some(regression) = &found.regression {
        let family = if regression.family == Family::Logit {
            "logistic"
        } else {
            "linear"
        };
        let mut text = format!(
            "The {family} regression {} was fitted by design-based supervised learning (Egami et al. 2023), with a \
             prediction that was learnt from the gold rows by cross-fitted ridge regression. It used {} and {}. {} \
             Tests are two-sided.",
            regression.formula,
            counted(regression.rows as u64, "row"),
            counted(regression.labelled as u64, "gold label"),
            super::regression::conventions(regression)
        );
        if regression.dropped > 0 {
            text += &format!(
                " Rows with a missing value were left out ({}).",
                count(regression.dropped as u64)
            );
        }
        document.paragraph(text);
        references.push(DSL);
    }
    document.paragraph(format!(
        "These figures were computed with labelmill {}.",
        env!("CARGO_PKG_VERSION")
    ));
}
