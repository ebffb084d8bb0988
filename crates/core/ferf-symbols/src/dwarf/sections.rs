//! Hands the sections of ELF files to gimli.

use std::convert::Infallible;
use std::sync::{Mutex, PoisonError};

use gimli::{Dwarf, DwarfPackage, EndianSlice, RunTimeEndian, SectionId};

use crate::bytes::Bytes;
use crate::elf::Elf;

/// Not truly `'static`: it lives as long as the [`Keeper`] that made it. None leaves this module's
/// parent, whose functions return only borrows of the `DebugInfo` that holds that keeper.
pub(super) type Reader = EndianSlice<'static, RunTimeEndian>;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Main,
    /// A `.dwo` or `.dwp` file, whose sections have other names.
    Split,
}

/// Keeps sections alive and in place. Counting references in each reader instead would put an
/// atomic operation on every attribute that is parsed.
#[derive(Default)]
pub(super) struct Keeper(Mutex<Vec<Bytes>>);

impl Keeper {
    pub fn dwarf(&self, file: &Elf, kind: Kind) -> Dwarf<Reader> {
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(self.section(file, id, kind)));
        dwarf
    }

    pub fn package(&self, file: &Elf) -> Option<DwarfPackage<Reader>> {
        let empty = Reader::new(&[], endian(file));
        DwarfPackage::load(|id| Ok::<_, gimli::Error>(self.section(file, id, Kind::Split)), empty).ok()
    }

    fn section(&self, file: &Elf, id: SectionId, kind: Kind) -> Reader {
        use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
        let name = match (kind, id) {
            // Of no use here, and so not worth decompressing. A package's index slices them all.
            (Kind::Main, DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes) => {
                None
            }
            (Kind::Main, _) => Some(id.name()),
            (Kind::Split, _) => id.dwo_name(),
        };
        let bytes = name.and_then(|name| file.debug_section(name)).unwrap_or_default();
        // SAFETY: the contents of a `Bytes` neither move nor change while it exists, and this one
        // exists until the keeper is dropped, which its owner does after dropping every reader.
        let slice = unsafe { std::slice::from_raw_parts(bytes.as_ptr(), bytes.len()) };
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(bytes);
        Reader::new(slice, endian(file))
    }
}

fn endian(file: &Elf) -> RunTimeEndian {
    if file.endian == object::Endianness::Big { RunTimeEndian::Big } else { RunTimeEndian::Little }
}
