//! A timeline of threads' states, their samples, and arrows from each waker to the thread that it woke.

use std::collections::HashMap;
use std::io::{self, Write};

use ferf_waits::{Model, State, Thread, Waker};

use super::{BEGIN, END, INSTANT, Protobuf, thread_track};
use crate::target::as_text;

/// The functions of a wait or of a tick of the clock, innermost first.
pub struct StackAt {
    pub tid: i32,
    pub time: u64,
    pub is_wait: bool,
    pub functions: Vec<String>,
}

/// Writes the threads that have one of `stacks`, which are in time order.
pub fn write_threads(model: &Model, stacks: &[StackAt], out: &mut dyn Write) -> io::Result<()> {
    let message = Protobuf::default;
    let mut put = |packet: Protobuf| out.write_all(&message().bytes(1, &packet.number(10, 1).0).0);
    let mut by_tid = HashMap::<i32, Vec<&StackAt>>::new();
    stacks.iter().for_each(|stack| by_tid.entry(stack.tid).or_default().push(stack));
    // Each thread has a track of states, and one of samples and wake-ups below it.
    let tracks = |thread: u32| [2 * u64::from(thread) + 1, 2 * u64::from(thread) + 2];
    let is_shown = |thread: &Thread| by_tid.contains_key(&thread.tid);
    let event = |kind: u64, track: u64, name: &str| {
        message().number(9, kind).number(11, track).bytes(23, name.as_bytes())
    };
    let with_stack = |event: Protobuf, stack: &StackAt| {
        event.bytes(4, &message().bytes(10, b"stack").bytes(6, stack.functions.join("\n").as_bytes()).0)
    };
    for (number, thread) in (0..).zip(&model.threads).filter(|it| is_shown(it.1)) {
        let [states, samples] = tracks(number);
        put(thread_track(states, thread.pid, thread.tid, &as_text(&thread.name)))?;
        put(message().bytes(60, &message().number(1, samples).number(5, states).bytes(2, b"samples").0))?;
    }
    let mut flows = 0;
    for (number, thread) in (0..).zip(&model.threads).filter(|it| is_shown(it.1)) {
        let ([states, samples], mut arrow) = (tracks(number), None);
        let mut at = |time: u64, event: Protobuf| put(message().number(8, time).bytes(11, &event.0));
        let life = thread
            .spans
            .first()
            .zip(thread.spans.last())
            .map_or(0..=u64::MAX, |(first, last)| first.start..=last.end);
        let own = Vec::from_iter(by_tid[&thread.tid].iter().filter(|stack| life.contains(&stack.time)));
        for span in thread.spans.iter().filter(|span| span.end > span.start) {
            let mut begin = event(BEGIN, states, span.state.name());
            let from = own.partition_point(|stack| stack.time < span.start);
            let mut same_time = own[from..].iter().take_while(|stack| stack.time == span.start);
            if let Some(stack) = same_time.find(|stack| stack.is_wait && span.state != State::Running) {
                begin = with_stack(begin, stack);
            }
            if let Some(Waker::Source(source)) = span.waker {
                begin =
                    begin.bytes(4, &message().bytes(10, b"woken by").bytes(6, source.name().as_bytes()).0);
            }
            at(span.start, arrow.take().into_iter().fold(begin, |begin, flow| begin.fixed(48, flow)))?;
            at(span.end, message().number(9, END).number(11, states))?;
            if let Some(Waker::Thread(waker, _)) = span.waker
                && is_shown(&model.threads[waker as usize])
            {
                flows += 1;
                let name = format!("wakes {} ({})", as_text(&thread.name), thread.tid);
                at(span.end, event(INSTANT, tracks(waker)[1], &name).fixed(47, *arrow.insert(flows)))?;
            }
        }
        for stack in own.iter().filter(|stack| !stack.is_wait && !stack.functions.is_empty()) {
            at(stack.time, with_stack(event(INSTANT, samples, &stack.functions[0]), stack))?;
        }
    }
    Ok(())
}
