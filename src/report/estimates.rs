//! Corrected label shares, as a report.

use super::{Document, Grid};
use crate::figures::{count, group_name, p_value, unrounded};
use crate::study::{AcrossRuns, Estimates, LabelShare};

/// The report on what `study::estimate` found.
pub fn estimates(found: &Estimates) -> Document {
    let mut whole = Document::default();
    match &found.questions.0[..] {
        [] => whole = of_question(found, true),
        [(name, only)] if name == "label" => whole = of_question(only, true),
        questions => {
            for (place, (name, question)) in questions.iter().enumerate() {
                let mut part = of_question(question, place == 0);
                let Grid { header, rows } = std::mem::take(&mut part.csv);
                whole.csv.header = [header, vec!["question".into()]].concat();
                rows.iter()
                    .for_each(|row| whole.csv.row(row.iter().chain([name])));
                whole.append(name, part);
            }
        }
    }
    whole.json = serde_json::json!(found);
    whole
}

/// How the figures of a question are named and written.
#[derive(Clone, Copy)]
struct Style {
    is_mean: bool,
}

impl Style {
    fn of(found: &Estimates) -> Self {
        Self {
            is_mean: found.all.mean.is_some(),
        }
    }

    /// The headings of the first column, and of the model's own figure.
    fn headings(self) -> [&'static str; 2] {
        if self.is_mean {
            ["Figure", "Model's mean"]
        } else {
            ["Label", "Model's count"]
        }
    }

    fn number(self, value: f64) -> String {
        if self.is_mean {
            format!("{value:.3}")
        } else {
            percent(value)
        }
    }

    fn interval(self, ends: Option<[f64; 2]>) -> String {
        ends.map_or("n/a".into(), |ends| {
            ends.map(|end| self.number(end)).join(" to ")
        })
    }

    fn figures(self, share: &LabelShare) -> [String; 3] {
        [
            self.number(share.naive),
            share
                .estimate
                .map_or("n/a".into(), |value| self.number(value)),
            self.interval(share.interval),
        ]
    }
}

fn of_question(found: &Estimates, explains: bool) -> Document {
    let (mut document, all, style) = (Document::default(), &found.all, Style::of(found));
    let [label, naive] = style.headings();
    document.heading(format!(
        "{} in {} rows, corrected with {} gold labels ({})",
        if style.is_mean {
            "The mean"
        } else {
            "Label shares"
        },
        count((all.labelled + all.unlabelled) as u64),
        count(all.labelled as u64),
        found.method
    ));
    let mut shares = Grid::new([
        label,
        naive,
        "Estimate",
        "95% interval",
        "Gold alone",
        "Model is worth (rows)",
        "More needed (rows)",
    ]);
    let whole = |rows: Option<u64>| rows.map_or("n/a".into(), count);
    for (label, share) in all.entries() {
        let more = [
            style.interval(share.gold_only_interval),
            whole(share.model_worth_gold_rows),
            whole(share.more_gold_rows_needed.map(|rows| rows as u64)),
        ];
        shares.row(
            [label.to_owned()]
                .into_iter()
                .chain(style.figures(share))
                .chain(more),
        );
    }
    document.table(shares);
    if explains {
        document.paragraph("\"Model is worth\": the further gold rows that it would take to be as precise without the model.");
        document.paragraph(format!(
        "\"More needed\": the further gold rows for an interval {} wide (--width); n/a if the corpus is too small.",
        percent(found.wanted_width)));
    }
    groups(&mut document, found);
    if let Some(verdict) = &found.across_runs {
        across_runs(&mut document, found, verdict);
    }
    let mut notes: Vec<String> = Vec::new();
    for run in runs(found) {
        for note in notes_of(run) {
            let is_shared = runs(found)
                .iter()
                .all(|other| notes_of(other).any(|theirs| theirs == note));
            let note = if is_shared {
                note.clone()
            } else {
                format!("In {}: {note}", run.source_output_csv)
            };
            notes.extend(Some(note).filter(|note| !notes.contains(note)));
        }
    }
    if !notes.is_empty() {
        document.heading("Before you rely on this");
        notes.into_iter().for_each(|note| document.paragraph(note));
    }
    document.csv = flat(found);
    document
}

fn notes_of(run: &Estimates) -> impl Iterator<Item = &String> {
    run.assumptions.iter().chain(&run.warnings)
}

fn runs(found: &Estimates) -> &[Estimates] {
    if found.runs.is_empty() {
        std::slice::from_ref(found)
    } else {
        &found.runs
    }
}

fn groups(document: &mut Document, found: &Estimates) {
    let Some(column) = &found.group_by else {
        return;
    };
    let style = Style::of(found);
    let [label, naive] = style.headings();
    let mut shares = Grid::new([
        label,
        column,
        "Gold rows",
        naive,
        "Estimate",
        "95% interval",
    ]);
    for label in found.all.entries().into_keys() {
        for (name, group) in found.by_group.iter().flatten() {
            let start = [
                label.to_owned(),
                group_name(name),
                count(group.labelled as u64),
            ];
            shares.row(
                start
                    .into_iter()
                    .chain(style.figures(group.entries()[label])),
            );
        }
    }
    document.section(format!("By {column}"), shares);
    let mut gaps = Grid::new([label, "Groups", naive, "Estimate", "95% interval", "Holm p"]);
    for gap in found.differences.iter().flatten() {
        gaps.row([
            gap.label.clone(),
            pair(&gap.a, &gap.b),
            style.number(gap.naive),
            style.number(gap.estimate),
            style.interval(Some(gap.interval)),
            p_value(Some(gap.holm_p)),
        ]);
    }
    document.section(
        if style.is_mean {
            "Differences between groups"
        } else {
            "Differences between groups, in percentage points"
        },
        gaps,
    );
}

fn across_runs(document: &mut Document, found: &Estimates, verdict: &AcrossRuns) {
    let style = Style::of(found);
    let [label, naive] = style.headings();
    let mut shares = Grid::new([label, "Run", naive, "Estimate", "95% interval"]);
    for label in found.all.entries().into_keys() {
        for run in &found.runs {
            let start = [label.to_owned(), run.source_output_csv.clone()];
            shares.row(
                start
                    .into_iter()
                    .chain(style.figures(run.all.entries()[label])),
            );
        }
    }
    document.section("Across runs (the tables above are from the first)", shares);
    if verdict.holds {
        let has_differences = found
            .differences
            .as_ref()
            .is_some_and(|all| !all.is_empty());
        let groups = if has_differences {
            ", and every difference between groups gets the same verdict"
        } else {
            ""
        };
        document.paragraph(format!(
            "The conclusions hold across the runs: each label's intervals overlap{groups}."
        ));
        return;
    }
    document.paragraph("The conclusions do not hold across the runs, so report all of them:");
    for label in &verdict.disputed_shares {
        document.paragraph(format!(
            "The intervals for {label} have no value in common."
        ));
    }
    for gap in &verdict.disputed_differences {
        document.paragraph(format!(
            "{}, {}, run by run: {}.",
            gap.label,
            pair(&gap.a, &gap.b),
            gap.verdicts.join(", ")
        ));
    }
}

/// A row for each share and each difference, of every run, unrounded.
fn flat(found: &Estimates) -> Grid {
    let mut grid = Grid::new([
        "run",
        "label",
        "group",
        "minus_group",
        "labelled",
        "unlabelled",
        "naive",
        "estimate",
        "low",
        "high",
        "gold_only_low",
        "gold_only_high",
        "model_worth_gold_rows",
        "more_gold_rows_needed",
        "p_value",
        "holm_p",
    ]);
    let ends = |ends: Option<[f64; 2]>| [0, 1].map(|end| unrounded(ends.map(|ends| ends[end])));
    let blanks = || [String::new(), String::new()];
    for run in runs(found) {
        let groups = run
            .by_group
            .iter()
            .flatten()
            .map(|(name, group)| (group_name(name), group));
        for (name, group) in [(String::new(), &run.all)].into_iter().chain(groups) {
            for (label, share) in group.entries() {
                grid.row(
                    [
                        [run.source_output_csv.clone(), label.to_owned()],
                        [name.clone(), String::new()],
                        [group.labelled, group.unlabelled].map(|rows| rows.to_string()),
                        [Some(share.naive), share.estimate].map(unrounded),
                        ends(share.interval),
                        ends(share.gold_only_interval),
                        [
                            unrounded(share.model_worth_gold_rows),
                            unrounded(share.more_gold_rows_needed),
                        ],
                        blanks(),
                    ]
                    .concat(),
                );
            }
        }
        for gap in run.differences.iter().flatten() {
            grid.row(
                [
                    [run.source_output_csv.clone(), gap.label.clone()],
                    [group_name(&gap.a), group_name(&gap.b)],
                    blanks(),
                    [gap.naive, gap.estimate].map(Some).map(unrounded),
                    ends(Some(gap.interval)),
                    ends(Some(gap.gold_only_interval)),
                    blanks(),
                    [gap.p_value, gap.holm_p].map(Some).map(unrounded),
                ]
                .concat(),
            );
        }
    }
    grid
}

fn pair(a: &str, b: &str) -> String {
    format!("{} minus {}", group_name(a), group_name(b))
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
