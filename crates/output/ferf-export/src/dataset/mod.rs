//! Parquet: a folder that holds the exports of many recordings, each in a folder named after its id.

mod file;
mod identity;
mod ids;

use std::fs::File;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result as Written};
use tempfile::TempDir;

use ferf_data::DataSource;

use crate::memory::COLUMNS as WORDS;
use crate::target::{as_text, sync_folder};
use crate::{Access, Error, Origin, Outlet, Row, SCHEMA_VERSION, Target, memory};
use file::Kind::{Repeated, Rising, Text, Unique, Unsigned};
use file::{Layout, TableFile};
pub use identity::{Unlabelled, recording_id};
use ids::ContentIds;

const SAMPLES: usize = 0;
const SWITCHES: usize = 1;
const PATHS: usize = 2;
const SYMBOLS: usize = 3;
const DSOS: usize = 4;
const ACCESSES: usize = 5;
const RECORDINGS: usize = 6;
const CALLS: usize = 7;
const THREAD_NAMES: usize = 8;
const FIELDS: usize = 9;
const EXPORTS: usize = 10;
const LINES: usize = 11;
const MEASURES: usize = 12;

#[rustfmt::skip]
static LAYOUTS: [Layout; 13] = [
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
    Layout { name: "thread_names", columns: &[
        ("pid", Repeated), ("tid", Repeated), ("time", Rising), ("first_sample_id", Rising), ("name", Text),
    ] },
    Layout { name: "tracepoint_fields", columns: &[
        ("sample_id", Rising), ("name", Text), ("number", Repeated), ("text", Text),
    ] },
    Layout { name: "exports", columns: &[("lost_samples", Repeated), ("filters", Text), ("options", Text)] },
    Layout { name: "source_lines", columns: &[
        ("symbol_id", Repeated), ("sym_offset", Repeated), ("file", Text), ("line", Repeated), ("inlined_file", Text),
        ("inlined_line", Repeated),
    ] },
    Layout { name: "measures", columns: &[("event", Text), ("name", Text), ("unit", Text)] },
];

/// Starts an export of the recording with this [id](recording_id) into the data set at `folder`, which is created
/// if there is none. With `replace`, it takes the place of any earlier export of that recording.
pub fn parquet(
    folder: &Path,
    recording: u64,
    origin: &Origin,
    access: Access,
    replace: bool,
) -> Result<Box<dyn Target>, Error> {
    let home = folder.join(format!("{recording:016x}"));
    let start = || -> Written<Dataset> {
        let replaces = replace || widens_earlier_export(&home, origin)?;
        check_replaceable(&home)?;
        std::fs::create_dir_all(ferf_data::target::resolved(folder)?)?;
        let mut builder = tempfile::Builder::new();
        let staging = builder.prefix(".ferf-export-").permissions(access.for_folder()).tempdir_in(folder)?;
        let create = |layout| {
            let mode = access.for_file(&published(&home, layout)).mode();
            let file =
                File::options().write(true).create_new(true).mode(mode).open(staged(&staging, layout))?;
            TableFile::create(file, layout)
        };
        Ok(Dataset {
            files: LAYOUTS.iter().map(create).collect::<Written<_>>()?,
            folder: folder.to_owned(),
            home: home.clone(),
            staging,
            is_forced: replace,
            replaces,
            recording,
            samples: 0,
            ids: ContentIds::default(),
            lines: Default::default(),
            events: vec![text(b"unknown")],
            comms: vec![text(b"unknown")],
            threads: vec![[u64::MAX; 2]],
        })
    };
    Ok(Box::new(start().map_err(|error| failure(folder, error))?))
}

/// Whether `home` has an export that filters made a part of this one. Any other export there is in the way.
fn widens_earlier_export(home: &Path, origin: &Origin) -> Written<bool> {
    if !home.exists() {
        return Ok(false);
    }
    let rows = identity::first_rows(&published(home, &LAYOUTS[EXPORTS]), 1).unwrap_or_default();
    let [filters, options] =
        ["filters", "options"].map(|column| match rows.first().and_then(|row| identity::cell(row, column)) {
            Some(parquet::record::Field::Str(text)) => text.as_str(),
            _ => "",
        });
    match (options == origin.options, filters == origin.filters) {
        (true, true) => Err(is_present(home)),
        (true, false) if origin.filters.is_empty() => Ok(true),
        _ => Err(ParquetError::General(format!(
            "{} is an export of this recording with other options (`{}`), and two would count it twice; \
             pass --force to replace that, or choose another folder",
            home.file_name().unwrap_or_default().display(),
            format!("{filters} {options}").trim(),
        ))),
    }
}

/// A table takes its name by renaming, which would put an end to a link or a recording of that name.
fn check_replaceable(home: &Path) -> Written<()> {
    for path in LAYOUTS.iter().map(|layout| published(home, layout)) {
        let refusal =
            |why: &dyn std::fmt::Display| ParquetError::General(format!("{}: {why}", path.display()));
        if path.is_symlink() {
            return Err(refusal(&"it is a symbolic link; delete it, or choose another folder"));
        }
        ferf_data::target::spare_recordings(&path).map_err(|error| refusal(&error))?;
    }
    Ok(())
}

/// Waits until no other export is moving its tables into `folder`. The turn lasts until the result is dropped.
fn take_turn(folder: &Path) -> Option<File> {
    let lock = File::open(folder).ok()?;
    ferf_data::host::lock(&lock, true);
    Some(lock)
}

fn is_present(home: &Path) -> ParquetError {
    let name = home.file_name().unwrap_or_default().display();
    ParquetError::General(format!("it has this recording already, in {name}; pass --force to replace that"))
}

fn published(folder: &Path, layout: &Layout) -> PathBuf {
    folder.join(format!("{}.parquet", layout.name))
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
    /// The recording's own folder.
    home: PathBuf,
    staging: TempDir,
    is_forced: bool,
    replaces: bool,
    files: Vec<TableFile>,
    recording: u64,
    samples: u64,
    ids: ContentIds,
    /// The symbols and offsets that have a line. Two copies of a binary have the same symbols here.
    lines: foldhash::HashSet<(u64, u64)>,
    /// These three are by id. They are written into the rows that refer to them.
    events: Vec<ByteArray>,
    comms: Vec<ByteArray>,
    threads: Vec<[u64; 2]>,
}

impl Dataset {
    #[inline]
    fn push<const N: usize>(&mut self, table: usize, numbers: &[u64], texts: [ByteArray; N]) -> Written<()> {
        if self.files[table].push(numbers, texts) {
            self.files[table].flush(self.recording)?;
        }
        Ok(())
    }

    fn add(&mut self, row: &Row) -> Written<()> {
        match row {
            Row::Event(event) => {
                self.events.push(text(&event.name));
                self.push(MEASURES, &[], [&event.name, &event.measure, event.unit.as_bytes()].map(text))?;
            }
            Row::Comm(comm) => {
                let [pid, tid] = self.threads[comm.thread_id as usize];
                self.comms.push(text(&comm.name));
                self.push(THREAD_NAMES, &[pid, tid, comm.time, self.samples + 1], [text(&comm.name)])?;
            }
            Row::SourceLine(line) => {
                let symbol = self.ids.symbols.of(line.symbol_id);
                if self.lines.insert((symbol, line.symbol_offset)) {
                    let numbers = [symbol, line.symbol_offset, line.line, line.inlined_line];
                    self.push(LINES, &numbers, [text(&line.file), text(&line.inlined_file)])?;
                }
            }
            Row::Field(field) => {
                let texts = [&*field.name, field.text.as_deref().unwrap_or_default()].map(text);
                self.push(FIELDS, &[field.sample_id, field.number.unwrap_or(0)], texts)?;
            }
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
                self.samples = sample.id;
                let source = DataSource(sample.data_source);
                if source.is_access() {
                    let [is_remote, is_locked] = memory::flags(source).map(u64::from);
                    let numbers = [sample.id, sample.to_ip, sample.physical_address, is_remote, is_locked];
                    self.push(ACCESSES, &numbers, memory::words(source).map(ByteArray::from))?;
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
        self.push(
            EXPORTS,
            &[origin.lost_samples],
            [&origin.filters, &origin.options].map(|it| text(it.as_bytes())),
        )?;
        if let Some(earlier) = origin.unlabelled_exports.first().filter(|_| !self.is_forced) {
            return Err(is_present(earlier));
        }
        let (home, recording) = (self.home, self.recording);
        self.files.into_iter().try_for_each(|file| file.close(recording))?;
        let _turn = take_turn(&self.folder);
        if !self.replaces && home.is_dir() {
            return Err(is_present(&home));
        }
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
        for earlier in &origin.unlabelled_exports {
            let mut files =
                LAYOUTS.iter().map(|layout| published(earlier, layout)).filter(|file| file.exists());
            files.try_for_each(std::fs::remove_file)?;
            // It stays if something else was put in it.
            let _ = std::fs::remove_dir(earlier);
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
