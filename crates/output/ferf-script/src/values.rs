//! The columns that list what a sample carries: registers, branches and BPF output.

use ferf_data::{Branch, BranchStack, Registers};
use ferf_session::{Arch, Item};

use crate::fields::{Field, Fields};
use crate::settings::Style;
use crate::site_text::{DsoText, put_dso};
use ferf_text::code::put_symbol;
use ferf_text::{Put, branch, printable, put, put_dump_line, registers};

pub fn put_registers(out: &mut Vec<u8>, dump: &Registers, arch: Arch) {
    put!(out, " ABI:{} ", dump.abi);
    for (number, value) in dump.iter() {
        out.put_right(registers::name(arch, number).as_bytes(), 5);
        out.put(b":0x");
        out.put_hex(value);
        out.push(b' ');
    }
}

/// `form` is the field that says how each end of a branch is shown.
pub fn put_branches(
    out: &mut Vec<u8>,
    item: &Item,
    stack: &BranchStack,
    form: Field,
    fields: Fields,
    style: &Style,
) {
    let needs_place = form != Field::Branches || fields.has(Field::Dso);
    for branch in stack.iter() {
        for (address, is_source) in [(branch.from, true), (branch.to, false)] {
            let spot = needs_place.then(|| item.task.locate_on_either_side(item.record.cpu_mode(), address));
            let place = spot.and_then(|spot| {
                if form == Field::BranchSymbols { spot.place() } else { spot.place_without_symbol() }
            });
            if form == Field::BranchSymbols {
                out.put(if is_source { b"" } else { b"/" });
                put_symbol(out, place.as_ref(), true);
            } else {
                out.put(if is_source { b" 0x" } else { b"/0x" });
                let relative =
                    spot.filter(|_| form == Field::BranchOffsets).and_then(|spot| spot.relative_address());
                out.put_hex(relative.unwrap_or(address));
            }
            put_dso(out, place.map(DsoText::from), fields, style);
        }
        put_branch_flags(out, &branch);
    }
}

fn put_branch_flags(out: &mut Vec<u8>, branch: &Branch) {
    out.put(match (branch.predicted, branch.mispredicted, branch.not_taken) {
        (false, false, false) => b"/-",
        (true, _, false) => b"/P",
        (false, true, false) => b"/M",
        (true, _, true) => b"/PN",
        (false, _, true) => b"/MN",
    });
    out.put(if branch.in_transaction { b"/X" } else { b"/-" });
    out.put(if branch.aborted { b"/A/" } else { b"/-/" });
    out.put_unsigned(branch.cycles.into(), 0, b' ');
    out.push(b'/');
    out.put(branch::kind_name(branch).as_bytes());
    out.push(b'/');
    out.put(branch::speculation_name(branch).unwrap_or("-").as_bytes());
    out.push(b' ');
}

/// A hex dump, and the string too if the bytes are one, padded with NULs.
pub fn put_bpf_output(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(b'\n');
    for (index, line) in bytes.chunks(8).enumerate() {
        put!(out, "{:>17} {:04x}:", if index == 0 { "BPF output:" } else { "" }, 8 * index);
        put_dump_line(out, line, 8);
    }
    let (text, padding) = bytes.split_at(bytes.iter().take_while(|&&byte| printable(byte) == byte).count());
    if !padding.is_empty() && padding.iter().all(|&byte| byte == 0) {
        put!(out, "{:>17} \"{}\"\n", "BPF string:", String::from_utf8_lossy(text));
    }
}
