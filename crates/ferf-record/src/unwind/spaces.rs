//! What code each live process has mapped. Memory follows the live processes, however long the run.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use ferf_data::sideband::{Body, FileIdentity, Mmap};
use ferf_data::{CpuMode, Record, misc};
use ferf_symbols::{Binary, Mapped, Search, Wanted};
use foldhash::{HashMap, HashSet};

use crate::bundle::Name;

/// How many of the latest files stay open without a process, since a build runs the same few again
/// and again.
const RECENT_FILES: usize = 256;

/// Opened when a stack first passes through it.
struct File {
    name: Name,
    /// A process that mapped it, in whose root it may be.
    pid: i32,
    binary: OnceCell<Binary>,
}

#[derive(Clone)]
struct Region {
    end: u64,
    /// The file offset less the address, which stays true when the region is cut.
    bias: u64,
    file: Option<Rc<File>>,
}

/// One process's executable regions, by start address.
#[derive(Clone, Default)]
pub struct Space(Rc<BTreeMap<u64, Region>>);

impl Space {
    fn insert(&mut self, start: u64, region: Region) {
        let regions = Rc::make_mut(&mut self.0);
        let overlapped = regions.range(..region.end).rev().take_while(|(_, old)| old.end > start);
        for (old_start, old) in overlapped.map(|(&start, old)| (start, old.clone())).collect::<Vec<_>>() {
            regions.remove(&old_start);
            if old.end > region.end {
                regions.insert(region.end, old.clone());
            }
            if old_start < start {
                regions.insert(old_start, Region { end: start, ..old });
            }
        }
        regions.insert(start, region);
    }

    fn region_at(&self, address: u64) -> Option<&Region> {
        self.0.range(..=address).next_back().map(|(_, region)| region).filter(|region| address < region.end)
    }

    pub fn has_code_at(&self, address: u64) -> bool {
        self.region_at(address).is_some()
    }

    pub fn at(&self, address: u64, search: &Search) -> Mapped<'_> {
        let Some(region) = self.region_at(address) else { return Mapped::Nothing };
        let Some(file) = &region.file else { return Mapped::Anonymous };
        let binary = file.binary.get_or_init(|| {
            let root = PathBuf::from(format!("/proc/{}/root", file.pid));
            let build_id =
                if let FileIdentity::BuildId(id) = &file.name.identity { Some(id.as_bytes()) } else { None };
            Binary::open(search, &Wanted { path: &file.name.path, build_id, root: Some(&root) })
        });
        Mapped::File(binary, address.wrapping_add(region.bias))
    }
}

#[derive(Default)]
struct Process {
    space: Space,
    threads: HashSet<i32>,
}

#[derive(Default)]
pub struct Spaces {
    processes: HashMap<i32, Process>,
    files: HashMap<Name, Weak<File>>,
    recent: Vec<Rc<File>>,
}

impl Spaces {
    pub fn of(&self, pid: i32) -> Option<&Space> {
        self.processes.get(&pid).map(|process| &process.space)
    }

    /// Follows a record that is not a sample.
    pub fn apply(&mut self, record: &Record) {
        match record.sideband(None) {
            Ok(Body::Mmap(map))
                if map.is_executable() && map.length > 0 && record.cpu_mode() == CpuMode::User =>
            {
                let file = self.file(&map);
                let region = Region {
                    end: map.start.saturating_add(map.length),
                    bias: map.offset.wrapping_sub(map.start),
                    file,
                };
                self.processes.entry(map.pid).or_default().space.insert(map.start, region);
            }
            Ok(Body::Comm { pid, tid, .. }) => {
                let process = self.processes.entry(pid).or_default();
                if record.misc & misc::COMM_EXEC != 0 {
                    *process = Process::default();
                }
                process.threads.insert(tid);
            }
            Ok(Body::Fork(task)) => {
                if task.pid != task.parent_pid && record.misc & misc::FORK_EXEC == 0 {
                    let space = self.of(task.parent_pid).cloned().unwrap_or_default();
                    self.processes.insert(task.pid, Process { space, ..Process::default() });
                }
                self.processes.entry(task.pid).or_default().threads.insert(task.tid);
            }
            Ok(Body::Exit(task)) => {
                let Some(process) = self.processes.get_mut(&task.pid) else { return };
                process.threads.remove(&task.tid);
                if process.threads.is_empty() {
                    self.processes.remove(&task.pid);
                }
            }
            _ => {}
        }
    }

    fn file(&mut self, map: &Mmap) -> Option<Rc<File>> {
        let name = Some(Name::of(map)).filter(|name| !name.is_jit_map())?;
        if let Some(file) = self.files.get(&name).and_then(Weak::upgrade) {
            return Some(file);
        }
        if self.recent.len() == RECENT_FILES {
            self.recent.clear();
            self.files.retain(|_, file| file.strong_count() > 0);
        }
        let file = Rc::new(File { name: name.clone(), pid: map.pid, binary: OnceCell::new() });
        self.files.insert(name, Rc::downgrade(&file));
        self.recent.push(file.clone());
        Some(file)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_latest_mapping_of_an_address_holds(ranges in prop::collection::vec((0..40u64, 1..20u64), 0..12)) {
            let (mut space, mut expected) = (Space::default(), [None; 60]);
            for (bias, (start, length)) in (0..).zip(ranges) {
                space.insert(start, Region { end: start + length, bias, file: None });
                expected[start as usize..][..length as usize].fill(Some(bias));
            }
            prop_assert_eq!(std::array::from_fn(|at| space.region_at(at as u64).map(|region| region.bias)), expected);
        }
    }
}
