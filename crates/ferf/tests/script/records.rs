//! Every kind of record and every sample field, including those that this machine cannot record.

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Random, Scratch, squeezed};

pub const KERNEL_START: u64 = 0xffff_ffff_8100_0000;
const BPF: u64 = 0xffff_ffff_c000_0000;
const MODULE: u64 = 0xffff_ffff_a000_0000;
const KALLSYMS: &str = "ffffffff81000000 T _text\nffffffff81000100 T schedule\nffffffff81000200 t idle\n\
                        ffffffff81000400 T _etext\nffffffffa0000010 t send\t[e1000]\n";
const EVERY_FLAG: &str = "--show-task-events --show-mmap-events --show-switch-events --show-namespace-events \
                          --show-cgroup-events --show-lost-events --show-bpf-events --show-text-poke-events";

pub fn with_kernel(recording: &Recording) -> Scratch {
    let scratch = Scratch::with(recording);
    scratch.write("kallsyms", KALLSYMS);
    scratch
}

pub fn every_sideband(flags: u64, big_endian: bool) -> Recording {
    let mut r = Recording::new(&[Event { flags, read_format: 4, ..Event::default() }], big_endian);
    let t = |time| At { cpu: 3, ..at(7, time) };
    r.kernel_mmap([KERNEL_START, 0x400, KERNEL_START], "[kernel.kallsyms]_text");
    r.kernel_mmap([MODULE, 0x1000, 0], "/made-up/e1000.ko");
    r.fork(t(1), at(1, 0)).comm(t(2), "worker").mmap(t(3), [0x1000, 0x1000, 0], "/made-up/a");
    r.mmap_with_build_id(t(4), [0x2000, 0x1000, 0x3000], "/made-up/b", &[0xab; 20]);
    r.sideband(16, 0, t(5), |f| {
        f.i32(7).i32(7).u64(7).words(&[4, 11, 4, 12, 4, 13, 4, 14, 4, 15, 4, 16, 0, 0])
    });
    r.sideband(19, 0, t(6), |f| f.u64(42).name("/user.slice"));
    r.sideband(17, KERNEL, t(7), |f| f.u64(BPF).u32(0x80).u16(1).u16(0).name("bpf_prog_0123_filter"));
    r.sideband(18, KERNEL, t(8), |f| f.u16(1).u16(0).u32(9).words(if flags == 0 { &[0, 0] } else { &[0] }));
    r.sideband(20, KERNEL, t(9), |f| f.u64(KERNEL_START + 0x110).u16(2).u16(18).raw(&[0x90; 20]));
    r.sideband(14, 1 << 13 | 1 << 14, t(10), |f| f).sideband(15, 0, t(11), |f| f.i32(8).i32(9));
    r.sideband(2, 0, t(12), |f| f.u64(100).u64(5)).sideband(13, 0, t(13), |f| f.u64(6));
    r.sideband(5, 0, t(14), |f| f.words(&[14_000, 100, 101]))
        .sideband(6, 0, t(15), |f| f.words(&[15_000, 100, 101]));
    r.sideband(11, 0, t(16), |f| f.words(&[0, 0x40, 5])).sideband(12, 0, t(17), |f| f.i32(7).i32(7));
    r.sideband(21, 0, t(18), |f| f.u64(0x2a)).sideband(8, 0, t(19), |f| f.i32(7).i32(7).words(&[1234, 100]));
    for (ip, time) in [KERNEL_START + 0x120, MODULE + 0x18, BPF + 4].into_iter().zip(20..) {
        r.sample(KERNEL, t(time), ip, |f| f);
    }
    r.sideband(17, KERNEL, t(23), |f| f.u64(BPF).u32(0x80).u16(1).u16(1).name("bpf_prog_0123_filter"));
    r.sample(KERNEL, t(24), BPF + 4, |f| f).exit(t(25)).round();
    r
}

#[test]
fn each_sideband_flag_prints_as_in_perf() {
    let Some(perf) = ferf_testkit::perf() else { return };
    for (flags, big_endian) in [(SAMPLE_ID_ALL, false), (0, false), (SAMPLE_ID_ALL, true)] {
        let scratch = with_kernel(&every_sideband(flags, big_endian));
        for flag in EVERY_FLAG.split(' ').chain(["--show-round-events", EVERY_FLAG]) {
            // perf forgets to swap the protection of a big-endian mapping.
            let mask = |text: String| if big_endian { text.replace("---p", "r-xp") } else { text };
            let text =
                scratch.same_after(&perf, &format!("script --kallsyms kallsyms -F +misc,+pid {flag}"), mask);
            assert!(!text.contains("---p"));
            assert!(text.contains("PERF_RECORD_"), "{flag}");
        }
    }
}

#[test]
fn the_dump_of_each_sideband_record_is_perfs() {
    let Some(perf) = ferf_testkit::perf() else { return };
    for flags in [SAMPLE_ID_ALL, 0] {
        let scratch = with_kernel(&every_sideband(flags, false));
        for options in [
            "-D",
            "--dump-unsorted-raw-trace",
            "-D --show-task-events --show-lost-events --show-round-events",
        ] {
            scratch.same(&perf, &format!("script --kallsyms kallsyms {options}"));
        }
    }
}

#[test]
fn show_all_events_prints_every_record_once_in_time_order() {
    let mut recording = every_sideband(SAMPLE_ID_ALL, false);
    let count = recording.records.len();
    recording.records[2..count - 1].reverse();
    let text = with_kernel(&recording)
        .ferf("script --kallsyms kallsyms --show-all-events -F time,ip,sym,symoff,dso")
        .ok();
    let lines: Vec<String> = squeezed(&text)
        .into_iter()
        .filter(|line| line.starts_with(['0', 'P']) && !line.starts_with("0/"))
        .collect();
    assert_eq!(lines.len(), count);
    let timed: Vec<&String> = lines.iter().filter(|line| line.starts_with('0')).collect();
    assert!(timed.is_sorted_by_key(|line| &line[..8]), "{text}");
    for expected in [
        "PERF_RECORD_FINISHED_ROUND",
        &format!(
            "0.000004: PERF_RECORD_MMAP2 7/7: [0x2000(0x1000) @ 0x3000 <{}>]: r-xp /made-up/b",
            "ab".repeat(20)
        ),
        "0.000013: PERF_RECORD_LOST_SAMPLES lost 6",
        "0.000014: PERF_RECORD_THROTTLE id 100 stream_id 101",
        "0.000016: PERF_RECORD_AUX offset: 0 size: 0x40 flags: 0x5 [TP]",
        "0.000019: PERF_RECORD_READ 7/7 value 1234",
        "0.000020: ffffffff81000120 schedule+0x20 ([kernel.kallsyms])",
        "0.000021: ffffffffa0000018 send+0x8 ([e1000])",
        "0.000022: ffffffffc0000004 bpf_prog_0123_filter+0x4 (bpf_prog_0123_filter)",
        "0.000024: ffffffffc0000004 [unknown] ([unknown])",
    ] {
        assert!(lines.iter().any(|line| line == expected), "no `{expected}` in:\n{text}");
    }
}

#[test]
fn without_sample_id_all_cpu_and_time_are_zero_and_the_thread_is_the_records_own() {
    let text = Scratch::with(&every_sideband(0, false)).ferf("script --show-task-events -F +pid").ok();
    assert_eq!(squeezed(&text)[1], "worker 7/7 [000] 0.000000: PERF_RECORD_COMM exec: worker:7/7");
}

/// Raw events with every sample field but counters, which have a test of their own.
pub fn every_field(big_endian: bool) -> Recording {
    every_field_with_sources(big_endian, u64::MAX)
}

/// Only the bits of `mask` are set in the data sources.
pub fn every_field_with_sources(big_endian: bool, mask: u64) -> Recording {
    let fields = ((1 << 25) - 1) & !(1 << 4 | 1 << 6 | 1 << 9 | 1 << 14 | 1 << 20);
    let event = Event {
        name: "r1cd",
        kind: 4,
        config: 0x1cd,
        fields,
        branch_filter: 8 | 1 << 17,
        registers: 0x1_01c3,
        ..Event::default()
    };
    let mut r = Recording::new(&[event], big_endian);
    r.feature(29, |f| f.u32(1).u32(1).u64(1_700_000_000_123_456_789).u64(50_000));
    r.kernel_mmap([KERNEL_START, 0x400, KERNEL_START], "[kernel.kallsyms]_text");
    r.mmap(at(7, 0), [0x1000, 0x1000, 0x7000], "/made-up/a")
        .sideband(19, 0, at(7, 0), |f| f.u64(42).name("/user.slice"));
    let random = &mut Random(5);
    for time in 1..400 {
        // Hops above 4 and kinds of branch that the kernel lacks make perf read past its tables.
        let source = (random.below(1 << 30) | random.below(1 << 13) << 30)
            & (random.below(1 << 31) << 12 | random.below(1 << 12))
            | random.below(5) << 43;
        let source = source & mask;
        let bits = [1, 1, 1, 1, 16, 4, 2, 4]
            .map(|width| (width, random.below(1 << width.min(3)) + u64::from(width == 16)));
        r.sample(KERNEL, at(7, time), KERNEL_START + 0x210, |f| {
            let f = f.counted(&[CONTEXT_KERNEL, KERNEL_START + 0x210, CONTEXT_USER, 0x1010]).u32(4).u32(0);
            let f = f
                .u64(2)
                .u64(0)
                .words(&[0x1020, KERNEL_START + 0x104])
                .bit_fields(&bits)
                .words(&[0x9000, 0x1030, 0]);
            let f =
                f.u64(2).words(&[1, 2, 3, 4, 5, 6]).u64(0).u64(time | 3 << 32 | 4 << 48).u64(source).u64(9);
            f.u64(1).words(&[7, 8, 9, 10, 11, 12]).words(&[0xabc000, 41 + time % 2, 4096 << (time % 20), 0])
        });
    }
    r
}

#[test]
fn each_sample_field_prints_as_in_perf() {
    let Some(perf) = ferf_testkit::perf() else { return };
    for big_endian in [false, true] {
        let scratch = with_kernel(&every_field(big_endian));
        for options in [
            "",
            "-F +uregs,+cgroup,+tod,+misc --ns",
            // perf forgets to swap the mask of these.
            if big_endian { "" } else { "-F iregs" },
            "-F tod,brstack",
            "-F brstack,dso",
            "-F brstacksym,dso,dsoff",
            "-F brstackoff",
            "-F ip,sym,dso --stop-bt idle",
            "-F ip,dsoff -G --show-kernel-path",
            "-F ip,sym -S idle",
        ] {
            assert!(
                scratch
                    .same(&perf, &format!("script --kallsyms kallsyms --no-inline {options}"))
                    .lines()
                    .count()
                    >= 399
            );
        }
    }
    with_kernel(&every_field(false)).same(&perf, "script --kallsyms kallsyms -D --header -I");
}

#[test]
fn special_events_print_as_in_perf() {
    let Some(perf) = ferf_testkit::perf() else { return };
    let events = [
        Event { name: "branches", config: 4, period: 1, fields: 1 << 3, ..Event::default() },
        Event { name: "bpf-output", kind: 1, config: 10, fields: 1 << 10, ..Event::default() },
        Event { name: "offcpu-time", kind: 1, config: 10, fields: 1 << 10, ..Event::default() },
    ];
    let mut r = Recording::new(&events, false);
    r.mmap(at(7, 0), [0x1000, 0x1000, 0], "/made-up/a").sample(USER, at(7, 1), 0x1010, |f| f);
    for bytes in [b"hello, world\0\0\0\0\0\0\0\0", b"\x01\x02 binary\0 and more."] {
        r.sample(USER, At { event: 1, ..at(7, 2) }, 0x1010, |f| f.u32(20).raw(bytes));
    }
    r.sample(USER, At { event: 2, ..at(0, 3) }, 0, |f| {
        f.u32(52).i32(7).i32(7).u64(555).counted(&[CONTEXT_USER, 0x1040]).u64(0).u32(0)
    });
    let text = Scratch::with(&r).same(&perf, "script");
    assert!(
        text.contains(" => ")
            && text.contains("BPF string: \"hello, world\"")
            && text.contains("555 offcpu-time"),
        "{text}"
    );
}

#[test]
fn a_groups_counters_become_samples_of_their_steps() {
    let leader = Event { fields: 1 << 4, read_format: 1 | 4 | 8, ..Event::default() };
    let mut r = Recording::new(&[leader.clone(), Event { name: "instructions", config: 1, ..leader }], false);
    for (time, cycles, instructions) in [(1, 10, 7), (2, 25, 7), (3, 25, 7), (4, 26, 9)] {
        r.sample(USER, at(7, time), 0x10, |f| f.words(&[2, time, cycles, 100, instructions, 101]));
    }
    let scratch = Scratch::with(&r);
    let text = scratch.ferf("script -F period,event").ok();
    assert_eq!(
        squeezed(&text),
        ["10 cycles:", "7 instructions:", "15 cycles:", "1 cycles:", "2 instructions:"]
    );
    let Some(perf) = ferf_testkit::perf() else { return };
    scratch.same(&perf, "script -D");
}

#[test]
fn deferred_frames_join_their_samples() {
    const DEFERRED: u64 = -640i64 as u64;
    let mut r = Recording::new(
        &[Event { fields: CALLCHAIN, flags: SAMPLE_ID_ALL | 3 << 38, ..Event::default() }],
        false,
    );
    for (pid, time, cookie) in [(7, 1, 0xc1), (8, 2, 0xc2), (7, 3, 0xc1), (9, 4, 0xc3)] {
        r.sample(KERNEL, at(pid, time), 0xf0, |f| f.counted(&[CONTEXT_KERNEL, 0xf0, DEFERRED, cookie]));
    }
    r.sideband(22, USER, at(7, 5), |f| f.u64(0xc1).counted(&[0xa0, 0xb0]));
    r.sideband(22, USER, at(8, 6), |f| f.u64(0xc9).counted(&[0xa1]));
    let scratch = Scratch::with(&r);
    let text = scratch.ferf("script -F tid,ip").ok();
    assert_eq!(squeezed(&text).join(" "), "7 f0 a0 b0 7 f0 a0 b0 8 f0 c2 9 f0 c3");
    let Some(perf) = ferf_testkit::perf() else { return };
    for options in ["", "--no-merge-callchains", "-D"] {
        scratch.same(&perf, &format!("script {options}"));
    }
}

#[test]
fn lbr_call_stacks_are_stitched_beyond_the_hardwares_depth() {
    const SLOTS: u64 = 4;
    let event =
        Event { fields: CALLCHAIN | 1 << 11, branch_filter: 1 | 1 << 11 | 1 << 17, ..Event::default() };
    let mut r = Recording::new(&[event], false);
    r.feature(28, |f| f.u32(1).text("branches").text("4"));
    // One chain of calls grows and shrinks; the ring shows its newest entries.
    for (depth, time) in [3, 4, 6, 8, 9, 2, 5, 12, 15, 16, 15].into_iter().zip(1..) {
        let calls: Vec<u64> =
            (1..=depth).rev().take(SLOTS as usize).flat_map(|call| [call << 4, call << 8, 0]).collect();
        r.sample(KERNEL, at(7, time), 0xf0, |f| {
            f.counted(&[CONTEXT_KERNEL, 0xf0, CONTEXT_USER, 0xee])
                .u64(calls.len() as u64 / 3)
                .u64(depth % SLOTS)
                .words(&calls)
        });
    }
    let scratch = Scratch::with(&r);
    let stacks = |options: &str| {
        let text = scratch.ferf(&format!("script -F ip {options}")).ok();
        text.split("\n\n").map(|stack| squeezed(stack).join(" ")).collect::<Vec<_>>()
    };
    assert!(stacks("")[3].ends_with(" 80 70 60 50"));
    assert!(stacks("--stitch-lbr")[3].ends_with(" 80 70 60 50 40 30 20 10"));
    assert!(stacks("--stitch-lbr")[7].ends_with(" c0 b0 a0 90"));
    // Only the oldest call is in both samples, and perf leaves out its caller.
    assert!(stacks("--stitch-lbr")[6].ends_with(" 50 40 30 20 10"));
    let Some(perf) = ferf_testkit::perf() else { return };
    for options in ["", "-D"] {
        scratch.same(&perf, &format!("script {options}"));
    }
    let but_the_seventh = |text: String| {
        text.split_inclusive("\n\n")
            .enumerate()
            .filter(|(index, _)| *index != 6)
            .map(|(_, stack)| stack)
            .collect()
    };
    scratch.same_after(&perf, "script --stitch-lbr", but_the_seventh);
}
