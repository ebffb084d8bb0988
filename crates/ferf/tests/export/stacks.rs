//! Each sample's call path is the stack that `ferf script` prints.

use ferf_testkit::recording::*;
use ferf_testkit::scratch::Scratch;

use super::database::{Database, Sqlite};
use super::recordings::{KERNEL_START, busy_machine, corpus, real_program, small_profile, with_stacks};

/// Returns how many frames there were.
#[track_caller]
fn assert_same_stacks(scratch: &Scratch, options: &str) -> usize {
    let mut printed: Vec<Vec<String>> = Vec::new();
    for line in
        scratch.ferf(&format!("script -F tid,ip,sym {options}")).ok().lines().filter(|line| !line.is_empty())
    {
        match line.strip_prefix('\t').and_then(|frame| frame.trim_start().split_once(' ')) {
            Some((_, name)) => {
                let name = name.trim_end_matches(" (inlined)").replace("[unknown]", "unknown");
                printed.last_mut().unwrap().insert(0, name);
            }
            None => printed.push(Vec::new()),
        }
    }
    let exported = Sqlite::export(scratch, &format!("--tracepoints --keep-unmapped {options}"))
        .rows("SELECT stack FROM sample_stacks_view ORDER BY id");
    assert_eq!(printed.len(), exported.len(), "{options}");
    for (number, (printed, exported)) in printed.iter().zip(exported).enumerate() {
        // Of a sample with an empty chain, `script` prints no frame, and the export has the sampled address.
        let exported = if printed.is_empty() && !exported.contains(';') { "" } else { &exported };
        assert_eq!(printed.join(";"), exported, "sample {number} of {options}");
    }
    printed.iter().map(Vec::len).sum()
}

#[test]
fn call_paths_are_the_stacks_that_script_prints() {
    for call_graph in ["fp", "dwarf"] {
        let Some(scratch) = real_program(call_graph) else { return };
        let [all, real, few] = ["--inline", "--no-inline", "--no-inline --max-stack 2"]
            .map(|options| assert_same_stacks(&scratch, options));
        assert!(all > real && real > few && few > 0);
    }
}

#[test]
fn so_they_are_in_the_corpus() {
    let Some(files) = corpus(&[]) else { return };
    let scratch = Scratch::new();
    let frames = files.iter().map(|file| assert_same_stacks(&scratch, &format!("-f -i {}", file.display())));
    assert!(frames.sum::<usize>() > 10_000);
}

#[test]
fn any_number_of_jobs_and_a_pipe_give_the_same_rows() {
    let recording = busy_machine(8, 20_000);
    let scratch = Scratch::with(&recording);
    let dump = |database: Sqlite| {
        let tables = database.relations().into_iter().filter(|name| !name.ends_with("_view"));
        Vec::from_iter(tables.map(|table| database.rows(&format!("SELECT * FROM {table}"))))
    };
    let alone = dump(Sqlite::export(&scratch, "--jobs 1"));
    assert!(alone.concat().len() > 15_000);
    assert!(alone == dump(Sqlite::export(&scratch, "--jobs 7")));
    scratch.ferf_fed("export piped.db", &recording.pipe()).ok();
    assert!(alone == dump(Sqlite(scratch.path("piped.db"))));
}

#[test]
fn without_call_paths_costs_go_by_the_sampled_symbol() {
    let scratch = small_profile(KERNEL_START, "host");
    let database = Sqlite::export(&scratch, "--kallsyms kallsyms --no-call-paths");
    assert_eq!(database.rows("SELECT max(call_path_id) FROM samples"), ["0"]);
    let costs = database.rows("SELECT symbol, self_period, total_period FROM function_costs_view ORDER BY 1");
    assert_eq!(costs, ["draw|10|10", "main|10|10", "malloc|40|40", "parse|10|10"]);
}

#[test]
fn tracepoints_are_exported_by_default() {
    let mut r = Recording::new(&[Event { kind: 2, name: "sched:made_up", ..Event::default() }], false);
    r.sample(USER, at(7, 1), 0x10, |f| f);
    let scratch = Scratch::with(&r);
    let events = "SELECT event FROM samples_view WHERE id > 0";
    assert!(Sqlite::export(&scratch, "--no-tracepoints").rows(events).is_empty());
    assert_eq!(Sqlite::export(&scratch, "").rows(events), ["sched:made_up"]);
}

#[test]
fn a_frame_without_a_symbol_is_not_looked_up_by_its_virtual_address() {
    let Some(compiler) = ferf_testkit::tool("gcc") else { return };
    let scratch = Scratch::new();
    scratch.write("big.s", ".text\n.type big,@function\nbig: .skip 0x20000\n.size big, 0x20000\n");
    scratch.run(compiler, "-shared -nostdlib -o big.so big.s").ok();
    // The ELF header is mapped where, as an offset, `big` lies.
    let mut r = with_stacks();
    r.mmap(at(7, 1), [0x10000, 0x20000, 0], scratch.path("big.so").to_str().unwrap());
    r.sample(USER, at(7, 2), 0x20000, |f| f.counted(&[CONTEXT_USER, 0x20000, 0x10010]));
    scratch.write("perf.data", r.file());
    assert_eq!(Sqlite::export(&scratch, "").rows("SELECT stack FROM stacks_view"), ["unknown;big"]);

    let Some(perf) = ferf_testkit::perf() else { return };
    scratch.run(perf, "script -s export-to-sqlite.py perf.db all calls callchains").ok();
    let theirs = Sqlite(scratch.path("perf.db")).rows("SELECT symbol FROM call_paths_view WHERE id > 1");
    assert_eq!(theirs, ["big", "big"]);
}

#[test]
fn stacks_stay_right_when_there_are_too_many_addresses_to_remember() {
    let mut r = with_stacks();
    for sample in 0..3000 {
        let chain = Vec::from_iter((0..100).map(|depth| 1 + 100 * sample + depth));
        r.sample(USER, at(7, 1 + sample), 1, |f| f.counted(&chain));
        r.sample(USER, at(7, 1 + sample), 1, |f| f.counted(&[u64::from(u32::MAX)]));
    }
    let scratch = Scratch::with(&r);
    let leaves = Sqlite::export(&scratch, "--jobs 1 --keep-unmapped")
        .rows("SELECT path.ip FROM samples JOIN call_paths path ON path.id = call_path_id WHERE samples.id > 0 ORDER BY samples.id");
    let expected = (0..3000).flat_map(|sample| [1 + 100 * sample, u32::MAX]).map(|ip| ip.to_string());
    assert!(leaves == Vec::from_iter(expected));
}
