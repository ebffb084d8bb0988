//! Work that is spread over threads.

use std::sync::atomic::{AtomicUsize, Ordering};

/// What `work` gives on each of up to `jobs` threads, of which this is one.
pub(crate) fn on_each_thread<T: Send>(jobs: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        // With fewer threads than were asked for, the result is the same.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, &work).ok();
        let others = Vec::from_iter((1..jobs).filter_map(spawn));
        let own = work();
        let joined = others
            .into_iter()
            .map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        [own].into_iter().chain(joined).collect()
    })
}

/// What `make` gives for each number below `count`, in order, made on up to `jobs` threads.
pub fn in_parallel<T: Send>(count: usize, jobs: usize, make: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let work = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        Vec::from_iter(indices.take_while(|&index| index < count).map(|index| (index, make(index))))
    };
    let mut results = Vec::from_iter(on_each_thread(jobs.min(count), work).into_iter().flatten());
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
