//! Lists of the names of threads, binaries or symbols.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;

use foldhash::HashSet;

/// Names separated by commas. An entry `file://PATH` stands for the lines of that file.
#[derive(Debug, Default, Clone)]
pub struct Names(HashSet<Vec<u8>>);

impl<T: AsRef<[u8]>> FromIterator<T> for Names {
    fn from_iter<I: IntoIterator<Item = T>>(names: I) -> Names {
        Names(names.into_iter().map(|name| name.as_ref().to_vec()).collect())
    }
}

impl Names {
    /// Reads a list as the command line has it.
    pub fn parse(list: &[u8]) -> Result<Names, String> {
        let mut names = HashSet::default();
        for entry in list.split(|&byte| byte == b',').filter(|entry| !entry.is_empty()) {
            match entry.strip_prefix(b"file://").map(OsStr::from_bytes) {
                Some(path) => {
                    let text = read(path).map_err(|error| error.to_string());
                    names.extend(
                        text.and_then(|text| lines(&text))
                            .map_err(|why| format!("{}: {why}", path.display()))?,
                    );
                }
                None => names.extend([entry.to_vec()]),
            }
        }
        Ok(Names(names))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The name, if there is just one.
    pub fn only(&self) -> Option<&[u8]> {
        self.0.iter().next().filter(|_| self.0.len() == 1).map(Vec::as_slice)
    }

    /// All of them, in order.
    pub fn sorted(&self) -> Vec<&[u8]> {
        let mut names = Vec::from_iter(self.0.iter().map(Vec::as_slice));
        names.sort_unstable();
        names
    }

    pub fn contains(&self, name: &[u8]) -> bool {
        self.0.contains(name)
    }

    /// The entries that can be read as hexadecimal numbers.
    pub fn as_addresses(&self) -> impl Iterator<Item = u64> {
        self.0.iter().filter_map(|name| {
            let text = std::str::from_utf8(name).ok()?.trim().to_ascii_lowercase();
            u64::from_str_radix(text.strip_prefix("0x").unwrap_or(&text), 16).ok()
        })
    }
}

/// Stops soon after a NUL, which no list has, so that a device or a recording is not read whole.
fn read(path: &OsStr) -> io::Result<Vec<u8>> {
    let (file, mut text) = (std::fs::File::open(path)?, Vec::new());
    loop {
        let start = text.len();
        if (&file).take(1 << 16).read_to_end(&mut text)? == 0 || text[start..].contains(&0) {
            return Ok(text);
        }
    }
}

/// The names in a file as people save it: with a byte order mark, any line ending, blank lines or padding.
fn lines(text: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    if text.contains(&0) {
        return Err("it is UTF-16 or not text; save it as UTF-8, with one name on each line".to_owned());
    }
    let lines = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split(|byte| b"\r\n".contains(byte));
    // A thread's name may really end in a space, so both forms count.
    Ok(lines
        .flat_map(|line| [line, line.trim_ascii()])
        .filter(|line| !line.is_empty())
        .map(<[u8]>::to_vec)
        .collect())
}

#[cfg(test)]
mod tests {
    use super::lines;

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        for text in ["main\nfoo bar\n", "\u{feff}main\r\n\r\nfoo bar", "main \r\tfoo bar\r"] {
            let names = lines(text.as_bytes()).unwrap();
            assert!(names.contains(&b"main".to_vec()) && names.contains(&b"foo bar".to_vec()), "{text:?}");
            assert!(!names.contains(&Vec::new()));
        }
        assert!(lines(b"\xff\xfem\0a\0").unwrap_err().contains("UTF-16"));
    }
}
