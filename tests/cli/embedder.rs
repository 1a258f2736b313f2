//! `--embedder` and `--few_shot_similar`, against an endpoint that plays a model, an embeddings API and the hub.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use labelmill_endpoint::{Call, Endpoint, Response};
use serde_json::{Value, json};

use crate::support::{Scratch, resume, shared, words};

const TOPICS: [(&str, &str); 3] = [
    ("my card is lost", "card"),
    ("the fee is high", "fee"),
    ("no parcel came", "parcel"),
];

/// Rows of three topics; the first `gold` have a label.
fn input(rows: usize, gold: usize) -> Scratch {
    let line = |id: usize| {
        let (text, label) = TOPICS[id % 3];
        format!("{id},{text} {id},{}\n", if id < gold { label } else { "" })
    };
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        "ID,text,label\n".to_owned() + &(0..rows).map(line).collect::<String>(),
    );
    scratch
}

fn embedded(endpoint: &Endpoint) -> Vec<String> {
    let requests = endpoint
        .requests()
        .into_iter()
        .filter(|request| request.path.ends_with("/embeddings"));
    let inputs = requests.flat_map(|request| request.json()["input"].as_array().unwrap().clone());
    inputs
        .map(|text| text.as_str().unwrap().to_owned())
        .collect()
}

fn by_api(endpoint: &Endpoint, more: &str) -> Vec<String> {
    let url = endpoint.url();
    words(&format!(
        "--input in.csv --embedder test:vectors --embedder_base_url {url} --no_auth --no-confusion_heatmap {more}"
    ))
}

#[test]
fn an_api_embeds_each_text_once_and_its_faults_are_retried() {
    let (scratch, endpoint) = (input(60, 45), Endpoint::labelling("x"));
    let seen = AtomicUsize::new(0);
    endpoint.intercept(move |request| {
        match request
            .path
            .ends_with("/embeddings")
            .then(|| seen.fetch_add(1, Ordering::Relaxed))?
        {
            0 => Some(Response::rate_limited(0.0)),
            1 => Some(Response::error(503, "busy")),
            _ => None,
        }
    });
    scratch
        .run(by_api(
            &endpoint,
            "--output out.csv --embedder_price 1000 --retry_delay 0",
        ))
        .success();
    let metrics = scratch.metrics();
    assert_eq!(
        scratch.column("out.csv", "prediction")[57..],
        ["card", "fee", "parcel"]
    );
    assert_eq!(
        metrics["embedder"]["usage"],
        json!({"requests": 3, "tokens": 280, "cost_usd": 0.28})
    );
    assert_eq!(
        (&metrics["cost"]["usd"], &metrics["embedder"]["dimensions"]),
        (&json!(0.28), &json!(64))
    );

    let sent = embedded(&endpoint).len();
    scratch.write(
        "in.csv",
        scratch.read("in.csv") + "60,a new fee,\n61,a new fee,\n",
    );
    scratch
        .run(by_api(&endpoint, "--output other.csv"))
        .success();
    assert_eq!(embedded(&endpoint)[sent..], ["a new fee"]);
    scratch
        .run(resume("--embedder test:others"))
        .success()
        .stderr_has("embedder from");
}

#[test]
fn embeddings_count_against_the_budget_across_resumes() {
    let (scratch, endpoint) = (input(1000, 30), Endpoint::labelling("x"));
    scratch
        .run(by_api(&endpoint, "--max_cost 1"))
        .exits(2)
        .stderr_has("--embedder_price USD");
    // A request of 256 texts costs about $1.20, and is taken to cost up to $7.
    let flags = "--output out.csv --embedder_price 1000 --max_cost 8";
    scratch
        .run(by_api(&endpoint, flags))
        .success()
        .stderr_has("stopped at the budget");
    let paid = embedded(&endpoint).len();
    assert!((256..1000).contains(&paid), "{paid}");
    scratch
        .run(resume(""))
        .success()
        .stderr_has("stopped at the budget");
    assert_eq!(embedded(&endpoint).len(), paid);
    scratch.run(resume("--max_cost 20")).success();
    assert_eq!(
        (embedded(&endpoint).len(), scratch.rows("out.csv").len()),
        (1000, 1000)
    );
}

#[test]
fn an_embedder_that_cannot_serve_is_refused() {
    let (scratch, endpoint) = (input(30, 30), Endpoint::labelling("x"));
    for (flags, advice) in [
        ("--embedder minilm", "PROVIDER:MODEL"),
        ("--embedder anthropic:any", "has no embeddings"),
        ("--embedder local --model m", "--few_shot_similar"),
        (
            "--few_shot_similar 3 --prompt_batch_size 2",
            "examples of its own",
        ),
    ] {
        scratch
            .run(words(&format!("--input in.csv {flags}")))
            .exits(2)
            .stderr_has(advice);
    }
    scratch
        .run(words("--input in.csv --embedder local:nowhere"))
        .exits(1)
        .stderr_has("model.safetensors");
    assert_eq!(
        (scratch.files(), endpoint.count()),
        (vec!["in.csv".to_owned()], 0)
    );
}

#[test]
fn a_download_is_pinned_checked_and_never_made_unasked() {
    let (mut scratch, hub) = (input(30, 30), Endpoint::labelling("x"));
    hub.intercept(|_| Some(Response::raw(200, "{}")));
    let home = scratch.path("hf");
    scratch
        .env("HF_HOME", home)
        .env("HF_ENDPOINT", hub.origin());
    scratch
        .run(words("--input in.csv --embedder local --dry_run"))
        .success();
    assert!(hub.requests().is_empty());
    scratch
        .run(words("--input in.csv --embedder local"))
        .exits(1)
        .stderr_has("wrong digest");
    let path = hub.requests()[0].path.clone();
    assert!(path.contains("all-MiniLM-L6-v2/resolve/1110a243"), "{path}");
    scratch.env("HF_HUB_OFFLINE", "1");
    scratch
        .run(words("--input in.csv --embedder local:multilingual"))
        .exits(1)
        .stderr_has("HF_HUB_OFFLINE");
    assert_eq!(
        (scratch.files(), hub.requests().len()),
        (vec!["in.csv".to_owned()], 1)
    );
}

/// A BERT of one layer and width 4, with made-up weights.
fn write_tiny_model(scratch: &Scratch) {
    let tokens = ["[CLS]", "[SEP]", "[UNK]", "card", "fee", "parcel"];
    let vocab: serde_json::Map<_, _> = tokens
        .iter()
        .zip(0..)
        .map(|(token, id)| (token.to_string(), json!(id)))
        .collect();
    let config = json!({
        "model_type": "bert", "hidden_act": "gelu", "hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 2,
        "num_hidden_layers": 1, "type_vocab_size": 1, "layer_norm_eps": 1e-12, "max_position_embeddings": 6, "vocab_size": 6,
    });
    for (name, content) in [
        ("config.json", config),
        ("sentence_bert_config.json", json!({"max_seq_length": 256})),
        (
            "1_Pooling/config.json",
            json!({"pooling_mode_cls_token": false, "pooling_mode_mean_tokens": true}),
        ),
        (
            "tokenizer.json",
            json!({"normalizer": {"type": "BertNormalizer"}, "model": {"vocab": vocab}}),
        ),
    ] {
        scratch.write(format!("tiny/{name}"), content.to_string());
    }
    let mut tensors: Vec<(String, Vec<usize>)> = [("word", 6), ("position", 6), ("token_type", 1)]
        .map(|(name, rows)| {
            (
                format!("embeddings.{name}_embeddings.weight"),
                vec![rows, 4],
            )
        })
        .into();
    let maps = [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "intermediate.dense",
        "output.dense",
    ];
    let maps = maps.map(|name| (format!("encoder.layer.0.{name}"), vec![4, 4]));
    let norms = [
        "embeddings",
        "encoder.layer.0.attention.output",
        "encoder.layer.0.output",
    ];
    for (name, shape) in maps
        .into_iter()
        .chain(norms.map(|name| (format!("{name}.LayerNorm"), vec![4])))
    {
        tensors.extend([
            (format!("{name}.weight"), shape),
            (format!("{name}.bias"), vec![4]),
        ]);
    }
    let (mut header, mut data) = (serde_json::Map::new(), Vec::new());
    for (name, shape) in tensors {
        let start = data.len();
        data.extend(
            (0..shape.iter().product())
                .flat_map(|at: usize| (((start + at) * at) as f32).sin().to_le_bytes()),
        );
        header.insert(
            name,
            json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]}),
        );
    }
    let header = Value::from(header).to_string();
    scratch.write(
        "tiny/model.safetensors",
        [
            &(header.len() as u64).to_le_bytes(),
            header.as_bytes(),
            &data,
        ]
        .concat(),
    );
}

#[test]
fn a_model_in_a_folder_runs_and_a_damaged_one_is_named() {
    let scratch = input(60, 45);
    write_tiny_model(&scratch);
    scratch
        .run(words(
            "--input in.csv --output out.csv --embedder local:tiny --no-confusion_heatmap",
        ))
        .success();
    let metrics = scratch.metrics();
    assert_eq!(
        (&metrics["accuracy"], &metrics["embedder"]["dimensions"]),
        (&json!(1.0), &json!(4))
    );
    let weights = scratch.bytes("tiny/model.safetensors");
    scratch.write("tiny/model.safetensors", &weights[..weights.len() - 9]);
    scratch.run(resume("")).exits(1).stderr_has("is cut off");
    scratch.write("tiny/model.safetensors", weights);
    scratch.write("tiny/sentence_bert_config.json", r#"{"max_seq_length": 5}"#);
    scratch
        .run(resume(""))
        .success()
        .stderr_has("the embedder's files");
}

/// The texts of a call's similar examples, in their order.
fn examples(call: &Call) -> Vec<String> {
    let (_, rest) = call.user.split_once("the most similar last:\n").unwrap();
    let examples: Value = serde_json::Deserializer::from_str(rest)
        .into_iter()
        .next()
        .unwrap()
        .unwrap();
    examples
        .as_array()
        .unwrap()
        .iter()
        .map(|example| example["text"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn similar_examples_follow_the_shared_prefix_and_give_no_answer_away() {
    let (scratch, endpoint) = (input(60, 60), Endpoint::labelling("card"));
    scratch.write(
        "in.csv",
        scratch.read("in.csv") + "60,my card is lost 0,\n61,the fee is high 10 times,\n",
    );
    let flags = "--input in.csv --output out.csv --few_shot_similar 4 --no_metrics";
    scratch.run_against(&endpoint, words(flags)).success();
    let calls = endpoint.calls();
    let prefixes: HashSet<_> = calls
        .iter()
        .map(|call| call.user.split("Similar items").next())
        .collect();
    assert_eq!((calls.len(), prefixes.len()), (62, 1));
    for call in &calls {
        let shown = examples(call);
        assert!(
            shown.len() == 4
                && shown
                    .iter()
                    .all(|text| text != call.text() && text[..9] == call.text()[..9]),
            "{shown:?}"
        );
    }
    let unscored = calls
        .iter()
        .find(|call| call.text().ends_with("times"))
        .unwrap();
    assert_eq!(examples(unscored)[3], "the fee is high 10");

    // Shown all that it may see, a gold row reveals its fold: the rows that it is not shown.
    let endpoint = Endpoint::labelling("card");
    scratch
        .run_against(
            &endpoint,
            words("--input in.csv --few_shot_similar 99 --only gold --no_metrics"),
        )
        .success();
    let seen: HashSet<Vec<String>> = endpoint
        .calls()
        .iter()
        .map(|call| {
            let mut shown = examples(call);
            shown.sort();
            shown
        })
        .collect();
    assert_eq!(
        (
            endpoint.count(),
            seen.len(),
            seen.iter().map(Vec::len).sum()
        ),
        (60, 5, 4 * 60)
    );
}

#[test]
fn similar_examples_come_from_a_file_by_embeddings_under_a_codebook() {
    let scratch = input(3, 0);
    let endpoint = Endpoint::start(|_| Response::text(r#"{"label": "card"}"#));
    scratch.write(
        "gold.csv",
        "text,label\nlost card,card\nhigh fee,fee\nno parcel,parcel\n",
    );
    scratch.write(
        "book.yaml",
        "questions:\n  - {name: label, type: choice, labels: [card, fee, parcel]}\n",
    );
    let url = endpoint.url();
    let flags = format!(
        "--input in.csv --codebook book.yaml --few_shot_similar 1 --few_shot_file gold.csv --no_metrics \
         --provider test --model m --base_url {url} --no_auth --embedder test:vectors"
    );
    scratch.run(words(&flags)).success();
    let shown: HashMap<_, _> = endpoint
        .calls()
        .iter()
        .map(|call| (call.text().to_owned(), examples(call)))
        .collect();
    assert_eq!(
        (&shown["the fee is high 1"][..], embedded(&endpoint).len()),
        (&["high fee".to_owned()][..], 6)
    );
    assert!(
        endpoint
            .calls()
            .iter()
            .all(|call| !call.user.contains("already coded"))
    );
}

#[test]
#[ignore = "reads ../shared"]
fn flipped_gold_labels_are_the_top_suspects() {
    let scratch = Scratch::new();
    let rows = scratch.rows(shared("data/banking77.csv"));
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(["ID", "text", "label"]).unwrap();
    for (id, row) in rows.iter().enumerate() {
        let from = if id % 20 == 0 {
            (id + 40 + id * 7919 % 3000) % rows.len()
        } else {
            id
        };
        table
            .write_record([&id.to_string(), &row["text"], &rows[from]["category"]])
            .unwrap();
    }
    scratch.write("in.csv", table.into_inner().unwrap());
    scratch
        .run(words("--input in.csv --output out.csv --no_metrics"))
        .success();
    scratch
        .run(words("report out.csv --suspect_gold suspects.csv"))
        .success();
    let ids = scratch.column("suspects.csv", "ID");
    let flipped = ids[..154]
        .iter()
        .filter(|id| id.parse::<usize>().unwrap() % 20 == 0)
        .count();
    println!("{flipped} of the top 154 suspects were flipped");
    assert!(ids.len() == 3080 && flipped * 100 >= 70 * 154);
}

#[test]
fn suspects_rank_by_the_models_alone_where_there_are_no_texts() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "ID,truth,prediction\n1,x,x\n2,x,y\n3,y,x\n4,,x\n");
    scratch.write("b.csv", "ID,truth,prediction\n1,x,x\n2,x,x\n3,y,x\n4,,x\n");
    scratch
        .run(words("report a.csv b.csv --suspect_gold s.csv"))
        .success();
    assert_eq!(scratch.column("s.csv", "ID"), ["3", "2", "1"]);
    assert_eq!(scratch.column("s.csv", "suggestion"), ["x", "y", ""]);
    scratch
        .run(words("report a.csv --suspect_gold a.csv"))
        .exits(1)
        .stderr_has("would be lost");
}
