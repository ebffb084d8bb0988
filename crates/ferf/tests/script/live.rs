//! Recordings that perf makes here and now, so that the binaries and the kernel are at hand.

use std::path::PathBuf;

use ferf_testkit::scratch::{Scratch, with_vdso_last};
use ferf_testkit::script::Excuse::*;
use ferf_testkit::script::{Excuses, frame_address};

/// What the call chains of [`record`] may need. It has ten processes, and none has frame pointers.
pub const IN_CHAINS: Excuses = &[(Stub, 30), (Boundary, 30), (DroppedChain, 5)];

/// Records a shell that forks, execs, computes and sleeps. Tracepoints and `-a` need root.
pub fn record(options: &str) -> Option<(PathBuf, Scratch)> {
    ferf_testkit::may_record()?;
    if options.split(' ').any(|word| word == "-a" || word.starts_with("sched:") || word.starts_with("kmem:"))
    {
        ferf_testkit::root()?;
    }
    let perf = ferf_testkit::perf()?;
    let scratch = Scratch::new();
    scratch.write(
        "work.sh",
        "for i in 1 2 3; do head -c 6000000 /dev/zero | sha256sum >/dev/null; sleep 0.01; done\n",
    );
    // Linux 7.3 refuses an ordinary user's request for the kernel's part of a call chain.
    let chains = if options.contains(" -g") && !ferf_testkit::is_root() { "--user-callchains" } else { "" };
    scratch.run(&perf, &format!("{options} {chains} -o perf.data -- sh work.sh")).ok();
    Some((perf, scratch))
}

#[test]
fn the_lines_that_other_tools_run_print_as_in_perf() {
    let Some((perf, scratch)) = record("record -e cpu-clock -F 4000 -g --sample-cpu -d") else { return };
    let scratch = scratch.excusing(IN_CHAINS);
    let text = scratch.same(&perf, "script --no-inline");
    let has_kernel = text.contains("do_syscall_64+0x") || text.contains("el0_svc+0x");
    assert!(has_kernel == ferf_testkit::is_root() && text.contains("/sha256sum)"), "{text}");
    // ferf names a return address at a boundary after the call before it. Only the text with offsets shows why.
    let by_perf = scratch.run(&perf, "script --no-inline").ok();
    let differing = by_perf.lines().zip(text.lines()).filter(|(theirs, ours)| theirs != ours);
    let at_boundaries: Vec<_> = differing.filter_map(|(theirs, _)| frame_address(theirs)).collect();
    scratch.same_after(&perf, "script -F comm,pid,tid,cpu,time,event,ip,sym,dso,trace --no-inline", |text| {
        text.split_inclusive('\n')
            .filter(|line| frame_address(line).is_none_or(|address| !at_boundaries.contains(&address)))
            .collect()
    });
    let pid = text.split_whitespace().nth(1).unwrap();
    for line in [
        "script --force --no-inline -i perf.data",
        "script --header --no-inline",
        "script -F +pid --no-inline",
        "script --show-mmap-events -F comm,pid",
        &format!("script --show-mmap-events -F ip,brstack --pid {pid} --no-inline"),
        "script -F pid,time,ip,brstack -F -sym --no-inline",
        "script -D --no-inline",
        "script -F pid,event,addr,ip -f -i perf.data --no-inline",
        "script --show-mmap-events --no-itrace -f -i perf.data --no-inline",
        "script --fields time,event,ip,sym,dso --input perf.data -G",
        "script -F +dsoff --no-inline --no-demangle",
        "script -G --dsos sha256sum,[kernel.kallsyms] -c sha256sum",
        "script --header-only -I",
        "evlist -v",
        "buildid-list -k",
        "buildid-list -i /bin/sh",
    ] {
        assert!(!scratch.same(&perf, line).is_empty(), "{line}");
    }
    assert!(scratch.same_after(&perf, "buildid-list", with_vdso_last).contains("/sha256sum\n"));
}

#[test]
fn tracepoints_and_side_band_events_print_as_in_perf() {
    let events = "-e sched:sched_switch -e sched:sched_process_exec -e kmem:kmalloc -e page-faults";
    let options = format!("record -g -d --switch-events --namespaces --all-cgroups -k monotonic {events}");
    let Some((perf, scratch)) = record(&options) else { return };
    let scratch = scratch.excusing(IN_CHAINS);
    let flags = "--show-task-events --show-switch-events --show-namespace-events --show-cgroup-events --show-bpf-events";
    assert!(scratch.same(&perf, &format!("script --no-inline {flags}")).contains("prev_comm="));
    for line in [
        "script -G -F +tod,+cgroup,+addr",
        "script -F trace:comm,trace -F sw:",
        "evlist --trace-fields",
        "script --header-only",
    ] {
        scratch.same(&perf, line);
    }
}

#[test]
fn each_form_that_perf_writes_prints_as_in_perf() {
    for form in ["--threads", "--threads -z", "-z", "--no-buildid-mmap", "--intr-regs --user-regs"] {
        let Some((perf, scratch)) = record(&format!("record -e cpu-clock -F 4000 {form}")) else { return };
        let scratch = scratch.excusing(&[(Stub, 3)]);
        let registers = if form.contains("regs") { "-F +iregs,+uregs" } else { "" };
        assert!(
            scratch.same(&perf, &format!("script --show-mmap-events {registers}")).contains("cpu-clock"),
            "{form}"
        );
        scratch.same_after(&perf, "buildid-list --with-hits", with_vdso_last);
    }
}

#[test]
fn a_pipe_with_tracepoints_prints_as_in_perf() {
    let Some(()) = ferf_testkit::root() else { return };
    let Some((perf, scratch)) = record("record -e cpu-clock") else { return };
    let scratch = scratch.excusing(IN_CHAINS);
    let piped =
        scratch.command(&perf, "record -g -e sched:sched_switch -o - sh work.sh").output().unwrap().stdout;
    scratch.write("pipe", &piped);
    // From a pipe, perf's frames have no offsets and binaries unless they are asked for.
    let text = scratch.same(&perf, "script --no-inline -i pipe -F +ip,+sym,+symoff,+dso");
    assert!(text.contains("next_comm="));
    assert_eq!(scratch.ferf_fed("script --no-inline -i -", &piped).ok(), text);
    assert!(scratch.ferf("evlist -i pipe").ok().starts_with("sched:sched_switch\n"));
}

#[test]
fn counts_from_stat_record_print_as_in_perf() {
    for options in ["", "-a -I 20"] {
        let Some((perf, scratch)) = record(&format!("stat record -e task-clock,page-faults {options}"))
        else {
            return;
        };
        // perf refuses its own file, but not its pipe.
        assert!(scratch.ferf("script").ok().contains("page-faults"));
        let line = format!("stat record -e task-clock,page-faults {options} -o - sh work.sh");
        scratch.write("perf.data", scratch.command(&perf, &line).output().unwrap().stdout);
        assert!(scratch.same(&perf, "script").contains("page-faults"));
    }
}

#[test]
fn a_running_process_in_another_mount_namespace_is_resolved_under_its_own_root() {
    let (Some(perf), Some(()), Some(cc), Some(unshare)) =
        (ferf_testkit::perf(), ferf_testkit::root(), ferf_testkit::tool("cc"), ferf_testkit::tool("unshare"))
    else {
        return;
    };
    let scratch = Scratch::new();
    scratch.write("spin.c", "#include <stdio.h>\n#include <unistd.h>\nint main(void) { puts(\"ready\"); fflush(stdout); alarm(120); for (;;); }\n");
    scratch.run(cc, "spin.c -o spin").ok();
    scratch
        .write("enter.sh", "mkdir inner && mount -t tmpfs none inner && mv spin inner/ && exec inner/spin\n");
    let mut child =
        scratch.command(unshare, "--mount sh enter.sh").stdout(std::process::Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0; 5]).unwrap();
    let recorded =
        scratch.run(&perf, &format!("record -N -o perf.data -e cpu-clock:u -p {} -- sleep 0.5", child.id()));
    let ran = scratch.ferf("script -F ip,sym,dso");
    child.kill().and_then(|()| child.wait()).unwrap();
    recorded.ok();
    assert!(ran.ok().contains(&format!(" main ({})", scratch.path("inner/spin").display())));
}
