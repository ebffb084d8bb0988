//! Gets the recorder's threads a CPU among many busy ones. A thread has one share, like each of the program's.

use crate::sys::Scheduling;

/// The shortest slice that the kernel grants, in nanoseconds.
const SHORT_SLICE: u64 = 100_000;

/// While it lives, the thread that made it is served sooner, as far as this user may have that.
pub struct Priority(Option<Scheduling>);

impl Priority {
    /// For a thread that empties rings. It does little, but cannot wait.
    pub fn for_draining() -> Priority {
        Priority::raise(-20)
    }

    /// For a thread that unwinds. It can wait, and must not take a whole CPU from the program.
    pub fn for_unwinding() -> Priority {
        Priority::raise(-10)
    }

    /// For a thread that must take its CPU the moment that it is woken, and keeps it for microseconds. It stays real-time.
    pub fn for_preempting() -> Priority {
        if crate::sys::run_first(1).is_ok() { Priority(None) } else { Priority::raise(-20) }
    }

    fn raise(nice: i32) -> Priority {
        // Whoever ran ferf under `nice` or `chrt` has chosen already.
        let before = Scheduling::of_this_thread().filter(|before| before.nice <= 0);
        if let Some(mut wanted) = before {
            wanted.slice = SHORT_SLICE;
            // Anyone may ask for the slice, and without privilege that is all.
            let _ = wanted.apply();
            wanted.nice = nice;
            let _ = wanted.apply();
        }
        Priority(before)
    }
}

/// Whether the calling thread is served before ordinary ones.
pub fn is_raised() -> bool {
    Scheduling::of_this_thread().is_some_and(|scheduling| scheduling.nice < 0)
}

/// Whether a thread that empties rings will be raised. Another thread tries, so that a command inherits nothing of it.
pub fn can_be_raised() -> bool {
    let trial = std::thread::Builder::new().spawn(|| {
        let _priority = Priority::for_draining();
        is_raised()
    });
    trial.is_ok_and(|trial| trial.join().unwrap_or(false))
}

impl Drop for Priority {
    fn drop(&mut self) {
        if let Some(before) = self.0 {
            let _ = before.apply();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recorder_under_nice_is_not_raised() {
        let mut scheduling = Scheduling::of_this_thread().unwrap();
        scheduling.nice = 19;
        std::thread::spawn(move || assert!(scheduling.apply().is_ok() && !can_be_raised())).join().unwrap();
    }
}
