//! From a recording's items to scheduler events. This step runs on every core.

use ferf_data::attr::{event_type, flag};
use ferf_data::sideband::Body;
use ferf_data::{Attr, CpuMode, Error, Sample, kind, misc, snapshot};
use ferf_profile::{Detail, Location, is_meant, printable};
use ferf_session::stack::{Resolver, Stack};
use ferf_session::tracepoint::{Field, Tracepoint};
use ferf_session::{Filter, Item};
use foldhash::HashMap;

use crate::model::ClockSample;
use crate::unseen::Awaited;
use crate::{Marker, State};

const CONTEXT_SWITCHES: u64 = 3;
/// Bits of a tracepoint's `common_flags`.
const IN_HARD_INTERRUPT: u64 = 0x08 | 0x40;
const IN_SOFT_INTERRUPT: u64 = 0x10;

/// Something that the scheduler did, or that shows what a thread was doing.
#[derive(Clone, Copy)]
pub struct Event {
    pub time: u64,
    pub pid: i32,
    pub tid: i32,
    pub cpu: u32,
    /// The thread's id as tracepoints have it, which differs from `tid` in a container.
    pub global_tid: Option<i32>,
    pub kind: Kind,
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// A sample of the clock. It is there only if elapsed time is shown.
    Sampled(Option<ClockSample>),
    SwitchOut(SwitchOut),
    SwitchIn,
    /// The thread, or a `source` that interrupted it, wakes the thread with this global id.
    Wake {
        target: i32,
        source: Option<Marker>,
        stack: Option<Stack>,
    },
    /// The stack of a blocked thread.
    Snapshot {
        stack: Option<Stack>,
    },
    Fork {
        parent: i32,
    },
    Rename {
        is_exec: bool,
        is_launcher: bool,
    },
    Exit,
    Lost,
    /// A record that tells nothing but that the recording goes on.
    Other,
}

/// A thread leaves the CPU. A sample says where; the switch record that follows it does not.
#[derive(Clone, Copy)]
pub struct SwitchOut {
    pub is_sample: bool,
    pub state: Option<State>,
    pub stack: Option<Stack>,
    pub awaited: Awaited,
    /// The global id of the thread that comes next, unless a switch record will tell of it.
    pub next: Option<i32>,
}

/// What the samples of an event tell.
#[derive(Clone)]
enum Role {
    Ignored,
    /// Each sample stands for these nanoseconds, or else for its period.
    Clock(Option<u64>),
    Switch {
        own: Option<Field>,
        state: Option<Field>,
        next: Option<Field>,
    },
    Wake {
        own: Option<Field>,
        flags: Option<Field>,
        target: Field,
    },
    Snapshot,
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
    if let Some(format) = item.tracepoint(index) {
        let field = |name| format.all_fields().iter().find(|field| field.name() == name).cloned();
        let own = field("common_pid");
        return match (format.name(), field("pid")) {
            ("sched_switch", _) => {
                let has_records = events.iter().any(|event| event.attr.has(flag::CONTEXT_SWITCH));
                let next = if has_records { None } else { field("next_pid") };
                Role::Switch { own, state: field("prev_state"), next }
            }
            // `sched_wakeup` can fire on the woken thread's CPU, where it says nothing of the waker.
            ("sched_wakeup", _) if has("sched_waking") => Role::Ignored,
            ("sched_waking" | "sched_wakeup", Some(target)) => {
                Role::Wake { own, flags: field("common_flags"), target }
            }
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
        _ if attr.is_software(CONTEXT_SWITCHES) && !has("sched_switch") => {
            Role::Switch { own: None, state: None, next: None }
        }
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

/// What is needed to keep the samples of the clock.
#[derive(Clone, Copy)]
pub struct Keeping<'a> {
    pub detail: Detail,
    pub filter: &'a Filter,
}

pub struct Decoder<'a> {
    resolver: Resolver<'a>,
    /// The name of the event that tells the running time, if not the first that can.
    clock: Option<&'a str>,
    keeping: Option<Keeping<'a>>,
    /// By the event's index.
    roles: Vec<Option<Role>>,
    hints: HashMap<Option<Stack>, StackHints>,
}

impl<'a> Decoder<'a> {
    pub fn new(resolver: Resolver<'a>, clock: Option<&'a str>, keeping: Option<Keeping<'a>>) -> Decoder<'a> {
        Decoder { resolver, clock, keeping, roles: Vec::new(), hints: HashMap::default() }
    }

    /// A tracepoint's own address is in the scheduler, and says nothing of where the thread is.
    fn stack(&mut self, item: &Item, sample: &Sample) -> Option<Stack> {
        let has_frames =
            sample.callchain.is_some_and(|chain| chain.len() > 1 || sample.user_registers.is_some());
        let is_tracepoint = item.event().is_some_and(|event| event.attr.kind == event_type::TRACEPOINT);
        (has_frames || !is_tracepoint).then(|| self.resolver.stack(&item.sampled(sample)))
    }

    fn hints(&mut self, stack: Option<Stack>) -> StackHints {
        let tables = self.resolver.tables();
        *self.hints.entry(stack).or_insert_with(|| {
            let sites = stack.into_iter().flat_map(|stack| stack.sites(tables)).map(|site| tables.site(site));
            let in_kernel = sites.filter(|site| site.mode == CpuMode::Kernel);
            let names = in_kernel.filter_map(|site| tables.name(site.outermost().function));
            StackHints::of(&Vec::from_iter(names.map(|name| String::from_utf8_lossy(name).into_owned())))
        })
    }

    fn clock_sample(&mut self, item: &Item, sample: &Sample, weight: u64) -> Option<ClockSample> {
        let Keeping { detail, filter } = self.keeping.as_ref()?;
        let location = Location::of_sample(&mut self.resolver, item, sample, &[], detail);
        Some(ClockSample {
            time: sample.stamp.time,
            weight,
            cpu: sample.stamp.cpu,
            // Every wait has a chain, so a sample without one counts as a chain of one frame.
            location: Location { has_chain: detail.stacks, ..location },
            is_filtered: filter.needs_sample() && !filter.passes_code(item, sample.ip),
        })
    }

    fn of_sample(&mut self, item: &Item, sample: &Sample, role: &Role) -> Option<Event> {
        let raw = sample.raw.unwrap_or_default();
        let read = |field: &Option<Field>| field.as_ref()?.integer(raw);
        let mut global_tid = None;
        let kind = match role {
            Role::Ignored => return None,
            Role::Clock(weight) => {
                Kind::Sampled(self.clock_sample(item, sample, weight.unwrap_or(sample.period)))
            }
            Role::Snapshot => Kind::Snapshot { stack: self.stack(item, sample) },
            Role::Switch { own, state, next } => {
                global_tid = read(own).map(|tid| tid as i32);
                let stack = self.stack(item, sample);
                let hints = self.hints(stack);
                // The state is 0, or a bit above those of the real states, if the thread could have run on.
                let state = read(state).map(|state| match state & 0xff {
                    0 => State::Runnable,
                    0x02 if hints.waits_for_io => State::InIo,
                    0x10 | 0x20 => State::Gone,
                    _ => State::Asleep,
                });
                let next = read(next).map(|tid| tid as i32);
                Kind::SwitchOut(SwitchOut { is_sample: true, state, stack, awaited: hints.awaited, next })
            }
            Role::Wake { own, flags, target } => {
                global_tid = read(own).map(|tid| tid as i32);
                let stack = self.stack(item, sample);
                let flags = read(flags).unwrap_or(0);
                let mut source = None;
                if flags & (IN_HARD_INTERRUPT | IN_SOFT_INTERRUPT) != 0 || global_tid == Some(0) {
                    let hints = self.hints(stack);
                    if flags & IN_HARD_INTERRUPT != 0 || !hints.is_own_packet {
                        source = Some(hints.source.unwrap_or(Marker::Interrupt));
                    }
                }
                Kind::Wake { target: target.integer(raw)? as i32, source, stack }
            }
        };
        let stamp = &sample.stamp;
        Some(Event { time: stamp.time, pid: stamp.pid, tid: stamp.tid, cpu: stamp.cpu, global_tid, kind })
    }
}

fn of_side_band(item: &Item) -> Result<Event, Error> {
    let stamp = item.stamp()?;
    let has = |bit: u16| item.record.misc & bit != 0;
    let (pid, tid, kind) = match item.sideband()? {
        Body::Switch { .. } if !has(misc::SWITCH_OUT) => (stamp.pid, stamp.tid, Kind::SwitchIn),
        Body::Switch { .. } => {
            let state = Some(if has(misc::SWITCH_OUT_PREEMPT) { State::Runnable } else { State::Asleep });
            let out =
                SwitchOut { is_sample: false, state, stack: None, awaited: Awaited::Anything, next: None };
            (stamp.pid, stamp.tid, Kind::SwitchOut(out))
        }
        Body::Comm { pid, tid, name } => {
            (pid, tid, Kind::Rename { is_exec: has(misc::COMM_EXEC), is_launcher: name == b"perf-exec" })
        }
        Body::Fork(task) => (task.pid, task.tid, Kind::Fork { parent: task.parent_tid }),
        Body::Exit(task) => (task.pid, task.tid, Kind::Exit),
        Body::Lost { .. } => (stamp.pid, stamp.tid, Kind::Lost),
        _ => (stamp.pid, stamp.tid, Kind::Other),
    };
    Ok(Event { time: stamp.time, pid, tid, cpu: stamp.cpu, global_tid: None, kind })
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
            events.push(of_side_band(item)?);
            return Ok(());
        }
        let index = item.event_index().unwrap_or_default();
        let mut roles = std::mem::take(&mut self.roles);
        if roles.len() <= index {
            roles.resize(index + 1, None);
        }
        let role = roles[index].get_or_insert_with(|| role(item, index, self.clock));
        let event = item.with_sample(|sample| self.of_sample(item, sample, role));
        self.roles = roles;
        events.extend(event?);
        Ok(())
    }
}
