//! `-F`: the fields of a line, and which of them the user chose for each type of event.

use ferf_data::attr::event_type;

/// Declares [`Field`], each with its name on the command line.
macro_rules! fields {
    ($($field:ident = $name:literal,)*) => {
        /// One part of a sample's line.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Field {
            $($field,)*
        }

        /// In the order of the variants.
        const NAMED: &[(Field, &str)] = &[$((Field::$field, $name),)*];
    };
}

fields! {
    Comm = "comm",
    Pid = "pid",
    Tid = "tid",
    Cpu = "cpu",
    Time = "time",
    TimeOfDay = "tod",
    Misc = "misc",
    Cgroup = "cgroup",
    Event = "event",
    Period = "period",
    Trace = "trace",
    BpfOutput = "bpf-output",
    Ip = "ip",
    Sym = "sym",
    SymOffset = "symoff",
    Dso = "dso",
    DsoOffset = "dsoff",
    SourceLine = "srcline",
    SourceCode = "srccode",
    Addr = "addr",
    DataSource = "data_src",
    Weight = "weight",
    InstructionLatency = "ins_lat",
    RetireLatency = "retire_lat",
    PhysicalAddr = "phys_addr",
    DataPageSize = "data_page_size",
    CodePageSize = "code_page_size",
    Branches = "brstack",
    BranchSymbols = "brstacksym",
    BranchOffsets = "brstackoff",
    InterruptRegs = "iregs",
    UserRegs = "uregs",
    Instruction = "insn",
    InstructionLength = "insnlen",
    Disassembly = "disasm",
    Flags = "flags",
    Ipc = "ipc",
    Synth = "synth",
    CallIndent = "callindent",
}

/// Fields of perf's that ferf cannot print, with the reason.
const REFUSED: &[(&[&str], &str)] = &[
    (
        &["brstackinsn", "brstackinsnlen", "brstackdisasm", "brcntr"],
        "ferf does not disassemble branch stacks",
    ),
    (&["metric"], "ferf computes no metrics"),
    (&["machine_pid", "vcpu"], "ferf does not resolve samples of guest machines"),
];

impl Field {
    pub fn name(self) -> &'static str {
        NAMED[self as usize].1
    }
}

/// A set of fields.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fields(u64);

impl Fields {
    pub const fn of(fields: &[Field]) -> Fields {
        Fields(0).with(fields)
    }

    pub const fn with(mut self, mut fields: &[Field]) -> Fields {
        while let [field, rest @ ..] = fields {
            self.0 |= 1 << *field as u32;
            fields = rest;
        }
        self
    }

    #[inline]
    pub fn has(self, field: Field) -> bool {
        self.0 >> field as u32 & 1 == 1
    }

    #[inline]
    pub fn set(&mut self, field: Field, is_member: bool) {
        self.0 = self.0 & !(1 << field as u32) | u64::from(is_member) << field as u32;
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Those that are also in `other`.
    pub fn among(self, other: Fields) -> Fields {
        Fields(self.0 & other.0)
    }
}

/// Events of one type share their columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventType {
    Hardware,
    Software,
    Tracepoint,
    Cache,
    Raw,
    Breakpoint,
    /// Made by a trace decoder, such as `cbr` or `ptwrite`.
    Synthesized,
    /// Of any PMU with a number of its own.
    Other,
}

impl EventType {
    /// Each at the index that `as usize` gives it.
    pub const ALL: [EventType; 8] = {
        use EventType::*;
        [Hardware, Software, Tracepoint, Cache, Raw, Breakpoint, Synthesized, Other]
    };

    /// `kind` is the `type` of the event's attributes.
    pub fn of(kind: u32) -> EventType {
        match kind {
            event_type::HARDWARE => EventType::Hardware,
            event_type::SOFTWARE => EventType::Software,
            event_type::TRACEPOINT => EventType::Tracepoint,
            event_type::HW_CACHE => EventType::Cache,
            event_type::RAW => EventType::Raw,
            event_type::BREAKPOINT => EventType::Breakpoint,
            event_type::SYNTHESIZED => EventType::Synthesized,
            _ => EventType::Other,
        }
    }

    /// What stands before the colon in `-F TYPE:FIELDS`, for the types that can be named.
    pub fn prefix(self) -> Option<&'static str> {
        match self {
            EventType::Hardware => Some("hw"),
            EventType::Software => Some("sw"),
            EventType::Tracepoint => Some("trace"),
            EventType::Raw => Some("raw"),
            EventType::Breakpoint => Some("break"),
            EventType::Synthesized => Some("synth"),
            EventType::Cache | EventType::Other => None,
        }
    }

    fn default_fields(self) -> Fields {
        use Field::*;
        let stamped = Fields::of(&[Comm, Tid, Cpu, Time, Event]);
        let located = stamped.with(&[Ip, Sym, SymOffset, Dso]);
        let counted = located.with(&[Period]);
        match self {
            EventType::Tracepoint => stamped.with(&[Trace]),
            EventType::Synthesized => located.with(&[Synth]),
            EventType::Software => counted.with(&[BpfOutput]),
            EventType::Raw => counted
                .with(&[Addr, PhysicalAddr, DataSource, DataPageSize, CodePageSize])
                .with(&[Weight, InstructionLatency, RetireLatency]),
            EventType::Hardware | EventType::Cache | EventType::Breakpoint | EventType::Other => counted,
        }
    }

    fn can_have(self, field: Field) -> bool {
        match field {
            Field::Trace => self == EventType::Tracepoint,
            Field::BpfOutput => matches!(self, EventType::Software | EventType::Tracepoint),
            _ => true,
        }
    }
}

/// What the command line says of one type of event.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Choice {
    pub fields: Fields,
    /// Whether any `-F` applied to the type.
    pub is_customised: bool,
    /// Whether the last `-F` that applied was a bare `TYPE:`.
    pub is_hidden: bool,
}

/// The sum of all `-F` options.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Choices {
    by_type: [Choice; EventType::ALL.len()],
    /// The fields that were asked for of every event. Samples that lack one are an error.
    pub demanded: Fields,
}

impl Default for Choices {
    fn default() -> Choices {
        let by_type =
            EventType::ALL.map(|kind| Choice { fields: kind.default_fields(), ..Choice::default() });
        Choices { by_type, demanded: Fields::default() }
    }
}

impl Choices {
    /// Prints no sample at all.
    pub fn none() -> Choices {
        let nothing = Choice { is_customised: true, ..Choice::default() };
        Choices { by_type: [nothing; EventType::ALL.len()], demanded: Fields::default() }
    }

    pub fn of(&self, kind: EventType) -> Choice {
        self.by_type[kind as usize]
    }

    /// Whether some type of event has one of these fields.
    pub fn include(&self, fields: &[Field]) -> bool {
        self.by_type.iter().any(|choice| !choice.fields.among(Fields::of(fields)).is_empty())
    }

    /// Takes in the value of one `-F`.
    pub fn apply(&mut self, text: &str) -> Result<(), String> {
        let Request { only, replaces, changes } = Request::parse(text)?;
        for kind in EventType::ALL.into_iter().filter(|&kind| only.is_none_or(|only| only == kind)) {
            let mut fields = if replaces { Fields::default() } else { self.of(kind).fields };
            changes.iter().for_each(|&(field, is_on)| fields.set(field, is_on && kind.can_have(field)));
            let is_hidden = only.is_some() && replaces && changes.is_empty();
            // Flags are an addition to whatever an event shows.
            let only_flags = !replaces && changes.iter().all(|change| change.0 == Field::Flags);
            let is_customised = self.of(kind).is_customised || !only_flags;
            self.by_type[kind as usize] = Choice { fields, is_customised, is_hidden };
        }
        if only.is_none() {
            changes.iter().for_each(|&(field, is_on)| self.demanded.set(field, is_on));
        }
        Ok(())
    }
}

/// One `-F`.
struct Request {
    only: Option<EventType>,
    /// Whether it starts from no fields, rather than from those so far.
    replaces: bool,
    /// Each field, and whether it is turned on.
    changes: Vec<(Field, bool)>,
}

impl Request {
    fn parse(text: &str) -> Result<Request, String> {
        let (only, list) = match text.split_once(':') {
            Some((prefix, list)) => (Some(type_with_prefix(prefix)?), list),
            None if text.is_empty() => return Err("expects at least one field".into()),
            None => (None, text),
        };
        let words = list.split(',').filter(|word| !word.is_empty());
        let replaces = !words.clone().any(|word| word.starts_with(['+', '-']));
        let mut changes = Vec::new();
        for word in words {
            let name = match word.strip_prefix(['+', '-']) {
                Some(name) => name,
                None if replaces => word,
                None => {
                    return Err(format!("`{word}` needs a + or -, since other fields of the list have one"));
                }
            };
            let field = field_named(name)?;
            if only.is_some_and(|kind| !kind.can_have(field)) {
                return Err(format!("events of that type have no field `{name}`"));
            }
            changes.push((field, !word.starts_with('-')));
        }
        Ok(Request { only, replaces, changes })
    }
}

fn type_with_prefix(prefix: &str) -> Result<EventType, String> {
    EventType::ALL.into_iter().find(|kind| kind.prefix() == Some(prefix)).ok_or_else(|| {
        let known = Vec::from_iter(EventType::ALL.into_iter().filter_map(EventType::prefix));
        format!("`{prefix}` is not a type of event; those are {}", known.join(", "))
    })
}

fn field_named(name: &str) -> Result<Field, String> {
    if let Some((_, reason)) = REFUSED.iter().find(|(names, _)| names.contains(&name)) {
        return Err(format!("the field `{name}` is not supported: {reason}"));
    }
    NAMED.iter().find(|(_, known)| *known == name).map(|&(field, _)| field).ok_or_else(|| {
        let known = Vec::from_iter(NAMED.iter().map(|&(_, name)| name));
        format!("`{name}` is not a field; those are {}", known.join(", "))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};
    use proptest::test_runner::RngSeed;

    use super::*;

    fn chosen(options: &[&str]) -> Choices {
        let mut choices = Choices::default();
        options.iter().for_each(|option| choices.apply(option).unwrap());
        choices
    }

    #[test]
    fn a_prefix_limits_a_request_to_its_type() {
        let choices = chosen(&["tid,trace", "sw:+cpu", "raw:"]);
        assert_eq!(choices.of(EventType::Hardware).fields, Fields::of(&[Field::Tid]));
        assert_eq!(choices.of(EventType::Software).fields, Fields::of(&[Field::Tid, Field::Cpu]));
        assert_eq!(choices.of(EventType::Tracepoint).fields, Fields::of(&[Field::Tid, Field::Trace]));
        assert!(choices.of(EventType::Raw).is_hidden && !choices.demanded.has(Field::Cpu));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_list_equals_adding_its_fields_to_nothing(named in subsequence(NAMED, 1..9)) {
            let list = |sign| Vec::from_iter(named.iter().map(|(_, name)| format!("{sign}{name}"))).join(",");
            prop_assert_eq!(chosen(&[&list("")]), chosen(&[",", &list("+")]));
        }

        #[test]
        fn a_refused_request_changes_nothing(
            pieces in prop::collection::vec(select(&["sw", "trace", ":", ",", "+", "-", "ip", "vcpu", "é"][..]), 0..7),
        ) {
            let mut choices = Choices::default();
            let result = choices.apply(&pieces.concat());
            prop_assert_eq!(result.is_err(), choices == Choices::default());
        }
    }
}
