//! Joins the buffers of one CPU or thread, and cuts them into pieces that start at a PSB.

use std::collections::VecDeque;

use memchr::memmem;

use super::clock::whole_tsc;
use super::overlap::repeated_bytes;
use super::packet::{LONGEST_PSB_PLUS, PSB, PsbPlus};

/// A recorder pads each buffer with up to so many zeros.
const PADDING: usize = 7;

/// Where a buffer belongs.
#[derive(Debug, Clone, Copy, Default)]
pub struct Placement {
    /// Of its first byte, in all that the core wrote.
    pub offset: u64,
    /// The TSC when it was copied, or 0. It supplies the byte that TSC packets lack.
    pub reference: u64,
}

/// A part of a trace that can be walked without the rest.
#[derive(Debug, Clone, Default)]
pub struct Piece {
    /// From a PSB on. The next piece's PSB+ follows at `end`, since its FUP says how far this one's code ran.
    pub(super) bytes: Vec<u8>,
    pub(super) end: usize,
    pub(super) placement: Placement,
    /// The TSC at its start, or 0.
    pub start_time: u64,
    /// The TSC at the start of the next piece, or `u64::MAX`. No step is later.
    pub end_time: u64,
    /// Some of the trace before it is missing.
    pub follows_gap: bool,
    /// It is the previous piece again, made longer by a buffer that came late. That piece's walker should go on.
    pub is_extension: bool,
}

/// Takes buffers, and gives pieces. It copies only the bytes of the piece in hand.
pub struct Cutter<B> {
    buffers: VecDeque<(B, Placement)>,
    /// How much of the first buffer is used up; `None` until it has been fitted to the one before it.
    used: Option<usize>,
    /// The piece in hand, which starts at a PSB unless it is shorter than one.
    bytes: Vec<u8>,
    placement: Placement,
    /// No PSB at which to cut starts before this.
    searched: usize,
    follows_gap: bool,
    /// How long the piece in hand was when it was given unfinished.
    given: Option<usize>,
    are_snapshots: bool,
    least_size: usize,
}

fn without_padding(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len() - bytes.iter().rev().take(PADDING).take_while(|&&byte| byte == 0).count()]
}

impl<B: AsRef<[u8]>> Cutter<B> {
    /// Snapshots may overlap, and their offsets do not tell. A piece runs to the first PSB after `least_size` bytes.
    pub fn new(are_snapshots: bool, least_size: usize) -> Self {
        Cutter {
            buffers: VecDeque::new(),
            used: None,
            bytes: Vec::new(),
            placement: Placement::default(),
            searched: 0,
            follows_gap: false,
            given: None,
            are_snapshots,
            least_size: least_size.max(PSB.len()),
        }
    }

    pub fn push(&mut self, buffer: B, placement: Placement) {
        self.buffers.push_back((buffer, placement));
    }

    /// The next piece that no later buffer can add to.
    pub fn next_whole(&mut self) -> Option<Piece> {
        loop {
            if let Some(end) = self.find_cut() {
                return Some(self.cut(end));
            }
            let (buffer, placement) = self.buffers.front()?;
            let (buffer, placement) = (buffer.as_ref(), *placement);
            let Some(used) = self.used else {
                match self.fit(placement) {
                    Some(last_before_gap) => return Some(last_before_gap),
                    None => continue,
                }
            };
            let more = &buffer[used..buffer.len().min(used + self.least_size.max(LONGEST_PSB_PLUS))];
            self.bytes.extend_from_slice(more);
            self.used = Some(used + more.len()).filter(|&used| used < buffer.len());
            self.placement.reference = placement.reference;
            if self.used.is_none() {
                self.buffers.pop_front();
            }
            self.drop_bytes_before_psb();
        }
    }

    /// The next piece, even if the buffers so far end within it.
    pub fn next_piece(&mut self) -> Option<Piece> {
        self.next_whole().or_else(|| {
            let piece = self.unfinished()?;
            self.given = Some(piece.end);
            Some(piece)
        })
    }

    /// The piece in hand, unless all of it has been given.
    fn unfinished(&self) -> Option<Piece> {
        let end = without_padding(&self.bytes).len();
        (self.bytes.starts_with(&PSB) && self.given != Some(end)).then(|| self.piece(end, self.bytes.len()))
    }

    fn piece(&self, end: usize, length: usize) -> Piece {
        let time_at = |at: usize| {
            let tsc = PsbPlus::parse(&self.bytes[at..])?.tsc?;
            Some(whole_tsc(tsc, self.placement.reference))
        };
        let start_time = time_at(0).unwrap_or(0);
        Piece {
            bytes: self.bytes[..length].to_vec(),
            end,
            placement: self.placement,
            start_time,
            end_time: time_at(end).filter(|&time| time >= start_time).unwrap_or(u64::MAX),
            follows_gap: self.follows_gap && self.given.is_none(),
            is_extension: self.given.is_some(),
        }
    }

    /// Where the piece in hand ends, once the PSB+ there is whole.
    fn find_cut(&mut self) -> Option<usize> {
        let from = self.searched.max(self.least_size).max(self.given.unwrap_or(0));
        let Some(distance) = memmem::find(self.bytes.get(from..)?, &PSB) else {
            self.searched = self.bytes.len().saturating_sub(PSB.len());
            return None;
        };
        self.searched = from + distance;
        let rest = &self.bytes[self.searched..];
        (rest.len() >= LONGEST_PSB_PLUS || PsbPlus::parse(rest).is_some()).then_some(self.searched)
    }

    fn cut(&mut self, end: usize) -> Piece {
        let piece = self.piece(end, self.bytes.len().min(end + LONGEST_PSB_PLUS));
        self.drop_front(end);
        self.follows_gap = false;
        piece
    }

    fn drop_front(&mut self, count: usize) {
        self.bytes.drain(..count);
        self.placement.offset = self.placement.offset.wrapping_add(count as u64);
        self.searched = 0;
        self.given = None;
    }

    fn drop_bytes_before_psb(&mut self) {
        if !self.bytes.starts_with(&PSB) {
            let without_psb = self.bytes.len().saturating_sub(PSB.len() - 1);
            self.drop_front(memmem::find(&self.bytes, &PSB).unwrap_or(without_psb));
        }
    }

    /// Works out where the first buffer goes on from the piece in hand. If it does not, returns that piece.
    fn fit(&mut self, placement: Placement) -> Option<Piece> {
        let unpadded = without_padding(&self.bytes);
        let joint = if self.are_snapshots {
            repeated_bytes(unpadded, self.buffers[0].0.as_ref()).map(|repeated| (unpadded.len(), repeated))
        } else {
            let kept = placement.offset.wrapping_sub(self.placement.offset);
            (unpadded.len() as u64..=self.bytes.len() as u64).contains(&kept).then_some((kept as usize, 0))
        };
        if let Some((kept, repeated)) = joint {
            self.bytes.truncate(kept);
            self.used = Some(repeated);
            return None;
        }
        let last = self.unfinished();
        self.follows_gap |= !self.bytes.is_empty();
        self.drop_front(self.bytes.len());
        self.placement = placement;
        self.used = Some(0);
        last
    }
}
