//! The oldest and the newest version of each runtime, started by ferf and attached to.

use ferf_testkit::calls;

use super::{Folded, Program, doubt, may_attach, verdict};

const IN_PYTHON: [&str; 5] = ["Py_RunMain", "py::main:", "py::outer:", "py::middle:", "py::hot:"];
const IN_JAVA: [&str; 5] = ["JavaMain", "void Hot.main", "void Hot.outer", "void Hot.middle", "void Hot.hot"];
const IN_NODE: [&str; 5] = ["node::Start", "JS:outer ", "JS:middle ", "JS:hot ", "JS:tiny "];

fn launched_and_attached(program: Option<Program>, path: &[&str]) {
    let Some(program) = program else { return };
    program.record("plain");
    program.assert_found("HOT");
    Folded::of(&program.place, "").assert_mostly(path);

    let running = program.start("", "plain");
    program.place.ferf(&format!("flamegraph --keep data -p {} -- sleep 1.5", running.0.id()));
    if may_attach() {
        program.assert_found("HOT");
        Folded::of(&program.place, "").assert_mostly(path);
    } else {
        assert!(doubt(&verdict(&program.place, ""), "no_hosted_functions").unwrap().contains("forbids"));
    }
}

#[test]
fn python_3_8() {
    launched_and_attached(Program::python("python3.8"), &IN_PYTHON);
}

#[test]
fn python_3_15() {
    launched_and_attached(Program::python("python3.15"), &IN_PYTHON);
}

#[test]
fn jdk_17() {
    launched_and_attached(Program::java("java"), &IN_JAVA);
}

#[test]
fn jdk_25() {
    launched_and_attached(Program::java("java25"), &IN_JAVA);
}

#[test]
fn node_18() {
    launched_and_attached(Program::node("node18"), &IN_NODE);
}

#[test]
fn node_24() {
    launched_and_attached(Program::node("node24"), &IN_NODE);
}

#[test]
fn a_java_method_has_its_line_when_it_is_inlined_or_interpreted() {
    for mut program in ["java", "java25"].into_iter().filter_map(Program::java) {
        for options in ["-Xmixed", "-Xint"] {
            program.command = program.command.replace(" Hot", &format!(" {options} Hot"));
            program.record("inlined");
            let verdict = verdict(&program.place, "");
            assert!(verdict["functions"][0]["name"].as_str().unwrap().contains("Hot.tiny("), "{verdict:#}");
            program.assert_found("INLINED");
            Folded::of(&program.place, "").assert_mostly(&[&IN_JAVA[..], &["long Hot.tiny"]].concat());
        }
    }
}

#[test]
fn a_node_worker_has_its_functions() {
    for program in ["node18", "node24"].into_iter().filter_map(Program::node) {
        program.record("worker");
        program.assert_found("HOT");
        Folded::of(&program.place, "").assert_mostly(&[&["Worker::Run"], &IN_NODE[1..]].concat());
    }
}

/// Maglev's code has no table of positions, and the baseline compiler's leaves its prologue to a routine.
#[test]
fn each_of_v8s_compilers_gives_lines_and_inlined_functions() {
    let Some(mut program) = Program::node("node24") else { return };
    let node = program.command.clone();
    for options in ["--jitless", "--no-turbofan --no-maglev", "--no-turbofan"] {
        program.command = node.replace(" hot.js", &format!(" {options} hot.js"));
        program.record("plain");
        program.assert_found("HOT");
        Folded::of(&program.place, "").assert_mostly(&IN_NODE);
        let is_coarse = doubt(&verdict(&program.place, ""), "coarse_lines").is_some();
        assert_eq!(is_coarse, options == "--no-turbofan");

        std::fs::write(program.place.path("calls.js"), calls::javascript()).unwrap();
        let rounds = if is_coarse { 30_000_000 } else { 1_000_000 };
        program
            .place
            .ferf(&format!("record -q --runtimes -F 997 -o data -- node24 {options} calls.js {rounds}"));
        let judgement = calls::judge(&Folded::of(&program.place, "").0);
        assert!(judgement.impossible_percent < 0.5, "{options}: {judgement:?}");
    }
}

#[test]
fn a_waiting_thread_has_its_hosted_stack() {
    for program in Program::each() {
        program.place.ferf(&format!("flamegraph --wall --keep data -- {} wait 1", program.command));
        let printed = Folded::of(&program.place, "--wall").0;
        let is_dozing = |line: &&str| line.contains("doze") && line.contains(";[waiting] ");
        let weights = printed.lines().filter(is_dozing).map(|line| line.rsplit(' ').next().unwrap());
        let dozed: u64 = weights.map(|weight| weight.parse::<u64>().unwrap()).sum();
        assert!(dozed > 500_000_000, "{}: {dozed} ns of\n{printed}", program.command);
    }
}

#[test]
fn a_container_is_read_from_outside() {
    for program in Program::each() {
        let container = "unshare --user --map-root-user --mount --pid --fork --kill-child --mount-proc";
        program.place.ferf(&format!("flamegraph --keep data -- {container} {} plain 2", program.command));
        program.assert_found("HOT");

        let running = program.start(container, "plain");
        program.place.ferf(&format!("flamegraph --keep data -p {} -- sleep 1.5", running.0.id()));
        program.assert_found("HOT");
    }
}

#[test]
fn tiny_calls_give_only_stacks_that_were() {
    for Program { place, source, command } in
        ["python3.8", "python3.15"].into_iter().filter_map(Program::python)
    {
        std::fs::write(place.path(source), calls::python()).unwrap();
        place.ferf(&format!("record -q --runtimes -F 997 -o data -- {command} 200000 50"));
        let judgement = calls::judge(&Folded::of(&place, "").0);
        assert!(judgement.impossible_percent < 0.5, "{command}: {judgement:?}");
        assert!((11.0..19.0).contains(&judgement.mean_depth), "{command}: {judgement:?}");
    }
}

#[test]
fn a_search_in_a_java_string_keeps_its_callers() {
    let source = r#"public class Hot {
        static int sink;
        static void search(String[] all) { for (String one : all) sink += one.indexOf(all[sink & 1]); }
        public static void main(String[] arguments) {
            String[] all = { "ab", "ac", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab", "aaaaaaaaaaad" };
            for (long end = System.nanoTime() + 2_000_000_000; System.nanoTime() < end; ) {
                for (int i = 0; i < 1000; i++) search(all);
            }
        }
    }"#;
    for machine in ["java", "java25"] {
        let Some(program) = Program::java(machine) else { continue };
        std::fs::write(program.place.path("Hot.java"), source).unwrap();
        program.place.run("javac", "--release 17 Hot.java");
        program.record("plain");
        let folded = Folded::of(&program.place, "");
        let searching = folded.share_of_path(&["Hot.search"]);
        let whole = folded.share_of_path(&["JavaMain", "call_stub", "Hot.main", "Hot.search"]);
        assert!(searching > 50.0 && whole >= 0.95 * searching, "{machine}: {folded}");
    }
}

#[test]
fn a_call_from_compiled_java_into_the_interpreter_has_its_true_stack() {
    let source = "public class Hot {
        static void slow() {}
        static void quick() { for (int i = 0; i < 1000; i++) slow(); }
        public static void main(String[] arguments) {
            for (long end = System.nanoTime() + 2_000_000_000; System.nanoTime() < end; ) quick();
        }
    }";
    for machine in ["java", "java25"] {
        let Some(Program { place, .. }) = Program::java(machine) else { continue };
        std::fs::write(place.path("Hot.java"), source).unwrap();
        place.run("javac", "--release 17 Hot.java");
        place.ferf(&format!(
            "record -q --runtimes -o data -- {machine} -XX:CompileCommand=exclude,Hot::slow Hot"
        ));
        let folded = Folded::of(&place, "");
        assert!(folded.share(|stack| stack.contains("[cut short]")) <= 5.0, "{machine}: {folded}");
        assert_eq!(folded.share_of_path(&["Hot.quick", "Hot.quick"]), 0.0, "{machine}: {folded}");
        folded.assert_mostly(&["Hot.main", "Hot.quick"]);
    }
}
