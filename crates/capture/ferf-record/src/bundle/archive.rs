//! Bundles made from existing recordings, and bundles as one file: a tar archive in zstd.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ferf_data::TemporaryFolder;
use ferf_data::bundle::{DIRECTORY, MANIFEST, SOURCES, binaries_of, unpack};

use super::{Gatherer, Store, Summary, Touched};
use crate::error::{Doing, Result};
use crate::{Error, files, kcore, output};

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
/// `cache` is perf's build-id cache. `more` is as for [`add_files`].
pub fn archive(
    input: &Path,
    destination: &Path,
    shape: Shape,
    cache: Option<&Path>,
    more: &BTreeMap<PathBuf, PathBuf>,
) -> Result<Summary> {
    let destination = &ferf_data::target::for_copy_of(input, destination).doing_to("write", destination)?;
    let unpacked = unpack(input)?;
    let input = unpacked.as_ref().map_or(input, TemporaryFolder::path);
    if input.metadata().is_ok_and(|of| !of.is_file() && !of.is_dir()) || input == Path::new("-") {
        return Err(Error::new("a recording must be read twice to be archived; save it to a file first"));
    }
    let touched = Touched::scan(input, false)?;
    let own = binaries_of(input)?.map(|folder| Store::bundle(&folder));
    let mut more = more.clone();
    if let Some(own) = &own {
        more.extend(files_in(own.root(), SOURCES).doing_to("read", own.root())?);
    }
    let gatherer = Gatherer {
        touched: &touched,
        keeper: None,
        earlier: own.into_iter().chain(cache.map(Store::cache)).collect(),
    };

    // Built beside its destination, which it replaces only when it is whole.
    let beside = destination.parent().unwrap_or(destination);
    let work = TemporaryFolder::new_in(beside).doing_to("write in", beside)?;
    let staged = work.path().join("bundle");
    files::create_private_folder(&staged).doing_to("create", &staged)?;
    let mut summary = gatherer.bundle(&gatherer.locate(), &staged)?;
    add_files(&staged, &more)?;
    summary.files += more.len();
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

/// Copies files into the bundle in `directory`. Each key is a name among its binaries, and each value a path.
pub fn add_files(directory: &Path, more: &BTreeMap<PathBuf, PathBuf>) -> Result<()> {
    let store = Store::bundle(directory);
    more.iter().try_for_each(|(name, path)| {
        store.add_file(path, &directory.join(DIRECTORY).join(name)).map(drop).doing_to("store", path)
    })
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

/// The regular files within `root`'s folder `name`, at any depth: each one's name from `root` on, and its path. No link
/// is followed, since a bundle may come from anyone.
fn files_in(root: &Path, name: &str) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let (mut found, mut pending) = (Vec::new(), vec![PathBuf::from(name)]);
    while let Some(name) = pending.pop() {
        let path = root.join(&name);
        match path.symlink_metadata() {
            Ok(file) if file.is_file() => found.push((name, path)),
            Ok(folder) if folder.is_dir() => {
                for entry in fs::read_dir(path)? {
                    pending.push(name.join(entry?.file_name()));
                }
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(found)
}

fn pack(staged: &Path, mut parts: Vec<(PathBuf, PathBuf)>, path: &Path) -> io::Result<()> {
    parts.extend(files_in(staged, DIRECTORY)?);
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
