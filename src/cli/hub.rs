//! `labelmill hub` and `labelmill publish`

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use tracing::info;

use super::listening::Listening;
use labelmill::hub::{self, Upload};
use labelmill::study::Run;

const USUAL_PORT: u16 = 8750;
const EXAMPLES: &str = "Examples:
  labelmill hub release hub tickets 1.0 baseline.csv
  labelmill hub token hub ada                    prints the token for LABELMILL_HUB_TOKEN
  labelmill hub serve hub
  labelmill publish small.csv --hub http://127.0.0.1:8750 --public";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Hub {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
enum Command {
    /// Show the leaderboard, and take uploads
    Serve {
        /// The hub's folder
        folder: PathBuf,
        #[command(flatten)]
        listening: Listening,
    },
    /// Release the rows, gold answers and scorer of a finished run as a data set
    Release {
        /// The hub's folder
        folder: PathBuf,
        /// The data set's name
        name: String,
        /// Its version
        #[arg(id = "release_version", value_name = "VERSION")]
        version: String,
        /// The output of any run on it; the baseline's or nop's will do
        #[arg(value_name = "OUT.csv")]
        run: PathBuf,
    },
    /// Print a new token with which someone can publish
    Token {
        /// The hub's folder
        folder: PathBuf,
        /// Whose it is, as the board shows
        name: String,
    },
    /// Revoke all of someone's tokens
    Revoke {
        /// The hub's folder
        folder: PathBuf,
        /// Whose they are
        name: String,
    },
    /// List the releases, the owners of tokens and all uploads
    List {
        /// The hub's folder
        folder: PathBuf,
    },
    /// Delete an upload
    Remove {
        /// The hub's folder
        folder: PathBuf,
        /// The upload's ID
        id: String,
    },
}

impl Hub {
    pub fn run(self) -> Result<ExitCode> {
        let mut out = std::io::stdout();
        match self.command {
            Command::Serve { folder, listening } => {
                let server = listening.bind(USUAL_PORT)?;
                writeln!(out, "{}", server.url())?;
                info!("The hub is at {}. Ctrl-C stops it", server.url());
                hub::Hub::new(folder).serve(server)?;
            }
            Command::Release {
                folder,
                name,
                version,
                run,
            } => {
                let release =
                    hub::Hub::new(folder).release(&name, &version, &Run::open(&run, None)?)?;
                writeln!(out, "{}", describe(&release))?;
            }
            Command::Token { folder, name } => {
                writeln!(out, "{}", hub::Hub::new(folder).tokens().issue(&name)?)?;
                info!("Only its hash is stored, so it cannot be shown again");
            }
            Command::Revoke { folder, name } => hub::Hub::new(folder).tokens().revoke(&name)?,
            Command::Remove { folder, id } => hub::Hub::new(folder).remove(&id)?,
            Command::List { folder } => {
                ensure!(folder.is_dir(), "there is no folder {}", folder.display());
                let hub = hub::Hub::new(folder);
                for release in hub.releases()? {
                    writeln!(out, "release {}", describe(&release))?;
                }
                for owner in hub.tokens().owners() {
                    writeln!(out, "token {owner}")?;
                }
                for entry in hub.entries()? {
                    let (id, owner) = (&entry.id, &entry.owner);
                    writeln!(out, "upload {id} by {owner}: {}", standing(&entry))?;
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn describe(release: &hub::Release) -> String {
    let (id, rows, digest) = (release.id(), release.tasks, &release.digest);
    format!("{id}: {rows} rows, digest {digest}")
}

fn standing(entry: &hub::Entry) -> String {
    let sight = if entry.is_public { "public" } else { "private" };
    let standing = match (&entry.release, entry.score) {
        (Some(release), Some(score)) => format!("ranked on {release} with {:.1}%", 100.0 * score),
        _ => format!(
            "listed as a job, since {}",
            entry.reason.as_deref().unwrap_or_default()
        ),
    };
    // The words come from another machine.
    format!("{sight}, {standing}").replace(char::is_control, " ")
}

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
pub struct Publish {
    /// The output of a run, or a zipped bundle of one run
    #[arg(value_name = "RUN")]
    run: PathBuf,
    /// The hub's address; the token is read from LABELMILL_HUB_TOKEN
    #[arg(long, value_name = "URL")]
    hub: String,
    /// Let everyone who reaches the hub see the run, and fetch its texts
    #[arg(long)]
    public: bool,
    /// Send it without asking
    #[arg(long)]
    yes: bool,
    /// Allow plain HTTP beyond this machine
    #[arg(long)]
    allow_insecure_http: bool,
    /// Where the run's log and metrics are kept [default: ./data, or beside the output]
    #[arg(long, value_name = "FOLDER")]
    data_root: Option<PathBuf>,
}

impl Publish {
    pub fn run(self) -> Result<ExitCode> {
        let (env, root) = (super::console::variables()?, self.data_root.as_deref());
        let upload = Upload::new(&self.run, root, &self.hub, self.allow_insecure_http, &env)?;
        let readers = match self.public {
            true => "everyone who reaches it",
            false => "you and whoever runs it",
        };
        info!("These files will go to the hub, where {readers} can read them:");
        upload.contents().iter().for_each(|line| info!("  {line}"));
        ensure!(
            self.yes || is_agreed()?,
            "nothing was sent; to send it, add --yes"
        );
        let entry = upload.send(self.public)?;
        let id = entry.id.replace(char::is_control, " ");
        writeln!(
            std::io::stdout(),
            "Published as {id}: {}.",
            standing(&entry)
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

fn is_agreed() -> Result<bool> {
    let (input, mut answer) = (std::io::stdin(), String::new());
    if input.is_terminal() {
        write!(std::io::stderr(), "Send them? [y/N] ")?;
        input.read_line(&mut answer)?;
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
