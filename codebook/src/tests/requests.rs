use serde_json::{Value, json};

use super::*;

#[test]
fn layouts_keep_their_keys_and_order() {
    let row = Item {
        left: "At last she".into(),
        info: "x".into(),
        ..example("1", "âź¦gaveâź§ it ⟦ up ⟧")
    };
    assert_eq!(
        prompt(TaskKind::Span, None).first_request(&row).row,
        r#"{"left_context":"At last she","node":"⟦gave⟧ it ⟦ up ⟧","right_context":"","classification_target":{"focus":"marked_subspan","text":"gave up"},"info":"x"}"#
    );
    let standard = LabelTask::new(PromptSettings {
        layout: Layout::Standard,
        ..PromptSettings::plain(TaskKind::Span, None)
    });
    let request = standard.first_request(&Item {
        node: "ran".into(),
        right: "off".into(),
        ..row
    });
    let shown: serde_json::Map<String, Value> = serde_json::from_str(&request.row).unwrap();
    let keys = [
        "left_context",
        "node",
        "right_context",
        "info",
        "marked_example",
        "classification_target",
    ];
    assert!(shown.keys().eq(keys) && request.row.starts_with("{\n  \"left"));
    assert_eq!(shown["marked_example"], "At last she ⟦ran⟧ off");
    assert!(request.schema.is_none());
    assert_eq!(
        prompt(TaskKind::Text, None)
            .first_request(&example("1", "a ⟦b⟧"))
            .row,
        r#"{"text":"a ⟦b⟧"}"#
    );
}

#[test]
fn a_label_set_is_named_and_sent_as_an_enum_while_it_fits() {
    let codebook =
        LabelSet::from_codebook("\u{feff}NOUN\tnames a thing\r\n\r\nVERB\rNOUN\tnames a thing")
            .unwrap();
    let listed = LabelTask::new(PromptSettings {
        labels: Some(codebook),
        ..PromptSettings::plain(TaskKind::Text, None)
    });
    let label_schema = |request: &Request| {
        serde_json::from_str::<Value>(request.schema.as_ref().unwrap().get()).unwrap()["properties"]
            ["label"]
            .take()
    };
    let request = listed.first_request(&Item::default());
    assert!(
        request
            .prefix
            .contains("- \"NOUN\": names a thing\n- \"VERB\"\n")
    );
    assert_eq!(
        label_schema(&request),
        json!({"type": "string", "enum": ["NOUN", "VERB", "unclassified"]})
    );

    for (count, width, fits) in [
        (999, 4, true),
        (1000, 4, false),
        (249, 70, true),
        (250, 70, false),
    ] {
        let labels: Vec<String> = (0..count).map(|n| format!("{n:0width$}")).collect();
        let request =
            prompt(TaskKind::Text, Some(&labels.join(","))).first_request(&Item::default());
        assert_eq!(
            label_schema(&request).get("enum").is_some(),
            fits,
            "{count} of {width}"
        );
        assert!(request.prefix.contains(&labels[count - 1]));
    }
}

#[test]
fn labels_match_loosely_but_never_ambiguously() {
    let set = LabelSet::from_list("May, may,NOUN,etc.,.,kůň,").unwrap();
    for (answer, label) in [
        ("May", Some("May")),
        ("may.", Some("may")),
        ("MAY", None),
        ("noun.", Some("NOUN")),
        ("Etc", Some("etc.")),
        (".", Some(".")),
        ("..", None),
        ("KU\u{30a}N\u{30c}", Some("kůň")),
        ("Unclassified", Some("unclassified")),
        ("", None),
    ] {
        assert_eq!(set.find(answer), label, "{answer}");
    }
    assert!(LabelSet::from_list(" , ").is_err());
    assert!(
        LabelSet::from_codebook("a\tx\nb\na\ty")
            .unwrap_err()
            .to_string()
            .contains("line 3")
    );
}

fn with_demos(rows: &[(Item, Gold)], shots: usize, balanced: bool) -> LabelTask {
    let mut picker = DemoPicker::new(shots, balanced);
    rows.iter()
        .for_each(|(item, gold)| picker.offer(item, gold));
    LabelTask::new(PromptSettings {
        shots,
        demonstrations: picker.finish(),
        ..PromptSettings::plain(TaskKind::Text, None)
    })
}

fn demo_texts(request: &Request) -> Vec<String> {
    let array = request
        .prefix
        .lines()
        .find(|line| line.starts_with('['))
        .unwrap_or("[]");
    let demos: Vec<Value> = serde_json::from_str(array).unwrap();
    demos
        .iter()
        .map(|demo| demo["text"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn no_row_is_shown_its_own_text() {
    let rows = [
        ("u", ""),
        ("a", "A"),
        ("a", "A"),
        ("b", "A"),
        ("c", "A"),
        ("d", "B"),
        ("e", "C"),
    ];
    let coded = rows.map(|(text, truth)| (example(text, text), Gold::of_label(truth)));
    let rows = coded.clone().map(|(item, _)| item);
    let first = with_demos(&coded, 2, false);
    assert_eq!(demo_texts(&first.first_request(&rows[0])), ["a", "b"]);
    assert!(Arc::ptr_eq(
        &first.first_request(&rows[0]).prefix,
        &first.first_request(&rows[4]).prefix
    ));
    assert_eq!(
        demo_texts(&first.first_request(&example("other", "a"))),
        ["c", "b"]
    );
    assert_eq!(
        demo_texts(&first.pack(&[&rows[1], &rows[3], &rows[4]]).unwrap()),
        ["d", "e"]
    );
    assert_eq!(
        demo_texts(&with_demos(&coded, 4, true).first_request(&rows[0])),
        ["a", "d", "e", "b"]
    );
    assert_eq!(
        demo_texts(&with_demos(&coded[..2], 3, false).first_request(&rows[1])),
        [""; 0]
    );
}

#[test]
fn padding_is_the_least_that_reaches_the_target() {
    assert_eq!(
        ["", "ab", "ěščřžý", "abcdefghij"].map(estimate_tokens),
        [0, 0, 2, 2]
    );
    let padded = |pad_target_tokens| {
        LabelTask::new(PromptSettings {
            pad_target_tokens,
            ..PromptSettings::plain(TaskKind::Span, None)
        })
    };
    assert_eq!(padded(10).preamble().padding_units, 0);
    assert_eq!(padded(u64::MAX).preamble().padding_units, 200_000);
    let prompt = padded(1024);
    let request = prompt.first_request(&Item::default());
    let shared = [&*request.system, &*request.prefix].concat();
    assert_eq!(estimate_tokens(&shared), prompt.preamble().shared_tokens);
    assert!(
        prompt.preamble().shared_tokens >= 1024
            && estimate_tokens(&shared[..shared.len() - 9]) < 1024
    );
    assert_eq!(
        prompt.preamble().unpadded_tokens,
        padded(0).preamble().shared_tokens
    );
}

#[test]
fn each_member_of_a_pack_gets_its_own_answer_or_a_reason() {
    let prompt = prompt(TaskKind::Span, Some("NOUN,VERB"));
    let rows = ["7", "b", "c", "d", "e", "f", "g"].map(|id| example(id, "dog"));
    let members: Vec<&Item> = rows.iter().collect();
    assert!(
        prompt
            .pack(&members)
            .unwrap()
            .row
            .starts_with(r#"[{"example_id":"7","left_context""#)
    );
    let echo = r#""node_echo":"dog","span_source":"node""#;
    let text = format!(
        r#"```json
        {{"results":[{{"example_id":"zz","label":"VERB",{echo}}}, {{"example_id":"c","label":"VERB",{echo}}},
        {{"id":7,"label":"noun",{echo},}}, {{"example_id":"c","label":"VERB",{echo}}},
        {{"example_id":"d","label":"",{echo}}}, {{"example_id":"e","label":"NOUN","node_echo":"cat"}},
        {{"example_id":"f","label":"thing",{echo}}}, {{"example_id":"g","label":"NOUN","node_"#
    );
    let parts = prompt.unpack(&members, &reply(&text, Finish::Length));
    assert_eq!(
        outcome(&prompt, &reply(parts[0].as_ref().unwrap(), Finish::Stop))
            .unwrap()
            .label,
        "NOUN"
    );
    let reasons: Vec<_> = parts[1..]
        .iter()
        .map(|part| part.clone().unwrap_err())
        .collect();
    let expected =
        "missing_result duplicate_result empty_label echo_mismatch invalid_label incomplete_result";
    assert_eq!(reasons.join(" "), expected);
}
