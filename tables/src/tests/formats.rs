use std::io::Write;

use rust_xlsxwriter::{ExcelDateTime, Format};

use super::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A workbook of text cells, from sheet names and lines of comma-separated values.
fn xlsx(sheets: &[(&str, &str)]) -> Vec<u8> {
    let mut book = rust_xlsxwriter::Workbook::new();
    for (name, text) in sheets {
        let sheet = book.add_worksheet().set_name(*name).unwrap();
        for (row, line) in (0..).zip(text.lines()) {
            sheet.write_row(row, 0, line.split(',')).unwrap();
        }
    }
    book.save_to_buffer().unwrap()
}

#[test]
fn compressed_files() {
    reads(
        [gzip(b"id,text\n1,"), gzip(b"a\n")].concat(),
        "id¦text / 1¦a",
        "",
    );
    reads(
        zstd::encode_all(&b"{\"text\":\"a\"}"[..], 1).unwrap(),
        "text / a",
        "",
    );
    reads(gzip(&xlsx(&[("S", "id,text\n1,a")])), "id¦text / 1¦a", "");
    refuses(&gzip(b"id,text\n1,a\n")[..20], "damaged or cut short");
}

#[test]
fn json_lines_and_arrays() {
    let objects = [
        r#"{"id": 7, "text": "a\n\u010d"}"#,
        r#"{"label": true, "id": 1.50, "text": null, "more": [1, {}]}"#,
    ];
    let table = "id¦text¦label¦more / 7¦a\nč¦¦ / 1.50¦¦true¦[1, {}]";
    reads(objects.join("\r\n\r\n"), table, "");
    reads(
        format!("\u{feff}[\n{}\n]\n", objects.join(",\n")),
        table,
        "",
    );
    refuses(
        "{\"text\":\"a\"}\n{\"text\":nope}\n",
        "line 2: invalid JSON",
    );
    refuses("[{\"text\":\"a\"},\n", "ends inside a JSON array");
    refuses("{\"text\":\"a\"}\n{\"text\":\"b", "line 2: invalid JSON");
    refuses("[\"a\", \"b\"]", "must be a JSON object");
    refuses("{\"text\":\"a\",\"text\":\"b\"}", "twice");
    reads("```json\n// one\n{\"text\":\"a\"}\n```", "text / a", "");
    reads(
        r#"{"v": 1, "data": [{"text": "a"}, {"text": "b"}], "n": 2}"#,
        "text / a / b",
        "under \"data\"",
    );
    reads("{\"data\":[{}]}\n{\"data\":1}", "data / [{}] / 1", "");
    refuses("[]", "is empty");
    refuses(
        format!(
            "{{\"id\":1,\"a\":{}{}}}",
            "[".repeat(100_000),
            "]".repeat(100_000)
        ),
        "limit of 128",
    );
}

#[test]
fn json_is_read_across_every_window_edge() {
    let object = r#"{"a":-1.5e+3,"b":"\u010d\"","c":null}"#;
    for padding in 0..object.len() {
        let text = format!(
            "{{\"b\":\"{}\"}}{object}{object}",
            "x".repeat((1 << 16) - 9 - padding)
        );
        assert_eq!(
            cells(&file(text), &TableOptions::default()).unwrap()[2],
            ["č\"", "-1.5e+3", ""]
        );
    }
}

#[test]
fn xlsx_values_read_as_they_were_typed() {
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet();
    let format = |code| Format::new().set_num_format(code);
    sheet.write(0, 1, "Survey").unwrap();
    sheet
        .write_row(2, 1, ["id", "text", "padded", "sum", "day", "flag"])
        .unwrap();
    sheet
        .write(3, 1, 7)
        .unwrap()
        .write(3, 2, " a\r\nb ")
        .unwrap();
    sheet
        .write_with_format(3, 3, 7, &format("000"))
        .unwrap()
        .write(3, 4, 0.1 + 0.2)
        .unwrap();
    sheet
        .write_with_format(
            3,
            5,
            ExcelDateTime::from_ymd(2024, 3, 1).unwrap(),
            &format("d/m/yy"),
        )
        .unwrap();
    sheet
        .write(3, 6, true)
        .unwrap()
        .write(3, 7, "note")
        .unwrap();
    let table = "id¦text¦padded¦sum¦day¦flag¦column_8 / 7¦a\r\nb¦007¦0.3¦2024-03-01¦TRUE¦note";
    reads(book.save_to_buffer().unwrap(), table, "line 1: skipped");
}

#[test]
fn sheets_are_chosen_openly() {
    reads(
        xlsx(&[("Empty", ""), ("Data", "id,text\n1,a")]),
        "id¦text / 1¦a",
        "",
    );
    reads(
        xlsx(&[("Notes", "Read me"), ("Data", "id,text\n1,a")]),
        "id¦text / 1¦a",
        "the sheet \"Data\"",
    );
    let two = xlsx(&[("Train", "id,text\n1,a"), ("Test", "id,text\n2,b")]);
    refuses(
        &two,
        "\"Train\", \"Test\" could be meant; choose one with --sheet",
    );
    let sheet = |name: &str| {
        read_with(
            &two,
            &TableOptions {
                sheet: Some(name.to_owned()),
                ..Default::default()
            },
        )
        .0
    };
    assert_eq!([sheet("test"), sheet("2")], ["id¦text / 2¦b"; 2]);
    assert!(sheet("Dev").contains("no sheet is called \"Dev\""));
    refuses(&two[..two.len() / 2], "damaged");
    refuses(xlsx(&[("Empty", "")]), "is empty");
}

#[test]
fn ods_and_xls() {
    let table = "id¦text¦label / 7¦příliš\nžluťoučký¦NA / 007¦=2+3¦1.5";
    reads(
        include_bytes!("../../../tests/fixtures/table.ods"),
        table,
        "line 1: skipped",
    );
    reads(
        include_bytes!("../../../tests/fixtures/table.xls"),
        table,
        "line 1: skipped",
    );
}

#[test]
#[cfg(feature = "parquet")]
fn parquet() {
    let bytes = include_bytes!("../../../tests/fixtures/table.parquet");
    reads(
        bytes,
        "id¦text¦label¦tags¦day / 7¦příliš\nžluťoučký¦1¦[\"a\",\"b\"]¦2024-03-01 / 8¦¦¦[]¦",
        "",
    );
    refuses(&bytes[..500], "damaged or incomplete");
    // Written by pyarrow, each column with the codec that it is named after.
    let codecs = include_bytes!("../../../tests/fixtures/codecs.parquet");
    reads(codecs, "gzip¦lz4¦brotli¦snappy¦zstd / ž¦ž¦ž¦ž¦ž", "");
}

#[test]
fn other_formats_are_named() {
    refuses("<html><table>", "HTML or XML");
    refuses("%PDF-1.7", "PDF");
    refuses(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff\xfe", "not text");
}

#[test]
fn json_as_python_and_pandas_write_it() {
    reads(
        "{\"text\":\"NaN\",\"a\":NaN,\"b\":NaN}\n{\"text\":\"ž\",\"a\":NaN}\n",
        "text¦a¦b / NaN¦¦ / ž¦¦",
        "",
    );
    refuses(r#"{"text":NaNa}"#, "invalid JSON");
    reads(
        r#"{"text":{"0":"a","1":"b"},"label":{"0":"X","1":"Y"}}"#,
        "text¦label / a¦X / b¦Y",
        "",
    );
    reads(
        r#"{"text":["a","b"],"label":["X","Y"]}"#,
        "text¦label / a¦X / b¦Y",
        "",
    );
    reads(r#"[{"text":["a"]}]"#, "text / [\"a\"]", "");
}

#[test]
fn rows_in_memory_are_read_like_a_file() {
    let rows = [
        vec![" 1 ", "a"],
        vec!["", ""],
        vec!["2"],
        vec!["3", "b", "c"],
    ];
    let source = Source::from_rows(["id", ""], rows);
    for _ in 0..2 {
        let mut table = Table::open(&source, &TableOptions::default()).unwrap();
        assert_eq!(table.header(), ["id", "column_2"]);
        let mut row = Row::default();
        for (line, cells) in [(1, ["1", "a"]), (3, ["2", ""])] {
            assert!(table.read(&mut row).unwrap());
            assert_eq!((row.line(), [row.get(0), row.get(1)]), (line, cells));
        }
        let error = table.read(&mut row).unwrap_err().to_string();
        assert!(error.contains("in memory: line 4 has 3 cells"), "{error}");
    }
}
