//! Finds an address's row in `.eh_frame` or `.debug_frame`, and reduces it to a rule.

use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Vendor,
};
use object::elf::PT_GNU_EH_FRAME;

use super::registers::{Architecture, REGISTERS};
use super::rule::{Recipe, Rule, RuleParts};
use crate::Binary;
use crate::bytes::Bytes;
use crate::elf::Elf;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// A section of frame descriptions, and a way to find the one for an address.
struct Table {
    frames: Bytes,
    bases: BaseAddresses,
    address_size: u8,
    /// The linker's `.eh_frame_hdr`, if it has a sorted index.
    header: Option<Bytes>,
    /// Otherwise ours: each description's first address and its offset.
    index: OnceLock<Vec<(u64, usize)>>,
}

/// A binary's call-frame information.
#[derive(Default)]
pub(crate) struct CallFrameTables {
    eh_frame: OnceLock<Option<Table>>,
    debug_frame: OnceLock<Option<Table>>,
}

impl CallFrameTables {
    /// The addresses that one description in `.eh_frame` covers, which are those of a function or of a part of one.
    pub fn range(&self, binary: &Binary, address: u64) -> Option<std::ops::Range<u64>> {
        let table = self.eh_frame.get_or_init(|| Table::eh_frame(binary.layout()?)).as_ref()?;
        let mut section = EhFrame::new(&table.frames, LittleEndian);
        section.set_address_size(table.address_size);
        let offset = table.candidate(&section, address)?.into();
        let description =
            section.fde_from_offset(&table.bases, offset, UnwindSection::cie_from_offset).ok()?;
        description.contains(address).then(|| description.initial_address()..description.end_address())
    }

    pub fn rule(
        &self,
        binary: &Binary,
        address: u64,
        architecture: Architecture,
        parts: &mut RuleParts,
    ) -> Option<Rule> {
        let vendor = if architecture == Architecture::Aarch64 { Vendor::AArch64 } else { Vendor::Default };
        let from_eh_frame =
            self.eh_frame.get_or_init(|| Table::eh_frame(binary.layout()?)).as_ref().and_then(|table| {
                let mut section = EhFrame::new(&table.frames, LittleEndian);
                section.set_address_size(table.address_size);
                section.set_vendor(vendor);
                table.rule(&section, address, architecture, parts)
            });
        from_eh_frame.or_else(|| {
            let table = self.debug_frame.get_or_init(|| Table::debug_frame(binary)).as_ref()?;
            let mut section = DebugFrame::new(&table.frames, LittleEndian);
            section.set_address_size(table.address_size);
            section.set_vendor(vendor);
            table.rule(&section, address, architecture, parts)
        })
    }
}

impl Table {
    fn new(file: &Elf, frames: Bytes, bases: BaseAddresses) -> Table {
        Table { frames, bases, address_size: file.word_size() as u8, header: None, index: OnceLock::new() }
    }

    /// Through the program headers if it can be, since section headers are optional.
    fn eh_frame(file: &Elf) -> Option<Table> {
        let address_size = file.word_size() as u8;
        let by_header =
            file.segments.iter().find(|segment| segment.kind == PT_GNU_EH_FRAME).and_then(|segment| {
                let header = file.bytes.part(segment.offset, segment.file_size)?;
                let bases = BaseAddresses::default().set_eh_frame_hdr(segment.address);
                let parsed = EhFrameHdr::new(&header, LittleEndian).parse(&bases, address_size).ok()?;
                let address = parsed.table().and(parsed.eh_frame_ptr().direct().ok())?;
                let offset = file.offset_of(address)?;
                let frames = file.bytes.part(offset, (file.bytes.len() as u64).checked_sub(offset)?)?;
                Some(Table { header: Some(header), ..Table::new(file, frames, bases.set_eh_frame(address)) })
            });
        by_header.or_else(|| {
            let section = file.section(".eh_frame")?;
            let bases = BaseAddresses::default().set_eh_frame(section.address);
            Some(Table::new(file, file.contents(section)?, bases))
        })
    }

    fn debug_frame(binary: &Binary) -> Option<Table> {
        let own = binary.layout()?.debug_section(".debug_frame");
        let frames = own.or_else(|| binary.debug_file()?.debug_section(".debug_frame"))?;
        Some(Table::new(binary.layout()?, frames, BaseAddresses::default()))
    }

    /// The offset of the only description that can cover `address`.
    fn candidate<'a>(&self, section: &impl UnwindSection<Reader<'a>>, address: u64) -> Option<usize> {
        if let Some(header) = &self.header {
            let parsed = EhFrameHdr::new(header, LittleEndian).parse(&self.bases, self.address_size).ok()?;
            let found = parsed.table()?.lookup(address, &self.bases).ok()?.direct().ok()?;
            return usize::try_from(found.checked_sub(parsed.eh_frame_ptr().direct().ok()?)?).ok();
        }
        let index = self.index.get_or_init(|| {
            let (mut index, mut entries) = (Vec::new(), section.entries(&self.bases));
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(description) = partial.parse(UnwindSection::cie_from_offset)
                    // Linkers leave the descriptions of discarded functions at address 0.
                    && description.initial_address() != 0
                    && description.len() != 0
                {
                    index.push((description.initial_address(), description.offset()));
                }
            }
            index.sort_unstable();
            index
        });
        Some(index[..index.partition_point(|&(start, _)| start <= address)].last()?.1)
    }

    fn rule<'a>(
        &self,
        section: &impl UnwindSection<Reader<'a>>,
        address: u64,
        architecture: Architecture,
        parts: &mut RuleParts,
    ) -> Option<Rule> {
        let offset = self.candidate(section, address)?.into();
        let description =
            section.fde_from_offset(&self.bases, offset, UnwindSection::cie_from_offset).ok()?;
        if !description.contains(address) {
            return None;
        }
        let mut context = UnwindContext::new();
        let row = description.unwind_info_for_address(section, &self.bases, &mut context, address).ok()?;

        let number = |register: gimli::Register| {
            u8::try_from(register.0).ok().filter(|&number| usize::from(number) < REGISTERS)
        };
        let mut expression = |expression: &UnwindExpression<usize>| {
            Some(parts.add_expression(&expression.get(section).ok()?.0))
        };
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Recipe::Register(number(*register)?, (*offset).try_into().ok()?)
            }
            CfaRule::Expression(bytecode) => Recipe::Expression(expression(bytecode)?),
        };
        let mut recipe = |register, rule: &RegisterRule<usize>| {
            Some(match rule {
                RegisterRule::SameValue => Recipe::Register(number(register)?, 0),
                RegisterRule::Offset(offset) => Recipe::Saved((*offset).try_into().ok()?),
                RegisterRule::ValOffset(offset) => Recipe::Offset((*offset).try_into().ok()?),
                RegisterRule::Register(other) => Recipe::Register(number(*other)?, 0),
                RegisterRule::Expression(bytecode) => Recipe::SavedAtExpression(expression(bytecode)?),
                RegisterRule::ValExpression(bytecode) => Recipe::Expression(expression(bytecode)?),
                _ => Recipe::Undefined,
            })
        };
        let column = description.cie().return_address_register();
        let return_address = match (row.register(column), architecture) {
            (Some(rule), _) => recipe(column, &rule)?,
            // Until a function saves it, the return address stays in the link register.
            (None, Architecture::Aarch64) => Recipe::Register(number(column)?, 0),
            (None, Architecture::X86_64 | Architecture::X86) => Recipe::Undefined,
        };
        // The caller's link register is lost at a call, and only a signal frame brings it back.
        let is_signal_frame = description.is_signal_trampoline();
        let others = row.registers().filter(|(register, _)| *register != column || is_signal_frame);
        let restored: Vec<(u8, Recipe)> = others
            .filter_map(|(register, rule)| Some((number(*register)?, recipe(*register, rule)?)))
            .collect();
        Some(Rule { cfa, return_address, restored: parts.add_recipes(restored), is_signal_frame })
    }
}
