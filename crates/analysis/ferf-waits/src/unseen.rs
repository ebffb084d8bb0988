//! The wakers that a recording of one command cannot have.
//!
//! A wake-up is recorded by the events of whichever thread runs at the time. An interrupt mostly hits some other
//! program, and an exiting thread wakes its parent, its joiner and its pipes after its own events have closed.

use foldhash::HashMap;

use crate::{Marker, State, Thread, Waker};

/// What a thread waits for, by its stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Awaited {
    Timer,
    Child,
    #[default]
    Anything,
}

/// A wait for anything was ended by an exit only if it ended within this many nanoseconds: for the exit of the
/// thread's own child, and for any other.
const AFTER_CHILD: u64 = 20_000_000;
const AFTER_OTHER: u64 = 5_000_000;
/// How many of the latest exits are considered, which bounds the work.
const MOST_EXITS: usize = 64;

/// Names the waker of each wait that ended without one, where its stack or an exit tells.
pub fn add_wakers(threads: &mut [Thread], exits: &[(u64, u32)]) {
    let pids = Vec::from_iter(threads.iter().map(|thread| thread.pid));
    let mains =
        HashMap::from_iter(threads.iter().filter(|it| it.pid == it.tid).map(|it| (it.pid, it.parent)));
    // By thread: the process that started its process.
    let parents = Vec::from_iter(pids.iter().map(|pid| Some(pids[(*mains.get(pid)?)? as usize])));
    for thread in threads {
        for span in thread.spans.iter_mut().filter(|span| span.state.is_blocked() && span.waker.is_none()) {
            let awaited = span.awaited;
            let before =
                exits[..exits.partition_point(|exit| exit.0 <= span.end)].iter().rev().take(MOST_EXITS);
            let mut during = before.take_while(|exit| exit.0 >= span.start);
            let after_child = if awaited == Awaited::Child { u64::MAX } else { AFTER_CHILD };
            let child = during.clone().find(|exit| {
                parents[exit.1 as usize] == Some(thread.pid) && span.end - exit.0 <= after_child
            });
            let other =
                during.next().filter(|exit| awaited == Awaited::Anything && span.end - exit.0 <= AFTER_OTHER);
            span.waker = match (span.state, awaited) {
                (State::InIo, _) => Some(Waker::Source(Marker::Disk)),
                (_, Awaited::Timer) => Some(Waker::Source(Marker::Timer)),
                _ => child.or(other).map(|exit| Waker::Thread(exit.1, None)),
            };
        }
    }
}
