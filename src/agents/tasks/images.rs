//! Finds, pulls or builds the image of a task.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tracing::{info, warn};

use super::ContainerTask;
use crate::agents::container::Engine;
use crate::agents::program::keep;
use crate::agents::sandbox::End;
use crate::figures::{counted, some_of};

/// The name of the image that a task's own files give. It changes with them.
fn built_name(task: &ContainerTask) -> Result<String> {
    Ok(format!(
        "localhost/labelmill-task:{}",
        &task.digest(&["environment"])?[..24]
    ))
}

async fn present(engine: &Engine, task: &ContainerTask) -> Result<Option<String>> {
    let built = task
        .has_dockerfile()
        .then(|| built_name(task))
        .transpose()?;
    for image in task.config.environment.docker_image.iter().chain(&built) {
        if engine.has_image(image).await {
            return Ok(Some(image.clone()));
        }
    }
    Ok(None)
}

/// The task's published image if it can be had, and else one that is built. A failed build is kept in `log`.
pub async fn obtain(engine: &Engine, task: &ContainerTask, log: &Path) -> Result<String> {
    if let Some(image) = present(engine, task).await? {
        return Ok(image);
    }
    let timeout = task.config.environment.build_timeout();
    if let Some(image) = &task.config.environment.docker_image {
        info!("Pulling {image}");
        match engine
            .pull(image, timeout)
            .await
            .with_context(|| format!("cannot pull {image}"))
        {
            Ok(()) => return Ok(image.clone()),
            Err(why) if task.has_dockerfile() => warn!("{why:#}"),
            Err(why) => return Err(why),
        }
    }
    info!("Building the image of {}", task.id);
    let image = built_name(task)?;
    let ran = engine.build(&task.environment(), &image, timeout).await?;
    let why = match &ran.end {
        End::Exited(status) if status.success() => return Ok(image),
        End::Exited(_) => ran.last_error_line().to_owned(),
        End::TimedOut => format!("it took more than {} s", timeout.as_secs()),
        End::Exceeded(limit) => format!("it {limit}"),
    };
    keep(log, &(ran.stdout + &ran.stderr));
    bail!("cannot build its image: {why}; see {}", log.display())
}

/// Refuses a disk that cannot hold one task, and tells of images that are still to come.
pub async fn check(
    engine: &Engine,
    tasks: &[&ContainerTask],
    at_once: usize,
    is_dry_run: bool,
) -> Result<()> {
    let mut needs: Vec<_> = tasks
        .iter()
        .filter_map(|task| task.config.environment.storage_mb())
        .collect();
    needs.sort_unstable_by(|a, b| b.cmp(a));
    let storage = engine.storage().await?;
    if let Some((free, largest)) = free_mb(&storage).zip(needs.first()) {
        let together = needs
            .iter()
            .take(at_once)
            .copied()
            .fold(0, u64::saturating_add);
        let place = storage.display();
        ensure!(
            free >= *largest,
            "a task needs {largest} MB of disk, and {place} has {free} MB free"
        );
        if free < together {
            warn!(
                "the tasks that run at once may need {together} MB of disk, and {place} has {free} MB free; lower --threads"
            );
        }
    }
    let mut missing = Vec::new();
    for task in tasks.iter().filter(|_| is_dry_run) {
        if present(engine, task).await?.is_none() {
            missing.push(task.id.as_str());
        }
    }
    if !missing.is_empty() {
        let count = counted(missing.len() as u64, "image");
        warn!(
            "the run will first pull or build {count}, for {}",
            some_of(&missing)
        );
    }
    Ok(())
}

/// `None` where the engine runs in a virtual machine, whose disk is not ours to see.
fn free_mb(folder: &Path) -> Option<u64> {
    #[cfg(target_os = "linux")]
    if let Ok(disk) = rustix::fs::statvfs(folder) {
        return Some(disk.f_bavail.saturating_mul(disk.f_frsize) >> 20);
    }
    tracing::debug!("the free space of {} is unknown", folder.display());
    None
}
