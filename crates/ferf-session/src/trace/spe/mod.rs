//! Arm SPE as a source of samples: its queues merged in time order, and each record given its thread.

mod info;
mod queue;
mod samples;
mod source;

use std::collections::BTreeMap;
use std::sync::Arc;

use ferf_data::attr::sample_type;
use ferf_data::feature::id;
use ferf_data::sideband::{Body, TimeConversion};
use ferf_data::{Malformed, misc};

pub use self::info::{SpeCore, SpeInfo};
use self::queue::Queue;
use self::samples::{Owner, Prepared, Sampler};
use self::source::Sources;
use super::{Buffer, Decoded, Decoder, Period, Setup, Turn, Turns, Upcoming, Wanted};
use crate::crew::Crew;
use crate::machine::Machine;

/// A queue, and how far it has come.
struct Lane {
    queue: Queue,
    owner: Owner,
    /// The latest timestamp so far.
    ticks: u64,
    /// It has a record ready: it is among the turns, or is having its turn.
    is_active: bool,
    /// Records since the last one that was sampled.
    skipped: u64,
    /// The visit in which the machine was last told of `owner`.
    told_in: u64,
}

pub(super) struct Spe {
    words: Vec<u64>,
    cpuid: Option<Vec<u8>>,
    crew: Arc<Crew>,
    sampler: Sampler,
    /// `None` if no event has times. The queues are then decoded at the end, one after the other.
    clock: Option<TimeConversion>,
    lanes: Vec<Lane>,
    /// From a queue's number to its lane.
    numbers: BTreeMap<u32, usize>,
    has_new_buffers: bool,
    turns: Turns,
    /// The turn that a full batch interrupted.
    paused: Option<Turn>,
    /// Counts the calls of `advance`, between which threads can change.
    visit: u64,
    has_contexts: bool,
}

impl Spe {
    pub fn start(mut setup: Setup) -> Result<Option<Box<dyn Decoder>>, Malformed> {
        let Some(traced) = setup.traced_event(SpeInfo::parse(&setup.info.words)?.pmu_type()) else {
            return Ok(None);
        };
        let every = || Wanted { period: Period::Instructions(1), ..Wanted::usual(false) };
        let wanted = setup.options.wanted.clone().unwrap_or_else(every);
        let period = match wanted.period {
            Period::Instructions(period) => period,
            _ if !wanted.instructions && !wanted.cycles => 0,
            _ => {
                return Err(Malformed::new(
                    "Arm SPE has no period of time; give --itrace one of records, as in i1i",
                ));
            }
        };
        let header = &setup.machine.world.header;
        let has_times = header.events.iter().any(|event| event.attr.samples(sample_type::TIME));
        let cpuid = header.features.text(id::CPUID).map(<[u8]>::to_vec);
        // Without times, a thread's records are decoded after its exit.
        setup.machine.keeps_exited_threads |= !has_times;
        let as_is = TimeConversion { shift: 0, multiplier: 1, zero: 0, short_counter: None };
        Ok(Some(Box::new(Spe {
            words: setup.info.words.clone(),
            cpuid,
            crew: setup.crew.clone(),
            clock: has_times
                .then(|| setup.machine.jit.conversion.filter(|clock| clock.multiplier != 0).unwrap_or(as_is)),
            sampler: Sampler::declare(&mut setup, &traced, &wanted, period, has_times)?,
            lanes: Vec::new(),
            numbers: BTreeMap::new(),
            has_new_buffers: false,
            turns: Turns::default(),
            paused: None,
            visit: 0,
            has_contexts: false,
        })))
    }

    /// Gives a turn to each queue that had none, and now has a record.
    fn wake_lanes(&mut self) {
        for &index in self.numbers.values() {
            let lane = &mut self.lanes[index];
            if let Some(record) = lane.queue.peek(&self.crew).filter(|_| !lane.is_active) {
                (lane.ticks, lane.is_active) = (lane.ticks.max(record.ticks), true);
                self.turns.add(index, lane.ticks.min(u64::MAX - 1));
            }
        }
    }

    /// Samples the records before `limit`. Returns false if `out` filled up first.
    fn merge(&mut self, limit: u64, machine: &mut Machine, out: &mut Decoded) -> bool {
        while let Some(turn) = self.paused.take().or_else(|| self.turns.next(limit)) {
            let lane = &mut self.lanes[turn.queue];
            if !self.has_contexts {
                lane.follow(machine);
            }
            while let Some(&record) = lane.queue.peek(&self.crew) {
                if let Some(tid) = record.context {
                    lane.take_context(tid as i32, self.visit, machine);
                    self.has_contexts = true;
                }
                lane.queue.pop();
                lane.offer(&record, &self.sampler, out);
                let Some(next) = lane.queue.peek(&self.crew) else {
                    lane.is_active = false;
                    break;
                };
                lane.ticks = lane.ticks.max(next.ticks);
                if lane.ticks >= turn.until && turn.until != u64::MAX {
                    self.turns.add(turn.queue, lane.ticks.min(u64::MAX - 1));
                    break;
                }
                if out.is_full() {
                    self.paused = Some(turn);
                    break;
                }
            }
            if out.is_full() {
                return false;
            }
        }
        true
    }

    /// Samples whole queues. Returns false if `out` filled up first.
    fn drain(&mut self, machine: &Machine, out: &mut Decoded) -> bool {
        for &index in self.numbers.values() {
            let lane = &mut self.lanes[index];
            if !std::mem::replace(&mut lane.is_active, true) {
                lane.follow(machine);
                lane.offer(&Prepared::blank(), &self.sampler, out);
            }
            while let Some(&record) = lane.queue.peek(&self.crew) {
                if out.is_full() {
                    return false;
                }
                lane.queue.pop();
                lane.offer(&record, &self.sampler, out);
            }
        }
        true
    }
}

impl Lane {
    /// Takes the thread that was last heard of on its CPU, or else the one that the buffer is of.
    #[inline]
    fn follow(&mut self, machine: &Machine) {
        let running = machine.threads.running_on(self.owner.cpu);
        self.owner.tid = if running == -1 { self.queue.source.tid } else { running };
        self.owner.pid = machine.threads.get(self.owner.tid).map_or(-1, |(thread, _)| thread.pid);
    }

    #[inline]
    fn take_context(&mut self, tid: i32, visit: u64, machine: &mut Machine) {
        if (self.owner.tid, self.told_in) != (tid, visit) {
            machine.threads.run_on(self.owner.cpu, -1, tid);
            let pid = machine.threads.get_or_create(-1, tid).0.pid;
            (self.owner.pid, self.owner.tid, self.told_in) = (pid, tid, visit);
        }
    }

    #[inline]
    fn offer(&mut self, record: &Prepared, sampler: &Sampler, out: &mut Decoded) {
        self.skipped += 1;
        if self.skipped >= sampler.period {
            self.skipped = 0;
            sampler.sample(record, self.owner, out);
        }
    }
}

impl Decoder for Spe {
    fn add(&mut self, Buffer { bytes, source, .. }: Buffer) {
        let index = *self.numbers.entry(source.queue).or_insert_with(|| {
            let core = SpeInfo::parse(&self.words).map(|info| info.core(source.cpu, self.cpuid.as_deref()));
            self.lanes.push(Lane {
                queue: Queue::new(source, Sources::of(core.unwrap_or_default()), self.clock),
                owner: Owner { pid: -1, tid: -1, cpu: source.cpu },
                ticks: 0,
                is_active: false,
                skipped: 0,
                told_in: 0,
            });
            self.lanes.len() - 1
        });
        self.lanes[index].queue.add(bytes);
        self.has_new_buffers = true;
    }

    fn advance(&mut self, next: Option<&Upcoming>, machine: &mut Machine, out: &mut Decoded) -> bool {
        let Some(clock) = self.clock else { return next.is_some() || self.drain(machine, out) };
        let Some(limit) = next.map_or(Some(u64::MAX), |next| next.time().map(|time| clock.ticks(time)))
        else {
            return true;
        };
        self.visit += 1;
        if std::mem::take(&mut self.has_new_buffers) {
            self.wake_lanes();
        }
        if !self.merge(limit, machine, out) {
            return false;
        }
        if let Some(Upcoming { body: Body::Switch { other }, stamp, record, .. }) =
            next.filter(|_| !self.has_contexts)
        {
            // A CPU's record names the next thread as it leaves. A thread's own record names only itself.
            let running = match (other, record.misc & misc::SWITCH_OUT != 0) {
                (Some(_), false) => None,
                _ => other.or(Some((stamp.pid, stamp.tid))),
            };
            running.into_iter().for_each(|(pid, tid)| machine.threads.run_on(stamp.cpu as i32, pid, tid));
        }
        true
    }

    fn warnings(&self) -> Vec<String> {
        let damage = self.lanes.iter().map(|lane| lane.queue.damage);
        let (bad, lost) =
            damage.fold((0, 0), |(bad, lost), more| (bad + more.bad_packets, lost + more.lost_records));
        let is_per_cpu = self.lanes.iter().any(|lane| lane.owner.cpu >= 0);
        let warnings = [
            (bad + lost != 0).then(|| {
                format!(
                    "the Arm SPE trace is damaged: {bad} bad packet(s) and {lost} incomplete record(s) were skipped; \
                     `ferf script -D` shows them"
                )
            }),
            (is_per_cpu && self.clock.is_some() && !self.has_contexts).then(|| {
                "the Arm SPE records do not name their threads, so those next to a context switch may be given to the \
                 wrong one; record as root, on a kernel with CONFIG_PID_IN_CONTEXTIDR"
                    .to_owned()
            }),
        ];
        warnings.into_iter().flatten().collect()
    }
}
