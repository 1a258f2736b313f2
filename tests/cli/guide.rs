//! The commands of `docs/guide.md`, taken from the page and run.

use std::collections::HashMap;
use std::path::Path;

use labelmill_endpoint::{Endpoint, Response};

use crate::support::{Row, Scratch, shared};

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
        scratch.rows(Path::new(env!("CARGO_MANIFEST_DIR")).join("data/input/shop_reviews.csv"));
    write_columns(&scratch, "reviews.csv", &["ID", "channel", "text"], &sample);
    scratch.write(
        "codebook.yaml",
        lines_in("yaml").collect::<Vec<_>>().join("\n"),
    );
    let truth: HashMap<_, _> = sample
        .iter()
        .map(|row| (row["text"].clone(), row.clone()))
        .collect();
    // In about one review of five, the model sees a late parcel and a furious writer.
    let known = truth.clone();
    let endpoint = Endpoint::start(move |call| {
        let (row, errs) = (&known[call.text()], call.text().len().is_multiple_of(5));
        let problems: Vec<&str> = row["problems"]
            .split_terminator(';')
            .chain(errs.then_some("late"))
            .collect();
        let anger = if errs { "3" } else { &row["anger"] };
        Response::text(
            serde_json::json!({"product": row["product"], "problems": problems, "anger": anger})
                .to_string(),
        )
    });
    scratch
        .env("OPENAI_BASE_URL", endpoint.url())
        .env("OPENAI_API_KEY", "test-key");

    for line in lines_in("sh") {
        scratch
            .run(line.replace('"', "").split(' ').skip(1))
            .success();
        if line.contains("--rows") {
            let (mut rows, header) = (
                scratch.rows("sheet.csv"),
                [
                    "ID",
                    "text",
                    "product",
                    "problems",
                    "anger",
                    "samplingProbability",
                ],
            );
            for row in &mut rows {
                assert_eq!(row.len(), header.len());
                row.extend(truth[&row["text"]].clone());
            }
            write_columns(&scratch, "sheet.csv", &header, &rows);
        }
    }

    assert_eq!(endpoint.count(), sample.len());
    let whose = scratch.column("final.csv", "problems_source");
    assert_eq!(
        (
            whose.len(),
            whose.iter().filter(|whose| *whose == "person").count()
        ),
        (sample.len(), 120)
    );
    assert!(
        scratch
            .read("table.md")
            .contains("| late | app minus web |")
            && scratch.exists("shares.svg")
    );
    let estimate = |flags: &str| {
        scratch
            .run(format!("estimate {flags} --format json").split(' '))
            .success()
            .json()
    };
    let found = estimate("labelled.csv --labels sheet.csv");
    let mean = |of: fn(&Row) -> f64| sample.iter().map(of).sum::<f64>() / sample.len() as f64;
    for (path, truth) in [
        (
            "/questions/problems/shares/late",
            mean(|row| row["problems"].contains("late").into()),
        ),
        (
            "/questions/anger/mean",
            mean(|row| row["anger"].parse().unwrap()),
        ),
    ] {
        let figures = found.pointer(path).unwrap();
        let [low, high] = [0, 1].map(|end| figures["interval"][end].as_f64().unwrap());
        assert!(
            low < truth && truth < high && high < figures["naive"].as_f64().unwrap(),
            "{truth} {figures}"
        );
        let again = estimate("final.csv --codebook codebook.yaml");
        assert_eq!(
            again.pointer(path).unwrap()["estimate"],
            figures["estimate"]
        );
    }
}

#[test]
#[ignore = "reads ../shared"]
fn the_guide_has_the_figures_of_the_false_finding() {
    let scratch = Scratch::new();
    let requests = scratch.rows(shared("data/politeness_gpt4o.csv"));
    let columns = ["id", "text", "gpt_4o", "gpt_4o_confidence", "feature_2"];
    write_columns(&scratch, "politeness.csv", &columns, &requests);
    let block = lines_in("console").collect::<Vec<_>>().join(" ");
    let block = block
        .replace('\\', "")
        .replace("\"label[polite] ~ feature_2\"", "label[polite]~feature_2");
    let commands: Vec<_> = block.split("$ labelmill").skip(1).collect();

    scratch.run(commands[0].split_whitespace()).success();
    let mut sheet = scratch.rows("sheet.csv");
    for row in &mut sheet {
        let request = requests.iter().find(|request| request["id"] == row["ID"]);
        row.insert("truth".to_owned(), request.unwrap()["human"].clone());
    }
    let columns = ["ID", "text", "truth", "samplingProbability"];
    write_columns(&scratch, "sheet.csv", &columns, &sheet);
    let fit = scratch.run(commands[1].split_whitespace()).success();

    let figures = "naive 0.793, 0.224 to 1.362; corrected -0.069, -0.493 to 0.354";
    assert!(fit.stdout.contains(figures), "{}", fit.stdout);
    assert!(
        GUIDE.contains("| 0.79 | 0.22 to 1.36 |") && GUIDE.contains("| -0.07 | -0.49 to 0.35 |")
    );
}
