//! JSON Lines, and JSON arrays of objects. The columns are all the keys, in order of first use.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::row::{MAX_COLUMNS, MAX_ROW};
use super::split::line_breaks;
use super::text::Text;
use super::{Opened, Row, RowReader, TableOptions};
use crate::error::{Cause, Result, bail, ensure};
use crate::notice;

const MAX_DEPTH: usize = 128;

/// Whether text that starts like this is JSON.
pub fn starts(text: &str) -> bool {
    let mut marks = text
        .lines()
        .filter(|line| !is_aside(line))
        .flat_map(str::bytes)
        .filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']' | b'[' | b'"'))
    )
}

/// Comments and code fences are no JSON, but editors and chats leave them around it.
fn is_aside(line: &str) -> bool {
    line.starts_with("//") || line.starts_with("```")
}

pub fn open(text: Text, path: &Path, options: &TableOptions) -> Result<Opened> {
    let (mut header, mut columns) = (Vec::new(), HashMap::new());
    let mut objects = Objects::new(text)?;
    let (is_array, mut count, mut all_nested) = (objects.in_array, 0_u64, true);
    let mut learn = |line, members: Members<'_>| {
        count += 1;
        all_nested = all_nested
            && members
                .0
                .iter()
                .all(|(_, value)| value.get().starts_with(['[', '{']));
        for (key, _) in members.0 {
            if !columns.contains_key(&key) {
                ensure!(
                    header.len() < MAX_COLUMNS,
                    "line {line}: the keys pass the limit of 65,536 columns"
                );
                columns.insert(key.clone(), header.len());
                let name = key.trim();
                header.push(if name.is_empty() {
                    format!("column_{}", header.len() + 1)
                } else {
                    name.to_owned()
                });
            }
        }
        Ok(())
    };
    while objects.next(&mut learn)? {}
    if !is_array && count == 1 && all_nested && !header.is_empty() {
        let mut frame = None;
        Objects::new(Text::open(path, options)?)?.next(&mut |_, Members(members)| {
            frame = Some(super::json_frame::open(members)?);
            Ok(())
        })?;
        if let Some(frame) = frame {
            return Ok(frame);
        }
    }
    if let Some(key) = &objects.wrapper {
        notice::warn(
            path,
            format_args!("reading the array under {}", notice::quote(key)),
        );
    }
    Ok(Opened::new(
        header,
        Json {
            objects: Objects::new(Text::open(path, options)?)?,
            columns,
        },
    ))
}

struct Json {
    objects: Objects,
    columns: HashMap<String, usize>,
}

impl RowReader for Json {
    fn read(&mut self, row: &mut Row) -> Result<bool> {
        self.objects.next(&mut |line, members| {
            let mut values = vec![None; self.columns.len()];
            for (key, value) in members.0 {
                let Some(&column) = self.columns.get(&key) else {
                    bail!("it was changed while it was read")
                };
                ensure!(
                    values[column].replace(value.get()).is_none(),
                    "line {line} has the key {key:?} twice"
                );
            }
            row.clear();
            row.line = line;
            values
                .into_iter()
                .try_for_each(|value| push(row, value.unwrap_or("null")))
        })
    }
}

/// Numbers stay as they are written, and lists and objects stay JSON.
pub fn push(row: &mut Row, value: &str) -> Result<()> {
    let line = row.line;
    match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(plain) if !plain.contains('\\') => row.push(plain),
        Some(_) => row.push(&serde_json::from_str::<String>(value).map_err(|_| {
            Cause::Content(format!("line {line}: a string holds half of a character (a lone \\uD800 to \\uDFFF); remove it"))
        })?),
        None if value == "null" => row.push(""),
        None => {
            ensure!(depth(value) < MAX_DEPTH, "line {line}: the JSON is nested deeper than the limit of 128");
            row.push(value)
        }
    }
}

fn depth(json: &str) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0_usize, 0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// The objects of a file, whether in arrays or one after another.
struct Objects {
    text: Text,
    in_array: bool,
    last_line: u64,
    /// The key of the array that holds the rows, in a file such as `{"version": 1, "data": [{…}]}`.
    wrapper: Option<String>,
}

impl Objects {
    fn new(text: Text) -> Result<Self> {
        let mut objects = Self {
            text,
            in_array: false,
            last_line: 0,
            wrapper: None,
        };
        if objects.seek_object()? && !objects.in_array {
            objects.unwrap_array()?;
        }
        Ok(objects)
    }

    /// Moves into the array of rows, if the file is one object that wraps such an array.
    fn unwrap_array(&mut self) -> Result<()> {
        const KEYS: [&str; 6] = ["data", "rows", "records", "items", "examples", "results"];
        let (text, wrapper) = (&mut self.text, &mut self.wrapper);
        let rows = loop {
            let rest = text.rest();
            match serde_json::from_str::<Members<'_>>(rest) {
                Ok(Members(members)) if text.is_last() => {
                    let holds_rows = |(key, value): &&(String, &RawValue)| {
                        let is_array = value
                            .get()
                            .strip_prefix('[')
                            .is_some_and(|items| items.trim_start().starts_with('{'));
                        is_array && (members.len() == 1 || KEYS.contains(&key.as_str()))
                    };
                    let [(key, rows)] = members.iter().filter(holds_rows).collect::<Vec<_>>()[..]
                    else {
                        return Ok(());
                    };
                    *wrapper = Some(key.clone());
                    break rows.get().as_ptr().addr() - rest.as_ptr().addr();
                }
                Err(error) if !is_cut_short(&error, text) || rest.len() > MAX_ROW => return Ok(()),
                _ => text.extend()?,
            }
        };
        text.consume(rows + 1, line_breaks(&text.rest().as_bytes()[..rows]));
        self.in_array = true;
        Ok(())
    }

    fn next(&mut self, take: &mut dyn FnMut(u64, Members<'_>) -> Result<()>) -> Result<bool> {
        if !self.seek_object()? {
            return Ok(false);
        }
        loop {
            let (rest, line) = (self.text.rest(), self.text.line);
            let mut stream = serde_json::Deserializer::from_str(rest).into_iter();
            match stream.next() {
                Some(Ok(members)) => {
                    // Where an array is all on one line, counting its objects says more.
                    self.last_line = line.max(self.last_line + 1);
                    take(self.last_line, members)?;
                    let len = stream.byte_offset();
                    self.text.consume(len, line_breaks(&rest.as_bytes()[..len]));
                    return Ok(true);
                }
                Some(Err(error)) if !is_cut_short(&error, &self.text) => {
                    let gaps = not_a_numbers(rest);
                    if !gaps.is_empty() {
                        gaps.into_iter()
                            .for_each(|at| self.text.overwrite(at, "\"\" "));
                        continue;
                    }
                    let message = error.to_string();
                    let cause = message.split(" at line ").next().unwrap_or_default();
                    bail!(
                        "line {}: invalid JSON ({cause})",
                        line + error.line().saturating_sub(1) as u64
                    );
                }
                _ => {
                    ensure!(
                        rest.len() <= MAX_ROW,
                        "line {line}: past the limit of 16 MiB for a cell or 64 MiB for a row"
                    );
                    self.text.extend()?;
                }
            }
        }
    }

    fn skip_line(&mut self) -> Result<()> {
        loop {
            let end = self.text.rest().find(['\n', '\r']);
            self.text.consume(end.unwrap_or(self.text.rest().len()), 0);
            if end.is_some() || self.text.is_last() {
                return Ok(());
            }
            self.text.extend()?;
        }
    }

    /// Passes over what lies between objects.
    fn seek_object(&mut self) -> Result<bool> {
        loop {
            let line = self.text.line;
            match (self.text.rest().as_bytes(), self.in_array) {
                ([] | [b'\r'], _) if !self.text.is_last() => self.text.extend()?,
                ([], true) => bail!("line {line}: the file ends inside a JSON array"),
                ([], false) => return Ok(false),
                ([b'{', ..], _) => return Ok(true),
                ([b']', ..], true) if self.wrapper.is_some() => return Ok(false),
                ([b'[', ..], false) | ([b']', ..], true) => {
                    self.in_array = !self.in_array;
                    self.text.consume(1, 0);
                }
                ([b'\r', b'\n', ..] | [b' ' | b'\t' | b',', ..], _) => self.text.consume(1, 0),
                ([b'\r' | b'\n', ..], _) => self.text.consume(1, 1),
                ([0xef, 0xbb, 0xbf, ..], _) => self.text.consume(3, 0),
                _ if is_aside(self.text.rest()) => self.skip_line()?,
                ([b'/'] | [b'`'] | [b'`', b'`'], _) if !self.text.is_last() => {
                    self.text.extend()?
                }
                _ => bail!(
                    "line {line}: each row must be a JSON object, such as {{\"text\": \"…\"}}"
                ),
            }
        }
    }
}

/// Whether more text could mend an error. A number or `NaN` that the window cuts is a syntax error, not an early end.
fn is_cut_short(error: &serde_json::Error, text: &Text) -> bool {
    !text.is_last()
        && (error.is_eof() || text.rest().ends_with(['-', '+', '.', 'e', 'E', 'N', 'a']))
}

/// Where the object that `text` starts with has a bare `NaN`, which is how Python writes a gap in a table.
fn not_a_numbers(text: &str) -> Vec<usize> {
    let (mut places, mut depth, mut in_string) = (Vec::new(), 0_usize, false);
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' => depth += 1,
            b'}' if depth <= 1 => break,
            b'}' => depth -= 1,
            b'N' if text[at..].starts_with("NaN") => places.push(at),
            _ => {}
        }
    }
    places
}

/// An object's members in order, with their values unparsed.
pub struct Members<'a>(pub Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
