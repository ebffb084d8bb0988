//! Continues an unwound stack with the kernel's chain of frame pointers, which is not confined to the copy. It reaches
//! beyond a deep stack's copy, and across to another stack: a goroutine's, a coroutine's, or the one that a signal left.

/// A copy of a stack, with the sampled values of the two registers.
pub struct Copy<'a> {
    pub bytes: &'a [u8],
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    pub word_size: usize,
}

impl Copy<'_> {
    /// The addresses of the frame records that the kernel followed, up to the first one outside the copy. Its chain has
    /// one return address for each, after the sampled address.
    fn records(&self) -> impl Iterator<Item = u64> {
        let next = |&record: &u64| {
            let offset = usize::try_from(record.checked_sub(self.stack_pointer)?).ok()?;
            let link = &self.bytes.get(offset..)?.get(..2 * self.word_size)?[..self.word_size];
            let link = link.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
            // Within the copy a link must lead outwards, or this would never end.
            Some(if (self.stack_pointer..=record).contains(&link) { 0 } else { link })
        };
        std::iter::successors(Some(self.frame_pointer), next)
    }

    /// How many of the kernel's return addresses come before the one in the record at `frame_pointer`. Comparing the
    /// addresses themselves would not do, since recursion repeats them.
    pub fn position_of(&self, frame_pointer: u64) -> Option<usize> {
        self.records().position(|record| record == frame_pointer)
    }

    /// How many of them were read from within the copy.
    pub fn records_within(&self) -> usize {
        self.records().count() - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_to_another_stack_is_the_last_that_is_known() {
        let bytes = [0x1010u64, 1, 0x80, 2].map(u64::to_le_bytes).concat();
        let copy = Copy { bytes: &bytes, stack_pointer: 0x1000, frame_pointer: 0x1000, word_size: 8 };
        assert_eq!(
            [0x1000, 0x1010, 0x80, 0x90].map(|at| copy.position_of(at)),
            [Some(0), Some(1), Some(2), None]
        );
        assert_eq!(copy.records_within(), 2);
    }
}
