//! What the user is told of a finished output.

use std::path::Path;

use crate::notes::Tally;
use crate::unwind::Unwinding;
use crate::{Notice, Notify};

/// A share of samples that is smaller than this, in percent, changes no answer.
const NEGLIGIBLE: f64 = 1.0;

/// In bytes.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// Of all its files.
    pub files: u64,
    /// Of the records, as they are stored and as they would be without compression.
    pub records: u64,
    pub uncompressed: u64,
}

impl Sizes {
    pub fn ratio(&self) -> f64 {
        self.uncompressed as f64 / self.records as f64
    }
}

pub fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

/// perf's line about the last output.
pub fn captured(path: &Path, sizes: Sizes, is_compressed: bool, tally: &Tally) -> String {
    let mut line = format!(
        "Captured and wrote {:.3} MB {} ({} samples)",
        megabytes(sizes.files),
        path.display(),
        tally.samples
    );
    if is_compressed {
        let original = megabytes(sizes.uncompressed);
        line += &format!(", compressed (original {original:.3} MB, ratio is {:.3})", sizes.ratio());
    }
    line
}

/// How the stacks ended, and what was given up to keep pace.
pub fn tell_of_stacks(unwinding: &Unwinding, notify: Notify) {
    let endings = unwinding.endings();
    if endings.all == 0 {
        return;
    }
    let stuck = endings.all - endings.whole - endings.beyond_copy;
    let [whole, beyond, stuck, cut] = [endings.whole, endings.beyond_copy, stuck, endings.cut_by_delay]
        .map(|count| percent(count, endings.all));
    notify(Notice::Status(format!(
        "Unwound {} stacks: {whole:.1}% to their root, {beyond:.1}% deeper than the copy, {stuck:.1}% to a frame \
         whose caller was not found",
        endings.all
    )));
    if cut >= NEGLIGIBLE {
        notify(Notice::Warning(format!(
            "the recorder had too little of the CPUs, so {cut:.0}% of the stacks were found from a short copy, and \
             may lack their outer frames; run as root, raise `ulimit -l`, lower -F, or build with frame pointers"
        )));
    }
    let thinned = percent(unwinding.thinned(), unwinding.thinned() + endings.all);
    if thinned >= NEGLIGIBLE {
        notify(Notice::Warning(format!(
            "unwinding fell behind, so {thinned:.0}% of the samples gave their weight to the next one. Shares stay \
             true, but are rougher; lower -F"
        )));
    }
}
