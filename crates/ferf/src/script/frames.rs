//! Addresses with their symbols and binaries: the lines of a stack, and the same text anywhere else.
//!
//! A profile repeats itself, so the text after an address is made once for each place in each binary.

use ferf_session::stack::{Frame, Function};
use ferf_session::{Item, Place, Spot, SpotKey};
use ferf_symbols::{SourceLine, Symbol};
use foldhash::HashMap;

use super::fields::{Field, Fields};
use super::options::Style;
use super::recent::RecentStacks;
use crate::text::{Put, padded_hex, put};

/// The cache starts afresh when it holds this much text, so that scattered addresses cannot fill memory.
const CACHE_LIMIT: usize = 32 << 20;

/// What decides the text after an address.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Detail {
    fields: Fields,
    /// Only the lines of a stack show inlined functions.
    inlines: bool,
}

impl Detail {
    fn of(wanted: Fields, inlines: bool) -> Detail {
        let relevant =
            Fields::of(&[Field::Sym, Field::SymOffset, Field::Dso, Field::DsoOffset, Field::SourceLine]);
        Detail { fields: wanted.among(relevant), inlines }
    }
}

/// Where a place's text lies in the cache. It ends with a newline.
#[derive(Clone, Copy)]
struct Entry {
    start: u32,
    end: u32,
    /// A run of [`Places::blanks`].
    first_blank: u32,
    blanks: u16,
    /// The symbol is one of `--stop-bt`.
    ends_stack: bool,
}

/// The text of each place that was seen.
struct Places {
    detail: Detail,
    entries: HashMap<SpotKey, Entry>,
    text: Vec<u8>,
    /// Each further function at a place has a line, whose address differs from process to process.
    /// These are the offsets, into the place's text, of the room left for it.
    blanks: Vec<u32>,
}

impl Places {
    #[inline(always)]
    fn get(&mut self, spot: &Spot, style: &Style) -> Entry {
        self.entries.get(&spot.key()).copied().unwrap_or_else(|| self.add(spot, style))
    }

    #[inline]
    fn text(&self, entry: Entry) -> &[u8] {
        &self.text[entry.start as usize..entry.end as usize]
    }

    #[cold]
    fn add(&mut self, spot: &Spot, style: &Style) -> Entry {
        if self.text.len() + size_of::<(SpotKey, Entry)>() * self.entries.len() > CACHE_LIMIT {
            self.entries.clear();
            self.text.clear();
            self.blanks.clear();
        }
        let (Detail { fields, inlines }, start, first_blank) =
            (self.detail, self.text.len(), self.blanks.len());
        let place = if fields.has(Field::Sym) || inlines || !style.stop_at.is_empty() {
            spot.place()
        } else {
            (fields != Fields::default()).then(|| spot.place_without_symbol()).flatten()
        };
        let symbol = place.and_then(|place| place.symbol);
        let functions = (inlines && symbol.is_some()).then(|| spot.functions().take(u16::MAX.into()));
        let alone = functions.is_none().then_some(Function { inlined_name: None, call_site: None });

        let mut ends_stack = false;
        for (depth, function) in functions.into_iter().flatten().chain(alone).enumerate() {
            if depth > 0 {
                self.text.push(b'\t');
                self.blanks.push((self.text.len() - start) as u32);
                self.text.put(&padded_hex(0));
            }
            // perf takes a function that was inlined into itself for the real one.
            let inlined = function.inlined_name.zip(symbol).filter(|(name, symbol)| *name != symbol.name);
            let symbol = inlined.map(|(name, symbol)| Symbol { name, ..symbol }).or(symbol);
            if fields.has(Field::Sym) {
                self.text.push(b' ');
                put_name(&mut self.text, symbol, fields.has(Field::SymOffset));
            }
            if inlined.is_none() {
                put_dso(&mut self.text, place.as_ref(), fields, style);
            }
            if let Some(place) = place.as_ref().filter(|_| fields.has(Field::SourceLine)) {
                self.text.put(b"\n  ");
                match if depth == 0 { spot.source_line() } else { function.call_site } {
                    Some(line) => put_source_line(&mut self.text, line, style),
                    None if depth > 0 => self.text.put(b"??:0"),
                    None => {
                        self.text.put(place.short_name);
                        put!(&mut self.text, "[{:x}]", spot.link_address());
                    }
                }
            }
            self.text.put(if inlined.is_some() { b" (inlined)\n" } else { b"\n" });
            ends_stack = symbol.is_some_and(|symbol| style.stop_at.contains(symbol.name));
            if ends_stack {
                break;
            }
        }
        let (end, blanks) = (self.text.len() as u32, (self.blanks.len() - first_blank) as u16);
        let entry = Entry { start: start as u32, end, first_blank: first_blank as u32, blanks, ends_stack };
        self.entries.insert(spot.key(), entry);
        entry
    }
}

struct Cache {
    places: Places,
    recent: RecentStacks,
}

/// One thread's writer of addresses.
#[derive(Default)]
pub struct FrameWriter {
    /// One for each combination of fields in use, which is nearly always one.
    caches: Vec<Cache>,
}

impl FrameWriter {
    #[inline]
    fn cache(&mut self, fields: Fields, inlines: bool) -> &mut Cache {
        let detail = Detail::of(fields, inlines);
        let index = self.caches.iter().position(|cache| cache.places.detail == detail).unwrap_or_else(|| {
            let places = Places { detail, entries: HashMap::default(), text: Vec::new(), blanks: Vec::new() };
            self.caches.push(Cache { places, recent: RecentStacks::default() });
            self.caches.len() - 1
        });
        &mut self.caches[index]
    }

    /// An address and what `fields` ask to follow it, within a line.
    #[inline]
    pub fn put_address(&mut self, out: &mut Vec<u8>, spot: &Spot, fields: Fields, style: &Style) {
        out.put(&padded_hex(spot.address));
        let cache = &mut self.cache(fields, false).places;
        let entry = cache.get(spot, style);
        let text = cache.text(entry);
        out.put(&text[..text.len() - 1]);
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
        let (task, cache) = (&item.task, self.cache(fields, style.inlines));
        if !style.stop_at.is_empty() {
            let ends =
                |frame: &Frame| cache.places.get(&task.spot(frame.mode, frame.address), style).ends_stack;
            frames = frames.iter().position(ends).map_or(frames, |last| &frames[..=last]);
        }
        let cookie = cookie.filter(|&cookie| {
            fields.has(Field::Sym) && frames.last().is_some_and(|last| last.address == cookie)
        });
        let frames = &frames[..frames.len() - usize::from(cookie.is_some())];

        let stack = cache.recent.of(task, item.event_index().unwrap_or_default());
        let mut spot = task.spot(ferf_data::CpuMode::Unknown, 0);
        for &frame in stack.keep_shared(frames).iter().rev() {
            spot = task.spot_near(frame.mode, frame.address, &spot);
            let entry = cache.places.get(&spot, style);
            let (address, text) = (padded_hex(frame.address), cache.places.text(entry));
            let (start, rest) =
                stack.prepend(frame, 1 + address.len() + text.len()).split_at_mut(1 + address.len());
            start[0] = b'\t';
            start[1..].copy_from_slice(&address);
            rest.copy_from_slice(text);
            if entry.blanks != 0 {
                for &blank in &cache.places.blanks[entry.first_blank as usize..][..entry.blanks.into()] {
                    rest[blank as usize..][..address.len()].copy_from_slice(&address);
                }
            }
        }
        out.put(stack.text());

        if let Some(cookie) = cookie {
            put!(out, "\t{cookie:16x} (cookie)");
            put_dso(out, None, fields, style);
            out.push(b'\n');
        }
    }
}

pub fn put_symbol(out: &mut Vec<u8>, place: Option<&Place>, with_offset: bool) {
    put_name(out, place.and_then(|place| place.symbol), with_offset);
}

fn put_name(out: &mut Vec<u8>, symbol: Option<Symbol>, with_offset: bool) {
    let Some(symbol) = symbol else { return out.put(b"[unknown]") };
    out.put(symbol.name);
    if with_offset {
        out.put(b"+0x");
        out.put_hex(symbol.offset);
    }
}

fn put_source_line(out: &mut Vec<u8>, SourceLine { file, line }: SourceLine, style: &Style) {
    let base_name = file.rsplit(|&byte| byte == b'/').next().unwrap_or(file);
    out.put(if style.full_source_path { file } else { base_name });
    put!(out, ":{line}");
}

/// ` (name)` or ` (name+0xoffset)`, if `fields` ask for it.
pub fn put_dso(out: &mut Vec<u8>, place: Option<&Place>, fields: Fields, style: &Style) {
    if !fields.has(Field::Dso) {
        return;
    }
    let Some(place) = place else { return out.put(b" ([unknown])") };
    let with_offset = fields.has(Field::DsoOffset) && place.is_object_file;
    // An offset means something only in a real file.
    let is_long = style.kernel_path || (with_offset && (place.name.starts_with(b"[") || place.is_kcore));
    out.put(b" (");
    out.put(if is_long { place.long_name } else { place.name });
    if with_offset {
        out.put(b"+0x");
        out.put_hex(place.offset);
    }
    out.push(b')');
}
