//! `--wall` and `--critical-path`: a recording of running and waiting takes the place of the one that was named.

use std::os::fd::AsRawFd;

use ferf_data::{Endian, Recording};
use ferf_profile::wakers;
use ferf_session::Summary;
use ferf_waits::{Detail, End, Model, PathError, Read};

use crate::args::{Opt, Value};
use crate::input::Input;
use crate::{Failure, output};

pub const RECIPE: &str = "record with `ferf record --wall`, or with `-g -e cpu-clock -e sched:sched_switch \
                          -e sched:sched_waking --switch-events`";

#[derive(Clone, Default)]
pub struct Elapsed {
    pub wall: bool,
    pub path: Option<End>,
    /// What followed `--critical-path`, with its `=`.
    pub end_as_typed: String,
    /// The event that tells the running time, if not the first that can.
    pub clock: Option<String>,
    /// Whether each wait must stay a sample of its own.
    pub lists_waits: bool,
}

impl Elapsed {
    pub const fn options<C: AsMut<Input>>() -> [Opt<C>; 2] {
        const PATH: &str =
            "only the running and waiting that delayed the command's end, or this thread at this time";
        [
            Opt::flag(
                "wall",
                "measure elapsed time, by adding the time that threads wait",
                |c: &mut C, on| c.as_mut().elapsed.wall = on,
            )
            .ours(),
            Opt::optional("critical-path", "tid[@seconds]", PATH, |c: &mut C, v| {
                c.as_mut().elapsed.end_as_typed =
                    v.map(Value::text).transpose()?.map(|text| format!("={text}")).unwrap_or_default();
                c.as_mut().elapsed.path = Some(v.map(end).transpose()?.unwrap_or_default());
                Ok(())
            })
            .or_unset(|c| c.as_mut().elapsed.path = None)
            .ours(),
        ]
    }

    pub fn is_asked_for(&self) -> bool {
        self.wall || self.path.is_some()
    }
}

fn end(value: Value) -> Result<End, String> {
    const FORM: &str = "expects a thread's id, with or without a time, such as 1234@5678.9";
    let (tid, time) =
        value.text()?.split_once('@').map_or((value.text()?, None), |(tid, time)| (tid, Some(time)));
    let nanoseconds = |time: &str| std::time::Duration::try_from_secs_f64(time.parse().ok()?).ok();
    let time = time.map(|time| nanoseconds(time).ok_or(FORM)).transpose()?;
    Ok(End { tid: Some(tid.parse().map_err(|_| FORM)?), time: time.map(|time| time.as_nanos() as u64) })
}

/// The states of a recording's threads.
pub struct Waits<'a> {
    input: &'a Input,
    pub model: Model,
    pub summary: Summary,
    /// The recording, without its records.
    original: Recording,
    /// Where `--time` cuts.
    cuts: Vec<u64>,
}

impl<'a> Waits<'a> {
    pub fn read(input: &'a Input) -> Result<Waits<'a>, Failure> {
        let recording = input.open_as_recorded()?;
        let original = recording.without_records();
        let session = input.start(recording)?;
        let cuts = session
            .filter()
            .ranges()
            .iter()
            .flat_map(|&(first, last)| [first, last.saturating_add(1)])
            .collect();
        let Read { model, summary, result } = Model::read(session, input.elapsed.clock.as_deref());
        result?;
        Ok(Waits { input, model, summary, original, cuts })
    }

    pub fn failure(&self, why: impl std::fmt::Display) -> Failure {
        Failure::new(format_args!("{}: {why}", self.input.name()))
    }

    /// Says what keeps the picture from being whole, and fails if there is none.
    pub fn check(&self) -> Result<(), Failure> {
        let (contents, name) = (self.model.contents, self.input.name());
        self.summary.warnings.iter().for_each(output::warn);
        let has_waits = self.model.threads.iter().any(|thread| !thread.spans.is_empty());
        if contents.ticks == 0 && !has_waits {
            let events = ferf_text::event::event_names(&self.summary).join(&b", "[..]);
            let events = String::from_utf8_lossy(&events);
            return Err(self.failure(format_args!(
                "--wall needs a clock and context switches, and the events are {events}; {RECIPE}"
            )));
        }
        if !has_waits {
            output::warn(format_args!("{name} has no context switches, so no waiting is shown; {RECIPE}"));
        } else if contents.estimated_waits > contents.switches / 10 {
            output::warn(format_args!(
                "{} of {} waits have no recorded end, and last until their thread's next sample; record with --switch-events",
                contents.estimated_waits,
                contents.waits.max(contents.estimated_waits)
            ));
        }
        Ok(())
    }

    /// The recording whose samples are the threads' time, or that on the critical path.
    pub fn derive(&self, detail: Detail) -> Result<Recording, Failure> {
        if self.summary.header.endian != Endian::HOST {
            return Err(
                self.failure("its machine has the other byte order; measure elapsed time on one like it")
            );
        }
        let pieces = match self.input.elapsed.path {
            None => self.model.all_pieces(),
            Some(end) => self.model.critical_path(end).map_err(|error| match error {
                PathError::NoSwitches | PathError::NoWakes => {
                    self.failure(format_args!("{error}, which the critical path needs; as root, {RECIPE}"))
                }
                _ => self.failure(error),
            })?,
        };
        let file = self.model.recording(&pieces, detail, &self.cuts, &self.summary.header);
        let file = file.map_err(|error| {
            Failure::new(format_args!("cannot write a temporary file: {error}; set TMPDIR"))
        })?;
        let mut derived = Recording::open(format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref())?;
        derived.header.inherited_loss = Some(self.summary.loss());
        Ok(self.original.with_contents_of(derived))
    }
}

/// What [`Input::open`] gives when elapsed time is asked for.
pub fn open(input: &Input) -> Result<Recording, Failure> {
    let waits = Waits::read(input)?;
    waits.check()?;
    let derived = waits.derive(if input.elapsed.lists_waits { Detail::Waits } else { Detail::Slices });
    // Freeing every span would only delay the answer.
    std::mem::forget(waits);
    derived
}

pub fn pairs(input: &Input, waits: &Waits) -> Result<Vec<wakers::Pair>, Failure> {
    let policy = ferf_session::stack::Policy { max_frames: usize::MAX, ..input.policy };
    Ok(wakers::pairs(wakers::named(input.start(waits.derive(Detail::Pairs)?)?, policy)?))
}
