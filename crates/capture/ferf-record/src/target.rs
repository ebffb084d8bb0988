//! Chooses the threads and CPUs that the options mean.

use ferf_data::CpuSet;
pub use ferf_events::target::{ANY, Scope, Target};

use crate::error::Result;
use crate::{Error, Notice, Notify, Options, files};

pub fn choose(options: &Options, notify: Notify) -> Result<Target> {
    let warn = |text: &str| notify(Notice::Warning(text.into()));
    let list = files::text("/sys/devices/system/cpu/online").and_then(|list| CpuSet::from_list(&list));
    let list =
        list.ok_or_else(|| Error::new("cannot read /sys/devices/system/cpu/online; mount sysfs on /sys"))?;
    let online: Vec<_> = list.iter().collect();
    let mut target = Target { scope: Scope::Command, threads: Vec::new(), cpus: online.clone(), online };

    let names_cpus = options.all_cpus || options.cpus.is_some();
    if !options.pids.is_empty() || !options.tids.is_empty() {
        if names_cpus {
            warn("-p and -t override -a and -C");
        }
        (target.scope, target.threads) = (Scope::Threads, threads(options)?);
    } else if names_cpus || options.command.is_empty() {
        (target.scope, target.threads) = (Scope::Cpus, vec![ANY]);
        if let Some(cpus) = &options.cpus {
            if let Some(cpu) = cpus.iter().find(|&cpu| !list.contains(cpu)) {
                return Err(Error::new(format_args!("CPU {cpu} is not online; choose among {list}")));
            }
            target.cpus = cpus.iter().collect();
        }
    }
    if options.per_thread && target.scope == Scope::Cpus {
        warn("-a and -C override --per-thread");
    } else if options.per_thread {
        target.cpus = vec![ANY];
    }
    Ok(target)
}

fn threads(options: &Options) -> Result<Vec<i32>> {
    let mut threads = Vec::new();
    for &id in options.pids.iter().chain(&options.tids) {
        let of_process = files::numbered(format!("/proc/{id}/task"), "");
        threads.extend(if options.pids.contains(&id) { of_process } else { vec![id] });
    }
    if threads.is_empty() {
        return Err(Error::new("the chosen processes have ended"));
    }
    threads.sort_unstable();
    threads.dedup();
    Ok(threads)
}
