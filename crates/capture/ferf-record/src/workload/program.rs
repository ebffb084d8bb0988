//! A command line and its environment, made ready so that a forked child needs only system calls to run it.

use std::ffi::{CString, OsString, c_char};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Doing, Result};

/// Strings, and the list of pointers to them that C wants.
struct Strings {
    _owned: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl Strings {
    fn new(strings: impl Iterator<Item = Vec<u8>>) -> io::Result<Strings> {
        let owned = strings.map(CString::new).collect::<std::result::Result<Vec<_>, _>>()?;
        let pointers = owned.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(Strings { _owned: owned, pointers })
    }
}

pub struct Program {
    pub(super) name: String,
    /// Its file, if that could be found.
    pub(super) path: Option<PathBuf>,
    arguments: Strings,
    environment: Strings,
    stdout_is_taken: bool,
}

impl Program {
    /// It has this process's environment, with `variables` set. With `stdout_is_taken`, its standard output goes to
    /// standard error.
    pub fn new(
        command: &[OsString],
        variables: &[(&str, OsString)],
        stdout_is_taken: bool,
    ) -> Result<Program> {
        let name = command[0].to_string_lossy().into_owned();
        let prepare = || {
            let kept = std::env::vars_os().filter(|(name, _)| variables.iter().all(|(set, _)| name != set));
            let settings = kept.chain(variables.iter().map(|(name, value)| (name.into(), value.clone())));
            Ok(Program {
                name: name.clone(),
                // Found out now, so that a misspelt command does not displace the last recording.
                path: find(Path::new(&command[0]))?,
                arguments: Strings::new(command.iter().map(|word| word.as_bytes().to_vec()))?,
                environment: Strings::new(
                    settings.map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()),
                )?,
                stdout_is_taken,
            })
        };
        prepare().doing(format_args!("run `{name}`"))
    }

    /// Waits for a byte from `go`, and becomes the program with the signal mask `mask`, or else the current one. If `go`
    /// closes first, it exits. If `exec` fails, it writes the error number to `report`.
    ///
    /// # Safety
    ///
    /// Only a child that has just been forked may call this.
    pub(super) unsafe fn run_when_told(&self, go: RawFd, report: RawFd, mask: Option<&libc::sigset_t>) -> ! {
        // SAFETY: these are all system calls, on memory that was prepared before the fork.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, c"perf-exec".as_ptr());
            if libc::read(go, [0u8].as_mut_ptr().cast(), 1) == 1 {
                if self.stdout_is_taken {
                    libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
                }
                libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                if let Some(mask) = mask {
                    libc::sigprocmask(libc::SIG_SETMASK, mask, std::ptr::null_mut());
                }
                let arguments = &self.arguments.pointers;
                libc::execvpe(arguments[0], arguments.as_ptr(), self.environment.pointers.as_ptr());
                libc::write(report, libc::__errno_location().cast(), 4);
            }
            libc::_exit(127)
        }
    }
}

/// `None` if there is no `PATH`, so that the C library's own list decides.
fn find(name: &Path) -> io::Result<Option<PathBuf>> {
    if name.as_os_str().as_bytes().contains(&b'/') {
        let is_runnable = name.metadata()?.mode() & 0o111 != 0;
        return if is_runnable {
            Ok(Some(name.into()))
        } else {
            Err(io::Error::from_raw_os_error(libc::EACCES))
        };
    }
    let Some(folders) = std::env::var_os("PATH") else { return Ok(None) };
    let found = std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.map(Some).ok_or_else(|| io::Error::from_raw_os_error(libc::ENOENT))
}
