//! The events that samples are made for, and the raw data of those that stand for a packet.

use ferf_data::attr::{branch_type, event_type, sample_type};
use ferf_data::sideband::TimeConversion;
use ferf_data::{Attr, Event, Malformed};
use ferf_hwpackets::pt::{Kind, Step, mark};

use super::settings::{Settings, control};
use crate::Setup;

/// Configs of hardware events.
const CYCLES: u64 = 0;
const INSTRUCTIONS: u64 = 1;
const BRANCHES: u64 = 4;

/// The index in the header of each event that is wanted.
#[derive(Default)]
pub(super) struct Events {
    pub branches: Option<u16>,
    pub instructions: Option<u16>,
    pub cycles: Option<u16>,
    pub transactions: Option<u16>,
    /// Those that stand for a packet, each with its kind of step.
    packets: Vec<(Kind, u16)>,
}

impl Events {
    /// Adds them to the header, in the order that gives them perf's ids.
    pub fn declare(setup: &mut Setup, settings: &Settings, traced: &Event) -> Result<Events, Malformed> {
        let wanted = &settings.wanted;
        let field = |is_wanted: bool, field: u64| if is_wanted { field } else { 0 };
        setup.machine.add_fields(
            field(wanted.adds_callchains, sample_type::CALLCHAIN)
                | field(wanted.adds_last_branches, sample_type::BRANCH_STACK),
        );
        let mut attr = Attr { sample_period: 1, ..Setup::inherited_attr(traced, settings.is_timed()) };
        let mut declare = |is_wanted: bool, attr: Attr, name: Option<&str>| {
            is_wanted.then(|| setup.declare(traced, attr, name)).transpose()
        };
        let mut events = Events::default();

        let with_target = attr.sample_type | sample_type::ADDR;
        events.branches = declare(
            wanted.branches,
            Attr { config: BRANCHES, sample_type: with_target, ..attr.clone() },
            None,
        )?;

        attr.sample_type |= field(wanted.callchains, sample_type::CALLCHAIN);
        attr.sample_type |= field(wanted.last_branches, sample_type::BRANCH_STACK);
        attr.branch_sample_type = field(wanted.last_branches, branch_type::HW_INDEX);
        let sampled = |config| Attr { config, sample_period: settings.period_count(), ..attr.clone() };
        events.instructions = declare(wanted.instructions, sampled(INSTRUCTIONS), None)?;
        events.cycles = declare(wanted.cycles, sampled(CYCLES), None)?;

        attr.sample_type &= !sample_type::PERIOD;
        events.transactions = declare(
            wanted.transactions,
            Attr { config: INSTRUCTIONS, ..attr.clone() },
            Some("transactions"),
        )?;

        attr.kind = event_type::SYNTHESIZED;
        attr.sample_type |= sample_type::RAW;
        let sleeps = wanted.power && traced.attr.config & control::PWR_EVT_EN != 0;
        let interrupts = wanted.interrupts && settings.config.traces_events;
        for (kind, is_wanted, config, name) in [
            (Kind::Ptwrite, wanted.ptwrites, 0, "ptwrite"),
            (Kind::Cbr, wanted.power, 5, "cbr"),
            (Kind::Psb, wanted.power, 6, "psb"),
            (Kind::Mwait, sleeps, 1, "mwait"),
            (Kind::Pwre, sleeps, 2, "pwre"),
            (Kind::ExStop, sleeps, 3, "exstop"),
            (Kind::Pwrx, sleeps, 4, "pwrx"),
            (Kind::Cfe, interrupts, 7, "evt"),
            (Kind::InterruptFlag, interrupts, 8, "iflag"),
        ] {
            let index = declare(is_wanted, Attr { config, ..attr.clone() }, Some(name))?;
            events.packets.extend(index.map(|index| (kind, index)));
        }
        Ok(events)
    }

    pub fn of_packet(&self, kind: Kind) -> Option<u16> {
        self.packets.iter().find(|(known, _)| *known == kind).map(|&(_, index)| index)
    }
}

/// The raw data of a packet's event, as perf's scripts unpack it: a word of 32 bits, and then words of 64.
///
/// `event_data` holds the type and the payload of each EVD before a CFE.
pub(super) fn put_raw(raw: &mut Vec<u8>, step: &Step, event_data: &[[u64; 2]], settings: &Settings) {
    let payload = [step.to];
    let frequency;
    let (head, words): (u32, &[u64]) = match step.kind {
        Kind::Ptwrite => (step.detail, &payload),
        Kind::ExStop => (step.detail, &[]),
        Kind::Cfe => (step.detail | (event_data.len() as u32) << 16, event_data.as_flattened()),
        Kind::Cbr => {
            let nominal = settings.config.timing.nominal_cbr;
            frequency = [(step.to & 0xff).wrapping_mul(bus_kilohertz(settings.clock, nominal)) & 0xffff_ffff];
            (step.to as u32 | (nominal & 0xff) << 16, &frequency)
        }
        Kind::InterruptFlag => {
            let is_now_set = step.marks & mark::INTERRUPTS_OFF != 0;
            (u32::from(is_now_set) | u32::from(step.to != 0) << 1, &payload)
        }
        _ => (0, &payload),
    };
    raw.clear();
    raw.extend(head.to_le_bytes());
    raw.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

/// The frequency that a CBR of 1 stands for.
fn bus_kilohertz(clock: TimeConversion, nominal_cbr: u32) -> u64 {
    let tsc_hertz = TimeConversion { zero: 0, ..clock }.ticks(1_000_000_000);
    tsc_hertz.checked_div(nominal_cbr.into()).unwrap_or(0) / 1000
}
