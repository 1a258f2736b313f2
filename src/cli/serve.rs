//! `labelmill serve`

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use labelmill::{Engine, paths};
use tracing::{info, warn};

use super::listening::Listening;
use super::{system, terminal};
use crate::app::App;

const EXAMPLES: &str = "Examples:
  labelmill serve my-study
  labelmill serve my-study --host 0.0.0.0 --server_name lab.example.org --tls_certificate cert.pem --tls_key key.pem";

const USUAL_PORT: u16 = 8765;

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
pub struct Serve {
    /// The study's folder; it is made if it is not there
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Print the link, and open no browser
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    listening: Listening,
}

impl Serve {
    pub fn run(self) -> Result<ExitCode> {
        let server = self.listening.bind(USUAL_PORT)?;
        let app = App::open(&paths::expand_home(&self.folder), server.url())?;
        stop_on_interrupt(Arc::clone(&app));
        info!(
            "Open this link, and keep it to yourself. Runs go on while this window is open; Ctrl-C stops them."
        );
        terminal::show(&format!("{}\n", app.owner_link()));
        if !self.no_browser
            && let Err(error) = system::show_in_browser(app.launch_link().as_ref())
        {
            warn!("cannot start a browser ({error}); open the link yourself");
        }
        app.serve(server)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Each of the app's runs has an engine of its own, so an idle one stands for them all.
fn stop_on_interrupt(app: Arc<App>) {
    let idle = Engine::default();
    system::cancel_on_interrupt(idle.clone());
    std::thread::spawn(move || {
        while !idle.is_cancelled() {
            std::thread::sleep(Duration::from_millis(100));
        }
        app.stop_all();
        std::process::exit(130)
    });
}
