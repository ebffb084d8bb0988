//! Ids that come of content alone, so that every machine gives a binary, symbol or call path the same one.

use foldhash::HashSet;
use ring::digest::{Context, SHA256};

use crate::row;

/// The first 63 bits of SHA-256 over each part's length and bytes. It is positive in any reader, and not 0.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u64 {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u32).to_le_bytes());
        context.update(part);
    }
    let hash = context.finish();
    (hash.as_ref()[..8].iter().fold(0, |id, &byte| id << 8 | u64::from(byte)) >> 1).max(1)
}

/// One table's content ids, by the ids of the model, which count up from 1.
pub struct Ids {
    by_number: Vec<u64>,
    seen: HashSet<u64>,
}

impl Default for Ids {
    fn default() -> Ids {
        Ids { by_number: vec![0], seen: HashSet::from_iter([0]) }
    }
}

impl Ids {
    #[inline]
    pub fn of(&self, number: u64) -> u64 {
        self.by_number[number as usize]
    }

    /// Returns the id unless an earlier row had it.
    fn add(&mut self, id: u64) -> Option<u64> {
        self.by_number.push(id);
        self.seen.insert(id).then_some(id)
    }
}

#[derive(Default)]
pub struct ContentIds {
    pub dsos: Ids,
    pub symbols: Ids,
    pub paths: Ids,
}

impl ContentIds {
    pub fn add_dso(&mut self, dso: &row::Dso) -> Option<u64> {
        let parts: [&[u8]; 2] =
            if dso.build_id.is_empty() { [b"name", &dso.long_name] } else { [b"build", &dso.build_id] };
        self.dsos.add(digest(parts))
    }

    pub fn add_symbol(&mut self, symbol: &row::Symbol) -> Option<u64> {
        let [dso, start] = [self.dsos.of(symbol.dso_id), symbol.relative_start].map(u64::to_le_bytes);
        self.symbols.add(digest([&dso[..], &start, &[symbol.is_inlined.into()], &symbol.name]))
    }

    /// The root stands for no frame, and so becomes 0.
    pub fn add_path(&mut self, path: &row::CallPath) -> Option<u64> {
        let parts =
            [self.paths.of(path.parent_id), self.symbols.of(path.symbol_id), path.ip].map(u64::to_le_bytes);
        self.paths.add(if path.parent_id == 0 { 0 } else { digest([parts.as_flattened()]) })
    }
}
