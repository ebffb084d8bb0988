//! The kernel's own list of its symbols: `ADDRESS TYPE NAME`, then a tab and `[MODULE]` for a module's.

use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use object::elf::{STB_GLOBAL, STB_LOCAL, STB_WEAK};

use crate::bytes::Bytes;
use crate::notice::{Malformed, Notice};
use crate::table::{Builder, Entry, Names, Spelling, Symbol, page_after};
use crate::text;

/// Far beyond any real list, and within what 32-bit offsets can reach.
const LARGEST: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub(super) struct Line {
    pub start: u64,
    pub end: u64,
    /// Where its name starts and ends in the text.
    name: u32,
    name_end: u32,
    /// Where the module's name starts, and its length; 0 for the kernel proper.
    module: u32,
    module_length: u16,
    kind: u8,
}

pub(super) struct Kallsyms {
    pub path: PathBuf,
    text: Bytes,
    /// Those that name code or data, by address.
    lines: Vec<Line>,
    /// Those of the rest that can tell where the kernel was loaded.
    markers: Vec<Line>,
    /// The highest address of any line.
    highest: Option<u64>,
}

impl Line {
    fn binding(&self) -> u8 {
        match self.kind {
            b'W' => STB_WEAK,
            b'A'..=b'Z' => STB_GLOBAL,
            _ => STB_LOCAL,
        }
    }

    fn is_data(&self) -> bool {
        !matches!(self.kind, b'T' | b't' | b'W' | b'w')
    }

    /// A function, or an absolute symbol such as `_text` on some machines.
    fn can_be_anchor(&self) -> bool {
        b"TtWwA".contains(&self.kind) && self.module == 0
    }
}

impl Kallsyms {
    pub fn read(path: &Path, notices: &mut Vec<Notice>) -> Option<Kallsyms> {
        // The user may name a pipe, or /dev/null to ask for no symbols; other devices never end.
        let read = || -> io::Result<Bytes> {
            let metadata = std::fs::metadata(path)?;
            if metadata.is_file() && (1..=LARGEST).contains(&metadata.len()) {
                return Bytes::map(path);
            }
            let mut contents = Vec::new();
            if !metadata.file_type().is_char_device() && !metadata.file_type().is_block_device() {
                contents.reserve(8 << 20);
                std::fs::File::open(path)?.take(LARGEST).read_to_end(&mut contents)?;
            }
            if contents.is_empty() && metadata.is_file() {
                return Err(io::Error::other(
                    "it is empty; copy /proc/kallsyms with `sudo cat`, not with scp",
                ));
            }
            Ok(contents.into())
        };
        let contents = read().map_err(|error| notices.push(Notice::unusable(path, error))).ok()?;
        let list = Kallsyms::parse(contents, path, notices);
        if list.highest? == 0 {
            notices.push(Notice::HiddenKernelAddresses { path: path.to_owned() });
            return None;
        }
        Some(list)
    }

    fn parse(text: Bytes, path: &Path, notices: &mut Vec<Notice>) -> Kallsyms {
        let mut malformed = Malformed::default();
        let contents: &[u8] = &text;
        let mut lines = Vec::with_capacity(contents.len() / 40);
        let (mut markers, mut highest, mut is_sorted) = (Vec::new(), None, true);
        for place in text::lines(contents) {
            let Some(line) = parse_line(contents, place.clone()) else {
                malformed.add(place.start);
                continue;
            };
            is_sorted &= highest <= Some(line.start);
            highest = highest.max(Some(line.start));
            if is_useful(line.kind, &contents[line.name as usize..line.name_end as usize]) {
                lines.push(line);
            } else if line.can_be_anchor() {
                markers.push(line);
            }
        }
        notices.extend(malformed.notice(path, "ADDRESS TYPE NAME"));
        if !is_sorted {
            lines.sort_by_key(|line| line.start);
        }
        Kallsyms { path: path.to_owned(), text, lines, markers, highest }
    }

    /// The address of a function, or of an absolute symbol.
    pub fn address_of(&self, name: &[u8]) -> Option<u64> {
        let is_it = |line: &&Line| line.can_be_anchor() && self.name(line) == name;
        let found = self.lines.iter().find(is_it).into_iter().chain(self.markers.iter().filter(is_it));
        found.map(|line| line.start).min()
    }

    /// The symbols that name code or data, each reaching to the next. Of aliases, the last one.
    pub fn symbols(&self) -> impl Iterator<Item = Line> {
        (0..self.lines.len()).filter_map(|index| self.symbol(index))
    }

    /// `None` if an alias follows the line.
    #[inline(always)]
    fn symbol(&self, index: usize) -> Option<Line> {
        let line = &self.lines[index];
        let end = match self.lines.get(index + 1) {
            Some(next) if next.start == line.start => return None,
            Some(next) if next.module | line.module == 0 || self.module(next) == self.module(line) => {
                next.start
            }
            // The gap before another module may be vast, and holds none of this symbol.
            next => page_after(line.start).min(next.map_or(u64::MAX, |next| next.start)),
        };
        Some(Line { end, ..*line })
    }

    /// Whether a symbol belongs to the kernel proper. The copies of the entry code, one for each CPU, lie far from that.
    #[inline]
    pub fn is_of_image(&self, line: &Line) -> bool {
        line.module == 0 && self.name(line) != b"__entry_SYSCALL_64_trampoline"
    }

    /// The image's symbol at `address`, where the kernel ran `shift` below the listed addresses.
    ///
    /// A small recording hits a few hundred symbols, and a table of all would take as long to make as the list to read.
    pub fn image_symbol_at(&self, address: u64, shift: u64) -> Option<Symbol<'_>> {
        let listed = address.wrapping_add(shift);
        let index = self.lines.partition_point(|line| line.start <= listed).checked_sub(1)?;
        let line = self.symbol(index).filter(|line| listed < line.end && self.is_of_image(line))?;
        Some(Symbol {
            name: self.name(&line),
            offset: listed - line.start,
            index: index as u32,
            start: line.start.wrapping_sub(shift),
            end: line.start.wrapping_sub(shift).saturating_add(line.end - line.start),
            binding: line.binding(),
            is_data: line.is_data(),
            stands_alone: true,
        })
    }

    #[inline]
    pub fn name(&self, line: &Line) -> &[u8] {
        &self.text[line.name as usize..line.name_end as usize]
    }

    #[inline]
    pub fn module(&self, line: &Line) -> Option<&[u8]> {
        (line.module != 0).then(|| &self.text[line.module as usize..][..line.module_length.into()])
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
    #[inline]
    pub fn add(table: &mut Builder, line: &Line, shift: u64) {
        table.push(
            Entry::listed(
                line.start.wrapping_sub(shift),
                line.end - line.start,
                Names::FIRST,
                line.name..line.name_end,
            )
            .bound(line.binding())
            .data_if(line.is_data()),
        );
    }
}

#[inline(always)]
fn parse_line(contents: &[u8], place: Range<usize>) -> Option<Line> {
    let line = contents[place.clone()].trim_ascii_end();
    let (start, &[b' ', kind, b' ', ref rest @ ..]) = text::hex_number(line)? else { return None };
    let name_start = place.start + line.len() - rest.len();
    // Editors and terminals turn the tab into spaces.
    let bracket = rest.ends_with(b"]").then(|| memchr::memrchr(b'[', rest)).flatten();
    let gap = bracket.filter(|&bracket| bracket > 1 && rest[bracket - 1].is_ascii_whitespace());
    let name = gap.map_or(rest, |bracket| rest[..bracket].trim_ascii_end());
    Some(Line {
        start,
        end: start,
        name: name_start as u32,
        name_end: (name_start + name.len()) as u32,
        module: gap.map_or(0, |bracket| (name_start + bracket) as u32),
        module_length: gap.map_or(0, |bracket| rest.len() - bracket).try_into().ok()?,
        kind,
    })
}

/// Whether a line names code or data.
#[inline(always)]
fn is_useful(kind: u8, name: &[u8]) -> bool {
    matches!(kind.to_ascii_uppercase(), b'T' | b'W' | b'D' | b'B')
        && !name.is_empty()
        && !super::is_assembler_label(name)
        && !name.starts_with(b".klp.sym.")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(contents: &str) -> Vec<String> {
        let list = Kallsyms::parse(Vec::from(contents).into(), Path::new("kallsyms"), &mut Vec::new());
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
            let list = Kallsyms::parse(Vec::from(contents).into(), Path::new("kallsyms"), &mut Vec::new());
            let symbols: Vec<Line> = list.symbols().collect();
            assert!(symbols.iter().all(|line| line.start <= line.end));
            assert!(symbols.windows(2).all(|pair| pair[0].end <= pair[1].start));
        }

        #[test]
        fn the_list_answers_as_a_table_of_it_would(
            contents in "([1-9][0-9a-f]0 [TtWDr] [a-c$]{1,2}(\t\\[[mn]\\])?\n){0,16}",
            shift in 0..0x100u64,
        ) {
            let list = Kallsyms::parse(Vec::from(contents).into(), Path::new("kallsyms"), &mut Vec::new());
            let mut table = list.table();
            list.symbols().filter(|line| line.module == 0).for_each(|line| Kallsyms::add(&mut table, &line, shift));
            let table = table.finish();
            let unnumbered = |symbol| Symbol { index: 0, ..symbol };
            for address in (0..0x2100).step_by(8) {
                assert_eq!(list.image_symbol_at(address, shift).map(unnumbered), table.find(address).map(unnumbered));
            }
        }
    }
}
