//! LaTeX, Unicode or plain mathematics → tokens, with one token for all the spellings of a thing.

use labelmill_codebook::latex::{STYLES, braced};

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// Digits with an optional point and exponent.
    Number(String),
    /// A variable or constant.
    Letter(String),
    /// A function or other command, without its backslash.
    Name(String),
    /// Prose, in lower case.
    Word(String),
    /// An operator or bracket. The braces of a set are `⦃⦄`, and those of a matrix `⟦⟧`.
    Sign(char),
}

const SIGNS: &[(&str, char)] = &[
    ("cdot times ast", '*'),
    ("div", '/'),
    ("pm", '±'),
    ("mp", '∓'),
    ("le leq leqslant", '≤'),
    ("ge geq geqslant", '≥'),
    ("lt", '<'),
    ("gt", '>'),
    ("ne neq", '≠'),
    ("approx", '='),
    ("in", '∈'),
    ("cup", '∪'),
    ("infty inf infinity", '∞'),
    ("emptyset varnothing", '∅'),
    ("circ degree", '°'),
    ("percent", '%'),
    ("lbrace", '⦃'),
    ("rbrace", '⦄'),
    ("langle", '('),
    ("rangle", ')'),
    ("lfloor", '⌊'),
    ("rfloor", '⌋'),
    ("lceil", '⌈'),
    ("rceil", '⌉'),
    ("vert lvert rvert", '|'),
    ("and or lor", ','),
];
const GREEK: &str = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho \
                     varsigma sigma tau upsilon phi chi psi omega";
const FUNCTIONS: &str = "sqrt cbrt sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh ln log exp abs \
                         floor ceil gcd lcm min max";
const SPACING: &str =
    "left right big Big bigg Bigg bigl bigr Bigl Bigr quad qquad displaystyle textstyle";
/// Too short to be told from a product of variables, except after a number and a space.
const UNITS: &str = "cm mm km kg mg ml ft mph sec min hr hrs lb lbs oz deg rad day USD";
const SUPERSCRIPTS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻";

fn among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|item| item == word)
}

pub fn tokens(text: &str) -> Option<Vec<Token>> {
    let mut lexer = Lexer {
        tokens: Vec::new(),
        brackets: 0,
    };
    let text = text.replace("{,}", "\\,").replace(",\\!", "\\,");
    let mut rest = text.as_str();
    while let Some(first) = rest.chars().next() {
        rest = lexer.step(first, rest)?;
    }
    Some(lexer.tokens)
}

struct Lexer {
    tokens: Vec<Token>,
    /// How many are open: inside them a comma parts items, never thousands.
    brackets: usize,
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

impl Lexer {
    /// Reads something from the start of `text`, and returns the rest.
    fn step<'a>(&mut self, first: char, text: &'a str) -> Option<&'a str> {
        let rest = &text[first.len_utf8()..];
        let digit_follows = rest.starts_with(|c: char| c.is_ascii_digit());
        let pairs = [
            ("<=", '≤'),
            (">=", '≥'),
            ("!=", '≠'),
            ("**", '^'),
            ("+/-", '±'),
        ];
        if let Some((rest, sign)) = pairs
            .iter()
            .find_map(|(pair, sign)| Some((text.strip_prefix(pair)?, *sign)))
        {
            self.sign(sign);
            return Some(rest);
        }
        match first {
            '0'..='9' => return Some(self.number(text)),
            '.' if digit_follows => return Some(self.number(text)),
            '\\' => return self.command(rest),
            ' ' if matches!(self.tokens.last(), Some(Token::Number(_))) => {
                let (word, after) = split_while(rest, char::is_alphabetic);
                if among(UNITS, word) && !after.starts_with('(') {
                    self.tokens.push(Token::Word(word.into()));
                    return Some(after);
                }
            }
            '$' | '€' | '£' | '~' => {}
            _ if first.is_whitespace() => {}
            _ if SUPERSCRIPTS.contains(first) => {
                let (raised, rest) = split_while(text, |c| SUPERSCRIPTS.contains(c));
                let lower = |c| {
                    SUPERSCRIPTS
                        .chars()
                        .zip("0123456789-".chars())
                        .find(|pair| pair.0 == c)
                };
                let power: String = raised
                    .chars()
                    .filter_map(lower)
                    .map(|pair| pair.1)
                    .collect();
                self.tokens.extend(tokens(&format!("^{{{power}}}"))?);
                return Some(rest);
            }
            'α'..='ω' => {
                let name = GREEK
                    .split_whitespace()
                    .nth(first as usize - 'α' as usize)?;
                self.tokens.push(Token::Letter(name.into()));
            }
            '√' => self.tokens.push(Token::Name("root".into())),
            '½' => self.tokens.extend(tokens("\\frac12")?),
            '¼' => self.tokens.extend(tokens("\\frac14")?),
            '¾' => self.tokens.extend(tokens("\\frac34")?),
            'ℝ' => self.sign('ℝ'),
            _ if first.is_alphabetic() => {
                let (word, rest) =
                    split_while(text, |c| c.is_alphabetic() && !('α'..='ω').contains(&c));
                self.word(word);
                return Some(rest);
            }
            '−' | '–' => self.sign('-'),
            '×' | '·' | '⋅' => self.sign('*'),
            '÷' => self.sign('/'),
            '≈' => self.sign('='),
            ';' => self.sign(','),
            _ => self.sign(first),
        }
        Some(rest)
    }

    fn sign(&mut self, sign: char) {
        match sign {
            '(' | '[' | '⦃' => self.brackets += 1,
            ')' | ']' | '⦄' => self.brackets = self.brackets.saturating_sub(1),
            // As in "1, 2, and 3".
            ',' if self.tokens.last() == Some(&Token::Sign(',')) => return,
            _ => {}
        }
        self.tokens.push(Token::Sign(sign));
    }

    fn number<'a>(&mut self, text: &'a str) -> &'a str {
        let digits = |text| split_while(text, |c| c.is_ascii_digit());
        let (whole, mut rest) = digits(text);
        let mut number = whole.to_owned();
        let separators: &[&str] = if self.brackets == 0 {
            &["\\,", " ", ","]
        } else {
            &["\\,"]
        };
        while (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
            && let Some((group, after)) = separators
                .iter()
                .find_map(|mark| rest.strip_prefix(mark))
                .map(digits)
            && group.len() == 3
        {
            number += group;
            rest = after;
        }
        if let Some((places, after)) = rest.strip_prefix('.').map(digits) {
            number = format!("{number}.{places}");
            rest = after;
        }
        if let Some(signed) = rest.strip_prefix(['e', 'E'])
            && let (power, after) = digits(signed.strip_prefix(['-', '+']).unwrap_or(signed))
            && !power.is_empty()
        {
            number = format!(
                "{number}e{}{power}",
                if signed.starts_with('-') { "-" } else { "" }
            );
            rest = after;
        }
        self.tokens.push(Token::Number(number));
        rest
    }

    fn word(&mut self, word: &str) {
        let lower = word.to_lowercase();
        let sign = SIGNS.iter().find(|(names, _)| among(names, &lower));
        match sign {
            Some((_, sign)) if word.len() > 2 || among("or in", word) => self.sign(*sign),
            _ if among(FUNCTIONS, word) => self.tokens.push(Token::Name(word.into())),
            _ if word == "pi" => self.tokens.push(Token::Letter(lower)),
            // Longer runs and capitals are words or names, whose letters do not commute.
            _ if word.len() > 3 || word.len() > 1 && word.starts_with(char::is_uppercase) => {
                self.tokens.push(Token::Word(lower));
            }
            _ => self
                .tokens
                .extend(word.chars().map(|letter| Token::Letter(letter.into()))),
        }
    }

    fn command<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let (name, rest) = split_while(text, |c| c.is_ascii_alphabetic());
        if name.is_empty() {
            let sign = rest.chars().next()?;
            match sign {
                '{' => self.sign('⦃'),
                '}' => self.sign('⦄'),
                '%' | '|' => self.sign(sign),
                '\\' => self.sign('⏎'),
                _ => {}
            }
            return Some(&rest[sign.len_utf8()..]);
        }
        let argument = braced(rest.trim_start());
        match name {
            _ if among(SPACING, name) => return Some(rest.strip_prefix('.').unwrap_or(rest)),
            "begin" | "end" => {
                let (kind, rest) =
                    argument.filter(|(kind, _)| among("matrix pmatrix bmatrix array", kind))?;
                self.sign(if name == "begin" { '⟦' } else { '⟧' });
                return if kind == "array" && name == "begin" {
                    Some(braced(rest)?.1)
                } else {
                    Some(rest)
                };
            }
            "mathbb" => {
                self.sign('ℝ');
                return argument
                    .filter(|(set, _)| *set == "R")
                    .map(|(_, rest)| rest);
            }
            _ if STYLES.contains(&name) => {
                // The braces of a formula in bold or in a box stay, as a group.
                let is_prose = |inside: &str| {
                    !inside.contains(|c: char| c.is_ascii_digit() || "\\+=".contains(c))
                };
                let Some((inside, rest)) = argument.filter(|(inside, _)| is_prose(inside)) else {
                    return Some(rest);
                };
                self.prose(inside.trim_matches([' ', '~']), name.starts_with("math"));
                return Some(rest);
            }
            "dfrac" | "tfrac" | "cfrac" => self.tokens.push(Token::Name("frac".into())),
            "dbinom" | "tbinom" => self.tokens.push(Token::Name("binom".into())),
            _ => match SIGNS.iter().find(|(names, _)| among(names, name)) {
                Some((_, sign)) => self.sign(*sign),
                None if among(
                    GREEK,
                    name.trim_start_matches("var").to_lowercase().as_str(),
                ) =>
                {
                    self.tokens
                        .push(Token::Letter(name.trim_start_matches("var").into()));
                }
                None => self.tokens.push(Token::Name(name.into())),
            },
        }
        Some(rest)
    }

    fn prose(&mut self, text: &str, upright_math: bool) {
        let after_number = matches!(
            self.tokens.last(),
            Some(Token::Number(_) | Token::Sign('}'))
        );
        let is_variable = text.len() == 1 && (!after_number || upright_math && among("e i", text));
        match text.trim_start_matches([',', ' ']) {
            "" if text.is_empty() => {}
            "" | "and" | "or" => self.sign(','),
            "%" | "percent" => self.sign('%'),
            _ if is_variable || among(FUNCTIONS, text) && !after_number => self.word(text),
            _ => self.tokens.push(Token::Word(text.to_lowercase())),
        }
    }
}
