//! File names made from other people's text.

use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::xxh3_64;

/// One part of a path, changed as little as will let every system store it.
pub fn portable(name: &str) -> String {
    let mut name = name.replace(|c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c), "_");
    if name.is_empty() || name.ends_with(['.', ' ']) {
        name.push('_');
    }
    let stem = name
        .split('.')
        .next()
        .unwrap_or_default()
        .trim_end()
        .to_ascii_lowercase();
    let is_device = matches!(
        stem.as_bytes(),
        b"con"
            | b"prn"
            | b"aux"
            | b"nul"
            | [b'c', b'o', b'm', b'0'..=b'9']
            | [b'l', b'p', b't', b'0'..=b'9']
    );
    if is_device { format!("_{name}") } else { name }
}

/// Equal for two names that Windows or macOS takes for one.
pub fn folded(name: &str) -> String {
    name.to_lowercase().nfc().collect()
}

/// The folder that holds what a harness made for an output: `<run_id>/artifacts`.
pub fn workspaces(csv: &Path) -> PathBuf {
    csv.with_extension("").join("artifacts")
}

/// The folder of one task and sample. An ID that is not plain gets a hash, which keeps it apart from others.
pub fn workspace(workspaces: &Path, id: &str, sample: u32) -> PathBuf {
    let kept = |c: char| {
        if c.is_ascii_alphanumeric() || c == '-' {
            c
        } else {
            '_'
        }
    };
    let mut name = portable(&id.chars().take(60).map(kept).collect::<String>());
    if name != id.to_lowercase() || name != id {
        name = format!("{name}~{:012x}", xxh3_64(id.as_bytes()) >> 16);
    }
    workspaces.join(name).join(sample.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_has_a_folder_of_its_own_inside() {
        let ids = [
            "p1",
            "P1",
            "..",
            ".",
            "a/b",
            "a_b",
            "a\\b",
            "/etc",
            "CON",
            "con",
            "č",
            "ž",
            &"x".repeat(999),
        ];
        let folders = ids.map(|id| workspace(Path::new("w"), id, 0));
        assert_eq!(folders[0], Path::new("w/p1/0"));
        assert!(
            folders
                .iter()
                .all(|folder| folder.starts_with("w") && folder.components().count() == 3)
        );
        let distinct: std::collections::HashSet<_> = folders
            .iter()
            .map(|f| folded(&f.to_string_lossy()))
            .collect();
        assert_eq!(distinct.len(), ids.len());
    }
}
