//! The frames that a sample lists: its call chain, or the call stack in its LBR.

use ferf_data::{Attr, CpuMode, Sample, Words, context};
use ferf_machine::Task;

use crate::{AddressKind, Cut, Frame, VirtAddr};

/// The kernel's default for the sysctl `kernel.perf_event_max_stack`.
const KERNEL_LIMIT: usize = 127;

/// A sample, and all else that its stack depends on.
#[derive(Clone, Copy)]
pub struct Sampled<'a> {
    pub task: &'a Task<'a>,
    pub sample: &'a Sample<'a>,
    /// Of the event that wrote the sample.
    pub attr: &'a Attr,
    /// The address space of the sample's `ip`.
    pub mode: CpuMode,
    /// Callers beyond the end of an LBR call stack, the nearest first.
    pub stitched: &'a [u64],
}

impl Sampled<'_> {
    /// The frame that was interrupted.
    #[inline]
    pub fn leaf(&self) -> Frame {
        Frame::instruction(self.mode, self.sample.ip)
    }

    #[inline]
    fn has_lbr_stack(&self) -> bool {
        self.sample.branches.is_some() && self.attr.has_branch_call_stack()
    }

    /// Whether there is nothing to unwind, and no LBR call stack.
    #[inline]
    pub(crate) fn is_all_in_chain(&self) -> bool {
        self.sample.user_registers.is_none() && !self.has_lbr_stack()
    }

    /// The number of frames at which the kernel stopped following a chain.
    #[inline]
    pub(crate) fn kernel_limit(&self) -> usize {
        match self.attr.sample_max_stack {
            0 => KERNEL_LIMIT,
            limit => limit.into(),
        }
    }

    /// Adds the frames that the sample lists, leaf first.
    #[inline]
    pub fn read_recorded(&self, chain: Words, frames: &mut Vec<Frame>) -> Option<Cut> {
        if self.has_lbr_stack()
            && let Some(user) = chain.iter().position(|entry| entry == context::USER)
        {
            return read_chain(chain.iter().take(user), frames).or_else(|| self.read_lbr(frames));
        }
        let cut = read_chain(chain.iter(), frames);
        cut.or((frames.len() == self.kernel_limit()).then_some(Cut::KernelLimit))
    }

    /// Each entry of an LBR call stack holds the address of a call instruction itself.
    fn read_lbr(&self, frames: &mut Vec<Frame>) -> Option<Cut> {
        let branches = self.sample.branches?;
        let leaf =
            Some(self.sample.ip).filter(|&ip| ip != 0).or(branches.iter().next().map(|newest| newest.to));
        let callers = branches.iter().map(|branch| branch.from).chain(self.stitched.iter().copied());
        frames.extend(
            leaf.into_iter().chain(callers).map(|address| Frame::instruction(CpuMode::User, address)),
        );
        None
    }
}

/// The address space that a marker in a call chain announces.
#[inline]
pub(crate) fn mode_after(marker: u64) -> Option<CpuMode> {
    match marker {
        context::KERNEL => Some(CpuMode::Kernel),
        context::USER | context::USER_DEFERRED => Some(CpuMode::User),
        context::HYPERVISOR => Some(CpuMode::Hypervisor),
        _ => None,
    }
}

/// Adds the frames of a call chain, and says if it is incomplete.
///
/// The first address after a marker is that of an interrupted instruction, and the others are return addresses. A
/// user marker with nothing after it promises frames that are missing: that is how ferf's recorder marks a cut.
#[inline]
pub fn read_chain(chain: impl Iterator<Item = u64>, frames: &mut Vec<Frame>) -> Option<Cut> {
    let mut mode = CpuMode::User;
    let mut kind = AddressKind::Instruction;
    frames.reserve(chain.size_hint().0);
    for entry in chain {
        if entry < context::FIRST {
            frames.push(Frame { address: VirtAddr(entry), kind, mode });
            kind = AddressKind::Return;
        } else {
            let Some(next_mode) = mode_after(entry) else { return Some(Cut::Recorded) };
            mode = next_mode;
            kind = AddressKind::Instruction;
        }
    }
    let ends_with_user_marker =
        kind == AddressKind::Instruction && mode == CpuMode::User && !frames.is_empty();
    ends_with_user_marker.then_some(Cut::Recorded)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MARKERS: [(u64, CpuMode); 4] = [
        (context::KERNEL, CpuMode::Kernel),
        (context::USER, CpuMode::User),
        (context::USER_DEFERRED, CpuMode::User),
        (context::HYPERVISOR, CpuMode::Hypervisor),
    ];

    proptest! {
        #![proptest_config(crate::seeded())]

        /// The addresses say nothing of their mode, and runs may be empty: only the markers can tell.
        #[test]
        fn markers_govern_what_follows_them(
            runs in prop::collection::vec(
                (prop::sample::select(&MARKERS[..]), prop::collection::vec(0..context::FIRST, 0..5)),
                0..5,
            ),
        ) {
            let chain = runs.iter().flat_map(|((marker, _), addresses)| [&[*marker], &addresses[..]].concat());
            let mut frames = Vec::new();
            read_chain(chain, &mut frames);

            let mut expected = Vec::new();
            for ((_, mode), addresses) in &runs {
                for (depth, &address) in addresses.iter().enumerate() {
                    let kind = if depth == 0 { AddressKind::Instruction } else { AddressKind::Return };
                    expected.push(Frame { address: VirtAddr(address), kind, mode: *mode });
                }
            }
            prop_assert_eq!(frames, expected);
        }
    }

    fn read(chain: &[u64]) -> (Vec<u64>, Option<Cut>) {
        let mut frames = Vec::new();
        let cut = read_chain(chain.iter().copied(), &mut frames);
        (frames.iter().map(|frame| frame.address.0).collect(), cut)
    }

    #[test]
    fn a_chain_with_a_bad_entry_keeps_the_frames_before_it() {
        assert_eq!(read(&[context::KERNEL, 1, context::FIRST + 1, 2]), (vec![1], Some(Cut::Recorded)));
    }

    #[test]
    fn a_closing_user_marker_is_a_cut_and_no_frame() {
        assert_eq!(read(&[context::USER, 1, 2, context::USER]), (vec![1, 2], Some(Cut::Recorded)));
        assert_eq!(read(&[context::USER, 1, context::USER, 2]), (vec![1, 2], None));
        assert_eq!(read(&[]), (vec![], None));
    }
}
