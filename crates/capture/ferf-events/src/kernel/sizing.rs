//! Sizes the ring buffers by what this user may lock, and fits the copies of stacks to them.

use ferf_data::attr::{flag, sample_type};

use super::{Opened, Ring};
use crate::error::Result;
use crate::event::Event;
use crate::target::Target;
use crate::values::CallGraph;
use crate::{Notice, Notify, sys};

/// The most that one ring takes by default: for `--call-graph unwind`, and for other events that fill it quickly.
const UNWINDING_RING: usize = 32 << 20;
const BUSY_RING: usize = 8 << 20;
/// A tracepoint can fire a hundred times as often as a clock, and each of its samples still takes 64 KiB.
const UNWOUND_TRACEPOINT_RING: usize = 128 << 20;
/// The most that a ring of spares takes: see [`Event::spare_attr`].
const SPARE_RING: usize = 16 << 20;
/// Beside rings whose size `-m` has chosen, one is halved down to this before the spares are given up.
const LEAST_SPARE_RING: usize = 128 << 10;
/// How many samples the rings of spares should hold together. The scheduler gives each busy thread about 4 ms before it
/// comes back to the recorder, so at 997 Hz this outlasts 1,500 of them.
const SPARE_SAMPLES: usize = 6000;
/// What a sample takes besides its copy, most of it registers, and the least and the most that a spare copies.
const SAMPLE_OVERHEAD: usize = 256;
const SPARE_COPY: [usize; 2] = [256, 8 << 10];
/// The most that all together take: in bytes, and as one part in so many of the machine's memory.
const MOST_MEMORY: u64 = 512 << 20;
const PARTS_OF_MEMORY: u64 = 16;
/// From this many samples a second on, the usual ring is full in a few of the scheduler's time slices.
const BUSY_FREQUENCY: u64 = 20_000;
/// How many copies of a stack a ring should hold. At 997 Hz, the recorder may then be 7 ms late before the spares
/// are needed.
const LEAST_COPIES: usize = 8;
/// How many it must hold for the spares to be rarely needed: a quarter of a second's, at that rate.
const AMPLE_COPIES: usize = 256;

/// What the user has chosen about the ring buffers.
#[derive(Debug, Clone, Copy)]
pub struct RingOptions {
    /// The pages in each ring, if `-m` gave them.
    pub pages: Option<usize>,
    /// The bytes in each AUX area, where there is a hardware trace.
    pub aux_size: Option<usize>,
    /// Whether a trace runs on over its oldest part, as it does for snapshots.
    pub overwrites_aux: bool,
}

/// The pages in each ring.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Sizes {
    pub pages: usize,
    /// In each ring of spares, if there are any.
    pub spare_pages: usize,
}

/// Opens the events and maps their rings.
///
/// A user's recorders share what the user may lock, and nothing tells how much is left. So unless `-m` was given, a size
/// that is refused is halved. The events are opened anew, since the size of a copy is fixed with them.
pub fn open_with_rings(
    mut events: Vec<Event>,
    target: &Target,
    options: &RingOptions,
    notify: Notify,
) -> Result<(Opened, Vec<Ring>)> {
    let ring_count = if target.is_per_thread() { target.threads.len() } else { target.cpus.len() };
    let is_everywhere = events.iter().any(|event| event.is_everywhere);
    let ring_count = ring_count.max(if is_everywhere { target.online.len() } else { 1 });
    let mut sizes = default_sizes(&events, lockable(ring_count));
    if let Some(pages) = options.pages {
        sizes = Sizes { pages, spare_pages: sizes.spare_pages.min(pages) };
    }
    let adaptable = |event: &Event| event.attr.sample_stack_user == CallGraph::MAX_STACK_SIZE;
    let adapts_copies = events.iter().filter(|event| event.unwound.is_some()).any(adaptable);
    loop {
        events.iter_mut().for_each(|event| fit(event, sizes, ring_count, adapts_copies));
        let mut opened = Opened::open(events, target, notify)?;
        let error = match opened.map_pages(sizes, options) {
            Ok(rings) => return Ok((opened, rings)),
            Err(error) if error.is_short_of_memory => error,
            Err(error) => return Err(error),
        };
        events = opened.events;
        let has_spares = events.iter().any(|event| event.spare_copy.is_some());
        if options.pages.is_none() && sizes.pages > 1 {
            sizes = Sizes { pages: sizes.pages / 2, spare_pages: sizes.spare_pages.div_ceil(2) };
            let size = (sizes.pages * sys::page_size()) >> 10;
            notify(Notice::Detail(format!(
                "too little memory may be locked; trying ring buffers of {size} KiB"
            )));
        } else if has_spares && sizes.spare_pages * sys::page_size() > LEAST_SPARE_RING {
            sizes.spare_pages /= 2;
        } else if has_spares {
            events.iter_mut().for_each(|event| event.spare_copy = None);
            notify(Notice::Detail("too little memory may be locked; trying without spare samples".into()));
        } else {
            return Err(error);
        }
    }
}

/// What any user may lock for each CPU, less the page that controls a ring.
fn free_allowance() -> usize {
    let free = sys::setting("perf_event_mlock_kb").map_or(512 << 10, |kb| kb.max(0) as usize * 1024);
    free.saturating_sub(sys::page_size())
}

/// What this user may lock for each of so many CPUs or threads.
fn lockable(ring_count: usize) -> usize {
    let limit = if sys::may_lock_without_limit() { u64::MAX } else { sys::locked_memory_limit() };
    let limit = limit.min(MOST_MEMORY).min(sys::memory_size() / PARTS_OF_MEMORY);
    free_allowance() + limit as usize / ring_count.max(1)
}

/// What any user may lock for each CPU, or up to `lockable` when samples are large or frequent.
fn default_sizes(events: &[Event], mut lockable: usize) -> Sizes {
    let page = sys::page_size();
    let pages_in = |size: usize| 1usize << (size / page).max(1).ilog2();
    let free = free_allowance();
    let spare_pages = pages_in((lockable.saturating_sub(page) / 2).min(SPARE_RING));
    if events.iter().any(|event| event.spare_copy.is_some()) {
        lockable = lockable.saturating_sub((spare_pages + 1) * page);
    }
    // An overwritten ring's size is the length of what is kept, which the rate must not change.
    let is_busy = |Event { attr, .. }: &Event| {
        let is_frequent = attr.has(flag::FREQ) && attr.sample_period >= BUSY_FREQUENCY;
        (is_frequent || attr.samples(sample_type::STACK_USER)) && !attr.has(flag::WRITE_BACKWARD)
    };
    let size = if !sys::may_lock_without_limit() && events.iter().any(|event| event.writes_trace) {
        // The AUX area counts against the same limit.
        free / 2
    } else if events.iter().any(|event| event.unwound.is_some() && event.is_tracepoint()) {
        lockable.min(UNWOUND_TRACEPOINT_RING)
    } else if events.iter().any(|event| event.unwound.is_some()) {
        lockable.min(UNWINDING_RING)
    } else if events.iter().any(is_busy) {
        lockable.min(BUSY_RING.max(free))
    } else {
        free
    };
    Sizes { pages: pages_in(size), spare_pages }
}

fn fit(event: &mut Event, sizes: Sizes, ring_count: usize, adapts_copy: bool) {
    let attr = &mut event.attr;
    let ring_size = sizes.pages * sys::page_size();
    let part = |parts: usize| u32::try_from(ring_size / parts).unwrap_or(u32::MAX);
    if event.unwound.is_some() && adapts_copy {
        attr.sample_stack_user = attr.sample_stack_user.min(part(LEAST_COPIES));
    }
    if let Some(spare_copy) = &mut event.spare_copy {
        let room = sizes.spare_pages * sys::page_size() * ring_count / SPARE_SAMPLES;
        let copy = room.saturating_sub(SAMPLE_OVERHEAD).clamp(SPARE_COPY[0], SPARE_COPY[1]) / 8 * 8;
        *spare_copy = attr.sample_stack_user.min(copy as u32);
        event.rarely_needs_spare &= attr.sample_stack_user <= part(AMPLE_COPIES);
    }
    if attr.has(flag::WATERMARK) {
        attr.wakeup_events = attr.wakeup_events.min(part(4));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Dropped;

    #[test]
    fn a_small_ring_gets_smaller_copies_and_an_earlier_wake_up() {
        let mut event = Event { unwound: Some(Dropped::Stack), ..Event::default() };
        event.attr.flags = flag::WATERMARK;
        event.attr.sample_stack_user = CallGraph::MAX_STACK_SIZE;
        event.attr.wakeup_events = 256 << 10;
        let of_size = |size: usize| Sizes { pages: size / sys::page_size(), spare_pages: 1 };
        fit(&mut event, of_size(4 << 20), 2, true);
        assert_eq!((event.attr.sample_stack_user, event.attr.wakeup_events), (65528, 256 << 10));
        fit(&mut event, of_size(256 << 10), 2, true);
        assert_eq!((event.attr.sample_stack_user, event.attr.wakeup_events), (32 << 10, 64 << 10));
    }

    #[test]
    fn both_rings_of_a_cpu_fit_in_what_may_be_locked() {
        let events = [Event { unwound: Some(Dropped::Stack), spare_copy: Some(0), ..Event::default() }];
        for cpus in 1..=256 {
            let lockable = (512 << 10) + (8 << 20) / cpus;
            let Sizes { pages, spare_pages } = default_sizes(&events, lockable);
            let size = (pages + spare_pages + 1) * sys::page_size();
            assert!(size <= lockable && size > lockable / 3, "{cpus} CPUs: {pages} and {spare_pages} pages");
        }
    }
}
