//! `matrix:`, which makes one config into a run for each combination of its lists.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};

use super::slug;
use crate::yaml::{Content, Node};

const MAX_RUNS: usize = 1000;

/// One combination.
#[derive(Clone)]
pub struct Cell {
    pub config: Node,
    /// What is added to the `run_id`. It follows from the values alone, so a list can grow or be reordered.
    pub suffix: String,
}

/// `fixed` are the keys that `-o` has set, which no list varies.
pub fn cells(config: Node, matrix: Node, fixed: &[&str]) -> Result<Vec<Cell>> {
    let axes = match matrix.content {
        Content::Null => Vec::new(),
        Content::Map(axes) => axes,
        _ => bail!(
            "line {}: matrix must map dotted keys to lists, as in `agent.config.model: [a, b]`",
            matrix.line
        ),
    };
    let mut cells = vec![Cell {
        config,
        suffix: String::new(),
    }];
    for (key, axis) in axes {
        let place = format!("line {}: matrix.{key}", axis.line);
        let values = match axis.content {
            Content::List(values) if !values.is_empty() => values,
            _ => bail!("{place} must be a list of one or more values"),
        };
        ensure!(
            cells.len() * values.len() <= MAX_RUNS,
            "{place}: the matrix has more than {MAX_RUNS} runs"
        );
        let mut names: Vec<_> = values
            .into_iter()
            .map(|value| (name(&key, &value), value))
            .collect();
        let distinct: HashSet<_> = names.iter().map(|(name, _)| name.to_lowercase()).collect();
        ensure!(distinct.len() == names.len(), "{place} lists a value twice");
        if let Some(at) = fixed.iter().position(|fixed| *fixed == key) {
            let value = cells[0].config.get(fixed[at]).cloned().unwrap_or_default();
            names = vec![(name(&key, &value), value)];
        }
        let mut grown = Vec::new();
        for cell in &cells {
            for (name, value) in &names {
                let mut cell = cell.clone();
                cell.config
                    .set(&key, value.clone())
                    .context(place.clone())?;
                cell.suffix.extend(["__", name]);
                grown.push(cell);
            }
        }
        cells = grown;
    }
    Ok(cells)
}

/// A value as part of a file name: itself if it is short, else its start and a hash.
fn name(key: &str, value: &Node) -> String {
    let field = slug(key.rsplit('.').next().unwrap_or(key));
    let text = value
        .text()
        .map_or_else(|| value.json().to_string(), str::to_owned);
    let plain = slug(&text);
    let hash = xxhash_rust::xxh3::xxh3_64(text.as_bytes()) >> 40;
    // Maps, keys and addresses can hold secrets.
    if value.text().is_none() && !value.is_null() || field.contains("key") || text.contains("://") {
        format!("{field}-{hash:06x}")
    } else if plain.len() > 40 || plain != text.replace(['/', ':'], "_") {
        let start = plain[..plain.floor_char_boundary(20)].trim_matches(['_', '.']);
        format!("{start}-{hash:06x}")
    } else if value.json().is_string() {
        plain
    } else {
        format!("{field}-{plain}")
    }
}
