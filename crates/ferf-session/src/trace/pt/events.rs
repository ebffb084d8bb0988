//! The events that are made of an Intel PT trace.

use ferf_data::attr::{branch_type, event_type, sample_type};
use ferf_data::{Attr, Event, Malformed};

use super::PtInfo;
use crate::trace::{Setup, Wanted};

/// Bits of the traced event's config.
pub mod config {
    pub const PASS_THROUGH: u64 = 1;
    pub const CYC: u64 = 1 << 1;
    pub const POWER_EVENTS: u64 = 1 << 4;
    pub const BRANCHES: u64 = 1 << 13;
    pub const CYC_THRESHOLD: u64 = 0xf << 19;
    pub const EVENT_TRACE: u64 = 1 << 31;
    pub const NO_TNT: u64 = 1 << 55;
}

/// The index in the header of each that is wanted.
#[derive(Default, Clone, Copy)]
pub struct Events {
    pub branches: Option<u16>,
    pub instructions: Option<u16>,
    pub cycles: Option<u16>,
    pub transactions: Option<u16>,
    pub ptwrite: Option<u16>,
    pub ratio: Option<u16>,
    pub sync: Option<u16>,
    pub mwait: Option<u16>,
    pub power_entry: Option<u16>,
    pub execution_stop: Option<u16>,
    pub power_exit: Option<u16>,
    pub control_flow: Option<u16>,
    pub interrupt_flag: Option<u16>,
}

impl Events {
    /// `period` is that of instructions and cycles, as their attributes state it.
    pub fn declare(
        setup: &mut Setup,
        (info, traced): (&PtInfo, &Event),
        wanted: &Wanted,
        (has_times, period): (bool, u64),
    ) -> Result<Events, Malformed> {
        const CYCLES: u64 = 0;
        const INSTRUCTIONS: u64 = 1;
        const BRANCHES: u64 = 4;
        let mut add = |is_wanted: bool, model: &Attr, config: u64, name: Option<&str>| {
            is_wanted.then(|| setup.declare(traced, Attr { config, ..model.clone() }, name)).transpose()
        };
        let mut attr = Attr { sample_period: 1, ..Setup::inherited_attr(traced, has_times) };
        attr.sample_type &=
            !if info.is_per_cpu { sample_type::ADDR } else { sample_type::ADDR | sample_type::CPU };
        let with_target = Attr { sample_type: attr.sample_type | sample_type::ADDR, ..attr.clone() };
        let branches = add(wanted.branches, &with_target, BRANCHES, None)?;

        if wanted.callchains {
            attr.sample_type |= sample_type::CALLCHAIN;
        }
        if wanted.last_branches {
            attr.sample_type |= sample_type::BRANCH_STACK;
            attr.branch_sample_type = branch_type::HW_INDEX;
        }
        let periodic = Attr { sample_period: period, ..attr.clone() };
        attr.sample_type &= !sample_type::PERIOD;
        let raw = Attr {
            kind: event_type::SYNTHESIZED,
            sample_type: attr.sample_type | sample_type::RAW,
            ..attr.clone()
        };
        let has_power = wanted.power && traced.attr.config & config::POWER_EVENTS != 0;
        let has_events = wanted.interrupts && traced.attr.config & config::EVENT_TRACE != 0;
        // The numbers are perf's `PERF_SYNTH_INTEL_*`.
        Ok(Events {
            branches,
            instructions: add(wanted.instructions, &periodic, INSTRUCTIONS, None)?,
            cycles: add(wanted.cycles, &periodic, CYCLES, None)?,
            transactions: add(wanted.transactions, &attr, INSTRUCTIONS, Some("transactions"))?,
            ptwrite: add(wanted.ptwrites, &raw, 0, Some("ptwrite"))?,
            ratio: add(wanted.power, &raw, 5, Some("cbr"))?,
            sync: add(wanted.power, &raw, 6, Some("psb"))?,
            mwait: add(has_power, &raw, 1, Some("mwait"))?,
            power_entry: add(has_power, &raw, 2, Some("pwre"))?,
            execution_stop: add(has_power, &raw, 3, Some("exstop"))?,
            power_exit: add(has_power, &raw, 4, Some("pwrx"))?,
            control_flow: add(has_events, &raw, 7, Some("evt"))?,
            interrupt_flag: add(
                wanted.interrupts && info.traces_events == Some(true),
                &raw,
                8,
                Some("iflag"),
            )?,
        })
    }
}
