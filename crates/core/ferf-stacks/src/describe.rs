//! Makes the site of an address that no cache knows. This is where binaries are read.

use ferf_data::{BuildId, CpuMode};
use ferf_machine::{FileAddress, MappedAddress, Place};
use ferf_symbols::{SourceLine, Symbol};

use crate::naming::without_jitdump_index;
use crate::tables::{BinaryKey, KnownSymbol};
use crate::{
    Binary, BinaryId, Code, FileOffset, Function, FunctionKind, Grain, Line, Policy, Position, Site,
    SiteFunction, SiteId, Tables, VirtAddr,
};

/// A crafted binary could nest inlined calls without end.
const MOST_INLINED: usize = u16::MAX as usize;

/// An instruction, and what is known of it so far.
pub(crate) struct Instruction<'a> {
    pub mapped: MappedAddress<'a>,
    pub place: Place<'a>,
    pub mode: CpuMode,
    /// How far the recorded address lies beyond `mapped`: 1 for a return address.
    pub step: u64,
    pub wants_inlines: bool,
}

/// One thread's maker of sites.
pub(crate) struct Describer<'a> {
    tables: &'a Tables,
    policy: Policy,
    functions: Vec<SiteFunction>,
}

impl<'a> Describer<'a> {
    pub fn new(tables: &'a Tables, policy: Policy) -> Describer<'a> {
        Describer { tables, policy, functions: Vec::new() }
    }

    /// The site of an address at which nothing is mapped.
    pub fn unmapped(&self, mode: CpuMode, address: VirtAddr) -> SiteId {
        if self.policy.grain <= Grain::Function {
            return SiteId::UNMAPPED;
        }
        let position = Position { address, offset: FileOffset(address.0), ..Position::default() };
        self.tables.intern_site(Site { mode, position, ..self.tables.site(SiteId::UNMAPPED).clone() })
    }

    pub fn site(&mut self, instruction: &Instruction) -> SiteId {
        let Instruction { mapped, place, mode, wants_inlines, .. } = *instruction;
        let mut position = self.position(instruction);
        let line = self.policy.lines.then(|| mapped.source_line()).flatten();
        self.functions.clear();
        let Some(symbol) = place.symbol else {
            let binary = Some(self.binary(&mapped, &place, mode));
            let mut function = Function::without_symbol(FunctionKind::Unnamed, binary);
            if let Some(range) = self.unwind_range(instruction) {
                (function.start, function.end) = (FileOffset(range.start), FileOffset(range.end));
                function.relative_start = range.start;
                if self.policy.grain == Grain::FunctionOrOffset && !self.policy.lines {
                    (position.offset, position.relative) = (function.start, range.start);
                }
            }
            let function = self.tables.intern_function(function);
            let functions = [SiteFunction { function, line: self.line(line) }].into();
            return self.tables.intern_site(Site { functions, binary, mode, position });
        };
        let &KnownSymbol { function: outer_id, site: plain_site, .. } = self.symbol(instruction, &symbol);
        let outer = self.tables.function(outer_id);
        if wants_inlines {
            for (depth, function) in mapped.functions().take(MOST_INLINED).enumerate() {
                // A compiler can inline a function's own first part into it, or the function into itself.
                let inlined_name = function.inlined_name.filter(|&name| name != symbol.name);
                let id = inlined_name.map_or(outer_id, |name| {
                    let name = Some(self.tables.intern_text(name));
                    self.tables.intern_function(Function { kind: FunctionKind::Inlined, name, ..*outer })
                });
                let line = if depth == 0 { line } else { function.call_site.filter(|_| self.policy.lines) };
                self.functions.push(SiteFunction { function: id, line: self.line(line) });
            }
        }
        if self.functions.last().is_none_or(|last| last.function != outer_id) {
            self.functions.push(SiteFunction { function: outer_id, line: self.line(line) });
        }
        if matches!(self.functions[..], [SiteFunction { line: None, .. }]) && position == Position::default()
        {
            return plain_site;
        }
        self.tables.intern_site(Site {
            functions: self.functions[..].into(),
            binary: outer.binary,
            mode,
            position,
        })
    }

    /// The bounds of a function that has no symbol.
    fn unwind_range(&self, Instruction { mapped, place, .. }: &Instruction) -> Option<std::ops::Range<u64>> {
        let dso = mapped.dso().filter(|_| self.policy.grain > Grain::Binary)?;
        dso.binary()?.unwind_range(place.offset)
    }

    fn line(&self, line: Option<SourceLine>) -> Option<Line> {
        line.map(|line| Line { file: self.tables.intern_text(line.file), number: line.line })
    }

    fn position(&self, Instruction { mapped, place, step, .. }: &Instruction) -> Position {
        let grain = self.policy.grain;
        if grain < Grain::FunctionOrOffset || (grain == Grain::FunctionOrOffset && place.symbol.is_some()) {
            return Position::default();
        }
        let mut position = Position {
            offset: FileOffset(place.offset.wrapping_add(*step)),
            relative: mapped.relative_address().unwrap_or(place.offset).wrapping_add(*step),
            ..Position::default()
        };
        if self.policy.lines {
            position.link_address = mapped.link_address().wrapping_add(*step);
        }
        if grain == Grain::Address {
            position.address = VirtAddr(mapped.address.wrapping_add(*step));
            position.mapping_size = mapped.mapping().map_or(0, |(range, _)| range.end - range.start);
        }
        position
    }

    fn symbol(&self, instruction: &Instruction, symbol: &Symbol) -> &'a KnownSymbol {
        let key = instruction.mapped.key();
        let start = FileAddress { offset: key.offset.wrapping_sub(symbol.offset), ..key };
        let symbols = &self.tables.symbols;
        symbols.get(symbols.intern_with(&start, || self.new_symbol(instruction, symbol, start)))
    }

    fn new_symbol(
        &self,
        Instruction { mapped, place, mode, .. }: &Instruction,
        symbol: &Symbol,
        start: FileAddress,
    ) -> KnownSymbol {
        let binary = Some(self.binary(mapped, place, *mode));
        let function = self.tables.intern_function(Function {
            kind: FunctionKind::Symbol,
            name: Some(self.tables.intern_text(symbol.name)),
            binary,
            start: FileOffset(symbol.start),
            end: FileOffset(symbol.end),
            relative_start: mapped.relative_address().unwrap_or(place.offset).wrapping_sub(symbol.offset),
            kernel_address: VirtAddr(
                mapped.kernel().map_or(0, |_| mapped.address.wrapping_sub(symbol.offset)),
            ),
            binding: symbol.binding,
        });
        let functions = [SiteFunction { function, line: None }].into();
        let site =
            self.tables.intern_site(Site { functions, binary, mode: *mode, position: Position::default() });
        KnownSymbol { start, function, site }
    }

    fn binary(&self, mapped: &MappedAddress, place: &Place, mode: CpuMode) -> BinaryId {
        let key = match mapped.dso() {
            Some(_) => BinaryKey::Mapped(mapped.key().binary),
            None => BinaryKey::Kernel(place.short_name.into()),
        };
        let describe = || Binary {
            key: key.clone(),
            name: place.name.into(),
            long_name: place.long_name.into(),
            short_name: self.tables.intern_text(place.short_name),
            shown_name: self.tables.intern_text(&without_jitdump_index(place.short_name)),
            is_object_file: place.is_object_file,
            is_kcore: place.is_kcore,
            is_kernel: mode == CpuMode::Kernel,
            code: (mapped.shared_dso().map(Code::Mapped).or(mapped.shared_image().map(Code::Kernel)))
                .expect("an address has a place only in a mapping or in the kernel's image"),
            recorded_build_id: mapped.recorded_identity().and_then(|(_, id)| id).filter(BuildId::is_defined),
        };
        BinaryId(self.tables.binaries.intern_with(&key, describe))
    }
}
