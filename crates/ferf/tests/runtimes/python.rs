//! What is particular to Python: its kinds of frame, and code that comes and goes.

use std::fs;

use super::{Folded, Program, doubt, verdict};

#[test]
fn each_way_of_running_code_has_its_frames() {
    for program in ["python3.8", "python3.15"].into_iter().filter_map(Program::python) {
        for (way, caller) in [
            ("thread", "_bootstrap_inner"),
            ("fork", "py::main:"),
            ("generator", "py::generate:"),
            ("coroutine", "py::serve:"),
            ("unicode", "py::größe:"),
        ] {
            program
                .place
                .ferf(&format!("record -q --runtimes -F 997 -o data -- {} {way} 1", program.command));
            Folded::of(&program.place, "").assert_mostly(&[caller, "py::outer:", "py::middle:", "py::hot:"]);
        }
    }
}

#[test]
fn python_frames_stand_among_those_of_c() {
    let Some(program) = Program::python("python3.13") else { return };
    program.record("plain");
    let folded = Folded::of(&program.place, "");
    let in_place = folded.share_of_path(&["py::middle:", "sort", "py::hot:"]);
    let late = folded.share_of_path(&["py::hot:", "[native frames not read]"]);
    assert!(in_place > 20.0 && in_place + late > 90.0, "{in_place}% and {late}% of\n{folded}");
}

/// A batch thread never takes a CPU from a running one. The program has its usual policy again.
#[test]
fn frames_that_are_read_late_are_marked_and_the_verdict_says_so() {
    let Some(Program { place, command, .. }) = Program::python("/usr/bin/python3") else { return };
    let line = format!("chrt -b 0 ./ferf record -q --runtimes -F 997 -o data -- chrt -o 0 {command} plain 2");
    assert!(place.as_nobody(&line).status().unwrap().success());
    place.shell("cp data mine; mv mine data");
    let folded = Folded::of(&place, "");
    assert!(folded.share_of_path(&["py::hot:", "[native frames not read]"]) > 10.0, "{folded}");
    let verdict = verdict(&place, "");
    assert!(doubt(&verdict, "late_frames").is_some(), "{verdict:#}");
}

#[test]
fn a_thread_that_is_born_while_ferf_attaches_has_its_name() {
    let source = "import threading, time
def serve():
    for turn in range(10): sum(range(20_000)), time.sleep(0.1)
print('up', flush=True)
while True: threading.Thread(target=serve).start(), time.sleep(0.005)
";
    let Some(program) = Program::python("python3.13") else { return };
    fs::write(program.place.path("hot.py"), source).unwrap();
    let running = program.start("", "");
    program.place.ferf(&format!("flamegraph --keep data -p {} -- sleep 1", running.0.id()));
    let names = program.place.ferf("script -G -F comm -i data");
    assert_eq!(names.split_whitespace().find(|name| *name != "python3.13"), None);
}

#[test]
fn debians_stripped_build_is_read() {
    let Some(program) = Program::python("/usr/bin/python3") else { return };
    program.record("plain");
    program.assert_found("HOT");
}

/// Each function is freed before the next is made, which then gets its address.
#[test]
fn a_function_at_the_address_of_a_freed_one_has_its_own_name() {
    let source = "import time
for turn in range(60):
    space = {}
    exec(f'def f{turn}(end):\\n while time() < end: sum(range(100))', {'time': time.monotonic}, space)
    caller = compile(f'def g{turn}(f, end): f(end)', 'caller', 'exec')
    exec(caller, space)
    space[f'g{turn}'](space[f'f{turn}'], time.monotonic() + 0.02)
    space.clear()
";
    for Program { place, command, .. } in ["python3.8", "python3.15"].into_iter().filter_map(Program::python)
    {
        fs::write(place.path("hot.py"), source).unwrap();
        place.ferf(&format!("record -q --runtimes -F 997 -o data -- {command}"));
        let folded = Folded::of(&place, "--hide-interpreter");
        let shares =
            (0..60).map(|turn| folded.share_of_path(&[&format!("py::g{turn}:"), &format!("py::f{turn}:")]));
        let shares = Vec::from_iter(shares);
        assert!(shares.iter().filter(|&&share| share > 0.0).count() > 45, "{folded}");
        let in_any = folded.share_of_path(&["py::g", "py::f"]);
        assert!((in_any - shares.iter().sum::<f64>()).abs() < 0.01, "{folded}");
    }
}

#[test]
fn the_users_own_trampolines_name_no_function_twice() {
    let Some(mut program) = Program::python("python3.13") else { return };
    program.command = program.command.replace(" hot.py", " -X perf hot.py");
    program.record("plain");
    let pid = program.place.ferf("script -G -F pid -i data");
    fs::remove_file(format!("/tmp/perf-{}.map", pid.split_whitespace().next().unwrap())).unwrap();
    let folded = Folded::of(&program.place, "");
    assert!(folded.share(|stack| stack.matches("py::hot:").count() == 1) > 80.0, "{folded}");
}

/// The library holds Python back before it has a thread state, and the reader in its first search for one.
#[test]
fn a_reader_that_is_delayed_while_python_starts_still_finds_its_thread() {
    let library = r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <string.h>
        #include <sys/prctl.h>
        #include <sys/stat.h>
        #include <time.h>
        #include <unistd.h>
        static int is_called(const char *start) {
            char name[16];
            return !prctl(PR_GET_NAME, name) && !strncmp(name, start, strlen(start));
        }
        __attribute__((constructor)) static void hold_back(void) {
            while (is_called("python") && clock() < CLOCKS_PER_SEC / 10);
        }
        int open64(const char *path, int flags, int mode) {
            if (is_called("ferf-capture") && strstr(path, "/status") && !mkdir("delayed", 0700)) usleep(15000);
            return ((int (*)(const char *, int, int))dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
        }"#;
    let Some(Program { place, command, .. }) = Program::python("python3.13") else { return };
    fs::write(place.path("delay.c"), library).unwrap();
    place.run("cc", "-shared -fPIC -o delay.so delay.c -ldl");
    // On one CPU, since each has a reader of its own.
    place.shell(&format!(
        "cpu=$(taskset -cp $$ | grep -o '[0-9]*$'); \
         LD_PRELOAD=$PWD/delay.so $FERF record -q --runtimes -F 997 -o data -- taskset -c $cpu {command} plain 2"
    ));
    assert!(place.path("delayed").exists());
    Folded::of(&place, "").assert_mostly(&["py::middle:", "py::hot:"]);
}
