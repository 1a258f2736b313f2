//! What differs between operating systems.

use std::io;
use std::path::{Path, PathBuf};

/// What a program's file may have after its name.
pub const PROGRAM_ENDINGS: &[&str] = if cfg!(windows) {
    &[".exe", ".cmd", ".bat", ""]
} else {
    &[""]
};

/// The numbers of the user and the group, where the system has such.
pub fn user_and_group() -> Option<(u32, u32)> {
    #[cfg(unix)]
    return Some((
        rustix::process::getuid().as_raw(),
        rustix::process::getgid().as_raw(),
    ));
    #[cfg(windows)]
    None
}

/// The path with links and dots resolved. Windows would put `\\?\` before it, which other programs refuse.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    let plain = real
        .to_str()
        .filter(|_| cfg!(windows))
        .and_then(without_verbatim_prefix);
    Ok(plain.map_or(real, PathBuf::from))
}

fn without_verbatim_prefix(path: &str) -> Option<String> {
    let rest = path.strip_prefix(r"\\?\")?;
    match rest.strip_prefix(r"UNC\") {
        Some(share) => Some(format!(r"\\{share}")),
        None => (rest.as_bytes().get(1) == Some(&b':')).then(|| rest.to_owned()),
    }
}

/// A path with `/` between its parts.
pub fn with_slashes(path: &Path) -> String {
    path.to_string_lossy()
        .replace(std::path::MAIN_SEPARATOR, "/")
}

/// Whether a file cannot be written because a program such as Excel has it open.
pub fn is_held_by_another(error: &io::Error) -> bool {
    // ERROR_SHARING_VIOLATION and ERROR_LOCK_VIOLATION; a rename onto an open file is "access denied".
    error.kind() == io::ErrorKind::PermissionDenied
        || cfg!(windows) && matches!(error.raw_os_error(), Some(32 | 33))
}

/// Words as a command to paste into sh or PowerShell.
pub fn command_line(words: &[impl AsRef<str>]) -> String {
    words
        .iter()
        .map(|word| shell_word(word.as_ref()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// One word of such a command. Double quotes serve where they can, since cmd.exe knows no others.
pub fn shell_word(word: &str) -> String {
    quoted(word, cfg!(windows))
}

fn quoted(word: &str, on_windows: bool) -> String {
    // On Windows a backslash is in every path, and escapes only a quote that follows it.
    let escapes = if on_windows {
        word.ends_with('\\')
    } else {
        word.contains(['!', '\\'])
    };
    if !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_alphanumeric() || "-_./:=+".contains(c))
    {
        word.to_owned()
    } else if escapes || word.contains(['$', '`', '"']) {
        format!(
            "'{}'",
            word.replace('\'', if on_windows { "''" } else { r"'\''" })
        )
    } else {
        format!("\"{word}\"")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_path_is_quoted_so_that_cmd_reads_it() {
        assert_eq!(quoted(r"data\output\a.csv", true), r#""data\output\a.csv""#);
        assert_eq!(quoted(r"data\output\a.csv", false), r"'data\output\a.csv'");
        assert_eq!(
            [quoted("it's $5", true), quoted("it's $5", false)],
            ["'it''s $5'", r"'it'\''s $5'"]
        );
    }

    #[test]
    fn drives_and_shares_lose_their_verbatim_prefix() {
        assert_eq!(without_verbatim_prefix(r"\\?\C:\data").unwrap(), r"C:\data");
        assert_eq!(
            without_verbatim_prefix(r"\\?\UNC\host\share\a").unwrap(),
            r"\\host\share\a"
        );
        assert_eq!(without_verbatim_prefix(r"\\?\Volume{1}\a"), None);
    }
}
