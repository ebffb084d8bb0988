//! Generated code: which object an address is in, and which source each instruction came from.

use std::ops::Range;
use std::sync::Arc;

use super::exits::Exits;
use super::functions::{Function, Functions, Tier, bytecode_in};
use super::heap::Heap;
use super::positions::{Position, Positions, bytecode_ends};
use crate::checked::Checked;
use crate::memory::Read;
use crate::{Catalog, Frame};

/// Machine code starts at a multiple of this.
const ALIGNMENT: u64 = 32;
/// How far before an address its object's header is looked for, and in pieces of which size.
const LARGEST_CODE: u64 = 2 << 20;
const PAGE: u64 = 4096;
/// In the object that holds machine code.
const RELOCATIONS: u64 = 16;
const KIND_MASK: i32 = 15;
const REGEXP_KIND: i32 = 3;
/// An inlined call's position, and the index of its function among the literals.
const INLINING_SIZE: usize = 16;

pub struct Code {
    pub addresses: Range<u64>,
    /// A copy, which serves for the samples that are unwound after the process has ended.
    instructions: Vec<u8>,
    /// The address of its `Code` object.
    object: u64,
    pub kind: Kind,
}

pub enum Kind {
    Optimised(Optimised),
    Baseline {
        bytecode: u64,
        /// See [`bytecode_ends`].
        ends: Vec<(u64, i64)>,
    },
    RegExp,
    /// A copy of one of V8's own routines.
    BuiltIn,
}

pub struct Optimised {
    pub shared: u64,
    function: Arc<Function>,
    sources: Sources,
    /// Each inlined call: its function, and its position in its caller.
    inlinings: Vec<(Option<Arc<Function>>, Position)>,
}

/// What tells the source of an instruction.
enum Sources {
    Turbofan(Positions),
    Maglev(Exits),
}

impl Code {
    /// The instructions before an address, and those from it on.
    pub fn around(&self, address: u64) -> (&[u8], &[u8]) {
        self.instructions
            .split_at_checked(address.wrapping_sub(self.addresses.start) as usize)
            .unwrap_or_default()
    }
}

impl Optimised {
    /// Whether only its calls have exact lines.
    pub fn is_coarse(&self) -> bool {
        matches!(self.sources, Sources::Maglev(_))
    }

    /// Innermost first.
    pub fn frames(&self, catalog: &Catalog, offset: u64) -> Option<Vec<Frame>> {
        let mut frames = Vec::new();
        let (tier, mut position) = match &self.sources {
            Sources::Turbofan(positions) => (Tier::Turbofan, positions.at(offset as i64)),
            Sources::Maglev(exits) => (Tier::Maglev, exits.nearest(offset)),
        };
        while let Some(index) = position.and_then(Position::inlining) {
            let (function, call) =
                self.inlinings.get(index).filter(|_| frames.len() < self.inlinings.len())?;
            frames.push(function.as_ref()?.frame(catalog, tier, position));
            position = Some(*call);
        }
        frames.push(self.function.frame(catalog, tier, position));
        Some(frames)
    }
}

#[derive(Default)]
pub struct Codes(Checked<Code>);

impl Codes {
    pub fn at(&mut self, heap: &Heap, functions: &mut Functions, address: u64) -> Option<Arc<Code>> {
        if let Some((start, _)) = self.0.before(address).filter(|(_, code)| code.addresses.contains(&address))
            && let Some(known) =
                self.0.get(heap.memory, heap.round, start, |known| evidence(heap, start, known.object))
        {
            return Some(known);
        }
        let start = start_before(heap, address)?;
        let layout = &heap.layout.code;
        let holder = start - layout.instructions;
        let object = if layout.is_apart { heap.field(holder, 8)? } else { holder };
        let evidence = evidence(heap, start, object)?;
        let size = u64::try_from(heap.memory.i32(object + layout.size)?).ok()?;
        let addresses = Some(start..start + size).filter(|addresses| addresses.contains(&address))?;
        let instructions = heap.memory.bytes(start, size, LARGEST_CODE)?;
        let kind = kind_of(heap, functions, object, start, &instructions)?;
        let code = Code { addresses: addresses.clone(), instructions, object, kind };
        Some(self.0.insert(heap.round, addresses, evidence, code))
    }
}

fn evidence(heap: &Heap, start: u64, object: u64) -> Option<Vec<u64>> {
    let layout = &heap.layout.code;
    let mut words = heap.words(object, &[0, layout.data, layout.positions])?;
    heap.type_by_map(words[0]).filter(|&found| found == heap.layout.types.code)?;
    if layout.is_apart {
        words.extend(heap.words(start - layout.instructions, &[0, 8])?);
    }
    Some(words)
}

/// The first instruction of the last code that starts at or before `address`. V8 has no table of that.
fn start_before(heap: &Heap, address: u64) -> Option<u64> {
    let header = heap.layout.code.instructions;
    let mut page = None;
    let mut start = address - address % ALIGNMENT;
    while address - start < LARGEST_CODE {
        let holder = start.checked_sub(header)?;
        let first = holder - holder % PAGE;
        if page.as_ref().is_none_or(|&(address, _)| address != first) {
            page = Some((first, heap.memory.array::<{ PAGE as usize }>(first)?));
        }
        let map = page.as_ref()?.1.word(holder - first)?;
        if map & 7 == 1 && heap.type_by_map(map) == Some(heap.layout.types.instructions) {
            return Some(start);
        }
        start = start.checked_sub(ALIGNMENT)?;
    }
    None
}

fn kind_of(
    heap: &Heap,
    functions: &mut Functions,
    code: u64,
    start: u64,
    instructions: &[u8],
) -> Option<Kind> {
    let layout = &heap.layout.code;
    let kind = heap.memory.i32(code + layout.flags)? & KIND_MASK;
    let table = || heap.bytes(heap.field(code, layout.positions)?);
    Some(match kind - layout.baseline_kind {
        0 => {
            let bytecode = bytecode_in(heap, code)?;
            let opcodes = heap.bytes_from(bytecode, heap.layout.bytecode)?;
            Kind::Baseline { bytecode, ends: bytecode_ends(&table()?, &opcodes, &heap.layout.bytecode_sizes) }
        }
        later @ (1 | 2) => {
            let data = heap.field(code, layout.data)?;
            let mut shared = heap.element(data, layout.shared_index)?;
            if heap.type_of(shared) == heap.layout.types.shared_wrapper {
                shared = heap.field(shared, 8)?;
            }
            let function = functions.get(heap, shared)?;
            let literals = heap.element(data, layout.literals_index)?;
            let mut inlining = |entry: &[u8; INLINING_SIZE]| {
                let inlined = match entry.i32(8)? {
                    -1 => Some(function.clone()),
                    index => {
                        heap.element(literals, index as u64).and_then(|shared| functions.get(heap, shared))
                    }
                };
                Some((inlined, Position(entry.word(0)?)))
            };
            let entries = heap.bytes(heap.element(data, layout.inlinings_index)?)?;
            Kind::Optimised(Optimised {
                shared,
                sources: match later {
                    1 => Sources::Maglev(exits_of(heap, code, start, instructions)?),
                    _ => Sources::Turbofan(Positions::parse(&table().unwrap_or_default())),
                },
                inlinings: entries.as_chunks().0.iter().map(&mut inlining).collect::<Option<_>>()?,
                function,
            })
        }
        _ if kind == REGEXP_KIND => Kind::RegExp,
        _ => Kind::BuiltIn,
    })
}

fn exits_of(heap: &Heap, code: u64, start: u64, instructions: &[u8]) -> Option<Exits> {
    let layout = &heap.layout.code;
    let tables_size = u64::try_from(heap.memory.i32(code + layout.size + 4)?).ok()?;
    let calls = heap.memory.bytes(start + instructions.len() as u64, tables_size, LARGEST_CODE)?;
    let relocations = heap.bytes(heap.field(start - layout.instructions, RELOCATIONS)?)?;
    Exits::parse(&heap.layout.maglev, instructions, &calls, &relocations)
}
