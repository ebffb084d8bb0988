//! Work that is spread over threads and comes back in order.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// What `make` gives for each number below `count`, made on up to `jobs` threads.
pub fn in_parallel<T: Send + Sync>(count: usize, jobs: usize, make: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (results, next) = (Vec::from_iter((0..count).map(|_| OnceLock::new())), AtomicUsize::new(0));
    let work = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && let Some(result) = results.get(index)
        {
            result.get_or_init(|| make(index));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..jobs.min(count) {
            // With fewer threads than were asked for, the result is the same.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
