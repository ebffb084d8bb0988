//! `stat` and `record` on an emulated AArch64 machine, whose kernel has a real PMU driver. With `-icount` each
//! instruction takes one cycle, so counts are exact. The CPU has SVE and signs return addresses.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use ferf_testkit::place::{Place, text};
use ferf_testkit::tool;

const TURNS: [u64; 2] = [1_000_000, 3_000_000];

/// The results leave as a tar archive on the NVMe disk.
const INIT: &str = r#"#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mkdir /results; cd /results
for turns in 1000000 3000000; do
    for tool in ferf perf; do
        $tool stat -x, -o $tool.$turns -e instructions:u,cycles:u /counted.$turns 2>> log
    done
done
ferf stat -o usual /counted.3000000 2>> log
ferf list --raw-dump hw > listed 2>> log
ferf record -N -B -F 997 --call-graph unwind -o unwind /vectors 2>> log
ferf record -N -B -F 997 --call-graph dwarf -o dwarf /vectors 2>> log
ferf record -N -B -e cycles:u -c 1000000 -g -o fp /framed 2>> log
tar cf /dev/nvme0n1 .; sync; poweroff -f
"#;

fn boot() -> Option<Place> {
    let guest = std::env::var_os("FERF_ARM_GUEST").map(PathBuf::from);
    let guest = guest.or_else(|| ferf_testkit::skip("FERF_ARM_GUEST (see .ci/arm-guest)"))?;
    let (place, qemu) = (Place::new()?, tool("qemu-system-aarch64")?);
    let (busybox, compiler) = (tool("busybox")?, tool("aarch64-linux-gnu-gcc")?);
    let (guest, busybox, compiler) = (guest.display(), busybox.display(), compiler.display());
    let programs = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/record/programs");
    fs::write(place.path("init"), INIT).unwrap();
    place.shell(&format!(
        "cp -r {guest}/root .; install init root; cd root; mkdir proc sys dev tmp
         for turns in {} {}; do {compiler} -nostdlib -static -DTURNS=$turns -o counted.$turns {programs}/counted.S; done
         flags='-O1 -march=armv8.3-a+sve -mbranch-protection=pac-ret {programs}/vectors.c'
         {compiler} $flags -fomit-frame-pointer -o vectors; {compiler} $flags -fno-omit-frame-pointer -o framed
         find . | {busybox} cpio -o -H newc > ../initrd
         truncate -s 256M ../disk",
        TURNS[0], TURNS[1]
    ));
    let machine = format!(
        "-M virt -cpu max,pauth-impdef=on -icount shift=0,sleep=off -m 1024 -nographic -no-reboot -nic none -monitor none \
         -serial file:console -kernel {guest}/vmlinuz -initrd initrd -drive file=disk,format=raw,if=none,id=disk \
         -device nvme,serial=1,drive=disk -append 'console=ttyAMA0 quiet panic=-1'"
    );
    assert!(place.start(qemu, &machine).wait().success());
    place.shell("tar xf disk");
    assert!(place.path("log").exists(), "{}", text(&fs::read(place.path("console")).unwrap()));
    Some(place)
}

/// The machine is booted once, since that takes half a minute.
fn results() -> Option<&'static Place> {
    static RESULTS: OnceLock<Option<Place>> = OnceLock::new();
    RESULTS.get_or_init(boot).as_ref()
}

fn read(place: &Place, name: &str) -> String {
    fs::read_to_string(place.path(name)).unwrap_or_else(|_| panic!("no {name}: {}", place.shell("cat log")))
}

#[test]
fn a_loops_instructions_and_cycles_are_exact_and_perfs() {
    let Some(place) = results() else { return };
    let counts = |tool: &str| {
        TURNS.map(|turns| {
            let lines = read(place, &format!("{tool}.{turns}"));
            Vec::from_iter(lines.lines().filter_map(|line| line.split(',').next()?.parse::<u64>().ok()))
        })
    };
    assert_eq!(counts("ferf"), counts("perf"));
    assert_eq!(counts("ferf"), TURNS.map(|turns| vec![2 * turns + 4; 2]));
    let usual = read(place, "usual");
    assert!(usual.contains("1.0 instructions  insn_per_cycle"), "{usual}");
    assert!(read(place, "listed").contains("instructions"));
}

#[test]
fn stacks_of_cycles_pass_through_signed_addresses_and_a_frame_of_vectors() {
    let Some(place) = results() else { return };
    for recording in ["unwind", "dwarf", "fp"] {
        assert!(place.ferf(&format!("evlist -i {recording}")).contains("cycles"), "{}", read(place, "log"));
        let printed = place.ferf(&format!("script --symfs root --no-inline -F ip,sym -i {recording}"));
        let names = |stack: &str| {
            Vec::from_iter(stack.lines().filter_map(|line| line.split_whitespace().nth(1))).join(" ")
        };
        let stacks =
            Vec::from_iter(printed.split("\n\n").map(names).filter(|stack| stack.starts_with("leaf")));
        let whole = stacks.iter().filter(|stack| stack.starts_with("leaf middle outer main ")).count();
        assert!(
            stacks.len() > 100 && whole == stacks.len(),
            "{recording}: {whole} of {}, {:?}",
            stacks.len(),
            stacks.first()
        );
    }
}
