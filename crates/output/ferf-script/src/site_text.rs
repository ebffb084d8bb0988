//! The text that follows a frame's address, made once for each site.

use ferf_data::prefetch_item;
use ferf_session::stack::{Binary, FunctionKind, Line, Resolver, Site, SiteFunction, SiteId, Tables};

use crate::fields::{Field, Fields};
use crate::latest::put_prefix;
use crate::settings::Style;
use ferf_text::code::put_source_line;
use ferf_text::{Put, put};

/// The texts start afresh beyond this many bytes, so that scattered addresses cannot fill memory.
const TEXT_LIMIT: usize = 24 << 20;

/// One function's line, without its address and its offset into the symbol.
#[derive(Clone, Copy, Default)]
pub struct LineText {
    /// What comes before the offset. It is empty if the line shows none.
    name: (u32, u32),
    /// What follows, up to and with the newline.
    rest: (u32, u32),
    /// Indexes [`SiteTexts::outer_lines`]: the line of the function that this one is inlined into, or 0.
    outer: u32,
}

/// The lines of the sites that were seen, for one choice of fields.
#[derive(Default)]
pub struct SiteTexts {
    pub fields: Fields,
    /// By [`SiteId`]: the line of the innermost function. It is empty until it is needed.
    innermost: Vec<LineText>,
    outer_lines: Vec<LineText>,
    /// By [`BinaryId`](ferf_session::stack::BinaryId): the last text after an offset. Its functions mostly have the same,
    /// and one copy of that stays in the cache.
    rests: Vec<(u32, u32)>,
    bytes: Vec<u8>,
}

impl SiteTexts {
    pub fn new(fields: Fields) -> SiteTexts {
        SiteTexts { fields, outer_lines: vec![LineText::default()], ..SiteTexts::default() }
    }

    /// Starts to fetch from memory what [`SiteTexts::get`] will need.
    #[inline(always)]
    pub fn prefetch(&self, site: SiteId) {
        prefetch_item(&self.innermost, site.index());
    }

    /// The line of a site's innermost function. It is valid until the next call.
    #[inline(always)]
    pub fn get(&mut self, site: SiteId, resolver: &Resolver, style: &Style) -> LineText {
        match self.innermost.get(site.index()) {
            Some(&line) if line.rest.1 != 0 => line,
            _ => self.add(site, resolver, style),
        }
    }

    /// The line of the next function towards the root at the same site.
    #[inline(always)]
    pub fn outer(&self, line: LineText) -> Option<LineText> {
        (line.outer != 0).then(|| self.outer_lines[line.outer as usize])
    }

    /// Appends a line, for an address that is `offset` bytes into its symbol.
    #[inline(always)]
    pub fn put(&self, out: &mut Vec<u8>, line: LineText, offset: u64) {
        let put = |out: &mut Vec<u8>, (start, end): (u32, u32)| {
            put_prefix(out, &self.bytes[start as usize..], (end - start) as usize);
        };
        if line.name.1 != 0 {
            put(out, line.name);
            out.put_hex(offset);
        }
        put(out, line.rest);
    }

    #[inline(never)]
    fn add(&mut self, id: SiteId, resolver: &Resolver, style: &Style) -> LineText {
        let tables = resolver.tables();
        if self.bytes.len() > resolver.share().of(TEXT_LIMIT) {
            *self = SiteTexts::new(self.fields);
        }
        let site = tables.site(id);
        let shown = ends_stack_at(site, tables, style).map_or(site.functions.len(), |depth| depth + 1);
        let mut line = LineText::default();
        for (depth, &function) in site.functions[..shown].iter().enumerate().rev() {
            let is_outermost = depth + 1 == shown;
            let outer = if is_outermost { 0 } else { self.outer_lines.len() as u32 };
            self.outer_lines.extend((!is_outermost).then_some(line));
            line = LineText { outer, ..self.add_line(site, function, depth, tables, style) };
        }
        self.innermost.resize(self.innermost.len().max(id.index() + 1), LineText::default());
        self.innermost[id.index()] = line;
        line
    }

    fn add_line(
        &mut self,
        site: &Site,
        function: SiteFunction,
        depth: usize,
        tables: &Tables,
        style: &Style,
    ) -> LineText {
        let (fields, out) = (self.fields, &mut self.bytes);
        let (start, mut split) = (out.len() as u32, 0);
        let is_inlined = tables.function(function.function).kind == FunctionKind::Inlined;
        let binary = site.binary.map(|binary| tables.binary(binary));
        if fields.has(Field::Sym) {
            let name = tables.name(function.function);
            out.push(b' ');
            out.put(name.unwrap_or(b"[unknown]"));
            if name.is_some() && fields.has(Field::SymOffset) {
                out.put(b"+0x");
                split = out.len() as u32;
            }
        }
        if !is_inlined {
            put_dso(out, binary.map(|binary| DsoText::of(binary, site.position.offset.0)), fields, style);
        }
        if fields.has(Field::SourceLine)
            && let Some(binary) = binary
        {
            out.put(b"\n  ");
            match function.line {
                Some(Line { file, number }) => {
                    put_source_line(out, tables.text(file), number, style.full_source_path)
                }
                None if depth > 0 => out.put(b"??:0"),
                None => {
                    out.put(tables.text(binary.short_name));
                    put!(out, "[{:x}]", site.position.link_address);
                }
            }
        }
        out.put(if is_inlined { b" (inlined)\n" } else { b"\n" });
        let end = out.len() as u32;
        match site.binary {
            _ if split == 0 => LineText { name: (0, 0), rest: (start, end), outer: 0 },
            Some(binary) if !is_inlined => {
                LineText { name: (start, split), rest: self.shared_rest(binary.index(), split), outer: 0 }
            }
            _ => LineText { name: (start, split), rest: (split, end), outer: 0 },
        }
    }

    /// Where the text from `start` to the end of `self.bytes` is from now on.
    fn shared_rest(&mut self, binary: usize, start: u32) -> (u32, u32) {
        self.rests.resize(self.rests.len().max(binary + 1), (0, 0));
        let last = &mut self.rests[binary];
        if self.bytes[last.0 as usize..last.1 as usize] == self.bytes[start as usize..] {
            self.bytes.truncate(start as usize);
        } else {
            *last = (start, self.bytes.len() as u32);
        }
        *last
    }
}

/// The depth within a site of the first function that `--stop-bt` names.
pub fn ends_stack_at(site: &Site, tables: &Tables, style: &Style) -> Option<usize> {
    site.functions
        .iter()
        .position(|it| tables.name(it.function).is_some_and(|name| style.stop_at.contains(name)))
}

/// What the `dso` and `dsoff` fields show of an address.
#[derive(Clone, Copy)]
pub struct DsoText<'a> {
    name: &'a [u8],
    long_name: &'a [u8],
    is_kcore: bool,
    /// An offset means something only in a real file.
    offset: Option<u64>,
}

impl<'a> DsoText<'a> {
    fn of(binary: &'a Binary, offset: u64) -> DsoText<'a> {
        let Binary { name, long_name, is_kcore, is_object_file, .. } = binary;
        DsoText { name, long_name, is_kcore: *is_kcore, offset: is_object_file.then_some(offset) }
    }
}

impl<'a> From<ferf_session::Place<'a>> for DsoText<'a> {
    fn from(place: ferf_session::Place<'a>) -> DsoText<'a> {
        let offset = place.is_object_file.then_some(place.offset);
        DsoText { name: place.name, long_name: place.long_name, is_kcore: place.is_kcore, offset }
    }
}

/// ` (name)` or ` (name+0xoffset)`, if `fields` ask for it.
pub fn put_dso(out: &mut Vec<u8>, dso: Option<DsoText>, fields: Fields, style: &Style) {
    if !fields.has(Field::Dso) {
        return;
    }
    let offset = dso.and_then(|dso| dso.offset).filter(|_| fields.has(Field::DsoOffset));
    out.put(b" (");
    put_dso_name(out, dso, offset.is_some(), style);
    if let Some(offset) = offset {
        out.put(b"+0x");
        out.put_hex(offset);
    }
    out.push(b')');
}

pub fn put_dso_name(out: &mut Vec<u8>, dso: Option<DsoText>, with_offset: bool, style: &Style) {
    let name = dso.map_or(&b"[unknown]"[..], |dso| {
        let is_long = style.kernel_path || (with_offset && (dso.name.starts_with(b"[") || dso.is_kcore));
        if is_long { dso.long_name } else { dso.name }
    });
    match style.dso_width {
        None => out.put(name),
        Some(width) => out.put_left(&name[..name.len().min(width - 1)], width),
    }
}
