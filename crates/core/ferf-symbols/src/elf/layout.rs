//! Where a binary's segments lay in its file, worked out from its debug file.
//!
//! `objcopy --only-keep-debug` keeps the segments' addresses, but gives them the offsets and sizes of the emptied file.

use object::elf::{PT_LOAD, SHF_ALLOC};

use super::{Elf, Segment};

const SMALLEST_PAGE: u64 = 4096;

impl Elf {
    /// Linkers put each segment at the first free offset that equals its address modulo its alignment, which is the
    /// congruence that the gABI's "Program Header" demands.
    pub fn restore_segment_offsets(&mut self) {
        // `eu-strip` leaves the program headers as they were.
        if self.loaded_segments().all(|each| !each.is_executable || each.file_size >= each.memory_size) {
            return;
        }
        let mut free = 0u64;
        for index in 0..self.segments.len() {
            let segment = self.segments[index];
            if segment.kind == PT_LOAD {
                let padding = segment.address.wrapping_sub(free) % segment.alignment.max(1);
                let offset = free.saturating_add(padding);
                let file_size = self.stored_size(&segment);
                self.segments[index] = Segment { offset, file_size, ..segment };
                free = offset.saturating_add(file_size);
            }
        }
    }

    /// How much of a segment the binary stored. In a debug file only their names tell the zero-filled sections.
    fn stored_size(&self, segment: &Segment) -> u64 {
        let is_zero_filled = |name: &[u8]| name.ends_with(b"bss") || name == b".relro_padding";
        let stored = (self.sections.iter())
            .filter(|each| each.flags & u64::from(SHF_ALLOC) != 0 && !is_zero_filled(self.name_of(each)));
        let ends =
            stored.filter_map(|each| each.address.checked_sub(segment.address)?.checked_add(each.size));
        ends.filter(|&end| end <= segment.memory_size).max().unwrap_or(segment.file_size)
    }

    /// Whether an executable mapping can start at this offset of the file.
    pub fn can_map_code_from(&self, offset: u64) -> bool {
        self.loaded_segments().filter(|each| each.is_executable).any(|each| {
            let first_page = each.offset - each.offset % each.alignment.max(SMALLEST_PAGE);
            (first_page..each.offset.saturating_add(each.file_size)).contains(&offset)
        })
    }
}
