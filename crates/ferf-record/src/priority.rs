//! Gets the recorder's threads a CPU among many busy ones. A thread has one share, like each of the program's.

use crate::sys::Scheduling;

/// The shortest slice that the kernel grants, in nanoseconds.
const SHORT_SLICE: u64 = 100_000;

/// While it lives, the thread that made it is served sooner, as far as this user may have that.
pub struct Priority(Option<Scheduling>);

impl Priority {
    /// For a thread that empties rings. It does little, but cannot wait.
    pub fn for_draining() -> Priority {
        Priority::raise(-20, SHORT_SLICE)
    }

    /// For a thread that unwinds. It can wait, and must not take a whole CPU from the program.
    pub fn for_unwinding() -> Priority {
        Priority::raise(-10, 0)
    }

    fn raise(nice: i32, slice: u64) -> Priority {
        // Whoever ran ferf under `nice` or `chrt` has chosen already.
        let before = Scheduling::of_this_thread().filter(|before| before.nice <= 0);
        if let Some(mut wanted) = before {
            wanted.slice = slice;
            // Anyone may ask for the slice, and without privilege that is all.
            let _ = wanted.apply();
            wanted.nice = nice;
            let _ = wanted.apply();
        }
        Priority(before)
    }
}

impl Drop for Priority {
    fn drop(&mut self) {
        if let Some(before) = self.0 {
            let _ = before.apply();
        }
    }
}
