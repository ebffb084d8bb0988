//! Every packet, operation, event and data source, beside perf.

use ferf_testkit::recording::{At, Recording};
use ferf_testkit::scratch::{Random, squeezed};
use ferf_testkit::spe::*;

use super::{SCRIPT, with_program};

const THREAD: At = At { event: 0, pid: 1000, tid: 1000, cpu: 0, time: 0 };

pub fn recording_of(program: &Program, midr: u64, buffers: &[&[u8]]) -> Recording {
    let mut recording = Workload { midr, queues: 1, ..Workload::default() }.start(program, &[THREAD]);
    buffers.iter().for_each(|bytes| _ = recording.trace_data(0, THREAD, 0, bytes));
    recording
}

/// Each subclass of each class, and then loads and stores with each data source, all with events at random.
fn every_operation(with_calls: bool) -> Vec<u8> {
    let subclasses = (0..3).flat_map(|class| (0..=255).map(move |subclass| (class, subclass)));
    // perf's dump repeats its last text for a reserved kind of "other" operation.
    let subclasses = subclasses.filter(|&(class, subclass)| class != 0 || subclass < 8 || subclass & 9 == 8);
    let is_call_or_return =
        |class, subclass: u8| class == class::BRANCH && matches!(subclass >> 3 & 3, 1 | 2);
    let subclasses =
        subclasses.filter(|&(class, subclass)| with_calls || !is_call_or_return(class, subclass));
    // perf takes these for returns.
    let is_indirect_jump = |class, subclass: u8| {
        class == class::BRANCH && subclass & 2 != 0 && !is_call_or_return(class, subclass)
    };
    let subclasses = subclasses.filter(|&(class, subclass)| !is_indirect_jump(class, subclass));
    let accesses = (0..2000).map(|number| (class::LOAD_STORE, u8::from(number % 3 == 0)));
    let (mut random, mut trace) = (Random(3), Vec::new());
    for ((class, subclass), tick) in subclasses.chain(accesses).zip(1..) {
        let mut word = || random.below(1 << 31) << 33 | random.below(1 << 31);
        let operation = Operation {
            pc: 0x40_0000 + 4 * tick,
            context: Some(1000),
            class,
            subclass,
            events: word() & word() & [0xffff, 0x3ff_ffff, u64::MAX][tick as usize % 3],
            latency: word() as u16,
            address: Some(word()),
            physical_address: Some(word()),
            source: Some(word() as u16 % 21),
            target: Some(word()),
            previous_target: Some(word()).filter(|_| tick % 2 == 0),
            timestamp: Some(tick),
        };
        operation.encode(&mut trace);
    }
    trace
}

#[test]
fn each_core_has_its_data_sources() {
    let (Some(perf), Some((scratch, program))) = (ferf_testkit::perf(), with_program()) else { return };
    let trace = every_operation(false);
    let mut outputs = Vec::new();
    for midr in [NEOVERSE_N1, AMPERE_ONE, HISILICON_HIP12, 0x410f_d030] {
        scratch.write("perf.data", recording_of(&program, midr, &[&trace]).file());
        outputs
            .push(scratch.same(&perf, &format!("{SCRIPT} -F event,ip,addr,data_src,weight,phys_addr,flags")));
        scratch.same(&perf, &format!("{SCRIPT} -D"));
    }
    outputs.sort();
    outputs.dedup();
    assert_eq!(outputs.len(), 4);
}

#[test]
fn calls_and_returns_are_branches_and_not_accesses() {
    let (Some(perf), Some((scratch, program))) = (ferf_testkit::perf(), with_program()) else { return };
    let accesses = |with_calls| {
        scratch
            .write("perf.data", recording_of(&program, NEOVERSE_V2, &[&every_operation(with_calls)]).file());
        scratch.ferf("script --itrace=M -F ip").ok().lines().count()
    };
    assert_eq!(accesses(false), accesses(true));
    scratch.same(&perf, &format!("{SCRIPT} --itrace=b -F ip,addr,flags"));
    scratch.same(&perf, &format!("{SCRIPT} -D"));
    for letters in ["i1il", "i1il1"] {
        scratch.same(&perf, &format!("{SCRIPT} --itrace={letters} -F ip,brstack"));
    }
}

#[test]
fn an_indirect_jump_is_no_return() {
    let Some((scratch, program)) = with_program() else { return };
    let mut trace = Vec::new();
    // Indirect: of no stated kind, a call, a return, and neither.
    for subclass in [0x02, 0x0a, 0x12, 0x1a] {
        let (pc, target) = (0x40_0000, Some(0x40_1000));
        let timestamp = Some(subclass.into());
        Operation {
            pc,
            context: Some(1000),
            class: class::BRANCH,
            subclass,
            target,
            timestamp,
            ..Operation::default()
        }
        .encode(&mut trace);
    }
    scratch.write("perf.data", recording_of(&program, NEOVERSE_V2, &[&trace]).file());
    let printed = scratch.ferf("script --itrace=b -F flags").ok();
    assert_eq!(Vec::from_iter(printed.split_whitespace()), ["jmp", "call", "return", "jmp"]);
}

#[test]
fn the_first_version_of_the_description_is_read() {
    let (Some(perf), Some((scratch, program))) = (ferf_testkit::perf(), with_program()) else { return };
    let mut recording = recording_of(&program, NEOVERSE_N1, &[&every_operation(false)]);
    let place = recording.records.iter().position(|record| record[0] == 70).unwrap();
    recording.trace_info(4, &[10, 1]).records.swap_remove(place);
    scratch.write("perf.data", recording.file());
    assert!(scratch.same(&perf, &format!("{SCRIPT} -F data_src")).contains("Peer"));
    scratch.same(&perf, &format!("{SCRIPT} -D"));
}

#[test]
fn rare_and_bad_packets_are_dumped_as_in_perf() {
    let (Some(perf), Some((scratch, program))) = (ferf_testkit::perf(), with_program()) else { return };
    let payload = [8, 2, 3, 4, 5, 6, 7, 0x88];
    let mut trace = Vec::new();
    for header in 0..=255 {
        trace.extend([header].iter().chain(&payload).chain(&[0; 19]));
    }
    for headers in (0x20..0x24).flat_map(|first| [0x98, 0x9f, 0xb0, 0xb7, 0x71].map(|second| [first, second]))
    {
        trace.extend(headers.iter().chain(&payload));
    }
    trace.extend([0x20, 0, 0xff, 0x21, 0, 0xff, 0xff, 0xff, 0x22, 0]);
    trace.resize(trace.len().next_multiple_of(8) + 13, 0xff);
    trace.extend([0xb0, 1, 0x20]);
    scratch.write("perf.data", recording_of(&program, NEOVERSE_V2, &[&trace, &[]]).file());
    let dump = squeezed(&scratch.same(&perf, &format!("{SCRIPT} -D")));
    assert!(dump.iter().any(|line| line.ends_with("b0 Bad packet!")));
}
