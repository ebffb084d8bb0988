//! The command line: perf's flags, its exit statuses, and what `-v` says.

use ferf_testkit::recording::*;
use ferf_testkit::scratch::Scratch;

use super::forms::story;

#[test]
fn each_of_perfs_flags_is_in_the_help_or_refused_by_name() {
    let Some(perf) = ferf_testkit::perf() else { return };
    let scratch = Scratch::with(&story(false));
    for command in ["script", "evlist", "buildid-list", "inject"] {
        let help = scratch.ferf(&format!("{command} --help")).ok();
        let flags = scratch.run(&perf, &format!("{command} --list-opts")).stdout;
        assert!(flags.contains("--input"));
        for flag in
            flags.split_whitespace().filter(|flag| !help.split([' ', '[', '\n']).any(|word| word == *flag))
        {
            scratch.ferf(&format!("{command} {flag}")).assert_failed(129, &[flag, "is not supported"]);
        }
    }
}

#[test]
fn spellings_and_exit_statuses_are_perfs() {
    let Some(perf) = ferf_testkit::perf() else { return };
    let scratch = Scratch::with(&story(false));
    scratch.write("text", "this is not a recording at all, although it is long enough for one\n".repeat(9));
    scratch.write("empty", "");
    for line in [
        "script -fiperf.data -Ftid -Ftid,cpu",
        "script --in=perf.data",
        "script --inp perf.data --fie=tid --no-dem --no-header",
        "script --show-t",
        "script --show-ta",
        "script -F hw:",
        "script -F trace:",
        "script -F hw:trace",
        "script -F trace,tid",
        "script -F nonsense",
        "script -F +tid,cpu",
        "script -F x:tid",
        "script -F symoff",
        "script -F addr",
        "script -F hw:addr,tid",
        "script -F tod",
        "script -F -srcline,-insn",
        "script --nonsense",
        "script --max-stack x",
        "script --max-stack",
        "script --ns=1",
        "script --reltime --deltatime",
        "script -C 9",
        "script --time 10%",
        "script --switch-on x",
        "script -i missing",
        "script -i text",
        "script -i empty",
        "script --kallsyms missing",
        "script --vmlinux missing",
        "evlist -g -v",
        "evlist extra",
        "evlist -i missing",
        "buildid-list -i missing",
        "nonsense",
    ] {
        let (expected, actual) = (scratch.run(&perf, line), scratch.ferf(line));
        assert_eq!(actual.status, expected.status, "{line}: {}", actual.stderr);
        if expected.status == Some(0) {
            assert_eq!(actual.stdout, expected.stdout, "{line}");
        } else {
            assert!(actual.stderr.starts_with("ferf: "), "{line}");
        }
    }
}

#[test]
fn a_missing_sample_field_is_reported_in_the_words_that_perf2bolt_matches() {
    let words = "Samples for 'cycles' event do not have ADDR attribute set. Cannot print 'addr' field.";
    Scratch::with(&story(false)).ferf("script -F pid,event,addr,ip").assert_failed(255, &[words]);
}

#[test]
fn another_users_recording_needs_force() {
    let Some(()) = ferf_testkit::root() else { return };
    let scratch = Scratch::with(&story(false));
    std::os::unix::fs::chown(scratch.path("perf.data"), Some(12345), None).unwrap();
    scratch.ferf("script").assert_failed(255, &["perf.data", "-f"]);
    assert!(scratch.ferf("script -f").ok().contains("shell"));
}

#[test]
fn verbose_names_build_ids_skipped_fields_the_cpuid_and_symbol_files() {
    let mut r = Recording::new(&[Event { name: "r1", kind: 4, ..Event::default() }], false);
    r.feature(9, |f| f.text("GenuineIntel,6,85,4"));
    r.feature(2, |f| f.u32(0).u16(USER).u16(52).i32(-1).raw(&[0xcd; 24]).raw(b"/made-up/a\0\0\0\0\0\0"));
    r.kernel_mmap([0x1000, 0x1000, 0x1000], "[kernel.kallsyms]_text").sample(KERNEL, at(7, 1), 0x1010, |f| f);
    let scratch = Scratch::with(&r);
    scratch.write("kallsyms", "0000000000001000 T _text\n");
    let (quiet, verbose) =
        (scratch.ferf("script --kallsyms kallsyms"), scratch.ferf("script --kallsyms kallsyms -v"));
    verbose.assert_said(&[
        &format!("build id event received for /made-up/a: {} [20]", "cd".repeat(20)),
        "Samples for 'r1' event do not have ADDR attribute set. Skipping 'addr' field.",
        "Using CPUID GenuineIntel,6,85,4",
        "Using kallsyms for symbols",
    ]);
    assert_eq!((quiet.stdout, quiet.stderr.as_str()), (verbose.stdout, ""));
}

#[test]
fn version_names_the_release_and_the_abilities() {
    let scratch = Scratch::new();
    assert!(scratch.ferf("--version").ok().starts_with(concat!("ferf version ", env!("CARGO_PKG_VERSION"))));
    assert!(scratch.ferf("version --build-options").ok().contains("zstd: [ on  ]"));
}
