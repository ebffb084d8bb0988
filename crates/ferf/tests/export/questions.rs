//! The queries in `docs/reference/export.md`, on a profile small enough to work out the answers.

use super::database::{Database, Postgres, Sqlite};
use super::recordings::{KERNEL_START, small_profile};

const ANSWERS: [&[&str]; 10] = [
    &["cycles|malloc|4", "cycles|draw|1", "cycles|main|1", "cycles|parse|1"],
    &["cycles|main|7", "cycles|malloc|4", "cycles|parse|4", "cycles|draw|2"],
    &["parse|3", "draw|1"],
    &["parse|4", "draw|2"],
    &[
        "main|1",
        "main;draw|1",
        "main;draw;malloc|1",
        "main;parse;malloc|2",
        "main;parse;parse|1",
        "main;parse;parse;parse;malloc|1",
    ],
    &["app|7|5", "other|8|2"],
    &["cycles|[kernel.kallsyms]|100"],
    &["1|3", "2|3", "3|1"],
    &["4|2", "0|1", "8|1"],
    &["2100000000|app|main;draw;malloc"],
];

fn ask(database: &dyn Database) {
    let blocks = include_str!("../../../../docs/reference/export.md").split("```sql\n").skip(1);
    let answers = Vec::from_iter(blocks.map(|block| database.rows(block.split_once("```").unwrap().0)));
    assert_eq!(answers, ANSWERS);
    assert_eq!(database.rows("SELECT samples FROM function_calls_view WHERE caller = callee"), ["2"]);
    let about = database
        .rows("SELECT value FROM ferf_export WHERE key IN ('hostname', 'schema_version') ORDER BY key");
    assert_eq!(about, ["host", "1"]);
}

#[test]
fn sqlite_answers_the_ten_questions() {
    let scratch = small_profile(KERNEL_START, "host");
    let database = Sqlite::export(&scratch, "--kallsyms kallsyms");
    ask(&database);
    assert_eq!(database.rows("PRAGMA user_version"), ["1"]);
}

#[test]
fn postgresql_answers_the_ten_questions() {
    let Some(database) = Postgres::new() else { return };
    small_profile(KERNEL_START, "host")
        .ferf(&format!("export --kallsyms kallsyms {}", database.target()))
        .ok();
    ask(&database);
}
