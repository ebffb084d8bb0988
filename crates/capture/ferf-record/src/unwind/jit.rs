//! The unwind data of generated code, from a jitdump that is still being written.

use std::sync::Arc;

use ferf_data::sideband::Mmap;
use ferf_machine::{Dsos, JitLoad, Space, foreign_root};
use ferf_symbols::{GrowingDump, JitDump};

/// One process's dump, as far as it has been read.
pub struct Generated {
    pid: i32,
    dump: GrowingDump,
    /// The round in which the dump was last read.
    round: Option<u64>,
    /// What was read then, and the index of its first function that is still to come.
    piece: Option<(Arc<JitDump>, usize)>,
    /// Only those that have unwind data.
    pub functions: Space,
}

impl Generated {
    /// `None` if the dump that `mmap` announces cannot be opened.
    pub fn open(mmap: &Mmap, dsos: &Dsos) -> Option<Generated> {
        let dump = GrowingDump::open(&dsos.search, mmap.path, foreign_root(mmap.pid).as_deref())?;
        Some(Generated { pid: mmap.pid, dump, round: None, piece: None, functions: Space::default() })
    }

    /// Brings `functions` to the moment `now` on the monotonic clock. Without that, it takes all that are known.
    pub fn advance(&mut self, round: u64, now: Option<u64>, dsos: &mut Dsos) {
        if self.round.replace(round) != Some(round) {
            self.map_until(None, dsos);
            self.piece = self.dump.read_on().map(|piece| (Arc::new(piece), 0));
        }
        self.map_until(now, dsos);
    }

    fn map_until(&mut self, now: Option<u64>, dsos: &mut Dsos) {
        let Some((piece, next)) = &mut self.piece else { return };
        let now = now.filter(|_| !piece.counts_ticks()).unwrap_or(u64::MAX);
        while let Some(function) = piece.functions().get(*next).filter(|function| function.time <= now) {
            if function.has_unwind_data() {
                let load = JitLoad { pid: self.pid, time: function.time, dump: piece.clone(), index: *next };
                self.functions.insert(load.into_mapping(dsos));
            } else {
                self.functions.remove(function.address, function.address.saturating_add(function.size()));
            }
            *next += 1;
        }
    }
}
