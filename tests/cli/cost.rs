//! Prices, estimates and budgets. Unless a test says otherwise, a reply is 100 tokens in and 20 out.

use std::time::Duration;

use labelmill_endpoint::{Endpoint, Response};
use serde_json::{Value, json};

use crate::support::{Scratch, quickly, resume, row_number, span_table, with_rows, words};

/// A price at which the usual reply costs one dollar. It is all for output, which a limit bounds exactly.
pub const DOLLAR: &str = "--price 0,50000";

pub fn usd(scratch: &Scratch) -> Value {
    scratch.metrics()["cost"]["usd"].clone()
}

#[test]
fn every_billed_token_is_priced_and_an_unknown_cost_is_null() {
    let endpoint = Endpoint::start(|call| match (row_number(call), call.attempt) {
        (1, 1) => Response::text("no JSON"),
        (2, 1) => Response::empty(),
        (3, _) => Response::label("NOUN").usage(1000, 100).cached(600, 0),
        (4, _) => Response::label("NOUN").patch("/usage/cost", 0.5),
        _ => Response::label("NOUN"),
    });
    let scratch = with_rows(4);
    let run = scratch
        .run_against(&endpoint, quickly("--price 10,50,1"))
        .success();
    run.stderr_has("Sending 4 rows to")
        .stderr_has("at $10 in and $50 out")
        .stdout_has("$0.5176");
    assert_eq!(
        usd(&scratch),
        0.5176,
        "four usual replies, one partly cached, and one with its own figure"
    );

    scratch
        .run_against(&endpoint, quickly("--overwrite"))
        .success()
        .stderr_has("Cost: unknown");
    assert_eq!(usd(&scratch), Value::Null);
    let silent = Endpoint::start(|call| match row_number(call) {
        1 => Response::label("NOUN").no_usage(),
        _ => Response::label("NOUN"),
    });
    scratch
        .run_against(&silent, quickly("--overwrite --price 1,1"))
        .success();
    assert_eq!(usd(&scratch), Value::Null);
}

#[test]
fn prices_come_from_a_file_in_any_of_three_formats_or_from_the_bundled_table() {
    let (scratch, endpoint) = (
        with_rows(1),
        Endpoint::start(|_| Response::label("NOUN").usage(1_000_000, 100_000)),
    );
    scratch.write(
        "ours.toml",
        "[mock]\nm = { standard = [1, 10], flex = [0.5, 5] }\n",
    );
    let litellm = json!({
        "sample_spec": {"input_cost_per_token": 0.0, "output_cost_per_token": 0.0},
        "gemini/m": {"litellm_provider": "gemini", "input_cost_per_token": 2e-6, "output_cost_per_token": 1e-5},
    });
    scratch.write("litellm.json", litellm.to_string());
    let rates = json!({"input_usd_per_mtokens": 3, "cached_input_usd_per_mtokens": null, "output_usd_per_mtokens": 10});
    let models = json!({"m": {"pricing_ref": "n"}, "n": {"service_tiers": {"standard": rates}}, "o": {"pricing_ref": "o"}});
    let catalogue = json!({"providers": {"mock": {"models": models}}});
    scratch.write(
        "config_prices.js",
        format!("// Prices\nwindow.MODEL_PRICING_CATALOG = {catalogue};\n"),
    );
    for (flags, cost) in [
        ("--prices ours.toml", json!(2.0)),
        ("--prices ours.toml --service_tier flex", json!(1.0)),
        ("--prices ours.toml --service_tier priority", Value::Null),
        ("--prices ours.toml --price 4,10", json!(5.0)),
        ("--prices litellm.json", json!(3.0)),
        ("--prices config_prices.js", json!(4.0)),
        (
            "--prices ours.toml --provider openai --model gpt-5-mini --no_auth",
            json!(0.45),
        ),
    ] {
        scratch
            .run_against(&endpoint, quickly(&format!("--overwrite {flags}")))
            .success();
        assert_eq!(usd(&scratch), cost, "{flags}");
    }
}

#[test]
fn a_bad_price_is_refused_before_anything_is_written() {
    let (scratch, endpoint) = (with_rows(1), Endpoint::labelling("NOUN"));
    scratch.write("bad.toml", "[openai]\ngpt-4.1 = { standard = [2, 8] }\n");
    scratch.write("other.json", "{\"a\": 1}");
    let refused = |flags, code, why| {
        scratch
            .run_against(&endpoint, quickly(flags))
            .exits(code)
            .stderr_has(why)
    };
    refused("--price 0,15,0,6", 2, "a point for decimals");
    refused("--prices bad.toml", 1, "the whole name in quotes");
    refused("--prices other.json", 1, "holds no price");
    refused("--max_cost 5", 2, "--max_cost needs a price");
    assert!(endpoint.count() == 0 && !scratch.exists("out.csv"));
}

#[test]
fn a_providers_list_of_models_gives_a_price() {
    let (scratch, endpoint) = (with_rows(2), Endpoint::labelling("NOUN"));
    let list =
        json!({"data": [{"id": "m", "pricing": {"prompt": "0.005", "completion": "0.025"}}]});
    endpoint
        .intercept(move |request| (request.method == "GET").then(|| Response::json(200, &list)));
    scratch
        .run_against(
            &endpoint,
            quickly("--provider openrouter --model m --no_auth --max_cost 90"),
        )
        .success();
    assert_eq!(usd(&scratch), 2.0);
}

#[test]
fn a_dry_run_estimates_the_cost() {
    let (scratch, endpoint) = (with_rows(1000), Endpoint::labelling("NOUN"));
    let dry = |flags: &str| {
        scratch
            .run_against(&endpoint, quickly(&format!("--dry_run {flags}")))
            .success()
    };
    dry("--price 0,100").stdout_has("about $8.00");
    dry("--provider openai --model gpt-5-mini --batch_api")
        .stdout_has("$0.125 in and $1 out")
        .stderr_has("gpt-5-mini was shut down on 2026-12-11");
    dry("--max_cost 1")
        .stdout_has("Cost    unknown")
        .stdout_has("needs a price");
    assert_eq!(endpoint.count(), 0);
}

#[test]
fn earlier_requests_are_priced_once_their_model_has_a_price() {
    let (scratch, endpoint) = (with_rows(4), Endpoint::labelling("NOUN"));
    scratch
        .run_against(&endpoint, quickly("--max_new 2"))
        .success();
    scratch
        .run(words(&format!("--metrics_only --input out.csv {DOLLAR}")))
        .success();
    assert_eq!(usd(&scratch), 2.0);
    scratch
        .run(words("--metrics_only --input out.csv"))
        .success();
    assert_eq!(usd(&scratch), 2.0);
    scratch.run(resume(DOLLAR)).success();
    assert_eq!(usd(&scratch), 4.0);

    scratch
        .run_against(&endpoint, quickly("--overwrite --max_new 2"))
        .success();
    scratch
        .run(resume(&format!("--model other {DOLLAR}")))
        .success();
    assert_eq!(
        usd(&scratch),
        Value::Null,
        "the price of one model is not another's"
    );
}

#[test]
fn a_resume_with_another_model_leaves_the_price_behind() {
    let (scratch, endpoint) = (with_rows(4), Endpoint::labelling("NOUN"));
    scratch
        .run_against(&endpoint, quickly(&format!("{DOLLAR} --max_new 2")))
        .success();
    scratch
        .run(resume("--model other --max_cost 9"))
        .exits(2)
        .stderr_has("none is known for other");
    scratch
        .run(resume("--model other"))
        .success()
        .stderr_has("Cost: unknown");
    assert_eq!(usd(&scratch), Value::Null);
}

#[test]
fn a_budget_comes_back_on_resume() {
    let endpoint = Endpoint::start(|_| Response::label("NOUN").delay(Duration::from_millis(100)));
    let scratch = with_rows(30);
    let run = scratch
        .run_against(
            &endpoint,
            quickly(&format!("{DOLLAR} --max_cost 10.5 --threads 32")),
        )
        .success();
    run.stderr_has("$10.00 of --max_cost 10.5")
        .stderr_has("--resume --output out.csv --max_cost 22");
    assert_eq!(endpoint.count(), 10);
    assert_eq!(
        (scratch.rows("out.csv").len(), &scratch.metrics()["state"]),
        (10, &json!("stopped"))
    );

    scratch
        .run(resume(""))
        .success()
        .stderr_has("stopped at the budget");
    assert_eq!(endpoint.count(), 10);
    scratch
        .run(resume("--max_cost 15"))
        .success()
        .stderr_has("stopped at the budget");
    assert_eq!(endpoint.count(), 15);
    scratch
        .run(resume("--max_cost 30"))
        .success()
        .lacks("stopped at the budget");
    assert_eq!((endpoint.count(), usd(&scratch)), (30, json!(30.0)));
}

#[test]
fn a_budget_stops_a_provider_that_counts_no_tokens() {
    let (scratch, endpoint) = (
        with_rows(50),
        Endpoint::start(|_| Response::label("NOUN").no_usage()),
    );
    scratch
        .run_against(&endpoint, quickly(&format!("{DOLLAR} --max_cost 10")))
        .success()
        .stderr_has("budget");
    assert!((1..10).contains(&endpoint.count()), "{}", endpoint.count());
}

#[test]
fn one_budget_covers_all_inputs() {
    let (scratch, endpoint) = (Scratch::new(), Endpoint::labelling("NOUN"));
    scratch.write("a.csv", span_table(3));
    scratch.write("b.csv", span_table(5));
    let flags = format!("--input a.csv b.csv --no_metrics {DOLLAR} --max_cost 5");
    scratch
        .run_against(&endpoint, words(&flags))
        .success()
        .stderr_has("$5.00 of --max_cost 5");
    assert_eq!(endpoint.count(), 5);
    scratch
        .run([
            "--resume",
            "--output",
            &scratch.find("data/output/b__", ".csv"),
        ])
        .success();
    assert_eq!(endpoint.count(), 5);
}

#[test]
fn a_cascade_prices_each_model_by_itself_under_one_budget() {
    let endpoint = Endpoint::start(|call| {
        let unsure = call.model == "m" && row_number(call) <= 4;
        Response::label("NOUN").confidence(if unsure { 0.5 } else { 0.9 })
    });
    let scratch = with_rows(8);
    let flags = format!(
        "{DOLLAR} --escalate_model big --escalate_below 0.8 --prompt_batch_size 4 --max_cost 50"
    );
    scratch
        .run_against(&endpoint, quickly(&flags))
        .exits(2)
        .stderr_has("Give --escalate_price");
    scratch
        .run_against(
            &endpoint,
            quickly(&format!("{flags} --escalate_price 0,500000")),
        )
        .success();
    let tiers = &scratch.metrics()["cascade"]["tiers"];
    assert_eq!(
        [&tiers[0]["cost_usd"], &tiers[1]["cost_usd"], &usd(&scratch)],
        [2.0, 10.0, 12.0]
    );
}

#[cfg(unix)]
#[test]
fn a_terminal_is_asked_before_an_expensive_run() {
    let (scratch, endpoint) = (with_rows(5), Endpoint::labelling("NOUN"));
    let on_terminal = |flags: &str, typed: &str| {
        let more = format!(
            "--overwrite --no_metrics --model m --no_auth --base_url {} {flags}",
            endpoint.url()
        );
        scratch.on_terminal(typed, quickly(&more))
    };
    on_terminal(DOLLAR, "\n")
        .exits(1)
        .stdout_has("5 rows may cost about $")
        .stdout_has("nothing was sent");
    assert!(endpoint.count() == 0 && !scratch.exists("out.csv"));
    on_terminal(DOLLAR, "y\n").success().stdout_has("Go on?");
    for flags in [
        &format!("{DOLLAR} --yes"),
        &format!("{DOLLAR} --max_cost 99"),
        "--price 1,1",
    ] {
        on_terminal(flags, "\n").success().lacks("Go on?");
    }
    assert_eq!(endpoint.count(), 20);

    // Each run is put at 8 dollars.
    scratch.write("c.yaml", "{run_id: r, matrix: {agent.config.seed: [1, 2]}}");
    let matrix = format!(
        "run c.yaml --input in.csv --base_url {} --model m --no_auth --price 0,20000",
        endpoint.url()
    );
    scratch
        .on_terminal("\n", words(&matrix))
        .exits(1)
        .stdout_has("about $8.00 on top of $8.00");
    assert_eq!(endpoint.count(), 25);
}

#[test]
fn the_dashboard_prices_runs_that_have_no_cost_and_suggests_models() {
    let (scratch, endpoint) = (with_rows(3), Endpoint::labelling("NOUN"));
    scratch
        .run_against(&endpoint, words("--input in.csv --no-confusion_heatmap"))
        .success();
    scratch.write("prices.toml", "[mock]\nm = { standard = [5000, 25000] }\n");
    let page = scratch
        .run(words("dashboard --prices prices.toml --output -"))
        .success()
        .stdout;
    assert!(
        page.contains(r#""cost":{"usd":3.0}"#)
            && page.contains(r#""model":"gpt-6-luna","input":0.1"#)
    );
}
