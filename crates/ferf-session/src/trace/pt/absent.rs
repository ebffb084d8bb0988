//! Binaries that are mapped but not at hand. Each is reported a time or two, and from then on passed over in silence.

use foldhash::HashMap;

use super::sight::mode_of;
use crate::Task;

/// How often each has been looked for.
///
/// perf falls silent once two tries to read a file have failed, and not only its decoder tries. To print the same
/// lines, those other tries count here too.
#[derive(Default)]
pub struct Absences(HashMap<u32, u8>);

fn binary_at(task: &Task, address: u64) -> Option<u32> {
    let spot = task.spot(mode_of(address), address);
    match spot.dso() {
        Some(_) => Some(spot.key().binary),
        None => spot.kernel()?.locate(address).map(|place| !place.part),
    }
}

impl Absences {
    /// Counts a fault for want of the code at `address`. Returns whether enough has been said of its binary.
    pub fn is_old_news(&mut self, task: &Task, address: u64) -> bool {
        let is_absent = match task.spot(mode_of(address), address).dso() {
            Some(dso) => dso.code_at(0).is_none(),
            None => task.read_code(mode_of(address), address, &mut [0]).0 == 0,
        };
        binary_at(task, address).filter(|_| is_absent).is_some_and(|binary| {
            let tries = self.0.entry(binary).or_default();
            *tries = tries.saturating_add(1);
            *tries > 2
        })
    }

    /// `perf script` fetches the instruction of every sample that comes without one.
    pub fn note_sample(&mut self, task: &Task, ip: u64) {
        if let Some(binary) = binary_at(task, ip) {
            self.0.entry(binary).or_insert(1);
        }
    }

    /// perf opens a process's files when it maps the vdso, to learn which vdso that is.
    pub fn note_vdso(&mut self, task: &Task) {
        for mapping in task.space.iter().filter(|mapping| mapping.file.name().starts_with(b"/")) {
            self.note_sample(task, mapping.start);
        }
    }
}
