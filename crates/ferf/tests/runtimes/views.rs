//! Hosted functions in each command.

use std::fs;

use ferf_testkit::place::Place;
use ferf_testkit::scratch::squeezed;
use ferf_testkit::tab::Tab;
use ferf_testkit::tool;
use serde_json::Value;

use super::{Folded, Program, may_attach, verdict};

#[test]
fn lines_and_annotations_show_hosted_source() {
    for program in Program::each() {
        let place = &program.place;
        program.record("plain");
        let lines = place.ferf("report --lines -q -i data");
        let first = lines.lines().find(|line| line.contains('%')).unwrap_or_default();
        assert!(first.contains(&program.line("HOT")) && first.ends_with(" HOT"), "{lines}");

        let listing = place.ferf("annotate --stdio -i data middle");
        assert!(listing.lines().any(|line| line.ends_with(" CALLS")), "{listing}");

        // Its lines would now be those of another text.
        let source = place.path(program.source);
        fs::write(&source, format!("\n\n{}", fs::read_to_string(&source).unwrap())).unwrap();
        let edited = place.attempt("annotate --stdio -i data middle");
        assert!(!String::from_utf8_lossy(&edited.stdout).contains("CALLS"), "{edited:?}");
        assert!(String::from_utf8_lossy(&edited.stderr).contains(program.source), "{edited:?}");
    }
}

#[test]
fn the_verdict_and_the_page_open_on_the_programs_language() {
    let (Some(program), Some(mut tab)) = (Program::python("python3.13"), Tab::start()) else { return };
    let place = &program.place;
    place.ferf(&format!("flamegraph --keep data -- {} plain 2", program.command));
    let first = |options| verdict(place, options)["functions"][0]["name"].as_str().unwrap().to_owned();
    assert!(first("").starts_with("py::hot:"));
    assert!(!first("--no-hide-interpreter").starts_with("py::"));

    tab.show(place.path("flamegraph.html"));
    assert!(tab.text("verdict").contains(&program.line("HOT")), "{}", tab.text("verdict"));
    assert!(tab.table()[0].contains("hot"), "{:?}", tab.table());
    let graph = tab.graph();
    assert!(graph.contains("middle") && !graph.contains("_PyEval_EvalFrameDefault 9"), "{graph}");
    assert_eq!(tab.browser.complaints, [""; 0]);
}

#[test]
fn the_page_shortens_a_name_to_its_function() {
    let (Some(mut tab), Some(place)) = (Tab::start(), Place::new()) else { return };
    let folder = "a/folder/that/lies/so/deep/that/no/table/has/room/for/it";
    let python = "def spin(): sum(range(30_000_000))\nspin()";
    let node = "[1].forEach(() => { for (let i = 0, x = 1; i < 3e8; i++) globalThis.x = x * i })";
    let java = "package com.example.deep.inside;
        class Hot {
            static long sink;
            static void spin(java.util.List<String> all) { for (long i = 0; i < 2e9; i++) sink += sink * i + i; }
            public static void main(String[] all) { spin(null); }
        }";
    fs::create_dir_all(place.path(folder)).unwrap();
    for (runtime, file, source, row) in [
        ("python3.13", "hot.py", python, "% spin hot.py"),
        ("node24", "hot.js", node, "% <anonymous> hot.js:1"),
        ("java", "Hot.java", java, "Hot.spin"),
    ] {
        let Some(_) = tool(runtime) else { continue };
        fs::write(place.path(folder).join(file), source).unwrap();
        place.ferf(&format!("flamegraph -- {runtime} {folder}/{file}"));
        tab.show(place.path("flamegraph.html"));
        assert!(tab.table()[0].ends_with(row), "{:?}", tab.table());
    }
}

#[test]
fn a_library_in_c_keeps_its_frames() {
    let Some(Program { place, command, .. }) = Program::python("python3.13") else { return };
    let library = "void crunch(void) { for (volatile long i = 0; i < 500000000; i++); }";
    fs::write(place.path("crunch.c"), library).unwrap();
    place.run("cc", "-g -shared -o libcrunch.so crunch.c");
    fs::write(
        place.path("hot.py"),
        "import ctypes\ndef ask(): ctypes.CDLL('./libcrunch.so').crunch()\nask()",
    )
    .unwrap();
    place.ferf(&format!("flamegraph --keep data -- {command}"));
    assert_eq!(verdict(&place, "")["functions"][0]["name"], "crunch");
    Folded::of(&place, "--hide-interpreter").assert_mostly(&["py::ask:", "crunch"]);
}

#[test]
fn perf_reads_the_recording() {
    let Some(perf) = ferf_testkit::perf() else { return };
    for program in Program::each() {
        program.record("plain");
        let line = "script -i data -F tid,time,ip -G";
        assert_eq!(squeezed(&program.place.run(&perf, line)), squeezed(&program.place.ferf(line)));
        assert!(program.place.run(&perf, "script -i data -F ip,dso").contains("middle"));
    }
}

#[test]
fn each_part_of_a_recording_and_its_bundle_have_the_names() {
    let Some(program) = Program::python("python3.13") else { return };
    let place = &program.place;
    place.ferf(&format!("record -q --runtimes --switch-output=1s -o part -- {} plain 2.5", program.command));
    let parts = place.names("part.");
    assert!(parts.len() >= 2, "{parts:?}");
    fs::rename(place.path(&parts[1]), place.path("data")).unwrap();
    program.assert_found("HOT");

    place.ferf("archive --sources -i data -o bundle.tar.zst");
    fs::remove_file(place.path("hot.py")).unwrap();
    assert!(place.ferf("annotate --stdio -i bundle.tar.zst hot").contains("# HOT"));
}

#[test]
fn top_names_hosted_functions() {
    let Some(program) = Program::python("python3.13") else { return };
    let running = program.start("", "plain");
    let line = format!(
        "top --stdio --runtimes --hide-interpreter --no-children -g -d 1 --refreshes 2 -p {}",
        running.0.id()
    );
    assert_eq!(program.place.ferf(&line).contains("py::hot:"), may_attach());
}

#[test]
fn compare_names_the_python_function_that_got_slower() {
    let Some(Program { place, command, .. }) = Program::python("python3.13") else { return };
    let source = "import sys
def steady():
    for i in range(1_000_000): i * i
def varied(rounds):
    for i in range(rounds): i * i
steady()
varied(int(sys.argv[1]))
";
    fs::write(place.path("hot.py"), source).unwrap();
    let printed = place.ferf(&format!("compare --json --runs 10 '{command} 100000' '{command} 5000000'"));
    let answer: Value = serde_json::from_str(&printed).unwrap();
    assert!(answer["functions"][0]["name"].as_str().unwrap().starts_with("py::varied:"), "{answer:#}");
    assert_eq!(answer["functions"][0]["lines"][0]["line"], 5, "{answer:#}");
}

#[test]
fn a_function_is_the_same_in_another_folder_and_on_another_line() {
    let python = "def spin(): sum(range(10_000_000))\nspin()";
    let node = "[1].forEach(() => { for (let i = 0, x = 1; i < 1e8; i++) globalThis.x = x * i })";
    for (runtime, file, source, hot, in_table) in [
        ("python3.13", "hot.py", python, "py::spin:", "spin hot.py"),
        ("node24", "hot.js", node, "JS: /", "hot.js:3"),
    ] {
        let (Some(_), Some(place)) = (tool(runtime), Place::new()) else { continue };
        for (side, above) in [("old", ""), ("new", "\n\n")] {
            fs::create_dir(place.path(side)).unwrap();
            fs::write(place.path(side).join(file), [above, source].concat()).unwrap();
        }
        let sides = format!("'{runtime} old/{file}' '{runtime} new/{file}'");
        let printed = place.ferf(&format!("compare --json --runs 6 --keep runs {sides}"));
        assert!(!printed.contains("vanished"), "{printed}");

        let table = place.ferf("diff --hide-interpreter runs/old/0000 runs/new/0000");
        let mut rows = table.lines().filter(|row| row.contains(hot));
        assert_eq!(rows.next().map(|row| row.matches('%').count()), Some(2), "{table}");
        assert!(rows.all(|row| !row.contains("/new/hot.js:3:13")), "{table}");

        let Some(mut tab) = Tab::start() else { continue };
        place.ferf("compare -o page.html runs/old runs/new");
        tab.show(place.path("page.html"));
        // The table starts with what changed most, which a function that did not change may be far from.
        tab.search(file);
        let rows = tab.table();
        assert_eq!(rows.iter().filter(|row| row.ends_with(in_table)).count(), 1, "{rows:?}");
        assert_eq!(rows.len(), 2, "the function and its module's own code: {rows:?}");
    }
}

#[test]
fn lines_of_a_runtime_that_was_not_read_say_how_to_read_it() {
    let Some(Program { place, command, .. }) = Program::python("python3.13") else { return };
    place.ferf(&format!("record -q -o data -- {command} plain 0.5"));
    for line in ["report --lines -i data", "annotate --stdio -i data middle"] {
        let said = place.attempt(line).stderr;
        assert!(String::from_utf8_lossy(&said).contains("record --runtimes"), "{line}");
    }
}

#[test]
fn the_line_that_waits_comes_first_and_minified_source_is_cut() {
    let Some(Program { place, command, .. }) = Program::python("python3.13") else { return };
    let source = format!(
        "import time\ndef doze(): time.sleep(1) # {}\nsum(range(9_000_000))\ndoze()",
        "x".repeat(9000)
    );
    fs::write(place.path("hot.py"), source).unwrap();
    place.ferf(&format!("record -q --runtimes --wall -o data -- {command}"));
    let lines = place.ferf("report --lines --wall -q -i data");
    let first = lines.lines().find(|line| line.contains('%')).unwrap_or_default();
    assert!(first.contains("hot.py:2") && first.ends_with("x…") && first.len() < 400, "{lines}");
    assert!(!place.ferf("report --lines -q -i data").contains("wait-stacks"));
}

#[test]
fn a_thread_that_names_itself_has_one_track() {
    let (Some(program), Some(mut tab)) = (Program::java("java"), Tab::start()) else { return };
    program.place.ferf(&format!("flamegraph --wall -- {} wait 0.5", program.command));
    tab.show(program.place.path("flamegraph.html"));
    let tracks = tab.text("tracks");
    let mut tids = Vec::from_iter(tracks.split(['(', ')']).filter_map(|part| part.parse::<u32>().ok()));
    tids.sort_unstable();
    assert!(tracks.contains("VM Thread") && tids.windows(2).all(|pair| pair[0] != pair[1]), "{tracks}");
}
