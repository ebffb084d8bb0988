//! `DebugNonSafepoints`, without which the compilers note lines and inlined methods only where a thread can stop.
//!
//! The JVM switches it on by itself for any agent that asks about compiled code. It changes what the compilers write down,
//! and not the code that they make.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::structs::{Structs, c_string};
use crate::Memory;
use crate::memory::Read;
use crate::snapshot::{Habit, Snapshot, Storage};

const MOST_FLAGS: u64 = 5000;
/// The bits that say who set a flag. They are 0 if nobody has.
const ORIGIN: u64 = 15;

/// Whether the flag is on. A JVM that `is_new` gets it unless the user has decided: one that was running before the
/// recording has compiled its hot code already, and is left as it is.
pub fn ask_for_fine_lines(structs: &Structs, memory: &Memory, pid: i32, is_new: bool) -> Option<bool> {
    let mut habit = Habit::default();
    let mut storage = Storage::default();
    let snapshot = &Snapshot::fetch(memory, &mut habit, &mut storage);
    let read = |name: &str, flag: u64| structs.field(name)?.of(snapshot, flag);
    let table = snapshot.pointer(structs.address("JVMFlag::flags")?)?;
    let count = snapshot.word(structs.address("JVMFlag::numFlags")?)?.min(MOST_FLAGS);
    let size = structs.size("JVMFlag")?;
    let name = |flag: u64| c_string(snapshot, read("JVMFlag::_name", flag)?);
    let flag = (0..count)
        .map(|index| table + index * size)
        .find(|&flag| name(flag).is_some_and(|name| name == "DebugNonSafepoints"))?;

    let value = read("JVMFlag::_addr", flag)?;
    if snapshot.u8(value)? == 0 && is_new && read("JVMFlag::_flags", flag)? & ORIGIN == 0 {
        File::options().write(true).open(format!("/proc/{pid}/mem")).ok()?.write_all_at(&[1], value).ok()?;
    }
    Some(memory.u8(value)? != 0)
}
