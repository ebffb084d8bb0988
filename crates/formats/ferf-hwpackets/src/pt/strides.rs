//! Remembers where up to six TNT bits lead from a block, for walks that list no jumps.
//!
//! One lookup then stands for several blocks, which takes about a fifth off the time of such a walk.

use super::blocks::{Exit, distance};
use super::packet::Outcomes;
use super::{Blocks, Memory};

const SLOT_BITS: u32 = 13;
/// Ends a stride through a loop of jumps, and keeps its sums small.
const BLOCK_LIMIT: usize = 12;

/// A way through conditional branches and direct jumps. It ends with its bits, or before any other branch.
#[derive(Clone, Copy, Default)]
pub(super) struct Stride {
    /// The first block and the bits; 0 in an empty slot.
    key: u64,
    /// The block that runs next.
    pub block: u32,
    pub instructions: u16,
    /// The sum of the jumps' [`distance`]s.
    pub distance: u8,
    /// How many of the bits it takes.
    pub bits: u8,
}

/// A cache that may forget a stride at any time.
pub(super) struct Strides(Box<[Stride; 1 << SLOT_BITS]>);

impl Strides {
    pub const FOOTPRINT: usize = size_of::<Stride>() << SLOT_BITS;

    pub fn new() -> Strides {
        Strides(Box::new([Stride::default(); 1 << SLOT_BITS]))
    }
}

impl Blocks {
    /// Where the oldest of `outcomes` lead from the block `id`.
    #[inline(always)]
    pub(super) fn stride(&mut self, id: u32, outcomes: Outcomes, memory: &mut dyn Memory) -> Stride {
        let bits = outcomes.oldest_six();
        let key = u64::from(id) << 8 | u64::from(bits);
        // The bits are known before the block is, so mixing them costs no time.
        let slot = (id as usize ^ (usize::from(bits) * 0x9e5)) % (1 << SLOT_BITS);
        if self.strides.0[slot].key != key {
            self.strides.0[slot] =
                Stride { key, ..self.measure(id, Outcomes::from_oldest_six(bits), memory) };
        }
        self.strides.0[slot]
    }

    #[inline(never)]
    fn measure(&mut self, id: u32, mut outcomes: Outcomes, memory: &mut dyn Memory) -> Stride {
        let mut stride = Stride { block: id, ..Stride::default() };
        for _ in 0..BLOCK_LIMIT {
            let block = *self.get(stride.block);
            let is_taken =
                match (block.fast_exit, u8::try_from(u32::from(stride.distance) + distance(&block))) {
                    _ if outcomes.is_empty() => break,
                    (Exit::Conditional, _) => {
                        stride.bits += 1;
                        outcomes.pop()
                    }
                    (Exit::Jump, Ok(distance)) => {
                        stride.distance = distance;
                        true
                    }
                    _ => break,
                };
            stride.instructions += block.count;
            stride.block = self.after(stride.block, is_taken, memory);
        }
        stride
    }
}
