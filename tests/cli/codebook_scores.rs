//! The scores of a codebook's questions, in a run and in any table.

use labelmill_endpoint::{Call, Endpoint, Response};
use serde_json::{Value, json};

use crate::codebooks::CODEBOOK;
use crate::support::{Scratch, quickly, shared, words};

/// Odd rows are bills. The model is right but for the anger of every fourth row, and for refunds, by 2.
fn reply(call: &Call) -> Response {
    let id: usize = call.text().rsplit(' ').next().unwrap().parse().unwrap();
    let problems = [json!([]), json!(["late"]), json!(["late", "wrong item"])];
    let answers = json!({
        "topic": (["delivery", "billing"][id % 2]), "topic_confidence": 0.9,
        "problems": problems[id % 3], "problems_confidence": 0.8,
        "anger": if id.is_multiple_of(4) { 3 } else { 1 + id % 2 }, "anger_confidence": 0.7,
        "refund": id + 2, "product": "Red  kettle",
        "evidence": [{"quote": "message", "label": "complaint"}], "explanation": "because",
    });
    Response::text(answers.to_string())
}

pub fn coded_messages(rows: usize) -> (Scratch, Endpoint) {
    let scratch = Scratch::new();
    let row = |id: usize| {
        let (topic, problems) = (
            ["delivery", "billing"][id % 2],
            ["", "Late", "wrong item|late"][id % 3],
        );
        let refund = if id % 2 == 1 {
            id.to_string()
        } else {
            String::new()
        };
        let shop = ["north", "south"][id / 2 % 2];
        format!(
            "{id},a message {id},{shop},{topic},{problems},{}.0,{refund},red kettle,\"[[0,9,\"\"complaint\"\"]]\"\n",
            1 + id % 2
        )
    };
    let rows: String = (1..=rows).map(row).collect();
    scratch.write(
        "in.csv",
        format!("ID,text,shop,topic,problems,anger,refund,product,evidence\n{rows}"),
    );
    scratch.write("cb.yaml", CODEBOOK);
    (scratch, Endpoint::start(reply))
}

fn report(scratch: &Scratch, flags: &str) -> Value {
    let output = scratch.run(words(&format!("report {flags} --format json")));
    output.success().json()["questions"].clone()
}

#[track_caller]
pub fn assert_near(found: &Value, wanted: f64, tolerance: f64) {
    assert!(
        (found.as_f64().unwrap() - wanted).abs() <= tolerance,
        "{found} is not {wanted}"
    );
}

#[test]
fn a_run_scores_each_question_by_its_type() {
    let (scratch, endpoint) = coded_messages(24);
    let flags = "--codebook cb.yaml --group_by shop --confusion_heatmap";
    let output = scratch.run_against(&endpoint, quickly(flags)).success();
    output
        .stdout_has("topic (choice)")
        .stdout_has("anger (scale)")
        .stdout_has("Quadratic kappa");
    let found = scratch.metrics()["questions"].clone();
    for (path, wanted) in [
        ("/topic/accuracy", 1.0),
        ("/problems/micro_f1", 1.0),
        ("/problems/scored", 24.0),
        ("/problems/per_label/late/support", 16.0),
        ("/anger/accuracy", 0.75),
        ("/anger/mae", 0.5),
        ("/anger/by_group/north/mae", 1.0),
        ("/anger/confusion_matrix/1/3", 6.0),
        ("/refund/scored", 12.0),
        ("/refund/bias", 2.0),
        ("/refund/pearson", 1.0),
        ("/product/exact_match", 1.0),
        ("/evidence/exact_f1", 0.0),
        ("/evidence/overlap_f1", 14.0 / 16.0),
    ] {
        assert_near(found.pointer(path).expect(path), wanted, 1e-12);
    }
    assert!(
        found["problems"]["intervals"]["micro_f1"][0]
            .as_f64()
            .unwrap()
            < 0.97
    );
    assert_eq!(report(&scratch, "out.csv"), found);
    assert_eq!(
        report(&scratch, "out.csv --question anger"),
        json!({"anger": found["anger"]})
    );
    scratch
        .run(words("--metrics_only --input out.csv"))
        .success();
    assert_eq!(scratch.metrics()["questions"], found);
    scratch.find("", "__anger__heatmap.png");
    scratch
        .run(words("report out.csv --question angst"))
        .exits(2)
        .stderr_has("its questions are topic, problems");
}

#[test]
fn samples_are_clustered_by_row_and_vote_question_by_question() {
    let (scratch, endpoint) = coded_messages(4);
    scratch
        .run_against(
            &endpoint,
            quickly("--codebook cb.yaml --num_samples 3 --no_metrics"),
        )
        .success();
    assert_eq!(
        report(&scratch, "out.csv")["anger"]["interval_method"]["units"],
        4
    );
    scratch
        .run(words("--metrics_only --input out.csv"))
        .success();
    assert_eq!(
        scratch.column("out__vote.csv", "problems_prediction"),
        ["late", "late;wrong item", "[]", "late"]
    );
    assert_eq!(
        scratch.column("out__vote.csv", "refund_prediction"),
        ["3", "", "5", ""]
    );
}

#[test]
fn a_sheet_that_is_filled_column_by_column_gives_no_gold_that_nobody_coded() {
    let (scratch, endpoint) = coded_messages(40);
    let texts: String = (1..=40)
        .map(|id| format!("{id},a message {id}\n"))
        .collect();
    scratch.write("in.csv", format!("ID,text\n{texts}"));
    scratch
        .run_against(&endpoint, quickly("--codebook cb.yaml"))
        .success();
    // Everyone has a refund, though only bills are asked for one.
    let write_sheet = |lists: usize| {
        let row = |id: usize| {
            let (topic, problems) = (
                ["delivery", "billing"][id % 2],
                ["late", ""][usize::from(id > lists)],
            );
            format!("{id},{topic},{problems},{},,1\n", id % 2 * 10)
        };
        let rows: String = (1..=40).map(row).collect();
        scratch.write(
            "s.csv",
            format!("ID,topic,problems,refund,product,samplingProbability\n{rows}"),
        );
    };
    write_sheet(10);
    let refused = scratch.run(words("report out.csv --gold s.csv"));
    refused
        .exits(1)
        .stderr_has("problems is blank in the last 30 rows");
    // Rows to which a list does not apply leave it blank, however they are sorted.
    let conditional = "wrong item], only_if: {topic: delivery}}";
    scratch.write("if.yaml", CODEBOOK.replace("wrong item]}", conditional));
    let row = |id: usize| {
        format!(
            "{id},{},1\n",
            ["delivery,late", "billing,"][usize::from(id > 10)]
        )
    };
    let rows: String = (1..=40).map(row).collect();
    scratch.write(
        "s.csv",
        format!("ID,topic,problems,samplingProbability\n{rows}"),
    );
    assert_eq!(
        report(&scratch, "out.csv --gold s.csv --codebook if.yaml")["problems"]["scored"],
        10
    );
    write_sheet(0);
    assert_eq!(
        report(&scratch, "out.csv --gold s.csv")["refund"]["scored"],
        20
    );
    scratch
        .run(words("review out.csv --apply s.csv --output final.csv"))
        .success();
    for column in ["problems_source", "product_source"] {
        assert_eq!(scratch.column("final.csv", column), ["model"; 40]);
    }
}

#[test]
fn the_vote_follows_only_if_and_goes_into_the_final_dataset() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "ID,text\n1,one\n2,two\n");
    let codebook = "questions:\n  - {name: topic, type: choice, labels: [bill, parcel, other]}\n  \
                    - {name: refund, type: number, only_if: {topic: bill}}\n";
    scratch.write("cb.yaml", codebook);
    // Two of a row's four samples say bill, and the first does not.
    let endpoint = Endpoint::start(|call: &Call| {
        let topic = ["parcel", "bill", "other", "bill"][(call.number - 1) % 4];
        Response::text(json!({"topic": topic, "refund": 5}).to_string())
    });
    let flags = quickly("--codebook cb.yaml --num_samples 4 --threads 1");
    scratch.run_against(&endpoint, flags).success();
    assert_eq!(
        scratch.column("out__vote.csv", "refund_prediction"),
        ["5", "5"]
    );
    scratch.write("gold.csv", "ID,topic,refund\n2,other,\n");
    scratch
        .run(words("review out.csv --apply gold.csv --output final.csv"))
        .success();
    assert_eq!(
        scratch.column("final.csv", "topic_final"),
        ["bill", "other"]
    );
}

#[test]
fn lists_are_refused_without_a_codebook_and_unknown_gold_holds_by_question() {
    let scratch = Scratch::new();
    scratch.write(
        "t.csv",
        "truth,prediction\na,a\nb,a;b\nc,\nb;c,c;b\na;z,a\n",
    );
    scratch.write("cb.yaml", "questions: [{name: tags, type: many, labels: [a, b, c], gold: truth, prediction: prediction}]");
    scratch
        .run(words("report t.csv"))
        .exits(1)
        .stderr_has("--codebook");
    scratch
        .run(words("report t.csv --codebook cb.yaml"))
        .exits(1)
        .stderr_has("\"z\" for tags");
    for (meaning, f1) in [("skip", 0.8), ("wrong", 10.0 / 13.0)] {
        let found = report(
            &scratch,
            &format!("t.csv --codebook cb.yaml --unknown_gold {meaning}"),
        );
        assert_near(&found["tags"]["micro_f1"], f1, 1e-12);
    }
}

#[test]
fn an_uneven_sheet_is_weighted() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "ID,size_prediction\n1,2\n2,2\n3,2\n");
    scratch.write(
        "sheet.csv",
        "ID,size,samplingProbability\n1,1,0.25\n2,8,1\n",
    );
    scratch.write("cb.yaml", "questions: [{name: size, type: number}]");
    assert_near(
        &report(&scratch, "t.csv --codebook cb.yaml --labels sheet.csv")["size"]["mae"],
        2.0,
        1e-12,
    );
}

#[test]
#[ignore = "reads ../shared"]
fn scales_and_numbers_equal_scikit_learn_and_scipy_on_hanna() {
    let scratch = Scratch::new();
    scratch.copy(&shared("data/hanna_ratings.csv"), "t.csv");
    scratch.write(
        "cb.yaml",
        "questions:\n- {name: people, type: scale, labels: [1, 2, 3, 4, 5], gold: CX_human1, prediction: CX_human2}\n\
         - {name: model, type: number, gold: CX_human1, prediction: CX_ChatGPT}",
    );
    let found = report(&scratch, "t.csv --codebook cb.yaml --cluster_by prompt_id");
    assert_eq!(found["people"]["interval_method"]["units"], 96);
    for (path, wanted) in [
        ("/people/linear_kappa", 0.210285),
        ("/people/quadratic_kappa", 0.298515),
        ("/people/mae", 0.955492),
        ("/people/spearman", 0.281740),
        ("/model/mae", 1.119634),
        ("/model/rmse", 1.432913),
        ("/model/bias", -0.928662),
        ("/model/pearson", 0.356356),
        ("/model/spearman", 0.324486),
    ] {
        assert_near(found.pointer(path).unwrap(), wanted, 1e-6);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn sets_equal_scikit_learn_on_convabuse() {
    let scratch = Scratch::new();
    scratch.copy(&shared("data/convabuse_coders.csv"), "long.csv");
    let (rows, mut table) = (
        scratch.rows("long.csv"),
        "severity,severity_prediction,types,types_prediction\n".to_owned(),
    );
    let mut items = std::collections::BTreeMap::<_, Vec<_>>::new();
    rows.iter()
        .for_each(|row| items.entry(&row["id"]).or_default().push(row));
    for coders in items.values().filter(|coders| coders.len() > 1) {
        let [a, b] = [coders[0], coders[1]];
        table += &format!(
            "{},{},{},{}\n",
            a["severity"], b["severity"], a["types"], b["types"]
        );
    }
    scratch.write("t.csv", table);
    scratch.write(
        "cb.yaml",
        "questions:\n- {name: severity, type: scale, labels: [-3, -2, -1, 0, 1]}\n- {name: types, type: many, labels: [ableism, homophobic, intellectual, racist, sex_harassment, sexist, transphobic]}",
    );
    let found = report(&scratch, "t.csv --codebook cb.yaml");
    for (path, wanted) in [
        ("/types/micro_f1", 0.576151),
        ("/types/macro_f1", 0.465043),
        ("/types/exact_match", 0.919713),
        ("/types/per_label/sexist/cohen_kappa", 0.673883),
        ("/severity/quadratic_kappa", 0.720928),
    ] {
        assert_near(found.pointer(path).unwrap(), wanted, 1e-6);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn spans_equal_their_oracle_on_d2t() {
    let scratch = Scratch::new();
    scratch.copy(&shared("data/d2t_spans.jsonl"), "all.jsonl");
    let flat = |row: &Value| {
        let (people, models) = (&row["humans"], &row["models"]);
        json!({"text": row["text"], "first": people[0], "second": people[1], "gpt": models["gpt4o"], "o3": models["o3-mini"]}).to_string() + "\n"
    };
    scratch.write(
        "t.jsonl",
        scratch
            .records("all.jsonl")
            .iter()
            .map(flat)
            .collect::<String>(),
    );
    scratch.write("cb.yaml", "questions: [{name: errors, type: spans, gold: first, labels: [Contradictory, Incoherent, Misleading, Not checkable, Other, Repetitive]}]");
    for (column, exact, overlap) in [
        ("second", 0.0633, 0.2238),
        ("gpt", 0.0192, 0.1669),
        ("o3", 0.0240, 0.2561),
    ] {
        let found = report(
            &scratch,
            &format!("t.jsonl --codebook cb.yaml --prediction_column {column}"),
        );
        assert_near(&found["errors"]["exact_f1"], exact, 5e-5);
        assert_near(&found["errors"]["overlap_f1"], overlap, 5e-5);
    }
}

#[test]
fn runs_are_compared_bundled_and_shown_question_by_question() {
    let (scratch, endpoint) = coded_messages(40);
    scratch
        .run_against(&endpoint, quickly("--codebook cb.yaml --confusion_heatmap"))
        .success();
    let calm = Endpoint::start(|call| {
        let id: usize = call.text().rsplit(' ').next().unwrap().parse().unwrap();
        Response::text(json!({"topic": "billing", "problems": [], "anger": 1 + id % 2, "refund": 1, "product": null, "evidence": []}).to_string())
    });
    scratch
        .run_against(
            &calm,
            quickly("--codebook cb.yaml --output calm.csv --model other"),
        )
        .success();
    let compared = scratch
        .run(words(
            "compare out.csv calm.csv --disagreements d.csv --format json",
        ))
        .success()
        .json();
    for (question, winner) in [
        ("topic", "out"),
        ("problems", "out"),
        ("anger", "calm"),
        ("refund", "out"),
    ] {
        assert_eq!(
            compared["questions"][question]["pairs"][0]["winner"], winner,
            "{question}"
        );
    }
    assert_near(
        &compared["questions"]["anger"]["pairs"][0]["differences"]["mae"]["difference"],
        -0.5,
        1e-12,
    );
    assert_eq!(
        scratch
            .column("d.csv", "question")
            .iter()
            .filter(|name| *name == "anger")
            .count(),
        10
    );
    scratch
        .run(words("compare out.csv calm.csv"))
        .success()
        .stdout_has("anger: 2 runs compared");

    // The second model gives a refund for every row, and the gold for every other.
    let found = scratch
        .run(words("estimate calm.csv --format json"))
        .success()
        .json();
    assert_near(
        &found["questions"]["refund"]["mean"]["estimate"],
        20.0,
        1e-9,
    );
    assert!(found["questions"]["product"].is_null());

    let agreement = scratch.json(scratch.find("", "agreement_summary.json"));
    assert_eq!(
        agreement["cross_model"]["latest"].as_array().unwrap().len(),
        2
    );
    scratch
        .run(words("bundle out.csv calm.csv --output b.zip"))
        .success();
    scratch.run(words("verify b.zip --full")).success();
    scratch
        .run(words("dashboard b.zip --output page.html"))
        .success()
        .stderr_has("2 runs");
    assert!(
        scratch
            .read("page.html")
            .contains(r#""name":"F1 by character","value":0.875"#)
    );
    scratch.run(words("review out.csv --question refund --truth_column none --rows 5 --strategy uncertain --show_predictions --output s.csv")).success();
    assert!(
        scratch
            .read("s.csv")
            .contains("topic,refund_prediction,refund_confidence,refund,samplingProbability")
    );
}

#[test]
fn the_example_of_init_runs_offline() {
    let scratch = Scratch::new();
    scratch.run(["init"]).success();
    scratch
        .run(words(
            "--input data/input/shop_reviews.csv --codebook data/codebooks/reviews.yaml",
        ))
        .success();
    assert!(
        scratch.metrics()["questions"]["problems"]["micro_f1"]
            .as_f64()
            .unwrap()
            > 0.8
    );
}

#[test]
#[ignore = "reads ../shared"]
fn a_mean_equals_that_of_ppi_python() {
    let scratch = Scratch::new();
    scratch.copy(&shared("data/hanna_ratings.csv"), "all.csv");
    let line = |row: &crate::support::Row| {
        let is_gold = row["story_id"].parse::<u32>().unwrap().is_multiple_of(5);
        format!(
            "{},{}\n",
            if is_gold { &row["CX_human1"] } else { "" },
            row["CX_ChatGPT"]
        )
    };
    scratch.write(
        "t.csv",
        "cx,cx_prediction\n".to_owned()
            + &scratch.rows("all.csv").iter().map(line).collect::<String>(),
    );
    scratch.write("cb.yaml", "questions: [{name: cx, type: number}]");
    let found = scratch
        .run(words("estimate t.csv --codebook cb.yaml --format json"))
        .success()
        .json();
    for (end, wanted) in [2.259490, 2.541443].into_iter().enumerate() {
        assert_near(
            &found["questions"]["cx"]["mean"]["interval"][end],
            wanted,
            1e-6,
        );
    }
}

#[test]
fn a_pasted_codebook_with_accents_as_a_mac_writes_them_is_read() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "délai,délai_prediction\n1,3\n");
    scratch.write(
        "cb.yaml",
        "```yaml\nquestions: [{name: de\u{301}lai, type: number}]\n```\n",
    );
    assert_eq!(
        report(&scratch, "t.csv --codebook cb.yaml")["délai"]["mae"],
        2.0
    );
}
