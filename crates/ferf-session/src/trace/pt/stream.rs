//! One queue's decoded entries, made on the spot or taken from pieces that other threads decoded ahead.
//!
//! A piece is a guess: that the decoder will reach it in a certain state, and that the code will not change. Both
//! are checked as it is used, and where either fails the decoder does that stretch itself.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use ferf_hwtrace::pt::{Bounds, Decoder, Entry, Pause, Piece, Segments};

use super::sight::{Shelf, Sight};
use crate::batch::TaskCopy;
use crate::crew::{Crew, Pending};
use crate::pipeline::lock;

/// What all streams share.
pub struct Workshop {
    pub crew: Arc<Crew>,
    pub shelf: Arc<Mutex<Shelf>>,
    /// The bytes of trace in a piece, and how many pieces each stream may have under way; 0 for none.
    pub piece_size: u64,
    pub depth: usize,
}

struct Guess {
    piece: Piece,
    sight: Sight,
    end: u64,
}

pub struct Stream {
    pub decoder: Decoder,
    pub segments: Segments,
    entries: Vec<Entry>,
    used: usize,
    is_out_of_data: bool,
    /// The offset of the sync point that the decoder has just passed, if a piece may start there.
    sync: Option<u64>,
    current: Option<Guess>,
    ahead: VecDeque<(Range<u64>, Pending<Option<Guess>>)>,
    /// No piece is planned before the decoder is this far, which moves away faster with each one that fails.
    resumes_at: u64,
    failures: u32,
}

impl Stream {
    /// Few enough to stay in the cache.
    const ENTRIES: usize = 512;

    pub fn new(decoder: Decoder, segments: Segments) -> Stream {
        Stream {
            decoder,
            segments,
            entries: Vec::new(),
            used: 0,
            is_out_of_data: false,
            sync: None,
            current: None,
            ahead: VecDeque::new(),
            resumes_at: 0,
            failures: 0,
        }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Option<Entry> {
        self.entries.get(self.used).copied().inspect(|_| self.used += 1)
    }

    /// Lets `take` have the entries that are ready. It says how many it took.
    #[inline(always)]
    pub fn offer(&mut self, take: impl FnOnce(&[Entry]) -> usize) {
        self.used += take(&self.entries[self.used..]);
    }

    /// Decodes on, with the code of `task`. Returns false, once, when the buffers so far are used up.
    #[inline(never)]
    pub fn refill(&mut self, task: &TaskCopy, bounds: Bounds, workshop: &Workshop) -> bool {
        if std::mem::take(&mut self.is_out_of_data) {
            return false;
        }
        self.entries.clear();
        self.used = 0;
        let bounds = Bounds { entries: Stream::ENTRIES, ..bounds };
        if let Some(offset) = self.sync.take() {
            self.adopt(offset, task, workshop);
        }
        if let Some(guess) = self.current.take_if(|guess| !guess.sight.holds_for(task)) {
            let mut code = lock(&workshop.shelf).take(&guess.sight.task);
            self.decoder = guess.piece.abandon(&self.segments, code.parts());
            self.back_off(workshop);
        }
        if let Some(guess) = &mut self.current {
            if let Some(end) = guess.piece.hand_on(bounds, &mut self.entries) {
                (self.decoder, self.sync, self.failures) = (end.clone(), Some(guess.end), 0);
                self.current = None;
            }
            return true;
        }

        self.segments.drop_before(self.decoder.offset());
        // The search for the first time comes before anything is mapped.
        if bounds.time != 0 {
            self.plan(self.decoder.offset() + workshop.piece_size, task, workshop);
        }
        let bounds = Bounds { sync: self.ahead.front().map_or(u64::MAX, |(span, _)| span.start), ..bounds };
        let mut code = lock(&workshop.shelf).take(task);
        match self.decoder.run(&self.segments, bounds, code.parts(), &mut self.entries) {
            Pause::Bound => {}
            Pause::Sync(offset) => self.sync = Some(offset),
            Pause::OutOfData => self.is_out_of_data = true,
        }
        lock(&workshop.shelf).put_back(code);
        true
    }

    /// Takes up the piece that starts at this sync point, if there is one and it fits.
    fn adopt(&mut self, offset: u64, task: &TaskCopy, workshop: &Workshop) {
        self.ahead.retain(|(span, _)| span.start >= offset);
        if self.ahead.front().is_none_or(|(span, _)| span.start != offset) {
            return;
        }
        self.segments.drop_before(offset);
        let Some((span, pending)) = self.ahead.pop_front() else { return };
        self.plan(span.end + workshop.piece_size, task, workshop);
        if let Some(mut guess) = workshop.crew.take_if_begun(pending) {
            self.current = guess.take_if(|guess| guess.piece.fit(&self.decoder));
            if self.current.is_none() {
                self.back_off(workshop);
            }
        }
    }

    fn back_off(&mut self, workshop: &Workshop) {
        self.ahead.clear();
        self.resumes_at = self.decoder.offset() + workshop.piece_size * ((1 << self.failures) - 1);
        self.failures = (self.failures + 1).min(6);
    }

    /// Posts pieces that follow those under way, or else start beyond `first`.
    fn plan(&mut self, first: u64, task: &TaskCopy, workshop: &Workshop) {
        while self.ahead.len() < workshop.depth && self.decoder.offset() >= self.resumes_at {
            let after = |offset: u64| self.segments.next_sync(offset);
            let start = self.ahead.back().map(|(span, _)| span.end).or_else(|| after(after(first)? + 1));
            let planned = start.and_then(|start| {
                Some((self.segments.sync_before(start)?, start..after(start + workshop.piece_size)?))
            });
            let Some((run_up, span)) = planned else {
                self.resumes_at = self.decoder.offset() + workshop.piece_size;
                return;
            };
            let (decoder, task, shelf) = (self.decoder.clone(), task.clone(), workshop.shelf.clone());
            let (segments, place) =
                (self.segments.part(decoder.offset()..span.end + 1), (run_up, span.clone()));
            let job = move || {
                let (end, mut code) = (place.1.end, lock(&shelf).take(&task));
                let piece = Piece::decode(decoder, &segments, place, code.parts());
                let guess = piece.map(|piece| Guess { piece, sight: code.sight.clone(), end });
                lock(&shelf).put_back(code);
                guess
            };
            self.ahead.push_back((span, workshop.crew.post(job)));
        }
    }
}
