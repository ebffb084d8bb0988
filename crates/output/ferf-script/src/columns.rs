//! `-F`, compiled for one event into the list of columns that follow the start of its line.

use ferf_data::Event;
use ferf_data::attr::{event_type, sample_type, software};

use crate::fields::Field;
use crate::select::Layout;
use ferf_text::Put;

#[derive(Clone, PartialEq, Eq)]
pub enum Column {
    Period,
    /// The same for every sample, such as the event's name.
    Text(Vec<u8>),
    Flags,
    CallIndent,
    Trace,
    /// What a decoder says of an event of this kind.
    Synth(u64),
    /// `named` when the address is one that a symbol may cover.
    Addr {
        named: bool,
    },
    DataSource,
    Weight,
    InstructionLatency,
    RetireLatency,
    Cgroup,
    /// The sampled address, or its stack.
    Code,
    /// The source line of the sampled address, where that comes after the target of a branch.
    LateSourceLine,
    Instruction,
    Ipc,
    InterruptRegs,
    UserRegs,
    /// One of the three `brstack` fields.
    Branches(Field),
    BpfOutput,
    PhysicalAddr,
    DataPageSize,
    CodePageSize,
}

pub fn compile(event: &Event, name: &[u8], layout: Layout) -> Vec<Column> {
    let (attr, has) = (&event.attr, |field| layout.fields.has(field));
    let mut label = Vec::new();
    label.put_right(name, layout.name_width.into());
    label.put(b": ");
    let mut columns = vec![
        (has(Field::Period), Column::Period),
        (has(Field::Event), Column::Text(label)),
        (has(Field::Flags), Column::Flags),
    ];
    let has_instruction = has(Field::Instruction) || has(Field::InstructionLength) || has(Field::Disassembly);
    if attr.samples_every_branch() {
        let has_target = has(Field::Addr) || (attr.samples(sample_type::ADDR) && !layout.is_customised);
        columns.extend([
            (has(Field::CallIndent), Column::CallIndent),
            (has(Field::Ip), Column::Code),
            (has_target, Column::Text(b" => ".to_vec())),
            (has_target, Column::Addr { named: true }),
            (has(Field::Ipc), Column::Ipc),
            (has(Field::Ip) && has(Field::SourceLine), Column::LateSourceLine),
            (has_instruction, Column::Instruction),
        ]);
    } else {
        let branches = [Field::Branches, Field::BranchSymbols, Field::BranchOffsets]
            .into_iter()
            .find(|&field| has(field));
        columns.extend([
            (has(Field::Trace), Column::Trace),
            (has(Field::Synth) && attr.kind == event_type::SYNTHESIZED, Column::Synth(attr.config)),
            (has(Field::Addr), Column::Addr { named: attr.is_page_fault() }),
            (has(Field::DataSource), Column::DataSource),
            (has(Field::Weight), Column::Weight),
            (has(Field::InstructionLatency), Column::InstructionLatency),
            (has(Field::RetireLatency), Column::RetireLatency),
            (has(Field::Cgroup), Column::Cgroup),
            (has(Field::Ip), Column::Code),
            (has(Field::InterruptRegs), Column::InterruptRegs),
            (has(Field::UserRegs), Column::UserRegs),
            (branches.is_some(), Column::Branches(branches.unwrap_or(Field::Branches))),
            (
                has(Field::BpfOutput) && attr.is_software(software::BPF_OUTPUT) && !event.is_off_cpu(),
                Column::BpfOutput,
            ),
            (has_instruction, Column::Instruction),
            (has(Field::PhysicalAddr), Column::PhysicalAddr),
            (has(Field::DataPageSize), Column::DataPageSize),
            (has(Field::CodePageSize), Column::CodePageSize),
            (has(Field::Ipc), Column::Ipc),
        ]);
    }
    columns.into_iter().filter_map(|(wanted, column)| wanted.then_some(column)).collect()
}
