//! Waits for ring buffers, and moves their records to a stream as they are.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ferf_data::write::{Batch, Stream};

use crate::kernel::{Ring, each_record};
use crate::notes::Notes;
use crate::{lock, sys};

/// The longest that records wait in a ring, and so the most that `kill -9` can cost.
const PATIENCE: Duration = Duration::from_secs(1);
/// The same for a bundle, whose files must be opened before they can be deleted.
const PATIENCE_FOR_FILES: Duration = Duration::from_millis(10);
/// See [`Drain::goes_by_timer`].
const TIMER: Duration = Duration::from_millis(5);

/// Other threads may help to empty the rings when their samples are unwound.
pub type SharedRings = Arc<Mutex<Vec<Ring>>>;

/// The rings that one thread waits for.
pub struct Drain {
    pub rings: SharedRings,
    pub notes: Notes,
    /// False while traces are switched off on purpose.
    pub resumes_traces: bool,
    /// True while the kernel signals each sample to another thread. It then wakes all who wait for the ring too,
    /// or for a `signalfd` of this process.
    pub goes_by_timer: bool,
    descriptors: Vec<libc::pollfd>,
}

impl Drain {
    pub fn new(rings: Vec<Ring>, notes: Notes) -> Drain {
        Drain {
            rings: Arc::new(Mutex::new(rings)),
            notes,
            resumes_traces: true,
            goes_by_timer: false,
            descriptors: Vec::new(),
        }
    }

    /// Whether any thread that writes to the rings may still be there.
    pub fn follows_threads(&self) -> bool {
        lock(&self.rings).iter().any(Ring::follows_threads)
    }

    /// Sleeps until a ring reaches its watermark, one of `others` is ready or `timeout` has passed.
    ///
    /// It waits on one event for each ring, so that thousands of threads cost no more than one.
    pub fn wait(&mut self, others: &mut [libc::pollfd], timeout: Duration) -> io::Result<()> {
        self.descriptors.clear();
        self.descriptors.extend(&*others);
        for ring in lock(&self.rings).iter() {
            let fd = ring.watched().map_or(-1, |event| sys::readable(&event.0).fd);
            let events = if ring.is_backward() { 0 } else { libc::POLLIN };
            self.descriptors.push(libc::pollfd { fd, events, revents: 0 });
        }
        let patience = if self.notes.keeper.is_some() { PATIENCE_FOR_FILES } else { PATIENCE };
        // A ring that filled while it was being read has woken nobody, and a full one never will.
        let is_behind = lock(&self.rings).iter().any(Ring::is_half_full);
        let mut timeout = if is_behind { Duration::ZERO } else { timeout.min(patience) };
        if self.goes_by_timer {
            std::thread::sleep(std::mem::take(&mut timeout).min(TIMER));
        }
        sys::poll(&mut self.descriptors, timeout)?;

        let (theirs, ours) = self.descriptors.split_at(others.len());
        others.copy_from_slice(theirs);
        let has_woken = self.descriptors.iter().any(|descriptor| descriptor.revents != 0);
        self.notes.tally.wakeups += u64::from(has_woken);
        for (ring, descriptor) in lock(&self.rings).iter_mut().zip(ours) {
            if descriptor.revents & (libc::POLLHUP | libc::POLLERR) != 0 {
                ring.watch_next();
            }
        }
        Ok(())
    }

    /// Empties each forward ring that holds `least` bytes, and says whether anything was written.
    pub fn sweep(&mut self, stream: &mut Stream, least: usize) -> io::Result<bool> {
        let before = stream.size();
        for ring in lock(&self.rings).iter_mut() {
            let parts = ring.pending(least);
            each_record(parts, |record| self.notes.note(record));
            parts
                .iter()
                .filter(|part| !part.is_empty())
                .try_for_each(|part| stream.write_compressible(part))?;
            ring.release(parts[0].len() + parts[1].len());
        }
        if let Some(family) = &self.notes.family {
            lock(family).settle();
        }
        self.sweep_traces(stream)?;
        Ok(stream.size() != before)
    }

    /// Writes what is new in the AUX areas.
    pub fn sweep_traces(&mut self, stream: &mut Stream) -> io::Result<()> {
        for ring in lock(&self.rings).iter_mut() {
            let (place, mut trace) = (ring.place, Batch::default());
            ring.drain_aux(|offset, parts| trace.aux_trace(&place, offset, trace_clock(), parts));
            if !trace.bytes().is_empty() {
                stream.write_trace(trace.bytes())?;
                if self.resumes_traces {
                    ring.resume_trace();
                }
            }
        }
        Ok(())
    }

    /// Writes the latest `limit` bytes of each overwritten trace. The tracers must be off.
    pub fn snapshot(&self, stream: &mut Stream, limit: usize) -> io::Result<()> {
        for ring in lock(&self.rings).iter() {
            if let Some((offset, bytes)) = ring.snapshot_aux(limit) {
                let mut trace = Batch::default();
                trace.aux_trace(&ring.place, offset, trace_clock(), [&bytes, &[]]);
                stream.write_trace(trace.bytes())?;
            }
        }
        Ok(())
    }

    /// Writes what the backward rings hold. All are paused first, so that they end at one moment.
    pub fn dump(&mut self, stream: &mut Stream) -> io::Result<()> {
        lock(&self.rings).iter().try_for_each(|ring| ring.pause(true))?;
        let contents: Vec<_> = lock(&self.rings).iter_mut().map(Ring::take_backward).collect();
        lock(&self.rings).iter().try_for_each(|ring| ring.pause(false))?;
        for records in contents {
            each_record([&records, &[]], |record| self.notes.note(record));
            stream.write_compressible(&records)?;
        }
        Ok(())
    }
}

/// A time that orders pieces of a trace, on the clock of the trace's own timestamps where we can read it.
fn trace_clock() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    sys::read_clock(libc::CLOCK_MONOTONIC_RAW).map_or(0, |(time, _)| time)
}
