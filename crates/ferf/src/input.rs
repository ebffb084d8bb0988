//! The set-up that all commands which read a recording share: which recording, which samples, how stacks are
//! resolved, where binaries are, and what is said at the end.

use std::fs::File;
use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use ferf_data::{Recording, TemporaryFolder};
use ferf_profile::Selection;
use ferf_session::stack::{Policy, Tally};
use ferf_session::{Filter, FilterError, Options, Session, Summary};

use crate::args::{Applied, Opt, Value};
use crate::elapsed::Elapsed;
use crate::{Failure, diagnostics, output, shrinking};

/// The directory forms of bundles that are one file. Commands do not drop their large tables, which hold these too.
static UNPACKED: Mutex<Vec<Arc<TemporaryFolder>>> = Mutex::new(Vec::new());

/// Deletes what opening recordings left on the disk.
pub fn clean_up() {
    UNPACKED.lock().unwrap_or_else(PoisonError::into_inner).drain(..).for_each(|folder| folder.delete());
}

/// What the commands that read a recording have in common.
#[derive(Default, Clone)]
pub struct Input {
    path: Option<PathBuf>,
    /// What messages call the recording, if not its path.
    pub label: Option<String>,
    /// Holds what came through a pipe, for commands that read it twice.
    copy: Option<Arc<File>>,
    pub elapsed: Elapsed,
    /// The only event to show. In elapsed time, it is the clock.
    pub event: Option<String>,
    pub force: bool,
    /// `--no-hide-interpreter`, for the views that hide it by default.
    pub shows_interpreters: bool,
    pub session: Options,
    pub filter: Filter,
    /// `--time`, as it was typed.
    pub time_text: Option<String>,
    /// Each `--itrace`, as it was typed.
    pub trace_letters: Vec<String>,
    pub policy: Policy,
    /// How often `-v` was given.
    pub verbosity: u8,
    /// Under `-vv`, what has been read by this and by its copies.
    work: Arc<Mutex<diagnostics::Work>>,
}

impl Input {
    /// `-i`, `-f` and `--jobs`.
    pub const fn file_options<C: AsMut<Input>>() -> [Opt<C>; 3] {
        [
            Opt::value(
                "input",
                "file",
                "the recording: a file, a directory, a bundle, or - for a pipe (default: perf.data)",
                |c: &mut C, v| {
                    c.as_mut().path = Some(v.path()).filter(|path| !path.as_os_str().is_empty());
                    Ok(())
                },
            )
            .short('i')
            .or_unset(|c| c.as_mut().path = None),
            Opt::flag("force", "read a recording that another user owns", |c: &mut C, on| {
                c.as_mut().force = on
            })
            .short('f'),
            Opt::value("jobs", "n", "use this many threads (default: one for each core)", |c: &mut C, v| {
                const MOST: usize = 1024;
                let jobs = NonZeroUsize::new(v.number()?).filter(|jobs| jobs.get() <= MOST);
                c.as_mut().session.jobs = jobs.ok_or(format!("expects a number from 1 to {MOST}"))?;
                Ok(())
            })
            .ours(),
        ]
    }

    /// `--event`
    pub const fn event_option<C: AsMut<Input>>() -> [Opt<C>; 1] {
        const HELP: &str = "only this event, with or without its modifiers";
        [Opt::value("event", "name", HELP, |c: &mut C, v| {
            v.text().map(|name| c.as_mut().event = Some(name.into()))
        })
        .short('e')
        .ours()]
    }

    /// `-v`
    pub const fn verbose_option<C: AsMut<Input>>() -> [Opt<C>; 1] {
        const HELP: &str =
            "say where symbols came from and what stacks lack; twice, where ferf's own time went";
        [Opt::flag("verbose", HELP, |c: &mut C, on| {
            c.as_mut().verbosity = if on { c.as_mut().verbosity.saturating_add(1) } else { 0 }
        })
        .short('v')]
    }

    /// The options that say what a frame is.
    pub const fn stack_options<C: AsMut<Input>>() -> [Opt<C>; 2] {
        [
            Opt::flag("inline", "treat inlined functions as frames (default)", |c, on| {
                c.as_mut().policy.inlines = on
            }),
            Opt::value(
                "max-stack",
                "n",
                "keep only the innermost frames of each stack (default: all)",
                |c: &mut C, v| v.number().map(|frames| c.as_mut().policy.max_frames = frames),
            )
            .or_unset(|c| c.as_mut().policy.max_frames = 0),
        ]
    }

    /// For the commands that add stacks up.
    pub const fn unmapped_option<C: AsMut<Input>>() -> [Opt<C>; 1] {
        const HELP: &str = "take addresses that lie in no mapping for frames, and mark no stack as cut short";
        [Opt::flag("keep-unmapped", HELP, |c: &mut C, on| c.as_mut().policy.keeps_unmapped = on).ours()]
    }

    /// For the commands that draw or list the sums of stacks.
    pub const fn interpreter_option<C: AsMut<Input>>() -> [Opt<C>; 1] {
        const HELP: &str = "leave out a runtime's own frames, and count their time for the Python, JavaScript, Java or .NET code";
        [Opt::flag("hide-interpreter", HELP, |c: &mut C, on| {
            c.as_mut().policy.hides_interpreters = on;
            c.as_mut().shows_interpreters = !on;
        })
        .ours()]
    }

    /// The same for a view that opens on the program's own language, where the recorder has read that.
    pub fn folded(&self) -> Input {
        let mut input = self.clone();
        input.policy.folds_hosts = !self.shows_interpreters;
        input
    }

    pub fn is_verbose(&self) -> bool {
        self.verbosity > 0
    }

    /// The options that say where symbols come from and how they are spelt.
    pub const fn symbol_options<C: AsMut<Input>>() -> [Opt<C>; 5] {
        [
            Opt::value("vmlinux", "file", "take the kernel's symbols from this image", |c: &mut C, v| {
                v.store(&mut c.as_mut().session.search.vmlinux)
            })
            .short('k')
            .or_unset(|c| c.as_mut().session.search.vmlinux = None),
            Opt::value(
                "kallsyms",
                "file",
                "take the kernel's symbols from this copy of /proc/kallsyms",
                |c: &mut C, v| v.store(&mut c.as_mut().session.search.kallsyms),
            )
            .or_unset(|c| c.as_mut().session.search.kallsyms = None),
            Opt::value(
                "symfs",
                "dir[,layout]",
                "look for binaries under this folder; layout: hierarchy or flat",
                |c, v| c.as_mut().set_symfs(v),
            ),
            Opt::flag("demangle", "demangle the names of user symbols (default)", |c, on| {
                c.as_mut().session.search.demangle = on;
            }),
            Opt::flag("demangle-kernel", "demangle the names of kernel symbols", |c, on| {
                c.as_mut().session.search.demangle_kernel = on;
            }),
        ]
    }

    /// `--itrace`. A command that lists samples sets `session.trace.lists` before it parses.
    pub const fn trace_options<C: AsMut<Input>>() -> [Opt<C>; 1] {
        const HELP: &str = "the samples to make of a hardware trace: i[period] instructions, b branches, c calls, \
            r returns, x transactions, w ptwrites, p power, e errors, g stacks, l last branches, q quickly, \
            M memory, f m t a caches, TLB and remote accesses";
        [Opt::optional("itrace", "letters", HELP, |c: &mut C, v| {
            let letters = v.map(Value::text).transpose()?;
            c.as_mut().trace_letters.push(letters.unwrap_or_default().to_owned());
            c.as_mut().session.trace.add(letters)
        })
        .or_unset(|c| c.as_mut().session.trace.is_off = true)]
    }

    fn set_symfs(&mut self, value: Value) -> Applied {
        let flat = value.bytes().strip_suffix(b",flat");
        let folder = flat.or(value.bytes().strip_suffix(b",hierarchy")).unwrap_or(value.bytes());
        self.session.search.symfs = Some(std::ffi::OsStr::from_bytes(folder).into());
        self.session.search.symfs_is_flat = flat.is_some();
        Ok(())
    }

    /// What `-i` named; without it, standard input if that is a pipe, and otherwise `perf.data`.
    pub fn path(&self) -> &Path {
        let input =
            || std::fs::File::from(std::io::stdin().as_fd().try_clone_to_owned().ok()?).metadata().ok();
        self.path.as_deref().unwrap_or_else(|| {
            Path::new(if input().is_some_and(|input| input.file_type().is_fifo()) {
                "-"
            } else {
                "perf.data"
            })
        })
    }

    /// Who may read what is made of the recording.
    pub fn access(&self) -> ferf_export::Access {
        ferf_export::Access::of(self.path())
    }

    /// A recording that has been checked, or that we made.
    pub fn trusted(path: &Path) -> Input {
        Input { path: Some(path.to_owned()), force: true, ..Input::default() }
    }

    /// The same options for another recording.
    pub fn for_another(&self, path: &Path) -> Input {
        Input { path: Some(path.to_owned()), label: None, ..self.clone() }
    }

    pub fn name(&self) -> String {
        self.label.clone().unwrap_or_else(|| self.path().display().to_string())
    }

    /// Copies a pipe to a nameless file, so that it can be opened more than once.
    pub fn keep_pipe(&mut self) -> Result<(), Failure> {
        let (path, name) = (self.path(), self.name());
        if path != Path::new("-") && !path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
            return Ok(());
        }
        let copy = tempfile::tempfile().and_then(|mut copy| {
            match path == Path::new("-") {
                true => std::io::copy(&mut std::io::stdin(), &mut copy),
                false => std::io::copy(&mut File::open(path)?, &mut copy),
            }
            .map(|_| copy)
        });
        let failed =
            |error| Failure::new(format_args!("cannot copy {name} to a temporary file: {error}; set TMPDIR"));
        let copy = self.copy.insert(Arc::new(copy.map_err(failed)?));
        (self.path, self.label) = (Some(ferf_data::host::path_to(copy)), Some(name));
        Ok(())
    }

    pub fn open(&self) -> Result<Recording, Failure> {
        let (path, search) = (self.path(), &self.session.search);
        for (option, file) in [("vmlinux", &search.vmlinux), ("kallsyms", &search.kallsyms)] {
            if let Some(file) = file
                && let Err(error) = try_opening(file)
            {
                return Err(Failure::new(format_args!("--{option} {}: {error}", file.display())));
            }
        }
        if path != Path::new("-") {
            check_recording(path, self.path.is_some(), self.force)?;
        }
        shrinking::report_bus_errors();
        crate::huge_pages::reuse_freed_blocks();
        let recording = Recording::open(path)?;
        UNPACKED.lock().unwrap_or_else(PoisonError::into_inner).extend(recording.unpacked.clone());
        Ok(recording)
    }

    /// A session with the filter set.
    pub fn start(&self, recording: Recording) -> Result<Session, Failure> {
        if self.verbosity > 1 {
            let mut work = self.work.lock().unwrap_or_else(PoisonError::into_inner);
            work.readings.push(self.name());
            work.start = Some(diagnostics::Start::now(self.session.jobs));
        }
        let mut options = self.session.clone();
        if let Some(servers) = &mut options.search.debuginfod {
            servers.progress = diagnostics::show_download;
        }
        let session = Session::new(recording, options)?;
        if self.is_verbose() {
            diagnostics::describe_header(session.header());
        }
        self.filtered(session)
    }

    pub fn filtered(&self, mut session: Session) -> Result<Session, Failure> {
        session.set_filter(self.filter.clone()).map_err(|error| match error {
            FilterError::UnknownSpan => Failure::with_errno(libc::EINVAL, error),
            FilterError::NoCpus | FilterError::NoSuchCpu { .. } => Failure::new(error),
        })?;
        Ok(session)
    }

    /// What was chosen of the recording that `session` reads.
    pub fn selection(&self, session: &Session) -> Selection {
        Selection { filter: session.filter(), event: self.event.clone(), frames: self.policy }
    }

    /// Opens the recording and starts a session.
    pub fn session(&self) -> Result<Session, Failure> {
        self.start(self.open()?)
    }

    /// Says what was lost, what is missing, and with `-vv` where the time went.
    pub fn conclude(&self, summary: &Summary, tally: &Tally) {
        diagnostics::conclude(summary, self.is_verbose());
        diagnostics::describe_gaps(summary, tally, self.is_verbose());
        if self.verbosity > 1 {
            let mut work = self.work.lock().unwrap_or_else(PoisonError::into_inner);
            work.start.into_iter().for_each(|start| diagnostics::describe_speed(start, summary, tally));
            work.describe(&self.name(), summary);
        }
    }
}

/// Opens files and directories only: a named pipe would block, or lose its writer when it is closed again.
fn try_opening(path: &Path) -> std::io::Result<()> {
    let metadata = path.metadata()?;
    if metadata.is_file() || metadata.is_dir() { std::fs::File::open(path).map(drop) } else { Ok(()) }
}

/// Whether the recording at `path` can and should be read. `is_named` is false for the default.
pub fn check_recording(path: &Path, is_named: bool, force: bool) -> Result<(), Failure> {
    let name = path.display();
    let metadata = try_opening(path).and_then(|()| path.metadata()).map_err(|error| {
        let advice = match error.kind() {
            std::io::ErrorKind::PermissionDenied => {
                format!("; only its owner can read a recording, so use sudo, or `sudo chown -R $USER {name}`")
            }
            _ if !is_named => "; make one with `ferf record`, or name another with -i".to_owned(),
            _ => String::new(),
        };
        Failure::new(format_args!("{name}: {error}{advice}"))
    })?;
    if !force && !ferf_data::host::is_trusted(&metadata) {
        return Err(Failure::new(format_args!(
            "{name} is owned by neither you nor root; pass -f if you trust it"
        )));
    }
    let sibling = ["data.0", "kcore_dir/kallsyms", "bundle/manifest"].into_iter().find(|sibling| {
        metadata.is_file() && path.ends_with("data") && path.with_file_name(sibling).is_file()
    });
    if let Some(sibling) = sibling {
        output::warn(format_args!(
            "{name} is only part of a recording, so the {sibling} beside it is not read; give their directory to -i"
        ));
    }
    Ok(())
}
