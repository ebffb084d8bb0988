//! From an address to its mapping, cheaply, and from there to its symbol.

use std::sync::Arc;

use ferf_data::{BuildId, CpuMode, hosted};
use ferf_symbols::{Kernel, Place, Symbol};
use ferf_tracepoint::KernelNames;

use crate::{Arch, Dso, Image, Kind, Mapping, Task};

/// Where an address lies. Finding it reads no file.
#[derive(Clone, Copy)]
pub struct MappedAddress<'a> {
    /// The virtual address.
    pub address: u64,
    within: Within<'a>,
}

#[derive(Clone, Copy)]
enum Within<'a> {
    Nothing,
    Mapping(&'a Mapping),
    /// Only its symbols can tell whether the address is really in it.
    Kernel(&'a Arc<Image>),
}

/// Equal for spots with the same [`Place`], in whichever process and at whichever address: a key for caches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileAddress {
    /// Numbers the binary, from 1; 0 where nothing is mapped.
    pub binary: u32,
    /// Into the binary.
    pub offset: u64,
}

/// A range of addresses whose keys can be had without another search. It holds for one [`SpaceVersion`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MappedRange {
    mode: Option<CpuMode>,
    start: u64,
    length: u64,
    binary: u32,
    bias: u64,
    /// 0 where nothing is mapped, since all such addresses share a key.
    mask: u64,
}

impl MappedRange {
    /// Whether the address lies in it.
    #[inline]
    pub fn contains(&self, mode: CpuMode, address: u64) -> bool {
        (address.wrapping_sub(self.start) < self.length) & (self.mode == Some(mode))
    }

    /// Whether `task` has the same thing at the same addresses.
    pub fn holds_for(&self, task: &Task) -> bool {
        self.mode.is_some_and(|mode| task.mapped_range(mode, self.start) == *self)
    }

    /// The key of an address that lies in it.
    #[inline]
    pub fn key(&self, address: u64) -> FileAddress {
        FileAddress { binary: self.binary, offset: address.wrapping_add(self.bias) & self.mask }
    }
}

/// Equal for two tasks only if every address means the same in both: a key for caches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct SpaceVersion {
    user: u64,
    generated_kernel_code: u64,
    kernel_image: u32,
}

impl SpaceVersion {
    /// A version that is equal for two tasks if every address of the kernel means the same in both.
    #[inline]
    pub fn of_kernel(self) -> SpaceVersion {
        SpaceVersion { user: 0, ..self }
    }
}

impl<'a> MappedAddress<'a> {
    /// See [`FileAddress`].
    #[inline]
    pub fn key(&self) -> FileAddress {
        match self.within {
            Within::Nothing => FileAddress { binary: 0, offset: 0 },
            Within::Mapping(mapping) => {
                FileAddress { binary: mapping.file.id, offset: self.address.wrapping_add(mapping.bias) }
            }
            Within::Kernel(image) => FileAddress { binary: image.id, offset: self.address },
        }
    }

    /// What is mapped here, unless that is the kernel's image or a module.
    pub fn dso(&self) -> Option<&'a Dso> {
        match self.within {
            Within::Mapping(mapping) => Some(&mapping.file),
            _ => None,
        }
    }

    /// As [`MappedAddress::dso`], to keep.
    pub fn shared_dso(&self) -> Option<Arc<Dso>> {
        match self.within {
            Within::Mapping(mapping) => Some(mapping.file.clone()),
            _ => None,
        }
    }

    /// The kernel's image and modules, if the address may be in them.
    pub fn shared_image(&self) -> Option<Arc<Image>> {
        match self.within {
            Within::Kernel(image) => Some(image.clone()),
            _ => None,
        }
    }

    /// The kernel, with its symbols read, if the address may be in its image or a module.
    pub fn kernel(&self) -> Option<&'a Kernel> {
        match self.within {
            Within::Kernel(image) => Some(image.get()),
            _ => None,
        }
    }

    /// Looks up the symbol, reading the binary if this is its first use. `None` where nothing is mapped.
    pub fn place(&self) -> Option<Place<'a>> {
        let mut place = self.place_without_symbol()?;
        if let Some(dso) = self.dso() {
            place.symbol = dso.symbol_at(place.offset);
        }
        Some(place)
    }

    /// As [`MappedAddress::place`], without reading a user binary. Its symbol may be missing.
    pub fn place_without_symbol(&self) -> Option<Place<'a>> {
        if let Some(dso) = self.dso() {
            return Some(Place {
                name: dso.name(),
                long_name: dso.name(),
                short_name: dso.short_name(),
                is_object_file: match dso.kind {
                    Kind::File | Kind::Opaque | Kind::Jitted | Kind::Hosted => true,
                    Kind::Jit => dso.binary().is_none_or(|map| map.symbol_count() == 0),
                    Kind::KernelFunction(_) => false,
                },
                is_kcore: false,
                part: 0,
                offset: self.key().offset,
                symbol: None,
            });
        }
        self.kernel()?.locate(self.address)
    }

    /// The name and build id that the recording gives to the file here. It reads no symbols.
    pub fn recorded_identity(&self) -> Option<(&'a [u8], Option<BuildId>)> {
        match self.within {
            Within::Mapping(mapping) if !matches!(mapping.file.kind, Kind::KernelFunction(_)) => {
                Some((mapping.file.name(), mapping.file.build_id()))
            }
            Within::Kernel(image) => {
                image.parts().rev().find(|part| part.0.contains(&self.address)).map(|part| (part.1, part.2))
            }
            _ => None,
        }
    }

    /// The mapping's addresses as they were recorded, and the file offset of the first.
    pub fn mapping(&self) -> Option<(std::ops::Range<u64>, u64)> {
        match self.within {
            Within::Nothing => None,
            Within::Mapping(mapping) => {
                Some((mapping.start..mapping.end, mapping.start.wrapping_add(mapping.bias)))
            }
            Within::Kernel(image) => {
                let holder = image.parts().rev().find(|part| part.0.contains(&self.address));
                holder.or(image.parts().next()).map(|part| (part.0, 0))
            }
        }
    }

    /// The offset into the mapped file. The kernel's image counts from its own start, file or no file.
    pub fn relative_address(&self) -> Option<u64> {
        let offset = self.place_without_symbol()?.offset;
        Some(match self.within {
            Within::Kernel(image) if offset == self.address => {
                offset.wrapping_sub(image.start().unwrap_or(0))
            }
            _ => offset,
        })
    }

    /// Whether every key from the start to the end of this spot's `symbol` is sure to have that symbol.
    pub fn has_all_of(&self, symbol: &Symbol) -> bool {
        // A kernel symbol without a size can reach from one part of the kernel into the next.
        let stays_in_part = |kernel: &Kernel| {
            let first = self.address.wrapping_sub(symbol.offset);
            let last = first.wrapping_add(symbol.end - symbol.start - 1);
            let part = |address| kernel.locate(address).map(|place| place.part);
            last.wrapping_sub(first) < 1 << 20
                && part(first) == part(self.address)
                && part(last) == part(self.address)
        };
        symbol.stands_alone && self.kernel().is_none_or(stays_in_part)
    }

    fn is_mapped(&self) -> bool {
        self.dso().is_some() || self.place_without_symbol().is_some()
    }
}

impl<'a> Task<'a> {
    /// Where `address` lies in the address space of `mode`.
    #[inline]
    pub fn locate(&self, mode: CpuMode, address: u64) -> MappedAddress<'a> {
        let kernel = &self.world.kernel;
        let within = match mode {
            CpuMode::User => self.space.find(address).map(Within::Mapping),
            CpuMode::Kernel => kernel
                .generated
                .find(address)
                .map(Within::Mapping)
                .or(kernel.image.as_ref().map(Within::Kernel)),
            _ => None,
        };
        MappedAddress { address, within: within.unwrap_or(Within::Nothing) }
    }

    /// As [`Task::locate`] in user space, for an address that often lies in the same mapping as `near`.
    #[inline]
    pub fn locate_user_near(&self, address: u64, near: &MappedAddress<'a>) -> MappedAddress<'a> {
        match near.within {
            Within::Mapping(mapping) if (mapping.start..mapping.end).contains(&address) => {
                MappedAddress { address, ..*near }
            }
            _ => self.locate(CpuMode::User, address),
        }
    }

    /// The mapping, or the gap between mappings, that `address` lies in.
    pub fn mapped_range(&self, mode: CpuMode, address: u64) -> MappedRange {
        let kernel = &self.world.kernel;
        let (found, otherwise) = match mode {
            CpuMode::User => (self.space.find_or_gap(address), None),
            CpuMode::Kernel => (kernel.generated.find_or_gap(address), kernel.image.as_ref()),
            _ => (Err(0..u64::MAX), None),
        };
        let (range, binary, bias, mask) = match (found, otherwise) {
            (Ok(mapping), _) => (mapping.start..mapping.end, mapping.file.id, mapping.bias, u64::MAX),
            (Err(gap), Some(image)) => (gap, image.id, 0, u64::MAX),
            (Err(gap), None) => (gap, 0, 0, 0),
        };
        MappedRange {
            mode: Some(mode),
            start: range.start,
            length: range.end - range.start,
            binary,
            bias,
            mask,
        }
    }

    /// As [`Task::locate`], for an address that need not be on the sample's side of the kernel boundary:
    /// the end of a branch, or a data address.
    pub fn locate_on_either_side(&self, mode: CpuMode, address: u64) -> MappedAddress<'a> {
        self.locate(self.side_of(mode, address), address)
    }

    /// The address space of an address that need not be in that of the sample, which is `mode`.
    pub fn side_of(&self, mode: CpuMode, address: u64) -> CpuMode {
        if !matches!(mode, CpuMode::User | CpuMode::Kernel)
            || !self.world.arch.has_one_address_space()
            || self.locate(mode, address).is_mapped()
        {
            return mode;
        }
        if address >= self.kernel_start() { CpuMode::Kernel } else { CpuMode::User }
    }

    /// x86-64 keeps some kernel code below the image, so there the whole upper half counts.
    fn kernel_start(&self) -> u64 {
        let image = self.world.kernel.image.as_ref().filter(|_| self.world.arch != Arch::X86_64);
        image
            .filter(|image| image.get().symbol_source().is_some())
            .and_then(|image| image.start())
            .unwrap_or(1 << 63)
    }

    /// See [`SpaceVersion`].
    #[inline]
    pub fn space_version(&self) -> SpaceVersion {
        let kernel = &self.world.kernel;
        SpaceVersion {
            user: self.space.version,
            generated_kernel_code: kernel.generated.version,
            kernel_image: kernel.image.as_ref().map_or(0, |image| image.id),
        }
    }

    /// Whether the recorder has read any function of its process from a runtime.
    #[inline]
    pub fn has_hosted_code(&self) -> bool {
        let next =
            self.space.find_or_gap(hosted::FIRST_ADDRESS).map_or_else(|gap| gap.end, |mapping| mapping.start);
        hosted::function_at(next).is_some()
    }

    /// The instruction set of the machine.
    pub fn arch(&self) -> Arch {
        self.world.arch
    }
}

impl KernelNames for Task<'_> {
    fn function_at(&self, address: u64) -> Option<(&[u8], u64)> {
        let symbol = self.locate(CpuMode::Kernel, address).place()?.symbol?;
        Some((symbol.name, address.wrapping_sub(symbol.offset)))
    }
}
