//! The threads that exist at one moment, their names, and the address spaces that they share.

use std::collections::VecDeque;
use std::sync::Arc;

use ferf_data::sideband::Task;
use foldhash::HashMap;

use crate::Space;

#[derive(Clone)]
pub struct Thread {
    /// -1 until a record tells.
    pub pid: i32,
    /// `:TID` until a record tells.
    pub comm: Arc<[u8]>,
    is_named: bool,
    has_exited: bool,
    /// Where a decoder last heard of it running; -1 for nowhere.
    pub cpu: i32,
    /// Indexes `Threads::processes`.
    process: usize,
    /// Which copy in the batch being built shows this thread, and the epoch in which that holds.
    pub copy: (u64, u32),
}

#[derive(Clone, Default)]
struct Process {
    /// Unlike its pid and its index, no other process of the recording has this number.
    serial: u32,
    space: Space,
    threads: u32,
    /// When it was forked or last called `exec`, if the recording saw that.
    start: Option<u64>,
}

/// Threads by tid. Any record that names an unknown thread brings it into being.
#[derive(Clone, Default)]
pub struct Threads {
    by_tid: HashMap<i32, Thread>,
    processes: Vec<Process>,
    unused_processes: Vec<usize>,
    processes_created: u32,
    /// The time and the tid of each exit whose thread is still known, the earliest first.
    exited: VecDeque<(u64, i32)>,
    /// The tid on each CPU, as far as a decoder has said.
    running: HashMap<i32, i32>,
}

pub fn placeholder_name(tid: i32) -> Arc<[u8]> {
    format!(":{tid}").into_bytes().into()
}

impl Threads {
    /// Starts with the idle thread, which no record announces.
    pub fn new() -> Threads {
        let mut threads = Threads::default();
        threads.rename(0, 0, b"swapper");
        threads
    }

    pub fn get(&self, tid: i32) -> Option<(&Thread, &Space)> {
        self.by_tid.get(&tid).map(|thread| (thread, &self.processes[thread.process].space))
    }

    /// Counts processes from 0 in the order of their creation, and so tells apart those with the same pid.
    pub fn process_serial(&self, thread: &Thread) -> u32 {
        self.processes[thread.process].serial
    }

    #[inline]
    pub fn get_or_create(&mut self, pid: i32, tid: i32) -> (&mut Thread, &mut Space) {
        if !self.by_tid.get(&tid).is_some_and(|thread| thread.pid != -1 || pid == -1) {
            self.place(pid, tid);
        }
        let thread = self.by_tid.get_mut(&tid).expect("it was there or has just been placed");
        let space = &mut self.processes[thread.process].space;
        (thread, space)
    }

    /// Puts a new thread, or one whose pid has just become known, in its process.
    #[cold]
    fn place(&mut self, pid: i32, tid: i32) {
        let is_leader = pid == tid || pid == -1;
        if let Some(thread) = self.by_tid.get_mut(&tid).filter(|_| is_leader) {
            thread.pid = pid;
            return;
        }
        let process = if is_leader {
            let process = self.unused_processes.pop().unwrap_or_else(|| {
                self.processes.push(Process::default());
                self.processes.len() - 1
            });
            self.processes[process].serial = self.processes_created;
            self.processes_created = self.processes_created.wrapping_add(1);
            process
        } else {
            self.get_or_create(pid, pid).0.process
        };
        self.processes[process].threads += 1;
        let (comm, is_named) =
            self.remove(tid).map_or((placeholder_name(tid), false), |old| (old.comm, old.is_named));
        self.by_tid
            .insert(tid, Thread { pid, comm, is_named, has_exited: false, cpu: -1, process, copy: (0, 0) });
    }

    pub fn remove(&mut self, tid: i32) -> Option<Thread> {
        let thread = self.by_tid.remove(&tid)?;
        let process = &mut self.processes[thread.process];
        process.threads -= 1;
        if process.threads == 0 {
            process.space = Space::default();
            process.start = None;
            self.unused_processes.push(thread.process);
        }
        Some(thread)
    }

    /// The kernel reports an exit before the thread has freed its memory, which can take many samples' time. So the
    /// thread keeps its name and its mappings until many others have exited after it, or some have and time has passed.
    pub fn exit(&mut self, tid: i32, time: u64) {
        const FEWEST_KEPT: usize = 256;
        const MOST_KEPT: usize = 4096;
        const NANOSECONDS_KEPT: u64 = 10_000_000_000;
        let Some(thread) = self.by_tid.get_mut(&tid) else { return };
        thread.has_exited = true;
        self.exited.push_back((time, tid));
        while self.exited.len() > FEWEST_KEPT {
            let (exit_time, earliest) = self.exited[0];
            if self.exited.len() <= MOST_KEPT && time.saturating_sub(exit_time) < NANOSECONDS_KEPT {
                break;
            }
            self.exited.pop_front();
            if self.by_tid.get(&earliest).is_some_and(|thread| thread.has_exited) {
                self.exit_now(earliest);
            }
        }
    }

    /// Forgets a thread that has exited. A process's leader stays until its last thread has gone, since new threads
    /// find their process through it.
    pub fn exit_now(&mut self, tid: i32) {
        let Some(thread) = self.by_tid.get_mut(&tid) else { return };
        thread.has_exited = true;
        let pid = if thread.pid == -1 { tid } else { thread.pid };
        if tid != pid {
            self.remove(tid);
        }
        let is_last = |leader: &Thread| leader.has_exited && self.processes[leader.process].threads == 1;
        if self.by_tid.get(&pid).is_some_and(is_last) {
            self.remove(pid);
        }
    }

    /// Forgets a process with all its threads and mappings.
    pub fn remove_process(&mut self, pid: i32) {
        let Some(leader) = self.remove(pid) else { return };
        if self.processes[leader.process].threads > 0 {
            let others = self.by_tid.iter().filter(|(_, thread)| thread.process == leader.process);
            for tid in Vec::from_iter(others.map(|(&tid, _)| tid)) {
                self.remove(tid);
            }
        }
    }

    /// When a thread's process was forked or last called `exec`, if the recording saw that.
    pub fn process_start(&mut self, pid: i32, tid: i32) -> &mut Option<u64> {
        let process = self.get_or_create(pid, tid).0.process;
        &mut self.processes[process].start
    }

    pub fn rename(&mut self, pid: i32, tid: i32, name: &[u8]) {
        let (thread, _) = self.get_or_create(pid, tid);
        (thread.comm, thread.is_named) = (name.into(), true);
    }

    /// Starts a thread with its parent's name, in place of any earlier thread with its tid.
    ///
    /// A new process gets a copy of its parent's mappings if it `inherits`. One that ran before the recording does
    /// not: its own mappings follow.
    pub fn fork(&mut self, task: &Task, inherits: bool) {
        // A thread of another process that has the parent's tid must have ended unnoticed.
        if self.get_or_create(task.parent_pid, task.parent_tid).0.pid != task.parent_pid {
            self.remove(task.parent_tid);
        }
        let (parent, space) = self.get_or_create(task.parent_pid, task.parent_tid);
        let name = parent.is_named.then(|| parent.comm.clone());
        let mappings = (inherits && task.pid != task.parent_pid).then(|| space.clone());

        self.remove(task.tid);
        let (child, space) = self.get_or_create(task.pid, task.tid);
        if let Some(name) = name {
            child.comm = name;
            child.is_named = true;
        }
        if let Some(mappings) = mappings {
            *space = mappings;
        }
    }

    /// Notes that a thread now runs on `cpu`.
    pub fn run_on(&mut self, cpu: i32, pid: i32, tid: i32) {
        if cpu >= 0 {
            self.running.insert(cpu, tid);
            self.get_or_create(pid, tid).0.cpu = cpu;
        }
    }

    /// The tid of the thread on `cpu`, or -1.
    pub fn running_on(&self, cpu: i32) -> i32 {
        self.running.get(&cpu).copied().unwrap_or(-1)
    }

    /// The tid of every thread, in no order.
    pub fn tids(&self) -> impl Iterator<Item = i32> {
        self.by_tid.keys().copied()
    }

    pub fn spaces_mut(&mut self) -> impl Iterator<Item = &mut Space> {
        self.processes.iter_mut().map(|process| &mut process.space)
    }
}
