//! YAML as a tree whose scalars stay as they were typed, so that `007`, `1.10` and `no` can be answers.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

const MAX_DEPTH: usize = 128;
/// What aliases may add to a document, in bytes.
const MAX_REPEATED: usize = 16 << 20;

#[derive(Clone, Debug, Default)]
pub struct Node {
    /// From 1; 0 for what did not come from the file.
    pub line: usize,
    pub content: Content,
}

#[derive(Clone, Debug, Default)]
pub enum Content {
    #[default]
    Null,
    Scalar {
        text: String,
        quoted: bool,
    },
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub fn parse(text: &str) -> Result<Self> {
        let mut builder = Builder::default();
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| {
                let hint = if error.info().contains("escape") {
                    "; put text with backslashes in 'single quotes'"
                } else {
                    ""
                };
                anyhow!(
                    "line {}: this is not valid YAML: {}{hint}",
                    error.marker().line(),
                    error.info()
                )
            })?;
            let line = span.start.line();
            builder
                .take(event, line)
                .with_context(|| format!("line {line}"))?;
        }
        Ok(builder.root.unwrap_or_default())
    }

    /// The value of `-o key=value`: text as it stands, unless it is blank, null, a list or a map.
    pub fn typed(text: &str) -> Self {
        let parsed = text
            .starts_with(['[', '{', '"', '\''])
            .then(|| Self::parse(text).ok())
            .flatten();
        let mut node = parsed.unwrap_or_else(|| Self {
            line: 0,
            content: scalar(text.to_owned(), false),
        });
        node.forget_lines();
        node
    }

    fn forget_lines(&mut self) {
        self.line = 0;
        match &mut self.content {
            Content::List(items) => items.iter_mut().for_each(Self::forget_lines),
            Content::Map(entries) => entries.iter_mut().for_each(|(_, node)| node.forget_lines()),
            _ => {}
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// What is at a dotted path of maps.
    pub fn get(&self, path: &str) -> Option<&Self> {
        path.split('.')
            .try_fold(self, |node, key| match &node.content {
                Content::Map(entries) => entries
                    .iter()
                    .find(|(name, _)| name == key)
                    .map(|(_, node)| node),
                _ => None,
            })
    }

    /// Removes a key of this map.
    pub fn take(&mut self, key: &str) -> Option<Self> {
        let Content::Map(entries) = &mut self.content else {
            return None;
        };
        Some(
            entries
                .remove(entries.iter().position(|(name, _)| name == key)?)
                .1,
        )
    }

    /// Sets one key of this map, dots and all.
    pub fn put(&mut self, key: &str, value: Self) {
        match &mut self.content {
            Content::Map(entries) => match entries.iter_mut().find(|(name, _)| name == key) {
                Some(entry) => entry.1 = value,
                None => entries.push((key.to_owned(), value)),
            },
            other => *other = Content::Map(vec![(key.to_owned(), value)]),
        }
    }

    /// Puts `value` at a dotted path, making the maps on the way. A number picks an item of a list.
    pub fn set(&mut self, path: &str, value: Self) -> Result<()> {
        ensure!(
            path.split('.').count() < MAX_DEPTH && !path.split('.').any(str::is_empty),
            "{path:?} is not a key"
        );
        let mut node = self;
        for key in path.split('.') {
            match std::mem::take(&mut node.content) {
                Content::Null => node.content = Content::Map(Vec::new()),
                // `scorer: numeric` is short for `scorer: {name: numeric}`.
                name @ Content::Scalar { .. } => {
                    node.content = Content::Map(vec![(
                        "name".into(),
                        Self {
                            line: node.line,
                            content: name,
                        },
                    )]);
                }
                other => node.content = other,
            }
            node = match &mut node.content {
                Content::Map(entries) => {
                    // Last in its map, it also wins over another spelling of itself.
                    let old = entries
                        .iter()
                        .position(|(name, _)| name == key)
                        .map(|at| entries.remove(at).1);
                    entries.push((key.to_owned(), old.unwrap_or_default()));
                    entries.last_mut().map(|(_, node)| node)
                }
                Content::List(items) => key
                    .parse()
                    .ok()
                    .and_then(|index: usize| items.get_mut(index)),
                _ => None,
            }
            .with_context(|| format!("{path}: the list has no item {key}; the first is 0"))?;
        }
        *node = value;
        Ok(())
    }

    /// As JSON, in which unquoted numbers and truth values are what they look like.
    pub fn json(&self) -> Value {
        match &self.content {
            Content::Null => Value::Null,
            Content::Scalar { text, quoted } => {
                let plain = (!quoted)
                    .then(|| serde_json::from_str::<Value>(&text.to_lowercase()).ok())
                    .flatten();
                plain
                    .filter(|value| value.is_number() || value.is_boolean())
                    .unwrap_or_else(|| text.as_str().into())
            }
            Content::List(items) => items.iter().map(Self::json).collect(),
            Content::Map(entries) => entries
                .iter()
                .map(|(key, node)| (key.clone(), node.json()))
                .collect(),
        }
    }

    /// Roughly its bytes in memory, and its depth.
    fn extent(&self) -> (usize, usize) {
        let add = |(bytes, depth): (usize, usize), key: &str, child: &Self| {
            let inner = child.extent();
            (bytes + key.len() + inner.0, depth.max(inner.1 + 1))
        };
        let own = (size_of::<Self>() + self.text().map_or(0, str::len), 0);
        match &self.content {
            Content::List(items) => items.iter().fold(own, |sum, item| add(sum, "", item)),
            Content::Map(entries) => entries
                .iter()
                .fold(own, |sum, (key, node)| add(sum, key, node)),
            _ => own,
        }
    }
}

/// In double quotes, YAML reads the start of `\frac`, `\boxed` or `\times` as a control code.
fn is_mangled(text: &str) -> bool {
    text.contains(['\x07', '\x08', '\x0b', '\x0c', '\x1b'])
        || ["\times", "\text{", "\theta", "\right", "\neq "]
            .iter()
            .any(|mangled| text.contains(mangled))
}

fn scalar(text: String, quoted: bool) -> Content {
    match text.as_str() {
        "" | "~" | "null" | "Null" | "NULL" if !quoted => Content::Null,
        _ => Content::Scalar { text, quoted },
    }
}

#[derive(Default)]
struct Builder {
    /// The collections that have begun: where, their anchor and their nodes so far, keys included.
    open: Vec<(usize, usize, Vec<Node>)>,
    anchors: HashMap<usize, Node>,
    repeated: usize,
    root: Option<Node>,
}

impl Builder {
    fn take(&mut self, event: Event, line: usize) -> Result<()> {
        let too_deep = || anyhow!("the YAML is nested more than {MAX_DEPTH} deep");
        let (node, anchor) = match event {
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.open.push((line, anchor_id, Vec::new()));
                return if self.open.len() > MAX_DEPTH {
                    Err(too_deep())
                } else {
                    Ok(())
                };
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let (line, anchor, nodes) = self.open.pop().context("this is not valid YAML")?;
                let is_list = matches!(event, Event::SequenceEnd { .. });
                (
                    Node {
                        line,
                        content: if is_list {
                            Content::List(nodes)
                        } else {
                            pairs(nodes)?
                        },
                    },
                    anchor,
                )
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                ensure!(
                    !matches!(style, ScalarStyle::DoubleQuoted { .. }) || !is_mangled(&value),
                    "put text with backslashes in 'single quotes'"
                );
                let quoted = !matches!(style, ScalarStyle::Plain { .. }) || tag.is_some();
                (
                    Node {
                        line,
                        content: scalar(value.into_owned(), quoted),
                    },
                    anchor_id,
                )
            }
            Event::Alias { anchor_id, .. } => {
                let node = self
                    .anchors
                    .get(&anchor_id)
                    .context("an alias stands inside its own anchor")?;
                if node.extent().1 + self.open.len() > MAX_DEPTH {
                    return Err(too_deep());
                }
                self.repeated += node.extent().0;
                (node.clone(), 0)
            }
            Event::UnresolvedAlias { name, .. } => bail!("no anchor is called {name}"),
            _ => return Ok(()),
        };
        if anchor != 0 {
            self.repeated += node.extent().0;
            self.anchors.insert(anchor, node.clone());
        }
        ensure!(
            self.repeated <= MAX_REPEATED,
            "the YAML's anchors and aliases repeat more than 16 MiB"
        );
        match self.open.last_mut() {
            Some((_, _, nodes)) => nodes.push(node),
            None if node.is_null() => {}
            None => ensure!(
                self.root.replace(node).is_none(),
                "a file holds one config; move what follows --- to another"
            ),
        }
        Ok(())
    }
}

/// A map from its keys and values in turn, with `<<` merged in.
fn pairs(nodes: Vec<Node>) -> Result<Content> {
    let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashMap::new());
    let mut nodes = nodes.into_iter();
    while let (Some(key), Some(mut value)) = (nodes.next(), nodes.next()) {
        let name = key.text().with_context(|| {
            format!(
                "the key on line {} is not text; put quotes around a value that starts with {{ or [",
                key.line
            )
        })?;
        if let Some(first) = seen.insert(name.to_owned(), key.line) {
            bail!(
                "the key {name} is on line {first} and again on line {}; remove one",
                key.line
            );
        }
        value.line = key.line;
        match value.content {
            Content::List(maps) if name == "<<" => merged = maps,
            _ if name == "<<" => merged = vec![value],
            _ => entries.push((name.to_owned(), value)),
        }
    }
    let mut inherited = Vec::new();
    for map in merged {
        let Content::Map(more) = map.content else {
            bail!("<< merges maps, and nothing else")
        };
        inherited.extend(
            more.into_iter()
                .filter(|(name, _)| seen.insert(name.clone(), 0).is_none()),
        );
    }
    inherited.append(&mut entries);
    Ok(Content::Map(inherited))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_stay_as_typed_and_anchors_merge() {
        let mut node =
            Node::parse("a: &x {id: 007, n: 1.10, no: no, e: }\nb: {<<: *x, id: '8'}").unwrap();
        assert_eq!(
            node.json()["b"],
            json!({"n": 1.1, "no": "no", "e": null, "id": "8"})
        );
        let mut a = node.take("a").unwrap();
        assert_eq!(
            [a.take("id").unwrap().text(), a.take("n").unwrap().text()],
            [Some("007"), Some("1.10")]
        );
    }

    #[test]
    fn a_path_is_set_through_maps_lists_and_short_names() {
        let mut node = Node::parse("scorer: numeric\nlist: [{a: 1}]").unwrap();
        for (path, value) in [
            ("scorer.config.tolerance", "0.1"),
            ("list.0.a", "[x, y]"),
            ("t", "{title}: a # b"),
        ] {
            node.set(path, Node::typed(value)).unwrap();
        }
        let scorer = json!({"name": "numeric", "config": {"tolerance": 0.1}});
        assert_eq!(
            node.json(),
            json!({"scorer": scorer, "list": [{"a": ["x", "y"]}], "t": "{title}: a # b"})
        );
        assert!(node.set("list.1", Node::default()).is_err());
    }

    #[test]
    fn limits_and_slips_are_named() {
        let doubling: String = (1..40)
            .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))
            .collect();
        for (text, complaint) in [
            ("[".repeat(200) + &"]".repeat(200), "128 deep"),
            (format!("a0: &a0 x\n{doubling}"), "16 MiB"),
            ("a: 1\nb: 2\na: 3".into(), "line 1 and again on line 3"),
            ("a: 1\n---\nb: 2".into(), "one config"),
            ("a: 1\nb: \"\\sqrt\"".into(), "single quotes"),
            ("a: &x [*x]".into(), "anchor"),
        ] {
            let error = format!("{:#}", Node::parse(&text).unwrap_err());
            assert!(error.contains(complaint), "{error}");
        }
    }
}
