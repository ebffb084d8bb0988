//! Where V8 keeps what is read of it. Most comes from its `v8dbg_*` constants, and the rest from its version.

use ferf_symbols::Binary;
use foldhash::HashMap;

use crate::memory::Read;

/// The releases of V8 in Node 18 to 24.
const VERSIONS: [(i32, i32); 9] =
    [(10, 1), (10, 2), (10, 7), (10, 8), (11, 3), (11, 8), (12, 4), (12, 9), (13, 6)];

pub struct Layout {
    pub types: InstanceTypes,
    pub code: CodeLayout,
    pub maglev: MaglevLayout,
    /// In a closure, its `SharedFunctionInfo`.
    pub shared: u64,
    /// In that.
    pub name_or_scope: u64,
    pub script: u64,
    /// In a `ScopeInfo`: where the names of its variables start, and whether its source position is before them.
    pub first_variable: u64,
    pub has_early_position: bool,
    /// In a `BytecodeArray`.
    pub bytecode_positions: u64,
    pub bytecode: u64,
    /// By prefix and opcode, the length of a bytecode. Empty if the binary is stripped of it.
    pub bytecode_sizes: Vec<u8>,
    /// What a frame of WebAssembly has in place of a context.
    pub wasm_marker: u64,
}

/// The numbers by which a map tells the kind of its objects.
pub struct InstanceTypes {
    pub bytecode: u16,
    pub code: u16,
    /// The object that holds machine code. In V8 10 that is `code` itself.
    pub instructions: u16,
    pub interpreter_data: u16,
    pub shared: u16,
    pub shared_wrapper: Option<u16>,
    pub scope: u16,
    pub script: u16,
    pub debug_info: u16,
}

pub struct CodeLayout {
    /// How far machine code is from the start of the object that holds it, and whether that only points to its `Code`.
    pub instructions: u64,
    pub is_apart: bool,
    /// In a `Code`. Baseline code has its bytecode in `data`, and its bytecode offsets in `positions`.
    pub data: u64,
    pub positions: u64,
    pub flags: u64,
    pub size: u64,
    pub baseline_kind: i32,
    /// Indexes into the data of optimised code.
    pub literals_index: u64,
    pub shared_index: u64,
    pub inlinings_index: u64,
}

pub struct MaglevLayout {
    /// The number of the kind of relocation that has an offset into the script.
    pub position_mode: u8,
    /// Where a table of calls has their count.
    pub call_count: u64,
}

impl Layout {
    /// `None` for a version that is not known, or a build that compresses its pointers.
    pub fn of(binary: &Binary) -> Option<Layout> {
        let number = |name: &str| binary.export(name)?.initial.i32(0);
        let major = number("_ZN2v88internal7Version6major_E")?;
        let version = (major, number("_ZN2v88internal7Version6minor_E")?);
        let mut constants = HashMap::default();
        binary.each_export("v8dbg_", |name, variable| {
            // A field's name ends with its type, which releases have spelt differently.
            let type_start = memchr::memmem::rfind(name, b"__").unwrap_or(name.len());
            let value = u16::try_from(variable.initial.i32(0).unwrap_or(0));
            constants.extend(value.map(|value| (name[..type_start].to_vec(), value)));
        });
        let constant = |name: &str| constants.get(name.as_bytes()).copied();
        let offset = |name: &str| constant(name).map(u64::from);
        if !VERSIONS.contains(&version) || constant("TaggedSize")? != 8 {
            return None;
        }

        let is_apart = major >= 11;
        let (data, positions) = if version >= (11, 8) { (8, 16) } else { (16, 24) };
        // V8 11 does not export these two.
        let (flags, size) = if version == (11, 8) { (40, 44) } else { (48, 56) };
        let sizes = binary.variable("_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE");
        Some(Layout {
            types: InstanceTypes {
                bytecode: constant("type_BytecodeArray")?,
                code: constant("type_Code")?,
                instructions: constant(if is_apart { "type_InstructionStream" } else { "type_Code" })?,
                interpreter_data: constant("type_InterpreterData")?,
                shared: constant("type_SharedFunctionInfo")?,
                shared_wrapper: constant("type_SharedFunctionInfoWrapper"),
                scope: constant("type_ScopeInfo")?,
                script: constant("type_Script")?,
                debug_info: constant("type_DebugInfo")?,
            },
            code: CodeLayout {
                instructions: offset("class_InstructionStream__instruction_start")
                    .or(offset("class_Code__instruction_start"))?,
                is_apart,
                data,
                positions,
                flags: offset("class_Code__flags").unwrap_or(flags),
                size: offset("class_Code__instruction_size").unwrap_or(size),
                baseline_kind: constant("CodeKindBaseline")?.into(),
                literals_index: offset("DeoptimizationDataLiteralArrayIndex").unwrap_or(2),
                shared_index: offset("DeoptimizationDataWrappedSharedFunctionInfoIndex").unwrap_or(6),
                inlinings_index: offset("DeoptimizationDataInliningPositionsIndex").unwrap_or(7),
            },
            maglev: match version {
                (13, _) => MaglevLayout { position_mode: 17, call_count: 4 },
                (12, 9) => MaglevLayout { position_mode: 16, call_count: 0 },
                _ => MaglevLayout { position_mode: 15, call_count: 0 },
            },
            shared: offset("class_JSFunction__shared")?,
            name_or_scope: offset("class_SharedFunctionInfo__name_or_scope_info")?,
            script: offset("class_SharedFunctionInfo__script")
                .or(offset("class_SharedFunctionInfo__script_or_debug_info"))?,
            first_variable: 8 + 8 * offset("scopeinfo_idx_first_vars")?,
            has_early_position: version >= (12, 9),
            bytecode_positions: if major >= 12 { 24 } else { 32 },
            bytecode: offset("class_BytecodeArray__data")?,
            bytecode_sizes: sizes.map(|sizes| sizes.initial.to_vec()).unwrap_or_default(),
            wasm_marker: 2 * offset("frametype_WasmFrame")?,
        })
    }
}
