//! Several coders: their sheets, their agreement, their combined labels, and the paper that reports it all.

use std::collections::BTreeSet;
use std::io::Read;

use labelmill_endpoint::{Endpoint, Response};
use serde_json::Value;

use crate::support::{Output, Scratch, words};

fn run(scratch: &Scratch, line: &str) -> Output {
    scratch.run(words(line))
}

fn json(scratch: &Scratch, line: &str) -> Value {
    run(scratch, &format!("{line} --format json"))
        .success()
        .json()
}

fn truth(id: usize) -> &'static str {
    if id.is_multiple_of(4) {
        "R&D_50%"
    } else {
        "other"
    }
}

fn opposite(id: usize) -> &'static str {
    truth(usize::from(id.is_multiple_of(4)))
}

/// A run on 200 rows that is wrong on every eleventh.
fn labelled() -> Scratch {
    let scratch = Scratch::new();
    let row = |id: usize| {
        format!(
            "{id},{},{},text {id}\n",
            ["a", "b"][id % 2],
            if id < 20 { "rare" } else { "usual" }
        )
    };
    scratch.write(
        "in.csv",
        "ID,side,kind,text\n".to_owned() + &(0..200).map(row).collect::<String>(),
    );
    scratch.write(
        "labels.txt",
        "R&D_50%\t\\input{x} <b> λ\nother\tanything else\n",
    );
    let endpoint = Endpoint::start(|call| {
        let id: usize = call.text()[5..].parse().unwrap();
        Response::label(if id.is_multiple_of(11) {
            opposite(id)
        } else {
            truth(id)
        })
    });
    let flags = "--input in.csv --output out.csv --label_set @labels.txt --no-confusion_heatmap";
    scratch.run_against(&endpoint, words(flags)).success();
    scratch
}

fn ids(scratch: &Scratch, sheet: &str) -> BTreeSet<usize> {
    scratch
        .column(sheet, "ID")
        .iter()
        .map(|id| id.parse().unwrap())
        .collect()
}

fn fill(scratch: &Scratch, sheet: &str, label: impl Fn(usize) -> &'static str) {
    let line = |row: &crate::support::Row| {
        let label = label(row["ID"].parse().unwrap());
        format!(
            "{},{},{label},{}\n",
            row["ID"], row["text"], row["samplingProbability"]
        )
    };
    let lines: String = scratch.rows(sheet).iter().map(line).collect();
    scratch.write(sheet, format!("ID,text,truth,samplingProbability\n{lines}"));
}

fn unzipped(scratch: &Scratch, path: &str, part: &str) -> String {
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(scratch.bytes(path))).unwrap();
    let mut text = String::new();
    archive
        .by_name(part)
        .unwrap()
        .read_to_string(&mut text)
        .unwrap();
    text
}

#[test]
fn two_coders_lead_to_gold_labels_and_a_methods_section() {
    let scratch = labelled();
    run(&scratch, "methods out.csv")
        .success()
        .stdout_has("hold no gold labels")
        .lacks("PPI");
    run(
        &scratch,
        "review out.csv --rows 100 --coders ann,bo --overlap 0.6 -o sheet.csv",
    )
    .success();
    let [ann, bo] = ["sheet_ann.csv", "sheet_bo.csv"].map(|sheet| ids(&scratch, sheet));
    assert_eq!((ann.len(), bo.len(), (&ann & &bo).len()), (80, 80, 60));
    let disputed: Vec<usize> = (&ann & &bo).into_iter().take(3).collect();
    fill(&scratch, "sheet_ann.csv", truth);
    fill(&scratch, "sheet_bo.csv", |id| match truth(id) {
        _ if disputed.contains(&id) => opposite(id),
        "other" => "Other",
        label => label,
    });

    let found = json(
        &scratch,
        "agree sheet_ann.csv sheet_bo.csv out.csv --model_coder out --disagreements settle.csv",
    );
    assert_eq!(
        (&found["units"], &found["pairs"][0]["agreement"]),
        (&60.into(), &0.95.into())
    );
    assert_eq!(
        found["alpha"],
        json(&scratch, "agree sheet_ann.csv sheet_bo.csv")["alpha"]
    );
    assert!(
        found["alt_test"]["out"]["advantage_probability"]
            .as_f64()
            .unwrap()
            > 0.8
    );
    assert_eq!(
        ids(&scratch, "settle.csv"),
        disputed.iter().copied().collect()
    );

    let sheets = "--labels sheet_ann.csv,sheet_bo.csv";
    let tied = run(
        &scratch,
        &format!("estimate out.csv {sheets} --format json"),
    )
    .stderr_has("tie on 3 rows")
    .json();
    assert_eq!(
        (&tied["labelled"], &tied["skipped"]),
        (&97.into(), &3.into())
    );
    let rulings: String = disputed
        .iter()
        .map(|&id| format!("{id},{}\n", truth(id)))
        .collect();
    scratch.write("settle.csv", format!("ID,adjudicated\n{rulings}"));
    let sheets = format!("{sheets} --labels settle.csv");
    assert_eq!(
        json(
            &scratch,
            &format!("report out.csv {sheets} --mistakes wrong.csv")
        )["total_examples"],
        100
    );
    run(&scratch, "--metrics_only --input out.csv --labels sheet_ann.csv,sheet_bo.csv,settle.csv --no-confusion_heatmap").success();
    assert_eq!(json(&scratch, "report out.csv")["total_examples"], 100);
    let wrong: BTreeSet<usize> = (&ann | &bo)
        .into_iter()
        .filter(|id| id.is_multiple_of(11))
        .collect();
    assert_eq!(ids(&scratch, "wrong.csv"), wrong);
    assert!(
        scratch
            .column("wrong.csv", "rowsAlike")
            .is_sorted_by(|a, b| a.parse::<u32>().unwrap() >= b.parse().unwrap())
    );
    run(
        &scratch,
        &format!("report out.csv {sheets} -o sheet_bo.csv --overwrite"),
    )
    .exits(1);

    run(&scratch, &format!("methods out.csv {sheets}"))
        .success()
        .stdout_has("each with a probability of 0.500")
        .stdout_has("among 2 coders")
        .stdout_has("adjudicated one (3 labels)")
        .stdout_has("anything else")
        .stdout_has("[AUTHOR: who gave the gold labels");
    let latex = run(&scratch, "methods out.csv --format latex").success();
    latex.stdout_has(r"R\&D\_\allowbreak{}50\% & \textbackslash{}input\{x\}");
    run(&scratch, "methods out.csv -o methods.docx").success();
    assert!(unzipped(&scratch, "methods.docx", "word/document.xml").contains("&lt;b&gt; λ"));
    scratch.write(
        "labels.txt",
        "R&D_50%\tedited since\nother\tanything else\n",
    );
    run(&scratch, "methods out.csv")
        .success()
        .lacks("edited since");
}

#[test]
fn a_stratified_sheet_tops_up_an_even_one() {
    let scratch = labelled();
    run(&scratch, "review out.csv --rows 40 -o first.csv").success();
    fill(&scratch, "first.csv", truth);
    run(
        &scratch,
        "review out.csv --rows 70 --labels first.csv --stratify_by kind -o second.csv",
    )
    .success();
    let rows = scratch.rows("second.csv");
    assert_eq!(
        rows.iter().filter(|row| !row["truth"].is_empty()).count(),
        40
    );
    for row in &rows {
        let is_rare = row["ID"].parse::<usize>().unwrap() < 20;
        assert_eq!(
            row["samplingProbability"].parse(),
            Ok(if is_rare { 1.0 } else { 50.0 / 180.0 })
        );
    }
    run(
        &scratch,
        "review out.csv --rows 90 --labels second.csv -o third.csv",
    )
    .exits(1)
    .stderr_has("--stratify_by");

    run(&scratch, "review out.csv --rows 30 -o sheet.xlsx").success();
    assert!(
        unzipped(&scratch, "sheet.xlsx", "xl/worksheets/sheet1.xml").contains("Codebook!$B$3:$B$4")
    );
    assert!(unzipped(&scratch, "sheet.xlsx", "xl/worksheets/sheet2.xml").contains("anything else"));
    run(
        &scratch,
        "review out.csv --rows 40 --labels sheet.xlsx -o more.csv",
    )
    .success()
    .lacks("--sheet");
}

#[test]
fn long_and_wide_tables_agree_and_bad_values_are_named() {
    let scratch = Scratch::new();
    scratch.write(
        "wide.csv",
        "ID,a,b,c\n1,low,low,\n2,mid,high,high\n3,NA,high,High\n4,low,mid,\n5,,,low\n",
    );
    scratch.write(
        "long.csv",
        "ID,who,value\n1,a,1\n1,b,1.0\n2,a,2\n2,b,3\n2,c,3\n3,b,3\n3,c,3\n4,a,1\n4,b,2\n5,c,1\n",
    );
    let wide = json(
        &scratch,
        "agree wide.csv --coders a,b,c --level ordinal --label_set low,mid,high",
    );
    let long = json(
        &scratch,
        "agree long.csv --coder_column who --level ordinal",
    );
    assert!(wide["alpha"].is_number() && wide["units"] == 4);
    assert_eq!(
        (&wide["alpha"], &wide["pairs"]),
        (&long["alpha"], &long["pairs"])
    );
    run(&scratch, "agree wide.csv --coders a,b --level ordinal")
        .exits(1)
        .stderr_has("--label_set");
    run(&scratch, "agree wide.csv --coders a,b --model_coder c")
        .exits(1)
        .stderr_has("needs 30 rows");
    run(&scratch, "agree wide.csv")
        .exits(1)
        .stderr_has("--coders");
}

#[test]
fn any_tools_columns_are_compared_and_grouped() {
    let scratch = Scratch::new();
    let row = |id: usize| {
        let weak = if id.is_multiple_of(3) {
            opposite(id)
        } else {
            truth(id)
        };
        format!(
            "{id},{},{},{weak},0.9,{},{}\n",
            truth(id),
            truth(id),
            id / 100,
            id % 5 / 3
        )
    };
    scratch.write(
        "any.csv",
        "ID,gold,strong,weak,sure,x,y\n".to_owned() + &(0..200).map(row).collect::<String>(),
    );
    let compared = json(&scratch, "compare any.csv --prediction_column strong,weak");
    assert_eq!(compared["pairs"][0]["winner"], "strong");
    let report = json(
        &scratch,
        "report any.csv --prediction_column strong --confidence_column sure",
    );
    assert!((report["calibration_metrics"]["ece"].as_f64().unwrap() - 0.1).abs() < 1e-6);
    let grouped = json(
        &scratch,
        "estimate any.csv --prediction_column weak --group_by x,y",
    );
    assert_eq!(grouped["by_group"]["1 / 0"]["labelled"], 60);
}

#[test]
fn a_codebooks_questions_reach_the_sheets_the_agreement_and_the_regression() {
    let scratch = Scratch::new();
    scratch.write(
        "book.yaml",
        "questions:
  - {name: topic, type: choice, labels: [billing, other]}
  - {name: problems, type: many, labels: [late, broken]}
  - {name: anger, type: scale, labels: [calm, cross, furious]}
  - {name: refund, type: number, only_if: {topic: billing}}
",
    );
    let answers = |id: usize| {
        let (topic, refund) = [("billing", "5"), ("other", "")][id % 3 % 2];
        let problems = ["", "late", "late;broken", "broken", ""][id % 5];
        format!(
            "{topic},{problems},{},{refund}",
            ["calm", "furious"][id % 2]
        )
    };
    let row = |id: usize| {
        format!(
            "{id},text {id},{},{}\n",
            id % 2,
            answers(id + usize::from(id.is_multiple_of(7)))
        )
    };
    let header =
        "ID,text,odd,topic_prediction,problems_prediction,anger_prediction,refund_prediction\n";
    scratch.write(
        "out.csv",
        header.to_owned() + &(0..400).map(row).collect::<String>(),
    );
    let out = "out.csv --codebook book.yaml";
    run(
        &scratch,
        &format!("review {out} --rows 20 --stratify_by topic -o sheet.xlsx"),
    )
    .success();
    assert_eq!(
        unzipped(&scratch, "sheet.xlsx", "xl/worksheets/sheet1.xml")
            .matches("Codebook!")
            .count(),
        3
    );

    run(
        &scratch,
        &format!("review {out} --rows 200 --coders ann,bo -o sheet.csv"),
    )
    .success();
    let drawn = scratch.column("sheet_ann.csv", "ID");
    let disputed = drawn
        .iter()
        .find(|id| id.parse::<usize>().unwrap() % 5 == 1)
        .unwrap();
    for sheet in ["sheet_ann.csv", "sheet_bo.csv"] {
        let mut text = "ID,text,topic,problems,anger,refund,samplingProbability\n".to_owned();
        assert!(scratch.read(sheet).contains(text.trim()));
        for id in &drawn {
            let overlooked = if id == disputed && sheet == "sheet_bo.csv" {
                "late"
            } else {
                "?"
            };
            text += &format!(
                "{id},text {id},{},0.5\n",
                answers(id.parse().unwrap()).replace(overlooked, "")
            );
        }
        scratch.write(sheet, text);
    }
    let found = json(
        &scratch,
        "agree sheet_ann.csv sheet_bo.csv --codebook book.yaml --disagreements settle.csv",
    );
    let problems = &found["questions"]["problems"];
    assert_eq!(
        (&problems["level"], &problems["units"]),
        (&"set".into(), &200.into())
    );
    assert_eq!(found["questions"]["anger"]["level"], "ordinal");
    assert_eq!(scratch.column("settle.csv", "problems_adjudicated"), [""]);

    let study = format!("{out} --labels sheet_ann.csv,sheet_bo.csv");
    let fit = json(
        &scratch,
        &format!("regress {study} --formula anger~odd+problems[late]+topic"),
    );
    let slope = |figures: &Value| figures["estimate"].as_f64().unwrap();
    let odd = &fit["terms"]["odd"];
    assert!(
        (slope(odd) - 2.0).abs() < 0.2 && slope(&odd["naive"]) < 1.5 && fit["skipped"] == 1,
        "{fit}"
    );
    run(&scratch, &format!("regress {study} --formula refund~odd"))
        .exits(1)
        .stderr_has("does not apply");
    run(&scratch, &format!("methods {study}"))
        .success()
        .stdout_has("For problems, Krippendorff")
        .stdout_has("Micro F1");
}

#[test]
fn files_of_ids_and_labels_have_no_texts_to_differ_in() {
    let scratch = Scratch::new();
    scratch.write("ann.csv", "ID,truth\n1,a\n2,b\n3,a\n");
    scratch.write("bo.csv", "ID,truth\n1,a\n2,b\n3,b\n");
    let alpha = json(&scratch, "agree ann.csv bo.csv")["alpha"]
        .as_f64()
        .unwrap();
    assert!((alpha - 4.0 / 9.0).abs() < 1e-9, "{alpha}");
}
