//! x86 instructions, spelt as `objdump` spells them.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, FormatMnemonicOptions, Formatter, GasFormatter, IntelFormatter,
    MemorySizeOptions, OpKind, Register,
};

use crate::listing::{Decoded, Flow, Syntax};

fn formatter(syntax: Syntax) -> Box<dyn Formatter> {
    let mut formatter: Box<dyn Formatter> =
        if syntax == Syntax::Att { Box::new(GasFormatter::new()) } else { Box::new(IntelFormatter::new()) };
    let options = formatter.options_mut();
    options.set_first_operand_char_index(7);
    options.set_uppercase_hex(false);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_small_hex_numbers_in_decimal(false);
    options.set_rip_relative_addresses(true);
    options.set_show_branch_size(false);
    if syntax == Syntax::Intel {
        options.set_memory_size_options(MemorySizeOptions::Always);
        options.set_uppercase_keywords(true);
    }
    formatter
}

/// Bytes that are no instruction cost one row each.
pub fn decode(bytes: &[u8], address: u64, is_64_bit: bool, syntax: Syntax) -> Vec<Decoded> {
    let mut decoder = Decoder::with_ip(if is_64_bit { 64 } else { 32 }, bytes, address, DecoderOptions::NONE);
    let (mut formatter, mut rows) = (formatter(syntax), Vec::new());
    while decoder.can_decode() {
        let (start, instruction) = (decoder.position(), decoder.decode());
        if instruction.is_invalid() {
            rows.push(Decoded::bad(1));
            decoder.set_ip(address.wrapping_add(start as u64 + 1));
            decoder.set_position(start + 1).expect("a byte was read there");
            continue;
        }
        let is_direct = matches!(
            instruction.op0_kind(),
            OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64
        );
        let mut text = String::new();
        let target = if is_direct {
            formatter.format_mnemonic_options(&instruction, &mut text, FormatMnemonicOptions::NONE);
            text = format!("{text:6} ");
            Some((instruction.near_branch_target(), false))
        } else {
            formatter.options_mut().set_always_show_scale(instruction.memory_index() != Register::None);
            formatter.format(&instruction, &mut text);
            instruction.is_ip_rel_memory_operand().then(|| (instruction.ip_rel_memory_address(), true))
        };
        let flow = match instruction.flow_control() {
            FlowControl::UnconditionalBranch
            | FlowControl::IndirectBranch
            | FlowControl::ConditionalBranch => Flow::Jump,
            FlowControl::Call if is_direct => Flow::Call,
            FlowControl::IndirectCall => Flow::Call,
            FlowControl::Return => Flow::Return,
            _ => Flow::Next,
        };
        rows.push(Decoded { length: instruction.len(), text, flow, target });
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_that_does_not_decode_costs_one_row() {
        let rows = decode(&[0x06, 0x48, 0x89, 0xe5, 0xe8, 1, 0, 0, 0, 0x48], 0x1000, true, Syntax::Att);
        let rows = Vec::from_iter(rows.iter().map(|row| (row.length, &*row.text, row.target)));
        let call = (5, "call   ", Some((0x100a, false)));
        assert_eq!(rows, [(1, "(bad)", None), (3, "mov    %rsp,%rbp", None), call, (1, "(bad)", None)]);
    }
}
