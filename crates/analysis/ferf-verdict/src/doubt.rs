//! Reasons to trust an answer less.

use ferf_data::attr::flag;
use ferf_data::{Loss, Warning, kind};
use ferf_session::Summary;
use ferf_session::stack::{Interpreter, Tally};
use ferf_waits::Contents;

use crate::{Gap, Unhosted};

#[derive(Debug, Clone)]
pub enum Doubt {
    /// Part of the recording is missing from its files.
    Incomplete(Warning),
    LostSamples(Loss),
    /// The recorder fell behind this often, and lost only records that are not samples.
    LostRecords(u64),
    UnknownRecords {
        kind: u32,
        count: u64,
    },
    /// This many records are of events that the header lacks.
    UnknownEvents(u64),
    LateRecords(u64),
    /// The mappings of this many processes are incomplete.
    MapTimeouts(u64),
    /// The kernel showed nothing of these programs.
    Privileged(Vec<Vec<u8>>),
    FewSamples(u64),
    /// Only user code was sampled, and this share of the running has no samples.
    UnsampledRunning {
        percent: f64,
    },
    CutStacks(Tally),
    /// This share of the running has no function's name, most likely for this gap.
    Unnamed {
        percent: f64,
        gap: Option<Gap>,
    },
    ReusedAddresses(Gap),
    /// The functions that this interpreter ran are missing.
    Unhosted(Interpreter, Unhosted),
    /// This share of the stacks has hosted frames that could not be read.
    UnreadFrames {
        percent: f64,
    },
    /// This share has Python's frames of a later moment, and no native ones.
    LateFrames {
        percent: f64,
    },
    /// Its compiled code tells its lines only at some instructions, such as calls.
    CoarseLines(Interpreter),
    NoLines(Gap),
    NoSwitches,
    WaitsWithoutStacks,
    /// The ends of `estimated` of all the `waits` were not recorded.
    EstimatedWaits {
        estimated: u64,
        waits: u64,
    },
    /// Recording the waits, at about `each` nanoseconds, may have been this share of the running.
    Overhead {
        waits: u64,
        each: u64,
        percent: f64,
    },
}

impl Doubt {
    /// What a program can tell it by. The sentences may change, and these do not.
    pub fn code(&self) -> &'static str {
        match self {
            Doubt::Incomplete(_) => "incomplete_recording",
            Doubt::LostSamples(_) => "lost_samples",
            Doubt::LostRecords(_) => "lost_records",
            Doubt::UnknownRecords { .. } => "unknown_records",
            Doubt::UnknownEvents(_) => "unknown_events",
            Doubt::LateRecords(_) => "late_records",
            Doubt::MapTimeouts(_) => "incomplete_mappings",
            Doubt::Privileged(_) => "privileged_programs",
            Doubt::FewSamples(_) => "few_samples",
            Doubt::UnsampledRunning { .. } => "unsampled_running",
            Doubt::CutStacks(_) => "cut_stacks",
            Doubt::Unnamed { .. } => "unnamed_functions",
            Doubt::ReusedAddresses(_) => "reused_addresses",
            Doubt::Unhosted(..) => "no_hosted_functions",
            Doubt::UnreadFrames { .. } => "unread_frames",
            Doubt::LateFrames { .. } => "late_frames",
            Doubt::CoarseLines(_) => "coarse_lines",
            Doubt::NoLines(_) => "no_source_lines",
            Doubt::NoSwitches => "no_switches",
            Doubt::WaitsWithoutStacks => "waits_without_stacks",
            Doubt::EstimatedWaits { .. } => "estimated_waits",
            Doubt::Overhead { .. } => "recording_overhead",
        }
    }

    /// What was lost or skipped of the records themselves.
    pub fn of_records(summary: &Summary) -> Vec<Doubt> {
        /// A virtual machine's timer skips a tick now and then, which is counted as a loss. This is in percent.
        const NEGLIGIBLE: f64 = 1.0;
        let mut doubts = Vec::from_iter(summary.warnings.iter().cloned().map(Doubt::Incomplete));
        let loss = summary.loss();
        let lost_records = summary.count(kind::LOST);
        if loss.percent() >= NEGLIGIBLE || loss.lost != 0 && lost_records != 0 {
            doubts.push(Doubt::LostSamples(loss));
        } else if lost_records != 0 {
            doubts.push(Doubt::LostRecords(lost_records));
        }
        doubts.extend(summary.unknown_kinds().map(|(kind, count)| Doubt::UnknownRecords { kind, count }));
        if summary.unknown_ids != 0 {
            doubts.push(Doubt::UnknownEvents(summary.unknown_ids));
        }
        // An overwriting buffer is read backwards, so its records are late by design.
        let is_backwards = summary.header.events.iter().any(|event| event.attr.has(flag::WRITE_BACKWARD));
        if summary.late_records != 0 && !is_backwards {
            doubts.push(Doubt::LateRecords(summary.late_records));
        }
        if summary.map_timeouts != 0 {
            doubts.push(Doubt::MapTimeouts(summary.map_timeouts));
        }
        doubts
    }

    /// What keeps threads' states from being known.
    pub fn of_states(contents: &Contents) -> Option<Doubt> {
        if contents.has_states { Doubt::of_estimates(contents) } else { Some(Doubt::NoSwitches) }
    }

    /// Whether the ends of many waits were not recorded.
    pub fn of_estimates(contents: &Contents) -> Option<Doubt> {
        let Contents { estimated_waits: estimated, waits, .. } = *contents;
        (estimated > contents.switches / 10)
            .then(|| Doubt::EstimatedWaits { estimated, waits: waits.max(estimated) })
    }
}
