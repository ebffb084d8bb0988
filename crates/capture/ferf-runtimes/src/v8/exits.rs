//! Source positions in Maglev's code, which has no table of them.
//!
//! Each call and each check has an exit at the end of the code, by which it gives up for the interpreter, and that has a
//! position. So a call's is exact. Any other instruction gets that of the nearest call or check.

use foldhash::HashMap;

use super::layout::MaglevLayout;
use super::positions::{Position, unsigned};
use crate::memory::Read;

/// The size of the header of a table of calls.
const HEADER: usize = 16;

/// By the offset of its last byte, each call's and each check's position.
#[derive(Default)]
pub struct Exits(Vec<(u64, Position)>);

impl Exits {
    /// `calls` is the table that follows the `instructions`. `None` if either table is malformed.
    pub fn parse(
        layout: &MaglevLayout,
        instructions: &[u8],
        calls: &[u8],
        relocations: &[u8],
    ) -> Option<Exits> {
        let positions = exit_positions(layout.position_mode, relocations)?;
        let mut ways = call_exits(layout.call_count, calls)?;
        ways.extend(jumps(instructions));
        let mut marks = Vec::new();
        for (end, exit) in ways {
            marks.extend(positions.get(&exit).map(|&position| (end.saturating_sub(1), position)));
        }
        marks.sort_by_key(|&(offset, _)| offset);
        Some(Exits(marks))
    }

    pub fn nearest(&self, offset: u64) -> Option<Position> {
        let after = self.0.partition_point(|&(mark, _)| mark < offset);
        let neighbours = self.0[after.saturating_sub(1)..].iter().take(2);
        neighbours.min_by_key(|(mark, _)| mark.abs_diff(offset)).map(|&(_, position)| position)
    }
}

/// By the offset of each exit. Relocations are stored backwards, and each starts with a step through the code.
///
/// `position_mode` is the kind that has an offset into the script. The kinds around it are the only ones with data.
fn exit_positions(position_mode: u8, relocations: &[u8]) -> Option<HashMap<u64, Position>> {
    const HAS_MODE: u8 = 3;
    let forwards = Vec::from_iter(relocations.iter().rev().copied());
    let mut rest = &forwards[..];
    let mut positions = HashMap::default();
    let mut offset = 0u64;
    let mut in_script = 0;
    while let Some(&first) = rest.split_off_first() {
        if first & HAS_MODE != HAS_MODE {
            offset = offset.wrapping_add((first >> 2).into());
            continue;
        }
        let mode = i32::from(first >> 2) - i32::from(position_mode);
        if mode == 5 {
            offset = offset.wrapping_add(unsigned(&mut rest)? << 6);
            continue;
        }
        offset = offset.wrapping_add((*rest.split_off_first()?).into());
        let size = match mode {
            2 => 1,
            -2..=4 => 4,
            _ => 0,
        };
        let data = rest.split_off(..size)?;
        match mode {
            0 => in_script = data.i32(0)?,
            1 => _ = positions.insert(offset, Position::new(in_script, data.i32(0)?)),
            _ => {}
        }
    }
    Some(positions)
}

/// Where each call returns to, and its exit. The header has their count at `count`, and then the widths of their fields.
fn call_exits(count: u64, table: &[u8]) -> Option<Vec<(u64, u64)>> {
    let widths = table.i32(count + 4)? as usize;
    if widths & 1 == 0 {
        return Some(Vec::new());
    }
    let [registers, offset, index] = [1, 4, 7].map(|shift| widths >> shift & 7);
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
    let entries = table.get(HEADER..)?.chunks_exact(2 * offset + index + 1 + registers);
    let call = |entry: &[u8]| {
        Some((number(&entry[..offset]), number(&entry[offset + index..][..offset]).checked_sub(1)?))
    };
    Some(entries.take(usize::try_from(table.i32(count)?).ok()?).filter_map(call).collect())
}

/// The end and the target of all that looks like a long jump of x86-64. Only one that is real leads exactly to an exit.
fn jumps(instructions: &[u8]) -> impl Iterator<Item = (u64, u64)> {
    instructions.windows(6).zip(6u64..).filter_map(|(code, end)| match code {
        [0x0f, 0x80..=0x8f, distance @ ..] | [_, 0xe9, distance @ ..] => {
            Some((end, end.checked_add_signed(distance.i32(0)?.into())?))
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LAYOUT: MaglevLayout = MaglevLayout { position_mode: 17, call_count: 4 };

    fn exit(step: u8, in_script: i32, inlining: i32) -> Vec<u8> {
        [
            &[17 << 2 | 3, step][..],
            &in_script.to_le_bytes(),
            &[18 << 2 | 3, 0],
            &inlining.to_le_bytes(),
            &[19 << 2 | 3, 0, 9],
        ]
        .concat()
    }

    #[test]
    fn an_instruction_has_the_position_of_the_nearest_call_or_check() {
        // A check ends at 16 and has its exit at 100. A call returns to 40 and has its exit at 104.
        let instructions = [&[0x90; 10][..], &[0x0f, 0x80, 84, 0, 0, 0], &[0x90; 92]].concat();
        let calls =
            [&[0; 4][..], &[1, 0, 0, 0], &[1 | 1 << 4 | 1 << 7, 0, 0, 0], &[0; 4], &[40, 2, 105, 0]].concat();
        let mut relocations = [vec![6 << 2, 22 << 2 | 3, 1], exit(30, 500, 2), exit(4, 700, -1)].concat();
        relocations.reverse();
        let exits = Exits::parse(&LAYOUT, &instructions, &calls, &relocations).unwrap();
        let found = [0, 20, 30, 39, 90]
            .map(|at| exits.nearest(at).map(|it| (it.offset().unwrap(), it.inlining())).unwrap());
        assert_eq!(found, [(500, Some(2)), (500, Some(2)), (700, None), (700, None), (700, None)]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_marks_of_any_tables_are_in_order(instructions: Vec<u8>, calls: Vec<u8>, relocations: Vec<u8>) {
            let exits = Exits::parse(&LAYOUT, &instructions, &calls, &relocations).unwrap_or_default();
            prop_assert!(exits.0.is_sorted_by_key(|&(offset, _)| offset));
        }
    }
}
