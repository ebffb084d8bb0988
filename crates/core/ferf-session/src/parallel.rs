//! Work that is spread over threads.

use std::cmp;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::pipeline::lock;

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

/// As [`in_parallel`], a few at a time so that memory stays small. `take` is given each result in turn.
pub fn in_order<T: Send, E>(
    count: usize,
    jobs: usize,
    make: impl Fn(usize) -> T + Sync,
    mut take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let wave = 32 * jobs;
    for first in (0..count).step_by(wave) {
        let results = in_parallel(wave.min(count - first), jobs, |index| make(first + index));
        results.into_iter().try_for_each(&mut take)?;
    }
    Ok(())
}

/// What both give. `own` runs on this thread, and `other` on a second if `jobs` allows that.
pub fn side_by_side<A, B: Send>(
    jobs: usize,
    own: impl FnOnce() -> A,
    other: impl FnOnce() -> B + Send,
) -> (A, B) {
    // It stays here if no thread can be started.
    let other = Mutex::new(Some(other));
    let run_other = || lock(&other).take().expect("it runs once")();
    std::thread::scope(|scope| {
        let thread =
            (jobs > 1).then(|| std::thread::Builder::new().spawn_scoped(scope, run_other).ok()).flatten();
        let own = own();
        match thread {
            Some(thread) => (own, thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
            None => (own, run_other()),
        }
    })
}

/// An unstable sort on up to `jobs` threads.
pub fn sort_in_parallel<T: Send>(
    items: &mut [T],
    jobs: usize,
    compare: &(impl Fn(&T, &T) -> cmp::Ordering + Sync),
) {
    /// Fewer are sorted in the time that it takes to start a thread.
    const FEWEST: usize = 1 << 13;
    if jobs < 2 || items.len() < FEWEST {
        return items.sort_unstable_by(compare);
    }
    let (lower, _, upper) = items.select_nth_unstable_by(items.len() / 2, compare);
    side_by_side(
        jobs,
        || sort_in_parallel(lower, jobs / 2, compare),
        || sort_in_parallel(upper, jobs - jobs / 2, compare),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_threads_sorts_alike() {
        let items =
            Vec::from_iter((0..50_000u64).map(|index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 50));
        let mut expected = items.clone();
        expected.sort();
        for jobs in 1..6 {
            let mut sorted = items.clone();
            sort_in_parallel(&mut sorted, jobs, &u64::cmp);
            assert!(sorted == expected, "{jobs} threads");
        }
    }
}
