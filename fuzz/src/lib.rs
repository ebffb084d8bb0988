//! What the fuzz targets share.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ferf_symbols::{Architecture, Binary, Mapped, Registers, Search, Unwinder, Wanted};

static FOLDER: LazyLock<tempfile::TempDir> =
    LazyLock::new(|| tempfile::tempdir().expect("no temporary folder"));

/// Writes the input to a file, for a parser that takes a path.
pub fn file(name: &str, bytes: &[u8]) -> PathBuf {
    let path = FOLDER.path().join(name);
    std::fs::write(&path, bytes).expect("cannot write the input");
    path
}

/// Finds nothing but what [`file`] wrote, whatever an input names.
pub fn search() -> Search {
    let (symfs, kallsyms) = (Some(FOLDER.path().to_owned()), Some(Path::new("/dev/null").to_owned()));
    Search { symfs, kallsyms, debuginfod: None, ..Search::default() }
}

/// The input as a binary that a recording names, found as one in a bundle would be.
pub fn binary(bytes: &[u8]) -> Binary {
    file("binary", bytes);
    Binary::open(&search(), &Wanted { path: b"/binary", ..Wanted::default() })
}

/// Offsets to look up: some throughout the first `size` bytes, and the largest.
pub fn offsets(size: usize) -> impl Iterator<Item = u64> {
    (0..size as u64).step_by(size / 96 + 1).chain([u64::MAX - 1, u64::MAX])
}

/// Unwinds from `offset` of a binary that is mapped at 0, on each architecture.
pub fn unwind_from(unwinder: &mut Unwinder, binary: &Binary, offset: u64) {
    const STACK: u64 = 0x7ffe_0000;
    const MOST_FRAMES: usize = 3;
    // Return addresses near the first, with frame pointers between them.
    let words = (0..8u64).flat_map(|index| [STACK + 16 * (index + 1), offset.wrapping_add(7 * index)]);
    let stack = Vec::from_iter(words.flat_map(u64::to_le_bytes));
    let mapped_at = |address| if address < STACK { Mapped::File(binary, address) } else { Mapped::Nothing };
    // Each with the number of its instruction pointer. Every other register points at the stack.
    for (architecture, pc) in [(Architecture::X86_64, 8), (Architecture::X86, 8), (Architecture::Aarch64, 32)]
    {
        let values = (0..33).map(|number| if number == pc { offset } else { STACK });
        let registers = Registers::from_sample(architecture, (1 << 33) - 1, values).expect("it has them all");
        let mut frames = Vec::new();
        unwinder.unwind(registers, &stack, mapped_at, MOST_FRAMES, &mut frames);
        assert!(frames.len() <= MOST_FRAMES);
    }
}
