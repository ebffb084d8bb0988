//! The names of JavaScript files, which Node 20 and 22 free before they write them in a function's lines.
//!
//! The allocator has by then overwritten a name's start, partly with zeros. Its length and its end are intact, and the
//! whole name is also in that of each function from the file.

use foldhash::HashMap;

use crate::bytes::string_at;

/// How many bytes the allocator overwrites.
const LOST: usize = 16;
/// The file's name follows one of a function's first spaces: `JS:*get size /a b.js:1:13`.
const SPACES: usize = 4;

/// Files by the length and the intact end of their names. Two that share both cannot be told apart.
#[derive(Default)]
pub(super) struct Scripts(HashMap<(usize, Vec<u8>), Option<Vec<u8>>>);

fn key(name: &[u8]) -> (usize, Vec<u8>) {
    (name.len(), name.get(LOST..).unwrap_or_default().to_vec())
}

impl Scripts {
    pub fn named_by<'a>(functions: impl Iterator<Item = &'a [u8]>) -> Scripts {
        let mut scripts = Scripts::default();
        for name in functions.filter_map(|name| name.rsplitn(3, |&byte| byte == b':').nth(2)) {
            for space in memchr::memchr_iter(b' ', name).take(SPACES) {
                let file = &name[space + 1..];
                let known = scripts.0.entry(key(file)).or_insert_with(|| Some(file.to_vec()));
                known.take_if(|known| known != file);
            }
        }
        scripts
    }

    /// The one file whose name may have been at the start of `bytes`, given which lengths fit what follows it.
    pub fn at_start_of(&self, bytes: &[u8], fits: impl Fn(usize) -> bool) -> Option<&[u8]> {
        let lengths = (1..LOST).chain([LOST + string_at(bytes, LOST).len()]);
        let mut found = lengths
            .filter(|&length| bytes.get(length) == Some(&0) && fits(length))
            .filter_map(|length| self.0.get(&key(&bytes[..length])));
        found.next().filter(|_| found.next().is_none())?.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_restored_only_when_one_file_fits() {
        let functions: [&[u8]; 5] = [
            b"JS:*get size /home/me/the project/a.js:1:13",
            b"JS:^ /home/me/the project/b.js:2:1",
            b"JS:^f /x/a.js:1:1",
            b"JS:^g /x/b.js:1:1",
            b"JS:^h /x/one.js:1:1",
        ];
        let scripts = Scripts::named_by(functions.into_iter());
        let restored = |name: &str| {
            let mut written = [name.as_bytes(), &[0; LOST]].concat();
            written[..name.len().min(LOST)].fill(0);
            scripts.at_start_of(&written, |length| length == name.len()).map(<[u8]>::to_vec)
        };
        for name in ["/home/me/the project/a.js", "/home/me/the project/b.js", "/x/one.js"] {
            assert_eq!(restored(name).unwrap(), name.as_bytes());
        }
        assert_eq!((restored("/x/a.js"), restored("/home/me/the project/c.js")), (None, None));
    }
}
