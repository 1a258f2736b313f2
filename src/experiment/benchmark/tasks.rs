//! Turns a benchmark's rows into the one table of tasks that a run reads.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

use super::registry::Entry;
use crate::dataset::{CellWriter, Form, Row, Table, TableOptions};

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub id: String,
    pub problem: String,
    pub answer: String,
    pub category: String,
    /// Of the files of a task in a container.
    pub digest: String,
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
    for row in [header].into_iter().chain(tasks.iter().map(cells)) {
        writer.row(&mut bytes, columns.iter().map(|column| row[*column]));
    }
    bytes
}

/// The tasks in a copy of a registered benchmark. `seed` orders the options of a multiple choice.
pub fn read(
    entry: &Entry,
    files: &[PathBuf],
    options: &TableOptions,
    seed: u64,
) -> Result<Vec<Task>> {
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
        let (problem, answer) = (
            need(&entry.problem, "problem_field")?,
            need(&entry.answer, "answer_field")?,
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
                problem: row.get(problem).to_owned(),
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
