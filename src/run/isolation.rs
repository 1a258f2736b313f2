//! From a run's options to a program that is ready to start, in a sandbox if one is asked for and works.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use tracing::{info, warn};

use super::Model;
use super::validator::secret_variables;
use crate::job::{Job, usage};
use crate::paths;
use crate::sandbox::{self, Grants, Launcher, Sandbox};

/// The value of `isolation_mode`.
pub fn mode(launcher: &Launcher) -> &'static str {
    launcher
        .sandbox
        .as_ref()
        .map_or("none", |sandbox| sandbox.kind.name())
}

pub fn agent(spec: &Job, variables: Vec<(String, String)>, model: &Model) -> Result<Launcher> {
    let options = &spec.harness;
    let mut grants = Grants {
        network: options.sandbox_network,
        ..grants(spec, &[])?
    };
    grants.guarded.extend(options.scorer_mount.iter().cloned());
    let given = words("--agent_command", &options.agent_command)?;
    let locate = |kind, grants: &mut _| {
        Launcher::locate(&given, kind, grants).context("cannot start the harness")
    };
    let (mut argv, mut sandbox) = (locate(options.sandbox, &mut grants)?, None);
    if let Some(kind) = options.sandbox {
        grants.check()?;
        match open(spec, kind, grants) {
            Ok(opened) => sandbox = Some(opened),
            Err(why) if options.strict_isolation && !spec.orders.dry_run => {
                bail!(
                    "{why:#}. With strict_isolation nothing runs without it; `labelmill doctor` lists the sandboxes"
                )
            }
            Err(why) if spec.orders.dry_run => warn!("{why:#}"),
            Err(why) => {
                warn!(
                    "{why:#}. The harness runs WITHOUT a sandbox, with your files and network in reach, and \
                     isolation_mode is none. Set strict_isolation to stop instead"
                );
                argv = locate(None, &mut Grants::default())?;
            }
        }
    }
    Ok(launcher(
        argv,
        spec.pacing.timeout(),
        sandbox,
        variables,
        model,
    ))
}

/// A scorer that runs the model's code never goes without its sandbox.
pub fn scorer(spec: &Job, model: &Model) -> Result<Launcher> {
    let (options, given) = (
        &spec.harness,
        words("--scorer_command", &spec.grading.scorer_command)?,
    );
    let kind = options.sandbox.filter(|_| options.scorer_executes_code);
    // The network is granted to the harness, if there is one.
    let network = options.sandbox_network && !options.is_on();
    let mut grants = Grants {
        network,
        ..grants(spec, &options.scorer_mount)?
    };
    let argv = Launcher::locate(&given, kind, &mut grants).context("cannot start the scorer")?;
    let mut sandbox = None;
    if let Some(kind) = kind {
        let consent = "the scorer runs code that the model wrote. Add --acknowledge_code_execution to the command line to allow it";
        ensure!(
            options.acknowledge_code_execution || spec.orders.dry_run,
            usage(consent)
        );
        grants.check()?;
        match open(spec, kind, grants) {
            Err(why) if spec.orders.dry_run => warn!("{why:#}"),
            opened => {
                sandbox = Some(opened.context("model-written code is never run without a sandbox")?)
            }
        }
    } else if options.sandbox.is_some() {
        info!(
            "The scorer runs outside the sandbox. If it runs the model's code, set scorer.config.executes_code"
        );
    }
    Ok(launcher(
        argv,
        Some(spec.grading.timeout()),
        sandbox,
        Vec::new(),
        model,
    ))
}

fn words(flag: &str, command: &[String]) -> Result<Vec<String>, crate::Error> {
    sandbox::words(command).map_err(|error| usage(format!("{flag}: {error}")))
}

fn launcher(
    argv: Vec<String>,
    timeout: Option<std::time::Duration>,
    sandbox: Option<Sandbox>,
    mut variables: Vec<(String, String)>,
    model: &Model,
) -> Launcher {
    variables.push(("PYTHONUTF8".to_owned(), "1".to_owned()));
    Launcher {
        argv,
        timeout,
        sandbox,
        variables,
        hidden: secret_variables(model),
    }
}

/// A dry run starts nothing.
fn open(spec: &Job, kind: crate::job::SandboxKind, grants: Grants) -> Result<Sandbox> {
    let opened = Sandbox::new(kind, grants);
    let probed = opened.and_then(|sandbox| {
        if spec.orders.dry_run {
            Ok(sandbox)
        } else {
            sandbox.probe().map(|()| sandbox)
        }
    });
    probed.with_context(|| format!("the {} sandbox cannot be used", kind.name()))
}

fn grants(spec: &Job, more: &[PathBuf]) -> Result<Grants> {
    let Job {
        harness: options,
        files,
        ..
    } = spec;
    let mount = |path: &PathBuf| {
        paths::absolute(path).with_context(|| format!("cannot mount {}", path.display()))
    };
    let root = paths::data_root(files.data_root.as_deref());
    let own = ["input", "output", "logs"].map(|folder| root.join(folder));
    let dotenv = Some(Path::new(".env").to_owned()).filter(|file| file.exists());
    let named = [
        &files.labels,
        &files.output,
        &spec.connection.api_key_file,
        &dotenv,
    ]
    .into_iter()
    .flatten();
    Ok(Grants {
        mounts: options
            .sandbox_mount
            .iter()
            .chain(more)
            .map(mount)
            .collect::<Result<_, _>>()?,
        guarded: files
            .input
            .iter()
            .chain(&options.sources)
            .chain(named)
            .chain(&own)
            .cloned()
            .collect(),
        image: options.sandbox_image.clone().unwrap_or_default(),
        memory_mb: options.sandbox_memory_mb,
        processes: options.sandbox_processes,
        retries: options.sandbox_retries,
        network: false,
    })
}
