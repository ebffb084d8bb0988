//! A timeline of threads' states, their samples, and arrows from each waker to the thread that it woke.

use std::io::{self, Write};

use ferf_profile::{Observation, Observer, Profile};
use ferf_session::stack::Stack;
use ferf_waits::{State, Thread, Waits, Waker};
use foldhash::HashMap;

use super::Sequence;
use super::stacks::Stacks;
use crate::proto::perfetto::{
    DebugAnnotation, INSTANT, SLICE_BEGIN, SLICE_END, TracePacket, TrackDescriptor, TrackEvent,
};
use crate::target::as_text;

/// What the timeline needs of an observation.
struct Observed {
    time: u64,
    /// 0 for a sample.
    duration: u64,
    stack: Stack,
}

/// The observations of each tid.
#[derive(Default)]
struct ByTid(HashMap<i32, Vec<Observed>>);

impl Observer for ByTid {
    #[inline]
    fn observe(&mut self, observation: &Observation) {
        let &Observation { thread, time, duration, location, is_filtered, .. } = observation;
        if !is_filtered {
            self.0.entry(thread.tid).or_default().push(Observed { time, duration, stack: location.stack });
        }
    }
}

/// A thread's track of states.
fn states_track(thread: u32) -> u64 {
    2 * u64::from(thread) + 1
}

/// The track below that, of its samples and of the wake-ups that it made.
fn samples_track(thread: u32) -> u64 {
    states_track(thread) + 1
}

fn event(r#type: u32, track_uuid: u64) -> TrackEvent {
    TrackEvent { r#type, track_uuid, ..TrackEvent::default() }
}

struct Writer<'a> {
    sequence: Sequence<'a>,
    stacks: Stacks<'a>,
    threads: &'a [Thread],
    observed: &'a ByTid,
    /// How many arrows there are so far.
    flows: u64,
}

/// Writes the threads that have an observation of elapsed time. `profile` is of the same reading.
pub fn write_threads(profile: &Profile, waits: &Waits, out: &mut dyn Write) -> io::Result<()> {
    let mut observed = ByTid::default();
    waits.observe(profile, &mut observed);
    for own in observed.0.values_mut() {
        own.sort_by_key(|observed| (observed.time, observed.duration));
    }
    let threads = &waits.model.threads;
    let stacks = Stacks::new(profile.tables());
    let mut writer =
        Writer { sequence: Sequence::begin(out)?, stacks, threads, observed: &observed, flows: 0 };
    let name_of = |thread: &Thread| {
        let born = thread.spans.first().map_or(0, |span| span.start);
        as_text(profile.threads().last_name(thread.tid, born).unwrap_or_default())
    };
    let shown = || (0..).zip(threads).filter(|(_, thread)| observed.0.contains_key(&thread.tid));
    for (number, thread) in shown() {
        writer.sequence.put_thread_track(states_track(number), thread.pid, thread.tid, &name_of(thread))?;
        writer.sequence.put_track(TrackDescriptor {
            uuid: samples_track(number),
            name: Some("samples".into()),
            thread: None,
            parent_uuid: Some(states_track(number)),
        })?;
    }
    for (number, thread) in shown() {
        let mut own = &observed.0[&thread.tid][..];
        // A tid may have been used again.
        if let Some((first, last)) = thread.spans.first().zip(thread.spans.last()) {
            own = &own[own.partition_point(|observed| observed.time < first.start)..];
            own = &own[..own.partition_point(|observed| observed.time <= last.end)];
        }
        writer.put_states(number, &name_of(thread), own)?;
        writer.put_samples(number, own)?;
    }
    Ok(())
}

impl Writer<'_> {
    /// The packet also defines whatever the event's stack is the first to use.
    fn put(&mut self, time: u64, event: TrackEvent) -> io::Result<()> {
        let new = &mut self.stacks.new;
        let has_new = !new.callstacks.is_empty() || !new.event_names.is_empty();
        let interned_data = has_new.then(|| Box::new(std::mem::take(new)));
        let packet =
            TracePacket { timestamp: Some(time), track_event: Some(event), ..TracePacket::default() };
        self.sequence.put(TracePacket { interned_data, ..packet })
    }

    fn put_states(&mut self, number: u32, name: &str, own: &[Observed]) -> io::Result<()> {
        let thread = &self.threads[number as usize];
        let mut arrow = None;
        for span in thread.spans.iter().filter(|span| span.end > span.start) {
            let mut begin = event(SLICE_BEGIN, states_track(number));
            begin.name = Some(span.state.name().into());
            begin.terminating_flow_ids = arrow.take();
            let from = own.partition_point(|observed| observed.time < span.start);
            let mut same_time = own[from..].iter().take_while(|observed| observed.time == span.start);
            if span.state != State::Running
                && let Some(wait) = same_time.find(|observed| observed.duration != 0)
            {
                begin.callstack_iid = self.stacks.ids(wait.stack).map(|ids| ids.callstack);
            }
            if let Some(Waker::Source(source)) = span.waker {
                let string_value = Some(source.name().into());
                begin.debug_annotations.push(DebugAnnotation { name: "woken by".into(), string_value });
            }
            self.put(span.start, begin)?;
            self.put(span.end, event(SLICE_END, states_track(number)))?;
            if let Some(Waker::Thread(waker, _)) = span.waker
                && self.observed.0.contains_key(&self.threads[waker as usize].tid)
            {
                self.flows += 1;
                arrow = Some(self.flows);
                let name = Some(format!("wakes {name} ({})", thread.tid));
                self.put(
                    span.end,
                    TrackEvent { name, flow_ids: arrow, ..event(INSTANT, samples_track(waker)) },
                )?;
            }
        }
        Ok(())
    }

    fn put_samples(&mut self, number: u32, own: &[Observed]) -> io::Result<()> {
        for observed in own.iter().filter(|observed| observed.duration == 0) {
            let Some(ids) = self.stacks.ids(observed.stack) else { continue };
            let mut sample = event(INSTANT, samples_track(number));
            sample.name_iid = Some(ids.name.into());
            sample.callstack_iid = Some(ids.callstack);
            self.put(observed.time, sample)?;
        }
        Ok(())
    }
}
