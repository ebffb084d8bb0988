//! Follows each thread from state to state, in time order.

use std::ops::Range;

use ferf_data::snapshot;
use ferf_session::stack::Stack;
use foldhash::HashMap;

use crate::event::{Event, Kind, SwitchOut};
use crate::model::ClockSample;
use crate::{Marker, Model, Piece, Span, State, Thread, Waker, unseen};

/// A wake-up can come just before the switch that it undoes. One that is older than this came for nothing.
const EARLY_WAKE: u64 = 100_000;

/// What is known of a thread at the latest event.
#[derive(Clone, Copy, Default)]
struct Current {
    /// Its `end` is not known yet. `None` until the thread has been seen in some state.
    open: Option<Span>,
    /// It left the CPU in a sample, and the switch record for the same switch may be still to come.
    expects_record: bool,
    /// A wake-up that came while it ran, and when.
    early_wake: Option<(u64, Waker)>,
    /// Whether anything but its birth has been recorded.
    has_acted: bool,
    has_exited: bool,
}

impl Current {
    /// A thread of another program may be woken by a recorded one, and is then never heard of again.
    fn is_recorded(&self) -> bool {
        self.has_acted || self.has_exited
    }
}

/// A value for each CPU. Numbers that no machine has, such as that of an unknown CPU, share one.
#[derive(Default)]
pub struct ByCpu<T>(Vec<T>);

impl<T: Default> ByCpu<T> {
    #[inline]
    pub fn of(&mut self, cpu: u32) -> &mut T {
        const MOST: u32 = 1 << 14;
        let index = if cpu < MOST { cpu as usize + 1 } else { 0 };
        if self.0.len() <= index {
            self.0.resize_with(index + 1, T::default);
        }
        &mut self.0[index]
    }
}

/// The spans that reach before some moment.
pub struct Settled {
    /// These are complete, and the tracker has forgotten them.
    pub ended: Vec<Piece>,
    /// These go on beyond the moment.
    pub ongoing: Vec<Piece>,
}

/// A thread changes its state.
pub struct Transition {
    pub thread: u32,
    /// The state that it leaves, and for how long it was in that. `None` if nothing was known of the thread.
    pub ended: Option<(State, u64)>,
    pub state: State,
    /// The change itself was not recorded, and happened at some time before the event that shows it.
    pub is_inferred: bool,
}

#[derive(Default)]
pub struct Tracker {
    pub model: Model,
    /// By the index of the thread.
    currents: Vec<Current>,
    by_tid: HashMap<i32, u32>,
    /// From the ids in tracepoints to those in samples, where they differ.
    local_tids: HashMap<i32, i32>,
    /// The time of each CPU's latest event.
    latest: ByCpu<Option<u64>>,
    /// When which thread exited, in time order.
    exits: Vec<(u64, u32)>,
    /// The times in which events are missing, in order and apart.
    gaps: Vec<Range<u64>>,
    /// How many spans have ended so far.
    pub span_count: u64,
    /// If there is this list, each change of state goes here, and the model keeps no span.
    pub transitions: Option<Vec<Transition>>,
}

impl Tracker {
    #[inline]
    fn thread(&mut self, pid: i32, tid: i32) -> usize {
        let Some(&index) = self.by_tid.get(&tid) else { return self.add_thread(pid, tid) };
        let thread = &mut self.model.threads[index as usize];
        if thread.pid < 0 {
            thread.pid = pid;
        }
        index as usize
    }

    #[cold]
    fn add_thread(&mut self, pid: i32, tid: i32) -> usize {
        let index = self.currents.len();
        self.by_tid.insert(tid, index as u32);
        self.currents.push(Current::default());
        self.model.threads.push(Thread { pid, tid, ..Thread::default() });
        index
    }

    /// The thread that tracepoints know by this id, if any event has been about it.
    pub fn find(&self, global_tid: i32) -> Option<&Thread> {
        self.by_tid.get(&self.local(global_tid)).map(|&index| &self.model.threads[index as usize])
    }

    fn local(&self, global_tid: i32) -> i32 {
        self.local_tids.get(&global_tid).copied().unwrap_or(global_tid)
    }

    /// Ends a thread's open span, and begins another.
    fn change(&mut self, index: usize, time: u64, cpu: u32, state: State, stack: Option<Stack>) {
        let next = (state != State::Gone).then_some(Span::starting(time, cpu, state, stack));
        let open = &mut self.currents[index].open;
        self.span_count += u64::from(open.is_some());
        match &mut self.transitions {
            Some(transitions) => {
                let ended = open.as_ref().map(|span| (span.state, time - span.start));
                transitions.push(Transition { thread: index as u32, ended, state, is_inferred: false });
            }
            None => self.model.threads[index].spans.extend(open.map(|span| Span { end: time, ..span })),
        }
        *open = next;
    }

    /// A thread that acts is running, though nothing may have said since when.
    fn see_running(&mut self, index: usize, time: u64, cpu: u32) {
        let current = &mut self.currents[index];
        let has_acted = std::mem::replace(&mut current.has_acted, true);
        match current.open {
            Some(Span { state: State::Running, .. }) => {}
            None if current.has_exited => {}
            None => current.open = Some(Span::starting(self.model.start, cpu, State::Running, None)),
            Some(_) => {
                self.model.contents.estimated_waits += u64::from(has_acted);
                self.switch_in(index, time, cpu);
                if let Some(entry) = self.transitions.as_mut().and_then(|all| all.last_mut()) {
                    entry.is_inferred = true;
                }
            }
        }
    }

    fn switch_in(&mut self, index: usize, time: u64, cpu: u32) {
        let current = &mut self.currents[index];
        current.expects_record = false;
        let early_wake = current.early_wake.take();
        match current.open {
            Some(Span { state: State::Running, .. }) => return,
            None if current.has_exited => return,
            Some(span) if span.state.is_blocked() => {
                if let Some((woken, waker)) = early_wake
                    && woken.saturating_add(EARLY_WAKE) >= span.start
                {
                    self.wake(index, span.start, waker);
                }
            }
            _ => {}
        }
        self.change(index, time, cpu, State::Running, None);
    }

    fn switch_out(&mut self, index: usize, time: u64, cpu: u32, out: &SwitchOut) {
        self.model.contents.switches += 1;
        let current = &mut self.currents[index];
        if let Some(span) = &mut current.open
            && current.expects_record
            && !out.is_sample
        {
            current.expects_record = false;
            if out.state == State::Runnable {
                span.state = State::Runnable;
            }
            return;
        }
        self.see_running(index, time, cpu);
        if self.currents[index].open.is_none() {
            return;
        }
        self.change(index, time, cpu, out.state, out.stack);
        let current = &mut self.currents[index];
        current.expects_record = out.is_sample;
        match &mut current.open {
            Some(span) => span.awaited = out.awaited,
            None => current.has_exited = true,
        }
    }

    fn wake(&mut self, index: usize, time: u64, waker: Waker) {
        let current = &mut self.currents[index];
        match &mut current.open {
            Some(span) if span.state.is_blocked() => {
                span.waker = Some(waker);
                let span = *span;
                self.change(index, time, span.cpu, State::Runnable, span.stack);
            }
            // The kernel reports a wake-up to both threads' events. The first has the waker's whole stack.
            Some(Span { state: State::Running, .. })
                if current.early_wake.is_none_or(|(woken, _)| woken.saturating_add(EARLY_WAKE) < time) =>
            {
                current.early_wake = Some((time, waker))
            }
            None if !current.has_exited => self.change(index, time, u32::MAX, State::Runnable, None),
            _ => {}
        }
    }

    fn add_gap(&mut self, mut gap: Range<u64>) {
        while let Some(earlier) = self.gaps.pop_if(|earlier| earlier.end >= gap.start) {
            gap.start = gap.start.min(earlier.start);
        }
        self.gaps.push(gap);
    }

    /// A fork without a time describes a thread that was there before the recording.
    fn fork(&mut self, event: &Event, parent: i32, time: Option<u64>) {
        let parent = self.by_tid.get(&parent).copied();
        let earlier = self.by_tid.remove(&event.tid);
        let index = self.thread(event.pid, event.tid);
        let Some(time) = time else { return };
        if let Some(earlier) = earlier {
            self.change(earlier as usize, time, event.cpu, State::Gone, None);
        }
        self.model.threads[index].parent = parent;
        self.change(index, time, event.cpu, State::Runnable, None);
    }

    fn snapshot(&mut self, index: usize, cpu: u32, stack: Option<Stack>) {
        self.model.contents.snapshots += 1;
        let current = &mut self.currents[index];
        current.has_acted = true;
        match &mut current.open {
            Some(span) if span.state.is_blocked() && span.stack.is_none() => span.stack = stack,
            None if !current.has_exited => self.change(index, self.model.start, cpu, State::Asleep, stack),
            _ => {}
        }
    }

    pub fn follow(&mut self, event: &Event) {
        let &Event { pid, mut tid, cpu, global_tid, ref kind, .. } = event;
        let is_timed = event.time != 0 && event.time != u64::MAX;
        // Records that come a little late must not turn time back.
        let time = if is_timed { event.time.max(self.model.end) } else { self.model.end };
        let previous = if is_timed { self.latest.of(cpu).replace(time) } else { None };
        self.model.end = time;
        if self.model.start == 0 {
            self.model.start = time;
        }
        match global_tid {
            Some(global) if tid < 0 => tid = self.local(global),
            Some(global) if global != tid && tid > 0 => _ = self.local_tids.insert(global, tid),
            _ => {}
        }
        // Idle threads wait for nothing.
        let is_of_thread = tid > 0 && !matches!(kind, Kind::Other | Kind::Lost | Kind::Fork { .. });
        let own = is_of_thread.then(|| self.thread(pid, tid));
        match (kind, own) {
            (Kind::Lost, _) => self.add_gap(previous.unwrap_or(self.model.start)..time),
            (&Kind::Fork { parent_tid, .. }, _) => self.fork(event, parent_tid, is_timed.then_some(time)),
            (&Kind::Wake { target, source, stack }, _) => {
                self.model.contents.knows_wakes = true;
                let waker = match (source, own) {
                    (None, Some(index)) => Waker::Thread(index as u32, stack),
                    _ => Waker::Source(source.unwrap_or(Marker::Unrecorded)),
                };
                let target = self.thread(-1, self.local(target));
                self.wake(target, time, waker);
            }
            (Kind::SwitchOut(out), _) => {
                if let Some(index) = own {
                    self.switch_out(index, time, cpu, out);
                }
                // That thread may be another program's, so this does not make it a recorded one.
                if let Some(next) = out.next.filter(|&next| next > 0 && !out.has_records) {
                    let next = self.thread(-1, self.local(next));
                    self.switch_in(next, time, cpu);
                }
            }
            (&Kind::WakeNew { target }, _) => {
                let index = self.thread(-1, self.local(target));
                let is_new =
                    self.model.threads[index].spans.is_empty() && !self.currents[index].is_recorded();
                match &mut self.currents[index].open {
                    Some(span) if is_new && span.state == State::Runnable => span.start = time,
                    _ => self.wake(index, time, Waker::Source(Marker::Unrecorded)),
                }
            }
            (_, None) | (Kind::Other | Kind::Migrate { .. } | Kind::Account { .. }, _) => {}
            (Kind::SwitchIn, Some(index)) => {
                self.currents[index].has_acted = true;
                self.switch_in(index, time, cpu);
            }
            (Kind::Sampled(sample), Some(index)) => {
                self.model.contents.clock_samples += 1;
                self.see_running(index, time, cpu);
                if let Some(sample) = sample {
                    self.model.threads[index].samples.push(ClockSample { time, ..**sample });
                }
            }
            (&Kind::Snapshot { stack }, Some(index)) => self.snapshot(index, cpu, stack),
            (&Kind::Rename { is_exec, is_launcher }, Some(index)) => {
                let is_first_exec =
                    is_exec && time == self.model.start && self.model.threads[index].parent.is_none();
                if is_launcher && !is_timed || is_first_exec {
                    self.model.command.get_or_insert(index as u32);
                }
                if is_exec && is_timed {
                    // A thread that calls `exec` takes over the id of its leader, which has just exited.
                    self.currents[index].has_exited = false;
                    if self.currents[index].open.is_none() {
                        self.change(index, time, cpu, State::Running, None);
                    }
                }
            }
            (Kind::Exit, Some(index)) => {
                if self.currents[index].open.is_some() {
                    self.see_running(index, time, cpu);
                }
                self.change(index, time, cpu, State::Gone, None);
                self.currents[index].has_exited = true;
                self.exits.push((time, index as u32));
            }
        }
    }

    /// Hands over the spans that had ended by `moment`, which is long enough ago for nothing to change them.
    pub fn settle(&mut self, moment: u64) -> Settled {
        self.add_unseen_wakers();
        let mut settled = Settled { ended: Vec::new(), ongoing: Vec::new() };
        for index in 0..self.currents.len() {
            if !self.currents[index].is_recorded() {
                continue;
            }
            let thread = index as u32;
            let count = self.model.threads[index].spans.partition_point(|span| span.end <= moment);
            self.complete(index, count);
            let spans = &mut self.model.threads[index].spans;
            settled.ended.extend(spans.drain(..count).map(|span| Piece { thread, span }));
            spans.shrink_to_fit();
            let open = self.currents[index].open.map(|span| Span { end: self.model.end, ..span });
            if let Some(span) = spans.first().copied().or(open) {
                settled.ongoing.push(Piece { thread, span: unless_lost(span, &self.gaps) });
            }
        }
        settled
    }

    /// `has_records` says whether the kernel was asked for a record of each switch, and `knows_wakes` for each wake-up.
    pub fn finish(mut self, has_records: bool, knows_wakes: bool) -> Model {
        self.model.contents.knows_wakes |= knows_wakes;
        self.add_unseen_wakers();
        let has_switches = has_records || self.model.contents.switches != 0;
        self.model.contents.has_states &= has_switches;
        for index in 0..self.currents.len() {
            self.change(index, self.model.end, 0, State::Gone, None);
            if !has_switches || !self.currents[index].is_recorded() {
                self.model.threads[index].spans.clear();
            }
            self.complete(index, self.model.threads[index].spans.len());
        }
        self.model
    }

    fn add_unseen_wakers(&mut self) {
        if self.model.contents.knows_wakes {
            unseen::add_wakers(&mut self.model.threads, &self.exits);
        }
    }

    /// Gives the first `count` of a thread's spans all that later events tell of them, and counts their waits.
    fn complete(&mut self, index: usize, count: usize) {
        let Model { threads, contents, .. } = &mut self.model;
        let spans = &mut threads[index].spans;
        if contents.snapshots != 0 {
            lend_stacks(spans);
        }
        for span in &mut spans[..count] {
            *span = unless_lost(*span, &self.gaps);
            contents.has_states = true;
            if span.state == State::Running {
                contents.running = contents.running.saturating_add(span.length());
            }
            contents.waits += u64::from(span.state.is_blocked());
            contents.explained_waits += u64::from(span.state.is_blocked() && span.stack.is_some());
        }
    }
}

/// The recorder sees every long wait, but a short one only by chance. So the short ones that it saw are a fair
/// sample of the short ones, and each that it missed takes the stack of the nearest.
fn lend_stacks(spans: &mut [Span]) {
    const LONG: u64 = 2 * snapshot::INTERVAL.as_nanos() as u64;
    let is_short = |span: &Span| span.state.is_blocked() && span.length() < LONG;
    let seen = Vec::from_iter(spans.iter().copied().filter(|span| is_short(span) && span.stack.is_some()));
    for span in spans.iter_mut().filter(|span| is_short(span) && span.stack.is_none()) {
        let next = seen.partition_point(|seen| seen.start < span.start);
        let around = seen[next.saturating_sub(1)..].iter().take(2);
        span.stack =
            around.min_by_key(|seen| seen.start.abs_diff(span.start)).and_then(|nearest| nearest.stack);
    }
}

/// A thread may have done anything during a span in which events are missing.
fn unless_lost(span: Span, gaps: &[Range<u64>]) -> Span {
    match gaps.get(gaps.partition_point(|gap| gap.end <= span.start)) {
        Some(gap) if gap.start < span.end => Span { state: State::Unknown, stack: None, waker: None, ..span },
        _ => span,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::End;

    fn kind(number: u8, other: i32) -> Kind {
        let out = |is_preempted| {
            Kind::SwitchOut(SwitchOut { is_sample: other % 2 == 0, ..SwitchOut::of_record(is_preempted) })
        };
        match number {
            0..3 => Kind::SwitchIn,
            3..5 => out(false),
            5 => out(true),
            6..9 => Kind::Wake { target: other, source: None, stack: None },
            9 => Kind::Sampled(None),
            10 => Kind::Fork { parent_pid: 1, parent_tid: other },
            11 => Kind::Exit,
            12 => Kind::Snapshot { stack: None },
            _ => Kind::Lost,
        }
    }

    fn events(steps: Vec<(u64, i32, u8, i32)>) -> Vec<Event> {
        let mut time = 1;
        let event = |(delay, tid, number, other)| {
            time += delay;
            Event::new(
                &ferf_data::Stamp { time, pid: 1, tid, cpu: 0, ..Default::default() },
                kind(number, other),
            )
        };
        steps.into_iter().map(event).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..Default::default() })]

        #[test]
        fn spans_and_paths_have_no_gaps_whatever_happens(steps in prop::collection::vec((0..3u64, 1..5, 0..14u8, 1..5), 1..200)) {
            let mut tracker = Tracker::default();
            events(steps).iter().for_each(|event| tracker.follow(event));
            let model = tracker.finish(true, true);
            for thread in &model.threads {
                prop_assert!(thread.spans.iter().all(|span| span.start <= span.end));
                prop_assert!(thread.spans.windows(2).all(|pair| pair[0].end == pair[1].start));
            }
            if let Ok(path) = model.critical_path(End::default()) {
                prop_assert!(path.windows(2).all(|pair| pair[0].span.end == pair[1].span.start));
            }
        }

        #[test]
        fn settling_on_the_way_changes_no_span(steps in prop::collection::vec((0..3u64, 1..5, 0..13u8, 1..5), 1..200)) {
            let mut whole = Tracker::default();
            let mut settling = Tracker::default();
            let mut pieces = Vec::new();
            for (number, event) in events(steps).iter().enumerate() {
                whole.follow(event);
                settling.follow(event);
                if number % 7 == 0 {
                    pieces.extend(settling.settle(event.time.saturating_sub(5)).ended);
                }
            }
            pieces.extend(settling.finish(true, true).pieces());
            pieces.sort_by_key(|piece| piece.thread);
            let facts = |Piece { thread, span }: Piece| (thread, span.start, span.end, span.state);
            let expected = Vec::from_iter(whole.finish(true, true).pieces().map(facts));
            prop_assert_eq!(Vec::from_iter(pieces.into_iter().map(facts)), expected);
        }
    }
}
