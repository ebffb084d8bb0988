//! Fits the chosen fields to what a recording's samples hold.
//!
//! Events of one type share their columns, so that a parser sees one layout. The first event of the type that can
//! have samples decides which columns there are.

use ferf_data::attr::{sample_type, software};
use ferf_data::feature::id;
use ferf_data::{Event, Header};

use crate::fields::{Choices, EventType, Field, Fields};
use crate::{Notice, Notify};

/// Why the chosen fields cannot be printed for a recording.
#[derive(Debug, thiserror::Error)]
pub enum FieldError {
    #[error("`tod` needs the recording's clock; record with -k")]
    NoClock,
    #[error("the recording has no events for `-F {prefix}:` to hide")]
    NothingToHide { prefix: &'static str },
    #[error("{0} Cannot print '{field}' field.", field = .0.field)]
    Unsampled(Unsampled),
    #[error("the field `{addition}` needs `{base}`; add the one with -F, or remove the other")]
    NoBase { addition: &'static str, base: &'static str },
}

/// A field for which an event's samples lack the part. perf2bolt matches these words.
#[derive(Debug, thiserror::Error)]
#[error("Samples for '{event}' event do not have {part} attribute set.")]
pub struct Unsampled {
    event: String,
    part: &'static str,
    pub field: &'static str,
}

/// The fields that print a part of the sample: the bits of which the event must have one, and the name of that part
/// in messages.
const SAMPLED: &[(Field, u64, &str)] = &[
    (Field::Pid, sample_type::TID, "TID"),
    (Field::Tid, sample_type::TID, "TID"),
    (Field::Time, sample_type::TIME, "TIME"),
    (Field::Cpu, sample_type::CPU, "CPU"),
    (Field::Cgroup, sample_type::CGROUP, "CGROUP"),
    (Field::Ip, sample_type::IP, "IP"),
    (Field::Addr, sample_type::ADDR, "ADDR"),
    (Field::DataSource, sample_type::DATA_SRC, "DATA_SRC"),
    (Field::Weight, sample_type::WEIGHT | sample_type::WEIGHT_STRUCT, "WEIGHT"),
    (Field::InstructionLatency, sample_type::WEIGHT_STRUCT, "WEIGHT_STRUCT"),
    (Field::RetireLatency, sample_type::WEIGHT_STRUCT, "WEIGHT_STRUCT"),
    (Field::PhysicalAddr, sample_type::PHYS_ADDR, "PHYS_ADDR"),
    (Field::DataPageSize, sample_type::DATA_PAGE_SIZE, "DATA_PAGE_SIZE"),
    (Field::CodePageSize, sample_type::CODE_PAGE_SIZE, "CODE_PAGE_SIZE"),
    (Field::InterruptRegs, sample_type::REGS_INTR, "IREGS"),
    (Field::UserRegs, sample_type::REGS_USER, "UREGS"),
];

/// What the samples made of a hardware trace may hold although no recorded event does.
const DECODED: Fields = {
    use Field::*;
    Fields::of(&[Cpu, Ip, Addr, PhysicalAddr, DataSource, Weight, InterruptRegs])
};

/// Fields that add to another, each with that other.
const ADDITIONS: [(Field, Field); 3] =
    [(Field::SymOffset, Field::Sym), (Field::SourceLine, Field::Ip), (Field::SourceCode, Field::Ip)];

/// What a frame of a stack shows by default.
const FRAME: &[Field] = &[Field::Ip, Field::Sym, Field::SymOffset, Field::Dso];

/// Names the event at an index.
type NameEvent<'a> = &'a dyn Fn(usize) -> Vec<u8>;

/// The columns of one type of event.
#[derive(Clone, Copy)]
struct Columns {
    fields: Fields,
    is_customised: bool,
    /// Whether an event has decided them.
    is_fitted: bool,
}

/// The fields to print for each event.
pub struct Plan<'a> {
    choices: Choices,
    /// By [`EventType`].
    columns: [Columns; EventType::ALL.len()],
    /// By event index, for the events so far.
    types: Vec<EventType>,
    shows_stacks: bool,
    pub notify: Notify<'a>,
}

impl<'a> Plan<'a> {
    pub fn new(choices: Choices, shows_stacks: bool, notify: Notify<'a>) -> Self {
        let columns = EventType::ALL.map(|kind| {
            let choice = choices.of(kind);
            // An offset into a binary is printed after the binary's name.
            let implied: &[Field] = if choice.fields.has(Field::DsoOffset) { &[Field::Dso] } else { &[] };
            Columns {
                fields: choice.fields.with(implied),
                is_customised: choice.is_customised,
                is_fitted: false,
            }
        });
        Plan { choices, columns, types: Vec::new(), shows_stacks, notify }
    }

    /// The fields of the event at `index`, and whether `-F` had a say in them.
    #[inline]
    pub fn fields(&self, index: usize) -> (Fields, bool) {
        let columns = &self.columns[self.types.get(index).map_or(0, |&kind| kind as usize)];
        (columns.fields, columns.is_customised)
    }

    /// Takes in the header of a file, which is complete.
    pub fn fit_file(&mut self, header: &Header, name: NameEvent) -> Result<(), Box<FieldError>> {
        self.fit_latest(header, name)?;
        for kind in EventType::ALL {
            let (choice, is_present) = (self.choices.of(kind), self.types.contains(&kind));
            if is_present && choice.fields.has(Field::TimeOfDay) && header.features.clock().is_none() {
                return Err(FieldError::NoClock.into());
            }
            // A decoder declares its events later.
            if let Some(prefix) = kind.prefix()
                && choice.is_hidden
                && !is_present
                && kind != EventType::Synthesized
            {
                return Err(FieldError::NothingToHide { prefix }.into());
            }
        }
        Ok(())
    }

    /// Takes in the events that `header` has gained, as those of a pipe or of a trace decoder come one by one.
    pub fn fit_latest(&mut self, header: &Header, name: NameEvent) -> Result<(), Box<FieldError>> {
        for (index, event) in header.events.iter().enumerate().skip(self.types.len()) {
            let kind = type_of(event, header);
            self.types.push(kind);
            let Columns { mut fields, is_customised, mut is_fitted } = self.columns[kind as usize];
            // A dummy event carries side-band records, and never has a sample.
            if !is_fitted && !event.attr.is_software(software::DUMMY) {
                check_additions(fields)?;
                fields = self.available(fields, event, header, &name(index))?;
                is_fitted = true;
            }
            // A tracepoint's own address says nothing, so it is shown only as the start of a stack.
            let shows_stack = self.shows_stacks && event.has_field(sample_type::CALLCHAIN);
            if kind == EventType::Tracepoint && shows_stack && !is_customised {
                fields = fields.with(FRAME);
            }
            self.columns[kind as usize] = Columns { fields, is_customised, is_fitted };
        }
        Ok(())
    }

    /// `fields`, less those that the samples of `event` lack.
    fn available(
        &self,
        mut fields: Fields,
        event: &Event,
        header: &Header,
        name: &[u8],
    ) -> Result<Fields, Box<FieldError>> {
        let has_trace = header.features.has(id::AUXTRACE);
        for &(field, bits, part) in SAMPLED {
            if !fields.has(field) || event.has_field(bits) {
                continue;
            }
            let lack =
                Unsampled { event: String::from_utf8_lossy(name).into_owned(), part, field: field.name() };
            if !self.choices.demanded.has(field) {
                fields.set(field, false);
                (self.notify)(Notice::Skipped(&lack));
            } else if !(has_trace && DECODED.has(field)) {
                return Err(FieldError::Unsampled(lack).into());
            }
        }
        Ok(fields)
    }
}

/// A machine with Arm cores, or with two kinds of core, gives each core PMU a number. Its events are raw ones.
fn type_of(event: &Event, header: &Header) -> EventType {
    let is_core = |name: &[u8]| name.starts_with(b"cpu_") || name.starts_with(b"armv");
    let counts_in_core =
        header.features.pmus().iter().any(|(kind, name)| *kind == event.attr.kind && is_core(name));
    if counts_in_core { EventType::Raw } else { EventType::of(event.attr.kind) }
}

fn check_additions(fields: Fields) -> Result<(), Box<FieldError>> {
    match ADDITIONS.into_iter().find(|&(addition, base)| fields.has(addition) && !fields.has(base)) {
        Some((addition, base)) => {
            Err(FieldError::NoBase { addition: addition.name(), base: base.name() }.into())
        }
        None => Ok(()),
    }
}
