//! A real AArch64 program, and the instructions and variables in it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::packets::class;
use crate::{stdout_of, tool};

#[derive(Debug, Clone, Copy)]
pub struct Instruction {
    pub address: u64,
    pub class: u8,
    pub subclass: u8,
    /// Of a direct branch.
    pub target: Option<u64>,
}

/// Statically linked, so the addresses in the file are those at run time.
pub struct Program {
    pub path: PathBuf,
    /// Each one's address, length and offset in the file, and whether it is code.
    pub segments: Vec<([u64; 3], bool)>,
    pub instructions: Vec<Instruction>,
    /// The writable variables, each with its name.
    pub variables: Vec<(String, Range<u64>)>,
}

impl Program {
    /// Compiles it as `app` in `folder`. `None` without the cross compiler.
    pub fn build(folder: &Path) -> Option<Program> {
        let (compiler, source, path) =
            (tool("aarch64-linux-gnu-gcc")?, folder.join("app.c"), folder.join("app"));
        std::fs::write(&source, include_str!("program.c")).unwrap();
        stdout_of(
            Command::new(compiler).args(["-O1", "-g", "-static", "-pthread", "-o"]).args([&path, &source]),
        );
        Some(Program::read(&path.canonicalize().unwrap()))
    }

    fn read(path: &Path) -> Program {
        let file = std::fs::read(path).unwrap();
        let number = |at: u64, size: usize| {
            file[at as usize..][..size].iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte))
        };
        let table = |start, size, count| (0..count).map(move |index| start + index * size);

        let loaded = table(number(32, 8), 56, number(56, 2)).filter(|&header| number(header, 4) == 1);
        let segments = loaded.map(|header| {
            let [offset, start, size] = [8, 16, 40].map(|field| number(header + field, 8));
            let (first, end) = (start & !0xfff, (start + size).next_multiple_of(0x1000));
            ([first, end - first, offset & !0xfff], number(header + 4, 4) & 1 != 0)
        });
        let mut program = Program {
            path: path.into(),
            segments: segments.collect(),
            instructions: Vec::new(),
            variables: Vec::new(),
        };

        let sections = Vec::from_iter(table(number(40, 8), 64, number(60, 2)));
        let section_names = number(sections[number(62, 2) as usize] + 24, 8);
        // perf has no names for the PLT stubs of a static AArch64 program, so no instruction is in one or leads to one.
        let mut plt = 0..0;
        for &section in &sections {
            let [flags, address, offset, size] = [8, 16, 24, 32].map(|field| number(section + field, 8));
            if file[(section_names + number(section, 4)) as usize..].starts_with(b".plt\0") {
                plt = address..address + size;
            } else if flags & 4 != 0 {
                let words =
                    (0..size / 4).map(|index| (address + 4 * index, number(offset + 4 * index, 4) as u32));
                program.instructions.extend(words.map(|(address, word)| classify(address, word)));
            }
            if number(section + 4, 4) != 2 {
                continue;
            }
            let names = number(sections[number(section + 40, 4) as usize] + 24, 8);
            for symbol in table(offset, 24, size / 24).filter(|&symbol| number(symbol + 4, 1) & 15 == 1) {
                let is_writable = sections
                    .get(number(symbol + 6, 2) as usize)
                    .is_some_and(|home| number(home + 8, 8) & 1 != 0);
                let name =
                    file[(names + number(symbol, 4)) as usize..].split(|&byte| byte == 0).next().unwrap();
                let (start, size) = (number(symbol + 8, 8), number(symbol + 16, 8));
                if is_writable && size >= 8 {
                    program.variables.push((String::from_utf8_lossy(name).into(), start..start + size));
                }
            }
        }
        program.instructions.retain(|one| one.target.is_none_or(|target| !plt.contains(&target)));
        program
    }
}

/// By the top-level groups of the A64 encoding.
fn classify(address: u64, word: u32) -> Instruction {
    let relative = |shift: u32, bits: u32| {
        Some(address.wrapping_add_signed(4 * i64::from((word << (32 - shift - bits)) as i32 >> (32 - bits))))
    };
    let (class, subclass, target) = match word {
        _ if word & 0x7c00_0000 == 0x1400_0000 => (class::BRANCH, 0, relative(0, 26)),
        _ if word & 0xff00_0000 == 0x5400_0000 || word & 0x7e00_0000 == 0x3400_0000 => {
            (class::BRANCH, 1, relative(5, 19))
        }
        _ if word & 0x7e00_0000 == 0x3600_0000 => (class::BRANCH, 1, relative(5, 14)),
        _ if word & 0xfe00_0000 == 0xd600_0000 => (class::BRANCH, 2, None),
        _ if word & 0x0a00_0000 == 0x0800_0000 => {
            let (is_store, is_vector) = (word >> 22 & 1 == 0, word >> 26 & 1 == 1);
            (class::LOAD_STORE, u8::from(is_store) | u8::from(is_vector) << 2, None)
        }
        _ => (class::OTHER, 0, None),
    };
    Instruction { address, class, subclass, target }
}
