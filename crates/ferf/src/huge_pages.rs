//! An allocator that asks for huge pages behind large blocks, and explains itself when memory runs out.
//!
//! Symbol tables and text caches are read at random, so with small pages nearly every lookup misses the TLB, and
//! filling one costs hundreds of page faults. Many distributions give huge pages only on request. The C library writes
//! to a block's start before that request can be made, so large blocks are mapped here.
//!
//! On the benchmark's recordings, `report` and `script` take 1% to 18% longer with the system's allocator. mimalloc saves
//! up to 11% more, but adds 10 to 50 MB, which is half as much again for `script`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

const HUGE_PAGE: usize = 2 << 20;
/// From this size on a block is a mapping of its own, of whole huge pages. A smaller one would waste too much of its page.
const LARGE: usize = HUGE_PAGE / 4 * 3;

/// Freed mappings of one huge page. A reader takes and frees such a buffer for each piece of its input.
static SPARE: [AtomicPtr<u8>; 4] = [const { AtomicPtr::new(null_mut()) }; 4];

pub struct HugePages;

/// Has glibc use freed memory again, where it would hand each buffer back to the kernel and fault the next one in.
pub fn reuse_freed_blocks() {
    set_thresholds(LARGE, 32 << 20);
}

/// For a command that runs without end, whose heaps would otherwise creep up.
pub fn give_back_large_blocks() {
    set_thresholds(128 << 10, 128 << 10);
}

/// From which size on glibc maps a block by itself, and how many free bytes it keeps at the end of a heap.
fn set_thresholds(mapped: usize, kept: usize) {
    #[cfg(target_env = "gnu")]
    // SAFETY: the calls take no pointer, and only change where later blocks come from.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, mapped as libc::c_int);
        libc::mallopt(libc::M_TRIM_THRESHOLD, kept as libc::c_int);
        libc::mallopt(libc::M_TOP_PAD, (kept / 32) as libc::c_int);
    }
    let _ = (mapped, kept);
}

/// Ends the program with perf's status for `ENOMEM`, where the standard library would abort.
#[cold]
fn give_up() -> ! {
    const MESSAGE: &str = "ferf: out of memory; raise the limit, or use fewer --jobs, or part of the recording \
                           with --time. A small file that needs this much is damaged or crafted\n";
    // SAFETY: `write` reads only the message, and neither call allocates.
    unsafe {
        libc::write(2, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(-libc::ENOMEM)
    }
}

/// The length of the block's own mapping, if it gets one.
#[inline]
fn mapped_length(size: usize, layout: Layout) -> Option<usize> {
    (size >= LARGE && layout.align() <= 4096).then(|| size.next_multiple_of(HUGE_PAGE))
}

#[inline]
fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() || block.cast() == libc::MAP_FAILED { give_up() } else { block }
}

/// New memory, which is all zero.
fn map(length: usize) -> *mut u8 {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses the address, so nothing in use is replaced.
    let block = checked(unsafe { libc::mmap(null_mut(), length, access, kind, -1, 0) }.cast());
    // SAFETY: this advice changes no contents. A kernel without huge pages refuses it.
    unsafe { libc::madvise(block.cast(), length, libc::MADV_HUGEPAGE) };
    block
}

fn take_spare() -> Option<*mut u8> {
    SPARE.iter().map(|slot| slot.swap(null_mut(), Ordering::Acquire)).find(|block| !block.is_null())
}

/// Returns whether there was room.
fn keep_spare(block: *mut u8) -> bool {
    SPARE
        .iter()
        .any(|slot| slot.compare_exchange(null_mut(), block, Ordering::Release, Ordering::Relaxed).is_ok())
}

// SAFETY: a block's layout alone decides whether it belongs to `System` or is a mapping, and how long that mapping is.
// A mapping starts on a page, which is aligned enough, and a spare one is in no one's hands.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match mapped_length(layout.size(), layout) {
            Some(HUGE_PAGE) => take_spare().unwrap_or_else(|| map(HUGE_PAGE)),
            Some(length) => map(length),
            // SAFETY: the caller's promises are those that `System` needs.
            None => checked(unsafe { System.alloc(layout) }),
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match mapped_length(layout.size(), layout) {
            Some(length) => map(length),
            // SAFETY: as in `alloc`.
            None => checked(unsafe { System.alloc_zeroed(layout) }),
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        match (mapped_length(layout.size(), layout), mapped_length(size, layout)) {
            // SAFETY: as in `alloc`; `block` came from `System`.
            (None, None) => checked(unsafe { System.realloc(block, layout, size) }),
            (Some(old), Some(new)) if old == new => block,
            (Some(old), Some(new)) => {
                // SAFETY: `block` is a whole mapping of that length, which the caller gives up.
                checked(unsafe { libc::mremap(block.cast(), old, new, libc::MREMAP_MAYMOVE) }.cast())
            }
            // SAFETY: the caller promises that `size` makes a layout, and both blocks hold the bytes that are copied.
            _ => unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
                moved
            },
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match mapped_length(layout.size(), layout) {
            Some(HUGE_PAGE) if keep_spare(block) => {}
            // SAFETY: `block` is a whole mapping of that length, which the caller gives up.
            Some(length) => _ = unsafe { libc::munmap(block.cast(), length) },
            // SAFETY: as in `realloc`.
            None => unsafe { System.dealloc(block, layout) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tests of this program run on its allocator.
    #[test]
    fn contents_survive_every_change_of_size() {
        let pattern = |length: usize| (0..length).map(|index| (index % 251) as u8);
        let sizes = [100, LARGE - 1, LARGE, HUGE_PAGE, HUGE_PAGE + 1, 3 * HUGE_PAGE];
        for (old, new) in sizes.into_iter().flat_map(|old| sizes.map(|new| (old, new))) {
            let mut bytes = Vec::from_iter(pattern(old));
            bytes.reserve_exact(new.saturating_sub(old));
            bytes.resize(new, 7);
            bytes.shrink_to_fit();
            assert!(
                bytes.iter().copied().eq(pattern(old).chain(std::iter::repeat(7)).take(new)),
                "{old} to {new}"
            );
            drop(bytes);
            assert!(std::hint::black_box(vec![0u8; new]).iter().all(|&byte| byte == 0), "{new}");
        }
    }
}
