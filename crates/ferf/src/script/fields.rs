//! `-F`: which fields each class of event prints.

use ferf_data::Attr;
use ferf_data::attr::event_type;

use crate::local_pmus;

macro_rules! fields {
    ($($field:ident $name:literal,)*) => {
        /// Something that `-F` can name.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Field {
            $($field,)*
        }

        const NAMES: &[(&str, Field)] = &[$(($name, Field::$field),)*];
    };
}

fields! {
    Comm "comm", Tid "tid", Pid "pid", Time "time", Cpu "cpu", Event "event", Trace "trace", Ip "ip", Sym "sym",
    Dso "dso", DsoOffset "dsoff", Addr "addr", SymOffset "symoff", Period "period", InterruptRegs "iregs",
    UserRegs "uregs", Branches "brstack", BranchSymbols "brstacksym", BranchOffsets "brstackoff",
    DataSource "data_src", Weight "weight", BpfOutput "bpf-output", Synth "synth", PhysicalAddr "phys_addr",
    Misc "misc", Ipc "ipc", TimeOfDay "tod", DataPageSize "data_page_size", CodePageSize "code_page_size",
    InstructionLatency "ins_lat", Cgroup "cgroup", RetireLatency "retire_lat", Flags "flags",
    SourceLine "srcline", SourceCode "srccode", CallIndent "callindent", Instruction "insn",
    InstructionLength "insnlen", Disassembly "disasm",
}

/// perf's other fields. They may be removed, but not asked for.
const LACKING: &[&str] =
    &["brstackinsn", "brstackinsnlen", "brstackdisasm", "brcntr", "metric", "machine_pid", "vcpu"];

impl Field {
    pub fn name(self) -> &'static str {
        NAMES[self as usize].0
    }
}

/// A set of fields.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Fields(u64);

impl Fields {
    #[inline]
    pub fn of(fields: &[Field]) -> Fields {
        Fields(fields.iter().fold(0, |bits, &field| bits | 1 << field as u32))
    }

    #[inline]
    pub fn has(self, field: Field) -> bool {
        self.0 >> field as u32 & 1 == 1
    }

    #[inline]
    pub fn among(self, others: Fields) -> Fields {
        Fields(self.0 & others.0)
    }

    pub fn set(&mut self, field: Field, on: bool) {
        self.0 = self.0 & !(1 << field as u32) | u64::from(on) << field as u32;
    }

    /// `flags` alone prints nothing.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 & !(1 << Field::Flags as u32) == 0
    }
}

/// Events of one class share their fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Hardware,
    Software,
    Tracepoint,
    Cache,
    Raw,
    Breakpoint,
    Synthesized,
    Other,
}

impl Class {
    pub const ALL: [Class; 8] = {
        use Class::*;
        [Hardware, Software, Tracepoint, Cache, Raw, Breakpoint, Synthesized, Other]
    };

    pub fn of(attr: &Attr) -> Class {
        match attr.kind {
            kind @ ..=event_type::BREAKPOINT => Class::ALL[kind as usize],
            event_type::SYNTHESIZED => Class::Synthesized,
            kind if local_pmus::by_type(kind).is_some_and(|pmu| pmu.is_core) => Class::Raw,
            _ => Class::Other,
        }
    }

    /// What `-F` puts before a colon; empty for the classes that it cannot name.
    pub fn prefix(self) -> &'static str {
        ["hw", "sw", "trace", "", "raw", "break", "synth", ""][self as usize]
    }

    fn default_fields(self) -> Fields {
        use Field::*;
        let own: &[Field] = match self {
            Class::Tracepoint => return Fields::of(&[Comm, Tid, Cpu, Time, Event, Trace]),
            Class::Software => &[Period, BpfOutput],
            Class::Raw => &[
                Period,
                Addr,
                DataSource,
                Weight,
                PhysicalAddr,
                DataPageSize,
                CodePageSize,
                InstructionLatency,
                RetireLatency,
            ],
            Class::Synthesized => &[Synth],
            _ => &[Period],
        };
        Fields::of(&[&[Comm, Tid, Cpu, Time, Event, Ip, Sym, SymOffset, Dso], own].concat())
    }

    fn allows(self, field: Field) -> bool {
        match field {
            Field::Trace => self == Class::Tracepoint,
            Field::BpfOutput => matches!(self, Class::Software | Class::Tracepoint),
            _ => true,
        }
    }
}

/// One class's fields, and how much of that the user chose.
#[derive(Debug, Clone, Copy, Default)]
pub struct Choice {
    pub fields: Fields,
    /// Named without a class. Samples that lack one are an error, while other fields are just dropped.
    pub demanded: Fields,
    /// Removed without a class.
    pub refused: Fields,
    pub is_customised: bool,
    /// The class was named with an empty list, so the recording must have it.
    pub must_exist: bool,
}

/// Each class's [`Choice`].
#[derive(Debug, Clone)]
pub struct Choices([Choice; 8]);

impl Default for Choices {
    fn default() -> Choices {
        Choices(Class::ALL.map(|class| Choice { fields: class.default_fields(), ..Choice::default() }))
    }
}

impl std::ops::Index<Class> for Choices {
    type Output = Choice;

    fn index(&self, class: Class) -> &Choice {
        &self.0[class as usize]
    }
}

impl std::ops::IndexMut<Class> for Choices {
    fn index_mut(&mut self, class: Class) -> &mut Choice {
        &mut self.0[class as usize]
    }
}

impl Choices {
    /// No fields for any class.
    pub fn none() -> Choices {
        Choices(Class::ALL.map(|_| Choice { is_customised: true, ..Choice::default() }))
    }

    /// Whether any class has any of these fields.
    pub fn include(&self, fields: &[Field]) -> bool {
        self.0.iter().any(|choice| choice.fields.among(Fields::of(fields)) != Fields::default())
    }

    /// Applies one `-F`: `[class:]a,b` replaces the fields, and `[class:]+a,-b` edits them.
    pub fn apply(&mut self, argument: &str) -> Result<(), String> {
        let (only, list) = match argument.split_once(':') {
            Some((prefix, list)) => {
                let class =
                    Class::ALL.into_iter().find(|class| class.prefix() == prefix && !prefix.is_empty());
                (
                    Some(
                        class
                            .ok_or(format!("`{prefix}` is not one of hw, sw, trace, raw, break and synth"))?,
                    ),
                    list,
                )
            }
            None if argument.is_empty() => {
                return Err("only one type of event can have no fields, as in sw:".into());
            }
            None => (None, argument),
        };
        let classes = Class::ALL.into_iter().filter(|&class| only.is_none_or(|only| only == class));
        let words: Vec<&str> = list.split(',').filter(|word| !word.is_empty()).collect();
        let edits = words.iter().filter(|word| word.starts_with(['+', '-'])).count();
        if edits != 0 && edits != words.len() {
            return Err("give either plain fields or fields with + and -, not both".into());
        }
        // The hyphen in `bpf-output` makes perf take any list that has it for an edit.
        if !list.contains(['+', '-']) {
            for class in classes.clone() {
                let choice = &mut self[class];
                choice.fields.0 &= Fields::of(&[Field::Flags]).0;
                (choice.is_customised, choice.must_exist) = (true, only.is_some());
            }
        }
        for word in words {
            let (name, on) = (word.strip_prefix(['+', '-']).unwrap_or(word), !word.starts_with('-'));
            match (find(name, on)?, only) {
                // This one is the same for all classes, whichever is named.
                (Some(Field::Flags), _) => {
                    self.0.iter_mut().for_each(|choice| choice.fields.set(Field::Flags, on))
                }
                (Some(field), Some(class)) if !class.allows(field) => {
                    return Err(format!("`{name}` is not valid for {} events", class.prefix()));
                }
                (field, _) => {
                    for class in classes.clone().filter(|class| field.is_none_or(|field| class.allows(field)))
                    {
                        self[class].edit(field, on, only.is_none());
                    }
                }
            }
        }
        Ok(())
    }
}

impl Choice {
    fn edit(&mut self, field: Option<Field>, on: bool, is_for_all: bool) {
        (self.is_customised, self.must_exist) = (true, false);
        let Some(field) = field else { return };
        self.fields.set(field, on);
        if is_for_all {
            self.demanded.set(field, on);
            self.refused.set(field, !on);
        }
    }
}

/// `None` for the removal of a field that we never print.
fn find(name: &str, on: bool) -> Result<Option<Field>, String> {
    match NAMES.iter().find(|(known, _)| *known == name) {
        Some(&(_, field)) => Ok(Some(field)),
        None if LACKING.contains(&name) && !on => Ok(None),
        None if LACKING.contains(&name) => Err(format!("the field `{name}` is not supported")),
        None => {
            let names: Vec<&str> = NAMES.iter().map(|(name, _)| *name).collect();
            Err(format!("there is no field `{name}`; the fields are {}", names.join(",")))
        }
    }
}
