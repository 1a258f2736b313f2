//! `--shard` and `labelmill merge`.

use labelmill_endpoint::{Endpoint, Gate, Response};
use serde_json::json;

use crate::support::{Output, Scratch, row_number, span_table, with_rows, words};

fn answering() -> Endpoint {
    Endpoint::start(|call| {
        Response::label("NOUN")
            .field("explanation", format!("={};\n\"", call.text()))
            .usage(9, 2)
    })
}

fn label(scratch: &Scratch, endpoint: &Endpoint, flags: &str) -> Output {
    scratch.run_against(
        endpoint,
        words(&format!("--input in.csv --no-confusion_heatmap {flags}")),
    )
}

fn merge(scratch: &Scratch, parts: &str) -> Output {
    scratch.run(words(&format!("merge {parts} --output all.csv")))
}

#[test]
fn merged_shards_are_the_run_of_one_process() {
    let texts = (0..11)
        .map(|row| format!("text {},NOUN\n", row % 7))
        .collect::<String>();
    for (input, flags, sizes) in [
        (span_table(11), "--few_shot_examples 2", [4, 4, 3]),
        (span_table(20), "--sample 8 -k 2", [6, 6, 4]),
        (
            format!("text,label\n{texts}"),
            "--limit 10 --raw_cells",
            [4, 3, 3],
        ),
        (span_table(2), "", [1, 1, 0]),
    ] {
        let (scratch, alone, shared) = (Scratch::new(), answering(), answering());
        scratch.write("in.csv", input);
        label(&scratch, &alone, &format!("{flags} --output one.csv")).success();
        for (index, size) in (1..).zip(sizes) {
            label(
                &scratch,
                &shared,
                &format!("{flags} --shard {index}/3 --output p{index}.csv --no_metrics"),
            )
            .success();
            assert_eq!(scratch.rows(format!("p{index}.csv")).len(), size, "{flags}");
        }
        let sent = |endpoint: &Endpoint| {
            let mut bodies: Vec<_> = endpoint
                .calls()
                .iter()
                .map(|call| call.body.to_string())
                .collect();
            bodies.sort();
            bodies
        };
        assert_eq!(sent(&shared), sent(&alone), "{flags}");

        std::fs::rename(scratch.path("in.csv"), scratch.path("away.csv")).unwrap();
        merge(&scratch, "p3.csv p1.csv p2.csv").success();
        std::fs::rename(scratch.path("away.csv"), scratch.path("in.csv")).unwrap();
        let one = scratch.json("one__metrics.json");
        for _ in ["merged", "and resumed"] {
            assert_eq!(scratch.read("all.csv"), scratch.read("one.csv"), "{flags}");
            let all = scratch.json("all__metrics.json");
            for key in [
                "accuracy",
                "intervals",
                "token_usage_totals",
                "served_models",
                "rows_total",
                "segments",
                "state",
            ] {
                assert_eq!(all[key], one[key], "{key} with {flags}");
            }
            assert_eq!(all["run_config"]["shard"], json!(null));
            scratch
                .run(words("--resume --output all.csv"))
                .success()
                .stderr_has("Nothing is left");
        }
        assert_eq!(shared.count(), alone.count());
    }
}

#[test]
fn the_costs_of_packs_and_cascades_add_up() {
    for flags in [
        "--prompt_batch_size 2",
        "--escalate_model big --escalate_below 1 --escalate_price 4,8",
    ] {
        let scratch = with_rows(8);
        let endpoint = Endpoint::start(|call| {
            Response::labels(call.rows.iter().map(|_| "NOUN")).usage(500_000, 250_000)
        });
        for shard in ["1/2", "2/2"] {
            label(
                &scratch,
                &endpoint,
                &format!("{flags} --price 1,2 --yes --shard {shard} --output parts"),
            )
            .success();
        }
        let asked = endpoint.count();
        let merged = merge(&scratch, "parts").success();
        if flags.contains("big") {
            merged
                .stdout_has("labelled by m and big")
                .stdout_has("Cascade: 0 by m, 8 by big");
        }
        let part = scratch.json(scratch.find("parts/", "2-of-2__metrics.json"));
        let all = scratch.json("all__metrics.json");
        assert_eq!(
            all["cost"]["usd"],
            2.0 * part["cost"]["usd"].as_f64().unwrap(),
            "{flags}"
        );
        assert_eq!(all["token_usage_totals"]["attempts_total"], asked);
        scratch
            .run(words("--resume --output all.csv --no_metrics"))
            .success();
        assert_eq!(endpoint.count(), asked);
    }
    let certified = "--shard 1/2 --escalate_model big --target_agreement 0.9";
    label(&with_rows(8), &answering(), certified)
        .exits(2)
        .stderr_has("--escalate_below");
}

#[test]
fn merge_names_all_that_is_wrong_and_writes_nothing() {
    let (scratch, endpoint) = (with_rows(12), answering());
    for flags in [
        "1/3 --output a.csv",
        "1/3 --output twin.csv",
        "2/3 --output b.csv --max_new 1",
        "3/3 --output c.csv",
        "3/3 --output warm.csv --temperature 1",
        "3/4 --output quarter.csv",
    ] {
        label(
            &scratch,
            &endpoint,
            &format!("--no_metrics --shard {flags}"),
        )
        .success();
    }
    merge(&scratch, "a.csv twin.csv b.csv")
        .exits(1)
        .stderr_has("shard 1/3 is repeated: a.csv, twin.csv")
        .stderr_has("shard 2/3 is unfinished: b.csv has 1 of its 4 rows")
        .stderr_has("shard 3/3 is missing");
    scratch
        .run(words("--resume --output b.csv --no_metrics"))
        .success();
    assert_eq!(scratch.column("b.csv", "ID"), ["2", "5", "8", "11"]);

    merge(&scratch, "a.csv b.csv warm.csv")
        .exits(1)
        .stderr_has("temperature from the default to 1");
    merge(&scratch, "a.csv b.csv quarter.csv")
        .exits(1)
        .stderr_has("shards from 3 to 4");
    merge(&scratch, "a.csv b.csv gone.csv")
        .exits(1)
        .stderr_has("gone.csv is missing");
    merge(&scratch, "a.csv in.csv")
        .exits(1)
        .stderr_has("the log of in.csv");
    scratch
        .run(words("merge a.csv b.csv c.csv --output c.csv --overwrite"))
        .exits(1)
        .stderr_has("one of the shards");
    let whole = scratch.read("c.csv");
    let mut lines: Vec<_> = whole.split_inclusive("\r\n").collect();
    lines.swap(1, 2);
    scratch.write("c.csv", lines.concat());
    merge(&scratch, "a.csv b.csv c.csv")
        .exits(1)
        .stderr_has("has been sorted");
    scratch.write("in.csv", span_table(12).replace("word7", "other"));
    label(
        &scratch,
        &endpoint,
        "--no_metrics --shard 3/3 --output later.csv",
    )
    .success();
    merge(&scratch, "a.csv b.csv later.csv")
        .exits(1)
        .stderr_has("the input's rows");
    assert!(!scratch.files().iter().any(|file| file.starts_with("all")));

    scratch.write("c.csv", whole.replacen("NOUN;NOUN", "NOUN;EDITED", 1));
    merge(&scratch, "a.csv b.csv c.csv").success();
    assert_eq!(scratch.column("all.csv", "prediction")[2], "EDITED");
    merge(&scratch, "a.csv b.csv c.csv")
        .exits(1)
        .stderr_has("--overwrite");
    merge(&scratch, "a.csv b.csv c.csv --overwrite").success();
}

/// A scratch folder inside a scheduler's task.
fn task(variables: &str) -> Scratch {
    let mut scratch = with_rows(6);
    for (name, value) in variables
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='))
    {
        scratch.env(&name.replace("SLURM", "SLURM_ARRAY_TASK"), value);
    }
    scratch
}

#[test]
fn auto_reads_each_scheduler() {
    let endpoint = answering();
    for (variables, shard, index) in [
        (
            "SLURM_ID=2 SLURM_MIN=1 SLURM_MAX=3 SLURM_COUNT=3",
            "auto",
            2,
        ),
        (
            "SLURM_ID=0 SLURM_MIN=0 SLURM_MAX=2 SLURM_COUNT=3",
            "auto/3",
            1,
        ),
        (
            "SLURM_ID=30 SLURM_MIN=10 SLURM_MAX=30 SLURM_STEP=10 SLURM_COUNT=3",
            "auto",
            3,
        ),
        ("PBS_ARRAY_INDEX=2", "auto/3", 2),
        ("PBS_ARRAYID=0", "auto/3", 3),
        ("JOB_COMPLETION_INDEX=0 LABELMILL_SHARD_COUNT=3", "auto", 1),
    ] {
        let scratch = task(variables);
        label(
            &scratch,
            &endpoint,
            &format!("--shard {shard} --output out.csv --no_metrics"),
        )
        .success();
        let ids = scratch.column(format!("out__shard-{index}-of-3.csv"), "ID");
        assert_eq!(
            ids,
            [index, index + 3].map(|id| id.to_string()),
            "{variables}"
        );
    }
    for (variables, shard, complaint) in [
        ("", "auto", "give I/N"),
        ("", "0/3", "from 1 to 3"),
        ("", "4/3", "from 1 to 3"),
        ("", "2", "as in 2/8"),
        ("JOB_COMPLETION_INDEX=0", "auto", "auto/N"),
        ("JOB_COMPLETION_INDEX=3", "auto/3", "no shard 4 of 3"),
        (
            "SLURM_ID=2 SLURM_MIN=1 SLURM_MAX=5 SLURM_COUNT=3",
            "auto",
            "whole range",
        ),
        (
            "SLURM_ID=2 SLURM_MIN=2 SLURM_MAX=2 SLURM_COUNT=1",
            "auto/3",
            "whole range",
        ),
    ] {
        label(&task(variables), &endpoint, &format!("--shard {shard}"))
            .exits(2)
            .stderr_has(complaint);
    }
}

#[test]
fn a_requeued_shard_resumes_by_itself() {
    for flags in ["", "--output parts/out.csv --resume"] {
        let (mut scratch, gate) = (task("SLURM_ID=1 SLURM_MIN=1 SLURM_MAX=2"), Gate::new());
        let held = gate.clone();
        let endpoint = Endpoint::start(move |call| match (row_number(call), call.attempt) {
            (5, 1) => Response::label("NOUN").gate(&held),
            _ => Response::label("NOUN"),
        });
        let folder = if flags.is_empty() {
            "data/output"
        } else {
            "parts"
        };
        let flags = format!("--shard auto --threads 1 --no_metrics {flags}");
        let running = scratch.spawn_against(
            &endpoint,
            words(&format!("--input in.csv --no-confusion_heatmap {flags}")),
        );
        endpoint.wait_for_calls(3);
        merge(&scratch, folder)
            .exits(1)
            .stderr_has("still being written");
        running.kill();
        label(&scratch, &endpoint, &flags).success();
        assert_eq!(
            [1, 3, 5].map(|row| endpoint.asked(&format!("word{row}"))),
            [1, 1, 2]
        );

        label(&scratch, &endpoint, &format!("{flags} --limit 4"))
            .exits(1)
            .stderr_has("limit from none to 4");
        scratch.write(
            "in.csv",
            span_table(6).replace("1;the;word1", "0;a;new;row;X\n1;the;word1"),
        );
        label(&scratch, &endpoint, &flags)
            .exits(1)
            .stderr_has("rows would move");
        scratch.write("in.csv", span_table(6));
        scratch
            .env("SLURM_ARRAY_TASK_ID", "2")
            .env("SLURM_ARRAY_TASK_MIN", "2");
        label(&scratch, &endpoint, &flags)
            .exits(1)
            .stderr_has("Submit all 2 tasks again");
        scratch.env("SLURM_ARRAY_TASK_MIN", "1");
        label(&scratch, &endpoint, &flags).success();
        merge(&scratch, folder).success();
        assert_eq!((scratch.rows("all.csv").len(), endpoint.count()), (6, 7));
    }
}

#[test]
fn an_experiment_is_sharded_and_merged_into_its_own_place() {
    let (mut scratch, endpoint) = (Scratch::new(), Endpoint::start(|_| Response::text("42")));
    scratch
        .env("OPENAI_BASE_URL", endpoint.url())
        .env("OPENAI_API_KEY", "test-key")
        .env("OPENAI_MODEL_NAME", "m");
    scratch.run(["init"]).success();
    let run = |flags: &str| {
        scratch
            .run(words(&format!(
                "run data/experiments/arithmetic.yaml {flags}"
            )))
            .success()
    };
    for shard in ["1/2", "2/2", "1/2"] {
        run(&format!("--shard {shard} --no_metrics"));
    }
    scratch
        .run(words("merge results --output results/arithmetic.csv"))
        .success();
    assert_eq!(
        scratch.json("results/arithmetic__metrics.json")["avg_at_k"],
        0.2
    );
    run("");
    assert_eq!(
        (
            scratch.records("results/arithmetic.jsonl").len(),
            endpoint.count()
        ),
        (20, 20)
    );
}
