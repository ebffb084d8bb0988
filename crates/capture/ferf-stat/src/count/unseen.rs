//! What a command did that its counters could not follow.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use ferf_data::Attr;
use ferf_data::attr::{flag, software};
use ferf_data::sideband::IdEntry;

use super::Counter;
use ferf_events::kernel::Ring;
use ferf_events::sys::{self, EventFile};
use ferf_record::Workload;

/// How long the command's children are given to end with it, as those of a pipeline do.
const GRACE: Duration = Duration::from_millis(20);
/// Less CPU time than this can pass while an ordinary program starts and exits.
const NEGLIGIBLE: Duration = Duration::from_millis(5);

const CAUSE: &str = "the kernel counts nothing in a program that is setuid, setgid or has file capabilities";
const REMEDY: &str = "to count it, run ferf as root with -a";

/// An event that the command's children inherit. It hangs up when the last of them has ended.
pub(super) struct Lifeline {
    event: Arc<EventFile>,
    /// The kernel polls only an event that is mapped, and maps an inherited one only if it is on one CPU.
    _ring: Ring,
}

impl Lifeline {
    pub fn attach(pid: i32, cpu: i32) -> Option<Lifeline> {
        let flags = flag::DISABLED | flag::INHERIT | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;
        let attr = Attr::software(software::DUMMY, flags);
        let event = Arc::new(sys::open_event(&attr, pid, cpu, None, 0).ok()?);
        let place = IdEntry { id: 0, index: 0, cpu: cpu.into(), tid: pid.into(), guest: None };
        Some(Lifeline { _ring: Ring::map(&event, place, 0, false).ok()?, event })
    }

    /// Whether any process is left, once the command itself has ended.
    pub fn has_survivors(&self) -> bool {
        let mut descriptor = [sys::readable(&self.event.0)];
        sys::poll(&mut descriptor, GRACE).is_ok() && descriptor[0].revents & libc::POLLHUP == 0
    }
}

/// Compares the time for which the counters ran with the kernel's own account of a command that has ended. If they
/// missed nearly all of it, their counts are struck out. Returns a warning if they missed a part.
pub(super) fn check(counters: &mut [Counter], workload: &Workload) -> Option<String> {
    let usage = workload.usage()?;
    let follows_command = |counter: &Counter| counter.source.timer.is_none() && !counter.source.is_uncore;
    let enabled = |counter: &Counter| counter.readings.iter().map(|reading| reading.enabled).sum::<u64>();
    let seen = counters.iter().filter(|it| follows_command(it)).map(enabled).max()?;
    let seen = Duration::from_nanos(seen);
    let total = usage.user + usage.system;
    let missed = total.saturating_sub(seen);
    let is_marked = workload.path().is_some_and(|path| {
        path.metadata().is_ok_and(|file| file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0)
    });
    if seen < total / 10 && (is_marked || missed > NEGLIGIBLE) {
        let why = format!("the counters saw {seen:.2?} of the command's {total:.2?}: {CAUSE}; {REMEDY}");
        for counter in counters.iter_mut().filter(|it| follows_command(it) && it.refusal.is_none()) {
            counter.gap = Some(why.clone());
        }
        return None;
    }
    // A process frees its memory after its counters have closed, so some time in the kernel is always missed.
    let is_partial = missed > NEGLIGIBLE && missed > (usage.system + total / 20).min(total / 4 * 3);
    is_partial
        .then(|| format!("the counts leave out {missed:.2?} of the command's {total:.2?}: {CAUSE}; {REMEDY}"))
}
