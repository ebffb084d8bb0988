//! What ferf's tests share.
//!
//! A test that needs something from outside the checkout asks for it here. When it is missing the
//! test says so and returns; with `FERF_NO_SKIP=1`, as in CI, it fails instead.
//!
//! ```no_run
//! let Some(perf) = ferf_testkit::perf() else { return };
//! ```

pub mod app;
pub mod browser;
pub mod calls;
pub mod machines;
pub mod place;
pub mod pt;
pub mod recording;
pub mod report;
pub mod scheduler;
pub mod scratch;
pub mod script;
pub mod spe;
pub mod tab;
mod tools;
mod trace;
mod users;
pub mod views;

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

pub use tools::{command_at_home, tool};
pub use users::{NOBODY, drop_root, is_root, may_record, ring_pages, root};

/// Announces that the current test cannot run for want of `what`.
pub fn skip<T>(what: &str) -> Option<T> {
    assert!(std::env::var_os("FERF_NO_SKIP").is_none(), "the test needs {what}, and FERF_NO_SKIP is set");
    announce_skip(what)
}

fn announce_skip<T>(what: &str) -> Option<T> {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    // Not `eprintln!`: the harness hides that for tests that pass.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: needs {what}");
    None
}

fn path_from(variable: &str, what: &str) -> Option<PathBuf> {
    match std::env::var_os(variable).map(PathBuf::from) {
        Some(path) if path.exists() => Some(path),
        _ => skip(&format!("{what} (set {variable})")),
    }
}

/// The ferf that cargo built for the running test, whose own binary is in the folder `deps` beside it.
fn ferf_binary() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    test.parent().unwrap().with_file_name("ferf")
}

/// The reference, perf 7.3.
pub fn perf() -> Option<PathBuf> {
    path_from("FERF_PERF", "perf 7.3")
}

/// An older reader, perf 6.12.
pub fn perf_lts() -> Option<PathBuf> {
    path_from("FERF_PERF_LTS", "perf 6.12")
}

/// The folder of real recordings from other machines. It is not public, so `FERF_NO_CORPUS=1` excuses its absence.
pub fn corpus() -> Option<PathBuf> {
    if std::env::var_os("FERF_NO_CORPUS").is_some() {
        return announce_skip("the corpus of recordings (set FERF_CORPUS)");
    }
    path_from("FERF_CORPUS", "the corpus of recordings")
}

/// The URL, without a database, of a PostgreSQL server such as `.ci/postgres` starts.
pub fn postgres() -> Option<String> {
    std::env::var("FERF_POSTGRES").ok().or_else(|| skip("a PostgreSQL server (set FERF_POSTGRES)"))
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?} ended with {}:\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

/// Fails with the first line at which two outputs differ.
#[track_caller]
pub fn assert_same_text(expected: &[u8], actual: &[u8], what: &str) {
    if expected == actual {
        return;
    }
    let mut expected = expected.split(|&byte| byte == b'\n').map(String::from_utf8_lossy);
    let mut actual = actual.split(|&byte| byte == b'\n').map(String::from_utf8_lossy);
    for line in 1.. {
        let (expected, actual) = (expected.next(), actual.next());
        if expected != actual || expected.is_none() {
            panic!("{what}: line {line} differs\nexpected: {expected:?}\n  actual: {actual:?}");
        }
    }
}

/// Each instruction's address and share or count, from the layout of `annotate --stdio`.
pub fn instructions(listing: &str) -> Vec<(u64, &str)> {
    let rows = listing.lines().filter_map(|line| {
        let [share, address, _] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { return None };
        share.trim().parse::<f64>().ok()?;
        Some((u64::from_str_radix(address.trim(), 16).ok()?, share.trim()))
    });
    rows.collect()
}
