//! Follows the scheduler in the one reading of a recording, and makes profiles of what threads did.

use ferf_data::attr::flag;
use ferf_profile::{
    Detail, Measure, MeasureId, Observation, Observer, Profile, Reader, Reading, Selection, Series, Slicing,
    Sums, Unit,
};
use ferf_session::Session;
use ferf_session::stack::Policy;

use crate::decode::{Decoder, Purpose};
use crate::observe::{Context, Observing, Selected};
use crate::tracker::{Settled, Tracker};
use crate::{End, Model, PathError, Piece, Span, Split, Tracks};

/// The names of the measures.
pub const WALL_TIME: &str = "wall time";
pub const CRITICAL_PATH: &str = "critical path";

/// Spans are added up and forgotten this many at a time, once as many have followed them.
const SETTLED_AT_ONCE: u64 = 1 << 15;
/// A wait is cut into every slice of time that it covers, so there must not be more than this.
const MOST_SLICES: u64 = 1 << 20;
/// The waits of `--wakers` and the verdict.
const BLOCKED: Detail = Detail { distributions: true, ..Detail::STACKS };

/// Which of the threads' time a profile is of.
#[derive(Debug, Clone, Copy)]
pub enum Elapsed {
    Wall,
    /// What delayed this end.
    CriticalPath(End),
}

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// `None` leaves the profile to the samples.
    pub elapsed: Option<Elapsed>,
    pub detail: Detail,
    /// Whether a profile of one kind of elapsed time has the other as a second measure, where that can be known.
    pub has_both: bool,
    /// Whether the observations of elapsed time are listed, and not added up.
    pub lists: bool,
}

/// What a reading found of threads' states, under its selection.
pub struct Waits {
    /// It has every span only if elapsed time was asked for.
    pub model: Model,
    pub split: Split,
    pub tracks: Tracks,
    /// The time in which threads were blocked, with each wait's waker as its label.
    pub blocked: Profile,
    /// The samples of the recording, also where the profile is of elapsed time.
    pub sampled: Vec<Series>,
    /// Under [`Options::lists`], in time order.
    pub observations: Vec<Observation>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] ferf_data::Error),
    #[error("--wall needs a clock and context switches, and the events are {events}")]
    NothingToMeasure { events: String },
    #[error(transparent)]
    Path(#[from] PathError),
    #[error("its time would be cut into more than {MOST_SLICES} slices; pass a longer --time-quantum")]
    TooManySlices,
}

/// What is made of pieces, whether or not elapsed time is shown.
struct Totals {
    split: Split,
    tracks: Tracks,
    blocked: Sums,
    /// The split has the time before this moment.
    settled_until: u64,
}

impl Totals {
    /// Takes the selected `pieces`, which have ended, and the part before `moment` of those that are `ongoing`.
    fn add(&mut self, context: Context, pieces: &[Selected], ongoing: &[Selected], moment: u64) {
        let unsettled = |span: Span| {
            let start = span.start.max(self.settled_until);
            let end = span.end.min(moment);
            (start < end).then_some(Span { start, end, ..span })
        };
        self.split.add(kept(pieces).chain(kept(ongoing)).filter_map(|piece| unsettled(piece.span)));
        self.settled_until = moment;
        Observing::new(context, &mut self.blocked, MeasureId(0)).blocked_time(pieces);
    }

    fn add_to_tracks(&mut self, model: &Model, pieces: &[Selected]) {
        self.tracks.add(kept(pieces), model.end - model.start);
    }
}

fn kept(pieces: &[Selected]) -> impl Iterator<Item = Piece> + Clone {
    pieces.iter().filter(|selected| !selected.is_filtered).map(|selected| selected.piece)
}

/// Reads a recording for its profile and its threads' states. The scheduler is followed for every thread, whatever
/// the selection says: any of them may have woken another. In elapsed time, the selection's event names the clock.
pub fn read(session: Session, selection: &Selection, options: Options) -> Result<(Reading, Waits), Error> {
    let filter = &*selection.filter;
    let is_elapsed = options.elapsed.is_some();
    let reader = Reader::new(&session, selection, if is_elapsed { Detail::TOTALS } else { options.detail });
    let stack_detail = if is_elapsed { options.detail } else { BLOCKED };
    let engine =
        reader.engine().with_policy(Policy { max_frames: usize::MAX, ..selection.policy(&stack_detail) });
    let tables = &**engine.tables();
    let purpose = match is_elapsed {
        true => Purpose::ElapsedTime { detail: options.detail, filter, clock: selection.event.as_deref() },
        false => Purpose::States,
    };

    let mut tracker = Tracker::default();
    let mut totals = Totals {
        split: Split::default(),
        tracks: Tracks::default(),
        blocked: reader.new_sums(BLOCKED),
        settled_until: 0,
    };
    let mut next_count = SETTLED_AT_ONCE;
    let mut next_moment = 0;
    let follow = |events: &[_]| {
        for event in events {
            tracker.follow(event);
            if tracker.span_count >= next_count && !is_elapsed {
                let Settled { ended, ongoing } = tracker.settle(next_moment);
                let context = Context { model: &tracker.model, history: &reader.threads(), tables, filter };
                let ended = context.select(ended);
                totals.add(context, &ended, &context.select(ongoing), next_moment);
                totals.add_to_tracks(&tracker.model, &ended);
                next_count = tracker.span_count + SETTLED_AT_ONCE.max(tracker.model.threads.len() as u64);
                next_moment = tracker.model.end;
            }
        }
    };
    let mut reading = reader.read_with(session, || Decoder::new(engine.resolver(), purpose), follow);
    std::mem::replace(&mut reading.result, Ok(()))?;

    let events = &reading.summary.header.events;
    let has_records = events.iter().any(|event| event.attr.has(flag::CONTEXT_SWITCH));
    let knows_wakes = reading.summary.event_names().iter().any(|name| name.starts_with(b"sched:sched_wak"));
    let model = tracker.finish(has_records, knows_wakes);
    if is_elapsed {
        check(&model, &reading, options.detail.slicing)?;
    }

    let samples = &reading.profile;
    let context = Context { model: &model, history: samples.threads(), tables, filter };
    let all = context.select(model.pieces());
    let path = match options.elapsed {
        Some(Elapsed::CriticalPath(end)) => Some(model.critical_path(end)?),
        Some(Elapsed::Wall) if options.has_both => model.critical_path(End::default()).ok(),
        _ => None,
    };
    let path = path.map(|path| context.select(path));
    let mut shown = vec![(WALL_TIME, &all)];
    shown.extend(path.as_ref().map(|path| (CRITICAL_PATH, path)));
    if let Some(Elapsed::CriticalPath(_)) = options.elapsed {
        shown.reverse();
    }
    shown.truncate(if options.has_both { 2 } else { 1 });
    totals.add(context, shown[0].1, &[], u64::MAX);
    totals.add_to_tracks(&model, &all);

    let interval = events.iter().find_map(|event| event.attr.interval()).or(Some(1_000_000));
    let measure = |name: &str| Measure {
        name: name.into(),
        unit: Unit::Nanoseconds,
        interval,
        is_wall_time: name == WALL_TIME,
    };
    let mut blocked = samples.beside(vec![measure("blocked time")], BLOCKED);
    blocked.add(vec![totals.blocked]);
    let sampled = samples.series();
    let mut observations = Vec::new();
    if is_elapsed {
        let mut profile =
            samples.beside(shown.iter().map(|&(name, _)| measure(name)).collect(), options.detail);
        let mut sums = profile.new_sums();
        for (number, &(_, pieces)) in (0..).zip(&shown) {
            if options.lists {
                observe(
                    Observing::new(context, &mut observations, MeasureId(number)),
                    pieces,
                    &model,
                    selection,
                    options,
                );
            } else {
                observe(
                    Observing::new(context, &mut sums, MeasureId(number)),
                    pieces,
                    &model,
                    selection,
                    options,
                );
            }
        }
        observations
            .sort_by_key(|observation| (observation.time, observation.thread.tid, observation.duration));
        profile.add(vec![sums]);
        reading.profile = profile;
        reading.tally = engine.tally();
    }
    let (split, tracks) =
        if model.contents.has_states { (totals.split, totals.tracks) } else { Default::default() };
    Ok((reading, Waits { model, split, tracks, blocked, sampled, observations }))
}

/// Fails if elapsed time cannot be shown.
fn check(model: &Model, reading: &Reading, slicing: Slicing) -> Result<(), Error> {
    if model.contents.clock_samples == 0 && !model.contents.has_states {
        let events = String::from_utf8_lossy(&reading.summary.event_names().join(&b", "[..])).into_owned();
        return Err(Error::NothingToMeasure { events });
    }
    match slicing {
        Slicing::Every(length) if (model.end - model.start) / length.max(1) > MOST_SLICES => {
            Err(Error::TooManySlices)
        }
        _ => Ok(()),
    }
}

fn observe(
    observing: Observing<impl Observer>,
    pieces: &[Selected],
    model: &Model,
    selection: &Selection,
    options: Options,
) {
    let observing = observing.with_frames(selection.frames, options.detail.stacks, options.lists);
    if model.contents.has_states { observing.all_time(pieces) } else { observing.samples_alone() }
}
