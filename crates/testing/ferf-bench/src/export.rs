//! Whether `export` stores what perf's scripts do. It needs `sqlite3`, `psql`, and a server in `FERF_POSTGRES`.

use std::path::Path;
use std::process::Command;

use crate::measure::{anonymous_megabytes, command, fingerprint, seconds};
use crate::{Bench, Target};

/// perf names the vdso after a temporary copy of it, so `dsos` is compared without its long names. Symbols and call
/// paths have other ids, since ferf names a caller after its call. The tests of `export` compare whole stacks.
/// A stripped function is `unknown` to perf.
const TABLES: [&str; 10] = [
    "* FROM selected_events",
    "* FROM machines",
    "* FROM threads",
    "* FROM comms",
    "* FROM comm_threads",
    "id, machine_id, short_name, build_id FROM dsos",
    "* FROM branch_types",
    "id, evsel_id, machine_id, thread_id, comm_id, dso_id, ip, time, cpu, period FROM samples",
    "id, dso_short_name, CASE WHEN symbol LIKE '[%+0x%]' THEN 'unknown' ELSE symbol END FROM samples_view",
    "* FROM calls",
];

/// The queries that print perf's tables.
pub fn every_row() -> String {
    TABLES.map(|table| format!("SELECT {table} ORDER BY id;")).concat()
}

pub fn server() -> Result<String, String> {
    std::env::var("FERF_POSTGRES").map_err(|_| "set FERF_POSTGRES to what `.ci/postgres start` prints".into())
}

/// perf's script takes no URL.
pub fn login_variables(server: &str) -> impl Iterator<Item = (&str, &str)> {
    let login = server.split_once("//").unwrap_or_default().1.split([':', '@']);
    ["PGUSER", "PGPASSWORD", "PGHOST", "PGPORT"].into_iter().zip(login)
}

pub fn run(bench: &mut Bench) -> Result<(), String> {
    let server = server()?;
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let [theirs, ours] = ["perf", "ferf"].map(|tool| format!("bench_{tool}_{}", std::process::id()));
    let result = measure(bench, folder.path(), &server, [&theirs, &ours]);
    for database in [theirs, ours] {
        seconds(&mut psql(&server, "postgres", &format!("DROP DATABASE IF EXISTS {database}")))?;
    }
    result
}

pub fn psql(server: &str, database: &str, sql: &str) -> Command {
    command(Path::new("psql"), &["-XAt", "-c", sql, &format!("{server}/{database}")])
}

fn measure(bench: &mut Bench, folder: &Path, server: &str, [theirs, ours]: [&str; 2]) -> Result<(), String> {
    let (perf, ferf, recording) = (bench.perf.clone(), bench.ferf.clone(), bench.recording("stacks"));
    let run = |program: &Path, words: &[&[&str]]| {
        let mut command = command(program, &words.concat());
        command.current_dir(folder);
        command
    };
    let input = ["--no-inline", "-i", &recording];
    let script =
        |name| run(&perf, &[&["script"], &input, &["-s", name, theirs, "all", "calls", "callchains"]]);
    let export = |target: &[&str]| run(&ferf, &[&["export", "--force"], &input, target]);
    let queries = every_row();

    seconds(&mut export(&[ours]))?;
    seconds(&mut script("export-to-sqlite.py"))?;
    let dump = |file| fingerprint(&mut run(Path::new("sqlite3"), &[&[file, &queries]]));
    bench.check("stacks: perf's samples in SQLite", dump(theirs)? == dump(ours)?);

    seconds(&mut export(&[&format!("{server}/{ours}")]))?;
    seconds(script("export-to-postgresql.py").envs(login_variables(server)))?;
    let dump = |database| fingerprint(&mut psql(server, database, &queries));
    bench.check("stacks: perf's samples in PostgreSQL", dump(theirs)? == dump(ours)?);

    let tenth = anonymous_megabytes(&mut export(&["--time", "10%/5", ours]))?;
    let all = anonymous_megabytes(&mut export(&[ours]))?;
    bench.report(
        "stacks: memory, all samples over a tenth",
        all / tenth,
        Target::AtMost(2.0),
        &format!("{all:.0} MB, {tenth:.0} MB"),
    );
    Ok(())
}
