//! A damaged trace costs only its bad packets.

use ferf_testkit::recording::at;
use ferf_testkit::scratch::{Random, squeezed};
use ferf_testkit::spe::*;

use super::packets::recording_of;
use super::with_program;

fn load(number: u64) -> Vec<u8> {
    let (mut bytes, class) = (Vec::new(), class::LOAD_STORE);
    let (address, context, timestamp) = (Some(number), Some(1000), Some(number));
    Operation { pc: number, class, address, context, timestamp, ..Operation::default() }.encode(&mut bytes);
    bytes
}

#[test]
fn bad_packets_and_cut_records_are_counted() {
    let Some((scratch, program)) = with_program() else { return };
    let mut second = load(2);
    second.splice(9..9, [0xff, 0xfe]);
    let first_buffer = [load(1), second, load(3)[..14].to_vec()].concat();
    scratch.write("perf.data", recording_of(&program, NEOVERSE_V2, &[&first_buffer, &load(4)]).file());
    let ran = scratch.ferf("script -F event,ip,addr");
    ran.assert_said(&["2 bad packet(s) and 1 incomplete record(s)"]);
    let expected =
        [1, 2, 4].map(|number| [format!("memory: {number} {number}"), format!("instructions: 0 {number}")]);
    assert_eq!(squeezed(&ran.ok()), expected.concat());
}

#[test]
fn what_the_kernel_could_not_trace_is_reported() {
    const AUX: u32 = 11;
    let Some((scratch, program)) = with_program() else { return };
    let mut recording = recording_of(&program, NEOVERSE_V2, &[&load(1)]);
    scratch.write("perf.data", recording.sideband(AUX, 0, at(1000, 1), |f| f.words(&[0, 64, 0])).file());
    assert!(!scratch.ferf("script").stderr.contains("trace data"));
    for flags in [1, 1 | 4, 1 | 8, 8] {
        recording.sideband(AUX, 0, at(1000, 2), |f| f.words(&[0, 64, flags]));
    }
    scratch.write("perf.data", recording.file());
    for command in ["script", "report", "export --format folded -"] {
        let ran = scratch.ferf(command);
        ran.assert_said(&["was lost after 3 of 5", "has gaps in 1 of 5", "collided in 2 of 5"]);
        ran.ok();
    }
}

#[test]
fn each_overwritten_byte_costs_at_most_two_records() {
    let Some((scratch, program)) = with_program() else { return };
    let mut trace = Vec::from_iter((1..=3000).flat_map(load));
    let mut random = Random(5);
    for _ in 0..100 {
        let place = random.below(trace.len() as u64) as usize;
        trace[place] = random.below(256) as u8;
    }
    scratch.write("perf.data", recording_of(&program, NEOVERSE_V2, &[&trace]).file());
    let ran = scratch.ferf("script --itrace=M -F ip,addr");
    ran.assert_said(&["the Arm SPE trace is damaged"]);
    let lines = std::collections::HashSet::<String>::from_iter(squeezed(&ran.ok()));
    let whole = (1..=3000).filter(|number| lines.contains(&format!("{number:x} {number:x}"))).count();
    assert!((2800..3000).contains(&whole), "{whole}");
}

#[test]
fn a_description_that_is_cut_short_is_an_error() {
    let Some((scratch, program)) = with_program() else { return };
    for words in [&[2][..], &[2, 4, 10, 0], &[2, 99, 10, 1, 0, 0, 0, 0], &[2, 4, 10, u64::MAX, 0, 0, 0, 0]] {
        let mut recording = recording_of(&program, NEOVERSE_V2, &[&load(1)]);
        let place = recording.records.iter().position(|record| record[0] == 70).unwrap();
        recording.trace_info(4, words).records.swap_remove(place);
        scratch.write("perf.data", recording.file());
        scratch.ferf("script").assert_failed(255, &["perf.data", "description of the Arm SPE trace"]);
    }
}
