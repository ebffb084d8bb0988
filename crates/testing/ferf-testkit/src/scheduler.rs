//! The scheduler's events, as `ferf record --wall` records them for root.

use crate::app::{Script, clock, thread};
use crate::recording::*;

const SWITCH_FORMAT: &str = "name: sched_switch
ID: 7
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:char prev_comm[16];\toffset:8;\tsize:16;\tsigned:0;
\tfield:pid_t prev_pid;\toffset:24;\tsize:4;\tsigned:1;
\tfield:int prev_prio;\toffset:28;\tsize:4;\tsigned:1;
\tfield:long prev_state;\toffset:32;\tsize:8;\tsigned:1;
\tfield:char next_comm[16];\toffset:40;\tsize:16;\tsigned:0;
\tfield:pid_t next_pid;\toffset:56;\tsize:4;\tsigned:1;

print fmt: \"prev_pid=%d next_pid=%d\", REC->prev_pid, REC->next_pid
";

const WAKING_FORMAT: &str = "name: sched_waking
ID: 8
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;
\tfield:pid_t pid;\toffset:24;\tsize:4;\tsigned:1;

print fmt: \"pid=%d\", REC->pid
";

/// The attribute's flag that asks for records of context switches.
const CONTEXT_SWITCH: u64 = 1 << 26;

/// Why a thread leaves its CPU. Each is the tracepoint's `prev_state`.
#[derive(Clone, Copy, PartialEq)]
pub enum Leaving {
    Preempted = 0,
    Asleep = 1,
}

/// A thread's name as a tracepoint holds it.
fn comm(at: At) -> Vec<u8> {
    Fields::default().raw(if at.tid == at.pid { b"app" } else { b"worker" }).align(16).bytes
}

impl Script {
    /// With a clock, switches and wake-ups.
    pub fn scheduled() -> Script {
        let tracepoint =
            |name, config| Event { name, kind: 2, config, period: 1, fields: CALLCHAIN | RAW, ..clock() };
        let clock = Event { flags: SAMPLE_ID_ALL | CONTEXT_SWITCH, ..clock() };
        let mut script =
            Script::new(&[clock, tracepoint("sched:sched_switch", 7), tracepoint("sched:sched_waking", 8)]);
        script.recording.scheduler_formats(&[SWITCH_FORMAT, WAKING_FORMAT]);
        script
    }

    /// The thread gives its CPU to the idle task.
    pub fn leave(&mut self, at: At, why: Leaving, stack: &str) -> &mut Script {
        let idle = Fields::default().raw(b"swapper/0").align(16).bytes;
        self.sample_with(At { event: 1, ..later(at, 3) }, stack, |f| {
            let common = f.u32(60).u16(7).u16(0).i32(at.tid);
            common.raw(&comm(at)).i32(at.tid).i32(120).u64(why as u64).raw(&idle).i32(0)
        });
        let misc = if why == Leaving::Preempted { SWITCH_OUT | PREEMPTED } else { SWITCH_OUT };
        self.recording.sideband(SWITCH, misc, later(at, 4), |f| f);
        self
    }

    pub fn enter(&mut self, at: At) -> &mut Script {
        self.recording.sideband(SWITCH, 0, later(at, 1), |f| f);
        self
    }

    /// The thread of `at` wakes that of `woken`.
    pub fn wake(&mut self, at: At, woken: At, stack: &str) -> &mut Script {
        self.sample_with(At { event: 2, ..later(at, 2) }, stack, |f| {
            f.u32(28).u16(8).u16(0).i32(at.tid).raw(&comm(woken)).i32(woken.tid)
        })
    }
}

/// One second in which `app` waits for a worker. The other worker is a bystander, which runs all along.
/// Their CPUs are 0, 2 and 1.
///
/// | Milliseconds | `app` | The first worker |
/// | --- | --- | --- |
/// | 0 to 100 | `parse` | asleep |
/// | 100 to 110 | asleep | woken |
/// | 110 to 700 | asleep | `draw`, but preempted from 400 to 440 |
/// | 700 to 730 | woken | asleep |
/// | 730 to 1000 | `save` | asleep |
pub fn handover() -> Script {
    let mut script = Script::scheduled();
    let worker = |time| At { cpu: 2, ..thread(1, time) };
    let bystander = |time| At { cpu: 1, ..thread(2, time) };
    script.enter(bystander(0)).enter(worker(0));
    script.leave(worker(0), Leaving::Asleep, "work|take|schedule").enter(thread(0, 0));
    for time in 0..1000 {
        let (app, worker) = (thread(0, time), worker(time));
        match time {
            100 => script.wake(app, worker, "main|give").leave(app, Leaving::Asleep, "main|join|schedule"),
            110 | 440 => script.enter(worker),
            400 => script.leave(worker, Leaving::Preempted, "work|draw|schedule"),
            700 => {
                script.wake(worker, app, "work|finish").leave(worker, Leaving::Asleep, "work|take|schedule")
            }
            730 => script.enter(app),
            _ => &mut script,
        };
        match time {
            0..100 => script.sample(at_its_end(app), "main|parse"),
            110..400 | 440..700 => script.sample(at_its_end(worker), "work|draw"),
            730.. => script.sample(at_its_end(app), "main|save"),
            _ => &mut script,
        };
        script.sample(at_its_end(bystander(time)), "work|bystander");
    }
    script.recording.exit(thread(0, 1000));
    script
}

/// Where the sample of a millisecond is taken, since it stands for the time before it.
pub fn at_its_end(at: At) -> At {
    later(at, 999_999)
}

/// The events of one moment lie nanoseconds apart, so that they have one order however they are stored.
fn later(at: At, nanoseconds: u64) -> At {
    At { time: at.time + nanoseconds, ..at }
}
