//! The table that gives each sampled binary's build id.

use super::Text;
use crate::bytes::{Cursor, until_nul};
use crate::{BuildId, CpuMode, Malformed, Record, misc};

/// A binary's name and the build id that it had while recording.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileBuildId {
    pub path: Text,
    pub id: BuildId,
    /// Whether it is kernel or user code, of the host or of a guest.
    pub mode: CpuMode,
    /// -1 for the host; otherwise it names a guest.
    pub machine: i32,
    /// Tells the binary from others with its build id. Only ferf records one.
    pub fingerprint: Option<[u8; 12]>,
}

/// What lies between an entry's path and its fingerprint. To other readers the path ends at the NUL, and the rest is
/// padding.
const FINGERPRINT_MARK: &[u8] = b"\0ferf";
/// With a longer path, the entry's name would exceed `PATH_MAX`.
const LONGEST_MARKED_PATH: usize = 4000;

impl FileBuildId {
    /// The entry's last field, without its final NULs.
    pub(crate) fn stored_name(&self) -> Text {
        match &self.fingerprint {
            Some(fingerprint) if self.path.len() <= LONGEST_MARKED_PATH => {
                [&self.path, FINGERPRINT_MARK, fingerprint].concat()
            }
            _ => self.path.clone(),
        }
    }

    pub(crate) fn parse(misc: u16, c: &mut Cursor) -> Result<FileBuildId, Malformed> {
        let machine = c.i32()?;
        FileBuildId::parse_after_machine(misc, machine, c)
    }

    fn parse_after_machine(misc: u16, machine: i32, c: &mut Cursor) -> Result<FileBuildId, Malformed> {
        let field: [u8; 24] = c.array()?;
        let size = if misc & misc::BUILD_ID_SIZE != 0 { field[20].min(20) } else { 20 };
        let id = BuildId::new(&field[..size.into()]);
        let path = until_nul(c.rest()).to_vec();
        let marked = c.rest()[path.len()..].strip_prefix(FINGERPRINT_MARK);
        let fingerprint = marked.and_then(|rest| rest.first_chunk().copied());
        Ok(FileBuildId { path, id, mode: CpuMode::of(misc), machine, fingerprint })
    }
}

pub(super) fn parse_table(c: &mut Cursor) -> Result<Vec<FileBuildId>, Malformed> {
    let mut records = Vec::new();
    while !c.rest().is_empty() {
        let record = Record::parse(c.rest(), c.endian());
        let record = record.ok_or_else(|| Malformed::new("an entry's size does not fit the table"))?;
        c.take(record.bytes().len() as u64)?;
        records.push(record);
    }
    let table: Vec<_> = records
        .iter()
        .map(|record| FileBuildId::parse(record.misc, &mut record.body()))
        .collect::<Result<_, _>>()?;
    // Before Linux 2.6.35 entries had no machine field, which shows as names that lack four letters.
    if table.iter().any(|entry| entry.path.starts_with(b"nel.kallsyms]")) {
        let old_entry =
            |record: &Record| FileBuildId::parse_after_machine(record.misc, -1, &mut record.body());
        return records.iter().map(old_entry).collect();
    }
    Ok(table)
}
