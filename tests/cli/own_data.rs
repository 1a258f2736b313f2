//! A resumed run keeps every row's own data, and notices what has changed.

use labelmill_endpoint::{Endpoint, Response};

use crate::support::{Scratch, quickly, resume, with_rows, words};

fn edit(scratch: &Scratch, path: &str, from: &str, to: &str) {
    let text = scratch.read(path);
    assert!(text.contains(from), "{path} lacks {from}");
    scratch.write(path, text.replace(from, to));
}

#[test]
fn equal_texts_keep_their_own_columns_when_the_input_is_sorted() {
    let (endpoint, scratch) = (Endpoint::labelling("x"), Scratch::new());
    scratch.write("in.csv", "who,text\nann,same\nbob,other\ncy,same\n");
    scratch
        .run_against(&endpoint, quickly("--max_new 2"))
        .success();
    edit(&scratch, "out.csv", "ann,same,x", "ann,same,mine");
    scratch.write("in.csv", "who,text\ncy,same\nbob,other\nann,same\n");
    scratch.run(resume("")).success();
    assert_eq!(scratch.column("out.csv", "who"), words("cy bob ann"));
    assert_eq!(scratch.column("out.csv", "prediction"), words("x x mine"));
    assert_eq!(endpoint.count(), 3);
}

#[test]
fn columns_edited_or_added_in_the_input_are_taken() {
    for first in ["id", "number"] {
        let (endpoint, scratch) = (Endpoint::labelling("x"), Scratch::new());
        scratch.write(
            "in.csv",
            format!("{first},who,text,notes\n1,ann,a,\n2,bob,b,\n"),
        );
        scratch.run_against(&endpoint, quickly("")).success();
        edit(&scratch, "out.csv", ",b,,x", ",b,check,x");
        scratch.write(
            "in.csv",
            format!("{first},who,text,notes,age\n1,=anna,a,,30\n2,,b,,40\n"),
        );
        scratch.run(resume("")).success();
        assert_eq!(scratch.column("out.csv", "who"), ["'=anna", ""]);
        assert_eq!(scratch.column("out.csv", "age"), ["30", "40"]);
        assert_eq!(scratch.column("out.csv", "notes"), ["", "check"]);
        assert_eq!(scratch.column("out.csv.bak", "who"), ["ann", "bob"]);
        scratch.run(resume("")).success().lacks(".bak");
        assert_eq!(endpoint.count(), 2);
    }
}

#[test]
fn labels_that_a_spreadsheet_respelled_are_put_back() {
    let endpoint =
        Endpoint::start(|call| Response::label(if call.text() == "b" { "1.10" } else { "01" }));
    let scratch = Scratch::new();
    scratch.write("in.csv", "id,text,truth\n1,a,01\n2,b,1.10\n3,c,1.10\n");
    scratch
        .run_against(&endpoint, quickly("--label_set 01,1.10"))
        .success();
    edit(&scratch, "out.csv", "a,01,01", "a,1,1");
    edit(&scratch, "out.csv", "b,1.10,1.10", "b,1.1,1.1");
    // A person's correction, respelled too.
    edit(&scratch, "out.csv", "c,1.10,01", "c,1.1,1.1");
    scratch.run(resume("")).success();
    assert_eq!(
        scratch.column("out.csv", "prediction"),
        words("01 1.10 1.10")
    );
    assert_eq!(
        (endpoint.count(), scratch.metrics()["accuracy"].as_f64()),
        (3, Some(1.0))
    );
}

#[test]
fn a_prompt_that_changes_through_the_gold_is_noticed() {
    for flags in ["--few_shot_examples 3", "--label_set truth"] {
        let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(20));
        scratch
            .run_against(&endpoint, quickly(&format!("{flags} --max_new 10")))
            .success();
        scratch
            .run(resume("--max_new 5"))
            .success()
            .lacks("differs");
        edit(
            &scratch,
            "in.csv",
            ";word1;is here;NOUN",
            ";word1;is here;ADJ",
        );
        scratch
            .run(resume(""))
            .success()
            .stderr_has("differs from the one that it resumes: the prompt");
        let segments = &scratch.metrics()["segments"];
        assert_eq!([&segments[0]["rows"], &segments[1]["rows"]], [15, 5]);
    }
}

#[test]
fn a_changed_lexicon_is_noticed() {
    let (endpoint, scratch) = (Endpoint::labelling("noun"), with_rows(3));
    scratch.write("words.txt", "noun\n");
    let mut args = quickly("--max_new 1 --validator_cmd builtin:lemma");
    args.push("--validator_args=--lexicon words.txt".to_owned());
    scratch.run_against(&endpoint, args).success();
    scratch
        .run(resume("--max_new 1"))
        .success()
        .lacks("differs");
    scratch.write("words.txt", "noun\nverb\n");
    scratch
        .run(resume(""))
        .success()
        .stderr_has("resumes: the validator");
}
