//! The offline page of all runs in a folder.

use std::io::Write;
use std::path::Path;

use crate::compat::cost::{cost_at, price_of, set_cost};
use crate::compat::stored::Metrics;
use crate::error::Result;
use crate::json::Object;
use crate::prices::Prices;
use crate::report::dashboard;
use crate::study::{Overview, Run, find_runs};

/// The runs in a folder or a bundle, with what their logs add. `prices` is a file for those that have no cost.
pub fn dashboard_runs(folder: &Path, prices: Option<&Path>) -> Result<Vec<Run>> {
    let (mut runs, prices) = (find_runs(folder)?, prices.map(Prices::read).transpose()?);
    for run in &mut runs {
        if let Err(error) = run.fill_from_log() {
            tracing::warn!("{error:#}; showing its run without settings");
        }
        add_cost(&mut run.metrics, prices.as_ref());
    }
    Ok(runs)
}

/// Gives a cost to metrics that have token totals and none, as dhAIBench's do, if one model made the run.
fn add_cost(metrics: &mut Object, file: Option<&Prices>) {
    let stored = Metrics::from(&*metrics);
    let mut pairs = stored.segments.windows(2);
    let is_mixed = pairs.any(|pair| pair[0].model.get() != pair[1].model.get());
    if stored.cost.usd.is_some() || is_mixed || !stored.cascade.tiers.is_empty() {
        return;
    }
    if let Some(usd) = price_of(metrics, None, file).and_then(|price| cost_at(price, metrics)) {
        set_cost(metrics, Some(usd));
    }
}

/// Writes a page that will be in the folder `home`, and gives the number of runs on it.
pub fn write_dashboard(
    mut out: &mut dyn Write,
    runs: Vec<Run>,
    home: &Path,
    with_rows: bool,
) -> Result<usize> {
    let overview = Overview::of(runs, home, with_rows);
    dashboard::write(&mut out, &overview)?;
    Ok(overview.run_count())
}

/// The data that the page's views draw, for another page that shows them.
pub fn dashboard_data(runs: Vec<Run>, home: &Path) -> serde_json::Value {
    serde_json::json!(dashboard::data(&Overview::of(runs, home, true)))
}
