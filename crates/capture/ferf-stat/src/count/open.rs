//! Opens one counter on each of its CPUs and threads.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use ferf_data::attr::flag;

use super::switches::SchedulerEvent;
use ferf_events::error::{Doing, Result};
use ferf_events::event::{Event, set};
use ferf_events::kernel::{Fallbacks, open_cgroup, refusal_of_event};
use ferf_events::sys::{self, EventFile};
use ferf_events::target::{ANY, Scope, Target};
use ferf_events::{Error, Notice, Notify};

/// One event on one CPU and thread.
pub(super) struct Instance {
    pub file: EventFile,
    pub cpu: i32,
    pub tid: i32,
}

/// An event as the kernel took it, or why it did not.
#[derive(Default)]
pub(super) struct Open {
    pub event: Event,
    /// Whether it is switched on and off itself, and not through a leader.
    pub leads: bool,
    pub refusal: Option<String>,
    /// Set if it happens only in the kernel but had to be confined to user code. Its times hold; its value does not.
    pub unseen: Option<SchedulerEvent>,
    pub instances: Vec<Instance>,
}

/// An event that the machine lacks is returned with the reason. One that is forbidden is an error.
pub(super) fn open_event(
    mut event: Event,
    target: &Target,
    leaders: Option<&[Instance]>,
    starts_at_exec: bool,
    notify: Notify,
) -> Result<Open> {
    let leads = leaders.is_none();
    if event.source.timer.is_some() {
        return Ok(Open { event, ..Open::default() });
    }
    let counts_cpus = target.scope == Scope::Cpus || event.source.is_uncore;
    set(&mut event.attr.flags, flag::DISABLED, leads);
    set(&mut event.attr.flags, flag::ENABLE_ON_EXEC, leads && starts_at_exec && !counts_cpus);
    let cgroup = event.cgroup.as_deref().map(open_cgroup).transpose()?;
    let fallbacks = Fallbacks::new(counts_cpus);
    let asked = event.clone();
    let mut has_raised_limit = false;
    loop {
        let error = match open_instances(&event, target, leaders, cgroup.as_ref()) {
            Ok(instances) => {
                set_filter(&event, &instances)?;
                let was_confined =
                    event.attr.has(flag::EXCLUDE_KERNEL) && !asked.attr.has(flag::EXCLUDE_KERNEL);
                let unseen = SchedulerEvent::of(&event.attr).filter(|_| was_confined);
                if unseen.is_some() {
                    // What is shown for it will not be of user code alone.
                    event.name = asked.name;
                }
                return Ok(Open { event, leads, refusal: None, unseen, instances });
            }
            Err(error) => error,
        };
        let errno = error.raw_os_error().unwrap_or(0);
        if errno == libc::EMFILE && !std::mem::replace(&mut has_raised_limit, true) {
            sys::raise_file_limit();
            continue;
        }
        // No clock may stand in for cycles here, and a tracepoint without the kernel would count nothing.
        let may_change = matches!(errno, libc::EACCES | libc::EOPNOTSUPP) && !event.is_tracepoint();
        if may_change && let Some(change) = fallbacks.next(&mut event, errno) {
            notify(Notice::Detail(format!("{}: {change}", event.name)));
            continue;
        }
        let refusal = refusal_of_event(&event, counts_cpus, &error);
        return match errno {
            libc::ENOENT | libc::ENODEV | libc::ENXIO | libc::EINVAL | libc::EOPNOTSUPP | libc::EXDEV => {
                notify(Notice::Detail(refusal.clone()));
                Ok(Open { event, refusal: Some(refusal), ..Open::default() })
            }
            _ => Err(Error::new(refusal)),
        };
    }
}

fn open_instances(
    event: &Event,
    target: &Target,
    leaders: Option<&[Instance]>,
    cgroup: Option<&File>,
) -> io::Result<Vec<Instance>> {
    let places: Vec<(i32, i32, Option<&EventFile>)> = match (leaders, &event.cpus) {
        (Some(leaders), _) => {
            leaders.iter().map(|leader| (leader.cpu, leader.tid, Some(&leader.file))).collect()
        }
        // An uncore PMU cannot follow a thread, so it counts the whole machine meanwhile.
        (None, Some(own)) if event.source.is_uncore && target.cpus == [ANY] => {
            own.iter().map(|cpu| (cpu, ANY, None)).collect()
        }
        (None, Some(own)) if event.source.is_opened_by_cpu && target.cpus == [ANY] => {
            let cpus = target.online.iter().filter(|&&cpu| own.contains(cpu));
            cpus.flat_map(|&cpu| target.threads.iter().map(move |&tid| (cpu, tid, None))).collect()
        }
        (None, own) => {
            let counts_on = |&&cpu: &&i32| cpu == ANY || own.as_ref().is_none_or(|own| own.contains(cpu));
            let cpus = target.cpus.iter().filter(counts_on);
            cpus.flat_map(|&cpu| target.threads.iter().map(move |&tid| (cpu, tid, None))).collect()
        }
    };
    if places.is_empty() {
        return Err(io::Error::from_raw_os_error(libc::EXDEV));
    }
    let mut instances = Vec::new();
    for (cpu, tid, leader) in places {
        let (pid, flags) = cgroup.map_or((tid, 0), |cgroup| (cgroup.as_raw_fd(), sys::PID_IS_CGROUP));
        match sys::open_event(&event.attr, pid, cpu, leader, flags) {
            Ok(file) => instances.push(Instance { file, cpu, tid }),
            // A thread may end at any time.
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(instances)
}

fn set_filter(event: &Event, instances: &[Instance]) -> Result<()> {
    let Some(filter) = &event.filter else { return Ok(()) };
    let set = instances.iter().try_for_each(|instance| instance.file.set_filter(filter));
    set.doing(format_args!(
        "filter {} by \"{filter}\" (its fields are in /sys/kernel/tracing/events/{}/format)",
        event.name,
        event.name.replace(':', "/")
    ))
}
