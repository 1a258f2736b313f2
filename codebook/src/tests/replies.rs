use labelmill_providers::TokenLogprob;

use super::*;

fn read(labels: Option<&str>, text: &str) -> Result<LabelAnswer, Status> {
    outcome(&prompt(TaskKind::Text, labels), &reply(text, Finish::Stop))
}

#[test]
fn an_answer_is_read_in_every_shape() {
    for text in [
        r#"{"label":" NOUN "}"#,
        "```json\n{\"label\": \"NOUN\"}\n```",
        "```json\n{\"label\": \"NOUN\"\n```",
        r#"Sure {here} it's: {"label":"NOUN"} :-{ "#,
        r#"<think>{"label":"VERB"}? no</think>{"label":"NOUN"}"#,
        r#"{"label":"VERB"}? no</think>{"label":"NOUN"}"#,
        r#"{"label":"VERB", "why": "hmm</think>{"label":"NOUN"}"#,
        r#"{"label":"VE</THINK> {"label":"NOUN"}"#,
        r#"[{"label":"NOUN"}]"#,
        r#"{{"Label":"NOUN"}}"#,
        r#"{"result":{"LABEL":"NOUN"}}"#,
        r#"{"label":"NOUN","alternatives":[{"label":"VERB"},],}"#,
        "{\"explanation\":\"two\nlines \\d \\ud83d \\u12\",\"label\":\"NOUN\"}",
        r#"{"explanation":"both "run", "walk" and "go" are","label":"NOUN"}"#,
        "{'explanation': 'it's so', 'label': 'NOUN'}",
        "{label: \"NOUN\" // sure\n confidence: 1}",
        "{\"label\": \"NOUN\"\n \"confidence\": 1}",
        r#"{"label":"NOUN"} again: {"label":"NOUN"} {"label":"NO"#,
        r#"{"confidence": 1, ..., "label":"NOUN"}"#,
    ] {
        assert_eq!(
            read(None, text).map(|answer| answer.label),
            Ok("NOUN".into()),
            "{text}"
        );
    }
    for (json, label) in [
        ("7", "7"),
        ("007", "007"),
        ("1.50", "1.50"),
        ("true", "true"),
        ("\"null\"", "null"),
    ] {
        assert_eq!(
            read(None, &format!(r#"{{"label":{json}}}"#)).unwrap().label,
            label
        );
    }
    for text in [
        "noun.",
        "**NOUN**",
        "Label: \"NOUN\".",
        "```\nNOUN\n```",
        "VERB?</think>NOUN",
        "{label: NOUN}",
    ] {
        assert_eq!(
            read(Some("NOUN,VERB"), text).map(|answer| answer.label),
            Ok("NOUN".into()),
            "{text}"
        );
    }
    for text in [
        r#"{"label":"NOUN","explanation":"a </think> b"}"#,
        r#"So: {"label":"NOUN","explanation":"a </think> b",}"#,
    ] {
        assert_eq!(read(None, text).unwrap().explanation, "a </think> b");
    }
}

#[test]
fn no_answer_is_invented() {
    let deep = format!(r#"{{"label":"NOUN","x":{}"#, "[".repeat(100_000));
    for (text, status) in [
        (" ", Status::ProviderResponseError),
        ("It is a NOUN, not a VERB", Status::ParseError),
        (r#"["NOUN","VERB"]"#, Status::ParseError),
        (r#"{"label":null}"#, Status::EmptyLabel),
        (r#"{"label":" "}"#, Status::EmptyLabel),
        (r#"{"alternatives":[{"label":"VERB"}]}"#, Status::EmptyLabel),
        (r#"{"label":["NOUN"]}"#, Status::InvalidLabel),
        (r#"{"label":"NOUN" or "VERB"}"#, Status::InvalidLabel),
        (r#"{"label":"thing"}"#, Status::InvalidLabel),
        (r#"{"label":"NOUN"} {"label":"VERB"}"#, Status::ParseError),
        (r#"{"label":"NOUN","label":"VERB"}"#, Status::ParseError),
        (r#"{"label":"NOUN"} no, {"label":"VE"#, Status::ParseError),
        (
            r#"{"a": 1, ... "others":[{"label":"VERB"}], "label":"NOUN"}"#,
            Status::ParseError,
        ),
        (r#"<think>{"label":"VERB"}"#, Status::ParseError),
        (r#"{"label":"NOUN"#, Status::ParseError),
        (&deep, Status::ParseError),
    ] {
        assert_eq!(read(Some("NOUN,VERB"), text), Err(status), "{text:.80}");
    }
    assert_eq!(read(None, "NOUN"), Err(Status::ParseError));
    assert_eq!(read(None, r#"["NOUN"]"#), Err(Status::ParseError));
}

#[test]
fn confidence_is_read_or_left_blank() {
    let confidence = |json| {
        read(None, &format!(r#"{{"confidence":{json},"label":"x"}}"#))
            .unwrap()
            .confidence
    };
    for json in [
        "0.85",
        "85",
        "85%",
        "0,85",
        r#""85 %""#,
        r#""0,85""#,
        r#""85""#,
        "8.5e-1",
    ] {
        assert_eq!(confidence(json), Some(0.85), "{json}");
    }
    for json in [
        "null",
        r#""high""#,
        "-0.2",
        "250",
        "1.5",
        "10",
        r#""NaN""#,
        "1e999",
        "[1]",
        "8/10",
        r#""101%""#,
    ] {
        assert_eq!(confidence(json), None, "{json}");
    }
    assert_eq!(
        ["0", "1", r#""5%""#, "100"].map(confidence),
        [0.0, 1.0, 0.05, 1.0].map(Some)
    );
}

#[test]
fn a_cut_reply_counts_once_its_label_is_whole() {
    let prompt = prompt(TaskKind::Span, Some("NO,NOUN"));
    let text = r#"{"label": "NOUN", "explanation": "a \"b\"", "confidence": 0.85, "node_echo": "dog", "span_source": "node"}"#;
    for end in 0..=text.len() {
        match outcome(&prompt, &reply(&text[..end], Finish::Length)) {
            Ok(answer) => {
                assert!(
                    end >= 16
                        && answer.label == "NOUN"
                        && answer.confidence.is_none_or(|c| c == 0.85)
                )
            }
            Err(status) => assert!(end < 16 && status == Status::Truncation, "{}", &text[..end]),
        }
    }
    let bare = prompt.read(&Item::default(), none(), &reply("NO", Finish::Length));
    assert!(
        matches!(bare, Reading::Unusable { reason, .. } if reason.contains("--max_output_tokens"))
    );
    let musing = format!("Perhaps {text}, but then again");
    assert_eq!(
        outcome(&prompt, &reply(&musing, Finish::Length)),
        Err(Status::Truncation)
    );
    for text in [
        format!("hm</think>{musing}"),
        format!("```json\n{text}\n``` It is"),
        format!("So: {text}"),
    ] {
        assert!(
            outcome(&prompt, &reply(&text, Finish::Length)).is_ok(),
            "{text}"
        );
    }
    assert_eq!(
        outcome(&prompt, &reply(text, Finish::Refusal)),
        Err(Status::Refusal)
    );
    assert_eq!(
        outcome(&prompt, &reply(text, Finish::Filtered)),
        Err(Status::ContentFilter)
    );
}

#[test]
fn the_echo_must_name_the_target() {
    let prompt = prompt(TaskKind::Span, Some("NOUN"));
    for (text, good) in [
        (
            r#"{"label":"NOUN","nodeEcho":"ku\u030aň","span_source":"Marked_Subspan"}"#,
            true,
        ),
        ("NOUN", true),
        (
            r#"{"label":"NOUN","node_echo":"Kůň","span_source":"marked_subspan"}"#,
            false,
        ),
        (
            r#"{"label":"NOUN","node_echo":"kůň","span_source":"node"}"#,
            false,
        ),
        (r#"{"label":"NOUN"}"#, false),
        (r#"{"label":"NOUN","confidence":1, ... }"#, false),
        (r#"{"label":"NOUN","node_echo":"bílý","span_so"#, false),
    ] {
        let reading = prompt.read(
            &example("1", "bílý ⟦kůň⟧"),
            none(),
            &reply(text, Finish::Stop),
        );
        assert!(
            matches!(
                (reading, good),
                (Reading::Answer(_), true) | (Reading::BadEcho(_), false)
            ),
            "{text}"
        );
    }
}

#[test]
fn the_logprob_is_that_of_the_labels_own_tokens() {
    let logprob = |label: &[&[u8]], each: Option<f64>| {
        let token = |bytes: &[u8], logprob| TokenLogprob::new(bytes.to_vec(), logprob);
        let mut reply = reply(r#"{"explanation":"kůň","label":"kůň"}"#, Finish::Stop);
        let before = "```json\n{\"explanation\":\"kůň\",\n \"label\" : \"";
        reply.logprobs = vec![token(b"\xff", None), token(before.as_bytes(), Some(-9.0))];
        reply
            .logprobs
            .extend(label.iter().map(|bytes| token(bytes, each)));
        reply
            .logprobs
            .extend([token(b"\"}\n```", Some(-9.0)), token(b"", Some(-9.0))]);
        outcome(&prompt(TaskKind::Text, Some("KŮŇ")), &reply)
            .unwrap()
            .label_logprob
    };
    let split: [&[u8]; 5] = [b"k", b"\xc5", b"\xaf", b"\xc5", b"\x88"];
    assert_eq!(logprob(&split, Some(-0.1)), Some(-0.5));
    assert_eq!(logprob(&split, None), None);
    assert_eq!(
        logprob(
            &["k", "\u{fffd}", "\u{fffd}", "ň"].map(str::as_bytes),
            Some(-0.1)
        ),
        None
    );
}

#[test]
fn slips_of_typography_cost_no_second_request() {
    for text in [
        "{“label”: “NOUN”, “confidence”: 0.9}",
        r#""{\"label\":\"NOUN\",\"confidence\":0.9}""#,
        "{\n\u{a0}\"label\":\u{a0}\"NOUN\",\u{3000}\"confidence\": 0.9\n}",
        r#"{"label":"NOUN", /* sure */ "confidence":0.9 /* quite */}"#,
        r#"{"explanation":"it ends in \", "label":"NOUN","confidence":0.9}"#,
        r#"◁think▷{"label":"VERB"}◁/think▷{"label":"NOUN","confidence":0.9}"#,
    ] {
        let answer = read(None, text).map(|answer| (answer.label, answer.confidence));
        assert_eq!(answer, Ok(("NOUN".into(), Some(0.9))), "{text}");
    }
    let quoting = r#"So: {"explanation":"\"a\", \"b\": \"c\",", "label":"NOUN"}"#;
    assert_eq!(
        read(None, quoting).unwrap().explanation,
        r#""a", "b": "c","#
    );
    assert_eq!(
        read(None, "{“label”: “NOUN” or “VERB”}"),
        Err(Status::InvalidLabel)
    );
    assert_eq!(
        read(None, r#"{"label":"\u200b\u0000"}"#),
        Err(Status::EmptyLabel)
    );
}
