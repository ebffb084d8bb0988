//! AArch64 instructions, which are four bytes each.

use capstone::Capstone;
use capstone::arch::{BuildsCapstone, arm64};

use crate::listing::{Decoded, Flow};

pub fn decode(bytes: &[u8], address: u64) -> Result<Vec<Decoded>, String> {
    let capstone = Capstone::new().arm64().mode(arm64::ArchMode::Arm).build();
    let capstone = capstone.map_err(|error| format!("the disassembler did not start: {error}"))?;
    let decode_one = |(word, index): (&[u8], u64)| {
        let decoded = capstone.disasm_count(word, address.wrapping_add(4 * index), 1).ok();
        let parts =
            decoded.as_ref().and_then(|all| all.first()).and_then(|one| one.mnemonic().zip(one.op_str()));
        parts.map_or_else(|| Decoded::bad(word.len()), |(mnemonic, operands)| describe(mnemonic, operands))
    };
    Ok(bytes.chunks(4).zip(0..).map(decode_one).collect())
}

fn describe(mnemonic: &str, operands: &str) -> Decoded {
    let flow = match mnemonic {
        "bl" | "blr" | "blraa" | "blraaz" | "blrab" | "blrabz" => Flow::Call,
        "ret" | "retaa" | "retab" | "eret" => Flow::Return,
        "b" | "br" | "braa" | "braaz" | "brab" | "brabz" | "cbz" | "cbnz" | "tbz" | "tbnz" => Flow::Jump,
        _ if mnemonic.starts_with("b.") || mnemonic.starts_with("bc.") => Flow::Jump,
        _ => Flow::Next,
    };
    // A direct branch's last operand is its target.
    let direct = operands.rsplit_once('#').filter(|_| flow != Flow::Next).and_then(|(before, target)| {
        Some((before, u64::from_str_radix(target.trim_start_matches("0x"), 16).ok()?))
    });
    let text = format!("{mnemonic:7} {}", direct.map_or(operands, |direct| direct.0));
    let text = if direct.is_some() { text } else { text.trim_end().to_owned() };
    Decoded { length: 4, text, flow, target: direct.map(|direct| (direct.1, false)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branches_have_targets_and_a_bad_word_costs_one_row() {
        let words = [0xb400_0040u32, 0xffff_ffff, 0x9400_0004, 0xd65f_03c0].map(u32::to_le_bytes);
        let rows = decode(words.as_flattened(), 0x1000).unwrap();
        assert_eq!(
            Vec::from_iter(rows.iter().map(|row| (&*row.text, row.flow, row.target))),
            [
                ("cbz     x0, ", Flow::Jump, Some((0x1008, false))),
                ("(bad)", Flow::Next, None),
                ("bl      ", Flow::Call, Some((0x1018, false))),
                ("ret", Flow::Return, None),
            ]
        );
    }
}
