//! Costs by line and by instruction.

use ferf_testkit::scratch::Scratch;
use ferf_testkit::{instructions, stdout_of, tool};

use crate::built;

fn recorded(file: &str, compiler: &str, options: &str) -> Option<Scratch> {
    let scratch = built(&format!("crates/ferf/tests/annotate/programs/{file}"), compiler, options)?;
    scratch.ferf("record -e cpu-clock:u --call-graph unwind --bundle --sources -o bundle ./app").ok();
    scratch.ferf("record -o perf.data -N -e cpu-clock:u ./app").ok();
    Some(scratch)
}

fn in_c() -> Option<Scratch> {
    recorded("hot.c", "cc", "-O2 -g -o app")
}

fn first_line(scratch: &Scratch, options: &str) -> String {
    let report = scratch.ferf(&format!("report --lines {options}")).ok();
    report.lines().find(|line| !line.starts_with('#')).unwrap().to_owned()
}

#[test]
fn the_hot_line_comes_first_in_each_language_and_from_a_bundle() {
    for (file, compiler, options, line) in [
        ("hot.c", "cc", "-O2 -g -o app", 10),
        ("hot.cc", "c++", "-O2 -g -o app", 7),
        ("hot.rs", "rustc", "-O -g -o app", 5),
        ("hot.go", "go", "build -o app", 12),
    ] {
        let Some(scratch) = recorded(file, compiler, options) else { return };
        let is_hot = |text: &str| text.contains(&format!(" {file}:{line} ")) && text.ends_with("// HOT");
        let first = first_line(&scratch, "");
        assert!(is_hot(&first), "{first}");
        [file, "app"].iter().for_each(|name| std::fs::remove_file(scratch.path(name)).unwrap());
        let first = first_line(&scratch, "-i bundle");
        assert!(is_hot(&first), "{first}");
    }
}

#[test]
fn a_changed_file_is_not_shown_as_the_same() {
    let Some(scratch) = in_c() else { return };
    assert!(scratch.ferf("annotate --source-only main").ok().contains("// HOT"));
    scratch.write("hot.c", "// EDITED\n".repeat(20));
    let later = std::time::SystemTime::now() + std::time::Duration::from_secs(60);
    std::fs::File::open(scratch.path("hot.c")).unwrap().set_modified(later).unwrap();
    for line in
        ["annotate --source-only main", "annotate --stdio main", "report --lines", "script -F ip,srccode"]
    {
        let ran = scratch.ferf(line);
        ran.assert_said(&["hot.c"]);
        assert!(!ran.ok().contains("EDITED"), "{line}");
    }
    assert!(scratch.ferf("annotate --stdio main").ok().contains("div"));
}

/// As after a switch of branches and back.
#[test]
fn a_file_that_was_built_again_to_the_same_program_is_shown() {
    let Some(scratch) = in_c() else { return };
    scratch.ferf("record -o perf.data -e cpu-clock:u ./app").ok();
    for (file, seconds) in [("hot.c", 60), ("app", 120)] {
        let later = std::time::SystemTime::now() + std::time::Duration::from_secs(seconds);
        std::fs::File::open(scratch.path(file)).unwrap().set_modified(later).unwrap();
    }
    assert!(scratch.ferf("annotate --source-only main").ok().contains("// HOT"));
}

#[test]
fn sources_are_stored_only_when_asked_for() {
    let Some(scratch) = in_c() else { return };
    scratch.ferf("archive -o plain.tar.zst perf.data").ok();
    scratch.ferf("archive --sources -o whole.tar.zst perf.data").ok();
    std::fs::remove_file(scratch.path("hot.c")).unwrap();
    assert!(!first_line(&scratch, "-i plain.tar.zst").contains("HOT"));
    assert!(first_line(&scratch, "-i whole.tar.zst").contains("HOT"));
}

#[test]
fn a_bundle_with_sources_can_be_archived_and_recorded_over() {
    let Some(scratch) = in_c() else { return };
    std::fs::remove_file(scratch.path("hot.c")).unwrap();
    scratch.ferf("archive bundle").ok();
    scratch.ferf("archive --directory -o unpacked bundle.tar.zst").ok();
    assert!(first_line(&scratch, "-i unpacked").contains("HOT"));
    scratch.ferf("record --bundle -o bundle true").ok();
    assert!(first_line(&scratch, "-i bundle.old").contains("HOT"));
}

#[test]
fn instructions_and_their_shares_are_perfs() {
    let (Some(scratch), Some(perf)) = (in_c(), ferf_testkit::perf()) else { return };
    for options in ["", "-n", "--show-total-period"] {
        let line = format!("annotate --stdio {options} main");
        let (theirs, ours) = (scratch.run(&perf, &line).ok(), scratch.ferf(&line).ok());
        assert!(instructions(&ours).len() > 20, "{ours}");
        assert_eq!(instructions(&ours), instructions(&theirs), "{line}");
    }
}

#[test]
fn exports_have_lines() {
    let (Some(scratch), Some(sqlite), Some(go)) = (in_c(), tool("sqlite3"), tool("go")) else { return };
    scratch.ferf("export out.db").ok();
    let query =
        "SELECT line, symbol FROM line_costs_view WHERE file LIKE '%/hot.c' ORDER BY period DESC LIMIT 1";
    assert_eq!(stdout_of(scratch.command(sqlite, "out.db").arg(query)), b"10|main\n");
    scratch.ferf("export --format pprof out.pb.gz").ok();
    let listing = scratch.run(go, "tool pprof -list main out.pb.gz").ok();
    let hot = listing.lines().find(|line| line.ends_with("// HOT")).unwrap();
    assert_ne!(hot.split_whitespace().nth(1), Some("."), "{listing}");
}

#[test]
fn a_page_has_source_only_when_asked_for() {
    let (Some(scratch), Some(chromium)) = (in_c(), tool("chromium")) else { return };
    let mut browser = ferf_testkit::browser::Browser::start(&chromium);
    for (options, has_source) in [("", false), ("--sources", true)] {
        scratch.ferf(&format!("flamegraph --no-inline {options}")).ok();
        browser.open(&scratch.path("flamegraph.html"), "document.body.dataset.state");
        let code = browser.evaluate(
            "document.querySelector('#functions tbody tr').click(); document.getElementById('open').click();
             document.getElementById('code').innerText",
        );
        let code = code.as_str().unwrap();
        assert!(code.contains("div") && code.contains("HOT") == has_source, "{code}");
        assert_eq!(code.contains("--sources"), !has_source, "{code}");
    }
}

#[test]
fn the_vdso_is_annotated() {
    let Some(scratch) = recorded("clock.c", "cc", "-O2 -o app") else { return };
    let listing = scratch.ferf("annotate --stdio -n -d [vdso]").ok();
    let counted: usize = instructions(&listing).iter().map(|row| row.1.parse::<usize>().unwrap()).sum();
    let sampled = scratch.ferf("script -F ip,dso").ok().matches("[vdso]").count();
    assert!(sampled > 50 && counted == sampled && listing.contains("ret"), "{sampled} samples: {listing}");
}

/// Node garbles the names of files in its dump.
#[test]
fn the_hot_line_of_javascript_comes_first() {
    let (Some(()), Some(_)) = (ferf_testkit::may_record(), tool("node")) else { return };
    let scratch = Scratch::new();
    let main = "function hot(s) {\n  for (let i = 1; i < 1e6; i++)\n    s = (s * 31 + i) % (i | 1); // HOT\n  return s;\n}\n\
                for (let k = 0; k < 100; k++) hot(k);\n";
    scratch.write("main.mjs", main);
    scratch.ferf("record -o perf.data -k mono -e cpu-clock:u node --perf-prof main.mjs").ok();
    let first = first_line(&scratch, "");
    assert!(first.contains(" main.mjs:3 ") && first.ends_with("// HOT"), "{first}");
    assert!(scratch.ferf("annotate --stdio").ok().contains("imul"));
    assert!(scratch.ferf("script -F ip,srccode").ok().contains("// HOT"));
    scratch.write("main.mjs", "// EDITED\n".repeat(6));
    assert!(!scratch.ferf("report --lines").ok().contains("EDITED"));
}
