use labelmill_providers::TokenLogprob;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Text made of the pieces that steer the reader.
fn tricky() -> impl Strategy<Value = String> {
    let pieces = "{ } [ ] \" ' \\ : , \n \t // ``` <think> </think> \"label\": label \\u \\ud83d 0 % ů 😀 null NOUN";
    prop::collection::vec(
        select(pieces.split(' ').chain([" "]).collect::<Vec<_>>()),
        0..24,
    )
    .prop_map(|p| p.concat())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_text_is_read_without_a_panic(text in tricky(), token_size in 1..5usize) {
        let prompt = prompt(TaskKind::Text, Some("NOUN,VERB"));
        let mut reply = reply(&text, Finish::Stop);
        let token = |bytes: &[u8]| TokenLogprob::new(bytes.to_vec(), Some(-1.0));
        reply.logprobs = text.as_bytes().chunks(token_size).map(token).collect();
        if let Ok(answer) = outcome(&prompt, &reply) {
            prop_assert!(answer.label == "NOUN" && text.contains("NOUN") && answer.label_logprob.is_some());
        }
        prop_assert_eq!(prompt.unpack(&[&example("0", "")], &reply).len(), 1);
    }

    #[test]
    fn wrapping_changes_nothing(label in tricky(), explanation in tricky(), thought in tricky(), pretty: bool) {
        let prompt = prompt(TaskKind::Text, None);
        let answer = json!({"explanation": explanation, "label": label, "confidence": 0.5});
        let answer = if pretty { format!("{answer:#}") } else { answer.to_string() };
        let plain = outcome(&prompt, &reply(&answer, Finish::Stop));
        prop_assert_eq!(plain.as_ref().map_or("", |answer| &answer.label), label.trim());
        let thought = thought.replace("</think>", "");
        for text in [format!("<think>{thought}</think>{answer}"), format!("So:\n```json\n[{answer},]\n```\nDone.")] {
            prop_assert_eq!(&outcome(&prompt, &reply(&text, Finish::Stop)), &plain, "{}", text);
        }
    }

    #[test]
    fn a_cut_never_yields_another_label(label in tricky(), explanation in tricky(), cut in 0..120usize) {
        let explanation = explanation.replace("</think>", "");
        let text = json!({"explanation": explanation, "label": label.replace("</think>", ""), "confidence": 0.25});
        let cut: String = text.to_string().chars().take(cut).collect();
        if let Ok(answer) = outcome(&prompt(TaskKind::Text, None), &reply(&cut, Finish::Length)) {
            prop_assert_eq!(answer.label, text["label"].as_str().unwrap().trim());
            prop_assert!(answer.confidence.is_none_or(|confidence| confidence == 0.25));
        }
    }
}

/// Work that grew with the square of the length would not end.
#[test]
fn long_repetitive_replies_are_read() {
    let prompt = prompt(TaskKind::Text, Some("NOUN"));
    for unit in [
        "{",
        "{\"a\":\"",
        "\" ",
        "<think>",
        "{\"a\":\"</think>",
        "\"//",
        "{a:1 ",
        "{\"",
        "\"label\":",
    ] {
        let text = format!("{{\"x\":\"{}", unit.repeat(200_000 / unit.len()));
        assert!(
            outcome(&prompt, &reply(&text, Finish::Stop)).is_err(),
            "{unit}"
        );
    }
}
