//! What a trace does not state, and ferf works out by rules of its own: times, periods, IPC and the places of events.

use std::collections::BTreeSet;

use ferf_testkit::pt::{Plan, Timing, cycles_of};

use super::compare::{greatest_time_difference, time_of};
use super::*;

/// With the generator's clocks and `mtc_period=3`, rounded up.
const MTC_NANOSECONDS: u64 = 334;

fn hex(word: &str) -> u64 {
    u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap()
}

#[test]
fn times_never_fall_and_are_within_one_mtc_of_perfs() {
    const LINE: &str = "script --itrace=b --ns -F tid,time,ip";
    let with_cycles = Plan { timing: Timing::Cycles { threshold: 0 }, ..crowded() };
    let (Some(perf), Some(plain), Some(exact)) =
        (ferf_testkit::perf(), recorded(crowded()), recorded(with_cycles))
    else {
        return;
    };
    let [coarse, fine] = [&plain, &exact].map(|scratch| scratch.ferf(LINE).ok());
    let [coarse_times, mut fine_times] =
        [&coarse, &fine].map(|text| Vec::from_iter(text.lines().filter_map(time_of)));
    assert!(coarse_times.is_sorted() && fine_times.is_sorted());
    fine_times.dedup();
    assert!(fine_times.len() > coarse_times.len() / 10);
    assert!(greatest_time_difference([coarse.clone(), plain.run(perf, LINE).ok()]) <= MTC_NANOSECONDS);
    // Both recordings are of the same run at the same true times.
    assert!(greatest_time_difference([coarse, fine]) <= MTC_NANOSECONDS);
}

#[test]
fn equal_times_come_in_the_order_of_their_buffers() {
    // With a tick to each nanosecond, times that are printed alike are equal.
    let Some(scratch) = recorded(Plan { multiplier: 1 << 31, ..crowded() }) else { return };
    let text = scratch.ferf("script --itrace=b --ns -F cpu,time").ok();
    let places = Vec::from_iter(text.lines().map(|line| (time_of(line).unwrap(), line.contains("[001]"))));
    assert!(
        places.is_sorted() && places.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1)
    );
}

#[test]
fn a_period_of_time_samples_the_true_path_once_in_each_period() {
    let Some(run) = program() else { return };
    for plan in [usual(), Plan { processes: 1, ..cycle_accurate() }] {
        let scratch = recorded(on_one_cpu(plan)).unwrap();
        let branches = scratch.ferf("script --itrace=b --ns -F time").ok();
        for (period, nanoseconds) in [("i1us", 1000), ("i4800t", 2000)] {
            let line = format!("script --itrace={period} -F period,ip");
            let (text, mut done) = (scratch.ferf(&line).ok(), 0);
            for (period, ip) in text.lines().map(|line| line.trim().split_once(' ').unwrap()) {
                done += period.parse::<usize>().unwrap();
                assert_eq!(hex(ip.trim()), run.path[done - 1].0);
            }
            let periods =
                BTreeSet::from_iter(branches.lines().map(|line| time_of(line).unwrap() / nanoseconds));
            let (samples, periods) = (text.lines().count(), periods.len());
            assert!(
                samples > 20 && samples.abs_diff(periods) <= periods / 8,
                "{line}: {samples} in {periods}"
            );
        }
    }
}

#[test]
fn an_ipc_counts_the_instructions_and_cycles_since_the_last() {
    let plan = Plan { processes: 1, is_plain: true, ..on_one_cpu(cycle_accurate()) };
    let (Some(run), Some(scratch)) = (program(), recorded(plan)) else { return };
    // For each IPC, whether its cycles are the true ones.
    let judge = |itrace: &str| {
        let text = scratch.ferf(&format!("script --itrace={itrace} -F ip,ipc")).ok();
        let (mut verdicts, mut done) = (Vec::new(), 0);
        for (index, line) in text.lines().enumerate() {
            let Some((_, counts)) = line.split_once('(') else { continue };
            let (instructions, cycles) = counts.trim_end_matches([')', ' ']).split_once('/').unwrap();
            assert_eq!(instructions.parse(), Ok(index + 1 - done));
            let truth: u64 = run.path[done..=index].iter().map(|step| cycles_of(step.0)).sum();
            verdicts.push(cycles.parse() == Ok(truth));
            done = index + 1;
        }
        verdicts
    };
    // The others span a stay in the kernel, or an MTC that the generator writes within a TNT's branches.
    let exact = judge("i0ns");
    assert!(exact.len() > 1000 && exact.iter().filter(|&&is_true| is_true).count() > exact.len() * 9 / 10);
    assert!(judge("i0nsA").len() >= exact.len());

    let total: u64 = run.path.iter().map(|step| cycles_of(step.0)).sum();
    let periods = scratch.ferf("script --itrace=y100i -F period").ok();
    let sampled: u64 = periods.split_whitespace().map(|period| period.parse::<u64>().unwrap()).sum();
    assert!(sampled.abs_diff(total) < total / 4, "{sampled} against {total}");
}

#[test]
fn an_event_without_an_address_lies_where_the_path_has_got_to() {
    let (Some(run), Some(scratch)) = (program(), recorded(on_one_cpu(usual()))) else { return };
    let text = scratch.ferf("script --itrace=i0nswp -F event,ip,insn").ok();
    let lines = Vec::from_iter(text.lines().map(|line| line.trim().split_once(':').unwrap()));
    let (mut done, mut events) = (0, 0);
    for (index, &(event, rest)) in lines.iter().enumerate() {
        let place = rest.trim_start_matches("uh:").trim();
        if event == "instructions" {
            done += 1;
        } else if place != "0" {
            let (_, next) = lines[index..].iter().find(|line| line.0 == "instructions").unwrap();
            assert_eq!(place, next.trim_start_matches("uh:").trim());
            assert_eq!(hex(place.split(' ').next().unwrap()), run.path[done].0);
            events += usize::from(event == "cbr");
        }
    }
    assert!(events > 3);
    let starts = scratch.ferf("script --itrace=r -F flags,insnlen").ok();
    let starts = Vec::from_iter(starts.lines().filter(|line| line.contains("tr strt")));
    assert!(starts.len() > 10 && starts.iter().all(|line| line.ends_with("ilen: 0")));
}

#[test]
fn a_psb_tells_its_offset_in_what_the_core_wrote() {
    let Some(run) = program() else { return };
    for plan in [Plan { slice: 5000, ..on_one_cpu(usual()) }, snapshots(true)] {
        let made = plan.record(run);
        let trace = &made.traces[0];
        let truth = (0..trace.len()).filter(|&at| trace[at..].starts_with(&[2, 0x82].repeat(8)));
        let text = Scratch::with(&made.recording).ferf("script --itrace=p -F synth").ok();
        let offsets =
            text.lines().filter_map(|line| Some(hex(line.split_once("psb offs: ")?.1.trim()) as usize));
        assert_eq!(Vec::from_iter(offsets), Vec::from_iter(truth));
    }
}
