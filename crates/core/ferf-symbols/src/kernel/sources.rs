//! Chooses the file that the kernel's symbols come from.

use std::path::{Path, PathBuf};

use object::Endianness;

use super::KernelWanted;
use super::kallsyms::Kallsyms;
use super::kcore::Kcore;
use crate::elf::{Elf, build_id_in, same_build_id};
use crate::search::{self, Search, verified};
use crate::text::hex;
use crate::{Notice, bytes};

const RUNNING: &str = "/proc/kallsyms";

pub(super) enum Source {
    Vmlinux(Elf),
    Kallsyms(Kallsyms),
}

/// The build id of the kernel that this process runs under.
pub fn running_kernel_build_id() -> Option<Vec<u8>> {
    build_id_in(&bytes::read_regular(Path::new("/sys/kernel/notes")).ok()?, Endianness::default())
}

pub(super) fn choose(search: &Search, wanted: &KernelWanted, notices: &mut Vec<Notice>) -> Option<Source> {
    let build_id = search::meaningful(wanted.build_id);
    let recorded =
        search.kcore_dir.as_ref().filter(|_| search.vmlinux.is_none()).map(|folder| folder.join("kallsyms"));
    if let Some(path) = search.kallsyms.clone().or(recorded.filter(|path| path.is_file())) {
        return Kallsyms::read(&path, notices).map(Source::Kallsyms);
    }
    if let Some(path) = search.vmlinux.as_ref().filter(|_| !search.ignore_vmlinux) {
        let path = if path.is_absolute() { path.clone() } else { search.local(path) };
        // The user named this file, so no fault of it is an everyday matter.
        let loud = |notice| match notice {
            Notice::NotElf { path } => {
                Notice::unusable(path, "it is not an ELF file; name the uncompressed vmlinux, not vmlinuz")
            }
            Notice::NotFound { path } => Notice::unusable(path, "it was not found as a regular file"),
            other => other,
        };
        return open_vmlinux(&path, build_id)
            .map_err(|notice| notices.push(loud(notice)))
            .ok()
            .map(Source::Vmlinux);
    }
    let entry = build_id.and_then(search::build_id_name);
    let bundled = search
        .bundles
        .iter()
        .filter_map(|bundle| Some(bundle.join(".build-id").join(entry.as_ref()?).join("kallsyms")));
    let bundled = bundled.chain(search.bundled(Path::new(RUNNING))).find(|path| path.is_file());
    let mut places = search.cached(build_id, "elf");
    if !search.ignore_vmlinux {
        places.extend(usual_vmlinux_places(search, wanted, build_id.is_some()));
    }
    let vmlinux = places.iter().find_map(|place| open_vmlinux(place, build_id).ok());
    if let Some(file) = vmlinux {
        return Some(Source::Vmlinux(file));
    }
    let list = match bundled {
        Some(path) => Kallsyms::read(&path, notices),
        // What is under --symfs stands in for this machine.
        None if search.has_symfs() => None,
        None => find_kallsyms(search, wanted, build_id, notices),
    };
    list.map(Source::Kallsyms).or_else(|| {
        // The last resort, at hundreds of megabytes.
        let fetched = search.debuginfod.as_ref()?.fetch(build_id?, "debuginfo", Path::new("vmlinux"));
        let file =
            fetched.map_err(|failure| notices.extend(failure)).ok().filter(|file| file.symtab().is_some())?;
        notices.clear();
        Some(Source::Vmlinux(file))
    })
}

fn open_vmlinux(path: &Path, build_id: Option<&[u8]>) -> Result<Elf, Notice> {
    let file = verified(Elf::open(path)?, build_id)?;
    match file.symtab() {
        Some(_) => Ok(file),
        None => Err(Notice::unusable(path, "it is stripped; use the vmlinux of the kernel's debug package")),
    }
}

fn usual_vmlinux_places(search: &Search, wanted: &KernelWanted, can_verify: bool) -> Vec<PathBuf> {
    let mut places = vec![search.local(Path::new("vmlinux"))];
    if can_verify || !search.foreign {
        places.push("/boot/vmlinux".into());
    }
    if let Some(release) = wanted.release.filter(|_| !search.has_symfs()).map(String::from_utf8_lossy) {
        let versioned = [
            format!("/boot/vmlinux-{release}"),
            format!("/usr/lib/debug/boot/vmlinux-{release}"),
            format!("/lib/modules/{release}/build/vmlinux"),
            format!("/usr/lib/debug/lib/modules/{release}/vmlinux"),
            format!("/usr/lib/debug/boot/vmlinux-{release}.debug"),
        ];
        places.extend(versioned.map(PathBuf::from));
    }
    places
}

fn find_kallsyms(
    search: &Search,
    wanted: &KernelWanted,
    build_id: Option<&[u8]>,
    notices: &mut Vec<Notice>,
) -> Option<Kallsyms> {
    let read_quietly = |path: &Path| path.is_file().then(|| Kallsyms::read(path, &mut Vec::new())).flatten();
    let is_unmoved =
        |list: &Kallsyms| wanted.anchor.is_some_and(|(name, address)| list.address_of(name) == Some(address));
    let with_kcore = |path: &Path| {
        Kcore::with_same_modules(path, wanted)?;
        read_quietly(path).filter(|list| wanted.anchor.is_none() || is_unmoved(list))
    };
    let in_caches = |folder: &'static str| {
        search.caches().filter_map(move |cache| Some(cache.join(folder).join(hex(build_id?))))
    };
    let cached_copy = || {
        let mut entries = in_caches("[kernel.kallsyms]");
        entries.find_map(|entry| read_quietly(&entry.join("kallsyms")).or_else(|| read_quietly(&entry)))
    };

    let running = running_kernel_build_id();
    let is_running = match build_id.zip(running) {
        Some((recorded, running)) => same_build_id(recorded, &running),
        None if wanted.release.is_some() => !search.foreign,
        // Old pipes say nothing of their kernel. All that is left to compare is where it was loaded.
        None => {
            let list =
                (!search.foreign).then(|| read_quietly(Path::new(RUNNING))).flatten().filter(is_unmoved);
            return list.or_else(cached_copy).or_else(|| foreign(notices));
        }
    };
    if let Some(list) = is_running.then(|| with_kcore(Path::new(RUNNING))).flatten() {
        return Some(list);
    }
    let mut snapshots: Vec<PathBuf> = in_caches("[kernel.kcore]")
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    snapshots.sort();
    if let Some(list) = snapshots.iter().find_map(|snapshot| with_kcore(&snapshot.join("kallsyms"))) {
        return Some(list);
    }
    if !is_running {
        return cached_copy().or_else(|| foreign(notices));
    }
    // The kernel takes 60 ms to write its list out; the recorder's copy is read in 2. Only the
    // modules can have changed since the copy was made.
    let copy = wanted.modules.is_empty().then(cached_copy).flatten().filter(is_unmoved);
    copy.or_else(|| Kallsyms::read(Path::new(RUNNING), notices))
}

fn foreign(notices: &mut Vec<Notice>) -> Option<Kallsyms> {
    notices.push(Notice::ForeignKernel);
    None
}
