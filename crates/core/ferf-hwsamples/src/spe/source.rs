//! Where an access was served from, as a `perf_mem_data_src`.
//!
//! A core's own code for the source says the most. The events fill in what that leaves open.

use ferf_data::data_source::bit::{self, *};
use ferf_data::data_source::{Aspect, DataSource, Level};
use ferf_hwpackets::spe::event::*;

use super::SpeCore;

// A level has a flag in the old field and a number in the new one.
const NO_LEVEL: u64 = LEVEL_NA | Level::NotAvailable.bits();
const L1: u64 = bit::L1 | Level::L1.bits();
const FILL_BUFFER: u64 = bit::FILL_BUFFER | Level::FillBuffer.bits();
const L2: u64 = bit::L2 | Level::L2.bits();
const L3: u64 = bit::L3 | Level::L3.bits();
const RAM: u64 = LOCAL_RAM | Level::Ram.bits();
const REMOTE_RAM: u64 = RAM_1_HOP | Level::Ram.bits() | REMOTE;
const OTHER_CLUSTER: u64 = CACHE_1_HOP | Level::L3.bits();
const REMOTE_CACHE: u64 = CACHE_2_HOPS | Level::AnyCache.bits() | REMOTE;
const DEVICE: u64 = IO | Level::Io.bits();

const FROM_L1: u64 = L1 | HIT | SNOOP_NONE;
const FROM_L2: u64 = L2 | HIT | SNOOP_NONE;
const FROM_PEER_CORE: u64 = L2 | HIT | SNOOP_PEER;
const FROM_SYSTEM_CACHE: u64 = L3 | HIT | SNOOP_HIT;
const FROM_OTHER_CHIP: u64 = NO_LEVEL | REMOTE | SNOOP_PEER;
const FROM_RAM: u64 = RAM | HIT | SNOOP_NONE;

/// A family's codes, each with what it means.
type Codes = &'static [(u16, u64)];

const ARM: Codes = &[
    (0, FROM_L1),
    (8, FROM_L2),
    (9, FROM_PEER_CORE),
    (10, L3 | HIT | SNOOP_PEER),
    (11, FROM_SYSTEM_CACHE),
    (12, L3 | HIT | SNOOP_PEER),
    (13, FROM_OTHER_CHIP),
    (14, FROM_RAM),
];

const AMPERE: Codes = &[
    (0, FROM_PEER_CORE),
    (3, FROM_SYSTEM_CACHE),
    (5, FROM_OTHER_CHIP),
    (7, FROM_RAM),
    (8, FROM_L1),
    (9, FROM_L2),
];

const HISILICON: Codes = &[
    (0, FROM_PEER_CORE),
    (1, FROM_PEER_CORE | SNOOP_MODIFIED),
    (2, FROM_SYSTEM_CACHE),
    (3, L3 | HIT | SNOOP_MODIFIED),
    (4, OTHER_CLUSTER | HIT | SNOOP_PEER),
    (5, OTHER_CLUSTER | HIT | SNOOP_PEER | SNOOP_MODIFIED),
    (6, REMOTE_CACHE | SNOOP_PEER),
    (7, REMOTE_CACHE | SNOOP_PEER | SNOOP_MODIFIED),
    (8, FROM_RAM),
    (9, REMOTE_RAM | HIT),
    (13, DEVICE | HIT | SNOOP_NONE),
    (16, FROM_L2),
    (17, L2 | HIT | SNOOP_MODIFIED),
    (18, FROM_L1),
];

/// How to read the records of one model of core.
#[derive(Clone, Copy)]
pub struct Sources {
    /// By code. A code that means nothing has 0.
    meanings: [u64; 19],
    /// Whether a store has no source, even with a code that means nothing.
    stores_have_none: bool,
    /// Whether the absence of the snoop event says anything.
    reports_snoops: bool,
}

impl Sources {
    pub fn of(core: SpeCore) -> Sources {
        // The implementer, the architecture and the part.
        let codes = match (core.midr >> 24 & 0xff, core.midr >> 16 & 0xf, core.midr >> 4 & 0xfff) {
            // Neoverse N1, N2, V1, V2 and V3.
            (0x41, 0xf, 0xd0c | 0xd49 | 0xd40 | 0xd4f | 0xd84) => ARM,
            // Cortex-A78C, A715, A720, A720AE and A725; X1, X1C, X3, X4 and X925.
            (0x41, 0xf, 0xd4b | 0xd4d | 0xd81 | 0xd89 | 0xd87 | 0xd44 | 0xd4c | 0xd4e | 0xd82 | 0xd85) => ARM,
            // NVIDIA Olympus.
            (0x4e, 0xf, 0x010) => ARM,
            (0xc0, 0xf, 0xac4) => AMPERE,
            (0x48, 0xf, 0xd06) => HISILICON,
            _ => &[],
        };
        let mut meanings = [0; 19];
        codes.iter().for_each(|&(code, meaning)| meanings[usize::from(code)] = meaning);
        Sources {
            meanings,
            stores_have_none: codes == ARM || codes == HISILICON,
            reports_snoops: core.filterable_events & DATA_SNOOPED != 0,
        }
    }

    /// The `perf_mem_data_src` of an access. `is_store` is `None` for a vector operation, which does not say.
    #[inline]
    pub fn describe(&self, is_store: Option<bool>, code: u16, events: u64) -> DataSource {
        let has = |event: u64| events & event != 0;
        let meaning = self.meanings.get(usize::from(code)).copied().unwrap_or(0);
        // A store is done once it is buffered, so its code is not where its data went.
        let is_sourceless = is_store == Some(true) && (self.stores_have_none || meaning != 0);
        let stated = if is_sourceless { NO_LEVEL | SNOOP_NA } else { meaning };

        let level =
            if stated & Aspect::Level.original_bits() == 0 { level_by_events(is_store, events) } else { 0 };
        let snoop = match (has(DATA_SNOOPED), has(DATA_MODIFIED)) {
            _ if stated & Aspect::Snoop.original_bits() != 0 => 0,
            (true, true) => SNOOP_MODIFIED,
            (true, false) => SNOOP_HIT,
            (false, _) if self.reports_snoops => SNOOP_NONE,
            (false, _) => SNOOP_NA,
        };
        let tlb = match (has(TLB_ACCESS), has(TLB_WALK)) {
            (_, true) => TLB_WALKER | TLB_MISS,
            (true, false) => TLB_WALKER | TLB_HIT,
            (false, false) => 0,
        };
        let operation = is_store.map_or(OP_NA, |is_store| if is_store { STORE } else { LOAD });
        DataSource(operation | stated | level | snoop | tlb | if has(REMOTE_ACCESS) { REMOTE } else { 0 })
    }
}

/// The caches from the core outwards: the event of an access, that of a miss, and the level.
const CACHES: [(u64, u64, u64); 3] =
    [(L1_ACCESS, L1_REFILL, L1), (L2_ACCESS, L2_MISS, L2), (LAST_LEVEL_ACCESS, LAST_LEVEL_MISS, L3)];

/// A load is served by the nearest cache that it hits. Otherwise, and for a store, which may write through a cache that
/// it hits, the level is the farthest that the access reached.
#[inline]
fn level_by_events(is_store: Option<bool>, events: u64) -> u64 {
    let outcomes = CACHES.map(|(access, miss, level)| match (events & access != 0, events & miss != 0) {
        (_, true) => Some(level | MISS),
        (true, false) => Some(level | HIT),
        (false, false) => None,
    });
    let farthest = outcomes.into_iter().flatten().next_back().unwrap_or(NO_LEVEL);
    // A line that an earlier miss has just fetched comes from the fill buffer, which lies behind the first cache.
    let fill_buffer = (events & RECENTLY_FETCHED != 0).then_some(FILL_BUFFER | HIT);
    let [first, second, last] = outcomes;
    let nearest_hit =
        [first, fill_buffer, second, last].into_iter().flatten().find(|outcome| outcome & HIT != 0);
    match is_store {
        Some(false) => nearest_hit.unwrap_or(farthest),
        Some(true) => farthest,
        None => NO_LEVEL,
    }
}
