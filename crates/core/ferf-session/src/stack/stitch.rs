//! `--stitch-lbr`: recovers the callers that a full LBR has overwritten, from the thread's previous sample.
//!
//! In call-stack mode the LBR is a ring: a call writes the next slot and a return clears it, so a call keeps its slot
//! for as long as it is open. If a sample's oldest call was in the same slot in the previous sample, it is taken to be
//! the same call, and so to have the same callers. That is a guess, which `longjmp` or a second path to the same
//! call at the same slot can make wrong.

use ferf_data::Sample;
use foldhash::HashMap;

use crate::Item;

/// The most calls that are remembered of one thread. Wrong guesses in a recursion could add up without end.
const DEEPEST: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Call {
    from: u64,
    to: u64,
}

/// A thread's stack at its latest sample.
#[derive(Default)]
struct Stack {
    /// Newest first: those that the LBR held, then those that were recovered.
    calls: Vec<Call>,
    /// How many the LBR held.
    recorded: usize,
    /// The slot of the newest.
    top_slot: u64,
}

impl Stack {
    /// The callers of `call`, if the LBR held it in `slot`.
    fn callers_of(&self, call: Call, slot: u64, slots: u64) -> &[Call] {
        let depth = ((self.top_slot + slots - slot) % slots) as usize;
        if self.calls[..self.recorded].get(depth) == Some(&call) { &self.calls[depth + 1..] } else { &[] }
    }
}

/// Follows the LBR call stacks of all threads. It must see their samples in order.
#[derive(Default)]
pub struct Stitcher {
    /// By pid and tid.
    stacks: HashMap<(i32, i32), Stack>,
}

impl Stitcher {
    /// The addresses of the calls beyond the end of the sample's LBR call stack, nearest first.
    pub fn stitch(&mut self, item: &Item, sample: &Sample) -> Vec<u64> {
        if let Some(branches) = sample.branches
            && let Some(index) = branches.hardware_index
            && item.event().is_some_and(|event| event.attr.has_branch_call_stack())
            && let Some(slots @ 1..) = item.header().features.pmu_capability("branches").map(u64::from)
        {
            let mut calls =
                Vec::from_iter(branches.iter().map(|branch| Call { from: branch.from, to: branch.to }));
            let (recorded, top_slot) = (calls.len(), index % slots);
            let stack = self.stacks.entry((sample.stamp.pid, sample.stamp.tid)).or_default();
            if let Some(&oldest) = calls.last() {
                let slot = (top_slot + slots - (recorded as u64 - 1) % slots) % slots;
                calls.extend(stack.callers_of(oldest, slot, slots).iter().take(DEEPEST));
            }
            *stack = Stack { calls, recorded, top_slot };
            return stack.calls[recorded..].iter().map(|call| call.from).collect();
        }
        Vec::new()
    }
}
