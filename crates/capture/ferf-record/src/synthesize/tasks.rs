//! The threads, mappings and control groups that already exist, from `/proc`.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ferf_data::attr::flag;
use ferf_data::sideband::{FileIdentity, Mmap, Task};
use ferf_data::write::Batch;
use ferf_data::{BuildId, CpuMode};

use crate::bundle::places_of;
use crate::{files, sys};

/// In the order of the kernel's record.
const NAMESPACES: [&str; 7] = ["net", "uts", "ipc", "pid", "user", "mnt", "cgroup"];

/// Describes threads. One that ends meanwhile is left out.
pub struct Tasks {
    /// The attribute flags of all events, which say what the kernel itself will report.
    flags: u64,
    with_mappings: bool,
    build_ids: HashMap<FileIdentity, Option<BuildId>>,
}

impl Tasks {
    pub fn new(flags: u64, with_mappings: bool) -> Tasks {
        Tasks { flags, with_mappings, build_ids: HashMap::new() }
    }

    /// The process that a thread belongs to, and that process's parent.
    pub fn family(tid: i32) -> Option<(i32, i32)> {
        let status = files::text(format!("/proc/{tid}/status"))?;
        let id = |key| files::value(&status, key)?.parse().ok();
        id("Tgid").zip(id("PPid"))
    }

    /// A process with its parentage and all its threads.
    pub fn process(&mut self, batch: &mut Batch, pid: i32) {
        let Some((_, parent)) = Tasks::family(pid) else { return };
        let mut threads = files::numbered(format!("/proc/{pid}/task"), "");
        threads.sort_by_key(|&tid| tid != pid);
        for tid in threads {
            let parent = if tid == pid { parent } else { pid };
            batch.fork(&Task { pid, parent_pid: parent, tid, parent_tid: parent, time: 0 });
            self.thread(batch, pid, tid);
        }
    }

    /// The parentage of a thread whose fork was lost, and which was there at `time`.
    pub fn birth(batch: &mut Batch, pid: i32, tid: i32, time: u64) {
        let Some((_, parent)) = Tasks::family(tid) else { return };
        let parent = if tid == pid { parent } else { pid };
        batch.fork(&Task { pid, parent_pid: parent, tid, parent_tid: parent, time });
    }

    /// A thread, and if it leads its process, the mappings.
    pub fn thread(&mut self, batch: &mut Batch, pid: i32, tid: i32) {
        self.name(batch, pid, tid);
        if pid == tid && self.with_mappings {
            self.mappings(batch, pid);
        }
    }

    pub fn name(&self, batch: &mut Batch, pid: i32, tid: i32) {
        let Ok(name) = fs::read(format!("/proc/{pid}/task/{tid}/comm")) else { return };
        let name = name.strip_suffix(b"\n").unwrap_or(&name);
        // /proc has longer names for kernel threads than the kernel's records do.
        batch.comm(pid, tid, &name[..name.len().min(15)]);
        if self.flags & flag::NAMESPACES != 0 {
            let link = |kind| {
                fs::metadata(format!("/proc/{tid}/ns/{kind}")).map_or([0, 0], |of| [of.dev(), of.ino()])
            };
            batch.namespaces(pid, tid, &NAMESPACES.map(link));
        }
    }

    fn mappings(&mut self, batch: &mut Batch, pid: i32) {
        // Once the first thread has ended, only the others show the process's memory.
        let of_thread =
            |tid: i32| fs::read(format!("/proc/{pid}/task/{tid}/maps")).ok().filter(|maps| !maps.is_empty());
        let maps = of_thread(pid).or_else(|| {
            files::numbered(format!("/proc/{pid}/task"), "").into_iter().skip(1).find_map(of_thread)
        });
        for mut map in maps
            .iter()
            .flat_map(|maps| maps.split(|&byte| byte == b'\n'))
            .filter_map(|line| mapping(line, pid))
        {
            let is_readable = map.protection & libc::PROT_READ as u32 != 0;
            if !(map.is_executable() || is_readable && self.flags & flag::MMAP_DATA != 0) {
                continue;
            }
            if self.flags & flag::BUILD_ID != 0
                && !matches!(map.identity, FileIdentity::Inode { inode: 0, .. })
            {
                let read = || places_of(&map).find_map(|place| ferf_symbols::build_id_of(&place));
                let id =
                    self.build_ids.entry(map.identity).or_insert_with(|| read().map(|id| BuildId::new(&id)));
                map.identity = id.map_or(map.identity, FileIdentity::BuildId);
            }
            batch.mmap(CpuMode::User, &map);
        }
    }
}

/// Reads `55d7a000-55d7b000 r-xp 00002000 fe:00 247857    /usr/bin/true`.
fn mapping(line: &[u8], pid: i32) -> Option<Mmap<'_>> {
    let mut words = line.splitn(6, |&byte| byte == b' ');
    let mut word = || str::from_utf8(words.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let ((start, end), access, offset) = (word()?.split_once('-')?, word()?, hex(word()?)?);
    let ((major, minor), inode) = (word()?.split_once(':')?, word()?.parse().ok()?);
    let path = words.next().map(<[u8]>::trim_ascii_start).filter(|path| !path.is_empty());
    let bits = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
    Some(Mmap {
        pid,
        tid: pid,
        start: hex(start)?,
        length: hex(end)?.checked_sub(hex(start)?)?,
        offset,
        identity: FileIdentity::Inode {
            major: hex(major)? as u32,
            minor: hex(minor)? as u32,
            inode,
            generation: 0,
        },
        protection: bits.iter().filter(|bit| access.contains(bit.0)).map(|bit| bit.1 as u32).sum(),
        flags: if access.ends_with('s') { libc::MAP_SHARED } else { libc::MAP_PRIVATE } as u32,
        path: path.unwrap_or(b"//anon"),
    })
}

pub fn cgroups(batch: &mut Batch) {
    let Some(root) = files::cgroup_root() else { return };
    let mut pending = vec![root.clone()];
    while let Some(folder) = pending.pop() {
        if let (Ok(id), Ok(name)) = (sys::cgroup_id(&folder), folder.strip_prefix(&root)) {
            batch.cgroup(id, Path::new("/").join(name).components().as_path().as_os_str().as_bytes());
        }
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        pending.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mappings_name_keeps_its_spaces() {
        let map = mapping(b"1000-3000 r-xp 00002000 fe:01 77      /opt/my app/a.out (deleted)", 5).unwrap();
        assert_eq!((map.start, map.length, map.offset, map.protection), (0x1000, 0x2000, 0x2000, 5));
        assert_eq!(map.identity, FileIdentity::Inode { major: 0xfe, minor: 1, inode: 77, generation: 0 });
        assert_eq!(map.path, b"/opt/my app/a.out (deleted)");
        assert_eq!(mapping(b"1000-3000 rwxp 00000000 00:00 0 ", 5).unwrap().path, b"//anon");
    }
}
