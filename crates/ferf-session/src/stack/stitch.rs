//! Extends LBR call stacks beyond the hardware's depth with the callers that earlier samples saw.
//!
//! The LBR is a ring: a deep stack overwrites its own oldest entries. If the oldest entry of this sample is
//! still in the slot where the thread's previous sample had it, what lay beneath it then is taken to lie
//! beneath it now.

use ferf_data::{Branch, Sample, context};
use foldhash::HashMap;

use crate::Item;

/// Remembers each thread's last LBR call stack. It must see samples in order.
#[derive(Default)]
pub struct Stitcher {
    threads: HashMap<i32, Previous>,
}

#[derive(Default)]
struct Previous {
    branches: Vec<Branch>,
    newest_slot: u64,
    /// The callers beyond `branches`, the outermost first.
    beyond: Vec<u64>,
}

impl Stitcher {
    /// The callers beyond the end of this sample's LBR call stack, the nearest first.
    pub fn stitch(&mut self, item: &Item, sample: &Sample) -> Vec<u64> {
        let slots = item.header().features.pmu_capability("branches").filter(|&slots| slots > 0);
        let reaches_user =
            sample.callchain.is_some_and(|chain| chain.iter().any(|entry| entry == context::USER));
        let (Some(stack), Some(slots), true) = (sample.branches, slots, reaches_user) else {
            return Vec::new();
        };
        let Some(newest_slot) = stack.hardware_index else { return Vec::new() };

        let previous = self.threads.entry(item.task.tid).or_default();
        let branches: Vec<Branch> = stack.iter().collect();
        // How many entries from its newest the previous sample had the slot that now holds the oldest.
        // perf adds a lap of the ring once, also to a depth of 0, and so passes over a few true matches.
        let (slots, count) = (i128::from(slots), branches.len() as i128);
        let depth = i128::from(previous.newest_slot) - i128::from(newest_slot) + count - 1 - slots;
        let depth = usize::try_from(if depth > 0 { depth } else { depth + slots }).unwrap_or(usize::MAX);
        match (previous.branches.get(depth), branches.last()) {
            (Some(then), Some(now)) if then == now => {
                previous.beyond.extend(previous.branches[depth + 1..].iter().rev().map(|branch| branch.from));
            }
            _ => previous.beyond.clear(),
        }
        (previous.branches, previous.newest_slot) = (branches, newest_slot);
        previous.beyond.iter().rev().copied().collect()
    }
}
