//! Counts context switches and migrations for a user who may not count in the kernel.
//!
//! Those events happen in the kernel, so confined to user code they stay 0. But anyone may ask for a record of each
//! time that one of their threads leaves or gets a CPU (`PERF_RECORD_SWITCH`), and the records can be counted.

use std::io::{self, PipeReader, PipeWriter};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ferf_data::attr::{event_type, flag, sample_type as field, software};
use ferf_data::sideband::IdEntry;
use ferf_data::{Attr, kind, misc};
use foldhash::HashMap;

use ferf_events::event::set;
use ferf_events::files;
use ferf_events::kernel::{Ring, each_record};
use ferf_events::sys::{self, EventFile};
use ferf_events::target::{ANY, Target};

/// The sizes to try for a CPU's ring, in bytes. The first is half of what any user may lock for a CPU.
const RING_SIZES: [usize; 2] = [256 << 10, 64 << 10];
/// No record that these events write is longer, in bytes.
const LONGEST_RECORD: usize = 128;
const CLOCK: i32 = libc::CLOCK_MONOTONIC;

/// An event that happens only in the kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SchedulerEvent {
    Switch,
    Migration,
    /// No record tells of these.
    CgroupSwitch,
}

impl SchedulerEvent {
    pub fn of(attr: &Attr) -> Option<SchedulerEvent> {
        match (attr.kind, attr.config) {
            (event_type::SOFTWARE, 3) => Some(SchedulerEvent::Switch),
            (event_type::SOFTWARE, 4) => Some(SchedulerEvent::Migration),
            (event_type::SOFTWARE, 11) => Some(SchedulerEvent::CgroupSwitch),
            _ => None,
        }
    }
}

/// What stands in for one counter.
#[derive(Clone)]
pub(super) struct Tally {
    event: SchedulerEvent,
    is_enabled: bool,
    /// By the target's thread. As with a counter, the threads and processes that it starts count for it.
    pub counts: HashMap<i32, u64>,
    /// Whether records may have been lost while it was enabled.
    pub is_incomplete: bool,
}

/// The switch records of a target, and the tallies that are made of them.
pub(super) struct Switches {
    log: Arc<Mutex<Log>>,
    /// The thread that empties the rings, and the pipe whose closing ends it.
    reader: Option<(JoinHandle<()>, PipeWriter)>,
    _events: Vec<EventFile>,
}

struct Log {
    rings: Vec<CpuRing>,
    /// The target's thread, by the id of each event that was opened on it.
    targets: HashMap<u64, i32>,
    /// Where each live thread last ran.
    last_cpus: HashMap<i32, i32>,
    /// Records that were read too early to be put in order.
    waiting: Vec<SwitchRecord>,
    /// By the number that the caller gave to each.
    tallies: HashMap<usize, Tally>,
}

struct CpuRing {
    cpu: i32,
    ring: Ring,
    /// In bytes.
    size: usize,
    owner: Arc<EventFile>,
}

enum Change {
    Out,
    In,
    Exit,
}

struct SwitchRecord {
    change: Change,
    tid: i32,
    cpu: i32,
    time: u64,
    event_id: u64,
}

impl Switches {
    /// Starts to follow the target's threads, and with `inherits` those that they start.
    pub fn follow(target: &Target, inherits: bool, starts_at_exec: bool) -> io::Result<Switches> {
        if target.threads.len() > 1 {
            sys::raise_file_limit();
        }
        let rings = target.online.iter().map(|&cpu| CpuRing::map(cpu)).collect::<io::Result<Vec<_>>>()?;
        let mut attr = dummy();
        attr.flags |= flag::CONTEXT_SWITCH | flag::TASK | flag::SAMPLE_ID_ALL;
        attr.sample_type = field::TID | field::TIME | field::ID;
        set(&mut attr.flags, flag::INHERIT, inherits);
        set(&mut attr.flags, flag::DISABLED | flag::ENABLE_ON_EXEC, starts_at_exec);

        let mut events = Vec::new();
        let mut targets = HashMap::default();
        let mut last_cpus = HashMap::default();
        for &tid in &target.threads {
            for ring in &rings {
                let event = match sys::open_event(&attr, tid, ring.cpu, None, 0) {
                    // A thread may end at any time.
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
                    result => result?,
                };
                event.redirect(&ring.owner)?;
                targets.insert(event.id()?, tid);
                events.push(event);
            }
            if !starts_at_exec && let Some(cpu) = last_cpu_of(tid) {
                last_cpus.insert(tid, cpu);
            }
        }

        let log = Log { rings, targets, last_cpus, waiting: Vec::new(), tallies: HashMap::default() };
        let log = Arc::new(Mutex::new(log));
        let (stopped, stop) = io::pipe()?;
        let shared = log.clone();
        let reader = thread::Builder::new().spawn(move || keep_emptying(&shared, &stopped))?;
        Ok(Switches { log, reader: Some((reader, stop)), _events: events })
    }

    /// Adds a tally, which is known by `number` from now on.
    pub fn add_tally(&self, number: usize, event: SchedulerEvent, is_enabled: bool) {
        let tally = Tally { event, is_enabled, counts: HashMap::default(), is_incomplete: false };
        up_to_date(&self.log).tallies.insert(number, tally);
    }

    pub fn set_enabled(&self, number: usize, is_enabled: bool) {
        if let Some(tally) = up_to_date(&self.log).tallies.get_mut(&number) {
            tally.is_enabled = is_enabled;
        }
    }

    pub fn tally(&self, number: usize) -> Option<Tally> {
        up_to_date(&self.log).tallies.get(&number).cloned()
    }
}

impl Drop for Switches {
    fn drop(&mut self) {
        if let Some((reader, stop)) = self.reader.take() {
            drop(stop);
            let _ = reader.join();
        }
    }
}

/// An event that counts nothing. Events can share a ring only if they have the same clock.
fn dummy() -> Attr {
    let flags = flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV | flag::USE_CLOCKID;
    Attr { clockid: CLOCK, ..Attr::software(software::DUMMY, flags) }
}

/// The field `processor` of `/proc/PID/stat`.
fn last_cpu_of(tid: i32) -> Option<i32> {
    files::stat_field(format!("/proc/{tid}/task/{tid}/stat"), 39)
}

fn up_to_date(log: &Mutex<Log>) -> MutexGuard<'_, Log> {
    let mut log = log.lock().unwrap_or_else(PoisonError::into_inner);
    log.catch_up();
    log
}

/// Empties the rings whenever one fills, until `stopped` is closed at its other end.
fn keep_emptying(log: &Mutex<Log>, stopped: &PipeReader) {
    let mut sources = vec![sys::readable(stopped)];
    sources.extend(up_to_date(log).rings.iter().map(|ring| sys::readable(&ring.owner.0)));
    while sys::poll(&mut sources, Duration::MAX).is_ok() && sources[0].revents == 0 {
        drop(up_to_date(log));
    }
}

impl CpuRing {
    /// The ring belongs to an event on this thread, since one on the target would hang up when that ends.
    fn map(cpu: i32) -> io::Result<CpuRing> {
        let of_size = |size: usize| {
            let mut attr = dummy();
            attr.flags |= flag::DISABLED | flag::WATERMARK;
            attr.wakeup_events = size as u32 / 8;
            let owner = Arc::new(sys::open_event(&attr, 0, cpu, None, 0)?);
            let place = IdEntry { id: 0, index: 0, cpu: cpu.into(), tid: ANY.into(), guest: None };
            let ring = Ring::map(&owner, place, size.div_ceil(sys::page_size()), false)?;
            Ok(CpuRing { cpu, ring, size, owner })
        };
        of_size(RING_SIZES[0]).or_else(|_: io::Error| of_size(RING_SIZES[1]))
    }

    /// Moves its records to `records`. Returns whether it had room for all since it was last emptied.
    fn empty_into(&mut self, records: &mut Vec<SwitchRecord>) -> bool {
        let length = |parts: [&[u8]; 2]| parts[0].len() + parts[1].len();
        let pending = self.ring.pending(0);
        let taken = length(pending);
        each_record(pending, |bytes| records.extend(SwitchRecord::parse(bytes, self.cpu)));
        self.ring.release(taken);
        // The kernel tells of a loss only before its next record, which may never come.
        taken + length(self.ring.pending(0)) + LONGEST_RECORD < self.size
    }
}

impl SwitchRecord {
    /// Every record starts with its kind and flags, and ends with the process, the thread, the time and the event's id.
    fn parse(bytes: &[u8], cpu: i32) -> Option<SwitchRecord> {
        let flags = u16::from_ne_bytes(*bytes.get(4..)?.first_chunk()?);
        let change = match u32::from_ne_bytes(*bytes.first_chunk()?) {
            kind::SWITCH if flags & misc::SWITCH_OUT != 0 => Change::Out,
            kind::SWITCH => Change::In,
            kind::EXIT => Change::Exit,
            _ => return None,
        };
        let (rest, event_id) = bytes.split_last_chunk()?;
        let (rest, time) = rest.split_last_chunk()?;
        Some(SwitchRecord {
            change,
            tid: i32::from_ne_bytes(*rest.last_chunk()?),
            cpu,
            time: u64::from_ne_bytes(*time),
            event_id: u64::from_ne_bytes(*event_id),
        })
    }
}

impl Log {
    /// Counts all that has happened until now.
    fn catch_up(&mut self) {
        // A thread's records lie in several rings. Once one of them is older than this, those before it are there too.
        let now = sys::read_clock(CLOCK).map_or(u64::MAX, |(time, _)| time);
        let mut records = std::mem::take(&mut self.waiting);
        let mut is_complete = true;
        for ring in &mut self.rings {
            is_complete &= ring.empty_into(&mut records);
        }
        for tally in self.tallies.values_mut().filter(|tally| tally.is_enabled) {
            tally.is_incomplete |= !is_complete;
        }
        records.sort_by_key(|record| record.time);
        self.waiting = records.split_off(records.partition_point(|record| record.time < now));
        for record in records {
            match record.change {
                Change::Out => {
                    self.last_cpus.insert(record.tid, record.cpu);
                    self.count(SchedulerEvent::Switch, record.event_id);
                }
                Change::In => {
                    if self.last_cpus.insert(record.tid, record.cpu).is_some_and(|last| last != record.cpu) {
                        self.count(SchedulerEvent::Migration, record.event_id);
                    }
                }
                Change::Exit => _ = self.last_cpus.remove(&record.tid),
            }
        }
    }

    fn count(&mut self, event: SchedulerEvent, event_id: u64) {
        let Some(&target) = self.targets.get(&event_id) else { return };
        for tally in self.tallies.values_mut().filter(|tally| tally.is_enabled && tally.event == event) {
            *tally.counts.entry(target).or_default() += 1;
        }
    }
}
