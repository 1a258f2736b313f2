//! Variables from the process and from a `.env` file. No value is ever shown.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs};

use crate::SetupError;
use crate::platform::variable_name;

/// A snapshot of variables. Collecting pairs into one gives an environment that ignores the process's own.
#[derive(Clone, Default)]
pub struct Env {
    values: BTreeMap<String, String>,
    pub(crate) login: Option<crate::Login>,
}

impl Env {
    /// The process's variables.
    pub fn of_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// The process's variables, and those of `dotenv` that the process lacks. The file need not exist.
    pub fn load(dotenv: &Path) -> Result<Self, SetupError> {
        let mut env = Self::of_process();
        // Python users often have a virtual environment in a folder of this name.
        if dotenv.exists() && !dotenv.is_dir() {
            let bytes = fs::read(dotenv).map_err(|error| {
                SetupError::Invalid(format!("cannot read {}: {error}", dotenv.display()))
            })?;
            env.fill_from(parse(&decode(dotenv, &bytes)?, dotenv), dotenv);
        }
        Ok(env)
    }

    /// These variables, with `name` set to `value`.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.values.insert(variable_name(name), value.to_owned());
        self
    }

    /// A variable's value, trimmed, unless it is unset or blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values
            .get(&variable_name(name))
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.values.contains_key(&variable_name(name))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values
            .iter()
            .map(|(name, value)| (name.as_str(), value.trim()))
    }

    fn fill_from(&mut self, file: Self, path: &Path) {
        for (name, value) in file.values {
            match self.get(&name) {
                None => drop(self.values.insert(name, value)),
                Some(own) if own != value.trim() && !value.trim().is_empty() => tracing::warn!(
                    "{name} differs between the environment and {}; the environment's value is used",
                    path.display()
                ),
                Some(_) => {}
            }
        }
    }
}

impl<N: AsRef<str>, V: Into<String>> FromIterator<(N, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self {
            login: None,
            values: pairs
                .into_iter()
                .map(|(name, value)| (variable_name(name.as_ref()), value.into()))
                .collect(),
        }
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Env").finish_non_exhaustive()
    }
}

/// Whether a name suggests a secret, which child processes must not inherit.
pub fn is_credential(name: &str) -> bool {
    const ENDINGS: [&str; 8] = [
        "APIKEY",
        "TOKEN",
        "SECRET",
        "PASSWORD",
        "PASSWD",
        "CREDENTIAL",
        "CREDENTIALS",
        "AUTHORIZATION",
    ];
    let name = name.to_ascii_uppercase();
    name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| {
        matches!(word, "KEY" | "KEYS" | "PAT") || ENDINGS.iter().any(|end| word.ends_with(end))
    })
}

/// Text in any encoding, with `\n` line ends. An error calls it `name`, and shows none of it.
pub(crate) fn decode(name: &Path, bytes: &[u8]) -> Result<String, SetupError> {
    labelmill_tables::decode_text(name, bytes.to_vec())
        .map_err(|error| SetupError::Invalid(error.to_string()))
}

fn parse(text: &str, path: &Path) -> Env {
    let is_name = |name: &str| {
        !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.'))
    };
    let mut pairs = Vec::new();
    // Files that were joined keep their byte-order marks.
    let lines = text
        .lines()
        .map(|line| line.trim_start_matches('\u{feff}').trim());
    for (index, line) in lines.enumerate() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        match line.strip_prefix("export ").unwrap_or(line).split_once('=') {
            Some((name, value)) if is_name(name.trim()) => {
                pairs.push((name.trim(), unquote(value)))
            }
            _ => {
                tracing::warn!(
                    "{}, line {}: skipped, since it is not NAME=value",
                    path.display(),
                    index + 1
                )
            }
        }
    }
    pairs.into_iter().collect()
}

/// A value without its outer quotes or trailing comment. `\` and `$` mean themselves.
fn unquote(value: &str) -> &str {
    for (open, close) in [('"', '"'), ('\'', '\''), ('“', '”')] {
        let Some(inner) = value.trim().strip_prefix(open) else {
            continue;
        };
        let ends = |rest: &str| rest.is_empty() || rest.starts_with('#');
        if let Some((at, _)) = inner
            .match_indices(close)
            .find(|(at, _)| ends(inner[at + close.len_utf8()..].trim()))
        {
            return &inner[..at];
        }
    }
    let comment = [" #", "\t#"]
        .iter()
        .filter_map(|start| value.find(start))
        .min();
    value[..comment.unwrap_or(value.len())].trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Env {
        let path = Path::new(".env");
        parse(&decode(path, bytes).unwrap(), path)
    }

    #[test]
    fn values_are_literal() {
        for (line, value) in [
            (r"A=C:\new\$x", r"C:\new\$x"),
            (r#"A = "C:\new" # home"#, r"C:\new"),
            ("export A='a # b'", "a # b"),
            ("A=ab#cd== # note", "ab#cd=="),
            ("A=“abc”", "abc"),
            (r#"A="my tool" --print"#, r#""my tool" --print"#),
            ("no equals sign\nA=1\nA=2", "2"),
        ] {
            assert_eq!(read(line.as_bytes()).get("A"), Some(value), "{line}");
        }
    }

    #[test]
    fn any_encoding_and_line_end_is_read() {
        for end in ["\n", "\r\n", "\r"] {
            for bom in ["", "\u{feff}"] {
                let text = format!("{bom}E-INFRA_API_KEY=k1{end}# note{end}B=ř{end}");
                let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
                let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
                for bytes in [text.as_bytes(), &little, &big]
                    .into_iter()
                    .take(if bom.is_empty() { 1 } else { 3 })
                {
                    let env = read(bytes);
                    assert_eq!(
                        (env.get("E-INFRA_API_KEY"), env.get("B")),
                        (Some("k1"), Some("ř"))
                    );
                }
            }
        }
    }

    #[test]
    fn the_process_wins_unless_its_value_is_blank() {
        let mut env = Env::from_iter([("A", "own"), ("B", " ")]);
        env.fill_from(read(b"A=file\nB=file\nC=file"), Path::new(".env"));
        assert_eq!(
            ["A", "B", "C"].map(|name| env.get(name).unwrap()),
            ["own", "file", "file"]
        );
    }

    #[test]
    fn credentials_are_known_by_name() {
        for name in [
            "OPENAI_API_KEY",
            "E-INFRA_API_KEY",
            "hf_token",
            "AWS_SECRET_ACCESS_KEY",
            "PGPASSWORD",
            "KEY2",
        ] {
            assert!(is_credential(name), "{name}");
        }
        for name in [
            "PATH",
            "KEYBOARD",
            "TOKENIZERS_PARALLELISM",
            "MAX_TOKENS",
            "MONKEY",
        ] {
            assert!(!is_credential(name), "{name}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_text_panics(text in "[A=\"'“” #\\\\\r\nř]{0,24}") {
            read(text.as_bytes());
        }
    }
}
