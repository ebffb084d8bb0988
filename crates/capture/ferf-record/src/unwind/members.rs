//! Tells the command's threads from all others, where whole CPUs are sampled.
//!
//! The side-band event follows the command alone, so any record of it names a member. The sampling event reports every
//! fork on the machine, and so tells when another program has been given a member's old id.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::synthesize::Tasks;

/// How many threads are remembered after their exit, since they are sampled while they free their memory.
const REMEMBERED_EXITS: usize = 4096;
/// No chain of parents is followed further.
const MOST_ANCESTORS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Member,
    Exited,
    /// It was a member when records went missing, and its exit may be among them.
    Doubtful,
    /// It was looked up after records went missing, and belongs to another program.
    Stranger,
}

pub struct Members {
    command: i32,
    by_tid: HashMap<i32, Standing>,
    /// The tids that are [`Standing::Exited`] or [`Standing::Stranger`], the earliest first.
    passing: VecDeque<i32>,
    /// Whether a member's fork may be missing.
    has_gaps: bool,
}

impl Members {
    pub fn new(command: i32) -> Members {
        let by_tid = HashMap::from_iter([(command, Standing::Member)]);
        Members { command, by_tid, passing: VecDeque::new(), has_gaps: false }
    }

    pub fn admit(&mut self, tid: i32) {
        self.by_tid.insert(tid, Standing::Member);
    }

    pub fn exit(&mut self, tid: i32) {
        self.remember_for_a_while(tid, Standing::Exited);
    }

    /// Follows the fork of any program's thread. If it is the command's, the side-band event says so as well.
    pub fn reuse(&mut self, tid: i32, parent: i32) {
        if self.by_tid.get(&parent) != Some(&Standing::Member) {
            self.by_tid.remove(&tid);
        }
    }

    /// Notes that forks and exits may be missing from here on.
    pub fn doubt_all(&mut self) {
        self.has_gaps = true;
        self.by_tid.retain(|_, standing| matches!(standing, Standing::Member | Standing::Doubtful));
        self.by_tid.values_mut().for_each(|standing| *standing = Standing::Doubtful);
    }

    /// Whether a record of the sampling event is the command's. `has_stack` is whether the thread had a user stack.
    pub fn owns(&mut self, tid: i32, has_stack: bool) -> bool {
        let was_member = match self.by_tid.get(&tid) {
            Some(Standing::Member) => return true,
            // One that still has its stack runs a privileged program, whose mappings the kernel does not report.
            Some(Standing::Exited) => return !has_stack,
            Some(Standing::Stranger) => return false,
            Some(Standing::Doubtful) => true,
            None if self.has_gaps && tid > 0 => false,
            None => return false,
        };
        let is_member = self.descends_from_member(tid).unwrap_or(was_member);
        if is_member {
            self.admit(tid);
        } else {
            self.remember_for_a_while(tid, Standing::Stranger);
        }
        is_member
    }

    /// `None` if the thread has gone.
    fn descends_from_member(&self, tid: i32) -> Option<bool> {
        let (pid, _) = Tasks::family(tid)?;
        let mut line =
            std::iter::successors(Some(pid), |&pid| Some(Tasks::family(pid)?.1)).take(MOST_ANCESTORS);
        Some(line.any(|pid| pid == self.command || self.by_tid.get(&pid) == Some(&Standing::Member)))
    }

    fn remember_for_a_while(&mut self, tid: i32, standing: Standing) {
        self.by_tid.insert(tid, standing);
        self.passing.push_back(tid);
        if self.passing.len() > REMEMBERED_EXITS
            && let Some(earliest) = self.passing.pop_front()
            && matches!(self.by_tid.get(&earliest), Some(Standing::Exited | Standing::Stranger))
        {
            self.by_tid.remove(&earliest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_the_commands_until_another_program_is_given_it() {
        let mut members = Members::new(10);
        members.reuse(11, 10);
        members.admit(11);
        assert!(members.owns(11, true) && !members.owns(12, true));
        members.exit(11);
        assert!(members.owns(11, false) && !members.owns(11, true));
        members.reuse(11, 1);
        assert!(!members.owns(11, false));
    }
}
