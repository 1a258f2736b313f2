//! The benchmarks that a config can name.

use serde_json::json;

use crate::experiment::Registry;
use crate::report::{Document, Grid};

/// Describes each benchmark.
pub fn list_benchmarks() -> crate::Result<Document> {
    let registry = Registry::load()?;
    let mut document = Document::default();
    let problems = registry.benchmarks.iter().map(|entry| json!(entry));
    document.json = problems
        .chain(registry.containers.iter().map(|entry| json!(entry)))
        .collect();
    let names = [
        "Scorer",
        "Problem column",
        "Answer column",
        "Category column",
        "Data set",
        "Prompt",
    ];
    document.csv = Grid::new(["Name", "Title"].into_iter().chain(names));
    for entry in &registry.benchmarks {
        let [problem, answer, category] =
            [&entry.problem, &entry.answer, &entry.category].map(|names| names.join(" or "));
        let cells = [
            &entry.scorer,
            &problem,
            &answer,
            &category,
            &entry.dataset,
            &entry.prompt,
        ];
        document
            .csv
            .row([&entry.name, &entry.title].into_iter().chain(cells));
        let mut grid = Grid::default();
        names
            .iter()
            .zip(cells)
            .filter(|(_, cell)| !cell.is_empty())
            .for_each(|(name, cell)| grid.row([*name, cell]));
        document.section(format!("{}: {}", entry.name, entry.title), grid);
    }
    document.paragraph(
            "Each is read from benchmark.config.path, else from benchmarks/NAME/ under the data root, else downloaded \
             from benchmark.config.dataset. For tasks of your own, use the name custom or table.",
        );
    let mut grid = Grid::default();
    for entry in &registry.containers {
        let (name, title, source) = (&*entry.name, &*entry.title, &*entry.source);
        document
            .csv
            .row([name, title, &entry.scorer, "", "", "", source, ""]);
        grid.row([name, &format!("{title}: {source}")]);
    }
    document.section(
        "In containers, from the folder of benchmark.config.path",
        grid,
    );
    Ok(document)
}
