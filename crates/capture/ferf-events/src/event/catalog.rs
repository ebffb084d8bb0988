//! The events that a machine has.

use std::path::{Path, PathBuf};

use ferf_data::attr::{event_type, flag};
use ferf_data::{Attr, CpuSet};

use super::tracefs::Tracefs;
use super::{Event, Pmu, generic, names, vendor};
use crate::error::Result;
use crate::sys;

/// A machine's PMUs and tracepoints.
pub struct Catalog {
    sysfs: PathBuf,
    pub pmus: Vec<Pmu>,
    /// Whether `duration_time` and its like are events, as they are when counting.
    pub has_timers: bool,
    /// Why the vendor's tables, which the user has named, could not be used.
    pub table_fault: Option<String>,
}

/// The sorts of event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Hardware,
    Software,
    Cache,
    /// Named by a PMU's driver.
    Pmu,
    /// Named by the tables of the CPU's vendor.
    Vendor,
    /// Not an event but the way to write some: raw codes, a PMU's terms, breakpoints.
    Form,
    Tracepoint,
}

/// One line of `ferf list`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed {
    pub class: Class,
    /// What `-e` accepts for it.
    pub names: Vec<String>,
    pub pmu: String,
    /// The terms that a PMU's event stands for.
    pub encoding: Option<String>,
    pub description: Option<String>,
}

impl Listed {
    /// Whether one of its names fits a shell pattern or contains it, in any case.
    pub fn matches(&self, pattern: &str) -> bool {
        let pattern = pattern.to_lowercase();
        let mut names = self.names.iter().map(|name| name.to_lowercase());
        names.any(|name| {
            name.contains(&pattern)
                || name.split(':').chain([&*name]).any(|part| names::matches(&pattern, part))
        })
    }
}

impl Catalog {
    /// This machine's. As in perf, `SYSFS_PATH` overrides `/sys`.
    pub fn of_this_machine() -> Catalog {
        let mut catalog = Catalog::at(Path::new(&std::env::var_os("SYSFS_PATH").unwrap_or("/sys".into())));
        if let Some(folder) = std::env::var_os(vendor::TABLES).filter(|folder| !folder.is_empty()) {
            catalog.load_tables(folder.as_ref(), &vendor::cpu_id());
        } else if std::env::var_os("PERF_CPUID").is_none() || std::env::var_os("LIBPFM_FORCE_PMU").is_some() {
            // The library has its own way to be told of another CPU.
            catalog.pmus.iter_mut().for_each(Pmu::use_libpfm);
        }
        catalog
    }

    pub(super) fn load_tables(&mut self, folder: &Path, cpu_id: &str) {
        match vendor::load(folder, self, cpu_id) {
            // The cores come first.
            Ok(tables) => {
                self.pmus.iter_mut().zip(tables).for_each(|(pmu, events)| pmu.vendor_events = events.into())
            }
            Err(why) => self.table_fault = Some(format!("{}: {why}", vendor::TABLES)),
        }
    }

    /// Whether KVM hands Intel PT to a guest while it runs, so that the host cannot trace it.
    pub fn guests_own_tracer(&self) -> bool {
        crate::files::number(self.sysfs.join("module/kvm_intel/parameters/pt_mode")) == Some(1)
    }

    pub fn at(sysfs: &Path) -> Catalog {
        Catalog { sysfs: sysfs.to_owned(), pmus: Pmu::all(sysfs), has_timers: false, table_fault: None }
    }

    pub fn cores(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().filter(|pmu| pmu.is_core)
    }

    /// The PMUs of Arm SPE: one for each kind of core that has it.
    pub fn spe_pmus(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().filter(|pmu| pmu.name.starts_with("arm_spe"))
    }

    /// Whether the CPU's own counters can be used, which in a virtual machine they often cannot.
    pub fn has_counters(&self) -> bool {
        self.cores().any(|pmu| self.sysfs.join("bus/event_source/devices").join(&pmu.name).exists())
    }

    /// Each core's PMU, with the names of the events that its driver offers.
    pub fn events_of_cores(&self) -> Vec<(String, Vec<String>)> {
        self.cores().map(|pmu| (pmu.name.clone(), pmu.event_names())).collect()
    }

    /// Whether a core's event of this name counts for all of the core's hardware threads at once.
    pub fn counts_whole_cores(&self, event: &str) -> bool {
        self.cores().filter_map(|pmu| pmu.event(event)).any(|terms| terms.split(',').any(|it| it == "any=1"))
    }

    /// Whether `cpus` has, with each CPU, the other hardware threads of its core.
    pub fn are_whole_cores(&self, cpus: &CpuSet) -> bool {
        cpus.iter().all(|cpu| {
            let path = self.sysfs.join(format!("devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
            let siblings = crate::files::text(path).and_then(|list| CpuSet::from_list(&list));
            siblings.is_some_and(|siblings| siblings.iter().all(|sibling| cpus.contains(sibling)))
        })
    }

    /// Whether there are several kinds of core, each with its own PMU.
    pub fn is_hybrid(&self) -> bool {
        self.cores().count() > 1
    }

    /// The model of an Arm CPU.
    pub fn midr(&self, cpu: i32) -> Option<u64> {
        let path = self.sysfs.join(format!("devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"));
        crate::values::integer(&crate::files::text(path)?).ok()
    }

    pub(super) fn tracefs(&self) -> Result<Tracefs> {
        Tracefs::find(&self.sysfs)
    }

    /// `None` when none of `events` is a tracepoint.
    pub fn tracing_data(&self, events: &[Event]) -> Result<Option<Vec<u8>>> {
        events.iter().any(Event::is_tracepoint).then(|| self.tracefs()?.tracing_data(events)).transpose()
    }

    /// Every event but the tracepoints. A hardware event is listed only if it can be opened.
    pub fn events(&self) -> Vec<Listed> {
        let mut all = self.known_events();
        all.retain(|event| match generic::find(&event.names[0]) {
            Some((kind @ (event_type::HARDWARE | event_type::HW_CACHE), config)) => {
                let attr =
                    Attr { kind, config, flags: flag::DISABLED | flag::EXCLUDE_KERNEL, ..Attr::default() };
                sys::open_event(&attr, 0, -1, None, 0).is_ok()
            }
            _ => true,
        });
        let form = |pmu: &str, form: String| listed(Class::Form, pmu, vec![form]);
        for pmu in &self.pmus {
            let terms = pmu.term_names();
            if pmu.is_core && !terms.is_empty() {
                all.push(form(&pmu.name, "rNNN".into()));
            }
            if pmu.kind == event_type::BREAKPOINT {
                all.push(form(&pmu.name, "mem:<addr>[/len][:access]".into()));
            } else if !terms.is_empty() {
                all.push(form(&pmu.name, format!("{}/{}=N/", pmu.name, terms.join("=N,"))));
            }
        }
        all.sort();
        all.dedup_by(|a, b| a.names == b.names && (a.class != Class::Vendor || a.pmu == b.pmu));
        all
    }

    /// Every tracepoint, by name.
    pub fn tracepoints(&self) -> std::result::Result<Vec<Listed>, crate::Error> {
        let found = self.tracefs()?.matching("*", "*").into_iter();
        let mut all: Vec<_> = found
            .map(|(system, name)| listed(Class::Tracepoint, "tracepoint", vec![format!("{system}:{name}")]))
            .collect();
        all.sort();
        Ok(all)
    }

    fn known_events(&self) -> Vec<Listed> {
        let core = self.cores().next().map_or("cpu", |pmu| &pmu.name);
        let owned = |names: &&[&str]| names.iter().map(|&name| name.to_owned()).collect();
        let mut all: Vec<_> =
            generic::HARDWARE.iter().map(|names| listed(Class::Hardware, core, owned(names))).collect();
        all.extend(generic::SOFTWARE.iter().map(|names| listed(Class::Software, "software", owned(names))));
        all.extend(generic::cache_names().map(|name| listed(Class::Cache, core, vec![name])));
        for pmu in &self.pmus {
            all.extend(pmu.event_names().into_iter().map(|name| Listed {
                encoding: pmu.event(&name),
                ..listed(Class::Pmu, &pmu.name, vec![format!("{}/{name}/", pmu.name)])
            }));
            all.extend(pmu.vendor_events().iter().map(|event| Listed {
                encoding: Some(event.encoding.clone()),
                description: Some(event.description.clone()),
                ..listed(Class::Vendor, &pmu.name, vec![event.name.clone()])
            }));
        }
        all
    }

    /// Says that there is no such event, and what may have been meant.
    pub(super) fn unknown(&self, wanted: &str) -> String {
        let events = self.known_events().into_iter().chain(self.tracepoints().unwrap_or_default());
        let of_pmus = self.pmus.iter().flat_map(|pmu| [pmu.event_names(), vec![pmu.name.clone()]].concat());
        let nearest = names::nearest(wanted, events.flat_map(|event| event.names).chain(of_pmus));
        let advice = if !nearest.is_empty() {
            format!("did you mean {}?", nearest.join(", "))
        } else if let Some(fault) = &self.table_fault {
            format!("{fault}.")
        } else if wanted.contains(['.', '_']) && self.cores().all(|pmu| pmu.vendor_events().is_empty()) {
            format!(
                "for vendors' names, install libpfm4; for a newer CPU, set {} to a copy of github.com/intel/perfmon or \
                 github.com/ARM-software/data; or give the code from the CPU's manual: cpu/event=N,umask=N/.",
                vendor::TABLES
            )
        } else {
            "nothing has a similar name.".into()
        };
        format!("this machine has no `{wanted}`; {advice} See `ferf list`.")
    }
}

fn listed(class: Class, pmu: &str, names: Vec<String>) -> Listed {
    Listed { class, names, pmu: pmu.to_owned(), encoding: None, description: None }
}
