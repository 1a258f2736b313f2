use anyhow::Result;
use tempfile::NamedTempFile;

use super::*;
use crate::record::{Example, RESULT_COLUMNS, TaskKind};

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

/// `flags` are such as `id=key` and `template={a}`; `labels=…` gives the content of a labels file.
fn open(input: &NamedTempFile, flags: &[&str]) -> Result<Dataset> {
    let flag = |name: &str| {
        flags
            .iter()
            .find_map(|flag| flag.strip_prefix(name))
            .map(str::to_owned)
    };
    let labels = flag("labels=").map(file);
    let (id_column, text_column, truth_column) = (flag("id="), flag("text="), flag("truth="));
    let columns = ColumnChoice {
        id_column,
        text_column,
        truth_column,
        template: flag("template="),
        ..ColumnChoice::default()
    };
    let labels_path = labels.as_ref().map(|labels| labels.path().to_owned());
    Dataset::open(
        input.path(),
        &DatasetOptions {
            columns,
            labels: labels_path,
            ..Default::default()
        },
    )
}

/// Checks the output's leading columns, and that the same text and gold are found again in them.
#[track_caller]
fn leads(input: &str, flags: &[&str], expected: &str) -> Vec<Example> {
    let input = file(input);
    let dataset = open(&input, flags).unwrap();
    let examples: Vec<_> = dataset.examples().unwrap().map(Result::unwrap).collect();
    let rows = examples
        .iter()
        .map(|example| example.cells.iter().collect::<Vec<_>>().join(","));
    assert_eq!(
        [dataset.header().join(",")]
            .into_iter()
            .chain(rows)
            .collect::<Vec<_>>()
            .join(" / "),
        expected
    );

    let (writer, mut output) = (CellWriter::new(Form::default(), true), Vec::new());
    writer.row(
        &mut output,
        dataset
            .header()
            .iter()
            .map(String::as_str)
            .chain(RESULT_COLUMNS),
    );
    for example in &examples {
        writer.row(&mut output, example.cells.iter().chain(["x"; 12]));
    }
    let output = file(output);
    let mut table = Table::open(
        output.path(),
        &TableOptions {
            ours: true,
            ..Default::default()
        },
    )
    .unwrap();
    let layout = Layout::detect(dataset.header(), &dataset.columns()).unwrap();
    assert_eq!(
        (layout.id, layout.truth, layout.kind()),
        (Some(0), dataset.truth_column(), dataset.kind())
    );
    let (hasher, mut row) = (dataset.hasher_for(table.header()).unwrap(), Row::default());
    for example in &examples {
        assert!(table.read(&mut row).unwrap());
        assert_eq!(
            [hasher.text_hash(&row), dataset.text_hash(example.index)],
            [example.text_hash(); 2]
        );
        assert_eq!(dataset.position(&example.id), Some(example.index));
    }
    assert_eq!(dataset.position("99"), None);
    examples
}

#[track_caller]
fn stops(input: &str, flags: &[&str], cause: &str) {
    let error = format!("{:#}", open(&file(input), flags).err().unwrap());
    assert!(error.contains(cause), "{error}");
}

#[test]
fn a_span_task_has_fixed_columns() {
    let input = "Genre, NODE ,Left Context,id,right_context,Truth,label\ng,-ing,l,007,r,NA,x\n";
    let rows = leads(
        input,
        &[],
        "ID,leftContext,node,rightContext,info,truth,Genre,label / 007,l,-ing,r,,NA,g,x",
    );
    assert_eq!(
        [
            &rows[0].left,
            &rows[0].node,
            &rows[0].right,
            &rows[0].truth().to_owned()
        ],
        ["l", "-ing", "r", ""]
    );
    leads(
        "node,gold\na,X\n",
        &[],
        "ID,leftContext,node,rightContext,info,truth / 1,,a,,,X",
    );
    leads(
        "node,truth,pos\na,X,Y\n",
        &["truth=pos"],
        "ID,leftContext,node,rightContext,info,truth,input_truth / 1,,a,,,Y,X",
    );
    assert_eq!(
        open(&file("node,b\n1,2\n"), &["text=b"]).unwrap().kind(),
        TaskKind::Text
    );
}

#[test]
fn a_text_task_keeps_its_columns() {
    let rows = leads(
        "Category,Review,Id,comment\nx,a,7,c\n",
        &[],
        "ID,Category,Review,comment / 7,x,a,c",
    );
    assert_eq!([&rows[0].node, &rows[0].truth().to_owned()], ["a", "x"]);
    leads("id,věta\n7,a b\n", &[], "ID,věta / 7,a b");
    stops(
        "id,channel,label\n7,app,x\n",
        &[],
        "pass --text_column \"channel\"",
    );
    leads(
        "id,text\n7,a\n7,\n",
        &["id=none"],
        "ID,input_id,text / 1,7,a / 2,7,",
    );
    assert_eq!(
        leads(
            "text,label\na,x\n",
            &["truth=none"],
            "ID,text,label / 1,a,x"
        )[0]
        .truth(),
        ""
    );
}

#[test]
fn columns_never_take_the_name_of_another() {
    leads(
        "text,Prediction,score,x,x\na,b,c,d,e\n",
        &["truth=score"],
        "ID,text,input_Prediction,input_score,x,x_5 / 1,a,b,c,d,e",
    );
    leads(
        "explanation,input_explanation\na,b\n",
        &["text=explanation"],
        "ID,input_explanation_1,input_explanation / 1,a,b",
    );
}

#[test]
fn doubt_stops_the_run() {
    stops(
        "text,sentence\na,b\n",
        &[],
        "both \"text\" (column 1) and \"sentence\" (column 2) could be meant; choose one with --text_column",
    );
    stops("text,label,category\na,b,c\n", &[], "--truth_column");
    stops("text,text\na,b\n", &[], "rename one");
    stops("text,text\na,b\n", &["text=text"], "columns 1 and 2");
    stops("ID;node;node\n1;a;b\n", &[], "rename one");
    stops("I liked it,pos\nNo,neg\n", &[], "add a first line");
    stops(
        "text\na\n",
        &["id=key"],
        "--id_column: no column is called \"key\"",
    );
    stops(
        "id,text\n7,a\n007,b\n\n7,c\n",
        &[],
        "the ID \"7\" is on line 2 and again on line 5",
    );
    stops("id,text\n1,a\n,b\n", &[], "the ID is blank on line 3");
    stops("id,text\n", &[], "no rows");
    stops("id,text\n1,\n", &[], "empty in every row");
}

#[test]
fn templates() {
    let template = r"template={ Title }\n{{{explanation}}} {id}";
    let rows = leads(
        "id,title,explanation,label\n7,a,{b},x\n",
        &[template],
        "ID,title,input_explanation,label / 7,a,{b},x",
    );
    assert_eq!(rows[0].node, "a\n{{b}} 7");
    stops(
        "a,label\n1,2\n",
        &["template={a} {Label}"],
        "holds the gold labels",
    );
    stops(
        "a,b\n1,2\n",
        &["text=a", "truth=a"],
        "holds the gold labels",
    );
    stops(
        "a,b\n1,2\n",
        &["template={c}"],
        "--template: no column is called \"c\"",
    );
    stops("a,b\n1,2\n", &["template={a"], "with no }");
    stops("a,b\n1,2\n", &["template=a"], "names no column");
}

#[test]
fn a_labels_file_overrides_by_id() {
    let labels = "labels=id;Label\n1;y\n2;\n9;z\n1;y\n";
    leads(
        "id,text,gold\n1,a,x\n2,b,x\n",
        &[labels],
        "ID,text,gold / 1,a,y / 2,b,x",
    );
    leads("text\na\nb\n", &[labels], "ID,text,truth / 1,a,y / 2,b,");
    leads(
        "key,text\n1,a\n",
        &["id=key", "truth=B", "labels=key,A,B\n1,x,y\n"],
        "ID,text,truth / 1,a,y",
    );
    stops(
        "text\na\n",
        &["labels=id,truth\n1,x\n1,y\n"],
        "\"x\" on line 2 and \"y\" on line 3",
    );
    stops("text\na\n", &["labels=truth\nx\n"], "needs an ID");
}

#[test]
fn only_our_own_sheets_lose_the_guard() {
    let gold =
        |text| GoldFile::open(file(text).path(), &Default::default(), &Default::default()).unwrap();
    assert_eq!(gold("ID;truth\n1;'+anim\n").get("1"), Some("'+anim"));
    let sheet = gold("ID;label;truth;samplingProbability\n1;x;'+anim;0,25\n");
    assert_eq!(
        (sheet.get("1"), sheet.draw_of("1").map(|draw| draw.1)),
        (Some("+anim"), Some(0.25))
    );
}

#[test]
fn the_scan_counts_and_notices_a_change() {
    let input = file("text,label\nčaj,y\nb,\nc,x\nd,y\n");
    let dataset = open(&input, &[]).unwrap();
    assert_eq!(
        (dataset.len(), dataset.gold_count(), dataset.text_chars()),
        (4, 3, 6)
    );
    assert_eq!(dataset.gold_labels(), ["x", "y"]);
    assert_eq!(
        dataset.describe(),
        "text from \"text\"; ID from the row number; gold labels from \"label\""
    );
    for changed in ["text,label\nčaj,y\nB,\n", "text,label\nčaj,y\n"] {
        std::fs::write(&input, changed).unwrap();
        let rows: Vec<_> = dataset.examples().unwrap().collect();
        assert!(
            matches!(&rows[..], [Ok(_), Err(error)] if error.to_string().contains("was changed"))
        );
    }
}

#[test]
fn written_tables_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let row = ["007", "=a\u{1}_x0041_\n\"b\"", "", "0.125"]
        .map(str::to_owned)
        .to_vec();
    for name in ["a.csv", "a.tsv", "a.XLSX"] {
        let path = folder.path().join(name);
        let guarded = write_table(
            &path,
            &["ID", "text", "truth", PROBABILITY_COLUMN],
            [row.clone()],
            true,
        )
        .unwrap();
        assert_eq!(guarded, name != "a.XLSX");
        let ours = TableOptions {
            ours: true,
            ..Default::default()
        };
        let (mut table, mut read) = (Table::open(&path, &ours).unwrap(), Row::default());
        assert!(table.read(&mut read).unwrap());
        assert_eq!([0, 1, 2, 3].map(|i| read.get(i)), row[..], "{name}");
    }
}

#[test]
fn rows_in_memory_are_scanned_and_read_again() {
    let source = Source::from_rows(["text", "label"], [["a", "x"], ["b", "y"]]);
    let dataset = Dataset::open(source, &DatasetOptions::default()).unwrap();
    assert_eq!(dataset.gold_labels(), ["x", "y"]);
    assert_eq!(dataset.examples().unwrap().map(Result::unwrap).count(), 2);
}
