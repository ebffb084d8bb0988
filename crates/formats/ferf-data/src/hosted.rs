//! How a recording holds the frames of Python, Java, JavaScript and .NET.
//!
//! Each function gets a range of addresses that no CPU can use, with two for each line. An ordinary MMAP record maps
//! that range before a sample has it, and its path is `TAG NAME<tab>FILE`. So perf reads the recording too.

use std::time::{Duration, SystemTime};

use crate::sideband::{FileIdentity, Mmap};

/// Where the first function starts.
pub const FIRST_ADDRESS: u64 = 1 << 60;
/// How many addresses a function has.
pub const FUNCTION_SIZE: u64 = 1 << 25;
/// The most bytes of a name, and of a file's path. Together they fit in perf's limit on a mapping's path.
pub const LONGEST_NAME: usize = 2000;

/// The address that stands for a line of the function with this number. Line 0 is an unknown line.
///
/// It is odd, so that the byte before it, at which readers look up a caller, has the same line.
pub fn address(function: u32, line: u32) -> u64 {
    let within = 2 * u64::from(line) + 1;
    FIRST_ADDRESS + u64::from(function) * FUNCTION_SIZE + if within < FUNCTION_SIZE { within } else { 1 }
}

/// The number of the function at an address, if that is one of these.
#[inline]
pub fn function_at(address: u64) -> Option<u32> {
    u32::try_from(address.checked_sub(FIRST_ADDRESS)? / FUNCTION_SIZE).ok()
}

/// The line at an address, or at an offset from the start of a function.
pub fn line_at(offset: u64) -> Option<u32> {
    Some((offset % FUNCTION_SIZE / 2) as u32).filter(|&line| line != 0)
}

/// What a definition is of. Readers show it as the function's binary.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Tag {
    Python,
    Java,
    JavaScript,
    DotNet,
    /// Code that a runtime made for its own use.
    Runtime,
    /// No function, but a [`Runtime`] and its [`Status`].
    Note,
}

impl Tag {
    const ALL: [Tag; 6] = [Tag::Python, Tag::Java, Tag::JavaScript, Tag::DotNet, Tag::Runtime, Tag::Note];

    pub fn name(self) -> &'static str {
        match self {
            Tag::Python => "[python]",
            Tag::Java => "[java]",
            Tag::JavaScript => "[javascript]",
            Tag::DotNet => "[dotnet]",
            Tag::Runtime => "[runtime]",
            Tag::Note => "[note]",
        }
    }

    pub fn from_name(name: &[u8]) -> Option<Tag> {
        Tag::ALL.into_iter().find(|tag| tag.name().as_bytes() == name)
    }
}

/// The name of a frame that stands for hosted frames which could not be read.
pub const NOT_READ: &str = "[frames not read]";
/// The name of one that stands for a sample's native frames, where its thread had moved on before the hosted ones were read.
pub const READ_LATE: &str = "[native frames not read]";

/// A function, or a note.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Definition {
    pub tag: Tag,
    pub name: Box<[u8]>,
    /// Empty if it has no source file.
    pub file: Box<[u8]>,
}

impl Definition {
    /// Cuts what is too long, and replaces the bytes that the record's path cannot hold.
    pub fn new(tag: Tag, name: &[u8], file: &[u8]) -> Definition {
        let plain = |&byte: &u8| if byte.is_ascii_control() { b'?' } else { byte };
        let text = |text: &[u8]| text.iter().take(LONGEST_NAME).map(plain).collect();
        Definition { tag, name: text(name), file: text(file) }
    }

    /// The path in its record.
    pub fn path(&self) -> Vec<u8> {
        [self.tag.name().as_bytes(), b" ", &self.name, b"\t", &self.file].concat()
    }

    /// What a record defines, and the time by which the runtime had read the function's source.
    pub fn of(mmap: &Mmap) -> Option<(Definition, SystemTime)> {
        function_at(mmap.start).filter(|_| mmap.length == FUNCTION_SIZE)?;
        let mut words = mmap.path.splitn(2, |&byte| byte == b' ');
        let tag = Tag::from_name(words.next()?)?;
        let mut parts = words.next()?.splitn(2, |&byte| byte == b'\t');
        let definition = Definition { tag, name: parts.next()?.into(), file: parts.next()?.into() };
        Some((definition, SystemTime::UNIX_EPOCH + Duration::from_nanos(mmap.offset)))
    }
}

/// The record that gives the function with this number and [`Definition::path`] to a process.
pub fn mapping(pid: i32, function: u32, path: &[u8], source_time: SystemTime) -> Mmap<'_> {
    const PROT_READ_EXEC: u32 = 5;
    Mmap {
        pid,
        tid: pid,
        start: address(function, 0) - 1,
        length: FUNCTION_SIZE,
        offset: source_time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64),
        identity: FileIdentity::Unknown,
        protection: PROT_READ_EXEC,
        flags: 0,
        path,
    }
}

/// The runtimes that the recorder reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Runtime {
    Python,
    Jvm,
    V8,
    DotNet,
}

/// How well the recorder could read a process's runtime.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Status {
    Read,
    /// Its compiled code tells its lines and inlined functions only at some instructions, such as calls.
    CoarseLines,
    UnknownVersion,
    /// The system does not let the recorder read the process's memory.
    Forbidden,
}

const RUNTIMES: [(Runtime, &str); 4] =
    [(Runtime::Python, "python"), (Runtime::Jvm, "jvm"), (Runtime::V8, "v8"), (Runtime::DotNet, "dotnet")];
const STATUSES: [(Status, &str); 4] = [
    (Status::Read, "read"),
    (Status::CoarseLines, "coarse-lines"),
    (Status::UnknownVersion, "unknown-version"),
    (Status::Forbidden, "forbidden"),
];

impl Definition {
    pub fn note(runtime: Runtime, status: Status) -> Definition {
        let name = RUNTIMES[runtime as usize].1;
        Definition::new(Tag::Note, name.as_bytes(), STATUSES[status as usize].1.as_bytes())
    }

    /// What it says, if it is a note.
    pub fn as_note(&self) -> Option<(Runtime, Status)> {
        let (runtime, _) = RUNTIMES.iter().find(|(_, name)| *name.as_bytes() == *self.name)?;
        let (status, _) = STATUSES.iter().find(|(_, name)| *name.as_bytes() == *self.file)?;
        (self.tag == Tag::Note).then_some((*runtime, *status))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(27), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_function_comes_back_from_its_record(number: u32, line in 1u32..1 << 24, name: Vec<u8>, file: Vec<u8>) {
            let definition = Definition::new(Tag::Python, &name, &file);
            let path = definition.path();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
            let record = mapping(7, number, &path, time);
            prop_assert_eq!(Definition::of(&record), Some((definition, time)));
            for address in [address(number, line), address(number, line) - 1] {
                prop_assert!((record.start..record.start + record.length).contains(&address));
                prop_assert_eq!((function_at(address), line_at(address)), (Some(number), Some(line)));
            }
        }
    }

    #[test]
    fn a_line_beyond_the_range_is_unknown_and_stays_in_its_function() {
        assert_eq!((function_at(address(3, u32::MAX)), line_at(address(3, u32::MAX))), (Some(3), None));
    }

    #[test]
    fn each_note_comes_back() {
        for (runtime, _) in RUNTIMES {
            for (status, _) in STATUSES {
                assert_eq!(Definition::note(runtime, status).as_note(), Some((runtime, status)));
            }
        }
    }
}
