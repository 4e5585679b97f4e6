//! A row may be as long as the limit and no longer, and long rows do not pile up in memory.

use xinhuo::data::{Lines, ROW_LIMIT, ReadOptions, Table};

use crate::support::*;

#[test]
fn the_limit_is_on_each_row_and_exact() {
    // What stands before the rows, around each one's text, between them and after them.
    let forms = [
        ("a.txt", ["", "", "", "\n", ""], 2),
        ("a.csv", ["id,text\r\n", "1,\"\n", "\"", "\r\n", "\r\n"], 4),
        ("a.jsonl", ["", "{\"text\":\"", "\"}", "\n", "\n"], 2),
        ("array-on-one-line", ["[", "{\"text\":\"", "\"}", ",", "]"], 1),
    ];
    let scratch = Scratch::new();
    for (name, [start, before, after, between, end], second_row) in forms {
        let row = |length: usize| format!("{before}{}{after}", "a".repeat(length - before.len() - after.len()));
        let read = |length| {
            let file = scratch.write(name, format!("{start}{}{between}{}{end}", row(ROW_LIMIT), row(length)));
            Table::open(file, &ReadOptions::default()).unwrap().collect::<xinhuo::Result<Vec<_>>>()
        };
        assert_eq!(read(ROW_LIMIT).unwrap().len(), 2, "{name}");
        let message = read(ROW_LIMIT + 1).map(drop).unwrap_err().to_string();
        assert!(message.contains(&format!("{name}: row {second_row}: longer than the limit of 4 MiB")), "{message}");
    }
}

#[test]
fn lines_are_numbered_decoded_and_bounded() {
    let scratch = Scratch::new();
    let text = format!("我们今天去北京\r\n\r\n{}\r\n后面", "a".repeat(ROW_LIMIT + 1));
    let mut lines = Lines::open(scratch.write("a", encoding_rs::GBK.encode(&text).0), &ReadOptions::default()).unwrap();
    assert_eq!(Vec::from_iter(lines.by_ref().take(2).flatten()), [(1, "我们今天去北京".into()), (2, "".into())]);
    assert!(lines.next().unwrap().unwrap_err().to_string().contains("a: row 3: longer than the limit"));
    assert!(lines.next().is_none());
}

#[cfg(unix)]
#[test]
fn a_row_that_never_ends_is_refused() {
    Scratch::new().run(&["predict", TINY_CLASSIFIER, "/dev/zero"]).assert_fails(&["row 1: longer than the limit"]);
}

#[test]
fn a_batch_of_long_rows_is_short_and_none_is_lost() {
    let scratch = Scratch::new();
    let file = scratch.write("a.txt", ("a".repeat(300_000) + "\n").repeat(30));
    let batches = Vec::from_iter(Table::open(file, &ReadOptions::default()).unwrap().batches().map(Result::unwrap));
    assert!(batches.iter().all(|batch| (1..=4).contains(&batch.len())));
    assert!(batches.iter().flatten().map(|row| row.number).eq(1..=30));
}
