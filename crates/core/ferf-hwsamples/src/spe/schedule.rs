//! Merges the queues of an SPE trace by time, and gives each record to its thread.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use ferf_data::attr::sample_type;
use ferf_data::feature::id;
use ferf_data::sideband::{Body, TimeConversion, TraceSource};
use ferf_data::{Malformed, misc};
use ferf_machine::{Machine, Threads};
use foldhash::HashMap;

use super::SpeInfo;
use super::queue::{Queue, Reading};
use super::samples::{Owner, Sampler};
use super::source::Sources;
use crate::{Buffer, Decoded, Period, SampleSource, Setup, Upcoming, Wanted, WorkerPool};

/// When a queue's next record is due. Of records with one time, those of the lowest queue come first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    /// In nanoseconds; 0 in a trace without times.
    time: u64,
    /// As the recording numbers it.
    queue: u32,
    /// Indexes [`SpeSource::queues`].
    index: usize,
}

/// The samples of an Arm SPE trace.
pub struct SpeSource {
    /// The words of the trace's [`SpeInfo`], and the header's CPUID.
    description: Vec<u64>,
    cpuid: Option<Vec<u8>>,
    /// `None` for a trace without times, which is sampled after everything else.
    clock: Option<TimeConversion>,
    sampler: Sampler,
    pool: Arc<WorkerPool>,
    /// Each with the count of its records since the last that was sampled.
    queues: Vec<(Queue, u64)>,
    /// Indexes `queues`, by the recording's number.
    indices: HashMap<u32, usize>,
    /// One for each queue that has a record at hand, the earliest on top.
    turns: BinaryHeap<Reverse<Turn>>,
    /// The queues that have no turn, but have been given a buffer since.
    refilled: Vec<u32>,
    /// Whether some record's thread had to be told from context switches.
    has_guessed_threads: bool,
}

impl SpeSource {
    /// Declares the events that are wanted. `None` if no event of the recording wrote the trace.
    pub fn new(mut setup: Setup) -> Result<Option<SpeSource>, Malformed> {
        let info = SpeInfo::parse(&setup.info.words)?;
        let Some(traced) = setup.traced_event(info.pmu_type()) else { return Ok(None) };
        let everything = || Wanted { period: Period::Instructions(1), ..Wanted::usual(false) };
        let wanted = setup.options.wanted.clone().unwrap_or_else(everything);
        let period = match wanted.period {
            _ if !wanted.instructions => 1,
            Period::Instructions(count) => count.max(1),
            Period::Ticks(_) | Period::Nanoseconds(_) => {
                return Err(Malformed::new(
                    "Arm SPE is sampled by a count of records: use --itrace=i1i, or i10i for one in ten",
                ));
            }
        };
        let header = setup.machine.world.header.clone();
        let has_times =
            !wanted.is_timeless && header.events.iter().any(|event| event.attr.samples(sample_type::TIME));
        let clock = setup.machine.jit.conversion.filter(|_| has_times);
        Ok(Some(SpeSource {
            description: setup.info.words.clone(),
            cpuid: header.features.text(id::CPUID).map(<[u8]>::to_vec),
            clock,
            sampler: Sampler::declare(&mut setup, &traced, &wanted, period, clock.is_some())?,
            pool: setup.pool.clone(),
            queues: Vec::new(),
            indices: HashMap::default(),
            turns: BinaryHeap::new(),
            refilled: Vec::new(),
            has_guessed_threads: false,
        }))
    }

    fn new_queue(&self, source: &TraceSource) -> Queue {
        let core = SpeInfo::parse(&self.description).map(|info| info.core(source.cpu, self.cpuid.as_deref()));
        Queue::new(
            source.cpu,
            source.tid,
            Reading { sources: Sources::of(core.unwrap_or_default()), clock: self.clock },
        )
    }

    /// Samples the records up to the time `last`. Returns false if `out` filled up first.
    fn sample_through(&mut self, last: u64, threads: &Threads, out: &mut Decoded) -> bool {
        for queue in self.refilled.drain(..) {
            let index = self.indices[&queue];
            let front = self.queues[index].0.front(&self.pool);
            self.turns.extend(front.map(|record| Reverse(Turn { time: record.time, queue, index })));
        }
        while let Some(mut turn) = self.turns.peek_mut().filter(|turn| turn.0.time <= last) {
            if out.is_full() {
                return false;
            }
            let (queue, unsampled) = &mut self.queues[turn.0.index];
            *unsampled += 1;
            if let Some(record) = queue.pop().filter(|_| *unsampled >= self.sampler.period) {
                *unsampled = 0;
                let tid = match record.context {
                    Some(tid) => tid as i32,
                    None if queue.cpu < 0 => queue.tid,
                    None => {
                        self.has_guessed_threads = true;
                        threads.running_on(queue.cpu)
                    }
                };
                let pid = threads.get(tid).map_or(-1, |(thread, _)| thread.pid);
                self.sampler.sample(&record, Owner { pid, tid, cpu: queue.cpu }, out);
            }
            match queue.front(&self.pool) {
                Some(record) => turn.0.time = record.time,
                None => drop(PeekMut::pop(turn)),
            }
        }
        true
    }
}

/// The pid and tid of the thread that `record` says is now on its CPU.
fn incoming_thread(record: &Upcoming) -> Option<(i32, i32)> {
    match record.body {
        Body::Switch { other } if record.record.misc & misc::SWITCH_OUT != 0 => other,
        Body::Switch { .. } => Some((record.stamp.pid, record.stamp.tid)),
        Body::TraceStart { pid, tid } => Some((pid, tid)),
        _ => None,
    }
}

impl SampleSource for SpeSource {
    fn add(&mut self, Buffer { bytes, source, .. }: Buffer) {
        let index = *self.indices.entry(source.queue).or_insert(self.queues.len());
        if index == self.queues.len() {
            self.queues.push((self.new_queue(&source), 0));
        }
        let (queue, _) = &mut self.queues[index];
        if queue.is_drained() {
            self.refilled.push(source.queue);
        }
        queue.add(bytes, &self.pool);
    }

    fn advance(&mut self, next: Option<&Upcoming>, machine: &mut Machine, out: &mut Decoded) -> bool {
        let Some(next) = next else { return self.sample_through(u64::MAX, &machine.threads, out) };
        if let Some(time) = next.time().filter(|_| self.clock.is_some())
            && !self.sample_through(time - 1, &machine.threads, out)
        {
            return false;
        }
        if let Some((pid, tid)) = incoming_thread(next) {
            machine.threads.run_on(next.stamp.cpu as i32, pid, tid);
        }
        true
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let bad: u64 = self.queues.iter().map(|(queue, _)| queue.damage.bad_packets).sum();
        let lost: u64 = self.queues.iter().map(|(queue, _)| queue.damage.lost_records).sum();
        if bad + lost != 0 {
            warnings.push(format!(
                "the Arm SPE trace is damaged: skipped {bad} bad packet(s) and {lost} incomplete record(s)"
            ));
        }
        if self.has_guessed_threads {
            warnings.push(
                "the Arm SPE records do not name their threads, so those near a context switch may go to the wrong \
                 one; record as root on a kernel with CONFIG_PID_IN_CONTEXTIDR"
                    .to_owned(),
            );
        }
        warnings
    }
}
