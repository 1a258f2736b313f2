use encoding_rs::{SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};

use super::*;

#[test]
fn separators_and_line_ends() {
    for delimiter in [",", ";", "\t", "|"] {
        for end in ["\n", "\r\n", "\r", "\r\r\n"] {
            let text = "id_text/1_\"a,b;c|d\"/_/2_ e "
                .replace('_', delimiter)
                .replace('/', end);
            reads(&text, "id¦text / 1¦a,b;c|d / 2¦e", "");
            reads(
                format!("\u{feff}sep={delimiter}{end}{text}{end}"),
                "id¦text / 1¦a,b;c|d / 2¦e",
                "",
            );
        }
    }
    reads(
        "věta;třída\na, b, c;x\nd, e, f;y\n",
        "věta¦třída / a, b, c¦x / d, e, f¦y",
        "",
    );
    reads("id, text\n1, \"a, b\" \n\x1a", "id¦text / 1¦a, b", "");
}

#[test]
fn the_delimiter_option_wins_only_where_it_splits_the_header() {
    let with = |delimiter, text| {
        read_with(
            text,
            &TableOptions {
                delimiter: Some(delimiter),
                ..Default::default()
            },
        )
        .0
    };
    refuses(
        "a,b;c\n1,2;3\n",
        "--delimiter comma or --delimiter semicolon",
    );
    assert_eq!(with(b';', "a,b;c\n1,2;3\n"), "a,b¦c / 1,2¦3");
    assert_eq!(with(b',', "id;text\n1;a, b\n"), "id¦text / 1¦a, b");
    assert_eq!(with(b',', "text\na, b\nc, d\n"), "text / a, b / c, d");
    assert_eq!(with(b':', "id:text\n1:a\n"), "id¦text / 1¦a");
    assert_eq!(
        ["tab", "\\t", "\t"].map(parse_delimiter),
        [Ok(b'\t'), Ok(b'\t'), Ok(b'\t')]
    );
    assert!(parse_delimiter("\"").is_err() && parse_delimiter("ab").is_err());
}

#[test]
fn one_column_keeps_its_commas() {
    reads(
        "text\nyes, please\nno, thanks\n",
        "text / yes, please / no, thanks",
        "",
    );
    reads("text\n\"yes, please\"\nno\n", "text / yes, please / no", "");
    reads(
        "věta\nano, prosím\nne, díky\n",
        "věta / ano, prosím / ne, díky",
        "",
    );
    reads(
        "text\nwell, comment\nno, thanks\n",
        "text / well, comment / no, thanks",
        "",
    );
    reads(
        "Answers of March, 2024\ntext\nyes, please\nno\n",
        "text / yes, please / no",
        "line 1: skipped",
    );
}

#[test]
fn title_lines_are_skipped_and_announced() {
    for title in [
        "Survey",
        "Survey,,",
        "Text",
        "Survey, March",
        "# a, b, c, d",
        "\"Two\nlines\"\n\nBy:,me\n,,",
    ] {
        reads(
            format!("{title}\nid,text,label\n1,a,x\n"),
            "id¦text¦label / 1¦a¦x",
            "skipped as a title",
        );
    }
    reads(
        "Survey, March\n\nid;text\n1;a\n",
        "id¦text / 1¦a",
        "line 1: skipped",
    );
    reads(
        "Průzkum;\nvěta;třída\na;x\nb;y\n",
        "věta¦třída / a¦x / b¦y",
        "Průzkum",
    );
    reads(
        "```csv\nid,text\n1,a\n```\n",
        "id¦text / 1¦a",
        "line 1: skipped",
    );
    reads(
        "Item,,,More\nid,text,label,n\n1,a,x,2\n",
        "id¦text¦label¦n / 1¦a¦x¦2",
        "line 1: skipped",
    );
    reads(",,\n,id,text\n,1,a\n", "id¦text / 1¦a", "");
}

#[test]
fn data_is_not_taken_for_the_header() {
    reads(
        "věta,třída\nproč,question\n",
        "věta¦třída / proč¦question",
        "",
    );
    reads(",text\n0,a\n1,b\n", "column_1¦text / 0¦a / 1¦b", "");
    reads(",věta\n0,a\n1,b\n", "column_1¦věta / 0¦a / 1¦b", "");
    reads(
        "human,model\nquestion,question\nb,c\n",
        "human¦model / question¦question / b¦c",
        "",
    );
    reads("#,text\n1,a\n", "#¦text / 1¦a", "");
    reads(
        "nr,q,kind\n1,question,answer\n2,b,c\n",
        "nr¦q¦kind / 1¦question¦answer / 2¦b¦c",
        "",
    );
    refuses(
        "text,kind\na, b, c, d, e,x\nf, g, h, i,y\n",
        "line 2 has 6 cells",
    );
    refuses(
        "věta,třída\na, b, c, d, e,x\nf, g, h, i,y\n",
        "line 2 has 6 cells",
    );
}

#[test]
fn ragged_rows() {
    reads(
        "ID;node;info\n1;a;\n;\n\n2;b\n",
        "ID¦node¦info / 1¦a¦ / 2¦b¦",
        "line 5: fewer cells",
    );
    reads("id,text,,\n1,a,,,,\n", "id¦text / 1¦a", "");
    reads(
        "id,text\n1,a\n\u{feff}id,text\n2,b\n",
        "id¦text / 1¦a / 2¦b",
        "line 3: skipped as a repeat",
    );
    refuses(
        "id,text\n1,\"a\r\nb\"\n2,c,d\n",
        "line 4 has 3 cells but the header has 2",
    );
    refuses("", "is empty");
    refuses("\u{feff}\n \n", "is empty");
}

#[test]
fn tables_as_r_writes_them() {
    for delimiter in [" ", "\t", ",", ";"] {
        let r = |text: &str| text.replace('_', delimiter).replace('\'', "\"");
        let named = "column_1¦text¦n / 1¦a, \"b\"!¦7 / 2¦c¦NA";
        reads(
            r("'text'_'n'\n'1'_'a, \\'b\\'!'_7\n'2'_'c'_NA\n"),
            named,
            "row name",
        );
        reads(
            r("'text'_'n'\r\n'first'_'a'_7\r\n"),
            "column_1¦text¦n / first¦a¦7",
            "row name",
        );
        reads(
            r("'text'\n'1'_'a b'\n"),
            "column_1¦text / 1¦a b",
            "row name",
        );
        reads(r("'n'_'text'\n7_'a b'\n"), "n¦text / 7¦a b", "");
    }
    reads(
        "\"Text\"\n\"id\",\"text\"\n\"1\",\"a\"\n",
        "id¦text / 1¦a",
        "skipped as a title",
    );
    // Without quotes, the extra cell could as well be the end of a text.
    refuses("text\tlabel\n1\ta\tx\n2\tb\ty\n", "row.names = FALSE");
}

#[test]
fn stray_quotes_never_swallow_rows() {
    reads(
        "id,text\n1,5\" disk\n2,b\n",
        "id¦text / 1¦5\" disk / 2¦b",
        "",
    );
    reads(
        "id,text\n1,\"Hi\" she said\n2,b\n",
        "id¦text / 1¦\"Hi\" she said / 2¦b",
        "line 2: a quote",
    );
    reads(
        "id,text\n1,\"open\n2,\"b, c\"\n",
        "id¦text / 1¦\"open / 2¦b, c",
        "line 2: a quote",
    );
    reads(
        "id,text\n1,\"open\n2,b\n",
        "id¦text / 1¦\"open / 2¦b",
        "line 2: a quote",
    );
    reads(
        "id;node;truth\n1;\";P\n2;a;D\n3;\";P\n",
        "id¦node¦truth / 1¦\"¦P / 2¦a¦D / 3¦\"¦P",
        "line 2: a quote",
    );
    reads(
        "id\ttext\n1\t\"Go\n2\thome.\"\n",
        "id¦text / 1¦\"Go / 2¦home.\"",
        "line 2: a quote",
    );
    reads(
        "id;left;node;right\n1;\";a;\"\n",
        "id¦left¦node¦right / 1¦;a;¦¦",
        "line 2: fewer cells",
    );
    reads(
        "id;text\n1;\"Go\n2;home.\"\n",
        "id¦text / 1¦Go\n2;home.",
        "",
    );
    reads(
        "id,text\n1,\"say \\\"a\\\", b\"\n",
        "id¦text / 1¦say \"a\", b",
        "",
    );
    reads(
        "id,text\n1,\"C:\\\"\n2,\"a\n\"\"b\"\"\"\n",
        "id¦text / 1¦C:\\ / 2¦a\n\"b\"",
        "",
    );
    refuses(
        "id,text\n1,\"say \"a\", b\"\n",
        "line 2: a quote opens a cell",
    );
    refuses("id,text\n1,a\n2,\"cut sh", "line 3: a quote opens a cell");
}

#[test]
fn encodings() {
    for (encoding, word) in [
        (WINDOWS_1250, "Příliš žluťoučký kůň úpěl"),
        (WINDOWS_1252, "Le café est très “chaud”"),
        (WINDOWS_1251, "Съешь ещё этих булок"),
        (SHIFT_JIS, "これは日本語の文章です"),
    ] {
        let (text, table) = (
            format!("id;text\n1;{word}\n"),
            format!("id¦text / 1¦{word}"),
        );
        reads(
            encoding.encode(&text).0,
            &table,
            &format!("guessed {}", encoding.name()),
        );
        for text in [format!("\u{feff}{text}"), text] {
            reads(&text, &table, "");
            if !text.starts_with('\u{feff}') {
                continue;
            }
            reads(
                text.encode_utf16()
                    .flat_map(u16::to_le_bytes)
                    .collect::<Vec<_>>(),
                &table,
                "",
            );
            reads(
                text.encode_utf16()
                    .flat_map(u16::to_be_bytes)
                    .collect::<Vec<_>>(),
                &table,
                "",
            );
        }
    }
    let named = |name: &str| TableOptions {
        encoding: Some(name.to_owned()),
        ..Default::default()
    };
    assert_eq!(
        read_with(b"text\n\xe8\n", &named("cp1250")),
        ("text / č".to_owned(), String::new())
    );
    assert_eq!(
        read_with("\u{feff}text\nč\n", &named("latin1")).0,
        "text / č"
    );
    let unmarked: Vec<_> = "text\na\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(read_with(&unmarked, &named("utf-16le")).0, "text / a");
    refuses(unmarked, "--encoding utf-16le");
    assert!(
        read_with("text\na\n", &named("klingon"))
            .0
            .contains("unknown --encoding")
    );
    refuses(
        ["\u{feff}text\nžluťoučký\n".as_bytes(), b"caf\xe9\n"].concat(),
        "line 3 is not valid UTF-8",
    );
}

#[test]
fn a_code_page_is_found_however_late_it_shows() {
    let text = [
        format!("text\n{}", "plain words\n".repeat(20_000)).as_bytes(),
        b"tr\xe8s bon caf\xe9\n",
    ]
    .concat();
    assert!(
        read_with(text, &TableOptions::default())
            .0
            .ends_with("plain words / très bon café")
    );
}

#[test]
fn form_tells_whether_rows_can_be_appended() {
    let form = |text| {
        Table::open(file(text).path(), &TableOptions::default())
            .unwrap()
            .form()
    };
    assert_eq!(form("\u{feff}id;text\r\n"), Form::default());
    assert_eq!(
        form("id,text\n"),
        Form {
            delimiter: b',',
            bom: false,
            crlf: false,
            appendable: true
        }
    );
    for text in [
        "sep=,\nid,text\n",
        "Title\nid,text\n",
        "id,text",
        ",id,text\n",
        "{\"id\":1}\n",
    ] {
        assert!(!form(text).appendable, "{text}");
    }
}

#[test]
fn limits() {
    let long = "x".repeat((16 << 20) + 1);
    refuses(
        format!("id,text\n1,{long}\n"),
        "line 2: a cell is longer than the limit of 16 MiB",
    );
    refuses(
        format!("id,text\n1,a{}\n", ",".repeat(1 << 16)),
        "line 2: the row passes the limit of 65,536 cells",
    );
}

#[test]
fn plain_text_files() {
    let utf16: Vec<_> = "\u{feff}á\r\nb\rc"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(read_text(file(utf16).path()).unwrap(), "á\nb\nc");
    assert_eq!(read_text(file("\u{feff}á\r\n").path()).unwrap(), "á\n");
    assert_eq!(
        read_text(file(b"tr\xe8s bon caf\xe9").path()).unwrap(),
        "très bon café"
    );
    assert_eq!(read_text(file("").path()).unwrap(), "");
}

#[test]
fn numbers() {
    assert_eq!(
        ["0.85", " 0,85", "8,5E-01", "85 %", "０．８５"].map(number),
        [Some(0.85); 5]
    );
    assert_eq!(["", "NaN", "inf", "1,000.5", "high"].map(number), [None; 5]);
}

#[test]
fn the_rule_of_a_markdown_table_is_no_row() {
    reads(
        "| id | text |\n|--:|:---|\n| 1 | --- |\n",
        "id¦text / 1¦---",
        "line 2: skipped as a Markdown",
    );
}
