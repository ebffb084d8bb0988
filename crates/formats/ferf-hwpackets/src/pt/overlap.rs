//! Finds where a snapshot takes over from the one before it.

use memchr::memmem;

use super::packet::{PSB, PsbPlus};

/// So many equal bytes are not chance. They are enough to reach from a PSB past its TSC.
const EVIDENCE: usize = 48;

/// How many bytes at the start of `new` repeat what ends `old`; `None` if the two do not meet.
///
/// What follows the last PSB of `old` holds a TSC, so it occurs at most once in `new`. If `new` starts after that
/// PSB, its own start must lie in that tail.
pub(super) fn repeated_bytes(old: &[u8], new: &[u8]) -> Option<usize> {
    let searched = &old[..old.len().saturating_sub(EVIDENCE - PSB.len())];
    let tail = &old[memmem::rfind(searched, &PSB).or_else(|| PsbPlus::parse(old).map(|_| 0))?..];
    if let Some(start) = memmem::find(new, tail) {
        return Some(start + tail.len());
    }
    // Only a tight loop repeats a start many times. Trying each place would then take quadratic time.
    const TRIES: usize = 64;
    let places = memmem::find_iter(tail, new.get(..EVIDENCE)?).take(TRIES);
    places.map(|start| &tail[start..]).find(|shared| new.starts_with(shared)).map(<[u8]>::len)
}
