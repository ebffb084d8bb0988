//! ferf under the name `perf`.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Failure;

/// Lists what a command has been handed to, so that a script named `perf` that calls ferf makes no loop.
const TRIED: &str = "FERF_HANDED_TO";

pub fn is_called_perf() -> bool {
    std::env::args_os()
        .next()
        .is_some_and(|name| Path::new(&name).file_name().is_some_and(|name| name == "perf"))
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    let file = path.metadata().ok().filter(|file| file.is_file() && file.mode() & 0o111 != 0)?;
    Some((file.dev(), file.ino()))
}

/// Each program named `perf` that is further along `PATH` than this one, or anywhere if this one is not on it.
fn others() -> Vec<PathBuf> {
    let (path, own) = (std::env::var_os("PATH").unwrap_or_default(), identity(Path::new("/proc/self/exe")));
    let mut all = Vec::from_iter(std::env::split_paths(&path).map(|folder| folder.join("perf")));
    all.drain(..all.iter().position(|program| identity(program) == own).unwrap_or(0));
    all.retain(|program| identity(program).is_some_and(|found| Some(found) != own));
    all
}

/// A program named `perf` may be a distribution's wrapper that has no perf for the running kernel.
fn runs(perf: &Path) -> bool {
    let mut probe = Command::new(perf);
    probe.arg("--version").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    probe.status().is_ok_and(|status| status.success())
}

/// Whether a real perf takes the command lines of `command` that ask for something which ferf lacks.
pub fn shares(command: &str) -> bool {
    matches!(command, "stat" | "top" | "annotate" | "sched" | "diff")
}

/// Under the name `perf`, lets a real one try what ferf lacks. Returns the failure that is left to report.
pub fn hand_over_if_lacking(command: &str, failure: Failure) -> Failure {
    if failure.is_lacking && shares(command) && is_called_perf() {
        crate::input::clean_up();
        return hand_over(command).unwrap_or(failure);
    }
    failure
}

/// Becomes the real perf, with the arguments that this program was given. `None` means that there is none.
pub fn hand_over(command: &str) -> Option<Failure> {
    // Only this process's own marks count: `exec` keeps the pid, and a workload that calls perf has another.
    let pid = OsString::from(std::process::id().to_string());
    let marks = std::env::var_os(TRIED).unwrap_or_default();
    let mut tried = Vec::from_iter(std::env::split_paths(&marks));
    if tried.first().is_none_or(|first| *first != pid) {
        tried = vec![pid.into()];
    }
    let mut untried = others();
    untried.retain(|perf| !tried.contains(perf));
    let perf = match &untried[..] {
        [] => return None,
        [only] => only.clone(),
        // If none runs, the first may at least say what to install.
        [first, ..] => untried.iter().find(|perf| runs(perf)).unwrap_or(first).clone(),
    };
    tried.push(perf.clone());
    let marks = std::env::join_paths(tried).unwrap_or_default();
    let error = Command::new(&perf).args(std::env::args_os().skip(1)).env(TRIED, marks).exec();
    Some(Failure::with_status(126, format_args!("cannot hand `{command}` to {}: {error}", perf.display())))
}
