//! Where ferf departs from perf on purpose. `docs/reference/differences.md` names each of these tests.

use ferf_testkit::recording::*;
use ferf_testkit::scratch::{Scratch, squeezed};

use super::records::KERNEL_START;
use super::{corpus, forms};

fn plain() -> Recording {
    Recording::new(&[Event::default()], false)
}

fn in_corpus(name: &str) -> Option<String> {
    let file = corpus::recordings()?.into_iter().find(|file| file.to_string_lossy().contains(name)).unwrap();
    Some(format!("-f -i {}", file.display()))
}

#[test]
fn another_machines_kernel_and_vdso_get_no_names_from_this_one() {
    let mut r = plain();
    r.kernel_mmap([KERNEL_START, 1 << 24, KERNEL_START], "[kernel.kallsyms]_text").mmap(
        at(7, 0),
        [1 << 40, 0x2000, 0],
        "[vdso]",
    );
    for step in 0..512 {
        r.sample(KERNEL, at(7, 1), KERNEL_START + (step << 12), |f| f).sample(
            USER,
            at(7, 1),
            (1 << 40) + 16 * step,
            |f| f,
        );
    }
    let ran = Scratch::with(&r).ferf("script -F ip,sym");
    ran.assert_said(&["another kernel", "--kallsyms"]);
    assert_eq!(ran.ok().matches("[unknown]").count(), 1024);
}

#[test]
fn this_machines_vdso_keeps_its_names_under_symfs() {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let mut r = plain();
    r.feature(4, |f| f.text(release.trim())).feature(6, |f| f.text(std::env::consts::ARCH));
    r.mmap(at(7, 0), [1 << 40, 0x2000, 0], "[vdso]");
    for step in 0..2048 {
        r.sample(USER, at(7, 1), (1 << 40) + 4 * step, |f| f);
    }
    assert!(Scratch::with(&r).ferf("script -F ip,sym --symfs empty").ok().contains("clock_gettime"));
}

#[test]
fn cpus_that_this_machine_lacks_are_kept() {
    let mut r = plain();
    r.features.remove(&7);
    r.sample(USER, At { cpu: 4000, ..at(7, 1) }, 0x10, |f| f);
    let scratch = Scratch::new();
    assert_eq!(scratch.ferf_fed("script -F cpu", &r.pipe()).ok(), "[4000] \n");
    // perf 6.12 did not yet replace them.
    let (Some(older), Some(input)) = (ferf_testkit::perf_lts(), in_corpus("piped.hw_and_sw-3.4")) else {
        return;
    };
    assert!(scratch.same(&older, &format!("script -F cpu,time {input}")).contains("[003]"));
}

#[test]
fn recordings_of_older_versions_that_perf_refuses_are_read() {
    let scratch = Scratch::new();
    for (name, samples) in corpus::REFUSED_BY_PERF.into_iter().zip([700, 2]) {
        let Some(input) = in_corpus(name) else { return };
        let ran = scratch.ferf(&format!("script -F comm,time --kallsyms /dev/null {input}"));
        assert_eq!(ran.ok().lines().count(), samples, "{name}");
    }
}

#[test]
fn pmus_have_the_recordings_names() {
    let local = std::fs::read_dir("/sys/bus/event_source/devices").into_iter().flatten().flatten();
    let mut kinds = local
        .filter_map(|pmu| std::fs::read_to_string(pmu.path().join("type")).ok()?.trim().parse::<u32>().ok());
    let Some(kind) = kinds.find(|&kind| kind > 5).or_else(|| ferf_testkit::skip("a PMU in sysfs")) else {
        return;
    };
    let mut r = Recording::new(&[Event { kind, ..Event::default() }], false);
    r.feature(16, |f| f.u32(1).u32(kind).text("cs_etm")).round();
    assert!(Scratch::with(&r).ferf("evlist -v").ok().contains(&format!("type: {kind} (cs_etm),")));
}

#[test]
fn a_topology_with_tightly_packed_strings_is_read_whole() {
    let Some(input) = in_corpus("weight_struct") else { return };
    assert!(
        Scratch::new()
            .ferf(&format!("script --header-only -I {input}"))
            .ok()
            .contains("# CPU 1: Core ID 1, Socket ID 0\n")
    );
}

#[test]
fn buildid_list_reads_compressed_pipes_and_calls_the_vdso_by_its_name() {
    let mut r = forms::story(false);
    r.mmap(at(10, 70), [1 << 40, 0x2000, 0], "[vdso]").sample(USER, at(10, 80), 1 << 40, |f| f.counted(&[]));
    let text = Scratch::new().ferf_fed("buildid-list -i -", &r.compressed(83, 999).pipe()).ok();
    assert_eq!(squeezed(&text), ["/made-up/libc.so", "/made-up/plugin.so", "[vdso]"]);
}

#[test]
fn a_pipe_takes_the_same_field_options_as_a_file() {
    let mut r = Recording::new(
        &[Event { kind: 4321, ..Event::default() }, Event { kind: 1, ..Event::default() }],
        false,
    );
    r.mmap(at(7, 0), [0x1000, 0x1000, 0], "/made-up/a").sample(USER, at(7, 1), 0x1010, |f| f);
    let text = Scratch::new().ferf_fed("script -F ip,dsoff -F sw:", &r.pipe()).ok();
    assert_eq!(squeezed(&text), ["1010 (/made-up/a+0x10)"]);
}

#[test]
fn a_list_of_fields_with_bpf_output_replaces_the_defaults() {
    let mut r = Recording::new(&[Event { kind: 1, ..Event::default() }], false);
    r.sample(USER, at(7, 1), 0x1010, |f| f);
    assert_eq!(squeezed(&Scratch::with(&r).ferf("script -F tid,bpf-output").ok()), ["7"]);
}

#[test]
fn the_recording_says_which_pmus_count_raw_events() {
    const ADDR: u64 = 1 << 3;
    let mut r = Recording::new(&[Event { kind: 4321, fields: ADDR, ..Event::default() }], false);
    r.feature(16, |f| f.u32(1).u32(4321).text("cpu_atom")).sample(USER, at(7, 1), 0x1010, |f| f);
    assert_eq!(squeezed(&Scratch::with(&r).ferf("script -F raw:tid").ok()), ["7"]);
}

#[test]
fn a_symbol_that_looks_like_a_number_can_be_selected() {
    let mut r = plain();
    r.kernel_mmap([KERNEL_START, 0x400, KERNEL_START], "[kernel.kallsyms]_text");
    r.sample(KERNEL, at(7, 1), KERNEL_START + 0x10, |f| f).sample(
        KERNEL,
        at(7, 2),
        KERNEL_START + 0x110,
        |f| f,
    );
    let scratch = Scratch::with(&r);
    scratch.write("kallsyms", "ffffffff81000000 T _text\nffffffff81000100 T add\n");
    assert_eq!(
        squeezed(&scratch.ferf("script --kallsyms kallsyms -F ip,sym -S add").ok()),
        ["ffffffff81000110 add"]
    );
}

#[test]
fn an_open_end_stays_open_under_reltime() {
    let mut r = forms::story(false);
    r.feature(21, |f| f.u64(10_000).u64(60_000));
    assert_eq!(
        squeezed(&Scratch::with(&r).ferf("script -F tid --reltime --time 0.00003,").ok()),
        ["11", "10"]
    );
}

#[test]
fn shares_of_the_time_are_the_same_under_reltime() {
    let mut r = plain();
    r.feature(21, |f| f.u64(100_000).u64(130_000));
    for (tid, time) in [(1, 100), (2, 110), (3, 120), (4, 130)] {
        r.sample(USER, at(tid, time), 0x10, |f| f);
    }
    assert_eq!(squeezed(&Scratch::with(&r).ferf("script -F tid --reltime --time 50%/2").ok()), ["3", "4"]);
}

#[test]
fn branch_offsets_are_file_offsets_even_when_the_file_is_at_hand() {
    let mut r = Recording::new(&[Event { fields: 1 << 11, branch_filter: 8, ..Event::default() }], false);
    r.mmap(at(7, 0), [0x10_0000, 0x1000, 0x2000], crate::FERF);
    r.sample(USER, at(7, 1), 0x10_0010, |f| f.u64(1).words(&[0x10_0020, 0x10_0030, 0]));
    assert!(Scratch::with(&r).ferf("script -F ip,sym,brstackoff").ok().contains(" 0x2020/0x2030/"));
}

#[test]
fn evlist_reads_a_pipe_up_to_its_first_sample() {
    let Some(input) = in_corpus("no_attr_ids") else { return };
    assert_eq!(Scratch::new().ferf(&format!("evlist {input}")).ok(), "cycles:H\n");
}

#[test]
fn a_big_endian_dump_shows_the_bytes_of_the_file() {
    assert!(
        Scratch::with(&forms::story(true))
            .ferf("script -D")
            .ok()
            .contains(".  0000:  00 00 00 44 00 00 00 08 ")
    );
}

#[test]
fn a_binary_of_another_build_is_not_used_and_the_user_is_told_once() {
    let mut r = plain();
    for pid in [7, 8] {
        r.mmap_with_build_id(at(pid, 0), [0, 1 << 30, 0], crate::FERF, &[0xab; 20]);
        for step in 1..200 {
            r.sample(USER, at(pid, step), step << 14, |f| f);
        }
    }
    let ran = Scratch::with(&r).ferf("script -F ip,sym");
    assert_eq!(ran.stderr.matches("is not the file that was recorded").count(), 1, "{}", ran.stderr);
    assert_eq!(ran.ok().matches("[unknown]").count(), 398);
}

#[test]
fn every_test_that_the_docs_name_exists() {
    fn sources(folder: &std::path::Path) -> String {
        let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        entries
            .map(|path| {
                if path.is_dir() { sources(&path) } else { std::fs::read_to_string(path).unwrap_or_default() }
            })
            .collect()
    }
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let (code, page) = (
        sources(&root.join("crates")),
        std::fs::read_to_string(root.join("docs/reference/differences.md")).unwrap(),
    );
    let rows: Vec<&str> = page
        .lines()
        .filter(|line| line.starts_with("| ") && !line.starts_with("| Where") && !line.starts_with("| -"))
        .collect();
    assert!(rows.len() > 10);
    for row in rows {
        let tests = row.trim_end_matches([' ', '|']).rsplit('|').next().unwrap();
        let mut names = tests.split('`').skip(1).step_by(2).map(|name| name.rsplit(':').next().unwrap());
        assert!(names.any(|name| code.contains(&format!("fn {name}("))), "no test holds: {row}");
    }
}

#[test]
fn switch_off_works_alone() {
    let mut r =
        Recording::new(&[Event::default(), Event { name: "stop", config: 1, ..Event::default() }], false);
    for (ip, event) in [(1, 0), (2, 1), (3, 0)] {
        r.sample(USER, At { event, ..at(7, ip) }, ip, |f| f);
    }
    assert_eq!(squeezed(&Scratch::with(&r).ferf("script -F ip --switch-off stop").ok()), ["1"]);
}

#[test]
fn misc_has_one_letter_for_the_level() {
    const HYPERVISOR: u16 = 3;
    let mut r = Recording::new(&[Event::default()], false);
    for mode in [KERNEL, USER, HYPERVISOR] {
        r.sample(mode, at(7, 1), 1, |f| f);
    }
    assert_eq!(squeezed(&Scratch::with(&r).ferf("script -F misc").ok()), ["K", "U", "H"]);
}
