//! Addresses with their symbols and binaries: the lines of a stack, and the same text anywhere else.

use ferf_data::{CpuMode, Sample};
use ferf_session::stack::{AddressKind, Engine, Frame, Located, Resolver, SiteId};
use ferf_session::{Item, MappedAddress, SpaceVersion, Task};

use crate::by_address::ByAddress;
use crate::chain_text::ChainTexts;
use crate::fields::{Field, Fields};
use crate::latest::put_prefix;
use crate::settings::Style;
use crate::site_text::{self, DsoText, SiteTexts, put_dso};
use ferf_text::code::{put_source_line, put_symbol};
use ferf_text::{Put, padded_hex, put};

/// The callers' lines start afresh beyond this many bytes.
const CALLER_TEXT_LIMIT: usize = 1 << 20;

/// Makes the lines of frames, for one choice of fields.
struct Lines {
    texts: SiteTexts,
    callers: Callers,
    caller_text: Vec<u8>,
    /// Whether the last stack had unmapped addresses.
    went_astray: bool,
}

/// Where in [`Lines::caller_text`] the whole lines of a return address are. Sampled addresses are too scattered to keep.
#[derive(Default)]
struct Callers {
    /// All processes share these.
    kernel: ByAddress<(u32, u32)>,
    others: ByAddress<(u32, u32)>,
}

impl Callers {
    /// The cache for a frame, and its number for the address space.
    #[inline(always)]
    fn of(&mut self, mode: CpuMode, version: SpaceVersion) -> (&mut ByAddress<(u32, u32)>, u32) {
        let (cache, version) = if mode == CpuMode::Kernel {
            (&mut self.kernel, version.of_kernel())
        } else {
            (&mut self.others, version)
        };
        let space = cache.space_of(version);
        (cache, space)
    }
}

struct Cache {
    lines: Lines,
    chains: ChainTexts,
}

/// One thread's writer of addresses.
pub struct FrameWriter<'a> {
    pub resolver: Resolver<'a>,
    /// One for each combination of fields in use, which is nearly always one.
    caches: Vec<Cache>,
    frames: Vec<Frame>,
}

#[inline(always)]
fn cache_for(caches: &mut Vec<Cache>, wanted: Fields) -> &mut Cache {
    let relevant =
        Fields::of(&[Field::Sym, Field::SymOffset, Field::Dso, Field::DsoOffset, Field::SourceLine]);
    let fields = wanted.among(relevant);
    let index = caches.iter().position(|cache| cache.lines.texts.fields == fields).unwrap_or_else(|| {
        caches.push(Cache::new(fields));
        caches.len() - 1
    });
    &mut caches[index]
}

impl Cache {
    #[cold]
    fn new(fields: Fields) -> Cache {
        let texts = SiteTexts::new(fields);
        let lines = Lines { texts, callers: Callers::default(), caller_text: Vec::new(), went_astray: false };
        Cache { lines, chains: ChainTexts::default() }
    }
}

impl<'a> FrameWriter<'a> {
    pub fn new(engine: &'a Engine) -> FrameWriter<'a> {
        FrameWriter { resolver: engine.resolver(), caches: Vec::new(), frames: Vec::new() }
    }

    /// A sampled address and what `fields` ask to follow it, within a line.
    #[inline]
    pub fn put_sampled(
        &mut self,
        out: &mut Vec<u8>,
        task: &Task,
        frame: Frame,
        fields: Fields,
        style: &Style,
    ) {
        // Without symbols to print, none are read.
        if !fields.has(Field::Sym) {
            return self.put_address(out, &task.locate(frame.mode, frame.address.0), fields, style);
        }
        let Located { site, symbol_offset } = self.resolver.symbol_site(task, frame);
        let texts = &mut cache_for(&mut self.caches, fields).lines.texts;
        let line = texts.get(site, &self.resolver, style);
        out.put(&padded_hex(frame.address.0));
        texts.put(out, line, symbol_offset);
        // The line goes on.
        out.pop();
    }

    /// As [`FrameWriter::put_sampled`], for any address. Nothing is remembered, since those of data never repeat.
    pub fn put_address(&mut self, out: &mut Vec<u8>, mapped: &MappedAddress, fields: Fields, style: &Style) {
        out.put(&padded_hex(mapped.address));
        self.put_details(out, mapped, fields, style);
    }

    /// What `fields` ask to follow an address.
    pub fn put_details(&mut self, out: &mut Vec<u8>, mapped: &MappedAddress, fields: Fields, style: &Style) {
        let shows_place = fields.has(Field::Dso) || fields.has(Field::SourceLine);
        let place = match fields.has(Field::Sym) {
            true => mapped.place(),
            false => shows_place.then(|| mapped.place_without_symbol()).flatten(),
        };
        if fields.has(Field::Sym) {
            out.push(b' ');
            put_symbol(out, place.as_ref(), fields.has(Field::SymOffset));
        }
        put_dso(out, place.map(DsoText::from), fields, style);
        if fields.has(Field::SourceLine)
            && let Some(place) = place
        {
            out.put(b"\n  ");
            match mapped.source_line() {
                Some(line) => put_source_line(out, line.file, line.line, style.full_source_path),
                None => {
                    out.put(place.short_name);
                    put!(out, "[{:x}]", mapped.link_address());
                }
            }
        }
    }

    /// A newline and the lines of a sample's stack, if that is a plain call chain. Returns whether it is.
    #[inline(always)]
    pub fn put_chain(
        &mut self,
        out: &mut Vec<u8>,
        item: &Item,
        sample: &Sample,
        fields: Fields,
        style: &Style,
    ) -> bool {
        if !style.stop_at.is_empty() || item.pending_cookie(sample).is_some() {
            return false;
        }
        let (sampled, task, resolver) = (item.sampled(sample), &item.task, &mut self.resolver);
        let Some((leaf, key)) = resolver.chain(&sampled) else { return false };
        let Cache { lines, chains } = cache_for(&mut self.caches, fields);
        chains.prefetch(key);
        let located = resolver.site(task, leaf);
        // In a large program the leaf's text is far away, so other work comes first.
        lines.texts.prefetch(located.site);
        out.push(b'\n');
        if let Some((text, cut)) = chains.find(key) {
            resolver.count(cut);
            lines.put_site(out, leaf, located, resolver, style);
            out.put(text);
        } else {
            let cut = resolver.new_chain(&sampled, &mut self.frames);
            lines.put_site(out, leaf, located, resolver, style);
            let start = out.len();
            lines.put_frames(out, &self.frames[1..], resolver, task, style);
            chains.offer(key, &out[start..], cut, resolver.share());
        }
        true
    }

    /// One line for each frame. A frame at `cookie` only stands in for frames that the kernel deferred.
    #[inline]
    pub fn put_stack(
        &mut self,
        out: &mut Vec<u8>,
        item: &Item,
        mut frames: &[Frame],
        cookie: Option<u64>,
        fields: Fields,
        style: &Style,
    ) {
        let (task, tables) = (&item.task, self.resolver.tables());
        if !style.stop_at.is_empty() {
            let mut sites = frames.iter().map(|&frame| tables.site(self.resolver.site(task, frame).site));
            let last = sites.position(|site| site_text::ends_stack_at(site, tables, style).is_some());
            frames = last.map_or(frames, |last| &frames[..=last]);
        }
        let cookie = cookie.filter(|&cookie| {
            fields.has(Field::Sym) && frames.last().is_some_and(|last| last.address.0 == cookie)
        });
        let frames = &frames[..frames.len() - usize::from(cookie.is_some())];

        cache_for(&mut self.caches, fields).lines.put_frames(out, frames, &mut self.resolver, task, style);

        if let Some(cookie) = cookie {
            put!(out, "\t{cookie:16x} (cookie)");
            put_dso(out, None, fields, style);
            out.push(b'\n');
        }
    }
}

impl Lines {
    /// Appends the lines of frames, leaf first.
    #[inline(never)]
    fn put_frames(
        &mut self,
        out: &mut Vec<u8>,
        mut frames: &[Frame],
        resolver: &mut Resolver,
        task: &Task,
        style: &Style,
    ) {
        if self.caller_text.len() > resolver.share().of(CALLER_TEXT_LIMIT) {
            self.callers = Callers::default();
            self.caller_text.clear();
        }
        let version = task.space_version();
        let expects_strays = std::mem::take(&mut self.went_astray);
        while let [frame, ..] = *frames {
            let mut done = 0;
            if frame.kind == AddressKind::Return {
                // A stray address is never among the callers, and would only cost a cache miss there.
                if (expects_strays || self.went_astray) && frame.mode == CpuMode::User {
                    done = self.put_unmapped(out, frames, resolver, task, style);
                }
                if done == 0 {
                    done = self.put_known_callers(out, frames, version);
                }
            }
            if done == 0 {
                self.put_new_frame(out, frame, resolver, task, style);
            }
            frames = &frames[done.max(1)..];
        }
    }

    /// Appends the first frames as far as they are unmapped, and returns how many.
    ///
    /// Code without frame pointers leaves long runs of them: four in five frames of a compiler's profile.
    #[inline(always)]
    fn put_unmapped(
        &mut self,
        out: &mut Vec<u8>,
        frames: &[Frame],
        resolver: &mut Resolver,
        task: &Task,
        style: &Style,
    ) -> usize {
        let count = resolver.count_unmapped(task, frames);
        if count != 0 {
            self.went_astray = true;
            let line = self.texts.get(SiteId::UNMAPPED, resolver, style);
            for frame in &frames[..count] {
                put_address_column(out, frame);
                self.texts.put(out, line, 0);
            }
        }
        count
    }

    /// Appends the first frames as far as they are callers in one address space whose lines are kept. Returns how many.
    #[inline(always)]
    fn put_known_callers(&mut self, out: &mut Vec<u8>, frames: &[Frame], version: SpaceVersion) -> usize {
        let mode = frames[0].mode;
        let (callers, space) = self.callers.of(mode, version);
        let alike = frames.iter().take_while(|frame| frame.kind == AddressKind::Return && frame.mode == mode);
        let mut count = 0;
        for (start, end) in alike.map_while(|frame| callers.find(space, key_of(frame))) {
            put_prefix(out, &self.caller_text[start as usize..], (end - start) as usize);
            count += 1;
        }
        count
    }

    #[inline(always)]
    fn put_new_frame(
        &mut self,
        out: &mut Vec<u8>,
        frame: Frame,
        resolver: &mut Resolver,
        task: &Task,
        style: &Style,
    ) {
        let (located, start) = (resolver.site(task, frame), out.len());
        self.put_site(out, frame, located, resolver, style);
        if located.site == SiteId::UNMAPPED {
            self.went_astray = true;
        } else if frame.kind == AddressKind::Return {
            let (callers, space) = self.callers.of(frame.mode, task.space_version());
            let kept_at = self.caller_text.len() as u32;
            self.caller_text.put(&out[start..]);
            callers.insert(space, key_of(&frame), (kept_at, self.caller_text.len() as u32));
        }
    }

    /// Appends a line for each function at a frame, from the innermost.
    #[inline(always)]
    fn put_site(
        &mut self,
        out: &mut Vec<u8>,
        frame: Frame,
        located: Located,
        resolver: &Resolver,
        style: &Style,
    ) {
        let mut next = Some(self.texts.get(located.site, resolver, style));
        while let Some(line) = next {
            put_address_column(out, &frame);
            self.texts.put(out, line, located.symbol_offset);
            next = self.texts.outer(line);
        }
    }
}

#[inline(always)]
fn key_of(frame: &Frame) -> (CpuMode, u64, u8) {
    (frame.mode, frame.address.0, 0)
}

#[inline(always)]
fn put_address_column(out: &mut Vec<u8>, frame: &Frame) {
    out.push(b'\t');
    out.put(&padded_hex(frame.address.0));
}
