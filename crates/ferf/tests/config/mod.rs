//! `~/.perfconfig`.

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Ran, Scratch};

use crate::FERF;

fn with_stacks() -> Scratch {
    let mut r = Recording::new(&[Event { fields: CALLCHAIN, ..Event::default() }], false);
    for step in 1..=20 {
        r.events[0].period = step * step;
        r.sample(USER, at(7 + step as i32 % 2, step), 0x10 + step % 3, |f| {
            f.counted(&[CONTEXT_USER, 0x10 + step % 3, 0x100 + step % 5, 0x1000])
        });
    }
    Scratch::with(&r)
}

#[test]
fn reports_follow_them_as_perfs_do() {
    let (Some(perf), scratch) = (ferf_testkit::perf(), with_stacks()) else { return };
    let same = |options: &str| {
        let expected = scratch.run(&perf, &format!("report --stdio {options}")).ok();
        let actual = scratch.ferf(&format!("report --keep-unmapped {options}")).ok();
        assert_eq!(ferf_testkit::report::comparable(&expected), ferf_testkit::report::comparable(&actual));
        actual
    };
    let plain = same("-c :7");
    for settings in [
        "[report]\nchildren = false",
        "[report]\npercent-limit = 20\nsort_order = pid,sym",
        "[hist]\npercentage = relative\n[annotate]\nunknown = ignored",
        "[call-graph]\nprint-type = fractal\norder = callee\nthreshold = 30",
        "[call-graph]\nprint-type = flat\nprint-limit = 1",
    ] {
        scratch.write(".perfconfig", settings);
        assert_ne!(same("-c :7"), plain, "{settings}");
        same("--children -g graph,1,caller");
    }
}

#[test]
fn the_recorder_follows_them() {
    let (Some(()), scratch) = (ferf_testkit::may_record(), Scratch::new()) else { return };
    scratch
        .write(".perfconfig", "[call-graph]\nrecord-mode = dwarf\ndump-size = 4096\n[buildid]\ndir = cache");
    let attributes = |options: &str| {
        scratch.ferf(&format!("{options} -e cpu-clock --buildid-all -o perf.data true")).ok();
        scratch.ferf("evlist -v").ok()
    };
    assert!(attributes("record -g").contains("sample_stack_user: 4096"));
    assert!(scratch.path("cache/.build-id").is_dir() && !scratch.path(".debug").exists());
    assert!(!attributes("--buildid-dir other record").contains("CALLCHAIN"));
    assert!(scratch.path("other/.build-id").is_dir());
    for settings in ["[record]\nbuild-id = no-cache", "[buildid]\ndir = /dev/null"] {
        scratch.write(".perfconfig", settings);
        assert!(!attributes("record -g").contains("sample_stack_user") && !scratch.path(".debug").exists());
        if ferf_testkit::is_root() {
            assert!(attributes("sched record").contains("sched_switch") && !scratch.path(".debug").exists());
        }
    }
}

#[test]
fn a_mistake_is_named_with_its_line_and_a_way_out() {
    let scratch = with_stacks();
    scratch.write(".perfconfig", "[Call-Graph]\nPrint-Type = FLAT");
    assert_eq!(scratch.ferf("report").ok(), scratch.ferf("report -g flat").ok());
    scratch.write(".perfconfig", "[report]\r\n\r\nchildren = perhaps\r\n");
    scratch
        .ferf("report")
        .assert_failed(255, &[".perfconfig: line 3: report.children", "true or false", "PERF_CONFIG"]);
    for (variable, value) in [("PERF_CONFIG", "/dev/null"), ("PERF_CONFIG_NOGLOBAL", "1")] {
        Ran::from(scratch.command(FERF, "report").env(variable, value).output().unwrap()).ok();
    }
}

#[test]
fn scripts_stacks_stay_leaf_first() {
    let scratch = with_stacks();
    let plain = scratch.ferf("script").ok();
    scratch.write(".perfconfig", "[call-graph]\norder = caller");
    assert_eq!(scratch.ferf("script").ok(), plain);
}
