//! Damage, missing code and wrong options.

use ferf_testkit::pt::Plan;

use crate::run::Random;
use crate::*;

#[test]
fn damage_gives_perfs_errors_and_decoding_goes_on() {
    let Some(perf) = ferf_testkit::perf() else { return };
    let Some(scratch) = recorded(usual()) else { return };
    // A byte that starts no packet, after every other PSB+.
    let mut bytes = std::fs::read(scratch.path("perf.data")).unwrap();
    let ends: Vec<usize> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&[2, 0x23, 0])).collect();
    ends.iter().skip(1).step_by(2).for_each(|&at| bytes[at + 2] = 0x05);
    scratch.write("perf.data", bytes);
    let text = scratch.same(&perf, "script --itrace=be");
    assert!(text.contains("code 3: Bad packet") && text.lines().last().unwrap().contains("_exit"));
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
fn missing_code_is_reported_as_by_perf() {
    let (Some(perf), Some(mut run)) = (ferf_testkit::perf(), program().cloned()) else { return };
    run.mappings
        .iter_mut()
        .filter(|(_, (_, path))| path.contains("libc"))
        .for_each(|(_, (_, path))| path.push('x'));
    run.mappings.retain(|(_, (_, path))| path != "[vdso]");
    let text = Scratch::with(&usual().record(&run).recording).same(&perf, "script --itrace=be");
    assert!(text.contains("code 5: Failed to get instruction") && text.contains("libc.so.6x"));
}

#[test]
fn wrong_letters_are_named() {
    let scratch = Scratch::new();
    scratch.ferf("script --itrace=bz").assert_failed(129, &["--itrace", "`z`"]);
    scratch.ferf("script --itrace=d").assert_failed(129, &["`d` is not supported"]);
    scratch.ferf("script --xed").assert_failed(129, &["--insn-trace=disasm"]);
}
