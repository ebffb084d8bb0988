//! From a recording's items to scheduler events. This step runs on every core.

use ferf_data::attr::event_type;
use ferf_data::sideband::Body;
use ferf_data::{Attr, CpuMode, Error, Sample, Stamp, kind, misc, snapshot};
use ferf_profile::{Detail, Location, NameCache, is_meant, printable};
use ferf_session::stack::{Resolver, Stack, TextId};
use ferf_session::tracepoint::{Field, Tracepoint};
use ferf_session::{Filter, Item};
use foldhash::HashMap;

use crate::event::{Event, Kind, SwitchOut};
use crate::model::ClockSample;
use crate::switches::Shown;
use crate::unseen::Awaited;
use crate::{Marker, State};

const CONTEXT_SWITCHES: u64 = 3;
/// Bits of a tracepoint's `common_flags`.
const IN_HARD_INTERRUPT: u64 = 0x08 | 0x40;
const IN_SOFT_INTERRUPT: u64 = 0x10;

/// What the samples of an event tell.
#[derive(Clone, Copy)]
enum Role {
    Ignored,
    /// Each sample stands for these nanoseconds, or else for its period.
    Clock(Option<u64>),
    Switch {
        has_records: bool,
    },
    Wake,
    WakeNew,
    Migrate,
    Account,
    Snapshot,
}

/// An event's role, and those of its fields that are read.
#[derive(Clone)]
struct Format {
    role: Role,
    own: Option<Field>,
    own_name: Option<Field>,
    /// The thread that is woken, moved or accounted for, or that comes next.
    other: Option<Field>,
    other_name: Option<Field>,
    /// A switch's state, a wake-up's flags, a migration's two CPUs, or the time that is accounted for.
    values: [Option<Field>; 2],
}

impl Format {
    fn of(item: &Item, index: usize, clock: Option<&str>) -> Format {
        let role = role(item, index, clock);
        let fields = item.tracepoint(index).map_or(&[][..], |format| format.all_fields());
        let field = |name| fields.iter().find(|field| field.name() == name).cloned();
        let [other, other_name, first, second] = match role {
            Role::Switch { .. } => ["next_pid", "next_comm", "prev_state", ""],
            Role::Migrate => ["pid", "comm", "orig_cpu", "dest_cpu"],
            Role::Account => ["pid", "comm", "runtime", ""],
            _ => ["pid", "comm", "common_flags", ""],
        }
        .map(field);
        Format {
            role,
            own: field("common_pid"),
            own_name: field("prev_comm"),
            other,
            other_name,
            values: [first, second],
        }
    }
}

/// Whether the samples of an event tell of threads' states. `tracepoint` is its format.
pub fn is_of_scheduler(attr: &Attr, tracepoint: Option<&Tracepoint>) -> bool {
    tracepoint.is_some_and(|format| matches!(format.name(), "sched_switch" | "sched_waking" | "sched_wakeup"))
        || snapshot::is_its_event(attr)
        || attr.is_software(CONTEXT_SWITCHES)
}

fn role(item: &Item, index: usize, clock: Option<&str>) -> Role {
    let events = &item.header().events;
    let attr = &events[index].attr;
    let has =
        |name| (0..events.len()).any(|index| item.tracepoint(index).is_some_and(|it| it.name() == name));
    let has_records = item.header().has_switch_records();
    if let Some(format) = item.tracepoint(index) {
        return match format.name() {
            "sched_switch" => Role::Switch { has_records },
            // `sched_wakeup` can fire on the woken thread's CPU, where it says nothing of the waker.
            "sched_wakeup" if has("sched_waking") => Role::Ignored,
            "sched_waking" | "sched_wakeup" => Role::Wake,
            "sched_wakeup_new" => Role::WakeNew,
            "sched_migrate_task" => Role::Migrate,
            "sched_stat_runtime" => Role::Account,
            _ => Role::Ignored,
        };
    }
    // Two events that both tick with the CPU would count its time twice. A hybrid CPU has one for each kind of core.
    let is_chosen =
        |&index: &usize| clock.is_none_or(|clock| is_meant(clock, &printable(&item.event_name(index))));
    let timer = (0..events.len())
        .filter(is_chosen)
        .map(|index| &events[index].attr)
        .find(|attr| attr.interval().is_some());
    let is_timer =
        timer.is_some_and(|timer| (timer.kind, timer.config as u32) == (attr.kind, attr.config as u32));
    match attr.interval() {
        _ if snapshot::is_its_event(attr) => Role::Snapshot,
        _ if attr.is_software(CONTEXT_SWITCHES) && !has("sched_switch") => Role::Switch { has_records },
        Some(interval) if is_timer => Role::Clock((!attr.is_clock()).then_some(interval)),
        _ => Role::Ignored,
    }
}

/// What the kernel's functions in a stack say of a wait or a wake-up.
#[derive(Clone, Copy)]
struct StackHints {
    source: Option<Marker>,
    waits_for_io: bool,
    awaited: Awaited,
    /// A packet to this machine is delivered in a soft interrupt that its sender runs.
    is_own_packet: bool,
}

impl StackHints {
    /// Without the kernel's functions, an uninterruptible wait is taken for I/O.
    const NONE: StackHints =
        StackHints { source: None, waits_for_io: true, awaited: Awaited::Anything, is_own_packet: false };

    /// `names` are those of the kernel's functions, innermost first.
    fn of(names: &[String]) -> StackHints {
        let is_any = |name: &str, parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let has = |parts: &[&str]| names.iter().any(|name| is_any(name, parts));
        // Outside an interrupt's entry are the functions that it happened to interrupt.
        let mut within = names
            .iter()
            .take_while(|name| !is_any(name, &["irq_exit", "asm_", "el1_", "el0_", "do_softirq"]));
        let source = within.find_map(|name| match name {
            name if is_any(name, &["hrtimer_", "process_timeout", "call_timer_fn", "timerfd_tmrproc"]) => {
                Some(Marker::Timer)
            }
            name if is_any(name, &["bio_endio", "blk_", "end_io"]) => Some(Marker::Disk),
            name if is_any(name, &["sock_def_", "net_rx_action", "tcp_", "udp_"]) => Some(Marker::Network),
            _ => None,
        });
        let awaited = if has(&["do_nanosleep"]) {
            Awaited::Timer
        } else if has(&["do_wait", "sigsuspend"]) {
            Awaited::Child
        } else {
            Awaited::Anything
        };
        StackHints {
            source,
            waits_for_io: names.is_empty() || has(&["io_schedule"]),
            awaited,
            is_own_packet: has(&["dev_queue_xmit"]) && !has(&["irq_exit"]),
        }
    }
}

/// What the events are for, which decides what they have.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Threads' states and waits.
    States,
    /// As that, with each sample of the clock. `clock` names its event, if that is not the first that can be one.
    ElapsedTime { detail: Detail, filter: &'a Filter, clock: Option<&'a str> },
    /// A list of switches, with threads' names.
    Switches(Shown),
}

pub struct Decoder<'a> {
    resolver: Resolver<'a>,
    purpose: Purpose<'a>,
    /// By the event's index.
    formats: Vec<Option<Box<Format>>>,
    hints: HashMap<Stack, StackHints>,
    names: NameCache<'a>,
}

impl<'a> Decoder<'a> {
    pub fn new(resolver: Resolver<'a>, purpose: Purpose<'a>) -> Decoder<'a> {
        Decoder {
            names: NameCache::new(resolver.tables()),
            resolver,
            purpose,
            formats: Vec::new(),
            hints: HashMap::default(),
        }
    }

    /// A tracepoint's own address is in the scheduler, and says nothing of where the thread is.
    #[inline]
    fn stack(&mut self, item: &Item, sample: Option<&Sample>) -> Option<Stack> {
        let sample = sample?;
        let has_frames =
            sample.callchain.is_some_and(|chain| chain.len() > 1 || sample.user_registers.is_some());
        let is_tracepoint = item.event().is_some_and(|event| event.attr.kind == event_type::TRACEPOINT);
        (has_frames || !is_tracepoint).then(|| self.resolver.stack(&item.sampled(sample)))
    }

    fn hints(&mut self, stack: Stack) -> StackHints {
        let tables = self.resolver.tables();
        *self.hints.entry(stack).or_insert_with(|| {
            let sites = stack.sites(tables).map(|site| tables.site(site));
            let in_kernel = sites.filter(|site| site.mode == CpuMode::Kernel);
            let names = in_kernel.filter_map(|site| tables.name(site.outermost().function));
            StackHints::of(&Vec::from_iter(names.map(|name| String::from_utf8_lossy(name).into_owned())))
        })
    }

    fn clock_sample(&mut self, item: &Item, sample: &Sample, weight: u64) -> Option<Box<ClockSample>> {
        let Purpose::ElapsedTime { detail, filter, .. } = &self.purpose else { return None };
        let location = Location::of_sample(&mut self.resolver, item, sample, &[], detail);
        Some(Box::new(ClockSample {
            time: sample.stamp.time,
            weight,
            cpu: sample.stamp.cpu,
            // Every wait has a chain, so a sample without one counts as a chain of one frame.
            location: Location { has_chain: detail.stacks, ..location },
            is_filtered: filter.needs_sample() && !filter.passes_code(item, sample.ip),
        }))
    }

    #[inline(always)]
    fn switch_out(&mut self, item: &Item, sample: Option<&Sample>, state: Option<u64>) -> SwitchOut {
        let has_stack = !matches!(self.purpose, Purpose::Switches(Shown { stacks: false, .. }));
        let stack = if has_stack { self.stack(item, sample) } else { None };
        let hints = stack.map_or(StackHints::NONE, |stack| self.hints(stack));
        // A bit above those of the real states also says that the thread could have run on.
        let state_bits = state.map_or(1, |state| state as u8);
        let state = match state_bits {
            0 => State::Runnable,
            0x02 if hints.waits_for_io => State::InIo,
            0x10 | 0x20 => State::Gone,
            _ => State::Asleep,
        };
        SwitchOut {
            is_sample: true,
            state,
            state_bits,
            stack,
            awaited: hints.awaited,
            next: None,
            has_records: false,
        }
    }

    /// `is_idle` says whether the CPU had nothing to run, so that no thread can be the waker.
    #[inline(always)]
    fn wake(&mut self, item: &Item, sample: Option<&Sample>, target: i32, flags: u64, is_idle: bool) -> Kind {
        if let Purpose::Switches(_) = self.purpose {
            return Kind::Wake { target, source: None, stack: None };
        }
        let stack = self.stack(item, sample);
        let mut source = None;
        if flags & (IN_HARD_INTERRUPT | IN_SOFT_INTERRUPT) != 0 || is_idle {
            let hints = stack.map_or(StackHints::NONE, |stack| self.hints(stack));
            if flags & IN_HARD_INTERRUPT != 0 || !hints.is_own_packet {
                source = Some(hints.source.unwrap_or(Marker::Interrupt));
            }
        }
        Kind::Wake { target, source, stack }
    }

    /// `sample` is `None` where there is no more to it than its stamp and its raw data.
    #[inline(always)]
    fn add_sample(
        &mut self,
        item: &Item,
        (Stamp { time, pid, tid, cpu, .. }, raw): (Stamp, &[u8]),
        sample: Option<&Sample>,
        format: &Format,
        events: &mut Vec<Event>,
    ) -> Option<()> {
        let read = |field: &Option<Field>| field.as_ref()?.integer(raw);
        let global_tid = read(&format.own).map(|tid| tid as i32);
        let other = read(&format.other).map(|tid| tid as i32);
        let value = read(&format.values[0]);
        let kind = match format.role {
            Role::Ignored => return None,
            Role::Clock(weight) => {
                Kind::Sampled(self.clock_sample(item, sample?, weight.unwrap_or(sample?.period)))
            }
            Role::Snapshot => Kind::Snapshot { stack: self.stack(item, sample) },
            Role::Switch { has_records } => Kind::SwitchOut(SwitchOut {
                next: other,
                has_records,
                ..self.switch_out(item, sample, value)
            }),
            Role::Wake => self.wake(item, sample, other?, value.unwrap_or(0), global_tid == Some(0)),
            Role::WakeNew => Kind::WakeNew { target: other? },
            Role::Migrate => Kind::Migrate { target: other?, from: value?, to: read(&format.values[1])? },
            Role::Account => Kind::Account { target: other?, nanoseconds: value? },
        };
        let mut name = TextId::default();
        let mut other_name = TextId::default();
        if let Purpose::Switches(shown) = self.purpose
            && (shown.other_threads || matches!(format.role, Role::Switch { .. } | Role::Account))
        {
            let text = |field: &Option<Field>| field.as_ref()?.string(raw);
            // An exiting thread, and one outside the recorder's container, is named only by the tracepoint.
            let is_named = tid > 0 && !item.task.comm.starts_with(b":");
            let own =
                if is_named { item.task.comm } else { text(&format.own_name).unwrap_or(item.task.comm) };
            // Each CPU's idle thread has the id 0, and a name of its own.
            let id = global_tid.unwrap_or(tid);
            name = self.names.intern(if id == 0 { cpu as i32 } else { id }, own);
            if matches!(format.role, Role::Account) && other == global_tid {
                other_name = name;
            } else if shown.other_threads || matches!(format.role, Role::Account) {
                other_name =
                    self.names.intern(other.unwrap_or(0), text(&format.other_name).unwrap_or_default());
            }
        }
        events.push(Event { time, pid, tid, cpu, global_tid, name, other_name, kind });
        Some(())
    }

    fn of_side_band(&mut self, item: &Item) -> Result<Event, Error> {
        let mut stamp = item.stamp()?;
        let has = |bit: u16| item.record.misc & bit != 0;
        let kind = match item.sideband()? {
            Body::Switch { .. } if !has(misc::SWITCH_OUT) => Kind::SwitchIn,
            Body::Switch { .. } => Kind::SwitchOut(SwitchOut::of_record(has(misc::SWITCH_OUT_PREEMPT))),
            Body::Comm { pid, tid, name } => {
                (stamp.pid, stamp.tid) = (pid, tid);
                Kind::Rename { is_exec: has(misc::COMM_EXEC), is_launcher: name == b"perf-exec" }
            }
            Body::Fork(task) => {
                (stamp.pid, stamp.tid) = (task.pid, task.tid);
                Kind::Fork { parent_pid: task.parent_pid, parent_tid: task.parent_tid }
            }
            Body::Exit(task) => {
                (stamp.pid, stamp.tid) = (task.pid, task.tid);
                Kind::Exit
            }
            Body::Lost { .. } => Kind::Lost,
            _ => Kind::Other,
        };
        let mut event = Event::new(&stamp, kind);
        if let Purpose::Switches(_) = self.purpose {
            event.name = self.names.intern(stamp.tid, item.task.comm);
        }
        Ok(event)
    }
}

impl ferf_profile::Decoder for Decoder<'_> {
    type Event = Event;
    const KINDS: &'static [u32] = &[
        kind::SWITCH,
        kind::SWITCH_CPU_WIDE,
        kind::LOST,
        kind::COMM,
        kind::FORK,
        kind::EXIT,
        kind::MMAP,
        kind::MMAP2,
    ];

    #[inline]
    fn decode(&mut self, item: &Item, events: &mut Vec<Event>) -> Result<(), Error> {
        if !item.is_sample() {
            events.push(self.of_side_band(item)?);
            return Ok(());
        }
        let index = item.event_index().unwrap_or_default();
        if self.formats.len() <= index {
            self.formats.resize(index + 1, None);
        }
        let clock = if let Purpose::ElapsedTime { clock, .. } = self.purpose { clock } else { None };
        let format = self.formats[index].take().unwrap_or_else(|| Box::new(Format::of(item, index, clock)));
        let added = match item.bare_tracepoint() {
            Some(parts) => Ok(self.add_sample(item, parts, None, &format, events)),
            None => item.with_sample(|sample| {
                self.add_sample(
                    item,
                    (sample.stamp, sample.raw.unwrap_or_default()),
                    Some(sample),
                    &format,
                    events,
                )
            }),
        };
        self.formats[index] = Some(format);
        added.map(drop)
    }
}
