//! What differs between operating systems.

use std::path::PathBuf;

use tokio::process::Command;

/// A variable's name in the form in which the system compares it.
pub(crate) fn variable_name(name: &str) -> String {
    if cfg!(windows) {
        name.to_ascii_uppercase()
    } else {
        name.to_owned()
    }
}

/// Where programs keep a user's settings, given the folder that each variable names.
pub(crate) fn settings_folder(named: impl Fn(&'static str) -> Option<PathBuf>) -> Option<PathBuf> {
    if cfg!(windows) {
        named("APPDATA")
    } else {
        named("HOME").map(|home| home.join(".config"))
    }
}

/// The system's shell, set to run `line`.
pub(crate) fn shell(line: &str) -> Command {
    let mut command = Command::new(if cfg!(windows) { "cmd" } else { "/bin/sh" });
    #[cfg(windows)]
    command
        .args(["/D", "/S", "/C"])
        .raw_arg(format!("\"{line}\""));
    #[cfg(not(windows))]
    command.args(["-c", line]);
    command
}
