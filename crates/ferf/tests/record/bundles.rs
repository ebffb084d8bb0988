//! A bundle prints the same when all else is gone.

use std::fs;

use ferf_testkit::assert_same_text;
use ferf_testkit::place::{Place, text};

/// Reads as on a machine that has none of the binaries.
const ELSEWHERE: &str = "script --symfs /nonexistent -F +srcline -i";

fn script(place: &Place, recording: &str) -> String {
    place.ferf(&format!("script -F +srcline -i {recording}"))
}

#[test]
fn every_shape_outlives_its_binaries_and_the_cache() {
    let (Some(place), Some(perf)) = (Place::new(), ferf_testkit::perf()) else { return };
    // One with its symbols in a debug file, and one that has no build id.
    place.shell("objcopy --only-keep-debug spin spin.debug; objcopy -S --add-gnu-debuglink=spin.debug spin");
    place.compile("spin.c", "-g -Wl,--build-id=none -o bare");
    let command = "sh -c './spin 200; ./bare 100'";
    place.ferf(&format!("record -q --bundle -g -o recorded {command}"));
    place.ferf(&format!("record -q -z --call-graph dwarf -F 999 -o plain {command}"));
    place.ferf("archive plain");
    place.ferf("archive -i plain --directory");
    let (recorded, plain) = (script(&place, "recorded"), script(&place, "plain"));
    for printed in [&recorded, &plain] {
        assert!(
            ["/spin)\n  spin.c:", "/bare)\n  spin.c:", "([vdso])"].iter().all(|part| printed.contains(part))
        );
        assert_eq!(printed.contains("([kernel.kallsyms])"), ferf_testkit::is_root());
    }

    place.shell("rm -r spin spin.debug bare .debug");
    assert_ne!(script(&place, "plain"), plain);
    place.ferf("archive recorded -o packed");
    place.ferf("archive packed --directory -o unpacked");
    for (bundle, expected) in [
        ("recorded", &recorded),
        ("packed", &recorded),
        ("unpacked", &recorded),
        ("plain.tar.zst", &plain),
        ("plain.bundle", &plain),
    ] {
        assert_same_text(expected.as_bytes(), script(&place, bundle).as_bytes(), bundle);
        assert_same_text(
            expected.as_bytes(),
            place.ferf(&format!("{ELSEWHERE} {bundle}")).as_bytes(),
            bundle,
        );
        assert!(place.ferf(&format!("buildid-list -i {bundle}")).contains("/spin\n"));
    }
    assert_eq!(place.ferf("evlist -i packed"), place.run(&perf, "evlist -i recorded"));
    assert!(place.run(&perf, "--buildid-dir recorded/bundle script -i recorded").contains(" leaf+0x"));
}

#[test]
fn only_what_samples_touch_is_bundled() {
    let Some(place) = Place::new() else { return };
    let manifest = |flags: &str| {
        place.ferf(&format!(
            "record -q --bundle {flags} -e task-clock:u -c 50000000 -o out sh -c './spin 300; exec sleep 0'"
        ));
        fs::read_to_string(place.path("out/bundle/manifest")).unwrap()
    };
    let touched = manifest("");
    assert!(
        touched.starts_with("ferf bundle 1\n")
            && touched.contains("/spin\n")
            && !touched.contains("/sleep\n"),
        "{touched}"
    );
    assert!(manifest("--buildid-all").contains("/sleep\n"));
}

#[test]
fn what_a_distant_descendant_touches_is_bundled() {
    use ferf_testkit::recording::{Event, Recording, USER, at};

    const LAST: i32 = 100_000;
    let Some(place) = Place::new() else { return };
    let mut r = Recording::new(&[Event::default()], false);
    r.mmap(at(1, 0), [0x1000, 0x1000, 0], "/inherited").mmap(at(1, 0), [0x2000, 0x1000, 0], "/untouched");
    r.mmap(at(LAST + 1, 0), [0x1000, 0x1000, 0], "/unrelated");
    for pid in 2..=LAST {
        r.fork(at(pid, 1), at(pid - 1, 1)).sample(
            USER,
            at(pid, 1),
            if pid == LAST { 0x1000 } else { 0 },
            |f| f,
        );
    }
    fs::write(place.path("out"), r.file()).unwrap();
    place.ferf("archive out --directory");
    let manifest = fs::read_to_string(place.path("out.bundle/bundle/manifest")).unwrap();
    assert_eq!(manifest, "ferf bundle 1\nmissing - /inherited\n");
}

#[test]
fn a_binary_that_is_deleted_or_replaced_during_the_run_is_kept() {
    let Some(place) = Place::new() else { return };
    place.compile("spin.c", "-Dleaf=second_leaf -Wl,--build-id -o next");
    place.ferf("record -q --bundle -N -o out sh -c './spin 700; mv next spin; ./spin 700; rm spin'");
    assert!(place.samples_in("out", "leaf") > 0 && place.samples_in("out", "second_leaf") > 0);
}

#[test]
fn namesakes_without_build_ids_are_not_confused() {
    let Some(place) = Place::new() else { return };
    place.compile("spin.c", "-Wl,--build-id=none -o spin");
    place.compile("spin.c", "-Dleaf=second_leaf -Wl,--build-id=none -o next");
    let output =
        place.attempt("record --bundle -N -o out sh -c './spin 100; mv next spin; ./spin 100; rm spin'");
    assert!(text(&output.stderr).contains("replaced without a build id: "), "{}", text(&output.stderr));
    assert_eq!(place.samples_in("out", "leaf"), 0);
}

#[test]
fn a_program_that_was_deleted_before_attaching_is_kept() {
    let Some(place) = Place::new() else { return };
    let spinner = place.start(place.path("spin"), "300000");
    place.shell("mv spin old; cp old timer; rm old");
    place.ferf(&format!("record -q --bundle -N -o out -p {} ./timer 300", spinner.0.id()));
    drop(spinner);
    assert!(place.samples_in("out", "leaf") > 0);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_containers_binaries_and_jit_map_are_kept() {
    let Some(place) = Place::as_root() else { return };
    if !place.command("unshare", "-mpf true").status().is_ok_and(|status| status.success()) {
        return ferf_testkit::skip("namespaces").unwrap_or(());
    }
    let inside = "exec 3< spin; mount -t tmpfs none /tmp; cat <&3 > /tmp/app; chmod +x /tmp/app; /tmp/app 700 jit; /tmp/app 700";
    place.ferf(&format!("record -q --bundle -N -o out unshare -mpf sh -ec '{inside}'"));
    place.ferf("archive out");
    for bundle in ["out", "out.tar.zst"] {
        assert!(
            place.samples_in(bundle, "leaf") > 0 && place.samples_in(bundle, "compiled_loop") > 0,
            "{bundle}"
        );
    }
}

#[test]
fn a_containers_file_is_not_taken_for_ours_of_the_same_name() {
    let Some(place) = Place::as_root() else { return };
    if !place.command("unshare", "-m true").status().is_ok_and(|status| status.success()) {
        return ferf_testkit::skip("namespaces").unwrap_or(());
    }
    place.compile("spin.c", "-Dleaf=inner_leaf -Wl,--build-id -o inner");
    let container = place.start("unshare", "-m sh -ec 'mount --bind inner spin; exec ./spin 300000'");
    let name = format!("/proc/{}/comm", container.0.id());
    ferf_testkit::place::until("the container runs", || fs::read(&name).unwrap() == b"spin\n");
    place.ferf(&format!("record -q -o out -p {} ./spin 300", container.0.id()));
    drop(container);
    assert!(place.samples_in("out", "inner_leaf") > 0);
}

#[test]
fn what_cannot_be_found_is_named() {
    let Some(place) = Place::new() else { return };
    place.ferf("record -q -N -o out ./spin 50");
    place.compile("spin.c", "-O1 -Wl,--build-id -o spin");
    let output = place.attempt("archive out --directory");
    assert!(
        output.status.success() && text(&output.stderr).contains("/spin is neither"),
        "{}",
        text(&output.stderr)
    );
    assert!(fs::read_to_string(place.path("out.bundle/bundle/manifest")).unwrap().contains("\nmissing "));
}

#[test]
fn damaged_and_newer_bundles_are_refused() {
    let Some(place) = Place::new() else { return };
    place.ferf("record -q --bundle -o out ./spin 50");
    place.ferf("archive out -o whole");
    let whole = fs::read(place.path("whole")).unwrap();
    for length in [whole.len() * 9 / 10, whole.len() - 1] {
        fs::write(place.path("cut"), &whole[..length]).unwrap();
        assert!(place.refusal("script -i cut").1.contains("cut: cannot unpack the bundle"));
    }
    fs::write(place.path("out/bundle/manifest"), "ferf bundle 2\n").unwrap();
    assert!(place.refusal("script -i out").1.contains("use a newer ferf"));
}

#[test]
fn reading_a_bundle_leaves_nothing_behind() {
    let Some(place) = Place::new() else { return };
    place.ferf("record -q --bundle -o out ./spin 50");
    place.shell("$FERF archive out; mkdir tmp; TMPDIR=tmp $FERF script -i out.tar.zst > /dev/null");
    assert_eq!(place.shell("ls -A tmp"), "");
    place.shell("set +o pipefail; TMPDIR=tmp $FERF script -i out.tar.zst | true");
    ferf_testkit::place::until("the copy is deleted", || place.shell("ls -A tmp").is_empty());
}

#[test]
fn a_binary_that_is_overwritten_is_kept_in_the_bundle_and_the_cache() {
    let Some(place) = Place::new() else { return };
    for id in ["none", "sha1"] {
        place.compile("spin.c", &format!("-Wl,--build-id={id} -o first"));
        place.compile("spin.c", &format!("-Dleaf=second_leaf -Wl,--build-id={id} -o next"));
        place.shell("cp first app; $FERF record -q --bundle -N -o out sh -c './app 700; cp next app'");
        assert!(place.samples_in("out", "leaf") > 0, "{id}");
    }
    place.shell("cp first app; $FERF record -q -o plain ./app 100; cp next app");
    assert!(place.samples_in("plain", "leaf") > 0);

    // perf's hard links are ruined in this way.
    place.shell("cp next $(find .debug -path '*/app/*' -name elf); cp first app; $FERF record -q -o plain ./app 100; rm app");
    assert!(place.samples_in("plain", "leaf") > 0);
}

#[test]
fn a_deleted_program_is_not_held_open() {
    let Some(place) = Place::new() else { return };
    let script = "./spin 200; rm spin; while ls -l /proc/$PPID/fd | grep -q /spin; do sleep 0.05; done";
    place.run("timeout", &format!("60 {} record -q --bundle -N -o out sh -c '{script}'", crate::FERF));
    assert!(place.samples_in("out", "leaf") > 0);
}

#[test]
fn the_library_opens_a_bundle_that_is_one_file() {
    let Some(place) = Place::new() else { return };
    place.shell("$FERF record -q --bundle -N -o out ./spin 200; $FERF archive out; rm spin");
    let mut leaves = 0;
    let session = ferf_session::Session::open(place.path("out.tar.zst")).unwrap();
    let count = session.for_each_sample(|item, _, frames| {
        let symbol = frames.first().and_then(|&frame| item.task.locate_frame(frame).place()?.symbol);
        leaves += usize::from(symbol.is_some_and(|symbol| symbol.name == b"leaf"));
    });
    count.unwrap();
    assert!(leaves > 0);
    assert_eq!(leaves, place.samples_in("out", "leaf"));
}
