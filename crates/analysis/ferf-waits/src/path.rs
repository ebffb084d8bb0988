//! The critical path: the running and waiting that delayed an end.

use foldhash::HashMap;

use crate::{Model, Piece, Span, State, Waker};

/// A thread that is killed runs no longer than this, in nanoseconds, before its exit is recorded.
const DYING: u64 = 2_000_000;

/// Where to walk back from.
#[derive(Debug, Clone, Copy, Default)]
pub struct End {
    /// By default, the thread of the recorded command that ended last.
    pub tid: Option<i32>,
    /// By default, that thread's last moment.
    pub time: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub enum PathError {
    #[error("it has no context switches")]
    NoSwitches,
    #[error("it has no wake-ups")]
    NoWakes,
    #[error("it has no thread {0} at that time")]
    NoSuchThread(i32),
    #[error("it is not of a command, so name the thread whose delay to explain, as in --critical-path=TID")]
    NoCommand,
}

impl Model {
    fn last_thread(&self, end: End) -> Result<(u32, u64), PathError> {
        let lives = (0..).zip(&self.threads).filter_map(|(index, thread)| {
            let (first, last) = (thread.spans.first()?.start, thread.spans.last()?.end);
            let time = end.time.unwrap_or(last);
            (first..=last).contains(&time).then_some((index, thread, time))
        });
        let lives = Vec::from_iter(lives);
        let only_process =
            lives.first().map(|life| life.1.pid).filter(|&pid| lives.iter().all(|life| life.1.pid == pid));
        let pid = self.command.map(|index| self.threads[index as usize].pid).or(only_process);
        let chosen =
            lives.iter().filter(|life| end.tid.map_or(Some(life.1.pid) == pid, |tid| life.1.tid == tid));
        let last = chosen.max_by_key(|life| (life.2, life.1.tid == life.1.pid));
        last.map(|life| (life.0, life.2)).ok_or(end.tid.map_or(PathError::NoCommand, PathError::NoSuchThread))
    }

    /// If `thread` ended only because its process did, the main thread and when that exited. The kernel interrupts a
    /// running thread to kill it, so no wake-up tells of this.
    fn killer(&self, thread: u32, mains: &HashMap<i32, u32>) -> Option<(u32, u64)> {
        let own = &self.threads[thread as usize];
        let main = *mains.get(&own.pid).filter(|&&main| main != thread)?;
        let (exit, end) = (self.threads[main as usize].spans.last()?.end, own.spans.last()?.end);
        let mut since = own.spans.iter().rev().take_while(|span| span.end > exit);
        let running = since.clone().filter(|span| span.state == State::Running);
        let has_worked = running.map(|span| span.end - span.start.max(exit)).sum::<u64>() > DYING;
        (exit <= end && !has_worked && !since.any(|span| span.state.is_blocked())).then_some((main, exit))
    }

    /// Walks back from `end`. A thread that another woke was not delayed by its own wait, but by what the other did
    /// until then. A new thread was delayed by its parent. The pieces are in time order, and have no gaps.
    pub fn critical_path(&self, end: End) -> Result<Vec<Piece>, PathError> {
        if !self.contents.has_states {
            return Err(PathError::NoSwitches);
        }
        if !self.contents.knows_wakes && self.contents.waits != 0 {
            return Err(PathError::NoWakes);
        }
        let (mut thread, mut time) = self.last_thread(end)?;
        let mut path = Vec::new();
        // The walk stops at the birth of the command, even if its parent was recorded too.
        let first = self
            .command
            .filter(|_| end.tid.is_none())
            .and_then(|index| self.threads[index as usize].spans.first());
        let first = first.map_or(self.start, |span| span.start);
        let mut jumps = 0;
        let has_lived = |thread: u32, time: u64| {
            self.threads[thread as usize].spans.first().is_some_and(|span| span.start < time)
        };
        let mains = (0..).zip(&self.threads).filter(|(_, thread)| thread.pid == thread.tid);
        let mains = HashMap::from_iter(mains.map(|(index, thread)| (thread.pid, index)));
        // The main thread that the walk changes to, at this time.
        let mut killer = None;
        // By thread: how many of its spans start before `time`, which only goes back.
        let mut earlier = Vec::from_iter(self.threads.iter().map(|thread| thread.spans.len()));
        while time > first {
            let spans = &self.threads[thread as usize].spans;
            if spans.last().is_some_and(|last| last.end <= time) && (end.tid.is_none() || !path.is_empty()) {
                killer = self.killer(thread, &mains);
            }
            if let Some((main, _)) = killer.take_if(|&mut (_, exit)| time <= exit) {
                thread = main;
                continue;
            }
            let count = &mut earlier[thread as usize];
            while spans[..*count].last().is_some_and(|span| span.start >= time) {
                *count -= 1;
            }
            let Some(&span) = spans[..*count].last() else {
                match self.threads[thread as usize].parent {
                    Some(parent) => thread = parent,
                    None => break,
                }
                continue;
            };
            match span.waker {
                // Damaged events could have two threads wake each other at one moment.
                Some(Waker::Thread(waker, _))
                    if span.end == time && has_lived(waker, time) && jumps < self.threads.len() =>
                {
                    (thread, jumps) = (waker, jumps + 1);
                    continue;
                }
                _ => jumps = 0,
            }
            // A thread wakes its parent some time after its exit is recorded, and runs until then.
            let span =
                if span.end < time { Span::starting(span.end, span.cpu, State::Running, None) } else { span };
            let start = span.start.max(first).max(killer.map_or(0, |(_, exit)| exit));
            path.push(Piece { thread, span: Span { start, end: time, ..span } });
            time = start;
        }
        path.reverse();
        Ok(path)
    }
}
