//! Has Python, Node, the JVM and .NET name the code that they generate. `docs/reference/runtimes.md` has a section for each.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::{Notice, Notify, files, processes};

/// Each variable with its value, and the variables by which a user has already decided.
const SWITCHES: [(&str, &str, &[&str]); 2] = [
    ("PYTHONPERFSUPPORT", "1", &["PYTHON_PERF_JIT_SUPPORT"]),
    // 3 asks for the map without a jitdump.
    ("DOTNET_PerfMapEnabled", "3", &["COMPlus_PerfMapEnabled"]),
];

/// Variables that hold options. The last mention of an option counts, so the user's own go after these.
const OPTION_LISTS: [(&str, &str); 2] = [
    ("NODE_OPTIONS", "--perf-basic-prof --interpreted-frames-native-stack"),
    // A JVM before 17 would not start without the first.
    (
        "JAVA_TOOL_OPTIONS",
        "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer",
    ),
];

/// How long the JVMs have to write their maps.
const JCMD_PATIENCE: Duration = Duration::from_secs(10);

/// The variables to set for a command, given a way to read those that are set.
pub fn variables(current: impl Fn(&str) -> Option<OsString>) -> Vec<(&'static str, OsString)> {
    let undecided = SWITCHES
        .into_iter()
        .filter(|(name, _, others)| others.iter().chain([name]).all(|name| current(name).is_none()));
    let lists = OPTION_LISTS.into_iter().map(|(name, ours)| {
        let words: Vec<OsString> = [ours.into()].into_iter().chain(current(name)).collect();
        (name, words.join(" ".as_ref()))
    });
    undecided.map(|(name, value, _)| (name, value.into())).chain(lists).collect()
}

/// Has each JVM among `pids` write its map. One that is still running has not done so.
pub(crate) fn ask_jvms_for_maps(pids: &[i32], notify: Notify) {
    let asked: Vec<_> =
        pids.iter().filter(|&&pid| is_listening_jvm(pid)).map(|&pid| (pid, start_jcmd(pid))).collect();
    let deadline = Instant::now() + JCMD_PATIENCE;
    for (pid, jcmd) in asked {
        let has_answered = jcmd.is_ok_and(|mut jcmd| {
            while matches!(jcmd.try_wait(), Ok(None)) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(10));
            }
            _ = jcmd.kill();
            jcmd.wait().is_ok_and(|status| status.success())
        });
        if !has_answered && is_listening_jvm(pid) {
            notify(Notice::Warning(format!(
                "Java methods may have no names: `jcmd {pid} Compiler.perfmap` failed; put a JDK's jcmd on PATH"
            )));
        }
    }
}

/// `jcmd` knocks with SIGQUIT, which would end a process that has no handler for it.
fn is_listening_jvm(pid: i32) -> bool {
    files::status_has(pid, "SigCgt", libc::SIGQUIT - 1)
        && files::text(format!("/proc/{pid}/maps")).is_some_and(|maps| maps.contains("/libjvm.so"))
}

/// The `jcmd` beside the JVM is run only if the process is this user's own, and sees the same files.
fn start_jcmd(pid: i32) -> std::io::Result<std::process::Child> {
    let mounts = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
    let is_ours = processes::owner(pid) == processes::owner(std::process::id() as i32)
        && mounts(&pid.to_string()) == mounts("self");
    let beside = std::fs::read_link(format!("/proc/{pid}/exe")).map(|java| java.with_file_name("jcmd"));
    let mut jcmd =
        Command::new(beside.ok().filter(|jcmd| is_ours && jcmd.is_file()).unwrap_or("jcmd".into()));
    jcmd.args([&pid.to_string(), "Compiler.perfmap"]).env_remove("JAVA_TOOL_OPTIONS");
    jcmd.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// With its map, V8 writes a log to the working directory, and `NODE_OPTIONS` may not hold the option that stops it.
/// When dropped, this deletes the logs that have appeared there for no other reason.
pub struct V8Logs {
    earlier: Vec<PathBuf>,
}

impl V8Logs {
    /// `None` if the command asks for a log itself.
    pub fn watch(command: &[OsString]) -> Option<V8Logs> {
        let asks = |word: &OsString| {
            ["--prof", "--log"].iter().any(|option| word.to_string_lossy().contains(option))
        };
        (!command.iter().any(asks)).then(|| V8Logs { earlier: V8Logs::list() })
    }

    /// They are called `isolate-ADDRESS-PID-v8.log`.
    fn list() -> Vec<PathBuf> {
        let has_map = |name: &String| {
            let pid = name
                .strip_prefix("isolate-0x")
                .and_then(|rest| rest.strip_suffix("-v8.log")?.split_once('-'));
            pid.is_some_and(|(_, pid)| Path::new(&format!("/tmp/perf-{pid}.map")).exists())
        };
        files::names_in(Path::new(".")).into_iter().filter(has_map).map(PathBuf::from).collect()
    }
}

impl Drop for V8Logs {
    fn drop(&mut self) {
        for log in V8Logs::list().into_iter().filter(|log| !self.earlier.contains(log)) {
            let mut start = Vec::new();
            let is_read = files::open_regular(&log)
                .is_some_and(|file| file.take(1 << 20).read_to_end(&mut start).is_ok());
            // A script may have started Node with `--prof`.
            if is_read && memchr::memmem::find(&start, b"\nprofiler,").is_none() {
                _ = std::fs::remove_file(log);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_own_settings_win() {
        let set = variables(|name| match name {
            "PYTHON_PERF_JIT_SUPPORT" => Some("1".into()),
            "NODE_OPTIONS" => Some("--no-perf-basic-prof".into()),
            _ => None,
        });
        let names: Vec<_> = set.iter().map(|(name, _)| *name).collect();
        assert_eq!(names, ["DOTNET_PerfMapEnabled", "NODE_OPTIONS", "JAVA_TOOL_OPTIONS"]);
        assert_eq!(set[1].1, "--perf-basic-prof --interpreted-frames-native-stack --no-perf-basic-prof");
    }
}
