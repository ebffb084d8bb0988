//! The kernel's refusals in words that name the setting, its value and the fix.

use std::io;

use ferf_data::attr::{event_type, flag, sample_type as field};

use super::RingOptions;
use crate::event::Event;
use crate::{Error, sys};

pub fn of_event(event: &Event, records_cpus: bool, error: &io::Error) -> String {
    if let Some(why) = super::seccomp::refusal() {
        return format!("cannot open {}: {why}", event.name);
    }
    let attr = &event.attr;
    let why = match error.raw_os_error().unwrap_or(0) {
        libc::EACCES | libc::EPERM => permission(event, records_cpus),
        libc::ENOENT | libc::ENODEV | libc::ENXIO => {
            "this machine does not have it (virtual machines often have no PMU); see `ferf list`".into()
        }
        libc::EMFILE => format!(
            "each event takes a file for each CPU and thread, and `ulimit -Hn` is {}; raise it, or record fewer",
            sys::raise_file_limit()
        ),
        libc::EXDEV => "its PMU is on none of the chosen CPUs; change -C".into(),
        libc::ENOSYS => "this kernel was built without CONFIG_PERF_EVENTS".into(),
        libc::EBUSY => "another profiler holds the PMU; stop it first".into(),
        libc::ENOSPC if attr.kind == event_type::BREAKPOINT => {
            "the CPU has no free breakpoint; set fewer".into()
        }
        libc::EOVERFLOW => format!(
            "kernel.perf_event_max_stack is {}; ask for fewer frames",
            sys::setting("perf_event_max_stack").unwrap_or(0)
        ),
        libc::EOPNOTSUPP if attr.samples(field::BRANCH_STACK) => {
            "its PMU keeps no branch records; leave out -b, -j and --call-graph lbr".into()
        }
        libc::EOPNOTSUPP if attr.precise_ip() > 0 && !event.most_precise => {
            "its PMU is not that precise; use fewer `p` modifiers, or `P`".into()
        }
        libc::EOPNOTSUPP => "its PMU cannot take such samples; try -e cpu-clock".into(),
        libc::EINVAL if attr.kind == event_type::BREAKPOINT => {
            "the CPU cannot watch that; align the address to the length, and use w, rw or x".into()
        }
        libc::EINVAL => "the kernel calls it invalid; its PMU may count but not sample, or only for whole \
                         CPUs (-a), or the kernel may be too old for an option"
            .into(),
        _ => error.to_string(),
    };
    format!("cannot open {}: {why}", event.name)
}

fn permission(event: &Event, records_cpus: bool) -> String {
    let attr = &event.attr;
    let (what, needed) = if event.is_tracepoint() && attr.samples(field::RAW) {
        ("recording tracepoints", -1)
    } else if records_cpus || event.is_everywhere {
        ("recording whole CPUs", 0)
    } else if !attr.has(flag::EXCLUDE_KERNEL) || attr.samples(field::PHYS_ADDR) {
        ("recording the kernel", 1)
    } else {
        ("recording", 2)
    };
    match sys::setting("perf_event_paranoid") {
        _ if attr.has(flag::NAMESPACES) && !sys::is_privileged() => {
            "--namespaces needs CAP_PERFMON; run as root".into()
        }
        Some(level) if level > needed && !sys::is_privileged() => format!(
            "permission denied: kernel.perf_event_paranoid is {level}, and {what} needs {needed} or less. \
             Run `sudo sysctl kernel.perf_event_paranoid={needed}`, or run ferf as root or with CAP_PERFMON"
        ),
        level => format!(
            "permission denied, although kernel.perf_event_paranoid ({}) allows it. The process may be another \
             user's (run as root), or a security module may forbid perf_event_open",
            level.unwrap_or(0)
        ),
    }
}

/// Only a command that was given `-m` is sure to have it.
pub fn of_mapping(bytes: usize, options: &RingOptions, error: &io::Error) -> Error {
    let size = bytes >> 10;
    let was_chosen = options.pages.is_some() || options.aux_size.is_some();
    let remedy = if was_chosen { "Pass a smaller -m" } else { "Stop another recorder" };
    match error.raw_os_error() {
        Some(libc::EPERM) => Error::short_of_memory(format_args!(
            "cannot lock a ring buffer of {size} KiB: kernel.perf_event_mlock_kb is {} for each CPU, shared by \
             all of a user's recorders, and `ulimit -l` adds {} KiB. {remedy}, or raise either limit",
            sys::setting("perf_event_mlock_kb").unwrap_or(0),
            sys::locked_memory_limit() >> 10
        )),
        Some(libc::ENOMEM) => {
            Error::short_of_memory(format_args!("cannot map a ring buffer of {size} KiB: {error}. {remedy}"))
        }
        _ => Error::new(format_args!("cannot map a ring buffer of {size} KiB: {error}. {remedy}")),
    }
}
