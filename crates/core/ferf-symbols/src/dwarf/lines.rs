//! One unit's line table.

use gimli::{Dwarf, Unit};

use super::sections::Reader;

/// In place of a file, marks the row that ends a sequence of instructions.
const END: u32 = u32::MAX;

struct Row {
    address: u64,
    file: u32,
    line: u32,
}

#[derive(Default)]
pub(super) struct Lines(Vec<Row>);

impl Lines {
    /// Keeps whatever comes before an error.
    pub fn read(unit: &Unit<Reader>, lowest_code: u64) -> Lines {
        let Some(program) = unit.line_program.clone() else { return Lines::default() };
        let (mut rows, mut program) = (Vec::<Row>::new(), program.rows());
        let mut sequence_start = None;
        while let Ok(Some((_, row))) = program.next_row() {
            let address = row.address();
            if *sequence_start.get_or_insert(address) >= lowest_code {
                let file =
                    if row.end_sequence() { END } else { row.file_index().min(u64::from(END - 1)) as u32 };
                // Of the rows at one address only the last can be found.
                rows.pop_if(|last| last.address == address && last.file != END && file != END);
                rows.push(Row { address, file, line: row.line().map_or(0, |line| line.get() as u32) });
            }
            sequence_start = sequence_start.filter(|_| !row.end_sequence());
        }
        // Where one sequence ends and another begins, it is the beginning that counts.
        rows.sort_by_key(|row| (row.address, row.file != END));
        if let Some(last) = rows.last_mut() {
            last.file = END;
        }
        Lines(rows)
    }

    /// The file's index, and the line.
    pub fn find(&self, address: u64) -> Option<(u32, u32)> {
        let row = self.0[..self.0.partition_point(|row| row.address <= address)].last()?;
        (row.file != END).then_some((row.file, row.line))
    }
}

/// The paths of a unit's source files.
#[derive(Default)]
pub(super) struct Files(Vec<Option<Box<[u8]>>>);

impl Files {
    pub fn read(dwarf: &Dwarf<Reader>, unit: &Unit<Reader>) -> Files {
        let Some(header) = unit.line_program.as_ref().map(|program| program.header()) else {
            return Files::default();
        };
        let path = |index| {
            // Before DWARF 5 files count from 1, and 0 means none.
            let file = header.file(index).filter(|_| index > 0 || header.version() >= 5)?;
            let name = dwarf.attr_string(unit, file.path_name()).ok()?.slice();
            let folder = file.directory(header).and_then(|folder| dwarf.attr_string(unit, folder).ok());
            Some(match folder.filter(|_| !name.starts_with(b"/")) {
                Some(folder) => [folder.slice(), b"/", name].concat().into(),
                None => name.into(),
            })
        };
        Files((0..=header.file_names().len() as u64).map(path).collect())
    }

    pub fn get(&self, index: u64) -> Option<&[u8]> {
        self.0.get(usize::try_from(index).ok()?)?.as_deref()
    }
}
