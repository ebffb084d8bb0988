//! Small helpers for the files of `/proc` and `/sys`, and for private output.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;

pub use ferf_data::bundle::contained;

/// A file's text, without the space around it.
pub fn text(path: impl AsRef<Path>) -> Option<String> {
    fs::read(path).ok().map(|bytes| String::from_utf8_lossy(bytes.trim_ascii()).into_owned())
}

pub fn number<N: FromStr>(path: impl AsRef<Path>) -> Option<N> {
    text(path)?.parse().ok()
}

/// The value on the line `key: value` of a file such as `/proc/self/status`.
pub fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|line| line.0.trim() == key)
        .map(|line| line.1.trim())
}

/// Whether `bit` is set in a mask of `/proc/PROCESS/status`, such as `CapEff`.
pub fn status_has(process: impl Display, mask: &str, bit: i32) -> bool {
    let status = text(format!("/proc/{process}/status")).unwrap_or_default();
    let bits = value(&status, mask).and_then(|hex| u64::from_str_radix(hex, 16).ok());
    bits.is_some_and(|bits| bits >> bit & 1 != 0)
}

/// A field of a `stat` file in `/proc`, by its number in `proc_pid_stat(5)`, from 3 on.
pub fn stat_field<N: FromStr>(path: impl AsRef<Path>, number: usize) -> Option<N> {
    // The second field is a name in parentheses, which may hold anything.
    text(path)?.rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.parse().ok()
}

/// The names in a folder, sorted. A folder that cannot be read is empty.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// The numbers that follow `prefix` in the names in a folder, sorted.
pub fn numbered(folder: impl AsRef<Path>, prefix: &str) -> Vec<i32> {
    let names = names_in(folder.as_ref());
    let mut numbers: Vec<_> =
        names.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

pub struct Mount {
    pub path: PathBuf,
    pub kind: String,
    pub options: String,
}

pub fn mounts() -> Vec<Mount> {
    let mount = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, path, kind, options, ..] => Some(Mount {
            path: path.replace("\\040", " ").into(),
            kind: kind.into(),
            options: options.into(),
        }),
        _ => None,
    };
    text("/proc/self/mounts").unwrap_or_default().lines().filter_map(mount).collect()
}

/// Where the control groups that perf events can follow are mounted.
pub fn cgroup_root() -> Option<PathBuf> {
    let mounts = mounts();
    let first_version =
        mounts.iter().find(|mount| mount.kind == "cgroup" && mount.options.contains("perf_event"));
    first_version
        .or_else(|| mounts.iter().find(|mount| mount.kind == "cgroup2"))
        .map(|mount| mount.path.clone())
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// `path` with more at the end of its name.
pub fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.components().as_path().as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Opens a regular file. A name from a recording may be that of a FIFO or a device, which opening
/// could block on or disturb.
pub fn open_regular(path: &Path) -> Option<File> {
    path.is_file().then(|| OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok())?
}

/// Creates or empties a file that only its owner may read.
pub fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Creates a folder, and any above it, that only its owner may enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recorded_names_stay_inside() {
        assert_eq!(contained(Path::new("//usr/./bin/ls")), Some("usr/bin/ls".into()));
        for name in ["/a/../../b", "..", "/", ""] {
            assert_eq!(contained(Path::new(name)), None, "{name}");
        }
    }
}
