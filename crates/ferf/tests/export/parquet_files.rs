//! Parquet: the same samples and stacks, under ids that every machine agrees on.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use ferf_testkit::scratch::Scratch;
use parquet::file::reader::SerializedFileReader;
use parquet::record::Field;

use super::database::{Database, Sqlite};
use super::recordings::{ADDR, KERNEL_START, busy_machine_with_faults, real_program, small_profile};

type Row = HashMap<String, String>;

fn recordings(set: &Path) -> Vec<PathBuf> {
    set.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn read(recording: &Path, table: &str) -> Vec<Row> {
    let file = std::fs::File::open(recording.join(format!("{table}.parquet"))).unwrap();
    let text = |(name, field)| match field {
        Field::Str(text) => (name, text),
        other => (name, other.to_string()),
    };
    let rows = SerializedFileReader::new(file).unwrap().into_iter();
    rows.map(|row| row.unwrap().into_columns().into_iter().map(text).collect()).collect()
}

fn project(rows: &[Row], columns: &str) -> Vec<String> {
    rows.iter().map(|row| Vec::from_iter(columns.split(", ").map(|name| &*row[name])).join("|")).collect()
}

fn assert_same_as_sqlite(scratch: &Scratch) {
    scratch.ferf("export --format parquet set").ok();
    let (database, recording) = (Sqlite::export(scratch, ""), &recordings(&scratch.path("set"))[0]);
    let [paths, symbols, dsos] = ["call_paths", "symbols", "dsos"].map(|table| {
        let rows = read(recording, table);
        let by_id: HashMap<String, Row> = rows.iter().map(|row| (row["id"].clone(), row.clone())).collect();
        assert_eq!(by_id.len(), rows.len(), "an id of {table} is repeated");
        by_id
    });
    let name = |table: &HashMap<String, Row>, id: &str, column: &str| {
        if id == "0" { "unknown".into() } else { table[id][column].clone() }
    };
    let mut samples = read(recording, "samples");
    for sample in &mut samples {
        let (mut stack, mut path) = (Vec::new(), &sample["call_path_id"]);
        while path != "0" {
            stack.insert(0, name(&symbols, &paths[path]["symbol_id"], "name"));
            path = &paths[path]["parent_id"];
        }
        let added = [
            ("stack", stack.join(";")),
            ("symbol", name(&symbols, &sample["symbol_id"], "name")),
            ("dso_short_name", name(&dsos, &sample["dso_id"], "short_name")),
            ("to_dso_short_name", name(&dsos, &sample["to_dso_id"], "short_name")),
            ("ip_hex", format!("{:x}", sample["ip"].parse::<u64>().unwrap())),
        ];
        sample.extend(added.map(|(name, value)| (name.to_owned(), value)));
    }
    for (rows, view, columns) in [
        (&samples, "sample_stacks_view", "id, time, cpu, pid, tid, command, event, period, stack"),
        (&samples, "samples_view", "ip_hex, symbol, sym_offset, dso_short_name, to_dso_short_name"),
        (
            &read(recording, "context_switches"),
            "context_switches_view",
            "id, time, cpu, pid_out, tid_out, comm_out, pid_in, tid_in, comm_in",
        ),
    ] {
        let expected = database.rows(&format!("SELECT {columns} FROM {view} WHERE id > 0 ORDER BY id"));
        assert!(!expected.is_empty());
        ferf_testkit::assert_same_text(
            expected.join("\n").as_bytes(),
            project(rows, columns).join("\n").as_bytes(),
            view,
        );
    }
}

#[test]
fn the_rows_are_those_of_sqlite() {
    // More samples than one row group holds.
    assert_same_as_sqlite(&Scratch::with(&busy_machine_with_faults(2, 110_000, ADDR)));
    real_program("fp").inspect(assert_same_as_sqlite);
}

#[test]
fn machines_agree_on_ids_wherever_they_load_their_code() {
    let set = Scratch::new();
    let line = format!("export --kallsyms kallsyms --format parquet {}", set.path("fleet").display());
    small_profile(KERNEL_START, "one").ferf(&line).ok();
    let other = small_profile(KERNEL_START + (64 << 20), "two");
    other.ferf(&line).ok();
    other.ferf(&line).assert_failed(255, &["has this recording already", "--force"]);
    other.ferf(&format!("{line} --force")).ok();

    let exported = recordings(&set.path("fleet"));
    let both = |table, columns| {
        Vec::from_iter(exported.iter().map(|recording| project(&read(recording, table), columns)))
    };
    assert_eq!(
        BTreeSet::from_iter(both("recordings", "hostname, schema_version").concat()),
        ["one|1", "two|1"].map(String::from).into()
    );
    assert_ne!(both("samples", "recording_id")[0], both("samples", "recording_id")[1]);
    for (table, columns, count) in [
        ("samples", "call_path_id, symbol_id, dso_id", 7),
        ("call_paths", "id, parent_id, symbol_id", 8),
        ("symbols", "id, dso_id, start, size, name", 4),
    ] {
        let rows = both(table, columns);
        assert_eq!((&rows[0], rows[0].len()), (&rows[1], count), "{table}");
    }
}

#[test]
fn a_binary_goes_by_its_build_id() {
    use ferf_testkit::recording::*;
    let mut r = super::recordings::with_stacks();
    for (pid, start, path, build_id) in
        [(1, 0x1000, "/a/app", 1), (2, 0x9000, "/b/copy", 1), (3, 0x1000, "/a/app", 2)]
    {
        r.mmap_with_build_id(at(pid, 1), [start, 0x1000, 0], path, &[build_id; 20]);
        r.sample(USER, at(pid, 2), start + 8, |f| f.counted(&[CONTEXT_USER, start + 8, start + 64]));
    }
    let scratch = Scratch::with(&r);
    scratch.ferf("export --format parquet set").ok();
    let paths = project(&read(&recordings(&scratch.path("set"))[0], "samples"), "call_path_id");
    assert!(paths[0] == paths[1] && paths[0] != paths[2], "{paths:?}");
}

#[test]
fn a_recording_has_one_id_whatever_is_exported_of_it() {
    let scratch = small_profile(KERNEL_START, "one");
    let export = |options: &str| scratch.ferf(&format!("export --format parquet {options} set"));
    let stored = || {
        let [home] = &recordings(&scratch.path("set"))[..] else { panic!("it is counted twice") };
        (read(home, "samples").len(), project(&read(home, "exports"), "filters, options").concat())
    };
    export("--time 0,1.5").ok();
    assert_eq!(stored(), (3, "--time 0,1.5|".into()));
    export("-c other").assert_failed(255, &["other options (`--time 0,1.5`)", "--force"]);
    export("").ok();
    assert_eq!(stored(), (7, "|".into()));
    export("-c other").assert_failed(255, &["--force"]);
    export("--force -c other --no-inline").ok();
    assert_eq!(stored(), (2, "--comms other|--no-inline".into()));
}

#[test]
fn recordings_that_differ_anywhere_have_different_ids() {
    let mut r = busy_machine_with_faults(2, 300, 0);
    let scratch = Scratch::with(&r);
    scratch.ferf("export --no-tracepoints --format parquet set").ok();
    scratch.ferf_fed("export --format parquet piped", &r.pipe()).ok();
    scratch.ferf_fed("export --format parquet piped", &r.pipe()).assert_failed(255, &["already"]);
    scratch.write("perf.data", r.comm(ferf_testkit::recording::at(99, 9999), "late").file());
    scratch.ferf("export --no-tracepoints --format parquet set").ok();
    assert_eq!(recordings(&scratch.path("set")).len(), 2);
}

#[test]
fn threads_have_their_own_names() {
    use ferf_testkit::recording::*;
    let (mut r, worker) = (super::recordings::with_stacks(), At { tid: 8, ..at(7, 2) });
    r.comm(at(7, 1), "app").fork(worker, at(7, 2));
    for (name, time) in [("worker", 3000), ("renamed", 5000)] {
        r.sideband(3, 0, At { time, ..worker }, |f| f.i32(7).i32(8).name(name));
        r.sample(USER, At { time: time + 1000, ..worker }, 0x10, |f| f.counted(&[]));
    }
    let scratch = Scratch::with(&r);
    scratch.ferf("export --format parquet set").ok();
    let names = read(&recordings(&scratch.path("set"))[0], "thread_names");
    assert_eq!(
        project(&names, "pid, tid, first_sample_id, name"),
        ["7|7|1|app", "7|8|1|worker", "7|8|2|renamed"]
    );
}

#[test]
fn a_tracepoints_fields_can_be_joined_on_in_every_store() {
    let (Some(()), scratch) = (ferf_testkit::root(), Scratch::new()) else { return };
    let events = "-e sched:sched_process_exec,syscalls:sys_exit_chdir";
    scratch.ferf(&format!("record -q -o perf.data {events} -- /bin/sh -c cd${{IFS}}/absent;true")).ok();
    let query = "SELECT name, number, text FROM tracepoint_fields JOIN samples ON samples.id = sample_id
                 WHERE name IN ('filename', 'ret') ORDER BY id";
    assert_eq!(Sqlite::export(&scratch, "").rows(query), ["filename||/bin/sh", "ret|-2|"]);
    if let Some(server) = super::database::Postgres::new() {
        scratch.ferf(&format!("export {}", server.target())).ok();
        assert_eq!(server.rows(query), ["filename||/bin/sh", "ret|-2|"]);
    }
    scratch.ferf("export --format parquet set").ok();
    let fields = project(
        &read(&recordings(&scratch.path("set"))[0], "tracepoint_fields"),
        "sample_id, name, number, text",
    );
    assert!(
        ["1|filename|0|/bin/sh", "2|ret|-2|"].iter().all(|row| fields.contains(&row.to_string())),
        "{fields:?}"
    );
}
