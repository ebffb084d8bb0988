//! What each command says under a seccomp filter.

use ferf_testkit::machines::{SKYLAKE, sysfs};
use ferf_testkit::scratch::Ran;

use super::users::{Shared, User, users};

fn with_filter() -> Option<Shared> {
    let shared = Shared::new()?;
    shared.compile(include_str!("filtered.c"), "-o filtered")?;
    Some(shared)
}

#[test]
fn every_command_names_the_filter_and_no_setting() {
    let Some(shared) = with_filter() else { return };
    let machine = sysfs(SKYLAKE);
    shared.0.run("chmod", &format!("-R a+rX {}", machine.path().display())).ok();
    for line in [
        "record -o /dev/null true",
        "record -a -o /dev/null true",
        "flamegraph -- true",
        "flamegraph --wall -- true",
        "top --stdio --refreshes 1",
        "stat true",
        "stat -a true",
        "stat -e sched:sched_switch true",
        "compare true true",
        "list",
        "mem record -o /dev/null true",
        "sched record -o /dev/null true",
    ] {
        for user in users() {
            for errno in [libc::EPERM, libc::ENOSYS] {
                let mut command = shared.command(user, "filtered", &format!("{errno} ./ferf {line}"));
                if line.starts_with("mem") {
                    command.env("SYSFS_PATH", machine.path());
                }
                let Ran { status, stderr, .. } = command.output().unwrap().into();
                let what = format!("`{line}` as {user:?}, with error {errno}: {stderr}");
                assert!(stderr.contains("seccomp filter") && stderr.contains("--cap-add PERFMON"), "{what}");
                assert!(!stderr.contains("paranoid") && !stderr.contains("CONFIG_"), "{what}");
                assert_eq!(status == Some(0), line == "list", "{what}");
            }
        }
    }
}

#[test]
fn a_filter_that_allows_events_is_not_blamed() {
    let Some(shared) = with_filter() else { return };
    let filtered = |line: &str| {
        Ran::from(shared.command(User::Ordinary, "filtered", &format!("0 ./ferf {line}")).output().unwrap())
    };
    let denied = filtered("stat -a true");
    denied.assert_failed(1, &["perf_event_paranoid=0"]);
    for ran in [denied, filtered("list"), filtered("stat -p 1 true")] {
        assert!(!ran.stderr.contains("seccomp"), "{}", ran.stderr);
    }
}
