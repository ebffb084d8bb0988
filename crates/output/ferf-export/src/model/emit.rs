//! The last step, in order: binaries, symbols and call paths get their ids as samples first use them.

use std::sync::Arc;

use ferf_session::stack::{FunctionKind, SiteId, Stack, Tables};
use foldhash::HashMap;

use super::branch_types;
use super::calls::Calls;
use super::names::Names;
use super::resolve::{Batch, Unnumbered};
use crate::Outlet;
use crate::row::{self, Row};

pub(super) const ROOT: u64 = 1;

/// Turns batches into rows.
pub struct Emitter {
    has_begun: bool,
    tables: Arc<Tables>,
    names: Names,
    /// The symbols and offsets that have a line.
    lines: foldhash::HashSet<(u64, u64)>,
    paths: Paths,
    calls: Calls,
}

impl Emitter {
    /// For the batches that refer to `tables`.
    pub fn new(tables: &Arc<Tables>) -> Emitter {
        Emitter {
            has_begun: false,
            tables: tables.clone(),
            names: Names::default(),
            lines: Default::default(),
            paths: Paths::default(),
            calls: Calls::default(),
        }
    }

    /// Gives the rows that every export has, unless that has been done.
    pub fn begin<O: Outlet>(&mut self, outlet: &mut O) -> Result<(), O::Error> {
        if std::mem::replace(&mut self.has_begun, true) {
            return Ok(());
        }
        branch_types::all().try_for_each(|row| outlet.put(&Row::BranchType(row)))
    }

    /// Gives the rows that wait for the end: those of the calls that never returned.
    pub fn finish<O: Outlet>(&mut self, outlet: &mut O) -> Result<(), O::Error> {
        self.begin(outlet)?;
        self.calls.finish(&mut self.paths, outlet)
    }

    /// Takes at most `items` items from the front of `batch`, and gives their rows.
    pub fn emit<O: Outlet>(
        &mut self,
        batch: &mut Batch,
        items: usize,
        outlet: &mut O,
    ) -> Result<(), O::Error> {
        self.begin(outlet)?;
        let Emitter { tables, names, paths, calls, lines, .. } = self;
        for entry in batch.entries.drain(..items.min(batch.entries.len())) {
            batch.rows.drain(..entry.rows).try_for_each(|row| outlet.put(&row))?;
            let Some(Unnumbered { mut row, site, target, stack, details, branch }) = entry.sample else {
                continue;
            };
            (row.dso_id, row.symbol_id, row.symbol_offset) = names.locate(tables, site, outlet)?;
            if let Some(stack) = stack {
                row.call_path_id = paths.of(stack, tables, names, outlet)?;
            }
            if let Some(target) = target {
                (row.to_dso_id, row.to_symbol_id, row.to_symbol_offset) =
                    names.locate(tables, target, outlet)?;
            }
            if let Some(branch) = branch {
                calls.follow(&row, branch, paths, outlet)?;
            }
            let symbol_id = row.symbol_id;
            outlet.put(&Row::Sample(row))?;
            for mut detail in details {
                if let Row::SourceLine(line) = &mut detail {
                    line.symbol_id = symbol_id;
                    if !lines.insert((symbol_id, line.symbol_offset)) {
                        continue;
                    }
                }
                outlet.put(&detail)?;
            }
        }
        Ok(())
    }
}

/// The tree of call paths.
#[derive(Default)]
pub(super) struct Paths {
    /// By id: the symbol and id of the first child with a symbol, or zeros. Most paths have only one child,
    /// and finding it here spares a search in a table far larger than any cache.
    first_children: Vec<(u64, u64)>,
    /// The other children, by parent and symbol.
    named: HashMap<(u64, u64), u64>,
    /// By parent and address.
    unmapped: HashMap<(u64, u64), u64>,
    /// They wait for the rows of all the stack's symbols.
    new: Vec<row::CallPath>,
    /// By [`StackId`](ferf_session::stack::StackId): the path of those callers, or 0.
    of_callers: Vec<u64>,
    /// The sites of the latest new callers from the root, each with its path. The next are likely to start the same.
    latest: Vec<(SiteId, u64)>,
}

impl Paths {
    #[inline]
    fn of<O: Outlet>(
        &mut self,
        stack: Stack,
        tables: &Tables,
        names: &mut Names,
        outlet: &mut O,
    ) -> Result<u64, O::Error> {
        self.begin();
        let callers = stack.callers.index();
        if self.of_callers.len() <= callers {
            self.of_callers.resize(callers + 1, 0);
        }
        if self.of_callers[callers] == 0 {
            let sites = tables.stack(stack.callers).iter().rev();
            let shared =
                self.latest.iter().zip(sites.clone()).take_while(|(latest, site)| latest.0 == **site).count();
            self.latest.truncate(shared);
            let mut path = self.latest.last().map_or(ROOT, |latest| latest.1);
            for &site in sites.skip(shared) {
                path = self.descend(path, site, tables, names, outlet)?;
                self.latest.push((site, path));
            }
            self.of_callers[callers] = path;
        }
        let path = self.descend(self.of_callers[callers], stack.leaf, tables, names, outlet)?;
        self.flush(outlet).map(|()| path)
    }

    /// The path that adds a site's functions to `path`.
    #[inline]
    fn descend<O: Outlet>(
        &mut self,
        mut path: u64,
        id: SiteId,
        tables: &Tables,
        names: &mut Names,
        outlet: &mut O,
    ) -> Result<u64, O::Error> {
        let site = tables.site(id);
        if site.binary.is_none() && tables.function(site.outermost().function).kind == FunctionKind::Unmapped
        {
            return Ok(self.child(path, 0, site.position.address.0));
        }
        for function in site.functions.iter().rev() {
            path = self.child(path, names.symbol(tables, site, function.function, outlet)?, 0);
        }
        Ok(path)
    }

    /// Makes the root, unless there is one.
    #[inline]
    pub fn begin(&mut self) {
        if self.first_children.is_empty() {
            self.first_children.resize(ROOT as usize + 1, (0, 0));
            self.new.push(row::CallPath { id: ROOT, ..Default::default() });
        }
    }

    /// Gives the rows of the new paths.
    #[inline]
    pub fn flush<O: Outlet>(&mut self, outlet: &mut O) -> Result<(), O::Error> {
        self.new.drain(..).try_for_each(|row| outlet.put(&Row::CallPath(row)))
    }

    #[inline]
    pub fn child(&mut self, parent_id: u64, symbol_id: u64, ip: u64) -> u64 {
        let next = self.first_children.len() as u64;
        let id = match &mut self.first_children[parent_id as usize] {
            _ if symbol_id == 0 => *self.unmapped.entry((parent_id, ip)).or_insert(next),
            (symbol, id) if *symbol == symbol_id => return *id,
            first @ (0, _) => {
                *first = (symbol_id, next);
                next
            }
            _ => *self.named.entry((parent_id, symbol_id)).or_insert(next),
        };
        if id == next {
            self.first_children.push((0, 0));
            self.new.push(row::CallPath { id, parent_id, symbol_id, ip });
        }
        id
    }
}
