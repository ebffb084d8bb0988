//! Addresses with their symbols and binaries: the lines of a stack, and the same text anywhere else.
//!
//! A profile repeats itself, so the text after an address is made once for each place in each binary.

use ferf_session::stack::Frame;
use ferf_session::{Place, Spot, SpotKey, Task};
use foldhash::HashMap;

use super::fields::{Field, Fields};
use super::options::Style;
use crate::text::{Put, padded_hex};

/// The cache starts afresh when it holds this much text, so that scattered addresses cannot fill memory.
const CACHE_LIMIT: usize = 32 << 20;

/// The fields that decide the text after an address.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Detail(Fields);

impl Detail {
    fn of(fields: Fields) -> Detail {
        let mut detail = Fields::default();
        for field in [Field::Sym, Field::SymOffset, Field::Dso, Field::DsoOffset] {
            detail.set(field, fields.has(field));
        }
        Detail(detail)
    }
}

/// Where a place's text lies in the cache. It ends with a newline.
#[derive(Clone, Copy)]
struct Entry {
    start: u32,
    end: u32,
    /// The symbol is one of `--stop-bt`.
    ends_stack: bool,
}

struct Cache {
    detail: Detail,
    entries: HashMap<SpotKey, Entry>,
    text: Vec<u8>,
}

impl Cache {
    #[inline]
    fn get(&mut self, spot: &Spot, style: &Style) -> (&[u8], bool) {
        let entry = self.entries.get(&spot.key()).copied().unwrap_or_else(|| self.add(spot, style));
        (&self.text[entry.start as usize..entry.end as usize], entry.ends_stack)
    }

    #[cold]
    fn add(&mut self, spot: &Spot, style: &Style) -> Entry {
        if self.text.len() + size_of::<(SpotKey, Entry)>() * self.entries.len() > CACHE_LIMIT {
            self.entries.clear();
            self.text.clear();
        }
        let (Detail(fields), start) = (self.detail, self.text.len() as u32);
        let place = if fields.has(Field::Sym) || !style.stop_at.is_empty() {
            spot.place()
        } else {
            fields.has(Field::Dso).then(|| spot.place_without_symbol()).flatten()
        };
        if fields.has(Field::Sym) {
            self.text.push(b' ');
            put_symbol(&mut self.text, place.as_ref(), fields.has(Field::SymOffset));
        }
        put_dso(&mut self.text, place.as_ref(), fields, style);
        self.text.push(b'\n');
        let ends_stack =
            place.and_then(|place| place.symbol).is_some_and(|symbol| style.stop_at.contains(symbol.name));
        let entry = Entry { start, end: self.text.len() as u32, ends_stack };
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
    fn cache(&mut self, fields: Fields) -> &mut Cache {
        let detail = Detail::of(fields);
        let index = self.caches.iter().position(|cache| cache.detail == detail).unwrap_or_else(|| {
            self.caches.push(Cache { detail, entries: HashMap::default(), text: Vec::new() });
            self.caches.len() - 1
        });
        &mut self.caches[index]
    }

    /// An address and what `fields` ask to follow it, within a line.
    #[inline]
    pub fn put_address(&mut self, out: &mut Vec<u8>, spot: &Spot, fields: Fields, style: &Style) {
        out.put(&padded_hex(spot.address));
        let (text, _) = self.cache(fields).get(spot, style);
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
        let cache = self.cache(fields);
        let mut spot = task.spot(ferf_data::CpuMode::Unknown, 0);
        for frame in frames {
            spot = task.spot_near(frame.mode, frame.address, &spot);
            out.push(b'\t');
            out.put(&padded_hex(frame.address));
            if cookie == Some(frame.address) && fields.has(Field::Sym) {
                out.put(b" (cookie)");
                put_dso(out, None, fields, style);
                out.push(b'\n');
                continue;
            }
            let (text, ends_stack) = cache.get(&spot, style);
            out.put(text);
            if ends_stack {
                break;
            }
        }
    }
}

pub fn put_symbol(out: &mut Vec<u8>, place: Option<&Place>, with_offset: bool) {
    let Some(symbol) = place.and_then(|place| place.symbol) else { return out.put(b"[unknown]") };
    out.put(symbol.name);
    if with_offset {
        out.put(b"+0x");
        out.put_hex(symbol.offset);
    }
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
