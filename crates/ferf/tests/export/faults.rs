//! Odd names, mistakes, damage and death.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Ran, Scratch};

use super::database::{Database, Postgres, Sqlite};
use super::recordings::{KERNEL_START, busy_machine, with_stacks};
use crate::FERF;

/// Records that are fine, and then a sample whose call chain runs past its end.
pub fn damaged() -> Vec<u8> {
    let mut r = busy_machine(2, 5000);
    r.sample(USER, at(7, 9000), 0x10, |f| f.u64(1000)).file()
}

/// An export from a pipe that has read megabytes of records, and waits for more.
pub fn halfway(scratch: &Scratch, target: &str) -> Child {
    let mut child = scratch
        .command(FERF, &format!("export {target}"))
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.as_mut().unwrap().write_all(&busy_machine(2, 100_000).pipe()).unwrap();
    child
}

fn listing(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = scratch.path(folder).read_dir().unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn any_name_and_any_address_arrive() {
    let (long, mut r) = ("L".repeat(5000), with_stacks());
    r.kernel_mmap([KERNEL_START, 0x1000, KERNEL_START], "[kernel.kallsyms]_text");
    r.sideband(3, 0, at(7, 1), |f| f.i32(7).i32(7).raw(b"a'\"\n\xff\xc3\xa9;--\0"));
    r.mmap(at(7, 2), [0x1000, 0x1000, 0], "/x'); DROP TABLE samples;--");
    r.sample(KERNEL, at(7, 3), KERNEL_START + 0x101, |f| f.counted(&[CONTEXT_KERNEL, KERNEL_START + 0x101]));
    r.sample(USER, at(7, 4), 0x1000, |f| f.counted(&[]));
    let scratch = Scratch::with(&r);
    scratch.write("kallsyms", format!("{KERNEL_START:x} T _text\n{:x} T {long}\n", KERNEL_START + 0x100));
    let check = |database: &dyn Database| {
        scratch.ferf(&format!("export --kallsyms kallsyms {}", database.target())).ok();
        let rows = database.rows(
            "SELECT command, ip_hex, symbol, dso_short_name FROM samples_view WHERE id > 0 ORDER BY id",
        );
        let comm = "a'\"\n\\xffé;--";
        let expected = [
            format!("{comm}|ffffffff81000101|{long}|[kernel.kallsyms]"),
            format!("{comm}|1000|unknown|x'); DROP TABLE samples;--"),
        ];
        assert_eq!(rows, expected);
    };
    check(&Sqlite(scratch.path("out.db")));
    Postgres::new().inspect(|database| check(database));
}

#[test]
fn a_recording_without_samples_makes_a_database_without_them() {
    let scratch = Scratch::with(with_stacks().comm(at(7, 1), "idle"));
    let counts = "SELECT (SELECT count(*) FROM samples WHERE id > 0), (SELECT count(*) FROM branch_types)";
    assert_eq!(Sqlite::export(&scratch, "").rows(counts), ["0|42"]);
}

#[test]
fn only_force_replaces_a_database_and_nothing_replaces_a_recording() {
    let scratch = Scratch::with(&busy_machine(1, 100));
    let database = Sqlite(scratch.path("file:out.db"));
    database.rows("CREATE TABLE mine (x)");
    for line in ["export file:out.db", "export -f file:out.db"] {
        scratch.ferf(line).assert_failed(255, &["file:out.db", "--force"]);
    }
    assert_eq!(database.relations(), ["mine"]);
    scratch.write("file:out.db-journal", "stale");
    scratch.ferf("export file:out.db --force").ok();
    scratch.ferf("export --force perf.data").assert_failed(255, &["perf.data", "not a SQLite database"]);
    scratch.ferf("export --force .").assert_failed(255, &["not a regular file"]);
    assert_eq!(listing(&scratch, ""), ["file:out.db", "perf.data"]);
    assert!(database.relations().contains(&"samples".into()));
    scratch.ferf("script").ok();
}

#[test]
fn mistakes_are_explained() {
    let scratch = Scratch::with(&busy_machine(1, 100));
    scratch.ferf("export").assert_failed(129, &["out.db"]);
    scratch.ferf("export a.db b.db").assert_failed(129, &["b.db"]);
    scratch.ferf("export --format csv out").assert_failed(129, &["parquet"]);
    scratch.ferf("export --format parquet s3://bucket").assert_failed(129, &["URL"]);
    scratch.ferf("export mysql://localhost/x").assert_failed(255, &["postgresql://"]);
    scratch.ferf("export absent/out.db").assert_failed(255, &["absent/out.db", "folder"]);
    scratch.ferf("export -i absent out.db").assert_failed(255, &["absent"]);
    assert_eq!(listing(&scratch, ""), ["perf.data"]);
}

#[test]
fn a_failed_export_leaves_what_was_there() {
    let scratch = Scratch::with(&busy_machine(1, 100));
    let before = std::fs::read(Sqlite::export(&scratch, "").0).unwrap();
    scratch.write("perf.data", damaged());
    for target in ["--force out.db", "new.db", "--format parquet set"] {
        scratch.ferf(&format!("export {target}")).assert_failed(255, &["perf.data"]);
    }
    assert_eq!(listing(&scratch, ""), ["out.db", "perf.data", "set"]);
    assert!(listing(&scratch, "set").is_empty());
    assert!(before == std::fs::read(scratch.path("out.db")).unwrap());
}

#[test]
fn a_file_that_cannot_grow_is_reported_and_removed() {
    let scratch = Scratch::with(&busy_machine(1, 20_000));
    for target in ["out.db", "--format parquet set"] {
        let line = format!("trap '' XFSZ; ulimit -f 16; exec {FERF} export {target}");
        let ran = Ran::from(scratch.command("sh", "-c").arg(line).output().unwrap());
        ran.assert_failed(255, &[target.rsplit(' ').next().unwrap()]);
    }
    assert_eq!([listing(&scratch, ""), listing(&scratch, "set")].concat(), ["perf.data", "set"]);
}

#[test]
fn a_killed_export_leaves_nothing_that_looks_complete() {
    for (signal, leftovers) in [(libc::SIGTERM, 0), (libc::SIGKILL, 1)] {
        for target in ["out.db", "--format parquet ."] {
            let scratch = Scratch::new();
            let mut child = halfway(&scratch, target);
            let _open = child.stdin.take();
            // SAFETY: `kill` takes no pointer, and the child has not been waited for, so the pid is still its.
            unsafe { libc::kill(child.id() as i32, signal) };
            assert_eq!(child.wait().unwrap().signal(), Some(signal));
            // Parquet reads a pipe to its end before it writes anything.
            let (left, leftovers) = (listing(&scratch, ""), if target == "out.db" { leftovers } else { 0 });
            assert!(
                left.len() == leftovers && left.iter().all(|name| name.starts_with(".ferf-export-")),
                "{left:?}"
            );
        }
    }
}

#[test]
fn only_a_terminal_sees_progress() {
    let Some(terminal) = ferf_testkit::tool("script") else { return };
    let scratch = Scratch::with(&busy_machine(1, 100_000));
    let shown = ferf_testkit::stdout_of(
        scratch.command(terminal, "-qe /dev/null -c").arg(format!("{FERF} export a.db")),
    );
    assert!(String::from_utf8_lossy(&shown).contains("exporting: 65536 records (6"));
    assert!(!scratch.ferf("export b.db").stderr.contains("exporting"));
}
