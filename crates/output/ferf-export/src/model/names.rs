//! The rows of `dsos` and `symbols`, numbered as samples first use them.

use std::borrow::Cow;

use ferf_session::stack::{BinaryId, FileOffset, FunctionId, FunctionKind, Located, Site, Tables};
use foldhash::HashMap;

use super::HOST;
use crate::Outlet;
use crate::row::{self, Row};

#[derive(Default)]
pub(super) struct Names {
    /// By [`BinaryId`]: the id of its row, or 0.
    dsos: Vec<u64>,
    dso_count: u64,
    /// By [`FunctionId`]: the id of its row, or 0.
    symbols: Vec<u64>,
    /// An address in a binary always has a symbol, if only one of no size that is made for it.
    unknown: HashMap<(BinaryId, FileOffset), u64>,
    symbol_count: u64,
}

fn slot(ids: &mut Vec<u64>, index: usize) -> &mut u64 {
    if ids.len() <= index {
        ids.resize(index + 1, 0);
    }
    &mut ids[index]
}

impl Names {
    /// The binary, the symbol and the offset into it; zeros where nothing is mapped.
    #[inline]
    pub fn locate<O: Outlet>(
        &mut self,
        tables: &Tables,
        located: Located,
        outlet: &mut O,
    ) -> Result<(u64, u64, u64), O::Error> {
        let site = tables.site(located.site);
        let function = site.outermost().function;
        let dso = match site.binary {
            Some(binary) => self.dso(tables, binary, outlet)?,
            None if tables.function(function).kind == FunctionKind::Unmapped => return Ok((0, 0, 0)),
            None => 0,
        };
        Ok((dso, self.symbol(tables, site, function, outlet)?, located.symbol_offset))
    }

    /// The row of one of a site's functions.
    #[inline]
    pub fn symbol<O: Outlet>(
        &mut self,
        tables: &Tables,
        site: &Site,
        id: FunctionId,
        outlet: &mut O,
    ) -> Result<u64, O::Error> {
        match self.symbols.get(id.index()) {
            Some(&known) if known != 0 => Ok(known),
            _ => self.add_symbol(tables, site, id, outlet),
        }
    }

    #[inline(never)]
    fn add_symbol<O: Outlet>(
        &mut self,
        tables: &Tables,
        site: &Site,
        id: FunctionId,
        outlet: &mut O,
    ) -> Result<u64, O::Error> {
        let function = tables.function(id);
        let dso_id = function.binary.map_or(Ok(0), |binary| self.dso(tables, binary, outlet))?;
        let next = self.symbol_count + 1;
        let row = match function.name {
            Some(name) => {
                *slot(&mut self.symbols, id.index()) = next;
                row::Symbol {
                    id: next,
                    dso_id,
                    start: function.start.0,
                    end: function.end.0,
                    binding: function.binding,
                    name: Cow::Borrowed(tables.text(name)),
                    relative_start: function.relative_start,
                    is_inlined: function.kind == FunctionKind::Inlined,
                }
            }
            None => {
                let offset = site.position.offset;
                let known =
                    *self.unknown.entry((function.binary.unwrap_or_default(), offset)).or_insert(next);
                if known != next {
                    return Ok(known);
                }
                let name =
                    Cow::Borrowed(tables.shown_name(id).map_or(&b"unknown"[..], |name| tables.text(name)));
                let relative_start = site.position.relative;
                row::Symbol {
                    id: next,
                    dso_id,
                    start: offset.0,
                    end: offset.0,
                    name,
                    relative_start,
                    ..Default::default()
                }
            }
        };
        self.symbol_count = next;
        outlet.put(&Row::Symbol(row)).map(|()| next)
    }

    #[inline]
    fn dso<O: Outlet>(&mut self, tables: &Tables, id: BinaryId, outlet: &mut O) -> Result<u64, O::Error> {
        let known = slot(&mut self.dsos, id.index());
        if *known == 0 {
            self.dso_count += 1;
            *known = self.dso_count;
            let binary = tables.binary(id);
            let build_id: String = binary.build_id().iter().map(|byte| format!("{byte:02x}")).collect();
            outlet.put(&Row::Dso(row::Dso {
                id: *known,
                machine_id: HOST,
                short_name: Cow::Borrowed(tables.text(binary.short_name)),
                long_name: Cow::Borrowed(&binary.long_name),
                build_id: build_id.into_bytes().into(),
            }))?;
        }
        Ok(*known)
    }
}
