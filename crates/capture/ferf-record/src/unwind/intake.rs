//! Copies records out of the rings, and does as little else as it can: among a thousand busy threads, each of ours gets
//! a thousandth of a CPU.

use std::collections::VecDeque;
use std::sync::Arc;

use ferf_data::attr::sample_type as field;
use ferf_data::{Endian, Record, kind, misc};
use foldhash::HashMap;

use super::arena::Arena;
use super::pool::MOST_BACKLOG;
use super::prompt::Watched;
use super::sleepers::{Sleepers, Switch};
use super::sweep::{Label, Layout, Origin};
use crate::kernel::{Ring, each_record_joined, ring_key};
use crate::notes::{Tally, period_offset, samples_in_weight};

/// The most of a copy that is taken when the pool is nearly full. That is all that helps for events whose samples all
/// count.
const SHORT_COPY: usize = 1024;
/// What a record can take besides its copy of the stack: a call chain, or the path of a mapping.
const RECORD_ROOM: usize = 4608;

/// With more threads than this for each CPU, a ring of whole copies may fill before the recorder's next turn.
const CROWD: usize = 8;

/// See [`RingState::due`].
const MOST_HOLDS: u8 = 2;

/// How full the pool is, in bytes.
#[derive(Clone, Copy)]
pub struct Pressure {
    pub backlog: usize,
    pub limit: usize,
}

impl Pressure {
    /// One sample in so many is unwound: every second from half of the limit on, and one in 64 at three quarters.
    fn stride(self) -> u32 {
        match self.backlog.checked_sub(self.limit / 2) {
            Some(excess) => 2 << (20 * excess / self.limit).min(5),
            None => 1,
        }
    }

    fn shortens_copies(self) -> bool {
        self.backlog >= self.limit / 4 * 3
    }
}

/// A time in which one CPU's ring of whole copies had no room.
struct Gap {
    from: u64,
    /// `u64::MAX` while it lasts.
    to: u64,
    /// The events whose first spare in it has been passed over. That is the twin of a sample at one of its ends.
    paired: Vec<usize>,
}

/// What is remembered of one CPU's rings, or one thread's.
#[derive(Default)]
struct Lane {
    gaps: VecDeque<Gap>,
    /// By event: the count and the weight of the samples that were passed over since the last one that was taken.
    carried: Vec<(u32, u64)>,
}

impl Lane {
    fn open_gap(&mut self, from: u64) {
        if self.gaps.back().is_none_or(|gap| gap.to != u64::MAX) {
            self.gaps.push_back(Gap { from, to: u64::MAX, paired: Vec::new() });
        }
    }

    fn close_gap(&mut self, time: u64) {
        if let Some(gap) = self.gaps.back_mut().filter(|gap| gap.to == u64::MAX) {
            gap.to = time;
        }
    }

    /// Whether a spare stands for samples that found no room, `stride` of them. Spares must come in time order.
    fn needs_spare(&mut self, event: usize, time: u64, stride: u32) -> bool {
        while self.gaps.front().is_some_and(|gap| gap.to <= time) {
            self.gaps.pop_front();
        }
        let Some(gap) = self.gaps.front_mut().filter(|gap| gap.from < time) else { return false };
        let is_paired = stride > 1 || gap.paired.contains(&event);
        if !is_paired {
            gap.paired.push(event);
        }
        is_paired
    }
}

struct RingState {
    index: usize,
    lane: usize,
    /// The time of its latest record.
    latest: u64,
    /// It was full when it held this many more bytes than have been read.
    full_after: Option<usize>,
    /// How many sweeps in a row have left all its records for a capture.
    holds: u8,
}

impl RingState {
    /// How many bytes to take. While `is_capturing`, samples wait for their capture, but only for a few sweeps.
    fn due(&mut self, ring: &Ring, is_capturing: bool) -> usize {
        let waiting = ring.waiting();
        let due = match ring.previewed() {
            Some(0) if self.holds >= MOST_HOLDS => waiting,
            Some(previewed) if is_capturing && !ring.is_half_full() => previewed.min(waiting),
            _ => waiting,
        };
        self.holds = if due == 0 && waiting != 0 { self.holds + 1 } else { 0 };
        due
    }
}

pub struct Intake {
    layout: Layout,
    /// Those of whole copies first, so that a sample's mappings are in the same sweep as it, or an earlier one.
    rings: Vec<RingState>,
    lanes: Vec<Lane>,
    /// The largest record in a ring of whole copies, and in a ring of spares.
    largest_copy: usize,
    largest_spare: usize,
    /// Whether spares stand in for all that a ring of whole copies can lose.
    spares_cover_all: bool,
    sleepers: Option<Sleepers>,
    pub watched: Option<Arc<Watched>>,
    pub arena: Arena,
    pressure: Pressure,
    /// For the record that the end of a ring splits.
    joined: Vec<u8>,
    /// About how many threads are followed.
    threads: usize,
    has_overflowed: bool,
    pub thinned: u64,
    /// Of the spares that stood in. They are counted here, since thinning may pass their weight to any sample.
    pub tally: Tally,
}

impl Intake {
    pub fn new(layout: Layout, rings: &[Ring], threads: usize, watches_sleepers: bool) -> Intake {
        let mut lanes = HashMap::default();
        let mut states = Vec::new();
        for (index, ring) in rings.iter().enumerate() {
            let next = lanes.len();
            let lane = *lanes.entry(ring_key(&ring.place)).or_insert(next);
            states.push(RingState { index, lane, latest: 0, full_after: None, holds: 0 });
        }
        states.sort_by_key(|state| !rings[state.index].holds_copies);
        let copying = || layout.opened.iter().filter(|event| event.attr.samples(field::STACK_USER));
        let largest = |copy: Option<u32>| copy.unwrap_or(0) as usize + RECORD_ROOM;
        let largest_copy = largest(copying().map(|event| event.attr.sample_stack_user).max());
        let spare_copy = copying().filter_map(|event| event.spare_copy).max();
        Intake {
            rings: states,
            lanes: std::iter::repeat_with(Lane::default).take(lanes.len()).collect(),
            largest_copy: largest_copy.min(u16::MAX.into()),
            largest_spare: if spare_copy.is_some() { largest(spare_copy) } else { largest_copy },
            spares_cover_all: !layout.opened.iter().any(crate::event::Event::lacks_spare),
            sleepers: watches_sleepers.then(Sleepers::default),
            watched: None,
            arena: Arena::new(),
            pressure: Pressure { backlog: 0, limit: MOST_BACKLOG },
            joined: vec![1; u16::MAX.into()],
            threads,
            has_overflowed: false,
            thinned: 0,
            tally: Tally::default(),
            layout,
        }
    }

    /// Whether the recorder has had, or may soon have, to wait long for a CPU.
    pub fn is_crowded(&self) -> bool {
        self.has_overflowed || self.threads > CROWD * self.lanes.len()
    }

    /// The pid and tid of a thread that has gone to sleep, and whose stack has not been asked for since.
    pub fn take_sleeper(&mut self) -> Option<(i32, i32)> {
        self.sleepers.as_mut()?.take()
    }

    /// Moves what the rings hold now to the arena.
    pub fn sweep(&mut self, rings: &mut [Ring], pressure: Pressure) {
        self.pressure = pressure;
        let mut joined = std::mem::take(&mut self.joined);
        // All ends are fixed first, since this thread may lose its CPU between two rings.
        let is_capturing = self.watched.as_ref().is_some_and(|watched| watched.is_on());
        let sizes =
            Vec::from_iter(self.rings.iter_mut().map(|state| state.due(&rings[state.index], is_capturing)));
        for (position, size) in sizes.into_iter().enumerate() {
            let ring = &mut rings[self.rings[position].index];
            let [first, second] = ring.pending(0);
            let first = &first[..first.len().min(size)];
            let mut read = 0;
            each_record_joined([first, &second[..size - first.len()]], &mut joined, |bytes| {
                if let Some(record) = Record::parse(bytes, Endian::HOST) {
                    self.take(position, ring.holds_copies, &record);
                }
                read += bytes.len();
                if self.rings[position].full_after.take_if(|after| *after <= read).is_some() {
                    self.note_gap(position, ring.holds_copies);
                }
            });
            ring.release(size);

            // The kernel reports an overflow only with the next record that fits, which may never come.
            let largest = if ring.holds_copies { self.largest_copy } else { self.largest_spare };
            let unread = ring.waiting();
            match size != 0 && size + unread + largest > ring.capacity() {
                true if unread == 0 => self.note_gap(position, ring.holds_copies),
                true => self.rings[position].full_after = Some(unread),
                false => {}
            }
        }
        if let Some(sleepers) = &mut self.sleepers {
            sleepers.end_sweep();
        }
        self.joined = joined;
    }

    /// Notes that records may be missing from a ring after its latest one.
    fn note_gap(&mut self, position: usize, holds_copies: bool) {
        self.has_overflowed = true;
        let RingState { lane, latest, .. } = self.rings[position];
        if holds_copies {
            self.lanes[lane].open_gap(latest);
        } else {
            let label = Label { time: latest, event: 0, origin: Origin::Gap, represents: 0 };
            self.arena.room_for(Label::SIZE).extend_from_slice(&label.to_bytes());
        }
    }

    fn take(&mut self, position: usize, holds_copies: bool, record: &Record) {
        let index = self.layout.events.index_of(record).ok().flatten().unwrap_or(0);
        let time = self.layout.events[index].time(record).unwrap_or(0);
        if record.kind == kind::LOST {
            self.note_gap(position, holds_copies);
            if holds_copies && self.spares_cover_all {
                return;
            }
        } else {
            self.rings[position].latest = time;
        }

        let lane = self.rings[position].lane;
        let is_of_spare = !holds_copies && self.layout.opened[index].spare_copy.is_some();
        let mut label = Label { time, event: index, origin: Origin::Kernel, represents: 1 };
        match record.kind {
            kind::SAMPLE if is_of_spare => {
                let stride = self.layout.opened[index].spare_stride();
                if !self.lanes[lane].needs_spare(index, time, stride) {
                    return;
                }
                label.origin = Origin::Spare;
                self.tally.of_event(index).replaced += u64::from(stride);
            }
            kind::SAMPLE if holds_copies => self.lanes[lane].close_gap(time),
            kind::THROTTLE | kind::UNTHROTTLE if is_of_spare => return,
            kind::FORK | kind::EXIT if self.layout.opened[index].is_everywhere => {}
            kind::FORK => self.threads += 1,
            kind::EXIT => self.threads = self.threads.saturating_sub(1),
            kind::SWITCH => {
                if let Some(sleepers) = &mut self.sleepers
                    && let Ok(stamp) = self.layout.events[index].stamp(record)
                {
                    let sleeps =
                        record.misc & (misc::SWITCH_OUT | misc::SWITCH_OUT_PREEMPT) == misc::SWITCH_OUT;
                    sleepers.note(Switch { time, pid: stamp.pid, tid: stamp.tid, sleeps });
                }
            }
            _ => {}
        }

        if record.kind == kind::SAMPLE {
            label.represents = samples_in_weight(&self.layout.events[index], record);
        }
        if record.kind == kind::SAMPLE && self.layout.opened[index].unwound.is_some() {
            self.take_sample(lane, record, label);
        } else {
            let size = Label::SIZE + record.bytes().len();
            let out = self.arena.room_for(size);
            out.extend_from_slice(&label.to_bytes());
            out.extend_from_slice(record.bytes());
            self.pressure.backlog += size;
        }
    }

    /// Copies a sample without the unused part of its stack. `None` if it is passed over.
    fn take_sample(&mut self, lane: usize, record: &Record, mut label: Label) -> Option<()> {
        let event = &self.layout.events[label.event];
        let sample = event.sample(record).ok()?;
        let mut weight = None;
        if event.attr.samples(field::PERIOD) && event.attr.interval().is_some() {
            let carried = &mut self.lanes[lane].carried;
            carried.resize(self.layout.events.len(), (0, 0));
            let (count, sum) = &mut carried[label.event];
            *count = count.saturating_add(label.represents);
            *sum += sample.period;
            if *count < self.pressure.stride() {
                self.thinned += 1;
                return None;
            }
            label.represents = std::mem::take(count);
            weight = Some(std::mem::take(sum));
        }

        let copy = sample.user_stack?;
        let mut stack = copy.bytes;
        if self.pressure.shortens_copies() && stack.len() > SHORT_COPY {
            stack = &stack[..SHORT_COPY];
            if label.origin == Origin::Kernel {
                label.origin = Origin::Shortened;
            }
        }
        let bytes = record.bytes();
        let capacity = stack.len().next_multiple_of(8);
        let most = Label::SIZE + bytes.len() - copy.capacity + capacity;
        self.pressure.backlog += most;
        let out = self.arena.room_for(most);
        out.extend_from_slice(&label.to_bytes());
        let start = out.len();
        out.extend_from_slice(&bytes[..copy.position]);
        out.extend_from_slice(&(capacity as u64).to_ne_bytes());
        if capacity != 0 {
            out.extend_from_slice(stack);
            out.resize(out.len() + capacity - stack.len(), 0);
            out.extend_from_slice(&(stack.len() as u64).to_ne_bytes());
        }
        out.extend_from_slice(
            &bytes[copy.position + if copy.capacity == 0 { 8 } else { 16 + copy.capacity }..],
        );
        let size = (out.len() - start) as u16;
        out[start + 6..start + 8].copy_from_slice(&size.to_ne_bytes());
        if let Some(weight) = weight {
            let at = start + period_offset(event.attr.sample_type);
            out[at..at + 8].copy_from_slice(&weight.to_ne_bytes());
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::unwind::sweep::Records;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

        /// A tick gives a sample and its spare, in either order.
        #[test]
        fn spares_make_up_exactly_for_what_found_no_room(fits in prop::collection::vec(any::<bool>(), 1..200), spare_is_first: bool) {
            let fits = [&[true], &fits[..], &[true]].concat();
            let mut lane = Lane::default();
            let mut latest = 0;
            for (tick, &fits) in (1..).zip(&fits) {
                if fits {
                    latest = 10 * tick;
                    lane.close_gap(latest);
                } else {
                    lane.open_gap(latest);
                }
            }
            let times = (1..=fits.len() as u64).map(|tick| if spare_is_first { 10 * tick - 1 } else { 10 * tick + 1 });
            let used = times.filter(|&time| lane.needs_spare(0, time, 1)).count();
            prop_assert_eq!(used, fits.iter().filter(|&&fits| !fits).count());
        }

        #[test]
        fn sparse_spares_make_up_for_a_gap_to_within_one_of_them(from in 1u64..50, lost in 1u64..200, drift in 0u64..80) {
            let mut lane = Lane::default();
            lane.open_gap(10 * from);
            lane.close_gap(10 * (from + lost + 1));
            let used = (0..40).filter(|spare| lane.needs_spare(0, 80 * spare + drift, 8)).count() as u64;
            prop_assert!((8 * used).abs_diff(lost) <= 8);
        }
    }

    /// A sample with a period, an empty chain, no registers, and a copy of 4096 bytes of which `used` are filled.
    fn sample(period: u64, used: u64) -> Vec<u8> {
        let words = [&[0, 0x1000, 7, 1, period, 0, 0, 4096][..], &[0x55; 512], &[used]].concat();
        let mut bytes = Vec::from_iter(words.into_iter().flat_map(u64::to_ne_bytes));
        let size = bytes.len() as u16;
        bytes[..4].copy_from_slice(&kind::SAMPLE.to_ne_bytes());
        bytes[6..8].copy_from_slice(&size.to_ne_bytes());
        bytes
    }

    #[test]
    fn a_pool_that_is_behind_gets_fewer_and_shorter_samples_with_all_the_weight() {
        let fields = field::IP | field::TID | field::TIME | field::PERIOD | field::CALLCHAIN;
        let attr = ferf_data::Attr {
            flags: ferf_data::attr::flag::FREQ,
            sample_period: 997,
            sample_type: fields | field::REGS_USER | field::STACK_USER,
            ..Default::default()
        };
        let mut events = ferf_data::Events::default();
        events.push(ferf_data::Event::new(attr.clone(), Vec::new()).unwrap()).unwrap();
        let unwound = Some(crate::event::Dropped::StackAndRegisters);
        let opened =
            [crate::event::Event { attr, unwound, spare_copy: Some(4096), ..Default::default() }].into();
        let layout = Layout { events: events.into(), opened };

        for (megabytes, expected_count, expected_copy) in
            [(0, 128, 3001), (96, 64, 3001), (150, 2, SHORT_COPY)]
        {
            let mut intake = Intake::new(layout.clone(), &[], 1, false);
            intake.rings.push(RingState { index: 0, lane: 0, latest: 0, full_after: None, holds: 0 });
            intake.lanes.push(Lane::default());
            intake.pressure.backlog = megabytes << 20;
            for period in 1..=128 {
                let bytes = sample(period, 3001);
                intake.take(0, true, &Record::parse(&bytes, Endian::HOST).unwrap());
            }
            let out = Records(intake.arena.take());
            let entries = out.entries();
            let taken =
                entries.iter().map(|entry| layout.events[0].sample(&out.record(entry).unwrap()).unwrap());
            let taken = Vec::from_iter(taken);
            assert_eq!(taken.len(), expected_count);
            assert_eq!(taken.iter().map(|sample| sample.period).sum::<u64>(), (1..=128).sum::<u64>());
            assert!(taken.iter().all(|sample| sample.user_stack.unwrap().bytes.len() == expected_copy));
            assert_eq!(entries.iter().map(|entry| entry.label.represents).sum::<u32>(), 128);

            // The first spare in a gap is a twin.
            intake.lanes[0].open_gap(0);
            for _ in 0..4 {
                intake.take(0, false, &Record::parse(&sample(1, 3001), Endian::HOST).unwrap());
            }
            assert_eq!(intake.tally.of_event(0).replaced, 3);
        }
    }

    #[test]
    fn the_rate_halves_as_the_backlog_grows() {
        let stride = |backlog| Pressure { backlog, limit: 100 }.stride();
        assert_eq!([0, 49, 50, 55, 60, 75, 1000].map(stride), [1, 1, 2, 4, 8, 64, 64]);
    }
}
