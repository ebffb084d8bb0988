//! Builds the programs that the tests look into.
#![allow(dead_code, reason = "each test file uses its own part of this")]

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use ferf_symbols::{Binary, Search, Wanted};
use ferf_testkit::{stdout_of, tool};
use object::read::elf::{FileHeader, ProgramHeader, Sym};

/// A search that this machine's caches and environment have no part in.
pub fn search() -> Search {
    Search { build_id_cache: None, debuginfod: None, ..Search::default() }
}

pub fn load(search: &Search, path: &Path, build_id: Option<&[u8]>) -> Binary {
    Binary::load(search, &Wanted { path: path.as_os_str().as_bytes(), build_id, ..Wanted::default() })
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a command here; `@name` is one of the test programs. `None` if the tool is missing.
    pub fn run(&self, line: &str) -> Option<Vec<u8>> {
        let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs");
        let mut words = line.split_whitespace();
        let program = words.next().unwrap();
        let program = if program.starts_with("./") { self.path(program) } else { tool(program)? };
        let arguments =
            words.map(|word| word.strip_prefix('@').map_or(word.into(), |name| programs.join(name)));
        Some(stdout_of(Command::new(program).args(arguments).current_dir(self.0.path())))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn rename(&self, from: &str, to: &str) {
        self.write(to, self.read(from));
        std::fs::remove_file(self.path(from)).unwrap();
    }

    /// The file offset of a symbol of a 64-bit program, found without the code under test.
    pub fn offset_of(&self, program: &str, name: &str) -> u64 {
        let bytes = &*self.read(program);
        let header = object::elf::FileHeader64::<object::Endianness>::parse(bytes).unwrap();
        let endian = header.endian().unwrap();
        let symbols =
            header.sections(endian, bytes).unwrap().symbols(endian, bytes, object::elf::SHT_SYMTAB).unwrap();
        let symbol =
            symbols.iter().find(|symbol| symbols.symbol_name(endian, symbol).unwrap() == name.as_bytes());
        let address = symbol.unwrap().st_value(endian);
        let mut segments = header.program_headers(endian, bytes).unwrap().iter();
        let holds = |segment: &&object::elf::ProgramHeader64<_>| {
            segment.p_type(endian) == object::elf::PT_LOAD
                && address.wrapping_sub(segment.p_vaddr(endian)) < segment.p_filesz(endian)
        };
        let segment = segments.find(holds).unwrap();
        address - segment.p_vaddr(endian) + segment.p_offset(endian)
    }
}

pub fn name_at(binary: &Binary, offset: u64) -> Option<String> {
    binary.symbol_at(offset).map(|symbol| String::from_utf8_lossy(symbol.name).into_owned())
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `ab/cdef…`
pub fn by_build_id(build_id: &[u8]) -> String {
    format!(".build-id/{}/{}", hex(&build_id[..1]), hex(&build_id[1..]))
}
