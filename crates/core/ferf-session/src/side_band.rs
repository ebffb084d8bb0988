//! The thread that a side-band record is about.

use ferf_data::sideband::Body;
use ferf_data::{Event, Malformed, Record};
use ferf_machine::{Machine, Space, TaskSnapshot, placeholder_name};

/// Its pid and tid; -1 where the record does not say. `event` wrote the record.
pub(crate) fn subject(record: &Record, body: &Body, event: Option<&Event>) -> Result<(i32, i32), Malformed> {
    Ok(match *body {
        Body::Mmap(mmap) => (mmap.pid, mmap.tid),
        Body::Comm { pid, tid, .. } | Body::Namespaces { pid, tid, .. } => (pid, tid),
        Body::Fork(task) | Body::Exit(task) => (task.pid, task.tid),
        _ => {
            let stamp = event.map(|event| event.stamp(record)).transpose()?.unwrap_or_default();
            (stamp.pid, stamp.tid)
        }
    })
}

/// The thread as it is now. Unlike a sample, a side-band record does not bring an unknown thread into being.
pub(crate) fn snapshot(machine: &Machine, pid: i32, tid: i32) -> TaskSnapshot {
    let (pid, comm, space) = match machine.threads.get(tid) {
        Some((thread, space)) => (thread.pid, thread.comm.clone(), space.clone()),
        None => (pid, placeholder_name(tid), Space::default()),
    };
    TaskSnapshot { pid, tid, comm, space, world: machine.world.clone() }
}
