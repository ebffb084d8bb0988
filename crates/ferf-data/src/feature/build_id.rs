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
}

impl FileBuildId {
    pub(crate) fn parse(misc: u16, c: &mut Cursor) -> Result<FileBuildId, Malformed> {
        let machine = c.i32()?;
        FileBuildId::parse_after_machine(misc, machine, c)
    }

    fn parse_after_machine(misc: u16, machine: i32, c: &mut Cursor) -> Result<FileBuildId, Malformed> {
        let field: [u8; 24] = c.array()?;
        let size = if misc & misc::BUILD_ID_SIZE != 0 { field[20].min(20) } else { 20 };
        let id = BuildId::new(&field[..size.into()]);
        Ok(FileBuildId { path: until_nul(c.rest()).to_vec(), id, mode: CpuMode::of(misc), machine })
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
