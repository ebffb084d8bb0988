//! Bundles made from existing recordings, and bundles as one file: a tar archive in zstd.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{DIRECTORY, Gatherer, MANIFEST, Store, Summary, Touched, binaries_of};
use crate::error::{Doing, Result};
use crate::{Error, files, kcore, output};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const LEVEL: i32 = 3;

/// The two shapes of a bundle.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// One compressed file.
    File,
    /// A directory, which perf can read too.
    Directory,
}

/// Makes a bundle at `destination` from the recording at `input`, which may be a bundle itself.
/// `cache` is perf's build-id cache.
pub fn archive(input: &Path, destination: &Path, shape: Shape, cache: Option<&Path>) -> Result<Summary> {
    let unpacked = unpack(input)?;
    let input = unpacked.as_ref().map_or(input, Unpacked::path);
    if input.metadata().is_ok_and(|of| !of.is_file() && !of.is_dir()) || input == Path::new("-") {
        return Err(Error::new("a recording must be read twice to be archived; save it to a file first"));
    }
    let touched = Touched::scan(input, false)?;
    let own = binaries_of(input)?.map(|folder| Store::bundle(&folder));
    let gatherer = Gatherer {
        touched: &touched,
        keeper: None,
        earlier: own.into_iter().chain(cache.map(Store::cache)).collect(),
    };

    // Built beside its destination, which it replaces only when it is whole.
    let beside =
        destination.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let work = private_temporary_folder(beside).doing_to("write in", beside)?;
    let staged = work.path().join("bundle");
    files::create_private_folder(&staged).doing_to("create", &staged)?;
    let summary = gatherer.bundle(&gatherer.locate(), &staged)?;
    let parts = parts_of(input);
    let whole = match shape {
        Shape::Directory => {
            let store = Store::bundle(&staged);
            parts
                .iter()
                .try_for_each(|(name, path)| store.add_file(path, &staged.join(name)).map(drop))
                .map(|()| staged)
        }
        Shape::File => pack(&staged, parts, &work.path().join("packed")).map(|()| work.path().join("packed")),
    };
    let whole = whole.doing_to("write", destination)?;
    if destination.metadata().is_ok_and(|of| !of.is_file() && !of.is_dir()) {
        return Err(Error::new(format_args!(
            "{} is not a file; choose another name with -o",
            destination.display()
        )));
    }
    output::make_way(destination)?;
    fs::rename(whole, destination).doing_to("create", destination)?;
    Ok(summary)
}

fn private_temporary_folder(within: &Path) -> io::Result<TempDir> {
    use std::os::unix::fs::PermissionsExt;

    tempfile::Builder::new()
        .prefix(".ferf-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(within)
}

/// The recording's own files: the name of each in a bundle, and its path now.
fn parts_of(input: &Path) -> Vec<(PathBuf, PathBuf)> {
    if !input.is_dir() {
        return vec![(output::DATA.into(), input.to_owned())];
    }
    let records =
        files::names_in(input).into_iter().filter(|name| output::holds_records(name)).map(PathBuf::from);
    let names = records.chain(kcore::FILES.iter().map(|name| Path::new(kcore::DIRECTORY).join(name)));
    names.map(|name| (name.clone(), input.join(name))).filter(|(_, path)| path.is_file()).collect()
}

fn pack(staged: &Path, mut parts: Vec<(PathBuf, PathBuf)>, path: &Path) -> io::Result<()> {
    let mut pending = vec![PathBuf::from(DIRECTORY)];
    while let Some(name) = pending.pop() {
        match fs::read_dir(staged.join(&name)) {
            Ok(entries) => entries
                .into_iter()
                .try_for_each(|entry| entry.map(|entry| pending.push(name.join(entry.file_name()))))?,
            Err(_) => parts.push((name.clone(), staged.join(name))),
        }
    }
    // The manifest comes first, and is how the file is recognised.
    parts.sort_by_key(|(name, _)| (*name != Path::new(DIRECTORY).join(MANIFEST), name.clone()));

    let mut encoder = zstd::Encoder::new(files::create_private(path)?, LEVEL)?;
    encoder.include_checksum(true)?;
    let mut builder = tar::Builder::new(encoder);
    for (name, path) in parts {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let mut header = tar::Header::new_gnu();
        header.set_size(metadata.len());
        header.set_mode(0o600);
        header.set_mtime(std::os::unix::fs::MetadataExt::mtime(&metadata).max(0) as u64);
        builder.append_data(&mut header, name, file.take(metadata.len()))?;
    }
    builder.into_inner()?.finish().map(drop)
}

/// A bundle's directory under `$TMPDIR`, which is deleted when this is dropped or the process ends.
pub struct Unpacked {
    folder: TempDir,
    /// Deletes the folder when its input closes: a reader is often ended by a signal, such as SIGPIPE.
    janitor: Option<Child>,
}

impl Unpacked {
    /// The recording's directory.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Unpacked {
    fn drop(&mut self) {
        if let Some(janitor) = &mut self.janitor {
            let _ = janitor.wait();
        }
    }
}

/// Unpacks the file at `path` if it is a bundle. `None` means that it is anything else.
pub fn unpack(path: &Path) -> Result<Option<Unpacked>> {
    let mut magic = [0; 4];
    let file = files::open_regular(path)
        .filter(|file| file.read_exact_at(&mut magic, 0).is_ok() && magic == ZSTD_MAGIC);
    let Some(decoder) = file.and_then(|file| zstd::Decoder::new(file).ok()) else { return Ok(None) };
    let mut archive = tar::Archive::new(decoder);
    let Ok(mut entries) = archive.entries() else { return Ok(None) };
    let is_manifest =
        |entry: &tar::Entry<_>| entry.path().is_ok_and(|name| name == Path::new(DIRECTORY).join(MANIFEST));
    let Some(manifest) = entries.next().and_then(io::Result::ok).filter(is_manifest) else { return Ok(None) };

    let temporary = std::env::temp_dir();
    let folder = private_temporary_folder(&temporary).doing_to("unpack a bundle in", &temporary)?;
    let mut janitor = Command::new("/bin/sh");
    janitor.args(["-c", "read _; rm -rf -- \"$0\""]).arg(folder.path()).process_group(0);
    let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
    let unpacked = Unpacked { folder, janitor };

    let extracted =
        [Ok(manifest)].into_iter().chain(entries).try_for_each(|entry| extract(entry?, unpacked.path()));
    // The checksum is at the very end.
    extracted.and_then(|()| io::copy(&mut archive.into_inner(), &mut io::sink())).map_err(|error| {
        let advice = match error.kind() {
            io::ErrorKind::StorageFull => "set TMPDIR to a place with more room",
            _ => "it may be damaged or cut short; copy it again",
        };
        Error::new(format_args!("cannot unpack the bundle {}: {error}; {advice}", path.display()))
    })?;
    Ok(Some(unpacked))
}

fn extract(mut entry: tar::Entry<impl Read>, folder: &Path) -> io::Result<()> {
    let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
    let place =
        files::contained(&name).filter(|_| kind.is_file() || kind.is_dir()).map(|name| folder.join(name));
    let place =
        place.ok_or_else(|| io::Error::other(format!("its entry {name:?} is not a plain file inside it")))?;
    if kind.is_dir() {
        return Ok(());
    }
    files::create_private_folder(place.parent().unwrap_or(folder))?;
    let mut file = files::create_private(&place)?;
    if io::copy(&mut entry, &mut file)? != entry.size() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    // A report states when the recording was made, and takes that from the file.
    let made = std::time::UNIX_EPOCH.checked_add(std::time::Duration::from_secs(entry.header().mtime()?));
    made.map_or(Ok(()), |made| file.set_modified(made))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpack_with(name: &str, kind: tar::EntryType) -> Result<Option<Unpacked>> {
        let mut builder = tar::Builder::new(Vec::new());
        for (name, kind) in [("bundle/manifest", tar::EntryType::Regular), (name, kind)] {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_size(0);
            header.set_cksum();
            builder.append(&header, io::empty()).unwrap();
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        zstd::stream::copy_encode(&builder.into_inner().unwrap()[..], &file, 1).unwrap();
        unpack(file.path())
    }

    #[test]
    fn entries_are_plain_files_inside_the_bundle() {
        let unpacked = unpack_with("data", tar::EntryType::Regular).unwrap().unwrap();
        let data = unpacked.path().join("data");
        assert!(data.is_file());
        drop(unpacked);
        assert!(!data.exists());

        for (name, kind) in [("../data", tar::EntryType::Regular), ("data", tar::EntryType::Symlink)] {
            assert!(
                unpack_with(name, kind).is_err_and(|error| error.to_string().contains("not a plain file"))
            );
        }
    }
}
