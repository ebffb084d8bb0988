//! The part of `script` that runs on every core: from a selected item to its text.

use ferf_data::sideband::Body;
use ferf_data::{Sample, is_same_name, kind};
use ferf_session::stack::{self, Engine, Frame, Sampled};
use ferf_session::{Item, Render};

use crate::Error;
use crate::branches::BranchWriter;
use crate::calls::IndentWriter;
use crate::columns::{self, Column};
use crate::dump;
use crate::fields::{Field, Fields};
use crate::frames::FrameWriter;
use crate::instructions::InstructionWriter;
use crate::operations::{Label, OperationWriters};
use crate::payloads::PayloadTexts;
use crate::select::{Layout, Note, Outcome, Selector};
use crate::settings::Style;
use crate::start::{RecentStarts, put_start, shown_stamp};
use crate::values::{put_bpf_output, put_branches, put_registers};
use ferf_text::header::{Described, has_text};
use ferf_text::{Put, memory, padded_hex, page_size, put, sideband, trace};

/// An event's columns, and what they were compiled from. A pipe can rename an event at any time.
struct Compiled {
    layout: Layout,
    recorded_name: Vec<u8>,
    starts: Box<RecentStarts>,
    columns: Vec<Column>,
    branches: Option<Box<BranchWriter>>,
    label: Option<Label>,
}

impl Compiled {
    #[cold]
    fn new(item: &Item, index: usize, layout: Layout, operations: &mut OperationWriters) -> Compiled {
        let event = &item.header().events[index];
        let columns = columns::compile(event, &item.event_name(index), layout);
        let branches = BranchWriter::new(event, &columns, layout.fields).map(Box::new);
        let label = item.traced().and_then(|_| operations.label(event, &columns, layout.fields));
        Compiled {
            layout,
            recorded_name: event.name.clone().unwrap_or_default(),
            starts: Box::default(),
            columns,
            branches,
            label,
        }
    }
}

pub struct Renderer<'a> {
    /// By event index.
    compiled: Vec<Option<Compiled>>,
    writer: SampleWriter<'a>,
    operations: OperationWriters,
    joins_deferred_frames: bool,
}

struct SampleWriter<'a> {
    style: &'a Style,
    frames: FrameWriter<'a>,
    sources: memory::DataSourceTexts,
    flags: trace::FlagsColumn,
    indents: IndentWriter,
    instructions: InstructionWriter,
    payloads: PayloadTexts,
    most_frames: usize,
    stack: Vec<Frame>,
}

impl<'a> Renderer<'a> {
    pub fn new(style: &'a Style, engine: &'a Engine, joins_deferred_frames: bool) -> Self {
        let writer = SampleWriter {
            style,
            frames: FrameWriter::new(engine),
            sources: Default::default(),
            flags: trace::FlagsColumn::default(),
            indents: IndentWriter::default(),
            instructions: InstructionWriter::default(),
            payloads: PayloadTexts::default(),
            most_frames: engine.policy().max_frames,
            stack: Vec::new(),
        };
        Renderer {
            compiled: Vec::new(),
            writer,
            operations: OperationWriters::default(),
            joins_deferred_frames,
        }
    }

    #[inline]
    fn put_sample(&mut self, out: &mut Vec<u8>, item: &Item, note: &Note) -> Result<(), Error> {
        let index = item.event_index().unwrap_or_default();
        let event = &item.header().events[index];
        if self.compiled.len() <= index {
            self.compiled.resize_with(index + 1, || None);
        }
        let compiled = match &mut self.compiled[index] {
            // The events that a decoder makes up are never renamed.
            Some(compiled)
                if compiled.layout == note.layout
                    && (compiled.label.is_some()
                        || is_same_name(
                            &compiled.recorded_name,
                            event.name.as_deref().unwrap_or_default(),
                        )) =>
            {
                compiled
            }
            stale => stale.insert(Compiled::new(item, index, note.layout, &mut self.operations)),
        };
        if let Some((writer, traced)) = compiled.branches.as_mut().zip(item.traced()) {
            writer.put(out, (item, traced, note), &mut self.writer.frames, self.writer.style);
        } else if let Some((label, traced)) = compiled.label.as_mut().zip(item.traced()) {
            self.operations.put(out, label, (item, traced, note), &mut self.writer.frames, self.writer.style);
        } else {
            item.with_sample(|sample| {
                if sample.callchain.is_some() {
                    self.writer.frames.resolver.prefetch(&item.task, item.sampled(sample).leaf());
                }
                compiled.starts.put(out, item, &sample.stamp, note, self.writer.style);
                for column in &compiled.columns {
                    self.writer.put_column(out, column, item, sample, note);
                }
            })?;
        }
        out.push(b'\n');
        if let Some(rare) = &note.rare {
            out.put(&rare.text);
        }
        Ok(())
    }

    fn put_sideband(&mut self, out: &mut Vec<u8>, item: &Item, note: &Note) -> Result<(), Error> {
        let (style, body) = (self.writer.style, item.sideband()?);
        if item.record.is_from_kernel() {
            put_start(out, item, &shown_stamp(item, &body)?, note, style);
        }
        match (&body, &note.rare) {
            (&Body::DeferredCallchain { cookie, frames }, _) if !self.joins_deferred_frames => {
                put!(out, "DEFERRED CALLCHAIN [cookie: {cookie:x}]");
                if note.layout.fields.has(Field::Ip) {
                    self.writer.stack.clear();
                    stack::read_chain(frames.iter(), &mut self.writer.stack);
                    self.writer.stack.truncate(self.writer.most_frames);
                    self.writer.put_code(out, item, 0, true, None, note);
                }
                out.push(b'\n');
            }
            (&Body::Feature { id, .. }, _) if !style.dump && has_text(id as u32) => {
                let described =
                    Described { header: item.header(), tracepoint: &|index| item.tracepoint(index) };
                described.put_feature_or_hint(out, id as u32, style.full_header);
            }
            (Body::Feature { .. }, _) => {}
            (Body::TraceError(error), _) => trace::put_error(out, error),
            (Body::StatRound { .. }, Some(rare)) => out.put(&rare.text),
            (Body::Exit(_), _) if style.dump => {
                sideband::put_record(out, item, &body);
                sideband::put_details(out, item, &body);
            }
            _ => sideband::put_record(out, item, &body),
        }
        Ok(())
    }
}

impl SampleWriter<'_> {
    #[inline]
    fn put_column(&mut self, out: &mut Vec<u8>, column: &Column, item: &Item, sample: &Sample, note: &Note) {
        let (fields, task) = (note.layout.fields, &item.task);
        match *column {
            Column::Period => {
                out.put_unsigned(sample.period, 10, b' ');
                out.push(b' ');
            }
            Column::Text(ref text) => out.put(text),
            Column::Flags => self.flags.put(out, item.traced().map_or(0, |traced| traced.flags)),
            Column::CallIndent => self.indents.put(out, item, note, self.style),
            Column::Synth(kind) => trace::put_event(out, kind, sample.raw.unwrap_or_default()),
            Column::Instruction => self.instructions.put(out, item, sample.ip, fields),
            Column::Ipc => {
                if let Some(traced) = item.traced() {
                    trace::put_ipc(out, traced)
                }
            }
            Column::LateSourceLine if sample.callchain.is_some() && !self.style.hides_stacks => {}
            Column::LateSourceLine => {
                let mapped = task.locate(item.record.cpu_mode(), sample.ip);
                self.frames.put_details(out, &mapped, Fields::of(&[Field::SourceLine]), self.style);
            }
            Column::Trace => {
                let event = item.event_index().unwrap_or_default();
                if let Some((raw, format)) = sample.raw.zip(item.tracepoint(event)) {
                    self.payloads.put(out, event, format, raw, task);
                }
            }
            Column::Addr { named: false } => out.put(&padded_hex(sample.addr)),
            Column::Addr { named: true } => {
                let mapped = task.locate_on_either_side(item.record.cpu_mode(), sample.addr);
                let mut fields = fields;
                fields.set(Field::SourceLine, false);
                self.frames.put_address(out, &mapped, fields, self.style);
            }
            Column::DataSource => {
                out.put_left(self.sources.get(sample.data_source), note.data_source_width.into())
            }
            Column::Weight => out.put_unsigned(sample.weight, 16, b' '),
            Column::InstructionLatency => out.put_unsigned(sample.instruction_latency.into(), 16, b' '),
            Column::RetireLatency => out.put_unsigned(sample.weight3.into(), 16, b' '),
            Column::Cgroup => {
                out.push(b' ');
                out.put(item.cgroup().unwrap_or(b"unknown"));
            }
            Column::Code => {
                if !self.style.hides_stacks {
                    if self.frames.put_chain(out, item, sample, fields, self.style) {
                        return;
                    }
                    let stitched = note.rare.as_ref().map_or(&[][..], |rare| &rare.stitched);
                    self.frames
                        .resolver
                        .frames(&Sampled { stitched, ..item.sampled(sample) }, &mut self.stack);
                }
                self.put_code(
                    out,
                    item,
                    sample.ip,
                    sample.callchain.is_some(),
                    item.pending_cookie(sample),
                    note,
                );
            }
            Column::InterruptRegs => {
                sample.interrupt_registers.iter().for_each(|dump| put_registers(out, dump, task.arch()))
            }
            Column::UserRegs => {
                sample.user_registers.iter().for_each(|dump| put_registers(out, dump, task.arch()))
            }
            Column::Branches(form) => {
                sample
                    .branches
                    .iter()
                    .for_each(|stack| put_branches(out, item, stack, form, fields, self.style));
            }
            Column::BpfOutput => put_bpf_output(out, sample.raw.unwrap_or_default()),
            Column::PhysicalAddr => out.put(&padded_hex(sample.physical_addr)),
            Column::DataPageSize => put!(out, " {}", page_size(sample.data_page_size)),
            Column::CodePageSize => put!(out, " {}", page_size(sample.code_page_size)),
        }
    }

    /// The frames in `self.stack`, each on a line, or else `ip` within this line.
    #[inline]
    fn put_code(
        &mut self,
        out: &mut Vec<u8>,
        item: &Item,
        ip: u64,
        has_stack: bool,
        cookie: Option<u64>,
        note: &Note,
    ) {
        if has_stack && !self.style.hides_stacks {
            out.push(b'\n');
            self.frames.put_stack(out, item, &self.stack, cookie, note.layout.fields, self.style);
        } else {
            let mut fields = note.layout.fields;
            if fields.has(Field::SourceLine)
                && item.event().is_some_and(|event| event.attr.samples_every_branch())
            {
                fields.set(Field::SourceLine, false);
            }
            out.push(b' ');
            self.frames.put_sampled(
                out,
                &item.task,
                Frame::instruction(item.record.cpu_mode(), ip),
                fields,
                self.style,
            );
        }
    }
}

impl Render<Selector<'_>> for Renderer<'_> {
    type Output = Vec<u8>;

    #[inline]
    fn render(&mut self, item: &Item, note: &Note, out: &mut Vec<u8>) -> Result<(), Error> {
        if let Some(rare) = &note.rare {
            out.put(&rare.preface);
        }
        if !self.writer.style.dump {
            return self.put_line(out, item, note);
        }
        dump::put_item(out, item, note.outcome, self.writer.style)?;
        self.put_line(out, item, note)?;
        if item.is_sample() && item.is_first_of_record() {
            dump::put_sampled(out, item, item.sample()?.aux);
        }
        Ok(())
    }

    fn needs_symbols(&self, note: &Note) -> bool {
        let fields = note.layout.fields;
        matches!(note.outcome, Outcome::Shown) && fields.has(Field::Ip) && fields.has(Field::Sym)
    }
}

impl Renderer<'_> {
    #[inline]
    fn put_line(&mut self, out: &mut Vec<u8>, item: &Item, note: &Note) -> Result<(), Error> {
        match note.outcome {
            Outcome::Shown if item.record.kind == kind::SAMPLE => self.put_sample(out, item, note),
            Outcome::Shown => self.put_sideband(out, item, note),
            _ => Ok(()),
        }
    }
}
