//! The scores of a codebook's questions.

use labelmill_stats::answers::{Measure, Measured};
use serde::Deserialize;
use serde_json::Value;

use super::{Document, Grid};
use crate::figures::{count, group_name, range, score};
use crate::json::{Object, at, members, plain};

/// A choice's scores that a summary shows.
const OF_A_CHOICE: [Measure; 3] = [Measure::Accuracy, Measure::MacroF1, Measure::CohenKappa];

/// A line for each score of each question.
pub fn scores(questions: &[(&String, &Object)]) -> Grid {
    let mut grid = Grid::new(["Question", "Scored", "Measure", "Score", "95% interval"]);
    for (name, question) in questions {
        let found = Measured::deserialize(*question).unwrap_or_default();
        let mut start = [
            format!("{name} ({})", plain(at(question, "type"))),
            count(found.scored),
        ];
        let is_choice = at(question, "type") == "choice";
        for (&measure, &value) in &found.values.0 {
            if !is_choice || OF_A_CHOICE.contains(&measure) {
                let figures = [
                    measure.title().into(),
                    score(value),
                    range(found.intervals.get(measure)),
                ];
                grid.row(std::mem::take(&mut start).into_iter().chain(figures));
            }
        }
    }
    grid
}

/// A table of the labels or groups in `entries`, with an interval for the measures of `with_interval`.
pub fn parts(
    document: &mut Document,
    heading: String,
    names: [&str; 2],
    entries: &Value,
    with_interval: fn(Measure) -> bool,
) {
    let mut grid = Grid::default();
    for (name, entry) in members(entries) {
        let found = Measured::deserialize(entry).unwrap_or_default();
        grid.header = names.map(str::to_owned).into();
        let mut cells = vec![
            group_name(name),
            count(found.support.unwrap_or(found.scored)),
        ];
        for (&measure, &value) in &found.values.0 {
            grid.header.push(measure.title().into());
            cells.push(score(value));
            if with_interval(measure) {
                grid.header.push("95% interval".into());
                cells.push(range(found.intervals.get(measure)));
            }
        }
        grid.row(cells);
    }
    document.section(heading, grid);
}
