//! `ferf mem report`, on sampled loads and stores.

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Random, Scratch, squeezed};

use crate::report::against_perf::same;
use crate::report::profiles::{build_program, function, new_recording, with_kernel, without_tip};

/// The data address, the data source, the physical address, its page size and three weights.
const FIELDS: u64 = 1 << 3 | 1 << 15 | 1 << 19 | 1 << 22 | 1 << 24;
const LOAD: u64 = 2;
const STORE: u64 = 4;
const HIT: u64 = 2 << 5;
const L1: u64 = HIT | 8 << 5 | 1 << 33;
const L3: u64 = HIT | 0x40 << 5 | 3 << 33;
const RAM: u64 = HIT | 0x80 << 5 | 13 << 33;
const MODIFIED_ELSEWHERE: u64 = 0x10 << 19;

fn recording() -> Recording {
    new_recording(&[Event { name: "mem-loads", fields: FIELDS, ..Event::default() }])
}

fn access(r: &mut Recording, at: At, ip: u64, address: u64, source: u64, weights: u64) {
    r.record(9, if ip >> 63 == 1 { KERNEL } else { USER }, |f| {
        let f = f.u64(100).u64(ip).i32(at.pid).i32(at.tid).u64(at.time).u64(address).u64(at.cpu.into());
        f.words(&[1000, weights, source, address & 0xf_ffff, 4096 << (9 * (address >> 12 & 1))])
    });
}

#[test]
fn columns_and_dumps_are_perfs() {
    let (Some(perf), scratch) = (ferf_testkit::perf(), Scratch::new()) else { return };
    let Some(program) = build_program(&scratch) else { return };
    let (mut r, random) = (recording(), &mut Random(3));
    r.comm(at(7, 1), "app").mmap(at(7, 1), [0x40_0000, 0x10_0000, 0], &program);
    let code = Vec::from_iter((0..6).map(|_| 0x40_1000 + random.below(0x6_0000)));
    let data = Vec::from_iter((0..30).map(|_| 0x48_0000 + random.below(0x8_8000)));
    let sources =
        [LOAD | L1 | 0x0a << 26, LOAD | L3 | MODIFIED_ELSEWHERE | 2 << 24, LOAD | RAM | 2 << 40, STORE | HIT];
    for time in 2..400 {
        let (ip, address) = (code[random.below(6) as usize], data[random.below(30) as usize]);
        let weights = (10 * random.below(3)) | random.below(2) << 32 | random.below(2) << 48;
        access(
            &mut r,
            At { cpu: time as u32 % 2, ..at(7, time) },
            ip,
            address,
            sources[random.below(4) as usize],
            weights,
        );
    }
    scratch.write("perf.data", r.file());
    for options in [
        "report --stdio",
        "-t store report --stdio",
        "-p report --stdio --data-page-size",
        "report --stdio -s mem,snoop -x ,",
        "report --stdio -s weight,ins_lat,symbol_iaddr",
        "report --stdio -s symbol_daddr --percent-limit 1",
        "report --stdio -F overhead,weight1,op,cache,memory,snoop,dtlb,dso",
        "report -D",
        "report -D -x , -p --data-page-size -U",
    ] {
        assert!(same(&scratch, &perf, &format!("mem {options}")).lines().count() > 12, "{options}");
    }
    same(&scratch, &perf, "report --stdio --mem-mode -C 1");
    // perf's `mem report` heeds -U only with -D.
    let resolved = same(&scratch, &perf, "report --stdio --mem-mode -n -U");
    assert_eq!(scratch.ferf("mem report -U").ok(), resolved);
}

#[test]
fn the_corpus_is_reported_as_by_perf() {
    let (Some(perf), Some(corpus)) = (ferf_testkit::perf(), ferf_testkit::corpus()) else { return };
    let input = format!("-f -i {}", corpus.join("quipper/perf.data.weight_struct").display());
    let scratch = Scratch::new();
    same(&scratch, &perf, &format!("mem report --stdio --kallsyms /dev/null {input}"));
    // With -D, perf cannot be kept from naming that machine's kernel addresses from this one's.
    scratch.same_after(&perf, &format!("mem report -D {input}"), |text| {
        without_tip(crate::report::against_perf::without_mistakes(text))
            .lines()
            .map(|line| line.split("kallsyms]:").next().unwrap().to_owned() + "\n")
            .collect()
    });
}

#[test]
fn levels_that_differ_only_in_their_number_stay_apart() {
    let mut r = recording();
    for (time, source) in [(1, HIT | 1 << 33), (2, HIT | 1 << 33), (3, HIT | 9 << 33)] {
        access(&mut r, At { cpu: time as u32, ..at(7, time) }, 0x10, 0x20, LOAD | source, 1);
    }
    let scratch = Scratch::with(&r);
    assert_eq!(squeezed(&scratch.ferf("mem report -q -s mem").ok()), ["66.67% 2 L1 hit", "33.33% 1 CXL hit"]);
    assert_eq!(scratch.ferf("mem report -D -C 2").ok().lines().count(), 2);
}

#[test]
fn the_summary_has_levels_percentiles_and_contended_lines() {
    let mut r = recording();
    let thread = |tid| At { tid, ..at(7, 1) };
    (1..=100).for_each(|latency| {
        access(&mut r, thread(7), function(0), 0x5000 + 64 * latency, LOAD | L1, latency)
    });
    // Two threads in different parts of one line, and a third that only reads a line with the first.
    (0..10).for_each(|_| access(&mut r, thread(7), function(1), 0x1008, LOAD | L3 | MODIFIED_ELSEWHERE, 505));
    (0..5).for_each(|_| access(&mut r, thread(8), function(2), 0x1030, STORE | L1, 0));
    access(&mut r, thread(9), function(0), 0x5040, LOAD | RAM, 0);
    // The same address in another process is another line.
    access(&mut r, at(20, 1), function(2), 0x5080, STORE | L1, 0);
    let scratch = with_kernel(&r, &["scan", "poll", "bump"]);
    let expected = [
        "Sampled 111 loads and 6 stores. Latencies are in cycles.",
        "Loads served from Loads Share Waiting p50 p90 p99 max",
        "RAM hit 1 0.9% 0.0% 0 0 0 0",
        "L1 hit 100 90.1% 50.0% 50 90 99 100",
        "L3 hit 10 9.0% 50.0% 505 505 505 505",
        "All 111 100.0% 100.0% 55 99 505 505",
        "Contended cache lines (1 of 1), and the code that touches them",
        "Snooped Loads Stores Latency",
        "10 10 5 336 0x1000, 2 threads",
        "10 10 0 505 poll at +8",
        "0 0 5 0 bump at +48",
    ];
    assert_eq!(squeezed(&scratch.ferf("mem report --summary --kallsyms kallsyms").ok()), expected);

    let mut plain = new_recording(&[Event::default()]);
    plain.sample(USER, at(7, 1), 0x10, |f| f);
    Scratch::with(&plain).ferf("mem report --summary").assert_failed(255, &["perf.data", "ferf mem record"]);
}
