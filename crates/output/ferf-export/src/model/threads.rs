//! The rows of threads and their names. Each is written when a sample or a context switch first needs it.

use std::borrow::Cow;

use foldhash::HashMap;

use super::HOST;
use crate::row::{self, Row};

/// The pid of a thread whose process no record has told.
const UNKNOWN: i32 = -1;
pub(super) const IDLE: i32 = 0;

/// The rows that stand for a thread at one moment; 0 for what is not known.
#[derive(Debug, Clone, Copy, Default)]
pub struct TaskIds {
    pub thread: u64,
    /// The command of its process.
    pub command: u64,
}

/// A name that a thread has or had.
#[derive(Default)]
struct Name {
    /// `None` until a record names the thread.
    text: Option<Vec<u8>>,
    time: u64,
    is_exec: bool,
    /// 0 until it has a row.
    id: u64,
}

struct Thread {
    pid: i32,
    name: Name,
    /// The name under which it began or last ran a program, once it has renamed itself. For a main thread, that
    /// remains the command of its process.
    command: Option<Name>,
    /// 0 until it has a row.
    id: u64,
}

/// The last id of each table.
#[derive(Default)]
struct Counts {
    threads: u64,
    names: u64,
    ties: u64,
}

/// The living threads.
#[derive(Default)]
pub(super) struct Threads {
    by_tid: HashMap<i32, Thread>,
    /// Whether any name has been marked as an exec's. Old kernels mark none, so until then any name may be one.
    marks_execs: bool,
    counts: Counts,
}

impl Threads {
    /// Starts with the idle thread, which no record announces.
    pub fn new() -> Threads {
        let mut threads = Threads::default();
        threads.rename(IDLE, IDLE, b"swapper", 0, false);
        threads
    }

    /// Notes that a thread exists, and with it the main thread of its process.
    pub fn meet(&mut self, pid: i32, tid: i32) {
        self.thread(pid, tid);
    }

    fn thread(&mut self, pid: i32, tid: i32) -> &mut Thread {
        let new = || Thread { pid, name: Name::default(), command: None, id: 0 };
        if pid != UNKNOWN && self.by_tid.get(&tid).is_none_or(|thread| thread.pid == UNKNOWN) {
            self.by_tid.entry(pid).or_insert_with(new);
        }
        let thread = self.by_tid.entry(tid).or_insert_with(new);
        if thread.pid == UNKNOWN {
            thread.pid = pid;
        }
        thread
    }

    pub fn rename(&mut self, pid: i32, tid: i32, text: &[u8], time: u64, is_exec: bool) {
        self.marks_execs |= is_exec;
        let starts_command = is_exec || !self.marks_execs;
        let thread = self.thread(pid, tid);
        let old =
            std::mem::replace(&mut thread.name, Name { text: Some(text.to_vec()), time, is_exec, id: 0 });
        if starts_command {
            thread.command = None;
        } else if thread.command.is_none() && old.text.is_some() {
            thread.command = Some(old);
        }
    }

    /// Starts a thread with its parent's name. It replaces any earlier thread with its tid.
    pub fn fork(&mut self, [pid, tid]: [i32; 2], [parent_pid, parent_tid]: [i32; 2], time: u64) {
        // A thread of another process that has the parent's tid must have ended unnoticed.
        if self.thread(parent_pid, parent_tid).pid != parent_pid {
            self.exit(parent_tid);
        }
        let inherited = self.thread(parent_pid, parent_tid).name.text.clone();
        self.exit(tid);
        self.meet(pid, tid);
        if let Some(text) = inherited {
            self.rename(pid, tid, &text, time, false);
        }
    }

    pub fn exit(&mut self, tid: i32) {
        self.by_tid.remove(&tid);
    }

    pub fn is_named(&self, tid: i32) -> bool {
        self.by_tid.get(&tid).is_some_and(|thread| thread.name.text.is_some())
    }

    /// The ids of a thread. Adds to `rows` whatever they refer to that is new, the process before the thread.
    pub fn ids(&mut self, pid: i32, tid: i32, rows: &mut Vec<Row<'static>>) -> TaskIds {
        let pid = self.thread(pid, tid).pid;
        let Threads { by_tid, counts, .. } = self;
        let mut process = TaskIds::default();
        if let Some(main) = by_tid.get_mut(&pid) {
            if main.id == 0 {
                main.id = counts.add_thread(counts.threads + 1, main.pid, pid, rows);
            }
            let command = main.command.as_mut().unwrap_or(&mut main.name);
            if command.id == 0 {
                counts.add_name(command, main.id, pid, rows);
                counts.add_tie(command.id, main.id, rows);
            }
            process = TaskIds { thread: main.id, command: command.id };
        }
        let thread = by_tid.get_mut(&tid).expect("it has just been met");
        if thread.id == 0 {
            thread.id = counts.add_thread(process.thread, pid, tid, rows);
            if process.command != 0 {
                counts.add_tie(process.command, thread.id, rows);
            }
        }
        if thread.name.id == 0 {
            counts.add_name(&mut thread.name, thread.id, tid, rows);
        }
        TaskIds { thread: thread.id, command: process.command }
    }
}

impl Counts {
    fn add_thread(&mut self, process_id: u64, pid: i32, tid: i32, rows: &mut Vec<Row<'static>>) -> u64 {
        self.threads += 1;
        rows.push(Row::Thread(row::Thread { id: self.threads, machine_id: HOST, process_id, pid, tid }));
        self.threads
    }

    fn add_name(&mut self, name: &mut Name, thread_id: u64, tid: i32, rows: &mut Vec<Row<'static>>) {
        self.names += 1;
        name.id = self.names;
        let text = Cow::Owned(name.text.clone().unwrap_or_else(|| format!(":{tid}").into_bytes()));
        rows.push(Row::Comm(row::Comm {
            id: name.id,
            name: text,
            thread_id,
            time: name.time,
            is_exec: name.is_exec,
        }));
    }

    fn add_tie(&mut self, comm_id: u64, thread_id: u64, rows: &mut Vec<Row<'static>>) {
        self.ties += 1;
        rows.push(Row::CommThread(row::CommThread { id: self.ties, comm_id, thread_id }));
    }
}
