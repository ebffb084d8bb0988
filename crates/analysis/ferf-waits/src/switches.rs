//! The view of the scheduler switch by switch, for `ferf sched`.

use ferf_data::kind;
use ferf_profile::{Decoder as _, Thread};
use ferf_session::stack::{Engine, Stack, TextId};
use ferf_session::{Item, Render, Select, Session, Summary};

use crate::decode::{Decoder, Purpose};
use crate::event::{Event, Kind};
use crate::tracker::{ByCpu, Tracker, Transition};
use crate::{Contents, State};

/// What steps have, of the parts that take time to find.
#[derive(Clone, Copy, Default)]
pub struct Shown {
    /// Where each thread left.
    pub stacks: bool,
    /// Wake-ups, the thread that comes next, and the name of one that migrates.
    pub other_threads: bool,
}

/// One thing that the scheduler did.
pub struct Step {
    pub time: u64,
    pub cpu: u32,
    /// The thread that was on the CPU. Its tid is 0 if that was idle.
    pub current: Thread,
    pub kind: StepKind,
}

pub enum StepKind {
    /// The current thread leaves the CPU.
    Left(Run),
    /// A thread gets the CPU, after `delay` nanoseconds in which it could have run. If its wake-up or this switch was
    /// not recorded, that is unknown, and is not zero.
    Entered {
        tid: i32,
        delay: Option<u64>,
    },
    Woke(Thread),
    Migrated {
        thread: Thread,
        from: u64,
        to: u64,
    },
    /// The kernel's own account of how long a thread has run since the last.
    Accounted {
        thread: Thread,
        nanoseconds: u64,
    },
    /// The current thread is new.
    Forked {
        parent_pid: i32,
    },
}

/// A stay on a CPU. Its times are nanoseconds, and 0 where the recording lacks their start or their end.
#[derive(Clone, Copy, Default)]
pub struct Run {
    /// From the end of the thread's run before to the start of this one.
    pub waited: u64,
    /// The part of that in which it could have run.
    pub delayed: u64,
    pub ran: u64,
    /// 0 if the thread could have run on, or else a bit for the state in which it left.
    pub state_bits: u8,
    pub next: Option<Thread>,
    pub stack: Option<Stack>,
}

/// What is known of a thread's runs. Each CPU's idle thread has one too.
#[derive(Clone, Copy, Default)]
struct Runs {
    entered: Option<u64>,
    left: Option<u64>,
    delayed: u64,
}

impl Runs {
    fn leave(&mut self, time: u64) -> Run {
        let entered = self.entered.take();
        let waited =
            entered.zip(self.left.replace(time)).map_or(0, |(entered, left)| entered.saturating_sub(left));
        let ran = entered.map_or(0, |entered| time.saturating_sub(entered));
        Run { waited, delayed: std::mem::take(&mut self.delayed), ran, ..Run::default() }
    }
}

/// Makes steps of the tracker's transitions.
struct Stepper {
    tracker: Tracker,
    shown: Shown,
    /// Whether switch records tell of threads' entries. They also end with a thread's exit, before its last switch.
    has_records: bool,
    /// By the index among the model's threads.
    runs: Vec<Runs>,
    idle: ByCpu<Runs>,
}

impl Stepper {
    fn thread(&self, global_tid: i32, name: TextId) -> Thread {
        let (pid, tid) =
            self.tracker.find(global_tid).map_or((-1, global_tid), |thread| (thread.pid, thread.tid));
        Thread { pid, tid, name }
    }

    #[inline]
    fn follow(&mut self, event: &mut Event, take: &mut impl FnMut(&Step)) {
        self.has_records |= matches!(event.kind, Kind::SwitchIn);
        if !self.has_records {
            if matches!(event.kind, Kind::Exit) {
                return;
            }
            // Tracepoints know the threads outside the recorder's container too.
            event.tid = event.global_tid.unwrap_or(event.tid);
        }
        if !matches!(event.kind, Kind::Account { .. }) {
            self.tracker.follow(event);
        }
        let Event { time, cpu, pid, tid, name, other_name, .. } = *event;
        let mut current = Thread { pid, tid, name };
        let other = |target| self.thread(target, other_name);
        let mut add = |kind| take(&Step { time, cpu, current, kind });
        match event.kind {
            Kind::Wake { target, .. } | Kind::WakeNew { target } if self.shown.other_threads => {
                add(StepKind::Woke(other(target)))
            }
            Kind::Migrate { target, from, to } => add(StepKind::Migrated { thread: other(target), from, to }),
            Kind::Account { target, nanoseconds } => {
                let thread = if target == tid && pid >= 0 { current } else { other(target) };
                return add(StepKind::Accounted { thread, nanoseconds });
            }
            Kind::Fork { parent_pid, .. } => add(StepKind::Forked { parent_pid }),
            _ => {}
        }

        let mut leaving = Run { state_bits: 0x10, ..Run::default() };
        if let Kind::SwitchOut(out) = event.kind {
            let next = out.next.filter(|_| self.shown.other_threads).map(other);
            leaving = Run { state_bits: out.state_bits, next, stack: out.stack, ..leaving };
            if event.global_tid == Some(0) {
                let Run { waited, ran, .. } = self.idle.of(cpu).leave(time);
                let run = Run { waited, delayed: waited, ran, stack: None, ..leaving };
                take(&Step { time, cpu, current, kind: StepKind::Left(run) });
            } else if out.next == Some(0) {
                self.idle.of(cpu).entered = Some(time);
            }
        }
        let Tracker { model, transitions, .. } = &mut self.tracker;
        let transitions = transitions.get_or_insert_default();
        if self.runs.len() < model.threads.len() {
            self.runs.resize(model.threads.len(), Runs::default());
        }
        for &Transition { thread, ended, state, is_inferred } in &*transitions {
            let runs = &mut self.runs[thread as usize];
            let tid = model.threads[thread as usize].tid;
            let kind = match ended {
                _ if is_inferred => StepKind::Entered { tid, delay: None },
                before if state == State::Running => {
                    let delay = before
                        .map_or(Some(0), |(state, length)| (state == State::Runnable).then_some(length));
                    *runs = Runs { entered: Some(time), delayed: delay.unwrap_or(0), ..*runs };
                    StepKind::Entered { tid, delay }
                }
                Some((State::Running, _)) if matches!(event.kind, Kind::SwitchOut(_) | Kind::Exit) => {
                    current.tid = tid;
                    let Run { waited, delayed, ran, .. } = runs.leave(time);
                    StepKind::Left(Run { waited, delayed, ran, ..leaving })
                }
                _ => continue,
            };
            take(&Step { time, cpu, current, kind });
        }
        transitions.clear();
    }
}

/// Passes on all that the decoder reads.
struct Chooser<E>(std::marker::PhantomData<fn() -> E>);

impl<E: From<ferf_data::Error> + Send> Select for Chooser<E> {
    type Note = ();
    type Error = E;

    #[inline]
    fn select(&mut self, item: &Item) -> Result<Option<()>, E> {
        let is_of_threads = !matches!(item.record.kind, kind::MMAP | kind::MMAP2);
        Ok((item.is_sample() || is_of_threads && Decoder::KINDS.contains(&item.record.kind)).then_some(()))
    }

    fn is_alike_for_event(&self, (): &()) -> bool {
        true
    }
}

impl<E: From<ferf_data::Error> + Send> Render<Chooser<E>> for Decoder<'_> {
    type Output = Vec<Event>;

    #[inline]
    fn render(&mut self, item: &Item, (): &(), events: &mut Vec<Event>) -> Result<(), E> {
        Ok(self.decode(item, events)?)
    }
}

/// Gives `take` every step, and calls `flush` after each batch of them. Names and stacks are those of `engine`.
///
/// Steps are not collected: that, and inlining the decoder's switches, saves 7% of `sched latency`.
pub fn follow<S: Send, E: From<ferf_data::Error> + Send>(
    session: Session,
    engine: &Engine,
    shown: Shown,
    state: &mut S,
    take: impl Fn(&mut S, &Step) + Send,
    mut flush: impl FnMut(&mut S) -> Result<(), E> + Send,
) -> (Summary, Result<Contents, E>) {
    let has_records = session.header().has_switch_records();
    let mut tracker = Tracker::default();
    tracker.transitions = Some(Vec::new());
    let mut stepper = Stepper { tracker, shown, has_records, runs: Vec::new(), idle: ByCpu::default() };
    let stepping = &mut stepper;
    let sink = move |events: &mut Vec<Event>| {
        for event in events.iter_mut() {
            stepping.follow(event, &mut |step| take(state, step));
        }
        events.clear();
        flush(state)
    };
    let new_decoder = || Decoder::new(engine.resolver(), Purpose::Switches(shown));
    let (_, summary, result) = session.run(Chooser(std::marker::PhantomData), new_decoder, sink);
    (summary, result.map(|()| stepper.tracker.model.contents))
}
