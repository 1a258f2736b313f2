//! The commands of `docs/guide.md`, taken from the page and run.

use std::collections::HashMap;
use std::path::Path;

use labelmill_endpoint::{Endpoint, Response};

use crate::support::{Row, Scratch};

const GUIDE: &str = include_str!("../../docs/guide.md");

fn lines_in(language: &str) -> impl Iterator<Item = &'static str> {
    let blocks = GUIDE
        .split("```")
        .filter_map(move |block| block.strip_prefix(language));
    blocks.flat_map(|block| block.trim().lines())
}

fn write_columns(scratch: &Scratch, path: &str, header: &[&str], rows: &[Row]) {
    let mut writer = csv::Writer::from_path(scratch.path(path)).unwrap();
    writer.write_record(header).unwrap();
    rows.iter().for_each(|row| {
        writer
            .write_record(header.iter().map(|&name| &row[name]))
            .unwrap()
    });
}

#[test]
fn the_guide_leads_from_an_unlabelled_table_to_an_estimate() {
    let mut scratch = Scratch::new();
    let sample =
        scratch.rows(Path::new(env!("CARGO_MANIFEST_DIR")).join("data/input/support_tickets.csv"));
    write_columns(&scratch, "tickets.csv", &["ID", "channel", "text"], &sample);
    scratch.write(
        "codebook.txt",
        lines_in("text").collect::<Vec<_>>().join("\n"),
    );
    let label = |delivery| if delivery { "delivery" } else { "other" };
    let truth: HashMap<_, _> = sample
        .iter()
        .map(|row| (row["text"].clone(), row["label"] == "delivery"))
        .collect();
    // The model takes about one other message in eight for a delivery.
    let known = truth.clone();
    let endpoint = Endpoint::start(move |call| {
        Response::label(label(known[call.text()] || call.text().len() % 8 == 0))
    });
    scratch
        .env("OPENAI_BASE_URL", endpoint.url())
        .env("OPENAI_API_KEY", "test-key");

    for line in lines_in("sh") {
        scratch
            .run(line.replace('"', "").split(' ').skip(1))
            .success();
        if line.contains("--rows") {
            let mut rows = scratch.rows("sheet.csv");
            rows.iter_mut().for_each(|row| {
                drop(row.insert("truth".into(), label(truth[&row["text"]]).into()))
            });
            write_columns(
                &scratch,
                "sheet.csv",
                &["ID", "text", "truth", "samplingProbability"],
                &rows,
            );
        }
    }

    assert_eq!(
        (endpoint.calls().len(), scratch.rows("final.csv").len()),
        (sample.len(), sample.len())
    );
    assert!(
        scratch
            .read("table.md")
            .contains("| delivery | app minus chat |")
            && scratch.exists("shares.svg")
    );
    let found = scratch
        .run("estimate labelled.csv --labels sheet.csv --format json".split(' '))
        .success()
        .json();
    let share = truth.values().filter(|&&delivery| delivery).count() as f64 / truth.len() as f64;
    let miss = |key: &str| (found["shares"]["delivery"][key].as_f64().unwrap() - share).abs();
    assert!(miss("estimate") < 0.04 && miss("naive") > 0.07, "{found}");
}
