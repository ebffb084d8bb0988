//! The views of a trace as calls: the `callindent` field and `--graph-function`.

use ferf_data::CpuMode;
use ferf_session::branch_flag::{CALL, RETURN, TRACE_BEGIN, TRACE_END};
use ferf_session::{Item, Traced};
use foldhash::HashMap;

use crate::by_address::{ByAddress, Texts};
use crate::fields::Field;
use crate::latest::{STRIDE, put_prefix};
use crate::select::Note;
use crate::settings::Style;
use crate::site_text::{DsoText, put_dso_name};
use ferf_session::Names;
use ferf_text::{Put, padded_hex};

const INDENT: usize = 4;

/// The address in the function that a branch enters or leaves, and whether it is the target.
#[inline(always)]
fn subject(traced: &Traced) -> Option<(CpuMode, u64, u8)> {
    if traced.flags & (CALL | TRACE_BEGIN) != 0 {
        Some((traced.mode, traced.addr, 1))
    } else {
        (traced.flags & (RETURN | TRACE_END) != 0).then_some((traced.mode, traced.ip, 0))
    }
}

fn name<'a>(item: &Item<'a>, (mode, address, is_target): (CpuMode, u64, u8)) -> Option<&'a [u8]> {
    let spot = if is_target == 1 {
        item.task.locate_on_either_side(mode, address)
    } else {
        item.task.locate(mode, address)
    };
    Some(spot.place()?.symbol?.name)
}

/// The function's name, or else the address, unless that is 0.
fn put_label(out: &mut Vec<u8>, item: &Item, subject: (CpuMode, u64, u8)) {
    match name(item, subject) {
        Some(name) => out.put(name),
        None if subject.1 != 0 => out.put(&padded_hex(subject.1)),
        None => {}
    }
}

#[inline(always)]
fn put_spaces(out: &mut Vec<u8>, count: usize) {
    if count <= STRIDE { put_prefix(out, &[b' '; STRIDE], count) } else { out.put_spaces(count) }
}

/// The column widens for a text that does not fit, and narrows again once one leaves much of it empty.
#[derive(Default)]
pub struct IndentWidth {
    width: u32,
    lengths: ByAddress<u32>,
}

impl IndentWidth {
    #[inline]
    pub fn after(&mut self, item: &Item) -> u32 {
        const SLACK: u32 = 52;
        let traced =
            item.traced().filter(|_| item.event().is_some_and(|event| event.attr.samples_every_branch()));
        let Some((traced, subject)) = traced.and_then(|traced| Some((traced, subject(traced)?))) else {
            return self.width;
        };
        let label = self.lengths.get(&item.task, subject, || {
            let mut label = Vec::new();
            put_label(&mut label, item, subject);
            label.len() as u32
        });
        let length = label.saturating_add(traced.depth.saturating_mul(INDENT as u32));
        if label != 0 && (length > self.width || length + SLACK < self.width) {
            self.width = (length + INDENT as u32).next_multiple_of(32);
        }
        self.width
    }
}

#[derive(Default)]
pub struct IndentWriter(Texts);

impl IndentWriter {
    #[inline(always)]
    pub fn put(&mut self, out: &mut Vec<u8>, item: &Item, note: &Note, style: &Style) {
        const BINARY: u8 = 2;
        let (fields, mode) = (note.layout.fields, item.record.cpu_mode());
        if fields.has(Field::Dso) && !fields.has(Field::Ip) && !fields.has(Field::Addr) {
            let ip =
                item.traced().map_or_else(|| item.sample().map_or(0, |sample| sample.ip), |traced| traced.ip);
            self.0.put(out, &item.task, (mode, ip, BINARY), |text| {
                text.push(b'(');
                let place = item.task.locate(mode, ip).place_without_symbol();
                put_dso_name(text, place.map(DsoText::from), false, style);
                text.put(b")\t");
            });
        }
        let start = out.len();
        if let Some((traced, subject)) = item.traced().and_then(|traced| Some((traced, subject(traced)?))) {
            let indent = INDENT * traced.depth as usize;
            put_spaces(out, indent);
            self.0.put(out, &item.task, subject, |text| put_label(text, item, subject));
            if out.len() == start + indent {
                out.truncate(start);
            }
        }
        put_spaces(out, (start + note.indent_width as usize).saturating_sub(out.len()));
    }
}

/// Lets through what runs within some functions.
pub struct Graph {
    functions: Names,
    /// The threads that are in one, each with the depth at which it entered.
    within: HashMap<i32, u32>,
}

impl Graph {
    pub fn new(functions: Names) -> Graph {
        Graph { functions, within: HashMap::default() }
    }

    pub fn passes(&mut self, item: &Item) -> bool {
        let (traced, tid) = (item.traced(), item.task.tid);
        let Some(traced) = traced else { return self.within.contains_key(&tid) };
        let depth = traced.depth.saturating_sub((traced.flags & RETURN != 0).into());
        if let Some(&entered) = self.within.get(&tid) {
            return depth > entered || self.within.remove(&tid).is_none();
        }
        let has_target = item.event().is_some_and(|event| event.attr.names_its_addr());
        let subject = subject(traced).filter(|&(_, _, is_target)| is_target == 0 || has_target);
        let enters =
            subject.and_then(|subject| name(item, subject)).is_some_and(|name| self.functions.contains(name));
        enters && self.within.insert(tid, depth).is_none()
    }
}
