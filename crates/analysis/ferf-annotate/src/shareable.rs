//! Instructions for an output that gets shared, which must not tell where the kernel was loaded.

use crate::{Instruction, Listing};

/// A number this far from zero, in either direction, may be an address of the kernel or a distance to one.
const SMALLEST_HIDDEN: u64 = 1 << 24;
const HIDDEN: &str = "<hidden>";

impl Listing<'_> {
    /// An instruction's address and text. In the kernel the address is an offset into the function, targets are only
    /// names, and large numbers are left out.
    pub fn shareable(&self, instruction: &Instruction) -> (u64, String) {
        if !self.code.binary.is_kernel {
            return (instruction.address, instruction.objdump_text());
        }
        let offset = instruction.offsets.start.wrapping_sub(self.code.function.start.0);
        let mut text = without_addresses(&instruction.text);
        if let Some(target) = instruction.target {
            let symbol = target.symbol.filter(|&(_, offset)| offset < SMALLEST_HIDDEN);
            match (symbol.and_then(|_| target.symbol_text()), target.is_data) {
                (Some(symbol), true) => text += &format!("        # {symbol}"),
                (Some(symbol), false) => text += &symbol,
                (None, true) => {}
                (None, false) => text += HIDDEN,
            }
        }
        (offset, text)
    }
}

/// The running kernel's code has been relocated, so any operand may hold an address: whole, cut to 32 bits, or as a
/// displacement.
fn without_addresses(text: &str) -> String {
    // AArch64 builds an address from pieces of 16 bits.
    if let Some((register, _)) = text.split_once('#').filter(|_| text.starts_with("movk ")) {
        return format!("{register}#{HIDDEN}");
    }
    let mut parts = text.split("0x");
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let length = part.bytes().take_while(u8::is_ascii_hexdigit).count();
        let (digits, rest) = part.split_at(length);
        let number = u64::from_str_radix(digits, 16).unwrap_or(SMALLEST_HIDDEN);
        let is_small_in_32_bits =
            u32::try_from(number).is_ok_and(|it| u64::from(it.wrapping_neg()) < SMALLEST_HIDDEN);
        if number < SMALLEST_HIDDEN || is_small_in_32_bits {
            shown += &format!("{number:#x}");
        } else if number.wrapping_neg() < SMALLEST_HIDDEN {
            shown += &format!("-{:#x}", number.wrapping_neg());
        } else {
            shown.truncate(shown.trim_end_matches('-').len());
            shown += HIDDEN;
        }
        shown += rest;
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::without_addresses;

    #[test]
    fn every_spelling_of_an_address_goes_and_small_numbers_stay() {
        for (text, shown) in [
            ("mov    $0xffffffff9a2001c0,%rdi", "mov    $<hidden>,%rdi"),
            ("mov    $0x9a2001c0,%esi", "mov    $<hidden>,%esi"),
            ("mov    -0x65dffe40(,%rax,8),%rdx", "mov    <hidden>(,%rax,8),%rdx"),
            ("incl   %gs:0x66e1c2a9(%rip)", "incl   %gs:<hidden>(%rip)"),
            ("adrp    x0, #0xffffd2a1c4e00000", "adrp    x0, #<hidden>"),
            ("movk    x10, #0xd2a1, lsl #32", "movk    x10, #<hidden>"),
            ("and    $0xfffffffffffffff0,%rsp", "and    $-0x10,%rsp"),
            ("movl   $0xffffffff,-0x8(%rbp)", "movl   $0xffffffff,-0x8(%rbp)"),
        ] {
            assert_eq!(without_addresses(text), shown);
        }
    }
}
