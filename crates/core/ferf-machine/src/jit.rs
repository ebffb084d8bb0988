//! Functions from jitdump files, mapped as the timeline reaches the moment at which each was compiled.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use ferf_data::Header;
use ferf_data::attr::flag;
use ferf_data::sideband::{Mmap, TimeConversion};
use ferf_symbols::{Inode, JitDump, JitFunction, Notice, Search};
use foldhash::HashSet;

use crate::dso::{Dsos, Kind, foreign_root, inode_of};
use crate::{Mapping, Space, Threads};

/// A function and the moment from which it is at its address.
pub struct JitLoad {
    /// The process that announced the dump.
    pub pid: i32,
    /// On the recording's clock.
    pub time: u64,
    pub dump: Arc<JitDump>,
    /// Into the dump's functions.
    pub index: usize,
}

impl JitLoad {
    /// The function in its dump.
    pub fn function(&self) -> &JitFunction {
        &self.dump.functions()[self.index]
    }

    /// Where the function is, as a mapping of a DSO of its own.
    pub fn into_mapping(self, dsos: &mut Dsos) -> Mapping {
        let (start, size) = (self.function().address, self.function().size());
        let bias = JitDump::CODE_OFFSET.wrapping_sub(start);
        Mapping { start, end: start.saturating_add(size), bias, file: dsos.create_jitted(self) }
    }
}

/// The functions of all announced dumps, in time order.
#[derive(Default)]
pub struct JitSchedule {
    dumps: Vec<(i32, Arc<JitDump>)>,
    /// The time, the dump and the index of each function that is still to come.
    pending: BinaryHeap<Reverse<(u64, usize, usize)>>,
    announced: HashSet<(i32, Vec<u8>)>,
    pids: HashSet<i32>,
    /// How the CPU's ticks become the recording's time, once a record has said.
    pub conversion: Option<TimeConversion>,
    /// What kept functions from being scheduled.
    pub notices: Vec<Notice>,
}

impl JitSchedule {
    /// Reads the dump that `mmap` announces, if it does. Returns whether its functions are scheduled.
    pub fn announce(&mut self, mmap: &Mmap, header: &Header, search: &Search) -> bool {
        const CLOCK_MONOTONIC: i32 = 1;
        if !JitDump::is_announced_by(mmap.path) {
            return false;
        }
        if !self.announced.insert((mmap.pid, mmap.path.to_vec())) {
            return self.has_code_of(mmap.pid);
        }
        let opened = JitDump::open(search, mmap.path, foreign_root(mmap.pid).as_deref());
        let Ok(dump) = opened.map_err(|notice| self.notices.push(notice)) else { return false };
        // A later process with the same pid may have put its own dump in the place of this one.
        let is_replaced =
            |inode: Inode| std::fs::File::open(dump.source()).is_ok_and(|file| !inode.is_of(&file));
        if !search.is_supplied(dump.source()) && inode_of(mmap.identity).is_some_and(is_replaced) {
            let reason = "it has been replaced: its inode is not the recorded one";
            self.notices.push(Notice::NotBelieved { path: dump.source().to_owned(), reason });
            return false;
        }
        self.notices.extend(dump.notice().cloned());

        let clocks = || {
            header.events.iter().map(|event| event.attr.has(flag::USE_CLOCKID).then_some(event.attr.clockid))
        };
        let conversion =
            self.conversion.filter(|_| dump.counts_ticks() && clocks().all(|clock| clock.is_none()));
        let is_monotonic = !dump.counts_ticks() && clocks().all(|clock| clock == Some(CLOCK_MONOTONIC));
        let (functions, number) = (dump.functions(), self.dumps.len());
        if is_monotonic || conversion.is_some() {
            let time =
                |function: &JitFunction| conversion.map_or(function.time, |by| by.nanoseconds(function.time));
            self.pending.extend(
                functions
                    .iter()
                    .enumerate()
                    .map(|(index, function)| Reverse((time(function), number, index))),
            );
        } else {
            let certain = never_replaced(functions);
            if certain.len() < functions.len() {
                let cause = "its clock is not the recording's, so code that was replaced has no names; record with -k mono";
                self.notices.push(Notice::Unusable {
                    path: OsStr::from_bytes(mmap.path).into(),
                    cause: cause.to_owned(),
                });
            }
            self.pending.extend(certain.into_iter().map(|index| Reverse((0, number, index))));
        }
        self.dumps.push((mmap.pid, Arc::new(dump)));
        self.pids.insert(mmap.pid);
        true
    }

    /// Whether a dump names this process's anonymous code.
    pub fn has_code_of(&self, pid: i32) -> bool {
        self.pids.contains(&pid)
    }

    /// When the next function comes, if any is still to.
    #[inline]
    pub fn next_time(&self) -> Option<u64> {
        self.pending.peek().map(|&Reverse((time, ..))| time)
    }

    /// Takes the next function that was there by `now`.
    pub fn next_due(&mut self, now: u64) -> Option<JitLoad> {
        self.next_time().filter(|&time| time <= now)?;
        let Reverse((time, number, index)) = self.pending.pop()?;
        let (pid, dump) = self.dumps[number].clone();
        Some(JitLoad { pid, time, dump, index })
    }

    /// Maps the functions that were there by `now`, and returns whether there were any.
    pub fn map_due(&mut self, now: u64, threads: &mut Threads, dsos: &mut Dsos) -> bool {
        let mut any = false;
        while let Some(load) = self.next_due(now) {
            threads.get_or_create(load.pid, load.pid).1.insert(load.into_mapping(dsos));
            any = true;
        }
        any
    }
}

/// The indexes of the functions whose addresses no other function ever had: these need no clock.
fn never_replaced(functions: &[JitFunction]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..functions.len()).collect();
    order.sort_by_key(|&index| functions[index].address);
    let (mut certain, mut reach) = (Vec::new(), 0);
    for (place, &index) in order.iter().enumerate() {
        let (start, end) =
            (functions[index].address, functions[index].address.saturating_add(functions[index].size()));
        if start >= reach && order.get(place + 1).is_none_or(|&next| functions[next].address >= end) {
            certain.push(index);
        }
        reach = reach.max(end);
    }
    certain
}

/// Maps anonymous code around the functions that are known. Changing the protection of a compiler's pages
/// is recorded as a new mapping of them, which must not wipe out their names.
pub(crate) fn insert_around_functions(space: &mut Space, new: Mapping) {
    let mut at = new.start;
    while at < new.end {
        let (end, is_function) = match space.find_or_gap(at) {
            Ok(old) => (old.end, old.file.kind == Kind::Jitted),
            Err(gap) => (gap.end, false),
        };
        if !is_function {
            space.insert(Mapping { start: at, end: end.min(new.end), ..new.clone() });
        }
        at = end;
    }
}
