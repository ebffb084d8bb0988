//! What a recording says about itself: its events and features.

use crate::bytes::Cursor;
use crate::feature::{EventDescription, Feature, Features, id};
use crate::sideband::{Body, EventUpdate};
use crate::{Attr, Cause, Endian, Error, Event, Events, Malformed, Record, Warning, kind};
use std::collections::BTreeMap;
use std::path::Path;

/// A recording's events and features. In a pipe they arrive as records: see [`Header::absorb`].
#[derive(Debug, Clone, Default)]
pub struct Header {
    pub endian: Endian,
    pub events: Events,
    pub features: Features,
    /// Whether it has the magic number of perf before 3.4.
    pub is_legacy: bool,
    /// `None` for the pipe form.
    pub file: Option<FileLayout>,
}

/// Where a file's records lie, as its header states it.
#[derive(Debug, Clone, Copy)]
pub struct FileLayout {
    pub data_offset: u64,
    /// 0 when the recorder did not finish.
    pub data_size: u64,
}

/// The size of the whole header of the pipe form: the magic number and this size.
pub(crate) const PIPE_HEADER_SIZE: usize = 16;
const FILE_HEADER_SIZE: u64 = 104;
const FILE_HEADER_SIZE_WITHOUT_FEATURES: u64 = 72;

impl Header {
    /// Whether the kernel was asked for a record of each context switch.
    pub fn has_switch_records(&self) -> bool {
        self.events.iter().any(|event| event.attr.has(crate::attr::flag::CONTEXT_SWITCH))
    }

    /// For records that come straight from a recorder on this machine.
    pub fn of(events: &[EventDescription], features: BTreeMap<u32, Feature>) -> Result<Header, Malformed> {
        let mut header = Header { endian: Endian::HOST, features: features.into(), ..Header::default() };
        for description in events {
            let mut event = Event::new(description.attr.clone(), description.ids.clone())?;
            event.name = Some(description.name.clone());
            header.events.push(event)?;
        }
        Ok(header)
    }

    /// Reads the first 16 bytes. The flag says whether the rest of a file's header follows.
    pub(crate) fn begin(bytes: &[u8]) -> Result<(Header, bool), Cause> {
        let Some((magic, rest)) = bytes.split_first_chunk::<8>() else {
            return Err(if bytes.is_empty() {
                Cause::Empty
            } else {
                Cause::NotARecording("it is too short")
            });
        };
        let size = rest.first_chunk::<8>().copied();
        let (endian, is_legacy) = match magic {
            b"PERFILE2" => (Endian::Little, false),
            b"2ELIFREP" => (Endian::Big, false),
            // The old magic number is the same in both byte orders, but the small size after it is not.
            b"PERFFILE" => (if rest.first() == Some(&0) { Endian::Big } else { Endian::Little }, true),
            [0x28, 0xb5, 0x2f, 0xfd, ..]
            | [0x1f, 0x8b, ..]
            | [0xfd, b'7', b'z', ..]
            | [b'B', b'Z', b'h', ..] => {
                return Err(Cause::NotARecording("it is a compressed file; decompress it first"));
            }
            _ => {
                return Err(Cause::NotARecording(
                    "it does not start with PERFILE2; name what `record` wrote",
                ));
            }
        };
        let size = endian.u64(size.ok_or(Cause::NotARecording("it ends within its first 16 bytes"))?);
        Ok((Header { endian, is_legacy, ..Header::default() }, size != PIPE_HEADER_SIZE as u64))
    }

    /// Reads the rest of a file's header, its events and its features.
    pub(crate) fn read_file(
        &mut self,
        path: &Path,
        file: &[u8],
        warnings: &mut Vec<Warning>,
    ) -> Result<(), Error> {
        let fixed =
            FixedPart::parse(file, self.endian).map_err(|fault| fault.within("the header").at(path, 8))?;
        self.read_events(path, file, &fixed)?;
        let (data_offset, data_size) = fixed.data;
        self.file = Some(FileLayout { data_offset, data_size });

        let data_end = data_offset.saturating_add(data_size);
        if data_size == 0 {
            warnings.push(Warning::Unfinished(path.to_owned()));
        } else if data_end <= file.len() as u64
            && !self.read_features(path, file, data_end, fixed.features)?
        {
            warnings.push(Warning::FeaturesCutShort(path.to_owned()));
        }
        if !self.features.has(id::STAT) {
            self.events.check_distinguishable().map_err(|fault| fault.at(path, fixed.attrs.0))?;
        }
        Ok(())
    }

    fn read_events(&mut self, path: &Path, file: &[u8], fixed: &FixedPart) -> Result<(), Error> {
        let table = section(file, fixed.attrs).filter(|table| !table.is_empty());
        let table =
            table.ok_or_else(|| Malformed::new("the table of events is missing").at(path, fixed.attrs.0))?;
        // Tables of ids do not overlap, which bounds the memory that they can claim.
        let mut room = file.len();
        for (index, entry) in table.chunks(fixed.attr_size).enumerate() {
            let mut read = || {
                let (attr, length) = Attr::parse(entry, self.endian)?;
                let place = pair(&mut Cursor::new(&entry[length..], self.endian))?;
                let ids = section(file, place).filter(|ids| ids.len() <= room);
                let ids = ids.ok_or_else(|| Malformed::new("its ids lie outside the file"))?;
                room -= ids.len();
                let ids = Cursor::new(ids, self.endian).words(ids.len() as u64 / 8)?;
                self.events.push(Event::new(attr, ids.iter().collect())?)
            };
            let offset = fixed.attrs.0 + (index * fixed.attr_size) as u64;
            read().map_err(|fault| fault.within(format_args!("event {index}")).at(path, offset))?;
        }
        Ok(())
    }

    /// Returns whether the file was long enough for all of them.
    fn read_features(
        &mut self,
        path: &Path,
        file: &[u8],
        table: u64,
        present: [u64; 4],
    ) -> Result<bool, Error> {
        let mut table = Cursor::new(&file[table as usize..], self.endian);
        let mut whole = true;
        for id in (0..256).filter(|id| present[*id as usize / 64] >> (id % 64) & 1 == 1) {
            let place = pair(&mut table).ok();
            match place.and_then(|place| Some((place.0, section(file, place)?))) {
                Some((offset, bytes)) => {
                    self.add_feature(id, bytes).map_err(|fault| fault.at(path, offset))?
                }
                None => whole = false,
            }
        }
        Ok(whole)
    }

    fn add_feature(&mut self, id: u32, bytes: &[u8]) -> Result<(), Malformed> {
        self.features.read(id, bytes, self.endian)?;
        if let Some(Feature::Events(descriptions)) = self.features.get(id) {
            for (index, description) in descriptions.iter().enumerate() {
                if let Some(event) = self.events.get_mut(index) {
                    event.name.get_or_insert_with(|| description.name.clone());
                }
            }
        }
        Ok(())
    }

    /// Whether records of this [`kind`] can change a header.
    pub fn is_changed_by(kind: u32) -> bool {
        matches!(kind, kind::ATTR | kind::FEATURE | kind::EVENT_UPDATE | kind::TRACING_DATA)
    }

    /// Takes in a record that declares an event, a name or a feature. `payload` is what follows it.
    pub fn absorb(&mut self, record: &Record, payload: &[u8]) -> Result<(), Malformed> {
        match record.sideband(None)? {
            Body::Attr { mut attr, ids } => {
                attr.size = attr.size.max(Attr::FIRST_SIZE as u32);
                self.events.push(Event::new(attr, ids.iter().collect())?)
            }
            // A record with no contents marks the end of the features; its id is the recorder's count of them.
            Body::Feature { id, bytes } if !bytes.is_empty() => match u32::try_from(id) {
                Ok(id @ 1..256) => self.add_feature(id, bytes),
                _ => Err(Malformed::new(format_args!("there is no header feature {id}"))),
            },
            Body::EventUpdate { id, update: EventUpdate::Name(name) } => {
                let index =
                    if self.events.len() == 1 || id == 0 { Some(0) } else { self.events.index_of_id(id) };
                if let Some(event) = index.and_then(|index| self.events.get_mut(index)) {
                    event.name = Some(name.to_vec());
                }
                Ok(())
            }
            _ if record.kind == kind::TRACING_DATA => self.add_feature(id::TRACING_DATA, payload),
            _ => Ok(()),
        }
    }
}

/// The fields that start a file. Sections are an offset and a size.
struct FixedPart {
    attr_size: usize,
    attrs: (u64, u64),
    data: (u64, u64),
    features: [u64; 4],
}

impl FixedPart {
    fn parse(file: &[u8], endian: Endian) -> Result<FixedPart, Malformed> {
        let c = &mut Cursor::new(&file[8..], endian);
        let (size, attr_size, attrs, data, _event_types) = (c.u64()?, c.u64()?, pair(c)?, pair(c)?, pair(c)?);
        let features = match size {
            FILE_HEADER_SIZE => feature_bits([c.u64()?, c.u64()?, c.u64()?, c.u64()?], endian),
            FILE_HEADER_SIZE_WITHOUT_FEATURES => [0; 4],
            _ => return Err(Malformed::new(format_args!("it claims a size of {size} bytes"))),
        };
        if !(Attr::FIRST_SIZE as u64 + 16..=u64::from(u16::MAX)).contains(&attr_size) {
            return Err(Malformed::new(format_args!("it gives each event {attr_size} bytes")));
        }
        if data.0 < size {
            return Err(Malformed::new(format_args!(
                "it puts the records at offset {}, within itself",
                data.0
            )));
        }
        Ok(FixedPart { attr_size: attr_size as usize, attrs, data, features })
    }
}

/// The bitmap is an array of the producer's `long`, so a 32-bit big-endian machine swaps the halves of
/// each word. Every recorder stores the host name, and its bit shows which way they lie.
fn feature_bits(words: [u64; 4], endian: Endian) -> [u64; 4] {
    let has_hostname = |word: u64| word >> id::HOSTNAME & 1 == 1;
    if endian == Endian::Big && !has_hostname(words[0]) && has_hostname(words[0].rotate_left(32)) {
        words.map(|word| word.rotate_left(32))
    } else {
        words
    }
}

fn pair(c: &mut Cursor) -> Result<(u64, u64), Malformed> {
    Ok((c.u64()?, c.u64()?))
}

fn section(file: &[u8], (offset, size): (u64, u64)) -> Option<&[u8]> {
    file.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}
