//! The part of `script` that runs in order: filters, and all that depends on earlier events.

use std::sync::Arc;

use ferf_annotate::Sources;
use ferf_data::feature::{Feature, id};
use ferf_data::sideband::Body;
use ferf_data::{DataSource, Header, Sample, kind};
use ferf_scripting::dlfilter::{Dlfilter, Stage, Subject};
use ferf_scripting::python::Choose;
use ferf_session::stack::Stitcher;
use ferf_session::{Filter, Item, Select, Session};

use crate::calls::{Graph, IndentWidth};
use crate::fields::{Field, Fields};
use crate::plan::Plan;
use crate::settings::{Settings, Sideband};
use crate::source::SourceCode;
use crate::start::shown_stamp;
use crate::stat::StatTable;
use crate::{Error, Notice, Switch};
use ferf_text::memory;

/// What the renderer needs to know of an item beyond the item itself.
#[derive(Default)]
pub struct Note {
    pub layout: Layout,
    /// Subtracted from the time.
    pub time_base: u64,
    /// The `data_src` column is as wide as its widest value so far.
    pub data_source_width: u8,
    /// That of the `callindent` column, which follows the lengths of its texts.
    pub indent_width: u32,
    pub outcome: Outcome,
    pub rare: Option<Box<Rare>>,
}

/// What decides an event's columns.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub fields: Fields,
    pub is_customised: bool,
    pub name_width: u16,
}

/// How far an item got. `-D` shows more of those that got further.
#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    #[default]
    Dropped,
    /// It passed the time and CPU filters, but not the others.
    Resolved,
    Shown,
}

#[derive(Default)]
pub struct Rare {
    /// Callers beyond the end of an LBR call stack.
    pub stitched: Vec<u64>,
    /// Lines that are ready to print.
    pub text: Vec<u8>,
    /// What a filter library printed as it judged the item.
    pub preface: Vec<u8>,
}

enum Clock {
    Absolute,
    FromFirst(u64),
    FromPrevious(u64),
}

pub struct Selector<'a> {
    plan: Plan<'a>,
    filter: Arc<Filter>,
    sideband: Sideband,
    switch: Switch,
    clock: Clock,
    stitcher: Option<Stitcher>,
    source_code: SourceCode,
    indents: IndentWidth,
    graph: Option<Graph>,
    dlfilter: Option<Dlfilter>,
    stat: StatTable,
    /// Fixed when the first sample prints, even if a pipe declares longer names later.
    name_width: Option<u16>,
    data_source_width: u8,
    data_sources: memory::DataSourceTexts,
    fitted_source: Option<Option<DataSource>>,
    /// Whether nothing here needs more of a sample than its thread.
    is_plain: bool,
    shows_features: bool,
    shows_deferred_frames: bool,
    dumps: bool,
}

impl<'n> Selector<'n> {
    pub fn new(
        settings: &Settings,
        session: &Session,
        plan: Plan<'n>,
        dlfilter: Option<Dlfilter>,
        shows_deferred_frames: bool,
    ) -> Self {
        let filter = session.filter();
        let clock = match (settings.relative_time, settings.delta_time) {
            (true, _) => Clock::FromFirst(0),
            (_, true) => Clock::FromPrevious(0),
            _ => Clock::Absolute,
        };
        Selector {
            is_plain: !filter.needs_sample()
                && matches!(clock, Clock::Absolute)
                && !settings.stitches_lbr
                && dlfilter.is_none(),
            dlfilter,
            plan,
            filter,
            sideband: settings.sideband,
            switch: settings.switch.clone(),
            clock,
            stitcher: settings.stitches_lbr.then(Stitcher::default),
            source_code: SourceCode::new(Sources::new(Default::default(), session.search().clone())),
            indents: IndentWidth::default(),
            graph: settings.graphed.clone().map(Graph::new),
            stat: StatTable::default(),
            name_width: None,
            data_source_width: 0,
            fitted_source: None,
            data_sources: Default::default(),
            shows_features: settings.header || settings.style.full_header,
            shows_deferred_frames,
            dumps: settings.style.dump,
        }
    }

    /// Whether an item with these fields must be taken apart.
    #[inline(always)]
    fn needs_sample(&self, item: &Item, fields: Fields) -> bool {
        let lacks_source = fields.has(Field::DataSource) && item.traced().is_none();
        !self.is_plain || lacks_source || fields.has(Field::SourceCode)
    }

    /// [`Select::select`] for any item.
    #[inline(never)]
    fn select_any(&mut self, item: &Item, layout: Layout) -> Result<Option<Note>, Error> {
        let mut note = Note { layout, ..Note::default() };
        note.outcome = if item.is_sample()
            || (item.record.kind == kind::CALLCHAIN_DEFERRED && self.shows_deferred_frames)
        {
            let sample = self.needs_sample(item, layout.fields).then(|| self.parse(item)).transpose()?;
            self.sample(item, sample.as_ref(), &mut note)?
        } else {
            self.sideband(item, &mut note)?
        };
        if let Some(library) = self.dlfilter.as_mut().filter(|library| !library.printed.is_empty()) {
            note.rare.get_or_insert_default().preface = std::mem::take(&mut library.printed);
            return Ok(Some(note));
        }
        Ok((note.outcome == Outcome::Shown || self.dumps).then_some(note))
    }

    #[inline(always)]
    fn sample(&mut self, item: &Item, sample: Option<&Sample>, note: &mut Note) -> Result<Outcome, Error> {
        let fields = note.layout.fields;
        if let Some(sample) = sample
            && !(self.ask_library(Stage::Early, item, sample)?
                && self.filter.passes_stamp(sample.stamp.time, sample.stamp.cpu))
        {
            return Ok(Outcome::Dropped);
        }
        if !self.filter.passes_thread(item)
            || sample.is_some_and(|sample| !self.filter.passes_code(item, sample.ip))
            || self.graph.as_mut().is_some_and(|graph| !graph.passes(item))
            || !self.switch.passes(item)
            || !sample.map_or(Ok(true), |sample| self.ask_library(Stage::Late, item, sample))?
            || fields.is_empty()
        {
            return Ok(Outcome::Resolved);
        }
        if fields.has(Field::Event) {
            note.layout.name_width = *self.name_width.get_or_insert_with(|| {
                let widths = (0..item.header().events.len()).map(|index| item.event_name(index).len());
                widths.max().unwrap_or(0).min(u16::MAX.into()) as u16
            });
        }
        if fields.has(Field::CallIndent) {
            note.indent_width = self.indents.after(item);
        }
        if fields.has(Field::DataSource) {
            let traced = item.traced().map(|traced| traced.data_source);
            self.fit_source(sample.map_or(traced, |sample| sample.data_source));
            note.data_source_width = self.data_source_width;
        }
        if let Some(sample) = sample {
            self.follow(item, sample, note);
        }
        Ok(Outcome::Shown)
    }

    fn ask_library(&mut self, stage: Stage, item: &Item, sample: &Sample) -> Result<bool, Error> {
        let Some(library) = &mut self.dlfilter else { return Ok(true) };
        let is_filtered = || !(self.filter.passes_thread(item) && self.filter.passes_code(item, sample.ip));
        Ok(library.passes(stage, Subject { item, sample, is_filtered: &is_filtered })?)
    }

    /// Returns what a filter library prints at the end.
    pub fn finish(self) -> Result<Vec<u8>, Error> {
        Ok(self.dlfilter.map_or(Ok(Vec::new()), Dlfilter::stop)?)
    }

    /// A record of deferred frames passes for a sample with no address.
    fn parse<'a>(&self, item: &Item<'a>) -> Result<Sample<'a>, Error> {
        if item.record.kind == kind::SAMPLE {
            return Ok(item.sample()?);
        }
        let mut sample = Sample::default();
        sample.stamp = item.stamp()?;
        Ok(sample)
    }

    /// The column of data sources is as wide as the widest so far.
    #[inline]
    fn fit_source(&mut self, source: Option<DataSource>) {
        if self.fitted_source.replace(source) != Some(source) {
            self.data_source_width = self.data_source_width.max(self.data_sources.get(source).len() as u8);
        }
    }

    /// Updates what later samples depend on.
    fn follow(&mut self, item: &Item, sample: &Sample, note: &mut Note) {
        self.tick(sample.stamp.time, note);
        if let Some(stitcher) = &mut self.stitcher {
            note.rare = Some(Box::new(Rare { stitched: stitcher.stitch(item, sample), ..Rare::default() }));
        }
        if note.layout.fields.has(Field::SourceCode)
            && let Some(text) = self.source_code.line_after(item, sample.ip, self.plan.notify)
        {
            note.rare.get_or_insert_default().text = text;
        }
    }

    /// A time of 0 does not start either clock.
    fn tick(&mut self, time: u64, note: &mut Note) {
        if !note.layout.fields.has(Field::Time) {
            return;
        }
        note.time_base = match &mut self.clock {
            Clock::Absolute => 0,
            Clock::FromFirst(first) => {
                *first = if *first == 0 { time } else { *first };
                *first
            }
            Clock::FromPrevious(previous) => {
                Some(std::mem::replace(previous, time)).filter(|&base| base != 0).unwrap_or(time)
            }
        };
    }

    fn sideband(&mut self, item: &Item, note: &mut Note) -> Result<Outcome, Error> {
        let kind = item.record.kind;
        if !item.record.is_from_kernel() {
            return self.recorders_own(item, note);
        }
        if !self.sideband.shows(kind) {
            return Ok(Outcome::Dropped);
        }
        let stamp = shown_stamp(item, &item.sideband()?)?;
        if !self.filter.passes_cpu(stamp.cpu) {
            return Ok(Outcome::Dropped);
        }
        self.tick(stamp.time, note);
        Ok(Outcome::Shown)
    }

    fn recorders_own(&mut self, item: &Item, note: &mut Note) -> Result<Outcome, Error> {
        let (header, body): (&Header, _) = (item.header(), item.sideband()?);
        match body {
            Body::Attr { .. } => self.plan.fit_latest(header, &|index| item.event_name(index))?,
            Body::TraceError(_) => return Ok(Outcome::Shown),
            Body::BuildId(ref entry) => (self.plan.notify)(Notice::BuildId(entry)),
            Body::Feature { id: number, bytes } if !bytes.is_empty() => {
                if number == u64::from(id::CPUID)
                    && let Some(Feature::Text(cpuid)) = header.features.get(id::CPUID)
                {
                    (self.plan.notify)(Notice::Cpuid(cpuid));
                }
                return Ok(if self.shows_features { Outcome::Shown } else { Outcome::Dropped });
            }
            _ => {}
        }
        if let Some(text) = self.stat.take_in(item, &body) {
            note.rare = Some(Box::new(Rare { text, ..Rare::default() }));
            return Ok(Outcome::Shown);
        }
        Ok(if self.sideband.shows(item.record.kind) { Outcome::Shown } else { Outcome::Dropped })
    }
}

impl Select for Selector<'_> {
    type Note = Note;
    type Error = Error;

    #[inline(always)]
    fn select(&mut self, item: &Item) -> Result<Option<Note>, Error> {
        let (fields, is_customised) = self.plan.fields(item.event_index().unwrap_or_default());
        let layout = Layout { fields, is_customised, name_width: 0 };
        if !item.is_sample() || self.needs_sample(item, fields) {
            return self.select_any(item, layout);
        }
        // Apart from the other cases, the note stays in registers.
        let mut note = Note { layout, ..Note::default() };
        note.outcome = self.sample(item, None, &mut note)?;
        Ok((note.outcome == Outcome::Shown || self.dumps).then_some(note))
    }

    fn is_alike_for_event(&self, note: &Note) -> bool {
        let follows_earlier = Fields::of(&[Field::DataSource, Field::SourceCode, Field::CallIndent]);
        self.is_plain
            && note.outcome == Outcome::Shown
            && note.layout.fields.among(follows_earlier).is_empty()
            && self.filter.passes_all()
            && self.graph.is_none()
            && !self.switch.is_set()
    }
}

impl Choose for Selector<'_> {
    fn shows(note: &Note) -> bool {
        note.outcome == Outcome::Shown
    }

    fn passes_cpu(&self, cpu: u32) -> bool {
        self.filter.passes_cpu(cpu)
    }
}
