//! One frame of a stack, and the instruction that names it.

use ferf_data::CpuMode;

use crate::{Function, MappedAddress, Task};

/// An address in a process or in the kernel, as the CPU saw it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VirtAddr(pub u64);

/// What a frame's address points at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AddressKind {
    /// The instruction that the frame is executing.
    Instruction,
    /// The instruction after a call, which may belong to another line, inlined function or symbol.
    Return,
}

/// One frame of a stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame {
    /// As it was recorded. Show this one, but look up [`Frame::executing`].
    pub address: VirtAddr,
    pub kind: AddressKind,
    /// The address space that it is in.
    pub mode: CpuMode,
}

/// Functions that are returned to although nothing called from them: the ends of signal handlers and coroutines.
const RETURN_TARGETS: [&[u8]; 6] = [
    b"__restore_rt",
    b"__restore",
    b"__kernel_rt_sigreturn",
    b"__kernel_sigreturn",
    b"__start_context",
    b"__startcontext",
];

impl Frame {
    /// A frame that was interrupted at `address`.
    #[inline]
    pub fn instruction(mode: CpuMode, address: u64) -> Frame {
        Frame { address: VirtAddr(address), kind: AddressKind::Instruction, mode }
    }

    /// An address within the instruction that the frame is executing. For a caller, that is its call.
    #[inline]
    pub fn executing(self) -> VirtAddr {
        VirtAddr(self.address.0.wrapping_sub(u64::from(self.kind == AddressKind::Return)))
    }
}

impl<'a> Task<'a> {
    /// The instruction that names a frame. This may read the binary's symbols.
    pub fn locate_frame(&self, frame: Frame) -> MappedAddress<'a> {
        let call = self.locate(frame.mode, frame.executing().0);
        if frame.kind == AddressKind::Instruction {
            return call;
        }
        let caller = call.place().and_then(|place| place.symbol);
        if caller.is_some_and(|symbol| symbol.offset + 1 < symbol.end - symbol.start) {
            return call;
        }
        // The kernel lists the place where an interrupt arrived among return addresses. If that was the first
        // instruction of a function, the byte before it is padding, which kallsyms counts to the function before.
        let is_padding = frame.mode == CpuMode::Kernel;
        let target = self.locate(frame.mode, frame.address.0);
        match target.place().and_then(|place| place.symbol) {
            Some(symbol) if symbol.offset == 0 && (is_padding || RETURN_TARGETS.contains(&symbol.name)) => {
                target
            }
            _ => call,
        }
    }

    /// Every function of a stack, inlined ones too, leaf first. Reversed, it is the path from the root.
    pub fn functions(
        &self,
        frames: &[Frame],
    ) -> impl DoubleEndedIterator<Item = (MappedAddress<'a>, Function<'a>)> {
        let addresses = frames.iter().map(|&frame| self.locate_frame(frame));
        addresses.flat_map(|address| address.functions().map(move |function| (address, function)))
    }
}
