//! Chooses the files that describe one user-space binary.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::elf::Elf;
use crate::notice::Notice;
use crate::search::{self, DEBUG_FOLDER, Search, beneath, verified, with_suffix};
use crate::text::as_path;
use crate::{Fingerprint, Wanted, vdso};

#[derive(Default)]
pub(crate) struct Files {
    /// The recorded build id, or else that of the file at the recorded path.
    pub build_id: Option<Vec<u8>>,
    /// What a file with that build id must fit.
    expected: Option<Fingerprint>,
    /// The first file that did not.
    twin: Option<PathBuf>,
    /// The file that was mapped, or a copy of it.
    pub code: Option<Arc<Elf>>,
    /// The first file with a full symbol table.
    pub names: Option<Arc<Elf>>,
    /// Whether `names` is MiniDebugInfo.
    pub names_are_embedded: bool,
    pub notices: Vec<Notice>,
}

impl Files {
    /// Tries perf's places, in perf's order.
    pub fn find(search: &Search, wanted: &Wanted) -> Files {
        let path = as_path(wanted.path);
        let recorded = search::meaningful(wanted.build_id);
        let original = open_original(search, wanted, recorded).map(Arc::new);
        let build_id = recorded.map(<[u8]>::to_vec).or_else(|| original.as_ref().ok()?.build_id());
        let mut files = Files { build_id: build_id.clone(), ..Files::default() };
        let build_id = build_id.as_deref();
        files.expected =
            build_id.and_then(|id| search.expected_fingerprint(wanted, id, original.as_deref().ok()));
        if files.expected == Some(Fingerprint::AMBIGUOUS) {
            files.notices.push(Notice::AmbiguousBuildId { path: path.to_owned() });
            return files;
        }
        // A twin's link to its debug file, and the symbols that it embeds, are no better than its code.
        let original = original.and_then(|file| match files.fits(&file) {
            true => Ok(file),
            false => Err(Notice::Twin { path: file.path.clone() }),
        });
        // A debug file that only its name ties to the binary is no better than the binary at that name.
        let trusts_names = build_id.is_some() || original.is_ok() || wanted.mapping.is_none();
        let local = |path: PathBuf| {
            let places = search.local_places(&path, wanted.root).into_iter();
            places.filter(move |place| trusts_names || search.is_supplied(place))
        };

        if let Some((name, checksum)) = original.as_ref().ok().and_then(|original| original.debug_link()) {
            let places = search::by_debug_link(path, &name).into_iter().flat_map(local);
            // perf looks in the working directory first.
            files.try_all([as_path(&name).to_owned()].into_iter().chain(places), Some(checksum));
        }
        files.try_all(search.cached(build_id, if vdso::is_vdso(wanted.path) { "vdso" } else { "elf" }), None);
        if let Some((build_id, expected)) = build_id.zip(files.expected) {
            files.try_all(search.cached_twins(wanted, build_id, expected), None);
        }
        files.try_all(search.cached_debug_files(build_id, files.expected), None);
        let mirrored = beneath(Path::new(DEBUG_FOLDER), path);
        let installed = [with_suffix(&mirrored, ".debug"), mirrored].into_iter();
        files.try_all(installed.chain(build_id.and_then(search::by_build_id)).flat_map(local), None);

        let outer = original.as_ref().ok().or(files.code.as_ref()).filter(|_| files.names.is_none());
        if let Some(embedded) =
            outer.and_then(|outer| outer.embedded_symbols()).filter(|file| file.symtab().is_some())
        {
            files.names = Some(Arc::new(embedded));
            files.names_are_embedded = true;
        }
        if let Ok(original) = &original {
            files.consider(original.clone());
        }
        // OpenEmbedded's place, and Ubuntu's from before /lib became /usr/lib.
        let beside =
            path.parent().zip(path.file_name()).map(|(folder, name)| folder.join(".debug").join(name));
        let unmerged =
            path.strip_prefix("/usr/lib").ok().map(|rest| Path::new(DEBUG_FOLDER).join("lib").join(rest));
        files.try_all(beside.into_iter().chain(unmerged).flat_map(local), None);

        if let Some((servers, build_id)) = search.debuginfod.as_ref().zip(build_id) {
            for (kind, is_missing) in
                [("executable", files.code.is_none()), ("debuginfo", files.names.is_none())]
            {
                match is_missing.then(|| servers.fetch(build_id, kind, path)) {
                    Some(Ok(file)) => files.consider(Arc::new(file)),
                    Some(Err(notice)) => files.notices.extend(notice),
                    None => {}
                }
            }
        }
        let failure = original.err();
        if files.code.is_none() {
            files.lay_out_debug_file(wanted);
        }
        if files.code.is_none() && files.names.is_none() {
            let twin = files.twin.take().map(|path| Notice::Twin { path });
            files.notices.extend(failure.into_iter().chain(twin));
        }
        files
    }

    /// With only a debug file, the offsets of the mapped file must be worked out. If they do not explain the recorded
    /// mapping, they would give every address some other function's name.
    fn lay_out_debug_file(&mut self, wanted: &Wanted) {
        let Some(file) = self.names.as_mut().and_then(Arc::get_mut) else { return };
        file.restore_segment_offsets();
        let offset = wanted.mapping.and_then(|mapping| mapping.code_offset);
        if offset.is_some_and(|offset| !file.can_map_code_from(offset)) {
            let reason = "it is only a debug file, and does not tell where the code lay in the binary";
            self.notices.push(Notice::NotBelieved { path: file.path.clone(), reason });
            self.names = None;
        }
    }

    fn try_all(&mut self, places: impl IntoIterator<Item = PathBuf>, checksum: Option<u32>) {
        for place in places {
            if self.code.is_some() && self.names.is_some() {
                return;
            }
            let Ok(file) = Elf::open(&place).and_then(|file| verified(file, self.build_id.as_deref())) else {
                continue;
            };
            // Without build ids, only the link's checksum can expose a stale debug file.
            if self.build_id.is_some() || checksum.is_none_or(|checksum| checksum == crc32(&file.bytes)) {
                self.consider(Arc::new(file));
            }
        }
    }

    fn fits(&self, file: &Elf) -> bool {
        self.expected.is_none_or(|expected| expected.fits(file.fingerprint()))
    }

    fn consider(&mut self, file: Arc<Elf>) {
        if self.code.is_some() && self.names.is_some() {
            return;
        }
        if !self.fits(&file) {
            self.twin.get_or_insert_with(|| file.path.clone());
            return;
        }
        if self.names.is_none() && file.symtab().is_some() {
            self.names = Some(file.clone());
        }
        if self.code.is_none() && file.has_code() {
            self.code = Some(file);
        }
    }
}

/// The file at the recorded path, if it is still the recorded one.
pub(crate) fn open_original(
    search: &Search,
    wanted: &Wanted,
    recorded: Option<&[u8]>,
) -> Result<Elf, Notice> {
    let path = as_path(wanted.path);
    let not_found = || Notice::NotFound { path: path.to_owned() };
    let is_this_kernel = !search.foreign && !search.origin.lacks_release;
    if wanted.path == b"[vdso]" && (recorded.is_some() || is_this_kernel) {
        let own = Elf::parse(vdso::own_vdso().ok_or_else(not_found)?.into(), path)?;
        return verified(own, recorded).map_err(|_| not_found());
    }
    if wanted.path.starts_with(b"[") {
        return Err(not_found());
    }
    let mut failure = None;
    let believed = |file: Elf| match wanted.mapping {
        Some(mapping) if recorded.is_none() && !search.is_supplied(&file.path) => {
            match search.check_binary(&file.path, &mapping) {
                Ok(()) => Ok(file),
                Err(reason) => Err(Notice::NotBelieved { path: file.path, reason }),
            }
        }
        _ => verified(file, recorded),
    };
    for place in search.local_places(path, wanted.root) {
        let in_archive = |notice| match (&notice, wanted.mapping.and_then(|mapping| mapping.code_offset)) {
            (Notice::NotElf { .. }, Some(offset)) => Elf::open_member(&place, offset).ok_or(notice),
            _ => Err(notice),
        };
        match Elf::open(&place).or_else(in_archive).and_then(believed) {
            Ok(file) => return Ok(file),
            Err(Notice::NotFound { .. }) => {}
            Err(notice) => failure = failure.or(Some(notice)),
        }
    }
    Err(failure.unwrap_or_else(not_found))
}

pub(crate) fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
