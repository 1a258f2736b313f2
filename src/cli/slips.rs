//! Hints for the commonest slips on a command line. They are looked for only once a command has failed.

use std::path::Path;

use clap::error::{ContextKind, ErrorKind};

use labelmill::paths::{command_line, shell_word};

/// Flags that people expect a run to have, and what to use.
const EXPECTED_FLAGS: [(&[&str], &str); 6] = [
    (
        &["prompt", "system", "instruction", "instructions"],
        "give your instructions with --system_prompt TEXT, or --system_prompt_file FILE",
    ),
    (&["prompt_file"], "use --system_prompt_file FILE"),
    (
        &["label", "classes", "categories"],
        "list the labels with --label_set a,b,c",
    ),
    (&["file", "data", "csv"], "name the table with --input FILE"),
    (&["budget", "cost"], "set a budget with --max_cost USD"),
    (
        &["api_key", "key"],
        "put the key in a file named .env, as in OPENAI_API_KEY=…, so that no history or log keeps it",
    ),
];

/// Flags whose value often has spaces.
const TEXT_FLAGS: [&str; 4] = ["system_prompt", "template", "task_name", "task_description"];

/// A better error than clap's, whose guesses go by spelling alone.
pub fn explain(error: clap::Error, words: &[String], is_run: bool) -> clap::Error {
    let named = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let message = match error.kind() {
        ErrorKind::UnknownArgument if is_run => expected_flag(&named(ContextKind::InvalidArg)),
        ErrorKind::InvalidSubcommand => word_for_run(words).or_else(|| file_for_command(words)),
        _ => None,
    };
    message.map_or(error, |message| {
        super::usage_error(&labelmill::job::usage(message))
    })
}

fn expected_flag(typed: &str) -> Option<String> {
    let name = flag_name(typed)?;
    let (_, advice) = EXPECTED_FLAGS
        .iter()
        .find(|(names, _)| names.contains(&name.as_str()))?;
    Some(format!("there is no {typed}; {advice}"))
}

fn word_for_run(words: &[String]) -> Option<String> {
    let word = words.get(1)?;
    let is_run = ["label", "annotate", "classify", "code"].contains(&word.as_str());
    is_run.then(|| format!("there is no command {word}; to label a table, use `labelmill run`"))
}

fn file_for_command(words: &[String]) -> Option<String> {
    let file = words.get(1)?;
    let ending = Path::new(file).extension()?.to_ascii_lowercase();
    let (action, way) = match ending.to_str() {
        Some("yaml" | "yml") => ("run this config", "run"),
        _ => ("label this table", "--input"),
    };
    let command = command_line(&["labelmill", way, file]);
    Some(format!(
        "{file} is no command; to {action}, start with `{command}`"
    ))
}

/// What the user probably meant, if the words show a slip.
pub fn hint(words: &[String]) -> Option<String> {
    let mut groups = words.get(1..)?.chunk_by(|_, next| !next.starts_with('-'));
    groups.find_map(|group| {
        let with_flag = || {
            let (flag, values) = (flag_name(&group[0])?, &group[1..]);
            labels_as_gold(&flag, values).or_else(|| split_value(&flag, values))
        };
        split_file_name(group).or_else(with_flag)
    })
}

fn flag_name(word: &str) -> Option<String> {
    Some(word.strip_prefix("--")?.replace('-', "_"))
}

fn exists(word: &str) -> bool {
    labelmill::paths::expand_home(word.as_ref()).exists()
}

fn has_ending(word: &str) -> bool {
    Path::new(word).extension().is_some()
}

/// Words that name a file only when they are joined.
fn split_file_name(words: &[String]) -> Option<String> {
    let mut runs = (2..=words.len().min(12)).flat_map(|length| words.windows(length));
    let name = runs.find(|run| exists(&run.join(" ")))?.join(" ");
    Some(format!(
        "a name with a space needs quotes: {}",
        shell_word(&name)
    ))
}

fn labels_as_gold(flag: &str, values: &[String]) -> Option<String> {
    let is_list = values.len() > 1 || values.first()?.contains(',');
    let names_files = values
        .iter()
        .any(|value| has_ending(value) || exists(value));
    (["labels", "gold"].contains(&flag) && is_list && !names_files).then(|| {
        format!(
            "--{flag} takes a file of gold labels; list the labels that are allowed with --label_set {}",
            as_list(values)
        )
    })
}

/// A value that the shell has split at its spaces.
fn split_value(flag: &str, values: &[String]) -> Option<String> {
    let stray = values
        .iter()
        .skip(1)
        .take_while(|word| !exists(word))
        .count();
    let values = values.get(..=stray).filter(|_| stray > 0)?;
    let has_file = values[1..]
        .iter()
        .any(|word| has_ending(word.trim_end_matches('.')));
    let is_text = TEXT_FLAGS.contains(&flag) && !has_file;
    let is_name = flag == "output" && !has_ending(&values[0]);
    let is_list =
        values[0].ends_with(',') || values[1].starts_with(',') || flag == "label_set" && !has_file;
    if is_text || is_name {
        let whole = shell_word(&values.join(" "));
        Some(format!(
            "a value with a space needs quotes: --{flag} {whole}"
        ))
    } else {
        is_list.then(|| format!("a space ends a list; write --{flag} {}", as_list(values)))
    }
}

fn as_list(values: &[String]) -> String {
    let has_commas = values.iter().any(|value| value.contains(','));
    let joined = values.join(if has_commas { " " } else { "," });
    shell_word(&Vec::from_iter(joined.split(',').map(str::trim)).join(","))
}
