//! The code, decoded once into basic blocks that are linked to their successors.

use foldhash::HashMap;
use iced_x86::DecoderError;

use super::instruction::{classify, decoder};
use super::{LONGEST_INSTRUCTION, Op};

/// The traced program's code.
pub trait Memory {
    /// Copies as much from `address` on as is known and fits. Returns how much that is, and whether it is 64-bit code.
    fn read(&mut self, address: u64, into: &mut [u8]) -> (usize, bool);

    /// Whether the recording's address filters turn tracing off at `address`.
    fn is_filtered_out(&mut self, _address: u64) -> bool {
        false
    }
}

/// What the trace must say for a block to be left.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    /// One bit.
    Conditional,
    /// Nothing.
    Jump,
    Call,
    /// An address.
    IndirectJump,
    IndirectCall,
    /// A bit or an address.
    Return,
    /// An address, for a change of privilege.
    Far,
    /// A jump over the signature by which a program emulates PTWRITE with 64 conditional branches.
    PtwriteJump,
    /// It is only too long, and goes on in the next.
    Onward,
    /// The next instruction is missing.
    Unreadable,
}

/// Instructions up to a branch. It takes half a cache line.
#[derive(Debug, Clone, Copy)]
pub(super) struct Block {
    pub start: u64,
    /// For an indirect branch, the latest.
    pub target: u64,
    /// The blocks at `end()` and at `target`; 0 until they are needed.
    next: [u32; 2],
    /// In bytes.
    size: u16,
    pub count: u16,
    pub exit: Exit,
    /// Of the last instruction.
    pub op: Op,
    pub length: u8,
}

impl Block {
    const fn empty(start: u64) -> Block {
        Block {
            start,
            target: 0,
            next: [0; 2],
            size: 0,
            count: 0,
            exit: Exit::Unreadable,
            op: Op::Other,
            length: 0,
        }
    }

    #[inline(always)]
    pub fn end(&self) -> u64 {
        self.start.wrapping_add(self.size.into())
    }

    /// The address of the last instruction.
    #[inline(always)]
    pub fn last(&self) -> u64 {
        self.end().wrapping_sub(self.length.into())
    }
}

/// The blocks of one address space. They hold for as long as all that was read from its [`Memory`] does.
pub struct Blocks {
    /// The first stands for none.
    all: Vec<Block>,
    by_start: HashMap<u64, u32>,
    /// The length of every instruction, and where those of each block begin.
    lengths: Vec<u8>,
    first_lengths: Vec<u32>,
}

impl Default for Blocks {
    fn default() -> Blocks {
        Blocks {
            all: vec![Block::empty(0)],
            by_start: HashMap::default(),
            lengths: Vec::new(),
            first_lengths: vec![0],
        }
    }
}

impl Blocks {
    /// Roughly how many bytes of memory they take.
    pub fn footprint(&self) -> usize {
        64 * self.all.len() + self.lengths.len()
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
            (block.target, block.next[1]) = (target, 0);
        }
        self.after(id, true, memory)
    }

    /// The block at `address`, which is likely to be the one after `caller`. That may be from other blocks than these.
    #[inline(always)]
    pub(super) fn after_call(&mut self, caller: u32, address: u64, memory: &mut dyn Memory) -> u32 {
        match self.all.get(caller as usize) {
            Some(block) if block.end() == address => self.after(caller, false, memory),
            _ => self.at(address, memory),
        }
    }

    #[inline(never)]
    fn link(&mut self, id: u32, is_taken: bool, memory: &mut dyn Memory) -> u32 {
        let block = self.get(id);
        let next = self.at(if is_taken { block.target } else { block.end() }, memory);
        self.all[id as usize].next[usize::from(is_taken)] = next;
        next
    }

    #[cold]
    fn add(&mut self, start: u64, memory: &mut dyn Memory) -> u32 {
        self.first_lengths.push(self.lengths.len() as u32);
        self.all.push(read_block(start, memory, &mut self.lengths));
        self.by_start.insert(start, self.all.len() as u32 - 1);
        self.all.len() as u32 - 1
    }
}

fn read_block(start: u64, memory: &mut dyn Memory, lengths: &mut Vec<u8>) -> Block {
    const SIZE_LIMIT: u16 = 60_000;
    let (mut block, mut window) = (Block::empty(start), [0; 128]);
    while block.size < SIZE_LIMIT {
        let (known, (filled, is_64_bit)) = (block.size, memory.read(block.end(), &mut window));
        let mut decoder = decoder(&window[..filled], block.end(), is_64_bit);
        // What is not a known instruction may be a newer one. If it is none, the trace will soon disagree.
        let whole = std::iter::from_fn(|| {
            Some(decoder.decode()).filter(|_| decoder.last_error() != DecoderError::NoMoreBytes)
        });
        for instruction in whole {
            let (op, target) = classify(&instruction);
            (block.op, block.length, block.target) = (op, instruction.len() as u8, target.unwrap_or(0));
            (block.size, block.count) = (block.size + u16::from(block.length), block.count + 1);
            lengths.push(block.length);
            block.exit = match (op, target) {
                (Op::Other, _) => continue,
                (Op::Conditional, _) => Exit::Conditional,
                (Op::Jump, Some(_)) if skips_ptwrite_signature(&block, memory) => Exit::PtwriteJump,
                (Op::Jump, Some(_)) => Exit::Jump,
                (Op::Call, Some(_)) => Exit::Call,
                (Op::Jump, None) => Exit::IndirectJump,
                (Op::Call, None) => Exit::IndirectCall,
                (Op::Return, _) => Exit::Return,
                _ => Exit::Far,
            };
            return block;
        }
        if block.size == known {
            return block;
        }
    }
    Block { exit: Exit::Onward, ..block }
}

fn skips_ptwrite_signature(jump: &Block, memory: &mut dyn Memory) -> bool {
    const SIGNATURE: [u8; LONGEST_INSTRUCTION + 1] = *b"\x0f\x0bperf,ptwrite  ";
    let mut skipped = [0; SIGNATURE.len()];
    jump.target.wrapping_sub(jump.end()) == SIGNATURE.len() as u64
        && memory.read(jump.end(), &mut skipped).0 == SIGNATURE.len()
        && skipped == SIGNATURE
}
