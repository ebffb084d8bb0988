//! Intel PT: recordings of a single-stepped program, whose truth is known, and real ones.

mod bad_input;
mod calls;
mod compare;
mod corpus;
mod dlfilter;
mod estimates;
mod outputs;
mod record;
mod truth;

use std::path::PathBuf;
use std::sync::OnceLock;

use ferf_testkit::pt::{Plan, Run, Timing, run_program, write_kcore};
use ferf_testkit::scratch::Scratch;

/// The program is stepped once, since that takes seconds.
fn program() -> Option<&'static Run> {
    static RUN: OnceLock<Option<Run>> = OnceLock::new();
    let run = RUN.get_or_init(|| {
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("pt");
        std::fs::create_dir_all(&folder).unwrap();
        run_program(&folder, 16)
    });
    run.as_ref().or_else(|| ferf_testkit::skip("a program to step"))
}

/// A folder whose `perf.data` is a recording of the program.
fn recorded(plan: Plan) -> Option<Scratch> {
    let (recording, scratch) = (plan.record(program()?).recording, Scratch::new());
    if plan.traces_kernel {
        write_kcore(&scratch.path("perf.data"));
    }
    scratch.write(if plan.traces_kernel { "perf.data/data" } else { "perf.data" }, recording.file());
    Some(scratch)
}

fn usual() -> Plan {
    Plan::default()
}

/// perf forgets a thread's stack whenever it moves to another CPU, so stacks are compared on one.
fn on_one_cpu(plan: Plan) -> Plan {
    Plan { cpus: 1, ..plan }
}

/// More processes than CPUs.
fn crowded() -> Plan {
    Plan { processes: 3, ..usual() }
}

fn cycle_accurate() -> Plan {
    Plan { timing: Timing::Cycles { threshold: 0 }, processes: 2, mtc_shift: 0, ..usual() }
}

/// With event trace, a threshold for cycles and no compression of returns.
fn detailed() -> Plan {
    Plan {
        timing: Timing::Cycles { threshold: 3 },
        compresses_returns: false,
        traces_events: true,
        ..usual()
    }
}

fn atom() -> Plan {
    Plan { is_like_atom: true, timing: Timing::Tsc, overflows: true, ..usual() }
}

fn per_thread() -> Plan {
    Plan { cpus: 0, processes: 2, mtc_shift: 9, ..usual() }
}

fn timeless() -> Plan {
    Plan { cpus: 0, processes: 2, timing: Timing::None, ..usual() }
}

fn with_kernel() -> Plan {
    Plan { traces_kernel: true, samples_interrupts: true, ..crowded() }
}

/// Snapshots that overlap, or else leave gaps.
fn snapshots(overlap: bool) -> Plan {
    Plan {
        snapshots: Some(if overlap { (2000, 6000) } else { (3000, 2000) }),
        sync_period: 512,
        slice: 5000,
        cpus: 1,
        ..usual()
    }
}
