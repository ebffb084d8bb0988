//! What each thread has done so far: its open calls and its latest branches.

use std::collections::VecDeque;

use ferf_data::context;
use foldhash::HashMap;

use crate::branch_flag::{ABORT, IN_TRANSACTION};
use crate::calls::{Branch, CallStack, is_kernel};

/// One thread's. It moves with the thread from CPU to CPU, and starts afresh where some of its trace is missing.
#[derive(Default)]
pub(super) struct History {
    pub calls: CallStack<()>,
    /// Entries of a branch stack, the newest first.
    branches: VecDeque<[u64; 3]>,
    /// See [`Traced::stretch`](crate::Traced::stretch).
    pub stretch: u32,
    /// The queue that it last ran on, and how many gaps all queues had had by then.
    queue: usize,
    gaps_seen: u64,
}

impl History {
    pub fn forget(&mut self) {
        self.calls.truncate(0);
        self.branches.clear();
        self.stretch = self.stretch.checked_add(1).unwrap_or(1);
    }

    pub fn note_branch(&mut self, branch: &Branch, limit: usize) {
        const ENTRY_IN_TRANSACTION: u64 = 1 << 2;
        const ENTRY_ABORT: u64 = 1 << 3;
        let bit = |flag: u32, bit: u64| if branch.flags & flag != 0 { bit } else { 0 };
        self.branches.truncate(limit.saturating_sub(1));
        let flags = bit(IN_TRANSACTION, ENTRY_IN_TRANSACTION) | bit(ABORT, ENTRY_ABORT);
        self.branches.push_front([branch.from, branch.to, flags]);
    }

    /// The call chain at `ip`. With its markers it has at most one word more than `size`.
    ///
    /// A recorded sample is written by an interrupt handler, whose own frames the trace may already show. With
    /// `is_recorded` they are left out.
    pub fn callchain(&self, ip: u64, is_recorded: bool, size: usize, chain: &mut Vec<u64>) {
        let mut frames = self.calls.frames();
        if is_recorded {
            let in_kernel = frames.iter().rev().take_while(|frame| frame.is_kernel).count();
            let outside = frames.len() - in_kernel;
            let interrupt = frames[outside..].iter().rposition(|frame| frame.return_address == ip);
            let otherwise = if is_kernel(ip) { in_kernel } else { 0 };
            frames = &frames[..outside + interrupt.unwrap_or(otherwise)];
        }
        chain.clear();
        let mut marker = 0;
        for address in std::iter::once(ip).chain(frames.iter().rev().map(|frame| frame.return_address)) {
            let own_marker = if is_kernel(address) { context::KERNEL } else { context::USER };
            let needs_marker = own_marker != std::mem::replace(&mut marker, own_marker);
            if chain.len() + usize::from(needs_marker) > size {
                break;
            }
            chain.extend(needs_marker.then_some(marker));
            chain.push(address);
        }
    }

    /// The latest `count` branches. For a recorded sample at `interrupted`, those of its handler are left out.
    pub fn last_branches(&self, interrupted: Option<u64>, count: usize, entries: &mut Vec<[u64; 3]>) {
        let handlers = interrupted.map_or(0, |ip| {
            let is_in_kernel = |&&[from, to, _]: &&[u64; 3]| is_kernel(from) || is_kernel(to);
            let latest_in_kernel = || self.branches.iter().take_while(is_in_kernel);
            match latest_in_kernel().position(|entry| entry[0] == ip) {
                Some(interrupt) => interrupt + 1,
                None if is_kernel(ip) => 0,
                None => latest_in_kernel().count(),
            }
        });
        entries.clear();
        entries.extend(self.branches.iter().skip(handlers).take(count));
    }
}

/// The histories of all threads.
#[derive(Default)]
pub(super) struct Histories {
    pub all: Vec<History>,
    /// By tid, and for the idle thread also by CPU, since each has its own.
    indexes: HashMap<(i32, i32), usize>,
    /// Counts the gaps of all queues. Each queue has the count as of its latest.
    gaps: u64,
    latest_gaps: HashMap<usize, u64>,
}

impl Histories {
    pub fn index(&mut self, tid: i32, cpu: i32) -> usize {
        *self.indexes.entry((tid, if tid <= 0 { cpu } else { -1 })).or_insert_with(|| {
            self.all.push(History { stretch: 1, ..History::default() });
            self.all.len() - 1
        })
    }

    /// Notes that a thread runs on `queue`. It may have run unseen in any gap here, or on the queue that it left.
    pub fn enter(&mut self, index: usize, queue: usize, forgets_on_move: bool) {
        let history = &mut self.all[index];
        let has_gap = |queue| self.latest_gaps.get(&queue).is_some_and(|&gap| gap > history.gaps_seen);
        if has_gap(queue) || has_gap(history.queue) || (forgets_on_move && history.queue != queue) {
            history.forget();
        }
        history.queue = queue;
        history.gaps_seen = self.gaps;
    }

    pub fn note_gap(&mut self, queue: usize) {
        self.gaps += 1;
        self.latest_gaps.insert(queue, self.gaps);
    }

    /// For a thread that runs another program, or whose tid is used again.
    pub fn forget(&mut self, tid: i32) {
        if let Some(&index) = self.indexes.get(&(tid, -1)) {
            self.all[index].forget();
        }
    }
}
