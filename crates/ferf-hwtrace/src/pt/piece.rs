//! A stretch of a trace between two sync points, decoded ahead of its turn on a guess of the decoder's state.
//!
//! A PSB+ states nearly all that a decoder knows, and one PSB period of decoding teaches it the rest. So the guess is
//! made by starting one sync point early. It is checked against the true state before the piece is used, and
//! therefore the result is the same with pieces as without.

use std::ops::Range;

use super::{Blocks, Bounds, Decoder, Entry, Memory, Pause, Segments, mark};

/// What happened between two sync points, if the decoder enters as was guessed.
pub struct Piece {
    /// Just after the step of the first PSB+, and of the last.
    start: Decoder,
    end: Decoder,
    /// What turns its counts of instructions into true ones.
    shift: u64,
    entries: Vec<Entry>,
    /// How many entries were handed on.
    used: usize,
}

impl Piece {
    /// Decodes from the PSB at `span.start` to that at `span.end`, after a run-up from the one at `run_up`.
    /// `earlier` is the true decoder at any earlier place. `None` if either end turns out to be no sync point.
    pub fn decode(
        mut earlier: Decoder,
        segments: &Segments,
        (run_up, span): (u64, Range<u64>),
        (blocks, memory): (&mut Blocks, &mut dyn Memory),
    ) -> Option<Piece> {
        let (decoder, mut entries) = (&mut earlier, Vec::new());
        let mut run_to = |decoder: &mut Decoder, sync: u64, entries: &mut Vec<Entry>| loop {
            match decoder.run(segments, Bounds { sync, ..Bounds::NONE }, (blocks, memory), entries) {
                Pause::Bound => {}
                pause => break (pause == Pause::Sync(sync)).then_some(()),
            }
        };
        decoder.leap_to(segments, run_up);
        run_to(decoder, span.start, &mut entries)?;
        let start = decoder.clone();
        entries.clear();
        run_to(decoder, span.end, &mut entries)?;
        Some(Piece { start, end: earlier, shift: 0, entries, used: 0 })
    }

    /// Whether it is what `decoder` would make next of the same code. Only then may it be handed on.
    pub fn fit(&mut self, decoder: &Decoder) -> bool {
        self.shift = decoder.instructions().wrapping_sub(self.start.instructions());
        self.start.shift(self.shift);
        self.end.shift(self.shift);
        self.start == *decoder
    }

    /// Adds to `out` what [`Decoder::run`] would. After the last entry it returns the decoder that goes on from there.
    pub fn hand_on(&mut self, bounds: Bounds, out: &mut Vec<Entry>) -> Option<&Decoder> {
        for &entry in &self.entries[self.used..] {
            self.used += 1;
            let Entry::Step(mut step) = entry else {
                out.push(entry);
                continue;
            };
            step.instructions = step.instructions.wrapping_add(self.shift);
            out.push(Entry::Step(step));
            if step.has(mark::PINNED)
                && (out.len() >= bounds.entries || bounds.ends_at(&step, self.end.config()))
            {
                break;
            }
        }
        (self.used == self.entries.len()).then_some(&self.end)
    }

    /// The decoder just after what was handed on, for when the code changes there. It takes the code that the piece saw.
    pub fn abandon(self, segments: &Segments, (blocks, memory): (&mut Blocks, &mut dyn Memory)) -> Decoder {
        let is_pinned = |entry: &&Entry| matches!(entry, Entry::Step(step) if step.has(mark::PINNED));
        let (mut decoder, mut ignored) = (self.start, Vec::new());
        for _ in self.entries[..self.used].iter().filter(is_pinned) {
            decoder.run(segments, Bounds { time: 0, ..Bounds::NONE }, (blocks, memory), &mut ignored);
            ignored.clear();
        }
        decoder
    }
}
