//! Which of a data set's files hold the subset and split that were asked for.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

/// In order of preference, where one split comes in several formats.
const FORMATS: [&str; 6] = ["parquet", "jsonl", "csv", "tsv", "json", "xlsx"];
const SPLITS: [&str; 5] = ["train", "test", "validation", "valid", "dev"];

/// A name that the config gave must match; one from the registry only settles doubt.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted<'a> {
    pub subset: Option<&'a str>,
    pub split: Option<&'a str>,
    pub usual_subset: Option<&'a str>,
    pub usual_split: Option<&'a str>,
}

fn format(file: &str) -> Option<usize> {
    let plain = file.trim_end_matches(".gz").trim_end_matches(".zst");
    let is_hidden = file.split('/').any(|part| part.starts_with(['.', '~']));
    let extension = plain
        .rsplit_once('.')
        .filter(|_| !is_hidden && !plain.contains("dataset_info"))?
        .1;
    FORMATS
        .iter()
        .position(|format| extension.eq_ignore_ascii_case(format))
}

pub fn is_table(file: &str) -> bool {
    format(file).is_some()
}

/// Whether `name` is in the path with no letter or digit next to it.
fn mentions(file: &str, name: &str) -> bool {
    let (file, name) = (file.to_lowercase(), name.to_lowercase());
    file.match_indices(&name).any(|(at, _)| {
        !file[..at].ends_with(char::is_alphanumeric)
            && !file[at + name.len()..].starts_with(char::is_alphanumeric)
    })
}

/// Chooses by the files' names. Several files are taken together only as the shards of one table.
pub fn by_name<'a>(files: &'a [String], wanted: Wanted) -> Result<Vec<&'a str>> {
    let mut tables: Vec<_> = files
        .iter()
        .map(String::as_str)
        .filter(|file| is_table(file))
        .collect();
    tables.sort_unstable();
    ensure!(
        !tables.is_empty(),
        "it holds no table ({})",
        FORMATS.join(", ")
    );
    let has_splits = tables
        .iter()
        .any(|file| SPLITS.iter().any(|split| mentions(file, split)));
    for (key, given, usual, must_match) in [
        (
            "subset",
            wanted.subset.filter(|name| *name != "default"),
            wanted.usual_subset,
            tables.len() > 1,
        ),
        ("split", wanted.split, wanted.usual_split, has_splits),
    ] {
        let Some(name) = given.or(usual) else {
            continue;
        };
        if tables.iter().any(|file| mentions(file, name)) {
            tables.retain(|file| mentions(file, name));
        } else if given.is_some() && must_match {
            bail!(
                "no file belongs to the {key} {name}; there are {}",
                listed(&tables)
            );
        }
    }
    let best = tables.iter().filter_map(|file| format(file)).min();
    tables.retain(|file| format(file) == best);
    // As in `test-00000-of-00002.parquet`.
    let table_of = |file: &'a str| file.split_once("-0").map_or(file, |(table, _)| table);
    let is_one = tables
        .windows(2)
        .all(|pair| table_of(pair[0]) == table_of(pair[1]));
    ensure!(
        is_one,
        "it holds several tables: {}; choose with `subset`, `split` or `path`",
        listed(&tables)
    );
    Ok(tables)
}

fn listed(files: &[&str]) -> String {
    files[..files.len().min(8)].join(", ") + if files.len() > 8 { ", …" } else { "" }
}

/// Chooses by the `configs` of a data set's card, and by name where it has none.
pub fn by_card<'a>(files: &'a [String], configs: &Value, wanted: Wanted) -> Result<Vec<&'a str>> {
    let configs: Vec<_> = items(configs)
        .filter(|config| !config["data_files"].is_null())
        .collect();
    if configs.is_empty() {
        return by_name(files, wanted);
    }
    let name = |config: &'_ Value| {
        config["config_name"]
            .as_str()
            .unwrap_or("default")
            .to_owned()
    };
    let flagged = configs
        .iter()
        .find(|config| config["default"] == true)
        .map(|config| name(config));
    let usual = [wanted.usual_subset, flagged.as_deref(), Some("default")];
    let config = pick(
        "subset",
        configs
            .into_iter()
            .map(|config| (name(config), config))
            .collect(),
        wanted.subset,
        &usual,
    )?;
    let splits: Vec<_> = items(&config["data_files"])
        .filter_map(|split| Some((split["split"].as_str()?.to_owned(), &split["path"])))
        .collect();
    let patterns = match splits.is_empty() {
        true => &config["data_files"],
        false => pick("split", splits, wanted.split, &[wanted.usual_split])?,
    };
    let listed = |file: &&str| {
        items(patterns)
            .filter_map(Value::as_str)
            .any(|pattern| matches(pattern, file))
    };
    let mut chosen: Vec<_> = files
        .iter()
        .map(String::as_str)
        .filter(|file| is_table(file))
        .filter(listed)
        .collect();
    chosen.sort_unstable();
    ensure!(
        !chosen.is_empty(),
        "none of its tables is among the files that its card lists"
    );
    Ok(chosen)
}

/// The items of a list, or the one value that stands for a list.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
}

fn pick<T: Copy>(
    key: &str,
    choices: Vec<(String, T)>,
    given: Option<&str>,
    usual: &[Option<&str>],
) -> Result<T> {
    let named = |name: &str| choices.iter().find(|choice| choice.0 == name);
    let only = choices.first().filter(|_| choices.len() == 1);
    match given.map_or_else(
        || usual.iter().flatten().find_map(|name| named(name)).or(only),
        named,
    ) {
        Some(choice) => Ok(choice.1),
        None => {
            let names: Vec<_> = choices.iter().map(|choice| choice.0.as_str()).collect();
            bail!("set benchmark.config.{key} to one of {}", names.join(", "))
        }
    }
}

/// A pattern in which `*` stands for anything.
fn matches(pattern: &str, file: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == file;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = file
        .strip_prefix(start)
        .and_then(|file| file.strip_suffix(end));
    let parts = middle.split('*').filter(|part| *part != "/");
    parts
        .fold(inner, |left, part| Some(left?.split_once(part)?.1))
        .is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn files(names: &str) -> Vec<String> {
        names.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn names_pick_the_shards_of_one_table() {
        let all = files(
            "README.md a/test-00001-of-00002.parquet a/test-00000-of-00002.parquet a/test.csv a/train.csv b/test.csv",
        );
        let chosen = by_name(
            &all,
            Wanted {
                subset: Some("a"),
                usual_split: Some("test"),
                ..Wanted::default()
            },
        );
        assert_eq!(
            chosen.unwrap(),
            [
                "a/test-00000-of-00002.parquet",
                "a/test-00001-of-00002.parquet"
            ]
        );
        assert!(
            by_name(
                &all,
                Wanted {
                    split: Some("dev"),
                    ..Wanted::default()
                }
            )
            .is_err()
        );
        assert!(by_name(&files("2024.csv 2025.csv"), Wanted::default()).is_err());
        assert!(
            by_name(
                &files("mine.csv"),
                Wanted {
                    split: Some("train"),
                    ..Wanted::default()
                }
            )
            .is_ok()
        );
    }

    #[test]
    fn a_card_wins_over_names() {
        let all = files("one.jsonl data/x-1.csv data/y-1.csv");
        let configs = json!([
            {"config_name": "I", "data_files": "one.jsonl"},
            {"config_name": "II", "data_files": [{"split": "test", "path": "data/x-*"}, {"split": "train", "path": ["data/y-*"]}]},
        ]);
        let wanted = |subset, split| {
            by_card(
                &all,
                &configs,
                Wanted {
                    subset,
                    split,
                    ..Wanted::default()
                },
            )
        };
        assert_eq!(wanted(Some("I"), None).unwrap(), ["one.jsonl"]);
        assert_eq!(wanted(Some("II"), Some("train")).unwrap(), ["data/y-1.csv"]);
        assert!(
            wanted(None, None)
                .unwrap_err()
                .to_string()
                .contains("subset to one of I, II")
        );
    }
}
