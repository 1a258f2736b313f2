//! Reads the coders' cells as values of a scale.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use labelmill_codebook::{Cell, CellReader, Kind, Label, Question, Value};
use labelmill_stats::Names;
use labelmill_stats::coders::{Rating, Scale, Unit};

use super::read::Codings;
use super::{AgreeOptions, Level};
use crate::dataset::number;
use crate::figures::{counted, some_of};
use crate::record::{UNCLASSIFIED, UnknownGold, nfc};
use labelmill_codebook::gold_cell::{is_missing_mark, is_program_mark};

/// The distance between every two sets is worked out for each resample.
const MAX_SETS: usize = 2000;

/// What a cell says.
enum Meaning {
    Label(String),
    Point(f64),
    Set(Vec<String>),
    Missing,
    Unknown,
}

/// Equal for the spellings of one label that people type: case, spaces, `1` and `1.0`.
pub fn folded(cell: &str) -> String {
    match number(cell).filter(|number| number.abs() < 1e15) {
        Some(number) => (number + 0.0).to_string(),
        None => nfc(cell)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .to_lowercase(),
    }
}

/// The labels of a set, folded and sorted, where no codebook says what they are.
pub fn members(cell: &str) -> Vec<String> {
    let inside = cell.trim_start_matches('[').trim_end_matches(']');
    let separator = [';', '|'].into_iter().find(|&mark| inside.contains(mark));
    let parts = inside
        .split(separator.unwrap_or(','))
        .map(|part| folded(part.trim().trim_matches(['"', '\''])));
    let mut members: Vec<String> = parts.filter(|part| !part.is_empty()).collect();
    members.sort();
    members.dedup();
    members
}

/// The question, with `--label_set` as its labels where that is given.
fn closed_question(options: &AgreeOptions, level: Level) -> Option<Question> {
    let Some(labels) = &options.read.label_set else {
        return options
            .question
            .clone()
            .filter(|question| question.kind.is_closed());
    };
    let many = Kind::Many {
        min: None,
        max: None,
    };
    let label = |name: &String| Label {
        name: name.clone(),
        ..Label::default()
    };
    Some(Question {
        labels: labels.iter().map(label).collect(),
        ..Question::new(
            "label",
            if level == Level::Set {
                many
            } else {
                Kind::Scale
            },
        )
    })
}

fn meaning(cell: &str, level: Level, closed: Option<&(Question, CellReader)>) -> Meaning {
    let is_ordered = matches!(level, Level::Ordinal | Level::Interval);
    let Some((question, reader)) = closed else {
        return match level {
            _ if cell == UNCLASSIFIED => Meaning::Missing,
            Level::Set if cell == "[]" => Meaning::Set(Vec::new()),
            _ if is_program_mark(cell) || is_ordered && is_missing_mark(cell) => Meaning::Missing,
            Level::Set => Meaning::Set(members(cell)),
            Level::Nominal => Meaning::Label(folded(cell)),
            _ => number(cell).map_or(Meaning::Unknown, Meaning::Point),
        };
    };
    match reader.read(cell, "") {
        Cell::Missing => Meaning::Missing,
        Cell::Unknown(_) if cell == UNCLASSIFIED => Meaning::Missing,
        Cell::Unknown(_) => Meaning::Unknown,
        Cell::Value(Value::Text(label)) if is_ordered => {
            let place = question.label_names().position(|other| other == label);
            place.map_or(Meaning::Unknown, |place| {
                Meaning::Point(question.scale_values()[place])
            })
        }
        Cell::Value(_) if is_ordered => Meaning::Unknown,
        Cell::Value(value) if level == Level::Set => Meaning::Set(value.labels().to_vec()),
        Cell::Value(value) => Meaning::Label(value.cell().into()),
    }
}

/// The scale, and each cell's place in it.
fn scale(meanings: &[Meaning], level: Level) -> Result<(Scale, Vec<Option<usize>>)> {
    let point = |meaning: &Meaning| match meaning {
        Meaning::Point(point) => Some(point + 0.0),
        _ => None,
    };
    let mut points: Vec<f64> = meanings.iter().filter_map(point).collect();
    points.sort_by(f64::total_cmp);
    points.dedup();
    let (mut labels, mut sets) = (Names::default(), BTreeMap::new());
    let place = |meaning: &Meaning| match meaning {
        Meaning::Point(point) => Some(points.partition_point(|other| other < point)),
        Meaning::Label(label) => Some(labels.number(label) as usize),
        Meaning::Set(members) => {
            let mut set: Vec<u32> = members.iter().map(|label| labels.number(label)).collect();
            set.sort_unstable();
            let next = sets.len();
            Some(*sets.entry(set).or_insert(next))
        }
        Meaning::Missing | Meaning::Unknown => None,
    };
    let places: Vec<_> = meanings.iter().map(place).collect();
    ensure!(
        sets.len() <= MAX_SETS,
        "the coders gave more than {MAX_SETS} different sets, too many to compare; merge rare labels"
    );
    let scale = match level {
        Level::Nominal => Scale::Nominal(places.iter().flatten().max().map_or(0, |last| last + 1)),
        Level::Ordinal => Scale::Ordinal(points),
        Level::Interval => Scale::Interval(points),
        Level::Set => {
            let by_place: BTreeMap<usize, Vec<u32>> =
                sets.into_iter().map(|(set, place)| (place, set)).collect();
            Scale::Set(by_place.into_values().collect())
        }
    };
    Ok((scale, places))
}

/// The scale, the ratings of each unit, and notes on the cells that are no ratings.
pub fn rate(
    codings: &Codings,
    options: &AgreeOptions,
    level: Level,
    models: &[usize],
) -> Result<(Scale, Vec<Unit>, Vec<String>)> {
    let closed = closed_question(options, level).map(|question| {
        let reader = CellReader::new(&question, false);
        (question, reader)
    });
    let read = |cell: &str| match cell {
        "" => Meaning::Missing,
        _ => meaning(cell, level, closed.as_ref()),
    };
    let meanings: Vec<Meaning> = (0..)
        .map_while(|cell| codings.cells.get(cell))
        .map(read)
        .collect();
    let (scale, places) = scale(&meanings, level)?;
    let (mut units, mut passed_over) = (Vec::new(), BTreeMap::<&str, u64>::new());
    for coded in &codings.units {
        let mut unit = Unit::new();
        for cell in &coded.cells {
            let (coder, text) = (&codings.coders[cell.coder], codings.cells.text(cell.text));
            let Some(value) = places[cell.text as usize] else {
                let may_skip = options.read.unknown_gold == Some(UnknownGold::Skip)
                    || closed.is_some() && models.contains(&cell.coder);
                if matches!(meanings[cell.text as usize], Meaning::Unknown) && !may_skip {
                    let problem = match closed {
                        Some(_) => "is none of the labels; correct it, or add --unknown_gold skip",
                        None => {
                            "is no number; correct it, or give ordered labels, lowest first, with --label_set"
                        }
                    };
                    bail!(
                        "{coder} gave \"{text}\" for the ID {}, which {problem}",
                        coded.id
                    );
                }
                *passed_over.entry(text).or_default() += 1;
                continue;
            };
            match unit.iter().find(|rating| rating.coder == cell.coder) {
                Some(earlier) => ensure!(
                    earlier.value == value,
                    "{coder} gave two different values for the ID {}; keep one of them",
                    coded.id
                ),
                None => unit.push(Rating {
                    coder: cell.coder,
                    value,
                }),
            }
        }
        units.push(unit);
    }
    let cells: Vec<String> = passed_over
        .into_iter()
        .map(|(text, cells)| format!("{text} ({})", counted(cells, "cell")))
        .collect();
    let cells: Vec<&str> = cells.iter().map(String::as_str).collect();
    let note = (!cells.is_empty()).then(|| {
        format!(
            "Read as not coded: {}. If one is a label, name it in --label_set.",
            some_of(&cells)
        )
    });
    Ok((scale, units, note.into_iter().collect()))
}
