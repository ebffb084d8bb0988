//! What is needed of [`Structs`], looked up once, with the places of the code cache and the interpreter.

use std::ops::Range;

use super::structs::{Field, Structs};
use crate::Memory;
use crate::memory::Read;

const VERSIONS: std::ops::RangeInclusive<i32> = 17..=25;
const MOST_HEAPS: u64 = 8;

pub struct Layout {
    pub heaps: Vec<Heap>,
    pub interpreter: Range<u64>,
    /// Where a Java method returns to if native code called it.
    pub call_stub_return: u64,
    /// From JDK 20 on, each byte of a compressed number is one more, so that none is zero.
    pub number_bias: u8,
    pub blob: BlobLayout,
    pub method: MethodLayout,
}

/// A part of the code cache.
pub struct Heap {
    pub addresses: Range<u64>,
    /// A byte for each segment, which says how many segments further back to look for the start of its block.
    pub segment_map: u64,
    pub segment_shift: u32,
}

pub struct BlobLayout {
    /// The size of the header that comes before a blob, and where that says whether the block is in use.
    pub block_header: u64,
    pub block_is_used: u64,
    /// The size of the largest kind of blob without its code: a compiled method.
    pub header: u64,
    pub name: Field,
    pub size: Field,
    pub frame_words: Field,
    pub frame_complete: Field,
    pub method: Field,
    pub compile_id: Field,
    pub original_pc: Field,
    pub stubs: Field,
    pub sections: Sections,
}

/// Where the parts of a compiled method are. JDK 23 moved its tables out of the code cache.
pub enum Sections {
    Within {
        code: Field,
        verified_entry: Field,
        deoptimizers: [Field; 2],
        metadata: Field,
        scopes: Field,
        positions: Field,
        positions_end: Field,
    },
    Apart {
        code: Field,
        verified_entry: Field,
        deoptimizers: [Field; 2],
        metadata: Metadata,
        tables: Field,
        tables_size: Field,
        scopes: Field,
        positions: Field,
    },
}

/// JDK 25 moved the list of inlined methods out too.
pub enum Metadata {
    AfterData { data: Field, offset: Field },
    AfterRelocations { mutable_data: Field, relocation_size: Field },
}

pub struct MethodLayout {
    pub constant_part: Field,
    /// In that part, a `ConstMethod`, which its bytecode follows.
    pub constant_size: u64,
    pub pool: Field,
    pub words: Field,
    pub flags: Field,
    pub code_size: Field,
    pub name_index: Field,
    pub signature_index: Field,
    /// In a constant pool, which its entries follow.
    pub pool_size: u64,
    pub holder: Field,
    pub source_index: Field,
    pub class_name: Field,
    pub symbol_length: Field,
    pub symbol_text: u64,
}

/// Whether the JVM has made its interpreter, which it does after its code cache and its first stubs.
pub fn has_interpreter(structs: &Structs, memory: &Memory) -> Option<bool> {
    structs.address("AbstractInterpreter::_code").map_or(Some(true), |address| {
        let queue = memory.word(address)?;
        Some(queue != 0 && structs.field("StubQueue::_buffer_limit")?.of(memory, queue)? != 0)
    })
}

impl Layout {
    /// `None` for a version that is not known.
    pub fn of(structs: &Structs, memory: &Memory) -> Option<Layout> {
        let version = memory.i32(structs.address("Abstract_VM_Version::_vm_major_version")?)?;
        if !VERSIONS.contains(&version) {
            return None;
        }
        let queue = memory.pointer(structs.address("AbstractInterpreter::_code")?)?;
        let start = structs.field("StubQueue::_stub_buffer")?.of(memory, queue)?;
        let length = structs.field("StubQueue::_buffer_limit")?.of(memory, queue)?;
        Some(Layout {
            heaps: heaps(structs, memory)?,
            interpreter: start..start.checked_add(length)?,
            call_stub_return: memory.pointer(structs.address("StubRoutines::_call_stub_return_address")?)?,
            number_bias: (version >= 20).into(),
            blob: BlobLayout::of(structs)?,
            method: MethodLayout::of(structs)?,
        })
    }

    pub fn heap_at(&self, address: u64) -> Option<&Heap> {
        self.heaps.iter().find(|heap| heap.addresses.contains(&address))
    }
}

fn heaps(structs: &Structs, memory: &Memory) -> Option<Vec<Heap>> {
    let read = |name: &str, object: u64| structs.field(name)?.of(memory, object);
    let list = memory.pointer(structs.address("CodeCache::_heaps")?)?;
    let items = read("GrowableArray<int>::_data", list)?;
    let heap = |index: u64| {
        let heap = memory.pointer(items.wrapping_add(8 * index))?;
        let space = heap + structs.field("CodeHeap::_memory")?.offset();
        Some(Heap {
            addresses: read("VirtualSpace::_low_boundary", space)?
                ..read("VirtualSpace::_high_boundary", space)?,
            segment_map: read("VirtualSpace::_low", heap + structs.field("CodeHeap::_segmap")?.offset())?,
            segment_shift: read("CodeHeap::_log2_segment_size", heap).filter(|&shift| shift < 16)? as u32,
        })
    };
    (0..read("GrowableArrayBase::_len", list)?.min(MOST_HEAPS)).map(heap).collect()
}

impl BlobLayout {
    fn of(structs: &Structs) -> Option<BlobLayout> {
        let field = |name: &str| structs.field(name);
        let sections = match field("nmethod::_immutable_data") {
            None => Sections::Within {
                code: field("CodeBlob::_code_begin")?,
                verified_entry: field("nmethod::_verified_entry_point")?,
                deoptimizers: [
                    field("CompiledMethod::_deopt_handler_begin")?,
                    field("CompiledMethod::_deopt_mh_handler_begin")?,
                ],
                metadata: field("nmethod::_metadata_offset")?,
                scopes: field("CompiledMethod::_scopes_data_begin")?,
                positions: field("nmethod::_scopes_pcs_offset")?,
                positions_end: field("nmethod::_dependencies_offset")?,
            },
            Some(tables) => Sections::Apart {
                code: field("CodeBlob::_code_offset")?,
                verified_entry: field("nmethod::_verified_entry_offset")?,
                deoptimizers: [
                    field("nmethod::_deopt_handler_offset")?,
                    field("nmethod::_deopt_mh_handler_offset")?,
                ],
                metadata: match field("CodeBlob::_mutable_data") {
                    Some(mutable_data) => Metadata::AfterRelocations {
                        mutable_data,
                        relocation_size: field("CodeBlob::_relocation_size")?,
                    },
                    None => Metadata::AfterData {
                        data: field("CodeBlob::_data_offset")?,
                        offset: field("nmethod::_metadata_offset")?,
                    },
                },
                tables,
                tables_size: field("nmethod::_immutable_data_size")?,
                scopes: field("nmethod::_scopes_data_offset")?,
                positions: field("nmethod::_scopes_pcs_offset")?,
            },
        };
        structs.size("PcDesc").filter(|&size| size == super::blobs::POSITION_SIZE as u64)?;
        Some(BlobLayout {
            block_header: structs.size("HeapBlock")?,
            block_is_used: field("HeapBlock::Header::_used")?.offset(),
            header: structs.size("nmethod")?,
            name: field("CodeBlob::_name")?,
            size: field("CodeBlob::_size")?,
            frame_words: field("CodeBlob::_frame_size")?,
            frame_complete: field("CodeBlob::_frame_complete_offset")?,
            method: field("nmethod::_method").or(field("CompiledMethod::_method"))?,
            compile_id: field("nmethod::_compile_id")?,
            original_pc: field("nmethod::_orig_pc_offset")?,
            stubs: field("nmethod::_stub_offset")?,
            sections,
        })
    }
}

impl MethodLayout {
    fn of(structs: &Structs) -> Option<MethodLayout> {
        let field = |name: &str| structs.field(name);
        Some(MethodLayout {
            constant_part: field("Method::_constMethod")?,
            constant_size: structs.size("ConstMethod")?,
            pool: field("ConstMethod::_constants")?,
            words: field("ConstMethod::_constMethod_size")?,
            flags: field("ConstMethod::_flags._flags").or(field("ConstMethod::_flags"))?,
            code_size: field("ConstMethod::_code_size")?,
            name_index: field("ConstMethod::_name_index")?,
            signature_index: field("ConstMethod::_signature_index")?,
            pool_size: structs.size("ConstantPool")?,
            holder: field("ConstantPool::_pool_holder")?,
            source_index: field("ConstantPool::_source_file_name_index")?,
            class_name: field("Klass::_name")?,
            symbol_length: field("Symbol::_length")?,
            symbol_text: field("Symbol::_body")?.offset(),
        })
    }
}
