//! The wrappers that LaTeX and Markdown put around an answer.

use unicode_normalization::UnicodeNormalization;

/// Commands that change how their argument looks, not what it says.
pub const STYLES: [&str; 14] = [
    "boxed",
    "fbox",
    "text",
    "textbf",
    "textit",
    "textrm",
    "textnormal",
    "texttt",
    "mbox",
    "mathrm",
    "mathbf",
    "mathit",
    "boldsymbol",
    "operatorname",
];

const FENCES: [(&str, &str); 9] = [
    ("$$", "$$"),
    ("$", "$"),
    ("\\(", "\\)"),
    ("\\[", "\\]"),
    ("**", "**"),
    ("`", "`"),
    ("\"", "\""),
    ("'", "'"),
    ("“", "”"),
];

/// What may stand around an option's letter.
const OPTION_MARKS: [(&str, &str); 8] = [
    ("(", ")"),
    ("[[", "]]"),
    ("[", "]"),
    ("<", ">"),
    ("（", "）"),
    ("【", "】"),
    ("", ")"),
    ("", ":"),
];

/// Wrappers beyond this many stay on, which keeps the work linear.
const MAX_WRAPPERS: usize = 16;

/// Splits `{inside}rest` at the brace that closes the first one.
pub fn braced(text: &str) -> Option<(&str, &str)> {
    let body = text.strip_prefix('{')?;
    let (mut depth, mut escaped) = (0usize, false);
    for (at, byte) in body.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'{' => depth += 1,
            b'}' if depth == 0 => return Some((&body[..at], &body[at + 1..])),
            b'}' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The text inside all the wrappers that enclose the whole of it, without a closing full stop.
pub fn unwrapped(text: &str) -> &str {
    let mut text = text.trim();
    for _ in 0..MAX_WRAPPERS {
        match peel(text).map(str::trim).filter(|inner| !inner.is_empty()) {
            Some(inner) => text = inner,
            None => break,
        }
    }
    text
}

fn peel(text: &str) -> Option<&str> {
    let fenced = FENCES.iter().find_map(|(open, close)| {
        text.strip_prefix(open)?
            .strip_suffix(close)
            .filter(|inner| !inner.contains(close))
    });
    let styled = || {
        let command = text.strip_prefix('\\')?;
        let (inner, rest) = STYLES
            .iter()
            .find_map(|name| braced(command.strip_prefix(name)?.trim_start()))?;
        rest.is_empty().then_some(inner)
    };
    let stopped = || {
        text.strip_suffix(['.', '。'])
            .filter(|rest| !rest.ends_with('.') && !rest.ends_with("\\right"))
    };
    fenced
        .or_else(styled)
        .or_else(stopped)
        .or_else(|| text.strip_prefix("\\displaystyle"))
}

/// The letter of an option that is marked as one: `(B)`, `[B]`, `B)` and the like.
pub fn marked_option(word: &str) -> Option<&str> {
    let mut inside = OPTION_MARKS
        .iter()
        .filter_map(|(open, close)| word.strip_prefix(open)?.strip_suffix(close));
    inside.find_map(|inside| Some(unwrapped(inside)).filter(|inside| is_letter(inside)))
}

fn is_letter(text: &str) -> bool {
    matches!(text.as_bytes(), [letter] if letter.is_ascii_alphabetic())
}

/// Whether two answers are the same text, apart from wrappers, spacing and the brackets of an option `(B)`.
pub fn same_text(gold: &str, answer: &str, ignore_case: bool) -> bool {
    let plain = |text: &str| {
        let text = unwrapped(text);
        let text = marked_option(text).unwrap_or(text);
        let words = text
            .replace("\\ ", " ")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        if ignore_case {
            words.to_lowercase()
        } else {
            words
        }
        .nfc()
        .collect::<String>()
    };
    let (gold, answer) = (plain(gold), plain(answer));
    gold == answer || names_option(&answer, &gold)
}

/// Whether `answer` is option `letter` with its text, as in `(B) the mitochondria`, and names no other.
fn names_option(answer: &str, letter: &str) -> bool {
    let option =
        |word| marked_option(word).or(word.strip_suffix('.').filter(|rest| is_letter(rest)));
    // As in `\text{(B) } 12`.
    let styled = STYLES
        .iter()
        .find_map(|name| braced(answer.strip_prefix('\\')?.strip_prefix(name)?));
    let (start, rest) = styled.unwrap_or((answer, ""));
    let mut words = start
        .split([' ', ','])
        .chain(rest.split([' ', ',', '{', '}']))
        .map(option);
    words.next().flatten() == Some(letter) && words.all(|other| other.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_wrappers_of_the_whole_come_off() {
        for (text, inside) in [
            (r"$\boxed{\text{ Paris }}$.", "Paris"),
            (r"**\(x^{2}\)**", "x^{2}"),
            ("$a$ and $b$", "$a$ and $b$"),
            (r"\text{a} + \text{b}", r"\text{a} + \text{b}"),
            (r"\boxed{\{1\}}", r"\{1\}"),
            ("1, 2, ...", "1, 2, ..."),
            ("$", "$"),
        ] {
            assert_eq!(unwrapped(text), inside);
        }
    }

    #[test]
    fn text_is_compared_as_text() {
        assert!(same_text(r"\textbf{(B)}", "B", false));
        assert!(same_text(r"\text{New\ York}", "New  York", false));
        assert!(same_text("paris", "Paris", true));
        assert!(same_text("B", "(B) the liver", true));
        assert!(same_text("B", "B. the liver", true));
        assert!(same_text("B", r"\text{(B) }\ 12", true));
        for answer in [
            "[B]",
            "[[B]]",
            "<B>",
            "（B）",
            "【B】",
            "B)",
            "[**B**]",
            "[B] the liver",
            "B: the liver",
        ] {
            assert!(
                same_text("B", answer, false) && !same_text("C", answer, false),
                "{answer}"
            );
        }
        assert!(!same_text("B", "[B] or [C]", true));
        assert!(!same_text("B", "(B) or (C)", true));
        assert!(!same_text("B", r"\text{(B)} or \text{(C)}", true));
        assert!(!same_text("paris", "Paris", false));
        assert!(!same_text("0.5", "1/2", true));
        assert!(!same_text("007", "7", true));
    }
}
