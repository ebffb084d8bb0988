//! Intel PT recordings with a known truth, for a machine without PT.
//!
//! A real program is single-stepped. Copies of that run are then scheduled on made-up cores, which write the packets
//! for it, and for the interrupts, transactions and other events that are thrown in.

mod encode;
mod estimates;
mod kernel;
mod step;
mod switches;

use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use estimates::without_estimates;
pub use kernel::write_kcore;
pub use step::{Kind, Run};
pub use switches::Switches;

use crate::recording::{self, At, Event, Recording, SAMPLE_ID_ALL};
use encode::{Core, NOMINAL_RATIO, TICKS_PER_CRYSTAL};

/// The packets that tell the time. Each adds to those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    None,
    Tsc,
    Crystal,
    Cycles { threshold: u64 },
}

/// What to record.
#[derive(Debug, Clone, Copy)]
pub struct Plan {
    /// How many processes run the program, and how often each makes its last round.
    pub processes: usize,
    pub rounds: usize,
    /// 0 gives each thread a trace of its own.
    pub cpus: usize,
    /// Instructions between context switches, at most.
    pub slice: u64,
    pub timing: Timing,
    pub mtc_shift: u64,
    /// Nanoseconds are ticks of the TSC times this, over 2^31.
    pub multiplier: u64,
    /// Bytes between PSBs.
    pub sync_period: usize,
    pub compresses_returns: bool,
    /// Long TNTs and deferred TIPs.
    pub is_like_atom: bool,
    /// The recording then needs [`write_kcore`].
    pub traces_kernel: bool,
    pub traces_events: bool,
    /// On average, the instructions between two interrupts, transactions, PTWRITEs or power events.
    pub calm: u64,
    /// Only interrupts are thrown in.
    pub is_plain: bool,
    pub overflows: bool,
    /// Every so many bytes, only the latest so many are saved.
    pub snapshots: Option<(usize, usize)>,
    /// About so many bytes lie between two that are changed at random.
    pub damage: Option<u64>,
    /// Each interrupt is also a sample of a second event.
    pub samples_interrupts: bool,
    /// Each such sample holds so many of the latest bytes of the trace, which is saved nowhere else.
    pub aux_sample_size: Option<usize>,
    pub switches: Switches,
    pub seed: u64,
}

impl Default for Plan {
    /// As `perf record -e intel_pt//u`, but with much more happening.
    fn default() -> Plan {
        Plan {
            processes: 1,
            rounds: 1,
            cpus: 2,
            slice: 20_000,
            timing: Timing::Crystal,
            mtc_shift: 3,
            multiplier: (10 << 31) / NOMINAL_RATIO,
            sync_period: 2048,
            compresses_returns: true,
            is_like_atom: false,
            traces_kernel: false,
            traces_events: false,
            calm: 1500,
            is_plain: false,
            overflows: false,
            snapshots: None,
            damage: None,
            samples_interrupts: false,
            aux_sample_size: None,
            switches: Switches::CpuWide,
            seed: 1,
        }
    }
}

/// The pid of the first process. The others follow.
pub const FIRST_PID: i32 = 500;

/// A recording, and each of its traces whole.
pub struct Made {
    pub recording: Recording,
    pub traces: Vec<Vec<u8>>,
}

/// How many cycles the instruction at `ip` takes.
pub fn cycles_of(ip: u64) -> u64 {
    u64::from(!ip.is_multiple_of(3)) + u64::from(ip.is_multiple_of(61)) * 20
}

/// Builds `program.c` in `folder` and runs it, with rounds of this size.
pub fn run_program(folder: &Path, size: usize) -> Option<Run> {
    if !cfg!(target_arch = "x86_64") {
        return crate::skip("an x86-64 machine");
    }
    let (compiler, source, program) = (crate::tool("gcc")?, folder.join("program.c"), folder.join("program"));
    std::fs::write(&source, include_str!("program.c")).unwrap();
    crate::stdout_of(Command::new(compiler).args(["-O2", "-g", "-o"]).args([&program, &source]));
    Some(Run::of(Command::new(program).arg(size.to_string())))
}

/// Builds `libipt.c` in `folder`. Returns it and its arguments for decoding a user-space `trace` of `run`.
pub fn libipt(folder: &Path, mode: &str, run: &Run, trace: &[u8]) -> Option<(PathBuf, Vec<String>)> {
    if !Path::new("/usr/include/intel-pt.h").exists() {
        return crate::skip("libipt-dev");
    }
    let write = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.join(name), bytes).unwrap();
        folder.join(name).display().to_string()
    };
    let (source, program) = (write("libipt.c", include_bytes!("libipt.c")), folder.join("libipt"));
    crate::stdout_of(Command::new(crate::tool("gcc")?).args(["-O2", &source, "-lipt", "-o"]).arg(&program));
    let mut arguments = vec![mode.to_owned(), write("trace", trace)];
    for (_, (range, path)) in &run.mappings {
        arguments.extend(range.map(|number| number.to_string()));
        arguments.push(if path == "[vdso]" { write("vdso", &step::own_vdso()) } else { path.clone() });
    }
    Some((program, arguments))
}

const PMU: u32 = 9;
const TRACKING: usize = 1;

struct Thread<I: Iterator> {
    pid: i32,
    path: Peekable<I>,
    done: usize,
    /// Of the calls that have not returned.
    return_addresses: Vec<u64>,
}

/// A core, and how much of its trace is in the recording.
struct Queue {
    core: Core,
    cpu: u32,
    pid: i32,
    saved: usize,
}

struct Machine<'a> {
    plan: Plan,
    run: &'a Run,
    recording: Recording,
    random: u64,
    /// How many events were thrown in, and buffers saved. Kinds take turns, so that each is sure to occur.
    events: u64,
    buffers: u64,
    is_poked: bool,
}

impl Plan {
    fn events(&self) -> Vec<Event> {
        const EXCLUDE_KERNEL: u64 = 1 << 5;
        const CONTEXT_SWITCH: u64 = 1 << 26;
        const AUX: u64 = 1 << 20;
        let timing = match self.timing {
            Timing::None => 0,
            Timing::Tsc => 1 << 10,
            Timing::Crystal => 3 << 9 | self.mtc_shift << 14,
            Timing::Cycles { threshold } => 3 << 9 | self.mtc_shift << 14 | 1 << 1 | threshold << 19,
        };
        let options = u64::from(!self.compresses_returns) << 11 | u64::from(self.traces_events) << 31;
        let without = match (self.cpus, self.timing) {
            (0, Timing::None) => recording::CPU | recording::TIME,
            (0, _) => recording::CPU,
            _ => 0,
        };
        let flags = SAMPLE_ID_ALL | if self.traces_kernel { 0 } else { EXCLUDE_KERNEL };
        let event = Event { period: 1, flags, without, ..Event::default() };
        let config = 1 | 1 << 4 | 1 << 13 | timing | options;
        let mut events = vec![
            Event { name: "intel_pt//", kind: PMU, config, ..event.clone() },
            Event { name: "dummy:u", kind: 1, config: 9, flags: flags | CONTEXT_SWITCH, ..event.clone() },
        ];
        if self.samples_interrupts {
            let fields = if self.aux_sample_size.is_some() { AUX } else { 0 };
            events.push(Event { name: "cpu-clock", kind: 1, period: 1000, fields, ..event.clone() });
        }
        events.extend(self.switches.event(event));
        events
    }

    /// Records `run`.
    pub fn record(self, run: &Run) -> Made {
        let mut recording = Recording::new(&self.events(), false);
        // So that readers take this machine's vdso.
        let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
        recording.feature(4, |f| f.text(release.trim()));
        let (is_per_cpu, is_snapshot) = (u64::from(self.cpus != 0), self.snapshots.is_some().into());
        let clock = [
            PMU.into(),
            31,
            self.multiplier,
            0,
            1,
            1 << 10,
            1 << 11,
            self.switches as u64 * is_per_cpu,
            is_snapshot,
            is_per_cpu,
        ];
        let timing = [
            1 << 9,
            0xf << 14,
            2 * TICKS_PER_CRYSTAL,
            2,
            1 << 1,
            NOMINAL_RATIO,
            0,
            self.traces_events.into(),
        ];
        recording.time_conversion(31, self.multiplier, 0).trace_info(1, &[&clock[..], &timing].concat());
        self.switches.describe(&mut recording);
        if self.aux_sample_size.is_some() {
            assert_eq!(self.cpus, 1, "the sampled event has only one id");
            // `PERF_RECORD_ID_INDEX`: that id belongs to the first ring buffer, of CPU 0 and any thread.
            recording.record(69, 0, |f| f.u64(1).words(&[102, 0, 0, u64::MAX]));
        }
        if self.traces_kernel {
            recording.kernel_mmap([kernel::START, kernel::SIZE, kernel::START], "[kernel.kallsyms]_text");
        }
        let mut machine =
            Machine { plan: self, run, recording, random: self.seed, events: 0, buffers: 0, is_poked: false };
        let traces = machine.schedule();
        Made { recording: machine.recording, traces }
    }
}

impl Queue {
    fn at(&self) -> At {
        let time = ((u128::from(self.core.time) * u128::from(self.core.plan.multiplier)) >> 31) as u64;
        At { event: TRACKING, pid: self.pid, tid: self.pid, cpu: self.cpu, time }
    }

    fn follow(&mut self, steps: &[(u64, Kind)], then: u64) {
        for (index, &(ip, kind)) in steps.iter().enumerate() {
            self.core.spend(150);
            self.core.execute(ip, kind, steps.get(index + 1).map_or(then, |next| next.0));
        }
    }
}

impl Machine<'_> {
    fn below(&mut self, bound: u64) -> u64 {
        self.random = self.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.random >> 33) % bound
    }

    /// Gives the processes turns on the cores until all have ended.
    fn schedule(&mut self) -> Vec<Vec<u8>> {
        let (plan, run) = (self.plan, self.run);
        let thread = |pid| Thread {
            pid,
            path: run.repeat(plan.rounds).peekable(),
            done: 0,
            return_addresses: Vec::new(),
        };
        let mut threads: Vec<_> = (FIRST_PID..).take(plan.processes).map(thread).collect();
        let queue = |cpu| Queue {
            core: Core::new(plan),
            cpu: if plan.cpus == 0 { u32::MAX } else { cpu },
            pid: 0,
            saved: 0,
        };
        let mut queues: Vec<Queue> =
            (0..).take(if plan.cpus == 0 { plan.processes } else { plan.cpus }).map(queue).collect();
        let mut now = 240_000_000_000;
        for turn in 0.. {
            threads.retain_mut(|thread| thread.path.peek().is_some());
            if threads.is_empty() {
                break;
            }
            let count = queues.len();
            for (place, thread) in threads.iter_mut().enumerate().take(count) {
                let index = if plan.cpus == 0 {
                    (thread.pid - FIRST_PID) as usize
                } else {
                    (place + turn / 3) % count
                };
                queues[index].core.sleep_until(now);
                self.run_slice(&mut queues[index], thread);
            }
            threads.rotate_left(1);
            now = queues.iter().map(|queue| queue.core.time).fold(now, u64::max) + 3000;
            if self.plan.traces_kernel && turn == 2 {
                queues[0].core.sleep_until(now - 1500);
                self.poke(queues[0].at());
            }
            if turn % 4 == 3 {
                self.save(&mut queues, now, false);
            }
        }
        self.save(&mut queues, now, true);
        queues.into_iter().map(|queue| queue.core.bytes).collect()
    }

    fn poke(&mut self, at: At) {
        let (address, old, new) = kernel::poke();
        self.recording
            .sideband(20, recording::KERNEL, at, |f| f.u64(address).u16(5).u16(5).raw(&old).raw(&new));
        self.is_poked = true;
    }

    /// Copies the cores' new bytes into the recording, as the recorder does in each round.
    fn save(&mut self, queues: &mut [Queue], now: u64, is_last: bool) {
        for (index, queue) in (0..).zip(queues) {
            queue.core.flush();
            let end = queue.core.bytes.len();
            let start = match self.plan.snapshots {
                Some((period, size)) if is_last || end - queue.saved >= period => end.saturating_sub(size),
                Some(_) => end,
                None => queue.saved,
            };
            if start == end || self.plan.aux_sample_size.is_some() {
                continue;
            }
            let mut bytes = queue.core.bytes[start..].to_vec();
            for _ in 0..self.plan.damage.map_or(0, |distance| (bytes.len() as u64).div_ceil(distance)) {
                bytes[self.below((end - start) as u64) as usize] = self.below(256) as u8;
            }
            // The first PSB stays whole, or nothing at all might be decoded.
            if start == 0 {
                bytes
                    .iter_mut()
                    .zip(&queue.core.bytes[..16])
                    .for_each(|(byte, true_byte)| *byte = *true_byte);
            }
            self.buffers += 1;
            let is_cut = self.plan.overflows && self.buffers.is_multiple_of(3);
            let place = [start as u64, bytes.len() as u64, is_cut.into()];
            self.recording.sideband(11, 0, At { event: 0, ..queue.at() }, |f| f.words(&place));
            let tid = if self.plan.cpus == 0 { queue.pid } else { -1 };
            self.recording.trace_data(index, At { tid, time: now, ..queue.at() }, start as u64, &bytes);
            queue.saved = end;
        }
        self.recording.round();
    }

    fn switch(&mut self, queue: &mut Queue, pid: i32) {
        let previous = queue.pid;
        if self.plan.cpus != 0 {
            self.plan.switches.leave(&mut self.recording, queue.at(), pid);
        }
        // The trace may show the switch before its record or after it.
        let ahead = self.below(2) * 2000;
        queue.core.spend(ahead);
        if queue.core.is_enabled {
            queue.follow(&kernel::switch_out()[3..], kernel::switch_in()[0].0);
        }
        queue.core.spend(2400 - ahead);
        queue.pid = pid;
        if self.plan.cpus != 0 {
            self.plan.switches.enter(&mut self.recording, queue.at(), previous);
        }
        queue.core.spend(1200);
    }

    fn run_slice(&mut self, queue: &mut Queue, thread: &mut Thread<impl Iterator<Item = (u64, Kind)>>) {
        let (pid, Some(&(start, _))) = (thread.pid, thread.path.peek()) else { return };
        self.switch(queue, pid);
        if thread.done == 0 {
            self.recording.comm(queue.at(), "program");
            self.recording.sideband(12, 0, At { event: 0, ..queue.at() }, |f| f.i32(pid).i32(pid));
            self.map(queue, 0);
        }
        // A trace that was off during a switch starts after the entry of `__switch_to`, which marks it.
        let way_back = &kernel::switch_in()[usize::from(!queue.core.is_enabled)..];
        if !queue.core.is_enabled {
            queue.core.enable(if self.plan.traces_kernel { way_back[0].0 } else { start });
        }
        if self.plan.traces_kernel {
            queue.follow(way_back, start);
        }

        let mut calm = self.below(2 * self.plan.calm);
        let length = self.plan.slice / 2 + self.below(self.plan.slice / 2);
        for step in 0.. {
            let Some(&(ip, kind)) = thread.path.peek() else { break };
            // A recursive function can reach the return address of an open call. perf would take a trace that resumes
            // there for that call's return, so nothing interrupts it there.
            let may_interrupt = !thread.return_addresses.contains(&ip);
            if step >= length && may_interrupt {
                break;
            }
            thread.path.next();
            match kind {
                Kind::Call(address) | Kind::IndirectCall(address) => thread.return_addresses.push(address),
                Kind::Return => _ = thread.return_addresses.pop(),
                _ => {}
            }
            thread.done += 1;
            queue.core.sync_if_due(ip);
            calm = calm.saturating_sub(1);
            if calm == 0 && kind == Kind::Plain && may_interrupt {
                calm = 2 + self.below(2 * self.plan.calm);
                self.disturb(queue, ip);
            }
            queue.core.spend(cycles_of(ip));
            match (kind, thread.path.peek()) {
                (Kind::Far, Some(&(next, _))) => self.enter_kernel(queue, Some(thread.done), next),
                (_, Some(&(next, _))) => queue.core.execute(ip, kind, next),
                (_, None) => {
                    queue.core.disable();
                    queue.core.spend(3000);
                    self.recording.exit(queue.at());
                    return;
                }
            }
        }
        let Some(&(next, _)) = thread.path.peek() else { return };
        self.end_transaction(queue, next);
        queue.core.fup(next);
        if self.plan.traces_kernel {
            let steps = kernel::switch_out();
            queue.core.tip(steps[0].0);
            queue.follow(&steps[..3], steps[3].0);
        } else {
            queue.core.disable();
        }
        queue.core.spend(2000);
    }

    /// Writes the mappings that were made before this instruction of the run.
    fn map(&mut self, queue: &mut Queue, index: usize) {
        for (_, (range, path)) in self.run.mappings.iter().filter(|mapping| mapping.0 == index) {
            queue.core.spend(1200);
            self.recording.mmap(queue.at(), *range, path);
        }
        queue.core.spend(1200);
    }

    /// By a system call, after which `done` instructions have run, or else by an interrupt.
    fn enter_kernel(&mut self, queue: &mut Queue, done: Option<usize>, back: u64) {
        let steps = kernel::service(done.is_none(), self.is_poked);
        if self.plan.traces_kernel {
            queue.core.tip(steps[0].0)
        } else {
            queue.core.disable()
        }
        done.into_iter().for_each(|done| self.map(queue, done));
        if self.plan.samples_interrupts && done.is_none() {
            queue.core.spend(1200);
            let trace = &queue.core.bytes;
            let latest = self.plan.aux_sample_size.map(|size| &trace[trace.len().saturating_sub(size)..]);
            self.recording.sample(recording::USER, At { event: 2, ..queue.at() }, back, |f| match latest {
                Some(bytes) => f.u64(bytes.len().next_multiple_of(8) as u64).raw(bytes).align(8),
                None => f,
            });
        }
        queue.core.spend(1200);
        if self.plan.traces_kernel { queue.follow(&steps, back) } else { queue.core.enable(back) }
    }

    /// Commits or aborts, if there is a transaction. An abort leads to the instruction that it came before.
    fn end_transaction(&mut self, queue: &mut Queue, ip: u64) {
        if std::mem::take(&mut queue.core.in_transaction) {
            let is_abort = (self.events / 10).is_multiple_of(2);
            queue.core.packet(&[0x99, 0x20 | u8::from(is_abort) << 1], 0, 0);
            queue.core.fup(ip);
            if is_abort {
                queue.core.tip(ip);
            }
        }
    }

    /// Lets something happen before the instruction at `ip`.
    fn disturb(&mut self, queue: &mut Queue, ip: u64) {
        if queue.core.in_transaction {
            return self.end_transaction(queue, ip);
        }
        let (core, payload) = (&mut queue.core, self.below(1 << 31));
        self.events += 1;
        match if self.plan.is_plain { 0 } else { self.events % 10 } {
            1 => {
                core.packet(&[0x99, 0x21], 0, 0);
                core.fup(ip);
                core.in_transaction = true;
            }
            2 => core.packet(&[2, 0x12], payload, 4),
            3 => {
                core.packet(
                    &[2, 0xb2],
                    if self.events % 20 == 3 { u64::from_le_bytes(*b"traced\0\0") } else { payload << 20 },
                    8,
                );
                core.fup(ip);
            }
            4 => core.change_ratio(20 + payload % 20),
            5 => {
                core.packet(&[2, 0xc2], 0x1_0000_0020, 8);
                core.packet(&[2, 0x22], 0x2100, 2);
                core.packet(&[2, 0xe2], 0, 0);
                core.fup(ip);
                core.sleep_until(core.time + 5000);
                core.packet(&[2, 0xa2], 0x166, 5);
            }
            6 if self.plan.overflows => core.overflow(ip),
            7 if self.plan.traces_events => {
                core.allows_interrupts ^= true;
                core.mode();
                core.fup(ip);
            }
            _ => {
                if self.plan.traces_events {
                    core.packet(&[2, 0x53, 0], payload << 12, 8);
                    core.packet(&[2, 0x13, 1, 14], 0, 0);
                }
                core.fup(ip);
                self.enter_kernel(queue, None, ip);
            }
        }
    }
}
