//! The bytes, names and lines of a function, for when no sample is at hand.

use std::path::Path;

use ferf_symbols::{InlinedCall, SourceFile, SourceLine, Symbol};

use crate::{Binary, Code, FileOffset, Function, FunctionId, FunctionKind, Site, Tables, VirtAddr};

/// Reads around one function. Its offsets are those of [`Function::start`].
#[derive(Clone, Copy)]
pub struct CodeReader<'a> {
    pub binary: &'a Binary,
    pub function: &'a Function,
    /// What turns an offset into an address of the kernel.
    shift: u64,
}

/// No kernel or module is this large, so a larger offset is an address in disguise.
const KERNEL_SIZE_LIMIT: u64 = 1 << 30;

impl Tables {
    /// A site's offset into its binary, for an output that must not tell where the kernel was loaded.
    pub fn shareable_offset(&self, site: &Site) -> Option<u64> {
        let binary = self.binary(site.binary?);
        let Code::Kernel(image) = &binary.code else {
            return Some(site.position.relative).filter(|offset| *offset < 1 << 63);
        };
        let mut offset = site.position.relative;
        // An offset into an image of memory is the address less a constant that anyone can look up.
        if binary.is_kcore {
            let function = self.function(site.outermost().function);
            let within = site.position.offset.0.wrapping_sub(function.start.0);
            let address = function.name.map(|_| function.kernel_address.0.wrapping_add(within))?;
            let (part, ..) = image.parts().rev().find(|(part, ..)| part.contains(&address))?;
            offset = address - part.start;
        }
        (offset < KERNEL_SIZE_LIMIT).then_some(offset)
    }

    /// `None` for what lies in no binary.
    pub fn code(&self, function: FunctionId) -> Option<CodeReader<'_>> {
        let function = self.function(function);
        let shift = function.kernel_address.0.wrapping_sub(function.start.0);
        Some(CodeReader { binary: self.binary(function.binary?), function, shift })
    }

    /// The function of a symbol that [`CodeReader::symbol_at_link_address`] found from `function`.
    pub fn neighbour(&self, function: FunctionId, symbol: &Symbol) -> FunctionId {
        let function = *self.function(function);
        let moved = |start: u64| start.wrapping_add(symbol.start.wrapping_sub(function.start.0));
        self.intern_function(Function {
            kind: FunctionKind::Symbol,
            name: Some(self.intern_text(symbol.name)),
            start: FileOffset(symbol.start),
            end: FileOffset(symbol.end),
            relative_start: moved(function.relative_start),
            kernel_address: VirtAddr(if function.kernel_address.0 == 0 {
                0
            } else {
                moved(function.kernel_address.0)
            }),
            binding: symbol.binding,
            binary: function.binary,
        })
    }
}

impl<'a> CodeReader<'a> {
    /// At most `limit` bytes of the function's code, and whether it is 64-bit code. Empty if it is not at hand.
    pub fn bytes(&self, limit: usize) -> (Vec<u8>, bool) {
        let (start, end) = (self.function.start.0, self.function.end.0);
        let length = end.saturating_sub(start).min(limit as u64) as usize;
        match &self.binary.code {
            Code::Mapped(dso) => {
                let (code, is_64_bit) = dso.code_at(start).unwrap_or((&[], true));
                (code[..length.min(code.len())].to_vec(), is_64_bit)
            }
            Code::Kernel(image) => {
                let mut code = vec![0; length];
                let count = image.get().read_code(self.function.kernel_address.0, &mut code);
                code.truncate(count);
                (code, true)
            }
        }
    }

    /// The address that `objdump` shows.
    pub fn link_address(&self, offset: u64) -> u64 {
        match &self.binary.code {
            Code::Mapped(dso) => {
                dso.binary().and_then(|binary| binary.link_address(offset)).unwrap_or(offset)
            }
            Code::Kernel(image) => image.get().link_address(offset.wrapping_add(self.shift)),
        }
    }

    /// The symbol at an address that an instruction of the function names.
    pub fn symbol_at_link_address(&self, address: u64) -> Option<Symbol<'a>> {
        let start = self.function.start.0;
        let nearby = address.wrapping_sub(self.link_address(start)).wrapping_add(start);
        match &self.binary.code {
            Code::Mapped(dso) => match dso.binary() {
                Some(binary) => binary.symbol_at_link_address(address),
                None => (start..self.function.end.0).contains(&nearby).then(|| dso.symbol_at(nearby))?,
            },
            Code::Kernel(image) => image.get().locate(nearby.wrapping_add(self.shift))?.symbol,
        }
    }

    /// The line of the instruction at `offset`, in the innermost inlined function.
    pub fn line(&self, offset: u64) -> Option<SourceLine<'a>> {
        match &self.binary.code {
            Code::Mapped(dso) => dso.source_line(offset),
            Code::Kernel(image) => image.get().source_line(offset.wrapping_add(self.shift)),
        }
    }

    /// Innermost first.
    pub fn inlined_calls(&self, offset: u64) -> Vec<InlinedCall<'a>> {
        match &self.binary.code {
            Code::Mapped(dso) => dso.binary().map(|binary| binary.inlined_calls(offset)).unwrap_or_default(),
            Code::Kernel(image) => image.get().inlined_calls(offset.wrapping_add(self.shift)),
        }
    }

    /// The function's own line for the instruction at `offset`: for inlined code, the line that calls it.
    pub fn own_line(&self, offset: u64) -> Option<SourceLine<'a>> {
        self.inlined_calls(offset).last().map_or_else(|| self.line(offset), |outermost| outermost.call_site)
    }

    /// What the function's debug data says of a file that one of its lines names.
    pub fn source_file(&self, file: &[u8]) -> Option<SourceFile> {
        match &self.binary.code {
            Code::Mapped(dso) => dso.source_file(self.function.start.0, file),
            Code::Kernel(image) => image.get().source_file(self.function.kernel_address.0, file),
        }
    }

    /// The file that the function's name came from.
    pub fn symbol_source(&self) -> Option<&'a Path> {
        match &self.binary.code {
            Code::Mapped(dso) => dso.symbol_source(),
            Code::Kernel(image) => image.get().symbol_source(),
        }
    }
}
