//! What is made to be shared does not tell where the kernel was loaded.

use ferf_testkit::app::clock;
use ferf_testkit::recording::*;
use ferf_testkit::scratch::Scratch;
use ferf_testkit::tab::{Tab, by_id, row};

/// Two places that one kernel may be loaded at.
const BASES: [u64; 2] = [0xffff_ffff_9a20_0000, 0xffff_ffff_b740_0000];

/// Prints a file, after undoing the page's or pprof's compression. A protocol buffer's numbers come out in decimal.
const DECODE: &str = r#"
import base64, gzip, re, sys, zlib
data = open(sys.argv[1], "rb").read()
block = re.search(rb'<script id="profile"[^>]*>([^<]*)', data)
data = zlib.decompress(base64.b64decode(block[1])) if block else gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
print(data.decode("ascii", "replace").encode("ascii", "replace").decode())
for varint in re.findall(rb"[\x80-\xff]{9}\x01", data):
    print(sum((byte & 127) << 7 * index for index, byte in enumerate(varint)))
"#;

/// The code of `sys_read` as the kernel's loader has relocated it.
fn code(base: u64) -> Vec<u8> {
    let data = (base + 0x300) as u32;
    let per_cpu = 0x1000u64.wrapping_sub(base + 0x100 + 28) as u32;
    let load_address = Fields::default().raw(&[0x48, 0xc7, 0xc7]).u32(data);
    let index_table = load_address.raw(&[0x48, 0x8b, 0x14, 0xc5]).u32(data);
    let call = index_table.raw(&[0xe8]).u32(0x100 - 20);
    let count_per_cpu = call.raw(&[0x65, 0x48, 0xff, 0x05]).u32(per_cpu);
    count_per_cpu.raw(&[0x48, 0xb8]).u64(base + 0x300).raw(&[0xc3]).align(0x100).bytes
}

/// `/proc/kcore`, whose offsets are addresses less a constant.
fn write_kcore(scratch: &Scratch, base: u64) {
    use std::os::unix::fs::FileExt;

    let offset = base - 0xffff_ffff_9a00_0000;
    let header =
        Fields::default().raw(b"\x7fELF\x02\x01\x01").align(16).u16(4).u16(62).u32(1).words(&[0, 64, 0]);
    let header = header.u32(0).u16(64).u16(56).u16(1).u16(0).u16(0).u16(0);
    let segment = header.u32(1).u32(5).words(&[offset, base, 0, 0x1000, 0x1000, 0x1000]);
    let file = std::fs::File::create(scratch.path("run/kcore_dir/kcore")).unwrap();
    file.write_all_at(&segment.bytes, 0).unwrap();
    file.write_all_at(&code(base), offset + 0x100).unwrap();
    file.set_len(offset + 0x1000).unwrap();
}

/// What a reader knows of the kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Known {
    Code,
    Names,
    Nothing,
    NotEvenItsStart,
}

/// The recording `run`, with samples in the image, a module, a BPF program and no part of the kernel.
fn recorded(base: u64, known: Known) -> Scratch {
    let [module, program, nowhere] = [0x2400_0000, 0x2500_0000, 0x2600_0000].map(|distance| base + distance);
    let watch = Event { name: format!("mem:{:#x}:x", base + 0x100).leak(), kind: 5, ..clock() };
    let mut recording = Recording::new(&[watch, clock()], false);
    let image = if known == Known::NotEvenItsStart { [0; 3] } else { [base, 0x1000, base] };
    recording.kernel_mmap(image, "[kernel.kallsyms]_text").kernel_mmap([module, 0x1000, 0], "[disk]");
    recording
        .sideband(17, KERNEL, At::default(), |f| f.u64(program).u32(0x40).u16(1).u16(0).name("bpf_prog_f"));
    recording.comm(at(7, 1), "app");
    for (time, address) in
        (1..).zip([base + 0x107, base + 0x10f, base + 0x204, module + 4, program + 4, nowhere])
    {
        for event in 0..2 {
            let chain = [CONTEXT_KERNEL, address, base + 0x114];
            recording.sample(KERNEL, At { event, ..at(7, 1000 * time) }, address, |f| f.counted(&chain));
        }
    }
    recording.sideband(14, 1 << 13, at(7, 7000), |f| f).sideband(14, 0, at(7, 9000), |f| f);

    let scratch = Scratch::new();
    std::fs::create_dir_all(scratch.path("run/kcore_dir")).unwrap();
    scratch.write("run/data", recording.file());
    if matches!(known, Known::Code | Known::Names) {
        let names = ["_text", "sys_read", "copy_page", "table", "_etext"].iter().zip(0..);
        let lines = names.map(|(name, index)| format!("{:x} T {name}\n", base + 0x100 * index));
        scratch.write(
            "run/kcore_dir/kallsyms",
            lines.collect::<String>() + &format!("{module:x} t spin\t[disk]\n"),
        );
    }
    if known == Known::Code {
        scratch.write("run/kcore_dir/modules", format!("disk 4096 0 - Live {module:#x}\n"));
        write_kcore(&scratch, base);
    }
    scratch
}

/// The words that are numbers in the kernel's half of the address space, other than -1, in any base and sign.
fn kernel_addresses(text: &str) -> Vec<&str> {
    let is_address = |word: &&str| {
        let hex = u64::from_str_radix(word.trim_start_matches("0x"), 16).ok().filter(|_| word.contains("ff"));
        let decimal =
            word.parse::<i128>().ok().filter(|number| number.abs() > 1 << 20).map(|number| number as u64);
        hex.or(decimal).is_some_and(|number| number >= 1 << 63 && number != u64::MAX)
    };
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-').filter(is_address).collect()
}

#[test]
fn no_shared_output_holds_an_address_or_depends_on_one() {
    let Some(python) = ferf_testkit::tool("python3") else { return };
    let formats =
        ["folded", "pprof", "firefox", "perfetto"].map(|format| format!("export -i run --format {format} -"));
    let others = [
        "flamegraph -i run -o -",
        "flamegraph -i run -o out.svg",
        "report -i run --json",
        "compare --json run run",
    ];
    for known in [Known::Code, Known::Names, Known::Nothing, Known::NotEvenItsStart] {
        let boots = BASES.map(|base| recorded(base, known));
        for line in formats.iter().map(String::as_str).chain(others) {
            let [one, other] = boots.each_ref().map(|scratch| {
                let output = ferf_testkit::stdout_of(&mut scratch.command(crate::FERF, line));
                let output =
                    if output.is_empty() { std::fs::read(scratch.path("out.svg")).unwrap() } else { output };
                scratch.write("output", &output);
                scratch.write("decode.py", DECODE);
                let text = scratch.run(&python, "decode.py output").ok();
                assert_eq!(kernel_addresses(&text), [""; 0], "{known:?}: {line}");
                output
            });
            assert!(one == other, "{known:?}: `{line}` differs between two boots");
        }
    }
}

#[test]
fn the_page_shows_the_kernels_instructions_by_their_offsets() {
    let Some(mut tab) = Tab::start() else { return };
    let scratch = recorded(BASES[0], Known::Code);
    scratch.ferf("flamegraph -i run").ok();
    tab.show(scratch.path("flamegraph.html"));
    tab.click(&row("sys_read"));
    tab.click(&by_id("function-tab"));
    let code = ferf_testkit::scratch::squeezed(&tab.text("code"));
    for expected in
        ["0 mov $<hidden>,%rdi", "50.00% 7 mov <hidden>(,%rax,8),%rdx", "50.00% f call <copy_page>"]
    {
        assert!(code.iter().any(|line| line == expected), "{expected}: {code:#?}");
    }
}
