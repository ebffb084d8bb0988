//! Finds the files behind the binaries that samples touch, and stores them.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ferf_data::feature::FileBuildId;
use ferf_data::host::path_to;
use ferf_data::{BuildId, CpuMode};
use ferf_symbols::{Fingerprint, FirstMapping, Search, Wanted};

use super::keeper::{Kept, is_plain_file};
use super::touched::{Binary, KERNEL_NAME};
use super::{FORMAT, Keeper, MANIFEST, Store, Summary, Touched};
use crate::error::{Doing, Result};
use crate::{files, synthesize, sys};

const KALLSYMS: &str = "/proc/kallsyms";

/// Where files may be found.
pub struct Gatherer<'a> {
    pub touched: &'a Touched,
    pub keeper: Option<&'a Keeper>,
    /// Stores that may have what is no longer at its path.
    pub earlier: Vec<Store>,
}

enum Source {
    /// Open, since a name under `/proc` goes with its process.
    File(File),
    Vdso(Vec<u8>),
    Kallsyms(PathBuf),
    /// Only its debug file or nothing at all can be had.
    Missing,
}

/// A binary, and where it is now.
pub struct Located<'a> {
    binary: &'a Binary,
    build_id: Option<BuildId>,
    /// Only a file of user space has one.
    fingerprint: Option<Fingerprint>,
    source: Source,
    kept: Kept,
}

fn build_id_of(path: &Path) -> Option<BuildId> {
    path.is_file()
        .then(|| ferf_symbols::build_id_of(path))?
        .map(|id| BuildId::new(&id))
        .filter(BuildId::is_defined)
}

impl<'a> Gatherer<'a> {
    pub fn locate(&self) -> Vec<Located<'a>> {
        sys::raise_file_limit();
        let locate = |binary: &'a Binary| {
            let kept = self.keeper.map(|keeper| keeper.get(&binary.name)).unwrap_or_default();
            let expected = self.expected_fingerprint(binary, &kept);
            let (build_id, source) = match &binary.name.path[..] {
                KERNEL_NAME => self.kernel(binary.build_id),
                b"[vdso]" => self.vdso(binary.build_id),
                _ => self.file(binary, &kept, expected),
            };
            let fingerprint = expected.or_else(|| match &source {
                Source::File(file) if !binary.is_kernel_code() => Fingerprint::of_file(&path_to(file)),
                _ => None,
            });
            Located { binary, build_id: build_id.or(binary.build_id), fingerprint, source, kept }
        };
        self.touched.binaries.iter().map(locate).collect()
    }

    /// What tells the binary that ran from others with its build id.
    fn expected_fingerprint(&self, binary: &Binary, kept: &Kept) -> Option<Fingerprint> {
        let build_id = binary.build_id?;
        if binary.is_kernel_code() || !binary.name.path.starts_with(b"/") {
            return None;
        }
        if let Some(seen) = kept.fingerprint.or_else(|| Fingerprint::of_file(&kept.file()?)) {
            return Some(seen);
        }
        let root = ferf_machine::foreign_root(binary.mapping.pid);
        self.touched.search.fingerprint_of(&Wanted {
            path: &binary.name.path,
            build_id: Some(build_id.as_bytes()),
            root: root.as_deref(),
            mapping: Some(binary.mapping),
        })
    }

    /// Without a build id, this is the best sign that a recording is of the running kernel.
    fn has_our_release(&self) -> bool {
        let [_, release, _] = sys::uname();
        self.touched.release == Some(release)
    }

    fn kernel(&self, recorded: Option<BuildId>) -> (Option<BuildId>, Source) {
        let running = ferf_symbols::running_kernel_build_id().map(|id| BuildId::new(&id));
        let start =
            synthesize::text_address(Path::new(KALLSYMS)).map(|found| found.1).filter(|&start| start != 0);
        let is_this_boot = start.is_some() && start == self.touched.kernel_start && self.has_our_release();
        let Some(id) = recorded.or(running.filter(|_| is_this_boot)) else { return (None, Source::Missing) };
        let live = (Some(id) == running && start.is_some()).then(|| PathBuf::from(KALLSYMS));
        let stored = self.earlier.iter().map(|store| store.kallsyms(id)).find(|path| path.is_file());
        let list = if is_this_boot { live.or(stored) } else { stored.or(live) };
        (Some(id), list.map_or(Source::Missing, Source::Kallsyms))
    }

    fn vdso(&self, recorded: Option<BuildId>) -> (Option<BuildId>, Source) {
        let own = ferf_symbols::own_vdso().and_then(|image| Some((elf_build_id(&image)?, image)));
        match own.filter(|(id, _)| recorded.map_or(self.has_our_release(), |recorded| recorded == *id)) {
            Some((id, image)) => (Some(id), Source::Vdso(image)),
            None => {
                let stored = |store: &Store| std::fs::read(store.entry(recorded?).join("vdso")).ok();
                (recorded, self.earlier.iter().find_map(stored).map_or(Source::Missing, Source::Vdso))
            }
        }
    }

    fn file(&self, binary: &Binary, kept: &Kept, expected: Option<Fingerprint>) -> (Option<BuildId>, Source) {
        let path = files::path_of(&binary.name.path);
        let inside = files::contained(path)
            .map(|path| Path::new(&format!("/proc/{}/root", binary.mapping.pid)).join(path));
        let at_path = inside.into_iter().chain([path.to_owned()]).filter(|_| path.is_absolute());
        let file = match binary.build_id {
            Some(id) => {
                let stored = self.earlier.iter().flat_map(|store| store.places_of(path, id, expected));
                let fits = |file: &File| {
                    expected.is_none_or(|expected| {
                        Fingerprint::of_file(&path_to(file)).is_some_and(|found| found.fits(expected))
                    })
                };
                let places = kept.file().into_iter().chain(at_path).chain(stored);
                places
                    .filter_map(|place| files::open_regular(&place))
                    .find(|file| build_id_of(&path_to(file)) == Some(id) && fits(file))
            }
            // A reader would take one file's names for the other's.
            None if self.touched.ambiguous.contains(&binary.name.path) => None,
            None if kept.is_lost() => None,
            None => {
                let stored = self
                    .earlier
                    .iter()
                    .filter(|store| !store.is_cache())
                    .filter_map(|store| store.by_name(path));
                let places = stored
                    .filter(|place| place.is_file())
                    .chain(at_path.filter(|place| is_unchanged(binary, place, &self.touched.search)));
                kept.file().into_iter().chain(places).find_map(|place| files::open_regular(&place))
            }
        };
        (
            binary.build_id.or_else(|| build_id_of(&path_to(file.as_ref()?))),
            file.map_or(Source::Missing, Source::File),
        )
    }

    /// The header's table. A path that stands for several files is left to the mappings' own ids.
    pub fn table(&self, located: &[Located]) -> Vec<FileBuildId> {
        let mut by_path: BTreeMap<&[u8], Option<FileBuildId>> = BTreeMap::new();
        for Located { binary, build_id, fingerprint, .. } in located {
            let path = &binary.name.path;
            let mode = if binary.is_kernel_code() { CpuMode::Kernel } else { CpuMode::User };
            let stored = fingerprint.map(Fingerprint::to_bytes);
            let entry = build_id.map(|id| FileBuildId {
                path: path.clone(),
                id,
                mode,
                machine: -1,
                fingerprint: stored,
            });
            let known = by_path.entry(path).or_insert(entry.clone());
            if *known != entry || self.touched.ambiguous.contains(path) {
                *known = None;
            }
        }
        by_path.into_values().flatten().collect()
    }

    /// Adds to perf's build-id cache what has a build id, and its debug file if a package holds one.
    pub fn cache(&self, located: &[Located], cache: &Store) -> Result<()> {
        for one in located {
            let Some(id) = one.build_id else { continue };
            let mut added = one.store(cache).map(drop);
            let hex = id.to_string();
            let debug = PathBuf::from(format!("/usr/lib/debug/.build-id/{}/{}.debug", &hex[..2], &hex[2..]));
            if added.is_ok() && cache.entry(id).is_dir() && debug.is_file() && !one.is_twin_in(cache) {
                added = cache.add_file(&debug, &cache.entry(id).join("debug")).map(drop);
            }
            added.doing(format_args!(
                "add {} to the build-id cache {}",
                one.name().display(),
                cache.root().display()
            ))?;
        }
        Ok(())
    }

    /// Fills the `bundle` folder of a recording's directory.
    pub fn bundle(&self, located: &[Located], directory: &Path) -> Result<Summary> {
        let store = Store::bundle(&directory.join(super::DIRECTORY));
        files::create_private_folder(store.root()).doing_to("create", store.root())?;
        let mut summary = Summary::default();
        let mut manifest = format!("{FORMAT}\n");
        for one in located {
            let sizes = one
                .store(&store)
                .and_then(|size| Ok([vec![size], self.store_companions(one, &store)?].concat()));
            for size in sizes
                .doing(format_args!("add {} to {}", one.name().display(), directory.display()))?
                .into_iter()
                .flatten()
            {
                (summary.files, summary.size) = (summary.files + 1, summary.size + size);
            }
            let is_missing = matches!(one.source, Source::Missing);
            // Most anonymous code has no map, and `[vsyscall]` and its like have no file.
            let is_expected =
                one.name().is_absolute() && !one.binary.name.is_jit_map() || one.build_id.is_some();
            if is_missing && is_expected {
                summary.missing.push(one.name().display().to_string());
            }
            if is_expected || !is_missing {
                let id = one.build_id.map_or("-".into(), |id| id.to_string());
                let state = if is_missing { "missing" } else { "stored" };
                let _ = writeln!(manifest, "{state} {id} {}", one.binary.name.path.escape_ascii());
            }
        }
        summary.missing.dedup();
        let path = store.root().join(MANIFEST);
        files::create_private(&path)
            .and_then(|mut file| file.write_all(manifest.as_bytes()))
            .doing_to("write", &path)?;
        Ok(summary)
    }

    /// Stores the debug files that a reader on this machine would use.
    fn store_companions(&self, one: &Located, store: &Store) -> io::Result<Vec<Option<u64>>> {
        if one.binary.name.is_jit_map()
            || one.binary.name.is_jit_dump()
            || matches!(one.source, Source::Kallsyms(_))
        {
            return Ok(Vec::new());
        }
        let bundles = self.earlier.iter().chain([store]).map(|store| store.root().to_owned()).collect();
        let search = Search { bundles, build_id_cache: None, debuginfod: None, ..Search::default() };
        let root = one.kept.root();
        let build_id = one.build_id.as_ref().map(BuildId::as_bytes);
        let fingerprint = one.fingerprint.filter(|_| build_id.is_some());
        let mapping = fingerprint.map(|_| FirstMapping { fingerprint, ..FirstMapping::default() });
        let binary = ferf_symbols::Binary::open(
            &search,
            &Wanted { path: &one.binary.name.path, build_id, root: root.as_deref(), mapping },
        );
        let add = |companion: &Path| {
            let own_name = self
                .earlier
                .iter()
                .map(|store| store.root().join("root"))
                .chain(root.clone())
                .find_map(|root| companion.strip_prefix(root).ok());
            let place = match build_id_of(companion) {
                Some(id) if Some(id) == one.build_id && one.is_twin_in(store) => {
                    let installed =
                        Path::new("/usr/lib/debug").join(files::contained(one.name()).unwrap_or_default());
                    store.by_name(&files::suffixed(&installed, ".debug"))
                }
                Some(id) => Some(store.entry(id).join("debug")),
                None => store.by_name(own_name.unwrap_or(companion)),
            };
            place.map_or(Ok(None), |place| store.add_file(companion, &place))
        };
        binary.companions().iter().map(|path| add(path)).collect()
    }
}

impl Located<'_> {
    fn name(&self) -> &Path {
        files::path_of(&self.binary.name.path)
    }

    /// Whether `store` has another binary under this one's build id.
    fn is_twin_in(&self, store: &Store) -> bool {
        self.build_id.zip(self.fingerprint).is_some_and(|(id, fingerprint)| store.has_twin(id, fingerprint))
    }

    /// The bytes added, or `None` if nothing was.
    fn store(&self, store: &Store) -> io::Result<Option<u64>> {
        let entry = |id| store.make_entry(self.name(), id);
        match (&self.source, self.build_id) {
            (Source::File(file), Some(id)) if self.is_twin_in(store) => {
                let place = self
                    .fingerprint
                    .and_then(|fingerprint| store.place_of_twin(self.name(), id, fingerprint));
                place.map_or(Ok(None), |place| store.add_file(&path_to(file), &place))
            }
            (Source::File(file), Some(id)) => {
                let place = entry(id)?.join("elf");
                let size = store.add_file(&path_to(file), &place)?;
                // A reader that is told no build id can only look for the name.
                if let Some(by_name) =
                    store.by_name(self.name()).filter(|_| !store.is_cache() && self.binary.build_id.is_none())
                {
                    files::create_private_folder(by_name.parent().unwrap_or(store.root()))?;
                    std::fs::hard_link(&place, &by_name)
                        .or_else(|_| store.add_file(&place, &by_name).map(drop))?;
                }
                Ok(size)
            }
            (Source::File(file), None) => {
                store.by_name(self.name()).map_or(Ok(None), |place| store.add_file(&path_to(file), &place))
            }
            (Source::Vdso(image), Some(id)) => store.add(&image[..], &entry(id)?.join("vdso")),
            (Source::Kallsyms(path), Some(id)) => {
                entry(id).and_then(|_| store.add(File::open(path)?, &store.kallsyms(id)))
            }
            _ => Ok(None),
        }
    }
}

/// Whether the file at `place` can be the one that was mapped, which has no recorded build id.
///
/// A recording may come from anyone, so it must not be able to have any file at all copied.
fn is_unchanged(binary: &Binary, place: &Path, search: &Search) -> bool {
    use std::os::unix::fs::FileExt;

    if binary.name.is_jit_map() {
        return is_plain_file(place) && search.check_jit_map(place, &binary.mapping).is_ok();
    }
    let Some(file) = files::open_regular(place) else { return false };
    if binary.name.is_jit_dump() {
        return is_plain_file(place) && binary.mapping.inode.is_none_or(|inode| inode.is_of(&file));
    }
    let mut magic = [0; 4];
    let is_elf = file.read_exact_at(&mut magic, 0).is_ok() && magic == object::elf::ELFMAG;
    (is_elf || binary.is_kernel_code() && build_id_of(place).is_some())
        && search.check_binary(place, &binary.mapping).is_ok()
}

fn elf_build_id(image: &[u8]) -> Option<BuildId> {
    use object::Object;

    object::File::parse(image).ok()?.build_id().ok()?.map(BuildId::new)
}
