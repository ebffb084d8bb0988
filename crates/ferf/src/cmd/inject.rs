//! `ferf inject --jit`: a copy of a recording in which JIT functions are ordinary libraries.
//!
//! Without `--jit` the copy only loses its compression, or turns from a file to a pipe or back.
//! ferf itself reads jitdump files directly. This is for scripts that call it, and for other readers.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ferf_data::feature::{EventDescription, Feature, id};
use ferf_data::sideband::{Body, FileIdentity, Mmap};
use ferf_data::write::{Batch, Form, Stream, Writer};
use ferf_data::{BuildId, CpuMode, Endian, Found, Header, Recording, kind};
use ferf_session::{JitLoad, JitSchedule};
use ferf_symbols::{JitDump, Search};

use crate::args::{Command, Opt};
use crate::input::Input;
use crate::{Failure, interrupt, output};
use ferf_text::event;

#[derive(Default)]
pub struct Options {
    input: Input,
    output: Option<PathBuf>,
    jit: bool,
    verbose: bool,
}

impl AsMut<Input> for Options {
    fn as_mut(&mut self) -> &mut Input {
        &mut self.input
    }
}

type O = Opt<Options>;
const ONLY_JIT: &str = "ferf injects only JIT code";

pub static COMMAND: Command<Options> = Command {
    name: "inject",
    usage: "[<options>]",
    options: &[
        &Input::file_options(),
        &[
            O::flag("jit", "write each function of the jitdump files as a library, and map it", |o, on| {
                o.jit = on
            })
            .short('j'),
            O::value("output", "file", "the new recording (default: a pipe to standard output)", |o, v| {
                o.output = Some(v.path()).filter(|path| path != Path::new("-"));
                Ok(())
            })
            .short('o'),
            O::flag("verbose", "say how many functions were injected", |o, on| o.verbose = on).short('v'),
            O::lacking("build-ids", ONLY_JIT).short('b'),
            O::lacking("buildid-all", ONLY_JIT),
            O::lacking("mmap2-buildids", ONLY_JIT).short('B'),
            O::lacking("mmap2-buildid-all", ONLY_JIT),
            O::lacking("known-build-ids", ONLY_JIT),
            O::lacking("sched-stat", ONLY_JIT).short('s'),
            O::lacking("vmlinux", ONLY_JIT).short('k'),
            O::lacking("ignore-vmlinux", ONLY_JIT),
            O::lacking("kallsyms", ONLY_JIT),
            O::lacking("itrace", ONLY_JIT),
            O::lacking("strip", ONLY_JIT),
            O::lacking("vm-time-correlation", ONLY_JIT),
            O::lacking("guest-data", ONLY_JIT),
            O::lacking("guestmount", ONLY_JIT),
            O::lacking("unwind-style", ONLY_JIT),
            O::lacking("convert-callchain", ONLY_JIT),
            O::lacking("aslr", ONLY_JIT),
        ],
    ],
    examples: &[
        ("ferf inject --jit -i perf.data -o perf.jit.data", "let perf name the code of `node --perf-prof`"),
        ("ferf inject -i perf.data -o plain.data", "undo `record -z`, for a reader that lacks zstd"),
    ],
};

pub fn run(arguments: &[OsString]) -> Result<(), Failure> {
    let mut options = Options::default();
    COMMAND.parse_all(arguments, &mut options)?;
    if let Some(path) = &options.output {
        let target = ferf_data::target::for_copy_of(options.input.path(), path);
        options.output = Some(target.map_err(|error| cannot_write(path, error))?);
    }
    let recording = options.input.open()?;
    let search = ferf_session::search_for(&recording, options.input.session.search.clone());
    let Recording { header, mut records, path, directory, .. } = recording;
    if header.endian == Endian::Big || header.features.has(id::AUXTRACE) {
        let path = path.display();
        return Err(Failure::new(format_args!(
            "{path}: big-endian recordings and hardware traces cannot be rewritten; `ferf script` needs no inject step"
        )));
    }

    let mut copy = Copy::new(header, &options, &search)?;
    while let Some(found) = records.next_record()? {
        copy.take(&found)?;
    }
    records.warnings().iter().for_each(output::warn);
    copy.schedule.notices.iter().for_each(output::warn);
    let count = copy.finish()?;
    if !search.bundles.is_empty() || directory.is_some_and(|directory| directory.join("kcore_dir").is_dir()) {
        output::warn(format_args!(
            "the copy has the records of {}, but not the binaries that came with them; \
             `ferf script` reads the original with no inject step",
            options.input.path().display()
        ));
    }
    if options.verbose {
        output::tell(format_args!("injected {count} function(s)"));
    }
    Ok(())
}

/// The new recording, while it is written.
struct Copy<'a> {
    header: Header,
    search: &'a Search,
    injects: bool,
    schedule: JitSchedule,
    /// It takes its name only when it is whole, so the input may be its own output.
    file: Option<(tempfile::NamedTempFile, &'a Path)>,
    /// Begun when the events are known, which for a pipe is after its first records.
    writer: Option<Writer>,
    buffer: Vec<u8>,
    latest: u64,
    count: usize,
}

impl<'a> Copy<'a> {
    fn new(header: Header, options: &'a Options, search: &'a Search) -> Result<Self, Failure> {
        let create = |path: &'a Path| {
            let file = temporary_beside(path).map_err(|error| cannot_write(path, error))?;
            interrupt::delete_on_signal(vec![file.path().to_owned()]);
            Ok::<_, Failure>((file, path))
        };
        let file = interrupt::uninterrupted(|| options.output.as_deref().map(create).transpose())?;
        let schedule = JitSchedule::default();
        Ok(Copy {
            header,
            search,
            injects: options.jit,
            schedule,
            file,
            writer: None,
            buffer: Vec::new(),
            latest: 0,
            count: 0,
        })
    }

    fn take(&mut self, found: &Found) -> Result<(), Failure> {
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
        if self.injects && matches!(record.kind, kind::MMAP | kind::MMAP2 | kind::TIME_CONV) {
            match record.sideband(None).map_err(fail)? {
                Body::TimeConversion(conversion) => self.schedule.conversion = Some(conversion),
                Body::Mmap(mmap) if self.schedule.announce(&mmap, &self.header, self.search) => return Ok(()),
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
    fn inject_due(&mut self) -> Result<(), Failure> {
        while let Some((load, first)) = self.schedule.next_due(self.latest).zip(self.header.events.first()) {
            let JitLoad { pid, time, ref dump, .. } = load;
            let (function, (contents, id)) = (load.function(), dump.elf(load.function()));
            let name = dump.file_name(function);
            let path = self.place_for(Path::new(OsStr::from_bytes(&name)), dump.source())?;
            interrupt::uninterrupted(|| replace_file(&path, &contents))
                .map_err(|error| cannot_write(&path, error))?;
            let name = path.as_os_str().as_bytes();

            let (start, length, offset) = (function.address, function.size(), JitDump::CODE_OFFSET);
            let (identity, protection) =
                (FileIdentity::BuildId(BuildId::new(&id)), (libc::PROT_READ | libc::PROT_EXEC) as u32);
            let mut batch = Batch::at(&first.attr, pid, time);
            batch.mmap(
                CpuMode::User,
                &Mmap { pid, tid: pid, start, length, offset, identity, protection, flags: 0, path: name },
            );
            self.buffer.extend(batch.bytes());
            self.count += 1;
        }
        Ok(())
    }

    /// A library goes beside its dump if that is where the recording says, and otherwise beside the copy. So a
    /// bundle from someone else cannot name a folder to write in.
    fn place_for(&self, library: &Path, dump: &Path) -> Result<PathBuf, Failure> {
        let Some(name) = library.file_name().filter(|_| library.parent() != dump.parent()) else {
            return Ok(library.to_owned());
        };
        let beside = self.file.as_ref().map_or(name.into(), |(_, path)| path.with_file_name(name));
        std::path::absolute(&beside).map_err(|error| cannot_write(&beside, error))
    }

    fn flush(&mut self) -> Result<(), Failure> {
        let writer = match self.writer.take() {
            Some(writer) => Ok(writer),
            None => self.begin(),
        };
        let written = writer.and_then(|writer| self.writer.insert(writer).stream().write(&self.buffer));
        self.buffer.clear();
        written.map_err(|error| self.cannot_write(error))
    }

    fn begin(&self) -> io::Result<Writer> {
        let (form, out) = match &self.file {
            Some((file, _)) => (Form::File(file.as_file().try_clone()?), file.as_file().try_clone()?),
            None => (Form::Pipe, File::from(io::stdout().as_fd().try_clone_to_owned()?)),
        };
        let describe = |each: &ferf_data::Event| EventDescription {
            attr: each.attr.clone(),
            name: event::name(each, None),
            ids: each.ids.clone(),
        };
        let events: Vec<EventDescription> = self.header.events.iter().map(describe).collect();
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

    fn finish(mut self) -> Result<usize, Failure> {
        self.inject_due()?;
        self.flush()?;
        if let Some(writer) = self.writer.take() {
            writer.finish(&self.features()).map_err(|error| self.cannot_write(error))?;
        }
        if let Some((file, path)) = self.file {
            interrupt::uninterrupted(|| {
                ferf_record::make_way(path)?;
                file.persist(path).map_err(|error| cannot_write(path, error.error))
            })?;
        }
        Ok(self.count)
    }

    fn cannot_write(&self, error: io::Error) -> Failure {
        match &self.file {
            Some((_, path)) => cannot_write(path, error),
            None => Failure::output(error),
        }
    }
}

fn cannot_write(path: &Path, error: io::Error) -> Failure {
    Failure::new(format_args!("cannot write {}: {error}", path.display()))
}

fn temporary_beside(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it is not a regular file; to write to a pipe, use -o -"));
    }
    tempfile::NamedTempFile::new_in(
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")),
    )
}

/// By renaming, so that a link planted under the name is replaced rather than followed.
fn replace_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = temporary_beside(path)?;
    file.write_all(contents)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}
