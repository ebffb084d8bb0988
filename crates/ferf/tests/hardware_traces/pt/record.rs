//! `record`'s command lines, on a made-up machine whose tracer cannot be opened.

use ferf_testkit::scratch::{Ran, Scratch};

fn dry_run(options: &str) -> Ran {
    let scratch = Scratch::new();
    let tracer = "sys/bus/event_source/devices/intel_pt";
    for (file, text) in [
        ("type", "8"),
        ("caps/mtc_periods", "249"),
        ("caps/cycle_thresholds", "3"),
        ("format/cyc", "config:1"),
        ("format/tsc", "config:10"),
        ("format/mtc_period", "config:14-17"),
        ("format/cyc_thresh", "config:19-22"),
    ] {
        let path = scratch.path(&format!("{tracer}/{file}"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let line = format!("record --dry-run -o out {options}");
    let mut command = scratch.command(crate::FERF, &line);
    command.env("SYSFS_PATH", scratch.path("sys")).output().unwrap().into()
}

#[test]
fn magic_traces_line_is_accepted() {
    let event = "--timestamp --event=intel_pt/cyc=1,cyc_thresh=1,mtc_period=0/u";
    let rest = "--snapshot=e --kcore -m,1024 --control=fd:3,4 --switch-output=signal";
    dry_run(&format!("{event} --per-thread -t {} {rest}", std::process::id())).ok();
}

#[test]
fn mistakes_are_explained() {
    for (options, words) in [
        ("-e intel_pt/cyc,cyc_thresh=2/u", "choose among 0, 1"),
        ("-e intel_pt//u -S1M -m,4", "larger than the AUX area"),
        ("-e intel_pt//u -Sx", "expects a number"),
        ("-e intel_pt//u -S --overwrite", "--overwrite"),
        ("-e cpu-clock:u -S", "needs -e intel_pt//"),
    ] {
        dry_run(&format!("{options} true")).assert_failed(129, &[words]);
    }
}
