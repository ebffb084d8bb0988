//! The kernel's own list of its symbols: `ADDRESS TYPE NAME`, then a tab and `[MODULE]` for a module's.

use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use object::elf::{STB_GLOBAL, STB_LOCAL, STB_WEAK};

use crate::bytes::{Bytes, string_at};
use crate::notice::{Malformed, Notice};
use crate::table::{Builder, Entry, Names, Spelling, page_after};
use crate::text;

/// Far beyond any real list, and within what 32-bit offsets can reach.
const LARGEST: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub(super) struct Line {
    pub start: u64,
    pub end: u64,
    name: u32,
    /// Where the module's name is; 0 for the kernel proper.
    module: u32,
    kind: u8,
}

pub(super) struct Kallsyms {
    pub path: PathBuf,
    /// The file, with a NUL after each name.
    text: Bytes,
    /// By address.
    lines: Vec<Line>,
}

impl Kallsyms {
    pub fn read(path: &Path, notices: &mut Vec<Notice>) -> Option<Kallsyms> {
        // The user may name a pipe, or /dev/null to ask for no symbols; other devices never end.
        let read = || -> io::Result<Vec<u8>> {
            let metadata = std::fs::metadata(path)?;
            let mut contents = Vec::new();
            if !metadata.file_type().is_char_device() && !metadata.file_type().is_block_device() {
                contents.reserve(metadata.len().clamp(8 << 20, LARGEST) as usize + 1);
                std::fs::File::open(path)?.take(LARGEST).read_to_end(&mut contents)?;
            }
            if contents.is_empty() && metadata.is_file() {
                return Err(io::Error::other(
                    "it is empty; copy /proc/kallsyms with `sudo cat`, not with scp",
                ));
            }
            Ok(contents)
        };
        let contents = read().map_err(|error| notices.push(Notice::unusable(path, error))).ok()?;
        let list = Kallsyms::parse(contents, path, notices);
        if list.lines.last()?.start == 0 {
            notices.push(Notice::HiddenKernelAddresses { path: path.to_owned() });
            return None;
        }
        Some(list)
    }

    fn parse(mut contents: Vec<u8>, path: &Path, notices: &mut Vec<Notice>) -> Kallsyms {
        let mut malformed = Malformed::default();
        let mut lines = Vec::with_capacity(contents.len() / 40);
        for place in text::lines(&contents) {
            match parse_line(&contents, place.clone()) {
                Some(line) => lines.push(line),
                None => malformed.add(place.start),
            }
        }
        notices.extend(malformed.notice(path, "ADDRESS TYPE NAME"));
        contents.push(0);
        for line in &mut lines {
            // Until now `end` held where the text of the line ends.
            contents[line.end as usize] = 0;
            if line.module != 0 {
                let name = &mut contents[line.name as usize..line.module as usize];
                name[name.trim_ascii_end().len()] = 0;
            }
        }
        lines.sort_by_key(|line| line.start);
        Kallsyms { path: path.to_owned(), text: contents.into(), lines }
    }

    /// The address of a function, or of an absolute symbol such as `_text` on some machines.
    pub fn address_of(&self, name: &[u8]) -> Option<u64> {
        let is_it =
            |line: &&Line| b"TtWwA".contains(&line.kind) && line.module == 0 && self.name(line) == name;
        self.lines.iter().find(is_it).map(|line| line.start)
    }

    /// The symbols that name code or data, each reaching to the next. Of aliases, the last one.
    pub fn symbols(&self) -> impl Iterator<Item = Line> {
        let mut lines = self.lines.iter().filter(|line| self.is_useful(line)).peekable();
        std::iter::from_fn(move || {
            let mut line = lines.next()?;
            while let Some(alias) = lines.next_if(|next| next.start == line.start) {
                line = alias;
            }
            let end = match lines.peek() {
                Some(next) if self.module(next) == self.module(line) => next.start,
                // The gap before another module may be vast, and holds none of this symbol.
                next => page_after(line.start).min(next.map_or(u64::MAX, |next| next.start)),
            };
            Some(Line { end, ..*line })
        })
    }

    fn is_useful(&self, line: &Line) -> bool {
        let name = &self.text[line.name as usize..];
        matches!(line.kind.to_ascii_uppercase(), b'T' | b'W' | b'D' | b'B')
            && !super::is_assembler_label(name)
            && !name.starts_with(b".klp.sym.")
    }

    pub fn name(&self, line: &Line) -> &[u8] {
        string_at(&self.text, line.name as usize)
    }

    pub fn module(&self, line: &Line) -> Option<&[u8]> {
        (line.module != 0).then(|| string_at(&self.text, line.module as usize))
    }

    /// An empty table that [`Kallsyms::add`] can fill.
    pub fn table(&self) -> Builder {
        let mut table = Builder::default();
        table.add_names(self.text.clone(), Spelling::Verbatim);
        table
    }

    /// The same, with room for every symbol.
    pub fn whole_table(&self) -> Builder {
        let mut table = self.table();
        table.reserve(self.lines.len());
        table
    }

    /// Adds `line` to `table`, at `shift` below its address.
    pub fn add(table: &mut Builder, line: &Line, shift: u64) {
        let binding = match line.kind {
            b'W' => STB_WEAK,
            b'A'..=b'Z' => STB_GLOBAL,
            _ => STB_LOCAL,
        };
        table.push(
            Entry::function(line.start.wrapping_sub(shift), line.end - line.start, Names::FIRST, line.name)
                .bound(binding)
                .data_if(!b"TtWw".contains(&line.kind)),
        );
    }
}

fn parse_line(contents: &[u8], place: Range<usize>) -> Option<Line> {
    let line = contents[place.clone()].trim_ascii_end();
    let (start, [b' ', kind, b' ', rest @ ..]) = text::hex_number(line)? else { return None };
    let end = place.start + line.len();
    let name = end - rest.len();
    // Editors and terminals turn the tab into spaces.
    let bracket = rest.ends_with(b"]").then(|| memchr::memrchr(b'[', rest)).flatten();
    let gap = bracket.filter(|&bracket| bracket > 1 && rest[bracket - 1].is_ascii_whitespace());
    let module = gap.map_or(0, |bracket| name + bracket);
    Some(Line { start, end: end as u64, name: name as u32, module: module as u32, kind: *kind })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(contents: &str) -> Vec<String> {
        let list = Kallsyms::parse(contents.into(), Path::new("kallsyms"), &mut Vec::new());
        let show = |line: Line| {
            let (name, module) =
                (list.name(&line).escape_ascii(), list.module(&line).unwrap_or(b"").escape_ascii());
            format!("{:x}-{:x} {name}{module}", line.start, line.end)
        };
        list.symbols().map(show).collect()
    }

    #[test]
    fn symbols_reach_to_the_next_one_of_their_module() {
        let clean = "a000 T _text\na000 T first\na100 r table\na180 t $x\na200 t second\nf0010 t late\t[m]\nf0000 t early\t[m]\n";
        let expected = ["a000-a200 first", "a200-c000 second", "f0000-f0010 early[m]", "f0010-f2000 late[m]"];
        assert_eq!(listing(clean), expected);
        let untidy =
            format!("\u{feff}{}", clean.replace('\n', " \r\n\r\n").replace("a0", "A0").replace('\t', "   "));
        assert_eq!(listing(&untidy), expected);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_gives_ordered_symbols(contents in "([0-9a-f]{0,17} [Ttr] ?[a$\\[\\] \t]{0,6}\r?\n){0,12}") {
            let list = Kallsyms::parse(contents.into(), Path::new("kallsyms"), &mut Vec::new());
            let symbols: Vec<Line> = list.symbols().collect();
            assert!(symbols.iter().all(|line| line.start <= line.end));
            assert!(symbols.windows(2).all(|pair| pair[0].end <= pair[1].start));
        }
    }
}
