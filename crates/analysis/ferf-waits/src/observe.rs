//! From pieces of threads' time to the observations of a profile.

use ferf_profile::{Cost, Label, Location, MeasureId, Observation, Observer, Thread, ThreadHistory};
use ferf_session::Filter;
use ferf_session::stack::{Policy, SiteId, Stack, Tables};
use foldhash::HashMap;

use crate::model::ClockSample;
use crate::{Marker, Model, Piece, Span, State, Waker};

/// A piece that lies in the selected times and CPUs, and in which its thread has one name.
#[derive(Clone, Copy)]
pub struct Selected {
    pub piece: Piece,
    pub thread: Thread,
    /// Whether the selection rules its thread out.
    pub is_filtered: bool,
}

/// What is needed to select pieces and to give them stacks.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub model: &'a Model,
    pub history: &'a ThreadHistory,
    pub tables: &'a Tables,
    pub filter: &'a Filter,
}

impl Context<'_> {
    /// The thread at `time`, and until when it has that name.
    fn thread_at(&self, index: u32, time: u64) -> (Thread, u64) {
        let &crate::Thread { pid, tid, .. } = &self.model.threads[index as usize];
        let (name, until) = self.history.name_at(tid, time);
        (Thread { pid, tid, name }, until)
    }

    fn is_filtered(&self, thread: Thread) -> bool {
        !self.filter.passes_thread_named(thread.pid, thread.tid, self.tables.text(thread.name))
    }

    /// Cuts pieces to the selected times, and where their threads change their names.
    pub fn select(&self, pieces: impl Iterator<Item = Piece>, mut take: impl FnMut(&Selected)) {
        let ranges = match self.filter.ranges() {
            [] => &[(0, u64::MAX)],
            ranges => ranges,
        };
        // Most pieces follow one of the same thread, under the same name.
        let mut named = Named::default();
        pieces.filter(|piece| self.filter.passes_cpu(piece.span.cpu)).for_each(
            |Piece { thread: index, span }| {
                for &(first, last) in ranges {
                    let mut start = span.start.max(first);
                    let end = span.end.min(last.saturating_add(1));
                    while start < end {
                        if named.index != index || !named.times.contains(&start) {
                            let (thread, until) = self.thread_at(index, start);
                            named = Named {
                                index,
                                times: start..until,
                                thread,
                                is_filtered: self.is_filtered(thread),
                            };
                        }
                        let until = if named.times.end > start { end.min(named.times.end) } else { end };
                        let piece = Piece { thread: index, span: Span { start, end: until, ..span } };
                        take(&Selected { piece, thread: named.thread, is_filtered: named.is_filtered });
                        start = until;
                    }
                }
            },
        );
    }
}

/// A thread while it has one name.
#[derive(Default)]
struct Named {
    index: u32,
    times: std::ops::Range<u64>,
    thread: Thread,
    is_filtered: bool,
}

/// What a sample of the clock has been given so far of the running that it stands for.
struct Credit {
    /// Indexes its thread's samples.
    sample: usize,
    /// The moment of that running which is nearest to the sample.
    time: u64,
    weight: u64,
}

/// Makes the observations of one measure.
pub struct Observing<'a, O> {
    context: Context<'a>,
    observer: &'a mut O,
    measure: MeasureId,
    /// How long a stack may be. Spans have whole ones, since the scheduler's frames tell what a wait is for.
    frames: Policy,
    has_stacks: bool,
    has_wakers: bool,
    shown_stacks: HashMap<(Option<Marker>, Option<Stack>), Stack>,
    /// By thread.
    credits: HashMap<u32, Credit>,
    /// By thread and sample: how long the thread ran since its sample before. The last is the time after its last.
    covered: HashMap<u32, Vec<u64>>,
}

impl<'a, O: Observer> Observing<'a, O> {
    /// With whole stacks, and with a label for each wait's waker.
    pub fn new(context: Context<'a>, observer: &'a mut O, measure: MeasureId) -> Self {
        Observing {
            context,
            observer,
            measure,
            frames: Policy::default(),
            has_stacks: true,
            has_wakers: true,
            shown_stacks: HashMap::default(),
            credits: HashMap::default(),
            covered: HashMap::default(),
        }
    }

    pub fn with_frames(self, frames: Policy, has_stacks: bool, has_wakers: bool) -> Self {
        Observing { frames, has_stacks, has_wakers, ..self }
    }

    /// Observes the time in which threads were blocked.
    pub fn blocked_time(mut self, pieces: impl Iterator<Item = Piece>) {
        let context = self.context;
        context.select(pieces.filter(|piece| piece.span.state.is_blocked()), |selected| self.wait(selected));
    }

    /// Observes all the time of `pieces`, which are in order for each thread.
    pub fn all_time(mut self, pieces: impl Iterator<Item = Piece>) {
        let context = self.context;
        if !context.model.contents.has_states {
            return self.samples_alone();
        }
        context.select(pieces, |selected| match selected.piece.span.state {
            State::Running => self.running(selected),
            _ => self.wait(selected),
        });
        for (thread, credit) in std::mem::take(&mut self.credits) {
            self.sample(thread, credit);
        }
    }

    /// Without switches, all that is known of a thread is its samples.
    fn samples_alone(mut self) {
        for (index, thread) in (0..).zip(&self.context.model.threads) {
            for (sample, &ClockSample { time, weight, cpu, .. }) in thread.samples.iter().enumerate() {
                if self.context.filter.passes_stamp(time, cpu) {
                    self.sample(index, Credit { sample, time, weight });
                }
            }
        }
    }

    /// `stack` with `marker` as its innermost frame, and no longer than it may be.
    fn shown(&mut self, marker: Option<Marker>, stack: Option<Stack>) -> Stack {
        let tables = self.context.tables;
        *self.shown_stacks.entry((marker, stack)).or_insert_with(|| {
            let mut sites = Vec::from_iter(marker.map(|marker| marker.site(tables)));
            sites.extend(stack.into_iter().flat_map(|stack| stack.sites(tables)));
            let most = self.frames.max_frames.max(1);
            if !self.has_stacks {
                sites.truncate(1);
            } else if sites.len() > most {
                sites.truncate(most);
                sites.extend((!self.frames.keeps_unmapped).then_some(SiteId::CUT));
            }
            tables.stack_of(&sites)
        })
    }

    fn wait(&mut self, selected: &Selected) {
        let marker = match selected.piece.span.state {
            State::Runnable => Marker::ForCpu,
            State::InIo => Marker::ForIo,
            State::Asleep => Marker::Asleep,
            _ => Marker::Lost,
        };
        self.marked(selected, marker);
    }

    fn marked(
        &mut self,
        &Selected { piece: Piece { span, .. }, thread, is_filtered }: &Selected,
        marker: Marker,
    ) {
        let location = Location::of_label(self.shown(Some(marker), span.stack));
        let label = (self.has_wakers && span.state.is_blocked()).then(|| self.waker(&span));
        self.observer.observe(&Observation {
            measure: self.measure,
            thread,
            time: span.start,
            duration: span.length(),
            cpu: span.cpu,
            parallelism: 1,
            location: Location { has_chain: self.has_stacks, ..location },
            label,
            cost: Cost { count: 1, weight: span.length() },
            is_filtered: is_filtered || !self.context.filter.passes_label(marker.name()),
        });
    }

    fn waker(&mut self, span: &Span) -> Label {
        match span.waker.unwrap_or(Waker::Source(Marker::Unrecorded)) {
            Waker::Source(marker) => {
                Label::Waker { thread: None, stack: Some(self.shown(Some(marker), None)) }
            }
            Waker::Thread(index, stack) => Label::Waker {
                thread: Some(self.context.thread_at(index, span.end).0),
                stack: stack.map(|stack| self.shown(None, Some(stack))),
            },
        }
    }

    /// A sample stands for the running since the one before it. So running and waiting add up, however the clock
    /// drifts. Time that is too long for that was spent where the clock may not look, such as the kernel.
    fn running(&mut self, selected: &Selected) {
        let Piece { thread: index, span } = selected.piece;
        let thread = &self.context.model.threads[index as usize];
        for (next, part) in cut_at_samples(&thread.samples, span) {
            let mut sampled = 0;
            if let Some(last) = thread.samples.len().checked_sub(1) {
                let covered = self.covered.entry(index).or_insert_with(|| time_between_samples(thread))[next];
                let covered = covered.max(part.length());
                let sample = next.min(last);
                let ClockSample { time, weight, .. } = thread.samples[sample];
                let believed = if covered <= weight.saturating_mul(2) { covered } else { weight };
                sampled = (u128::from(part.length()) * u128::from(believed) / u128::from(covered)) as u64;
                self.credit(
                    index,
                    Credit { sample, time: time.clamp(part.start, part.end), weight: sampled },
                );
            }
            if sampled < part.length() {
                let piece = Piece { thread: index, span: Span { end: part.end - sampled, ..part } };
                self.marked(&Selected { piece, ..*selected }, Marker::Unsampled);
            }
        }
    }

    /// A sample is observed once, when the next of its thread gets its first credit.
    fn credit(&mut self, thread: u32, more: Credit) {
        let sampled_at = self.context.model.threads[thread as usize].samples[more.sample].time;
        match self.credits.get_mut(&thread) {
            Some(credit) if credit.sample == more.sample => {
                credit.weight += more.weight;
                credit.time = std::cmp::min_by_key(credit.time, more.time, |time| time.abs_diff(sampled_at));
            }
            _ => {
                if let Some(earlier) = self.credits.insert(thread, more) {
                    self.sample(thread, earlier);
                }
            }
        }
    }

    fn sample(&mut self, index: u32, Credit { sample, time, weight }: Credit) {
        let sample = &self.context.model.threads[index as usize].samples[sample];
        let (thread, _) = self.context.thread_at(index, sample.time);
        let mut location = sample.location;
        if self.frames.max_frames != usize::MAX {
            location.stack = self.shown(None, Some(location.stack));
        }
        self.observer.observe(&Observation {
            measure: self.measure,
            thread,
            time,
            duration: 0,
            cpu: sample.cpu,
            parallelism: 1,
            location,
            label: None,
            cost: Cost { count: 1, weight },
            is_filtered: sample.is_filtered || self.context.is_filtered(thread),
        });
    }
}

fn time_between_samples(thread: &crate::Thread) -> Vec<u64> {
    let mut covered = vec![0; thread.samples.len() + 1];
    for &span in thread.spans.iter().filter(|span| span.state == State::Running) {
        for (next, part) in cut_at_samples(&thread.samples, span) {
            covered[next] += part.length();
        }
    }
    covered
}

/// The parts of a span between samples, each with the index of the first sample at or after its end.
fn cut_at_samples(samples: &[ClockSample], span: Span) -> impl Iterator<Item = (usize, Span)> {
    let mut start = span.start;
    std::iter::from_fn(move || {
        let next = samples.partition_point(|sample| sample.time <= start);
        let end = samples.get(next).map_or(span.end, |sample| sample.time.min(span.end));
        let part = Span { start, end, ..span };
        start = end;
        (part.start < part.end).then_some((next, part))
    })
}
