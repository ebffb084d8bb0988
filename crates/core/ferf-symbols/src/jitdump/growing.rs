//! A dump that its process is still writing, read a piece at a time.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::JitDump;
use crate::Search;
use crate::bytes::open_regular;
use crate::text::as_path;

/// The most that is read at once. Reading ends at a record that is larger, or damaged.
const LARGEST_PIECE: usize = 16 << 20;

pub struct GrowingDump {
    file: File,
    path: PathBuf,
    /// The header, and whatever has been read of the records after the last function.
    unfinished: Vec<u8>,
}

impl GrowingDump {
    /// Opens the dump that a process mapped as `path`, seeing `root` as `/`.
    pub fn open(search: &Search, path: &[u8], root: Option<&Path>) -> Option<GrowingDump> {
        let open = |path: PathBuf| {
            Some(GrowingDump { file: open_regular(&path).ok()?, path, unfinished: Vec::new() })
        };
        search.local_places(as_path(path), root).into_iter().find_map(open)
    }

    /// The functions that have been added since the last call, as a dump of their own.
    pub fn read_on(&mut self) -> Option<JitDump> {
        let room = LARGEST_PIECE - self.unfinished.len();
        (&self.file).take(room as u64).read_to_end(&mut self.unfinished).ok().filter(|&count| count > 0)?;
        let piece = JitDump::parse(self.unfinished.clone().into(), Vec::new(), false, &self.path).ok()?;
        let (header, rest) = (piece.bytes.get(..piece.finished.start)?, &piece.bytes[piece.finished.end..]);
        self.unfinished = [header, rest].concat();
        Some(piece)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_function_comes_once_and_whole_however_the_writes_fall(write_size in 1..400usize) {
            let mut words = vec![0x1_4a69_5444, 40 | 62 << 32, 0, 0, 0];
            for index in 0..6 {
                // Every other function has a word of unwind data. Each has a name of one word, and code of another.
                words.extend([4 | 48 << 32, index, 8, 0, 8, 0].iter().filter(|_| index % 2 == 0));
                words.extend([72 << 32, index, 0, 0, 0x1000 * index, 8, index, 0x41, index]);
            }
            let bytes = Vec::from_iter(words.iter().flat_map(|word: &u64| word.to_le_bytes()));
            let mut file = tempfile::NamedTempFile::new().unwrap();
            let mut dump = GrowingDump::open(&Search::default(), file.path().as_os_str().as_bytes(), None).unwrap();
            let mut seen = Vec::new();
            for written in bytes.chunks(write_size) {
                file.write_all(written).unwrap();
                let Some(piece) = dump.read_on() else { continue };
                seen.extend(piece.functions().iter().map(|it| (piece.code(it)[0], it.has_unwind_data())));
            }
            assert_eq!(seen, Vec::from_iter((0..6).map(|index| (index, index % 2 == 0))));
        }
    }
}
