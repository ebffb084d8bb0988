//! The second step, on every core: from a sample's addresses to sites.

use std::collections::VecDeque;

use ferf_data::attr::{event_type, sample_type};
use ferf_data::{Attr, DataSource, Error};
use ferf_session::branch_flag::{IN_TRANSACTION, VM_ENTRY, VM_EXIT};
use ferf_session::stack::{self, Engine, Frame, Located, Stack};
use ferf_session::{Item, Traced};

use super::calls::TracedBranch;
use super::{HOST, Note, Options};
use crate::row::{self, Row};

/// The flags of a sample that make its branch type.
const KIND_OF_BRANCH: u32 = (IN_TRANSACTION - 1) | VM_ENTRY | VM_EXIT;

/// Resolved items on their way to the [`Emitter`](super::Emitter).
#[derive(Default)]
pub struct Batch {
    pub(super) entries: VecDeque<Entry>,
    pub(super) rows: VecDeque<Row<'static>>,
}

/// One item: how many of the batch's rows are its own, and its sample.
pub(super) struct Entry {
    pub rows: usize,
    pub sample: Option<Unnumbered>,
}

/// A sample without the ids of its binaries, symbols and call path.
pub(super) struct Unnumbered {
    pub row: row::Sample,
    pub site: Located,
    pub target: Option<Located>,
    pub stack: Option<Stack>,
    /// The rows that follow the sample's.
    pub details: Vec<Row<'static>>,
    pub branch: Option<TracedBranch>,
}

/// One thread's part of an export.
pub struct Resolver<'a> {
    options: Options,
    stacks: stack::Resolver<'a>,
    lines: super::lines::Lines,
}

impl<'a> Resolver<'a> {
    pub fn new(options: Options, engine: &'a Engine) -> Resolver<'a> {
        Resolver { options, stacks: engine.resolver(), lines: Default::default() }
    }

    /// Adds one item to `batch`.
    pub fn resolve(&mut self, item: &Item, note: &Note, batch: &mut Batch) -> Result<(), Error> {
        let sample = self.sample(item, note)?;
        batch.rows.extend(note.rows.iter().cloned());
        batch.entries.push_back(Entry { rows: note.rows.len(), sample });
        Ok(())
    }

    #[inline]
    fn sample(&mut self, item: &Item, note: &Note) -> Result<Option<Unnumbered>, Error> {
        let Some(ids) = note.sample else { return Ok(None) };
        let (sample, task, mode) = (item.sample()?, &item.task, item.record.cpu_mode());
        let site = self.stacks.symbol_site(task, Frame::instruction(mode, sample.ip));
        let has_target = |attr: &Attr| attr.samples(sample_type::ADDR) && attr.names_its_addr();
        let target = item.event().filter(|event| has_target(&event.attr)).map(|_| {
            self.stacks.symbol_site(task, Frame::instruction(task.side_of(mode, sample.addr), sample.addr))
        });
        let has_stack = self.options.call_paths && sample.callchain.is_some();
        let stack = has_stack.then(|| self.stacks.stack(&item.sampled(&sample)));
        let mut row = row::Sample {
            id: ids.sample,
            event_id: ids.event,
            machine_id: HOST,
            thread_id: ids.task.thread,
            comm_id: ids.task.command,
            ip: sample.ip,
            time: sample.stamp.time,
            cpu: sample.stamp.cpu as i32,
            to_ip: sample.addr,
            period: sample.period,
            weight: sample.weight,
            transaction: sample.transaction,
            data_source: sample.data_source.unwrap_or(DataSource::UNKNOWN).0,
            sample_id: sample.stamp.id,
            stream_id: sample.stamp.stream_id,
            instruction_latency: sample.instruction_latency,
            physical_address: sample.physical_addr,
            ..Default::default()
        };
        let line = self.options.lines.then(|| self.lines.row(self.stacks.tables(), site)).flatten();
        let mut details = Vec::from_iter(line.map(Row::SourceLine));
        if let Some((tracepoint, raw)) =
            item.event_index().and_then(|index| item.tracepoint(index)).zip(sample.raw)
        {
            details.extend(super::fields::rows(ids.sample, tracepoint, raw).into_iter().map(Row::Field));
        }
        if let Some(&Traced { flags, instructions, cycles, .. }) = item.traced() {
            (row.flags, row.instructions, row.cycles) = (flags as i32, instructions, cycles);
            (row.branch_type, row.in_transaction) =
                ((flags & KIND_OF_BRANCH) as i32, flags & IN_TRANSACTION != 0);
            let event =
                item.event().filter(|event| event.attr.kind == event_type::SYNTHESIZED).map(|event| {
                    let raw = sample.raw.unwrap_or_default().to_vec().into();
                    Row::TraceEvent(row::TraceEvent { sample_id: ids.sample, kind: event.attr.config, raw })
                });
            details.extend(event);
        }
        let branch = item.traced().filter(|_| self.options.calls).and_then(TracedBranch::of);
        Ok(Some(Unnumbered { row, site, target, stack, details, branch }))
    }
}
