//! The user's own commands for a token and for logging in, run by the system's shell.

use std::time::Duration;

use labelmill_process::Child;
use secrecy::SecretString;
use tokio::process::Command;

use crate::Env;
use crate::mask::{HIDDEN, Mask, looks_like_key};

const TIME_LIMIT: Duration = Duration::from_secs(60);

/// The last line that `line` prints. An error completes a sentence that starts with the command's name.
pub(super) async fn last_line(line: &str, env: &Env) -> Result<SecretString, String> {
    let output = tokio::time::timeout(TIME_LIMIT, Child::output(shell(line, env)))
        .await
        .map_err(|_| format!("did not end within {} s", TIME_LIMIT.as_secs()))?
        .map_err(|error| format!("cannot be started: {error}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let words: Vec<_> = said
            .split_whitespace()
            .map(|word| if looks_like_key(word) { HIDDEN } else { word })
            .collect();
        return Err(format!(
            "failed ({}): {}",
            output.status,
            Mask::default().line(&words.join(" "))
        ));
    }
    match crate::env::decode("its output".as_ref(), &output.stdout)
        .map_err(|error| error.to_string())?
        .lines()
        .map(str::trim)
        .rfind(|line| !line.is_empty())
    {
        Some(token) if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.into()),
        _ => Err("printed no token on its last line".into()),
    }
}

pub(super) fn shell(line: &str, env: &Env) -> Command {
    let mut command = crate::platform::shell(line);
    // It gets what `.env` sets too, but of secrets only Google's own and any that it names.
    for (name, value) in env.iter() {
        let googles = name == "GOOGLE_APPLICATION_CREDENTIALS" || name.starts_with("CLOUDSDK_");
        if crate::is_credential(name) && !googles && !line.contains(name) {
            command.env_remove(name);
        } else if !value.is_empty() {
            command.env(name, value);
        }
    }

    command
}
