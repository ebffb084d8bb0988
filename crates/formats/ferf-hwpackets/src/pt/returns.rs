//! The return addresses that the core remembers: the manual's "Indirect Transfer Compression for Returns".

const DEPTH: usize = 64;

/// A call that has not returned.
#[derive(Clone, Copy, Default)]
pub(super) struct Caller {
    pub return_address: u64,
    /// The block that ends in the call. It is only a hint, which spares the search for the block after it.
    pub block: u32,
}

/// The latest 64 calls. An older one is forgotten, and its return gets a TIP.
#[derive(Clone)]
pub(super) struct Returns {
    ring: [Caller; DEPTH],
    top: usize,
    count: usize,
}

impl Default for Returns {
    fn default() -> Returns {
        Returns { ring: [Caller::default(); DEPTH], top: 0, count: 0 }
    }
}

impl Returns {
    #[inline(always)]
    pub fn push(&mut self, caller: Caller) {
        self.top = self.top.wrapping_add(1);
        self.ring[self.top % DEPTH] = caller;
        self.count = DEPTH.min(self.count + 1);
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Caller> {
        self.count = self.count.checked_sub(1)?;
        let caller = self.ring[self.top % DEPTH];
        self.top = self.top.wrapping_sub(1);
        Some(caller)
    }

    pub fn clear(&mut self) {
        self.count = 0;
    }
}
