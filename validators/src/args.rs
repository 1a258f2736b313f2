//! One string of arguments, split as both shell users and Windows users expect.

use crate::Error;

/// Splits at spaces outside `'…'` and `"…"`. No shell is involved, and nothing is expanded.
///
/// A backslash is an ordinary character, so `C:\data\lexicon.txt` and `\\server\share` survive. It escapes a
/// quote or a space only in a word that does not look like a Windows path.
pub fn split_args(text: &str) -> Result<Vec<String>, Error> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut chars = text.chars();
    while let Some(char) = chars.next() {
        if quote.is_none() && char.is_whitespace() {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (char, quote) {
            _ if Some(char) == quote => quote = None,
            // As in C:\Users\O'Brien.
            ('\'', None) if word.contains('\\') => word.push(char),
            ('"' | '\'', None) => quote = Some(char),
            ('\\', _) if !is_windows_path(word) && escapes(chars.as_str(), quote) => {
                word.extend(chars.next())
            }
            _ => word.push(char),
        }
    }
    words.extend(word);
    quote.map_or(Ok(words), |quote| Err(Error::UnclosedQuote(quote)))
}

fn is_windows_path(start: &str) -> bool {
    let drive = start.rsplit('=').next().unwrap_or(start).as_bytes();
    start.contains('\\') || matches!(drive, [letter, b':'] if letter.is_ascii_alphabetic())
}

/// Whether a backslash before `rest` is an escape, and not the end of a folder's name.
fn escapes(rest: &str, quote: Option<char>) -> bool {
    match quote {
        None => rest.starts_with(['"', '\'']) || (rest.starts_with(' ') && !rest.starts_with(" -")),
        Some('"') => rest.starts_with('"') && rest != "\"" && !rest.starts_with("\" -"),
        Some(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shell_quoting_works_and_windows_paths_survive() {
        for (text, words) in [
            ("", &[][..]),
            (
                r#" -a 'b c'  "d e"f '' $HOME;x "#,
                &["-a", "b c", "d ef", "", "$HOME;x"],
            ),
            (
                r#"my\ file "{\"a\":\"b\"}" it\'s 'a\'"#,
                &["my file", r#"{"a":"b"}"#, "it's", r"a\"],
            ),
            (
                r"--lexicon C:\new\table.txt \\host\share",
                &["--lexicon", r"C:\new\table.txt", r"\\host\share"],
            ),
            (
                r#""C:\My Data\" D:\ x out\ --in="E:\" "a b\""#,
                &[r"C:\My Data\", r"D:\", "x", r"out\", r"--in=E:\", r"a b\"],
            ),
            (
                r"C:\Users\O'Brien\x.txt pos=(\w+)",
                &[r"C:\Users\O'Brien\x.txt", r"pos=(\w+)"],
            ),
        ] {
            assert_eq!(split_args(text).unwrap(), words, "{text}");
        }
        assert!(matches!(
            split_args("a 'b"),
            Err(Error::UnclosedQuote('\''))
        ));
    }
}
