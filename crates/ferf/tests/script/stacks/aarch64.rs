//! Recordings from AArch64, read on whatever machine this is.

use std::process::Command;

use ferf_testkit::recording::{Event, Recording, at};
use ferf_testkit::{assert_same_text, stdout_of, tool};

const USER_MODE: u16 = 2;
const USER_CONTEXT: u64 = -512i64 as u64;
const CALLCHAIN_AND_REGISTERS: u64 = 1 << 5 | 1 << 12;
const STACK: u64 = 1 << 13;
const ABI_64: u64 = 2;

const AFTER_CALL_IN_START: u64 = 0x41_0004;
const AFTER_CALL_IN_CALLER: u64 = 0x41_010c;
const IN_LEAF: u64 = 0x41_0204;

/// What ferf prints of the samples that `add` makes, once that is known to be what perf prints.
fn script(event: Event, add: impl FnOnce(&mut Recording)) -> Option<String> {
    let (perf, folder) = (ferf_testkit::perf()?, tempfile::tempdir().unwrap());
    let (program, data) = (folder.path().join("app"), folder.path().join("perf.data"));
    let mut build = Command::new(tool("aarch64-linux-gnu-gcc")?);
    build.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/script/stacks/programs/aarch64.s"));
    stdout_of(
        build.args(["-static", "-nostdlib", "-Wl,--build-id=none,-Ttext=0x410000", "-o"]).arg(&program),
    );

    let mut recording = Recording::new(&[event], false);
    recording.feature(6, |f| f.text("aarch64")).comm(at(7, 1), "app");
    add(recording.mmap(at(7, 2), [0x41_0000, 0x1000, 0x1_0000], program.to_str().unwrap()));
    std::fs::write(&data, recording.file()).unwrap();
    let [expected, actual] = [perf, crate::FERF.into()].map(|reader| {
        stdout_of(Command::new(reader).args(["script", "-F", "ip,sym,symoff", "-i"]).arg(&data))
    });
    assert_same_text(&expected, &actual, "AArch64");
    let frames = String::from_utf8(actual).unwrap();
    Some(frames.split_whitespace().skip(1).step_by(2).collect::<Vec<_>>().join(" "))
}

#[test]
fn a_stack_copy_is_unwound() {
    // x29, x30, sp and pc.
    let event = Event { fields: CALLCHAIN_AND_REGISTERS | STACK, registers: 0xf << 29, ..Event::default() };
    let printed = script(event, |recording| {
        let registers = [ABI_64, 0x7000, AFTER_CALL_IN_CALLER, 0x7000, IN_LEAF];
        let stack = [32, 0, AFTER_CALL_IN_START, 0, 0, 32];
        recording.sample(USER_MODE, at(7, 3), IN_LEAF, |f| f.counted(&[]).words(&registers).words(&stack));
    });
    assert!(printed.as_ref().is_none_or(|frames| frames == "leaf+0x4 caller+0xb _start+0x3"), "{printed:?}");
}

#[test]
fn the_link_register_supplies_the_caller_that_frame_pointers_skip() {
    let event = Event { fields: CALLCHAIN_AND_REGISTERS, registers: 1 << 30, ..Event::default() };
    let printed = script(event, |recording| {
        let chain = [USER_CONTEXT, IN_LEAF, AFTER_CALL_IN_START];
        recording.sample(USER_MODE, at(7, 3), IN_LEAF, |f| {
            f.counted(&chain).words(&[ABI_64, AFTER_CALL_IN_CALLER])
        });
    });
    assert!(printed.as_ref().is_none_or(|frames| frames == "leaf+0x4 caller+0xb _start+0x4"), "{printed:?}");
}
