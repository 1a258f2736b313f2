//! Turns a benchmark's rows into the one table of tasks that a run reads.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};
use xxhash_rust::xxh3::xxh3_128;

use super::registry::Entry;
use crate::dataset::{CellWriter, Form, Row, Table, TableOptions};

const PICTURED_PROBLEM: &str = "The question and its options are in the picture.";

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub id: String,
    pub problem: String,
    pub answer: String,
    pub category: String,
    /// Of the files of a task in a container.
    pub digest: String,
    /// Files, from the folder of the table.
    pub pictures: Vec<String>,
}

/// The table's columns of pictures.
pub fn picture_columns(tasks: &[Task]) -> Vec<String> {
    let most = tasks
        .iter()
        .map(|task| task.pictures.len())
        .max()
        .unwrap_or(0);
    (1..=most)
        .map(|number| format!("picture_{number}"))
        .collect()
}

/// The table as CSV. `category` and `task_digest` are columns only if some task has one.
pub fn table(tasks: &[Task]) -> Vec<u8> {
    fn cells(task: &Task) -> [&str; 5] {
        [
            &task.id,
            &task.problem,
            &task.answer,
            &task.category,
            &task.digest,
        ]
    }
    let is_used =
        |column: &usize| *column < 3 || tasks.iter().any(|task| !cells(task)[*column].is_empty());
    let columns: Vec<_> = (0..5).filter(is_used).collect();
    let writer = CellWriter::new(
        Form {
            delimiter: b',',
            bom: true,
            crlf: false,
            appendable: true,
        },
        false,
    );
    let mut bytes = Vec::new();
    writer.start(&mut bytes);
    let header = ["ID", "problem", "answer", "category", "task_digest"];
    let picture_header = picture_columns(tasks);
    let rows = tasks.iter().map(|task| (cells(task), &task.pictures));
    for (row, pictures) in [(header, &picture_header)].into_iter().chain(rows) {
        let pictures =
            (0..picture_header.len()).map(|place| pictures.get(place).map_or("", String::as_str));
        writer.row(
            &mut bytes,
            columns.iter().map(|column| row[*column]).chain(pictures),
        );
    }
    bytes
}

/// The tasks in a copy of a registered benchmark. `seed` orders the options of a multiple choice.
/// Their pictures are saved under `folder`.
pub fn read(
    entry: &Entry,
    files: &[PathBuf],
    options: &TableOptions,
    seed: u64,
    folder: &Path,
) -> Result<Vec<Task>> {
    let options = &TableOptions {
        pictures: !entry.pictures.is_empty(),
        ..options.clone()
    };
    let (mut tasks, mut with_images) = (Vec::new(), 0);
    for file in files {
        let mut table = Table::open(file, options)?;
        let find = |names: &[String]| names.iter().find_map(|name| table.column(name));
        let need = |names: &[String], key: &str| {
            find(names).with_context(|| {
                let (file, names, header) = (file.display(), names.join(" or "), table.header().join(", "));
                format!("{file} has no column called {names}; set benchmark.config.{key} to one of {header}")
            })
        };
        let pictures: Vec<_> = entry
            .pictures
            .iter()
            .filter_map(|name| table.column(name))
            .collect();
        // A task may be a picture of its question.
        let problem = match find(&entry.problem) {
            None if !pictures.is_empty() => None,
            _ => Some(need(&entry.problem, "problem_field")?),
        };
        let (answer, listed) = (
            need(&entry.answer, "answer_field")?,
            find(entry.options.as_slice()),
        );
        let (id, category, image) = (
            find(&entry.id),
            find(&entry.category),
            find(entry.image.as_slice()),
        );
        let distractors: Vec<_> = entry
            .distractors
            .iter()
            .filter_map(|name| table.column(name))
            .collect();
        let mut row = Row::default();
        while table.read(&mut row)? {
            let cell = |column: Option<usize>| column.map_or("", |column| row.get(column));
            let index = tasks.len() + with_images;
            if !cell(image).is_empty() {
                with_images += 1;
                continue;
            }
            let mut task = Task {
                id: entry.id_prefix.clone()
                    + &id.map_or_else(|| index.to_string(), |id| row.get(id).to_owned()),
                problem: problem
                    .map_or(PICTURED_PROBLEM, |column| row.get(column))
                    .to_owned(),
                answer: row.get(answer).to_owned(),
                category: cell(category).to_owned(),
                ..Task::default()
            };
            let wrong: Vec<_> = distractors.iter().map(|column| row.get(*column)).collect();
            let is_whole =
                !task.problem.is_empty() && !task.answer.is_empty() && !wrong.contains(&"");
            ensure!(
                is_whole,
                "{}, line {}: the problem, the answer or an option is blank",
                file.display(),
                row.line()
            );
            if !wrong.is_empty() {
                offer_options(&mut task, &wrong, seed, index as u64);
            }
            let place = || format!("{}, line {}", file.display(), row.line());
            if let Some(column) = listed.filter(|_| problem.is_some()) {
                let options = quoted_items(row.get(column));
                ensure!(
                    !options.is_empty(),
                    "{}: the options are not a list",
                    place()
                );
                task.problem.push('\n');
                for (letter, text) in ('A'..).zip(options) {
                    task.problem += &format!("\n({letter}) {text}");
                }
            }
            for cell in pictures
                .iter()
                .map(|column| row.get(*column))
                .filter(|cell| !cell.is_empty())
            {
                task.pictures
                    .push(save_picture(cell, folder).with_context(place)?);
            }
            tasks.push(task);
        }
    }
    if with_images > 0 {
        tracing::info!(
            "{}: {with_images} rows with an image are left out, and {} remain.",
            entry.name,
            tasks.len()
        );
    }
    Ok(tasks)
}

/// Gives the name of the file, which follows from its content.
fn save_picture(cell: &str, folder: &Path) -> Result<String> {
    let advice = "a picture is not stored in the table; use the data set's Parquet files";
    let bytes = BASE64_STANDARD.decode(cell).ok().context(advice)?;
    let name = format!("pictures/{:032x}", xxh3_128(&bytes));
    if !folder.join(&name).exists() {
        crate::paths::replace(&folder.join(&name), |out| Ok(out.write_all(&bytes)?))?;
    }
    Ok(name)
}

/// The texts of a list in JSON, or as Python prints one.
fn quoted_items(list: &str) -> Vec<String> {
    if let Ok(items) = serde_json::from_str(list) {
        return items;
    }
    let (mut items, mut chars) = (Vec::new(), list.chars());
    while let Some(quote) = chars.find(|c| ['\'', '"'].contains(c)) {
        let mut item = String::new();
        while let Some(next) = chars.next().filter(|next| *next != quote) {
            match (next == '\\').then(|| chars.next()).flatten() {
                None => item.push(next),
                Some('n' | 't') => item.push(' '),
                Some(escaped @ ('\\' | '\'' | '"')) => item.push(escaped),
                Some(other) => item.extend([next, other]),
            }
        }
        items.push(item);
    }
    items
}

/// Lists the options under the problem, and makes the answer a letter.
fn offer_options(task: &mut Task, wrong: &[&str], seed: u64, index: u64) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(index);
    let right = std::mem::take(&mut task.answer);
    // Sorted by raw draws, since a library's shuffle may change between its releases.
    let mut options: Vec<_> = [right.as_str()]
        .iter()
        .chain(wrong)
        .enumerate()
        .map(|(at, text)| (random.next_u64(), at, *text))
        .collect();
    options.sort_unstable();
    task.problem.push('\n');
    for (letter, (_, at, text)) in ('A'..).zip(options) {
        task.problem += &format!("\n({letter}) {text}");
        if at == 0 {
            task.answer = letter.into();
        }
    }
}
