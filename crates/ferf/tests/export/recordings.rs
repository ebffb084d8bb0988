//! The recordings that the tests export.

use std::path::{Path, PathBuf};

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Random, Scratch};
use ferf_testkit::{stdout_of, tool};

pub const ADDR: u64 = 1 << 3;
pub const KERNEL_START: u64 = 0xffff_ffff_8100_0000;
const FUNCTIONS: [&str; 5] = ["_text", "main", "parse", "malloc", "draw"];

pub fn with_stacks() -> Recording {
    Recording::new(&[Event { fields: CALLCHAIN, period: 10, name: "cycles", ..Event::default() }], false)
}

/// Seven samples whose costs are plain to see, in a kernel at `start`. Export it with `--kallsyms kallsyms`.
pub fn small_profile(start: u64, hostname: &str) -> Scratch {
    let address = |name| start + 0x100 * FUNCTIONS.iter().position(|&known| known == name).unwrap() as u64;
    let mut r = with_stacks();
    r.feature(3, |f| f.text(hostname)).kernel_mmap([start, 0x1000, start], "[kernel.kallsyms]_text");
    r.comm(at(7, 1), "app").comm(at(8, 1), "other");
    for (pid, cpu, milliseconds, offset, stack) in [
        (7, 0, 1000, 4, "main;parse;malloc"),
        (7, 0, 1100, 4, "main;parse;malloc"),
        (7, 1, 1200, 8, "main;parse;parse;parse;malloc"),
        (7, 0, 2000, 0, "main;parse;parse"),
        (7, 1, 2100, 0, "main;draw;malloc"),
        (8, 1, 2600, 0, "main;draw"),
        (8, 0, 3000, 0, "main"),
    ] {
        let chain = Vec::from_iter(
            [CONTEXT_KERNEL].into_iter().chain(stack.rsplit(';').map(|name| address(name) + offset)),
        );
        r.sample(KERNEL, At { cpu, ..at(pid, 1000 * milliseconds) }, chain[1], |f| f.counted(&chain));
    }
    let scratch = Scratch::with(&r);
    scratch.write("kallsyms", FUNCTIONS.map(|name| format!("{:x} T {name}\n", address(name))).concat());
    scratch
}

/// Threads that fork, exec, are renamed, switch, exit and come back, with samples in and out of mappings.
pub fn busy_machine(seed: u64, steps: u64) -> Recording {
    busy_machine_with_faults(seed, steps, 0)
}

/// perf loses the name that a thread gets after its first sample. So threads here have one from the start, or never.
fn is_nameless(thread: At) -> bool {
    thread.pid == 50
}

fn name<'r>(r: &'r mut Recording, thread: At, name: &str) -> &'r mut Recording {
    if is_nameless(thread) || thread.pid == 0 {
        r
    } else {
        r.sideband(3, 0, thread, |f| f.i32(thread.pid).i32(thread.tid).name(name))
    }
}

/// `fields` are more fields for the samples of its page faults.
pub fn busy_machine_with_faults(seed: u64, steps: u64, fields: u64) -> Recording {
    let faults =
        Event { name: "page-faults", kind: 1, config: 2, fields: CALLCHAIN | fields, ..Event::default() };
    let mut r = Recording::new(&[Event { fields: CALLCHAIN, ..Event::default() }, faults], false);
    let mut random = Random(seed);
    if seed.is_multiple_of(2) {
        r.comm(at(10, 0), "exec");
    }
    for (pid, tid) in (10..60).step_by(10).flat_map(|pid| (pid..pid + 3).map(move |tid| (pid, tid))) {
        name(&mut r, At { tid, ..at(pid, 1) }, "first");
    }
    for step in 0..steps {
        let mut task = || {
            let pid = 10 * random.below(6) as i32;
            let tid = if pid == 0 { 0 } else { pid + random.below(3) as i32 };
            At { tid, cpu: step as u32 % 2, ..at(pid, step + 1) }
        };
        let (own, other) = (task(), task());
        let mut address = || 0x10000 * random.below(4) + 16 * (1 + random.below(5));
        let chain = [CONTEXT_USER, address(), address(), address()];
        let switch = [0, 1 << 13, 3 << 13][random.below(3) as usize];
        match random.below(30) {
            0 if own.pid != own.tid => r.fork(own, at(own.pid, 0)),
            0 if own.pid != 0 && own.pid != other.pid && !is_nameless(own) && !is_nameless(other) => {
                let threads = [1, 2].map(|number| At { tid: own.pid + number, ..own });
                r.exit(threads[0])
                    .exit(threads[1])
                    .fork(own, other)
                    .fork(threads[0], own)
                    .fork(threads[1], own)
            }
            1 if own.pid == own.tid && seed.is_multiple_of(2) && !is_nameless(own) => {
                r.comm(own, &format!("exec{step}"))
            }
            2 | 3 => name(&mut r, own, &format!("name{step}")),
            4 if own.pid != own.tid => name(r.exit(own), own, "again"),
            5 | 6 => {
                r.mmap(own, [chain[1] & !0xffff, 0x1000, 0x3000], &format!("/absent/lib{}.so", step % 3))
            }
            7 | 8 => r.sideband(14, switch, own, |f| f),
            9 | 10 => r.sideband(15, switch, own, |f| f.i32(other.pid).i32(other.tid)),
            11 => r.round(),
            kind => {
                let at = At { event: usize::from(kind < 15), ..own };
                r.sample(USER, at, chain[1], |f| f.counted(&chain[..1 + step as usize % 4]))
            }
        };
    }
    r
}

/// A real program with inlined functions, recorded by perf. Root's has kernel frames.
pub fn real_program(call_graph: &str) -> Option<Scratch> {
    let (perf, compiler, scratch) = (ferf_testkit::perf()?, tool("gcc")?, Scratch::new());
    ferf_testkit::may_record()?;
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/export/busy.c");
    // perf has no inlined frames near the start of a file that can be loaded anywhere.
    stdout_of(scratch.command(compiler, "-O2 -g -static -fno-omit-frame-pointer -o app").arg(source));
    let pages = ferf_testkit::ring_pages(1024);
    let options = format!(
        "-q -e cpu-clock -c 250000 -m {pages} --switch-events --no-bpf-event --call-graph {call_graph}"
    );
    let chains = if ferf_testkit::is_root() { "" } else { "--user-callchains" };
    scratch.run(perf, &format!("record {options} {chains} -o perf.data ./app")).ok();
    Some(scratch)
}

/// The corpus, but for hardware traces, and files with any of `passed_over` in their names.
pub fn corpus(passed_over: &[&str]) -> Option<Vec<PathBuf>> {
    let entries =
        |folder: PathBuf| folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let is_wanted = |file: &PathBuf| {
        !["LICENSE", "intel_pt", "ubench"]
            .iter()
            .chain(passed_over)
            .any(|word| file.to_string_lossy().contains(word))
    };
    let files = Vec::from_iter(entries(ferf_testkit::corpus()?).flat_map(entries).filter(is_wanted));
    assert!(files.len() > 25);
    Some(files)
}
