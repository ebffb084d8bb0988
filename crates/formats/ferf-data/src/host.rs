//! What those who write and read recordings ask of the machine that they run on.

use std::ffi::CStr;
use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::fs::{FlockOperation, flock};

/// A name that leads to an open file, whatever has become of its own.
pub fn path_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Takes an advisory lock that lasts until the file is closed. Returns false if another has it and `waits` is false.
///
/// A file system without locks is no reason to stop, so there everyone succeeds.
pub fn lock(file: &File, waits: bool) -> bool {
    let operation =
        if waits { FlockOperation::LockExclusive } else { FlockOperation::NonBlockingLockExclusive };
    flock(file, operation) != Err(rustix::io::Errno::WOULDBLOCK)
}

/// Whether a file belongs to this user or to root.
pub fn is_trusted(file: &Metadata) -> bool {
    file.uid() == 0 || file.uid() == rustix::process::geteuid().as_raw()
}

/// Seconds since 1970 in the local time zone, laid out by `strftime`.
pub fn local_time(seconds: u64, format: &CStr) -> Vec<u8> {
    let mut text = vec![0u8; 64];
    let mut parts = std::mem::MaybeUninit::<libc::tm>::zeroed();
    // SAFETY: each pointer is to a live value of the type that the call expects, `strftime` is told the
    // buffer's length, and it reads `parts` only after `localtime_r` has filled it.
    let length = unsafe {
        match libc::localtime_r(&(seconds as _), parts.as_mut_ptr()).is_null() {
            true => 0,
            false => libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), parts.as_ptr()),
        }
    };
    text.truncate(length);
    text
}
