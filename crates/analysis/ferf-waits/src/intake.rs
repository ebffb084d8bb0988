//! From a recording's items to what happened to its threads. This step runs on every core.

use ferf_data::attr::{event_type, flag};
use ferf_data::sideband::Body;
use ferf_data::{CpuMode, Error, Sample, context, kind, misc, snapshot};
use ferf_session::stack::{AddressKind, Frame, Interner, Resolver};
use ferf_session::tracepoint::Field;
use ferf_session::{Item, Render, Select};
use foldhash::HashMap;

use crate::unseen::Awaited;
use crate::{Marker, State};

const CONTEXT_SWITCHES: u64 = 3;
/// Bits of a tracepoint's `common_flags`.
const IN_HARD_INTERRUPT: u64 = 0x08 | 0x40;
const IN_SOFT_INTERRUPT: u64 = 0x10;

/// Stands for a call chain. 0 is the empty one.
pub type Chain = u32;
pub type Chains = Interner<Box<[u64]>>;

pub struct Happening {
    pub time: u64,
    pub pid: i32,
    pub tid: i32,
    pub cpu: u32,
    /// The thread's id as tracepoints have it, which differs from `tid` in a container.
    pub global_tid: Option<i32>,
    pub what: What,
}

pub enum What {
    /// A sample of the clock, which stands for this many nanoseconds.
    Tick {
        chain: Chain,
        weight: u64,
    },
    /// The thread leaves the CPU. A sample says where; the switch record that follows it does not.
    Leave {
        state: Option<State>,
        chain: Option<Chain>,
        next: Option<i32>,
        awaited: Awaited,
    },
    Enter,
    /// The thread, or a `source` that interrupted it, wakes the thread with this global id.
    Wake {
        target: i32,
        source: Option<Marker>,
        chain: Chain,
    },
    /// The stack of a blocked thread.
    Snapshot {
        chain: Chain,
    },
    Fork {
        parent: i32,
    },
    Named {
        name: Box<[u8]>,
        is_exec: bool,
    },
    Exit,
    Lost,
    /// A record that is needed to name addresses and threads: its kind, its misc bits and its body.
    Sideband(u32, u16, Box<[u8]>),
}

#[derive(Clone)]
enum Role {
    Ignored,
    /// Each sample stands for its period, or for this.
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
                Role::Switch {
                    own,
                    state: field("prev_state"),
                    next: field("next_pid").filter(|_| !has_records),
                }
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
    let is_meant = |name: &[u8]| clock.is_none_or(|clock| String::from_utf8_lossy(name).contains(clock));
    let chosen = events.iter().filter(|event| is_meant(event.name.as_deref().unwrap_or_default()));
    let timer = chosen.map(|event| &event.attr).find(|attr| attr.interval().is_some());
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

/// Passes on the items that [`Reader`] has a use for.
pub struct Chooser;

impl Select for Chooser {
    type Note = ();
    type Error = Error;

    #[inline]
    fn select(&mut self, item: &Item) -> Result<Option<()>, Error> {
        let is_of_threads = matches!(item.record.kind, kind::SWITCH | kind::SWITCH_CPU_WIDE | kind::LOST);
        Ok((item.is_sample() || is_of_threads || is_needed_for_names(item.record.kind)).then_some(()))
    }

    fn is_alike_for_event(&self, (): &()) -> bool {
        true
    }
}

fn is_needed_for_names(kind: u32) -> bool {
    matches!(
        kind,
        kind::MMAP | kind::MMAP2 | kind::COMM | kind::FORK | kind::EXIT | kind::KSYMBOL | kind::TEXT_POKE
    )
}

/// What the kernel's functions in a chain say.
#[derive(Clone, Copy, Default)]
struct Clues {
    source: Option<Marker>,
    waits_for_io: bool,
    awaited: Awaited,
    /// A packet to this machine is delivered in a soft interrupt that its sender runs.
    is_own_packet: bool,
}

pub struct Reader<'a> {
    resolver: Resolver<'a>,
    chains: &'a Chains,
    clock: Option<&'a str>,
    /// By the event's index.
    roles: Vec<Option<Role>>,
    frames: Vec<Frame>,
    words: Vec<u64>,
    clues: HashMap<Chain, Clues>,
}

impl<'a> Reader<'a> {
    pub fn new(resolver: Resolver<'a>, chains: &'a Chains, clock: Option<&'a str>) -> Reader<'a> {
        Reader {
            resolver,
            chains,
            clock,
            roles: Vec::new(),
            frames: Vec::new(),
            words: Vec::new(),
            clues: HashMap::default(),
        }
    }

    /// The sample's frames, unwound if need be, as a call chain.
    fn chain(&mut self, item: &Item, sample: &Sample) -> Chain {
        let sampled = item.sampled(sample);
        let cut = self.resolver.frames(&sampled, &mut self.frames);
        if self.frames.is_empty()
            && item.event().is_some_and(|event| event.attr.kind != event_type::TRACEPOINT)
        {
            self.frames.push(sampled.leaf());
        }
        self.words.clear();
        for frame in &self.frames {
            if frame.kind == AddressKind::Instruction {
                self.words.push(if frame.mode == CpuMode::Kernel { context::KERNEL } else { context::USER });
            }
            self.words.push(frame.address.0);
        }
        self.words.extend(cut.filter(|_| !self.frames.is_empty()).map(|_| context::USER));
        self.chains.intern_with(&self.words[..], || self.words[..].into())
    }

    /// Of the chain that was read last.
    fn clues(&mut self, item: &Item, chain: Chain) -> Clues {
        *self.clues.entry(chain).or_insert_with(|| {
            let kernel = self.frames.iter().filter(|frame| frame.mode == CpuMode::Kernel);
            let names = kernel.filter_map(|&frame| item.task.locate_frame(frame).place()?.symbol);
            let names = Vec::from_iter(names.map(|symbol| String::from_utf8_lossy(symbol.name)));
            let any = |name: &str, parts: &[&str]| parts.iter().any(|part| name.contains(part));
            // Outside an interrupt's entry are the functions that it happened to interrupt.
            let within = names
                .iter()
                .take_while(|name| !any(name, &["irq_exit", "asm_", "el1_", "el0_", "do_softirq"]));
            let source = within.filter_map(|name| match name {
                name if any(name, &["hrtimer_", "process_timeout", "call_timer_fn", "timerfd_tmrproc"]) => {
                    Some(Marker::Timer)
                }
                name if any(name, &["bio_endio", "blk_", "end_io"]) => Some(Marker::Disk),
                name if any(name, &["sock_def_", "net_rx_action", "tcp_", "udp_"]) => Some(Marker::Network),
                _ => None,
            });
            let has = |parts: &[&str]| names.iter().any(|name| any(name, parts));
            Clues {
                source: source.into_iter().next(),
                waits_for_io: names.is_empty() || has(&["io_schedule", "blk_io_schedule"]),
                awaited: match (has(&["do_nanosleep"]), has(&["do_wait", "sigsuspend"])) {
                    (true, _) => Awaited::Timer,
                    (_, true) => Awaited::Child,
                    _ => Awaited::Anything,
                },
                is_own_packet: has(&["dev_queue_xmit"]) && !has(&["irq_exit"]),
            }
        })
    }

    fn of_sample(&mut self, item: &Item, sample: &Sample, role: &Role) -> Option<(What, Option<i32>)> {
        let raw = sample.raw.unwrap_or_default();
        let read = |field: &Option<Field>| field.as_ref()?.integer(raw);
        let chain = if let Role::Ignored = role { return None } else { self.chain(item, sample) };
        Some(match role {
            Role::Ignored => return None,
            Role::Clock(weight) => (What::Tick { chain, weight: weight.unwrap_or(sample.period) }, None),
            Role::Snapshot => (What::Snapshot { chain }, None),
            Role::Switch { own, state, next } => {
                // The state is 0, or a bit above those of the real states, if the thread could have run on.
                let state = read(state).map(|state| match state & 0xff {
                    0 => State::Runnable,
                    0x02 if self.clues(item, chain).waits_for_io => State::InIo,
                    0x10 | 0x20 => State::Gone,
                    _ => State::Asleep,
                });
                let next = read(next).map(|tid| tid as i32);
                let awaited = self.clues(item, chain).awaited;
                (What::Leave { state, chain: Some(chain), next, awaited }, read(own).map(|tid| tid as i32))
            }
            Role::Wake { own, flags, target } => {
                let flags = read(flags).unwrap_or(0);
                let source = (flags & (IN_HARD_INTERRUPT | IN_SOFT_INTERRUPT) != 0 || read(own) == Some(0))
                    .then(|| self.clues(item, chain))
                    .filter(|clues| flags & IN_HARD_INTERRUPT != 0 || !clues.is_own_packet)
                    .map(|clues| clues.source.unwrap_or(Marker::Interrupt));
                (
                    What::Wake { target: target.integer(raw)? as i32, source, chain },
                    read(own).map(|tid| tid as i32),
                )
            }
        })
    }
}

impl Render<Chooser> for Reader<'_> {
    type Output = Vec<Happening>;

    #[inline]
    fn render(&mut self, item: &Item, (): &(), out: &mut Vec<Happening>) -> Result<(), Error> {
        if item.is_sample() {
            let index = item.event_index().unwrap_or_default();
            let mut roles = std::mem::take(&mut self.roles);
            roles.resize(roles.len().max(index + 1), None);
            let role = roles[index].get_or_insert_with(|| role(item, index, self.clock));
            let read = item.with_sample(|sample| {
                let (what, global_tid) = self.of_sample(item, sample, role)?;
                let stamp = &sample.stamp;
                Some(Happening {
                    time: stamp.time,
                    pid: stamp.pid,
                    tid: stamp.tid,
                    cpu: stamp.cpu,
                    global_tid,
                    what,
                })
            });
            self.roles = roles;
            out.extend(read?);
            return Ok(());
        }
        let (stamp, record) = (item.stamp()?, &item.record);
        let mut add = |pid, tid, what| {
            out.push(Happening { time: stamp.time, pid, tid, cpu: stamp.cpu, global_tid: None, what })
        };
        if is_needed_for_names(record.kind) {
            let body = item.writer().map_or(&record.bytes()[8..], |event| event.body_of(record));
            add(stamp.pid, stamp.tid, What::Sideband(record.kind, record.misc, body.into()));
        }
        let has = |bit: u16| record.misc & bit != 0;
        match item.sideband()? {
            Body::Switch { .. } if !has(misc::SWITCH_OUT) => add(stamp.pid, stamp.tid, What::Enter),
            Body::Switch { .. } => {
                let state = if has(misc::SWITCH_OUT_PREEMPT) { State::Runnable } else { State::Asleep };
                add(
                    stamp.pid,
                    stamp.tid,
                    What::Leave { state: Some(state), chain: None, next: None, awaited: Awaited::Anything },
                )
            }
            Body::Comm { pid, tid, name } => {
                add(pid, tid, What::Named { name: name.into(), is_exec: has(misc::COMM_EXEC) })
            }
            Body::Fork(task) => add(task.pid, task.tid, What::Fork { parent: task.parent_tid }),
            Body::Exit(task) => add(task.pid, task.tid, What::Exit),
            Body::Lost { .. } => add(stamp.pid, stamp.tid, What::Lost),
            _ => {}
        }
        Ok(())
    }
}
