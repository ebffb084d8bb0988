//! Both readers must find the path that the program took.

use ferf_testkit::pt::{FIRST_PID, Plan, Switches, Timing, libipt};

use super::compare::alike;
use super::*;

const INSTRUCTIONS: &str = "script --itrace=i0nse -F pid,ip";

/// The user-space addresses that each process is said to have run.
fn paths(text: &str, processes: usize) -> Vec<Vec<u64>> {
    let mut paths = vec![Vec::new(); processes];
    for line in text.lines().filter(|line| !line.contains("Overflow packet") && !line.contains("Lost trace"))
    {
        let (pid, rest) = line.trim().split_once(' ').unwrap();
        let ip =
            u64::from_str_radix(rest.rsplit(' ').next().unwrap(), 16).unwrap_or_else(|_| panic!("{line}"));
        if ip < 1 << 63 {
            paths[(pid.parse::<i32>().unwrap() - FIRST_PID) as usize].push(ip);
        }
    }
    paths
}

fn decodes_to_the_truth(plan: Plan) {
    let (Some(perf), Some(run), Some(scratch)) = (ferf_testkit::perf(), program(), recorded(plan)) else {
        return;
    };
    let truth: Vec<u64> = run.path.iter().map(|step| step.0).collect();
    assert!(truth.len() > 50_000);
    let text = alike(&scratch, &perf, &format!("{INSTRUCTIONS}{}", if plan.cpus == 0 { "" } else { ",cpu" }));
    for path in paths(&text, plan.processes) {
        let parting = path.iter().zip(&truth).position(|(decoded, taken)| decoded != taken);
        assert_eq!((parting, path.len()), (None, truth.len()), "{plan:?}");
    }
}

#[test]
fn per_cpu_traces_follow_their_threads() {
    decodes_to_the_truth(crowded());
}

#[test]
fn a_threads_own_switch_records_and_sched_switch_tell_the_same_threads() {
    const LINE: &str = "script --itrace=be -F hw:pid,cpu,time,ip";
    for (switches, traces_kernel) in
        [(Switches::Own, false), (Switches::Tracepoint, false), (Switches::Tracepoint, true)]
    {
        let plan = Plan { traces_kernel, slice: 5000, ..crowded() };
        let (Some(cpu_wide), Some(other)) = (recorded(plan), recorded(Plan { switches, ..plan })) else {
            return;
        };
        let expected = cpu_wide.ferf(LINE).ok();
        let line = &format!("{LINE} {}", if switches == Switches::Own { "" } else { "-F trace:" });
        assert!(expected.lines().count() > 30_000 && !expected.contains("error"));
        ferf_testkit::assert_same_text(expected.as_bytes(), other.ferf(line).ok().as_bytes(), line);
    }
}

/// With rare MTCs, a trace that starts again seems to do so before the record of the thread that comes in.
#[test]
fn a_thread_whose_trace_precedes_its_own_switch_record_has_all_its_instructions() {
    let Some(run) = program() else { return };
    for (mtc_shift, jobs) in [(5, 1), (5, 2), (6, 2)] {
        let plan = Plan { switches: Switches::Own, slice: 5000, mtc_shift, ..crowded() };
        let text = recorded(plan).unwrap().ferf(&format!("{INSTRUCTIONS} --jobs {jobs}")).ok();
        for path in paths(&text, plan.processes) {
            assert!(path.iter().eq(run.path.iter().map(|step| &step.0)), "{plan:?}");
        }
    }
}

#[test]
fn traces_inside_samples_give_the_path_and_the_stacks_of_the_whole() {
    let Some(run) = program() else { return };
    for timing in [Timing::Crystal, Timing::Tsc] {
        let plan = Plan {
            samples_interrupts: true,
            is_plain: true,
            sync_period: 512,
            timing,
            ..on_one_cpu(usual())
        };
        let sampled = recorded(Plan { aux_sample_size: Some(2048), ..plan }).unwrap();
        let path = &paths(&sampled.ferf(&format!("{INSTRUCTIONS} -F sw:")).ok(), 1)[0];
        assert!(path.len() > run.path.len() - 4000);
        assert!(path.iter().zip(&run.path).all(|(decoded, taken)| *decoded == taken.0));

        // Without MTCs, only a trace that ends at its sample tells that sample's stack.
        let whole = recorded(Plan { timing: Timing::Crystal, ..plan }).unwrap();
        let expected = whole.ferf("script --no-inline --itrace=GL4 -F ip,brstack").ok();
        assert!(expected.lines().count() > 200);
        for letters in ["GL4", "GL4Z"] {
            let text = sampled.ferf(&format!("script --no-inline --itrace={letters} -F ip,brstack")).ok();
            ferf_testkit::assert_same_text(expected.as_bytes(), text.as_bytes(), letters);
        }
    }
}

#[test]
fn per_thread_traces_with_and_without_times() {
    decodes_to_the_truth(per_thread());
    decodes_to_the_truth(timeless());
}

#[test]
fn long_tnts_deferred_tips_and_uncompressed_returns() {
    decodes_to_the_truth(Plan { overflows: false, ..atom() });
    decodes_to_the_truth(detailed());
}

#[test]
fn a_kernel_that_switches_threads_and_patches_itself() {
    decodes_to_the_truth(Plan { samples_interrupts: false, ..with_kernel() });
    let Some(scratch) = recorded(with_kernel()) else { return };
    let text = scratch.ferf("script --itrace=c -F addr,sym --show-text-poke-events").ok();
    let (before, after) = text.split_once("PERF_RECORD_TEXT_POKE").unwrap();
    assert!(before.contains("serve") && !before.contains("probe") && after.contains("probe"));
}

#[test]
fn snapshots_that_overlap_show_each_instruction_once() {
    decodes_to_the_truth(snapshots(true));
}

#[test]
fn a_thread_keeps_its_stack_when_it_moves_to_another_cpu() {
    let plan = Plan { slice: 5000, ..usual() };
    let (Some(moving), Some(staying)) = (recorded(plan), recorded(on_one_cpu(plan))) else { return };
    assert!(moving.ferf("script -C 1").ok().lines().count() > 100);
    for line in ["script --itrace=cr -F ip,callindent", "script --itrace=cri1ig -F hw:ip -S one_round"] {
        let [moved, stayed] = [&moving, &staying].map(|scratch| scratch.ferf(line).ok());
        assert!(moved.lines().count() > 100);
        ferf_testkit::assert_same_text(stayed.as_bytes(), moved.as_bytes(), line);
    }
}

/// A second judge of the generator.
#[test]
fn libipt_finds_the_same_path() {
    let (Some(run), scratch) = (program(), Scratch::new()) else { return };
    let made = Plan { cpus: 1, is_plain: true, ..usual() }.record(run);
    let Some((program, arguments)) = libipt(&scratch.path(""), "path", run, &made.traces[0]) else { return };
    let path = ferf_testkit::stdout_of(std::process::Command::new(program).args(arguments));
    let truth: String = run.path.iter().map(|step| format!("{:x}\n", step.0)).collect();
    ferf_testkit::assert_same_text(truth.as_bytes(), &path, "libipt's path");
}

#[test]
fn instructions_are_disassembled() {
    let Some(scratch) = recorded(usual()) else { return };
    let text = scratch.ferf("script --insn-trace=disasm -S main").ok();
    assert_eq!(text.lines().filter(|line| line.ends_with("\t\tnopl 0x7a7a(%rax)")).count(), 3);
    assert!(text.lines().last().unwrap().ends_with("\t\tret"));
}

/// The traces are long enough to be cut into pieces, and switch processes and mappings within those.
#[test]
fn any_number_of_jobs_prints_the_same() {
    let long = Plan { rounds: 600, slice: 1_500_000, calm: 100_000, sync_period: 4096, ..usual() };
    let shared = Plan { processes: 2, cpus: 1, rounds: 300, slice: 400_000, ..long };
    let plans = [
        long,
        shared,
        Plan { damage: Some(50_000), ..long },
        Plan { timing: Timing::Cycles { threshold: 0 }, ..shared },
        Plan { traces_kernel: true, processes: 3, cpus: 2, ..shared },
    ];
    for scratch in plans.into_iter().filter_map(recorded) {
        for line in [
            "script --itrace=i20usyge -F time,period,ip",
            "script --itrace=i4999il4 -F pid,ip,brstack",
            "script --itrace=cre -F pid,addr,ipc,callindent",
            "script --itrace=b -F pid,time,ip",
            "script --call-trace",
        ] {
            let [one, two, seven] = [1, 2, 7].map(|jobs| scratch.ferf(&format!("{line} --jobs {jobs}")).ok());
            assert!(one.len() > 5000 && one == two && one == seven, "{line}");
        }
    }
}

#[test]
fn annotate_counts_how_often_each_instruction_ran() {
    let (Some(run), Some(scratch)) = (program(), recorded(Plan { processes: 1, ..usual() })) else { return };
    let mut times = std::collections::HashMap::<u64, usize>::new();
    run.path.iter().for_each(|step| *times.entry(step.0).or_default() += 1);
    // A listing has the file's addresses, which share only their place in a page with the process's.
    let truth: Vec<_> = times.into_iter().map(|(address, count)| (address % 4096, count)).collect();
    let (listing, mut total) = (scratch.ferf("annotate --stdio -n --itrace=i1i").ok(), 0);
    for (address, count) in ferf_testkit::instructions(&listing) {
        let count = count.parse().unwrap();
        assert!(count == 0 || truth.contains(&(address % 4096, count)), "{count} at {address:x}");
        total += count;
    }
    assert!(total > run.path.len() / 10 * 9, "{total} of {}", run.path.len());
}
