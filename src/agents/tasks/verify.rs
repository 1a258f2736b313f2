//! Copies a task's tests in, runs them, and reads their reward.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use super::{ContainerTask, ContainerTasks, format};
use crate::agents::container::{Container, Exec};
use crate::agents::program::keep;
use crate::agents::sandbox::End;
use crate::figures::shortened;

const TESTS: &str = "/tests";
const LOGS: &str = "/logs/verifier";
/// Runs `$1` as Harbor does: in bash, where the image has it.
pub const IN_BASH: &str = r#"exec "$(command -v bash || echo sh)" -c "$1" 2>&1"#;

/// What the tests came to.
pub enum Verification {
    Reward(f64),
    /// The agent's doing, so it scores zero.
    Zero(&'static str),
    /// They wrote no reward that can be read, which is no answer of the agent's.
    Unreadable(String),
}

impl ContainerTasks {
    pub(super) async fn verify(
        &self,
        container: &Container<'_>,
        task: &ContainerTask,
        folder: &Path,
    ) -> Result<Verification> {
        // Whatever the agent has put there goes. Then: has it left any process behind?
        const CLEAR: &str = r#"rm -rf "$1" "$2" && mkdir -p "$1" "$2" && chmod 777 "$2" || exit
            if kill -0 -1 2>/dev/null; then echo busy; fi"#;
        let is_busy = !container.chore(CLEAR, &[TESTS, LOGS]).await?.is_empty();
        // Tests may need a server that the agent started, so such processes live on, but out of reach of these folders.
        let apart = if is_busy {
            container.with_private(&[TESTS, LOGS]).await?
        } else {
            None
        };
        let Some(apart) = apart else {
            return self.test(container, task, folder).await;
        };
        let verdict = self.test(&apart, task, folder).await;
        let mounts = apart.chore("cat /proc/mounts", &[]).await;
        apart.remove().await;
        let mounts = mounts?;
        let is_intact = [TESTS, LOGS]
            .iter()
            .all(|own| mounts.contains(&format!(" {own} tmpfs ")));
        if is_intact {
            verdict
        } else {
            Ok(Verification::Zero(
                "the agent removed the folders of the tests",
            ))
        }
    }

    async fn test(
        &self,
        container: &Container<'_>,
        task: &ContainerTask,
        folder: &Path,
    ) -> Result<Verification> {
        const READ: &str = r#"for file in "$1/reward.json" "$1/reward.txt"; do
            if [ -f "$file" ]; then exec head -c 65536 "$file"; fi; done"#;
        let (verifier, script) = (&task.config.verifier, format!("{TESTS}/test.sh"));
        container.upload(&task.folder.join("tests"), TESTS).await?;
        container
            .chore(r#"chmod -R a+rX "$1" && chmod a+x "$2""#, &[TESTS, &script])
            .await?;
        let user = verifier.user();
        let exec = Exec {
            user: user.as_deref(),
            variables: format::variables(&verifier.env, &self.granted)?,
            timeout: Some(task.test_timeout()),
            ..Exec::script(IN_BASH, &[&script])
        };
        let mut ran = container.exec(exec).await?;
        self.secrets.hide(&mut ran.stdout);
        let log = folder.join("tests.txt");
        keep(&log, &ran.stdout);
        if !matches!(ran.end, End::Exited(_)) {
            return Ok(Verification::Zero(
                "the tests did not end within their limits",
            ));
        }
        Ok(match reward(&container.chore(READ, &[LOGS]).await?) {
            Ok(reward) => Verification::Reward(reward),
            Err(why) => Verification::Unreadable(format!("{why}; see {}", log.display())),
        })
    }
}

/// A number, or JSON with one number or with one called `reward`.
fn reward(text: &str) -> Result<f64> {
    let text = text.trim();
    if text.is_empty() {
        bail!("the tests wrote no reward to {LOGS}");
    }
    let named = || {
        let rewards: Map<String, Value> = serde_json::from_str(text).ok()?;
        let only = rewards.values().next().filter(|_| rewards.len() == 1);
        rewards.get("reward").or(only)?.as_f64()
    };
    let reward = text
        .parse()
        .ok()
        .or_else(named)
        .filter(|reward| reward.is_finite());
    reward.with_context(|| {
        format!(
            "the tests wrote {:?}, which is not one reward",
            shortened(text, 100)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::reward;

    #[test]
    fn a_reward_is_one_finite_number() {
        for text in [
            "0.5\n",
            r#"{"share": 0.5}"#,
            r#"{"time": 9, "reward": 0.5}"#,
        ] {
            assert_eq!(reward(text).unwrap(), 0.5);
        }
        for text in ["", "passed", "NaN", "1e999", r#"{"a": 1, "b": 1}"#] {
            assert!(reward(text).is_err(), "{text}");
        }
    }
}
