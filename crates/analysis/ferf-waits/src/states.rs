//! Follows each thread from state to state, in time order.

use ferf_data::snapshot;
use foldhash::HashMap;

use crate::intake::{Chain, Happening, What};
use crate::model::{Sideband, Tick};
use crate::unseen::{self, Awaited};
use crate::{Model, Span, State, Thread, Waker};

/// A wake-up can come just before the switch that it undoes. One that is older than this came for nothing.
const EARLY_WAKE: u64 = 100_000;

/// What is known of a thread's present.
#[derive(Clone, Copy, Default)]
struct Present {
    /// Its `end` is not known yet. `None` until the thread has been seen in some state.
    open: Option<Span>,
    /// It left the CPU in a sample, and the switch record for the same switch may be still to come.
    expects_record: bool,
    /// A wake-up that came while it ran.
    early_wake: Option<(u64, Waker)>,
    /// Whether anything but its birth has been recorded.
    has_acted: bool,
    has_exited: bool,
}

#[derive(Default)]
pub struct Tracker {
    model: Model,
    /// By the index of the thread.
    presents: Vec<Present>,
    by_tid: HashMap<i32, u32>,
    /// From the ids in tracepoints to those in samples, where they differ.
    local_tids: HashMap<i32, i32>,
    /// By CPU: the time of its latest event.
    latest: HashMap<u32, u64>,
    /// What the waits with these stacks are for.
    awaited: HashMap<Chain, Awaited>,
    /// When which thread exited, in time order.
    exits: Vec<(u64, u32)>,
    /// Where events are missing.
    gaps: Vec<(u64, u64)>,
}

impl Tracker {
    fn thread(&mut self, pid: i32, tid: i32) -> usize {
        let index = *self.by_tid.entry(tid).or_insert(self.presents.len() as u32) as usize;
        if index == self.presents.len() {
            self.presents.push(Present::default());
            self.model.threads.push(Thread { pid, tid, ..Thread::default() });
        }
        if self.model.threads[index].pid < 0 {
            self.model.threads[index].pid = pid;
        }
        index
    }

    fn local(&self, global_tid: i32) -> i32 {
        self.local_tids.get(&global_tid).copied().unwrap_or(global_tid)
    }

    /// Ends a thread's open span, and begins another.
    fn change(&mut self, index: usize, time: u64, cpu: u32, state: State, chain: Chain) {
        let next =
            (state != State::Gone).then_some(Span { start: time, end: time, state, cpu, chain, waker: None });
        if let Some(span) = std::mem::replace(&mut self.presents[index].open, next) {
            self.model.threads[index].spans.push(Span { end: time, ..span });
        }
    }

    /// A thread that acts is running, though nothing may have said since when.
    fn see_running(&mut self, index: usize, time: u64, cpu: u32) {
        let present = &mut self.presents[index];
        let has_acted = std::mem::replace(&mut present.has_acted, true);
        match present.open {
            Some(Span { state: State::Running, .. }) => {}
            None if present.has_exited => {}
            None => self.change(index, self.model.start, cpu, State::Running, 0),
            Some(_) => {
                self.model.contents.estimated_waits += u64::from(has_acted);
                self.enter(index, time, cpu);
            }
        }
    }

    fn enter(&mut self, index: usize, time: u64, cpu: u32) {
        let present = &mut self.presents[index];
        (present.has_acted, present.expects_record) = (true, false);
        let early = present.early_wake.take();
        match present.open {
            Some(Span { state: State::Running, .. }) => return,
            None if present.has_exited => return,
            Some(span) if span.state.is_blocked() => {
                if let Some((_, waker)) = early.filter(|early| early.0 + EARLY_WAKE >= span.start) {
                    self.wake(index, span.start, waker);
                }
            }
            _ => {}
        }
        self.change(index, time, cpu, State::Running, 0);
    }

    fn leave(&mut self, index: usize, time: u64, cpu: u32, state: Option<State>, chain: Option<Chain>) {
        self.model.contents.switches += 1;
        let present = &mut self.presents[index];
        if let (Some(span), true, None) = (&mut present.open, present.expects_record, chain) {
            present.expects_record = false;
            if state == Some(State::Runnable) {
                span.state = State::Runnable;
            }
            return;
        }
        self.see_running(index, time, cpu);
        if self.presents[index].open.is_some() {
            self.change(index, time, cpu, state.unwrap_or(State::Asleep), chain.unwrap_or(0));
            self.presents[index].expects_record = chain.is_some();
            self.presents[index].has_exited |= state == Some(State::Gone);
        }
    }

    fn wake(&mut self, index: usize, time: u64, waker: Waker) {
        let present = &mut self.presents[index];
        match &mut present.open {
            Some(span) if span.state.is_blocked() => {
                span.waker = Some(waker);
                let span = *span;
                self.change(index, time, span.cpu, State::Runnable, span.chain);
            }
            // The kernel reports a wake-up to both threads' events. The first has the waker's whole stack.
            Some(Span { state: State::Running, .. })
                if present.early_wake.is_none_or(|early| early.0 + EARLY_WAKE < time) =>
            {
                present.early_wake = Some((time, waker))
            }
            None if !present.has_exited => self.change(index, time, u32::MAX, State::Runnable, 0),
            _ => {}
        }
    }

    pub fn follow(&mut self, Happening { time, pid, mut tid, cpu, global_tid, what }: Happening) {
        let is_timed = time != 0 && time != u64::MAX;
        // Records that come a little late must not turn time back.
        let time = if is_timed { time.max(self.model.end) } else { self.model.end };
        let previous = is_timed.then(|| self.latest.insert(cpu, time)).flatten();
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
        let own = (tid > 0 && !matches!(what, What::Sideband(..) | What::Lost | What::Fork { .. }))
            .then(|| self.thread(pid, tid));
        match (what, own) {
            (What::Sideband(kind, misc, body), _) => {
                self.model.sideband.push(Sideband { time, ids: [pid, tid], kind, misc, body })
            }
            (What::Lost, _) => self.gaps.push((previous.unwrap_or(self.model.start), time)),
            (What::Fork { parent }, _) => {
                let parent = self.by_tid.get(&parent).copied();
                if let Some(earlier) = self.by_tid.remove(&tid).filter(|_| is_timed) {
                    self.change(earlier as usize, time, cpu, State::Gone, 0);
                }
                let index = self.thread(pid, tid);
                self.model.threads[index].name =
                    parent.map(|it| self.model.threads[it as usize].name.clone()).unwrap_or_default();
                if is_timed {
                    self.model.threads[index].parent = parent;
                    self.change(index, time, cpu, State::Runnable, 0);
                }
            }
            (What::Wake { target, source, chain }, _) => {
                self.model.contents.knows_wakes = true;
                let waker = source.map(Waker::Source).or(own.map(|index| Waker::Thread(index as u32, chain)));
                let target = self.thread(-1, self.local(target));
                self.wake(target, time, waker.unwrap_or(Waker::Source(crate::Marker::Unrecorded)));
            }
            (What::Leave { state, chain, next, awaited }, _) => {
                if let Some(index) = own {
                    self.leave(index, time, cpu, state, chain);
                    if let Some(chain) = chain.filter(|_| awaited != Awaited::Anything) {
                        self.awaited.insert(chain, awaited);
                    }
                }
                // Of a thread that is not recorded, only its entries would show.
                if let Some(&next) = next.and_then(|next| self.by_tid.get(&self.local(next))) {
                    self.enter(next as usize, time, cpu);
                }
            }
            (_, None) => {}
            (What::Enter, Some(index)) => self.enter(index, time, cpu),
            (What::Tick { chain, weight }, Some(index)) => {
                self.model.contents.ticks += 1;
                self.see_running(index, time, cpu);
                self.model.threads[index].ticks.push(Tick { time, weight, chain, cpu });
            }
            (What::Snapshot { chain }, Some(index)) => {
                self.model.contents.snapshots += 1;
                let present = &mut self.presents[index];
                present.has_acted = true;
                match &mut present.open {
                    Some(span) if span.state.is_blocked() && span.chain == 0 => span.chain = chain,
                    None if !present.has_exited => {
                        self.change(index, self.model.start, cpu, State::Asleep, chain)
                    }
                    _ => {}
                }
            }
            (What::Named { name, is_exec }, Some(index)) => {
                let thread = &mut self.model.threads[index];
                if &*name == b"perf-exec" && !is_timed
                    || is_exec && thread.parent.is_none() && time == self.model.start
                {
                    self.model.command.get_or_insert(index as u32);
                }
                thread.name = name;
                thread.renamed.extend(is_timed.then_some(time));
                if is_exec && is_timed {
                    // A thread that calls `exec` takes over the id of its leader, which has just exited.
                    self.presents[index].has_exited = false;
                    if self.presents[index].open.is_none() {
                        self.change(index, time, cpu, State::Running, 0);
                    }
                }
            }
            (What::Exit, Some(index)) => {
                if self.presents[index].open.is_some() {
                    self.see_running(index, time, cpu);
                }
                self.change(index, time, cpu, State::Gone, 0);
                self.presents[index].has_exited = true;
                self.exits.push((time, index as u32));
            }
        }
    }

    /// `has_records` says whether the kernel was asked for a record of each switch, and `knows_wakes` for each wake-up.
    pub fn finish(mut self, has_records: bool, knows_wakes: bool) -> Model {
        self.gaps.sort_unstable();
        let has_switches = has_records || self.model.contents.switches != 0;
        for index in 0..self.presents.len() {
            self.change(index, self.model.end, 0, State::Gone, 0);
            let thread = &mut self.model.threads[index];
            if !self.presents[index].has_acted && !self.presents[index].has_exited || !has_switches {
                thread.spans.clear();
            }
            if self.model.contents.snapshots != 0 {
                lend_stacks(&mut thread.spans);
            }
            mark_gaps(&mut thread.spans, &self.gaps);
            let waits = thread.spans.iter().filter(|span| span.state.is_blocked());
            self.model.contents.waits += waits.clone().count() as u64;
            self.model.contents.explained_waits += waits.filter(|span| span.chain != 0).count() as u64;
        }
        self.model.contents.knows_wakes |= knows_wakes;
        if self.model.contents.knows_wakes {
            unseen::add_wakers(&mut self.model.threads, &self.exits, &self.awaited);
        }
        self.model
    }
}

/// The recorder sees every long wait, but a short one only by chance. So the short ones that it saw are a fair
/// sample of the short ones, and each that it missed takes the stack of the nearest.
fn lend_stacks(spans: &mut [Span]) {
    const LONG: u64 = 2 * snapshot::INTERVAL.as_nanos() as u64;
    let is_short = |span: &Span| span.state.is_blocked() && span.end - span.start < LONG;
    let seen = Vec::from_iter(
        spans.iter().filter(|span| is_short(span) && span.chain != 0).map(|span| (span.start, span.chain)),
    );
    for span in spans.iter_mut().filter(|span| is_short(span) && span.chain == 0) {
        let next = seen.partition_point(|seen| seen.0 < span.start);
        let near =
            seen[next.saturating_sub(1)..].iter().take(2).min_by_key(|seen| seen.0.abs_diff(span.start));
        span.chain = near.map_or(0, |near| near.1);
    }
}

/// A thread may have done anything during a span in which events are missing. `gaps` are sorted.
fn mark_gaps(spans: &mut [Span], gaps: &[(u64, u64)]) {
    let (mut gaps, mut missing_until) = (gaps.iter().peekable(), 0);
    for span in spans {
        while let Some(gap) = gaps.next_if(|gap| gap.0 < span.end) {
            missing_until = gap.1.max(missing_until);
        }
        if span.start < missing_until {
            *span = Span { state: State::Unknown, chain: 0, waker: None, ..*span };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::End;

    fn what(kind: u8, other: i32) -> What {
        let leave = |state| What::Leave {
            state: Some(state),
            chain: (other % 2 == 0).then_some(0),
            next: None,
            awaited: Awaited::Anything,
        };
        match kind {
            0..3 => What::Enter,
            3..5 => leave(State::Asleep),
            5 => leave(State::Runnable),
            6..9 => What::Wake { target: other, source: None, chain: 0 },
            9 => What::Tick { chain: 0, weight: 10 },
            10 => What::Fork { parent: other },
            11 => What::Exit,
            12 => What::Snapshot { chain: 0 },
            _ => What::Lost,
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(18), failure_persistence: None, ..Default::default() })]

        #[test]
        fn spans_and_paths_have_no_gaps_whatever_happens(steps in prop::collection::vec((0..3u64, 1..5, 0..14u8, 1..5), 1..200)) {
            let (mut tracker, mut time) = (Tracker::default(), 1);
            for (delay, tid, kind, other) in steps {
                time += delay;
                tracker.follow(Happening { time, pid: 1, tid, cpu: 0, global_tid: None, what: what(kind, other) });
            }
            let model = tracker.finish(true, true);
            for thread in &model.threads {
                prop_assert!(thread.spans.iter().all(|span| span.start <= span.end));
                prop_assert!(thread.spans.windows(2).all(|pair| pair[0].end == pair[1].start));
            }
            if let Ok(path) = model.critical_path(End::default()) {
                prop_assert!(path.windows(2).all(|pair| pair[0].end == pair[1].start));
            }
        }
    }
}
