//! Which recording an export is of, and whether a data set has that recording already.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use ferf_data::Recording;
use ferf_session::Item;
use foldhash::HashMap;
use parquet::errors::Result;
use parquet::file::reader::SerializedFileReader;
use parquet::record::{Field, Row};
use twox_hash::XxHash3_128;

use super::ids::digest;

/// A hash of all its records, as they are stored. It is the same for the recording and a bundle of it.
pub fn recording_id(recording: &Recording) -> io::Result<u64> {
    let whole = (0, u64::MAX);
    let layout = recording.header.file.filter(|layout| layout.data_size != 0);
    let mut parts =
        vec![(recording.path.clone(), layout.map_or(whole, |layout| (layout.data_offset, layout.data_size)))];
    parts.extend(recording.more_files.iter().map(|path| (path.clone(), whole)));
    let hash = |(path, (offset, size)): &(PathBuf, (u64, u64))| {
        let (mut file, mut hasher, mut buffer) = (File::open(path)?, XxHash3_128::new(), vec![0; 1 << 18]);
        file.seek(SeekFrom::Start(*offset))?;
        let mut records = file.take(*size);
        loop {
            match records.read(&mut buffer)? {
                0 => return Ok(hasher.finish_128().to_le_bytes()),
                count => hasher.write(&buffer[..count]),
            }
        }
    };
    let mut hashes = parts.iter().map(hash).collect::<io::Result<Vec<_>>>()?;
    hashes.sort_unstable();
    let host = recording.header.features.text(ferf_data::feature::id::HOSTNAME).unwrap_or_default();
    Ok(digest([host, hashes.as_flattened()]))
}

/// The first rows of a table.
pub(super) fn first_rows(path: &Path, count: usize) -> Result<Vec<Row>> {
    SerializedFileReader::new(File::open(path)?)?.into_iter().take(count).collect()
}

pub(super) fn cell<'a>(row: &'a Row, column: &str) -> Option<&'a Field> {
    row.get_column_iter().find(|cell| cell.0 == column).map(|cell| cell.1)
}

/// A sample's time, pid, tid and address.
type Mark = [u64; 4];

/// The exports in a data set that have no `exports` table. Their ids came of the rows that they were given, so
/// only their samples tell which recording they are of.
#[derive(Default)]
pub struct Unlabelled {
    /// Each with the number of its marks that have not been met.
    folders: Vec<(PathBuf, usize)>,
    marks: HashMap<Mark, Vec<usize>>,
}

impl Unlabelled {
    const MARKS: usize = 16;

    /// Reads the first samples of each. What cannot be read is no export, and is passed over.
    pub fn find(set: &Path) -> Unlabelled {
        let mut found = Unlabelled::default();
        for folder in set.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            // A hidden folder is an export that another ferf has yet to finish.
            let is_hidden = folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            if is_hidden || folder.join("exports.parquet").exists() {
                continue;
            }
            let rows = first_rows(&folder.join("samples.parquet"), Self::MARKS).unwrap_or_default();
            let mark = |row: &Row| {
                ["time", "pid", "tid", "ip"].map(|column| match cell(row, column) {
                    Some(&Field::Long(number)) => number as u64,
                    Some(&Field::ULong(number)) => number,
                    _ => 0,
                })
            };
            if !rows.is_empty() {
                rows.iter()
                    .for_each(|row| found.marks.entry(mark(row)).or_default().push(found.folders.len()));
                found.folders.push((folder, rows.len()));
            }
        }
        found
    }

    /// Must see every item of the recording, whatever the filters say.
    #[inline]
    pub fn notice(&mut self, item: &Item) {
        if !self.marks.is_empty()
            && item.is_sample()
            && let Ok(mark) = item.with_sample(|sample| {
                [sample.stamp.time, item.task.pid as u64, item.task.tid as u64, sample.ip]
            })
        {
            self.marks.remove(&mark).into_iter().flatten().for_each(|index| self.folders[index].1 -= 1);
        }
    }

    /// Those whose first samples are all in the recording.
    pub fn of_this_recording(self) -> Vec<PathBuf> {
        self.folders.into_iter().filter(|folder| folder.1 == 0).map(|folder| folder.0).collect()
    }
}
