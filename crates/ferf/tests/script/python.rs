//! perf's Python API.

use std::path::{Path, PathBuf};

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Ran, Scratch};
use ferf_testkit::script::Excuse::*;

use super::forms::story;
use crate::FERF;

const PREAMBLE: &str = "import os, sys
sys.path.append(os.environ['PERF_EXEC_PATH'] + '/scripts/python/Perf-Trace-Util/lib/Perf/Trace')
from perf_trace_context import *
from Core import *
";

/// Prints all that a handler is given. perf widens the kernel's mapping to the symbols that it has read,
/// and gives anonymous memory its address as an offset.
const ECHO: &str = "
def tidy(value):
    if isinstance(value, dict):
        is_file = lambda key: value.get(key.split('dso_map')[0].split('map_pgoff')[0] + 'dso', '').startswith(('/usr', '/made'))
        return {key: tidy(each) for key, each in value.items() if not ('map_' in key and not is_file(key))}
    return [tidy(each) for each in value] if isinstance(value, list) else value
def trace_begin(): print('begin', sys.argv[1:])
def trace_end(): print('end')
def process_event(sample): print(tidy(sample))
def context_switch(*arguments): print('switch', arguments)
def throttle(*arguments): print('throttle', arguments)
def trace_unhandled(name, context, fields, sample):
    print(name, common_pc(context), common_flags(context), common_lock_depth(context), fields, tidy(sample))
def kmem__kmalloc(name, context, cpu, s, ns, pid, comm, callchain, site, ptr, asked, given, flags, node):
    print(name, cpu, s, ns, pid, comm, callchain, site, ptr, asked, given, flag_str(name, 'gfp_flags', flags), node)
";

const TABLES: &str = "
perf_db_export_mode = perf_db_export_calls = perf_db_export_callchains = True
for table in 'evsel machine thread comm comm_thread dso symbol branch_type sample call_path context_switch'.split():
    globals()[table + '_table'] = lambda *row, table=table: print(table, row)
def sched__sched_process_exec(name, *rest): print(name)
";

fn with_script(scratch: Scratch, body: &str) -> Option<Scratch> {
    ferf_testkit::tool("python3")?;
    scratch.write("s.py", format!("{PREAMBLE}{body}"));
    Some(scratch)
}

fn live(events: &str, body: &str) -> Option<(PathBuf, Scratch)> {
    let (perf, scratch) =
        super::live::record(&format!("record -g -d --switch-events -e cpu-clock/period=1000000/ {events}"))?;
    Some((perf, with_script(scratch, body)?))
}

fn perfs_scripts(perf: &Path) -> PathBuf {
    let beside = ["usr/lib/perf-core", "../lib/perf-core", "../libexec/perf-core"]
        .map(|folder| perf.with_file_name(folder));
    beside
        .into_iter()
        .find(|folder| folder.is_dir())
        .expect("perf's scripts are near perf")
        .join("scripts/python")
}

/// Without frame pointers, a chain's outer user frames are stray values, which ferf names as if they followed calls.
fn without_user_callers(text: String) -> String {
    let cut = |line: &str| {
        let mut users = line
            .match_indices("{'ip': ")
            .map(|found| found.0)
            .filter(|&at| !line[at + 7..].starts_with("18446"));
        let callers = users.nth(1).and_then(|start| Some((start, start + line[start..].find(']')?)));
        callers.map_or(line.to_owned(), |(start, end)| [&line[..start], &line[end..]].concat())
    };
    text.split_inclusive('\n').map(cut).collect()
}

#[test]
fn handlers_get_what_perf_gives_them() {
    let Some((perf, scratch)) = live("-e page-faults -e sched:sched_process_exec -e kmem:kmalloc", ECHO)
    else {
        return;
    };
    let scratch = scratch.excusing(&[(Stub, 30)]);
    let text = scratch.same_after(&perf, "script --no-inline -s s.py one two", without_user_callers);
    for expected in
        ["begin ['one', 'two']", "'addr_correlates_sym'", "switch (", "__GFP_", "'filename': '/", "\nend\n"]
    {
        assert!(text.contains(expected), "{expected}");
    }
    scratch.same(&perf, "script --no-inline -G -c sha256sum -s python:s.py");
}

#[test]
fn sideband_lines_keep_their_place_among_a_scripts() {
    let mut r = Recording::new(&[Event::default()], false);
    r.sample(USER, at(7, 1), 1, |f| f).comm(at(7, 2), "next").sample(USER, at(7, 3), 1, |f| f);
    let Some(scratch) = with_script(Scratch::with(&r), "def process_event(e): print('sample')") else {
        return;
    };
    let text = scratch.ferf("script --show-task-events s.py").ok();
    assert_eq!(
        Vec::from_iter(text.lines().map(|line| line.contains("PERF_RECORD_COMM"))),
        [false, true, false]
    );
}

#[test]
fn branches_registers_and_throttling_reach_handlers_as_in_perf() {
    let Some(perf) = ferf_testkit::perf() else { return };
    // A long description of a data source overflows a buffer in perf.
    let samples = super::records::every_field_with_sources(false, 0x3e2);
    for recording in [samples, super::records::every_sideband(SAMPLE_ID_ALL, false)] {
        // perf leaves a hole in the tuples of `values`, which Python cannot print.
        let Some(scratch) = with_script(
            super::records::with_kernel(&recording),
            &ECHO.replace("if not (", "if key != 'values' and not ("),
        ) else {
            return;
        };
        assert!(scratch.same(&perf, "script --no-inline --kallsyms kallsyms s.py").contains("'brstacksym'"));
    }
}

#[test]
fn a_thread_that_has_gone_has_perfs_number() {
    let mut r = Recording::new(&[Event::default()], false);
    r.sample(USER, at(-1, 1), 0x1000, |f| f);
    let body = "def process_event(e): print(e['sample']['pid'], e['sample']['tid'])";
    let (Some(perf), Some(scratch)) = (ferf_testkit::perf(), with_script(Scratch::with(&r), body)) else {
        return;
    };
    assert_eq!(scratch.same(&perf, "script -s s.py"), "4294967295 4294967295\n");
}

#[test]
fn long_data_sources_counts_and_mappings_reach_handlers_whole() {
    let body = "def process_event(e): print(e['sample']['datasrc_decode'], e['sample']['values'], e['dso_map_end'] - e['dso_map_start'])";
    let Some(scratch) = with_script(super::records::with_kernel(&super::records::every_field(false)), body)
    else {
        return;
    };
    let text = scratch.ferf("script --kallsyms kallsyms s.py").ok();
    assert!(text.lines().any(|line| line.len() > 120), "{text}");
    assert!(text.lines().all(|line| line.contains("|BLK") && line.ends_with("[(0, 0, 0)] 1024")), "{text}");
}

#[test]
fn table_callbacks_get_perfs_rows_between_tracepoint_handlers() {
    let Some((perf, scratch)) = live("-e sched:sched_process_exec", TABLES) else { return };
    let line = "script --no-inline -s s.py";
    let text = scratch.ferf(line).ok();
    // The rows of stacks differ from perf's on purpose, and the tests of `export` compare them.
    let script = std::fs::read_to_string(scratch.path("s.py")).unwrap();
    scratch.write(
        "s.py",
        script
            + "perf_db_export_callchains = False
",
    );
    // perf has a symbol for each address of a stripped function, and ferf one for all, which shifts the ids.
    scratch.same_after(&perf, line, |text| {
        let rows = text.split_inclusive('\n').filter(|row| !row.starts_with("symbol ("));
        rows.map(|row| if row.starts_with("sample (") { "sample\n" } else { row }).collect()
    });
    assert!(
        ["call_path (", "context_switch (", "sched__sched_process_exec"]
            .iter()
            .all(|kind| text.contains(kind))
    );
}

#[test]
fn perfs_own_scripts_give_the_same_results() {
    let Some((perf, scratch)) = live("", "") else { return };
    let scripts = perfs_scripts(&perf);
    let run = |program: &Path, line: &str, result: &str| {
        // Without frame pointers, user callers are stray values, which ferf names as if they followed calls.
        let line = format!("script --no-inline --max-stack 1 -s {}/{line}", scripts.display());
        let stdout = scratch.run(program, &line).ok();
        let result =
            if result.is_empty() { stdout } else { std::fs::read_to_string(scratch.path(result)).unwrap() };
        assert!(result.contains("sha256sum"), "{line}");
        result
    };
    for (line, result) in [
        ("stackcollapse.py", ""),
        ("stackcollapse.py -- --include-tid --kernel", ""),
        ("gecko.py -- --save-only out.json", "out.json"),
        ("flamegraph.py -- --format json -o stacks.json", "stacks.json"),
    ] {
        assert!(run(&perf, line, result) == run(Path::new(FERF), line, result), "{line}");
    }
}

#[test]
fn the_generated_script_prints_what_perfs_does() {
    let Some((perf, scratch)) = live("-e kmem:kmalloc -e sched:sched_process_exec", "") else { return };
    let scratch = scratch.excusing(super::live::IN_CHAINS);
    scratch.run(&perf, "script -g python").ok();
    let expected = scratch.run(&perf, "script --no-inline -s perf-script.py").ok();
    scratch.ferf("script -g python").ok();
    assert!(scratch.path("perf-script.py.old").exists());
    let actual = scratch.same(&perf, "script --no-inline -s perf-script.py");
    assert!(actual.contains("gfp_flags=__GFP"));
    ferf_testkit::script::assert_same_script(
        &expected,
        &actual,
        super::live::IN_CHAINS,
        "perf's script against ours",
    );
}

#[test]
fn source_lines_and_inlined_frames_reach_handlers() {
    let body = "def process_event(e): print(perf_sample_srcline(perf_script_context), [(f['sym']['name'], f.get('sym_srcline')) for f in e['callchain']][:2])";
    let Some(scratch) = with_script(Scratch::new(), body) else { return };
    std::os::unix::fs::symlink(
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/fib"),
        scratch.path("fib"),
    )
    .unwrap();
    let text = scratch.ferf("script -f -i fib s.py").ok();
    assert!(text.contains("fib.c', 9) [('mix', 'fib.c:9'), ('leaf', 'fib.c:15')]"), "{text}");
}

#[test]
fn helper_modules_work_without_perf() {
    let body = "from Util import *\nfrom EventClass import *\n\
        tree = autodict(); tree[1][2] = 3; stats = {}; add_stats(stats, 'k', 4); add_stats(stats, 'k', 8)\n\
        print(tree[1][2], stats, nsecs_str(nsecs(1, 5)), strerror(-2), trace_flag_str(9), create_event(*'abcd', bytes(176)).lat)\n\
        print(perf_config_get('report.children'), perf_config_get('no.such'))";
    let Some(scratch) = with_script(Scratch::with(&story(false)), body) else { return };
    scratch.write(".perfconfig", "\u{feff}[Report]\r\n\r\n\tsort = sym\r\n\t\tChildren = false # why\r\n");
    let expected = "3 {'k': (4, 8, 6.0, 2)}     1.000000005 ENOENT IRQS_OFF | HARDIRQ 0\nfalse None\n";
    assert_eq!(
        Ran::from(scratch.command(FERF, "script s.py").env("PERF_EXEC_PATH", "/none").output().unwrap()).ok(),
        expected
    );
}

#[test]
fn helpers_return_what_the_manual_says() {
    let body = "from Util import *\nstats = {}\nfor value in 1, 2, 9: add_stats(stats, 'k', value)\n\
        print(stats['k'], nsecs_secs(2500000000), repr(nsecs_str(7)), EventHeaders(0, 2, 3000, 7, '', []).ts_format())";
    let Some(scratch) = with_script(Scratch::with(&story(false)), body) else { return };
    let output = scratch.command(FERF, "script s.py").env("PERF_EXEC_PATH", "/none").output().unwrap();
    assert_eq!(Ran::from(output).ok(), "(1, 9, 4.0, 3) 2 '    0.000000007' 2.000003\n");
}

#[test]
fn names_that_are_not_utf8_reach_handlers_as_text() {
    let mut r = Recording::new(&[Event::default()], false);
    r.sideband(3, 0, at(7, 0), |f| f.i32(7).i32(7).raw(b"a\xff'\n\0")).sample(
        USER,
        at(7, 1),
        u64::MAX,
        |f| f,
    );
    let Some(scratch) =
        with_script(Scratch::new(), "def process_event(e): print(ascii(e['comm']), e['sample']['ip'])")
    else {
        return;
    };
    assert_eq!(
        scratch.ferf_fed("script -s s.py", &r.pipe()).ok(),
        format!("\"a\\ufffd'\\n\" {}\n", u64::MAX)
    );
}

#[test]
fn a_scripts_failure_is_shown_and_is_ferfs_too() {
    for (body, status, words) in [
        (
            "def process_event(e): 1 / 0",
            1,
            &["Traceback", "s.py\", line 5, in process_event", "ZeroDivisionError"][..],
        ),
        ("def trace_end(): raise ValueError('late')", 1, &["ValueError: late"]),
        ("def broken(", 1, &["SyntaxError"]),
        ("def process_event(e): sys.exit(7)", 7, &[]),
        ("def process_event(e): sys.exit(0)", 0, &[]),
        ("def process_event(e): os.abort()", 134, &["s.py", "SIGABRT"]),
    ] {
        let Some(scratch) = with_script(Scratch::with(&super::ordering::history(1, 20_000)), body) else {
            return;
        };
        let ran = scratch.ferf("script -s s.py");
        ran.assert_failed(status, words);
        assert!(!ran.stderr.contains("<ferf>"), "{}", ran.stderr);
    }
}

#[test]
fn ctrl_c_still_lets_the_script_report() {
    let body = "import signal\nseen = 0\ndef process_event(e):\n    global seen\n    seen += 1\n    \
                if seen == 1: [os.kill(pid, signal.SIGINT) for pid in (os.getppid(), os.getpid())]\n\
                def trace_end(): print(seen)";
    let Some(scratch) = with_script(Scratch::with(&super::ordering::history(1, 100_000)), body) else {
        return;
    };
    assert!((1..20_000).contains(&scratch.ferf("script s.py").ok().trim().parse::<u32>().unwrap()));
}

#[test]
fn only_scripts_need_python() {
    let scratch = Scratch::with(&story(false));
    scratch.write("s.py", "");
    let without = |line: &str| {
        Ran::from(scratch.command(FERF, line).env_clear().env("PATH", "/none").output().unwrap())
    };
    assert!(without("script").ok().contains("shell"));
    without("script -s s.py").assert_failed(255, &["python3", "FERF_PYTHON"]);
    without("script -s missing.py").assert_failed(255, &["missing.py"]);
    without("script -s s.pl").assert_failed(129, &["not a Python script"]);
}

#[test]
fn a_python_that_does_not_run_is_passed_over() {
    let Some(scratch) = with_script(Scratch::with(&story(false)), "print('ran'); raise SystemExit(127)")
    else {
        return;
    };
    scratch.write(
        "install",
        "mkdir shims; printf '#!/bin/sh\\nexit 127\\n' >shims/python3; chmod +x shims/python3",
    );
    scratch.run("sh", "-e install").ok();
    let script = |variable: &str, value: String| {
        let mut command = scratch.command(FERF, "script -s s.py");
        command.env_remove("FERF_PYTHON").env_remove("VIRTUAL_ENV");
        Ran::from(command.env(variable, value).output().unwrap())
    };
    let (shims, path) = (scratch.path("shims").display().to_string(), std::env::var("PATH").unwrap());
    // The script's own status is not taken for a shim's, so it runs once.
    let ran = script("PATH", format!("{shims}:{path}:{path}"));
    assert_eq!((ran.status, ran.stdout.as_str()), (Some(127), "ran\n"), "{}", ran.stderr);

    let words = ["cannot run", "shims/python3", "127", "FERF_PYTHON"];
    script("PATH", shims.clone()).assert_failed(255, &words);
    script("FERF_PYTHON", format!("{shims}/python3")).assert_failed(255, &words);
}
