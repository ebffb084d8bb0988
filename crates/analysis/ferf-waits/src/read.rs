//! Follows the scheduler in the one reading of a recording, and makes profiles of what threads did.

use either::Either;
use ferf_profile::{
    Detail, Measure, MeasureId, Observer, Profile, Reader, Reading, Selection, Series, Slicing, Sums, Unit,
};
use ferf_session::Session;
use ferf_session::stack::{Engine, Policy};

use crate::decode::{Decoder, Purpose};
use crate::observe::{Context, Observing};
use crate::split::Edges;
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
    pub extra: Extra,
}

/// What is shown besides the profile. The parts of [`Waits`] that it does not need stay empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extra {
    Nothing,
    /// The times of the first and the last record, which the model has.
    Duration,
    /// The blocked time.
    Wakers,
    /// That, and the split.
    Verdict,
    /// Those and the tracks. A profile of one kind of elapsed time has the other too, where that can be known.
    Page,
    /// No sums of elapsed time, since the caller will ask for [each observation](Waits::observe).
    Observations,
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
    /// The nanoseconds that all threads ran for, if the profile is of all their samples.
    pub running: Option<u64>,
    selection: Selection,
    has_stacks: bool,
    /// Those of the first measure.
    pieces: ElapsedPieces,
}

impl Waits {
    /// Gives `observer` each observation of elapsed time, in no order. `profile` is of the same reading.
    pub fn observe(&self, profile: &Profile, observer: &mut impl Observer) {
        let Waits { model, selection, .. } = self;
        let context = Context {
            model,
            history: profile.threads(),
            tables: profile.tables(),
            filter: &selection.filter,
        };
        let observing = Observing::new(context, observer, MeasureId(0));
        observing.with_frames(selection.frames, self.has_stacks, true).all_time(self.pieces.pieces(model));
    }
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
    extra: Extra,
    split: Split,
    tracks: Tracks,
    blocked: Sums,
    /// The split has the time before this moment.
    settled_until: u64,
}

impl Totals {
    fn new(extra: Extra, blocked: Sums) -> Totals {
        Totals { extra, split: Split::default(), tracks: Tracks::default(), blocked, settled_until: 0 }
    }

    /// Takes `pieces`, which have ended, and the part before `moment` of those that are `ongoing`.
    fn add(
        &mut self,
        context: Context,
        pieces: impl Iterator<Item = Piece> + Clone,
        ongoing: &[Piece],
        moment: u64,
    ) {
        if matches!(self.extra, Extra::Verdict | Extra::Page) {
            let mut edges = Edges::default();
            context.select(pieces.clone().chain(ongoing.iter().copied()), |selected| {
                let Span { start, end, state, .. } = selected.piece.span;
                if !selected.is_filtered {
                    edges.add(state, start.max(self.settled_until)..end.min(moment));
                }
            });
            self.split.add(edges);
            self.settled_until = moment;
        }
        if matches!(self.extra, Extra::Wakers | Extra::Verdict | Extra::Page) {
            Observing::new(context, &mut self.blocked, MeasureId(0)).blocked_time(pieces);
        }
    }

    fn add_to_tracks(&mut self, context: Context, pieces: impl Iterator<Item = Piece>) {
        if self.extra == Extra::Page {
            let mut kept = Vec::new();
            context.select(pieces, |selected| kept.extend((!selected.is_filtered).then_some(selected.piece)));
            self.tracks.add(&kept, context.model.end - context.model.start);
        }
    }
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
    let mut totals = Totals::new(options.extra, reader.new_sums(BLOCKED));
    let (mut reading, model) = follow(&reader, session, &engine, selection, options, &mut totals)?;

    let samples = &reading.profile;
    let context = Context { model: &model, history: samples.threads(), tables: engine.tables(), filter };
    let mut shown = ElapsedPieces::choose(&model, options)?;
    totals.add(context, shown[0].pieces(&model), &[], u64::MAX);
    totals.add_to_tracks(context, model.pieces());
    let mut blocked = samples.beside(vec![measure("blocked time", samples)], BLOCKED);
    blocked.add(vec![totals.blocked]);

    let sampled = samples.series();
    if is_elapsed {
        reading.profile = elapsed_profile(samples, context, &shown, selection.frames, options);
        reading.tally = engine.tally();
    }
    let (split, tracks) =
        if model.contents.has_states { (totals.split, totals.tracks) } else { Default::default() };
    let running =
        (!is_elapsed && filter.passes_all() && model.contents.has_states).then_some(model.contents.running);
    let waits = Waits {
        model,
        split,
        tracks,
        blocked,
        sampled,
        running,
        selection: selection.clone(),
        has_stacks: options.detail.stacks,
        pieces: shown.swap_remove(0),
    };
    Ok((reading, waits))
}

/// The reading itself. Unless elapsed time is shown, spans go to `totals` on the way, and the model has only the last.
fn follow(
    reader: &Reader,
    session: Session,
    engine: &Engine,
    selection: &Selection,
    options: Options,
    totals: &mut Totals,
) -> Result<(Reading, Model), Error> {
    let filter = &*selection.filter;
    let tables = &**engine.tables();
    let is_elapsed = options.elapsed.is_some();
    let purpose = match is_elapsed {
        true => Purpose::ElapsedTime { detail: options.detail, filter, clock: selection.event.as_deref() },
        false => Purpose::States,
    };
    let mut tracker = Tracker::default();
    let mut next_count = SETTLED_AT_ONCE;
    let mut next_moment = 0;
    let follow_batch = |events: &[_]| {
        for event in events {
            tracker.follow(event);
            if tracker.span_count >= next_count && !is_elapsed {
                let Settled { ended, ongoing } = tracker.settle(next_moment);
                let context = Context { model: &tracker.model, history: &reader.threads(), tables, filter };
                totals.add(context, ended.iter().copied(), &ongoing, next_moment);
                totals.add_to_tracks(context, ended.into_iter());
                next_count = tracker.span_count + SETTLED_AT_ONCE.max(tracker.model.threads.len() as u64);
                next_moment = tracker.model.end;
            }
        }
    };
    let mut reading = reader.read_with(session, || Decoder::new(engine.resolver(), purpose), follow_batch);
    std::mem::replace(&mut reading.result, Ok(()))?;

    let has_records = reading.summary.header.has_switch_records();
    let knows_wakes = reading.summary.event_names().iter().any(|name| name.starts_with(b"sched:sched_wak"));
    let model = tracker.finish(has_records, knows_wakes);
    if is_elapsed {
        check(&model, &reading, options.detail.slicing)?;
    }
    Ok((reading, model))
}

/// The pieces that one measure of elapsed time is made of.
enum ElapsedPieces {
    Wall,
    CriticalPath(Vec<Piece>),
}

impl ElapsedPieces {
    /// The one that was asked for comes first. A page has the other too, where that can be known.
    fn choose(model: &Model, options: Options) -> Result<Vec<ElapsedPieces>, PathError> {
        let has_both = options.extra == Extra::Page;
        let mut shown = vec![ElapsedPieces::Wall];
        match options.elapsed {
            Some(Elapsed::CriticalPath(end)) => {
                shown.insert(0, ElapsedPieces::CriticalPath(model.critical_path(end)?))
            }
            Some(Elapsed::Wall) if has_both => {
                shown.extend(model.critical_path(End::default()).map(ElapsedPieces::CriticalPath))
            }
            _ => {}
        }
        shown.truncate(if has_both { 2 } else { 1 });
        Ok(shown)
    }

    fn name(&self) -> &'static str {
        match self {
            ElapsedPieces::Wall => WALL_TIME,
            ElapsedPieces::CriticalPath(_) => CRITICAL_PATH,
        }
    }

    fn pieces<'a>(&'a self, model: &'a Model) -> impl Iterator<Item = Piece> + Clone + 'a {
        match self {
            ElapsedPieces::Wall => Either::Left(model.pieces()),
            ElapsedPieces::CriticalPath(path) => Either::Right(path.iter().copied()),
        }
    }
}

/// A measure of time beside the profile of `samples`.
fn measure(name: &str, samples: &Profile) -> Measure {
    let interval = samples.header().events.iter().find_map(|event| event.attr.interval());
    Measure {
        name: name.into(),
        unit: Unit::Nanoseconds,
        interval: interval.or(Some(1_000_000)),
        is_wall_time: name == WALL_TIME,
    }
}

/// A profile with a measure for each of `shown`. Under [`Extra::Observations`] it stays empty.
fn elapsed_profile(
    samples: &Profile,
    context: Context,
    shown: &[ElapsedPieces],
    frames: Policy,
    options: Options,
) -> Profile {
    let measures = shown.iter().map(|shown| measure(shown.name(), samples)).collect();
    let mut profile = samples.beside(measures, options.detail);
    if options.extra == Extra::Observations {
        return profile;
    }
    let mut sums = profile.new_sums();
    for (measure, shown) in (0..).map(MeasureId).zip(shown) {
        let observing = Observing::new(context, &mut sums, measure);
        observing.with_frames(frames, options.detail.stacks, false).all_time(shown.pieces(context.model));
    }
    profile.add(vec![sums]);
    profile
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
