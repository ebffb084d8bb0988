//! The text of source files: where it is, and whether it is still what was compiled.

use std::ffi::OsStr;

use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use ferf_session::stack::CodeReader;
use ferf_session::symbols::{JitDump, Search, SourceFile, build_id_of};
use foldhash::HashMap;
use md5::{Digest, Md5};

/// No larger file is read. The files are read afresh once four times as much is held.
const LARGEST: u64 = 64 << 20;

/// A class knows only its package and its file's name. Maven and Gradle keep those under these folders.
const JAVA_ROOTS: [&str; 3] = ["src/main/java", "src/test/java", "src"];

/// The user's hints on where source files are.
#[derive(Debug, Clone, Default)]
pub struct SourceSearch {
    /// `--prefix`: a folder to put before recorded paths.
    pub prefix: Option<PathBuf>,
    /// `--prefix-strip`: how many of their first parts go before that.
    pub strip: usize,
}

/// One file.
#[derive(Debug)]
pub struct Source {
    /// The path that the debug data gives it.
    pub recorded: PathBuf,
    /// Where it was found.
    pub path: PathBuf,
    /// Whether it is newer than the binary, and is shown only because `--prefix` names it.
    pub may_differ: bool,
    lines: Vec<String>,
}

impl Source {
    /// From 1, with spaces for tabs. Minified code has lines of megabytes, so a long one is cut.
    pub fn line(&self, number: u32) -> Option<String> {
        const MOST_CHARACTERS: usize = 240;
        let line = self.verbatim_line(number)?;
        let end = line.char_indices().nth(MOST_CHARACTERS).map_or(line.len(), |(index, _)| index);
        Some(line[..end].replace('\t', "    ") + if end < line.len() { "…" } else { "" })
    }

    /// From 1. It has no control character but tabs.
    pub fn verbatim_line(&self, number: u32) -> Option<&str> {
        self.lines.get(number.checked_sub(1)? as usize).map(String::as_str)
    }
}

/// Why a file is not shown.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Unavailable {
    #[error("no source for {recorded}: looked for {}; pass --prefix and --prefix-strip", list(tried))]
    Missing { recorded: PathBuf, tried: Vec<PathBuf> },
    #[error(
        "{0} has changed since the build, and is not shown; pass --prefix with the version that was built"
    )]
    Changed(PathBuf),
    #[error("{0} is newer than the binary, and is not shown; rebuild, or vouch for it with --prefix /")]
    Newer(PathBuf),
    #[error("{0} may have changed since the program read it, and is not shown; vouch for it with --prefix /")]
    Edited(PathBuf),
}

fn list(paths: &[PathBuf]) -> String {
    Vec::from_iter(paths.iter().map(|path| path.display().to_string())).join(", ")
}

type Found = Result<Arc<Source>, Unavailable>;

/// By the binary, and the path in its line table.
type Memory = HashMap<[Box<[u8]>; 2], Found>;

/// How far a file that is found in a place can be believed without a checksum.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trust {
    /// It was stored under the binary's build id.
    Whole,
    /// The user named it.
    Vouched,
    /// Only if it is older than the binary.
    ByTime,
}

/// Finds source files, and remembers them.
pub struct Sources {
    hints: SourceSearch,
    search: Search,
    /// With the bytes that it holds.
    found: Mutex<(Memory, u64)>,
}

impl Sources {
    /// `search` has the recording's bundles and the debuginfod servers.
    pub fn new(hints: SourceSearch, search: Search) -> Sources {
        Sources { hints, search, found: Mutex::default() }
    }

    /// Where a bundle's folder of binaries keeps a source file of the binary with this build id.
    pub fn path_in_bundle(build_id: &[u8], recorded: &Path) -> PathBuf {
        let id: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
        Path::new(ferf_data::bundle::SOURCES)
            .join(if id.is_empty() { "none" } else { &id })
            .join(PathBuf::from_iter(parts(recorded)))
    }

    /// The file that a line of this function names.
    pub fn find(&self, code: &CodeReader, file: &[u8]) -> Found {
        self.find_described(&code.binary.name, code.binary.build_id(), code.symbol_source(), file, || {
            code.source_file(file)
        })
    }

    /// As [`Sources::find`], for the binary of this name and build id, whose symbols came from `symbols`.
    pub fn find_described(
        &self,
        binary: &[u8],
        build_id: &[u8],
        symbols: Option<&Path>,
        file: &[u8],
        describe: impl FnOnce() -> Option<SourceFile>,
    ) -> Found {
        let mut guard = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        let (found, held) = &mut *guard;
        if *held > 4 * LARGEST {
            (*found, *held) = Default::default();
        }
        let look = || {
            let described = describe().unwrap_or(SourceFile {
                path: OsStr::from_bytes(file).into(),
                md5: None,
                read_by: None,
            });
            let binary = Path::new(OsStr::from_bytes(binary));
            let source = self.look(&described, build_id, binary, symbols);
            *held += source
                .iter()
                .flat_map(|source| &source.lines)
                .map(|line| line.len() as u64 + 24)
                .sum::<u64>();
            source
        };
        found.entry([[binary, build_id].concat().into(), file.into()]).or_insert_with(look).clone()
    }

    fn look(&self, file: &SourceFile, build_id: &[u8], binary: &Path, symbols: Option<&Path>) -> Found {
        let (recorded, parts) = (&file.path, parts(&file.path));
        let in_bundle = Sources::path_in_bundle(build_id, recorded);
        let mut places =
            Vec::from_iter(self.search.bundles.iter().map(|bundle| (bundle.join(&in_bundle), Trust::Whole)));
        if let Some(prefix) = &self.hints.prefix {
            let rest = parts.iter().skip(self.hints.strip.min(parts.len().saturating_sub(1)));
            places.push((prefix.join(PathBuf::from_iter(rest)), Trust::Vouched));
        }
        places.push((recorded.clone(), Trust::ByTime));
        if binary == Path::new(ferf_data::hosted::Tag::Java.name()) {
            let in_root = |root| (Path::new(root).join(PathBuf::from_iter(&parts)), Trust::ByTime);
            places.extend(JAVA_ROOTS.map(in_root));
        }
        let tried = places
            .iter()
            .map(|place| place.0.clone())
            .chain(["its tails in the working directory".into()])
            .collect();
        // A checkout has the same tree below another root. A bare file name is too likely to be another file's.
        let shortest = if file.md5.is_some() { 1 } else { parts.len().clamp(1, 2) };
        let tails = (0..(parts.len() + 1).saturating_sub(shortest))
            .map(|skipped| PathBuf::from_iter(&parts[skipped..]));
        places.extend(tails.map(|tail| (tail, Trust::ByTime)));

        let fetched = std::iter::once_with(|| {
            self.search.debuginfod.as_ref()?.fetch_source(build_id, recorded, binary)
        })
        .flatten();
        let mut changed = None;
        for (path, trust) in places.into_iter().chain(fetched.map(|path| (path, Trust::Whole))) {
            let Some(bytes) = read_regular(&path) else { continue };
            let is_same = match file.md5 {
                Some(md5) => has_checksum(&bytes, md5),
                None if trust == Trust::Whole => true,
                None if file.read_by.is_some() => modified(&path) <= file.read_by,
                None => predates_build(&path, binary, build_id, symbols),
            };
            if is_same || trust == Trust::Vouched && file.md5.is_none() {
                return Ok(Arc::new(Source {
                    recorded: recorded.clone(),
                    path,
                    may_differ: !is_same,
                    lines: lines(&bytes),
                }));
            }
            let why = match (file.md5, file.read_by) {
                (Some(_), _) => Unavailable::Changed,
                (_, Some(_)) => Unavailable::Edited,
                _ => Unavailable::Newer,
            };
            changed.get_or_insert(why(path));
        }
        Err(changed.unwrap_or(Unavailable::Missing { recorded: recorded.clone(), tried }))
    }
}

/// Whether the file at `path` is known not to have changed since it gave this binary.
fn predates_build(path: &Path, binary: &Path, build_id: &[u8], symbols: Option<&Path>) -> bool {
    let changed = modified(path);
    let predates = |built: Option<SystemTime>| built.is_some() && changed <= built;
    // A runtime creates its dump before it reads a script, and writes to it until it ends.
    if let Some(dump) = symbols.filter(|path| JitDump::is_announced_by(path.as_os_str().as_bytes())) {
        return predates(dump.metadata().and_then(|file| file.created().or(file.modified())).ok());
    }
    // Building the same source again gives the same id, and leaves the cache with its earlier copy.
    let is_rebuilt = || !build_id.is_empty() && build_id_of(binary).as_deref() == Some(build_id);
    // A cache's copy is younger than the build, and so is another build at the same path.
    predates(symbols.into_iter().chain([binary]).filter_map(modified).min())
        || predates(modified(binary)) && is_rebuilt()
}

/// The names in a path, with each `..` applied, so that no path leads out of a folder that it is put in.
fn parts(path: &Path) -> Vec<&OsStr> {
    let mut parts = Vec::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => parts.push(name),
            Component::ParentDir => drop(parts.pop()),
            _ => {}
        }
    }
    parts
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// Debug data can name anything. The kernel's own files claim to be regular and empty, so those are left too.
fn read_regular(path: &Path) -> Option<Vec<u8>> {
    let size =
        path.metadata().ok().filter(|file| file.is_file() && (1..=LARGEST).contains(&file.len()))?.len();
    let mut bytes = Vec::new();
    std::fs::File::open(path).ok()?.take(size).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// A checkout may have other line ends than the one that was built.
fn has_checksum(bytes: &[u8], md5: [u8; 16]) -> bool {
    let has_it = |bytes: &[u8]| Md5::digest(bytes)[..] == md5;
    has_it(bytes) || has_it(&Vec::from_iter(bytes.iter().copied().filter(|&byte| byte != b'\r')))
}

fn lines(bytes: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    let printable = |line: &str| line.replace(|letter: char| letter.is_control() && letter != '\t', "?");
    text.trim_start_matches('\u{feff}').split_terminator(['\n', '\r']).map(printable).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        assert_eq!(lines(b"a\r\rb\r"), ["a", "", "b"]);
        assert_eq!(lines(b"\xef\xbb\xbfa\r\n\r\n\tb\x1b[2J\xff"), ["a", "", "\tb?[2J\u{fffd}"]);
    }

    #[test]
    fn no_path_leaves_a_bundle() {
        assert_eq!(
            Sources::path_in_bundle(&[1], "/a/../../../etc/./x".as_ref()),
            Path::new("sources/01/etc/x")
        );
    }
}
