//! `labelmill dashboard`

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use tracing::{info, warn};

use super::destination::spare;
use super::reading::files_of;
use labelmill::figures::counted;
use labelmill::{ResultFile, commands, paths};

const EXAMPLES: &str = "Examples:
  labelmill dashboard --open
  labelmill dashboard data --no_rows --output public.html";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
pub struct Dashboard {
    /// A bundle, or a folder of bundles and runs, labelmill's or dhAIBench's [default: the data root]
    folder: Option<PathBuf>,
    /// The page to write [default: dashboard.html in the folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace a file that is no such page, or that has been edited
    #[arg(long)]
    overwrite: bool,
    /// Show the page in your browser
    #[arg(long)]
    open: bool,
    /// For publishing: leave out the rows' texts, IDs and explanations, the prompts, and all paths
    #[arg(long)]
    no_rows: bool,
    /// Show only this question, of the runs that have it
    #[arg(long, value_name = "NAME")]
    question: Option<String>,
    /// Prices for runs that have no cost: our TOML, LiteLLM's JSON or dhAIBench's config_prices.js
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
    /// The folder that holds output/, logs/ and metrics/ [default: $LABELMILL_DATA_ROOT, else data]
    #[arg(long, value_name = "FOLDER", conflicts_with = "folder")]
    data_root: Option<PathBuf>,
}

impl Dashboard {
    pub fn run(self) -> Result<ExitCode> {
        let named = self.folder.as_deref().map(paths::expand_home);
        let folder = named
            .clone()
            .unwrap_or_else(|| paths::data_root(self.data_root.as_deref()));
        // The data root need not exist yet: the command builder is for making the first run.
        let prices = self.prices.as_deref().map(paths::expand_home);
        let runs = if named.is_some() || folder.exists() {
            commands::dashboard_runs(&folder, prices.as_deref())?
        } else {
            Vec::new()
        };
        let runs = match &self.question {
            Some(name) => {
                let views: Vec<_> = runs.iter().flat_map(|run| run.question(name)).collect();
                ensure!(
                    !views.is_empty(),
                    "no run in {} has the question {name}",
                    folder.display()
                );
                views
            }
            None => runs,
        };
        // Inside a bundle, a page would be a file that its manifest does not list.
        let usual = match commands::is_bundle(&folder) {
            true if folder.is_dir() => paths::resolved(&folder).with_added_extension("html"),
            true => folder.with_extension("html"),
            false => folder.join("dashboard.html"),
        };
        let page = self.output.as_deref().map_or(usual, paths::expand_home);
        if page == Path::new("-") {
            ensure!(
                !self.open,
                "--open needs a file; give --output a name that ends in .html"
            );
            let mut out = BufWriter::new(std::io::stdout().lock());
            commands::write_dashboard(&mut out, runs, Path::new("."), !self.no_rows)?;
            out.flush()?;
            return Ok(ExitCode::SUCCESS);
        }
        spare(&page, files_of(&runs))?;
        // A page for publishing is not replaced unasked by one that holds the texts.
        let purpose = if self.no_rows {
            "public dashboard"
        } else {
            "dashboard"
        };
        let is_ours = ResultFile::claim(&page, Some("dashboard"), false).is_ok();
        let file = ResultFile::claim(&page, Some(purpose), self.overwrite || is_ours)?;
        ResultFile::check_format(&page, &["html", "htm"])?;

        let (home, mut count) = (paths::make_parent(&page)?, 0);
        file.write(|out| {
            count = commands::write_dashboard(out, runs, home, !self.no_rows)?;
            Ok(())
        })?;
        match count {
            0 => info!(
                "Wrote {}, with only the command builder: {} has no runs",
                page.display(),
                folder.display()
            ),
            runs => info!(
                "Wrote {} with {}",
                page.display(),
                counted(runs as u64, "run")
            ),
        }
        if self.open
            && let Err(error) =
                std::path::absolute(&page).and_then(|page| super::system::show_in_browser(&page))
        {
            warn!(
                "cannot start a browser ({error}); open {} yourself",
                page.display()
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}
