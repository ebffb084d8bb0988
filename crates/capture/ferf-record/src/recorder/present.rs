//! The records with which an output begins: how it was recorded, and what was there before.

use std::collections::BTreeSet;

use ferf_data::attr::flag;
use ferf_data::kind;
use ferf_data::write::Batch;

use super::Setup;
use crate::error::Result;
use crate::files;
use crate::processes::descendants;
use crate::synthesize::{self, Tasks};
use crate::target::Scope;

/// Writes a batch and empties it.
pub type Store<'a> = &'a mut dyn FnMut(&mut Batch) -> Result<()>;

/// `waiting` is the command, if it has yet to start.
pub fn opening(setup: &Setup, waiting: Option<i32>, store: Store) -> Result<()> {
    let options = &setup.options;
    let mut batch = Batch::new(&setup.opened.events[0].attr);
    if let Some(conversion) = &setup.time_conversion {
        batch.time_conversion(conversion);
    }
    batch.id_index(&setup.opened.id_index());
    if let Some(trace) = &options.aux_trace {
        batch.aux_info(trace.format, &crate::pt::with_clock(trace, setup.time_conversion.as_ref()));
    }
    batch.thread_map(&setup.target.threads);
    batch.cpu_map(&setup.target.cpus);
    if !describes_last(setup) {
        describe(setup, &mut batch, waiting.is_none(), store)?;
    }
    if let Some(pid) = waiting {
        Tasks::new(all_flags(setup), false).name(&mut batch, pid, pid);
    }
    batch.marker(kind::FINISHED_INIT);
    store(&mut batch)
}

/// Whether what is there is described at an output's end, and not at its start.
pub fn describes_last(setup: &Setup) -> bool {
    setup.options.synthesize_last || setup.options.overwrite
}

/// Describes the kernel and the tasks as they are now.
pub fn describe(setup: &Setup, batch: &mut Batch, command_runs: bool, store: Store) -> Result<()> {
    let options = &setup.options;
    if setup.opened.events.iter().any(|event| !event.attr.has(flag::EXCLUDE_KERNEL)) {
        synthesize::kernel(batch, options, setup.notify);
        if !options.no_bpf_events {
            synthesize::programs(batch);
        }
    }
    if options.all_cgroups && options.synthesis.cgroups {
        synthesize::cgroups(batch);
    }
    let mut tasks = Tasks::new(all_flags(setup), options.synthesis.mappings);
    let processes = match setup.target.scope {
        _ if !options.synthesis.tasks => Vec::new(),
        Scope::Cpus => files::numbered("/proc", ""),
        Scope::Command if !command_runs => Vec::new(),
        // By now there may be children and threads that earlier parts saw being born.
        Scope::Command => descendants(&setup.target.threads),
        Scope::Threads if options.tids.is_empty() && command_runs && options.switch.is_some() => {
            descendants(&options.pids)
        }
        Scope::Threads => {
            let members = setup.target.threads.iter().filter_map(|&tid| Some((Tasks::family(tid)?.0, tid)));
            let threads: BTreeSet<_> =
                members.flat_map(|(pid, tid)| [(pid, false, pid), (pid, tid != pid, tid)]).collect();
            threads.into_iter().for_each(|(pid, _, tid)| tasks.thread(batch, pid, tid));
            Vec::new()
        }
    };
    for pid in processes {
        tasks.process(batch, pid);
        if batch.bytes().len() > 1 << 16 {
            store(batch)?;
        }
    }
    store(batch)
}

fn all_flags(setup: &Setup) -> u64 {
    setup.opened.events.iter().fold(0, |flags, event| flags | event.attr.flags)
}
