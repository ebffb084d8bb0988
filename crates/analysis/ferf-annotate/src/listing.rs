//! One function's instructions, with their lines, inlined calls and targets.

use std::ops::Range;

use ferf_session::Arch;
use ferf_session::stack::CodeReader;
use ferf_session::symbols::{InlinedCall, SourceLine};

use crate::{Cost, Costs, FunctionCosts, aarch64, x86};

/// A symbol without a size can reach across a whole binary. No compiler makes a function this large.
const MOST_BYTES: usize = 16 << 20;

/// How x86 instructions are spelt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Syntax {
    #[default]
    Att,
    Intel,
}

/// Where execution goes after an instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Next,
    Jump,
    Call,
    Return,
}

/// An address that an instruction names: where it branches to, or the data that it uses.
#[derive(Debug, Clone, Copy)]
pub struct Target<'a> {
    pub address: u64,
    /// The symbol there, and how far into it the address is.
    pub symbol: Option<(&'a [u8], u64)>,
    /// Whether it is data. Otherwise the address belongs at the end of the instruction's text.
    pub is_data: bool,
}

impl Target<'_> {
    /// Such as `<main+0x1c>`.
    pub(crate) fn symbol_text(&self) -> Option<String> {
        let (name, offset) = self.symbol?;
        let name = String::from_utf8_lossy(name).replace(char::is_control, "?");
        Some(if offset == 0 { format!("<{name}>") } else { format!("<{name}+{offset:#x}>") })
    }
}

/// What a disassembler makes of some bytes.
pub(crate) struct Decoded {
    pub length: usize,
    /// Without a branch's target.
    pub text: String,
    pub flow: Flow,
    pub target: Option<(u64, bool)>,
}

impl Decoded {
    pub fn bad(length: usize) -> Decoded {
        Decoded { length, text: "(bad)".into(), flow: Flow::Next, target: None }
    }
}

#[derive(Debug, Clone)]
pub struct Instruction<'a> {
    /// The offsets of its bytes into the binary.
    pub offsets: Range<u64>,
    /// As `objdump` shows it.
    pub address: u64,
    /// Without a branch's target.
    pub text: String,
    pub flow: Flow,
    pub target: Option<Target<'a>>,
    /// In the innermost inlined function.
    pub line: Option<SourceLine<'a>>,
    /// Innermost first.
    pub inlined: Vec<InlinedCall<'a>>,
}

impl<'a> Instruction<'a> {
    /// As `objdump` spells it.
    pub fn objdump_text(&self) -> String {
        let Some(target) = self.target else { return self.text.clone() };
        let symbol = target.symbol_text().map(|symbol| format!(" {symbol}")).unwrap_or_default();
        format!("{}{}{:x}{symbol}", self.text, if target.is_data { "        # " } else { "" }, target.address)
    }

    /// The function's own line: for inlined code, the one that calls it.
    pub fn own_line(&self) -> Option<SourceLine<'a>> {
        self.inlined.last().map_or(self.line, |outermost| outermost.call_site).filter(|line| line.line != 0)
    }
}

pub struct Listing<'a> {
    pub costs: &'a Costs,
    pub function: &'a FunctionCosts,
    pub code: CodeReader<'a>,
    pub bytes: Vec<u8>,
    /// Without the code, one for each address that was sampled.
    pub instructions: Vec<Instruction<'a>>,
    /// Why there is no code, if there is none.
    pub lack: Option<String>,
}

impl<'a> Listing<'a> {
    /// Disassembles a function. Without `has_lines` it reads no debug data.
    pub fn of(costs: &'a Costs, function: &'a FunctionCosts, syntax: Syntax, has_lines: bool) -> Listing<'a> {
        let code = costs.tables.code(function.id).expect("only functions of a binary have costs");
        let ((bytes, is_64_bit), start) = (code.bytes(MOST_BYTES), code.function.start.0);
        let first_address = code.link_address(start);
        let decoded = match costs.arch {
            _ if costs.tables.is_hosted(function.id) => Ok(Vec::new()),
            _ if bytes.is_empty() => Err(where_code_was_sought(&code)),
            Arch::X86 | Arch::X86_64 => Ok(x86::decode(&bytes, first_address, is_64_bit, syntax)),
            Arch::AArch64 if is_64_bit => aarch64::decode(&bytes, first_address),
            _ => Err("ferf disassembles only x86 and AArch64".to_owned()),
        };
        let describe = |offset: u64, decoded: Decoded| Instruction {
            offsets: offset..offset.saturating_add(decoded.length as u64),
            address: first_address.wrapping_add(offset.wrapping_sub(start)),
            text: decoded.text,
            flow: decoded.flow,
            target: decoded.target.map(|(address, is_data)| {
                let symbol = code.symbol_at_link_address(address).map(|symbol| (symbol.name, symbol.offset));
                Target { address, symbol, is_data }
            }),
            line: has_lines.then(|| code.line(offset)).flatten().filter(|line| line.line != 0),
            inlined: if has_lines { code.inlined_calls(offset) } else { Vec::new() },
        };
        let (mut instructions, mut offset, lack) = (Vec::new(), start, decoded.as_ref().err().cloned());
        for decoded in decoded.unwrap_or_default() {
            instructions.push(describe(offset, decoded));
            offset = instructions[instructions.len() - 1].offsets.end;
        }
        let unknown = || Decoded { text: "(no code)".into(), ..Decoded::bad(1) };
        let beyond = function.sampled_in(offset..u64::MAX).chunk_by(|one, next| one.offset == next.offset);
        instructions.extend(beyond.map(|sampled| describe(sampled[0].offset, unknown())));
        Listing { costs, function, code, bytes, instructions, lack }
    }

    /// What an instruction cost an event. A sample in the middle of one counts too.
    pub fn cost(&self, instruction: &Instruction, event: usize) -> Cost {
        let sampled = self.function.sampled_in(instruction.offsets.clone()).iter();
        sampled.filter(|sampled| sampled.measure.index() == event).map(|sampled| sampled.cost).sum()
    }

    pub fn bytes_of(&self, instruction: &Instruction) -> &[u8] {
        let within = |offset: u64| offset.wrapping_sub(self.code.function.start.0) as usize;
        self.bytes.get(within(instruction.offsets.start)..within(instruction.offsets.end)).unwrap_or_default()
    }

    /// The index of the instruction that one jumps to, if that is in this function.
    pub fn jump_of(&self, instruction: &Instruction) -> Option<usize> {
        let target = instruction.target.filter(|target| !target.is_data && instruction.flow == Flow::Jump)?;
        self.instructions.binary_search_by_key(&target.address, |it| it.address).ok()
    }
}

fn where_code_was_sought(code: &CodeReader) -> String {
    let name = String::from_utf8_lossy(&code.binary.name);
    match (code.binary.is_kernel, name.ends_with(".map")) {
        (true, _) => format!(
            "the code of {name} is in no kcore_dir, vmlinux or module file; record with --kcore, or pass --vmlinux"
        ),
        (_, true) => format!("{name} has names and no code; have the runtime write a jitdump"),
        _ => format!(
            "the code of {name} is not at that path, in a bundle or in the build-id cache; pass --symfs"
        ),
    }
}
