//! A file that appears whole or not at all, or standard output.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Failure;

/// `-` is standard output.
pub struct Destination(PathBuf);

impl Destination {
    /// Checks now, before the long part of the work, that the file can and may be written.
    pub fn new(path: &Path, replaces: bool) -> Result<Destination, Failure> {
        let destination = Destination(path.to_owned());
        if !destination.is_file() {
            return match path.is_dir() {
                true => Err(destination.failure("it is a folder; name a file")),
                false => Ok(destination),
            };
        }
        let mut magic = [0; 8];
        if File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"PERFILE2"
        {
            return Err(destination.failure("it is a recording, and would be overwritten; name another file"));
        }
        if path.exists() && !replaces {
            return Err(destination.failure("it exists; pass --force to replace it"));
        }
        destination.draft().map_err(|error| destination.failure(error.kind()))?;
        Ok(destination)
    }

    /// False for standard output, and for a device or pipe such as `/dev/stdout`.
    pub fn is_file(&self) -> bool {
        self.0 != Path::new("-") && self.0.metadata().ok().is_none_or(|metadata| metadata.is_file())
    }

    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
        let fill = |file: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(1 << 18, file);
            contents(&mut out).and_then(|()| out.flush())
        };
        if self.0 == Path::new("-") {
            return fill(&mut io::stdout().lock()).map_err(Failure::output);
        }
        let written = match self.is_file() {
            true => self.draft().and_then(|mut draft| {
                crate::export::delete_on_signal(vec![draft.path().to_owned()]);
                fill(draft.as_file_mut())?;
                Ok(draft.persist(self.resolved()).map(drop)?)
            }),
            false => File::create(&self.0).and_then(|mut device| fill(&mut device)),
        };
        written.map_err(|error| self.failure(error))
    }

    /// A symbolic link stays, and its target is replaced.
    fn resolved(&self) -> PathBuf {
        self.0.canonicalize().unwrap_or_else(|_| self.0.clone())
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.resolved().parent().unwrap_or(Path::new("")).join(".");
        tempfile::Builder::new()
            .prefix(".ferf-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)
    }

    fn failure(&self, why: impl std::fmt::Display) -> Failure {
        Failure::new(format_args!("cannot write {}: {why}", self.0.display()))
    }
}
