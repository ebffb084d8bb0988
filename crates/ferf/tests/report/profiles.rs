//! Recordings for reports, the same on every run.

use std::path::Path;
use std::process::Command;

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Random, Scratch};
use ferf_testkit::stdout_of;

pub const KERNEL_START: u64 = 0xffff_ffff_8100_0000;
pub const BRANCH_STACK: u64 = 1 << 11;
const CONTEXT_SWITCH: u64 = 1 << 26;

/// The address of the kernel function at `index` among the names given to [`with_kernel`].
pub fn function(index: u64) -> u64 {
    KERNEL_START + 0x100 * (index + 1)
}

pub fn new_recording(events: &[Event]) -> Recording {
    let mut recording = Recording::new(events, false);
    recording.kernel_mmap([KERNEL_START, 0x10000, KERNEL_START], "[kernel.kallsyms]_text");
    recording
}

/// A folder with the recording, and a file `kallsyms` with these functions.
pub fn with_kernel(recording: &Recording, names: &[&str]) -> Scratch {
    let scratch = Scratch::with(recording);
    write_kallsyms(&scratch, names);
    scratch
}

fn write_kallsyms(scratch: &Scratch, names: &[&str]) {
    let lines = names.iter().zip(0..).map(|(name, index)| format!("{:x} T {name}\n", function(index)));
    let end = format!("{:x} T _etext\n", KERNEL_START + 0x10000);
    scratch.write("kallsyms", format!("{KERNEL_START:x} T _text\n{}{end}", lines.collect::<String>()));
}

/// A sample in the kernel whose stack has these functions, leaf first.
pub fn kernel_sample(recording: &mut Recording, at: At, period: u64, stack: &[u64]) {
    let chain =
        Vec::from_iter([CONTEXT_KERNEL].into_iter().chain(stack.iter().map(|&index| function(index) + 4)));
    recording.events[at.event].period = period;
    recording.sample(KERNEL, at, chain[1], |f| f.counted(&chain));
}

/// Hides the line that perf picks at random.
pub fn without_tip(text: String) -> String {
    text.lines().filter(|line| !line.starts_with("# (")).map(|line| format!("{line}\n")).collect()
}

/// Builds a program with many symbols, and returns its path.
pub fn build_program(scratch: &Scratch) -> Option<String> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/script/stacks/programs/known.c");
    let program = scratch.path("app");
    stdout_of(
        Command::new(ferf_testkit::tool("gcc")?).args(["-O2", "-static", "-o"]).arg(&program).arg(source),
    );
    Some(program.display().to_string())
}

/// Two events with call chains and branch stacks, from threads that come, go and change their names.
pub fn busy_machine(has_switches: bool) -> Option<(Scratch, Recording)> {
    let scratch = Scratch::new();
    let program = build_program(&scratch)?;
    let flags = SAMPLE_ID_ALL | if has_switches { CONTEXT_SWITCH } else { 0 };
    let cycles = Event { fields: CALLCHAIN | BRANCH_STACK, branch_filter: 8, flags, ..Event::default() };
    let mut r = new_recording(&[cycles.clone(), Event { name: "instructions", config: 1, ..cycles }]);
    r.feature(21, |f| f.u64(10_000).u64(610_000));
    r.comm(at(10, 1), "first").mmap(at(10, 2), [0x40_0000, 0x8_0000, 0], &program);
    r.mmap(at(10, 3), [0x7000_0000, 0x1_0000, 0x2000], "/made-up/libgone.so");
    let threads = [at(10, 0), At { tid: 11, ..at(10, 0) }, at(20, 0), at(30, 0)];
    r.fork(At { time: 4000, ..threads[1] }, at(10, 4)).fork(at(20, 5), at(10, 5)).comm(at(20, 6), "worker7");

    let random = &mut Random(7);
    let mut user = Vec::from_iter((0..24).map(|_| 0x40_1000 + random.below(0x6_0000)));
    user.extend([0x7000_0010, 0x7000_0420, 0x1234]);
    for time in 10..610 {
        let (event, cpu) = (random.below(4) as usize / 3, random.below(3) as u32);
        let at = At { event, cpu, time: time * 1000, ..threads[random.below(4) as usize] };
        match time {
            200 => r.comm(At { time: at.time, ..threads[0] }, "app"),
            609 => r.exit(At { time: at.time + 500, ..threads[2] }),
            _ if has_switches && time % 50 < 3 => r.sideband(14, u16::from(time % 100 > 50) << 13, at, |f| f),
            _ => &mut r,
        };
        // Outer frames vary least, so that stacks share their roots.
        let (kernel_depth, user_depth) = (random.below(7).saturating_sub(3), 1 + random.below(6));
        let mut chain = Vec::from_iter((kernel_depth > 0).then_some(CONTEXT_KERNEL));
        chain.extend(
            (1..=kernel_depth).rev().map(|depth| function(random.below(2 * depth)) + random.below(3)),
        );
        chain.push(CONTEXT_USER);
        chain
            .extend((1..=user_depth).rev().map(|depth| user[random.below((depth * depth).min(27)) as usize]));
        r.events[event].period = 1000 + random.below(100_000);
        r.sample(if kernel_depth > 0 { KERNEL } else { USER }, at, chain[1], |f| {
            (0..3).fold(f.counted(&chain).u64(3), |f, _| {
                let (from, to) = (random.below(9), [user[1], function(2)][random.below(2) as usize]);
                let flags = [(2, 2), (2, 0), (16, random.below(3)), (4, 1 + from % 6)];
                f.words(&[user[3 * from as usize], to]).bit_fields(&flags)
            })
        });
    }
    scratch.write("perf.data", r.file());
    write_kallsyms(&scratch, &["do_syscall", "sys_read", "vfs_read", "schedule", "sys_write", "copy"]);
    Some((scratch, r))
}
