//! Opens each event on each of its CPUs and threads.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::sync::Arc;

use ferf_data::Attr;
use ferf_data::attr::{flag, read_format, sample_type, software};
use ferf_data::feature::EventDescription;
use ferf_data::sideband::IdEntry;

use super::fallback::Fallbacks;
use super::sizing::Sizes;
use super::{Ring, RingOptions, refusal};
use crate::error::{Doing, Result};
use crate::event::{Event, TRACKING};
use crate::sys::{self, EventFile};
use crate::target::{ANY, Scope, Target};
use crate::{Error, Notice, Notify, files};

/// One event on one CPU and thread.
struct Instance {
    file: Arc<EventFile>,
    place: IdEntry,
    /// See [`Event::spare_attr`].
    is_spare: bool,
    /// The count of lost samples that earlier outputs have stated.
    lost_so_far: u64,
}

/// The events that the kernel took, as it took them.
pub struct Opened {
    pub events: Vec<Event>,
    /// For each event.
    instances: Vec<Vec<Instance>>,
    /// See [`keep_counts_apart`].
    _uninherited: Vec<EventFile>,
}

impl Opened {
    /// As in perf, an event that cannot be opened is left out with a warning, unless none is left.
    pub fn open(mut events: Vec<Event>, target: &Target, notify: Notify) -> Result<Opened> {
        let records_cpus = target.scope == Scope::Cpus;
        let fallbacks = Fallbacks::new(records_cpus).on_any_cpu(target.is_per_thread());
        let mut instances: Vec<Vec<Instance>> = Vec::new();
        let mut refusals = Vec::new();
        while instances.len() < events.len() {
            let index = instances.len();
            let leader = events[..=index].iter().rposition(|event| !event.is_member).unwrap_or(0);
            let cgroup = events[index].cgroup.as_deref().map(open_cgroup).transpose()?;
            let mut event = events[index].clone();
            let outcome = loop {
                let error = match open_everywhere(&event, target, instances.get(leader), cgroup.as_ref()) {
                    Ok(opened) => break Ok(opened),
                    Err(error) => error,
                };
                match fallbacks.next(&mut event, error.raw_os_error().unwrap_or(0)) {
                    Some(change) => notify(Notice::Detail(format!("{}: {change}", event.name))),
                    None if event.spare_copy.take().is_some() => {}
                    None => break Err(error),
                }
            };
            match outcome {
                Ok(opened) => {
                    events[index] = event;
                    instances.push(opened);
                }
                Err(_) if event.is_member && event.is_weak => {
                    instances.truncate(leader);
                    dissolve(&mut events[leader..]);
                }
                Err(error) if event.is_side_band() || error.raw_os_error() == Some(libc::EMFILE) => {
                    let refusal = refusals.pop().filter(|_| instances.is_empty());
                    return Err(Error::new(
                        refusal.unwrap_or_else(|| refusal::of_event(&event, records_cpus, &error)),
                    ));
                }
                Err(error) => {
                    event.name = events[index].name.clone();
                    refusals.push(refusal::of_event(&event, records_cpus, &error));
                    remove(&mut events, index);
                }
            }
        }
        if !refusals.is_empty() && events.iter().all(Event::is_dummy) {
            refusals.truncate(3);
            return Err(Error::new(refusals.join("\n")));
        }
        refusals.into_iter().for_each(|refusal| notify(Notice::Warning(refusal + "; going on without it")));
        let uninherited = keep_counts_apart(&events, target).doing("count each thread on its own")?;
        let opened = Opened { events, instances, _uninherited: uninherited };
        opened.set_filters()?;
        Ok(opened)
    }

    fn set_filters(&self) -> Result<()> {
        for (event, instance) in self.each() {
            let Some(filter) = &event.filter else { continue };
            instance.file.set_filter(filter).map_err(|error| {
                let name = &event.name;
                Error::new(format_args!(
                    "the kernel refuses the filter \"{filter}\" on {name}: {error}; its fields are listed in \
                     /sys/kernel/tracing/events/{}/format",
                    name.replace(':', "/")
                ))
            })?;
        }
        Ok(())
    }

    fn each(&self) -> impl Iterator<Item = (&Event, &Instance)> {
        self.events
            .iter()
            .zip(&self.instances)
            .flat_map(|(event, all)| all.iter().map(move |one| (event, one)))
    }

    /// Maps a ring buffer for each CPU, or else for each thread, and points the events at them. If there are spares,
    /// each has two: one for whole copies of stacks, and one for all else.
    pub(super) fn map_pages(&mut self, sizes: Sizes, options: &RingOptions) -> Result<Vec<Ring>> {
        let page = sys::page_size();
        let has_spares = self.events.iter().any(|event| event.spare_copy.is_some());
        let mut rings: Vec<Ring> = Vec::new();
        let mut by_place = HashMap::new();
        // The AUX area belongs to the event that maps it, so a tracer must own the rings.
        let mut order: Vec<_> = self.events.iter().zip(&mut self.instances).collect();
        order.sort_by_key(|(event, _)| !event.writes_trace);
        for (event, instances) in order {
            let is_backward = event.attr.has(flag::WRITE_BACKWARD);
            for Instance { file, place, is_spare, .. } in instances {
                let holds_copies = has_spares && !*is_spare && event.attr.samples(sample_type::STACK_USER);
                let key = (is_backward, holds_copies, ring_key(place));
                let index = *by_place.entry(key).or_insert(rings.len());
                place.index = index as u64;
                if let Some(ring) = rings.get_mut(index) {
                    ring.share(file, place).doing(format_args!("give {} a ring buffer", event.name))?;
                } else {
                    let pages = if has_spares && !holds_copies { sizes.spare_pages } else { sizes.pages };
                    let refused = |pages| move |error| refusal::of_mapping(pages * page, options, &error);
                    let mut ring = Ring::map(file, *place, pages, is_backward).map_err(refused(pages))?;
                    ring.holds_copies = holds_copies;
                    rings.push(ring);
                    if event.writes_trace {
                        let pages = options.aux_size.unwrap_or(0) / page;
                        rings[index].map_aux(pages, options.overwrites_aux).map_err(refused(pages))?;
                    }
                }
                if event.writes_trace {
                    rings[index].add_tracer(file);
                }
            }
        }
        Ok(rings)
    }

    /// Each open event whose samples are unwound, but for the spares, with the index of its ring.
    pub fn unwound_files(&self) -> impl Iterator<Item = (usize, Arc<EventFile>)> {
        let is_meant = |(event, instance): &(&Event, &Instance)| {
            event.unwound.is_some() && !event.is_dummy() && !instance.is_spare
        };
        self.each()
            .filter(is_meant)
            .map(|(_, instance)| (instance.place.index as usize, instance.file.clone()))
    }

    /// The count of the event at `index`, with those of its children. It may not lead a group.
    pub fn total_count(&self, index: usize) -> u64 {
        let count = |instance: &Instance| {
            let mut buffer = [0; 64];
            let size = (&instance.file.0).read(&mut buffer).ok()?;
            buffer[..size].first_chunk().copied().map(u64::from_ne_bytes)
        };
        // A spare counts the same events, and is the one that reports each thread's count.
        let has_spare = self.events[index].spare_copy.is_some();
        self.instances[index].iter().filter(|instance| instance.is_spare == has_spare).filter_map(count).sum()
    }

    /// Starts or stops the groups whose leaders pass `test`, and says whether any did.
    pub fn set_enabled(&self, enabled: bool, test: impl Fn(&Event) -> bool) -> Result<bool> {
        let mut found = false;
        let meant = || self.each().filter(|(event, _)| !event.is_member && test(event));
        // A spare that is on waits for its leader.
        let spares = meant().filter(|(_, instance)| instance.is_spare);
        for (event, instance) in spares.chain(meant().filter(|(_, instance)| !instance.is_spare)) {
            instance.file.set_enabled(enabled).doing(format_args!("switch {} on or off", event.name))?;
            found = true;
        }
        Ok(found)
    }

    pub fn descriptions(&self) -> Vec<EventDescription> {
        let describe = |(event, instances): (&Event, &Vec<Instance>)| EventDescription {
            attr: event.stored_attr(),
            name: event.name.clone().into(),
            ids: instances.iter().map(|instance| instance.place.id).collect(),
        };
        self.events.iter().zip(&self.instances).map(describe).collect()
    }

    pub fn id_index(&self) -> Vec<IdEntry> {
        self.each().map(|(_, instance)| instance.place).collect()
    }

    /// How many records of the event at `index` were lost since the last call, by the kernel's own counters, which
    /// Linux has from 6.0 on. What its spare lost is left out.
    pub fn take_losses(&mut self, index: usize) -> Option<u64> {
        if self.events[index].attr.read_format & read_format::LOST == 0 {
            return None;
        }
        let mut buffer = vec![0; 16 << 10];
        let mut lost = 0;
        for instance in self.instances[index].iter_mut().filter(|instance| !instance.is_spare) {
            let size = (&instance.file.0).read(&mut buffer).unwrap_or(0);
            let words: Vec<_> =
                buffer[..size].as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
            // Alone or in a group, a counter ends with its id and its losses.
            let own = words.rchunks_exact(3).find(|counter| counter[1] == instance.place.id);
            let total = own.map_or(0, |counter| counter[2]).max(instance.lost_so_far);
            lost += total - instance.lost_so_far;
            instance.lost_so_far = total;
        }
        Some(lost)
    }

    /// An id by which records can name the event at `index`.
    pub fn id_of(&self, index: usize) -> u64 {
        self.instances[index][0].place.id
    }
}

/// Events share a ring if they are on one CPU, or else if they follow one thread.
pub fn ring_key(place: &IdEntry) -> (i64, i64) {
    (place.cpu, if place.cpu == i64::from(ANY) { place.tid } else { 0 })
}

pub fn open_cgroup(name: &str) -> Result<File> {
    let root = files::cgroup_root().ok_or_else(|| Error::new("-G needs cgroups, and none are mounted"))?;
    let path = root.join(name.trim_start_matches('/'));
    File::open(&path).doing_to("open the cgroup", &path)
}

/// Opens `event`, and its spare if it has one, on each of its CPUs and threads. The spares come last in the result.
fn open_everywhere(
    event: &Event,
    target: &Target,
    leaders: Option<&Vec<Instance>>,
    cgroup: Option<&File>,
) -> io::Result<Vec<Instance>> {
    let open = |attr: &Attr, cpu: i32, tid: i32, leader: Option<&EventFile>| {
        let file = match cgroup {
            Some(cgroup) => sys::open_event(attr, cgroup.as_raw_fd(), cpu, leader, sys::PID_IS_CGROUP)?,
            None => sys::open_event(attr, tid, cpu, leader, 0)?,
        };
        let place = IdEntry { id: file.id()?, index: 0, cpu: cpu.into(), tid: tid.into(), guest: None };
        io::Result::Ok(Instance { file: Arc::new(file), place, is_spare: false, lost_so_far: 0 })
    };
    let own_attr = event.own_attr();
    let spare_attr = event.spare_attr();
    // A spare is opened right after its twin, which is their order in a child's copy: see `keep_counts_apart`.
    let open_with_spare = |cpu: i32, tid: i32, leader: Option<&EventFile>| {
        let own = open(&own_attr, cpu, tid, leader)?;
        // In one group the two start at once, and so one interrupt serves both timers.
        let spare = spare_attr.as_ref().map(|attr| open(attr, cpu, tid, Some(&own.file))).transpose()?;
        Ok((own, spare.map(|spare| Instance { is_spare: true, ..spare })))
    };
    let (cpus, threads) =
        if event.is_everywhere { (&target.online, &vec![ANY]) } else { (&target.cpus, &target.threads) };
    let counts_on = |cpu: &&i32| **cpu == ANY || event.cpus.as_ref().is_none_or(|own| own.contains(**cpu));
    let places: Vec<_> = match leaders {
        Some(leaders) => {
            leaders.iter().map(|one| (one.place.cpu as i32, one.place.tid as i32, Some(&*one.file))).collect()
        }
        None => cpus
            .iter()
            .filter(counts_on)
            .flat_map(|&cpu| threads.iter().map(move |&tid| (cpu, tid, None)))
            .collect(),
    };
    if places.is_empty() {
        return Err(io::Error::from_raw_os_error(libc::EXDEV));
    }
    let mut instances = Vec::new();
    let mut spares = Vec::new();
    for (cpu, tid, leader) in places {
        if let Some((own, spare)) = unless_ended(open_with_spare(cpu, tid, leader))? {
            instances.push(own);
            spares.extend(spare);
        }
    }
    if instances.is_empty() {
        return Err(io::Error::from_raw_os_error(libc::ESRCH));
    }
    instances.append(&mut spares);
    Ok(instances)
}

/// A thread may end at any time, and then nothing more can be opened on it.
fn unless_ended<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(None),
        other => other.map(Some),
    }
}

/// Keeps the counts of single threads from passing between events, for as long as the returned files are open.
///
/// When a CPU switches between a thread and a child that has inherited all of its events, the kernel lets the two trade
/// events, and under `inherit_stat` trades the counts back. It pairs the events by their place in each list. Ours is in the
/// order of opening, and the child's is sorted by CPU and then by the address of the PMU. For one event those agree.
/// For more they need not, so each thread gets an event that is not inherited, which rules the trade out.
fn keep_counts_apart(events: &[Event], target: &Target) -> io::Result<Vec<EventFile>> {
    let counts_threads = events.iter().any(|event| event.attr.has(flag::INHERIT_STAT));
    if !counts_threads || events.len() == 1 || target.scope == Scope::Cpus {
        return Ok(Vec::new());
    }
    let attr = Attr::software(software::DUMMY, flag::DISABLED | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV);
    let open = |&tid: &i32| unless_ended(sys::open_event(&attr, tid, ANY, None, 0)).transpose();
    target.threads.iter().filter_map(open).collect()
}

/// Makes a leader of `member`, to be started as `leader` would have been.
fn promote(member: &mut Event, leader: &Event) {
    member.is_member = false;
    member.attr.flags |= leader.attr.flags & (flag::DISABLED | flag::ENABLE_ON_EXEC);
    if member.attr.sample_period == 0 {
        member.attr.sample_period = leader.attr.sample_period;
        member.attr.flags |= leader.attr.flags & flag::FREQ;
    }
}

/// Splits the group with which `events` starts.
fn dissolve(events: &mut [Event]) {
    let [leader, rest @ ..] = events else { return };
    rest.iter_mut().take_while(|event| event.is_member).for_each(|member| promote(member, leader));
}

/// Takes out an event, and hands its duties to the next.
fn remove(events: &mut Vec<Event>, index: usize) {
    let removed = events.remove(index);
    let Some(next) = events.get_mut(index) else { return };
    next.attr.flags |= removed.attr.flags & TRACKING;
    if next.is_member && !removed.is_member {
        promote(next, &removed);
    }
}
