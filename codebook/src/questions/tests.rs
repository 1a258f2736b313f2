use serde_json::json;

use super::*;
use crate::{Cell, Condition, Kind, Label, Span, Status, TaskKind, Value};

fn question(name: &str, kind: Kind, labels: &str) -> Question {
    let label = |name: &str| Label {
        name: name.to_owned(),
        ..Label::default()
    };
    Question {
        labels: labels.split_terminator(',').map(label).collect(),
        ..Question::new(name, kind)
    }
}

const MANY: Kind = Kind::Many {
    min: None,
    max: None,
};

fn codebook() -> Codebook {
    let number = Kind::Number {
        min: Some(0.0),
        max: None,
        integer: false,
    };
    let mut refund = question("refund", number, "");
    refund.only_if = Some(Condition {
        question: "topic".to_owned(),
        labels: vec!["billing".to_owned()],
    });
    Codebook {
        tuned_on: Vec::new(),
        instructions: String::new(),
        questions: vec![
            question("topic", Kind::Choice, "billing,other"),
            question("items", MANY, "late,wrong item"),
            question("anger", Kind::Scale, "1,2,3"),
            refund,
            question("evidence", Kind::Spans, "complaint,threat"),
        ],
    }
}

fn task() -> CodebookTask {
    CodebookTask::new(codebook(), PromptSettings::plain(TaskKind::Text, None))
}

fn item() -> Item {
    Item {
        node: "Žena: you’ve charged  me\ntwice, twice".to_owned(),
        ..Item::default()
    }
}

fn cells(annotation: &Annotation) -> Vec<String> {
    let cell = |response: &Response| {
        let value = response.value.as_ref().map_or("".into(), Value::cell);
        format!("{}={value}", response.question)
    };
    annotation.responses.iter().map(cell).collect()
}

#[test]
fn a_bad_answer_is_asked_again_alone_and_the_good_ones_stay() {
    let first = json!({"topic": "Other", "items": ["wrong item", "late"], "anger": 7, "refund": 5, "evidence": []});
    let reading = task().read(&item(), Annotation::none(), &Reply::new(first.to_string()));
    let Reading::Unusable {
        status: Status::InvalidLabel,
        follow_up: Some(follow_up),
        partial: Some(known),
        ..
    } = reading
    else {
        panic!("{reading:?}");
    };
    assert!(follow_up.contains(r#""anger": "7" is not one of its labels"#));
    let prefix = task().request(&item(), &known).prefix;
    assert!(
        prefix.contains("\"anger\"") && !prefix.contains("\"topic\"") && !prefix.contains("refund")
    );

    let second = Reply::new("So: ```json\n{'Anger': 3.0, topic: 'billing',}\n```");
    let Reading::Answer(whole) = task().read(&item(), &known, &second) else {
        panic!("no answer");
    };
    let expected = [
        "topic=other",
        "items=late;wrong item",
        "anger=3",
        "refund=",
        "evidence=[]",
    ];
    assert_eq!(cells(&whole), expected);
}

#[test]
fn quotes_are_found_despite_space_and_curly_marks_and_never_invented() {
    let quotes = ["you've charged me twice", "twice", "twice", "sue you"];
    let evidence = quotes.map(|quote| json!({"quote": quote, "label": "complaint"}));
    let reply = json!({"topic": "other", "items": [], "anger": 1, "evidence": evidence});
    let reading = task().read(&item(), Annotation::none(), &Reply::new(reply.to_string()));
    let Reading::Unusable {
        reason,
        partial: Some(known),
        ..
    } = reading
    else {
        panic!("{reading:?}");
    };
    assert!(reason.contains("\"sue you\" is not in the text"));
    let Some(Value::Spans(spans)) = &known.get("evidence").unwrap().value else {
        panic!("no spans");
    };
    let offsets: Vec<_> = spans.iter().map(|span| (span.start, span.end)).collect();
    assert_eq!(offsets, [(6, 30), (25, 30), (32, 37)]);
    assert_eq!(spans[0].quote, "you’ve charged  me\ntwice");
    assert_eq!(codebook().open(&known), [4]);
}

#[test]
fn a_list_that_the_limit_cut_is_no_answer() {
    let mut reply = Reply::new(r#"{"topic": "other", "items": ["late""#);
    reply.finish = labelmill_providers::Finish::Length;
    let Reading::Unusable {
        status, partial, ..
    } = task().read(&item(), Annotation::none(), &reply)
    else {
        panic!("an answer");
    };
    assert_eq!(status, Status::Truncation);
    assert_eq!(cells(&partial.unwrap()), ["topic=other", "refund="]);
}

#[test]
fn cells_are_read_as_programs_write_them() {
    let book = codebook();
    let read =
        |at: usize, cell: &str| CellReader::new(&book.questions[at], false).read(cell, "ab cd");
    let both = Cell::Value(Value::Labels(vec!["late".into(), "wrong item".into()]));
    for cell in [
        "late;wrong item",
        "Wrong item | late",
        "late, wrong item,",
        r#"["wrong item","late"]"#,
        "['late', 'wrong item']",
        "['late' 'wrong item']",
        "('late', 'wrong item')",
        "{'late', 'wrong item'}",
        r#"c("late", "wrong item")"#,
        "[late, wrong item]",
    ] {
        assert_eq!(read(1, cell), both, "{cell}");
    }
    assert_eq!(read(1, "[]"), Cell::Value(Value::Labels(Vec::new())));
    assert_eq!(read(1, "NA"), Cell::Missing);
    assert_eq!(read(1, "late;lost"), Cell::Unknown("lost".into()));
    assert_eq!(read(2, "3.0"), Cell::Value(Value::Text("3".into())));
    assert_eq!(read(3, "20,5"), Cell::Value(Value::Number(20.5)));
    assert_eq!(read(3, "1,500"), Cell::Unknown("1,500".into()));
    let span = Cell::Value(Value::Spans(vec![Span {
        start: 3,
        end: 5,
        label: "threat".into(),
        quote: "cd".into(),
    }]));
    for cell in [
        r#"[[3, 5, "threat"]]"#,
        "[(3, 5, 'threat')]",
        r#"[{"quote": "cd", "label": "threat"}]"#,
        "[{'start': 3, 'end': 5, 'label': 'threat'}]",
        r#"[{"start": 2, "end": 4, "label": "threat", "quote": "cd"}]"#,
    ] {
        assert_eq!(read(4, cell), span, "{cell}");
    }
}

#[test]
fn a_changed_question_takes_those_that_depend_on_it_along() {
    let mut new = codebook();
    new.questions[0].wording = "What about?".to_owned();
    new.questions[2].gold = Some("mood".to_owned());
    assert_eq!(new.changed_since(&codebook()), ["topic", "refund"]);
}
