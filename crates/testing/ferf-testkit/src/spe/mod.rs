//! Makes Arm SPE recordings of a real AArch64 program, and keeps what was put in.
//!
//! The threads of two processes take turns on some CPUs. Each instruction of the program has its own data and its
//! own habits of missing the caches, and all threads fight over the cache line of the variable `counters`.

mod packets;
mod program;

use std::ops::Range;

pub use packets::{Operation, class, event};
pub use program::{Instruction, Program};

use crate::recording::{At, CPU, Event, PERIOD, Recording, SAMPLE_ID_ALL, TIME, USER};

pub const NEOVERSE_N1: u64 = 0x413f_d0c1;
pub const NEOVERSE_V2: u64 = 0x410f_d4f1;
pub const AMPERE_ONE: u64 = 0xc00f_ac40;
pub const HISILICON_HIP12: u64 = 0x480f_d060;

const PMU: u32 = 10;
const KERNEL_TEXT: u64 = 0xffff_8000_8000_0000;
const HEAP: Range<u64> = 0xaaaa_0000_0000..0xaaaa_0400_0000;
const STACK: Range<u64> = 0xffff_f000_0000..0xffff_f002_0000;
/// The counter runs at 25 MHz.
const NANOSECONDS_PER_TICK: u64 = 40;
const TIME_ZERO: u64 = 7_000_000_000;

/// What to generate. The default is what `perf mem record -a` gives on a small Neoverse V2 machine.
#[derive(Debug, Clone, Copy)]
pub struct Workload {
    pub seed: u64,
    pub operations: usize,
    /// How many ring buffers there are.
    pub queues: usize,
    /// Each belongs to a thread, not to a CPU.
    pub per_thread: bool,
    pub timestamps: bool,
    /// Records name their thread.
    pub contexts: bool,
    /// Otherwise branches and other instructions are sampled too.
    pub only_memory: bool,
    /// The core's `MIDR_EL1`.
    pub midr: u64,
    /// How many operations lie between two visits of the recorder.
    pub round: usize,
}

impl Default for Workload {
    fn default() -> Workload {
        Workload {
            seed: 1,
            operations: 5000,
            queues: 4,
            per_thread: false,
            timestamps: true,
            contexts: true,
            only_memory: true,
            midr: NEOVERSE_V2,
            round: 1000,
        }
    }
}

/// An operation, and the thread, CPU and time at which it happened.
#[derive(Clone, Copy)]
pub struct Truth {
    pub at: At,
    pub operation: Operation,
}

struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % bound
    }

    /// Low numbers are far more likely.
    fn skewed(&mut self, bound: u64) -> u64 {
        (0..3).fold(bound - 1, |most, _| self.below(most + 1))
    }
}

/// An instruction that gets sampled, the data that it touches, and its chance in 100 to miss the first cache.
struct Site {
    instruction: Instruction,
    data: Range<u64>,
    misses: u64,
    is_contended: bool,
}

impl Workload {
    /// The recording, and its operations in the order in which they happened.
    pub fn generate(&self, program: &Program) -> (Recording, Vec<Truth>) {
        let mut random = Random(self.seed);
        let sites = self.sites(program, &mut random);
        // One more thread than there are CPUs, and the last is a process of its own.
        let thread = |number: usize| match number as i32 {
            _ if number == self.queues => At { pid: 2000, tid: 2000, ..At::default() },
            number => At { pid: 1000, tid: 1000 + number, ..At::default() },
        };
        let mut threads = Vec::from_iter((0..=self.queues).map(thread));
        let mut recording = self.start(program, &threads);
        let (mut tick, mut truth) = (1_000_000, Vec::with_capacity(self.operations));
        let place = |thread: At, queue: usize, tick: u64| {
            let cpu = if self.per_thread { u32::MAX } else { queue as u32 };
            At { cpu, time: TIME_ZERO + tick * NANOSECONDS_PER_TICK, ..thread }
        };
        for queue in (0..self.queues).filter(|_| !self.per_thread) {
            switch(&mut recording, place(At::default(), queue, tick - 1), threads[queue]);
        }

        let mut offsets = vec![0; self.queues];
        while truth.len() < self.operations {
            let mut buffers = vec![Vec::new(); self.queues];
            for _ in 0..self.round.min(self.operations - truth.len()) {
                let queue = random.below(self.queues as u64) as usize;
                if !self.per_thread && random.below(400) == 0 {
                    switch(&mut recording, place(threads[queue], queue, tick + 1), threads[self.queues]);
                    threads.swap(queue, self.queues);
                    tick += 2;
                }
                // No two have one time, whose order is each reader's own.
                tick += 1 + random.below(3);
                let at = place(threads[queue], queue, tick);
                let mut operation =
                    self.operation(&sites[random.skewed(sites.len() as u64) as usize], at, &mut random);
                operation.timestamp = self.timestamps.then_some(tick);
                operation.encode(&mut buffers[queue]);
                let padded = buffers[queue].len().next_multiple_of(16);
                buffers[queue].resize(padded, 0);
                truth.push(Truth { at, operation });
            }
            tick += 1;
            for (queue, bytes) in buffers.iter().enumerate().filter(|(_, bytes)| !bytes.is_empty()) {
                let (at, size) = (place(threads[queue], queue, tick), bytes.len() as u64);
                recording.sideband(11, 0, at, |f| f.words(&[offsets[queue], size, 0]));
                recording.trace_data(
                    queue as u32,
                    At { tid: if self.per_thread { at.tid } else { -1 }, ..at },
                    offsets[queue],
                    bytes,
                );
                offsets[queue] += size;
            }
            recording.round();
        }
        for queue in (0..self.queues).rev() {
            tick += 1;
            recording.exit(At { event: 1, ..place(threads[queue], queue, tick) });
        }
        (recording, truth)
    }

    /// A recording with its events, the description of the trace, and the mappings of `threads`, but no trace yet.
    pub fn start(&self, program: &Program, threads: &[At]) -> Recording {
        const ADDR_WEIGHT_SOURCE_PHYSICAL: u64 = 1 << 3 | 1 << 14 | 1 << 15 | 1 << 19;
        let without = PERIOD | if self.per_thread { CPU | if self.timestamps { 0 } else { TIME } } else { 0 };
        let traced = Event {
            name: "arm_spe_0/ts_enable=1,pa_enable=1/",
            kind: PMU,
            config: 2 | u64::from(self.timestamps),
            period: 1024,
            fields: ADDR_WEIGHT_SOURCE_PHYSICAL,
            without,
            ..Event::default()
        };
        let flags = SAMPLE_ID_ALL | u64::from(!self.per_thread) << 26;
        let tracking =
            Event { name: "dummy:u", kind: 1, config: 9, period: 1, flags, without, ..Event::default() };
        let mut r = Recording::new(&[traced, tracking], false);
        let cpus = self.queues as u32;
        r.feature(6, |f| f.text("aarch64")).feature(7, |f| f.u32(cpus).u32(cpus));
        r.feature(9, |f| f.text(&format!("{:#018x}", self.midr)));
        r.time_conversion(20, NANOSECONDS_PER_TICK << 20, TIME_ZERO);
        let per_cpu = (0..cpus.into())
            .flat_map(|cpu| [0x1010_1010_1010_1010, cpu, 4, self.midr, PMU.into(), 1024, 0x8aa]);
        r.trace_info(4, &Vec::from_iter([2, 4, PMU.into(), cpus.into()].into_iter().chain(per_cpu)));

        r.kernel_mmap([KERNEL_TEXT, 1 << 24, KERNEL_TEXT], "[kernel.kallsyms]_text");
        let path = program.path.to_str().unwrap();
        let inode = std::os::unix::fs::MetadataExt::ino(&program.path.metadata().unwrap());
        for &thread in threads {
            let at = At { event: 1, ..thread };
            let name = if at.tid == 2000 { "other".into() } else { format!("app-{}", at.tid - 1000) };
            r.sideband(3, 0, at, |f| f.i32(at.pid).i32(at.tid).name(&name));
            if at.pid != at.tid {
                continue;
            }
            let anonymous = [(HEAP, "//anon"), (STACK, "[stack]")];
            let anonymous =
                anonymous.map(|(range, name)| ([range.start, range.end - range.start, 0], false, name));
            for (range, is_code, name) in
                program.segments.iter().map(|&(range, is_code)| (range, is_code, path)).chain(anonymous)
            {
                let (misc, protection) = if is_code { (USER, 5) } else { (USER | 1 << 13, 3) };
                r.sideband(10, misc, at, |f| {
                    let identity = [0, if name == path { inode } else { 0 }, 0];
                    f.i32(at.pid).i32(at.tid).words(&range).words(&identity).u32(protection).u32(2).name(name)
                });
            }
        }
        r
    }

    fn sites(&self, program: &Program, random: &mut Random) -> Vec<Site> {
        let is_sampled = |one: &&Instruction| !self.only_memory || one.class == class::LOAD_STORE;
        let instructions = Vec::from_iter(program.instructions.iter().filter(is_sampled));
        let variable = |name| program.variables.iter().find(|variable| variable.0 == name).unwrap().1.clone();
        let site = |number: u64| {
            let mut instruction = *instructions[random.below(instructions.len() as u64) as usize];
            let (data, misses) = match number % 16 {
                1 => (variable("counters"), 90),
                2 => (variable("table"), 10),
                3 => (variable("matrix"), 50),
                4 => (HEAP, 80),
                5..=8 => {
                    (program.variables[random.below(program.variables.len() as u64) as usize].1.clone(), 5)
                }
                9 => {
                    instruction = Instruction {
                        address: KERNEL_TEXT + instruction.address,
                        target: None,
                        ..instruction
                    };
                    (0xffff_0000_c000_0000..0xffff_0000_c001_0000, 20)
                }
                _ => (STACK.end - 8 * number - 64..STACK.end - 8 * number, 1),
            };
            Site { instruction, data, misses, is_contended: number % 16 == 1 }
        };
        (0..2000).map(site).collect()
    }

    fn operation(&self, site: &Site, at: At, random: &mut Random) -> Operation {
        use event::*;
        let Instruction { address: pc, class, subclass, target } = site.instruction;
        let (context, latency) = (self.contexts.then_some(at.tid as u32), 4 + random.skewed(24) as u16);
        let mut operation =
            Operation { pc, context, class, subclass, events: RETIRED, latency, ..Operation::default() };
        if class == class::BRANCH {
            let is_taken = subclass != 1 || random.below(3) != 0;
            operation.target = Some(target.filter(|_| is_taken).unwrap_or(pc + 4));
            operation.events |=
                if is_taken { 0 } else { NOT_TAKEN } | if random.below(20) == 0 { MISPREDICTED } else { 0 };
        }
        if class != class::LOAD_STORE {
            return operation;
        }
        // The data sources of Arm's own cores, each with its events and its usual latency.
        let (source, events, delay) = match random.below(10) {
            _ if random.below(100) >= site.misses => (0, 0, 0),
            0 if site.is_contended => (13, L1_REFILL | LLC_ACCESS | LLC_MISS | REMOTE, 700),
            1..=3 if site.is_contended => (12, L1_REFILL | LLC_ACCESS, 160),
            _ if site.is_contended => (9, L1_REFILL, 70),
            0..=4 => (8, L1_REFILL, 12),
            5..=7 => (11, L1_REFILL | LLC_ACCESS, 90),
            _ => (14, L1_REFILL | LLC_ACCESS | LLC_MISS, 300),
        };
        let walk = if random.below(400) < site.misses { TLB_WALK } else { 0 };
        let address = site.data.start + 8 * random.below((site.data.end - site.data.start) / 8);
        operation.events |= L1_ACCESS | TLB_ACCESS | events | walk;
        operation.latency += delay + random.skewed(1 + u64::from(delay)) as u16;
        operation.address = Some(address);
        operation.physical_address = Some(0x8000_0000 + (address ^ (at.pid as u64) << 20) % (1 << 34));
        operation.source = (subclass & 1 == 0).then_some(source);
        operation
    }
}

/// The two records of a CPU that goes from one thread to another.
fn switch(recording: &mut Recording, from: At, to: At) {
    let (from, to) = (At { event: 1, ..from }, At { event: 1, cpu: from.cpu, time: from.time, ..to });
    recording.sideband(15, 1 << 13, from, |f| f.i32(to.pid).i32(to.tid));
    recording.sideband(15, 0, to, |f| f.i32(from.pid).i32(from.tid));
}
