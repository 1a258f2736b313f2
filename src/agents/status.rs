//! Which sandboxes this machine offers.

use anyhow::Result;
use labelmill_providers::Env;

use super::container::{Engine, Rock};
use super::sandbox::{Grants, Sandbox, find_program, program_of};
use crate::job::SandboxKind;
use crate::sync::block_on;

/// Whether a sandbox can be used here.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SandboxStatus {
    /// Which one.
    pub kind: SandboxKind,
    /// Its program is found or, for ROCK, its address is set.
    pub is_installed: bool,
    /// It answers.
    pub works: bool,
    /// Its version, or how to start it.
    pub finding: String,
}

/// Tries each sandbox. It fetches no image, and contacts ROCK only if `env` has its address.
pub fn sandboxes(env: &Env) -> Vec<SandboxStatus> {
    use SandboxKind::{Bubblewrap, Docker, Podman};
    let status = |kind| {
        let tried = try_out(kind, env);
        SandboxStatus {
            kind,
            is_installed: match kind {
                SandboxKind::Rock => Rock::new(None, env, true).is_ok(),
                _ => find_program(program_of(kind)).is_some(),
            },
            works: tried.is_ok(),
            finding: tried.unwrap_or_else(|why| format!("{why:#}")),
        }
    };
    [Bubblewrap, Podman, Docker, SandboxKind::Rock]
        .map(status)
        .into()
}

fn try_out(kind: SandboxKind, env: &Env) -> Result<String> {
    let detail = match kind {
        SandboxKind::Bubblewrap => {
            let sandbox = Sandbox::new(kind, Grants::default());
            let sandbox = sandbox.map_err(|why| {
                anyhow::anyhow!("{why}; on Linux, `apt install bubblewrap` gives it")
            })?;
            return sandbox.probe().map(|()| "works".to_owned());
        }
        // The request carries nothing, so plain HTTP gives nothing away.
        SandboxKind::Rock => block_on(Rock::new(None, env, true)?.check())?,
        _ => block_on(Engine::find(Some(kind))?.check())?,
    };
    Ok(format!("is up ({detail})"))
}
