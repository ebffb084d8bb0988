//! Intel PT: sets the decoders up, gives each queue its turns, and tells them which thread runs where.

mod absent;
mod events;
mod info;
mod queue;
mod samples;
mod sight;
mod stacks;
mod stream;
mod switch;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use ferf_data::attr::{flag, sample_type};
use ferf_data::feature::id;
use ferf_data::sideband::{Body, TimeConversion, TraceError};
use ferf_data::{Event, Header, Malformed, Sample, Stamp, misc};
use ferf_hwtrace::pt::{self, Config, Haste, Interest, Segments};

pub use info::PtInfo;

use super::{Addition, Buffer, Decoded, Decoder, Period, Setup, TraceOptions, Turn, Turns, Upcoming, Wanted};
use crate::branch_flag::*;
use crate::machine::Machine;
use events::{Events, config};
use info::{Filter, Switches};
use queue::{Common, Ending, Queue};
use samples::Maker;
use sight::Shelf;
use stream::{Stream, Workshop};

pub(super) struct IntelPt {
    info: PtInfo,
    config: Config,
    common: Common,
    has_tsc: bool,
    /// The trace is inside samples.
    is_sampled: bool,
    /// Until the first turn: whether switches could be pinned to branches.
    may_pin_switches: bool,
    /// The index of `sched:sched_switch`, if that tells the switches.
    switch_event: Option<usize>,

    /// Buffers that no queue has yet.
    arrived: Vec<Buffer>,
    queues: Vec<Queue>,
    /// Indexes of `queues`, by the number that the buffers state, and by the id of the samples that held them.
    numbered: BTreeMap<u32, usize>,
    by_sample_id: BTreeMap<u64, usize>,
    turns: Turns,
    /// The turn that a full batch cut short, or in a trace without times, the queues that are still to run.
    interrupted: Option<Turn>,
    due: Option<Vec<usize>>,
    /// Counts the records, each of which may change a queue's thread.
    records: u64,
    addition: Option<Addition>,
    warnings: Vec<String>,
}

/// Without `--itrace`, a command that adds samples up gets instructions with their stacks.
fn wanted_of(options: &TraceOptions) -> Wanted {
    options.wanted.clone().unwrap_or_else(|| {
        let (branches, usual) = (options.lists, Wanted::usual(options.lists));
        Wanted { branches, callchains: !branches, adds_callchains: !branches, ..usual }
    })
}

fn ticks(clock: &TimeConversion, nanoseconds: u64) -> u64 {
    TimeConversion { zero: 0, ..*clock }.ticks(nanoseconds)
}

/// The ticks whose times lie in an inclusive range of nanoseconds.
fn range_in_ticks(clock: &TimeConversion, (start, end): (u64, u64)) -> (u64, u64) {
    let first_at = |time: u64| match clock.ticks(time) {
        near if clock.nanoseconds(near) < time => near.saturating_add(1),
        near => near,
    };
    (
        if start == 0 { 0 } else { first_at(start) },
        end.checked_add(1).map_or(end, |end| first_at(end).wrapping_sub(1)),
    )
}

fn decoder_config(info: &PtInfo, traced: &Event, header: &Header, maker: &Maker, period: u64) -> Config {
    let (has, wanted) = (|bits: u64| traced.attr.config & bits != 0, &maker.wanted);
    let traces_branches = has(config::BRANCHES) || !has(config::PASS_THROUGH);
    let mtc_period =
        (traced.attr.config & info.mtc_period_bits).checked_shr(info.mtc_period_bits.trailing_zeros());
    Config {
        traces_branches,
        compresses_returns: !has(info.no_compression_bit),
        has_cycle_threshold: has(config::CYC) && has(config::CYC_THRESHOLD),
        mtc_shift: mtc_period.unwrap_or(0) as u32,
        crystal_ratio: info.crystal_ratio,
        nominal_ratio: maker.nominal_ratio,
        has_late_fup: header
            .features
            .text(id::CPUID)
            .is_some_and(|cpu| cpu.starts_with(b"GenuineIntel,6,92,")),
        interest: match wanted.branches {
            _ if maker.branch_memory != 0 => Interest::AllBranches,
            true if maker.branch_filter == 0 => Interest::AllBranches,
            true => Interest::CallsAndReturns,
            false if maker.tracks_calls => Interest::Stacks,
            false => Interest::None,
        },
        haste: match wanted.quick.max((traces_branches && has(config::NO_TNT)).into()) {
            0 => Haste::Nothing,
            1 => Haste::Code,
            _ => Haste::AllButSyncPoints,
        },
        period: (wanted.instructions || wanted.cycles).then_some(match wanted.period {
            Period::Ticks(_) | Period::Nanoseconds(_) if period != 0 => pt::Period::Ticks(period),
            _ => pt::Period::Instructions(period.max(1)),
        }),
        ..Config::default()
    }
}

impl IntelPt {
    pub fn new(mut setup: Setup) -> Result<IntelPt, Malformed> {
        let (info, options, header) =
            (PtInfo::parse(setup.info)?, setup.options, setup.machine.world.header.clone());
        let fail = |what: &str| Malformed::new(what).within("the description of the Intel PT trace");
        let traced = setup.traced_event(info.pmu_type).ok_or_else(|| fail("no event is of its PMU"))?;
        let filters =
            Filter::parse_all(&info.filters).ok_or_else(|| fail("its address filters are not valid"))?;
        let wanted = wanted_of(options);
        let has_tsc = traced.attr.config & info.tsc_bit != 0;
        let has_times = has_tsc
            && info.has_clock
            && !wanted.is_timeless
            && header.events.iter().all(|event| event.attr.samples(sample_type::TIME));
        let clock = TimeConversion { multiplier: info.clock.multiplier.max(1), ..info.clock };
        let hertz = ticks(&clock, 1_000_000_000);
        let nominal_ratio = match info.nominal_ratio {
            0 => (hertz.saturating_add(50_000_000) / 100_000_000) as u32,
            stated => stated,
        };
        let period = match wanted.period {
            Period::Nanoseconds(nanoseconds) => ticks(&clock, nanoseconds),
            Period::Instructions(count) | Period::Ticks(count) => count,
        };

        let added = [
            (wanted.adds_callchains, sample_type::CALLCHAIN),
            (wanted.adds_last_branches, sample_type::BRANCH_STACK),
        ];
        setup.machine.add_fields(added.iter().filter(|added| added.0).map(|added| added.1).sum());
        let traces_kernel = !traced.attr.has(flag::EXCLUDE_KERNEL);
        let maker = Maker {
            events: Events::declare(&mut setup, (&info, &traced), &wanted, (has_times, period))?,
            clock: has_times.then_some(clock),
            traces_interrupt_flag: info.traces_events == Some(true),
            nominal_ratio,
            kilohertz_per_ratio: (hertz / u64::from(nominal_ratio.max(1)) / 1000) as u32,
            branch_filter: if wanted.calls { CALL | ASYNC | TRACE_END } else { 0 }
                | if wanted.returns { RETURN | TRACE_BEGIN } else { 0 },
            tracks_calls: wanted.callchains || wanted.adds_callchains || options.tracks_depth,
            // A recorded sample's branches lie before those of the interrupt that took it.
            branch_memory: match (wanted.adds_last_branches, wanted.last_branches) {
                (true, _) => wanted.last_branch_count + if traces_kernel { 1024 } else { 1 },
                (false, true) => wanted.last_branch_count,
                (false, false) => 0,
            },
            stacks: Default::default(),
            skip: wanted.skip,
            chain: Vec::new(),
            wanted,
        };
        let config = Config {
            counts_cycles: options.shows_cycles || maker.wanted.cycles,
            keeps_instructions: options.shows_instructions,
            ..decoder_config(&info, &traced, &header, &maker, period)
        };

        let is_sampled = header
            .events
            .iter()
            .any(|event| event.attr.samples(sample_type::AUX) && event.attr.aux_sample_size != 0);
        let is_switch = |event: &Event| event.name.as_deref() == Some(b"sched:sched_switch");
        let has_output =
            maker.wanted.other_events && header.events.iter().any(|event| event.attr.has(flag::AUX_OUTPUT));
        let warnings = [
            (has_output, "the samples that aux-output events wrote into the trace are not decoded"),
            (
                header.file.is_none(),
                "a pipe brings an Intel PT trace after the records of its time, so threads and order may be wrong; record to a file",
            ),
        ];
        Ok(IntelPt {
            config,
            has_tsc,
            is_sampled,
            may_pin_switches: info.is_per_cpu
                && matches!(info.switches, Switches::Tracepoint | Switches::CpuWide)
                && has_times
                && traces_kernel
                && !is_sampled,
            switch_event: header
                .events
                .iter()
                .rposition(is_switch)
                .filter(|_| info.switches == Switches::Tracepoint),
            common: Common {
                maker,
                workshop: Workshop {
                    crew: setup.crew.clone(),
                    shelf: Arc::new(Mutex::new(Shelf::new(filters.into()))),
                    piece_size: 192 << 10,
                    depth: 0,
                },
                switches: info.switches,
                landmarks: [0; 2],
                ranges: options
                    .times
                    .iter()
                    .filter(|_| has_times)
                    .map(|&range| range_in_ticks(&clock, range))
                    .collect(),
                absences: Default::default(),
                lists: options.lists,
            },
            info,
            arrived: Vec::new(),
            queues: Vec::new(),
            numbered: BTreeMap::new(),
            by_sample_id: BTreeMap::new(),
            turns: Turns::default(),
            interrupted: None,
            due: None,
            records: 0,
            addition: None,
            warnings: warnings
                .iter()
                .filter(|warning| warning.0)
                .map(|warning| warning.1.to_owned())
                .collect(),
        })
    }

    /// Hands new buffers to their queues, and lines up those that had run dry.
    fn distribute(&mut self, machine: &Machine) {
        if self.arrived.is_empty() {
            return;
        }
        for Buffer { bytes, source, number, sample } in std::mem::take(&mut self.arrived) {
            let index = *self.numbered.entry(source.queue).or_insert(self.queues.len());
            if index == self.queues.len() {
                let segments = Segments::new(self.info.is_snapshot || self.is_sampled, self.has_tsc);
                let stream = Stream::new(pt::Decoder::new(self.config), segments);
                self.queues.push(Queue::new(source.cpu, source.tid, stream, &self.common, machine));
                if self.is_sampled && !self.info.is_snapshot && self.common.maker.clock.is_none() {
                    self.queues[index].buffers = 0;
                }
            }
            let sample_time = sample.map(|stamp| stamp.time).filter(|&time| time != 0 && time != u64::MAX);
            let reference = sample_time.map_or(source.reference, |time| self.info.clock.ticks(time));
            self.queues[index].stream.segments.push(bytes, reference, number);
            self.by_sample_id.extend(sample.map(|stamp| (stamp.id, index)));
        }
        // Where nearly every branch is a sample, fetching a piece from memory costs more than decoding it.
        let is_sparse = self.config.interest != Interest::AllBranches
            && !matches!(self.config.period, Some(pt::Period::Instructions(_) | pt::Period::Ticks(..256)));
        let workshop = &mut self.common.workshop;
        if is_sparse && workshop.crew.size > 1 && self.common.ranges.is_empty() && !self.is_sampled {
            workshop.depth = (2 * workshop.crew.size).div_ceil(self.queues.len());
        }
        for &index in self.numbered.values().filter(|_| self.common.maker.clock.is_some()).collect::<Vec<_>>()
        {
            let queue = &mut self.queues[index];
            if !queue.is_waiting_for_turn
                && !queue.switch.as_ref().is_some_and(|switch| switch.awaits_record())
                && let Some(time) = queue.start(&mut self.common)
            {
                queue.is_waiting_for_turn = true;
                self.turns.add(index, time);
            }
        }
    }

    /// The kernel's symbols are known only once its mapping has come.
    fn pin_switches(&mut self, machine: &Machine) {
        let Some(kernel) = machine.world.kernel.image.as_ref().map(|image| image.get()) else { return };
        let Some(switch) = kernel.address_of(b"__switch_to") else { return };
        let announcer: &[u8] = match self.info.switches {
            Switches::Tracepoint => b"perf_trace_sched_switch",
            _ => b"__perf_event_task_sched_out",
        };
        self.config.landmarks = [switch, kernel.address_of(announcer).unwrap_or(0)];
        self.common.landmarks = self.config.landmarks;
        for queue in &mut self.queues {
            queue.stream.decoder.set_landmarks(self.config.landmarks);
            queue.switch = Some(Default::default());
        }
    }

    /// Runs the queues up to `limit` on the TSC. Returns false if `out` filled up first.
    fn take_turns(&mut self, limit: u64, machine: &mut Machine, out: &mut Decoded) -> bool {
        while let Some(turn) = self.interrupted.take().or_else(|| self.turns.next(limit)) {
            if std::mem::take(&mut self.may_pin_switches) {
                self.pin_switches(machine);
            }
            let queue = &mut self.queues[turn.queue];
            if std::mem::replace(&mut queue.looked_up_at, self.records) != self.records {
                queue.find_thread(&mut self.common, machine);
            }
            match queue.run((turn.until, limit), &mut self.common, machine, out) {
                Ending::Due => self.turns.add(turn.queue, queue.context.time),
                Ending::Idle => queue.is_waiting_for_turn = false,
                Ending::Full => {
                    self.interrupted = Some(turn);
                    return false;
                }
            }
        }
        true
    }

    /// Without times, a trace is decoded when all its mappings are known: at its sample, or as its thread exits.
    fn run_untimed(&mut self, next: Option<&Upcoming>, machine: &mut Machine, out: &mut Decoded) -> bool {
        let mut due = self.due.take().unwrap_or_else(|| self.choose_untimed(next, machine));
        while let Some(&index) = due.last() {
            if self.queues[index].run((u64::MAX, u64::MAX), &mut self.common, machine, out) == Ending::Full {
                self.due = Some(due);
                return false;
            }
            due.pop();
        }
        true
    }

    /// The queues to run, the first last.
    fn choose_untimed(&mut self, next: Option<&Upcoming>, machine: &mut Machine) -> Vec<usize> {
        let exiting = match next {
            Some(Upcoming { sample: Some(Sample { aux: [_, ..], .. }), stamp, .. }) if self.is_sampled => {
                let Some(&index) = self.by_sample_id.get(&stamp.id) else { return Vec::new() };
                let queue = &mut self.queues[index];
                (queue.context.pid, queue.context.tid, queue.context.cpu) = (stamp.pid, stamp.tid, queue.cpu);
                queue.buffers = queue.buffers.saturating_add(1);
                machine.threads.get_or_create(stamp.pid, stamp.tid);
                queue.adopt_thread(&mut self.common, machine);
                return vec![index];
            }
            Some(Upcoming { body: Body::Exit(task), .. }) if !self.is_sampled => Some(task.tid),
            Some(_) => return Vec::new(),
            None => None,
        };
        let is_due = |&index: &usize| exiting.is_none_or(|tid| self.queues[index].context.tid == tid);
        let due: Vec<usize> = self.numbered.values().rev().copied().filter(is_due).collect();
        due.iter().for_each(|&index| self.queues[index].find_thread(&mut self.common, machine));
        due
    }

    /// Acts on a record once the trace has caught up with it.
    fn take_in(&mut self, next: &Upcoming, machine: &mut Machine, out: &mut Decoded) {
        const TRUNCATED: u64 = 1;
        const LOST: u32 = 8;
        let (Stamp { pid, tid, time, .. }, cpu) = (next.stamp, next.stamp.cpu as i32);
        let (wanted, is_out) = (&self.common.maker.wanted, next.record.misc & misc::SWITCH_OUT != 0);
        match next.body {
            Body::Aux { flags, .. } if flags & TRUNCATED != 0 && wanted.errors && !wanted.hides_losses => {
                out.push_error(TraceError {
                    kind: 1,
                    code: LOST,
                    cpu,
                    pid,
                    tid,
                    ip: 0,
                    time,
                    message: b"Lost trace data",
                });
            }
            Body::TraceStart { pid, tid } if self.info.is_per_cpu => machine.threads.run_on(cpu, pid, tid),
            Body::Switch { other } if self.info.switches == Switches::CpuWide => match other {
                Some((next_pid, next_tid)) if is_out => self.switch(next.stamp, next_pid, next_tid, machine),
                _ if is_out => {}
                _ => {
                    let queue = self.queues.iter_mut().find(|queue| queue.cpu == cpu);
                    queue
                        .and_then(|queue| queue.switch.as_mut())
                        .into_iter()
                        .for_each(|switch| switch.on_arrival());
                    if machine.threads.running_on(cpu) != tid {
                        machine.threads.run_on(cpu, pid, tid);
                    }
                }
            },
            Body::Switch { .. } if !is_out => self.switch(next.stamp, pid, tid, machine),
            Body::Mmap(mmap) if mmap.path == b"[vdso]" => {
                self.common.absences.note_vdso(&machine.task(mmap.pid, mmap.tid))
            }
            Body::Fork(task) => self.common.maker.stacks.forget(task.tid),
            _ => {}
        }
        let Some(sample) = &next.sample else { return };
        if self.common.lists {
            self.common.absences.note_sample(&machine.task(pid, tid), sample.ip);
        }
        self.addition = self.addition_to(sample, machine.world.header.events[next.event].added_fields);
        if self.switch_event == Some(next.event)
            && let Some(Some(format)) = machine.world.tracepoints.get(next.event)
            && let Some(tid) =
                format.field("next_pid").zip(sample.raw).and_then(|(field, raw)| field.integer(raw))
        {
            self.switch(next.stamp, -1, tid as i32, machine);
        }
    }

    fn switch(&mut self, at: Stamp, pid: i32, tid: i32, machine: &mut Machine) {
        let found = self.queues.iter_mut().enumerate().find(|(_, queue)| queue.cpu == at.cpu as i32);
        if let Some((index, queue)) = found
            && let Some(switch) = &mut queue.switch
        {
            if switch.awaits_record() && !std::mem::replace(&mut queue.is_waiting_for_turn, true) {
                queue.context.time = self.info.clock.ticks(at.time);
                self.turns.add(index, queue.context.time);
            }
            if !switch.on_record(tid) {
                return;
            }
        }
        machine.threads.run_on(at.cpu as i32, pid, tid);
    }

    /// `--itrace=G` and `L`.
    fn addition_to(&mut self, sample: &Sample, fields: u64) -> Option<Addition> {
        if fields == 0 {
            return None;
        }
        let Maker { stacks, wanted, chain, .. } = &mut self.common.maker;
        let index = stacks.index_of(sample.stamp.tid, sample.stamp.cpu as i32);
        let callchain = (fields & sample_type::CALLCHAIN != 0).then(|| {
            stacks.all[index].chain_before_interrupt(sample.ip, wanted.callchain_size, chain);
            chain.iter().flat_map(|word| word.to_le_bytes()).collect()
        });
        let branches = (fields & sample_type::BRANCH_STACK != 0).then(|| {
            let branches =
                stacks.all[index].branches_before_interrupt(sample.ip).take(wanted.last_branch_count);
            branches.flatten().flat_map(u64::to_le_bytes).collect()
        });
        Some(Addition { callchain, branches })
    }
}

impl Decoder for IntelPt {
    fn add(&mut self, buffer: Buffer) {
        self.arrived.push(buffer);
    }

    fn advance(&mut self, next: Option<&Upcoming>, machine: &mut Machine, out: &mut Decoded) -> bool {
        let is_caught_up = match (self.common.maker.clock, next.map(Upcoming::time)) {
            (Some(_), Some(None)) => true,
            (Some(clock), time) => {
                self.distribute(machine);
                self.take_turns(time.flatten().map_or(u64::MAX, |time| clock.ticks(time)), machine, out)
            }
            (None, _) => {
                self.distribute(machine);
                self.run_untimed(next, machine, out)
            }
        };
        if let Some(next) = next.filter(|_| is_caught_up) {
            self.take_in(next, machine, out);
            self.records += 1;
        }
        is_caught_up
    }

    fn take_addition(&mut self) -> Option<Addition> {
        self.addition.take()
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }
}
