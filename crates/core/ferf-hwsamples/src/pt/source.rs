//! Merges the queues by time, and tells them what the kernel's records say.
//!
//! A record precedes the steps of its own time. Steps of equal times come in the order of their queues.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use ferf_data::attr::flag;
use ferf_data::sideband::Body;
use ferf_data::{Malformed, misc};
use ferf_hwpackets::pt::Detail;
use ferf_machine::Machine;
use foldhash::{HashMap, HashSet};

use super::code::Shared;
use super::events::Events;
use super::info::{PtInfo, Switches};
use super::queue::{Goal, Queue};
use super::samples::{Samples, ThreadId, error};
use super::settings::Settings;
use crate::{Addition, Buffer, Decoded, SampleSource, Setup, Upcoming, WorkerPool};

/// In the flags of a `PERF_RECORD_AUX`: the buffer was full, and tracing stopped for a while.
const TRUNCATED: u64 = 1;

/// Branches are cheap to print, so handing a batch from core to core weighs more than for other samples. Four times
/// the usual number prints them about 7% faster on two cores.
const SAMPLES_IN_A_BATCH: usize = 8192;

pub(crate) struct PtSource {
    shared: Arc<Shared>,
    pool: Arc<WorkerPool>,
    queues: Vec<Queue>,
    /// By the number of the ring buffer.
    indexes: HashMap<u32, usize>,
    samples: Samples,
    /// The CPUs whose thread has left, where only the next thread's own record will name that one.
    vacant_cpus: HashSet<i32>,
    /// The queues with steps before the upcoming record, each with the time of its next. `None` between records.
    due: Option<BinaryHeap<Reverse<(u64, usize)>>>,
    /// The TSC of the latest record.
    reached: u64,
    /// The id of the kernel's image, and the address of `__switch_to` in it.
    switch_address: Option<(u32, Option<u64>)>,
    addition: Option<Addition>,
    leaves_out_pebs: bool,
}

impl PtSource {
    pub fn new(mut setup: Setup) -> Result<PtSource, Malformed> {
        let info = PtInfo::parse(setup.info)?;
        let traced = setup.traced_event(info.pmu_type).ok_or_else(|| {
            Malformed::new("it names no event of the recording")
                .within("the description of the Intel PT trace")
        })?;
        let settings = Settings::new(&setup, &info, &traced)?;
        let has_pebs = setup.machine.world.header.events.iter().any(|event| event.attr.has(flag::AUX_OUTPUT));
        let events = Events::declare(&mut setup, &settings, &traced)?;
        let shared = Shared::new(settings);
        Ok(PtSource {
            leaves_out_pebs: has_pebs && shared.settings.wanted.other_events,
            samples: Samples::new(shared.clone(), events),
            shared,
            pool: setup.pool.clone(),
            queues: Vec::new(),
            indexes: HashMap::default(),
            vacant_cpus: HashSet::default(),
            due: None,
            reached: 0,
            switch_address: None,
            addition: None,
        })
    }

    fn goal(&mut self, next: Option<&Upcoming>, machine: &Machine) -> Goal {
        let settings = &self.shared.settings;
        if let Some(time) = next.and_then(Upcoming::time).filter(|_| settings.is_timed()) {
            self.reached = self.reached.max(settings.clock.first_tick(time).min(u64::MAX - 1));
        }
        let leaves_cpu = |next: &&Upcoming| match next.body {
            Body::Switch { .. } => next.record.misc & misc::SWITCH_OUT != 0,
            _ => next_tid(next, machine).is_some(),
        };
        Goal {
            limit: if next.is_some() && settings.is_timed() { self.reached } else { u64::MAX },
            switched_cpu: next.filter(leaves_cpu).map(|next| next.stamp.cpu as i32),
            exited_tid: next
                .and_then(|next| if let Body::Exit(task) = next.body { Some(task.tid) } else { None }),
            window: if self.pool.size == 1 {
                0
            } else {
                (2 * self.pool.size).div_ceil(self.queues.len().max(1)).max(2)
            },
        }
    }

    /// A thread's record is written after its trace starts, so the steps just before it are that thread's too.
    fn foresee(&mut self, next: Option<&Upcoming>, machine: &mut Machine) {
        let Some(next) = next else { return self.vacant_cpus.clear() };
        let (pid, tid) = match next.body {
            Body::Switch { .. } => (next.stamp.pid, next.stamp.tid),
            Body::TraceStart { pid, tid } => (pid, tid),
            _ => return,
        };
        if self.vacant_cpus.remove(&(next.stamp.cpu as i32)) {
            machine.threads.run_on(next.stamp.cpu as i32, pid, tid);
        }
    }

    /// The queues that have steps to give before `next`.
    ///
    /// Without times, a thread's trace is decoded when it exits and a sample's when that comes, since by then all its
    /// code is mapped. The rest waits for the end.
    fn due_queues(
        &mut self,
        next: Option<&Upcoming>,
        goal: &Goal,
        machine: &mut Machine,
    ) -> BinaryHeap<Reverse<(u64, usize)>> {
        let PtSource { shared, queues, samples, vacant_cpus, switch_address, .. } = self;
        let settings = &shared.settings;
        let mut find_switch = |machine: &Machine| {
            let is_needed = settings.traces_switches
                && settings.switches != Switches::None
                && settings.config.detail == Detail::Code;
            let image = machine.world.kernel.image.as_ref().filter(|_| is_needed)?;
            if switch_address.is_none_or(|(id, _)| id != image.id) {
                *switch_address = Some((image.id, image.get().address_of(b"__switch_to")));
            }
            switch_address.and_then(|(_, address)| address)
        };
        let mut due = BinaryHeap::new();
        for (index, queue) in queues.iter_mut().enumerate() {
            if queue.hold_if(vacant_cpus.contains(&queue.track.cpu)) {
                continue;
            }
            let is_its_turn = settings.is_timed()
                || next.is_none_or(|next| {
                    goal.exited_tid.is_some_and(|tid| queue.belongs_to(tid))
                        || (holds_trace(next) && queue.was_sampled_by(&next.stamp))
                });
            if is_its_turn && let Some(time) = queue.prepare(goal.limit, machine, samples, &mut find_switch) {
                due.push(Reverse((time, index)));
            }
        }
        due
    }

    /// Runs the queues in turn. Returns false if `out` fills up first.
    fn merge(&mut self, due: &mut BinaryHeap<Reverse<(u64, usize)>>, goal: &Goal, out: &mut Decoded) -> bool {
        while let Some(Reverse((_, index))) = due.pop() {
            let until = |&Reverse((time, other)): &Reverse<(u64, usize)>| time + u64::from(index < other);
            let bound = due.peek().map_or(goal.limit, until);
            let next_time = self.queues[index].run(bound, goal, &mut self.samples, out);
            due.extend(next_time.map(|time| Reverse((time, index))));
            if out.is_full() {
                return false;
            }
        }
        true
    }

    /// Acts on the record that the queues have caught up with.
    fn note(&mut self, next: &Upcoming, machine: &mut Machine, out: &mut Decoded) {
        let settings = &self.shared.settings;
        let (stamp, cpu) = (next.stamp, next.stamp.cpu as i32);
        let follows_switches = settings.switches != Switches::None;
        match next.body {
            Body::Switch { other } if follows_switches => {
                let is_in = next.record.misc & misc::SWITCH_OUT == 0;
                match if is_in { Some((stamp.pid, stamp.tid)) } else { other } {
                    Some((pid, tid)) => machine.threads.run_on(cpu, pid, tid),
                    None => _ = self.vacant_cpus.insert(cpu),
                }
            }
            // A thread that ends writes no record as it leaves its CPU.
            Body::Exit(task)
                if settings.switches == Switches::Own && machine.threads.running_on(cpu) == task.tid =>
            {
                self.vacant_cpus.insert(cpu);
            }
            Body::TraceStart { pid, tid } => machine.threads.run_on(cpu, pid, tid),
            Body::Comm { tid, .. } if next.record.misc & misc::COMM_EXEC != 0 => {
                self.samples.histories.forget(tid)
            }
            Body::Fork(task) => self.samples.histories.forget(task.tid),
            Body::Aux { flags, .. } if flags & TRUNCATED != 0 => self.note_loss(next, out),
            _ => {}
        }
        let Some(sample) = &next.sample else { return };
        if let Some(tid) = next_tid(next, machine).filter(|_| follows_switches) {
            machine.threads.run_on(cpu, -1, tid);
        }
        let fields = machine.world.header.events[next.event].added_fields;
        self.addition = (fields != 0).then(|| self.samples.addition(sample, cpu, fields));
        if holds_trace(next) {
            for queue in self.queues.iter_mut().filter(|queue| queue.was_sampled_by(&stamp)) {
                queue.admit_next_sample();
            }
        }
    }

    fn note_loss(&mut self, next: &Upcoming, out: &mut Decoded) {
        let wanted = &self.shared.settings.wanted;
        let (thread, cpu) = (ThreadId { pid: next.stamp.pid, tid: next.stamp.tid }, next.stamp.cpu as i32);
        if wanted.errors && !wanted.hides_losses {
            out.push_error(error(8, "Lost trace data", thread, cpu, next.time().unwrap_or(0)));
        }
        let is_hit =
            |queue: &&mut Queue| queue.belongs_to(thread.tid) || (cpu >= 0 && queue.track.cpu == cpu);
        for queue in self.queues.iter_mut().filter(is_hit) {
            self.samples.gap(&mut queue.track);
        }
    }
}

fn holds_trace(next: &Upcoming) -> bool {
    next.sample.as_ref().is_some_and(|sample| !sample.aux.is_empty())
}

/// The thread that comes in, if the record is a sample of `sched:sched_switch`.
fn next_tid(next: &Upcoming, machine: &Machine) -> Option<i32> {
    let raw = next.sample.as_ref()?.raw?;
    let tracepoint =
        machine.world.tracepoints.get(next.event)?.as_ref().filter(|it| it.name() == "sched_switch")?;
    Some(tracepoint.field("next_pid")?.integer(raw)? as i32)
}

impl SampleSource for PtSource {
    fn add(&mut self, buffer: Buffer) {
        let index = *self.indexes.entry(buffer.source.queue).or_insert_with(|| {
            self.queues.push(Queue::new(self.queues.len(), &buffer, &self.shared, &self.pool));
            self.queues.len() - 1
        });
        self.queues[index].add(buffer);
    }

    fn advance(&mut self, next: Option<&Upcoming>, machine: &mut Machine, out: &mut Decoded) -> bool {
        out.set_sample_limit(SAMPLES_IN_A_BATCH);
        self.foresee(next, machine);
        let goal = self.goal(next, machine);
        let mut due = self.due.take().unwrap_or_else(|| self.due_queues(next, &goal, machine));
        if !self.merge(&mut due, &goal, out) {
            self.due = Some(due);
            return false;
        }
        let Some(next) = next else {
            // Samples that never came, as in a file that is cut short, still held a trace.
            return self.queues.iter_mut().map(Queue::admit_next_sample).filter(|&has_more| has_more).count()
                == 0;
        };
        if self.shared.settings.is_timed() {
            self.queues.iter_mut().for_each(|queue| queue.finish(goal.limit));
        }
        self.note(next, machine, out);
        true
    }

    fn take_addition(&mut self) -> Option<Addition> {
        self.addition.take()
    }

    fn warnings(&self) -> Vec<String> {
        let pebs = "the PEBS samples in the Intel PT trace are left out: ferf does not decode them";
        let no_start = "the Intel PT trace has no PSB packet, at which decoding could start: it is too short or \
                        damaged; record with a lower psb_period, or larger snapshots or samples";
        let lacks_start = !self.queues.is_empty() && !self.queues.iter().any(Queue::has_psb);
        let warnings = [self.leaves_out_pebs.then_some(pebs), lacks_start.then_some(no_start)];
        warnings.into_iter().flatten().map(str::to_owned).collect()
    }
}
