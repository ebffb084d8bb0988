//! A timeline of threads' states, their samples, and arrows from each waker to the thread that it woke.

use std::collections::HashMap;
use std::io::{self, Write};

use ferf_profile::{Observation, Profile};
use ferf_waits::wakers::functions;
use ferf_waits::{State, Thread, Waits, Waker};

use super::Sequence;
use crate::proto::Stream;
use crate::proto::perfetto::{DebugAnnotation, INSTANT, SLICE_BEGIN, SLICE_END, TrackDescriptor, TrackEvent};
use crate::target::as_text;

fn event(r#type: u32, track_uuid: u64, name: &str) -> TrackEvent {
    TrackEvent { r#type, track_uuid, name: Some(name.into()), ..TrackEvent::default() }
}

fn annotate(event: &mut TrackEvent, name: &str, value: String) {
    event.debug_annotations.push(DebugAnnotation { name: name.into(), string_value: Some(value) });
}

/// Writes the threads that have one of the listed observations. `profile` is of the same reading.
pub fn write_threads(profile: &Profile, waits: &Waits, out: &mut dyn Write) -> io::Result<()> {
    let model = &waits.model;
    let mut sequence = Sequence { stream: Stream::new(out), flags: 0 };
    let mut by_tid = HashMap::<i32, Vec<&Observation>>::new();
    for observation in &waits.observations {
        by_tid.entry(observation.thread.tid).or_default().push(observation);
    }
    let mut stacks = HashMap::new();
    let mut stack_of = |observation: &Observation| {
        let stack = observation.location.stack;
        stacks.entry(stack).or_insert_with(|| functions(stack, profile.tables()).join("\n")).clone()
    };
    let name_of = |thread: &Thread| {
        let born = thread.spans.first().map_or(0, |span| span.start);
        as_text(profile.threads().last_name(thread.tid, born).unwrap_or_default())
    };
    // Each thread has a track of states, and one of samples and wake-ups below it.
    let tracks = |thread: u32| [2 * u64::from(thread) + 1, 2 * u64::from(thread) + 2];
    let is_shown = |thread: &Thread| by_tid.contains_key(&thread.tid);
    for (number, thread) in (0..).zip(&model.threads).filter(|it| is_shown(it.1)) {
        let [states, samples] = tracks(number);
        sequence.put_thread_track(states, thread.pid, thread.tid, &name_of(thread))?;
        let name = Some("samples".into());
        sequence.put_track(TrackDescriptor {
            uuid: samples,
            name,
            thread: None,
            parent_uuid: Some(states),
        })?;
    }
    let mut flows = 0;
    for (number, thread) in (0..).zip(&model.threads).filter(|it| is_shown(it.1)) {
        let [states, samples] = tracks(number);
        let mut arrow = None;
        let life = thread
            .spans
            .first()
            .zip(thread.spans.last())
            .map_or(0..=u64::MAX, |(first, last)| first.start..=last.end);
        let own = Vec::from_iter(by_tid[&thread.tid].iter().filter(|stack| life.contains(&stack.time)));
        for span in thread.spans.iter().filter(|span| span.end > span.start) {
            let mut begin = event(SLICE_BEGIN, states, span.state.name());
            let from = own.partition_point(|stack| stack.time < span.start);
            let mut same_time = own[from..].iter().take_while(|stack| stack.time == span.start);
            if let Some(stack) = same_time.find(|stack| stack.duration != 0 && span.state != State::Running) {
                annotate(&mut begin, "stack", stack_of(stack));
            }
            if let Some(Waker::Source(source)) = span.waker {
                annotate(&mut begin, "woken by", source.name().into());
            }
            begin.terminating_flow_ids = arrow.take();
            sequence.put_event(span.start, begin)?;
            sequence.put_event(span.end, TrackEvent { name: None, ..event(SLICE_END, states, "") })?;
            if let Some(Waker::Thread(waker, _)) = span.waker
                && is_shown(&model.threads[waker as usize])
            {
                flows += 1;
                let name = format!("wakes {} ({})", name_of(thread), thread.tid);
                arrow = Some(flows);
                let wakeup = event(INSTANT, tracks(waker)[1], &name);
                sequence.put_event(span.end, TrackEvent { flow_ids: arrow, ..wakeup })?;
            }
        }
        for observation in own.iter().filter(|observation| observation.duration == 0) {
            let stack = stack_of(observation);
            let Some(innermost) = stack.lines().next() else { continue };
            let mut sample = event(INSTANT, samples, innermost);
            annotate(&mut sample, "stack", stack);
            sequence.put_event(observation.time, sample)?;
        }
    }
    Ok(())
}
