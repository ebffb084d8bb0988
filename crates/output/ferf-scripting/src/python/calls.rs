//! The consumer that turns items into calls of a script's handlers.

use std::convert::Infallible;

use ferf_data::attr::event_type;
use ferf_data::sideband::{Body, TraceError};
use ferf_data::{Error, kind, misc};
use ferf_export::{Emitter, Outlet, Resolver, Row, Sequencer, Table, Value};
use ferf_session::stack::Engine;
use ferf_session::{Item, Render, Select};

use super::pickle::{CallLists, Pickle};
use super::process::Wishes;
use super::sample::SampleWriter;
use super::tracepoint;

/// The command's own choice of items, by its filters and options.
pub trait Choose: Select {
    /// Whether an item with this note would be printed, were there no script.
    fn shows(note: &Self::Note) -> bool;

    fn passes_cpu(&self, cpu: u32) -> bool;
}

pub struct Note<N> {
    /// A side-band line that `--show-*-events` asks for.
    line: Option<N>,
    rows: Option<ferf_export::Note>,
    is_call: bool,
    /// It is its tracepoint's first sample.
    introduces: bool,
}

/// Chooses what the script gets.
pub struct Chooser<'a, S> {
    pub selector: S,
    pub wishes: &'a Wishes,
    /// For a script that wants tables.
    pub sequencer: Option<Sequencer>,
    /// By event index: whether a handler takes the event, once it has had a sample.
    pub is_handled: Vec<Option<bool>>,
}

fn sideband_handler(kind: u32) -> Option<&'static str> {
    match kind {
        kind::SWITCH | kind::SWITCH_CPU_WIDE => Some("context_switch"),
        kind::AUXTRACE_ERROR => Some("auxtrace_error"),
        kind::THROTTLE => Some("throttle"),
        kind::UNTHROTTLE => Some("unthrottle"),
        _ => None,
    }
}

impl<S: Choose> Select for Chooser<'_, S> {
    type Note = Note<S::Note>;
    type Error = S::Error;

    fn select(&mut self, item: &Item) -> Result<Option<Self::Note>, S::Error> {
        let (wishes, kind) = (self.wishes, item.record.kind);
        let mut note = Note { line: None, rows: None, is_call: false, introduces: false };
        let shown = self.selector.select(item)?.filter(S::shows);
        let is_switch = matches!(kind, kind::SWITCH | kind::SWITCH_CPU_WIDE);
        let is_wanted = if item.is_sample() {
            shown.is_some()
        } else {
            !is_switch || self.selector.passes_cpu(item.stamp()?.cpu)
        };
        if let Some(sequencer) = &mut self.sequencer {
            note.rows = sequencer.select(item, is_wanted)?;
        }

        if !item.is_sample() {
            note.line = shown.filter(|_| kind != kind::AUXTRACE_ERROR);
            note.is_call = is_wanted
                && !(is_switch && wishes.tables)
                && sideband_handler(kind).and_then(|name| wishes.handler(name)).is_some();
        } else if let Some(index) = item.event_index().filter(|_| is_wanted) {
            self.is_handled.resize(self.is_handled.len().max(index + 1), None);
            note.introduces = self.is_handled[index].is_none();
            note.is_call = *self.is_handled[index].get_or_insert_with(|| match item.tracepoint(index) {
                Some(format) => tracepoint::is_handled(format, wishes),
                None if item.header().events[index].attr.kind == event_type::TRACEPOINT => false,
                None => !wishes.tables && wishes.handler("process_event").is_some(),
            });
        }
        Ok((note.is_call || note.line.is_some() || note.rows.is_some()).then_some(note))
    }
}

/// One batch's calls. Those of table callbacks are made later, in order, because their ids count up.
#[derive(Default)]
pub struct Calls {
    ready: Pickle,
    rows: ferf_export::Batch,
    items: Vec<ItemCalls>,
}

/// What one item adds to [`Calls`].
struct ItemCalls {
    has_rows: bool,
    /// Of its calls in [`Calls::ready`], in bytes.
    length: usize,
}

pub struct CallWriter<'a, R> {
    pub wishes: &'a Wishes,
    pub samples: SampleWriter<'a>,
    pub lines: R,
    pub resolver: Resolver<'a>,
}

impl<S: Choose, R: Render<S, Output = Vec<u8>>> Render<Chooser<'_, S>> for CallWriter<'_, R> {
    type Output = Calls;

    fn render(&mut self, item: &Item, note: &Note<S::Note>, calls: &mut Calls) -> Result<(), S::Error> {
        let start = calls.ready.0.len();
        if let Some(rows) = &note.rows {
            self.resolver.resolve(item, rows, &mut calls.rows)?;
        }
        if note.is_call && item.is_sample() {
            self.put_sample(&mut calls.ready, item, note.introduces)?;
        } else if note.is_call {
            put_sideband(&mut calls.ready, item)?;
        }
        if let Some(line) = &note.line {
            // It goes through the script, to keep its place among what the script prints.
            let mut text = Vec::new();
            self.lines.render(item, line, &mut text)?;
            calls.ready.call("", |out| out.text(&text), Pickle::none);
        }
        calls.items.push(ItemCalls { has_rows: note.rows.is_some(), length: calls.ready.0.len() - start });
        Ok(())
    }
}

impl<R> CallWriter<'_, R> {
    fn put_sample(&mut self, out: &mut Pickle, item: &Item, introduces: bool) -> Result<(), Error> {
        let (sample, wishes) = (item.sample()?, self.wishes);
        let format = item.event_index().and_then(|index| item.tracepoint(index));
        let source =
            wishes.source_lines.then(|| item.task.locate(item.record.cpu_mode(), sample.ip).source_line());
        let mut context = Pickle::default();
        context.tuple(|out| {
            tracepoint::put_context(out, format, &sample);
            match wishes.instructions.then(|| item.instruction(sample.ip)).flatten() {
                Some(instruction) => out.bytes(instruction.bytes()),
                None => out.none(),
            };
            match source {
                Some(Some(source)) => out.text(source.file).int(source.line),
                Some(None) => out.none().int(0),
                None => out,
            }
        });
        match format {
            Some(format) => {
                if introduces {
                    tracepoint::put_definitions(out, format, wishes);
                }
                let (handler, _) = tracepoint::choose(&tracepoint::handler_name(format), wishes);
                out.call(
                    &handler,
                    |out| tracepoint::put_arguments(out, &mut self.samples, (item, &sample, format), wishes),
                    |out| out.raw(&context.0),
                )
            }
            None => out.call(
                "process_event",
                |out| self.samples.put_sample(out, item, &sample, false),
                |out| out.raw(&context.0),
            ),
        };
        Ok(())
    }
}

fn put_sideband(out: &mut Pickle, item: &Item) -> Result<(), Error> {
    let (stamp, body) = (item.stamp()?, item.sideband()?);
    let has = |bits: u16| item.record.misc & bits == bits;
    out.call(
        sideband_handler(item.record.kind).unwrap_or_default(),
        |out| match body {
            Body::TraceError(TraceError { kind, code, cpu, pid, tid, ip, time, message }) => {
                out.int(kind).int(code).int(cpu).int(pid).int(tid).int(ip).int(time).text(message);
                // The last two name a guest and its CPU.
                out.int(item.record.misc & 7).int(0).int(0)
            }
            Body::Throttle { time, id, stream_id } => {
                out.int(time).int(id).int(stream_id).int(stamp.cpu as i32).int(stamp.pid).int(stamp.tid)
            }
            _ => {
                const HOST: i32 = -1;
                let (pid, tid) =
                    if let Body::Switch { other: Some(other) } = body { other } else { (-1, -1) };
                out.int(stamp.time)
                    .int(stamp.cpu as i32)
                    .int(stamp.pid)
                    .int(stamp.tid)
                    .int(pid)
                    .int(tid)
                    .int(HOST);
                // The last two name a guest and its CPU.
                out.bool(has(misc::SWITCH_OUT))
                    .bool(has(misc::SWITCH_OUT | misc::SWITCH_OUT_PREEMPT))
                    .int(0)
                    .int(-1)
            }
        },
        Pickle::none,
    );
    Ok(())
}

/// Makes a call of each row whose table the script has a callback for.
struct Callbacks<'a> {
    lists: &'a mut CallLists,
    wanted: &'a [bool],
}

impl Outlet for Callbacks<'_> {
    type Error = Infallible;

    fn put(&mut self, row: &Row) -> Result<(), Infallible> {
        if self.wanted[row.table() as usize] {
            row.with_values(|values| {
                self.lists.add(|out| {
                    out.call(
                        row.table().callback(),
                        |out| {
                            values.iter().fold(out, |out, value| match *value {
                                Value::Integer(number) => out.int(number),
                                Value::Text(raw) if row.table() == Table::TraceEvent => out.bytes(raw),
                                Value::Text(text) => out.text(text),
                                Value::Null => out.text(b""),
                            })
                        },
                        Pickle::none,
                    )
                });
            });
        }
        Ok(())
    }
}

/// Puts each batch's calls in order.
pub struct Messages {
    emitter: Emitter,
    /// By table.
    wanted: Vec<bool>,
    lists: CallLists,
}

impl Messages {
    pub fn new(wishes: &Wishes, engine: &Engine) -> Messages {
        let wanted =
            Table::ALL.iter().map(|table| wishes.tables && wishes.handler(table.callback()).is_some());
        Messages {
            emitter: Emitter::new(engine.tables()),
            wanted: wanted.collect(),
            lists: CallLists::default(),
        }
    }

    /// The calls that follow those of all batches.
    pub fn last(&mut self) -> &[u8] {
        self.lists.clear();
        let Ok(()) = self.emitter.finish(&mut Callbacks { lists: &mut self.lists, wanted: &self.wanted });
        self.lists.finish()
    }

    /// Leaves `calls` empty.
    pub fn of(&mut self, calls: &mut Calls) -> &[u8] {
        self.lists.clear();
        let mut callbacks = Callbacks { lists: &mut self.lists, wanted: &self.wanted };
        let Ok(()) = self.emitter.begin(&mut callbacks);
        let mut start = 0;
        // Each run ends with an item that has calls of its own, which follow its rows.
        for run in calls.items.split_inclusive(|item| item.length != 0) {
            let with_rows = run.iter().filter(|item| item.has_rows).count();
            let Ok(()) = self.emitter.emit(&mut calls.rows, with_rows, &mut callbacks);
            let end = start + run[run.len() - 1].length;
            callbacks.lists.add(|out| out.raw(&calls.ready.0[start..end]));
            start = end;
        }
        calls.items.clear();
        calls.ready.0.clear();
        self.lists.finish()
    }
}
