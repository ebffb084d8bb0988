//! Whom to record: some threads, or everything on some CPUs.

/// In place of a thread, every thread; in place of a CPU, whichever the thread runs on.
pub const ANY: i32 = -1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The command, from its `exec` on.
    Command,
    /// Threads that already run.
    Threads,
    /// Everything on the CPUs.
    Cpus,
}

#[derive(Debug)]
pub struct Target {
    pub scope: Scope,
    /// For [`Scope::Command`], empty until the command has been forked.
    pub threads: Vec<i32>,
    pub cpus: Vec<i32>,
    pub online: Vec<i32>,
}

impl Target {
    /// Whether each thread has one ring buffer that follows it from CPU to CPU.
    pub fn is_per_thread(&self) -> bool {
        self.cpus == [ANY]
    }
}
