//! The samples of whole workloads.

use ferf_testkit::recording::At;
use ferf_testkit::scratch::{Ran, squeezed};
use ferf_testkit::spe::{Operation, Truth, Workload, class};

use super::{SCRIPT, with_program};

const MEMORY_FIELDS: &str = "-F +addr,+data_src,+weight,+phys_addr";
const TRUTH_FIELDS: &str = "--itrace=M -F pid,tid,addr,weight,ip,phys_addr";

fn shapes() -> [Workload; 7] {
    let usual = Workload { operations: 3000, only_memory: false, ..Workload::default() };
    let per_thread = Workload { per_thread: true, contexts: false, ..usual };
    [
        usual,
        Workload { contexts: false, ..usual },
        Workload { timestamps: false, round: 3000, ..usual },
        Workload { queues: 1, round: 3000, ..usual },
        Workload { queues: 13, only_memory: true, ..usual },
        per_thread,
        Workload { timestamps: false, ..per_thread },
    ]
}

/// What `TRUTH_FIELDS` should print, sorted.
fn lines_of(truth: &[Truth]) -> Vec<String> {
    let line = |Truth { at, operation }: &Truth| {
        let Operation { pc, latency, address, physical_address, .. } = *operation;
        Some(format!("{}/{} {:x} {latency} {pc:x} {:x}", at.pid, at.tid, address?, physical_address?))
    };
    sorted(truth.iter().filter_map(line).collect())
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

/// Hides two of perf's accidents in a trace without times: the order of its queues, and the sample of nothing with which
/// it begins each.
fn settled(workload: &Workload, text: String) -> String {
    if workload.timestamps {
        return text;
    }
    let is_made_up =
        |line: &String| line.contains("instructions:") && line.contains(" 0 [unknown] ([unknown])");
    sorted(squeezed(&text).into_iter().filter(|line| !is_made_up(line)).collect()).join("\n")
}

#[track_caller]
fn assert_true(ran: Ran, truth: &[Truth], workload: &Workload) {
    assert!(sorted(squeezed(&ran.ok())) == lines_of(truth), "{workload:?}");
}

#[test]
fn perf_decodes_what_was_put_in() {
    let (Some(perf), Some((scratch, program))) = (ferf_testkit::perf(), with_program()) else { return };
    for workload in shapes() {
        let (recording, truth) = workload.generate(&program);
        scratch.write("perf.data", recording.file());
        assert_true(scratch.run(&perf, &format!("{SCRIPT} {TRUTH_FIELDS}")), &truth, &workload);
    }
    let (recording, truth) = Workload::default().generate(&program);
    scratch.write("perf.data", recording.file());
    let stamp = |Truth { at, .. }: &Truth| {
        format!("[{:03}] {}.{:09}:", at.cpu, at.time / 1_000_000_000, at.time % 1_000_000_000)
    };
    let stamps = squeezed(&scratch.run(&perf, &format!("{SCRIPT} --itrace=M --ns -F cpu,time")).ok());
    assert!(sorted(stamps) == sorted(truth.iter().map(stamp).collect()));
}

#[test]
fn every_shape_of_recording_prints_as_in_perf() {
    let (Some(perf), Some((scratch, program))) = (ferf_testkit::perf(), with_program()) else { return };
    for workload in shapes() {
        let (recording, _) = workload.generate(&program);
        scratch.write("perf.data", recording.file());
        let same = |line: &str| scratch.same_after(&perf, line, |text| settled(&workload, text));
        same(SCRIPT);
        let text = same(&format!("{SCRIPT} {MEMORY_FIELDS}"));
        assert!(text.contains("Peer"), "{workload:?}");
        for jobs in [1, 5] {
            assert!(scratch.ferf(&format!("{SCRIPT} {MEMORY_FIELDS} --jobs {jobs}")).ok() == text);
        }
        // From a pipe, perf forgets a thread at its exit, before it has decoded a trace without times.
        let mut recording = recording;
        recording.records.retain(|record| record[0] != 4 || workload.timestamps || !workload.per_thread);
        scratch.write("perf.data", recording.pipe());
        same(&format!("{SCRIPT} {MEMORY_FIELDS}"));
    }
}

#[test]
fn options_choose_samples_as_in_perf() {
    let (Some(perf), Some((scratch, program))) = (ferf_testkit::perf(), with_program()) else { return };
    scratch.write("perf.data", shapes()[0].generate(&program).0.file());
    for options in [
        "--itrace",
        "--itrace=i7i",
        // See `a_sample_counts_whatever_the_letters` for the period.
        "--itrace=fa -F -period",
        "--itrace=mtMi1i -F +period",
        "--itrace=b -F +flags,+addr,-period",
        "--itrace=bl -F ip,brstack",
        "--no-itrace --show-switch-events",
        "--show-switch-events --show-mmap-events --show-task-events --ns",
        "-C 1,3",
        "--tid 1002 --time 7.04005,7.0401",
        "-D",
    ] {
        // This core does not tell returns from other indirect branches, and perf takes them all for returns.
        let as_jumps = |text: String| text.replace("   return   ", "   jmp      ").replace("/RET/", "/IND/");
        assert!(!scratch.same_after(&perf, &format!("{SCRIPT} {options}"), as_jumps).is_empty(), "{options}");
    }
    scratch.ferf(&format!("{SCRIPT} --itrace=i100us")).assert_failed(255, &["i1i"]);
}

#[test]
fn a_sample_counts_whatever_the_letters() {
    let Some((scratch, program)) = with_program() else { return };
    scratch.write("perf.data", Workload::default().generate(&program).0.file());
    assert_eq!(squeezed(&scratch.ferf("script --itrace=M -F period").ok()), ["1"; 5000]);
}

#[test]
fn what_perf_cannot_decode_is_decoded_to_the_truth() {
    let Some((scratch, program)) = with_program() else { return };
    let per_thread = Workload { per_thread: true, ..Workload::default() };
    // With the second, a CPU's trace often runs out before its next buffer has come.
    let sparse = Workload { round: 5, operations: 500, ..Workload::default() };
    for workload in [per_thread, sparse, Workload { timestamps: false, ..per_thread }] {
        let (recording, truth) = workload.generate(&program);
        scratch.write("perf.data", recording.file());
        assert_true(scratch.ferf(&format!("{SCRIPT} {TRUTH_FIELDS}")), &truth, &workload);
        assert_true(
            scratch.ferf_fed(&format!("{SCRIPT} {TRUTH_FIELDS}"), &recording.pipe()),
            &truth,
            &workload,
        );
    }
}

#[test]
fn a_thread_that_switches_in_owns_the_records_that_follow() {
    let Some((scratch, program)) = with_program() else { return };
    let thread = |tid, tick: u64| At { event: 1, pid: 1000, tid, cpu: 0, time: 7_000_000_000 + 40 * tick };
    let mut recording =
        Workload::default().start(&program, &[1000, 1001].map(|tid| At { time: 0, ..thread(tid, 0) }));
    let mut trace = Vec::new();
    for (tid, tick) in [(1000, 10), (1001, 20)] {
        recording.sideband(14, 0, thread(tid, tick), |f| f).sideband(
            14,
            1 << 13,
            thread(tid, tick + 2),
            |f| f,
        );
        let operation =
            Operation { pc: 1, class: class::LOAD_STORE, timestamp: Some(tick + 1), ..Operation::default() };
        operation.encode(&mut trace);
    }
    scratch.write("perf.data", recording.trace_data(0, thread(1000, 30), 0, &trace).file());
    let ran = scratch.ferf("script --itrace=M -F tid");
    ran.assert_said(&["do not name their threads", "CONFIG_PID_IN_CONTEXTIDR"]);
    assert_eq!(squeezed(&ran.ok()), ["1000", "1001"]);
}

#[test]
fn records_of_one_time_come_in_the_order_of_their_queues() {
    let Some((scratch, program)) = with_program() else { return };
    let thread = At { pid: 1000, tid: 1000, ..At::default() };
    let mut recording = Workload::default().start(&program, &[thread]);
    for cpu in [2, 0, 1] {
        let mut trace = Vec::new();
        for tick in [5, 5, 6] {
            Operation { pc: tick, context: Some(1000), timestamp: Some(tick), ..Operation::default() }
                .encode(&mut trace);
        }
        recording.trace_data(cpu, At { cpu, ..thread }, 0, &trace);
    }
    scratch.write("perf.data", recording.file());
    let expected = ["0] 5", "0] 5", "1] 5", "1] 5", "2] 5", "2] 5", "0] 6", "1] 6", "2] 6"];
    assert_eq!(squeezed(&scratch.ferf("script -F cpu,ip").ok()), expected.map(|line| format!("[00{line}")));
}

#[test]
fn a_trace_without_times_has_one_instruction_for_each_record() {
    let Some((scratch, program)) = with_program() else { return };
    let (recording, truth) = shapes()[6].generate(&program);
    scratch.write("perf.data", recording.file());
    let expected = sorted(truth.iter().map(|truth| format!("{:x}", truth.operation.pc)).collect());
    assert!(sorted(squeezed(&scratch.ferf("script --itrace=i1i -F ip").ok())) == expected);
}

#[test]
fn flame_graphs_and_exports_see_the_samples() {
    let Some((scratch, program)) = with_program() else { return };
    scratch.write("perf.data", Workload::default().generate(&program).0.file());
    let folded = scratch.ferf("export --format folded -e memory -").ok();
    let weights = folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(weights.sum::<u64>(), 5000);
}

#[test]
fn every_shape_of_recording_has_perfs_memory_report() {
    let (Some(perf), Some((scratch, program))) = (ferf_testkit::perf(), with_program()) else { return };
    for workload in shapes() {
        // The last table is that of `instructions`, where perf counts its samples of nothing.
        let end =
            if workload.per_thread && !workload.timestamps { "of event 'instructions'" } else { "# (Tip:" };
        let tables = |text: String| text.rsplit_once(end).unwrap().0.rsplit_once('\n').unwrap().0.to_owned();
        // So few that no two accesses differ only in the bits by which perf does not tell entries apart.
        let (mut recording, _) = Workload { operations: 600, ..workload }.generate(&program);
        scratch.write("perf.data", recording.file());
        scratch.same_after(&perf, "mem report --stdio --kallsyms /dev/null", tables);
        // `-D` has no way to be kept from this machine's kernel.
        let of_the_program = |text: String| {
            settled(&workload, text.split_inclusive('\n').filter(|line| line.contains("/app:")).collect())
        };
        assert!(scratch.same_after(&perf, "mem report -D -x ,", of_the_program).contains("/app:"));

        recording.records.retain(|record| record[0] != 4);
        scratch.write("perf.data", recording.pipe());
        scratch.same_after(&perf, "mem report --stdio --kallsyms /dev/null", tables);
        scratch.same_after(&perf, "mem report -D -x ,", of_the_program);
    }
}

#[test]
fn annotate_counts_each_instructions_accesses() {
    let Some((scratch, program)) = with_program() else { return };
    let (recording, truth) = Workload::default().generate(&program);
    scratch.write("perf.data", recording.file());
    let (listing, mut total) = (scratch.ferf("annotate --stdio -n --itrace=M -d app").ok(), 0);
    let accesses: Vec<u64> =
        truth.iter().filter_map(|it| it.operation.address.and(Some(it.operation.pc))).collect();
    for (address, count) in ferf_testkit::instructions(&listing) {
        assert_eq!(count.parse(), Ok(accesses.iter().filter(|&&pc| pc == address).count()), "at {address:x}");
        total += count.parse::<usize>().unwrap();
    }
    assert_eq!(total, accesses.iter().filter(|&&pc| pc < 1 << 47).count());
    assert!(listing.contains("ldr"), "{listing}");
}
