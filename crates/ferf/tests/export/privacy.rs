//! What is made of a recording shows no more, and to no more people, than it must.

use std::os::unix::fs::PermissionsExt;

use ferf_testkit::recording::{USER, at};
use ferf_testkit::scratch::Scratch;

use super::recordings::with_stacks;
use crate::FERF;

fn named(comm: &str) -> Scratch {
    let mut r = with_stacks();
    let words = ["ferf", "record", "--", "/opt/app", "--password=hunter2"];
    r.feature(11, |f| words.iter().fold(f.u32(5), |f, word| f.text(word)));
    r.comm(at(7, 1), comm).sample(USER, at(7, 2), 0x10, |f| f.counted(&[]));
    Scratch::with(&r)
}

#[test]
fn an_output_is_no_more_readable_than_its_recording_or_the_file_that_it_replaces() {
    let scratch = named("app");
    let chmod =
        |name, mode| std::fs::set_permissions(scratch.path(name), PermissionsExt::from_mode(mode)).unwrap();
    let make = |umask: &str| {
        let script = format!(
            "umask {umask}; for line in 'export --force out.db' 'export --force --format pprof out.pb' \
             'export --force --format parquet set' 'flamegraph -o out.svg'; do {FERF} $line; done
             stat -c %a out.* set/*/* | sort -u"
        );
        String::from_utf8(ferf_testkit::stdout_of(scratch.command("sh", "-ec").arg(script))).unwrap()
    };
    chmod("perf.data", 0o600);
    assert_eq!(make("022"), "600\n");
    chmod("perf.data", 0o644);
    assert_eq!(make("022"), "600\n");
    for (umask, mode) in [("022", "644\n"), ("027", "640\n")] {
        scratch.run("rm", "-r out.db out.pb out.svg set").ok();
        assert_eq!(make(umask), mode);
    }
}

#[test]
fn a_title_has_no_arguments() {
    let scratch = named("worker");
    for line in ["flamegraph -o out.svg", "export --format firefox -"] {
        let text = scratch.ferf(line).ok() + &std::fs::read_to_string(scratch.path("out.svg")).unwrap();
        assert!(
            !text.contains("hunter2") && (text.contains(">app · ") || text.contains("\"app\"")),
            "{line}"
        );
    }
}

#[test]
fn a_name_cannot_drive_a_terminal() {
    let (Some(script), scratch) = (ferf_testkit::tool("script"), named("a\x1b]0;b\x07\u{9b}c")) else {
        return;
    };
    for line in ["script", "script --show-task-events", "report --stdio"] {
        let shown =
            ferf_testkit::stdout_of(scratch.command(&script, "/dev/null -qec").arg(format!("{FERF} {line}")));
        let shown = String::from_utf8(shown).unwrap();
        assert!(shown.contains("a?]0;b??c") && !shown.contains('\x07'), "{line}: {shown:?}");
    }
}

#[test]
fn a_name_stays_one_cell_of_text() {
    for (name, cell) in [("=1+1", "'=1+1"), ("a\nb,c", "a.b.c"), ("-x", "'-x")] {
        let text = named(name).ferf("report --stdio -q -t , -F comm -g none --no-children").ok();
        assert_eq!(text.trim(), cell);
    }
}
