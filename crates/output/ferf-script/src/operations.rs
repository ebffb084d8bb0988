//! The lines of a trace's samples of operations. One record of Arm SPE makes several, which differ only in their
//! event, so the text before and after the event's name is made once.

use ferf_data::attr::sample_type;
use ferf_data::{DataSource, Event, Stamp};
use ferf_session::{Item, SpaceVersion, Traced};

use crate::by_address::Texts;
use crate::columns::Column;
use crate::fields::{Field, Fields};
use crate::frames::FrameWriter;
use crate::latest::Latest;
use crate::select::Note;
use crate::settings::Style;
use crate::start::put_start;
use ferf_text::memory::DataSourceTexts;
use ferf_text::{Put, padded_hex};

/// What is particular to one event: its period and its name.
pub struct Label {
    columns: Vec<Column>,
    by_period: Latest<u64>,
    /// Indexes [`OperationWriters`].
    writer: usize,
}

/// What a line depends on after its label.
#[derive(Default, PartialEq)]
struct Operation {
    space: SpaceVersion,
    ip: u64,
    addr: u64,
    physical_addr: u64,
    data_source: DataSource,
    weight: u32,
    width: u8,
    mode: u8,
}

/// What the events with the same fields share.
#[derive(Default)]
struct Writer {
    fields: Fields,
    /// Those that follow the label.
    columns: Vec<Column>,
    comm: Vec<u8>,
    start: Latest<(u64, u64, i32, i32, i32, u8)>,
    rest: Latest<Operation>,
    addresses: Texts,
    sources: DataSourceTexts,
}

#[derive(Default)]
pub struct OperationWriters(Vec<Writer>);

impl OperationWriters {
    /// `None` if these are the columns of a branch, or are unusual ones.
    pub fn label(&mut self, event: &Event, columns: &[Column], fields: Fields) -> Option<Label> {
        use Column::*;
        let leading = columns.iter().take_while(|column| matches!(column, Period | Text(_))).count();
        let (label, rest) = columns.split_at(leading);
        let is_usual = |column: &Column| {
            matches!(column, Addr { named: false } | DataSource | Weight | Code | PhysicalAddr)
        };
        let is_plain = !event.has_field(sample_type::CALLCHAIN) && !fields.has(Field::SourceLine);
        if event.attr.samples_every_branch() || !is_plain || !rest.iter().all(is_usual) {
            return None;
        }
        let known = self.0.iter().position(|writer| writer.fields == fields && writer.columns == rest);
        let writer = known.unwrap_or_else(|| {
            self.0.push(Writer { fields, columns: rest.to_vec(), ..Writer::default() });
            self.0.len() - 1
        });
        Some(Label { columns: label.to_vec(), by_period: Latest::default(), writer })
    }

    /// All of the line but its end.
    #[inline(always)]
    pub fn put(
        &mut self,
        out: &mut Vec<u8>,
        label: &mut Label,
        (item, traced, note): (&Item, &Traced, &Note),
        frames: &mut FrameWriter,
        style: &Style,
    ) {
        let Writer { fields, columns, comm, start, rest, addresses, sources } = &mut self.0[label.writer];
        let &Traced { time, period, pid, tid, cpu, mode, ip, .. } = traced;
        let task = &item.task;
        if !task.comm.iter().eq(&*comm) {
            task.comm.clone_into(comm);
            start.forget();
        }
        start.put(out, (time, note.time_base, pid, tid, cpu, mode as u8), |text| {
            put_start(text, item, &Stamp { pid, tid, time, cpu: cpu as u32, ..Stamp::default() }, note, style)
        });
        label.by_period.put(out, period, |text| put_label(text, &label.columns, period));

        let addr = if fields.has(Field::Addr) { traced.addr } else { 0 };
        let (&Traced { physical_addr, data_source, weight, .. }, width) = (traced, note.data_source_width);
        let space = task.space_version();
        let key = Operation { space, ip, addr, physical_addr, data_source, weight, width, mode: mode as u8 };
        rest.put(out, key, |text| {
            for column in &*columns {
                match column {
                    Column::Addr { .. } => text.put(&padded_hex(addr)),
                    Column::DataSource => text.put_left(sources.get(Some(data_source)), width.into()),
                    Column::Weight => text.put_unsigned(weight.into(), 16, b' '),
                    Column::PhysicalAddr => text.put(&padded_hex(physical_addr)),
                    _ => addresses.put(text, task, (mode, ip, 0), |text| {
                        text.push(b' ');
                        frames.put_address(text, &task.locate(mode, ip), *fields, style);
                    }),
                }
            }
        });
    }
}

/// `columns` are periods and texts.
pub fn put_label(out: &mut Vec<u8>, columns: &[Column], period: u64) {
    for column in columns {
        if let Column::Text(text) = column {
            out.put(text);
        } else {
            out.put_unsigned(period, 10, b' ');
            out.push(b' ');
        }
    }
}
