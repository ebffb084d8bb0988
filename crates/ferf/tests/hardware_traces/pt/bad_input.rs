//! Damage, missing code and wrong options.

use ferf_testkit::pt::Plan;
use ferf_testkit::scratch::Random;

use super::compare::comparable;
use super::*;

const BRANCHES: &str = "script --itrace=be -F ip,addr";

/// Whatever is shown of a damaged trace must have run, in that order. Returns how many branches that is.
#[track_caller]
fn assert_part_of(whole: &str, damaged: &str) -> usize {
    let is_branch = |line: &&str| !line.contains("trace error") && !line.trim().starts_with("0 ");
    let mut rest = whole.lines();
    let branches = damaged.lines().filter(is_branch);
    branches.inspect(|branch| assert!(rest.any(|line| line == *branch), "{branch}")).count()
}

fn psbs_in(bytes: &[u8]) -> Vec<usize> {
    let psb = [2, 0x82].repeat(8);
    (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&psb)).collect()
}

/// Up to the address in its first error, the text must be perf's.
#[track_caller]
fn same_up_to_an_error(scratch: &Scratch, perf: &std::path::Path) -> String {
    scratch.same_after(perf, "script --itrace=be", |text| {
        let error = text.find("trace error type").unwrap();
        comparable(text[..error + text[error..].find(" ip ").unwrap()].to_owned())
    })
}

#[test]
fn each_bad_packet_is_one_error_and_decoding_goes_on_at_the_next_psb() {
    let Some(perf) = ferf_testkit::perf() else { return };
    let Some(scratch) = recorded(Plan { sync_period: 1024, ..on_one_cpu(usual()) }) else { return };
    let whole = scratch.ferf(BRANCHES).ok();
    // A byte that starts no packet, after every other PSB+.
    let mut bytes = std::fs::read(scratch.path("perf.data")).unwrap();
    let end_after = |psb: usize| (psb..).find(|&at| bytes[at..].starts_with(&[2, 0x23, 0])).unwrap();
    let ends = Vec::from_iter(psbs_in(&bytes).into_iter().map(end_after));
    let damaged = ends[..ends.len() - 1].iter().skip(1).step_by(2).map(|&at| bytes[at + 2] = 0x05).count();
    scratch.write("perf.data", bytes);
    let text = same_up_to_an_error(&scratch, &perf);
    assert_eq!(
        [text.matches("trace error").count(), text.matches("code 3: Bad packet").count()],
        [damaged; 2]
    );
    assert!(text.lines().last().unwrap().contains("_exit"));
    assert!(assert_part_of(&whole, &scratch.ferf(BRANCHES).ok()) > whole.lines().count() / 3);
}

#[test]
fn random_damage_never_ends_the_run() {
    for seed in 0..12 {
        let plan = [usual(), cycle_accurate(), atom(), with_kernel()][seed as usize % 4];
        let Some(scratch) = recorded(Plan { damage: Some(20 << (seed / 4 * 2)), seed, ..plan }) else {
            return;
        };
        let ran = scratch.ferf("script --itrace=i1usybxwpIge -F ip,flags,ipc,synth");
        ran.assert_said(&["instruction trace errors"]);
        assert!(ran.ok().contains("instruction trace error type 1"));
    }
}

#[test]
fn a_trace_in_which_decoding_cannot_start_says_so() {
    let Some(scratch) = recorded(usual()) else { return };
    for line in ["script", "script --time 1,2"] {
        assert!(!scratch.ferf(line).stderr.contains("PSB"), "{line}");
    }
    let mut bytes = std::fs::read(scratch.path("perf.data")).unwrap();
    psbs_in(&bytes).into_iter().for_each(|at| bytes[at] = 0);
    scratch.write("perf.data", bytes);
    scratch.ferf("script").assert_said(&["has no PSB", "psb_period"]);
}

#[test]
fn a_damaged_description_is_an_error_or_decodes() {
    let (Some(run), mut random) = (program(), Random(3)) else { return };
    let (recording, scratch) = (cycle_accurate().record(run).recording, Scratch::new());
    let mut refusals = 0;
    for word in 0..18 {
        let mut damaged = recording.clone();
        let value = [0, u64::MAX, random.below(1 << 31) << 20][word % 3];
        damaged.records[1][16 + 8 * word..][..8].copy_from_slice(&value.to_le_bytes());
        scratch.write("perf.data", damaged.file());
        let ran = scratch.ferf("script --itrace=i10usyp -F ip");
        if ran.status != Some(0) {
            ran.assert_said(&["perf.data", "the description of the Intel PT trace"]);
            refusals += 1;
        }
    }
    assert_eq!(refusals, 2);
}

#[test]
fn missing_code_is_reported_and_the_rest_is_decoded() {
    let (Some(perf), Some(mut run)) = (ferf_testkit::perf(), program().cloned()) else { return };
    let plan = on_one_cpu(usual());
    let whole = Scratch::with(&plan.record(&run).recording).ferf(BRANCHES).ok();
    run.mappings
        .iter_mut()
        .filter(|(_, (_, path))| path.contains("libc"))
        .for_each(|(_, (_, path))| path.push('x'));
    run.mappings.retain(|(_, (_, path))| path != "[vdso]");
    let scratch = Scratch::with(&plan.record(&run).recording);
    let text = same_up_to_an_error(&scratch, &perf);
    assert!(text.contains("code 5: Failed to get instruction") && text.contains("libc.so.6x"));
    // The C library calls `compare`, and no PSB need lie between.
    assert!(text.lines().any(|line| line.contains(" 0 [unknown]") && line.contains(" compare+0x0")));
    assert!(assert_part_of(&whole, &scratch.ferf(BRANCHES).ok()) > whole.lines().count() / 2);
}

#[test]
fn wrong_letters_are_named() {
    let scratch = Scratch::new();
    scratch.ferf("script --itrace=bz").assert_failed(129, &["--itrace", "`z`"]);
    scratch.ferf("script --itrace=d").assert_failed(129, &["`d` is not supported"]);
    scratch.ferf("script --xed").assert_failed(129, &["--insn-trace=disasm"]);
}
