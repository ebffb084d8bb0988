//! Addresses with their symbols and binaries: the lines of a stack, and the same text anywhere else.
//!
//! A profile repeats itself, so the text after an address is made once for each place in each binary.

use ferf_session::stack::{Frame, Function};
use ferf_session::{Place, Spot, SpotKey, Task};
use ferf_symbols::{SourceLine, Symbol};
use foldhash::HashMap;

use super::fields::{Field, Fields};
use super::options::Style;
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
        let mut fields = Fields::default();
        for field in [Field::Sym, Field::SymOffset, Field::Dso, Field::DsoOffset, Field::SourceLine] {
            fields.set(field, wanted.has(field));
        }
        Detail { fields, inlines }
    }
}

/// Where a place's text lies in the cache. It ends with a newline.
#[derive(Clone, Copy)]
struct Entry {
    start: u32,
    end: u32,
    /// A run of [`Cache::blanks`].
    first_blank: u32,
    blanks: u16,
    /// The symbol is one of `--stop-bt`.
    ends_stack: bool,
}

struct Cache {
    detail: Detail,
    entries: HashMap<SpotKey, Entry>,
    text: Vec<u8>,
    /// Each further function at a place has a line, whose address differs from process to process.
    /// These are the offsets, into the place's text, of the room left for it.
    blanks: Vec<u32>,
}

impl Cache {
    #[inline]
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
        let index = self.caches.iter().position(|cache| cache.detail == detail).unwrap_or_else(|| {
            self.caches.push(Cache {
                detail,
                entries: HashMap::default(),
                text: Vec::new(),
                blanks: Vec::new(),
            });
            self.caches.len() - 1
        });
        &mut self.caches[index]
    }

    /// An address and what `fields` ask to follow it, within a line.
    #[inline]
    pub fn put_address(&mut self, out: &mut Vec<u8>, spot: &Spot, fields: Fields, style: &Style) {
        out.put(&padded_hex(spot.address));
        let cache = self.cache(fields, false);
        let entry = cache.get(spot, style);
        let text = cache.text(entry);
        out.put(&text[..text.len() - 1]);
    }

    /// One line for each frame. A frame at `cookie` only stands in for frames that the kernel deferred.
    #[inline]
    pub fn put_stack(
        &mut self,
        out: &mut Vec<u8>,
        task: &Task,
        frames: &[Frame],
        cookie: Option<u64>,
        fields: Fields,
        style: &Style,
    ) {
        let cache = self.cache(fields, style.inlines);
        let mut spot = task.spot(ferf_data::CpuMode::Unknown, 0);
        for frame in frames {
            spot = task.spot_near(frame.mode, frame.address, &spot);
            out.push(b'\t');
            let address = padded_hex(frame.address);
            out.put(&address);
            if cookie == Some(frame.address) && fields.has(Field::Sym) {
                out.put(b" (cookie)");
                put_dso(out, None, fields, style);
                out.push(b'\n');
                continue;
            }
            let (entry, start) = (cache.get(&spot, style), out.len());
            out.put(cache.text(entry));
            if entry.blanks != 0 {
                for &blank in &cache.blanks[entry.first_blank as usize..][..entry.blanks.into()] {
                    out[start + blank as usize..][..address.len()].copy_from_slice(&address);
                }
            }
            if entry.ends_stack {
                break;
            }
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
