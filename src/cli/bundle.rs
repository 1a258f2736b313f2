//! `labelmill bundle`, `verify` and `download`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::destination::Destination;
use super::reading::Reading;
use labelmill::{commands, paths};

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
        let env = super::console::variables()?;
        if let Some(sha256) = commands::bundle(&runs, &target, !self.no_artifacts, &env)? {
            writeln!(std::io::stdout(), "{sha256}  {}", target.display())?;
        }
        Ok(ExitCode::SUCCESS)
    }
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
        let (document, is_valid) = commands::verify(&path, self.full);
        self.destination.write("verify", &document)?;
        Ok(ExitCode::from(u8::from(!is_valid)))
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
        let folder = commands::download(&self.url, &self.sha256, target)?;
        writeln!(std::io::stdout(), "{}", folder.display())?;
        Ok(ExitCode::SUCCESS)
    }
}
