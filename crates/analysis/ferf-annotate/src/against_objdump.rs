//! Both disassemblers beside objdump.

use std::collections::BTreeSet;
use std::process::Command;

use ferf_testkit::{stdout_of, tool};

use crate::{Syntax, aarch64, x86};

#[test]
fn instructions_start_where_objdumps_do_in_all_of_libc() {
    for (machine, libc) in
        [("x86_64", "/lib/x86_64-linux-gnu/libc.so.6"), ("aarch64", "/usr/aarch64-linux-gnu/lib/libc.so.6")]
    {
        let tools = ["objdump", "objcopy"].map(|name| tool(&format!("{machine}-linux-gnu-{name}")));
        let [Some(objdump), Some(objcopy)] = tools else { return };
        let listing =
            stdout_of(Command::new(objdump).args(["-d", "-z", "-j", ".text", "--no-show-raw-insn", libc]));
        let start = |line: &str| u64::from_str_radix(line.split_once(":\t")?.0.trim(), 16).ok();
        let theirs = BTreeSet::from_iter(String::from_utf8(listing).unwrap().lines().filter_map(start));

        let text = tempfile::NamedTempFile::new().unwrap();
        stdout_of(Command::new(objcopy).args(["-O", "binary", "-j", ".text", libc]).arg(text.path()));
        let (code, mut address) = (std::fs::read(text.path()).unwrap(), *theirs.first().unwrap());
        let rows = if machine == "x86_64" {
            x86::decode(&code, address, true, Syntax::Att)
        } else {
            aarch64::decode(&code, address).unwrap()
        };
        let ours = BTreeSet::from_iter(rows.iter().map(|row| {
            let next = address + row.length as u64;
            std::mem::replace(&mut address, next)
        }));
        let odd = Vec::from_iter(ours.symmetric_difference(&theirs).take(10));
        assert!(ours.len() > 100_000 && odd.is_empty(), "{libc}: {odd:x?}");
        assert!(!rows.iter().any(|row| row.text.contains(",)")));
    }
}
