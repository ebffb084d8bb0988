//! Parquet: a folder that holds the exports of many recordings, each in a folder named after its id.

mod file;
mod ids;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result as Written};
use tempfile::TempDir;

use crate::memory::COLUMNS as WORDS;
use crate::target::{as_text, sync_folder};
use crate::{Error, Origin, Outlet, Row, SCHEMA_VERSION, Target, memory};
use file::Kind::{Repeated, Rising, Text, Unique, Unsigned};
use file::{Layout, TableFile};
use ids::{ContentIds, digest};

const SAMPLES: usize = 0;
const SWITCHES: usize = 1;
const PATHS: usize = 2;
const SYMBOLS: usize = 3;
const DSOS: usize = 4;
const ACCESSES: usize = 5;
const RECORDINGS: usize = 6;
const CALLS: usize = 7;

#[rustfmt::skip]
static LAYOUTS: [Layout; 8] = [
    Layout { name: "samples", columns: &[
        ("id", Rising), ("time", Rising), ("cpu", Repeated), ("pid", Repeated), ("tid", Repeated),
        ("command", Text), ("event", Text), ("period", Repeated), ("call_path_id", Repeated),
        ("dso_id", Repeated), ("symbol_id", Repeated), ("sym_offset", Repeated), ("ip", Unsigned),
        ("to_dso_id", Repeated), ("to_symbol_id", Repeated), ("to_sym_offset", Repeated), ("to_ip", Unsigned),
        ("weight", Repeated), ("transaction", Unsigned), ("data_src", Unsigned),
    ] },
    Layout { name: "context_switches", columns: &[
        ("id", Rising), ("time", Rising), ("cpu", Repeated), ("pid_out", Repeated), ("tid_out", Repeated),
        ("comm_out", Text), ("pid_in", Repeated), ("tid_in", Repeated), ("comm_in", Text), ("flags", Repeated),
    ] },
    Layout { name: "call_paths", columns: &[
        ("id", Unique), ("parent_id", Unique), ("symbol_id", Repeated), ("ip", Unsigned),
    ] },
    Layout { name: "symbols", columns: &[
        ("id", Unique), ("dso_id", Repeated), ("start", Unsigned), ("size", Repeated), ("is_inlined", Repeated),
        ("name", Text),
    ] },
    Layout { name: "dsos", columns: &[
        ("id", Unique), ("short_name", Text), ("long_name", Text), ("build_id", Text),
    ] },
    Layout { name: "memory_accesses", columns: &[
        ("id", Rising), ("addr", Unsigned), ("phys_addr", Unsigned), (WORDS[0], Text), (WORDS[1], Text),
        (WORDS[2], Text), (WORDS[3], Text), (WORDS[4], Text), ("is_remote", Repeated), ("is_locked", Repeated),
    ] },
    Layout { name: "recordings", columns: &[
        ("schema_version", Repeated), ("ferf_version", Text), ("hostname", Text), ("kernel", Text), ("arch", Text),
    ] },
    Layout { name: "calls", columns: &[
        ("id", Rising), ("parent_id", Rising), ("pid", Repeated), ("tid", Repeated), ("command", Text),
        ("call_path_id", Repeated), ("call_time", Rising), ("return_time", Rising), ("branch_count", Repeated),
        ("insn_count", Repeated), ("cyc_count", Repeated), ("call_id", Rising), ("return_id", Rising),
        ("flags", Repeated),
    ] },
];

/// Starts an export into the data set at `folder`, which is created if there is none.
/// With `replace`, it takes the place of an earlier export of the same recording.
pub fn parquet(folder: &Path, origin: &Origin, replace: bool) -> Result<Box<dyn Target>, Error> {
    let start = || -> Written<Dataset> {
        std::fs::create_dir_all(folder)?;
        let mut builder = tempfile::Builder::new();
        let staging =
            builder.prefix(".ferf-export-").permissions(Permissions::from_mode(0o777)).tempdir_in(folder)?;
        let create = |layout| TableFile::create(&staged(&staging, layout), layout);
        Ok(Dataset {
            files: LAYOUTS.iter().map(create).collect::<Written<_>>()?,
            folder: folder.to_owned(),
            staging,
            replaces: replace,
            hostname: origin.hostname.clone(),
            recording: None,
            ids: ContentIds::default(),
            events: vec![text(b"unknown")],
            comms: vec![text(b"unknown")],
            threads: vec![[u64::MAX; 2]],
        })
    };
    Ok(Box::new(start().map_err(|error| failure(folder, error))?))
}

/// Until the end, no file has a name that a reader's pattern would match.
fn staged(staging: &TempDir, layout: &Layout) -> PathBuf {
    staging.path().join(format!("{}.partial", layout.name))
}

fn text(name: &[u8]) -> ByteArray {
    as_text(name).as_bytes().into()
}

fn failure(folder: &Path, error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => Error::new(folder.display(), cause),
        ParquetError::General(cause) => Error::new(folder.display(), cause),
        other => Error::new(folder.display(), other),
    }
}

struct Dataset {
    folder: PathBuf,
    staging: TempDir,
    replaces: bool,
    files: Vec<TableFile>,
    hostname: String,
    recording: Option<u64>,
    ids: ContentIds,
    /// These three are by id. They are written into the rows that refer to them.
    events: Vec<ByteArray>,
    comms: Vec<ByteArray>,
    threads: Vec<[u64; 2]>,
}

impl Dataset {
    fn home(&self, recording: u64) -> PathBuf {
        self.folder.join(format!("{recording:016x}"))
    }

    /// The recording's id. It comes of the host's name, and of when and where the first samples and context
    /// switches happened, which does not depend on the symbols at hand.
    fn recording(&mut self) -> Written<u64> {
        const TIME_TO_TID: std::ops::Range<usize> = 1..5;
        if let Some(id) = self.recording {
            return Ok(id);
        }
        let columns =
            [SAMPLES, SWITCHES].into_iter().flat_map(|table| &self.files[table].numbers[TIME_TO_TID]);
        let stamps: Vec<u8> = columns.flatten().flat_map(|number| number.to_le_bytes()).collect();
        let id = digest([self.hostname.as_bytes(), &stamps]);
        if !self.replaces && self.home(id).exists() {
            let cause = format!("it has this recording already, in {id:016x}; pass --force to replace that");
            return Err(ParquetError::General(cause));
        }
        Ok(*self.recording.insert(id))
    }

    #[inline]
    fn push<const N: usize>(&mut self, table: usize, numbers: &[u64], texts: [ByteArray; N]) -> Written<()> {
        // The other tables wait for the recording's id, so that it does not depend on their size.
        if self.files[table].push(numbers, texts) && (table <= SWITCHES || self.recording.is_some()) {
            let recording = self.recording()?;
            self.files[table].flush(recording)?;
        }
        Ok(())
    }

    fn add(&mut self, row: &Row) -> Written<()> {
        match row {
            Row::Event(event) => self.events.push(text(&event.name)),
            Row::Comm(comm) => self.comms.push(text(&comm.name)),
            Row::Thread(thread) => self.threads.push([thread.pid as u64, thread.tid as u64]),
            Row::Machine(_) | Row::CommThread(_) | Row::BranchType(_) | Row::TraceEvent(_) => {}
            Row::Dso(dso) => {
                let Some(id) = self.ids.add_dso(dso) else { return Ok(()) };
                self.push(
                    DSOS,
                    &[id],
                    [&dso.short_name, &dso.long_name, &dso.build_id].map(|name| text(name)),
                )?;
            }
            Row::Symbol(symbol) => {
                let Some(id) = self.ids.add_symbol(symbol) else { return Ok(()) };
                let (dso, size) = (self.ids.dsos.of(symbol.dso_id), symbol.end.wrapping_sub(symbol.start));
                self.push(
                    SYMBOLS,
                    &[id, dso, symbol.relative_start, size, symbol.is_inlined.into()],
                    [text(&symbol.name)],
                )?;
            }
            Row::CallPath(path) => {
                let Some(id) = self.ids.add_path(path) else { return Ok(()) };
                self.push(
                    PATHS,
                    &[id, self.ids.paths.of(path.parent_id), self.ids.symbols.of(path.symbol_id), path.ip],
                    [],
                )?;
            }
            Row::Sample(sample) => {
                let (ContentIds { dsos, symbols, paths }, [pid, tid]) =
                    (&self.ids, self.threads[sample.thread_id as usize]);
                #[rustfmt::skip]
                let numbers = [
                    sample.id, sample.time, sample.cpu as u64, pid, tid, sample.period, paths.of(sample.call_path_id),
                    dsos.of(sample.dso_id), symbols.of(sample.symbol_id), sample.symbol_offset, sample.ip,
                    dsos.of(sample.to_dso_id), symbols.of(sample.to_symbol_id), sample.to_symbol_offset, sample.to_ip,
                    sample.weight, sample.transaction, sample.data_source,
                ];
                let texts = [
                    self.comms[sample.comm_id as usize].clone(),
                    self.events[sample.event_id as usize].clone(),
                ];
                self.push(SAMPLES, &numbers, texts)?;
                if memory::is_access(sample.data_source) {
                    let [is_remote, is_locked] = memory::flags(sample.data_source).map(u64::from);
                    let numbers = [sample.id, sample.to_ip, sample.physical_address, is_remote, is_locked];
                    self.push(ACCESSES, &numbers, memory::words(sample.data_source).map(ByteArray::from))?;
                }
            }
            Row::Call(call) => {
                let [pid, tid] = self.threads[call.thread_id as usize];
                #[rustfmt::skip]
                let numbers = [
                    call.id, call.parent_id, pid, tid, self.ids.paths.of(call.call_path_id), call.call_time,
                    call.return_time, call.branches, call.instructions, call.cycles, call.call_id, call.return_id,
                    call.flags as u64,
                ];
                self.push(CALLS, &numbers, [self.comms[call.comm_id as usize].clone()])?;
            }
            Row::ContextSwitch(switch) => {
                let [[pid_out, tid_out], [pid_in, tid_in]] =
                    [switch.thread_out_id, switch.thread_in_id].map(|id| self.threads[id as usize]);
                let numbers = [
                    switch.id,
                    switch.time,
                    switch.cpu as u64,
                    pid_out,
                    tid_out,
                    pid_in,
                    tid_in,
                    switch.flags as u64,
                ];
                self.push(
                    SWITCHES,
                    &numbers,
                    [switch.comm_out_id, switch.comm_in_id].map(|id| self.comms[id as usize].clone()),
                )?;
            }
        }
        Ok(())
    }

    fn publish(mut self, origin: &Origin) -> Written<()> {
        let [_, texts @ ..] = origin.facts().map(|(_, value)| text(value.as_bytes()));
        self.push(RECORDINGS, &[SCHEMA_VERSION.into()], texts)?;
        let recording = self.recording()?;
        let home = self.home(recording);
        self.files.into_iter().try_for_each(|file| file.close(recording))?;
        let published = |folder: &Path, layout: &Layout| folder.join(format!("{}.parquet", layout.name));
        // An earlier export is replaced file by file, which spares whatever else was put beside it.
        let is_replacement = self.replaces && home.is_dir();
        for layout in LAYOUTS.iter().rev() {
            let folder = if is_replacement { &home } else { self.staging.path() };
            std::fs::rename(staged(&self.staging, layout), published(folder, layout))?;
        }
        if !is_replacement {
            std::fs::rename(self.staging.path(), &home)?;
            self.staging.disable_cleanup(true);
        }
        [&home, &self.folder].into_iter().for_each(|folder| sync_folder(folder));
        Ok(())
    }
}

impl Outlet for Dataset {
    type Error = Error;

    fn put(&mut self, row: &Row) -> Result<(), Error> {
        self.add(row).map_err(|error| failure(&self.folder, error))
    }
}

impl Target for Dataset {
    fn finish(self: Box<Self>, origin: &Origin) -> Result<(), Error> {
        let folder = self.folder.clone();
        self.publish(origin).map_err(|error| failure(&folder, error))
    }

    fn unfinished_files(&self) -> Vec<PathBuf> {
        LAYOUTS
            .iter()
            .map(|layout| staged(&self.staging, layout))
            .chain([self.staging.path().to_owned()])
            .collect()
    }
}
