//! A file that appears whole or not at all, or standard output.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use ferf_data::target;
use ferf_export::Access;
use tempfile::NamedTempFile;

use crate::Failure;

/// `-` is standard output.
pub struct Destination {
    path: PathBuf,
    access: Access,
    /// The user and group to give the file to.
    owner: Option<(u32, u32)>,
}

impl Destination {
    /// Checks now, before the long part of the work, that the file can and may be written.
    pub fn new(path: &Path, access: Access, replaces: bool) -> Result<Destination, Failure> {
        let destination = Destination { path: path.to_owned(), access, owner: None };
        if !destination.is_file() {
            return match path.is_dir() {
                true => Err(destination.failure("it is a folder; name a file")),
                false => Ok(destination),
            };
        }
        target::spare_recordings(path).map_err(|error| destination.failure(error))?;
        if path.exists() && !replaces {
            return Err(destination.failure("it exists; pass --force to replace it"));
        }
        destination.draft().map_err(|error| destination.failure(error.kind()))?;
        Ok(destination)
    }

    /// Checks that the file is not the recording that is about to be made at `recording`, a part of that, or the
    /// one that it moves aside.
    pub fn spare(&self, recording: &Path) -> Result<(), Failure> {
        // A name that cannot be resolved is the recorder's to refuse.
        let Some(recording) = target::resolved(recording).ok().filter(|_| self.is_file()) else {
            return Ok(());
        };
        let own = target::resolved(&self.path).map_err(|error| self.failure(error))?;
        let mut earlier = recording.clone().into_os_string();
        earlier.push(".old");
        if own == recording || own == earlier || target::is_part_of(&recording, &own) {
            return Err(self.failure("--keep puts a recording there; name another file"));
        }
        Ok(())
    }

    /// Under `sudo`, gives the file to the user who typed that, whose browser could not read root's.
    pub fn give_to_sudo_user(&mut self) {
        let id = |name| std::env::var(name).ok()?.parse().ok();
        self.owner = id("SUDO_UID").zip(id("SUDO_GID"));
    }

    /// False for standard output, and for a device or pipe such as `/dev/stdout`.
    pub fn is_file(&self) -> bool {
        self.path != Path::new("-") && self.path.metadata().ok().is_none_or(|metadata| metadata.is_file())
    }

    pub fn write(&self, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
        let fill = |file: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(1 << 18, file);
            contents(&mut out).and_then(|()| out.flush())
        };
        if self.path == Path::new("-") {
            return fill(&mut io::stdout().lock()).map_err(Failure::output);
        }
        let written = match self.is_file() {
            true => self.draft().and_then(|mut draft| {
                crate::interrupt::delete_on_signal(vec![draft.path().to_owned()]);
                fill(draft.as_file_mut())?;
                if let Some((user, group)) = self.owner {
                    // Only root may, and for anyone else the file is theirs to read already.
                    let _ = std::os::unix::fs::fchown(draft.as_file(), Some(user), Some(group));
                }
                // The command that was profiled, or another ferf, may have recorded there meanwhile.
                target::spare_recordings(&self.path)?;
                Ok(draft.persist(target::resolved(&self.path)?).map(drop)?)
            }),
            false => File::create(&self.path).and_then(|mut device| fill(&mut device)),
        };
        written.map_err(|error| self.failure(error))
    }

    /// It lies beside the target of a symbolic link, which stays one.
    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = target::resolved(&self.path)?.with_file_name("");
        tempfile::Builder::new()
            .prefix(".ferf-")
            .permissions(self.access.for_file(&self.path))
            .tempfile_in(folder)
    }

    fn failure(&self, why: impl std::fmt::Display) -> Failure {
        Failure::new(format_args!("cannot write {}: {why}", self.path.display()))
    }
}
