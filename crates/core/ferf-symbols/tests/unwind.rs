//! Unwinds a program whose true stack is known, from every one of its instructions.

mod common;

use std::collections::BTreeSet;

use common::{Folder, load, name_at, search};
use ferf_symbols::{Architecture, Binary, Ending, Mapped, Registers, Unwinder};

const PATH: [&str; 5] = ["main", "outer", "dynamic", "realigned", "handler"];

struct Run {
    /// Start, end, file offset and file.
    mappings: Vec<(u64, u64, u64, Binary)>,
    snapshots: Vec<(Registers, Vec<u8>)>,
}

impl Run {
    fn new(build: &str, architecture: Architecture) -> Option<Run> {
        let folder = Folder::new();
        folder.run(&format!("{build} -w -fno-builtin-labs @snapshots.c -o app"))?;
        let is_native = Architecture::from_name(std::env::consts::ARCH.as_bytes()) == Some(architecture);
        folder.run(match architecture {
            _ if is_native => "./app",
            Architecture::Aarch64 => "qemu-aarch64 -cpu max ./app",
            Architecture::X86_64 | Architecture::X86 => ferf_testkit::skip("an x86-64 machine")?,
        })?;

        let maps = String::from_utf8(folder.read("maps")).unwrap();
        let mapping = |line: &str| {
            let fields: Vec<&str> = line.split_whitespace().collect();
            let number = |text| u64::from_str_radix(text, 16).unwrap();
            let (start, end) = fields[0].split_once('-')?;
            Some((
                number(start),
                number(end),
                number(fields[2]),
                load(&search(), fields.get(5)?.as_ref(), None),
            ))
        };
        let (mut rest, mut snapshots) = (&*folder.read("snapshots"), Vec::new());
        while let Some(record) = rest.split_off(..34 * 8) {
            let words: Vec<u64> = record.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
            let stack = rest.split_off(..words[33] as usize).unwrap().to_vec();
            snapshots.push((Registers::from_sample(architecture, (1 << 33) - 1, words).unwrap(), stack));
        }
        Some(Run { mappings: maps.lines().filter_map(mapping).collect(), snapshots })
    }

    fn mapped_at(&self, address: u64) -> Mapped<'_> {
        let mapping = self.mappings.iter().find(|(start, end, ..)| (*start..*end).contains(&address));
        mapping.map_or(Mapped::Nothing, |(start, _, offset, binary)| {
            Mapped::File(binary, address - start + offset)
        })
    }

    /// The names of the frames, outermost first.
    fn unwind(
        &self,
        unwinder: &mut Unwinder,
        registers: Registers,
        stack: &[u8],
        limit: usize,
    ) -> (Vec<String>, Ending) {
        let mut frames = Vec::new();
        let ending = unwinder.unwind(registers, stack, |address| self.mapped_at(address), limit, &mut frames);
        let name = |frame: &ferf_symbols::StackFrame| match self.mapped_at(frame.address()) {
            Mapped::File(binary, offset) => name_at(binary, offset).unwrap_or_default(),
            _ => "?".to_owned(),
        };
        (frames.iter().rev().map(name).collect(), ending)
    }
}

fn check(build: &str, architecture: Architecture) {
    let Some(run) = Run::new(build, architecture) else { return };
    let (mut unwinder, mut depths) = (Unwinder::default(), BTreeSet::new());
    for (registers, stack) in &run.snapshots {
        let (names, ending) = run.unwind(&mut unwinder, *registers, stack, 100);
        let known: Vec<&str> = names.iter().map(String::as_str).filter(|name| PATH.contains(name)).collect();
        let is_true =
            ending == Ending::Root && names[0] == "_start" && !known.is_empty() && PATH.starts_with(&known);
        let is_in_handler = names.iter().any(|name| name == "leaf" || name == "innermost");
        assert!(
            is_true && (known == PATH || !is_in_handler),
            "{build}: {names:?} at {:#x}, {ending:?}",
            registers.pc()
        );
        depths.insert(known.len());
    }
    assert!(depths.is_superset(&[3, 4, 5].into()), "{build}: saw only depths {depths:?}");
}

/// perf loses its way at once in what lld and mold link, and in an epilogue or a PLT stub without
/// unwind data.
#[test]
fn every_instruction_leads_to_the_root() {
    for build in [
        "gcc -O0",
        "gcc -O2",
        "gcc -O2 -static",
        "gcc -O2 -no-pie -fcf-protection -Wl,-z,ibtplt",
        "gcc -O2 -fuse-ld=lld",
        "gcc -O2 -fuse-ld=mold -Wl,-z,now",
        "gcc -O2 -g -fno-asynchronous-unwind-tables",
        "gcc -O2 -Wl,--no-eh-frame-hdr",
        "clang -O0",
        "clang -O2 -fuse-ld=lld -static",
    ] {
        check(build, Architecture::X86_64);
    }
}

#[test]
fn aarch64_stacks_lead_to_the_root() {
    for flags in ["-O0", "-O2 -fomit-frame-pointer", "-O2 -mbranch-protection=pac-ret+leaf"] {
        check(&format!("aarch64-linux-gnu-gcc -static {flags}"), Architecture::Aarch64);
    }
}

#[test]
fn a_stack_that_is_cut_short_says_so_and_is_true_as_far_as_it_goes() {
    let Some(run) = Run::new("gcc -O2", Architecture::X86_64) else { return };
    let mut unwinder = Unwinder::default();
    let (registers, stack) = run.snapshots.iter().max_by_key(|(_, stack)| stack.len()).unwrap();
    let (whole, _) = run.unwind(&mut unwinder, *registers, stack, 100);
    let mut lengths = BTreeSet::new();
    for size in 0..stack.len() {
        let (names, ending) = run.unwind(&mut unwinder, *registers, &stack[..size], 100);
        assert!(whole.ends_with(&names), "{names:?}");
        assert_eq!(
            ending,
            if names == whole { Ending::Root } else { Ending::CopyTooShort },
            "{size}: {names:?}"
        );
        lengths.insert(names.len());
    }
    assert!(lengths.len() >= PATH.len());
    assert_eq!(
        run.unwind(&mut unwinder, *registers, stack, 2),
        (whole[whole.len() - 2..].to_vec(), Ending::FrameLimit)
    );
}

/// perf shows no user frame at all when the innermost is in compiled-at-run-time code.
#[test]
fn frame_pointers_lead_through_anonymous_code() {
    let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let unwind = |frame_pointer: u64, stack: &[u64]| {
        let registers =
            Registers::from_sample(Architecture::X86_64, 0x1c0, [frame_pointer, 0x7000, 0x100]).unwrap();
        let (mut frames, mapped) =
            (Vec::new(), |address| if address < 0x1000 { Mapped::Anonymous } else { Mapped::Nothing });
        let ending = Unwinder::default().unwind(registers, &words(stack), mapped, 10, &mut frames);
        (frames.iter().map(|frame| frame.pc).collect::<Vec<_>>(), ending)
    };
    assert_eq!(unwind(0x7000, &[0x7010, 0x200, 0, 0x300]), (vec![0x100, 0x200, 0x300], Ending::Root));
    assert_eq!(unwind(0x7000, &[0x7010, 0x200]), (vec![0x100, 0x200], Ending::CopyTooShort));
    assert_eq!(unwind(0x7000, &[0x7000, 0x200]), (vec![0x100, 0x200], Ending::NoUnwindData));
    assert_eq!(unwind(0x7000, &[0x7010, 0xdead_0000]), (vec![0x100], Ending::NoUnwindData));
    assert_eq!(unwind(0, &[]), (vec![0x100], Ending::NoUnwindData));
}
