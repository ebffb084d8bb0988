//! The mappings of the kernel and its modules.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use ferf_data::sideband::{FileIdentity, Mmap};
use ferf_data::write::Batch;
use ferf_data::{BuildId, CpuMode};

use crate::bundle::Store;
use crate::{Notice, Notify, Options, files, sys};

/// One line of kallsyms.
pub struct Symbol<'a> {
    pub address: u64,
    pub kind: u8,
    pub name: &'a [u8],
    pub module: Option<&'a [u8]>,
}

pub fn symbols(kallsyms: &[u8]) -> impl Iterator<Item = Symbol<'_>> {
    kallsyms.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut words = line.split(|byte| matches!(byte, b' ' | b'\t'));
        let address = u64::from_str_radix(str::from_utf8(words.next()?).ok()?, 16).ok()?;
        Some(Symbol { address, kind: *words.next()?.first()?, name: words.next()?, module: words.next() })
    })
}

/// One line of `/proc/modules`, without what changes while the module stays loaded.
#[derive(Debug, PartialEq, Eq)]
pub struct Module {
    pub start: u64,
    size: u64,
    name: String,
}

/// By rising address.
pub fn modules(list: &[u8]) -> Vec<Module> {
    let module = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        let start =
            u64::from_str_radix(words.get(5)?.strip_prefix("0x")?, 16).ok().filter(|&start| start != 0)?;
        Some(Module { start, size: words[1].parse().ok()?, name: words[0].to_owned() })
    };
    let mut modules: Vec<_> = String::from_utf8_lossy(list).lines().filter_map(module).collect();
    modules.sort_by_key(|module| module.start);
    modules
}

pub fn hidden_addresses() -> String {
    let setting = |name| sys::setting(name).unwrap_or(0);
    format!(
        "the kernel hides its addresses: kernel.kptr_restrict is {} and kernel.perf_event_paranoid is {}. \
         Run `sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`",
        setting("kptr_restrict"),
        setting("perf_event_paranoid")
    )
}

/// The symbol by which readers find where the kernel was loaded. It is among the first lines, so
/// this spares the kernel writing out the rest.
pub fn text_address(kallsyms: &Path) -> Option<(&'static str, u64)> {
    let mut stext = None;
    for line in BufReader::new(File::open(kallsyms).ok()?).split(b'\n').map_while(Result::ok) {
        match symbols(&line).next() {
            Some(Symbol { name: b"_text", address, .. }) => return Some(("_text", address)),
            Some(Symbol { name: b"_stext", address, .. }) => stext = Some(("_stext", address)),
            _ => {}
        }
    }
    stext
}

/// How far the image reaches beyond `anchor`.
fn image_size(kallsyms: &Path, anchor: &str) -> Option<u64> {
    let list = fs::read(kallsyms).ok()?;
    let address = |name: &str| {
        let end = memchr::memmem::find(&list, format!(" {name}\n").as_bytes())?;
        let start = memchr::memrchr(b'\n', &list[..end]).map_or(0, |newline| newline + 1);
        symbols(&list[start..]).next().map(|symbol| symbol.address)
    };
    address("_edata").or_else(|| address("_etext"))?.checked_sub(address(anchor)?).filter(|&size| size > 0)
}

pub fn kernel(batch: &mut Batch, options: &Options, notify: Notify) {
    let running = Path::new("/proc/kallsyms");
    let Some((anchor, start)) = text_address(running).filter(|found| found.1 != 0) else {
        return notify(Notice::Warning(format!(
            "samples in the kernel will have no names, because {}",
            hidden_addresses()
        )));
    };
    let mut map = |path: &str, start, length, offset, id: Option<BuildId>| {
        let identity =
            id.filter(|_| !options.no_build_id_mappings).map_or(FileIdentity::Unknown, FileIdentity::BuildId);
        let path = path.as_bytes();
        batch.mmap(
            CpuMode::Kernel,
            &Mmap { pid: -1, tid: 0, start, length, offset, identity, protection: 0, flags: 0, path },
        );
    };
    let modules = modules(&fs::read("/proc/modules").unwrap_or_default());
    let room_after =
        |start: u64| modules.iter().find(|next| next.start > start).map_or(!start, |next| next.start - start);

    let id = ferf_symbols::running_kernel_build_id().map(|id| BuildId::new(&id));
    // One build's size never changes, and the cache's list is read thirty times sooner than the kernel's.
    let cached =
        options.cache_directory.as_deref().zip(id).map(|(cache, id)| Store::cache(cache).kallsyms(id));
    let size = cached.and_then(|list| image_size(&list, anchor)).or_else(|| image_size(running, anchor));
    map(&format!("[kernel.kallsyms]{anchor}"), start, size.unwrap_or(room_after(start)), start, id);

    let paths = if modules.is_empty() { HashMap::new() } else { module_paths() };
    for Module { start, size, name } in &modules {
        let path = paths.get(name).cloned().unwrap_or_else(|| format!("[{name}]"));
        // Since Linux 6.4 the size counts data that lies elsewhere.
        map(&path, *start, room_after(*start).min(*size), 0, module_build_id(name));
    }
}

/// The file of each module that is installed, by the name that it has when loaded.
fn module_paths() -> HashMap<String, String> {
    let [_, release, _] = sys::uname();
    let folder = Path::new("/lib/modules").join(files::path_of(&release));
    let entry = |line: &str| {
        let file = line.split(':').next()?;
        let name = file.rsplit('/').next()?.split_once(".ko")?.0.replace('-', "_");
        Some((name, folder.join(file).to_str()?.to_owned()))
    };
    files::text(folder.join("modules.dep")).unwrap_or_default().lines().filter_map(entry).collect()
}

/// The file is one ELF note: three words, `GNU`, and the id.
fn module_build_id(name: &str) -> Option<BuildId> {
    let note = fs::read(format!("/sys/module/{name}/notes/.note.gnu.build-id")).ok()?;
    let size = u32::from_ne_bytes(*note.get(4..)?.first_chunk()?);
    note.get(16..)?.get(..size as usize).map(BuildId::new)
}
