//! The text of the chains of callers that come again and again.
//!
//! A thousand chains have three quarters of the samples of the benchmark's `stacks`. Copying their text whole takes
//! a sixth off the time of printing it.

use ferf_data::prefetch_item;
use ferf_session::stack::{ChainKey, Cut, Share};
use ferf_text::Put;

const SLOTS: usize = 4096;
/// The texts start afresh beyond this many bytes, which keeps them near the CPU.
const BYTE_LIMIT: usize = 2 << 20;

#[derive(Clone, Copy, Default)]
struct Slot {
    key: ChainKey,
    /// Its start and end in [`ChainTexts::bytes`]. A chain that has been seen only once has none.
    text: Option<(u32, u32)>,
    cut: Option<Cut>,
}

/// A cache that may forget a chain at any time.
pub struct ChainTexts {
    slots: Box<[Slot; SLOTS]>,
    bytes: Vec<u8>,
}

impl Default for ChainTexts {
    fn default() -> ChainTexts {
        ChainTexts { slots: Box::new([Slot::default(); SLOTS]), bytes: Vec::new() }
    }
}

impl ChainTexts {
    /// Starts to fetch from memory what [`ChainTexts::find`] will need.
    #[inline(always)]
    pub fn prefetch(&self, key: ChainKey) {
        prefetch_item(&self.slots[..], key.bits() as usize % SLOTS);
    }

    /// The lines of a chain's callers, and why they are incomplete.
    #[inline(always)]
    pub fn find(&self, key: ChainKey) -> Option<(&[u8], Option<Cut>)> {
        let slot = &self.slots[key.bits() as usize % SLOTS];
        let (start, end) = slot.text.filter(|_| slot.key == key)?;
        Some((&self.bytes[start as usize..end as usize], slot.cut))
    }

    /// Keeps the text of a chain that is offered for the second time. Most chains come only once.
    #[inline]
    pub fn offer(&mut self, key: ChainKey, text: &[u8], cut: Option<Cut>, share: Share) {
        let limit = share.of(BYTE_LIMIT);
        let index = key.bits() as usize % SLOTS;
        if self.slots[index].key != key || text.len() > limit / 16 {
            self.slots[index] = Slot { key, text: None, cut };
            return;
        }
        if self.bytes.len() + text.len() > limit {
            self.bytes.clear();
            self.slots.iter_mut().for_each(|slot| slot.text = None);
        }
        let start = self.bytes.len() as u32;
        self.bytes.put(text);
        self.slots[index] = Slot { key, text: Some((start, self.bytes.len() as u32)), cut };
    }
}
