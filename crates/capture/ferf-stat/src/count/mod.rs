//! The kernel's side: opening counters, running the command and taking readings.

mod cores;
mod counters;
mod groups;
mod open;
mod run;
mod switches;
mod unseen;

use std::ffi::OsString;
use std::process::ExitStatus;

pub use self::counters::{Counter, Reading};
use self::groups::Groups;
pub use self::run::{Counts, Run, Timing};
use ferf_events::error::{Doing, Result};
use ferf_events::event::{self, Catalog, Event};
use ferf_events::target::{ANY, Scope, Target};
use ferf_events::{Error, Notify, files};
use ferf_record::Control;
use ferf_record::Options;
use ferf_record::{Program, Workload};
use ferf_record::{Signal, Signals};

/// Events and a target that have been checked, ready to be counted any number of times.
///
/// It holds the process's signals while it lives, so make it before starting any thread.
pub struct Counting<'a> {
    options: &'a Options,
    notify: Notify<'a>,
    target: Target,
    groups: Groups,
    control: Control,
    signals: Signals,
    stopped_by: Option<Signal>,
}

impl<'a> Counting<'a> {
    /// Of `options` it uses the target, the events, `delay` and `control`. With `per_thread`, counting every CPU
    /// means counting each thread that now exists. `only_pmu` leaves out the events of that PMU's alternatives.
    /// Each of `together` names hardware events that are to be counted at the same moments, if they can be.
    pub fn new(
        options: &'a Options,
        mut catalog: Catalog,
        only_pmu: Option<&str>,
        together: &[Vec<&str>],
        notify: Notify<'a>,
    ) -> Result<Counting<'a>> {
        catalog.has_timers = true;
        let mut events = catalog.resolve_all(&options.events)?;
        confine(&mut events, &options.cgroups)?;
        events.iter_mut().for_each(|event| counters::configure(event, options));
        let mut groups = Groups::new(events);
        if let Some(name) = only_pmu {
            keep_pmu(&mut groups, &catalog, name)?;
        }
        together.iter().for_each(|names| groups.join(names));
        cores::do_without_extended_types(&mut groups);
        groups.split_oversized(notify);

        let mut target = ferf_record::target::choose(
            &Options {
                per_thread: false,
                pids: ferf_record::selected_processes(options)?,
                ..options.clone()
            },
            notify,
        )?;
        if target.scope == Scope::Cpus && options.per_thread {
            let threads_of = |pid| files::numbered(format!("/proc/{pid}/task"), "");
            target.threads = files::numbered("/proc", "").into_iter().flat_map(threads_of).collect();
        }
        if target.threads != [ANY] {
            target.cpus = vec![ANY];
            if catalog.is_hybrid() {
                cores::add_clocks(&mut groups, &catalog);
            }
        }
        let control = Control::open(options.control.as_ref())?;
        let signals = Signals::hold().doing("take over signals")?;
        Ok(Counting { options, notify, target, groups, control, signals, stopped_by: None })
    }

    /// The signal, such as Ctrl-C's, that has asked the program to end.
    pub fn stopped_by(&mut self) -> Option<i32> {
        while let Some(signal) = self.signals.next() {
            if signal.is_stopping() {
                self.stopped_by.get_or_insert(signal);
            }
        }
        self.stopped_by.map(|signal| signal.number)
    }

    /// Runs a shell command without counting it. `None` means that a signal stopped the wait.
    pub fn shell(&mut self, command: &str) -> Result<Option<ExitStatus>> {
        let words = ["/bin/sh", "-c", command].map(OsString::from);
        let mut shell = Workload::fork(&Program::new(&words, &[], false)?, &self.signals)?;
        self.signals.watch_group();
        shell.start()?;
        shell.await_end(&mut self.signals, &mut self.stopped_by, "", &|_| {})?;
        Ok(shell.status().filter(|_| self.stopped_by.is_none()))
    }
}

/// Gives each event in turn its cgroup. A single name is for all of them, and an empty one confines nothing.
fn confine(events: &mut [Event], cgroups: &[String]) -> Result<()> {
    if cgroups.len() > events.len() {
        return Err(Error::usage("-G names more cgroups than there are events"));
    }
    for (index, event) in events.iter_mut().enumerate() {
        let name = cgroups.get(if cgroups.len() == 1 { 0 } else { index });
        event.cgroup = name.filter(|name| !name.is_empty()).cloned();
    }
    Ok(())
}

/// Drops the events of other cores if `name` is a core's PMU, and otherwise those of other uncore PMUs.
fn keep_pmu(groups: &mut Groups, catalog: &Catalog, name: &str) -> Result<()> {
    let is_meant = |pmu: &&event::Pmu| pmu.answers_to(name) || pmu.name.strip_prefix("cpu_") == Some(name);
    let meant = Vec::from_iter(catalog.pmus.iter().filter(is_meant));
    let Some(first) = meant.first() else {
        let known = Vec::from_iter(catalog.pmus.iter().map(|pmu| pmu.name.as_str())).join(", ");
        return Err(Error::usage(format_args!("no PMU is called `{name}`; there are {known}")));
    };
    let is_alternative = |event: &Event| {
        let is_alike = if first.is_core { event.source.is_core } else { event.source.is_uncore };
        is_alike && meant.iter().all(|pmu| pmu.name != event.source.pmu)
    };
    for group in &mut groups.members {
        group.retain(|&index| !is_alternative(&groups.events[index]));
    }
    groups.members.retain(|group| !group.is_empty());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use ferf_events::EventList;
    use ferf_testkit::machines::{ALDER_LAKE, sysfs};

    #[test]
    fn one_kind_of_core_can_be_chosen() {
        let folder = sysfs(ALDER_LAKE);
        let catalog = Catalog::at(folder.path());
        let events = catalog.resolve(&EventList { text: "cycles,cs".into(), filters: Vec::new() }).unwrap();
        let mut groups = Groups::new(events);
        keep_pmu(&mut groups, &catalog, "atom").unwrap();
        let leaders = groups.members.iter().map(|group| &groups.events[group[0]].name);
        assert_eq!(Vec::from_iter(leaders), ["cpu_atom/cycles/", "cs"]);
        assert!(keep_pmu(&mut groups, &catalog, "big").unwrap_err().to_string().contains("cpu_core"));
    }
}
