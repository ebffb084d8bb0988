//! The tables from machine code to bytecode, and from either to the source.

/// A place in the source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position(pub u64);

impl Position {
    /// Either is -1 if there is none.
    pub fn new(offset: i32, inlining: i32) -> Position {
        let offset = offset.wrapping_add(1) as u64 & 0x3fff_ffff;
        Position(offset << 1 | u64::from(inlining.wrapping_add(1) as u16) << 31)
    }

    /// How many UTF-16 units into its script it is.
    pub fn offset(self) -> Option<u32> {
        const IS_EXTERNAL: u64 = 1;
        ((self.0 >> 1) as u32 & 0x3fff_ffff).checked_sub(1).filter(|_| self.0 & IS_EXTERNAL == 0)
    }

    /// Which of its code's inlined calls it is in.
    pub fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// By the offset into the code at which each begins to hold.
#[derive(Default)]
pub struct Positions(Vec<(i64, Position)>);

impl Positions {
    /// Each entry is a step of both. The sign of the first says whether a statement starts there.
    pub fn parse(mut table: &[u8]) -> Positions {
        let mut signed = || unsigned(&mut table).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64));
        let mut entries = Vec::new();
        let mut offset = -1i64;
        let mut position = 0u64;
        while let Some(step) = signed()
            && let Some(position_step) = signed()
        {
            offset = offset.saturating_add(if step < 0 { !step } else { step });
            position = position.wrapping_add_signed(position_step);
            entries.push((offset, Position(position)));
        }
        Positions(entries)
    }

    pub fn at(&self, offset: i64) -> Option<Position> {
        self.0[..self.0.partition_point(|&(start, _)| start <= offset)].last().map(|&(_, position)| position)
    }
}

/// For baseline code: where the machine code of each bytecode ends, and that bytecode's offset. The prologue's is -1.
///
/// `table` has the length of each one's machine code, and `sizes` that of each opcode without a prefix, and with either.
pub fn bytecode_ends(mut table: &[u8], bytecode: &[u8], sizes: &[u8]) -> Vec<(u64, i64)> {
    let size_at = |offset: usize| {
        // The first four opcodes widen the next one's operands: two for any code, and two for a debugger's.
        let (scale, opcode) = match *bytecode.get(offset)? {
            prefix @ 0..4 => (1 + usize::from(prefix % 2), *bytecode.get(offset + 1)?),
            opcode => (0, opcode),
        };
        let size = *sizes.get(scale * (sizes.len() / 3) + usize::from(opcode))?;
        Some(usize::from(size) + usize::from(scale != 0))
    };
    let Some(mut end) = unsigned(&mut table) else { return Vec::new() };
    let mut ends = vec![(end, -1)];
    let mut offset = 0;
    while let Some(length) = unsigned(&mut table)
        && let Some(size) = size_at(offset)
    {
        end = end.saturating_add(length);
        ends.push((end, offset as i64));
        offset += size;
    }
    ends
}

/// Seven bits to a byte, the least first.
pub fn unsigned(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_position_holds_until_the_next() {
        // At -1, offset 9; at 4, no statement, offset 109; at 6, offset 108.
        let positions = Positions::parse(&[0, 40, 11, 0x90, 3, 4, 3]);
        let offsets = [-2, -1, 3, 4, 6, 99].map(|at| positions.at(at).and_then(Position::offset));
        assert_eq!(offsets, [None, Some(9), Some(9), Some(109), Some(108), Some(108)]);
    }

    #[test]
    fn a_prefix_belongs_to_the_bytecode_after_it() {
        let sizes = [[1, 1, 1, 1, 2], [1, 1, 1, 1, 3], [1, 1, 1, 1, 5]].concat();
        let ends = bytecode_ends(&[10, 1, 2, 3], &[4, 0, 0, 4, 0, 0, 4, 0], &sizes);
        assert_eq!(ends, [(10, -1), (11, 0), (13, 2), (16, 6)]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_entries_of_any_table_are_in_order(table: Vec<u8>, bytecode: Vec<u8>, sizes: Vec<u8>) {
            prop_assert!(Positions::parse(&table).0.is_sorted_by_key(|&(offset, _)| offset));
            prop_assert!(bytecode_ends(&table, &bytecode, &sizes).is_sorted());
        }
    }
}
