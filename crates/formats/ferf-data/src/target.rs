//! Where an output goes, so that it replaces neither a symbolic link nor a recording.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::bundle;

/// As many as Linux follows in one path.
const MOST_LINKS: usize = 40;
/// How a recording starts: in either byte order, and in perf's first format.
const MAGICS: [&[u8]; 3] = [b"PERFILE2", b"2ELIFREP", b"PERFFILE"];

/// The absolute name of the file that writing to `path` would reach, whether or not that exists yet.
///
/// Renaming a finished output to this name keeps the links that lead there.
pub fn resolved(path: &Path) -> io::Result<PathBuf> {
    // Reading links ourselves must not get round the kernel's refusal to follow one that a stranger put in `/tmp`.
    if let Err(error) = path.metadata()
        && error.kind() != io::ErrorKind::NotFound
    {
        return Err(error);
    }
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return path.canonicalize();
        };
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
        match folder.join(name).read_link() {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok(folder.join(name)),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

/// Fails if writing to `path` would damage a recording of any form. The error says why.
pub fn spare_recordings(path: &Path) -> io::Result<()> {
    let refuse = |why: &str| Err(io::Error::other(format!("{why}; name another file")));
    match is_recording(path) {
        Ok(false) => spare_parts_of_recordings(path),
        Ok(true) => refuse("it is a recording, and would be overwritten"),
        // Renaming would replace it all the same.
        Err(_) => refuse("it cannot be read, and may be a recording"),
    }
}

/// Fails if `path` belongs to a recording that is a directory.
pub fn spare_parts_of_recordings(path: &Path) -> io::Result<()> {
    let path = resolved(path)?;
    let holds_it = |folder: &&Path| is_part_of(folder, &path) && is_recording(folder).unwrap_or(false);
    match path.ancestors().find(holds_it) {
        Some(folder) => Err(io::Error::other(format!(
            "it is part of the recording {}; name another file",
            folder.display()
        ))),
        None => Ok(()),
    }
}

/// Whether `path` would be one of the files of a recording in `folder`. Both are [`resolved`].
pub fn is_part_of(folder: &Path, path: &Path) -> bool {
    let first = path.strip_prefix(folder).ok().and_then(|within| within.iter().next()?.to_str());
    first.is_some_and(|name| {
        ["data", "kcore_dir", bundle::DIRECTORY].contains(&name)
            || name.strip_prefix("data.").is_some_and(|number| number.parse::<u32>().is_ok())
    })
}

/// Whether `path` is a recording: a file, a saved pipe, a bundle in one file, or a directory that a recorder made.
fn is_recording(path: &Path) -> io::Result<bool> {
    if path.is_dir() {
        // A plain recording that happens to be called `data` does not make its folder one.
        let has_parts =
            ["data.0", "kcore_dir", bundle::DIRECTORY].iter().any(|name| path.join(name).exists());
        let header = path.join("data");
        return Ok(has_parts && header.is_file() && is_recording(&header)?);
    }
    if !path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
        return Ok(false);
    }
    let mut start = Vec::new();
    File::open(path)?.take(8).read_to_end(&mut start)?;
    Ok(MAGICS.contains(&&start[..]) || bundle::is_packed(path))
}

/// The [`resolved`] name for a recording that is made from the one at `input`.
///
/// Whatever has that name will be moved to `NAME.old`, so this fails if that would cost the input or a link.
pub fn for_copy_of(input: &Path, path: &Path) -> io::Result<PathBuf> {
    let path = resolved(path)?;
    spare_parts_of_recordings(&path)?;
    let mut aside = path.clone().into_os_string();
    aside.push(".old");
    let aside = Path::new(&aside);
    if path.exists() && (aside.is_symlink() || input.canonicalize().is_ok_and(|input| input == aside)) {
        let what = if aside.is_symlink() { "a symbolic link" } else { "the input" };
        let why = format!("it would be moved to {}, which is {what}; name another file", aside.display());
        return Err(io::Error::other(why));
    }
    Ok(path)
}
