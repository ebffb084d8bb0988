//! `--kcore` in QEMU, on a Debian kernel with a module loaded. That kernel is also older than the
//! recorder, and has a `/proc/kcore` even where the host has none.
#![cfg(target_arch = "x86_64")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use ferf_testkit::place::{Place, text};
use ferf_testkit::script::Excuse::*;
use ferf_testkit::tool;

/// The RAM disk's driver is the module. The results leave as a tar archive on the NVMe disk.
const INIT: &str = r#"#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
insmod /brd.ko rd_nr=1 rd_size=16384
mkdir /results; cd /results
work='for i in 1 2 3 4 5 6; do dd if=/dev/zero of=/dev/ram0 bs=512 count=4096 oflag=direct; done 2> /dev/null'
/ferf record --kcore -N -g -F 999 -o out sh -c "$work" 2> log
/ferf record -v -N --call-graph fp,defer -e '{task-clock,faults}:S' -o older true 2>> log
/ferf record -N -a --kcore --bundle -g -F 999 -o bundled sh -c "$work" 2>> log
echo 2 > /proc/sys/kernel/kptr_restrict
/ferf record -N -o hidden true 2>> log
tar cf /dev/nvme0n1 .; sync; poweroff -f
"#;

/// A folder with `boot/vmlinuz-*` and its modules.
fn guest_kernel() -> Option<PathBuf> {
    std::env::var_os("FERF_GUEST_KERNEL")
        .map(PathBuf::from)
        .or_else(|| ferf_testkit::skip("FERF_GUEST_KERNEL (see .ci/guest-kernel)"))
}

fn record_in_guest(place: &Place) -> Option<()> {
    let (kernel, busybox, qemu) = (guest_kernel()?, tool("busybox")?, tool("qemu-system-x86_64")?);
    let (kernel, busybox) = (kernel.display(), busybox.display());
    fs::create_dir(place.path("root")).unwrap();
    fs::write(place.path("root/init"), INIT).unwrap();
    fs::set_permissions(place.path("root/init"), fs::Permissions::from_mode(0o755)).unwrap();
    place.shell(&format!(
        "cd root; mkdir bin proc sys dev; cp {busybox} bin; cp $FERF ferf
         cp --parents $(ldd $FERF {busybox} 2> /dev/null | grep -o '/[^ ]*\\.so[^ ]*' | sort -u) .
         module=$(find {kernel} -name 'brd.ko*' | head -n 1)
         case $module in *.xz) xz -dc $module ;; *) cat $module ;; esac > brd.ko
         find . | {busybox} cpio -o -H newc > ../initrd
         cd ..; truncate -s 256M disk; cp {kernel}/boot/vmlinuz-* vmlinuz"
    ));
    let machine = "-accel tcg -m 1024 -nographic -no-reboot -nic none -monitor none -serial file:console -kernel vmlinuz \
                   -initrd initrd -drive file=disk,format=raw,if=none,id=disk -device nvme,serial=1,drive=disk \
                   -append 'console=ttyS0 quiet panic=-1'";
    assert!(place.start(qemu, machine).wait().success());
    place.shell("tar xf disk");
    assert!(place.path("log").exists(), "{}", text(&fs::read(place.path("console")).unwrap()));
    Some(())
}

#[test]
fn the_guests_kernel_and_module_resolve_on_the_host() {
    let (Some(place), Some(perf)) = (Place::new(), ferf_testkit::perf()) else { return };
    let Some(()) = record_in_guest(&place) else { return };
    let log = fs::read_to_string(place.path("log")).unwrap();
    assert_eq!(log.matches("Captured and wrote").count(), 4, "{log}");
    assert_eq!(
        place.shell("ls out out/kcore_dir"),
        "out:\ndata\nkcore_dir\n\nout/kcore_dir:\nkallsyms\nkcore\nmodules\n"
    );
    assert_eq!(place.shell("find out -perm /077"), "");
    assert!(place.path("out/kcore_dir/kcore").metadata().unwrap().len() < 32 << 20);

    for recording in ["out", "bundled"] {
        let line = format!("script --no-inline -i {recording}");
        let ours = place.ferf(&line);
        assert!(ours.contains(" brd_") && ours.contains(" do_syscall_64+0x"), "{recording}");
        let theirs = place.run(&perf, &format!("--buildid-dir {recording}/bundle {line}"));
        let excuses = &[(ExitedThread, 100), (Boundary, 5), (Stub, 5), (DroppedChain, 5)];
        ferf_testkit::script::assert_same_script(&theirs, &ours, excuses, recording);
    }
    let report = place.ferf("report --stdio -q --no-children -g none -s sym --dsos [kernel.kallsyms] -i out");
    let hottest = report.split("[k] ").nth(1).and_then(|rest| rest.split_whitespace().next()).unwrap();
    let line = format!("annotate --stdio -i out {hottest}");
    let [theirs, ours] = [place.run(&perf, &line), place.ferf(&line)].map(|listing| {
        let rows = listing
            .lines()
            .map(|row| Vec::from_iter(row.split(':').take(2).map(|cell| cell.trim().to_owned())));
        Vec::from_iter(rows.filter(|cells| cells[0].parse().is_ok_and(|share: f64| share > 0.0)))
    });
    assert!(!ours.is_empty() && ours == theirs, "{line}: {ours:?} {theirs:?}");

    let told = text(&place.attempt("script -v -i out").stderr);
    assert!(told.contains("out/kcore_dir/kcore") && told.contains("out/kcore_dir/kallsyms"), "{told}");
    place.ferf("archive out");
    assert_eq!(place.ferf("script -i out.tar.zst"), place.ferf("script -i out"));

    assert!(log.contains("this kernel lacks deferred call chains"), "{log}");
    assert!(log.contains("kernel.kptr_restrict is 2"), "{log}");
}
