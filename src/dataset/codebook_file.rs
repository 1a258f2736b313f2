//! The file of `--codebook`: YAML, or a spreadsheet with a row for each label.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use labelmill_codebook::{Codebook, Condition, Kind, Label, Question, nfc};

use super::label_file::TABLES;
use super::notice::quote;
use super::{Row, Table, TableOptions, number, read_text};
use crate::error::{ErrorKind, OrKind};
use crate::spelling::closest;
use crate::yaml::{Content, Node};

const TYPES: [&str; 6] = ["choice", "many", "scale", "number", "text", "spans"];
const QUESTION_KEYS: [&str; 11] = [
    "name",
    "type",
    "question",
    "labels",
    "min",
    "max",
    "integer",
    "optional",
    "only_if",
    "gold",
    "prediction",
];

/// Reads and checks a codebook. A mistake is named with its line.
pub fn read_codebook(path: &Path) -> crate::Result<Codebook> {
    let ending = path.extension().unwrap_or_default();
    let tree = match TABLES
        .iter()
        .any(|table| ending.eq_ignore_ascii_case(table))
    {
        true => Table::open(path, &TableOptions::default()).map(tree_of_table),
        false => read_text(path).map(|text| Node::parse(&as_typed(&text))),
    };
    let codebook = tree
        .or_kind(ErrorKind::Input)?
        .and_then(|tree| codebook(&tree));
    codebook
        .with_context(|| path.display().to_string())
        .or_kind(ErrorKind::Input)
}

/// Text copied from a page has no-break spaces, which YAML does not take for indentation, and may have a fence.
fn as_typed(text: &str) -> String {
    let lines = text
        .lines()
        .map(|line| if line.starts_with("```") { "" } else { line });
    lines.collect::<Vec<_>>().join("\n").replace('\u{a0}', " ")
}

/// As [`read_codebook`], from YAML or JSON.
pub fn parse_codebook(text: &str) -> crate::Result<Codebook> {
    let codebook = Node::parse(text).and_then(|tree| codebook(&tree));
    codebook.context("the codebook").or_kind(ErrorKind::Input)
}

/// A codebook as the text of a YAML file.
pub fn codebook_to_yaml(codebook: &Codebook) -> crate::Result<String> {
    serde_saphyr::to_string(codebook).or_kind(ErrorKind::Other)
}

fn mistake(node: &Node, message: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("line {}: {message}", node.line.max(1))
}

/// The entries of a map whose keys must be among `known`.
fn check_keys(node: &Node, what: &str, known: &[&str]) -> Result<()> {
    let Content::Map(entries) = &node.content else {
        bail!(mistake(
            node,
            format!("{what} needs keys such as `{}: …`", known[0])
        ));
    };
    if let Some((key, value)) = entries
        .iter()
        .find(|(key, _)| !known.contains(&key.as_str()))
    {
        let advice = match closest(key, known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("its keys are {}", known.join(", ")),
        };
        bail!(mistake(
            value,
            format!("{what} has no key {}; {advice}", quote(key))
        ));
    }
    Ok(())
}

fn given<'a>(map: &'a Node, key: &str) -> Option<&'a Node> {
    map.get(key).filter(|node| !node.is_null())
}

fn text(node: &Node) -> Result<String> {
    match &node.content {
        Content::Scalar { text, .. } => Ok(text.trim().to_owned()),
        Content::Null => Err(mistake(
            node,
            "a value is missing here; if it is the word null, put it in quotes",
        )),
        _ => Err(mistake(
            node,
            "this must be plain text; if it holds a colon or brackets, put it in quotes",
        )),
    }
}

fn optional_text(map: &Node, key: &str) -> Result<Option<String>> {
    given(map, key).map(text).transpose()
}

/// One text, or a list of them.
fn texts(node: &Node) -> Result<Vec<String>> {
    match &node.content {
        Content::List(items) => items.iter().map(text).collect(),
        _ => Ok(vec![text(node)?]),
    }
}

fn codebook(root: &Node) -> Result<Codebook> {
    ensure!(
        matches!(root.content, Content::Map(_)) && root.get("questions").is_some()
            || root.get("instructions").is_some(),
        "it has no `questions`. `labelmill init` writes an example; a plain list of labels goes in --label_set @FILE"
    );
    check_keys(
        root,
        "a codebook",
        &["instructions", "questions", "tuned_on"],
    )?;
    let listed = root.get("questions").unwrap_or(root);
    let nodes = match &listed.content {
        Content::List(nodes) if !nodes.is_empty() => nodes,
        _ => bail!(mistake(
            listed,
            "list the `questions`, each starting with `- name: …`"
        )),
    };
    let codebook = Codebook {
        tuned_on: given(root, "tuned_on").map_or(Ok(Vec::new()), text_keys)?,
        instructions: optional_text(root, "instructions")?.unwrap_or_default(),
        questions: nodes.iter().map(question).collect::<Result<_>>()?,
    };
    codebook.check().map_err(|wrong| {
        let node = &nodes[wrong.question];
        mistake(node.get(wrong.key).unwrap_or(node), wrong.message)
    })?;
    Ok(codebook)
}

fn text_keys(node: &Node) -> Result<Vec<u64>> {
    let keys = text(node)?;
    let keys = keys
        .split_whitespace()
        .map(|key| u64::from_str_radix(key, 16));
    let keys = keys.collect::<Result<_, _>>();
    keys.map_err(|_| {
        mistake(
            node,
            "`tuned_on` is damaged; put back what `labelmill tune` wrote",
        )
    })
}

fn question(node: &Node) -> Result<Question> {
    check_keys(node, "a question", &QUESTION_KEYS)?;
    let name = optional_text(node, "name")?
        .ok_or_else(|| mistake(node, "this question needs a `name`"))?;
    Ok(Question {
        wording: optional_text(node, "question")?.unwrap_or_default(),
        labels: given(node, "labels").map_or(Ok(Vec::new()), labels)?,
        optional: switch(node, "optional")?,
        only_if: given(node, "only_if").map(condition).transpose()?,
        gold: optional_text(node, "gold")?,
        prediction: optional_text(node, "prediction")?,
        ..Question::new(&nfc(&name), kind(node)?)
    })
}

fn kind(node: &Node) -> Result<Kind> {
    let types = TYPES.join(", ");
    let named = given(node, "type")
        .ok_or_else(|| mistake(node, format!("this question needs a `type`: {types}")))?;
    let bound = |key: &str, is_count: bool| {
        let read = |bound: &Node| {
            let is_sound = |value: &f64| {
                value.is_finite() && (!is_count || *value >= 0.0 && value.fract() == 0.0)
            };
            let what = if is_count {
                "a count of labels"
            } else {
                "a number"
            };
            number(&text(bound)?)
                .filter(is_sound)
                .ok_or_else(|| mistake(bound, format!("`{key}` must be {what}")))
        };
        given(node, key).map(read).transpose()
    };
    let (kind, takes): (_, &[&str]) = match text(named)?.to_lowercase().as_str() {
        "choice" => (Kind::Choice, &[]),
        "scale" => (Kind::Scale, &[]),
        "text" => (Kind::Text, &[]),
        "spans" => (Kind::Spans, &[]),
        "many" => {
            let [min, max] = [bound("min", true)?, bound("max", true)?]
                .map(|count| count.map(|count| count as usize));
            (Kind::Many { min, max }, &["min", "max"])
        }
        "number" => {
            let (min, max, integer) = (
                bound("min", false)?,
                bound("max", false)?,
                switch(node, "integer")?,
            );
            (
                Kind::Number { min, max, integer },
                &["min", "max", "integer"],
            )
        }
        other => bail!(mistake(
            named,
            format!(
                "{} is no type of question; the types are {types}",
                quote(other)
            )
        )),
    };
    for key in ["min", "max", "integer"]
        .into_iter()
        .filter(|key| !takes.contains(key))
    {
        if let Some(idle) = given(node, key) {
            bail!(mistake(
                idle,
                format!(
                    "a {} question has no `{key}`; drop it, or change the type",
                    kind.name()
                )
            ));
        }
    }
    Ok(kind)
}

fn switch(map: &Node, key: &str) -> Result<bool> {
    let Some(node) = given(map, key) else {
        return Ok(false);
    };
    match text(node)?.to_lowercase().as_str() {
        "true" | "yes" | "1" | "x" => Ok(true),
        "false" | "no" | "0" => Ok(false),
        _ => Err(mistake(node, format!("`{key}` must be true or false"))),
    }
}

/// A list of names, a map from name to meaning, or a list of such maps.
fn labels(node: &Node) -> Result<Vec<Label>> {
    match &node.content {
        Content::Map(entries) => entries
            .iter()
            .map(|(name, meaning)| label(name, meaning))
            .collect(),
        Content::List(items) => {
            let item = |item: &Node| match &item.content {
                Content::Map(entries) if entries.len() == 1 => label(&entries[0].0, &entries[0].1),
                Content::Map(_) => Err(mistake(item, "write each label as `name: definition`")),
                _ => label(&text(item)?, &Node::default()),
            };
            items.iter().map(item).collect()
        }
        _ => Err(mistake(
            node,
            "put the labels in brackets, as in [yes, no], or one on each line",
        )),
    }
}

fn label(name: &str, meaning: &Node) -> Result<Label> {
    let mut label = Label {
        name: name.trim().to_owned(),
        ..Label::default()
    };
    match &meaning.content {
        Content::Null => {}
        Content::Map(_) => {
            check_keys(meaning, "a label", &["definition", "examples"])?;
            label.definition = optional_text(meaning, "definition")?.unwrap_or_default();
            label.examples = given(meaning, "examples").map_or(Ok(Vec::new()), texts)?;
        }
        _ => label.definition = text(meaning)?,
    }
    Ok(label)
}

fn condition(node: &Node) -> Result<Condition> {
    match &node.content {
        Content::Map(entries) if entries.len() == 1 => Ok(Condition {
            question: nfc(&entries[0].0).into_owned(),
            labels: texts(&entries[0].1)?,
        }),
        _ => Err(mistake(
            node,
            "only_if takes one question and its labels, as in {topic: billing}",
        )),
    }
}

/// The tree that the same codebook has in YAML.
fn tree_of_table(mut table: Table) -> Result<Node> {
    let missing: Vec<_> = ["name", "type"]
        .into_iter()
        .filter(|name| table.column(name).is_none())
        .collect();
    ensure!(
        missing.is_empty(),
        "no column is called {}. A codebook has the columns name, type, question, label and definition; a plain \
         list of labels goes in --label_set @FILE",
        missing.join(" or ")
    );
    let (mut root, mut questions, mut row) = (
        Node::default(),
        Vec::<(Node, Vec<Node>)>::new(),
        Row::default(),
    );
    while table.read(&mut row)? {
        let line = row.line() as usize;
        let node = |content| Node { line, content };
        let scalar = |text: &str| {
            let text = text.trim().to_owned();
            node(Content::Scalar { text, quoted: true })
        };
        let cell = |name: &str| {
            table
                .column(name)
                .map(|at| row.get(at))
                .filter(|cell| !cell.is_empty())
        };
        if cell("type")
            .or(cell("name"))
            .is_some_and(|word| word.eq_ignore_ascii_case("instructions"))
        {
            root.put(
                "instructions",
                scalar(cell("question").or(cell("definition")).unwrap_or("")),
            );
            continue;
        }
        let current = questions
            .last()
            .and_then(|(question, _)| question.get("name")?.text());
        if cell("name").is_some() && cell("name") != current {
            questions.push((node(Content::Null), Vec::new()));
        }
        let (question, labels) = questions
            .last_mut()
            .ok_or_else(|| anyhow!("line {line}: the first question needs a name"))?;
        for (key, value) in QUESTION_KEYS
            .into_iter()
            .filter_map(|key| Some((key, cell(key)?)))
        {
            let value = match key {
                "only_if" => {
                    let (other, labels) = value
                        .trim_matches(['{', '}'])
                        .split_once([':', '='])
                        .ok_or_else(|| {
                            anyhow!("line {line}: write only_if as in topic: billing; delivery")
                        })?;
                    let labels = labels.split([';', '|']).map(scalar).collect();
                    node(Content::Map(vec![(
                        other.trim().to_owned(),
                        node(Content::List(labels)),
                    )]))
                }
                "labels" => {
                    bail!("line {line}: call the column `label`, and give each label a row")
                }
                _ => scalar(value),
            };
            match question.get(key) {
                None => question.put(key, value),
                Some(first) if first.json() == value.json() => {}
                Some(first) => bail!(
                    "line {line}: the {key} differs from that on line {}; give a new question a name of its own",
                    first.line
                ),
            }
        }
        let Some(name) = cell("label") else {
            ensure!(
                cell("definition").is_none() || labels.is_empty(),
                "line {line}: this definition has no label"
            );
            if let Some(definition) = cell("definition") {
                let wording = question.get("question").and_then(Node::text).unwrap_or("");
                question.put("question", scalar(&format!("{wording} {definition}")));
            }
            continue;
        };
        let mut meaning = node(Content::Null);
        if let Some(definition) = cell("definition") {
            meaning.put("definition", scalar(definition));
        }
        if let Some(examples) = cell("examples") {
            meaning.put(
                "examples",
                node(Content::List(
                    examples.split(['|', '\n']).map(scalar).collect(),
                )),
            );
        }
        labels.push(node(Content::Map(vec![(name.to_owned(), meaning)])));
    }
    let whole = questions.into_iter().map(|(mut question, labels)| {
        if let Some(line) = labels.first().map(|first| first.line) {
            let content = Content::List(labels);
            question.put("labels", Node { line, content });
        }
        question
    });
    let content = Content::List(whole.collect());
    root.put("questions", Node { line: 1, content });
    Ok(root)
}
