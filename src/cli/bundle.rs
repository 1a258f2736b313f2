//! `labelmill bundle`, `verify` and `download`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use labelmill_providers::Env;
use serde_json::json;
use tracing::info;

use super::destination::Destination;
use super::reading::Reading;
use crate::figures::counted;
use crate::report::{Document, Grid};
use crate::{bundle, paths, run, study};

const EXAMPLES: &str = "Examples:
  labelmill bundle small.csv large.csv --output study.zip
  labelmill verify study.zip --full
  labelmill download https://example.org/study.zip --sha256 HASH
  labelmill report study.zip";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
pub struct Bundle {
    /// The outputs of the runs, or folders of them
    #[arg(value_name = "OUT.csv", required = true)]
    outputs: Vec<PathBuf>,
    /// The new folder, or a new file whose name ends in .zip
    #[arg(long, short, value_name = "DIR|F.zip")]
    output: PathBuf,
    /// Leave out the folders in which a harness worked
    #[arg(long)]
    no_artifacts: bool,
    /// Where the logs and metrics of the runs are kept [default: ./data, or beside the output]
    #[arg(long, value_name = "FOLDER")]
    data_root: Option<PathBuf>,
}

impl Bundle {
    pub fn run(self) -> Result<ExitCode> {
        let runs = Reading {
            data_root: self.data_root,
            ..Reading::default()
        }
        .runs(&self.outputs)?;
        let target = paths::expand_home(&self.output);
        let manifest = study::gather(
            &runs,
            &target,
            !self.no_artifacts,
            &Env::load(Path::new(".env"))?,
            crate::report::methods,
        )?;
        info!("Wrote {} with {}", target.display(), contents(&manifest));
        if target.is_file() {
            writeln!(
                std::io::stdout(),
                "{}  {}",
                bundle::digest(&target)?.sha256,
                target.display()
            )?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn contents(manifest: &bundle::Manifest) -> String {
    format!(
        "{} in {}",
        counted(manifest.runs.len() as u64, "run"),
        counted(manifest.files.len() as u64, "file")
    )
}

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
pub struct Verify {
    /// A bundle: a folder or a zip file
    #[arg(value_name = "BUNDLE")]
    bundle: PathBuf,
    /// Also compute the metrics again from the rows, and compare
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    destination: Destination,
}

impl Verify {
    pub fn run(self) -> Result<ExitCode> {
        let path = paths::expand_home(&self.bundle);
        self.destination.claim("verify", [&*path])?;
        let (manifest, errors) = study::verify(&path, self.full);
        let mut document = Document::default();
        document.json = json!({
            "valid": errors.is_empty(), "errors": errors, "full": self.full,
            "runs": manifest.as_ref().map(|manifest| manifest.runs.len()),
            "files": manifest.as_ref().map(|manifest| manifest.files.len()),
        });
        document.csv = Grid::new(["valid", "error"]);
        if let Some(manifest) = manifest.filter(|_| errors.is_empty()) {
            let metrics = if self.full {
                ", and the rows give the metrics that are stored"
            } else {
                ""
            };
            let contents = contents(&manifest);
            document.paragraph(format!(
                "{} is valid: {contents}. Every file is as listed{metrics}.",
                path.display()
            ));
            document.csv.row(["true", ""]);
        } else {
            document.paragraph(format!("{} is NOT valid:", path.display()));
            let mut list = Grid::default();
            for error in &errors {
                list.row([error]);
                document.csv.row(["false", error]);
            }
            document.table(list);
        }
        self.destination.write("verify", &document)?;
        Ok(if errors.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
pub struct Download {
    /// The https:// address of a zipped bundle
    #[arg(value_name = "URL")]
    url: String,
    /// The SHA-256 of the zip file, as its author published it
    #[arg(long, value_name = "HASH", value_parser = sha256)]
    sha256: String,
    /// The new folder [default: the name of the file, without .zip]
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
}

fn sha256(text: &str) -> Result<String, &'static str> {
    let hash = text.trim().to_lowercase();
    let is_hash = hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_hash {
        Ok(hash)
    } else {
        Err("a SHA-256 is 64 hexadecimal digits")
    }
}

impl Download {
    pub fn run(self) -> Result<ExitCode> {
        let target = self.output.as_deref().map(paths::expand_home);
        let (folder, manifest) = run::block_on(bundle::download(&self.url, &self.sha256, target))?;
        info!("Fetched and checked {}", contents(&manifest));
        writeln!(std::io::stdout(), "{}", folder.display())?;
        Ok(ExitCode::SUCCESS)
    }
}
