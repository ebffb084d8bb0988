//! Table by table and view by view, the rows that perf's own export scripts write.

use std::collections::BTreeMap;
use std::path::Path;

use ferf_testkit::assert_same_text;
use ferf_testkit::recording::{Event, Recording, USER, at};
use ferf_testkit::scratch::Scratch;

use super::database::{Database, Postgres, Sqlite};
use super::recordings::{
    ADDR, KERNEL_START, busy_machine, busy_machine_with_faults, corpus, real_program, small_profile,
};

const OURS: [&str; 14] = [
    "measures",
    "line_costs_view",
    "source_lines",
    "call_path_costs",
    "data_sources",
    "ferf_export",
    "function_calls",
    "function_calls_view",
    "function_costs",
    "function_costs_view",
    "memory_accesses",
    "memory_view",
    "sample_stacks_view",
    "stacks_view",
];

/// What shows the ids of symbols or of call paths.
const NUMBERED: [&str; 5] = ["call_paths", "call_paths_view", "samples", "symbols", "symbols_view"];

/// perf names the vdso after a temporary copy of it.
fn masked(row: String) -> String {
    match row.split_once("|[vdso]|") {
        Some((start, rest)) if rest.starts_with("/tmp/perf-vdso") || rest.starts_with("[vdso]") => {
            start.to_owned()
        }
        _ => row,
    }
}

#[track_caller]
fn assert_same_rows(theirs: &dyn Database, ours: &dyn Database, relations: &[String], what: &str) {
    for relation in relations {
        let [expected, actual] = [theirs, ours].map(|database| {
            let mut rows =
                Vec::from_iter(database.rows(&format!("SELECT * FROM {relation}")).into_iter().map(masked));
            rows.sort();
            rows.join("\n")
        });
        assert_same_text(expected.as_bytes(), actual.as_bytes(), &format!("{relation} of {what}"));
    }
}

#[track_caller]
fn assert_same(theirs: &dyn Database, ours: &dyn Database, what: &str) {
    let (expected, mut actual) = (theirs.relations(), ours.relations());
    actual.retain(|name| !OURS.contains(&name.as_str()));
    assert_eq!(expected, actual, "{what}");
    for relation in &expected {
        assert_eq!(theirs.columns(relation), ours.columns(relation), "{relation} of {what}");
    }
    let (numbered, others): (Vec<_>, Vec<_>) =
        expected.into_iter().partition(|name| NUMBERED.contains(&name.as_str()));
    assert_same_rows(theirs, ours, &others, what);
    if ours.rows("SELECT id FROM call_paths_view WHERE symbol = 'unknown' AND symbol_id > 0").is_empty() {
        return assert_same_rows(theirs, ours, &numbered, what);
    }
    // perf gives an unnamed frame a symbol at its virtual address, and ferf one at its offset. Ids differ from there on.
    let columns = |table| {
        ours.columns(table)
            .iter()
            .map(|column| column.split('|').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let mut of_samples = columns("samples");
    of_samples.retain(|column| !column.ends_with("symbol_id") && column != "call_path_id");
    let without_ids = [
        format!(
            "(SELECT {} FROM samples) part",
            Vec::from_iter(of_samples.iter().map(|name| format!("\"{name}\""))).join(", ")
        ),
        "(SELECT id, symbol, to_symbol FROM samples_view) part".to_owned(),
        "(SELECT dso_id, sym_start, sym_end, binding, name FROM symbols WHERE name != 'unknown') part"
            .to_owned(),
    ];
    assert_same_rows(theirs, ours, &without_ids, what);
    // perf gives no path to a sample whose chain is empty.
    let (expected, mut actual) = (stacks(theirs), stacks(ours));
    actual.retain(|sample, _| expected.contains_key(sample));
    assert_same_text(format!("{expected:#?}").as_bytes(), format!("{actual:#?}").as_bytes(), what);
}

/// Each sample's frames, without the ids of symbols.
fn stacks(database: &dyn Database) -> BTreeMap<String, String> {
    let query = "WITH RECURSIVE stacks(id, stack) AS (SELECT id, CAST('' AS text) FROM call_paths WHERE id = 1 UNION ALL
        SELECT path.id, stack || ';' || dso_id || name || ip FROM stacks JOIN call_paths path ON parent_id = stacks.id
        JOIN symbols ON symbols.id = symbol_id)
        SELECT samples.id, stack FROM samples JOIN stacks ON stacks.id = call_path_id WHERE call_path_id > 1";
    let split = |row: &String| row.split_once('|').map(|(id, stack)| (id.to_owned(), stack.to_owned()));
    database.rows(query).iter().filter_map(split).collect()
}

#[track_caller]
fn same_in_sqlite(perf: &Path, scratch: &Scratch, options: &str) -> Sqlite {
    let theirs = Sqlite(scratch.path("perf.db"));
    let _ = std::fs::remove_file(&theirs.0);
    scratch.run(perf, &format!("script {options} -s export-to-sqlite.py perf.db all calls callchains")).ok();
    let ours = Sqlite::export(scratch, &format!("--keep-unmapped --no-tracepoints {options}"));
    assert_same(&theirs, &ours, options);
    ours
}

#[test]
fn threads_names_and_switches_of_a_busy_machine() {
    let Some(perf) = ferf_testkit::perf() else { return };
    for seed in 0..4 {
        let scratch = Scratch::with(&busy_machine(seed, 3000));
        let ours = same_in_sqlite(&perf, &scratch, "");
        let count = |table| ours.rows(&format!("SELECT * FROM {table}")).len();
        assert!(count("context_switches") > 100 && count("threads") > 50 && count("call_paths") > 100);
    }
}

#[test]
fn a_thread_that_is_named_after_its_first_sample_gets_its_name() {
    let mut r = Recording::new(&[Event::default()], false);
    r.sample(USER, at(7, 1), 1, |f| f).comm(at(7, 2), "late").sample(USER, at(7, 3), 1, |f| f);
    let scratch = Scratch::with(&r);
    let commands =
        Sqlite::export(&scratch, "").rows("SELECT command FROM samples_view WHERE id > 0 ORDER BY id");
    assert_eq!(commands, [":7", "late"]);
}

#[test]
fn an_exec_elsewhere_does_not_change_a_command() {
    let mut r = Recording::new(&[Event::default()], false);
    for (name, time) in [("first", 1), ("second", 2)] {
        r.sideband(3, 0, at(7, time), |f| f.i32(7).i32(7).name(name));
    }
    r.sample(USER, at(7, 3), 1, |f| f).comm(at(8, 4), "other").sample(USER, at(7, 5), 1, |f| f);
    let scratch = Scratch::with(&r);
    assert_eq!(
        Sqlite::export(&scratch, "").rows("SELECT command FROM samples_view WHERE id > 0"),
        ["second"; 2]
    );
}

#[test]
fn page_faults_have_targets_and_are_not_calls() {
    let Some(perf) = ferf_testkit::perf() else { return };
    let scratch = Scratch::with(&busy_machine_with_faults(5, 3000, ADDR));
    scratch.run(perf, "script -s export-to-sqlite.py perf.db all calls callchains").ok();
    let (theirs, ours) = (Sqlite(scratch.path("perf.db")), Sqlite::export(&scratch, "--keep-unmapped"));
    assert_same_rows(&theirs, &ours, &["samples_view", "dsos"].map(String::from), "page faults");
    assert!(ours.rows("SELECT id FROM samples WHERE to_symbol_id > 0").len() > 10);
    assert_eq!(ours.rows("SELECT id FROM calls"), ["0"]);
}

#[test]
fn filters_choose_the_same_rows() {
    let Some(perf) = ferf_testkit::perf() else { return };
    let scratch = Scratch::with(&busy_machine(4, 2000));
    for options in ["-C 1", "--pid 20", "--time 0.0005,0.001"] {
        same_in_sqlite(&perf, &scratch, options);
    }
}

#[test]
fn a_real_program_with_inlined_and_kernel_frames() {
    let (Some(perf), Some(scratch)) = (ferf_testkit::perf(), real_program("fp")) else { return };
    scratch.run(perf, "script --no-inline -s export-to-sqlite.py perf.db all calls callchains").ok();
    let (theirs, ours) =
        (Sqlite(scratch.path("perf.db")), Sqlite::export(&scratch, "--no-inline --keep-unmapped"));
    // Outside `main`, the C library has no frame pointers, and its chains hold addresses that are no calls.
    let [expected, actual] = [&theirs, &ours].map(|database| {
        let from_main = |(id, stack): (String, String)| Some((id, stack.split_once("main0;")?.1.to_owned()));
        Vec::from_iter(stacks(database).into_iter().filter_map(from_main))
    });
    assert!(expected.len() > 10);
    assert_eq!(expected, actual);
    // perf looks for a caller's inlined functions at the instruction after its call.
    let ours = Sqlite::export(&scratch, "--inline");
    assert!(
        ours.rows("SELECT stack FROM stacks_view").iter().any(|stack| stack.ends_with("descend;outer;inner"))
    );
}

/// Leaves out the recordings to which a row of `docs/reference/differences.md` applies: those that perf refuses,
/// pipes without a count of CPUs, and those whose vdso or loader perf takes for this machine's.
#[test]
fn the_corpus() {
    let listed = [
        "armv7.perf_3.14",
        "header_features-4.16",
        "piped.hw_and_sw",
        "piped.target.throttled",
        "piped.target-3.4",
        "callgraph_and_branch",
        "systemwide.5",
        "piped.header_fea",
    ];
    let (Some(perf), Some(files)) = (ferf_testkit::perf(), corpus(&listed)) else { return };
    let scratch = Scratch::new();
    for file in files {
        same_in_sqlite(&perf, &scratch, &format!("--kallsyms /dev/null -f -i {}", file.display()));
    }
}

#[test]
fn postgresql_has_the_same_rows_and_keys() {
    let (Some(perf), Some(theirs), Some(ours)) = (ferf_testkit::perf(), Postgres::new(), Postgres::new())
    else {
        return;
    };
    let scratch = Scratch::with(&busy_machine(6, 3000));
    let script = format!("script -s export-to-postgresql.py {} all calls callchains", theirs.name);
    ferf_testkit::stdout_of(scratch.command(perf, &script).envs(theirs.variables()));
    scratch.ferf(&format!("export --keep-unmapped {}", ours.target())).ok();

    // The server checks each of our foreign keys, and then describes them as it does perf's.
    let unchecked = "SELECT format('ALTER TABLE %s VALIDATE CONSTRAINT %s;', conrelid::regclass, conname)
                     FROM pg_constraint WHERE NOT convalidated";
    ours.rows(&ours.rows(unchecked).concat());
    let keys = "SELECT conrelid::regclass::text, conname, pg_get_constraintdef(oid) FROM pg_constraint
                WHERE connamespace = 'public'::regnamespace ORDER BY 1, 2";
    let mut our_keys = ours.rows(keys);
    our_keys.retain(|key| !OURS.iter().any(|table| key.starts_with(&format!("{table}|"))));
    assert_eq!(theirs.rows(keys), our_keys);
    assert_same(&theirs, &ours, "PostgreSQL");
}

/// With the test of the corpus in SQLite, this ties PostgreSQL's rows to perf's too.
#[test]
fn both_databases_get_the_same_rows() {
    let (Some(server), Some(files)) = (Postgres::new(), corpus(&[])) else { return };
    let scratch = small_profile(KERNEL_START, "host");
    let chosen = files.iter().filter(|file| {
        ["callgraph-3.8", "ctx_switch", "weight_struct"]
            .iter()
            .any(|name| file.to_string_lossy().contains(name))
    });
    for options in
        chosen.map(|file| format!("-f -i {}", file.display())).chain(["--kallsyms kallsyms".into()])
    {
        scratch.ferf(&format!("export --force {options} {}", server.target())).ok();
        let file = Sqlite::export(&scratch, &options);
        for table in file.relations().iter().filter(|name| !name.ends_with("_view")) {
            let query = format!(
                "SELECT * FROM {table} ORDER BY 1, 2{}",
                if table.starts_with("function") { ", 3" } else { "" }
            );
            let as_number = |row: &String| {
                Vec::from_iter(row.split('|').map(|cell| match cell {
                    "t" => "1",
                    "f" => "0",
                    _ => cell,
                }))
                .join("|")
            };
            let [expected, actual] = [file.rows(&query), server.rows(&query)]
                .map(|rows| Vec::from_iter(rows.iter().map(as_number)).join("\n"));
            assert_same_text(expected.as_bytes(), actual.as_bytes(), &format!("{table} of {options}"));
        }
    }
}
