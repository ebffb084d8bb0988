//! `ferf mem report -D`: each sample on a line.

use std::io::Write;
use std::sync::Arc;

use ferf_data::DataSource;
use ferf_session::stack::{Engine, Frame, Resolver};
use ferf_session::{Filter, Item, Render, Select, Session};

use crate::{Ending, Error, Switch, drain};
use ferf_text::{Put, page_size, put};

pub struct AccessListing<'a> {
    pub separator: Option<&'a [u8]>,
    pub physical: bool,
    pub page_size: bool,
    pub hides_unresolved: bool,
}

struct Selector {
    filter: Arc<Filter>,
    switch: Switch,
    hides_unresolved: bool,
    /// Without `-x`, perf pads its first line and no other.
    pads: bool,
}

impl Select for Selector {
    /// Whether the line is padded.
    type Note = bool;
    type Error = Error;

    #[inline]
    fn select(&mut self, item: &Item) -> Result<Option<bool>, Error> {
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

    fn is_alike_for_event(&self, &is_padded: &bool) -> bool {
        !is_padded && !self.hides_unresolved && !self.switch.is_set() && self.filter.passes_all()
    }
}

struct Renderer<'a> {
    resolver: Resolver<'a>,
    listing: &'a AccessListing<'a>,
}

impl Render<Selector> for Renderer<'_> {
    type Output = Vec<u8>;

    #[inline]
    fn render(&mut self, item: &Item, &is_padded: &bool, out: &mut Vec<u8>) -> Result<(), Error> {
        let sample = item.sample()?;
        let separator = self.listing.separator.unwrap_or(b" ");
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
        if self.listing.physical {
            hex(out, b"0x", sample.physical_addr, 16);
        }
        if self.listing.page_size {
            out.put(page_size(sample.data_page_size).as_bytes());
            out.put(separator);
        }
        out.put_unsigned(sample.weight, padded(5), b' ');
        out.put(separator);
        hex(out, b"0x", sample.data_source.unwrap_or(DataSource::UNKNOWN).0, padded(6));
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

impl AccessListing<'_> {
    pub fn print(
        &self,
        session: Session,
        switch: &Switch,
        engine: &Engine,
        out: &mut (dyn Write + Send),
    ) -> Result<Ending, Error> {
        switch.check(&session)?;
        let physical = if self.physical { "PHYS ADDR, " } else { "" };
        let size = if self.page_size { "DATA PAGE SIZE, " } else { "" };
        drain(
            &mut format!("# PID, TID, IP, ADDR, {physical}{size}LOCAL WEIGHT, DSRC, SYMBOL\n").into(),
            out,
        )?;
        let selector = Selector {
            filter: session.filter(),
            switch: switch.clone(),
            hides_unresolved: self.hides_unresolved,
            pads: self.separator.is_none(),
        };
        let renderer = || Renderer { resolver: engine.resolver(), listing: self };
        let (_, summary, result) = session.run(selector, renderer, |text| drain(text, out));
        Ok((summary, result))
    }
}
