//! Which symbol names an address, where symbols overlap, have no size, share addresses or are made up.

use std::fmt::Write;

use super::recorded::Recorded;

/// Assembly with symbols of every kind scattered over 2 KB.
fn tangle(mut seed: u64) -> String {
    let mut random = |below: u64| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((seed >> 33) % below) as usize
    };
    let mut text = ".section .note.GNU-stack,\"\",@progbits\n.text\ntangle: .skip 2048\n".to_owned();
    for number in 0..400 {
        let name = match random(4) {
            0 => format!("_Z4f{number:03}v"),
            style => format!("{}name{number}", "_".repeat(style - 1)),
        };
        writeln!(text, "{name} = tangle + {}", 4 * random(512)).unwrap();
        writeln!(text, ".size {name}, {}", [0, 0, 4, 8, 12, 100][random(6)]).unwrap();
        writeln!(text, ".type {name}, {}", ["@function", "@function", "@object", "@notype"][random(4)])
            .unwrap();
        writeln!(text, "{} {name}", [".globl", ".weak", ".local"][random(3)]).unwrap();
    }
    text
}

/// The name of each caller in the program, by its address.
fn callers(text: &str) -> std::collections::BTreeMap<u64, &str> {
    let frames = text.split("\n\n").flat_map(|sample| sample.lines().skip(2));
    let named = frames.filter(|line| line.ends_with("/app)")).filter_map(|line| {
        let (address, rest) = line.trim_start().split_once(' ')?;
        Some((u64::from_str_radix(address, 16).ok()?, rest.rsplit_once(" (")?.0.split("+0x").next()?))
    });
    named.collect()
}

#[test]
fn every_byte_has_the_name_that_perf_gives_it() {
    if !cfg!(target_arch = "x86_64") {
        return ferf_testkit::skip("an x86-64 machine").unwrap_or(());
    }
    let links = [
        "",
        "-rdynamic",
        "-rdynamic -s",
        "-fcf-protection -Wl,-z,ibtplt",
        "-no-pie -fuse-ld=lld",
        "-rdynamic -fuse-ld=mold",
    ];
    for (link, seed) in links.into_iter().zip(1..) {
        let source = tempfile::Builder::new().suffix(".s").tempfile().unwrap();
        std::fs::write(&source, tangle(seed)).unwrap();
        let build = format!("gcc -O1 @everywhere.c {} -o app {link}", source.path().display());
        let Some(recorded) = Recorded::new(build.trim_end(), "fp") else { return };
        let [text, ours] = [recorded.by_perf("--no-inline"), recorded.by_ferf("--no-inline")]
            .map(|text| String::from_utf8(text).unwrap());
        let (expected, actual, mut compared) = (callers(&text), callers(&ours), 0);
        // Each is recorded as a return address, so ferf names the byte before it.
        for (address, name) in &actual {
            let Some(before) = expected.get(&(address - 1)) else { continue };
            // perf takes mold's stubs to lie where ld's do. See `each_stub_has_the_name_of_what_it_calls`.
            // Where symbols overlap, the shape of its search tree decides.
            let is_tangled =
                ["name", "()", "tangle"].iter().any(|part| name.contains(part) || before.contains(part));
            if !is_tangled && !(link.ends_with("mold") && (name.contains("plt") || before.contains("plt"))) {
                assert_eq!(name, before, "{link}: {address:x}");
                compared += 1;
            }
        }
        assert!(compared > 500, "{link}: {compared}");
        assert!(text.contains(" name") && text.contains("()+0x"), "{link}");
        assert!(text.contains("@plt+0x") || link.ends_with("mold"), "{link}");
    }
}
