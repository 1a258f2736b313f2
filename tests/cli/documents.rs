//! Pictures, PDFs, folders and the parts of long texts.

use std::io::Write;

use labelmill_endpoint::Endpoint;

use crate::support::{Scratch, quickly, resume, words};

pub fn png(width: u32, height: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = png::Encoder::new(&mut bytes, width, height)
        .write_header()
        .unwrap();
    writer
        .write_image_data(&vec![128; (width * height) as usize])
        .unwrap();
    writer.finish().unwrap();
    bytes
}

fn pdf(text: &str) -> Vec<u8> {
    let stream = format!("BT /F1 12 Tf 20 50 Td ({text}) Tj ET");
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        "<</Type/Pages/Kids[3 0 R]/Count 1>>".to_owned(),
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 100]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>".to_owned(),
        format!("<</Length {}>>\nstream\n{stream}\nendstream", stream.len()),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>".to_owned(),
    ];
    let (mut file, mut index) = (
        "%PDF-1.4\n".to_owned(),
        "xref\n0 6\n0000000000 65535 f \n".to_owned(),
    );
    for (number, object) in (1..).zip(objects) {
        index += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!(
        "{file}{index}trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{}\n%%EOF",
        file.len()
    )
    .into()
}

fn word(paragraphs: [&str; 2]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive
        .start_file(
            "word/document.xml",
            zip::write::SimpleFileOptions::default(),
        )
        .unwrap();
    let body = paragraphs
        .map(|text| format!("<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"))
        .concat();
    write!(
        archive,
        r#"<w:document xmlns:w="w"><w:body>{body}</w:body></w:document>"#
    )
    .unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_picture_goes_in_every_dialect_and_the_log_holds_only_its_digest() {
    let (scratch, picture) = (Scratch::new(), png(30, 20));
    scratch.write("in.csv", "ID,photo,label\n1,pictures\\cat.png,cat\n2,,\n");
    scratch.write("pictures/cat.png", &picture);
    for flags in [
        "",
        "--dialect responses",
        "--dialect anthropic",
        "--dialect gemini",
        "--batch_api",
    ] {
        let endpoint = Endpoint::labelling("cat");
        let flags = format!("--file_column photo --overwrite {flags}");
        scratch.run_against(&endpoint, quickly(&flags)).success();
        let [call] = &endpoint.calls()[..] else {
            panic!("{flags}")
        };
        let [sent] = &call.attachments()[..] else {
            panic!("{flags}")
        };
        assert_eq!(
            (sent.media_type.as_str(), &sent.bytes),
            ("image/png", &picture),
            "{flags}"
        );
        assert!(!call.body.to_string().contains("cat.png"));
        let log = scratch.read("out.log");
        assert!(log.contains("file_digests") && !log.contains("iVBOR"));
        assert_eq!(scratch.json("out__metrics.json")["accuracy"], 1.0);
        scratch.run(resume("")).success();
        assert_eq!(endpoint.count(), 1);
    }
}

#[test]
fn the_cache_knows_a_picture_by_its_content() {
    let (scratch, endpoint) = (Scratch::new(), Endpoint::labelling("cat"));
    scratch.write("in.csv", "photo\na.png\nb.png\nc.png\n");
    for (name, width) in [("a.png", 8), ("b.png", 8), ("c.png", 9)] {
        scratch.write(name, png(width, 8));
    }
    scratch
        .run_against(
            &endpoint,
            quickly("--file_column photo --response_cache c.db"),
        )
        .success();
    assert_eq!((scratch.rows("out.csv").len(), endpoint.count()), (3, 2));
}

#[test]
fn a_pdf_goes_as_its_text_where_the_provider_takes_none() {
    let (scratch, endpoint) = (Scratch::new(), Endpoint::labelling("law"));
    scratch.write("in.csv", "text,file\nAn act,a.pdf\n");
    scratch.write("a.pdf", pdf("Be it enacted"));
    for flags in ["", "--provider anthropic --no_auth"] {
        let flags = format!("--file_column file --overwrite {flags}");
        scratch.run_against(&endpoint, quickly(&flags)).success();
    }
    let calls = endpoint.calls();
    assert!(calls[0].user.contains("Be it enacted") && calls[0].attachments().is_empty());
    assert_eq!(calls[1].attachments()[0].media_type, "application/pdf");
}

#[test]
fn files_that_cannot_be_sent_are_listed_before_any_request() {
    let (scratch, endpoint) = (Scratch::new(), Endpoint::labelling("cat"));
    scratch.write("secret.png", png(8, 8));
    scratch.write("study/broken.png", "no picture");
    std::fs::File::create(scratch.path("study/huge.png"))
        .unwrap()
        .set_len(51 << 20)
        .unwrap();
    scratch.write(
        "study/in.csv",
        "photo\ngone.png\nbroken.png\nhuge.png\n../secret.png\nhttps://example.org/a.png\n",
    );
    let run = |more: &str| {
        let flags = format!("--input study/in.csv --output out.csv --file_column photo {more}");
        scratch.run_against(&endpoint, words(&flags))
    };
    run("")
        .exits(1)
        .stderr_has("5 files cannot be used")
        .stderr_has("gone.png: there is no such file")
        .stderr_has("broken.png: it is no readable")
        .stderr_has("limit of 50 MiB")
        .stderr_has("secret.png: it is outside")
        .stderr_has("nothing is fetched");
    assert_eq!(endpoint.count(), 0);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../secret.png", scratch.path("study/link.png")).unwrap();
        scratch.write("study/in.csv", "photo\nlink.png\n");
        run("").exits(1).stderr_has("it is outside");
        run("--file_root .").success();
    }
}

#[test]
fn the_estimate_and_the_budget_count_a_pictures_tokens() {
    let (scratch, endpoint) = (Scratch::new(), Endpoint::labelling("cat"));
    scratch.write("in.csv", "photo\na.png\n");
    scratch.write("a.png", png(1960, 1960));
    let run = |more| {
        scratch
            .run_against(&endpoint, quickly(&format!("--file_column photo {more}")))
            .success()
    };
    let tokens = run("--dry_run --format json").json()["estimate"]["input_tokens"].as_u64();
    assert!((4900..5200).contains(&tokens.unwrap()));
    run("--price 1000,0 --max_cost 4").stderr_has("stopped at the budget");
    assert_eq!(endpoint.count(), 0);
}

#[test]
fn a_folder_is_a_row_for_each_file() {
    let (scratch, endpoint) = (Scratch::new(), Endpoint::labelling("x"));
    scratch.write("docs/a.txt", "=First.\r\n\r\nSecond.");
    scratch.write("docs/old/b.docx", word(["Dear all,", "R&amp;D stays."]));
    scratch.write("docs/c.pdf", pdf("Be it enacted"));
    scratch.write("docs/notes.xyz", "");
    let run = |more: &str| {
        let flags = format!("--input docs --output out.csv --overwrite --raw_cells {more}");
        scratch.run_against(&endpoint, words(&flags)).success()
    };
    run("--split paragraph").stderr_has("skipped 1 file of other kinds: notes.xyz");
    let parts = [
        "=First.",
        "Second.",
        "Be it enacted",
        "Dear all,",
        "R&D stays.",
    ];
    assert_eq!(scratch.column("out.csv", "text"), parts);

    scratch.write("docs/d.png", png(8, 8));
    run("");
    assert_eq!(
        scratch.column("out.csv", "ID"),
        ["a.txt", "c.pdf", "d.png", "old/b.docx"]
    );
    scratch.write("docs/b.md", "# New");
    scratch.run(resume("")).success();
    assert_eq!((scratch.rows("out.csv").len(), endpoint.count()), (5, 10));
}

#[test]
fn parts_keep_their_document_which_is_the_cluster() {
    let (scratch, endpoint) = (Scratch::new(), Endpoint::labelling("x"));
    scratch.write(
        "in.csv",
        "id,text,party,label\ns1,Žal trvá. It ends.,A,x\ns2,One more.,B,y\n",
    );
    scratch.write("gold.csv", "ID,truth\ns1#1,x\ns1#2,x\ns2#1,y\n");
    scratch
        .run_against(
            &endpoint,
            quickly("--split sentence --labels gold.csv --max_new 1"),
        )
        .success();
    scratch.run(resume("")).success();
    let starts: Vec<String> = scratch
        .read("out.csv")
        .lines()
        .map(|line| line.split(',').take(8).collect::<Vec<_>>().join(","))
        .collect();
    assert_eq!(
        starts,
        [
            "\u{feff}ID,documentID,start,end,text,party,document_label,truth",
            "s1#1,s1,0,9,Žal trvá.,A,x,x",
            "s1#2,s1,10,18,It ends.,A,x,x",
            "s2#1,s2,0,9,One more.,B,y,y",
        ]
    );
    assert_eq!(
        (
            &scratch.metrics()["run_config"]["cluster_by"],
            endpoint.count()
        ),
        (&"documentID".into(), 3)
    );
    scratch
        .run_against(&endpoint, quickly("--split page"))
        .exits(2)
        .stderr_has("a number of words");
}

#[test]
fn a_resume_asks_again_about_a_picture_that_was_replaced() {
    let (scratch, endpoint) = (Scratch::new(), Endpoint::labelling("cat"));
    scratch.write("in.csv", "photo\na.png\nb.png\n");
    scratch.write("a.png", png(30, 20));
    scratch.write("b.png", png(31, 20));
    scratch
        .run_against(&endpoint, quickly("--file_column photo"))
        .success();
    scratch.write("b.png", png(32, 20));
    let dry = scratch.run(resume("--dry_run")).success();
    dry.stdout_has("To ask  1 row");
    scratch
        .run(resume(""))
        .success()
        .stderr_has("has changed since it was labelled, for 1 row");
    scratch.run(resume("")).success().lacks("has changed");
    assert_eq!((endpoint.count(), scratch.rows("out.csv").len()), (3, 2));
}

#[test]
fn a_word_file_keeps_its_hyphens_and_notes_and_a_folder_its_encoding() {
    let (scratch, endpoint) = (Scratch::new(), Endpoint::labelling("x"));
    let body = word(["10</w:t><w:noBreakHyphen/><w:t>20 dollars", "End."]);
    let mut archive = zip::ZipWriter::new_append(std::io::Cursor::new(body)).unwrap();
    let options = zip::write::SimpleFileOptions::default();
    archive.start_file("word/footnotes.xml", options).unwrap();
    let notes =
        r#"<w:footnotes xmlns:w="w"><w:p/><w:p><w:r><w:t>Note.</w:t></w:r></w:p></w:footnotes>"#;
    archive.write_all(notes.as_bytes()).unwrap();
    scratch.write("docs/a.docx", archive.finish().unwrap().into_inner());
    scratch.write("docs/blank.txt", "\n");
    scratch.write("docs/~$a.docx", "lock");
    scratch.write("docs/~draft.txt", b"D\xeckuji");
    let flags = words("--input docs --output out.csv --encoding windows-1250");
    let run = scratch.run_against(&endpoint, flags).success();
    run.stderr_has("with no text: blank.txt");
    assert_eq!(
        scratch.column("out.csv", "text"),
        ["10-20 dollars\n\nEnd.\n\nNote.", "Děkuji"]
    );
}

#[test]
fn a_sheet_names_the_pictures() {
    let (scratch, endpoint) = (Scratch::new(), Endpoint::labelling("cat"));
    scratch.write("in.csv", "photo\na.png\n");
    scratch.write("a.png", png(30, 20));
    let flags = quickly("--file_column photo");
    scratch.run_against(&endpoint, flags).success();
    scratch
        .run(words("review out.csv --rows 1 --output sheet.csv"))
        .success();
    assert_eq!(scratch.column("sheet.csv", "photo"), ["a.png"]);
}
