//! What reading a runtime costs its program, and how true the stacks are, beside py-spy.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use ferf_testkit::calls;

use crate::measure::{printed, slowdown_quartiles};
use crate::{Bench, Target};

/// One run varies by more than the targets, so it takes many to judge them. py-spy's cost is plain from a few.
const RUNS: usize = 41;
const PEER_RUNS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum User {
    Root,
    Ordinary,
}

/// Runs a line of words in `folder`. The JVM and V8 reserve more addresses than the usual cap on memory allows.
fn run_in(folder: &Path, user: User, line: &str) -> Result<String, String> {
    let mut command = Command::new("timeout");
    command.arg("120").args(line.split_whitespace()).current_dir(folder).env("HOME", folder);
    if user == User::Ordinary {
        ferf_testkit::drop_root(&mut command);
    }
    printed(command.stderr(std::process::Stdio::null()))
}

/// The median of how many times as long the program says that its work took under `profiler`.
fn slowdown(
    folder: &Path,
    user: User,
    profiler: &str,
    program: &str,
    runs: usize,
) -> Result<(f64, String), String> {
    let time = |before: &str| {
        let text = run_in(folder, user, &format!("{before} {program}"))?;
        text.lines().find_map(|line| line.parse::<f64>().ok()).ok_or(format!("no time in: {text}"))
    };
    let [low, median, high] = slowdown_quartiles(runs, || time(profiler), || time(""))?;
    Ok((median, format!("half of {runs} runs are between {low:.2} and {high:.2}")))
}

fn prepare(bench: &Bench) -> std::io::Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o777))?;
    std::fs::copy(&bench.ferf, folder.path().join("ferf"))?;
    for (name, source) in
        [("calls.py", calls::python()), ("calls.js", calls::javascript()), ("Calls.java", calls::java())]
    {
        std::fs::write(folder.path().join(name), source)?;
    }
    Ok(folder)
}

pub fn run(bench: &mut Bench) -> Result<(), String> {
    const PYTHON: &str = "/usr/bin/python3 calls.py 200000 0";
    const IDLE: &str = "/usr/bin/python3 calls.py 200000 50";
    if !ferf_testkit::is_root() {
        return Err("the suite `runtimes` needs root, to run as both kinds of user".into());
    }
    for (what, program, user, most) in [
        ("Python, root", PYTHON, User::Root, 1.05),
        ("Python, user", PYTHON, User::Ordinary, 1.15),
        ("Python with 50 idle threads, root", IDLE, User::Root, 1.05),
        ("Python with 50 idle threads, user", IDLE, User::Ordinary, 1.15),
        ("Java, root", "java -Xmx64m Calls 45000000", User::Root, 1.05),
        ("Java, user", "java -Xmx64m Calls 45000000", User::Ordinary, 1.05),
        ("Node, root", "node calls.js 50000000", User::Root, 1.05),
        ("Node, user", "node calls.js 50000000", User::Ordinary, 1.05),
    ] {
        let folder = prepare(bench).map_err(|error| error.to_string())?;
        let folder = folder.path();
        run_in(folder, User::Root, "javac Calls.java")?;
        let (ratio, detail) =
            slowdown(folder, user, "./ferf record --runtimes -F 997 -N -o data --", program, RUNS)?;
        bench.report(&format!("{what}: slowdown"), ratio, Target::AtMost(most), &detail);
        let judgement = calls::judge(&run_in(folder, user, "./ferf export -i data --format folded -")?);
        let detail = format!("mean depth {:.1}", judgement.mean_depth);
        bench.report(
            &format!("{what}: % impossible"),
            judgement.impossible_percent,
            Target::AtMost(0.5),
            &detail,
        );
    }

    let folder = prepare(bench).map_err(|error| error.to_string())?;
    for (flag, program) in [("", PYTHON), ("--native", PYTHON), ("--nonblocking", PYTHON), ("", IDLE)] {
        // It fails now and then when its child ends before it looks.
        std::fs::write(
            folder.path().join("spy"),
            "py-spy record -r 997 -f raw -o folded \"$@\" || test -s folded",
        )
        .map_err(|error| error.to_string())?;
        let (ratio, _) =
            slowdown(folder.path(), User::Root, &format!("sh spy {flag} --"), program, PEER_RUNS)?;
        let judgement = calls::judge(&run_in(folder.path(), User::Root, "cat folded")?);
        let detail = format!(
            "{:.1}% impossible, mean depth {:.1}",
            judgement.impossible_percent, judgement.mean_depth
        );
        let what =
            format!("py-spy {}: slowdown", if program == IDLE { "with 50 idle threads" } else { flag });
        bench.report(&what, ratio, Target::None, &detail);
    }
    Ok(())
}
