//! Captures at a sample's moment what a runtime keeps off the native stack.
//!
//! Each CPU has a reader, which sleeps there until the kernel signals a sample. Waking it takes the CPU from the sampled
//! thread before that runs another instruction. So the thread stands still for the few microseconds of the reading, as
//! for any other preemption: nothing is sent to it, and no call of its is interrupted. That needs no privilege.
//!
//! The readers start when the first process needs them, and get no signals while none does.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, PoisonError, RwLock};
use std::thread::JoinHandle;

use ferf_data::{CpuMode, Endian, Record, kind};
use ferf_runtimes::{Capture, Scratch, Thread};
use foldhash::HashMap;

use super::chain::user_registers;
use super::hosts::Host;
use super::sweep::Layout;
use crate::kernel::{Opened, Preview, Ring, each_record_joined};
use crate::priority::Priority;
use crate::sys::{self, EventFile};
use crate::{files, target};

/// In nanoseconds: the age up to which a sample's thread has probably not run since, and that from which it is not read.
const FRESH: u64 = 200_000;
const STALE: u64 = 20_000_000;
/// A capture whose sample has not come after this many nanoseconds was of one that was passed over.
const ABANDONED: u64 = 1_000_000_000;

/// A sample's time and tid.
type Key = (u64, i32);

/// What the readers, the sequencer and the polling thread share.
pub struct Watched {
    hosts: RwLock<HashMap<i32, Arc<Host>>>,
    /// The latest process that the sequencer has heard of.
    latest_pid: AtomicI32,
    is_on: AtomicBool,
    is_over: AtomicBool,
}

impl Watched {
    /// Whether the readers are being signalled.
    pub fn is_on(&self) -> bool {
        self.is_on.load(Ordering::Relaxed)
    }

    /// Has the rings emptied without regard to the readers from now on.
    pub fn end(&self) {
        self.is_over.store(true, Ordering::Relaxed);
        self.is_on.store(false, Ordering::Relaxed);
    }

    /// A process that is too new to be known may be a fork of one that is. A runtime captures nothing from any other.
    fn host_of(&self, pid: i32) -> Option<Arc<Host>> {
        let hosts = self.hosts.read().unwrap_or_else(PoisonError::into_inner);
        let parent = || hosts.iter().filter(|(_, host)| host.wants_captures()).max_by_key(|&(pid, _)| pid);
        match hosts.get(&pid) {
            None if pid > self.latest_pid.load(Ordering::Relaxed) => parent().map(|(_, host)| host.clone()),
            known => known.cloned(),
        }
    }

    pub fn capture(&self, thread: &Thread, scratch: &mut Scratch) -> Option<Capture> {
        self.host_of(thread.pid)?.capture(thread, scratch)
    }
}

/// A ring with samples to unwind, and the events that write them.
struct Lane {
    cpu: i32,
    preview: Arc<Preview>,
    events: Vec<Arc<EventFile>>,
    /// The reader, and its tid.
    reader: Option<(JoinHandle<()>, i32)>,
}

/// The sequencer's side.
pub struct Prompt {
    pub watched: Arc<Watched>,
    lanes: Vec<Lane>,
    layout: Layout,
    clock: i32,
    sender: Sender<(Key, Capture)>,
    receiver: Receiver<(Key, Capture)>,
    captures: BTreeMap<Key, Capture>,
}

impl Prompt {
    /// `clock` is that of the samples' times.
    pub fn new(layout: Layout, opened: &Opened, rings: &mut [Ring], clock: i32) -> Prompt {
        let mut by_ring = BTreeMap::<usize, Vec<_>>::new();
        for (ring, event) in opened.unwound_files() {
            by_ring.entry(ring).or_default().push(event);
        }
        let lane = |(ring, events): (usize, _)| Lane {
            cpu: rings[ring].place.cpu as i32,
            preview: rings[ring].preview(),
            events,
            reader: None,
        };
        let (sender, receiver) = mpsc::channel();
        let watched = Watched {
            hosts: RwLock::default(),
            latest_pid: AtomicI32::new(i32::MAX),
            is_on: AtomicBool::new(false),
            is_over: AtomicBool::new(false),
        };
        Prompt {
            watched: Arc::new(watched),
            lanes: by_ring.into_iter().map(lane).collect(),
            layout,
            clock,
            sender,
            receiver,
            captures: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, pid: i32, host: Arc<Host>) {
        let _ = self.watched.latest_pid.compare_exchange(i32::MAX, pid, Ordering::Relaxed, Ordering::Relaxed);
        self.watched.hosts.write().unwrap_or_else(PoisonError::into_inner).insert(pid, host);
    }

    pub fn forget(&mut self, pid: i32) {
        self.watched.hosts.write().unwrap_or_else(PoisonError::into_inner).remove(&pid);
    }

    pub fn note_fork(&mut self, pid: i32) {
        self.watched.latest_pid.store(pid, Ordering::Relaxed);
    }

    /// What was captured for a sample. Samples must come in time order, give or take a round.
    pub fn take(&mut self, time: u64, tid: i32) -> Option<Capture> {
        self.captures.extend(self.receiver.try_iter());
        while let Some(oldest) =
            self.captures.first_entry().filter(|oldest| oldest.key().0 + ABANDONED < time)
        {
            oldest.remove();
        }
        self.captures.remove(&(time, tid))
    }

    /// Switches the signals on or off, as the live processes need.
    pub fn adjust(&mut self) {
        let hosts = self.watched.hosts.read().unwrap_or_else(PoisonError::into_inner);
        let is_needed = hosts.values().any(|host| host.wants_captures());
        drop(hosts);
        if !self.watched.is_over.load(Ordering::Relaxed) && is_needed != self.watched.is_on() {
            self.switch(is_needed);
        }
    }

    /// The samples of a lane whose reader cannot be started are marked as not read.
    fn switch(&mut self, is_on: bool) {
        for index in 0..self.lanes.len() {
            if is_on && self.lanes[index].reader.is_none() {
                self.lanes[index].reader = self.start_reader(&self.lanes[index]);
            }
            let lane = &self.lanes[index];
            let reader = lane.reader.as_ref().filter(|_| is_on).map(|&(_, tid)| tid);
            for event in &lane.events {
                let _ = event.signal_samples_to(reader);
            }
        }
        self.watched.is_on.store(is_on, Ordering::Relaxed);
    }

    fn start_reader(&self, lane: &Lane) -> Option<(JoinHandle<()>, i32)> {
        let mut reader = Reader {
            cpu: lane.cpu,
            watched: self.watched.clone(),
            layout: self.layout.clone(),
            clock: self.clock,
            captures: self.sender.clone(),
            scratch: Scratch::default(),
        };
        let preview = lane.preview.clone();
        let (tell, told) = mpsc::channel();
        let builder = std::thread::Builder::new().name("ferf-capture".into()).stack_size(256 << 10);
        let thread = builder.spawn(move || reader.run(&preview, &tell)).ok()?;
        Some((thread, told.recv().ok()?))
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        self.switch(false);
        self.watched.end();
        for (thread, tid) in self.lanes.iter_mut().filter_map(|lane| lane.reader.take()) {
            sys::SampleSignal::send(tid);
            let _ = thread.join();
        }
    }
}

struct Reader {
    cpu: i32,
    watched: Arc<Watched>,
    layout: Layout,
    clock: i32,
    captures: Sender<(Key, Capture)>,
    scratch: Scratch,
}

impl Reader {
    fn run(&mut self, preview: &Preview, tell: &Sender<i32>) {
        let signal = sys::SampleSignal::hold();
        // On another CPU it still reads a thread that sleeps, and finds that any other has moved on.
        if self.cpu != target::ANY {
            let _ = sys::run_on(&[self.cpu]);
        }
        let _priority = Priority::for_preempting();
        let _ = tell.send(signal.tid());
        let mut joined = Vec::new();
        while !self.watched.is_over.load(Ordering::Relaxed) {
            signal.wait();
            preview.read(|parts| {
                each_record_joined(parts, &mut joined, |record| _ = self.capture(record));
            });
        }
    }

    fn capture(&mut self, bytes: &[u8]) -> Option<()> {
        let record = Record::parse(bytes, Endian::HOST).filter(|record| record.kind == kind::SAMPLE)?;
        let index = self.layout.events.index_of(&record).ok().flatten().unwrap_or(0);
        let sample = self.layout.events[index].sample(&record).ok()?;
        let stamp = sample.stamp;
        let age = Some(sys::now(self.clock)?.saturating_sub(stamp.time)).filter(|&age| age < STALE)?;
        let thread = Thread {
            pid: stamp.pid,
            tid: stamp.tid,
            registers: user_registers(&sample)?,
            stack: sample.user_stack?.bytes,
            is_fresh: age < FRESH,
            is_in_kernel: record.cpu_mode() == CpuMode::Kernel,
            is_preempted: &|| waits_for_cpu(stamp.tid, self.cpu) == Some(true),
        };
        let capture = self.watched.capture(&thread, &mut self.scratch)?;
        self.captures.send(((stamp.time, stamp.tid), capture)).ok()
    }
}

/// Whether a thread is runnable on this CPU: fields 3 and 39 in proc_pid_stat(5).
fn waits_for_cpu(tid: i32, cpu: i32) -> Option<bool> {
    let stat = files::text(format!("/proc/{tid}/task/{tid}/stat"))?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some(fields.next()? == "R" && fields.nth(35)?.parse() == Ok(cpu))
}
