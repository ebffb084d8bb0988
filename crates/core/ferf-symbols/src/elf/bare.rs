//! ELF files in unusual forms: without section headers, or stored inside another file.

use std::path::Path;

use object::Endian;
use object::elf::{DT_GNU_HASH, DT_HASH, DT_STRSZ, DT_STRTAB, DT_SYMTAB, ELFMAG, PT_DYNAMIC};

use super::Elf;
use crate::bytes::Bytes;

/// An archive must align a member to at least this for it to be mapped.
const PAGE: u64 = 4096;
/// How far before a mapping of code the start of its file is looked for.
const LARGEST_MEMBER: u64 = 1 << 30;

impl Elf {
    /// The uncompressed member of an archive that holds `offset`. Its offsets are those in the archive.
    pub fn open_member(path: &Path, offset: u64) -> Option<Elf> {
        let archive = Bytes::map(path).ok()?;
        let from = |start: u64| archive.part(start, (archive.len() as u64).checked_sub(start)?);
        let starts =
            (0..=offset.min(LARGEST_MEMBER) / PAGE).map(|pages| offset - offset % PAGE - pages * PAGE);
        let mut members = starts.filter_map(|start| Some((start, from(start)?)));
        let (start, member) = members.find(|(_, member)| member.starts_with(&ELFMAG))?;
        let mut file = Elf::parse(member, path).ok()?;
        for segment in &mut file.segments {
            segment.offset = segment.offset.saturating_add(start);
        }
        for section in &mut file.sections {
            section.offset = section.offset.saturating_add(start);
        }
        file.bytes = archive;
        let holds_offset =
            file.loaded_segments().any(|each| offset < each.offset.saturating_add(each.file_size));
        holds_offset.then_some(file)
    }

    /// The dynamic symbols and their names, found as the dynamic linker finds them (gABI, "Dynamic Section").
    pub fn symbols_by_segment(&self) -> Option<(Bytes, Bytes)> {
        let segment = self.segments.iter().find(|segment| segment.kind == PT_DYNAMIC)?;
        let (entries, size) = (self.bytes.part(segment.offset, segment.file_size)?, self.word_size());
        let value = |tag: u32| {
            let entry = entries.chunks_exact(2 * size).find(|entry| self.word(entry) == Some(tag.into()))?;
            self.word(&entry[size..])
        };
        let offset = |tag| self.offset_of(value(tag)?);
        let by_hash = offset(DT_HASH).and_then(|hash| self.u32_at(hash.checked_add(4)?));
        let count = by_hash.or_else(|| self.count_by_gnu_hash(offset(DT_GNU_HASH)?))?;
        let symbols = self.bytes.part(offset(DT_SYMTAB)?, count * (2 * size as u64 + 8))?;
        Some((symbols, self.bytes.part(offset(DT_STRTAB)?, value(DT_STRSZ)?)?))
    }

    /// The last symbol ends the chain of the highest bucket, and the end of a chain has its lowest bit set.
    fn count_by_gnu_hash(&self, table: u64) -> Option<u64> {
        let bucket_count = self.u32_at(table)?;
        let first_hashed = self.u32_at(table + 4)?;
        let buckets = table + 16 + self.u32_at(table + 8)? * self.word_size() as u64;
        let mut last = (0..bucket_count).map_while(|index| self.u32_at(buckets + 4 * index)).max()?;
        while self.u32_at(buckets + 4 * (bucket_count + last.checked_sub(first_hashed)?))? & 1 == 0 {
            last += 1;
        }
        Some(last + 1)
    }

    fn u32_at(&self, offset: u64) -> Option<u64> {
        Some(
            self.endian
                .read_u32_bytes(*self.bytes.get(usize::try_from(offset).ok()?..)?.first_chunk()?)
                .into(),
        )
    }
}
