//! The buffers of one CPU or thread as one run of bytes, without what snapshots repeat.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;

use super::packet::{Packet, Parser, SYNC};

type Bytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// What is new in one buffer. It may be empty.
#[derive(Clone)]
pub(super) struct Segment {
    buffer: Bytes,
    skipped: usize,
    /// Where it lies in the whole.
    pub span: Range<u64>,
    /// The TSC when it was copied, or 0.
    pub reference: u64,
    /// If it does not continue the one before: its buffer's number, plus one.
    pub gap: Option<u64>,
}

impl Segment {
    pub fn bytes(&self) -> &[u8] {
        &(*self.buffer).as_ref()[self.skipped..]
    }
}

/// A trace, or the part of it that is still needed.
#[derive(Clone, Default)]
pub struct Segments {
    /// How many came before these.
    dropped: usize,
    list: VecDeque<Segment>,
    /// The last buffer that had anything new.
    latest: Option<Bytes>,
    end: u64,
    may_overlap: bool,
    has_times: bool,
}

impl Segments {
    /// Snapshots and samples `may_overlap`, and if they do not, have gaps between them.
    pub fn new(may_overlap: bool, has_times: bool) -> Segments {
        Segments { may_overlap, has_times, ..Segments::default() }
    }

    /// Adds the next buffer, which was copied when the TSC was `reference`.
    pub fn push(&mut self, buffer: impl AsRef<[u8]> + Send + Sync + 'static, reference: u64, number: u64) {
        let (skipped, continues) = match &self.latest {
            Some(latest) if self.may_overlap => overlap((**latest).as_ref(), buffer.as_ref(), self.has_times),
            latest => (0, latest.is_some()),
        };
        let span = self.end..self.end + (buffer.as_ref().len() - skipped) as u64;
        let buffer: Bytes = Arc::new(buffer);
        if !span.is_empty() {
            (self.latest, self.end) = (Some(buffer.clone()), span.end);
        }
        self.list.push_back(Segment {
            buffer,
            skipped,
            span,
            reference,
            gap: (!continues).then_some(number + 1),
        });
    }

    /// Lets go of the buffers that end before `offset`.
    pub fn drop_before(&mut self, offset: u64) {
        while self.list.front().is_some_and(|first| first.span.end < offset) {
            self.list.pop_front();
            self.dropped += 1;
        }
    }

    /// Only the buffers that hold some of `span`.
    pub fn part(&self, span: Range<u64>) -> Segments {
        let first = self.index_of(span.start);
        let list = self.list.range(first - self.dropped..).take_while(|each| each.span.start < span.end);
        Segments { dropped: first, list: list.cloned().collect(), latest: None, ..*self }
    }

    /// The offset of the first PSB from `offset` on.
    pub fn next_sync(&self, offset: u64) -> Option<u64> {
        self.list.range(self.index_of(offset) - self.dropped..).find_map(|segment| {
            let from = offset.max(segment.span.start);
            Some(from + memmem::find(&segment.bytes()[(from - segment.span.start) as usize..], &SYNC)? as u64)
        })
    }

    /// The offset of the last PSB before the one at `offset`.
    pub fn sync_before(&self, offset: u64) -> Option<u64> {
        self.list.iter().take(self.index_of(offset) + 1 - self.dropped).rev().find_map(|segment| {
            let earlier = &segment.bytes()[..(offset.min(segment.span.end) - segment.span.start) as usize];
            Some(segment.span.start + memmem::rfind(earlier, &SYNC)? as u64)
        })
    }

    /// The time in the PSB+ at `offset`.
    pub(super) fn time_of_sync(&self, offset: u64) -> Option<u64> {
        let segment = self.get(self.index_of(offset))?;
        let (tsc, _) = time_of_sync(&segment.bytes()[(offset - segment.span.start) as usize..])?;
        Some(super::clock::widen(tsc, segment.reference))
    }

    /// Indexes count from the start of the trace.
    pub(super) fn get(&self, index: usize) -> Option<&Segment> {
        self.list.get(index.checked_sub(self.dropped)?)
    }

    pub(super) fn index_of(&self, offset: u64) -> usize {
        self.dropped + self.list.partition_point(|segment| segment.span.end <= offset)
    }
}

/// The TSC packet of the PSB+ that starts `bytes`, and how many bytes there are from it to their end.
fn time_of_sync(mut bytes: &[u8]) -> Option<(u64, usize)> {
    let mut parser = Parser::default();
    loop {
        match parser.parse(bytes)? {
            (Packet::Tsc(tsc), _) => return Some((tsc, bytes.len())),
            (Packet::PsbEnd, _) => return None,
            (_, length) => bytes = &bytes[length..],
        }
    }
}

/// Where the new part of `later` starts, and whether it continues `earlier`.
fn overlap(earlier: &[u8], later: &[u8], has_times: bool) -> (usize, bool) {
    let Some(first) = memmem::find(later, &SYNC) else { return (later.len(), false) };
    // The recorder pads a buffer to eight bytes, so the last seven of `earlier` may be nothing of the trace.
    let joined_at = |end: usize| {
        const PADDING: usize = 7;
        let tails = earlier[earlier.len() - PADDING..].iter().zip(&later[end - PADDING..]);
        (end - PADDING + tails.take_while(|(old, new)| old == new).count(), true)
    };
    if !has_times {
        let mut tails = memmem::find_iter(earlier, &SYNC).map(|at| &earlier[at..]);
        let repeated = tails.find(|tail| later[first..].starts_with(tail));
        return repeated.map_or((first, false), |tail| joined_at(first + tail.len()));
    }
    // The last PSB+ may be cut short of its time.
    let last = memmem::rfind_iter(earlier, &SYNC).take(2).find_map(|at| time_of_sync(&earlier[at..]));
    let Some((last_time, tail)) = last else { return (first, false) };
    for at in memmem::find_iter(later, &SYNC) {
        match time_of_sync(&later[at..]) {
            Some((time, rest)) if time == last_time && rest >= tail => {
                return joined_at(later.len() - rest + tail);
            }
            Some((time, _)) if (time.wrapping_sub(last_time) << 8) as i64 > 0 => return (at, false),
            _ => {}
        }
    }
    (later.len(), false)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn snapshots_that_share_a_sync_point_join_up_exactly(start in 0..100usize, end in 140..400usize, has_times: bool) {
            let period = |n: u8| [&SYNC[..], &[0x19, n, 0, 0, 0, 0, 0, 0, 2, 0x23], &[4 + 2 * n; 14]].concat();
            let trace: Vec<u8> = (1..=12).flat_map(period).collect();
            let mut segments = Segments::new(true, has_times);
            segments.push(trace[..end + 16].to_vec(), 0, 0);
            segments.push(trace[start..].to_vec(), 0, 1);
            let [first, second] = [0, 1].map(|index| segments.get(index).unwrap());
            prop_assert_eq!((second.gap, [first.bytes(), second.bytes()].concat()), (None, trace));
        }
    }
}
