//! The library's messages, and commands, as the page shows them.

use labelmill::paths::command_line;
use serde_json::Value;

use super::options::{Options, caption, is_offered};

/// A message with the captions of the form in the place of flags, and without the command that resumes.
pub fn for_page(message: &str) -> String {
    if message.starts_with("no API key for") {
        return "There is no key for this provider. Paste one under “Model”, in the step Run, and try again.".into();
    }
    let message = message.split("To go on:").next().unwrap_or_default().trim();
    let message = match message.split_once("check the key in") {
        Some((start, _)) => &format!("{start}paste the key again under “Model”, in the step Run."),
        None => message,
    };
    let is_in_form = |name| labelmill::Job::option(name).is_some_and(is_offered);
    let words = message.split(' ').map(|word| {
        let name = word
            .strip_prefix("--")
            .unwrap_or_default()
            .trim_end_matches([',', '.', ';', ':', ')']);
        match is_in_form(name) {
            true => format!("“{}”{}", caption(name), &word[2 + name.len()..]),
            false => word.to_owned(),
        }
    });
    let message = words.collect::<Vec<_>>().join(" ");
    // The name of a file or a question keeps its case.
    let is_word = message
        .split(' ')
        .next()
        .is_some_and(|first| first.bytes().all(|byte| byte.is_ascii_lowercase()));
    match message.split_at_checked(1) {
        Some((first, rest)) if is_word => first.to_uppercase() + rest,
        _ => message,
    }
}

/// The command that does the same, from the study's folder.
pub fn command(start: &[&str], options: &Options) -> String {
    let mut words: Vec<String> = ["labelmill"]
        .iter()
        .chain(start)
        .map(|&word| word.to_owned())
        .collect();
    for (name, value) in options {
        let values = value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice);
        for value in values {
            match value {
                Value::Null => {}
                Value::Bool(true) => words.push(format!("--{name}")),
                Value::Bool(false) => words.push(format!("--no-{name}")),
                Value::String(text) if text.starts_with('-') => {
                    words.push(format!("--{name}={text}"))
                }
                Value::String(text) => words.extend([format!("--{name}"), text.clone()]),
                other => words.extend([format!("--{name}"), other.to_string()]),
            }
        }
    }
    command_line(&words)
}
