//! .NET, which names its code only if a variable tells it to write a map.
//!
//! The map goes to a private folder, and is read as it grows. So each sample gets the names of its own time.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use ferf_data::TemporaryFolder;
use ferf_data::hosted::{self, Status, Tag};
use ferf_symbols::{Mapped, perf_map_line};

use crate::{Catalog, Context, Module, Runtime, Setting, Stack, lock, own_id};

/// The runtime reads each of its settings with either prefix.
const PREFIXES: [&str; 2] = ["DOTNET_", "COMPlus_"];

/// A folder for the maps of a command's processes. It is deleted when this is dropped, or when ferf is killed.
#[derive(Debug)]
pub struct MapFolder(TemporaryFolder);

impl MapFolder {
    /// `None` if the user has decided about maps already, or there is nowhere to put them.
    pub fn new() -> Option<MapFolder> {
        let is_set = |prefix: &&str| std::env::var_os(format!("{prefix}PerfMapEnabled")).is_some();
        if PREFIXES.iter().any(is_set) {
            return None;
        }
        TemporaryFolder::new_in(&std::path::absolute(std::env::temp_dir()).ok()?).ok().map(MapFolder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The variables to set for the command.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        // 3 asks for the map without a jitdump.
        vec![("DOTNET_PerfMapEnabled", "3".into()), ("DOTNET_PerfMapJitDumpPath", self.path().into())]
    }
}

struct DotNet {
    catalog: Arc<Catalog>,
    path: PathBuf,
    map: Mutex<Map>,
}

#[derive(Default)]
struct Map {
    file: Option<BufReader<File>>,
    /// The start of a line whose end has not been written yet.
    line: Vec<u8>,
    round: Option<u64>,
    /// By its start, each function's end and name.
    functions: BTreeMap<u64, (u64, Box<[u8]>)>,
}

pub(crate) fn detect(module: &Module, setting: &Setting) -> Option<Arc<dyn Runtime>> {
    let folder = setting.dotnet_maps.as_ref().filter(|_| module.file_name == b"libcoreclr.so")?;
    let path = folder.join(format!("perf-{}.map", own_id(module.pid).unwrap_or(module.pid)));
    Some(Arc::new(DotNet { catalog: setting.catalog.clone(), path, map: Mutex::default() }))
}

impl Runtime for DotNet {
    fn note(&self) -> Option<(hosted::Runtime, Status)> {
        Some((hosted::Runtime::DotNet, Status::Read))
    }

    fn complete(&self, stack: &mut Stack, context: Context) {
        let mut map = lock(&self.map);
        if map.round < Some(context.round) {
            map.round = Some(context.round);
            map.read_on(&self.path);
        }
        for frame in stack.frames.iter_mut() {
            if let Some((_, (end, name))) = map.functions.range(..=frame.address()).next_back()
                && frame.address() < *end
                && matches!((stack.mapped_at)(frame.address()), Mapped::Anonymous)
            {
                let is_method = !name.starts_with(b"stub<") && memchr::memmem::find(name, b"::").is_some();
                *frame = self
                    .catalog
                    .label(if is_method { Tag::DotNet } else { Tag::Runtime }, name)
                    .beside(frame);
            }
        }
    }
}

impl Map {
    fn read_on(&mut self, path: &Path) {
        if self.file.is_none() {
            self.file = File::open(path).ok().map(BufReader::new);
        }
        let Some(file) = &mut self.file else { return };
        while file.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            if let Some((start, size, name)) = perf_map_line(self.line.trim_ascii_end()) {
                let end = start.saturating_add(size);
                while let Some((&freed, _)) = self.functions.range(start..end).next() {
                    self.functions.remove(&freed);
                }
                self.functions.insert(start, (end, name.into()));
            }
            self.line.clear();
        }
    }
}
