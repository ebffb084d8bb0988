//! Copies a recording without its compression, and with the functions of its jitdump files as ordinary libraries.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ferf_data::feature::{EventDescription, Feature, id};
use ferf_data::sideband::{Body, FileIdentity, Mmap};
use ferf_data::write::{Batch, Form, Stream, Writer};
use ferf_data::{BuildId, CpuMode, Event, Found, Header, Recording, kind};
use ferf_session::{JitLoad, JitSchedule};
use ferf_symbols::{JitDump, Search};

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error(transparent)]
    Data(#[from] ferf_data::Error),
    #[error(transparent)]
    Output(#[from] io::Error),
    #[error("cannot write {}: {}", .0.display(), .1)]
    Library(PathBuf, io::Error),
}

/// One JIT function as an ELF file.
pub struct Library<'a> {
    /// Where the recording says that it belongs.
    pub path: &'a Path,
    /// Where its jitdump file was found.
    pub dump: &'a Path,
    pub contents: &'a [u8],
}

pub struct Settings<'a> {
    /// `None` writes the pipe form to standard output.
    pub file: Option<&'a File>,
    /// Where to look for jitdump files, if they are to be injected.
    pub jit: Option<&'a Search>,
    pub name_of: fn(&Event) -> Vec<u8>,
    /// Writes a library, and returns the path by which the copy maps it.
    pub store: &'a dyn Fn(Library) -> Result<PathBuf, CopyError>,
    pub warn: fn(&dyn Display),
}

/// Returns how many functions were injected.
pub fn copy(recording: &mut Recording, settings: Settings) -> Result<usize, CopyError> {
    let Recording { header, records, .. } = recording;
    let warn = settings.warn;
    let schedule = JitSchedule::default();
    let mut copy = Copy { header, settings, schedule, writer: None, buffer: Vec::new(), latest: 0, count: 0 };
    while let Some(found) = records.next_record()? {
        copy.take(&found)?;
    }
    records.warnings().iter().for_each(|warning| warn(warning));
    copy.schedule.notices.iter().for_each(|notice| warn(notice));
    copy.inject_due()?;
    copy.flush()?;
    if let Some(writer) = copy.writer.take() {
        writer.finish(&copy.features())?;
    }
    Ok(copy.count)
}

/// The new recording, while it is written.
struct Copy<'a> {
    header: &'a mut Header,
    settings: Settings<'a>,
    schedule: JitSchedule,
    /// Begun when the events are known, which for a pipe is after its first records.
    writer: Option<Writer>,
    buffer: Vec<u8>,
    latest: u64,
    count: usize,
}

impl Copy<'_> {
    fn take(&mut self, found: &Found) -> Result<(), CopyError> {
        let (record, fail) = (&found.record, |fault| found.chunk.error(found.position, fault));
        if Header::is_changed_by(record.kind) {
            self.header.absorb(record, found.payload).map_err(fail)?;
            // The writer declares the events and features itself.
            if self.writer.is_none() && record.kind != kind::EVENT_UPDATE {
                return Ok(());
            }
        }
        if record.is_from_kernel()
            && let Some(index) = self.header.events.index_of(record).map_err(fail)?
        {
            let time = self.header.events[index].time(record).map_err(fail)?;
            self.latest = self.latest.max(if time == u64::MAX { 0 } else { time });
        }
        if let Some(search) = self.settings.jit
            && matches!(record.kind, kind::MMAP | kind::MMAP2 | kind::TIME_CONV)
        {
            match record.sideband(None).map_err(fail)? {
                Body::TimeConversion(conversion) => self.schedule.conversion = Some(conversion),
                Body::Mmap(mmap) if self.schedule.announce(&mmap, self.header, search) => return Ok(()),
                // It would hide the functions that lie in it.
                Body::Mmap(mmap) if mmap.path == b"//anon" && self.schedule.has_code_of(mmap.pid) => {
                    return Ok(());
                }
                _ => {}
            }
        } else if record.kind == kind::FINISHED_ROUND {
            self.inject_due()?;
        }
        self.buffer.extend(record.bytes().iter().chain(found.payload));
        if self.buffer.len() > 1 << 20 {
            self.flush()?;
        }
        Ok(())
    }

    /// Functions go into the round of their time, so that readers still need to sort only that.
    fn inject_due(&mut self) -> Result<(), CopyError> {
        while let Some((load, first)) = self.schedule.next_due(self.latest).zip(self.header.events.first()) {
            let JitLoad { pid, time, ref dump, .. } = load;
            let function = load.function();
            let (contents, id) = dump.elf(function);
            let name = dump.file_name(function);
            let path = Path::new(OsStr::from_bytes(&name));
            let path = (self.settings.store)(Library { path, dump: dump.source(), contents: &contents })?;
            let mmap = Mmap {
                pid,
                tid: pid,
                start: function.address,
                length: function.size(),
                offset: JitDump::CODE_OFFSET,
                identity: FileIdentity::BuildId(BuildId::new(&id)),
                protection: (libc::PROT_READ | libc::PROT_EXEC) as u32,
                flags: 0,
                path: path.as_os_str().as_bytes(),
            };
            let mut batch = Batch::at(&first.attr, pid, time);
            batch.mmap(CpuMode::User, &mmap);
            self.buffer.extend(batch.bytes());
            self.count += 1;
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let writer = self.writer.take().map_or_else(|| self.begin(), Ok)?;
        self.writer.insert(writer).stream().write(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }

    fn begin(&self) -> io::Result<Writer> {
        let (form, out) = match self.settings.file {
            Some(file) => (Form::File(file.try_clone()?), file.try_clone()?),
            None => (Form::Pipe, File::from(io::stdout().as_fd().try_clone_to_owned()?)),
        };
        let describe = |event: &Event| EventDescription {
            attr: event.attr.clone(),
            name: (self.settings.name_of)(event),
            ids: event.ids.clone(),
        };
        let events = Vec::from_iter(self.header.events.iter().map(describe));
        Writer::begin(form, Stream::new(Box::new(out), None)?, &events, &self.features())
    }

    /// The copy is one plain file, whatever the original was.
    fn features(&self) -> BTreeMap<u32, Feature> {
        let kept = self
            .header
            .features
            .iter()
            .filter(|(number, _)| !matches!(*number, id::COMPRESSED | id::DIR_FORMAT));
        kept.map(|(number, feature)| (number, feature.clone())).collect()
    }
}
