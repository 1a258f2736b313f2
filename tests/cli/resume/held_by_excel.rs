//! An output that another program holds open.

use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;

use super::*;

/// Others may read the file, but not write, rename or delete it.
fn hold(scratch: &Scratch, path: &str) -> File {
    const FILE_SHARE_READ: u32 = 1;
    File::options()
        .read(true)
        .write(true)
        .share_mode(FILE_SHARE_READ)
        .open(scratch.path(path))
        .unwrap()
}

#[test]
fn the_run_goes_on_in_the_log() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(4));
    scratch
        .run_against(&endpoint, quickly("--max_new 1"))
        .success();
    let held = hold(&scratch, "out.csv");
    scratch
        .run(resume(""))
        .exits(1)
        .stderr_has("The answers are safe in the log");
    assert_eq!((endpoint.count(), scratch.rows("out.csv").len()), (4, 1));
    drop(held);
    scratch.run(resume("")).success();
    assert_eq!(
        (endpoint.count(), scratch.column("out.csv", "ID")),
        (4, words("1 2 3 4"))
    );
}

#[test]
fn a_failed_overwrite_leaves_the_run_as_it_was() {
    let (endpoint, scratch) = finished(2);
    let (files, _held) = (scratch.files(), hold(&scratch, "out.csv"));
    scratch
        .run_against(&endpoint, quickly("--overwrite"))
        .exits(1)
        .stderr_has("close it");
    assert_eq!(scratch.files(), files);
}

#[test]
fn a_report_that_cannot_be_replaced_says_what_to_do() {
    let (_endpoint, scratch) = finished(2);
    let report = words("report out.csv --output report.xlsx");
    scratch.run(&report).success();
    let _held = hold(&scratch, "report.xlsx");
    scratch
        .run(&report)
        .exits(1)
        .stderr_has("cannot write report.xlsx; close it");
}
