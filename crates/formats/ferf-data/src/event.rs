//! The events of a recording, and how a record is traced back to its event.

use foldhash::HashMap;

use crate::attr::{flag, read_format, sample_type as field};
use crate::{Attr, Malformed, Record, kind};

/// One recorded event, such as `cycles` or `sched:sched_switch`.
#[derive(Debug, Clone)]
pub struct Event {
    pub attr: Attr,
    /// The kernel's id for each CPU or thread on which the event was opened.
    pub ids: Vec<u64>,
    /// The name that the recorder stored, if it did.
    pub name: Option<Vec<u8>>,
    /// The [`sample_type`](crate::attr::sample_type) fields that a trace decoder adds to its samples.
    pub added_fields: u64,
    pub(crate) layout: Layout,
}

/// Where the fields that the timeline needs lie, in 64-bit words.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    /// From the start of a sample's body.
    pub id: Option<usize>,
    pub tid: Option<usize>,
    pub time: Option<usize>,
    /// Those of the CPU and the raw data, if samples have these, a thread and a time, and no field of varying length before.
    pub cpu_and_raw: Option<(usize, usize)>,
    /// Back from the end of any other record.
    pub trailer_id: Option<usize>,
    /// The length of the fields that `sample_id_all` appends to other records.
    pub trailer: usize,
}

impl Layout {
    fn of(attr: &Attr) -> Layout {
        let count = |fields: u64| (attr.sample_type & fields).count_ones() as usize;
        let after = |earlier: u64, wanted: u64| attr.samples(wanted).then(|| count(earlier));
        let before_tid = field::IDENTIFIER | field::IP;
        let last = field::ID | field::STREAM_ID | field::CPU;
        let trailer = field::TID | field::TIME | last | field::IDENTIFIER;
        let before_cpu = before_tid | field::TID | field::TIME | field::ADDR | field::ID | field::STREAM_ID;
        let needed = field::TID | field::TIME | field::CPU | field::RAW;
        let is_plain = attr.sample_type & !(before_cpu | field::PERIOD | needed) == 0;
        Layout {
            cpu_and_raw: (is_plain && attr.sample_type & needed == needed)
                .then(|| (count(before_cpu), count(before_cpu | field::CPU | field::PERIOD))),
            id: after(0, field::IDENTIFIER)
                .or(after(field::IP | field::TID | field::TIME | field::ADDR, field::ID)),
            tid: after(before_tid, field::TID),
            time: after(before_tid | field::TID, field::TIME),
            trailer_id: after(field::IDENTIFIER, field::IDENTIFIER).or(after(last, field::ID)),
            trailer: if attr.has(flag::SAMPLE_ID_ALL) { count(trailer) } else { 0 },
        }
    }
}

impl Event {
    /// Whether its samples have any of these fields, recorded or added.
    #[inline]
    pub fn has_field(&self, fields: u64) -> bool {
        (self.attr.sample_type | self.added_fields) & fields != 0
    }

    /// An event whose samples we can take apart. Fields that are newer than we are would be misread.
    pub fn new(attr: Attr, ids: Vec<u64>) -> Result<Event, Malformed> {
        let unknown = |bits: u64, names: &[&str]| bits >> names.len() != 0;
        let newer = if unknown(attr.sample_type, field::NAMES) {
            Some(format!("sample_type {:#x}", attr.sample_type))
        } else if attr.samples(field::READ) && unknown(attr.read_format, read_format::NAMES) {
            Some(format!("read_format {:#x}", attr.read_format))
        } else if attr.sample_simd_regs_enabled != 0 && attr.samples(field::REGS_USER | field::REGS_INTR) {
            Some("vector registers".to_owned())
        } else {
            None
        };
        match newer {
            Some(what) => Err(Malformed::new(format_args!("samples hold fields that ferf lacks ({what})"))),
            None => Ok(Event { layout: Layout::of(&attr), attr, ids, name: None, added_fields: 0 }),
        }
    }
}

/// The events of a recording, in the order they were declared.
#[derive(Debug, Clone, Default, derive_more::Deref)]
pub struct Events {
    #[deref(forward)]
    list: Vec<Event>,
    by_id: HashMap<u64, u32>,
    /// The kernel counts ids up, so most have a place here to themselves. Each sample is looked up, some twice.
    by_low_bits: Vec<(u64, u32)>,
}

/// The number of places in [`Events::by_low_bits`].
const QUICK_IDS: usize = 1024;

impl Events {
    /// The most events in one recording.
    pub const LIMIT: usize = 1 << 16;

    /// Adds an event after the others.
    pub fn push(&mut self, event: Event) -> Result<(), Malformed> {
        if self.list.len() == Events::LIMIT {
            return Err(Malformed::new(format_args!("there are more than {} events", Events::LIMIT)));
        }
        let index = self.list.len() as u32;
        self.by_id.extend(event.ids.iter().map(|&id| (id, index)));
        self.by_low_bits.resize(QUICK_IDS, (0, 0));
        event.ids.iter().for_each(|&id| self.by_low_bits[id as usize % QUICK_IDS] = (id, index));
        self.list.push(event);
        Ok(())
    }

    /// Notes that every event's samples get these fields, unless they have them.
    pub fn add_fields(&mut self, fields: u64) {
        self.list.iter_mut().for_each(|event| event.added_fields |= fields & !event.attr.sample_type);
    }

    /// Makes the records of the event at `other` belong to the one at `kept`, which gets `name`. The other keeps its
    /// place, without ids. The two must have samples of the same layout.
    pub fn join(&mut self, kept: usize, other: usize, name: &[u8]) {
        let ids = std::mem::take(&mut self.list[other].ids);
        self.by_id.extend(ids.iter().map(|&id| (id, kept as u32)));
        self.by_low_bits.iter_mut().filter(|it| it.1 == other as u32).for_each(|it| it.1 = kept as u32);
        self.list[kept].ids.extend(ids);
        self.list[kept].name = Some(name.to_vec());
    }

    /// Keeps the first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.list.truncate(count);
        self.by_id.retain(|_, index| (*index as usize) < count);
        self.by_low_bits.clear();
    }

    pub(crate) fn get_mut(&mut self, index: usize) -> Option<&mut Event> {
        self.list.get_mut(index)
    }

    /// The index of the event that the kernel knew by `id`.
    #[inline]
    pub fn index_of_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).map(|&index| index as usize)
    }

    /// The index of the event that wrote a kernel record, or `None` when the header lacks its id.
    #[inline(always)]
    pub fn index_of(&self, record: &Record) -> Result<Option<usize>, Malformed> {
        let id = match self.list.as_slice() {
            [_] => return Ok(Some(0)),
            [first, ..] if record.kind == kind::SAMPLE => first.layout.id.and_then(|at| record.word(at)),
            _ => None,
        };
        match id.and_then(|id| self.quick_index_of_id(id)) {
            Some(index) => Ok(Some(index)),
            None => self.index_of_any(*record),
        }
    }

    #[inline(always)]
    fn quick_index_of_id(&self, id: u64) -> Option<usize> {
        let &(known, index) = self.by_low_bits.get(id as usize % QUICK_IDS)?;
        (known == id && id != 0).then_some(index as usize)
    }

    #[inline(never)]
    fn index_of_any(&self, record: Record) -> Result<Option<usize>, Malformed> {
        let first = match self.list.as_slice() {
            [] => return Err(Malformed::new("it comes before any event was declared").within(record.title())),
            [first, ..] => first,
        };
        let position = if record.kind == kind::SAMPLE {
            first.layout.id
        } else if first.layout.trailer == 0 {
            return Ok(Some(0));
        } else {
            let words = record.end_of_trailer(first.layout.trailer) / 8 - 1;
            first.layout.trailer_id.and_then(|back| words.checked_sub(back))
        };
        let id = position.and_then(|position| record.word(position));
        let id =
            id.ok_or_else(|| Malformed::new("it does not say which event wrote it").within(record.title()))?;
        // Records that the recorder made up have id 0.
        Ok(match id {
            0 => Some(0),
            id => self.index_of_id(id),
        })
    }

    /// A record's event is found through the first event's layout, so all must agree on it.
    pub(crate) fn check_distinguishable(&self) -> Result<(), Malformed> {
        let key =
            |event: &Event| (event.layout.id, event.layout.trailer_id, event.attr.has(flag::SAMPLE_ID_ALL));
        match self.list.as_slice() {
            [first, rest @ ..]
                if rest.iter().any(|event| key(event) != key(first) || key(event).0.is_none()) =>
            {
                Err(Malformed::new("the events do not keep their sample ids in the same place"))
            }
            _ => Ok(()),
        }
    }
}
