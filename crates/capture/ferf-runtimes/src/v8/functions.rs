//! Functions, their scripts and their bytecode. A name is spelt as V8's own perf map does.

use std::sync::{Arc, OnceLock};

use ferf_data::hosted::{Definition, Tag};

use super::heap::{Heap, object, small_integer};
use super::positions::{Position, Positions};
use crate::checked::Checked;
use crate::{Catalog, Frame};

/// In a `SharedFunctionInfo`: its bytecode, or what leads there.
const FUNCTION_DATA: u64 = 8;
/// In a `Script`.
const SOURCE: u64 = 8;
const SCRIPT_NAME: u64 = 16;
const LINE_OFFSET: u64 = 24;
const SCRIPT_ID: u64 = 64;
/// In a `DebugInfo`, which takes the script's place in a function that a debugger has seen.
const DEBUGGED_SCRIPT: u64 = 24;
/// In a `ScopeInfo`. From so many variables on, one table takes the place of their names.
const VARIABLE_COUNT: u64 = 24;
const NAMES_IN_A_TABLE: u64 = 75;
const LONGEST_SOURCE: usize = 256 << 20;

/// What runs a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tier {
    Interpreter,
    Baseline,
    Maglev,
    Turbofan,
}

pub struct Function {
    /// Such as `hot /app/hot.js:1:13`.
    name: String,
    script: Arc<Script>,
    /// Its number in the catalog for each tier.
    numbers: [OnceLock<u32>; 4],
}

struct Script {
    name: String,
    first_line: i32,
    /// Where each line but the first starts. `None` if the source cannot be read.
    line_starts: Option<Vec<u32>>,
}

pub struct Bytecode {
    pub function: Arc<Function>,
    pub length: i64,
    pub positions: Positions,
}

impl Function {
    pub fn frame(&self, catalog: &Catalog, tier: Tier, position: Option<Position>) -> Frame {
        let function = *self.numbers[tier as usize].get_or_init(|| {
            let name = format!("JS:{}{}", ['~', '^', '+', '*'][tier as usize], self.name);
            catalog.number(Definition::new(Tag::JavaScript, name.as_bytes(), &path_of(&self.script.name)))
        });
        let place = position.and_then(|position| self.script.place(position.offset()?));
        Frame { function, line: place.map_or(0, |(line, _)| line) }
    }
}

impl Script {
    /// The line and the column of an offset, both from 1.
    fn place(&self, offset: u32) -> Option<(u32, u32)> {
        let starts = self.line_starts.as_ref()?;
        let earlier = starts.partition_point(|&start| start <= offset);
        let column = offset - starts[..earlier].last().unwrap_or(&0) + 1;
        Some(((earlier as u32 + 1).checked_add_signed(self.first_line)?, column))
    }
}

#[derive(Default)]
pub struct Functions {
    functions: Checked<Function>,
    scripts: Checked<Script>,
    bytecodes: Checked<Bytecode>,
}

impl Functions {
    /// By its `SharedFunctionInfo`. `None` for one that has no script, such as a built-in.
    pub fn get(&mut self, heap: &Heap, shared: u64) -> Option<Arc<Function>> {
        let layout = heap.layout;
        let evidence = || heap.words(shared, &[0, layout.name_or_scope, layout.script]);
        if let Some(known) = self.functions.get(heap.memory, heap.round, shared, |_| evidence()) {
            return Some(known);
        }
        let evidence = evidence().filter(|words| heap.type_by_map(words[0]) == Some(layout.types.shared))?;
        let mut script = object(evidence[2])?;
        if heap.is(script, layout.types.debug_info) {
            script = heap.field(script, DEBUGGED_SCRIPT)?;
        }
        let script = self.script(heap, script)?;
        let (name, start) = name_and_start(heap, object(evidence[1])?)?;
        let name = match start.and_then(|start| script.place(start)) {
            Some((line, column)) => format!("{name} {}:{line}:{column}", script.name),
            None => format!("{name} {}", script.name),
        };
        let function = Function { name, script, numbers: Default::default() };
        Some(self.functions.insert(heap.round, shared..shared + 1, evidence, function))
    }

    fn script(&mut self, heap: &Heap, address: u64) -> Option<Arc<Script>> {
        let evidence = || heap.words(address, &[0, SOURCE, SCRIPT_NAME, SCRIPT_ID]);
        if let Some(known) = self.scripts.get(heap.memory, heap.round, address, |_| evidence()) {
            return Some(known);
        }
        let words =
            evidence().filter(|words| heap.type_by_map(words[0]) == Some(heap.layout.types.script))?;
        let script = Script {
            name: heap.text(object(words[2])?).unwrap_or_default(),
            first_line: heap.integer(address, LINE_OFFSET)?,
            line_starts: heap.units(object(words[1])?, LONGEST_SOURCE).map(|source| line_starts(&source)),
        };
        // The collector may have moved the strings meanwhile.
        evidence().filter(|after| *after == words)?;
        Some(self.scripts.insert(heap.round, address..address + 1, words, script))
    }

    /// Bytecode does not say whose it is. A frame's closure does, but is often young, and may have been collected since
    /// the sample. So that is believed only if it leads back to the same bytecode.
    pub fn bytecode(&mut self, heap: &Heap, address: u64, closure: Option<u64>) -> Option<Arc<Bytecode>> {
        let layout = heap.layout;
        let evidence = || heap.words(address, &[0, 8, 16, 24, 32, 40]);
        if let Some(known) = self.bytecodes.get(heap.memory, heap.round, address, |_| evidence()) {
            return Some(known);
        }
        let evidence =
            evidence().filter(|words| heap.type_by_map(words[0]) == Some(layout.types.bytecode))?;
        let shared = heap.field(closure?, layout.shared)?;
        bytecode_in(heap, heap.field(shared, FUNCTION_DATA)?).filter(|&own| own == address)?;
        let table = heap.field(address, layout.bytecode_positions).and_then(|table| heap.bytes(table));
        let bytecode = Bytecode {
            function: self.get(heap, shared)?,
            length: small_integer(evidence[1])?.into(),
            positions: Positions::parse(&table.unwrap_or_default()),
        };
        Some(self.bytecodes.insert(heap.round, address..address + 1, evidence, bytecode))
    }
}

/// The bytecode that an object is, or that it holds.
pub fn bytecode_in(heap: &Heap, mut holder: u64) -> Option<u64> {
    let layout = heap.layout;
    if heap.is(holder, layout.types.code) {
        holder = heap.field(holder, layout.code.data)?;
    }
    if heap.is(holder, layout.types.interpreter_data) {
        holder = heap.field(holder, 8)?;
    }
    heap.is(holder, layout.types.bytecode).then_some(holder)
}

/// A function that has been compiled has its name in its scope. One without a name may have got one by its assignment.
fn name_and_start(heap: &Heap, scope: u64) -> Option<(String, Option<u32>)> {
    let layout = heap.layout;
    if !heap.is(scope, layout.types.scope) {
        return Some((heap.text(scope).unwrap_or_default(), None));
    }
    let count = u64::try_from(heap.integer(scope, VARIABLE_COUNT)?).ok()?;
    let names = if count < NAMES_IN_A_TABLE { count } else { 1 };
    // Then come the name, a number, for a function its inferred name, and in older versions the position.
    let name = layout.first_variable + 8 * (names + count);
    let text = |offset: u64| heap.text(heap.field(scope, offset)?);
    let inferred = name + 16;
    let start = match heap.integer(scope, inferred) {
        _ if layout.has_early_position => heap.integer(scope, VARIABLE_COUNT + 8),
        None => heap.integer(scope, inferred + 8),
        start => start,
    };
    let is_function = || heap.integer(scope, name + 8).is_some();
    let name =
        text(name).filter(|name| !name.is_empty()).or_else(|| text(inferred).filter(|_| is_function()));
    Some((name.unwrap_or_default(), start.and_then(|start| u32::try_from(start).ok())))
}

fn line_starts(source: &[u16]) -> Vec<u32> {
    let ends_line = |index: usize| match source[index] {
        0x0a | 0x2028 | 0x2029 => true,
        0x0d => source.get(index + 1) != Some(&0x0a),
        _ => false,
    };
    (0..source.len()).filter(|&index| ends_line(index)).map(|index| index as u32 + 1).collect()
}

/// An ES module goes by its URL.
fn path_of(name: &str) -> Vec<u8> {
    match name.strip_prefix("file://") {
        Some(path) => percent_encoding::percent_decode_str(path).collect(),
        None => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_line_end_counts_once() {
        let source = Vec::from_iter("a\r\nb\rc\n\u{2028}d".encode_utf16());
        let script = Script { name: String::new(), first_line: 0, line_starts: Some(line_starts(&source)) };
        assert_eq!(
            [0, 1, 3, 5, 8].map(|offset| script.place(offset).unwrap()),
            [(1, 1), (1, 2), (2, 1), (3, 1), (5, 1)]
        );
    }
}
