//! The three ways in which a recording tells which thread runs on a CPU.

use crate::recording::{At, Event, KERNEL, RAW, Recording, SWITCH, SWITCH_OUT};

const SWITCH_CPU_WIDE: u32 = 15;

const SCHED_SWITCH: &str = "name: sched_switch
ID: 7
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;

\tfield:int next_pid;\toffset:8;\tsize:4;\tsigned:1;

print fmt: \"next_pid=%d\", REC->next_pid
";

/// Each has the number that stands for it in `PERF_RECORD_AUXTRACE_INFO`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Switches {
    /// Samples of `sched:sched_switch`, which is the last event.
    Tracepoint = 1,
    /// Records of the traced threads alone, which do not name the other thread.
    Own = 2,
    CpuWide = 3,
}

impl Switches {
    /// The event that they need, made from `basis`.
    pub(super) fn event(self, basis: Event) -> Option<Event> {
        let event = Event { name: "sched:sched_switch", kind: 2, config: 7, fields: RAW, ..basis };
        (self == Switches::Tracepoint).then_some(event)
    }

    /// Adds the tracepoint's format.
    pub(super) fn describe(self, recording: &mut Recording) {
        if self == Switches::Tracepoint {
            recording.scheduler_formats(&[SCHED_SWITCH]);
        }
    }

    /// The thread of `at` gives way to `next`.
    pub(super) fn leave(self, recording: &mut Recording, at: At, next: i32) {
        let event = recording.events.len() - 1;
        match self {
            Switches::Tracepoint => {
                recording.sample(KERNEL, At { event, ..at }, 0, |f| f.u32(12).u16(7).raw(&[0; 6]).i32(next))
            }
            Switches::Own if at.pid == 0 => return,
            Switches::Own => recording.sideband(SWITCH, SWITCH_OUT, at, |f| f),
            Switches::CpuWide => {
                recording.sideband(SWITCH_CPU_WIDE, SWITCH_OUT, at, |f| f.i32(next).i32(next))
            }
        };
    }

    /// The thread of `at` takes over from `previous`.
    pub(super) fn enter(self, recording: &mut Recording, at: At, previous: i32) {
        match self {
            Switches::Tracepoint => return,
            Switches::Own => recording.sideband(SWITCH, 0, at, |f| f),
            Switches::CpuWide => {
                recording.sideband(SWITCH_CPU_WIDE, 0, at, |f| f.i32(previous).i32(previous))
            }
        };
    }
}
