//! `ferf flamegraph` with no flags, on programs whose hot function is known.

use std::fs;

use ferf_testkit::place::{Place, Running, text, until};
use ferf_testkit::tool;

/// The title of each frame of `out.svg`, with its percentage.
fn frames(place: &Place) -> Vec<(String, f64)> {
    let picture = fs::read_to_string(place.path("out.svg")).unwrap();
    let frame = |title: &str| {
        let (name, figures) = title.split('<').next()?.rsplit_once(": ")?;
        let share = figures.split_once('%')?.0.rsplit(' ').next()?;
        Some((name.to_owned(), share.parse().ok()?))
    };
    picture.split("<title>").filter_map(frame).collect()
}

fn share(place: &Place, is_meant: impl Fn(&str) -> bool) -> f64 {
    frames(place).iter().filter(|(name, _)| is_meant(name)).map(|(_, share)| share).sum()
}

/// Each of `names` starts the names of frames that take 80% of the picture, and 90% of stacks are whole.
#[track_caller]
fn assert_drawn(place: &Place, names: &[&str]) {
    let wide: Vec<_> = frames(place).into_iter().filter(|(_, share)| *share > 5.0).collect();
    let cut = share(place, |name| name == "[cut short]");
    for wanted in names {
        let found = share(place, |name| name.starts_with(wanted));
        println!("{wanted}: {found:.1}%, and {cut:.1}% cut");
        assert!(found >= 80.0 && cut <= 10.0, "{wanted} has {found}%, and {cut}% is cut: {wide:?}");
    }
}

#[track_caller]
fn draw(place: &Place, command: &str, names: &[&str]) {
    place.shell(&format!("$FERF flamegraph -o out.svg {command}"));
    assert_drawn(place, names);
}

fn with_chain(flags: &str) -> Option<Place> {
    let place = Place::new()?;
    place.compile("programs/chain.c", &format!("-O1 -fno-toplevel-reorder -o chain {flags}"))?;
    Some(place)
}

const CHAIN: [&str; 4] = ["main", "outer", "middle", "leaf"];

#[test]
fn rings_shrink_to_what_may_be_locked() {
    let Some(place) = with_chain("") else { return };
    let beside_another = "ulimit -l 256; ./ferf record -q -o first ./ferf flamegraph -o out.svg -- ./chain";
    let output = place.as_nobody(beside_another).output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    assert_drawn(&place, &CHAIN);
}

#[test]
fn so_they_do_for_root_without_the_right_to_lock() {
    let Some(place) = ferf_testkit::root().and_then(|()| with_chain("")) else { return };
    place.shell("ulimit -l 8192; setpriv --bounding-set -ipc_lock $FERF flamegraph -o out.svg -- ./chain");
    assert_drawn(&place, &CHAIN);
}

#[test]
fn a_user_namespace_is_enough() {
    let Some(place) = with_chain("") else { return };
    place.shell("ulimit -l 8192; unshare --user --map-root-user --pid --fork --mount-proc $FERF flamegraph -o out.svg -- ./chain");
    assert_drawn(&place, &CHAIN);
}

#[test]
fn the_capability_alone_is_enough() {
    let Some(place) = ferf_testkit::root().and_then(|()| with_chain("")) else { return };
    // It allows the kernel's frames, but lifts no limit on locked memory.
    place.shell(
        "cp $FERF ferf; chmod 777 .; ulimit -l 64
         setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +perfmon --ambient-caps +perfmon \
             ./ferf flamegraph --keep kept -o out.svg -- ./chain",
    );
    assert_drawn(&place, &CHAIN);
    assert!(!place.ferf("evlist -f -v -i kept").lines().next().unwrap().contains("exclude_kernel"));
}

#[test]
fn the_default_event_is_not_precise_when_stacks_are_unwound() {
    let Some(place) = Place::new() else { return };
    for (mode, is_precise) in [("fp", true), ("dwarf", false), ("unwind", false)] {
        place.ferf(&format!("record -q --call-graph {mode} -o out true"));
        assert_eq!(place.ferf("evlist -i out").trim().contains(['p', 'P']), is_precise, "{mode}");
    }
}

#[test]
fn short_processes_get_their_share() {
    let Some(place) = Place::new() else { return };
    let job = "./spin 300; for i in $(seq 1500); do ./short; done; times >cpu";
    fs::write(place.path("job"), job).unwrap();
    place.shell("echo 'int main() {}' | cc -static -x c -o short -");
    let check = || {
        let seconds =
            |time: &str| time.trim_end_matches('s').split_once('m').unwrap().1.parse::<f64>().unwrap();
        let total: f64 = fs::read_to_string(place.path("cpu")).unwrap().split_whitespace().map(seconds).sum();
        let (truth, drawn) = (30.0 / total, share(&place, |name| name == "spin"));
        assert!((drawn - truth).abs() < 15.0, "spin took {truth}%, and is drawn with {drawn}%");
        assert!(share(&place, |name| name == "short") > 10.0);
        place.shell("rm cpu out.svg");
    };
    // It must not show, although root samples whole CPUs.
    place.shell("cp spin bystander");
    let bystander = place.start(place.path("bystander"), "100000");
    place.ferf("flamegraph -o out.svg -- bash job");
    drop(bystander);
    assert_eq!(share(&place, |name| name == "bystander" || name == "swapper"), 0.0);
    check();

    assert!(place.as_nobody("./ferf flamegraph -o out.svg -- bash job").status().unwrap().success());
    assert!(share(&place, |name| name == "[not sampled]") > 10.0);
    check();
}

#[test]
fn threads_that_take_turns_keep_their_own_time() {
    let Some(place) = Place::new() else { return };
    place.compile("programs/turns.c", "-O1 -pthread -o turns");
    // Chance decides which thread ends with which events, so each CPU has several runs.
    for cpu in [0, 1, 0, 1, 0, 1] {
        let output =
            place.as_nobody(&format!("./ferf flamegraph -o out.svg -- ./turns {cpu}")).output().unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));
        // A clock counts the kernel's time too. With a PMU, only the cycles of user code are counted.
        let is_of_time = fs::read_to_string(place.path("out.svg")).unwrap().contains(" ms, 100.00%");
        let expected = if is_of_time { 65.0..=85.0 } else { 85.0..=100.0 };
        assert!(
            expected.contains(&share(&place, |name| name == "turns")),
            "on CPU {cpu}: {:?}",
            frames(&place)
        );
    }
}

#[test]
fn each_threads_counts_stay_with_their_event() {
    let Some(place) = Place::new() else { return };
    place.compile("programs/turns.c", "-O1 -pthread -o turns");
    for cpu in [0, 1] {
        place.ferf(&format!("record -q -s -e task-clock,page-faults -o out ./turns {cpu}"));
        let dump = place.ferf("script -D -i out");
        let total = |event: &str| -> u64 {
            let reads =
                dump.lines().filter(|line| line.contains("PERF_RECORD_READ:") && line.contains(event));
            reads.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
        };
        assert!(total("task-clock") > 95_000_000, "{} ns", total("task-clock"));
        assert!(total("page-faults") < 1000, "{} page faults", total("page-faults"));
    }
}

#[test]
fn a_deleted_program_keeps_its_names_and_a_kept_recording_is_plain() {
    let Some(place) = with_chain("") else { return };
    draw(&place, "--keep kept -- sh -c 'cp chain gone; ./gone; rm gone'", &CHAIN);
    assert!(place.path("kept").is_file());
    draw(&place, "--keep bundle --bundle -- ./chain", &CHAIN);
    assert!(place.path("bundle/bundle/manifest").is_file());
}

#[test]
fn code_that_was_moved_to_anonymous_memory_keeps_its_names() {
    let Some(place) = with_chain("-DMOVED") else { return };
    draw(&place, "-- ./chain", &CHAIN);
}

#[test]
fn a_program_without_section_headers_has_its_dynamic_symbols() {
    let (Some(place), Some(_)) = (with_chain("-rdynamic"), tool("llvm-objcopy")) else { return };
    place.shell("llvm-objcopy --strip-sections chain");
    draw(&place, "-- ./chain", &CHAIN);
}

#[test]
fn a_stripped_function_is_one_entry() {
    let Some(place) = with_chain("-DHIDDEN") else { return };
    let start = place.shell("nm chain | awk '$3 == \"leaf\" { print $1 }'; strip chain");
    let start = u64::from_str_radix(start.trim(), 16).unwrap();
    draw(&place, "--keep kept -- ./chain", &[&format!("[chain+{start:#x}]")]);
    // On a busy machine, interrupts take a good share.
    let report =
        place.ferf("report --stdio -q --no-children -g none -s sym -d chain --percentage relative -i kept");
    let first: Vec<_> = report.lines().next().unwrap().split_whitespace().collect();
    assert!(first[0].trim_end_matches('%').parse::<f64>().unwrap() > 90.0, "{report}");
    let name = format!("[chain+{start:#x}]");
    assert!(first.contains(&name.as_str()), "{report}");
    for view in ["report --summary", "report --lines", "export --format folded -"] {
        assert!(place.ferf(&format!("{view} -i kept")).contains(&name), "{view}");
    }
    place.ferf("export -i kept out.db");
    let database = rusqlite::Connection::open(place.path("out.db")).unwrap();
    let query = "SELECT symbol FROM function_costs_view ORDER BY self_samples DESC";
    assert_eq!(database.query_row(query, [], |row| row.get(0)), Ok(name));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_in_a_memfd_or_an_archive_is_named() {
    let Some(place) = Place::new() else { return };
    place.compile("programs/mapped.c", "-O1 -fno-omit-frame-pointer -o mapped");
    draw(&place, "-- ./mapped memfd", &["main", "generated"]);

    let start = place.shell(
        "echo 'void member(volatile long n) { while (n) n -= 4; }' | cc -O1 -shared -nostdlib -x c -o member.so -
         (echo PK; head -c 8189 /dev/zero; cat member.so) >all.zip; nm member.so | awk '$3 == \"member\" { print $1 }'",
    );
    draw(&place, &format!("-- ./mapped all.zip 8192 {start}"), &["main", "member"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn generated_code_is_unwound_by_what_its_dump_said_at_the_time() {
    let Some(place) = Place::new() else { return };
    place.compile("programs/jit.c", "-O0 -fno-omit-frame-pointer -o jit");
    // Without a bundle's haste, both functions' samples are in the rings together.
    place.ferf("record -q -k mono -F 199 --all-user --call-graph unwind -o out ./jit");
    let folded = place.ferf("export --format folded -i out -");
    for name in ["made_1", "made_2"] {
        let stacks = Vec::from_iter(folded.lines().filter(|line| line.contains(name)));
        assert!(matches!(stacks[..], [only] if only.contains(&format!(";main;host;{name} "))), "{folded}");
    }
    draw(&place, "-- ./jit", &["main", "host", "made_"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_program_is_unwound() {
    let Some(place) = with_chain("-DBARE_I386 -m32 -nostdlib -static -fno-pie") else { return };
    draw(&place, "-- ./chain", &CHAIN);
}

#[test]
fn a_leaf_without_unwind_data_has_its_callers() {
    let (Some(place), Some(_)) = (Place::new(), tool("musl-gcc")) else { return };
    let source = "#include <string.h>
        char text[1 << 20]; volatile long sink;
        __attribute__((noinline)) void measure(void) { for (int i = 0; i < 6000; i++) sink += strlen(text); }
        int main(void) { memset(text, 1, sizeof text - 1); measure(); return 0; }";
    fs::write(place.path("leaf.c"), source).unwrap();
    place.shell("musl-gcc -O1 -fno-builtin -static leaf.c -o leaf");
    draw(&place, "-- ./leaf", &["main", "measure", "strlen"]);
}

#[test]
fn a_stack_goes_on_beyond_a_signals_own() {
    let Some(place) = Place::new() else { return };
    place.compile("programs/switched.c", "-O0 -fno-omit-frame-pointer -o switched");
    draw(&place, "-- ./switched", &["main", "outer", "inner", "handler"]);
}

#[test]
fn a_stack_that_reaches_a_coroutines_entry_is_whole() {
    let Some(place) = with_chain("-DCOROUTINE") else { return };
    draw(&place, "-- ./chain", &["coroutine", "outer", "middle", "leaf"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_return_address_of_zero_is_not_the_root() {
    let Some(place) = with_chain("-DNO_RETURN") else { return };
    place.ferf("flamegraph -o out.svg -- ./chain");
    for (name, least, most) in [("outer", 80.0, 100.0), ("[cut short]", 80.0, 100.0), ("main", 0.0, 5.0)] {
        assert!(
            (least..=most).contains(&share(&place, |drawn| drawn == name)),
            "{name}: {:?}",
            frames(&place)
        );
    }
}

#[test]
fn stripped_go_has_its_names_lines_and_the_callers_of_c() {
    let (Some(place), Some(_)) = (Place::new(), tool("go")) else { return };
    let source = "package main
        // volatile long sink;
        // __attribute__((noinline)) void in_c(long n) { while (n--) sink += n; }
        import \"C\"
        import \"os\"
        var sink int\n//go:noinline
        func leaf() { for i := 0; i < 600000000; i++ { sink += i } }\n//go:noinline
        func outer() { if len(os.Args) > 1 { C.in_c(300000000) } else { leaf() }; sink++ }
        func main() { outer() }";
    fs::write(place.path("hot.go"), source).unwrap();
    place.shell("GOPROXY=off go build -ldflags='-s -w' -o hot hot.go");
    draw(&place, "--keep kept -- ./hot", &["main.main", "main.outer", "main.leaf"]);
    assert!(place.ferf("script -F ip,sym,srcline -i kept").contains("main.leaf\n  hot.go:8\n"));
    draw(&place, "-- ./hot c", &["main.main", "main.outer"]);
}

/// `target` finds the running `chain`, and the picture is called `title`.
#[track_caller]
fn assert_found(place: &Place, target: &str, title: &str) {
    draw(place, &format!("{target} -- sleep 0.3"), &CHAIN);
    assert!(fs::read_to_string(place.path("out.svg")).unwrap().contains(&format!(">{title} · ")), "{target}");
}

/// Runs a copy of `chain` called `name` under `timeout`, which is returned. `identity` has options for `setpriv`.
fn serve(place: &Place, name: &str, identity: &str) -> Running {
    place.shell(&format!("chmod 755 .; cp chain {name}"));
    let parent = place.start("setpriv", &format!("{identity} timeout 100 setpriv --pdeathsig KILL ./{name}"));
    let children = format!("/proc/{0}/task/{0}/children", parent.0.id());
    until("the child runs", || {
        let child = fs::read_to_string(&children).unwrap();
        fs::read_to_string(format!("/proc/{}/comm", child.trim())).is_ok_and(|comm| comm.trim() == name)
    });
    parent
}

#[test]
fn processes_are_found_by_name_and_by_their_parent() {
    let Some(place) = with_chain("-DFOREVER") else { return };
    let name = format!("srv{}", std::process::id());
    let parent = serve(&place, &name, "");
    assert_found(&place, &format!("--process-name {name}"), &name);
    assert_found(&place, &format!("-p {}", parent.0.id()), "timeout");
    assert!(
        place
            .refusal("flamegraph --process-name no-such-name")
            .1
            .contains("no process called `no-such-name`")
    );
}

#[test]
fn processes_are_found_by_their_user() {
    let Some(place) = ferf_testkit::root().and_then(|()| with_chain("-DFOREVER")) else { return };
    let user = 1_000_000 + std::process::id();
    let _parent = serve(&place, "server", &format!("--reuid {user}"));
    assert_found(&place, &format!("-u {user}"), &format!("processes of {user}"));
}
