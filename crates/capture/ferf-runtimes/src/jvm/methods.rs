//! Methods: their names, as the JVM's own perf map spells them, and their lines.

use std::ops::Range;
use std::sync::Arc;

use ferf_data::hosted::{Definition, Tag};

use super::layout::{Layout, MethodLayout};
use super::stream::Stream;
use crate::checked::Checked;
use crate::memory::{Read, is_pointer};
use crate::{Catalog, Frame, Memory};

const HAS_LINES: u64 = 1;
/// 64 KB of bytecode, with all its tables, is less.
const LARGEST_METHOD: u64 = 4 << 20;

pub struct Method {
    function: u32,
    /// The address of its constant part.
    constant: u64,
    pub bytecode: Range<u64>,
    /// By bytecode index, each line that starts there.
    lines: Vec<(u32, u32)>,
}

impl Method {
    /// Without an index it has no line. -1 is the method's entry.
    pub fn frame(&self, index: Option<i32>) -> Frame {
        let line = index.and_then(|index| {
            let after = self.lines.partition_point(|&(start, _)| start <= index.max(0) as u32);
            self.lines[..after].last()
        });
        Frame { function: self.function, line: line.map_or(0, |&(_, line)| line) }
    }
}

#[derive(Default)]
pub struct Methods(Checked<Method>);

impl Methods {
    pub fn get(
        &mut self,
        layout: &Layout,
        memory: &Memory,
        catalog: &Catalog,
        round: u64,
        address: u64,
    ) -> Option<Arc<Method>> {
        if let Some(known) = self
            .0
            .get(memory, round, address, |known| evidence(&layout.method, memory, address, known.constant))
        {
            return Some(known);
        }
        let constant = layout.method.constant_part.of(memory, address).filter(|&it| is_pointer(it))?;
        let evidence = evidence(&layout.method, memory, address, constant)?;
        Some(self.0.insert(round, address..address + 1, evidence, read(layout, memory, catalog, constant)?))
    }
}

/// A class that is loaded where one of the same shape was unloaded has all its methods at the same addresses. Only the
/// symbols differ.
fn evidence(layout: &MethodLayout, memory: &Memory, address: u64, constant: u64) -> Option<Vec<u64>> {
    layout.constant_part.of(memory, address).filter(|&now| now == constant)?;
    let header = &memory.bytes(constant, layout.constant_size, u64::MAX)?[..];
    let pool = layout.pool.of(header, 0).filter(|&it| is_pointer(it))?;
    let name = memory.word(pool + layout.pool_size + 8 * layout.name_index.of(header, 0)?)?;
    let class_name = layout.class_name.of(memory, layout.holder.of(memory, pool)?)?;
    // A symbol starts with a random hash, in the half that is not a count of references.
    let hash = memory.i32(class_name)? as u64 >> 16;
    Some(vec![
        pool,
        name,
        class_name,
        hash,
        layout.signature_index.of(header, 0)?,
        layout.words.of(header, 0)?,
    ])
}

fn read(layout: &Layout, memory: &Memory, catalog: &Catalog, constant: u64) -> Option<Method> {
    let fields = &layout.method;
    let whole =
        &memory.bytes(constant, fields.words.of(memory, constant)?.checked_mul(8)?, LARGEST_METHOD)?[..];
    let pool = fields.pool.of(whole, 0).filter(|&it| is_pointer(it))?;
    let symbol = |address: u64| {
        memory.bytes(
            address.wrapping_add(fields.symbol_text),
            fields.symbol_length.of(memory, address)?,
            u16::MAX.into(),
        )
    };
    let entry = |index: u64| symbol(memory.pointer(pool + fields.pool_size + 8 * index)?);
    let class = symbol(fields.class_name.of(memory, fields.holder.of(memory, pool)?)?)?;
    let name = spell(
        &class,
        &entry(fields.name_index.of(whole, 0)?)?,
        &entry(fields.signature_index.of(whole, 0)?)?,
    )?;
    let file = match fields.source_index.of(memory, pool)? {
        0 => Vec::new(),
        index => {
            let package = class.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
            [&class[..package], &entry(index)?].concat()
        }
    };

    let code_end = fields.constant_size + fields.code_size.of(whole, 0)?;
    let mut lines = Vec::new();
    if fields.flags.of(whole, 0)? & HAS_LINES != 0 {
        lines = line_table(Stream { bytes: whole.get(code_end as usize..)?, bias: layout.number_bias })?;
    }
    Some(Method {
        function: catalog.number(Definition::new(Tag::Java, &name, &file)),
        constant,
        bytecode: constant + fields.constant_size..constant + code_end,
        lines,
    })
}

/// Each entry is a step of both numbers: one byte if they are small, and else 0xff and two numbers. 0 ends the table.
fn line_table(mut stream: Stream) -> Option<Vec<(u32, u32)>> {
    let mut lines = Vec::new();
    let mut index = 0u32;
    let mut line = 0u32;
    loop {
        let (index_step, line_step) = match stream.byte()? {
            0 => break,
            0xff => (stream.signed()?, stream.signed()?),
            both => ((both >> 3).into(), (both & 7).into()),
        };
        index = index.wrapping_add_signed(index_step);
        line = line.wrapping_add_signed(line_step);
        lines.push((index, line));
    }
    lines.sort_by_key(|&(index, _)| index);
    Some(lines)
}

/// Such as `int a.Hot.spin(long[], java.lang.String)`.
fn spell(class: &[u8], name: &[u8], signature: &[u8]) -> Option<Vec<u8>> {
    // A lambda's class has its address in its name, which would make it another function in each run.
    let class = memchr::memmem::rfind(class, b"+0x").map_or(class, |address| &class[..address]);
    ferf_demangle::java_method(class, name, signature)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_method_is_spelt_as_in_the_source() {
        for (class, signature, spelt) in [
            ("Hot", "()I", "int Hot.spin()"),
            (
                "a/Hot",
                "([[JLjava/lang/String;Z)[La/B;",
                "a.B[] a.Hot.spin(long[][], java.lang.String, boolean)",
            ),
            ("Hot$$Lambda+0x00007f0001", "()V", "void Hot$$Lambda.spin()"),
        ] {
            assert_eq!(spell(class.as_bytes(), b"spin", signature.as_bytes()).unwrap(), spelt.as_bytes());
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_signature_that_is_cut_short_is_refused(parameters in "(\\[{0,2}(I|La/b;)){0,4}", cut: prop::sample::Index) {
            let signature = format!("({parameters})La;");
            prop_assert!(spell(b"A", b"f", signature.as_bytes()).is_some());
            prop_assert_eq!(spell(b"A", b"f", &signature.as_bytes()[..cut.index(signature.len())]), None);
        }
    }
}
