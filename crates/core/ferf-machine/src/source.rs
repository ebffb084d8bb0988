//! From an address to the functions of the source code that it is in.

use ferf_symbols::{Binary, InlinedCall, SourceLine};

use crate::MappedAddress;

/// One of the functions that an address is in: the one that has a symbol, or one inlined into it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Function<'a> {
    /// `None` for the function that has the symbol.
    pub inlined_name: Option<&'a [u8]>,
    /// Where it calls the next function inwards. `None` for the innermost, whose line is [`MappedAddress::source_line`].
    pub call_site: Option<SourceLine<'a>>,
}

impl<'a> MappedAddress<'a> {
    /// The line that the instruction here comes from.
    pub fn source_line(&self) -> Option<SourceLine<'a>> {
        match self.dso() {
            Some(dso) => dso.source_line(self.key().offset),
            None => self.kernel()?.source_line(self.address),
        }
    }

    /// The address as `objdump` shows it; where there is no file to ask, the offset.
    pub fn link_address(&self) -> u64 {
        let offset = self.key().offset;
        match self.dso() {
            Some(dso) => dso.binary().and_then(|binary| binary.link_address(offset)).unwrap_or(offset),
            None => self.kernel().map_or(offset, |kernel| kernel.link_address(self.address)),
        }
    }

    /// False if no address of this binary has a line.
    pub fn may_have_lines(&self) -> bool {
        match self.dso() {
            Some(dso) => dso.may_have_lines(),
            None => self.may_have_debug_data(),
        }
    }

    /// False if no address of this binary has inlined functions, or lines from DWARF.
    pub fn may_have_debug_data(&self) -> bool {
        match self.dso() {
            Some(dso) => dso.binary().is_some_and(Binary::has_debug_data),
            None => self.kernel().is_some_and(|kernel| kernel.has_debug_data_at(self.address)),
        }
    }

    /// The functions here, innermost first. The last is the one with the symbol, and is always there.
    pub fn functions(&self) -> impl DoubleEndedIterator<Item = Function<'a>> + use<'a> {
        let calls = match self.dso() {
            Some(dso) => dso.binary().map(|binary| binary.inlined_calls(self.key().offset)),
            None => self.kernel().map(|kernel| kernel.inlined_calls(self.address)),
        };
        functions_of(calls.unwrap_or_default())
    }
}

/// A call names the function that is called, but its site is in the caller: one function further out.
fn functions_of(calls: Vec<InlinedCall>) -> impl DoubleEndedIterator<Item = Function> {
    (0..=calls.len()).map(move |depth| Function {
        inlined_name: calls.get(depth).map(|call| call.name),
        call_site: calls[..depth].last().and_then(|call| call.call_site),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_site_belongs_to_the_function_one_further_out() {
        let line = |line| Some(SourceLine { file: b"", line });
        let calls =
            [(b"inner", 1), (b"outer", 2)].map(|(name, at)| InlinedCall { name, call_site: line(at) });
        let found: Vec<_> =
            functions_of(calls.to_vec()).map(|found| (found.inlined_name, found.call_site)).collect();
        assert_eq!(found, [(Some(&b"inner"[..]), None), (Some(b"outer"), line(1)), (None, line(2))]);
    }
}
