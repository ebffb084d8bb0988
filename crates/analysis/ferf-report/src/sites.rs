//! What a plan wants to know about each of the engine's sites.

use std::ops::Range;

use ferf_data::CpuMode;
use ferf_stacks::{FunctionKind, Line, SiteFunction, SiteId};

use crate::names::{Call, Function, NONE, Names};
use crate::{CallKey, Part, Pattern, Plan};

/// One function at one site. Texts, functions and calls are numbered in [`Names`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Site {
    pub dso: u32,
    pub function: u32,
    pub call: u32,
    /// The function's name, if it has one.
    pub name: u32,
    line: u32,
    file: u32,
    offset: u64,
    address: u64,
    symbol_size: u64,
    mapping_size: u64,
    /// See [`level_of`].
    pub level: u8,
    /// Whether it has a symbol, or is a label.
    pub is_resolved: bool,
    pub is_parent: bool,
    pub is_absorbing: bool,
    pub is_filtered: bool,
}

impl Site {
    /// The value of a part that depends on nothing but the address.
    #[inline]
    pub fn value(&self, part: Part) -> u64 {
        match part {
            Part::Dso(_) => self.dso.into(),
            Part::Function(_) => self.function.into(),
            Part::Line(_) => self.line.into(),
            Part::File => self.file.into(),
            Part::Offset(_) => self.offset,
            Part::SymbolSize => self.symbol_size,
            Part::MappingSize => self.mapping_size,
            _ => self.address,
        }
    }
}

/// perf's letter for a privilege level.
pub(crate) fn level_of(mode: CpuMode) -> u8 {
    match mode {
        CpuMode::Kernel => b'k',
        CpuMode::User => b'.',
        _ => b'H',
    }
}

/// One thread's descriptions of sites.
pub(crate) struct Sites<'a> {
    plan: &'a Plan,
    names: &'a Names,
    pub all: Vec<Site>,
    /// By [`SiteId`]: its functions in `all`, innermost first. Empty until it is needed.
    ranges: Vec<Range<u32>>,
}

impl<'a> Sites<'a> {
    pub fn new(plan: &'a Plan, names: &'a Names) -> Sites<'a> {
        Sites { plan, names, all: Vec::new(), ranges: Vec::new() }
    }

    #[inline]
    pub fn get(&self, number: u32) -> &Site {
        &self.all[number as usize]
    }

    /// The numbers of a site's functions, innermost first.
    #[inline]
    pub fn of(&mut self, id: SiteId) -> Range<u32> {
        match self.ranges.get(id.index()) {
            Some(range) if !range.is_empty() => range.clone(),
            _ => self.add(id),
        }
    }

    #[inline(never)]
    fn add(&mut self, id: SiteId) -> Range<u32> {
        let (start, site) = (self.all.len() as u32, self.names.tables.site(id));
        for &function in &site.functions {
            self.all.push(self.describe(site, function));
        }
        self.ranges.resize(self.ranges.len().max(id.index() + 1), 0..0);
        self.ranges[id.index()] = start..self.all.len() as u32;
        start..self.all.len() as u32
    }

    fn describe(&self, site: &ferf_stacks::Site, SiteFunction { function: id, line }: SiteFunction) -> Site {
        let (plan, names, tables) = (self.plan, self.names, &*self.names.tables);
        let function = tables.function(id);
        let position = site.position;
        let name = tables.shown_name(id).map_or(NONE, |name| name.0);
        let dso = tables.shown_binary(site).map_or(NONE, |name| name.0);
        let is_inlined = function.kind == FunctionKind::Inlined;
        let is_resolved = function.name.is_some();
        let (start, end) = if name == NONE {
            (position.offset.0, position.offset.0)
        } else if tables.is_generated(id)
            && !plan.has_any(Part::Offset)
            && plan.stacks.key != CallKey::Address
        {
            // Each compilation of a method has an address of its own.
            (0, 0)
        } else {
            (function.start.0, function.end.0)
        };
        let matches = |pattern: &Option<Pattern>| {
            !is_inlined
                && pattern.as_ref().zip(names.text(name)).is_some_and(|(pattern, name)| pattern.matches(name))
        };
        let is_filtered = plan.symbol_filter.as_ref().is_some_and(|wanted| {
            !names.text(name).is_some_and(|name| {
                wanted.is_empty() || name.windows(wanted.len()).any(|part| part == wanted)
            })
        });
        let described =
            Function { name, dso, start, end, is_inlined, is_data: false, level: level_of(site.mode) };
        let line_or_place = || self.line_text(line).unwrap_or_else(|| self.place_text(site));
        let file = || line.map_or(&[][..], |line| self.file_name(line));
        Site {
            dso,
            function: names.functions.intern(&described),
            call: if plan.stacks.are_kept {
                names.calls.intern(&self.call(site, &described, line))
            } else {
                NONE
            },
            name,
            line: if plan.has_any(Part::Line) { names.number_text(&line_or_place()) } else { NONE },
            file: if plan.has(Part::File) { names.number_text(file()) } else { NONE },
            offset: position.offset.0,
            address: position.address.0,
            symbol_size: if is_resolved { function.end.0 - function.start.0 } else { 0 },
            mapping_size: position.mapping_size,
            level: described.level,
            is_resolved,
            is_parent: matches(&plan.stacks.parent),
            is_absorbing: matches(&plan.stacks.absorbing),
            is_filtered,
        }
    }

    /// What tells this function apart in a call tree.
    fn call(&self, site: &ferf_stacks::Site, function: &Function, line: Option<Line>) -> Call {
        let Function { name, dso, start, is_inlined, .. } = *function;
        let offset = site.position.offset.0;
        let number = |text: Vec<u8>| self.names.number_text(&text);
        match self.plan.stacks.key {
            _ if name == NONE || site.binary.is_none() => {
                Call { name, line: NONE, is_inlined, dso, address: offset }
            }
            CallKey::Function if is_inlined => Call { name, line: NONE, is_inlined, dso: NONE, address: 0 },
            CallKey::Function => Call { name, line: NONE, is_inlined, dso, address: start },
            CallKey::Line => {
                let line = number(self.line_text(line).unwrap_or_else(|| b"??:0".to_vec()));
                Call { name, line, is_inlined, dso: NONE, address: 0 }
            }
            CallKey::Address => {
                let line =
                    self.line_text(line).unwrap_or_else(|| format!("+{}", offset.wrapping_sub(start)).into());
                Call { name, line: number(line), is_inlined, dso, address: offset }
            }
        }
    }

    fn file_name(&self, line: Line) -> &'a [u8] {
        let path = self.names.tables.text(line.file);
        if self.plan.full_source_path {
            path
        } else {
            path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
        }
    }

    /// `file:line`
    fn line_text(&self, line: Option<Line>) -> Option<Vec<u8>> {
        line.map(|line| [self.file_name(line), format!(":{}", line.number).as_bytes()].concat())
    }

    /// What stands for the source line of an address that has none.
    fn place_text(&self, site: &ferf_stacks::Site) -> Vec<u8> {
        let tables = &self.names.tables;
        let Some(binary) = site.binary else { return b"??:0".to_vec() };
        let symbol = tables.function(site.outermost().function);
        let (name, place) = match symbol.name {
            Some(name) => (name, format!("+{}", site.position.offset.0.wrapping_sub(symbol.start.0))),
            None => (tables.binary(binary).short_name, format!("[{:x}]", site.position.link_address)),
        };
        [tables.text(name), place.as_bytes()].concat()
    }
}
