//! A program under ferf does what it does alone, and nothing is left behind.

use std::fs;
use std::path::Path;

use ferf_testkit::place::text;

use super::{Folded, Program, may_attach};

#[test]
fn output_status_and_files_are_what_they_are_alone() {
    for program in Program::each() {
        let place = &program.place;
        let script = format!("{} plain 0.5; exit 7", program.command);
        let alone = place.command("sh", "-c").arg(&script).output().unwrap();
        let mut names = place.names("");
        let line = "record -q -N --runtimes -F 997 -o data -- sh -c";
        let watched = place.command(crate::FERF, line).arg(&script).output().unwrap();
        assert_eq!(watched, alone, "{}", text(&watched.stderr));

        names.push("data".into());
        names.sort();
        assert_eq!(place.names(""), names);
        let pids = place.ferf("script -G -F pid -i data");
        let is_new =
            |map: &Path| map.metadata().is_ok_and(|map| map.modified().unwrap() >= started(&program));
        assert!(!pids.split_whitespace().any(|pid| is_new(format!("/tmp/perf-{pid}.map").as_ref())));
    }
}

fn started(program: &Program) -> std::time::SystemTime {
    program.place.path(program.source).metadata().unwrap().modified().unwrap()
}

#[test]
fn only_dotnet_gets_variables() {
    let Some(Program { place, .. }) = Program::python("python3.13") else { return };
    let command = "sh -c 'env -u _ env; ./spin 50'";
    let alone = place.shell(command);
    let watched = place.shell(&format!("$FERF flamegraph -o out.svg -- {command}"));
    let added = watched.lines().filter(|line| !alone.lines().any(|other| other == *line));
    let mut names = Vec::from_iter(added.filter_map(|line| line.split('=').next()));
    names.retain(|name| !["SHLVL", "PERF_BUILDID_DIR"].contains(name));
    assert_eq!(names, ["DOTNET_PerfMapEnabled", "DOTNET_PerfMapJitDumpPath"]);
}

/// A signal, or a stop by a tracer, would make `epoll_wait` fail with EINTR.
#[test]
fn no_call_is_interrupted_and_deep_recursion_still_fits() {
    let source = "import ctypes, select, sys
libc = ctypes.CDLL(None)
poller = select.epoll()
events = ctypes.create_string_buffer(64)
def down(depth):
    return down(depth - 1) if depth else sum(range(20_000))
sys.setrecursionlimit(100_000)
for turn in range(300):
    down(50_000 if turn % 10 == 0 else 10)
    assert libc.epoll_wait(poller.fileno(), events, 1, 1) == 0
";
    let Some(Program { place, command, .. }) = Program::python("python3.13") else { return };
    fs::write(place.path("hot.py"), source).unwrap();
    place.ferf(&format!("flamegraph --wall --keep data -- {command}"));
    assert!(Folded::of(&place, "").share_of_path(&["py::down:"]) > 20.0);
}

#[test]
fn a_jvm_that_is_attached_to_gets_no_signal() {
    let Some(program) = Program::java("java") else { return };
    let mut running = program.start("JDK_JAVA_OPTIONS=-Xrs", "plain");
    program.place.ferf(&format!("flamegraph --keep data -p {} -- sleep 0.5", running.0.id()));
    assert!(running.0.try_wait().unwrap().is_none());
    assert_eq!(fs::read_to_string(program.place.path("log")).unwrap(), "up\n");
    assert!(!may_attach() || Folded::of(&program.place, "").share_of_path(&["Hot.hot"]) > 60.0);
}
