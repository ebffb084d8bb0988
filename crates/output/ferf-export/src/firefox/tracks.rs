//! Which tracks there are, what they are called, and in which order they come.

use ferf_profile::tree::Key;
use ferf_profile::{CallTree, Cost};
use foldhash::HashMap;

type Cells = [(Key, Cost)];

/// What orders cells: the slice of time, and within it the tree's own order.
pub(super) fn moment(key: &Key) -> (u64, u32, u32) {
    (key.slice, key.thread, key.node)
}

/// One thread, under all of its names.
pub(super) struct Track<'a> {
    pub cells: &'a Cells,
    pub pid: u32,
    /// The viewer needs it to be unique, so one that another process had first gets a suffix.
    pub tid: String,
    pub is_main: bool,
    /// Its last name.
    pub name: String,
    /// The last name of the process's main thread, or without that, the first name of its first thread.
    pub process_name: String,
    /// The slices of the thread's first sample, and of the process's.
    pub start: u64,
    pub process_start: u64,
}

/// `cells` are those of one series. Processes come in the order of their first samples, and so do the threads of each,
/// after the main one.
pub(super) fn all<'a>(tree: &CallTree, cells: &'a Cells) -> Vec<Track<'a>> {
    let ids = |key: &Key| {
        let thread = tree.threads[key.thread as usize];
        (thread.pid, thread.tid)
    };
    let name = |key: &Key| tree.function(tree.threads[key.thread as usize].node).label();
    let with_ends = |cells: &'a Cells| {
        let keys = || cells.iter().map(|(key, _)| key);
        Some((cells, keys().min_by_key(|key| moment(key))?, keys().max_by_key(|key| moment(key))?))
    };
    let mut threads =
        Vec::from_iter(cells.chunk_by(|(one, _), (next, _)| ids(one) == ids(next)).filter_map(with_ends));
    threads.sort_by_key(|&(_, first, _)| moment(first));

    // By pid: the process's first cell, and the one that has its name.
    let mut processes = HashMap::<i32, (&Key, &Key)>::default();
    for &(_, first, last) in &threads {
        let (pid, tid) = ids(first);
        let (_, named) = processes.entry(pid).or_insert((first, first));
        if pid == tid {
            *named = last;
        }
    }
    let mut uses_of_tid = HashMap::<i32, u32>::default();
    let track = |(cells, first, last)| {
        let (pid, tid) = ids(first);
        let (first_of_process, named) = processes[&pid];
        let suffix = match *uses_of_tid.entry(tid).and_modify(|uses| *uses += 1).or_insert(0) {
            0 => String::new(),
            earlier => format!(".{earlier}"),
        };
        Track {
            cells,
            pid: pid as u32,
            tid: format!("{}{suffix}", tid as u32),
            is_main: pid == tid,
            name: name(last),
            process_name: name(named),
            start: first.slice,
            process_start: first_of_process.slice,
        }
    };
    let mut tracks = Vec::from_iter(threads.into_iter().map(track));
    tracks.sort_by_key(|track| (track.process_start, track.pid, !track.is_main));
    tracks
}
