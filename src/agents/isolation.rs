//! From a run's options to a program that is ready to start, in a sandbox if one is asked for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use labelmill_providers::Env;
use tracing::{info, warn};

use super::program::Program;
use crate::agents::sandbox::{self, Grants, Launcher, Sandbox};
use crate::job::{Job, SandboxKind, usage};
use crate::paths;

/// The value of `isolation_mode`.
pub fn mode(launcher: &Launcher) -> &'static str {
    launcher
        .sandbox
        .as_ref()
        .map_or("none", |sandbox| sandbox.kind.name())
}

pub fn agent(job: &Job, env: &Env, program: &Program, hidden: Vec<OsString>) -> Result<Launcher> {
    let options = &job.harness;
    let mut grants = Grants {
        network: options.sandbox_network,
        ..grants(job, &[])?
    };
    grants.guarded.extend(options.scorer_mount.iter().cloned());
    let argv = Launcher::locate(&program.words, options.sandbox, &mut grants)
        .with_context(|| format!("cannot start the harness{}", program.advice()))?;
    let (argv, variables) = ([program.prefix(), argv].concat(), program.variables.clone());
    let mut sandbox = None;
    if let Some(kind) = options.sandbox {
        grants.check()?;
        let opened = match kind {
            SandboxKind::Rock => {
                super::tasks::rock(job, env).and_then(|rock| Sandbox::of_rock(rock, grants))
            }
            _ => open(job, kind, grants),
        };
        match opened {
            Ok(opened) => sandbox = Some(opened),
            Err(why) if job.orders.dry_run => warn!("{why:#}"),
            Err(why) => bail!(
                "{why:#}. Nothing runs without the sandbox that was asked for: install it, or name another \
                 with --sandbox; `labelmill doctor` lists them"
            ),
        }
    }
    Ok(launcher(
        argv,
        job.pacing.timeout(),
        sandbox,
        variables,
        hidden,
    ))
}

/// A scorer that runs the model's code never goes without its sandbox.
pub fn scorer(job: &Job, hidden: Vec<OsString>) -> Result<Launcher> {
    let (options, given) = (
        &job.harness,
        words("--scorer_command", &job.grading.scorer_command)?,
    );
    let kind = options.sandbox.filter(|_| options.scorer_executes_code);
    // The network is granted to the harness, if there is one.
    let network = options.sandbox_network && !options.is_on();
    let mut grants = Grants {
        network,
        ..grants(job, &options.scorer_mount)?
    };
    let argv = Launcher::locate(&given, kind, &mut grants).context("cannot start the scorer")?;
    let mut sandbox = None;
    if let Some(kind) = kind {
        let consent = "the scorer runs code that the model wrote. Add --acknowledge_code_execution to the command line to allow it";
        ensure!(
            options.acknowledge_code_execution || job.orders.dry_run,
            usage(consent)
        );
        grants.check()?;
        match open(job, kind, grants) {
            Err(why) if job.orders.dry_run => warn!("{why:#}"),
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
        Some(job.grading.timeout()),
        sandbox,
        Vec::new(),
        hidden,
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
    hidden: Vec<OsString>,
) -> Launcher {
    variables.push(("PYTHONUTF8".to_owned(), "1".to_owned()));
    Launcher {
        argv,
        timeout,
        sandbox,
        variables,
        hidden,
    }
}

/// A dry run starts nothing.
fn open(job: &Job, kind: SandboxKind, grants: Grants) -> Result<Sandbox> {
    let opened = Sandbox::new(kind, grants);
    let probed = opened.and_then(|sandbox| {
        if job.orders.dry_run {
            Ok(sandbox)
        } else {
            sandbox.probe().map(|()| sandbox)
        }
    });
    probed.with_context(|| format!("the {} sandbox cannot be used", kind.name()))
}

pub(super) fn grants(job: &Job, more: &[PathBuf]) -> Result<Grants> {
    let Job {
        harness: options,
        files,
        ..
    } = job;
    let mount = |path: &PathBuf| {
        paths::absolute(path).with_context(|| format!("cannot mount {}", path.display()))
    };
    let root = paths::data_root(files.data_root.as_deref());
    let own = ["input", "output", "logs"].map(|folder| root.join(folder));
    let dotenv = Some(Path::new(".env").to_owned()).filter(|file| file.exists());
    let named = [
        &files.labels,
        &files.output,
        &job.connection.api_key_file,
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
