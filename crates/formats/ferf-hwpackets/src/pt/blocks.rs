//! The code, decoded once into basic blocks that are linked to their successors.

use foldhash::HashMap;
use iced_x86::{DecoderError, Instruction, Mnemonic};

use super::instruction::{classify, decoder, is_far};
use super::strides::Strides;
use super::{LONGEST_INSTRUCTION, Op};

/// The traced program's code.
pub trait Memory {
    /// Copies as much from `address` on as is known and fits. Returns how much that is, and whether it is 64-bit code.
    fn read(&mut self, address: u64, into: &mut [u8]) -> (usize, bool);

    /// Whether the caller may yet learn of code at `address`, which cannot be read now.
    fn may_appear(&mut self, _address: u64) -> bool {
        false
    }

    /// Whether a walk should pause before it runs the block that starts at `address`.
    fn is_breakpoint(&mut self, _address: u64) -> bool {
        false
    }

    /// Whether the recording's address filters turn tracing off at `address`.
    fn is_filtered_out(&mut self, _address: u64) -> bool {
        false
    }
}

/// How a block ends, and so what the trace must say for it to be left.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    /// A TNT bit.
    Conditional,
    /// Nothing.
    Jump,
    Call,
    /// A TIP.
    IndirectJump,
    IndirectCall,
    /// A TNT bit or a TIP.
    Return,
    /// A TIP, for a change of privilege or of the code segment.
    Far,
    /// A jump over the signature of the function that emulates PTWRITE, which perf's manual gives.
    EmulatedPtwrite,
    /// A conditional branch to the next instruction. That function has one for each bit.
    EmulatedBit,
    /// A PTWRITE. A PTW packet that comes without a FUP belongs to the next of these.
    Ptwrite,
    /// No branch: the block is only too long, or the code after it is missing.
    Onward,
    /// The block is empty, because its code is missing.
    Unreadable,
}

/// Instructions up to a branch. It takes half a cache line.
#[derive(Debug, Clone, Copy)]
pub(super) struct Block {
    /// The address after the last instruction.
    pub end: u64,
    /// For an indirect branch, the latest.
    pub target: u64,
    /// The blocks at `end` and at `target`; 0 until they are needed.
    next: [u32; 2],
    /// In bytes.
    size: u16,
    /// Of instructions.
    pub count: u16,
    pub exit: Exit,
    /// As `exit`, but [`Exit::Onward`] at a breakpoint: the fast loop leaves on that, and needs no second test.
    pub fast_exit: Exit,
    /// Of the last instruction.
    pub op: Op,
    pub length: u8,
}

impl Block {
    const fn empty(start: u64) -> Block {
        Block {
            end: start,
            target: 0,
            next: [0; 2],
            size: 0,
            count: 0,
            exit: Exit::Unreadable,
            fast_exit: Exit::Unreadable,
            op: Op::Other,
            length: 0,
        }
    }

    #[inline(always)]
    pub fn start(&self) -> u64 {
        self.end.wrapping_sub(self.size.into())
    }

    /// The address of the last instruction.
    #[inline(always)]
    pub fn last(&self) -> u64 {
        self.end.wrapping_sub(self.length.into())
    }
}

/// How far a block leads a walk that no packet has confirmed. It counts for more than its instructions, so that a
/// loop of one jump is given up before it fills the list.
#[inline(always)]
pub(super) fn distance(block: &Block) -> u32 {
    u32::from(block.count) + 16
}

/// The blocks of one address space. They hold for as long as all that was read from its [`Memory`] does.
pub struct Blocks {
    /// The first stands for none.
    all: Vec<Block>,
    by_start: HashMap<u64, u32>,
    /// The length of every instruction, and where those of each block begin.
    lengths: Vec<u8>,
    first_lengths: Vec<u32>,
    pub(super) strides: Strides,
}

impl Default for Blocks {
    fn default() -> Blocks {
        Blocks {
            all: vec![Block::empty(0)],
            by_start: HashMap::default(),
            lengths: Vec::new(),
            first_lengths: vec![0],
            strides: Strides::new(),
        }
    }
}

impl Blocks {
    /// Roughly how many bytes of memory they take.
    pub fn footprint(&self) -> usize {
        64 * self.all.len() + self.lengths.len() + Strides::FOOTPRINT
    }

    #[inline(always)]
    pub(super) fn get(&self, id: u32) -> &Block {
        &self.all[id as usize]
    }

    pub(super) fn lengths(&self, id: u32) -> &[u8] {
        &self.lengths[self.first_lengths[id as usize] as usize..][..self.get(id).count.into()]
    }

    #[inline]
    pub(super) fn at(&mut self, address: u64, memory: &mut dyn Memory) -> u32 {
        self.by_start.get(&address).copied().unwrap_or_else(|| self.add(address, memory))
    }

    /// The block at the target of `id`, or else the one after it.
    #[inline(always)]
    pub(super) fn after(&mut self, id: u32, is_taken: bool, memory: &mut dyn Memory) -> u32 {
        match self.get(id).next[usize::from(is_taken)] {
            0 => self.link(id, is_taken, memory),
            next => next,
        }
    }

    /// The block at `target`, to which the indirect branch of `id` has led.
    #[inline(always)]
    pub(super) fn after_indirect(&mut self, id: u32, target: u64, memory: &mut dyn Memory) -> u32 {
        let block = &mut self.all[id as usize];
        if block.target != target {
            block.target = target;
            block.next[1] = 0;
        }
        self.after(id, true, memory)
    }

    /// The block at `address`, which is likely to be the one after `caller`. That may be from other blocks than these.
    #[inline(always)]
    pub(super) fn after_call(&mut self, caller: u32, address: u64, memory: &mut dyn Memory) -> u32 {
        match self.all.get(caller as usize) {
            Some(block) if block.end == address => self.after(caller, false, memory),
            _ => self.at(address, memory),
        }
    }

    #[inline(never)]
    fn link(&mut self, id: u32, is_taken: bool, memory: &mut dyn Memory) -> u32 {
        let block = self.get(id);
        let next = self.at(if is_taken { block.target } else { block.end }, memory);
        self.all[id as usize].next[usize::from(is_taken)] = next;
        next
    }

    #[cold]
    fn add(&mut self, start: u64, memory: &mut dyn Memory) -> u32 {
        self.first_lengths.push(self.lengths.len() as u32);
        let mut block = read_block(start, memory, &mut self.lengths);
        block.fast_exit = if memory.is_breakpoint(start) { Exit::Onward } else { block.exit };
        self.all.push(block);
        self.by_start.insert(start, self.all.len() as u32 - 1);
        self.all.len() as u32 - 1
    }
}

fn read_block(start: u64, memory: &mut dyn Memory, lengths: &mut Vec<u8>) -> Block {
    const SIZE_LIMIT: u16 = 4000;
    let mut block = Block::empty(start);
    let mut window = [0; 128];
    while block.size < SIZE_LIMIT {
        let known = block.size;
        let (filled, is_64_bit) = memory.read(block.end, &mut window);
        let mut decoder = decoder(&window[..filled], block.end, is_64_bit);
        // What is not a known instruction may be a newer one. If it is none, the trace will soon disagree.
        let whole = std::iter::from_fn(|| {
            Some(decoder.decode()).filter(|_| decoder.last_error() != DecoderError::NoMoreBytes)
        });
        for instruction in whole {
            block.length = instruction.len() as u8;
            block.size += u16::from(block.length);
            block.end = block.end.wrapping_add(block.length.into());
            block.count += 1;
            lengths.push(block.length);
            block.exit = end_with(&mut block, &instruction, memory);
            if block.exit != Exit::Onward {
                return block;
            }
        }
        if block.size == known {
            break;
        }
    }
    block
}

/// Notes what the last instruction of `block` does, and returns the exit that this makes.
fn end_with(block: &mut Block, instruction: &Instruction, memory: &mut dyn Memory) -> Exit {
    let (op, target) = classify(instruction);
    block.op = op;
    block.target = target.unwrap_or(0);
    match (op, target) {
        (Op::Other, _) if instruction.mnemonic() == Mnemonic::Ptwrite => Exit::Ptwrite,
        (Op::Other, _) => Exit::Onward,
        (Op::Conditional, _) if block.target == block.end => Exit::EmulatedBit,
        (Op::Conditional, _) => Exit::Conditional,
        (Op::Jump, Some(_)) if skips_ptwrite_signature(block, memory) => Exit::EmulatedPtwrite,
        (Op::Jump, Some(_)) => Exit::Jump,
        (Op::Call, Some(_)) => Exit::Call,
        (Op::Call | Op::Return, None) if is_far(instruction) => Exit::Far,
        (Op::Jump, None) => Exit::IndirectJump,
        (Op::Call, None) => Exit::IndirectCall,
        (Op::Return, _) => Exit::Return,
        (Op::Interrupt | Op::InterruptReturn | Op::SystemCall | Op::SystemReturn | Op::VmEntry, _) => {
            Exit::Far
        }
    }
}

fn skips_ptwrite_signature(jump: &Block, memory: &mut dyn Memory) -> bool {
    const SIGNATURE: [u8; LONGEST_INSTRUCTION + 1] = *b"\x0f\x0bperf,ptwrite  ";
    let mut skipped = [0; SIGNATURE.len()];
    jump.target.wrapping_sub(jump.end) == SIGNATURE.len() as u64
        && memory.read(jump.end, &mut skipped).0 == SIGNATURE.len()
        && skipped == SIGNATURE
}
