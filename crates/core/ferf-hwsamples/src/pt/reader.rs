//! The steps of one CPU or thread in order, with the pieces ahead walked on other cores.
//!
//! What a piece holds depends on the code that is mapped while it runs, which later records may change. So a walk
//! ahead is a guess that the code stays as it is now. A guess is dropped if the code has changed by the piece's start.
//! If it changes within the piece, the piece is walked again up to that moment, and from there with the new code.
//! Either way the steps are those that a single core would list.

use std::collections::VecDeque;
use std::sync::Arc;

use ferf_data::SharedBytes;
use ferf_hwpackets::pt::{Bounds, Cutter, Detail, Listing, Pause, Period, Piece, Placement, Step, Walker};

use super::code::{Code, CodeVersion, Shared};
use crate::{Pending, WorkerPool};

/// In bytes. Walking this much takes about 100 µs, which outweighs handing it to another core.
const LEAST_PIECE_SIZE: usize = 8 << 10;
/// A walk ahead lists at most so many steps, which bounds memory. The rest of its piece is walked in order.
const STEPS_AHEAD: usize = 1 << 18;
/// A walk in order lists so many at a time, so that they stay in the cache.
const STEPS_AT_A_TIME: usize = 1 << 10;

/// How much had run before some moment.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Counts {
    pub instructions: u64,
    pub cycles: u64,
}

/// A walk that has paused.
struct Walked {
    walker: Walker,
    steps: Vec<Step>,
    pause: Pause,
}

/// What a walk ahead has taken for granted.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Premise {
    code: CodeVersion,
    /// The instructions before the piece, as far as the period depends on them.
    phase: u64,
}

/// A piece that has not been begun.
struct Ahead {
    piece: Arc<Piece>,
    guess: Option<(Premise, Pending<Walked>)>,
    /// With a period in instructions, a first walk counts them, so that the next piece knows where its samples fall.
    counting: Option<Pending<u64>>,
    count: Option<u64>,
}

/// The piece whose steps are being read.
struct Current {
    piece: Arc<Piece>,
    walker: Walker,
    pause: Pause,
    /// The list holds all steps from the piece's start, and may run ahead of the records.
    is_guess: bool,
}

pub(super) struct Reader {
    shared: Arc<Shared>,
    pool: Arc<WorkerPool>,
    cutter: Cutter<SharedBytes>,
    ahead: VecDeque<Ahead>,
    /// A piece was skipped, and the next that is not has yet to be told.
    has_skipped: bool,
    current: Option<Current>,
    /// The current piece has ended, and all its steps are read.
    is_between_pieces: bool,
    steps: Vec<Step>,
    /// How many of them are read.
    read: usize,
    code: Option<Arc<Code>>,
    /// All steps before this TSC have been read.
    reached: u64,
    /// At the start of the current piece.
    pub base: Counts,
}

impl Reader {
    pub fn new(shared: Arc<Shared>, pool: Arc<WorkerPool>) -> Reader {
        Reader {
            cutter: Cutter::new(shared.settings.has_snapshots, LEAST_PIECE_SIZE),
            shared,
            pool,
            ahead: VecDeque::new(),
            has_skipped: false,
            current: None,
            is_between_pieces: true,
            steps: Vec::new(),
            read: 0,
            code: None,
            reached: 0,
            base: Counts::default(),
        }
    }

    pub fn add(&mut self, bytes: SharedBytes, placement: Placement) {
        self.cutter.push(bytes, placement);
    }

    /// Whether a piece has been found, wanted or not.
    pub fn has_psb(&self) -> bool {
        self.has_skipped || self.current.is_some() || !self.ahead.is_empty()
    }

    /// The steps that are listed and not yet read.
    #[inline]
    pub fn unread(&self) -> &[Step] {
        &self.steps[self.read..]
    }

    pub fn mark_read(&mut self, count: usize) {
        self.read += count;
    }

    /// Notes that all steps before `time` have been read.
    pub fn mark_reached(&mut self, time: u64) {
        self.reached = time;
    }

    /// No unread step is earlier than this. `None` if the buffers so far hold no more.
    pub fn next_time(&mut self) -> Option<u64> {
        if let Some(step) = self.unread().first() {
            return Some(step.time);
        }
        if !self.is_between_pieces {
            return self.current.as_ref().map(|current| current.walker.time());
        }
        if self.ahead.is_empty() {
            self.fetch(Cutter::next_piece);
        }
        let start = self.ahead.front()?.piece.start_time;
        Some(if self.shared.settings.is_timed() { start.min(u64::MAX - 1) } else { 0 })
    }

    /// Why there are no more steps just now; `None` between two pieces.
    pub fn pause(&self) -> Option<Pause> {
        self.current.as_ref().filter(|_| !self.is_between_pieces).map(|current| current.pause)
    }

    /// The TSC of the timing packet after the place where the walk has paused.
    pub fn next_timing_packet(&self) -> u64 {
        self.current.as_ref().map_or(0, |current| current.walker.next_time(&current.piece))
    }

    pub fn code(&self) -> Option<&Code> {
        self.code.as_deref()
    }

    /// Walks other code from the time that has been reached.
    pub fn change_code(&mut self, code: Code) {
        let old = self.code.replace(Arc::new(code));
        let (Some(current), Some(old)) = (&mut self.current, old) else { return };
        if std::mem::take(&mut current.is_guess)
            && !self.is_between_pieces
            && current.walker.time() >= self.reached
        {
            // This lists the steps that were read once more. After them come any calls that the guess left out
            // because it saw them return.
            self.steps.clear();
            current.walker = Walker::new(self.shared.settings.config, &current.piece, self.base.instructions);
            let bounds = Bounds { time: self.reached, ..Bounds::NONE };
            current.pause =
                self.shared.walk(&mut current.walker, &current.piece, &old, bounds, &mut self.steps);
            self.read = self.read.min(self.steps.len());
        }
        if current.pause == Pause::Unmapped {
            current.pause = Pause::Time;
        }
    }

    /// Lists more steps of the current piece, up to the TSC `limit`. All listed so far must have been read.
    pub fn walk(&mut self, limit: u64) {
        let (Some(current), Some(code)) = (&mut self.current, &self.code) else { return };
        if current.pause == Pause::Unmapped {
            current.walker.give_up();
        }
        self.steps.clear();
        self.read = 0;
        current.is_guess = false;
        let bounds = Bounds { time: limit, steps: STEPS_AT_A_TIME };
        current.pause = self.shared.walk(&mut current.walker, &current.piece, code, bounds, &mut self.steps);
    }

    pub fn end_piece(&mut self) {
        self.is_between_pieces = true;
    }

    /// Moves on to the next piece, and has up to `window` more walked ahead. Returns whether a gap precedes it.
    pub fn begin_piece(&mut self, window: usize) -> bool {
        let Some(mut next) = self.ahead.pop_front() else { return false };
        let piece = next.piece.clone();
        self.is_between_pieces = false;
        if let Some(current) = self.current.as_mut().filter(|_| piece.is_extension) {
            current.piece = piece;
            current.pause = Pause::Time;
            current.is_guess = false;
            return false;
        }
        if let Some(Current { walker, .. }) = &self.current {
            self.base.instructions += walker.instructions();
            self.base.cycles = self.base.cycles.wrapping_add(walker.cycles());
        }
        self.look_ahead(&mut next, window);

        let guess = next.guess.filter(|(premise, _)| Some(*premise) == self.premise(self.base.instructions));
        let walked = guess.and_then(|(_, pending)| self.pool.take_if_begun(pending));
        let is_guess = walked.is_some();
        let (walker, pause) = match walked {
            Some(Walked { walker, steps, pause }) => {
                self.shared.recycle(std::mem::replace(&mut self.steps, steps));
                self.read = 0;
                (walker, pause)
            }
            None => (Walker::new(self.shared.settings.config, &piece, self.base.instructions), Pause::Time),
        };
        self.current = Some(Current { piece, walker, pause, is_guess });
        next.piece.follows_gap
    }

    /// Adds the next piece that lies within `--time`. Returns whether there was one.
    fn fetch(&mut self, next: fn(&mut Cutter<SharedBytes>) -> Option<Piece>) -> bool {
        let times = &self.shared.settings.times;
        while let Some(mut piece) = next(&mut self.cutter) {
            if times.is_empty()
                || times.iter().any(|&(start, end)| start <= piece.end_time && piece.start_time <= end)
            {
                piece.follows_gap |= std::mem::take(&mut self.has_skipped);
                self.ahead.push_back(Ahead {
                    piece: Arc::new(piece),
                    guess: None,
                    counting: None,
                    count: None,
                });
                return true;
            }
            self.has_skipped = true;
        }
        false
    }

    /// The period, if the samples of a piece depend on how many instructions ran before it.
    fn counted_period(&self) -> Option<u64> {
        let config = &self.shared.settings.config;
        match config.period {
            Some(Period::Instructions(period @ 2..)) if config.detail == Detail::Code => Some(period),
            _ => None,
        }
    }

    fn premise(&self, earlier: u64) -> Option<Premise> {
        Some(Premise {
            code: self.code.as_ref()?.version,
            phase: earlier % self.counted_period().unwrap_or(1),
        })
    }

    /// Posts walks of the pieces after `first`, which is about to be read.
    fn look_ahead(&mut self, first: &mut Ahead, window: usize) {
        let Some(code) = self.code.clone().filter(|_| window != 0) else { return };
        let counts = self.counted_period().is_some();
        while self.ahead.len() < window << u8::from(counts) && self.fetch(Cutter::next_whole) {}
        let mut ahead = std::mem::take(&mut self.ahead);
        let mut earlier = self.base.instructions;
        if counts {
            std::iter::once(&mut *first).chain(&mut ahead).for_each(|it| self.post_count(it, &code));
            earlier += self.take_count(first);
        }
        for next in ahead.iter_mut().take(window).take_while(|next| !next.piece.is_extension) {
            let premise = self.premise(earlier);
            if next.guess.as_ref().map(|guess| guess.0) != premise {
                next.guess = premise.map(|premise| (premise, self.post_walk(&next.piece, &code, earlier)));
            }
            earlier += self.take_count(next);
        }
        self.ahead = ahead;
    }

    fn post_walk(&self, piece: &Arc<Piece>, code: &Arc<Code>, earlier: u64) -> Pending<Walked> {
        let (shared, piece, code) = (self.shared.clone(), piece.clone(), code.clone());
        self.pool.post(move || {
            let mut walker = Walker::new(shared.settings.config, &piece, earlier);
            let mut steps = shared.empty_list();
            let bounds = Bounds { steps: STEPS_AHEAD, ..Bounds::NONE };
            let pause = shared.walk(&mut walker, &piece, &code, bounds, &mut steps);
            Walked { walker, steps, pause }
        })
    }

    /// A wrong count only makes the guesses that rest on it fail.
    fn post_count(&self, ahead: &mut Ahead, code: &Arc<Code>) {
        if ahead.count.is_some() || ahead.counting.is_some() {
            return;
        }
        let (shared, piece, code) = (self.shared.clone(), ahead.piece.clone(), code.clone());
        ahead.counting = Some(self.pool.post(move || {
            let mut config = shared.settings.config;
            config.listing = Listing::Nothing;
            config.period = None;
            let mut walker = Walker::new(config, &piece, 0);
            while shared.walk(&mut walker, &piece, &code, Bounds::NONE, &mut Vec::new()) == Pause::Breakpoint
            {
            }
            walker.instructions()
        }));
    }

    fn take_count(&self, ahead: &mut Ahead) -> u64 {
        if let Some(counting) = ahead.counting.take() {
            ahead.count = Some(self.pool.take(counting));
        }
        ahead.count.unwrap_or(0)
    }
}
