//! A kernel of a few instructions, with the `kcore_dir` that describes it.

use std::path::Path;

use super::Kind;
use crate::recording::Fields;

pub const START: u64 = 0xffff_ffff_8100_0000;
pub const SIZE: u64 = 0x1000;

const SYSTEM_CALL: u64 = START + 0x100;
const INTERRUPT: u64 = START + 0x200;
const SERVE: u64 = START + 0x300;
const PROBE: u64 = START + 0x400;
const PREEMPT: u64 = START + 0x500;
const SCHEDULED_OUT: u64 = START + 0x600;
const SWITCH_TO: u64 = START + 0x700;

const NOP: u8 = 0x90;
const RET: u8 = 0xc3;
const IRET: [u8; 2] = [0x48, 0xcf];
const LONG_NOP: [u8; 5] = [0x0f, 0x1f, 0x44, 0, 0];

pub type Steps = Vec<(u64, Kind)>;

fn call(from: u64, to: u64) -> Vec<u8> {
    Fields::default().raw(&[0xe8]).u32(to.wrapping_sub(from + 5) as u32).bytes
}

fn functions() -> [(u64, &'static str, Vec<u8>); 8] {
    [
        (START, "_text", vec![RET]),
        (SYSTEM_CALL, "entry_SYSCALL_64", [call(SYSTEM_CALL, SERVE), vec![0x48, 0x0f, 0x07]].concat()),
        (INTERRUPT, "common_interrupt", [call(INTERRUPT, SERVE), IRET.to_vec()].concat()),
        (SERVE, "serve", [&LONG_NOP[..], &[RET]].concat()),
        (PROBE, "probe", vec![NOP, RET]),
        (
            PREEMPT,
            "preempt",
            [call(PREEMPT, SCHEDULED_OUT), call(PREEMPT + 5, SWITCH_TO), IRET.to_vec()].concat(),
        ),
        (SCHEDULED_OUT, "__perf_event_task_sched_out", vec![NOP, RET]),
        (SWITCH_TO, "__switch_to", vec![NOP, RET]),
    ]
}

/// The address of the one place that the kernel patches, and its bytes before and after.
pub fn poke() -> (u64, Vec<u8>, Vec<u8>) {
    (SERVE, LONG_NOP.to_vec(), call(SERVE, PROBE))
}

/// From a system call or an interrupt back to user space.
pub fn service(is_interrupt: bool, is_poked: bool) -> Steps {
    let entry = if is_interrupt { INTERRUPT } else { SYSTEM_CALL };
    let site = match is_poked {
        true => vec![(SERVE, Kind::Call(SERVE + 5)), (PROBE, Kind::Plain), (PROBE + 1, Kind::Return)],
        false => vec![(SERVE, Kind::Plain)],
    };
    [vec![(entry, Kind::Call(entry + 5))], site, vec![(SERVE + 5, Kind::Return), (entry + 5, Kind::Far)]]
        .concat()
}

/// From an interrupt up to the switch.
pub fn switch_out() -> Steps {
    let writer = [(SCHEDULED_OUT, Kind::Plain), (SCHEDULED_OUT + 1, Kind::Return)];
    [&[(PREEMPT, Kind::Call(PREEMPT + 5))], &writer[..], &[(PREEMPT + 5, Kind::Call(PREEMPT + 10))]].concat()
}

/// From there back to user space.
pub fn switch_in() -> Steps {
    vec![(SWITCH_TO, Kind::Plain), (SWITCH_TO + 1, Kind::Return), (PREEMPT + 10, Kind::Far)]
}

/// Writes `kcore_dir` into a recording's folder.
pub fn write_kcore(recording: &Path) {
    const CODE_OFFSET: u64 = 0x1000;
    let header =
        Fields::default().raw(b"\x7fELF\x02\x01\x01").align(16).u16(4).u16(62).u32(1).words(&[0, 64, 0]);
    let header = header.u32(0).u16(64).u16(56).u16(1).u16(0).u16(0).u16(0);
    let mut core = header.u32(1).u32(7).words(&[CODE_OFFSET, START, 0, SIZE, SIZE, 0x1000]).bytes;
    core.resize((CODE_OFFSET + SIZE) as usize, 0xcc);
    let mut symbols = String::new();
    for (address, name, code) in functions() {
        core[(address - START + CODE_OFFSET) as usize..][..code.len()].copy_from_slice(&code);
        symbols += &format!("{address:x} T {name}\n");
    }
    let folder = recording.join("kcore_dir");
    std::fs::create_dir_all(&folder).unwrap();
    for (name, bytes) in [("kcore", core), ("kallsyms", symbols.into_bytes()), ("modules", Vec::new())] {
        std::fs::write(folder.join(name), bytes).unwrap();
    }
}
