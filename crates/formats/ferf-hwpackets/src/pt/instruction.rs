//! x86 instructions, as far as control flow goes, and their text.

use iced_x86::{Code, Decoder, DecoderOptions, Formatter, GasFormatter, Instruction, Mnemonic, OpKind};

/// In bytes.
pub const LONGEST_INSTRUCTION: usize = 15;

/// What an instruction does to the flow of control.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Op {
    #[default]
    Other,
    Conditional,
    Jump,
    Call,
    Return,
    Interrupt,
    InterruptReturn,
    SystemCall,
    SystemReturn,
    VmEntry,
}

pub(super) fn decoder(bytes: &[u8], address: u64, is_64_bit: bool) -> Decoder<'_> {
    Decoder::with_ip(if is_64_bit { 64 } else { 32 }, bytes, address, DecoderOptions::NO_INVALID_CHECK)
}

/// Also gives the target, if the instruction states it. The manual's table "COFI Type for Branch Instructions".
pub(super) fn classify(instruction: &Instruction) -> (Op, Option<u64>) {
    use Mnemonic::*;
    let is_relative =
        matches!(instruction.op0_kind(), OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64);
    let op = match instruction.mnemonic() {
        Jmp => Op::Jump,
        Call => Op::Call,
        Ret | Retf => Op::Return,
        Int | Int3 | Into => Op::Interrupt,
        Iret | Iretd | Iretq | Erets | Eretu | Uiret => Op::InterruptReturn,
        Syscall | Sysenter => Op::SystemCall,
        Sysret | Sysretq | Sysexit | Sysexitq => Op::SystemReturn,
        Vmlaunch | Vmresume => Op::VmEntry,
        // Its target is where an abort leads, and then packets say so.
        Xbegin => return (Op::Other, None),
        _ if is_relative => Op::Conditional,
        _ => Op::Other,
    };
    (op, is_relative.then(|| instruction.near_branch_target()))
}

/// Whether it changes the code segment. Return compression leaves such calls and returns alone.
pub(super) fn is_far(instruction: &Instruction) -> bool {
    use Code::*;
    instruction.mnemonic() == Mnemonic::Retf
        || matches!(instruction.code(), Call_m1616 | Call_m1632 | Call_m1664 | Call_ptr1616 | Call_ptr1632)
}

/// The length of the instruction that starts `bytes`, if it is one.
pub fn instruction_length(bytes: &[u8], is_64_bit: bool) -> Option<usize> {
    Some(decoder(bytes, 0, is_64_bit).decode()).filter(|found| !found.is_invalid()).map(|found| found.len())
}

/// Writes instructions in AT&T's syntax.
pub struct Disassembler(GasFormatter);

impl Default for Disassembler {
    fn default() -> Disassembler {
        let mut formatter = GasFormatter::new();
        let options = formatter.options_mut();
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_rip_relative_addresses(true);
        options.set_space_after_operand_separator(true);
        Disassembler(formatter)
    }
}

impl Disassembler {
    /// The text of the instruction at `address`, which starts `bytes`, if it is one.
    pub fn text(&mut self, bytes: &[u8], address: u64, is_64_bit: bool) -> Option<String> {
        let instruction =
            Some(decoder(bytes, address, is_64_bit).decode()).filter(|found| !found.is_invalid())?;
        let mut text = String::new();
        self.0.format(&instruction, &mut text);
        Some(text)
    }
}
