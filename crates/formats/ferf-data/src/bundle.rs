//! Reads bundles: recordings that carry their binaries. `docs/reference/bundles.md` describes the format.

use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use crate::{Cause, Error, TemporaryFolder, limits};

/// The folder of a recording's directory that holds its binaries.
pub const DIRECTORY: &str = "bundle";
/// The file in that folder which lists them.
pub const MANIFEST: &str = "manifest";
/// The folder beside that file which holds source files, if they were asked for.
pub const SOURCES: &str = "sources";
/// The manifest's first line. The number changes when an older ferf would misread a bundle.
pub const FORMAT: &str = "ferf bundle 1";

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// Room for the headers of an archive's first entry, with any extensions.
const FIRST_ENTRY_BYTES: u64 = 64 << 10;

/// The folder in which to look for the binaries of the recording in `directory`, if it is a bundle.
pub fn binaries_of(directory: &Path) -> Result<Option<PathBuf>, Error> {
    let folder = directory.join(DIRECTORY);
    let manifest = folder.join(MANIFEST);
    if !manifest.is_file() {
        return Ok(None);
    }
    // Only its first line is wanted.
    let mut text = Vec::new();
    let read = File::open(&manifest).and_then(|file| file.take(256).read_to_end(&mut text));
    read.map_err(|error| Error::new(&manifest, error))?;
    match String::from_utf8_lossy(text.trim_ascii()).lines().next().unwrap_or_default() {
        FORMAT => Ok(Some(folder)),
        other => Err(Error::new(&manifest, Cause::BundleVersion(other.to_owned()))),
    }
}

/// The start of what the file at `path` unpacks to, or `None` if it is not compressed as a bundle is.
fn unpacked_start(path: &Path) -> Option<io::Result<Vec<u8>>> {
    // Opening a named pipe would block, or lose its writer.
    let file = path.is_file().then(|| File::open(path).ok())??;
    let mut magic = [0; 4];
    file.read_exact_at(&mut magic, 0).ok()?;
    if magic != ZSTD_MAGIC {
        return None;
    }
    let mut start = Vec::new();
    let read = zstd::Decoder::new(file).and_then(|file| file.take(FIRST_ENTRY_BYTES).read_to_end(&mut start));
    Some(read.map(|_| start))
}

/// Whether `start` is that of an archive whose first entry is a bundle's manifest.
fn starts_with_manifest(start: &[u8]) -> bool {
    let mut archive = tar::Archive::new(start);
    let first = archive.entries().ok().and_then(|mut entries| entries.next()?.ok());
    first.is_some_and(|first| first.path().is_ok_and(|name| name == Path::new(DIRECTORY).join(MANIFEST)))
}

/// Whether the file at `path` is a bundle in one file.
pub(crate) fn is_packed(path: &Path) -> bool {
    matches!(unpacked_start(path), Some(Ok(start)) if starts_with_manifest(&start))
}

/// Unpacks the file at `path` under `$TMPDIR` if it is a bundle. `None` means that it is anything else.
pub fn unpack(path: &Path) -> Result<Option<TemporaryFolder>, Error> {
    match unpacked_start(path) {
        Some(Ok(start)) if starts_with_manifest(&start) => {}
        // A small bundle is one block of zstd, of which nothing can be read once it is cut.
        Some(Err(error)) => return Err(Error::new(path, Cause::DamagedBundle(error))),
        _ => return Ok(None),
    }
    let failed = |error| Error::new(path, error);
    let limit = limits::most_unpacked_bytes(path.metadata().map_err(failed)?.len());
    let decoder = File::open(path).and_then(zstd::Decoder::new).map_err(failed)?;
    let mut archive = tar::Archive::new(decoder.take(limit));
    let folder = TemporaryFolder::new_in(&std::env::temp_dir())
        .map_err(|error| Error::new(path, Cause::NoPlaceToUnpack(error)))?;
    let mut claims_too_much = false;
    let extracted = archive.entries().and_then(|entries| {
        for entry in entries {
            let entry = entry?;
            claims_too_much = entry.raw_file_position().saturating_add(entry.size()) > limit;
            if claims_too_much {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            extract(entry, folder.path())?;
        }
        Ok(())
    });
    // The checksum is at the very end.
    let mut rest = archive.into_inner();
    match extracted.and_then(|()| io::copy(&mut rest, &mut io::sink())) {
        _ if claims_too_much || rest.limit() == 0 => Err(Error::new(path, Cause::BundleTooLarge(limit))),
        Ok(_) => Ok(Some(folder)),
        Err(error) if error.kind() == io::ErrorKind::StorageFull => {
            Err(Error::new(path, Cause::NoPlaceToUnpack(error)))
        }
        Err(error) => Err(Error::new(path, Cause::DamagedBundle(error))),
    }
}

/// A name from a recording as a relative path that cannot leave the folder that it is joined to.
pub fn contained(name: &Path) -> Option<PathBuf> {
    let parts = name.components().filter(|part| !matches!(part, Component::RootDir | Component::CurDir));
    let plain = parts.map(|part| matches!(part, Component::Normal(_)).then_some(part));
    plain.collect::<Option<PathBuf>>().filter(|path| !path.as_os_str().is_empty())
}

fn extract(mut entry: tar::Entry<impl Read>, folder: &Path) -> io::Result<()> {
    let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
    let place = contained(&name).filter(|_| kind.is_file() || kind.is_dir()).map(|name| folder.join(name));
    let place =
        place.ok_or_else(|| io::Error::other(format!("its entry {name:?} is not a plain file inside it")))?;
    if kind.is_dir() {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(place.parent().unwrap_or(folder))?;
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&place)?;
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

    fn pack_with(name: &str, kind: tar::EntryType) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for (name, kind) in [("bundle/manifest", tar::EntryType::Regular), (name, kind)] {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_size(0);
            header.set_cksum();
            builder.append(&header, io::empty()).unwrap();
        }
        zstd::encode_all(&builder.into_inner().unwrap()[..], 1).unwrap()
    }

    fn unpack_bytes(bytes: &[u8]) -> Result<Option<TemporaryFolder>, Error> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        unpack(file.path())
    }

    #[test]
    fn a_bundle_that_is_cut_within_its_first_block_is_damaged() {
        let whole = pack_with("data", tar::EntryType::Regular);
        for length in ZSTD_MAGIC.len()..whole.len() {
            let error = unpack_bytes(&whole[..length]).err().unwrap();
            assert!(error.to_string().contains("cannot unpack the bundle"), "{length}: {error}");
        }
        let other = zstd::encode_all(&b"PERFILE2"[..], 1).unwrap();
        assert!(unpack_bytes(&other).unwrap().is_none());
    }

    #[test]
    fn entries_are_plain_files_inside_the_bundle() {
        let unpacked = unpack_bytes(&pack_with("data", tar::EntryType::Regular)).unwrap().unwrap();
        let data = unpacked.path().join("data");
        assert!(data.is_file());
        drop(unpacked);
        assert!(!data.exists());

        for (name, kind) in [("../data", tar::EntryType::Regular), ("data", tar::EntryType::Symlink)] {
            assert!(
                unpack_bytes(&pack_with(name, kind))
                    .is_err_and(|error| error.to_string().contains("not a plain file"))
            );
        }
    }
}
