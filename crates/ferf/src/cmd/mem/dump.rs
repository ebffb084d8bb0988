//! `ferf mem report -D`: each sample on a line.

use std::sync::Arc;

use ferf_report::source;
use ferf_session::stack::{Engine, Frame, Policy, Resolver};
use ferf_session::{Filter, Item, Render, Select};

use crate::Failure;
use crate::filter::Switch;
use crate::output::Page;
use crate::reporting::{self, Options};
use ferf_text::{Put, page_size, put};

struct Selector<'a> {
    filter: Arc<Filter>,
    switch: &'a mut Switch,
    hides_unresolved: bool,
    /// Without `-x`, perf pads its first line and no other.
    pads: bool,
}

impl Select for Selector<'_> {
    /// Whether the line is padded.
    type Note = bool;
    type Error = Failure;

    #[inline]
    fn select(&mut self, item: &Item) -> Result<Option<bool>, Failure> {
        if !item.is_sample() || !self.switch.passes(item) || !self.filter.passes(item)? {
            return Ok(None);
        }
        if self.hides_unresolved {
            let place = item.task.locate(item.record.cpu_mode(), item.sample()?.ip).place();
            if place.is_none_or(|place| place.symbol.is_none()) {
                return Ok(None);
            }
        }
        Ok(Some(std::mem::take(&mut self.pads)))
    }
}

struct Renderer<'a> {
    resolver: Resolver<'a>,
    separator: &'a [u8],
    physical: bool,
    page_size: bool,
}

impl Render<Selector<'_>> for Renderer<'_> {
    type Output = Vec<u8>;

    #[inline]
    fn render(&mut self, item: &Item, &is_padded: &bool, out: &mut Vec<u8>) -> Result<(), Failure> {
        let (sample, separator) = (item.sample()?, self.separator);
        let hex = |out: &mut Vec<u8>, prefix: &[u8], value: u64, digits: usize| {
            out.put(prefix);
            if digits == 0 {
                out.put_hex(value)
            } else {
                put!(out, "{value:0digits$x}")
            }
            out.put(separator);
        };
        let padded = |width: usize| if is_padded { width } else { 0 };
        for id in [sample.stamp.pid, sample.stamp.tid] {
            out.put_signed(id, padded(5));
            out.put(separator);
        }
        hex(out, b"0x", sample.ip, padded(16));
        hex(out, b"0x", sample.addr, padded(16));
        if self.physical {
            hex(out, b"0x", sample.physical_addr, 16);
        }
        if self.page_size {
            out.put(page_size(sample.data_page_size).as_bytes());
            out.put(separator);
        }
        out.put_unsigned(sample.weight, padded(5), b' ');
        out.put(separator);
        hex(out, b"0x", sample.data_source.unwrap_or(source::UNKNOWN), padded(6));
        let leaf = Frame::instruction(item.record.cpu_mode(), sample.ip);
        let tables = self.resolver.tables();
        let site = tables.site(self.resolver.symbol_site(&item.task, leaf).site);
        let start = out.len();
        out.put(site.binary.map_or(b"???", |binary| &tables.binary(binary).long_name));
        out.push(b':');
        out.put(tables.name(site.outermost().function).unwrap_or(b"???"));
        ferf_text::make_cell(out, start, if separator == b" " { b"" } else { separator });
        out.push(b'\n');
        Ok(())
    }
}

pub fn run(mut options: Options) -> Result<(), Failure> {
    let session = options.input.session()?;
    options.switch.check(&session)?;
    let engine = Engine::new(Policy::default());
    let (separator, physical, page_size) =
        (options.table.separator.as_deref(), options.accesses.physical, options.accesses.page_size);
    let new_renderer = || Renderer {
        resolver: engine.resolver(),
        separator: separator.unwrap_or(b" "),
        physical,
        page_size,
    };
    let selector = Selector {
        filter: session.filter(),
        switch: &mut options.switch,
        hides_unresolved: options.table.hides_unresolved,
        pads: separator.is_none(),
    };

    let mut page = Page::open(false)?;
    let physical = if physical { "PHYS ADDR, " } else { "" };
    let size = if page_size { "DATA PAGE SIZE, " } else { "" };
    page.write(format!("# PID, TID, IP, ADDR, {physical}{size}LOCAL WEIGHT, DSRC, SYMBOL\n").as_bytes())?;
    let (_, summary, result) =
        session.run(selector, new_renderer, |text: &mut Vec<u8>| page.write(text).map(|()| text.clear()));
    reporting::conclude(&summary, &engine.tally(), &options);
    // Freeing every symbol table one by one would only delay the exit.
    std::mem::forget((summary, engine));
    result
}
