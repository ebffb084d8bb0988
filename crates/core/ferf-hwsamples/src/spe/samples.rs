//! From a record to samples: one for each event that the operation counts for.

use ferf_data::attr::{branch_type, sample_type};
use ferf_data::sideband::TimeConversion;
use ferf_data::{Attr, CpuMode, DataSource, Event, Malformed};
use ferf_hwpackets::spe::event::*;
use ferf_hwpackets::spe::{Class, Link, Record};

use super::source::Sources;
use crate::{Decoded, Setup, Tail, Traced, Wanted, branch_flag as flag};

/// The events, in the order in which they are declared and sampled.
const NAMES: [&str; 10] = [
    "l1d-miss",
    "l1d-access",
    "llc-miss",
    "llc-access",
    "tlb-miss",
    "tlb-access",
    "branch",
    "remote-access",
    "memory",
    "instructions",
];
const BRANCH: usize = 6;
const INSTRUCTIONS: usize = 9;

/// A set of the events, by their places in [`NAMES`].
fn set_of(members: [bool; NAMES.len()]) -> u16 {
    members.iter().rfold(0, |set, &is_member| set << 1 | u16::from(is_member))
}

/// A record, with all that follows from it alone.
#[derive(Clone, Copy)]
pub struct Prepared {
    /// The tid, if the record has it.
    pub context: Option<u32>,
    /// In nanoseconds; 0 in a trace without times.
    pub time: u64,
    pc: u64,
    address: u64,
    physical_address: u64,
    target: u64,
    previous_target: u64,
    data_source: DataSource,
    flags: u32,
    latency: u16,
    events: u16,
    /// As a branch stack numbers them.
    branch_kind: u8,
}

impl Prepared {
    #[inline]
    pub fn of(record: &Record, sources: &Sources, clock: Option<&TimeConversion>) -> Prepared {
        let class = record.operation.map_or(Class::Reserved, |operation| operation.class());
        let has = |bits: u64| record.events & bits != 0;
        let is_store = if let Class::Memory { is_store, .. } = class { Some(is_store) } else { None };
        let is_vector =
            matches!(class, Class::Sve { .. } | Class::Sme { .. } | Class::Other { is_simd: true, .. });
        let is_memory = is_store.is_some() || is_vector;
        let (flags, branch_kind) = branch(class, record.events);
        let counts_for = [
            has(L1_REFILL),
            has(L1_ACCESS),
            has(LAST_LEVEL_MISS),
            has(LAST_LEVEL_ACCESS),
            has(TLB_WALK),
            has(TLB_ACCESS),
            flags != 0,
            has(REMOTE_ACCESS),
            is_memory,
            true,
        ];
        Prepared {
            context: record.context,
            time: clock.map_or(0, |clock| clock.nanoseconds(record.timestamp)),
            pc: record.pc,
            address: record.virtual_address,
            physical_address: record.physical_address,
            target: record.branch_target,
            previous_target: record.previous_branch_target,
            data_source: if is_memory {
                sources.describe(is_store, record.data_source, record.events)
            } else {
                DataSource(0)
            },
            flags,
            latency: record.latency,
            events: set_of(counts_for),
            branch_kind,
        }
    }

    /// The sampled branch, and the target of the one before it.
    fn branch_stack(&self) -> impl Iterator<Item = [u64; 3]> {
        let bit = |flag: u32, place: u32| u64::from(self.flags & flag != 0) << place;
        let prediction = if self.flags & flag::MISPREDICTED != 0 { 1 } else { 2 };
        let facts = prediction | bit(flag::IN_TRANSACTION, 2) | bit(flag::NOT_TAKEN, 33);
        let facts = facts | u64::from(self.latency) << 4 | u64::from(self.branch_kind) << 20;
        let own = (self.flags != 0).then_some([self.pc, self.target, facts]);
        own.into_iter().chain((self.previous_target != 0).then_some([0, self.previous_target, 0]))
    }
}

/// The flags and the kind of a branch. A core that does not tell calls and returns apart gives only jumps.
#[inline]
fn branch(class: Class, events: u64) -> (u32, u8) {
    let Class::Branch { is_conditional, is_indirect, link, .. } = class else { return (0, 0) };
    let (role, [kind, conditional_kind]) = match link {
        Link::Call => (flag::CALL, [4, 9]),
        Link::Return => (flag::RETURN, [6, 10]),
        _ if is_indirect => (0, [3, 1]),
        Link::Neither => (0, [2, 1]),
        _ => (0, [0, 1]),
    };
    let outcomes = [
        (MISPREDICTED, flag::MISPREDICTED),
        (NOT_TAKEN, flag::NOT_TAKEN),
        (TRANSACTIONAL, flag::IN_TRANSACTION),
    ];
    let flags = outcomes
        .iter()
        .filter(|(event, _)| events & event != 0)
        .fold(flag::BRANCH | role, |all, (_, one)| all | one);
    if is_conditional { (flags | flag::CONDITIONAL, conditional_kind) } else { (flags, kind) }
}

/// The thread and CPU of a record.
#[derive(Clone, Copy)]
pub struct Owner {
    pub pid: i32,
    pub tid: i32,
    pub cpu: i32,
}

/// The events that were asked for.
pub struct Sampler {
    wanted: u16,
    /// Each one's index in the header.
    indices: [u16; NAMES.len()],
    /// Every record in so many is sampled.
    pub period: u64,
    /// How many entries a branch stack may have, if there are to be any.
    branch_limit: Option<usize>,
}

impl Sampler {
    pub fn declare(
        setup: &mut Setup,
        traced: &Event,
        wanted: &Wanted,
        period: u64,
        has_times: bool,
    ) -> Result<Sampler, Malformed> {
        use sample_type::{ADDR, BRANCH_STACK, DATA_SRC, PHYS_ADDR, WEIGHT};
        let Wanted { first_level_cache: l1, last_level_cache: llc, tlb, .. } = *wanted;
        let Wanted { branches, remote_accesses, memory, instructions, .. } = *wanted;
        let mut sampler = Sampler {
            wanted: set_of([l1, l1, llc, llc, tlb, tlb, branches, remote_accesses, memory, instructions]),
            indices: [0; NAMES.len()],
            period,
            branch_limit: wanted.last_branches.then_some(wanted.last_branch_count),
        };
        let mut shared = Attr { sample_period: period, ..Setup::inherited_attr(traced, has_times) };
        shared.sample_type |= ADDR | WEIGHT | DATA_SRC | traced.attr.sample_type & PHYS_ADDR;
        for place in (0..NAMES.len()).filter(|place| sampler.wanted >> place & 1 == 1) {
            let mut attr = Attr { config: (place == INSTRUCTIONS).into(), ..shared.clone() };
            if wanted.last_branches && place >= BRANCH {
                attr.sample_type |= BRANCH_STACK;
                attr.branch_sample_type = branch_type::HW_INDEX;
            }
            sampler.indices[place] = setup.declare(traced, attr, Some(NAMES[place]))?;
        }
        Ok(sampler)
    }

    #[inline]
    pub fn sample(&self, record: &Prepared, Owner { pid, tid, cpu }: Owner, out: &mut Decoded) {
        let of_data = Traced {
            ip: record.pc,
            addr: record.address,
            time: record.time,
            period: self.period,
            physical_addr: record.physical_address,
            data_source: record.data_source,
            weight: record.latency.into(),
            mode: if record.pc >> 63 == 1 { CpuMode::Kernel } else { CpuMode::User },
            pid,
            tid,
            cpu,
            ..Traced::new(0)
        };
        let mut events = record.events & self.wanted;
        while events != 0 {
            let place = events.trailing_zeros() as usize;
            events &= events - 1;
            let sample = Traced { event: self.indices[place], ..of_data };
            let of_code = Traced { addr: record.target, flags: record.flags, ..sample };
            match place {
                BRANCH => self.push_code(
                    Traced { physical_addr: 0, data_source: DataSource(0), ..of_code },
                    record,
                    out,
                ),
                INSTRUCTIONS => self.push_code(of_code, record, out),
                _ => out.push(sample),
            }
        }
    }

    #[inline]
    fn push_code(&self, sample: Traced, record: &Prepared, out: &mut Decoded) {
        let Some(limit) = self.branch_limit else { return out.push(sample) };
        let branches = Vec::from_iter(record.branch_stack().take(limit));
        let hardware_index = if branches.is_empty() { 0 } else { u64::MAX };
        out.push_with(sample, Tail { branches: Some(&branches), hardware_index, ..Tail::default() });
    }
}
