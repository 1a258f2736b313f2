//! `$VAR` and `${VAR}` in connection and path settings.

use labelmill_providers::Env;

/// The name that `text` starts with, after its `$`, and what follows.
fn reference(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('$')?;
    let (name, rest) = match text.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None => text.split_at(
            text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .unwrap_or(text.len()),
        ),
    };
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        .then_some((name, rest))
}

/// The variable's name, if `text` is one reference and nothing else.
pub fn sole(text: &str) -> Option<&str> {
    reference(text)
        .filter(|(_, rest)| rest.is_empty())
        .map(|(name, _)| name)
}

/// `text` with its variables filled in, or the name of the first that is not set.
pub fn expand<'a>(mut text: &'a str, env: &Env) -> Result<String, &'a str> {
    let mut expanded = String::new();
    while let Some(at) = text.find('$') {
        expanded += &text[..at];
        let (value, rest) = match reference(&text[at..]) {
            Some((name, rest)) => (env.get(name).ok_or(name)?, rest),
            None => ("$", &text[at + 1..]),
        };
        expanded += value;
        text = rest;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_expand_once() {
        let env: Env = [("A", "$B"), ("B_2", "x")].into_iter().collect();
        assert_eq!(
            expand(r"$A/${B_2}y \\host\c$\5 $5 ${", &env).unwrap(),
            r"$B/xy \\host\c$\5 $5 ${"
        );
        assert_eq!(expand("a/$B_2y", &env), Err("B_2y"));
        assert_eq!(
            [sole("${A}"), sole("$A"), sole("$A/v1")],
            [Some("A"), Some("A"), None]
        );
    }
}
