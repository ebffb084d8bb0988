//! The kernel's address space: its image and modules, and the code that it generates while it runs.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use ferf_data::feature::{FileBuildId, id};
use ferf_data::sideband::{FileIdentity, KernelSymbol, Mmap};
use ferf_data::{BuildId, CpuMode, Header};
use ferf_symbols::{Kernel, KernelWanted, ModuleWanted, Search, base_name, is_assembler_label};

use crate::Space;
use crate::dso::{Dsos, Kind};
use crate::space::{AddressSpace, Mapping};

const IMAGE_NAME: &[u8] = b"[kernel.kallsyms]";

/// The kernel's mappings at one moment.
#[derive(Clone, Default)]
pub struct KernelSpace {
    pub image: Option<Arc<Image>>,
    /// BPF programs and trampolines.
    pub generated: Space,
    /// The bytes that the kernel has written over its own code, if a trace needs them.
    pub pokes: AddressSpace<Arc<[u8]>>,
}

/// The image and the modules, as they were mapped. Their symbols are read when first needed.
pub struct Image {
    pub id: u32,
    description: Description,
    search: Arc<Search>,
    loaded: OnceLock<Kernel>,
}

#[derive(Clone, Default)]
struct Description {
    /// What the list of build ids calls the image.
    name: Option<Vec<u8>>,
    build_id: Option<BuildId>,
    release: Option<Vec<u8>>,
    /// `None` until the image is mapped.
    range: Option<(u64, u64)>,
    anchor: Option<(Vec<u8>, u64)>,
    modules: Vec<Module>,
}

#[derive(Clone)]
struct Module {
    path: Vec<u8>,
    is_listed: bool,
    start: u64,
    end: u64,
    build_id: Option<BuildId>,
}

impl Image {
    pub fn get(&self) -> &Kernel {
        self.loaded.get_or_init(|| {
            let description = &self.description;
            let modules = description.modules.iter().map(|module| ModuleWanted {
                path: &module.path,
                is_listed: module.is_listed,
                start: module.start,
                end: module.end,
                build_id: module.build_id.as_ref().map(BuildId::as_bytes),
            });
            // An empty range, since 0 to 0 would mean everything.
            let (start, end) = description.range.unwrap_or((u64::MAX, u64::MAX));
            let wanted = KernelWanted {
                name: description.name.as_deref(),
                build_id: description.build_id.as_ref().map(BuildId::as_bytes),
                release: description.release.as_deref(),
                start,
                end,
                anchor: description.anchor.as_ref().map(|(name, address)| (name.as_slice(), *address)),
                modules: &modules.collect::<Vec<_>>(),
            };
            Kernel::load(&self.search, &wanted)
        })
    }

    pub fn get_if_used(&self) -> Option<&Kernel> {
        self.loaded.get()
    }

    /// Where the image begins, if it was mapped.
    pub fn start(&self) -> Option<u64> {
        self.description.range.map(|(start, _)| start)
    }

    /// The addresses, name and recorded build id of the image, and then of each module.
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = (Range<u64>, &[u8], Option<BuildId>)> {
        let Description { name, build_id, range, modules, .. } = &self.description;
        let whole = |(start, end)| if (start, end) == (0, 0) { 0..u64::MAX } else { start..end };
        let image = range.map(|range| (whole(range), name.as_deref().unwrap_or(IMAGE_NAME), *build_id));
        image.into_iter().chain(
            modules.iter().map(|module| (module.start..module.end, module.path.as_slice(), module.build_id)),
        )
    }
}

/// The name by which a module is known, whatever its file is called: `[snd_pcm]` for `snd-pcm.ko.xz`.
fn module_name(path: &[u8]) -> Option<Vec<u8>> {
    let base = base_name(path);
    if base.starts_with(b"[") {
        return (!base.starts_with(IMAGE_NAME)).then(|| base.to_vec());
    }
    let stem =
        [&b".ko"[..], b".ko.gz", b".ko.xz", b".ko.zst"].iter().find_map(|end| base.strip_suffix(*end))?;
    let stem = stem.iter().map(|&byte| if byte == b'-' { b'_' } else { byte });
    Some([b'['].into_iter().chain(stem).chain([b']']).collect())
}

impl KernelSpace {
    /// Changes the description in place while nothing else holds it, and otherwise makes a new image.
    fn change(&mut self, dsos: &mut Dsos, edit: impl FnOnce(&mut Description)) {
        let mut description = match self.image.take().map(Arc::try_unwrap) {
            Some(Ok(image)) => image.description,
            Some(Err(shared)) => shared.description.clone(),
            None => Description::default(),
        };
        edit(&mut description);
        let (id, search) = (dsos.new_id(), dsos.search.clone());
        self.image = Some(Arc::new(Image { id, description, search, loaded: OnceLock::new() }));
    }

    pub fn map(&mut self, mmap: &Mmap, header: &Header, dsos: &mut Dsos) {
        let (start, end) = (mmap.start, mmap.start.saturating_add(mmap.length));
        let own_id = match mmap.identity {
            FileIdentity::BuildId(id) if id.is_defined() => Some(id),
            _ => None,
        };
        let listed = || header.features.build_ids().iter().filter(|entry| entry.mode == CpuMode::Kernel);
        // Old recorders wrote `[kernel.kallsyms._text]`, newer ones `[kernel.kallsyms]_text`.
        if let Some(rest) = mmap.path.strip_prefix(&IMAGE_NAME[..IMAGE_NAME.len() - 1]) {
            let anchor =
                rest.get(1..).unwrap_or_default().split(|&byte| byte == b']').next().unwrap_or_default();
            let entry = listed().find(|entry| module_name(&entry.path).is_none());
            let build_id = own_id.or(entry.map(|entry| entry.id)).or(dsos.listed_id(IMAGE_NAME));
            self.change(dsos, |description| {
                description.name = entry.map(|entry| entry.path.clone());
                description.build_id = build_id.filter(BuildId::is_defined);
                description.release = header.features.text(id::OSRELEASE).map(<[u8]>::to_vec);
                description.range = Some((start, end));
                description.anchor = (mmap.offset != 0).then(|| (anchor.to_vec(), mmap.offset));
            });
        } else if let [b'/' | b'[', ..] = mmap.path {
            let name = module_name(mmap.path);
            let entry = listed().find(|entry| name.is_some() && module_name(&entry.path) == name);
            let build_id = own_id.or(entry.map(|entry| entry.id)).or(dsos.listed_id(mmap.path));
            let path = entry.map_or(mmap.path, |entry| &entry.path).to_vec();
            self.change(dsos, |description| {
                description.modules.push(Module { path, is_listed: entry.is_some(), start, end, build_id })
            });
        }
    }

    /// Takes in a build id that a pipe lists after the mapping.
    pub fn identify(&mut self, entry: &FileBuildId, dsos: &mut Dsos) {
        if entry.mode != CpuMode::Kernel || !entry.id.is_defined() || self.image.is_none() {
            return;
        }
        self.change(dsos, |description| match module_name(&entry.path) {
            None => description.build_id = Some(entry.id),
            name => {
                for module in
                    description.modules.iter_mut().filter(|module| module_name(&module.path) == name)
                {
                    module.build_id = Some(entry.id);
                }
            }
        });
    }

    pub fn poke(&mut self, start: u64, bytes: &[u8]) {
        let end = start.saturating_add(bytes.len() as u64);
        self.pokes.insert(Mapping { start, end, bias: start.wrapping_neg(), file: bytes.into() });
    }

    pub fn note_symbol(&mut self, symbol: &KernelSymbol, dsos: &mut Dsos) {
        const UNREGISTER: u16 = 1;
        if is_assembler_label(symbol.name) {
            return;
        }
        let (start, end) = (symbol.address, symbol.address.saturating_add(symbol.length.into()));
        if symbol.flags & UNREGISTER != 0 {
            self.generated.remove(start, end);
        } else {
            let file = dsos.create(symbol.name, Kind::KernelFunction(symbol.length), None, 0);
            self.generated.insert(Mapping { start, end, bias: start.wrapping_neg(), file });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::module_name;

    #[test]
    fn modules_are_known_by_one_name() {
        for path in ["/lib/modules/6.1/snd-pcm.ko", "/x/snd_pcm.ko.xz", "snd-pcm.ko.zst", "[snd_pcm]"] {
            assert_eq!(module_name(path.as_bytes()).unwrap(), b"[snd_pcm]");
        }
        assert_eq!(module_name(b"[kernel.kallsyms]"), None);
        assert_eq!(module_name(b"/boot/vmlinux-6.1"), None);
    }
}
