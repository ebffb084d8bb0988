//! What the scheduler did, as the decoder tells the tracker.

use ferf_data::Stamp;
use ferf_session::stack::{Stack, TextId};

use crate::model::ClockSample;
use crate::unseen::Awaited;
use crate::{Marker, State};

/// Something that the scheduler did, or that shows what a thread was doing.
pub struct Event {
    pub time: u64,
    pub pid: i32,
    pub tid: i32,
    pub cpu: u32,
    /// The thread's id as tracepoints have it, which differs from `tid` in a container.
    pub global_tid: Option<i32>,
    /// Only under [`Purpose::Switches`](crate::decode::Purpose): the thread's name, and that of the one that the event is about.
    pub name: TextId,
    pub other_name: TextId,
    pub kind: Kind,
}

impl Event {
    pub fn new(stamp: &Stamp, kind: Kind) -> Event {
        let &Stamp { time, pid, tid, cpu, .. } = stamp;
        Event {
            time,
            pid,
            tid,
            cpu,
            global_tid: None,
            name: TextId::default(),
            other_name: TextId::default(),
            kind,
        }
    }
}

pub enum Kind {
    /// A sample of the clock. It is there only if elapsed time is shown, and in a box because it would double
    /// the size of every event.
    Sampled(Option<Box<ClockSample>>),
    SwitchOut(SwitchOut),
    SwitchIn,
    /// The thread, or a `source` that interrupted it, wakes the thread with this global id.
    Wake {
        target: i32,
        source: Option<Marker>,
        stack: Option<Stack>,
    },
    /// The stack of a blocked thread.
    Snapshot {
        stack: Option<Stack>,
    },
    /// The thread with this global id has been forked, and may now run.
    WakeNew {
        target: i32,
    },
    Migrate {
        target: i32,
        from: u64,
        to: u64,
    },
    /// The kernel's own account of how long a thread has run since the last.
    Account {
        target: i32,
        nanoseconds: u64,
    },
    Fork {
        parent_pid: i32,
        parent_tid: i32,
    },
    Rename {
        is_exec: bool,
        is_launcher: bool,
    },
    Exit,
    Lost,
    /// A record that tells nothing but that the recording goes on.
    Other,
}

/// A thread leaves the CPU. A sample says where; the switch record that follows it does not.
#[derive(Clone, Copy)]
pub struct SwitchOut {
    pub is_sample: bool,
    pub state: State,
    pub stack: Option<Stack>,
    pub awaited: Awaited,
    /// As the tracepoint has it: 0 if the thread could have run on, or else a bit for its state.
    pub state_bits: u8,
    /// The global id of the thread that comes next.
    pub next: Option<i32>,
    /// Whether a switch record will tell of that thread's entry, if it is a recorded one.
    pub has_records: bool,
}

impl SwitchOut {
    pub fn of_record(is_preempted: bool) -> SwitchOut {
        let state = if is_preempted { State::Runnable } else { State::Asleep };
        let state_bits = u8::from(!is_preempted);
        SwitchOut {
            is_sample: false,
            state,
            state_bits,
            stack: None,
            awaited: Awaited::Anything,
            next: None,
            has_records: true,
        }
    }
}
