//! Work that the timeline will need soon, done by the threads that would otherwise wait for the timeline.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

trait Runnable: Send + Sync {
    /// Does nothing if another thread has begun it.
    fn run(&self);
}

enum Stage<T> {
    Waiting(Box<dyn FnOnce() -> T + Send>),
    Running,
    Done(T),
    /// Its result was taken, or it panicked.
    Gone,
}

struct Job<T> {
    stage: Mutex<Stage<T>>,
    has_ended: Condvar,
}

impl<T: Send> Runnable for Job<T> {
    fn run(&self) {
        /// Wakes whoever waits, even when the work panics.
        struct Ending<'a, T>(&'a Job<T>, Option<T>);
        impl<T> Drop for Ending<'_, T> {
            fn drop(&mut self) {
                *lock(&self.0.stage) = self.1.take().map_or(Stage::Gone, Stage::Done);
                self.0.has_ended.notify_all();
            }
        }

        let mut stage = lock(&self.stage);
        match std::mem::replace(&mut *stage, Stage::Running) {
            Stage::Waiting(work) => {
                drop(stage);
                let mut ending = Ending(self, None);
                ending.1 = Some(work());
            }
            other => *stage = other,
        }
    }
}

#[derive(Default)]
struct Board {
    jobs: VecDeque<Weak<dyn Runnable>>,
    /// Counts the times that the timeline was given back.
    turn: u64,
    sleepers: usize,
}

/// The pipeline's threads, as helpers of the one that holds the timeline.
pub struct WorkerPool {
    /// How many threads there are. With one, a job runs only when its result is taken.
    pub size: usize,
    board: Mutex<Board>,
    has_changed: Condvar,
}

/// The result of a job. Dropping it cancels the job, unless that has begun.
pub struct Pending<T>(Arc<Job<T>>);

impl WorkerPool {
    pub fn new(size: usize) -> Arc<WorkerPool> {
        Arc::new(WorkerPool { size, board: Mutex::default(), has_changed: Condvar::new() })
    }

    /// Jobs begin in the order in which they are posted.
    pub fn post<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Pending<T> {
        let job =
            Arc::new(Job { stage: Mutex::new(Stage::Waiting(Box::new(work))), has_ended: Condvar::new() });
        if self.size > 1 {
            let mut board = lock(&self.board);
            while board.jobs.front().is_some_and(|job| job.strong_count() == 0) {
                board.jobs.pop_front();
            }
            board.jobs.push_back(Arc::<Job<T>>::downgrade(&job));
            if board.sleepers != 0 {
                self.has_changed.notify_one();
            }
        }
        Pending(job)
    }

    /// A job's result. Does the job if nobody has begun it, and other jobs while somebody else is at it.
    pub fn take<T: Send>(&self, Pending(job): Pending<T>) -> T {
        job.run();
        while matches!(*lock(&job.stage), Stage::Running) && self.help() {}
        let stage = job.has_ended.wait_while(lock(&job.stage), |stage| matches!(stage, Stage::Running));
        match std::mem::replace(&mut *stage.unwrap_or_else(PoisonError::into_inner), Stage::Gone) {
            Stage::Done(result) => result,
            _ => panic!("a decoder panicked on another thread"),
        }
    }

    /// As [`WorkerPool::take`], but cancels a job that nobody has begun.
    pub fn take_if_begun<T: Send>(&self, pending: Pending<T>) -> Option<T> {
        let mut stage = lock(&pending.0.stage);
        if matches!(*stage, Stage::Waiting(_)) {
            *stage = Stage::Gone;
            return None;
        }
        drop(stage);
        Some(self.take(pending))
    }

    /// Takes one job off the board. Returns whether there was one.
    fn help(&self) -> bool {
        let job = lock(&self.board).jobs.pop_front();
        job.map(|job| job.upgrade().inspect(|job| job.run())).is_some()
    }

    pub fn turn(&self) -> u64 {
        lock(&self.board).turn
    }

    /// Says that the timeline is free.
    pub fn end_turn(&self) {
        let mut board = lock(&self.board);
        board.turn += 1;
        if board.sleepers != 0 {
            self.has_changed.notify_all();
        }
    }

    /// Does one job, or waits until there is one or `turn` has ended.
    pub fn help_during(&self, turn: u64) {
        let mut board = lock(&self.board);
        board.sleepers += 1;
        let woken = self.has_changed.wait_while(board, |board| board.turn == turn && board.jobs.is_empty());
        woken.unwrap_or_else(PoisonError::into_inner).sleepers -= 1;
        self.help();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

    use super::*;

    #[test]
    fn each_job_runs_once_whoever_does_it() {
        let (pool, runs, is_over) =
            (WorkerPool::new(3), Arc::new(AtomicUsize::new(0)), AtomicBool::new(false));
        std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    while let (turn, false) = (pool.turn(), is_over.load(Relaxed)) {
                        pool.help_during(turn);
                    }
                });
            }
            let post = |n: usize| {
                let runs = runs.clone();
                pool.post(move || (runs.fetch_add(1, Relaxed), n).1)
            };
            let jobs: Vec<_> = (0..500).map(post).collect();
            let results: Vec<usize> = jobs.into_iter().map(|job| pool.take(job)).collect();
            is_over.store(true, Relaxed);
            pool.end_turn();
            assert!(results.into_iter().eq(0..500));
        });
        assert_eq!(runs.load(Relaxed), 500);
    }

    #[test]
    fn a_dropped_job_is_not_done() {
        let pool = WorkerPool::new(2);
        drop(pool.post(|| unreachable!()));
        assert!(pool.help() && !pool.help());
    }
}
