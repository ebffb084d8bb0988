//! Code that a program compiles while it runs: jitdump files and perf maps.

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Scratch, squeezed};
use ferf_testkit::script::Excuse::*;
use ferf_testkit::script::Excuses;

const USE_CLOCKID: u64 = 1 << 25;

/// The header of a dump whose times are nanoseconds, or with `flags` 1, ticks.
fn dump(flags: u64) -> Fields {
    Fields::default().u32(0x4a69_5444).u32(1).u32(40).u32(62).u32(0).u32(7).u64(0).u64(flags)
}

/// Adds a function of 16 bytes.
fn load(dump: Fields, microseconds: u64, address: u64, index: u64, name: &str) -> Fields {
    let start = dump.u32(0).u32(56 + name.len() as u32 + 1 + 16).u64(microseconds * 1000).u32(7).u32(7);
    start.words(&[address, address, 16, index]).raw(name.as_bytes()).raw(&[0]).raw(&[0x90; 16])
}

/// `first` is replaced by `second` at 0x1000, while `third` moves from 0x2000 to 0x3000.
fn story(has_clock: bool, flags: u64) -> Scratch {
    let scratch = Scratch::new();
    let functions = load(
        load(load(dump(flags), 10, 0x1000, 1, "first"), 20, 0x2000, 2, "third"),
        30,
        0x1000,
        3,
        "second",
    );
    scratch.write(
        "jit-7.dump",
        functions.u32(1).u32(64).u64(40_000).u32(7).u32(7).words(&[0x3000, 0x2000, 0x3000, 16, 2]).bytes,
    );

    let event = Event { flags: SAMPLE_ID_ALL | if has_clock { USE_CLOCKID } else { 0 }, ..Event::default() };
    let mut r = Recording::new(&[event], false);
    // Time is ticks times 4, shifted right by 2.
    r.record(79, 0, |f| f.words(&[2, 4, 0])).mmap(
        at(7, 1),
        [0x9000, 0x1000, 0],
        scratch.path("jit-7.dump").to_str().unwrap(),
    );
    for (time, address) in [(5, 0x1001), (15, 0x1002), (25, 0x2003), (35, 0x1004), (45, 0x3005)] {
        r.mmap(at(7, time - 1), [0x1000, 0x3000, 0], "//anon")
            .sample(USER, at(7, time), address, |f| f)
            .round();
    }
    scratch.write("perf.data", r.file());
    scratch
}

const NAMES: &str = "script -F ip,sym,symoff";
const TRUE_NAMES: [&str; 5] =
    ["1001 [unknown]", "1002 first+0x2", "2003 third+0x3", "1004 second+0x4", "3005 third+0x5"];

#[test]
fn each_address_has_the_name_that_it_had_at_the_time() {
    for scratch in [story(true, 0), story(false, 1)] {
        assert_eq!(squeezed(&scratch.ferf(NAMES).ok()), TRUE_NAMES);
        scratch.ferf("inject --jit -i perf.data -o perf.data").ok();
        std::fs::remove_file(scratch.path("jit-7.dump")).unwrap();
        assert_eq!(squeezed(&scratch.ferf(NAMES).ok()), TRUE_NAMES);
    }
}

#[test]
fn a_dumps_lines_and_unwind_data_are_used_directly_and_after_inject() {
    const REGISTERS_AND_STACK: u64 = 1 << 12 | 1 << 13;
    let row = |fields: Fields, address, line, file: &[u8]| fields.u64(address).u32(line).u32(0).raw(file);
    let lines = dump(0).u32(2).u32(32 + 21 + 18).u64(1).words(&[0x1000, 2]);
    let lines = row(row(lines, 0x1000, 7, b"a.py\0"), 0x1008, 3, b"\xff\0");
    // A CIE by which the caller's stack starts 24 bytes up, and an FDE for the 16 bytes of code before these.
    let frames = (lines.u32(4).u32(40 + 48).u64(1).words(&[48, 0, 48]))
        .u32(20)
        .u32(0)
        .raw(b"\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x18\x90\x01\0\0")
        .u32(16)
        .u32(28)
        .u32(-48i32 as u32)
        .u32(16)
        .raw(&[0; 8]);
    let scratch = Scratch::new();
    scratch.write("jit-7.dump", load(load(frames, 10, 0x1000, 1, "callee"), 10, 0x2000, 2, "caller").bytes);

    let mut event = Event { flags: SAMPLE_ID_ALL | USE_CLOCKID, ..Event::default() };
    event.fields |= CALLCHAIN | REGISTERS_AND_STACK;
    // The stack pointer and the instruction pointer.
    event.registers = 1 << 7 | 1 << 8;
    let mut r = Recording::new(&[event], false);
    r.mmap(at(7, 1), [0x9000, 0x1000, 0], scratch.path("jit-7.dump").to_str().unwrap());
    r.sample(USER, at(7, 20), 0x1009, |f| f.words(&[0, 2, 0x7000, 0x1009, 24, 0, 0, 0x2005, 24])).round();
    scratch.write("perf.data", r.file());
    for _ in 0..2 {
        let printed = scratch.ferf("script -F ip,sym,srcline").ok();
        assert!(printed.contains("callee\n  a.py:3\n") && printed.contains(" caller\n"), "{printed}");
        scratch.ferf("inject --jit -i perf.data -o perf.data").ok();
    }
}

#[test]
fn without_a_common_clock_only_code_that_was_never_replaced_is_named() {
    let ran = story(false, 0).ferf(NAMES);
    ran.assert_said(&["jit-7.dump", "-k mono"]);
    assert_eq!(
        squeezed(&ran.ok()),
        ["1001 [unknown]", "1002 [unknown]", "2003 third+0x3", "1004 [unknown]", "3005 third+0x5"]
    );
}

#[test]
fn a_dump_that_is_cut_short_or_missing_costs_only_its_names() {
    let scratch = story(true, 0);
    scratch.write("jit-7.dump", &std::fs::read(scratch.path("jit-7.dump")).unwrap()[..140]);
    let ran = scratch.ferf(NAMES);
    ran.assert_said(&["jit-7.dump", "offset 0x76"]);
    assert_eq!(squeezed(&ran.ok())[1..3], ["1002 first+0x2", "2003 [unknown]"]);
    std::fs::remove_file(scratch.path("jit-7.dump")).unwrap();
    let ran = scratch.ferf(NAMES);
    ran.assert_said(&["jit-7.dump", "not found"]);
    assert_eq!(ran.ok().matches("[unknown]").count(), 5);
}

#[test]
fn inject_takes_the_dump_from_a_bundle_whose_machine_is_gone() {
    let scratch = Scratch::new();
    story(true, 0).ferf(&format!("archive -o {}", scratch.path("bundle").display())).ok();
    let ran = scratch.ferf("inject --jit -i bundle -o perf.data");
    ran.assert_said(&["the records of bundle, but not the binaries"]);
    ran.ok();
    assert_eq!(squeezed(&scratch.ferf(NAMES).ok()), TRUE_NAMES);
}

#[test]
fn inject_reads_and_writes_pipes() {
    let scratch = story(true, 0);
    scratch.write("pipe", scratch.command(crate::FERF, "inject --jit -i perf.data").output().unwrap().stdout);
    scratch.ferf("inject --jit -i pipe -o again.data").ok();
    assert_eq!(squeezed(&scratch.ferf(&format!("{NAMES} -i again.data")).ok()), TRUE_NAMES);
}

#[test]
fn two_hundred_thousand_functions_all_resolve() {
    let scratch = Scratch::new();
    let mut r = Recording::new(&[Event { flags: SAMPLE_ID_ALL | USE_CLOCKID, ..Event::default() }], false);
    scratch.write("jit-7.dump", "");
    r.mmap(at(7, 1), [0x1000, 0x1000, 0], scratch.path("jit-7.dump").to_str().unwrap());
    let mut functions = dump(0);
    for index in 2..200_002 {
        let address = 0x10_0000 + index * 7919 % 200_003 * 32;
        functions = load(functions, index, address, index, &format!("function{index}"));
        r.sample(USER, at(7, index), address, |f| f);
    }
    scratch.write("jit-7.dump", functions.bytes);
    scratch.write("perf.data", r.file());
    let text = scratch.ferf("script -F ip,sym").ok();
    assert!(
        text.lines()
            .map(|line| line.rsplit(" function").next().unwrap().parse::<u64>().unwrap())
            .eq(2..200_002)
    );
}

fn record_node(flag: &str) -> Option<(std::path::PathBuf, Scratch)> {
    let (perf, (), _) = (ferf_testkit::perf()?, ferf_testkit::may_record()?, ferf_testkit::tool("node")?);
    let scratch = Scratch::new();
    scratch.write("fib.js", "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\nfib(35);\n");
    scratch
        .run(
            &perf,
            &format!(
                "record -k mono -e cpu-clock:u -F 999 -g --user-callchains -o perf.data node {flag} fib.js"
            ),
        )
        .ok();
    Some((perf, scratch))
}

/// A runtime's native libraries leave stray values in some chains.
const IN_CHAINS: Excuses = &[(Stub, 10), (Boundary, 30), (DroppedChain, 5)];

/// The lines of the frames in JavaScript functions.
fn javascript(text: String) -> Vec<String> {
    let lines: Vec<String> = squeezed(&text).into_iter().filter(|line| line.contains("fib.js")).collect();
    assert!(lines.len() > 100, "{text}");
    lines
}

#[test]
fn nodes_jitdump_reads_as_it_does_after_either_inject() {
    const LINE: &str = "script --no-inline -F ip,sym,symoff,dso,dsoff";
    let Some((perf, scratch)) = record_node("--perf-prof") else { return };
    let scratch = scratch.excusing(IN_CHAINS);
    let direct = javascript(scratch.ferf(LINE).ok());
    scratch.ferf("inject --jit -o ours.data -i perf.data").ok();
    assert_eq!(javascript(scratch.same(&perf, &format!("{LINE} -i ours.data"))), direct);
    scratch.run(&perf, "inject --jit -o theirs.data -i perf.data").ok();
    assert_eq!(javascript(scratch.same(&perf, &format!("{LINE} -i theirs.data"))), direct);
}

/// Compares with perf, and then removes the map from /tmp.
fn same_with_perf_map(perf: &std::path::Path, scratch: &Scratch) -> String {
    let text = scratch.same(perf, "script --no-inline -F pid,ip,sym,symoff,dso");
    std::fs::remove_file(format!("/tmp/perf-{}.map", text.split_whitespace().next().unwrap())).unwrap();
    text
}

#[test]
fn nodes_perf_map_reads_as_in_perf() {
    let Some((perf, scratch)) = record_node("--perf-basic-prof") else { return };
    javascript(same_with_perf_map(&perf, &scratch.excusing(IN_CHAINS)));
}

#[test]
fn a_jvms_perf_map_reads_as_in_perf() {
    let (Some(perf), Some(()), Some(javac)) =
        (ferf_testkit::perf(), ferf_testkit::may_record(), ferf_testkit::tool("javac"))
    else {
        return;
    };
    let scratch = Scratch::new().excusing(IN_CHAINS);
    let class = "class Fib { static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); } \
                 public static void main(String[] a) { System.out.println(fib(39)); } }";
    scratch.write("Fib.java", class);
    scratch.run(javac, "Fib.java").ok();
    let java =
        "java -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -cp . Fib";
    scratch
        .run(&perf, &format!("record -e cpu-clock:u -F 999 -g --user-callchains -o perf.data {java}"))
        .ok();
    assert!(same_with_perf_map(&perf, &scratch).matches("Fib.fib(int)+0x").count() > 100);
}
