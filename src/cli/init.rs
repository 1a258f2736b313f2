//! `labelmill init`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use labelmill::paths::command_line;
use labelmill::{ResultFile, paths};

/// Files of this repository, with their paths in it.
macro_rules! embedded {
    ($($path:literal),*) => { &[$(($path, include_str!(concat!("../../", $path)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    ".env.example",
    "data/README.md",
    "data/codebooks/reviews.yaml",
    "data/experiments/arithmetic.yaml",
    "data/experiments/tickets_matrix.yaml",
    "data/input/shop_reviews.csv",
    "data/input/support_tickets.csv",
    "data/input/word_class.csv"
];

#[derive(Args)]
pub struct Init {
    /// Where they go; files that exist are left as they are
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

impl Init {
    pub fn run(self) -> Result<ExitCode> {
        let (folder, mut report) = (paths::expand_home(&self.folder), String::new());
        for (name, text) in FILES {
            let path = folder.join(name);
            let verb = if create(&path, text)? {
                "wrote"
            } else {
                "kept "
            };
            report += &format!(
                "{verb} {}\n",
                paths::stored(path.strip_prefix(".").unwrap_or(&path))
            );
        }
        report += "\nTry a sample, with no key and no network:\n";
        if folder != Path::new(".") {
            report += &format!("  {}\n", command_line(&["cd", &folder.to_string_lossy()]));
        }
        report += "  labelmill --input data/input/support_tickets.csv\n  \
                   labelmill --input data/input/shop_reviews.csv --codebook data/codebooks/reviews.yaml\n\
                   For a language model, copy .env.example to .env, fill in a key, and add --model NAME.\n";
        std::io::stdout().write_all(report.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Writes a file unless it exists, and tells which.
fn create(path: &Path, text: &str) -> Result<bool> {
    if path.exists() {
        return Ok(false);
    }
    ResultFile::claim(path, None, false)?.write(|out| Ok(out.write_all(text.as_bytes())?))?;
    Ok(true)
}
