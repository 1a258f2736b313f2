//! JSON as models write it: with trailing commas, single or stray quotes, bad escapes, or no end.
//!
//! The parser never goes back, looks ahead a bounded way, and keeps what it had read when it gives up.

use std::ops::Range;

use serde_json::Value as Json;

const MAX_DEPTH: usize = 128;
/// Bounds memory, since a value takes far more room than its text.
const MAX_VALUES: usize = 250_000;
const MAX_KEY_BYTES: usize = 64;

#[derive(Debug)]
pub(crate) enum Value {
    Scalar(Scalar),
    List(Vec<Value>),
    Object(Object),
}

#[derive(Debug)]
pub(crate) struct Scalar {
    /// Unescaped and trimmed.
    pub text: String,
    /// Where it stands in the reply, without its quotes.
    pub span: Range<usize>,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Quoted,
    /// Quoted, with unescaped quotes inside, so that its end is a guess.
    StrayQuotes,
    /// A number, `null`, or any other text without quotes.
    Bare,
    /// The reply ends inside it.
    Cut,
}

#[derive(Debug)]
pub(crate) struct Object {
    /// Keys are reduced to their letters and digits, in lower case.
    pub members: Vec<(String, Value)>,
    pub span: Range<usize>,
    pub end: End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Closed,
    /// It stops making sense.
    Garbled,
    /// The reply ends inside it.
    Cut,
}

impl Object {
    pub fn values(&self, key: &'static str) -> impl Iterator<Item = &Value> {
        self.members
            .iter()
            .filter(move |(name, _)| name == key)
            .map(|(_, value)| value)
    }

    /// The first value under `key` that is text or a number.
    pub fn scalar(&self, key: &'static str) -> Option<&Scalar> {
        self.values(key).find_map(|value| match value {
            Value::Scalar(scalar) if !scalar.is_null() => Some(scalar),
            _ => None,
        })
    }
}

impl Object {
    /// Its whole members. Of an object that breaks off, the last may have lost its end.
    pub fn to_json(&self) -> serde_json::Map<String, Json> {
        let is_whole = |(place, (_, value)): &(usize, &(String, Value))| match value {
            Value::Scalar(scalar) => scalar.form != Form::Cut,
            _ => self.end == End::Closed || place + 1 < self.members.len(),
        };
        let whole = self.members.iter().enumerate().filter(is_whole);
        whole
            .map(|(_, (key, value))| (key.clone(), value.to_json()))
            .collect()
    }
}

impl Value {
    fn to_json(&self) -> Json {
        match self {
            Self::Scalar(scalar) if scalar.is_null() => Json::Null,
            Self::Scalar(scalar) => scalar.text.as_str().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Object(object) => object.to_json().into(),
        }
    }
}

/// A key's letters and digits, in lower case.
pub(crate) fn plain_key(key: &str) -> String {
    let kept = key.chars().filter(|c| c.is_alphanumeric());
    kept.flat_map(char::to_lowercase).collect()
}

/// A string without the space around it, or any other value as JSON.
pub(crate) fn text_of(value: &Json) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

/// The items of a text that is one list, however it is quoted.
pub(crate) fn lenient_list(text: &str) -> Option<Vec<Json>> {
    let mut parser = Parser::new(text);
    match parser.value(0, Within::List).ok()? {
        Value::List(items) if !parser.broken && parser.at == text.len() => {
            Some(items.iter().map(Value::to_json).collect())
        }
        _ => None,
    }
}

impl Scalar {
    pub fn is_null(&self) -> bool {
        self.form == Form::Bare
            && matches!(&*self.text, "null" | "None" | "NULL" | "undefined" | "NaN")
    }
}

/// The limit that a reply has passed.
pub(crate) type Excess = &'static str;

pub(crate) struct Parser<'a> {
    text: &'a str,
    /// Always on a character boundary between calls.
    pub at: usize,
    /// The last object stopped making sense, or the text ended in it.
    broken: bool,
    /// The last object held a string whose end is a guess.
    pub guessed: bool,
    values: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            at: 0,
            broken: false,
            guessed: false,
            values: 0,
        }
    }

    /// Reads the object that starts at `start`, with or without its opening brace.
    pub fn object_at(&mut self, start: usize) -> Result<Object, Excess> {
        (self.at, self.broken, self.guessed) = (start, false, false);
        self.object(1)
    }

    fn byte(&self, at: usize) -> Option<u8> {
        self.text.as_bytes().get(at).copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.byte(self.at) == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// The first place from `at` whose byte fails `skip`, or the end.
    fn past(&self, at: usize, skip: impl Fn(u8) -> bool) -> usize {
        at + self
            .text
            .as_bytes()
            .iter()
            .skip(at)
            .take_while(|&&byte| skip(byte))
            .count()
    }

    fn past_spaces(&self, at: usize) -> usize {
        self.text
            .get(at..)
            .map_or(at, |rest| self.text.len() - rest.trim_start().len())
    }

    fn is_comment(&self, at: usize) -> bool {
        self.byte(at) == Some(b'/') && matches!(self.byte(at + 1), Some(b'/' | b'*'))
    }

    fn skip_separators(&mut self) {
        loop {
            self.at = self.past_spaces(self.at);
            if self.is_comment(self.at) {
                let close = if self.byte(self.at + 1) == Some(b'*') {
                    "*/"
                } else {
                    "\n"
                };
                let rest = self
                    .text
                    .get(self.at + 2..)
                    .and_then(|rest| rest.split_once(close));
                self.at = self.text.len() - rest.map_or(0, |(_, after)| after.len());
            } else if !self.eat(b',') {
                return;
            }
        }
    }

    fn object(&mut self, depth: usize) -> Result<Object, Excess> {
        let start = self.at;
        self.eat(b'{');
        let mut members = Vec::new();
        while !self.broken {
            self.skip_separators();
            if self.eat(b'}') {
                break;
            }
            let Key::Found { name, end } = self.key(self.at) else {
                self.broken = true;
                break;
            };
            let name = plain_key(name);
            self.at = end;
            members.push((name, self.value(depth, Within::Object)?));
        }
        let end = match self.broken {
            false => End::Closed,
            true if matches!(self.key(self.at), Key::Cut) => End::Cut,
            true => End::Garbled,
        };
        Ok(Object {
            members,
            span: start..self.at,
            end,
        })
    }

    fn list(&mut self, depth: usize) -> Result<Value, Excess> {
        self.at += 1;
        let mut items = Vec::new();
        while !self.broken {
            self.skip_separators();
            if self.eat(b']') {
                break;
            }
            items.push(self.value(depth, Within::List)?);
        }
        Ok(Value::List(items))
    }

    fn value(&mut self, depth: usize, within: Within) -> Result<Value, Excess> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err("the reply holds more than 250,000 JSON values");
        }
        self.at = self.past_spaces(self.at);
        match self.byte(self.at) {
            Some(b'{' | b'[') if depth >= MAX_DEPTH => {
                Err("the reply is nested more than 128 deep")
            }
            Some(b'{') => self.object(depth + 1).map(Value::Object),
            Some(b'[') => self.list(depth + 1),
            Some(quote @ (b'"' | b'\'')) => Ok(Value::Scalar(self.string(quote, within))),
            _ => Ok(Value::Scalar(self.bare(within))),
        }
    }

    /// A key and its colon.
    fn key(&self, at: usize) -> Key<'a> {
        let quote = self.byte(at).filter(|byte| matches!(byte, b'"' | b'\''));
        let start = at + usize::from(quote.is_some());
        let in_name = |byte: u8| match quote {
            Some(quote) => byte != quote && byte != b'\n',
            None => byte.is_ascii_alphanumeric() || byte == b'_',
        };
        let name = self.text.as_bytes().iter().skip(start).take(MAX_KEY_BYTES);
        let end = start + name.take_while(|&&byte| in_name(byte)).count();
        let has_end = if quote.is_some() {
            self.byte(end) == quote
        } else {
            end > start
        };
        let colon = if has_end {
            self.past_spaces(end + usize::from(quote.is_some()))
        } else {
            end
        };
        match (self.byte(colon), self.text.get(start..end)) {
            (None, _) => Key::Cut,
            (Some(b':'), Some(name)) if has_end => Key::Found {
                name,
                end: colon + 1,
            },
            _ => Key::Absent,
        }
    }

    fn string(&mut self, quote: u8, within: Within) -> Scalar {
        let start = self.at + 1;
        let mut end = start;
        let mut form = Form::Quoted;
        loop {
            end = self.past(end, |byte| byte != quote && byte != b'\\');
            match self.byte(end) {
                None => {
                    (form, self.broken, end) = (Form::Cut, true, self.text.len());
                    break;
                }
                Some(b'\\') if within == Within::Object && self.precedes_member(end + 1, quote) => {
                    end += 1;
                    break;
                }
                Some(b'\\') => end += 2,
                Some(_) if self.ends_string(end + 1, within) => break,
                Some(_) => (form, self.guessed, end) = (Form::StrayQuotes, true, end + 1),
            }
        }
        self.at = self.text.len().min(end + 1);
        let text = unescape(self.text.get(start..end).unwrap_or_default())
            .trim()
            .to_owned();
        Scalar {
            text,
            span: start..end,
            form,
        }
    }

    /// Whether `", "name":` stands at `at`. No valid string goes on like that, so a backslash before it is text.
    fn precedes_member(&self, at: usize, quote: u8) -> bool {
        if self.byte(at) != Some(quote) || self.byte(at + 1) != Some(b',') {
            return false;
        }
        let next = self.past_spaces(at + 2);
        self.byte(next) == Some(quote)
            && matches!(self.key(next), Key::Found { name, .. } if name.starts_with(char::is_alphabetic))
    }

    /// Whether what follows a quote, from `after` on, can follow a value.
    fn ends_string(&self, after: usize, within: Within) -> bool {
        let next = self.past_spaces(after);
        let comma = self.byte(next) == Some(b',');
        let next = if comma {
            self.past_spaces(next + 1)
        } else {
            next
        };
        match (self.byte(next), within) {
            (None | Some(b'}'), _) | (Some(b']'), Within::List) => true,
            _ if self.is_comment(next)
                || self
                    .text
                    .get(next..)
                    .is_some_and(|rest| rest.starts_with("```")) =>
            {
                true
            }
            (_, Within::List) => comma,
            (Some(b'"' | b'\''), Within::Object) => match self.key(next) {
                Key::Found { .. } => comma || next > after,
                Key::Cut => comma,
                Key::Absent => false,
            },
            (_, Within::Object) => comma && matches!(self.key(next), Key::Found { .. }),
        }
    }

    fn bare(&mut self, within: Within) -> Scalar {
        let start = self.at;
        let in_word = |byte| !matches!(byte, b',' | b'{' | b'}' | b']' | b'\n' | b'"' | b'/');
        let mut end = self.past(start, in_word);
        let is_digit = |at| self.byte(at).is_some_and(|byte| byte.is_ascii_digit());
        // A decimal comma, or a slash that starts no comment, belongs to the word.
        while (within == Within::Object && self.byte(end) == Some(b',') && is_digit(end + 1))
            || (self.byte(end) == Some(b'/') && !self.is_comment(end))
        {
            end = self.past(end + 1, in_word);
        }
        let text = self.text.get(start..end).unwrap_or_default().trim_end();
        let form = if end == self.text.len() {
            Form::Cut
        } else {
            Form::Bare
        };
        self.broken = form == Form::Cut || text.is_empty();
        self.at = end;
        Scalar {
            text: text.to_owned(),
            span: start..start + text.len(),
            form,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Object,
    List,
}

enum Key<'a> {
    Found {
        name: &'a str,
        end: usize,
    },
    /// The text ends where a key may have been under way.
    Cut,
    Absent,
}

/// An escape that JSON does not know keeps its backslash, and half a surrogate pair becomes U+FFFD.
fn unescape(mut raw: &str) -> String {
    let mut text = String::with_capacity(raw.len());
    while let Some((plain, rest)) = raw.split_once('\\') {
        let (char, length) = match rest.bytes().next() {
            Some(byte @ (b'"' | b'\'' | b'\\' | b'/')) => (char::from(byte), 1),
            Some(b'n') => ('\n', 1),
            Some(b'r') => ('\r', 1),
            Some(b't') => ('\t', 1),
            Some(b'b') => ('\u{8}', 1),
            Some(b'f') => ('\u{c}', 1),
            Some(b'u') => unicode_escape(rest).unwrap_or(('\\', 0)),
            _ => ('\\', 0),
        };
        text.push_str(plain);
        text.push(char);
        raw = rest.get(length..).unwrap_or_default();
    }
    text + raw
}

/// The character that `uXXXX` or `uXXXX\uXXXX` stands for, and the length of that.
fn unicode_escape(text: &str) -> Option<(char, usize)> {
    let unit = |text: &str| {
        let digits = text
            .strip_prefix('u')?
            .get(..4)
            .filter(|digits| !digits.starts_with('+'))?;
        u16::from_str_radix(digits, 16).ok()
    };
    let second = text
        .get(5..)
        .and_then(|rest| unit(rest.strip_prefix('\\')?));
    let char = char::decode_utf16([unit(text)?].into_iter().chain(second)).next()?;
    let char = char.unwrap_or(char::REPLACEMENT_CHARACTER);
    Some((char, if char.len_utf16() == 2 { 11 } else { 5 }))
}
