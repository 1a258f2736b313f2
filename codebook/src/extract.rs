//! Finds the answer in a reply that is free text.

use serde_json::value::RawValue;

use crate::latex::{braced, marked_option, unwrapped};

/// How the lines start with which a chat model takes its leave.
const COURTESIES: [&str; 8] = [
    "let me know",
    "please let me know",
    "i hope",
    "hope this",
    "hope that",
    "feel free",
    "if you ",
    "would you like",
];

/// What leads from the word "answer" to the answer.
const VERBS: [&str; 5] = ["is", "would be", "will be", "must be", "should be"];
/// The same, but only in a caption, since in prose they start an aside. `-42` is a number.
const DASHES: [&str; 9] = ["->", "-->", "=>", "→", "⇒", "- ", "-- ", "– ", "—"];

/// The last `\boxed{}`, else what follows the last "answer is" or "Answer:", else the gist of the last line.
pub fn final_answer(reply: &str) -> Option<&str> {
    let answer = boxed(reply).or_else(|| {
        let reply = without_courtesies(reply);
        announced(reply).or_else(|| closing(reply)).map(bare)
    })?;
    Some(unwrapped(answer)).filter(|answer| !answer.is_empty())
}

/// The last `\boxed{}` that is whole.
pub fn boxed_answer(reply: &str) -> Option<&str> {
    boxed(reply).map(unwrapped)
}

fn boxed(reply: &str) -> Option<&str> {
    // Each box that is never closed costs a scan to the end, so only the last few are tried.
    let last = |name: &'static str| {
        reply.rmatch_indices(name).take(8).find_map(|(at, _)| {
            let rest = &reply[at + name.len()..];
            let inside = match rest.trim_start() {
                group if group.starts_with('{') => braced(group)?.0,
                bare if rest.starts_with(' ') => bare.split(['$', '\n', ' ']).next()?,
                _ => return None,
            };
            (!inside.trim().is_empty()).then_some((at, inside))
        })
    };
    last("\\boxed")
        .max(last("\\fbox"))
        .map(|(_, inside)| inside)
}

/// A line that holds a digit may hold the answer, and so stays.
fn without_courtesies(mut reply: &str) -> &str {
    while let Some((before, last)) = reply.trim_end().rsplit_once('\n') {
        let last = last.trim().to_ascii_lowercase();
        let is_courtesy = COURTESIES.iter().any(|start| last.starts_with(start));
        if !is_courtesy || last.contains(|c: char| c.is_ascii_digit()) || before.trim().is_empty() {
            break;
        }
        reply = before;
    }
    reply
}

/// Without the words and marks that prose puts around a number or an option's letter.
fn bare(answer: &str) -> &str {
    let is_capital =
        |word: &str| matches!(word.as_bytes(), [letter] if letter.is_ascii_uppercase());
    let is_letter = |word: &str| {
        let word = word.trim_matches(['*', '.']);
        is_capital(marked_option(word).unwrap_or(word))
    };
    let answer = unwrapped(answer);
    let answer = match answer.split_once(' ') {
        Some(("approximately" | "about" | "roughly", rest)) if starts_as_number(rest) => rest,
        Some(("option" | "Option" | "choice", rest))
            if rest.split(' ').next().is_some_and(is_letter) =>
        {
            rest
        }
        _ => answer,
    };
    let glossed = answer
        .strip_suffix(')')
        .and_then(|rest| rest.split_once(" ("))
        .filter(|(head, gloss)| {
            let is_words = gloss.chars().all(|c| c.is_alphabetic() || c == ' ')
                && gloss.split(' ').all(|word| word.chars().count() > 1);
            is_words && (is_letter(head) || head.parse::<f64>().is_ok())
        });
    let answer = glossed.map_or(answer, |(head, _)| head);
    marked_option(unwrapped(answer))
        .filter(|letter| is_capital(letter))
        .unwrap_or(answer)
}

/// Without a closing `!`, unless it is a factorial: one between dollar signs, or at the end of a formula.
fn unexclaimed(text: &str) -> &str {
    let inside = text
        .strip_prefix("**")
        .and_then(|rest| rest.strip_suffix("**"));
    let Some(said) = inside.unwrap_or(text).strip_suffix(['!', '！']) else {
        return text;
    };
    let said = said.trim_end_matches('!');
    let is_operator = |c: char| "!+*×·^\\".contains(c);
    let mut words = said.rsplit(' ');
    let (last, before) = (
        words.next().unwrap_or_default(),
        words.next().unwrap_or_default(),
    );
    let is_formula = match last.as_bytes() {
        [.., b'\\', b')'] => false,
        [.., b')'] => last.contains(|c: char| c.is_ascii_digit() || c == '+' || c == '-'),
        [b'a'..=b'z'] | [.., b'0'..=b'9', b'a'..=b'z'] => true,
        [.., b'0'..=b'9'] => last.contains(is_operator) || before.starts_with(is_operator),
        _ => false,
    };
    if is_formula { text } else { said }
}

fn starts_as_number(text: &str) -> bool {
    text.trim_start_matches(['*', ' ', '$', '\\', '-', '−'])
        .starts_with(|c: char| c.is_ascii_digit())
}

fn announced(reply: &str) -> Option<&str> {
    let lower = reply.to_ascii_lowercase();
    let after = |marker: &'static str, at: usize| {
        let rest = reply[at + marker.len()..].trim_start_matches(['*', ' ']);
        if let Some(tagged) = rest
            .strip_prefix('>')
            .filter(|_| lower[..at].ends_with('<'))
        {
            return tagged.split("</").next();
        }
        if let Some(json) = rest
            .strip_prefix("\":")
            .filter(|_| lower[..at].ends_with(['"', '_']))
        {
            let mut values = serde_json::Deserializer::from_str(json).into_iter::<&RawValue>();
            return Some(values.next()?.ok()?.get());
        }
        let verb = || {
            let rest = VERBS.iter().find_map(|verb| rest.strip_prefix(verb));
            rest.filter(|rest| !rest.starts_with(char::is_alphanumeric))
        };
        let dashed = DASHES
            .iter()
            .find_map(|dash| rest.strip_prefix(dash))
            .filter(|_| is_caption(&lower[..at]));
        let heading = || {
            rest.strip_prefix(['\n', '\r'])
                .filter(|_| marker.starts_with("final"))
        };
        let rest = dashed
            .or(rest.strip_prefix([':', '=', '：']))
            .or_else(verb)
            .or_else(heading)?;
        let start = rest.trim_start_matches([':', '*', ' ']);
        let is_emphasised = rest[..rest.len() - start.len()].ends_with('*');
        let emphasis: &[char] = if is_emphasised { &['*'] } else { &[] };
        Some(
            unexclaimed(first_statement(start)?.trim_end_matches(emphasis))
                .trim_end_matches(emphasis),
        )
    };
    let last = |marker: &'static str| {
        lower
            .rmatch_indices(marker)
            .take(64)
            .find_map(|(at, _)| Some((at, after(marker, at)?)))
    };
    // Only an "Answer:" that opens a line overrules an earlier "final answer".
    let opens_line = |at: usize| {
        lower[..at]
            .trim_end_matches(['*', '#', ' '])
            .ends_with('\n')
    };
    let plain = last("answer");
    plain
        .filter(|(at, _)| opens_line(*at))
        .max(last("final answer"))
        .or(plain)
        .map(|(_, answer)| answer)
}

/// Whether the word "answer" heads its line or sentence, given the text `before` it in lower case.
fn is_caption(before: &str) -> bool {
    let start = before.rsplit(['\n', '.']).next().unwrap_or_default();
    start
        .split(['*', '#', ' '])
        .all(|word| matches!(word, "" | "the" | "my" | "final" | "correct"))
}

/// Up to the end of the first sentence, on this line or the next that says anything.
fn first_statement(text: &str) -> Option<&str> {
    let line = text.lines().map(str::trim).find(|line| has_content(line))?;
    // On a line of its own, the answer may be the one item of a list.
    let line = line
        .strip_prefix("- ")
        .filter(|_| text.starts_with(['\n', '\r']))
        .unwrap_or(line);
    // A short word before the stop is more likely an abbreviation, as in "St. Louis".
    let ends_sentence = |&at: &usize| {
        let word = line[..at].rsplit(' ').next().unwrap_or_default();
        let abbreviation =
            word.len() <= 3 && word.chars().all(char::is_alphabetic) && word.len() > 1;
        !abbreviation && !word.contains('.') || word.ends_with(|c: char| !c.is_alphabetic())
    };
    let stop = line
        .match_indices(". ")
        .map(|(at, _)| at)
        .take(8)
        .find(ends_sentence);
    let reason = [" because ", " since ", ", which ", ", as "]
        .iter()
        .filter_map(|word| line.find(word));
    // A new sentence or an emoji follows an exclamation, and more of the formula a factorial.
    let is_new = |c: char| c.is_uppercase() || c >= '☀';
    let exclaimed = line
        .match_indices("! ")
        .map(|(at, _)| at + 1)
        .find(|&at| line[at + 1..].starts_with(is_new));
    let statement = &line[..reason
        .chain(stop)
        .chain(exclaimed)
        .min()
        .unwrap_or(line.len())];
    Some(
        statement
            .trim_end_matches(['.', ','])
            .trim_end_matches("**"),
    )
}

fn has_content(line: &str) -> bool {
    !matches!(line, "" | "$$" | "\\[" | "\\]" | "```" | "**" | "---")
}

fn closing(reply: &str) -> Option<&str> {
    let line = unwrapped(unexclaimed(
        reply
            .lines()
            .map(str::trim)
            .rfind(|line| has_content(line))?,
    ));
    if let Some(marked) = line.strip_prefix("#### ") {
        return Some(marked);
    }
    let verbs = [" is ", " are ", " equals ", " get "];
    let after_verb = verbs
        .iter()
        .filter_map(|verb| Some(line.rfind(verb)? + verb.len()))
        .max();
    let after_caption = line.rsplit_once(':').filter(|(caption, rest)| {
        caption.ends_with(char::is_alphabetic)
            && rest.starts_with([' ', '*'])
            && starts_as_number(rest)
    });
    let after_caption =
        after_caption.map(|(_, rest)| line.len() - rest.trim_start_matches("** ").len());
    let gist = after_verb
        .max(after_caption)
        .map_or(line, |at| unexclaimed(&line[at..]));
    let words = gist
        .split(' ')
        .filter(|word| word.len() > 1 && word.chars().all(char::is_alphabetic))
        .count();
    Some(if words >= 3 {
        quantities(gist).last().unwrap_or(gist)
    } else {
        gist
    })
}

/// The formulas between dollar signs in a sentence or, if it has none, its numbers.
pub fn quantities(sentence: &str) -> impl Iterator<Item = &str> {
    let dollars = sentence.matches('$').count();
    let has_formulas = dollars > 0 && dollars.is_multiple_of(2) && !sentence.contains("\\$");
    let formulas = sentence
        .split('$')
        .skip(1)
        .step_by(2)
        .filter(move |part| has_formulas && !part.is_empty());
    let numbers = sentence
        .split_whitespace()
        .map(|word| {
            word.trim_matches(|c: char| !c.is_alphanumeric() && !"-−%.".contains(c))
                .trim_end_matches('.')
        })
        .filter(move |word| {
            !has_formulas
                && word.contains(|c: char| c.is_ascii_digit())
                && word
                    .chars()
                    .all(|c| c.is_ascii_digit() || "-−.,/%e".contains(c))
        });
    formulas.chain(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_word_on_the_matter_is_taken() {
        for (reply, answer) in [
            (
                r"First \boxed{41}, no: $\boxed{\frac{1}{2}}$. The answer is 3",
                r"\frac{1}{2}",
            ),
            (r"\boxed{\{1, 2\}} goes in \boxed{}", r"\{1, 2\}"),
            (r"\boxed{7} or \boxed{8", "7"),
            (r"so $\boxed 5$", "5"),
            (
                "The final answer is $x+1$. I hope the answer is right.",
                "x+1",
            ),
            ("**Final Answer:** 3.5\nCheck: 7/2", "3.5"),
            ("## Final answer\n\n\\[\n12\n\\]", "12"),
            ("The answer is **B**.", "B"),
            ("The answer is B. It fits best.", "B"),
            ("Answer: St. Louis", "St. Louis"),
            ("The answer is 42, because 6*7 is.", "42"),
            ("<answer>kůň</answer>", "kůň"),
            ("6 times 7 is 42.", "42"),
            (
                "Hm.\nThat leaves 3 boxes with 1,200 apples in all.",
                "1,200",
            ),
            ("work\n#### 18", "18"),
            ("Apollo 11", "Apollo 11"),
            ("-3", "-3"),
            (
                "6 times 7 is **42**.\n\nLet me know if you need anything else.",
                "42",
            ),
            (
                "The answer is 42.\n\nI hope this answer is what you wanted!",
                "42",
            ),
            ("Add them.\nIf you do, the sum is 9.", "9"),
            ("To get the final answer: first add.\n2+3=5\nAnswer: 5", "5"),
            ("The answer is approximately 42.", "42"),
            ("The answer is 42 (six sevens).", "42"),
            ("The answer is 2 (x y)", "2 (x y)"),
            ("The answer is option B.", "B"),
            ("Answer: B (the liver)", "B"),
            ("Odpověď: 42", "42"),
            ("Total: $1,200.", "$1,200"),
            ("3 : 4", "3 : 4"),
            ("```json\n{\n  \"answer\": \"42\"\n}\n```", "42"),
            ("The capital of France is Paris!", "Paris"),
            ("The answer is 42!", "42"),
            ("42!", "42"),
            ("6 times 7 is **42**!", "42"),
            ("The answer is **42!**", "42"),
            ("The answer is **42**!", "42"),
            ("<answer>5!</answer>", "5!"),
            ("6 times 7 is **42!**", "42"),
            ("The answer is $x+1$! Well done.", "x+1"),
            ("The answer is -3.5!! 🎉", "-3.5"),
            ("The answer is (B)!", "B"),
            ("The answer is $5!$.", "5!"),
            ("$5!$", "5!"),
            (
                "The number of ways to seat them all is then exactly this, $5!$, as we saw",
                "5!",
            ),
            ("The answer is 5! = 120.", "5! = 120"),
            ("The answer is 2 * 5!", "2 * 5!"),
            ("The answer is n!", "n!"),
            ("The answer is (n + 1)!", "(n + 1)!"),
            ("Answer - 42", "42"),
            ("**Final answer** — Paris\nIt lies on the Seine.", "Paris"),
            ("Answer -> -42", "-42"),
            ("Answer => 42", "42"),
            ("Answer:\n- 42", "42"),
            ("The answer is 42. I checked my answer - it holds.", "42"),
            ("The answer must be 42, as 6*7 is.", "42"),
            ("[B]", "B"),
            ("Answer: **[B]**", "B"),
            ("The answer is option [B].", "B"),
            ("Answer: [1, 2]", "[1, 2]"),
            ("The answer is *Paris*.", "Paris"),
            ("**Answer:** A*", "A*"),
            ("The answer is 'Paris'.", "Paris"),
        ] {
            assert_eq!(final_answer(reply), Some(answer), "{reply}");
        }
        assert_eq!(final_answer(" \n"), None);
    }
}
