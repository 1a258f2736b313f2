use serde_json::json;

use super::*;
use crate::ErrorKind;

fn flags(line: &str) -> Settings {
    Settings::from_argv(&Vec::from_iter(line.split(' ').map(str::to_owned)))
}

fn from_json(options: Value) -> crate::Result<Job> {
    Job::try_from(options.as_object().unwrap().clone())
}

#[test]
fn a_job_survives_being_stored_and_being_json() {
    let job = flags(
        r#"x.py --input a.csv b.csv --temperature=0 --no-confusion_heatmap --logprobs --delimiter tab
        --system_prompt one\ntwo\\new --no-requesty_auto_cache --metadata "a" --shard 2/3 --top_p many --yes"#
            .replace("\n        ", " ")
            .as_str(),
    )
    .resolve()
    .unwrap();
    assert_eq!(
        job.prompting.system_prompt.as_deref(),
        Some("one\ntwo\\new")
    );
    assert_eq!(job.spending.requesty_auto_cache, Some(false));
    assert_eq!((job.files.input.len(), job.controls.top_p), (2, None));
    assert!(job.controls.logprobs && !job.scoring.confusion_heatmap);

    let stored = Settings::stored(&job.config()).resolve().unwrap();
    assert_eq!(stored.config(), job.config());
    let read: Job = serde_json::from_value(json!(job)).unwrap();
    assert_eq!(json!(read), json!(job));
    assert!(read.spending.yes && !stored.spending.yes);
}

#[test]
fn a_new_provider_leaves_the_old_ones_address_and_key_behind() {
    let old = flags("--provider a --base_url http://localhost:1 --no_auth --top_p 0.5");
    let moved = flags("--provider b").over(old.clone()).resolve().unwrap();
    assert!(moved.connection.base_url.is_none() && !moved.connection.no_auth);
    assert_eq!(moved.controls.top_p, Some(0.5));
    let stayed = flags("--provider A").over(old).resolve().unwrap();
    assert!(stayed.connection.no_auth);
}

#[test]
fn wrong_options_are_named() {
    for (options, named) in [
        (json!({"threads": "many"}), &["threads"][..]),
        (json!({"threads": 0}), &["threads"]),
        (json!({"enable_cot": 3}), &["enable_cot"]),
        (json!({"effort": "--yes"}), &["effort"]),
        (json!({"temprature": 1}), &["temperature"]),
        (
            json!({"template": "{a}", "text_column": "a"}),
            &["template", "text_column"],
        ),
    ] {
        let error = from_json(options).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage);
        assert_eq!(error.options(), named, "{error}");
    }
}

#[test]
fn a_job_made_in_code_is_checked_as_flags_are() {
    let mut job = Job::default();
    job.connection.provider = Some(" OpenAI".into());
    assert_eq!(
        job.clone().checked().unwrap().connection.provider(),
        "openai"
    );
    for wrong in [f64::NAN, -1.0] {
        job.spending.max_cost = Some(wrong);
        assert_eq!(job.clone().checked().unwrap_err().options(), ["max_cost"]);
    }
}

#[test]
fn declarations_name_real_options_and_reach_the_schema() {
    for option in Job::options() {
        for other in option.conflicts.iter().chain(&option.parent) {
            assert!(Job::option(other).is_some(), "{}: {other}", option.name);
        }
    }
    let schema = schemars::schema_for!(Job).to_value();
    let properties = &schema["properties"];
    assert_eq!(properties["top_p"]["anyOf"][0]["maximum"], 1);
    assert_eq!(
        properties["prompt_layout"]["enum"],
        json!(["standard", "compact"])
    );
    for (name, default) in json!(Job::default()).as_object().unwrap() {
        assert_eq!(&properties[name]["default"], default, "{name}");
    }
}
