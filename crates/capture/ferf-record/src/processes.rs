//! Finds running processes: by name, by user and by ancestry.

use std::ffi::CString;
use std::fs::{self, File};

use crate::error::Result;
use crate::synthesize::Tasks;
use crate::{Error, Options, files};

/// The kernel keeps this many bytes of a thread's name.
const COMM_SIZE: usize = 15;

/// The pids that `options` ask for, in any of the ways that they can.
pub fn selected(options: &Options) -> Result<Vec<i32>> {
    if let Some(id) = options.pids.iter().chain(&options.tids).find(|&&id| Tasks::family(id).is_none()) {
        return Err(Error::new(format_args!("No such process or thread: {id}")));
    }
    let mut pids = options.pids.clone();
    if !options.names.is_empty() || options.user.is_some() {
        let user = options.user.as_deref().map(user_id).transpose()?;
        let fits = |&pid: &i32| {
            (options.names.is_empty() || options.names.iter().any(|name| is_called(pid, name)))
                && user.is_none_or(|user| owner(pid) == Some(user))
        };
        let found: Vec<_> =
            files::numbered("/proc", "").into_iter().filter(fits).filter(may_attach).collect();
        if found.is_empty() {
            let called = options.names.first().map(|_| format!(" called `{}`", options.names.join("` or `")));
            let of_user = options.user.as_ref().map(|user| format!(" of the user {user}"));
            return Err(Error::new(format_args!(
                "no process{}{} is running that this user may record; see `ps -e`, and run as root for other users'",
                called.unwrap_or_default(),
                of_user.unwrap_or_default()
            )));
        }
        pids.extend(found.into_iter().filter(|pid| !options.pids.contains(pid)));
    }
    if options.with_children && !pids.is_empty() {
        let children = descendants(&pids).split_off(pids.len());
        pids.extend(children.into_iter().filter(may_attach));
    }
    Ok(pids)
}

/// The kernel guards a process's map of memory as it does its events. The recorder must not record itself.
fn may_attach(&pid: &i32) -> bool {
    pid as u32 != std::process::id() && File::open(format!("/proc/{pid}/maps")).is_ok()
}

/// The file name of a running process's program, or else the name of its first thread.
pub fn program_name(pid: i32) -> Option<String> {
    let program = fs::read_link(format!("/proc/{pid}/exe")).ok();
    let name =
        program.and_then(|path| Some(path.file_name()?.to_str()?.trim_end_matches(" (deleted)").to_owned()));
    name.or_else(|| files::text(format!("/proc/{pid}/comm")))
}

fn is_called(pid: i32, name: &str) -> bool {
    let short = &name.as_bytes()[..name.len().min(COMM_SIZE)];
    files::text(format!("/proc/{pid}/comm")).is_some_and(|comm| comm.as_bytes() == short)
        || program_name(pid).is_some_and(|program| program == name)
}

/// Whether a process is there, and has not begun to exit.
pub fn is_running(pid: i32) -> bool {
    const PF_EXITING: u32 = 4;
    let flags = files::stat_field::<u32>(format!("/proc/{pid}/stat"), 9);
    flags.is_some_and(|flags| flags & PF_EXITING == 0)
}

/// The effective user.
pub fn owner(pid: i32) -> Option<u32> {
    let status = files::text(format!("/proc/{pid}/status"))?;
    files::value(&status, "Uid")?.split_whitespace().nth(1)?.parse().ok()
}

fn user_id(user: &str) -> Result<u32> {
    let by_name = || {
        let name = CString::new(user).ok()?;
        // SAFETY: the name ends with NUL, and the entry is read at once, before the recorder has other threads.
        unsafe { libc::getpwnam(name.as_ptr()).as_ref().map(|entry| entry.pw_uid) }
    };
    let id = user.parse().ok().or_else(by_name);
    id.ok_or_else(|| Error::usage(format_args!("there is no user `{user}`; give a name or a number")))
}

/// These processes and all below them, parents first.
pub fn descendants(pids: &[i32]) -> Vec<i32> {
    let all = files::numbered("/proc", "").into_iter();
    let parents: Vec<_> = all
        .filter_map(|pid| Some((pid, Tasks::family(pid)?.1)))
        .filter(|link| !pids.contains(&link.0))
        .collect();
    let mut found = pids.to_vec();
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(parents.iter().filter(|link| link.1 == parent).map(|link| link.0));
        next += 1;
    }
    found
}
