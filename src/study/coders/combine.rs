//! Several coders' sheets as one table of gold labels: the adjudicated label, else the majority's.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use labelmill_tables::names::key;

use super::ADJUDICATED;
use super::blanks::Blanks;
use super::read::{id_column, open, text_layout};
use super::values::{folded, members};
use crate::dataset::{ColumnChoice, PROBABILITY_COLUMN, Row, Source, number, text_key};
use crate::figures::{counted, some_of};
use crate::paths::expand_home;
use crate::study::ReadOptions;
use crate::{ErrorKind, OrKind};
use labelmill_codebook::gold_cell::is_program_mark;

const TRUTH: &str = "truth";

/// What several coders' sheets come to.
#[derive(Clone, Debug)]
pub struct CombinedLabels {
    /// For [`ReadOptions::labels`].
    pub labels: Source,
    /// The IDs that have no label, because the coders tie and nobody has decided.
    pub ties: Vec<String>,
    /// The sheets that were a coder's, and not an adjudicator's.
    pub coders: Vec<Source>,
    /// The labels that an adjudicator gave.
    pub adjudicated: usize,
    sheets: Vec<Source>,
}

impl CombinedLabels {
    /// The files that were read.
    pub fn files(&self) -> impl Iterator<Item = &std::path::Path> {
        self.sheets.iter().filter_map(Source::path)
    }
}

#[derive(Default)]
struct Ballots {
    /// The names of the columns of answers, and of texts.
    columns: Vec<String>,
    text_columns: Vec<String>,
    rows: Vec<Ballot>,
    places: HashMap<String, usize>,
}

#[derive(Default)]
struct Ballot {
    id: String,
    texts: Vec<String>,
    text_key: Option<u64>,
    chance: Option<f64>,
    /// Some coder got as far as this row.
    is_reached: bool,
    /// The coders' answers and the adjudicator's, each with its place in `columns`.
    votes: Vec<(usize, String)>,
    rulings: Vec<(usize, String)>,
}

/// The files that `--gold` names. A name that is no file's may list several, with commas.
pub fn label_sheets(paths: &[std::path::PathBuf]) -> Vec<Source> {
    let listed = |path: &std::path::PathBuf| match path.to_str() {
        Some(list) if !expand_home(path).exists() => list
            .split(',')
            .map(|name| expand_home(name.trim().as_ref()))
            .collect(),
        _ => vec![expand_home(path)],
    };
    paths.iter().flat_map(listed).map(Source::from).collect()
}

/// Combines coders' sheets, and any that `agree` wrote for an adjudicator. A tie is announced and left blank.
pub fn combine_labels(sheets: &[Source], read: &ReadOptions) -> crate::Result<CombinedLabels> {
    let (mut ballots, mut coders) = (Ballots::default(), Vec::new());
    for (place, sheet) in sheets.iter().enumerate() {
        let name = sheet.name().display();
        let file = |source: &Source| source.path().map(crate::paths::resolved);
        if file(sheet).is_some()
            && sheets[..place]
                .iter()
                .any(|other| file(other) == file(sheet))
        {
            return Err(ErrorKind::Usage.error(format!("--gold names {name} twice")));
        }
        let added = ballots.add(sheet, read).with_context(|| name.to_string());
        if added.or_kind(ErrorKind::Input)? {
            coders.push(sheet.clone());
        }
    }
    let names: Vec<_> = sheets
        .iter()
        .map(|sheet| sheet.name().to_string_lossy())
        .collect();
    let adjudicated = ballots.rows.iter().map(|row| row.rulings.len()).sum();
    let (labels, ties) = ballots.count();
    if !ties.is_empty() {
        tracing::warn!(
            "the coders tie on {}, left without a gold label (ID {}); `labelmill agree --disagreements FILE` writes a sheet to settle them",
            counted(ties.len() as u64, "row"),
            some_of(&ties.iter().map(String::as_str).collect::<Vec<_>>())
        );
    }
    Ok(CombinedLabels {
        labels: labels.named(names.join(", ")),
        ties,
        coders,
        adjudicated,
        sheets: sheets.to_vec(),
    })
}

impl Ballots {
    /// Returns whether the sheet is a coder's.
    fn add(&mut self, sheet: &Source, read: &ReadOptions) -> Result<bool> {
        let of_input = ReadOptions {
            sheet: None,
            header_line: None,
            ..read.clone()
        };
        let mut table = open(sheet, &of_input)?;
        let header = table.header().to_vec();
        let id =
            id_column(&table, read)?.context("it has no ID column; name it with --id_column")?;
        let (chance, layout) = (
            table.column(PROBABILITY_COLUMN),
            text_layout(&table, Some(id), read),
        );
        let texts = layout
            .as_ref()
            .map(|layout| layout.shown_columns())
            .unwrap_or_default();
        let ruled = |(column, name): (usize, &String)| match name.strip_suffix(ADJUDICATED)? {
            "" => Some((column, TRUTH.to_owned())),
            question => Some((column, question.strip_suffix('_')?.to_owned())),
        };
        let mut answers: Vec<(usize, String)> =
            header.iter().enumerate().filter_map(ruled).collect();
        let is_coder = answers.is_empty();
        if is_coder {
            let others = (0..header.len()).filter(|column| {
                ![Some(id), chance].contains(&Some(*column)) && !texts.contains(column)
            });
            answers = others
                .map(|column| (column, header[column].clone()))
                .collect();
            let named = read
                .truth_column
                .as_deref()
                .and_then(|name| table.column(name));
            let usual = || {
                ColumnChoice::default()
                    .truth_in(&header)
                    .ok()
                    .flatten()
                    .filter(|_| chance.is_none())
            };
            let only = (header.len() == 2).then(|| 1 - id);
            if let Some(codebook) = &read.codebook {
                let asked = codebook
                    .questions
                    .iter()
                    .map(|question| question.gold_column());
                answers = asked
                    .filter_map(|name| Some((table.column(name)?, name.to_owned())))
                    .collect();
            } else if let Some(truth) = named.or(table.column(TRUTH)).or_else(usual).or(only) {
                answers = vec![(truth, TRUTH.to_owned())];
            }
            if self.text_columns.is_empty() {
                self.text_columns = texts.iter().map(|&column| header[column].clone()).collect();
            }
        }
        let answers: Vec<(usize, usize)> = answers
            .into_iter()
            .map(|(column, name)| (column, self.column(name)))
            .collect();

        let blanks = Blanks::new(read.codebook.as_ref().filter(|_| is_coder), &table);
        let (mut row, mut scratch) = (Row::default(), String::new());
        let (mut seen, mut last_filled) = (Vec::new(), 0);
        while table.read(&mut row)? {
            ensure!(
                !row.get(id).is_empty(),
                "line {} has no ID; fill it in",
                row.line()
            );
            let place = *self
                .places
                .entry(row.get(id).to_owned())
                .or_insert(self.rows.len());
            self.rows
                .resize_with(self.rows.len().max(place + 1), Ballot::default);
            let ballot = &mut self.rows[place];
            row.get(id).clone_into(&mut ballot.id);
            seen.push(place);
            if is_coder && let Some(layout) = &layout {
                let key = text_key(layout.parts(&row, &mut scratch));
                ensure!(
                    key.zip(ballot.text_key)
                        .is_none_or(|(ours, theirs)| ours == theirs),
                    "the ID {} has another text here than in an earlier sheet, so they are not about the same rows",
                    ballot.id
                );
                if ballot.text_key.is_none() && texts.len() == self.text_columns.len() {
                    ballot.text_key = key;
                    ballot.texts = texts
                        .iter()
                        .map(|&column| row.get(column).to_owned())
                        .collect();
                }
            }
            // A sheet that tops up another has the higher chance, which is the one that holds.
            let stated = chance.and_then(|column| number(row.get(column)));
            ballot.chance = stated.into_iter().chain(ballot.chance).reduce(f64::max);
            for &(column, answer) in answers
                .iter()
                .filter(|(column, _)| !blanks.cell(&row, *column).is_empty())
            {
                let list = if is_coder {
                    &mut ballot.votes
                } else {
                    &mut ballot.rulings
                };
                list.push((answer, blanks.cell(&row, column).to_owned()));
                last_filled = seen.len();
            }
        }
        seen[..last_filled]
            .iter()
            .for_each(|&place| self.rows[place].is_reached = true);
        Ok(is_coder)
    }

    fn column(&mut self, name: String) -> usize {
        let known = self
            .columns
            .iter()
            .position(|other| key(other) == key(&name));
        known.unwrap_or_else(|| {
            self.columns.push(name);
            self.columns.len() - 1
        })
    }

    /// The table, and the IDs of ties.
    fn count(self) -> (Source, Vec<String>) {
        let has_chances = self.rows.iter().any(|row| row.chance.is_some());
        let (mut rows, mut ties) = (Vec::new(), Vec::new());
        for mut ballot in self.rows {
            let mut winners: Vec<Option<&str>> = (0..self.columns.len())
                .map(|column| {
                    let has_ruling = ballot.rulings.iter().any(|ruling| ruling.0 == column);
                    let votes = if has_ruling {
                        &ballot.rulings
                    } else {
                        &ballot.votes
                    };
                    winner(
                        votes
                            .iter()
                            .filter(|vote| vote.0 == column)
                            .map(|vote| vote.1.as_str()),
                    )
                })
                .collect();
            if winners.contains(&None) {
                // Beside other answers a blank can mean "none", so the whole row waits for its ruling.
                ties.push(ballot.id.clone());
                winners.fill(None);
            }
            let is_filled = winners.iter().flatten().any(|label| !label.is_empty());
            ballot.texts.resize(self.text_columns.len(), String::new());
            let mut cells = [vec![ballot.id], ballot.texts].concat();
            cells.extend(
                winners
                    .into_iter()
                    .map(|winner| winner.unwrap_or_default().to_owned()),
            );
            cells.extend(has_chances.then(|| {
                ballot
                    .chance
                    .map(|chance| chance.to_string())
                    .unwrap_or_default()
            }));
            rows.push(((!ballot.is_reached, is_filled), cells));
        }
        // As in one sheet, a blank row counts as skipped if it stands above a filled one, and else as not reached.
        rows.sort_by_key(|(order, _)| *order);
        let mut header = [vec!["ID".to_owned()], self.text_columns, self.columns].concat();
        header.extend(has_chances.then(|| PROBABILITY_COLUMN.to_owned()));
        (
            Source::from_rows(header, rows.into_iter().map(|(_, cells)| cells)),
            ties,
        )
    }
}

/// The answer with the most votes; empty if there are none, and `None` for a tie.
fn winner<'a>(votes: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    let meaning = |cell: &str| match cell.contains([';', '|']) {
        true => members(cell).join(";"),
        false => folded(cell),
    };
    // A mark such as NA is no vote against a label, but alone it is left for the label set to judge.
    let is_mark = |cell: &str| cell != "[]" && is_program_mark(cell);
    let has_label = !votes.clone().all(is_mark);
    let mut tally: Vec<(String, &str, usize)> = Vec::new();
    for vote in votes.filter(|vote| !has_label || !is_mark(vote)) {
        let meaning = meaning(vote);
        match tally.iter_mut().find(|entry| entry.0 == meaning) {
            Some(entry) => entry.2 += 1,
            None => tally.push((meaning, vote, 1)),
        }
    }
    tally.sort_by_key(|entry| std::cmp::Reverse(entry.2));
    match &tally[..] {
        [] => Some(""),
        [first, second, ..] if first.2 == second.2 => None,
        [first, ..] => Some(first.1),
    }
}
