//! The lines of a trace's branches. There are many millions, and each is much like the one before.

use ferf_data::attr::sample_type;
use ferf_data::{Event, Stamp, is_same_name};
use ferf_session::{Item, Traced};

use crate::by_address::{ByAddress, Texts};
use crate::calls::IndentWriter;
use crate::columns::Column;
use crate::fields::{Field, Fields};
use crate::frames::FrameWriter;
use crate::latest::{STRIDE, put_prefix};
use crate::operations::put_label;
use crate::select::Note;
use crate::settings::Style;
use crate::start::put_start;
use ferf_text::Put;
use ferf_text::trace::{FlagsColumn, put_ipc};

/// What the start of a line depends on, but for the thread's name.
#[derive(Default, PartialEq, Eq)]
struct Moment {
    time: u64,
    time_base: u64,
    period: u64,
    ids: [i32; 4],
}

/// What the rest of a line depends on, but for the address space and the IPC.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
struct Shape {
    ip: u64,
    addr: u64,
    flags: u32,
    depth: u32,
    indent_width: u32,
}

impl Shape {
    #[inline(always)]
    fn hash(&self) -> u64 {
        let small = u64::from(self.flags) | u64::from(self.depth) << 20 | u64::from(self.indent_width) << 40;
        self.ip ^ self.addr.rotate_left(32) ^ small.wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

/// The texts of the columns that follow from a [`Shape`]. One search and one copy then make most of a line.
#[derive(Default)]
struct Bodies {
    /// By the shape's hash: the shape, and the start and the length of its text.
    spans: ByAddress<(Shape, u32, u32)>,
    bytes: Vec<u8>,
}

impl Bodies {
    const BYTE_LIMIT: usize = 8 << 20;
}

/// Writes the columns that change with each branch.
#[derive(Default)]
struct ColumnWriter {
    addresses: Texts,
    flags: FlagsColumn,
    indents: IndentWriter,
}

/// The writer for one event and one choice of fields.
#[derive(Default)]
pub struct BranchWriter {
    /// The columns that change with the [`Moment`] alone, those that change with the [`Shape`], and any from the IPC on.
    leading: Vec<Column>,
    middle: Vec<Column>,
    trailing: Vec<Column>,
    /// The text of the latest line's start and leading columns, then some room; and its length.
    head: (Vec<u8>, usize),
    moment: Option<Moment>,
    comm: Vec<u8>,
    bodies: Bodies,
    columns: ColumnWriter,
}

impl BranchWriter {
    /// `None` if these are not the columns of a branch, or are unusual ones.
    pub fn new(event: &Event, columns: &[Column], fields: Fields) -> Option<BranchWriter> {
        use Column::*;
        let leading = columns.iter().take_while(|column| matches!(column, Period | Text(_))).count();
        let (leading, rest) = columns.split_at(leading);
        let (middle, trailing) =
            rest.split_at(rest.iter().take_while(|column| !matches!(column, Ipc)).count());
        let is_usual =
            |column: &Column| matches!(column, Text(_) | Flags | CallIndent | Code | Addr { .. } | Ipc);
        let is_plain = !event.has_field(sample_type::CALLCHAIN) && !fields.has(Field::SourceLine);
        (event.attr.samples_every_branch() && is_plain && rest.iter().all(is_usual)).then(|| BranchWriter {
            leading: leading.to_vec(),
            middle: middle.to_vec(),
            trailing: trailing.to_vec(),
            ..BranchWriter::default()
        })
    }

    /// All of the line but its end.
    #[inline(always)]
    pub fn put(
        &mut self,
        out: &mut Vec<u8>,
        (item, traced, note): (&Item, &Traced, &Note),
        frames: &mut FrameWriter,
        style: &Style,
    ) {
        let &Traced { time, period, pid, tid, cpu, mode, ip, addr, flags, depth, .. } = traced;
        let moment =
            Some(Moment { time, time_base: note.time_base, period, ids: [pid, tid, cpu, mode as i32] });
        if moment != self.moment || !is_same_name(item.task.comm, &self.comm) {
            self.moment = moment;
            self.write_head(item, traced, note, style);
        }
        put_prefix(out, &self.head.0, self.head.1);

        let (Bodies { spans, bytes }, line) = (&mut self.bodies, (item, traced, note));
        if bytes.len() > Bodies::BYTE_LIMIT {
            spans.clear();
            bytes.clear();
        }
        let shape = Shape { ip, addr, flags, depth, indent_width: note.indent_width };
        let (known, start, length) = spans.get(&item.task, (mode, shape.hash(), 0), || {
            let start = bytes.len();
            self.columns.put(bytes, &self.middle, line, frames, style);
            (shape, start as u32, (bytes.len() - start) as u32)
        });
        if known == shape {
            out.put(&bytes[start as usize..][..length as usize]);
        } else {
            self.columns.put(out, &self.middle, line, frames, style);
        }
        if !self.trailing.is_empty() {
            self.columns.put(out, &self.trailing, line, frames, style);
        }
    }

    #[inline(never)]
    fn write_head(&mut self, item: &Item, traced: &Traced, note: &Note, style: &Style) {
        let (&Traced { pid, tid, time, cpu, period, .. }, (text, length)) = (traced, &mut self.head);
        item.task.comm.clone_into(&mut self.comm);
        text.clear();
        put_start(text, item, &Stamp { pid, tid, time, cpu: cpu as u32, ..Stamp::default() }, note, style);
        put_label(text, &self.leading, period);
        *length = text.len();
        text.put(&[0; STRIDE]);
    }
}

impl ColumnWriter {
    #[inline(never)]
    fn put(
        &mut self,
        out: &mut Vec<u8>,
        columns: &[Column],
        (item, traced, note): (&Item, &Traced, &Note),
        frames: &mut FrameWriter,
        style: &Style,
    ) {
        let &Traced { mode, ip, addr, .. } = traced;
        let (task, fields) = (&item.task, note.layout.fields);
        for column in columns {
            match column {
                Column::Text(text) => out.put(text),
                Column::Flags => self.flags.put(out, traced.flags),
                Column::CallIndent => self.indents.put(out, item, note, style),
                Column::Code => self.addresses.put(out, task, (mode, ip, 0), |text| {
                    text.push(b' ');
                    frames.put_address(text, &task.locate(mode, ip), fields, style);
                }),
                Column::Addr { .. } => self.addresses.put(out, task, (mode, addr, 1), |text| {
                    frames.put_address(text, &task.locate_on_either_side(mode, addr), fields, style)
                }),
                _ => put_ipc(out, traced),
            }
        }
    }
}
