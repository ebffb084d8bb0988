//! Where a recording goes, and what becomes of what was there.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ferf_data::host;
use ferf_data::write::{Form, Stream};

use crate::background::Background;
use crate::error::{Doing, Result};
use crate::{Error, Options, bundle, files, kcore};

/// The file of a directory that holds the header.
pub const DATA: &str = "data";

/// The output's name; `-` for standard output.
pub fn path(options: &Options) -> &Path {
    let stdout_is_pipe =
        || standard_output().and_then(|file| file.metadata()).is_ok_and(|of| of.file_type().is_fifo());
    match &options.output {
        Some(path) => path,
        None if !is_directory(options) && stdout_is_pipe() => Path::new("-"),
        None => Path::new("perf.data"),
    }
}

pub fn is_pipe(options: &Options) -> bool {
    let path = path(options);
    path == Path::new("-") || path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo())
}

pub fn is_directory(options: &Options) -> bool {
    options.kcore || options.bundle || options.threads.is_some()
}

fn standard_output() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

/// Whether `path` leads to what standard output is, as `-` and `/dev/stdout` do.
pub fn is_stdout(path: &Path) -> bool {
    let identity = |of: fs::Metadata| (of.dev(), of.ino());
    let ours = standard_output().and_then(|file| file.metadata()).map(identity).ok();
    let is_null = Path::new("/dev/null").metadata().map(identity).ok() == ours;
    path == Path::new("-") || ours.is_some() && !is_null && path.metadata().map(identity).ok() == ours
}

/// A recording on a disk, as a file or a directory. Another recorder may rename it at any time, to take its name.
#[derive(Debug)]
pub struct OutputFile {
    /// Locked while it is open, so that no other recorder deletes it.
    handle: File,
    /// The name that it was given.
    path: PathBuf,
}

impl OutputFile {
    /// Fails with [`io::ErrorKind::WouldBlock`] if another recorder holds it.
    fn hold(path: &Path) -> io::Result<OutputFile> {
        let handle = File::open(path)?;
        if !host::lock(&handle, false) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(OutputFile { handle, path: path.to_owned() })
    }

    /// A path that leads to it while this value lives, whatever happens to its name.
    pub fn lasting_path(&self) -> PathBuf {
        host::path_to(&self.handle)
    }

    /// What it is called now.
    pub fn name(&self) -> PathBuf {
        let identity = |of: fs::Metadata| (of.dev(), of.ino());
        if self.path.metadata().map(identity).ok() == self.handle.metadata().map(identity).ok() {
            return self.path.clone();
        }
        fs::read_link(self.lasting_path()).unwrap_or_else(|_| self.path.clone())
    }

    /// Adds the local time to its name, down to hundredths of a second.
    pub(crate) fn stamp(&mut self) -> Result<()> {
        let name = self.name();
        loop {
            let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
            let time = host::local_time(now.as_secs(), c"%Y%m%d%H%M%S");
            let suffix = format!(".{}{:02}", time.escape_ascii(), now.subsec_millis() / 10);
            let stamped = files::suffixed(&self.path, &suffix);
            if stamped.symlink_metadata().is_err() {
                fs::rename(followed(&name), &stamped).doing_to("rename", &name)?;
                self.path = stamped;
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

/// Opens the file that is to hold the header. A pipe or a device has no [`OutputFile`].
pub fn create(path: &Path, options: &Options) -> Result<(Form, Stream, Option<OutputFile>)> {
    /// How often to make way again for a name that another recorder has taken in the same moment.
    const ATTEMPTS: usize = 3;
    let mut attempts = 1;
    loop {
        if path != Path::new("-") {
            make_way(path)?;
            if is_directory(options) {
                create_directory(path)?;
            }
        }
        match open(path, options) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && attempts < ATTEMPTS => attempts += 1,
            opened => return opened.doing_to("create", path),
        }
    }
}

fn open(path: &Path, options: &Options) -> io::Result<(Form, Stream, Option<OutputFile>)> {
    let file = if path == Path::new("-") {
        standard_output()?
    } else {
        let name = if is_directory(options) { path.join(DATA) } else { path.to_owned() };
        // What had contents was moved away, so any that are there now are another recorder's.
        File::options().write(true).create(true).truncate(false).mode(0o600).open(name)?
    };
    if is_pipe(options) {
        return Ok((Form::Pipe, stream(file, options)?, None));
    }
    let mut held = None;
    if file.metadata()?.is_file() {
        held = Some(OutputFile::hold(path)?);
        // An empty file that was there keeps its mode, and may not be ours to change.
        let _ = file.set_permissions(fs::Permissions::from_mode(0o600));
    }
    Ok((Form::File(file.try_clone()?), stream(file, options)?, held))
}

/// In place of an empty file, if there is one.
pub fn create_directory(path: &Path) -> Result<()> {
    use std::os::unix::fs::DirBuilderExt;

    if path.symlink_metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0) {
        fs::remove_file(path).doing_to("replace", path)?;
    }
    let path = &followed(path);
    fs::DirBuilder::new().mode(0o700).create(path).doing_to("create the directory", path)
}

pub fn stream(file: File, options: &Options) -> io::Result<Stream> {
    match options.background_writes {
        Some(depth) => Stream::new(Box::new(Background::new(file, depth)?), options.compression),
        None => Stream::new(Box::new(file), options.compression),
    }
}

pub fn write_failed(path: &Path, error: &io::Error) -> Error {
    let failure = format!("cannot write {}: {error}", path.display());
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::FileTooLarge | io::ErrorKind::QuotaExceeded => {
            Error::out_of_room(
                failure + "; ferf can read what was written. To record longer, make room or pass -z",
            )
        }
        _ => Error::new(failure),
    }
}

/// What a symbolic link names, or else the path itself.
fn followed(path: &Path) -> PathBuf {
    let mut path = path.components().as_path().to_owned();
    for _ in 0..8 {
        let Ok(target) = fs::read_link(&path) else { break };
        path = path.parent().unwrap_or(Path::new("")).join(target);
    }
    path
}

/// Renames what is at `path` to `path.old`, in place of the recording before it.
pub fn make_way(path: &Path) -> Result<()> {
    let Ok(metadata) = path.metadata() else { return Ok(()) };
    let path = &followed(path);
    let is_in_use = is_being_recorded(path);
    if metadata.is_dir() {
        // This succeeds only if it is empty.
        if fs::remove_dir(path).is_ok() {
            return Ok(());
        }
        expect_recording(path)?;
    } else if !metadata.is_file() || metadata.len() == 0 && !is_in_use {
        return Ok(());
    }
    let old = files::suffixed(path, ".old");
    let obstacle = if old.is_symlink() {
        Some("that is a symbolic link")
    } else {
        is_being_recorded(&old).then_some("another ferf is still using that")
    };
    if let Some(obstacle) = obstacle {
        return Err(Error::new(format_args!(
            "cannot move {} to {}: {obstacle}; choose another name with -o",
            path.display(),
            old.display()
        )));
    }
    remove(&old)?;
    fs::rename(path, &old).doing(format_args!("move {} to {}", path.display(), old.display()))
}

/// Whether a recorder holds it as its [`OutputFile`].
fn is_being_recorded(path: &Path) -> bool {
    (path.is_file() || path.is_dir()) && File::open(path).is_ok_and(|file| !host::lock(&file, false))
}

/// Deletes a file, or a directory that holds a recording and nothing else.
pub fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(metadata) if metadata.is_dir() => {
            expect_recording(path)?;
            fs::remove_dir_all(path).doing_to("delete", path)
        }
        Ok(_) => fs::remove_file(path).doing_to("delete", path),
    }
}

/// Whether `name` is `data` or `data.N`.
pub fn holds_records(name: &str) -> bool {
    name == DATA || name.strip_prefix("data.").is_some_and(|number| number.parse::<u32>().is_ok())
}

fn expect_recording(directory: &Path) -> Result<()> {
    let has_magic = |path: &Path| {
        let mut start = Vec::new();
        let read = files::open_regular(path).and_then(|file| file.take(8).read_to_end(&mut start).ok());
        read.is_some() && [&b""[..], b"PERFILE2", b"2ELIFREP"].contains(&&start[..])
    };
    let only = |path: &Path, allowed: &[&str]| {
        fs::read_dir(path).is_ok_and(|mut all| {
            all.all(|entry| entry.is_ok_and(|entry| allowed.iter().any(|name| entry.file_name() == *name)))
        })
    };
    for entry in fs::read_dir(directory).doing_to("read", directory)? {
        let path = entry.doing_to("read", directory)?.path();
        let belongs = match path.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
            kcore::DIRECTORY => only(&path, &kcore::FILES),
            bundle::DIRECTORY => only(&path, &bundle::ENTRIES),
            name => holds_records(name) && path.is_file(),
        };
        if !belongs || !has_magic(&directory.join(DATA)) {
            return Err(Error::new(format_args!(
                "{} is in the way, and is not just a recording: it holds {}. Move it, or choose another name with -o",
                directory.display(),
                path.display()
            )));
        }
    }
    Ok(())
}
