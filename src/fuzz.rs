//! What must hold for any bytes given to the parsers that we wrote. `scripts/fuzz` searches for bytes that
//! break it, starting from `tests/fuzz/cases`, and the test here replays those.

#![allow(clippy::unwrap_used, reason = "a panic is a finding")]

use std::fs;
use std::path::Path;

use labelmill_providers::{Env, Finish, Reply};
use serde_json::{Map, json};

use crate::dataset::{CellWriter, Dataset, DatasetOptions, Form, Row, Table, TableOptions};
use crate::journal::{self, Heading, History, LogReader};
use crate::paths::Artifacts;
use crate::record::{Example, TaskKind, UNCLASSIFIED};
use labelmill_codebook::{Annotation, Item, LabelTask, PromptSettings, Reading, Task};

/// Panics if the parser named `target` goes wrong on `bytes`. It may write in `folder`.
pub fn fuzz(target: &str, bytes: &[u8], folder: &Path) {
    let file = folder.join(target);
    match target {
        "table" => table(bytes, &file),
        "reply" => reply(&String::from_utf8_lossy(bytes)),
        "env" => env(bytes, &file),
        "log" => log(bytes, &file),
        _ => panic!("there is no target named {target}"),
    }
}

/// A table is refused, or read the same way each time; and what was read survives being written.
fn table(bytes: &[u8], file: &Path) {
    // Workbooks and Parquet have parsers of their own, whose panics are caught.
    if [&b"PK\x03\x04"[..], b"\xd0\xcf", b"PAR1"]
        .iter()
        .any(|magic| bytes.starts_with(magic))
    {
        return;
    }
    fs::write(file, bytes).unwrap();
    let _ = cells(
        file,
        &TableOptions {
            ours: true,
            torn_tail: true,
            ..TableOptions::default()
        },
    );
    let Ok(rows) = cells(file, &TableOptions::default()) else {
        return;
    };
    if let Ok(dataset) = Dataset::open(file, &DatasetOptions::default()) {
        let examples: Vec<Example> = dataset.examples().unwrap().map(Result::unwrap).collect();
        assert_eq!(examples.len(), dataset.len());
        for example in examples {
            assert_eq!(dataset.position(&example.id), Some(example.index));
            assert_eq!(dataset.text_hash(example.index), example.text_hash());
        }
    }
    let Some(width) = rows.first().map(Vec::len) else {
        return;
    };
    let numbered: Vec<_> = rows
        .iter()
        .zip(1..)
        .map(|(row, id)| [&[format!("{id}")], &row[..]].concat())
        .collect();
    let header = ["ID".to_owned()]
        .into_iter()
        .chain((0..width).map(|column| format!("column{column}")));
    let form = Form {
        delimiter: b",;\t|"[bytes.len() % 4],
        ..Form::default()
    };
    let (writer, mut written) = (CellWriter::new(form, true), Vec::new());
    writer.start(&mut written);
    for row in [&header.collect()].into_iter().chain(&numbered) {
        writer.row(&mut written, row.iter().map(String::as_str));
    }
    fs::write(file, written).unwrap();
    assert_eq!(
        cells(
            file,
            &TableOptions {
                ours: true,
                ..TableOptions::default()
            }
        )
        .unwrap(),
        numbered
    );
}

fn cells(file: &Path, options: &TableOptions) -> anyhow::Result<Vec<Vec<String>>> {
    let (mut table, mut row, mut rows, mut line) =
        (Table::open(file, options)?, Row::default(), Vec::new(), 0);
    while table.read(&mut row)? {
        assert!(
            row.line() >= line,
            "line {} comes after line {line}",
            row.line()
        );
        line = row.line();
        rows.push(
            (0..table.header().len())
                .map(|column| row.get(column).to_owned())
                .collect(),
        );
    }
    Ok(rows)
}

/// No label is invented, no confidence is out of range, and any text is safe inside a proper answer.
fn reply(text: &str) {
    thread_local! {
        static PROMPTS: [LabelTask; 3] =
            [prompt(TaskKind::Text, None), prompt(TaskKind::Text, Some("NOUN,VERB")), prompt(TaskKind::Span, None)];
    }
    let example = Item {
        id: "1".into(),
        node: "dog".into(),
        ..Item::default()
    };
    PROMPTS.with(|[free, closed, span]| {
        for finish in [Finish::Stop, Finish::Length] {
            let mut reply = Reply::new(text);
            reply.finish = finish;
            for prompt in [free, closed, span] {
                if let Reading::Answer(answer) | Reading::BadEcho(answer) =
                    prompt.read(&example, Annotation::none(), &reply)
                {
                    assert!(
                        !answer.label().is_empty() && answer.label() == answer.label().trim(),
                        "{answer:?}"
                    );
                    assert!(
                        answer
                            .confidence()
                            .is_none_or(|confidence| (0.0..=1.0).contains(&confidence))
                    );
                }
            }
            if let Reading::Answer(answer) = closed.read(&example, Annotation::none(), &reply) {
                assert!(
                    ["NOUN", "VERB", UNCLASSIFIED].contains(&&*answer.label()),
                    "{answer:?}"
                );
                assert!(
                    text.contains('\\')
                        || text.to_uppercase().contains(&answer.label().to_uppercase())
                );
            }
            assert_eq!(free.unpack(&[&example], &reply).len(), 1);
        }
        let proper = json!({"explanation": text, "label": "VERB", "confidence": 0.5}).to_string();
        for wrapped in [format!("Here:\n```json\n{proper}\n```"), proper] {
            match closed.read(&example, Annotation::none(), &Reply::new(wrapped.as_str())) {
                Reading::Answer(answer) => {
                    assert_eq!((&*answer.label(), answer.confidence()), ("VERB", Some(0.5)))
                }
                _ => panic!("no answer is found in {wrapped}"),
            }
        }
    });
}

fn prompt(kind: TaskKind, labels: Option<&str>) -> LabelTask {
    LabelTask::new(PromptSettings::plain(kind, labels))
}

/// No line spoils the next, and neither the encoding nor the line ends change a value.
fn env(bytes: &[u8], file: &Path) {
    let load = |bytes: &[u8]| {
        fs::write(file, bytes).unwrap();
        Env::load(file)
    };
    let _ = load(bytes);
    let text = format!(
        "\u{feff}{}\nLAST_LINE=whole",
        String::from_utf8_lossy(bytes).replace('\0', "")
    );
    let wide: Vec<u8> = text
        .replace('\n', "\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let (narrow, wide) = (load(text.as_bytes()).unwrap(), load(&wide).unwrap());
    assert_eq!(narrow.get("LAST_LINE"), Some("whole"));
    for name in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
        assert_eq!(narrow.get(name), wide.get(name));
        assert!(
            narrow
                .get(name)
                .is_none_or(|value| !value.contains(['\n', '\r', '\0']))
        );
    }
}

/// Any log can be read and summed, and a checkpoint gives back the totals of the records before it.
fn log(bytes: &[u8], file: &Path) {
    fs::write(file, bytes).unwrap();
    let history = match History::read(file) {
        Ok(history) => history,
        Err(error) => return assert!(error.to_string().contains("format version"), "{error:#}"),
    };
    history
        .totals
        .metrics(&history.run_config.unwrap_or_default());
    journal::segments(file).unwrap();
    let (reader, mut attempts) = (LogReader::open(file).unwrap(), 0);
    reader.each(|_, entry| drop(entry.outcome())).unwrap();
    if reader.is_array() {
        return;
    }
    let joined = Artifacts::named(&file.with_file_name("joined.csv"), None, "joined");
    journal::join_logs(&[file], &joined, &Heading::default(), Default::default()).unwrap();
    LogReader::open(&joined.log)
        .unwrap()
        .each(|_, entry| {
            attempts += entry
                .new_attempts()
                .filter(|attempt| !attempt.judge)
                .count() as u64
        })
        .unwrap();
    let Ok(checkpointed) = History::read(&joined.log) else {
        return;
    };
    assert_eq!(
        checkpointed.totals.attempts + checkpointed.totals.cache_hits,
        attempts
    );

    let whole = fs::read(&joined.log).unwrap();
    let checkpoint = memchr::memmem::rfind(&whole, b"\n{\"record_type\":\"checkpoint\"").unwrap();
    fs::write(file, &whole[..checkpoint + 40]).unwrap();
    let torn = History::read(file).unwrap();
    assert_eq!(
        torn.totals.metrics(&Map::new()),
        checkpointed.totals.metrics(&Map::new())
    );
}

#[test]
fn the_seeds_and_findings_hold() {
    let (cases, folder) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/cases"),
        tempfile::tempdir().unwrap(),
    );
    for target in ["table", "reply", "env", "log"] {
        for case in fs::read_dir(cases.join(target))
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            println!("{}", case.display());
            fuzz(target, &fs::read(case).unwrap(), folder.path());
        }
    }
}
