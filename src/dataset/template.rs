//! `--template`: a text made of several columns.

use anyhow::{Context, Result, bail, ensure};

use super::Row;

/// Literal text and columns, in turn.
#[derive(Clone, Debug)]
pub struct Template {
    /// Each column with the text before it.
    parts: Vec<(String, usize)>,
    tail: String,
}

impl Template {
    /// Reads `{title}: {body}`. `{{` and `}}` are braces; `\n`, `\t` and `\\` are as in C, since shells make a
    /// real line break hard to type.
    pub fn parse(text: &str, find: impl Fn(&str) -> Result<usize>) -> Result<Self> {
        const ESCAPES: [(&str, char); 5] = [
            ("{{", '{'),
            ("}}", '}'),
            ("\\n", '\n'),
            ("\\t", '\t'),
            ("\\\\", '\\'),
        ];
        let (mut parts, mut tail, mut rest) = (Vec::new(), String::new(), text);
        while let Some(next) = rest.chars().next() {
            if let Some((escape, meaning)) =
                ESCAPES.iter().find(|(escape, _)| rest.starts_with(escape))
            {
                tail.push(*meaning);
                rest = &rest[escape.len()..];
            } else if next == '{' {
                let (name, after) = rest[1..]
                    .split_once('}')
                    .context("--template has a { with no }; write {{ for a brace")?;
                parts.push((std::mem::take(&mut tail), find(name.trim())?));
                rest = after;
            } else if next == '}' {
                bail!("--template has a }} with no {{; write }}}} for a brace");
            } else {
                tail.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
        ensure!(
            !parts.is_empty(),
            "--template names no column; put a column's name in braces, as in {{text}}"
        );
        Ok(Self { parts, tail })
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|(_, column)| *column)
    }

    pub fn fill(&self, row: &Row, out: &mut String) {
        out.clear();
        for (before, column) in &self.parts {
            out.push_str(before);
            out.push_str(row.get(*column));
        }
        out.push_str(&self.tail);
    }

    /// The template as it would be typed, with each column under the name that `name` gives it.
    pub fn spell<'a>(&self, name: impl Fn(usize) -> &'a str) -> String {
        let literal = |text: &str| {
            text.replace('\\', "\\\\")
                .replace('\n', "\\n")
                .replace('{', "{{")
                .replace('}', "}}")
        };
        let parts = self
            .parts
            .iter()
            .map(|(before, column)| format!("{}{{{}}}", literal(before), name(*column)));
        parts.chain([literal(&self.tail)]).collect()
    }
}
