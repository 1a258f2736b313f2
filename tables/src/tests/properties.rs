use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

const HEADER: [&str; 3] = ["ID", "text", "prediction"];

fn rows() -> impl Strategy<Value = Vec<Vec<String>>> {
    let row = |(i, cells): (usize, Vec<String>)| [vec![i.to_string()], cells].concat();
    vec(vec("[a1ř😀,;|\t\"'=+@ \\\\\r\n-]{0,8}", 2), 0..6)
        .prop_map(move |rows| rows.into_iter().enumerate().map(row).collect())
}

fn forms() -> impl Strategy<Value = Form> {
    (select(&b",;\t|"[..]), any::<[bool; 2]>()).prop_map(|(delimiter, [bom, crlf])| Form {
        delimiter,
        bom,
        crlf,
        appendable: true,
    })
}

/// The file, and where each of its lines ends.
fn write(form: Form, guard: bool, rows: &[Vec<String>]) -> (Vec<u8>, Vec<usize>) {
    let (writer, mut out) = (CellWriter::new(form, guard), Vec::new());
    writer.start(&mut out);
    writer.row(&mut out, HEADER);
    let mut ends = vec![out.len()];
    for row in rows {
        writer.row(&mut out, row.iter().map(String::as_str));
        ends.push(out.len());
    }
    (out, ends)
}

fn trimmed(rows: &[Vec<String>]) -> Vec<Vec<&str>> {
    rows.iter()
        .map(|row| row.iter().map(|cell| cell.trim()).collect())
        .collect()
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn what_we_write_reads_back(form in forms(), rows in rows()) {
        let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|cell| cell.trim().to_owned()).collect()).collect();
        let file = file(write(form, true, &rows).0);
        let ours = TableOptions { ours: true, ..Default::default() };
        prop_assert_eq!(Table::open(file.path(), &ours).unwrap().form(), form);
        prop_assert_eq!(&cells(&file, &ours).unwrap()[1..], &rows[..]);
    }

    #[test]
    fn the_csv_crate_reads_what_we_write_and_no_cell_is_a_formula(form in forms(), rows in rows()) {
        let read = |guard| {
            let bytes = write(form, guard, &rows).0;
            let mut reader = csv::ReaderBuilder::new().delimiter(form.delimiter).from_reader(&bytes[..]);
            reader.deserialize().collect::<Result<Vec<Vec<String>>, _>>().unwrap()
        };
        prop_assert_eq!(&read(false), &rows);
        for cell in read(true).concat() {
            prop_assert!(!cell.starts_with(['=', '+', '-', '@', '\t', '\r']) || cell.parse::<f64>().is_ok());
        }
    }

    #[test]
    fn a_well_formed_input_is_read_exactly_or_with_a_notice(form in forms(), rows in rows()) {
        let file = file(write(form, false, &rows).0);
        let (read, notices) = with_notices(|| cells(&file, &TableOptions::default()).unwrap());
        prop_assert!(read[1..] == trimmed(&rows) || notices.contains("kept as text"), "{read:?}");
    }

    #[test]
    fn a_file_cut_anywhere_gives_its_whole_rows(form in forms(), rows in rows(), cut in any::<prop::sample::Index>()) {
        let (bytes, ends) = write(form, true, &rows);
        let cut = cut.index(bytes.len() + 1);
        let file = file(&bytes[..cut]);
        let options = TableOptions { ours: true, torn_tail: true, ..Default::default() };
        let mut table = Table::open(file.path(), &options).unwrap();
        let (mut row, mut whole, mut torn) = (Row::default(), 0, 0);
        while table.read(&mut row).unwrap() {
            *(if row.is_torn() { &mut torn } else { &mut whole }) += 1;
        }
        // A row that lacks only the LF of its CRLF is whole.
        let is_end = |end: usize| end == cut || (form.crlf && end == cut + 1);
        prop_assert_eq!(whole, ends[1..].iter().filter(|&&end| end < cut || is_end(end)).count());
        prop_assert_eq!(torn, usize::from(cut > ends[0] && !ends.iter().any(|&end| is_end(end))));
    }

    #[test]
    fn no_bytes_cause_a_panic(
        pieces in vec(select(vec![
            &b"id"[..], b"text", b"a b", b",", b";", b"\t", b"\"", b"\\", b"\n", b"\r", b" ", b"'", b"=", b"#", b"{", b"}",
            b"[", b":", b"sep=", b"\0", b"\xef\xbb\xbf", b"\xff\xfe", b"\xc5", b"\x99",
        ]), 0..40),
        [ours, torn_tail] in any::<[bool; 2]>(),
    ) {
        let options = TableOptions { ours, torn_tail, ..Default::default() };
        let file = file(pieces.concat());
        prop_assert_eq!(cells(&file, &options).ok(), cells(&file, &options).ok());
    }
}

#[test]
fn rows_are_read_across_every_window_edge() {
    let row = "7;\"ř\"\"\r\n😀\" ;-\r\n";
    for padding in 0..row.len() {
        let text = format!(
            "ID;text;prediction\r\n0;{};\r\n{row}{row}",
            "x".repeat((1 << 18) - 26 - padding)
        );
        let read = cells(&file(text), &TableOptions::default()).unwrap();
        assert_eq!(read[2..], [["7", "ř\"\r\n😀", "-"]; 2]);
    }
}
