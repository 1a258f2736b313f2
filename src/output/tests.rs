//! The two sinks, through the store.

use std::fs;

use serde_json::json;

use super::*;
use crate::dataset::{DatasetOptions, Row, Table, TableOptions};
use crate::record::{LabelAnswer, RESULT_COLUMNS};

fn dataset() -> Dataset {
    let rows = [
        ["a", "=1+1"],
        ["b", "'=quoted"],
        ["c", "two\nlines; \"so\""],
    ];
    Dataset::open(
        Source::from_rows(["id", "text"], rows),
        &DatasetOptions::default(),
    )
    .unwrap()
}

fn options() -> Options {
    Options {
        samples: 1,
        result_columns: RESULT_COLUMNS.map(str::to_owned).into(),
        delimiter: None,
        guard: true,
        flush_rows: 100,
        flush_interval: Duration::from_secs(60),
        fingerprint: "test".to_owned(),
    }
}

fn started((store, existing): (Store, ExistingRows)) -> (Store, SlotStates) {
    store
        .start(&Heading::default(), ("note", json!(1)))
        .unwrap();
    let states = store.restore(existing).unwrap();
    (store, states)
}

fn on_files(folder: &tempfile::TempDir) -> (Store, SlotStates) {
    let files = Artifacts::beside(&folder.path().join("out.csv"));
    started(
        Store::open(
            &files,
            Store::repair(&files).unwrap(),
            &dataset(),
            options(),
        )
        .unwrap(),
    )
}

/// One pass that finishes its rows in the order given.
fn answer(store: &Store, answers: &[(usize, &str)], replaces: bool) {
    let examples: Vec<_> = store
        .dataset
        .examples()
        .unwrap()
        .map(Result::unwrap)
        .collect();
    let slot = |row| Slot {
        row,
        ..Slot::default()
    };
    let tickets: Vec<_> = (0..examples.len())
        .map(|row| store.reserve(slot(row), replaces))
        .collect();
    for &(row, label) in answers {
        let prediction = LabelAnswer {
            label: label.to_owned(),
            ..LabelAnswer::default()
        };
        let outcome = Outcome {
            annotation: prediction.into(),
            ..Outcome::default()
        };
        store.log_result(tickets[row], &examples[row], slot(row), &[], &outcome);
        store
            .deliver(tickets[row], &examples[row], slot(row), &outcome)
            .unwrap();
    }
    for row in (0..examples.len()).filter(|row| answers.iter().all(|(answered, _)| answered != row))
    {
        store.skip(tickets[row]);
    }
}

fn labels(store: &Store) -> Vec<String> {
    let answers = Answers::open(store.table(), &store.dataset, store.options.guard)
        .unwrap()
        .map(Result::unwrap);
    answers
        .map(|row| format!("{} {}", row.id, row.outcome.annotation.label()))
        .collect()
}

fn cells(store: &Store) -> Vec<Vec<String>> {
    let options = TableOptions {
        ours: true,
        ..TableOptions::default()
    };
    let mut table = Table::open(store.table(), &options).unwrap();
    let (mut rows, mut row) = (vec![table.header().to_vec()], Row::default());
    while table.read(&mut row).unwrap() {
        rows.push(row.cells().map(str::to_owned).collect());
    }
    rows
}

#[test]
fn both_sinks_give_the_same_table_in_input_order() {
    let folder = tempfile::tempdir().unwrap();
    let stores = [
        on_files(&folder).0,
        started(Store::in_memory(&dataset(), options())).0,
    ];
    for store in &stores {
        answer(store, &[(2, "-z"), (0, "x")], false);
        store.settle().unwrap();
        assert_eq!(labels(store), ["a x", "c -z"]);
        answer(store, &[(1, "y"), (0, "again")], true);
        store.close("finished").unwrap();
        assert_eq!(labels(store), ["a again", "b y", "c -z"]);
        let mut logged = Vec::new();
        store.replay(|row, _, _, _| logged.push(row)).unwrap();
        assert_eq!(logged, [2, 0, 1, 0]);
        assert_eq!(store.history(Heading::default()).notes["note"], 1);
    }
    assert_eq!(cells(&stores[0]), cells(&stores[1]));
    assert!(stores[1].table().path().is_none());
}

#[test]
fn the_journal_fills_in_what_a_crash_kept_from_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let (store, _) = on_files(&folder);
    answer(&store, &[(1, "y"), (0, "x")], false);
    store.journal.borrow_mut().flush().unwrap();
    assert!(labels(&store).is_empty());
    drop(store);
    let (store, states) = on_files(&folder);
    assert_eq!(labels(&store), ["a x", "b y"]);
    assert_eq!(states.counts().done, 2);
}

#[test]
fn after_a_clean_stop_the_file_is_the_truth() {
    let folder = tempfile::tempdir().unwrap();
    let (store, _) = on_files(&folder);
    answer(&store, &[(0, "first"), (1, "second")], false);
    store.close("finished").unwrap();
    let csv = folder.path().join("out.csv");
    let text = fs::read_to_string(&csv)
        .unwrap()
        .replace("second", "edited");
    let kept = text
        .split_inclusive('\n')
        .filter(|line| !line.contains("first"));
    fs::write(&csv, kept.collect::<String>()).unwrap();
    let (store, states) = on_files(&folder);
    assert_eq!(labels(&store), ["b edited"]);
    assert_eq!(states.get(Slot::default()), SlotState::Missing);
}
