//! Tables and codebooks as other programs export them.

use labelmill_endpoint::Endpoint;
use rust_xlsxwriter::{Format, Workbook};

use crate::support::{Scratch, quickly, words};

fn workbook(table: &str) -> Workbook {
    let mut book = Workbook::new();
    let sheet = book.add_worksheet();
    for (line, row) in table.lines().zip(0..) {
        sheet.write_row(row, 0, line.split(',')).unwrap();
    }
    book
}

/// Labels `content`, and gives one column of the output and the notices.
#[track_caller]
fn read(content: impl AsRef<[u8]>, flags: &str, column: &str) -> (Vec<String>, String) {
    let (endpoint, scratch) = (Endpoint::labelling("x"), Scratch::new());
    scratch.write("in.csv", content);
    let ran = scratch.run_against(&endpoint, quickly(flags)).success();
    scratch.run(words("--resume --output out.csv")).success();
    let cells = scratch.column("out.csv", column);
    assert_eq!(endpoint.count(), cells.len());
    (cells, ran.stderr)
}

#[test]
fn a_survey_tools_further_header_rows_are_no_responses() {
    let (names, wording) = (
        "StartDate,ResponseId,Q2\n",
        "Start Date,Response ID,Why did you leave?\n",
    );
    let ids = r#""{""ImportId"":""startDate""}","{""ImportId"":""_recordId""}","{""ImportId"":""QID2_TEXT""}""#;
    let rows: String = (1..=6)
        .map(|n| format!("2026-01-0{n},R_{n},a{n}\n"))
        .collect();
    let qualtrics = format!("{names}{wording}{ids}\n{rows}");
    let tabbed = format!("\u{feff}{}", qualtrics.replace(',', "\t"));
    for export in [
        qualtrics.clone().into_bytes(),
        tabbed.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        workbook(&format!("{names}{wording}{rows}"))
            .save_to_buffer()
            .unwrap(),
        format!("V8,V1,Q2\nStartDate,ResponseID,Why?\n{rows}").into_bytes(),
        format!("Start Date,Respondent ID,Q2\n,,Open-Ended Response\n{rows}").into_bytes(),
    ] {
        let (texts, notices) = read(export, "--text_column Q2", "Q2");
        assert_eq!(texts, words("a1 a2 a3 a4 a5 a6"));
        assert!(notices.contains("further header rows"), "{notices}");
    }
    // Google Forms, REDCap and SPSS have one header row.
    for names in [
        "\"Timestamp\",\"Email Address\",\"Q2\"",
        "\u{feff}start_date,record_id,Q2",
        "\u{feff}date,filter_$,Q2",
    ] {
        let (texts, notices) = read(format!("{names}\n{rows}"), "--text_column Q2", "Q2");
        assert_eq!((texts.len(), notices.contains("skipped")), (6, false));
    }
}

#[test]
fn a_concordance_is_a_span_task() {
    let settings = "corpus,bnc\nsubcorpus,-\nconcordance size,6\nquery,[lemma=run]\n";
    let hits: String = (1..=6)
        .map(|n| format!("doc#{n},they will,run{n},far away\n"))
        .collect();
    let sketch_engine = format!("{settings}Reference,Left,KWIC,Right\n{hits}");
    let quoted = sketch_engine
        .lines()
        .map(|line| format!("\"{}\"\n", line.replace(',', "\",\"")));
    for export in [
        sketch_engine.clone().into_bytes(),
        quoted.collect::<String>().into_bytes(),
        format!(
            "{}Reference,Left,KWIC,Right\n{hits}",
            settings.replace('\n', ",,\n")
        )
        .into_bytes(),
        workbook(&sketch_engine).save_to_buffer().unwrap(),
        format!("File,Left Context,Hit,Right Context\n{hits}")
            .replace(',', "\t")
            .into_bytes(),
        format!("docname,pre,keyword,post\n{hits}").into_bytes(),
    ] {
        assert_eq!(
            read(&export, "", "node").0,
            words("run1 run2 run3 run4 run5 run6")
        );
        assert_eq!(read(&export, "", "leftContext").0, ["they will"; 6]);
    }
}

#[test]
fn header_line_settles_where_the_names_are() {
    let table = "id,text\nmade by,\"ann\n\nwho,said\nbob,hello there\n";
    for export in [
        table.as_bytes().to_vec(),
        workbook(table).save_to_buffer().unwrap(),
    ] {
        assert_eq!(
            read(&export, "--header_line 4 --text_column said", "said").0,
            ["hello there"]
        );
        let scratch = Scratch::new();
        scratch.write("in.csv", export);
        for line in [3, 9] {
            let ran = scratch.run(quickly(&format!("--header_line {line}")));
            ran.exits(1).stderr_has("blank, or past the end");
        }
    }
}

#[test]
fn a_merged_cell_belongs_to_each_of_its_rows() {
    let rows: String = (0..100).map(|n| format!(",turn {n},x\n")).collect();
    let mut book = workbook(&format!("interview,text,truth\n{rows}"));
    let sheet = book.worksheet_from_index(0).unwrap();
    for n in 0..10 {
        sheet
            .merge_range(
                1 + 10 * n,
                0,
                10 + 10 * n,
                0,
                &format!("i{n}"),
                &Format::new(),
            )
            .unwrap();
    }
    let (interviews, _) = read(
        book.save_to_buffer().unwrap(),
        "--cluster_by interview",
        "interview",
    );
    assert_eq!(
        interviews,
        (0..100).map(|n| format!("i{}", n / 10)).collect::<Vec<_>>()
    );
    let ods = std::fs::read(crate::support::fixture("merged.ods")).unwrap();
    let (interviews, _) = read(ods, "--cluster_by interview", "interview");
    assert_eq!(interviews, ["a", "a", "a", "", "b", "b"]);
}

#[test]
fn a_data_frame_is_read_in_each_of_its_json_forms() {
    for json in [
        r#"{"text":{"0":"a","1":"b"},"label":{"0":"x","1":null}}"#,
        r#"{"text":{"7":"a","3":"b"},"label":{"3":null,"7":"x"}}"#,
        r#"{"text":["a","b"],"label":["x",NaN]}"#,
        r#"{"0":{"text":"a","label":"x"},"1":{"text":"b","label":null}}"#,
        r#"{"columns":["text","label"],"index":[0,1],"data":[["a","x"],["b",null]]}"#,
    ] {
        assert_eq!(read(json, "", "text").0, ["a", "b"], "{json}");
        assert_eq!(read(json, "", "label").0, ["x", ""], "{json}");
    }
}

#[test]
fn valid_csv_wins_over_a_repair_and_gets_no_alarm() {
    let table =
        "ID;leftContext;node;rightContext;truth;info\n1;\"; and he\";bishop;went home;singular\n";
    assert_eq!(read(table, "", "node").0, ["bishop"]);
    assert_eq!(read(table, "", "truth").0, ["singular"]);
    let poem = "Oh no\nyes, you\nno, me\nwell, then";
    let (texts, notices) = read(format!("id,text\n1,\"{poem}\"\n"), "", "text");
    assert_eq!(
        (texts, notices.contains("quote")),
        (vec![poem.to_owned()], false)
    );
}

#[test]
fn a_statistics_programs_own_format_is_refused_with_the_way_out() {
    for (start, advice) in [
        ("$FL2@(#) SPSS", "in SPSS"),
        ("<stata_dta><header>", "export delimited"),
        ("X\n\0\0\0\x03\0\x04", "write.csv"),
    ] {
        let scratch = Scratch::new();
        scratch.write("in.csv", start);
        scratch.run(quickly("")).exits(1).stderr_has(advice);
    }
}

#[test]
fn a_codebook_gives_the_same_prompt_however_it_is_typed() {
    let prompt = |name: &str, codebook: &str| {
        let (endpoint, scratch) = (Endpoint::labelling("yes"), Scratch::new());
        scratch.write("in.csv", "text\nhello there\n");
        scratch.write(name, codebook);
        scratch
            .run_against(&endpoint, quickly(&format!("--label_set @{name}")))
            .success();
        endpoint.calls()[0].body.to_string()
    };
    let bare = prompt("cb.txt", "yes\nno\n");
    for (name, typed) in [
        ("cb.csv", "category\nyes\nno\n"),
        ("cb.csv", "Code\nyes\nno"),
        ("cb.csv", "Theme\nyes\nno"),
        ("cb.csv", "\"x\"\n\"yes\"\n\"no\"\n"),
        ("cb.txt", "Labels:\n- yes\n- no\n"),
    ] {
        assert_eq!(prompt(name, typed), bare, "{typed}");
    }
    let defined = prompt("cb.txt", "yes\tagrees: fully\nno\tdoes not\n");
    for typed in [
        "yes: agrees: fully\nno: does not",
        "yes - agrees: fully\nno - does not",
        "code\tdefinition\nyes\tagrees: fully\nno\tdoes not",
    ] {
        assert_eq!(prompt("cb.txt", typed), defined, "{typed}");
    }
    assert_eq!(
        prompt("cb.txt", "yes: a\nyes: b"),
        prompt("cb.txt", "yes: a\t\nyes: b\t")
    );
}

#[test]
fn a_mistyped_label_set_is_caught_before_any_request() {
    let (endpoint, scratch) = (Endpoint::labelling("a"), Scratch::new());
    scratch.write("in.csv", "text\nhello there\n");
    scratch.write("cb.txt", "a\nb\n");
    for (typed, advice) in [("cb.txt", "@cb.txt"), ("a;b", "as in a,b")] {
        scratch
            .run_against(&endpoint, quickly(&format!("--label_set {typed}")))
            .exits(2)
            .stderr_has(advice);
    }
    assert_eq!(endpoint.count(), 0);
}

#[test]
fn a_text_that_r_writes_as_missing_is_not_labelled() {
    let by_r = "\"ID\",\"text\"\n1,\"a b\"\n2,NA\n3,\"NA\"\n";
    assert_eq!(read(by_r, "", "ID").0, ["1", "3"]);
    let (ids, notices) = read(by_r.replace('"', ""), "", "ID");
    assert!(
        ids.len() == 3 && notices.contains("if it marks a missing text"),
        "{notices}"
    );
}

#[test]
fn a_row_of_wording_is_known_in_any_language_and_without_dates() {
    for top in [
        "StartDate,ResponseId,Q2\nDate de début,ID de réponse,Pourquoi ?\n2026-01-05,R_1",
        "Progress,Duration (in seconds),Q2\nProgress,Duration (in seconds),Why?\n100,31",
    ] {
        let (texts, _) = read(format!("{top},too slow\n"), "--text_column Q2", "Q2");
        assert_eq!(texts, ["too slow"]);
    }
}
