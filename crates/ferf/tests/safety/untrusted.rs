//! Recordings that name what they should not.

use std::time::{Duration, Instant};

use ferf_testkit::recording::*;
use ferf_testkit::scratch::Scratch;

use crate::FERF;

const USE_CLOCKID: u64 = 1 << 25;

#[test]
fn no_command_waits_for_a_fifo_or_a_device_that_is_named_as_a_binary() {
    let scratch = Scratch::new();
    std::fs::create_dir_all(scratch.path("run/kcore_dir")).unwrap();
    scratch
        .run(
            "mkfifo",
            "fifo jit-7.dump module.ko run/kcore_dir/kallsyms run/kcore_dir/kcore run/kcore_dir/modules",
        )
        .ok();
    let named = |name: &str| scratch.path(name).display().to_string();
    let mut r = Recording::new(&[Event { fields: CALLCHAIN, ..Event::default() }], false);
    r.kernel_mmap([1 << 63, 0x1000, 1 << 63], "[kernel.kallsyms]_text")
        .kernel_mmap([3 << 62, 0x1000, 0], &named("module.ko"));
    for (path, start) in
        [named("fifo"), named("jit-7.dump"), "/dev/zero".into(), "/dev/stdin".into()].iter().zip(1u64..)
    {
        let chain = [CONTEXT_KERNEL, 1 << 63, 3 << 62, CONTEXT_USER, start << 12];
        r.mmap(at(7, 1), [start << 12, 0x1000, 0], path)
            .sample(USER, at(7, 2), start << 12, |f| f.counted(&chain));
    }
    scratch.write("run/data", r.file());

    for line in [
        "script -F +srcline,+srccode,+insn",
        "report -s srcline",
        "flamegraph -o out.html",
        "export out.db",
        "buildid-list",
        "inject --jit -o out.data",
        "archive -o out.bundle",
    ] {
        let mut command = scratch.command(FERF, &format!("{line} -i run"));
        let mut child = command
            .stdin(std::process::Stdio::piped())
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        let start = Instant::now();
        let status = loop {
            if start.elapsed() > Duration::from_secs(60) {
                child.kill().unwrap();
            }
            match child.try_wait().unwrap() {
                Some(status) => break status,
                None => std::thread::sleep(Duration::from_millis(5)),
            }
        };
        assert!(status.success(), "{line}: {status}");
    }
}

#[test]
fn what_is_past_a_limit_is_refused_within_a_memory_cap() {
    let scratch = Scratch::new();
    let plain = || Recording::new(&[Event::default()], false);
    let mut events = plain().pipe();
    let attr = Fields::default().u32(64).u16(0).u16(72).u32(0).u32(64).raw(&[0; 56]).bytes;
    events.extend(attr.repeat(1 << 16));
    let payload = plain().record(71, 0, |f| f.words(&[1 << 40, 0, 0, 0, 0])).pipe();
    let chain = Recording::new(&[Event { fields: CALLCHAIN, ..Event::default() }], false)
        .sample(USER, at(7, 1), 0, |f| f.u64(1 << 40))
        .pipe();
    // 4 GB of samples that wait to be sorted, in a file of a few hundred KB.
    let mut large = plain();
    large.sample(USER, at(7, 1), 0, |f| f.raw(&[0; 65_000]));
    large.records = vec![large.records[0].clone(); 64];
    let (frame, mut bomb) = (zstd::encode_all(&large.records.concat()[..], 1).unwrap(), plain());
    (0..1000).for_each(|_| _ = bomb.record(81, 0, |f| f.raw(&frame)));

    for (bytes, status, cause) in [
        (events, 255, "65536"),
        (payload, 255, "claims"),
        (chain, 255, "offset"),
        (bomb.pipe(), 244, "out of memory"),
    ] {
        scratch.write("perf.data", bytes);
        scratch.write("capped", format!("ulimit -v 400000; exec '{FERF}' report --jobs 1"));
        scratch.run("sh", "capped").assert_failed(status, &[cause]);
    }
}

#[test]
fn a_bundle_cannot_choose_where_inject_writes() {
    let scratch = Scratch::new();
    let victim = scratch.path("victim");
    let inside = format!("run/bundle/root{}", victim.display());
    [&victim, &scratch.path(&inside), &scratch.path("out")]
        .iter()
        .for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    let header = Fields::default().u32(0x4a69_5444).u32(1).u32(40).u32(62).u32(0).u32(7).u64(0).u64(0);
    let load = header.u32(0).u32(56 + 2 + 16).u64(2000).u32(7).u32(7).words(&[0x1000, 0x1000, 16, 1]);
    scratch.write(&format!("{inside}/jit-7.dump"), load.raw(b"f\0").raw(&[0x90; 16]).bytes);
    scratch.write("run/bundle/manifest", "ferf bundle 1\n");
    let mut r = Recording::new(&[Event { flags: SAMPLE_ID_ALL | USE_CLOCKID, ..Event::default() }], false);
    r.mmap(at(7, 1), [0x9000, 0x1000, 0], &format!("{}/jit-7.dump", victim.display())).sample(
        USER,
        at(7, 3),
        0x1000,
        |f| f,
    );
    scratch.write("run/data", r.file());

    scratch.ferf("inject --jit -i run -o out/perf.data").ok();
    assert!(scratch.path("out/jitted-7-1.so").is_file());
    assert_eq!(victim.read_dir().unwrap().count(), 0);
}
