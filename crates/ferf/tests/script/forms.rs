//! One story, told in every form that perf.data has.

use ferf_testkit::recording::*;
use ferf_testkit::scratch::Scratch;

/// A shell maps a library, forks, and the child maps another over the middle of it.
pub fn story(big_endian: bool) -> Recording {
    let mut r = Recording::new(&[Event { fields: CALLCHAIN, ..Event::default() }], big_endian);
    r.comm(at(10, 0), "shell").mmap(at(10, 0), [0x1000, 0x3000, 0], "/made-up/libc.so");
    r.sample(USER, At { cpu: 1, ..at(11, 50) }, 0x2010, |f| {
        f.counted(&[CONTEXT_USER, 0x2010, 0x3020, 0x9000])
    });
    r.sample(USER, at(10, 10), 0x2010, |f| f.counted(&[CONTEXT_USER, 0x2010]));
    r.fork(at(11, 20), at(10, 0)).round();
    r.comm(at(11, 30), "child").mmap(at(11, 40), [0x2000, 0x1000, 0x5000], "/made-up/plugin.so");
    r.sample(USER, at(10, 60), 0x2010, |f| f.counted(&[CONTEXT_USER, 0x2010])).round();
    r
}

const FIELDS: &str = "-F comm,tid,cpu,time,event,ip,dso,dsoff";
const TOLD: &str = "\
shell      10 [000]     0.000010: cycles: \n\
\t            2010 (/made-up/libc.so+0x1010)\n\n\
child      11 [001]     0.000050: cycles: \n\
\t            2010 (/made-up/plugin.so+0x5010)\n\
\t            3020 (/made-up/libc.so+0x2020)\n\
\t            9000 ([unknown])\n\n\
shell      10 [000]     0.000060: cycles: \n\
\t            2010 (/made-up/libc.so+0x1010)\n\n";

/// Writes every form into `scratch`, and returns the options that read each.
fn write_forms(scratch: &Scratch, story: &Recording) -> Vec<String> {
    story.write_directory(&scratch.path("directory"), 2);
    let mut forms = vec![format!("-i directory {FIELDS}")];
    for (name, recording) in
        [("plain", story.clone()), ("zstd1", story.compressed(81, 50)), ("zstd2", story.compressed(83, 50))]
    {
        scratch.write(name, recording.file());
        scratch.write(&format!("{name}.pipe"), recording.pipe());
        forms.extend([format!("-i {name} {FIELDS}"), format!("-i {name}.pipe {FIELDS} -F -sym")]);
    }
    forms
}

#[test]
fn every_form_byte_order_and_job_count_tells_the_same() {
    for big_endian in [false, true] {
        let (scratch, story) = (Scratch::new(), story(big_endian));
        for form in write_forms(&scratch, &story) {
            for jobs in [1, 3] {
                let ran = scratch.ferf(&format!("script {form} --jobs {jobs}"));
                assert_eq!(
                    (ran.stdout.as_str(), ran.stderr.as_str()),
                    (TOLD, ""),
                    "{form}, big endian: {big_endian}"
                );
            }
        }
        for input in ["-i -", ""] {
            let line = format!("script {input} {FIELDS} -F -sym");
            assert_eq!(scratch.ferf_fed(&line, &story.compressed(83, 50).pipe()).ok(), TOLD);
        }
    }
}

#[test]
fn perf_reads_the_same_story_in_each_form() {
    let Some(perf) = ferf_testkit::perf() else { return };
    let scratch = Scratch::new();
    for form in write_forms(&scratch, &story(false)) {
        assert_eq!(scratch.run(&perf, &format!("script {form}")).ok(), TOLD, "{form}");
    }
    assert_eq!(Scratch::with(&story(true)).run(&perf, &format!("script {FIELDS}")).ok(), TOLD);
}

#[test]
fn attributes_of_every_size_are_read() {
    for attr_size in [64, 72, 80, 96, 104, 112, 120, 128, 136, 144, 176, 256] {
        let mut story = story(false);
        story.attr_size = attr_size;
        let scratch = Scratch::with(&story);
        assert_eq!(scratch.ferf(&format!("script {FIELDS}")).ok(), TOLD);
        assert_eq!(scratch.ferf_fed(&format!("script {FIELDS} -F -sym"), &story.pipe()).ok(), TOLD);
        assert!(scratch.ferf("evlist -v").ok().contains(&format!("size: {attr_size},")));
    }
}

#[test]
fn the_features_of_a_32_bit_big_endian_producer_are_found() {
    let mut file = story(true).file();
    file[72..80].rotate_left(4);
    let scratch = Scratch::new();
    scratch.write("perf.data", file);
    assert!(scratch.ferf("script --header-only").ok().contains("# hostname : builder\n"));
}

#[test]
fn a_live_pipe_is_printed_without_waiting_for_its_end() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    let scratch = Scratch::new();
    let mut command = scratch.command(crate::FERF, "script -i - -F comm -F -ip,-sym");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&story(false).pipe()).unwrap();
    let (sender, receiver) = std::sync::mpsc::channel();
    let stdout = BufReader::new(child.stdout.take().unwrap());
    std::thread::spawn(move || stdout.lines().for_each(|line| drop(sender.send(line.unwrap()))));
    let first = receiver.recv_timeout(std::time::Duration::from_secs(60));
    assert!(child.wait().unwrap().success());
    assert_eq!(first.unwrap().trim(), "shell");
}

/// It is also the oldest bundle that users can have: every release must read it as it stands.
#[test]
fn the_readmes_example_resolves_from_its_own_files() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/fib"),
        scratch.path("fib"),
    )
    .unwrap();
    let text = scratch.ferf("script -f -i fib -F ip,sym").ok();
    let stacks: Vec<Vec<&str>> = text
        .split_terminator("\n\n")
        .map(|stack| stack.lines().filter_map(|line| line.split_whitespace().nth(1)).collect())
        .collect();
    assert!(stacks.len() > 2);
    for stack in stacks {
        assert!(
            stack.starts_with(&["mix", "leaf", "fib"]) && stack.ends_with(&["fib", "main", "_start"]),
            "{text}"
        );
    }
}
