//! The source lines of sampled addresses.

use ferf_session::stack::{Located, SiteId, Tables};
use ferf_session::symbols::SourceLine;
use foldhash::HashSet;

use crate::row;

/// The addresses that one thread has looked up. Each thread meets its samples in order, so whichever gets an
/// address's first sample gives it a row.
#[derive(Default)]
pub struct Lines(HashSet<(SiteId, u64)>);

impl Lines {
    /// The row of an address that is new and has a line, without the id of its symbol.
    pub fn row(&mut self, tables: &Tables, located: Located) -> Option<row::SourceLine<'static>> {
        let code = tables.code(tables.site(located.site).outermost().function)?;
        if code.function.name.is_none() || !self.0.insert((located.site, located.symbol_offset)) {
            return None;
        }
        let offset = code.function.start.0.wrapping_add(located.symbol_offset);
        let parts = |line: SourceLine| (line.file.to_vec().into(), line.line.into());
        let (inlined_file, inlined_line) = parts(code.line(offset)?);
        let (file, line) = parts(code.own_line(offset)?);
        Some(row::SourceLine {
            symbol_id: 0,
            symbol_offset: located.symbol_offset,
            file,
            line,
            inlined_file,
            inlined_line,
        })
    }
}
