//! The rows of the threads that live at one moment, and of their names.

use ferf_data::sideband::Task;
use foldhash::HashMap;

use super::HOST;
use crate::row::{self, Row};

/// An id of 0 means that it has no row yet.
struct Comm {
    id: u64,
    name: Vec<u8>,
    time: u64,
    is_exec: bool,
}

struct Thread {
    id: u64,
    pid: i32,
    /// Oldest first, and never empty.
    comms: Vec<Comm>,
    is_named: bool,
}

impl Thread {
    /// Which name stands for the process of this main thread.
    fn command(&self, marks_execs: bool) -> usize {
        if !marks_execs {
            return self.comms.len() - 1;
        }
        // A name from before the recording is that of whatever launched the command, so the next is better.
        let first = usize::from(self.comms.len() > 1 && self.comms[0].time == 0);
        self.comms.iter().rposition(|comm| comm.is_exec).unwrap_or(first)
    }
}

/// The rows that a sample refers to.
#[derive(Clone, Copy, Default)]
pub(super) struct Ids {
    pub thread: u64,
    pub command: u64,
}

#[derive(Default)]
pub(super) struct Threads {
    /// Whether the kernel said which names came of an exec.
    pub marks_execs: bool,
    by_tid: HashMap<i32, Thread>,
    /// What [`Threads::export`] gave for each tid since the last change.
    settled: HashMap<i32, Ids>,
    threads: u64,
    comms: u64,
    links: u64,
}

fn next(count: &mut u64) -> u64 {
    *count += 1;
    *count
}

impl Threads {
    pub fn new() -> Threads {
        let mut threads = Threads::default();
        threads.rename(0, 0, b"swapper", 0, false);
        threads
    }

    /// Any record that names an unknown thread brings it into being, and its main thread too.
    pub fn meet(&mut self, pid: i32, tid: i32) {
        if self.by_tid.get(&tid).is_some_and(|thread| thread.pid != -1 || pid == -1) {
            return;
        }
        self.unsettle();
        let unnamed = || {
            let comm = Comm { id: 0, name: format!(":{tid}").into_bytes(), time: 0, is_exec: false };
            Thread { id: 0, pid, comms: vec![comm], is_named: false }
        };
        self.by_tid.entry(tid).or_insert_with(unnamed).pid = pid;
        if pid != -1 {
            self.meet(pid, pid);
        }
    }

    /// Clearing costs as much as the map was ever large, and forks can come by the million.
    fn unsettle(&mut self) {
        if !self.settled.is_empty() {
            self.settled = HashMap::default();
        }
    }

    pub fn rename(&mut self, pid: i32, tid: i32, name: &[u8], time: u64, is_exec: bool) {
        self.meet(pid, tid);
        self.unsettle();
        self.marks_execs |= is_exec;
        let Some(Thread { comms, is_named, .. }) = self.by_tid.get_mut(&tid) else { return };
        let comm = Comm { id: 0, name: name.to_vec(), time, is_exec };
        if !std::mem::replace(is_named, true) {
            comms[0] = Comm { id: comms[0].id, ..comm };
            return;
        }
        // Only the first two names and those of execs matter once they are replaced.
        if comms.len() > 2 && comms.last().is_some_and(|last| !last.is_exec) {
            comms.pop();
        }
        comms.push(comm);
    }

    pub fn fork(&mut self, task: &Task, time: u64) {
        self.meet(task.parent_pid, task.parent_tid);
        let parent = self.by_tid.get(&task.parent_tid).filter(|parent| parent.pid == task.parent_pid);
        let name = parent.filter(|parent| parent.is_named).and_then(|parent| parent.comms.last());
        let name = name.map(|comm| comm.name.clone());
        if parent.is_none() {
            // The tid was reused, and we missed its exit.
            self.remove(task.parent_tid);
            self.meet(task.parent_pid, task.parent_tid);
        }
        self.remove(task.tid);
        match name {
            Some(name) => self.rename(task.pid, task.tid, &name, time, false),
            None => self.meet(task.pid, task.tid),
        }
    }

    pub fn remove(&mut self, tid: i32) {
        self.by_tid.remove(&tid);
        self.unsettle();
    }

    pub fn is_named(&self, tid: i32) -> bool {
        self.by_tid.get(&tid).is_some_and(|thread| thread.is_named)
    }

    /// Adds to `rows` whichever are missing of the main thread, its command, the thread and its name.
    #[inline]
    pub fn export(&mut self, pid: i32, tid: i32, rows: &mut Vec<Row<'static>>) -> Ids {
        self.settled.get(&tid).copied().unwrap_or_else(|| self.export_missing(pid, tid, rows))
    }

    fn export_missing(&mut self, pid: i32, tid: i32, rows: &mut Vec<Row<'static>>) -> Ids {
        self.meet(pid, tid);
        let Threads { by_tid, threads, comms, links, marks_execs, settled } = self;
        let mut link =
            |comm_id, thread_id| Row::CommThread(row::CommThread { id: next(links), comm_id, thread_id });
        let mut name = |comm: &mut Comm, thread_id| {
            comm.id = next(comms);
            let Comm { id, time, is_exec, .. } = *comm;
            Row::Comm(row::Comm { id, name: comm.name.clone().into(), thread_id, time, is_exec })
        };
        let thread_row = |thread: &Thread, process_id, tid| {
            Row::Thread(row::Thread { id: thread.id, machine_id: HOST, process_id, pid: thread.pid, tid })
        };

        let (pid, mut process, mut command) = (by_tid.get(&tid).map_or(pid, |thread| thread.pid), 0, 0);
        if let Some(main) = by_tid.get_mut(&pid).filter(|_| pid != -1 || tid == -1) {
            if main.id == 0 {
                main.id = next(threads);
                rows.push(thread_row(main, main.id, pid));
            }
            let index = main.command(*marks_execs);
            let comm = &mut main.comms[index];
            if comm.id == 0 {
                rows.extend([name(comm, main.id), link(comm.id, main.id)]);
            }
            (process, command) = (main.id, comm.id);
        }
        let Some(thread) = by_tid.get_mut(&tid) else { return Ids::default() };
        if thread.id == 0 {
            thread.id = next(threads);
            rows.push(thread_row(thread, process, tid));
            rows.extend((command != 0).then(|| link(command, thread.id)));
        }
        if let Some(comm) = thread.comms.last_mut().filter(|comm| comm.id == 0) {
            rows.push(name(comm, thread.id));
        }
        let ids = Ids { thread: thread.id, command };
        if pid != -1 {
            settled.insert(tid, ids);
        }
        ids
    }
}
