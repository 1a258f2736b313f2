//! What dhAIBench's metrics leave unsaid: intervals, and whether the run came to its end.

use std::collections::HashSet;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64;

use crate::compat::stored::Matrix;
use crate::dataset::{Row, Table, TableOptions};
use crate::study::Run;
use labelmill_stats::{Design, Names, Observation, Tally};

/// A stored count beyond this is no run's, and would take too long to replay.
const MAX_ROWS: u64 = 100_000_000;

/// For a run whose output is gone: the confusion counts are all that the intervals need.
pub fn add_intervals(run: &mut Run) {
    let metrics = &run.metrics;
    let matrix = Matrix::from(metrics);
    let (names, cells) = (&matrix.labels, matrix.cells());
    let rows = cells
        .iter()
        .fold(0_u64, |rows, cell| rows.saturating_add(cell.2));
    if metrics.contains_key("intervals") || !(1..=MAX_ROWS).contains(&rows) {
        return;
    }
    let design = Design {
        seed: run.options.random_seed,
        ..Design::default()
    };
    let (mut labels, mut tally) = (Names::default(), Tally::new(design));
    for (truth, prediction, count) in cells {
        let (truth, prediction) = (
            labels.number(&names[truth]),
            labels.number(&names[prediction]),
        );
        let correct = truth == prediction;
        let row = Observation {
            group: Names::BLANK,
            truth,
            prediction,
            correct: Some(correct),
            score: correct.into(),
            weight: 1.0,
            ..Observation::default()
        };
        (0..count).for_each(|_| tally.add(&row));
    }
    let mut scores = crate::json::object(serde_json::json!(tally.scores(&labels)));
    run.metrics.extend(
        ["intervals", "mcc"]
            .into_iter()
            .filter_map(|key| scores.remove_entry(key)),
    );
}

/// By the stored `state`, else by the rows that the log planned. Failing both, by whether the output has as
/// many rows as the input, which are noted as `rows_total`. If the input is gone too, a log with no
/// metrics means that the run was killed.
pub fn is_finished(run: &mut Run) -> bool {
    let stored = run.stored();
    if let Some(state) = stored.state.get() {
        return state == "finished";
    }
    if let Some(planned) = stored.rows_total {
        return stored.answers().is_none_or(|done| done >= planned);
    }
    let Ok(Some(rows)) = input_rows(run) else {
        return run.artifacts.metrics.is_file() || !run.artifacts.log.is_file();
    };
    let config = &stored.run_config;
    let chosen = [config.limit, config.sample]
        .into_iter()
        .flatten()
        .fold(rows, u64::min);
    let wanted = chosen.saturating_mul(config.num_samples.unwrap_or(1));
    run.metrics.insert("rows_total".into(), wanted.into());
    stored.prediction_count.is_none_or(|done| done >= wanted)
}

/// As dhAIBench counts them: without blank and repeated IDs.
fn input_rows(run: &Run) -> Result<Option<u64>> {
    let Some(input) = run.input() else {
        return Ok(None);
    };
    let mut table = Table::open(&input, &TableOptions::default())?;
    let id = table.column("ID");
    let (mut row, mut seen) = (Row::default(), HashSet::new());
    while table.read(&mut row)? {
        match id.map(|column| row.get(column)) {
            Some("") => false,
            Some(id) => seen.insert(xxh3_64(id.as_bytes())),
            None => seen.insert(row.line()),
        };
    }
    Ok(Some(seen.len() as u64))
}
