//! Gold that knows its rows only by their numbers.

use crate::gold::{by_chance, echo, label, score, table};
use crate::support::{Scratch, words};

#[test]
fn gold_whose_row_numbers_are_off_by_one_is_refused() {
    let (scratch, endpoint) = (Scratch::new(), echo());
    let word = |row: usize| ["yes", "no"][row % 2];
    let write_table = |first_id: Option<usize>| {
        let id = |row| first_id.map_or(String::new(), |first| format!("{},", first + row));
        let line = |row| format!("{}{1} {row},{1}", id(row), word(row));
        let header = first_id.map_or("text,prediction", |_| "ID,text,prediction");
        scratch.write("t.csv", table(header, 4, line));
    };
    let write_gold = |first_id: usize, rows| {
        let line = |row| format!("{},{}", first_id + row, word(row));
        scratch.write("g.csv", table("ID,truth", rows, line));
    };
    for (table_from, gold_from, advice) in [
        (None, 0, "add 1"),
        (Some(1), 0, "add 1"),
        (Some(0), 1, "subtract 1"),
        (None, 2, "subtract 1"),
    ] {
        write_table(table_from);
        write_gold(gold_from, 4);
        let report = scratch.run(words("report t.csv --gold g.csv"));
        for refused in [report, label(&scratch, &endpoint, "--gold g.csv")] {
            refused.exits(1).stderr_has(advice);
        }
    }
    write_table(None);
    scratch.write("g.csv", "ID,truth\n0,yes\n1,no\nTotal,\n");
    let refused = label(&scratch, &endpoint, "--gold g.csv");
    refused.exits(1).stderr_has("numbered from 1");
    assert_eq!(endpoint.count(), 0);

    // The gold of a table that had one more row.
    write_table(Some(1));
    write_gold(1, 5);
    assert_eq!(score(&scratch, "t.csv --gold g.csv"), (4, 1.0));
}

#[test]
fn shifted_gold_is_refused_for_any_part_of_a_table() {
    let (scratch, endpoint) = (Scratch::new(), echo());
    scratch.write(
        "t.csv",
        table("text", 200, |row| format!("{} {row}", by_chance(row))),
    );
    label(&scratch, &endpoint, "--output o.csv --limit 100").success();
    let write_gold = |first_id: usize| {
        let line = |row: usize| format!("{},{}", first_id + 40 + row, by_chance(40 + row));
        scratch.write("g.csv", table("ID,truth", 61, line));
    };
    for (first_id, advice) in [
        (0, "add 1 to"),
        (2, "subtract 1 from"),
        (3, "subtract 2 from"),
    ] {
        write_gold(first_id);
        for command in ["report", "estimate"] {
            let refused = scratch.run([command, "o.csv", "--gold", "g.csv"]);
            refused.exits(1).stderr_has(advice);
        }
    }
    // It ends one row past the output.
    write_gold(1);
    assert_eq!(score(&scratch, "o.csv --gold g.csv"), (60, 1.0));
}

#[test]
fn a_resume_does_not_give_numbered_gold_to_rows_that_have_moved() {
    let (scratch, endpoint) = (Scratch::new(), echo());
    scratch.write("t.csv", "text\nyes 1\nno 2\n");
    scratch.write("g.csv", "ID,truth\n1,yes\n2,no\n");
    label(&scratch, &endpoint, "--output o.csv --gold g.csv").success();
    scratch.write("t.csv", "text\nno 0\nyes 1\nno 2\n");
    let resume = || scratch.run(words("--resume --output o.csv"));
    resume().exits(1).stderr_has("have moved");
    assert_eq!(score(&scratch, "o.csv"), (2, 1.0));
    scratch.write("g.csv", "ID,truth\n2,yes\n3,no\n");
    resume().success();
    assert_eq!((score(&scratch, "o.csv"), endpoint.count()), ((2, 1.0), 3));
}

#[test]
fn gold_in_a_fixed_cycle_is_not_taken_for_shifted() {
    let (scratch, labels) = (Scratch::new(), ["a", "b", "c"]);
    let said = |row: usize| labels[(row + usize::from(!row.is_multiple_of(4))) % 3];
    scratch.write(
        "t.csv",
        table("ID,prediction", 120, |row| format!("{row},{}", said(row))),
    );
    scratch.write(
        "g.csv",
        table("ID,truth", 120, |row| format!("{row},{}", labels[row % 3])),
    );
    assert_eq!(score(&scratch, "t.csv --gold g.csv"), (120, 0.25));
}
