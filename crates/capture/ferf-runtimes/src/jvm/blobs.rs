//! The code cache: which blob an address is in, and for a compiled method, which bytecode each instruction came from.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::layout::{BlobLayout, Heap, Layout, Metadata, Sections};
use super::stream::Stream;
use super::structs::{Field, c_string};
use crate::checked::Checked;
use crate::memory::Read;
use crate::{Memory, lock};

/// The size of a `PcDesc`. It starts with an offset into the code, and an offset into the scopes.
pub const POSITION_SIZE: usize = 16;
const FREE_SEGMENT: u8 = 0xff;
/// The most steps from a segment to the start of its block.
const MOST_HOPS: usize = 1 << 14;
const LARGEST_PART: u64 = 64 << 20;
const DEEPEST_INLINING: usize = 256;

pub struct Blob {
    pub addresses: Range<u64>,
    pub name: String,
    /// In bytes, with the return address. 0 if its frames have no one size.
    pub frame_size: u64,
    pub compiled: Option<Compiled>,
}

/// A compiled method, or the wrapper of a native one.
pub struct Compiled {
    pub method: u64,
    /// Where it is entered once the receiver's class has been checked, and where it has built its frame.
    pub verified_entry: u64,
    pub frame_complete: u64,
    /// What a frame's return address is changed to when its code is thrown away, and where in the frame the true one is.
    pub deoptimizers: [u64; 2],
    pub original_pc: u64,
    /// Where its own code ends, and the stubs begin through which it calls interpreted methods.
    pub stubs: u64,
    pub frame_size: u64,
    start: u64,
    /// A copy of the blob, which serves for the samples that are unwound after the process has ended.
    bytes: Vec<u8>,
    code: u64,
    metadata: u64,
    /// What has been read of the list at `metadata`, by index.
    methods: Mutex<HashMap<u32, u64>>,
    positions: Vec<u8>,
    scopes: Vec<u8>,
}

/// One of the methods that an instruction is in.
pub struct Scope {
    pub method: u64,
    pub bytecode_index: i32,
}

impl Compiled {
    pub fn code_at<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        self.bytes.array(address.wrapping_sub(self.start))
    }

    fn method(&self, memory: &Memory, index: u32) -> Option<u64> {
        let mut methods = lock(&self.methods);
        if let Some(&known) = methods.get(&index) {
            return Some(known);
        }
        let method = memory.pointer(self.metadata.wrapping_add(8 * u64::from(index.checked_sub(1)?)))?;
        methods.insert(index, method);
        Some(method)
    }

    /// Innermost first. Empty where the compiler noted nothing.
    ///
    /// A position is noted at the end of the instructions that it describes.
    pub fn scopes_at(&self, memory: &Memory, address: u64, bias: u8) -> Option<Vec<Scope>> {
        let positions = self.positions.as_chunks::<POSITION_SIZE>().0;
        let offset = i32::try_from(address.wrapping_sub(self.code)).ok()?;
        let position = positions.get(positions.partition_point(|position| position.i32(0) <= Some(offset)));
        let mut next = position.and_then(|position| position.i32(4)).unwrap_or(0) as u32;
        let mut scopes = Vec::new();
        while next != 0 {
            if scopes.len() == DEEPEST_INLINING {
                return None;
            }
            let mut stream = Stream { bytes: self.scopes.get(next as usize..)?, bias };
            next = stream.unsigned()?;
            let method = self.method(memory, stream.unsigned()?)?;
            scopes.push(Scope { method, bytecode_index: (stream.unsigned()? as i32).wrapping_sub(1) });
        }
        Some(scopes)
    }
}

#[derive(Default)]
pub struct Blobs(Checked<Blob>);

impl Blobs {
    pub fn at(&mut self, layout: &Layout, memory: &Memory, round: u64, address: u64) -> Option<Arc<Blob>> {
        let heap = layout.heap_at(address)?;
        let fields = &layout.blob;
        if let Some((start, _)) = self.0.before(address).filter(|(_, blob)| blob.addresses.contains(&address))
            && let Some(known) = self
                .0
                .get(memory, round, start, |known| evidence(fields, &header(fields, memory, start)?, known))
        {
            return Some(known);
        }
        let start = block_at(heap, memory, address)? + fields.block_header;
        let header = header(fields, memory, start)?;
        let blob =
            Blob::read(fields, memory, start, &header).filter(|blob| blob.addresses.contains(&address))?;
        Some(self.0.insert(round, blob.addresses.clone(), evidence(fields, &header, &blob)?, blob))
    }
}

fn block_at(heap: &Heap, memory: &Memory, address: u64) -> Option<u64> {
    let mut segment = (address - heap.addresses.start) >> heap.segment_shift;
    for _ in 0..MOST_HOPS {
        match memory.u8(heap.segment_map.wrapping_add(segment))? {
            0 => return Some(heap.addresses.start + (segment << heap.segment_shift)),
            FREE_SEGMENT => break,
            hop => segment = segment.checked_sub(hop.into())?,
        }
    }
    None
}

/// The start of a blob, if its block is in use.
fn header(fields: &BlobLayout, memory: &Memory, start: u64) -> Option<Vec<u8>> {
    let mut bytes =
        memory.at_most(start - fields.block_header, (fields.block_header + fields.header) as usize)?;
    bytes.u8(fields.block_is_used).filter(|&is_used| is_used != 0)?;
    bytes.drain(..bytes.len().min(fields.block_header as usize));
    Some(bytes)
}

fn evidence(fields: &BlobLayout, header: &[u8], blob: &Blob) -> Option<Vec<u64>> {
    let serial = if blob.compiled.is_some() { fields.compile_id } else { fields.frame_words };
    [fields.name, fields.size, serial].iter().map(|field| field.of(header, 0)).collect()
}

impl Blob {
    fn read(fields: &BlobLayout, memory: &Memory, start: u64, header: &[u8]) -> Option<Blob> {
        let name = c_string(memory, fields.name.of(header, 0)?)?;
        let is_method = matches!(name.as_str(), "nmethod" | "native nmethod");
        let frame_size = 8 * (fields.frame_words.of(header, 0)? as i32).max(0) as u64;
        Some(Blob {
            addresses: start..start.checked_add(fields.size.of(header, 0)?)?,
            name,
            frame_size,
            compiled: if is_method {
                Some(Compiled::read(fields, memory, start, header, frame_size)?)
            } else {
                None
            },
        })
    }
}

impl Compiled {
    fn read(
        fields: &BlobLayout,
        memory: &Memory,
        start: u64,
        header: &[u8],
        frame_size: u64,
    ) -> Option<Compiled> {
        let value = |field: Field| field.of(header, 0);
        let within = |field: Field| value(field).map(|offset| start.wrapping_add(offset));
        let part = |from: u64, to: u64| match to.checked_sub(from)? {
            0 => Some(Vec::new()),
            length => memory.bytes(from, length, LARGEST_PART),
        };
        let mut compiled = Compiled {
            method: value(fields.method)?,
            original_pc: value(fields.original_pc)?,
            stubs: within(fields.stubs)?,
            frame_size,
            start,
            bytes: part(start, within(fields.size)?)?,
            methods: Mutex::default(),
            verified_entry: 0,
            frame_complete: 0,
            deoptimizers: [0; 2],
            code: 0,
            metadata: 0,
            positions: Vec::new(),
            scopes: Vec::new(),
        };
        match fields.sections {
            Sections::Within {
                code,
                verified_entry,
                deoptimizers,
                metadata,
                scopes,
                positions,
                positions_end,
            } => {
                compiled.code = value(code)?;
                compiled.verified_entry = value(verified_entry)?;
                compiled.deoptimizers = [value(deoptimizers[0])?, value(deoptimizers[1])?];
                compiled.metadata = within(metadata)?;
                compiled.scopes = part(value(scopes)?, within(positions)?)?;
                compiled.positions = part(within(positions)?, within(positions_end)?)?;
            }
            Sections::Apart {
                code,
                verified_entry,
                deoptimizers,
                ref metadata,
                tables,
                tables_size,
                scopes,
                positions,
            } => {
                compiled.code = within(code)?;
                compiled.verified_entry = compiled.code.wrapping_add(value(verified_entry)?);
                compiled.deoptimizers = [within(deoptimizers[0])?, within(deoptimizers[1])?];
                compiled.metadata = match *metadata {
                    Metadata::AfterData { data, offset } => within(data)?.wrapping_add(value(offset)?),
                    Metadata::AfterRelocations { mutable_data, relocation_size } => {
                        value(mutable_data)?.wrapping_add(value(relocation_size)?)
                    }
                };
                let tables = value(tables)?;
                let in_tables = |field: Field| value(field).map(|offset| tables.wrapping_add(offset));
                compiled.positions = part(in_tables(positions)?, in_tables(scopes)?)?;
                compiled.scopes = part(in_tables(scopes)?, in_tables(tables_size)?)?;
            }
        }
        compiled.frame_complete = compiled.code.wrapping_add(value(fields.frame_complete)?);
        Some(compiled)
    }
}
