//! The rows on which compared runs differ.

use std::path::Path;

use anyhow::Result;

use super::Comparison;
use super::side::Entry;
use crate::dataset::write_table;

/// Lists the rows on which the runs differ, question after question, and gives their number.
pub fn write_disagreements(found: &[Comparison], path: &Path, guard: bool) -> crate::Result<usize> {
    let (mut header, mut all) = (Vec::new(), Vec::new());
    for comparison in found {
        let mut rows;
        (header, rows) = comparison.disagreements()?;
        if let Some(question) = comparison.question() {
            header.insert(1, "question".to_owned());
            rows.iter_mut()
                .for_each(|row| row.insert(1, question.name.clone()));
        }
        all.extend(rows);
    }
    let (header, count): (Vec<&str>, _) = (header.iter().map(String::as_str).collect(), all.len());
    write_table(path, &header, all, guard)?;
    Ok(count)
}

impl Comparison {
    /// The names of the columns, and the rows on which the runs differ, in the first run's order.
    fn disagreements(&self) -> Result<(Vec<String>, Vec<Vec<String>>)> {
        let first = &self.sides[0];
        let mut rows = first.run.rows()?;
        let verdicts: Vec<String> = self
            .sides
            .iter()
            .filter(|side| side.design.graded)
            .map(|side| format!("{} correct", side.name))
            .collect();
        let mut header = rows.shown_names();
        header.push("truth".to_owned());
        header.extend(self.sides.iter().map(|side| side.name.clone()));
        header.extend(verdicts.iter().cloned());
        let mut found = Vec::new();
        while let Some(record) = rows.next()? {
            if first
                .task(record.task())
                .first()
                .is_none_or(|entry| u32::from(entry.sample) != record.sample())
            {
                continue;
            }
            let answers: Vec<_> = self
                .sides
                .iter()
                .map(|side| side.task(record.task()))
                .collect();
            let distinct = |samples: &[Entry]| -> std::collections::BTreeSet<_> {
                samples
                    .iter()
                    .map(|entry| {
                        (
                            entry.prediction,
                            entry.correct.filter(|_| first.design.graded),
                        )
                    })
                    .collect()
            };
            if answers
                .iter()
                .all(|samples| distinct(samples) == distinct(answers[0]))
            {
                continue;
            }
            let mut cells = record.shown();
            cells.push(record.truth().to_owned());
            let joined = |samples: &[Entry], cell: &dyn Fn(&Entry) -> String| {
                samples.iter().map(cell).collect::<Vec<_>>().join(" | ")
            };
            cells.extend(
                answers
                    .iter()
                    .map(|samples| joined(samples, &|row| self.labels.text(row.prediction).into())),
            );
            let verdict = |row: &Entry| {
                row.correct
                    .map(|correct| correct.to_string())
                    .unwrap_or_default()
            };
            cells.extend(
                answers
                    .iter()
                    .take(verdicts.len())
                    .map(|samples| joined(samples, &verdict)),
            );
            found.push(cells);
        }
        Ok((header, found))
    }
}
