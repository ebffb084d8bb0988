//! `-F srccode`: the text of each sample's source line, unless its thread has just shown it.

use std::collections::HashSet;

use ferf_annotate::{Sources, Unavailable};
use ferf_session::Item;
use ferf_session::symbols::Binary;
use foldhash::HashMap;

use crate::{Notice, Notify};

pub struct SourceCode {
    sources: Sources,
    /// By thread, the file and line that it showed last.
    shown: HashMap<i32, (Vec<u8>, u32)>,
    /// The files that have had a warning.
    changed: HashSet<Vec<u8>>,
}

impl SourceCode {
    pub fn new(sources: Sources) -> SourceCode {
        SourceCode { sources, shown: HashMap::default(), changed: HashSet::new() }
    }

    /// What follows the sample, whose address is `ip`.
    pub fn line_after(&mut self, item: &Item, ip: u64, notify: Notify) -> Option<Vec<u8>> {
        let mapped = item.task.locate(item.record.cpu_mode(), ip);
        let (line, name) = (mapped.source_line()?, mapped.place_without_symbol()?.name);
        if self.shown.get(&item.task.tid).is_some_and(|shown| shown.0 == line.file && shown.1 == line.line) {
            return None;
        }
        let binary = mapped.dso().and_then(|dso| dso.binary());
        let symbols =
            mapped.dso().map_or_else(|| mapped.kernel()?.symbol_source(), |dso| dso.symbol_source());
        let describe = || match mapped.dso() {
            Some(dso) => dso.source_file(mapped.key().offset, line.file),
            None => mapped.kernel()?.source_file(ip, line.file),
        };
        let build_id = binary.and_then(Binary::build_id).unwrap_or_default();
        let source = self.sources.find_described(name, build_id, symbols, line.file, describe);
        if let Err(why @ (Unavailable::Changed(_) | Unavailable::Newer(_) | Unavailable::Edited(_))) = &source
            && self.changed.insert(line.file.to_vec())
        {
            notify(Notice::ChangedSource(why));
        }
        let text = format!("|{:<8} {}\n", line.line, source.ok()?.verbatim_line(line.line)?);
        self.shown.insert(item.task.tid, (line.file.to_vec(), line.line));
        Some(text.into_bytes())
    }
}
