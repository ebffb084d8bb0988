//! Fits the chosen fields to what a recording's samples hold.

use ferf_data::Header;
use ferf_data::attr::{event_type, sample_type as held, software};
use ferf_data::feature::id;

use super::fields::{Choices, Class, Field, Fields};
use crate::{Failure, output};

/// A field, the sample fields of which it needs one, what messages call those, and whether a hardware trace
/// could supply them.
const NEEDS: &[(Field, u64, &str, bool)] = &[
    (Field::Ip, held::IP, "IP", false),
    (Field::Addr, held::ADDR, "ADDR", true),
    (Field::DataSource, held::DATA_SRC, "DATA_SRC", true),
    (Field::Weight, held::WEIGHT | held::WEIGHT_STRUCT, "WEIGHT", true),
    (Field::Tid, held::TID, "TID", false),
    (Field::Pid, held::TID, "TID", false),
    (Field::Time, held::TIME, "TIME", false),
    (Field::Cpu, held::CPU, "CPU", true),
    (Field::InterruptRegs, held::REGS_INTR, "IREGS", true),
    (Field::UserRegs, held::REGS_USER, "UREGS", false),
    (Field::PhysicalAddr, held::PHYS_ADDR, "PHYS_ADDR", true),
    (Field::DataPageSize, held::DATA_PAGE_SIZE, "DATA_PAGE_SIZE", false),
    (Field::CodePageSize, held::CODE_PAGE_SIZE, "CODE_PAGE_SIZE", false),
    (Field::InstructionLatency, held::WEIGHT_STRUCT, "WEIGHT_STRUCT", false),
    (Field::Cgroup, held::CGROUP, "CGROUP", false),
    (Field::RetireLatency, held::WEIGHT_STRUCT, "WEIGHT_STRUCT", false),
];

/// The fields of each event, as far as the events are known.
pub struct Plan {
    choices: Choices,
    /// By event index.
    classes: Vec<Class>,
    shows_stacks: bool,
    verbose: bool,
}

impl Plan {
    pub fn new(choices: Choices, shows_stacks: bool, verbose: bool) -> Plan {
        Plan { choices, classes: Vec::new(), shows_stacks, verbose }
    }

    /// The fields of the event at `index`, and whether the user had a hand in them.
    #[inline]
    pub fn fields(&self, index: usize) -> (Fields, bool) {
        let choice = &self.choices[self.classes.get(index).copied().unwrap_or(Class::Other)];
        (choice.fields, choice.is_customised)
    }

    /// For a file, whose events are all known. The first event of each class speaks for the class.
    pub fn fit_file(&mut self, header: &Header, name: &dyn Fn(usize) -> Vec<u8>) -> Result<(), Failure> {
        self.classes = header.events.iter().map(|event| Class::of(&event.attr)).collect();
        for class in Class::ALL {
            let is_first = |&index: &usize| {
                self.classes[index] == class && !header.events[index].attr.is_software(software::DUMMY)
            };
            match (0..self.classes.len()).find(is_first) {
                Some(index) => self.fit_event(header, index, name)?,
                None if self.choices[class].must_exist && class != Class::Synthesized => {
                    let prefix = class.prefix();
                    return Err(Failure::new(format_args!(
                        "the recording has no {prefix} events; drop `-F {prefix}:`"
                    )));
                }
                None => {}
            }
        }
        let has_stacks = |event: &ferf_data::Event| {
            event.attr.kind == event_type::TRACEPOINT && event.attr.samples(held::CALLCHAIN)
        };
        let tracepoints = &mut self.choices[Class::Tracepoint];
        if self.shows_stacks && !tracepoints.is_customised && header.events.iter().any(has_stacks) {
            for field in [Field::Ip, Field::Sym, Field::SymOffset, Field::Dso] {
                tracepoints.fields.set(field, true);
            }
        }
        if self.classes.iter().any(|&class| self.choices[class].fields.has(Field::TimeOfDay))
            && header.features.clock().is_none()
        {
            return Err(Failure::new(
                "`tod` needs the recording's clock data; record with -k, as in `-k monotonic`",
            ));
        }
        Ok(())
    }

    /// When a pipe or a trace decoder has declared one more event.
    pub fn fit_latest(&mut self, header: &Header, name: &dyn Fn(usize) -> Vec<u8>) -> Result<(), Failure> {
        let Some((latest, earlier)) = header.events.split_last() else { return Ok(()) };
        let class = Class::of(&latest.attr);
        self.classes.push(class);
        if earlier.iter().any(|event| event.attr.kind == latest.attr.kind) {
            return Ok(());
        }
        if latest.attr.sample_type != 0 && !latest.attr.is_software(software::DUMMY) {
            self.fit_event(header, earlier.len(), name)?;
        }
        // From a pipe perf shows any stack, even under `-F comm`, unless `-F -ip` says not to.
        let all = header.events.iter().fold(0, |all, event| all | event.attr.sample_type);
        let unwinding = held::REGS_USER | held::STACK_USER;
        if self.shows_stacks
            && (header.file.is_none() || all & held::CALLCHAIN != 0)
            && (all & (held::CALLCHAIN | held::BRANCH_STACK) != 0 || all & unwinding == unwinding)
        {
            let choice = &mut self.choices[class];
            for field in [Field::Ip, Field::Sym].into_iter().filter(|&field| !choice.refused.has(field)) {
                choice.fields.set(field, true);
            }
        }
        Ok(())
    }

    fn fit_event(
        &mut self,
        header: &Header,
        index: usize,
        name: &dyn Fn(usize) -> Vec<u8>,
    ) -> Result<(), Failure> {
        let (attr, choice) = (&header.events[index].attr, &mut self.choices[self.classes[index]]);
        if header.features.has(id::STAT) {
            return Ok(());
        }
        for &(field, needed, label, is_in_traces) in NEEDS {
            if !choice.fields.has(field) || attr.samples(needed) {
                continue;
            }
            // perf2bolt and others match these words.
            let name = String::from_utf8_lossy(&name(index)).into_owned();
            let lack = format!("Samples for '{name}' event do not have {label} attribute set.");
            if !choice.demanded.has(field) {
                choice.fields.set(field, false);
                if self.verbose {
                    output::tell(format_args!("{lack} Skipping '{}' field.", field.name()));
                }
            } else if !(is_in_traces && header.features.has(id::AUXTRACE)) {
                return Err(Failure::new(format_args!("{lack} Cannot print '{}' field.", field.name())));
            }
        }
        let fields = &mut choice.fields;
        if fields.has(Field::SymOffset) && !fields.has(Field::Sym) {
            return Err(Failure::new(
                "`symoff` needs `sym`; add that field, or remove both with -F -sym,-symoff",
            ));
        }
        if (fields.has(Field::Sym) || fields.has(Field::Dso)) && !attr.samples(held::IP | held::ADDR) {
            return Err(Failure::new(
                "the samples have no address to look up; choose fields without sym and dso",
            ));
        }
        if (fields.has(Field::SourceLine) || fields.has(Field::SourceCode)) && !fields.has(Field::Ip) {
            return Err(Failure::new("`srcline` and `srccode` need `ip`; add that field"));
        }
        if fields.has(Field::DsoOffset) {
            fields.set(Field::Dso, true);
        }
        Ok(())
    }
}
