//! The fields `insnlen`, `insn` and `disasm`.

use ferf_hwpackets::pt::Disassembler;
use ferf_session::{Arch, Item};

use crate::fields::{Field, Fields};
use ferf_text::{Put, padded_hex};

#[derive(Default)]
pub struct InstructionWriter {
    disassembler: Option<Box<Disassembler>>,
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    for &byte in bytes {
        let [.., high, low] = padded_hex(0x100 | u64::from(byte));
        out.put(&[high, low, b' ']);
    }
    out.pop();
}

impl InstructionWriter {
    pub fn put(&mut self, out: &mut Vec<u8>, item: &Item, ip: u64, fields: Fields) {
        let instruction = item.instruction(ip);
        if fields.has(Field::InstructionLength) {
            out.put(b" ilen: ");
            out.put_unsigned(instruction.map_or(0, |found| found.bytes().len() as u64), 0, b' ');
        }
        let Some(instruction) = instruction else { return };
        if fields.has(Field::Instruction) {
            out.put(b" insn: ");
            put_bytes(out, instruction.bytes());
        }
        if fields.has(Field::Disassembly) {
            let is_x86 = matches!(item.task.arch(), Arch::X86_64 | Arch::X86);
            let disassembler = is_x86.then(|| self.disassembler.get_or_insert_default());
            out.put(b"\t\t");
            match disassembler.and_then(|it| it.text(instruction.bytes(), ip, instruction.is_64_bit)) {
                Some(text) => out.put(text.as_bytes()),
                None => put_bytes(out, instruction.bytes()),
            }
        }
    }
}
