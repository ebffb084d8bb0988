//! The functions of one hosted language, as a recording defines them: see [`ferf_data::hosted`].

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use ferf_data::hosted::{self, Definition, FUNCTION_SIZE};
use ferf_symbols::{SourceFile, SourceLine, Symbol};
use foldhash::HashMap;

/// It stands for a binary, in which each function has the same offset for every process.
#[derive(Default)]
pub struct HostedFunctions {
    /// Each with the time by which the runtime had read its source.
    functions: boxcar::Vec<(Definition, SystemTime)>,
    indexes: Mutex<HashMap<Definition, usize>>,
}

impl HostedFunctions {
    /// The offset of a function, which is added if it is new.
    pub(crate) fn define(&self, definition: Definition, source_time: SystemTime) -> u64 {
        let mut indexes = self.indexes.lock().unwrap_or_else(PoisonError::into_inner);
        let add = |definition: &Definition| self.functions.push((definition.clone(), source_time));
        *indexes.entry(definition).or_insert_with_key(add) as u64 * FUNCTION_SIZE
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.functions.iter().map(|(_, (definition, _))| definition)
    }

    fn at(&self, offset: u64) -> Option<&(Definition, SystemTime)> {
        self.functions.get(usize::try_from(offset / FUNCTION_SIZE).ok()?)
    }

    pub(crate) fn symbol_at(&self, offset: u64) -> Option<Symbol<'_>> {
        let (definition, _) = self.at(offset)?;
        let start = offset - offset % FUNCTION_SIZE;
        Some(Symbol {
            name: &definition.name,
            offset: offset - start,
            index: (offset / FUNCTION_SIZE) as u32,
            start,
            end: start + FUNCTION_SIZE,
            binding: 0,
            is_data: false,
            stands_alone: true,
        })
    }

    pub(crate) fn source_line(&self, offset: u64) -> Option<SourceLine<'_>> {
        let (definition, _) = self.at(offset).filter(|(definition, _)| !definition.file.is_empty())?;
        Some(SourceLine { file: &definition.file, line: hosted::line_at(offset)? })
    }

    pub(crate) fn source_file(&self, offset: u64) -> Option<SourceFile> {
        let (definition, time) = self.at(offset)?;
        Some(SourceFile { path: OsStr::from_bytes(&definition.file).into(), md5: None, read_by: Some(*time) })
    }
}
